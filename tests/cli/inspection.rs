//! The commands that only look: `status`, `diff`, `trace` and `check`.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{
    harness::{Action, Object, READ, WRITE, World, assert_mentions, rule},
    manifests::{manifest, publish, spec},
};

#[test]
fn status_shows_providers_resources_counts_and_problems() {
    let w = World::new();
    let binding = w.bind_widgets(json!({}));
    w.widget(&w.east, "taken").apply(json!({"spec": {"size": 9}}));
    for name in ["a", "taken"] {
        w.widget(&w.consumer, name).apply(json!({"spec": {"size": 1}}));
    }
    binding.wait_problem("taken", "Conflict");
    binding.wait_field("/status/summary/objects", "1/2");

    let tree = w.cli(&w.consumer, &["status"]).ok();
    let (name, taken) = (format!("{}/main", w.ns), format!("{}/taken", w.ns));
    assert_mentions(
        &tree,
        &[&name, &w.east.id, "Connected", "offered by east", "2 total, 1 synced", &taken, "Conflict"],
    );
    assert_mentions(&w.cli(&w.consumer, &["status", "-A"]).ok(), &[&name]);
    assert_eq!(w.cli(&w.consumer, &["status", "-o", "json"]).json()[0]["status"]["objects"]["total"], 2);
    let one: Value =
        serde_yaml::from_str(&w.cli(&w.consumer, &["status", "main", "-o", "yaml"]).ok()).unwrap();
    assert_eq!(one["status"]["problems"][0]["name"], "taken");
}

#[test]
fn status_does_not_say_what_a_provider_offers_before_it_has_answered() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig().with_token("revoked"));
    w.bind("main", w.widget_spec(json!({}))).wait_reason("Connected", "Unauthorized");

    let tree = w.cli(&w.consumer, &["status"]).ok();
    assert_mentions(&tree, &[&format!("{}: no answer yet from east", w.widgets)]);
}

#[test]
fn diff_tells_no_change_from_changes_from_an_error_and_writes_nothing() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let claim = json!({"resource": "secrets", "direction": "ToProvider", "names": ["login"]});
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"permissionClaims": [claim]}));
    let (object, login) = (w.widget(&w.consumer, "a"), w.secret(&w.consumer, "login"));
    object.apply(json!({"spec": {"size": 1}}));
    login.apply_data(json!({"password": "old-password"}));
    binding.wait_synced(2);
    assert_eq!(w.cli(&w.consumer, &["diff", "main"]).ok(), "");

    w.cli(&w.consumer, &["suspend", "main"]).ok();
    w.controller().kill();
    object.patch(json!({"spec": {"size": 2}}));
    login.apply_data(json!({"password": "new-password"}));
    let fresh = w.widget(&w.consumer, "b");
    fresh.apply(json!({"spec": {"size": 3}}));
    let watched = [binding, object, fresh, w.widget(&w.east, "a"), w.secret(&w.east, "login")];
    let versions = || watched.iter().map(Object::version).collect::<Vec<_>>();
    let before = versions();
    for (format, expected) in [
        ("text", &["-  size: 1", "+  size: 2", "► create widgets", "+  size: 3", "*** (after)"][..]),
        ("json", &["\"action\": \"update\"", "*** (before)"]),
    ] {
        let output = w.cli(&w.consumer, &["diff", "main", "-o", format]);
        assert_eq!(output.code, 1, "{output:?}");
        assert_mentions(&output.stdout, expected);
        for value in ["old-password", "new-password"] {
            let all = format!("{output:?}");
            assert!(!all.contains(value) && !all.contains(&BASE64_STANDARD.encode(value)), "{all}");
        }
    }
    assert_eq!(versions(), before);
    assert!(!w.widget(&w.east, "b").exists());

    proxy.set_rule(|_| Action::status(500));
    assert_eq!(w.cli(&w.consumer, &["diff", "main"]).code, 2);
}

