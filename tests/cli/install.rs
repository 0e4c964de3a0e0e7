//! `install` and `uninstall`.

use serde_json::{Value, json};

use crate::harness::{
    CRD, DEPLOYMENT, NAMESPACE, World, assert_mentions, bindery, command, documents, eventually, repository,
    rule, run,
};

fn sorted(text: &str) -> Vec<Value> {
    let mut objects = documents(text);
    objects.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]["name"]));
    objects
}

/// Binds with the policy that deletes most: a bound object, a manifest and an imported Secret.
fn bind_everything(w: &World) {
    let delivered = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "delivered"}});
    w.config_map(&w.consumer, "manifests").apply_data(json!({"all.json": delivered.to_string()}));
    w.secret(&w.east, "imported").apply_data(json!({"password": "p"}));
    let binding = w.bind_widgets(json!({
        "deletionPolicy": "Delete",
        "manifests": [{"configMapRef": {"name": "manifests"}}],
        "permissionClaims": [{"resource": "secrets", "direction": "FromProvider", "names": ["imported"]}],
    }));
    w.widget(&w.consumer, "a")
        .apply(json!({"metadata": {"finalizers": ["example.com/other"]}, "spec": {"size": 1}}));
    binding.wait_synced(3);
}

fn assert_uninstalled_with_every_copy_kept(w: &World) {
    assert_eq!(w.consumer.names(CRD, ""), std::slice::from_ref(&w.widgets));
    assert_eq!(w.consumer.names(DEPLOYMENT, ""), Vec::<String>::new());
    let roles = w.consumer.names("rbac.authorization.k8s.io/v1/ClusterRoleBinding", "");
    assert!(!roles.iter().any(|name| name.starts_with("bindery")), "{roles:?}");
    let object = w.widget(&w.consumer, "a");
    assert_eq!(object.field("/metadata/finalizers"), json!(["example.com/other"]));
    assert_eq!(object.field("/metadata/labels"), Value::Null);
    assert_eq!(w.secret(&w.consumer, "east").field("/metadata/finalizers"), Value::Null);
    for copy in
        [w.widget(&w.east, "a"), w.config_map(&w.east, "delivered"), w.secret(&w.consumer, "imported")]
    {
        assert!(copy.exists(), "{copy} is gone");
    }
}

#[test]
fn install_export_equals_the_default_kustomization_without_a_checkout_or_a_cluster() {
    let elsewhere = tempfile::tempdir().unwrap();
    let export = |flags: &[&str]| {
        run(bindery().current_dir(&elsewhere).args(["install", "--export"]).args(flags), "").ok()
    };
    let built = run(command("kubectl").args(["kustomize", &repository("config/default")]), "").ok();
    assert_eq!(sorted(&export(&[])), sorted(&built));

    let moved = export(&["-n", "ops", "--image", "example.com/bindery:1"]);
    assert_mentions(&moved, &["namespace: ops", "example.com/bindery:1"]);
    assert!(!moved.contains("namespace: bindery-system") && !moved.contains("name: bindery-system"));
}

