//! Making a Binding: `export` and `consumers` on the provider, `bind` on the consumer.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{
    BINDING, Crd, NAMESPACE, Verb, World, assert_mentions, condition, documents, eventually,
};

fn kubeconfig_in(secret: &Value) -> Value {
    serde_yaml::from_slice(&BASE64_STANDARD.decode(secret["data"]["kubeconfig"].as_str().unwrap()).unwrap())
        .unwrap()
}

fn token_in(bundle: &str) -> String {
    kubeconfig_in(&documents(bundle)[0])["users"][0]["user"]["token"].as_str().unwrap().to_owned()
}

#[test]
fn an_exported_bundle_works_end_to_end_and_its_heartbeat_shows_on_the_provider() {
    let w = World::new();
    w.offer(&w.east);
    let (there, shard) = (format!("{}-there", w.id), format!("test={}", w.id));
    let terms = ["export", "db", "-n", &there, "-r", &w.widgets, "--label", &shard, "--heartbeat", &w.ns];
    let claims = ["--from-provider", "secrets/{.metadata.name}-login", "--to-provider", "configmaps/tuning"];
    let exported = w.cli(&w.east, &[&terms[..], &claims[..]].concat());
    assert_mentions(&exported.stderr, &["expires at"]);
    assert!(!exported.stderr.contains(&token_in(&exported.stdout)));
    w.consumer.kubectl_with_input(&["apply", "-n", &w.ns, "-f", "-"], &exported.ok()).ok();

    let binding = w.consumer.object(BINDING, &w.ns, "db");
    assert_eq!(binding.wait_ready()["status"]["providers"][0]["clusterID"], w.east.id);
    let (object, copy) = (w.widget(&w.consumer, "a"), w.east.object(&w.widget_kind, &there, "a"));
    object.apply(json!({"spec": {"size": 1}}));
    w.config_map(&w.consumer, "tuning").apply_data(json!({"pool": "5"}));
    copy.wait_field("/spec/size", 1);
    copy.patch_status(json!({"phase": "Running"}));
    w.east.object("v1/Secret", &there, "a-login").apply_data(json!({"password": "p"}));
    object.wait_field("/status/phase", "Running");
    w.secret(&w.consumer, "a-login").wait_data(json!({"password": "p"}));
    w.east.object("v1/ConfigMap", &there, "tuning").wait_data(json!({"pool": "5"}));
    w.cli(&w.consumer, &["check", "db", "--controller-namespace", &w.ns]).ok();

    let consumers = || w.cli(&w.east, &["consumers", "-o", "json"]).json();
    let listed = eventually("a live heartbeat", consumers, |listed| listed[0]["live"] == true);
    assert_eq!(listed[0]["consumer"], w.consumer.id);
    assert_eq!(listed[0]["binding"], format!("{}/db", w.ns));
    eventually("a renewal", consumers, |now| now[0]["lastSeen"] != listed[0]["lastSeen"]);

    object.delete();
    copy.wait_gone();
    w.cli(&w.consumer, &["unbind", "db", "--yes"]).ok();
    assert_eq!(consumers(), json!([]));
}