#[test]
fn trace_follows_an_object_to_its_copy_and_as_far_as_it_can_in_an_outage() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let short = format!("wd{}", w.id);
    w.east.install(w.widget_crd().patched(json!({"spec": {"names": {"shortNames": [short]}}})));
    let reference = json!({"resource": w.widgets, "jsonPath": ".metadata.name", "suffix": "-login"});
    let claim = json!({"resource": "secrets", "direction": "FromProvider", "references": [reference]});
    let changes = json!({"permissionClaims": [claim], "mapping": {"namespace": "{namespace}-there"}});
    w.bind_widgets_via(&proxy.kubeconfig(), changes);
    let there = format!("{}-there", w.ns);
    w.widget(&w.consumer, "a").apply(json!({"spec": {"size": 1}}));
    let copy = w.east.object(&w.widget_kind, &there, "a");
    copy.wait_exists();
    copy.report_ready(true);
    w.east.object("v1/Event", &there, "a.1").apply(json!({
        "involvedObject": {"kind": "Widget", "namespace": there, "name": "a", "uid": copy.uid()},
        "type": "Warning",
        "reason": "DiskLow",
        "message": "90% full",
    }));

    let (binding, copy) = (format!("Binding: {}/main", w.ns), format!("Copy: {there}/a (present)"));
    let tree = w.cli(&w.consumer, &["trace", &format!("{short}/a")]).ok();
    assert_mentions(
        &tree,
        &[&binding, "Provider: east", &copy, "Health: Ready", "a-login", "DiskLow: 90% full"],
    );
    let by_kind = format!("Widget.{}/a", w.group);
    let report = w.cli(&w.consumer, &["trace", &by_kind, "-o", "json"]).json();
    assert_eq!(report["provider"]["clusterID"], w.east.id);
    assert_eq!(report["claims"][0]["provider"], "missing");

    proxy.set_rule(|_| Action::status(500));
    let partial = w.cli(&w.consumer, &["trace", &by_kind]);
    assert_mentions(&partial.stdout, &[&binding, "Provider: east", "(unknown)"]);
    assert_mentions(&partial.failed(), &["provider east", "Unreachable"]);
}

#[test]
fn check_names_each_rule_that_is_missing_on_either_side() {
    let w = World::idle();
    w.offer(&w.east);
    let (remote, tenant) = (w.east.account(&w.ns, "remote"), w.consumer.account(&w.ns, "tenant"));
    let crds = |verbs: &[&str]| rule("apiextensions.k8s.io", &["customresourcedefinitions"], verbs);
    remote.grant("", &[rule("", &["namespaces"], &["get"]), crds(READ)]);
    remote.grant(&w.ns, &[rule(&w.group, &["widgets"], READ)]);
    tenant.grant("", &[crds(WRITE)]);
    tenant.grant(&w.ns, &[rule(&w.group, &["widgets"], WRITE)]);
    w.connect("east", &w.east.kubeconfig().with_token(&remote.token().value));
    w.bind("main", w.widget_spec(json!({"serviceAccountName": "tenant"})));
    let check = |format: &str| w.cli(&w.consumer, &["check", "--controller-namespace", &w.ns, "-o", format]);

    let output = check("json");
    assert_eq!(output.code, 1, "{output:?}");
    let findings: Vec<Value> = serde_json::from_str(&output.stdout).unwrap();
    let failed = findings.iter().filter(|finding| finding["outcome"] == "failed");
    let (ns, widgets) = (&w.ns, &w.widgets);
    let expected = [
        format!("provider east: grant create, patch, delete {widgets} in namespace {ns}"),
        format!("ServiceAccount {ns}/tenant: grant patch {widgets}/status in namespace {ns}"),
    ];
    assert_eq!(failed.map(|finding| finding["message"].as_str().unwrap()).collect::<Vec<_>>(), expected);

    remote.grant(ns, &[rule(&w.group, &["widgets"], WRITE)]);
    tenant.grant(ns, &[rule(&w.group, &["widgets", "widgets/status"], WRITE)]);
    assert_mentions(&check("text").ok(), &[&w.east.id, "no right is missing", "no controller was found"]);

    w.consumer.account(ns, "bindery");
    w.bind("main", w.widget_spec(json!({"resources": [{"name": format!("gadgets.{}", w.group)}]})));
    let output = check("text");
    assert_eq!(output.code, 1, "{output:?}");
    assert_mentions(
        &output.stdout,
        &["no provider offers gadgets", "/bindery: grant get, create, patch events cluster-wide"],
    );
}

