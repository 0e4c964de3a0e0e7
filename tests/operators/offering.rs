//! From `export` to the team that uses the API, and back.

use serde_json::{Value, json};

use super::{child_of, gadget, gadget_crd, gadgets, record};
use crate::harness::{
    Action, BINDING, Object, PROBLEM, Verb, World, assert_mentions, bindery, create, documents, eventually,
    rule, run,
};

fn apply_export(w: &World, flags: &[&str]) -> Object {
    let label = format!("test={}", w.id);
    let bundle =
        w.cli(&w.east, &[&["export", "db", "-r", &w.widgets, "--label", &label], flags].concat()).ok();
    w.consumer.kubectl_with_input(&["apply", "--server-side", "-n", &w.ns, "-f-"], &bundle).ok();
    let binding = w.consumer.object(BINDING, &w.ns, "db");
    binding.wait_ready();
    w.consumer.wait_served(&w.widgets);
    binding
}

#[test]
fn a_namespace_admin_can_use_and_follow_the_api_and_cannot_write_a_binding_or_a_mirror() {
    let w = World::managed();
    w.start(&[]);
    w.offer(&w.east);
    w.east.install(gadget_crd(&w));
    apply_export(&w, &["--mirror", &gadgets(&w)]);
    let [admin, viewer] = ["admin", "view"].map(|role| {
        let account = w.consumer.account(&w.ns, role);
        let subject = format!("--serviceaccount={}:{role}", w.ns);
        w.consumer
            .kubectl(&["create", "rolebinding", role, "-n", &w.ns, "--clusterrole", role, &subject])
            .ok();
        for resource in ["widgets", "gadgets"] {
            account.wait_allowed("list", &w.group, resource, &w.ns);
        }
        account.wait_allowed("list", "bindery.dev", "bindings", &w.ns);
        account
    });
    admin.wait_allowed("create", &w.group, "widgets", &w.ns);
    let can = |verb: &str, resource: &str, more: &[&str]| {
        let user = format!("--as=system:serviceaccount:{}:admin", w.ns);
        w.consumer.kubectl(&[&["auth", "can-i", verb, resource, "-n", &w.ns, &user], more].concat()).code == 0
    };
    assert_eq!(
        [
            can("patch", &w.widgets, &["--subresource=scale"]),
            can("patch", "bindings.bindery.dev", &[]),
            can("create", &gadgets(&w), &[])
        ],
        [true, false, false]
    );

    create(&w, "a");
    let child = gadget(&w, &w.east, &w.ns, "a-1");
    child.apply(child_of(&w.widget(&w.east, "a")));
    record(&w.east, &child, "IssuerNotFound", "no such issuer");
    gadget(&w, &w.consumer, &w.ns, "a-1").wait_event("IssuerNotFound");
    for account in [admin, viewer] {
        let kubeconfig = w.file("user", w.consumer.kubeconfig().with_token(&account.token().value));
        let cli = |arguments: &[&str]| {
            run(bindery().args(["--kubeconfig", &kubeconfig, "-n", &w.ns]).args(arguments), "").ok()
        };
        assert_mentions(&cli(&["status"]), &["db"]);
        assert_mentions(&cli(&["trace", &format!("{}/a", w.widgets)]), &["Gadget a-1", "no such issuer"]);
    }
}

#[test]
fn an_export_for_many_namespaces_has_rights_in_just_those_and_can_be_listed_and_revoked() {
    let w = World::privileged();
    w.offer(&w.east);
    let teams = ["a", "b"].map(|name| format!("{}-{name}", w.id));
    for team in &teams {
        w.consumer.namespace(team).label("tenant", w.id.as_str());
    }
    let selector = format!("tenant={}", w.id);
    let binding = apply_export(
        &w,
        &[
            "--namespace-selector",
            &selector,
            "--provider-namespace",
            "{namespace}-far",
            "--for-namespaces",
            &teams.join(","),
        ],
    );
    for team in &teams {
        w.consumer.object(&w.widget_kind, team, "db").apply(json!({"spec": {"size": 1}}));
    }
    binding.wait_synced(2);
    let user = format!("--as=system:serviceaccount:{}:bindery-db", w.ns);
    assert_ne!(w.east.kubectl(&["auth", "can-i", "list", &w.widgets, "-n", &w.ns, &user]).code, 0);

    let listed = &w.cli(&w.east, &["consumers", "-o", "json"]).json()[0];
    assert_eq!(
        [&listed["export"], &listed["resources"][&w.widgets], &listed["consumer"], &listed["renews"]],
        [&json!(format!("{}/db", w.ns)), &json!(2), &json!(w.consumer.id), &json!(true)]
    );
    w.cli(&w.east, &["export", "db", "--revoke"]).ok();
    binding.wait("the end of its rights", |_| {
        crate::harness::condition(&binding.sweep(), "Ready")["status"] == "False"
    });
    assert!(w.east.object(&w.widget_kind, &format!("{}-far", teams[0]), "db").exists());
    assert_mentions(&w.cli(&w.east, &["export", "db", "--secret-only"]).failed(), &["there is no export"]);
}