#[test]
fn an_exported_token_can_do_nothing_else_and_each_export_gives_a_fresh_one() {
    let w = World::idle();
    w.offer(&w.east);
    w.secret(&w.east, "ca").apply_data(json!({"ca.crt": "c"}));
    let terms = ["export", "db", "-r", &w.widgets, "--duration", "1h", "--no-events"];
    let export = |more: &[&str]| w.cli(&w.east, &[&terms[..], more].concat()).ok();
    let beats = format!("{}-beats", w.id);
    let bundle = export(&["--from-provider", "secrets/ca", "--heartbeat", &beats]);
    assert_eq!(
        documents(&bundle)[0]["metadata"]["annotations"]["provider.kube-bind.io/cluster-id"],
        w.east.id
    );
    let token = token_in(&bundle);
    assert_ne!(token, w.east.kubeconfig().token);

    let code = |path: &str| w.east.request_as(&token, Verb::Get, path, &Value::Null).code;
    let (core, crds) =
        (format!("/api/v1/namespaces/{}", w.ns), "/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
    for path in [format!("{core}/secrets/ca"), format!("{crds}/{}", w.widgets)] {
        eventually(&path, || code(&path), |code| *code == 200);
    }
    let elsewhere = format!("/apis/{}/v1/namespaces/default/widgets", w.group);
    for path in [
        format!("{core}/secrets"),
        format!("{core}/configmaps"),
        format!("{core}/events"),
        crds.to_owned(),
        elsewhere,
    ] {
        assert_eq!(code(&path), 403, "{path}");
    }

    assert_ne!(token_in(&export(&[])), token);
    eventually("the claim's right to go", || code(&format!("{core}/secrets/ca")), |code| *code == 403);
    assert_eq!(w.east.names("rbac.authorization.k8s.io/v1/Role", &beats), Vec::<String>::new());
}

#[test]
fn an_export_that_needs_nothing_in_its_namespace_any_more_loses_its_role_there() {
    const ROLE: &str = "rbac.authorization.k8s.io/v1/Role";
    let w = World::idle();
    w.offer(&w.east);
    let regions = w.east.install(Crd::new(&w.group, "Region").cluster_scoped()).name;
    let export = |resource: &str| {
        w.cli(&w.east, &["export", "db", "-r", resource, "--no-events", "--renew=false"]).ok()
    };
    export(&w.widgets);
    assert_eq!(w.east.names(ROLE, &w.ns).len(), 1);

    export(&regions);
    assert_eq!(w.east.names(ROLE, &w.ns), Vec::<String>::new());
}

#[test]
fn consumers_marks_a_heartbeat_that_has_stopped() {
    let w = World::idle();
    w.east.object("coordination.k8s.io/v1/Lease", &w.ns, "bindery-old").apply(json!({
        "metadata": {"labels": {"bindery.dev/heartbeat": "true"}, "annotations": {"bindery.dev/binding": "c1/team/db"}},
        "spec": {"holderIdentity": "c1/team/db", "leaseDurationSeconds": 180, "renewTime": "2020-01-01T00:00:00.000000Z"},
    }));
    let table = w.cli(&w.east, &["consumers"]).ok();
    assert_mentions(table.lines().nth(1).unwrap(), &["c1", "team/db", "d ago", "Silent"]);
}

#[test]
fn bind_stores_one_self_contained_context_and_returns_when_ready() {
    let w = World::new();
    w.offer(&w.east);
    let admin = w.east.kubeconfig();
    w.file("kube/ca.crt", &admin.ca);
    w.file("kube/token", format!("{}\n", admin.token));
    let kubeconfig = json!({
        "current-context": "cloud",
        "clusters": [{"name": "east", "cluster": {"server": admin.server, "certificate-authority": "ca.crt"}}],
        "users": [
            {"name": "east", "user": {"tokenFile": "token"}},
            {"name": "cloud", "user": {"exec": {"command": "cloud-login"}}},
        ],
        "contexts": [
            {"name": "east", "context": {"cluster": "east", "user": "east"}},
            {"name": "cloud", "context": {"cluster": "east", "user": "cloud"}},
        ],
    });
    let (path, shard) = (w.file("kube/config", kubeconfig), format!("test={}", w.id));
    let bind = ["bind", "db", "-r", &w.widgets, "--label", &shard, "--provider-kubeconfig", &path];
    assert_mentions(&w.cli(&w.consumer, &bind).failed(), &["exec", "bindery export"]);

    for _ in 0..2 {
        w.cli(&w.consumer, &[&bind[..], &["--provider-context", "east"]].concat()).ok();
        assert_eq!(condition(&w.consumer.object(BINDING, &w.ns, "db").read(), "Ready")["status"], "True");
    }
    let stored = kubeconfig_in(&w.secret(&w.consumer, "db").read());
    assert_eq!(stored["users"], json!([{"name": "provider", "user": {"token": admin.token}}]));

    // The same command with the wrong cluster must not move anything there.
    w.offer(&w.west);
    let west = w.west.kubeconfig_path();
    let moved = w.cli(&w.consumer, &[&bind[..7], &[west.as_str()]].concat());
    assert_mentions(&moved.failed(), &["ClusterChanged"]);
}

#[test]
fn a_mistake_stops_bind_and_export_before_they_write() {
    let w = World::idle();
    w.offer(&w.east);
    let (east, consumer) = (w.east.kubeconfig_path(), w.consumer.kubeconfig_path());
    let (typo, there) = (format!("widget.{}", w.group), format!("{}-there", w.id));
    let bind = |name: &str, resource: &str, provider: &str| {
        w.cli(&w.consumer, &["bind", name, "-r", resource, "--provider-kubeconfig", provider]).failed()
    };
    let advice = format!("did you mean {}?", w.widgets);
    assert_mentions(&bind("db", &typo, &east), &[&advice]);
    assert_mentions(&w.cli(&w.east, &["export", "db", "-r", &typo, "-n", &there]).failed(), &[&advice]);

    let taken = w.secret(&w.consumer, "taken");
    taken.apply_data(json!({"password": "p"}));
    assert_mentions(&bind("taken", &w.widgets, &east), &["Secret", "another name"]);
    w.offer(&w.consumer);
    assert_mentions(&bind("db", &w.widgets, &consumer), &["this very cluster"]);

    assert_eq!(taken.data(), json!({"password": "p"}));
    assert_eq!(w.consumer.names("v1/Secret", &w.ns), ["taken"]);
    assert_eq!(w.consumer.names(BINDING, &w.ns), Vec::<String>::new());
    assert!(!w.east.object(NAMESPACE, "", &there).exists());
}

#[test]
fn bind_export_prints_valid_objects_with_a_role_for_editors() {
    let w = World::idle();
    w.offer(&w.east);
    let east = w.east.kubeconfig_path();
    let terms = ["bind", "db", "-r", &w.widgets, "--provider-kubeconfig", &east, "--export"];
    let more = ["--provider-namespace", "{consumer}-{namespace}", "--deletion-policy", "Orphan"];
    let printed = w.cli(&w.consumer, &[&terms[..], &more[..]].concat()).ok();
    w.consumer.kubectl_with_input(&["apply", "--dry-run=server", "-f", "-"], &printed).ok();

    let [secret, binding, _, _, role] = <[Value; 5]>::try_from(documents(&printed)).unwrap();
    assert_eq!(secret["metadata"]["namespace"], w.ns);
    assert_eq!(binding["spec"]["mapping"]["namespace"], "{consumer}-{namespace}");
    assert_eq!(binding["spec"]["deletionPolicy"], "Orphan");
    assert_eq!(role["metadata"]["labels"]["rbac.authorization.k8s.io/aggregate-to-edit"], "true");
    assert_eq!(role["rules"][0]["apiGroups"], json!([w.group]));
    assert_eq!(role["rules"][0]["resources"], json!(["widgets"]));
    assert!(!w.secret(&w.consumer, "db").exists());
}
