//! The overlays that limit tenants, and the controller itself, do so on a real API server.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{BINDING, Crd, Site, World, eventually, repository};

const HOME: &str = "bindery-system";

/// Installs an overlay, and returns the path of a kubeconfig for the controller's account.
fn install(w: &World, overlay: &str, bound_group: &str) -> String {
    w.consumer.install_kustomization(&format!("config/overlays/{overlay}"));
    let account = w.consumer.account(HOME, "bindery");
    account.wait_allowed("impersonate", "", "serviceaccounts", &w.ns);
    account.wait_allowed("patch", bound_group, "widgets", &w.ns);
    w.file("kubeconfig", w.consumer.kubeconfig().with_token(&account.token().value))
}

/// The value that the installed Deployment gives a flag.
fn shipped_flag(w: &World, flag: &str) -> String {
    let deployment = w.consumer.object("apps/v1/Deployment", HOME, "bindery");
    let arguments = deployment.field("/spec/template/spec/containers/0/args");
    let mut texts = arguments.as_array().unwrap().iter().filter_map(Value::as_str);
    texts.find_map(|text| text.strip_prefix(flag)?.strip_prefix('=')).unwrap().to_owned()
}

fn team_may_create_bindings(w: &World, namespace: &str) -> bool {
    let team = ["--as=member", "--as-group=team-a", "-n", namespace];
    w.consumer.kubectl(&[&["auth", "can-i", "create", "bindings.bindery.dev"][..], &team[..]].concat()).code
        == 0
}

#[test]
fn under_the_multi_tenant_overlay_the_sample_tenant_works_and_a_namespace_without_its_account_does_not() {
    let w = World::with_private_consumer();
    let kubeconfig = install(&w, "multi-tenant", &w.group);
    w.offer(&w.east);
    w.offer(&w.consumer);
    let sample = fs::read_to_string(repository("config/samples/tenant.yaml")).unwrap();
    let sample = sample.replace("example.com", &w.group).replace("databases", "widgets");
    w.consumer.kubectl_with_input(&["apply", "-n", &w.ns, "-f", "-"], &sample).ok();
    w.connect("db-provider", &w.east.kubeconfig());
    let binding = w.consumer.object(BINDING, &w.ns, "team-widgets");
    let neighbour = Site::new(&w, "neighbour");
    eventually("the team's right", || team_may_create_bindings(&w, &w.ns), |allowed| *allowed);
    assert!(!team_may_create_bindings(&w, &neighbour.ns));

    let (account, servers) =
        (shipped_flag(&w, "--default-service-account"), shipped_flag(&w, "--allowed-servers"));
    let start = |allowed: &str| {
        w.start(&[
            "--kubeconfig",
            &kubeconfig,
            "--default-service-account",
            &account,
            "--allowed-servers",
            allowed,
        ])
    };
    let as_shipped = start(&servers);
    binding.wait_message("Connected", "UnsafeKubeconfig", &["--allowed-servers"]);
    as_shipped.kill();

    start("127.0.0.1");
    let (object, copy) = (w.widget(&w.consumer, "db"), w.widget(&w.east, "db"));
    object.apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);
    copy.report_ready(true);
    object.wait_ready();
    object.delete();
    object.wait_gone();

    neighbour.create_db();
    neighbour.bind(json!({"resources": [{"name": w.widgets, "schema": "External"}]}));
    neighbour.binding.wait_message("Ready", "Forbidden", &[&account]);
    assert!(!neighbour.widget(&w.east, "db").exists());
}

#[test]
fn under_the_narrow_rbac_overlay_only_the_named_groups_can_be_bound() {
    let w = World::with_private_consumer();
    let kubeconfig = install(&w, "narrow-rbac", "example.com");
    w.start(&["--kubeconfig", &kubeconfig]);
    // The group is given, so the kind makes the name unique.
    let kind = format!("Gadget{}", w.id);
    let listed = w.east.install(Crd::new("example.com", &kind));
    w.connect("east", &w.east.kubeconfig());
    let binding = w.bind("listed", w.widget_spec(json!({"resources": [{"name": listed.name}]})));
    let [object, copy] =
        [&w.consumer, &w.east].map(|cluster| cluster.object(&format!("example.com/v1/{kind}"), &w.ns, "g"));
    object.apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);
    copy.report_ready(true);
    object.wait_ready();
    object.delete();
    object.wait_gone();

    let unlisted = Site::new(&w, "unlisted");
    unlisted.bind(json!({}));
    unlisted.create_db();
    unlisted.binding.wait_message("Ready", "Forbidden", &["widgets", &w.group]);
    assert!(!unlisted.widget(&w.east, "db").exists());
}