#[test]
fn export_waits_for_a_new_crd_and_its_flags_name_one_resource_of_two() {
    let w = World::idle();
    for crd in [w.widget_crd(), gadget_crd(&w)] {
        w.east.insist(Verb::Create, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd.0);
    }
    let (claim, reference) = (
        format!("{}:secrets/{{.spec.secretName}}", w.widgets),
        format!("{}:{{.spec.color}}={}", w.widgets, gadgets(&w)),
    );
    let export = |more: &[&str]| {
        w.cli(&w.east, &[&["export", "db", "-r", &w.widgets, "-r", &gadgets(&w)], more].concat())
    };
    let spec =
        documents(&export(&["--from-provider", &claim, "--reference", &reference]).ok())[1]["spec"].clone();
    assert_eq!(
        spec["permissionClaims"][0]["references"],
        json!([{"resource": w.widgets, "jsonPath": ".spec.secretName"}])
    );
    assert_eq!(spec["resources"][1]["references"], json!([{"jsonPath": ".spec.color", "to": gadgets(&w)}]));
    for (flags, words) in [
        (["--from-provider", "typo.example.com:secrets/{.a}"], "does not bind"),
        (["--mirror", &w.widgets], "named twice"),
        (["--reference", ".spec.a"], "write it as"),
        (["--cluster-scoped-name", "ours"], "team-a-{name}"),
        (["--namespace-selector", "tenant=a"], "would share one"),
    ] {
        assert_mentions(&export(&flags).failed(), &[words]);
    }
}

#[test]
fn one_refused_object_holds_up_neither_bind_nor_the_alert_and_an_unbind_clears_status() {
    let w = World::new();
    w.offer(&w.east);
    let (kubeconfig, label) = (w.east.kubeconfig_path(), format!("test={}", w.id));
    let bind = || {
        w.cli(
            &w.consumer,
            &["bind", "db", "-r", &w.widgets, "--provider-kubeconfig", &kubeconfig, "--label", &label],
        )
        .ok()
    };
    bind();
    w.consumer.wait_served(&w.widgets);
    let (binding, good) = (w.consumer.object(BINDING, &w.ns, "db"), w.widget(&w.consumer, "good"));
    w.widget(&w.east, "refused").apply(json!({"spec": {"size": 9}}));
    w.widget(&w.consumer, "refused").apply(json!({"spec": {"size": 1}}));
    create(&w, "good");
    w.widget(&w.east, "good").wait_exists();
    w.widget(&w.east, "good").report_ready(true);
    good.wait_ready();
    binding.wait_problem("refused", "Conflict");
    bind();
    let gauges = || {
        ["ready", "usable"].map(|name| w.controller().metric(&format!("bindery_binding_{name}"), &[]) > 0.0)
    };
    eventually("the gauges", gauges, |seen| *seen == [false, true]);

    binding.delete();
    binding.wait_gone();
    assert_eq!((good.field("/status"), good.field("/metadata/finalizers")), (json!({}), Value::Null));
}

#[test]
fn the_bundles_of_two_exports_share_no_object() {
    let w = World::idle();
    w.offer(&w.east);
    let roles = |namespace: &str| -> Vec<Value> {
        w.east.namespace(namespace);
        let bundle = documents(&w.cli(&w.east, &["export", "db", "-n", namespace, "-r", &w.widgets]).ok());
        bundle
            .iter()
            .filter(|it| it["kind"] == "ClusterRole")
            .map(|it| it["metadata"]["name"].clone())
            .collect()
    };
    let [first, again, other] = [&w.ns, &w.ns, &format!("{}-b", w.id)].map(|it| roles(it));
    assert_eq!((first.len(), &first), (3, &again));
    assert!(other.iter().all(|name| !first.contains(name)), "{other:?}");
}

#[test]
fn trace_tells_an_object_that_no_binding_covers_from_one_whose_binding_the_user_cannot_see() {
    let w = World::privileged();
    let (proxy, team) = (w.proxy(&w.east), format!("{}-team", w.id));
    let binding = w.bind_widgets_via(
        &proxy.kubeconfig(),
        json!({"namespaceSelector": {"matchLabels": {"tenant": w.id}}}),
    );
    let namespace = w.consumer.namespace(&team);
    let user = w.consumer.account(&team, "user");
    user.grant(
        &team,
        &[
            rule(&w.group, &["widgets"], &["get", "list"]),
            rule("bindery.dev", &["bindings"], &["get", "list"]),
        ],
    );
    let path = w.file("user.yaml", w.consumer.kubeconfig().with_token(&user.token().value));
    let trace = || {
        run(bindery().args(["--kubeconfig", &path, "-n", &team, "trace", &format!("{}/a", w.widgets)]), "")
    };
    let object = w.consumer.object(&w.widget_kind, &team, "a");
    object.apply(json!({"spec": {"size": 1}}));
    assert_mentions(&trace().failed(), &["no Binding covers", "namespaceSelector"]);

    object.delete();
    namespace.label("tenant", w.id.as_str());
    w.consumer.object(&w.widget_kind, &team, "first").apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);
    proxy.set_rule(|_| Action::status(503));
    binding.wait_reason("Connected", "Unreachable");
    object.apply(json!({"spec": {"size": 1}}));
    object.wait("a problem", |seen| seen.pointer(PROBLEM).is_some());
    assert_mentions(&trace().stdout, &["waits to be sent"]);
}