#[test]
fn a_kubeconfig_secret_runs_a_command_here_only_when_allowed() {
    let w = World::idle();
    w.offer(&w.east);
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": w.east.kubeconfig().token}});
    let (ran, reply) = (w.path("ran"), w.file("credential.json", credential));
    let script = format!("touch '{ran}' && cat '{reply}'");
    let mut kubeconfig = w.east.kubeconfig().json();
    kubeconfig["users"][0]["user"] = json!({"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script], "interactiveMode": "Never"}});
    w.connect("east", &kubeconfig);
    w.bind("main", w.widget_spec(json!({})));
    let check = ["check", "main", "--controller-namespace", &w.ns];

    let refused = w.cli(&w.consumer, &check);
    assert_eq!(refused.code, 1);
    assert_mentions(&refused.stdout, &["UnsafeKubeconfig"]);
    assert!(!Path::new(&ran).exists());
    w.cli(&w.consumer, &[&check[..], &["--allow-exec", "sh"]].concat()).ok();
    assert!(Path::new(&ran).exists());
}

#[test]
fn diff_shows_each_manifest_once_for_a_binding_that_has_never_run() {
    let w = World::idle();
    w.connect("east", &w.east.kubeconfig());
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
    w.config_map(&w.consumer, "manifests").apply(json!({"data": {"all.json": manifest.to_string()}}));
    w.bind("main", json!({"kubeconfigSecretRef": {"name": "east"}, "manifests": [{"configMapRef": {"name": "manifests"}}]}));

    let output = w.cli(&w.consumer, &["diff", "main"]);
    assert_eq!((output.code, output.stdout.matches("► create configmaps").count()), (1, 1), "{output:?}");
    assert!(!w.config_map(&w.east, "settings").exists());
}

#[test]
fn check_fails_on_what_only_the_controller_can_find() {
    let w = World::new();
    let remote = w.east.account(&w.ns, "remote");
    remote.grant(
        "",
        &[rule("", &["namespaces"], &["get"]), rule("rbac.authorization.k8s.io", &["roles"], WRITE)],
    );
    w.connect("east", &w.east.kubeconfig().with_token(&remote.token().value));
    let rules = json!({"rules": [rule("", &["pods"], &["get"])]});
    publish(&w, &[manifest("rbac.authorization.k8s.io/v1/Role", "reader", rules)]);
    w.bind("main", spec(json!({}))).wait_problem("reader", "Forbidden");
    w.offer(&w.west);
    w.connect("west", &w.west.kubeconfig());
    let unserved =
        json!({"kubeconfigSecretRef": {"name": "west"}, "resources": [{"name": w.widgets, "version": "v9"}]});
    w.bind("schema", unserved).wait_reason("Ready", "SchemaMismatch");

    for (name, cause) in [("main", "escalate"), ("schema", "SchemaMismatch")] {
        let output = w.cli(&w.consumer, &["check", name, "--controller-namespace", &w.ns]);
        assert!(
            output.stdout.lines().any(|line| line.starts_with('✗') && line.contains(cause)),
            "{output:?}"
        );
        assert!(output.code == 1 && !output.stdout.contains("east: no right is missing"), "{output:?}");
    }
}

#[test]
fn diff_acts_as_the_controllers_default_account() {
    let w = World::idle();
    w.start(&["--default-service-account", "tenant"]);
    let tenant = w.consumer.account(&w.ns, "tenant");
    w.connect("east", &w.east.kubeconfig());
    publish(&w, &[crate::manifests::config_map("settings", "")]);
    let binding = w.bind("main", spec(json!({})));
    binding.wait_reason("Ready", "Forbidden");
    binding.patch(json!({"spec": {"suspend": true}}));
    binding.wait_reason("Ready", "Suspended");

    let refused = w.cli(&w.consumer, &["diff", "main"]);
    assert!(!refused.stdout.contains("create") && refused.stderr.contains("tenant"), "{refused:?}");
    tenant.grant(&w.ns, &[rule("", &["configmaps"], &["get"])]);
    assert_mentions(&w.cli(&w.consumer, &["diff", "main"]).stdout, &["create configmaps"]);
}