#[test]
fn uninstall_undoes_install_but_only_after_the_controller_has_stopped() {
    let w = World::with_private_consumer();
    let in_ops = |arguments: &[&str]| w.cli(&w.consumer, &[arguments, &["-n", "ops"]].concat());
    let check = || w.cli(&w.consumer, &["check", "--controller-namespace", "ops"]);
    assert_mentions(&w.cli(&w.consumer, &["status"]).failed(), &["not installed", "bindery install"]);
    assert_mentions(&check().stdout, &["✗ not served"]);

    in_ops(&["install", "--image", "example.com/bindery:1"]).ok();
    // These clusters have no node to run a pod on.
    assert_mentions(&in_ops(&["install", "--wait", "--timeout", "1s"]).failed(), &["no ready pod"]);
    let (deployment, container) =
        (w.consumer.object(DEPLOYMENT, "ops", "bindery"), "/spec/template/spec/containers/0");
    assert_eq!(deployment.field(&format!("{container}/image")), "example.com/bindery:1");
    let flag = json!([{"op": "add", "path": format!("{container}/args/-"), "value": "--poll-window=5s"}]);
    w.consumer
        .kubectl(&["patch", "deployment/bindery", "-n", "ops", "--type=json", "-p", &flag.to_string()])
        .ok();
    assert_mentions(&in_ops(&["install"]).failed(), &["--poll-window=5s"]);
    assert_mentions(&w.cli(&w.consumer, &["install"]).failed(), &["-n ops"]);
    assert_mentions(&w.cli(&w.consumer, &["uninstall", "--yes"]).failed(), &["-n ops"]);

    let controller = w.start(&["--namespace", "ops", "--leader-elect"]);
    bind_everything(&w);
    let checked =
        eventually("the shipped roles to suffice", check, |output| !output.stdout.contains(": grant "));
    assert_mentions(
        &checked.stdout,
        &["ops/bindery is not available", "is leading", "ops/bindery: no right is missing"],
    );

    let unconfirmed = in_ops(&["uninstall"]);
    assert_mentions(&unconfirmed.stdout, &[&format!("{}/main", w.ns), "ops/bindery", "bindings.bindery.dev"]);
    assert_mentions(&unconfirmed.failed(), &["--yes"]);
    assert!(deployment.exists());
    assert_mentions(&in_ops(&["uninstall", "--yes", "--timeout", "1s"]).failed(), &["holds its Lease"]);
    assert_mentions(
        &w.widget(&w.consumer, "a").field("/metadata/finalizers").to_string(),
        &["bindery.dev/sync"],
    );

    w.widget(&w.east, "a").report_ready(true);
    w.widget(&w.consumer, "a").wait_ready();
    controller.terminate();
    w.fleet_sync("fleet", json!({"clusterAPI": {}}))
        .patch(json!({"metadata": {"finalizers": ["bindery.dev/members"]}}));
    in_ops(&["uninstall", "--yes"]).ok();
    assert_uninstalled_with_every_copy_kept(&w);
    assert_eq!(w.widget(&w.consumer, "a").field("/status"), json!({}));
    assert_eq!(w.consumer.object(NAMESPACE, "", "ops").field("/status/phase"), "Active");
    in_ops(&["uninstall", "--yes"]).ok();
}

#[test]
fn a_controller_that_uninstall_cannot_find_deletes_no_copy_either() {
    let w = World::with_private_consumer();
    w.cli(&w.consumer, &["install"]).ok();
    assert_eq!(
        w.consumer.object(NAMESPACE, "", &w.ns).field("/metadata/labels").as_object().unwrap().len(),
        1
    );
    let controller = w.start(&[]);
    bind_everything(&w);

    w.cli(&w.consumer, &["uninstall", "--yes"]).ok();
    controller.terminate();
    assert_uninstalled_with_every_copy_kept(&w);
}

#[test]
fn helms_hook_goes_on_past_a_bound_group_that_it_may_not_read() {
    let w = World::with_private_consumer();
    w.consumer.install_bindery_crds();
    let controller = w.start(&[]);
    bind_everything(&w);
    controller.terminate();
    let hook = w.consumer.account(&w.ns, "hook");
    let groups = ["", "bindery.dev", "coordination.k8s.io", "apiextensions.k8s.io"];
    hook.grant("", &groups.map(|group| rule(group, &["*"], &["get", "list", "patch"])));
    let path = w.file("hook.yaml", w.consumer.kubeconfig().with_token(&hook.token().value));
    let output = run(bindery().args(["after-helm-uninstall", "--kubeconfig", &path, "-n", &w.ns]), "");
    assert_mentions(&output.stderr, &["widgets"]);
    output.ok();
    assert_eq!(w.secret(&w.consumer, "east").field("/metadata/finalizers"), Value::Null);
}

#[test]
fn install_keeps_replicas_and_memory_and_never_widens_narrowed_rights() {
    const MEMORY: &str = "/spec/template/spec/containers/0/resources/limits/memory";
    let w = World::with_private_consumer();
    let install = || w.cli(&w.consumer, &["install", "-n", "bindery-system"]);
    let apply = |overlay: &str| w.consumer.install_kustomization(&format!("config/overlays/{overlay}"));
    let deployment = w.consumer.object(DEPLOYMENT, "bindery-system", "bindery");
    let role = w.consumer.object("rbac.authorization.k8s.io/v1/ClusterRole", "", "bindery-bound-resources");

    apply("ha");
    let raise = ["set", "resources", "deployment/bindery", "-n", "bindery-system", "--limits=memory=2Gi"];
    w.consumer.kubectl(&raise).ok();
    install().ok();
    assert_eq!((deployment.field("/spec/replicas"), deployment.field(MEMORY)), (json!(2), json!("2Gi")));

    apply("narrow-rbac");
    let narrow = role.read();
    assert_mentions(&install().failed(), &["bindery-bound-resources", "as it was installed"]);
    assert_eq!(role.read(), narrow);

    // The chart leaves the role out if no group is to be bound.
    role.delete();
    deployment.annotate("meta.helm.sh/release-name", "bindery");
    assert_mentions(&install().failed(), &["bindery-bound-resources"]);
    assert!(!role.exists());
}
