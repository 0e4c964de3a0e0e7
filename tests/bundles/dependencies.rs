//! `dependsOn`.

use serde_json::{Value, json};

use crate::{
    harness::{DEPLOYMENT, Object, World, merged},
    manifests::{config_map, deployment, file, providers, roll_out, spec},
};

/// A Binding whose source has its name.
fn bind(w: &World, name: &str, manifest: Value, to: &[&str], after: &[&str]) -> Object {
    w.connect("east", &w.east.kubeconfig());
    w.connect("west", &w.west.kubeconfig());
    edit(w, name, manifest);
    let after: Vec<_> = after.iter().map(|name| json!({"name": name})).collect();
    w.bind(
        name,
        merged(
            spec(providers(to)),
            json!({"manifests": [{"configMapRef": {"name": name}}], "dependsOn": after}),
        ),
    )
}

fn edit(w: &World, name: &str, manifest: Value) {
    w.config_map(&w.consumer, name).apply_data(json!({"all.yaml": file(&[manifest])}));
}

#[test]
fn each_cluster_waits_for_its_own_dependency_and_keeps_its_revision_meanwhile() {
    let w = World::new();
    let app = bind(&w, "app", config_map("app", "1"), &["east", "west"], &["base"]);
    app.wait_message("Ready", "DependencyNotReady", &["base", "does not exist"]);
    bind(&w, "base", deployment("base", 1), &["east", "west"], &[]);
    let [east, west] =
        [&w.east, &w.west].map(|it| (it.object(DEPLOYMENT, &w.ns, "base"), w.config_map(it, "app")));
    roll_out(&east.0);
    east.1.wait_exists();
    app.wait_message("Ready", "DependencyNotReady", &["west", "not healthy"]);
    assert!(!west.1.exists());
    roll_out(&west.0);
    app.wait_synced(2);

    // After the restart, the status of base still says that all is healthy.
    w.controller().kill();
    edit(&w, "base", deployment("base", 2));
    edit(&w, "app", config_map("app", "2"));
    w.controller().restart();
    east.0.wait_field("/spec/replicas", 2);
    app.wait_message("Ready", "DependencyNotReady", &["not healthy"]);
    east.1.patch(json!({"data": {"key": "drifted"}}));
    east.1.wait_data(json!({"key": "1"}));

    roll_out(&east.0);
    east.1.wait_data(json!({"key": "2"}));
    app.sweep();
    assert_eq!(west.1.data(), json!({"key": "1"}));
}

#[test]
fn a_dependency_without_the_cluster_must_be_ready_and_a_cycle_is_reported() {
    let w = World::new();
    let base = bind(&w, "base", deployment("base", -1), &["west"], &[]);
    let app = bind(&w, "app", config_map("app", "1"), &["east"], &["base"]);
    base.wait_reason("Ready", "Rejected");
    app.wait_message("Ready", "DependencyNotReady", &["is not Ready"]);

    bind(&w, "base", deployment("base", -1), &["west"], &["app"]);
    app.wait_message("Ready", "DependencyNotReady", &["cycle", "app → base → app"]);
    bind(&w, "base", deployment("base", 1), &["west"], &[]);
    app.wait_synced(1);
}

#[test]
fn when_both_are_deleted_the_dependent_goes_first() {
    let w = World::new();
    let bindings = [
        bind(&w, "base", config_map("base", ""), &["east"], &[]),
        bind(&w, "app", config_map("app", ""), &["east"], &["base"]),
    ];
    for binding in &bindings {
        binding.patch(json!({"spec": {"deletionPolicy": "Delete"}}));
        binding.wait_synced(1);
    }
    let [base, app] = ["base", "app"].map(|name| w.config_map(&w.east, name));
    app.patch(json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    bindings.iter().for_each(Object::delete);
    bindings[0].wait_message("Ready", "Unbinding", &["Binding app, which depends on this one"]);
    assert!(base.exists());

    app.patch(json!({"metadata": {"finalizers": null}}));
    base.wait_gone();
    bindings[0].wait_gone();
}

#[test]
fn a_manifest_moves_from_a_dependent_to_its_dependency() {
    let w = World::new();
    let base = bind(&w, "base", config_map("base", ""), &["east"], &[]);
    let top = bind(&w, "top", config_map("shared", ""), &["east"], &["base"]);
    top.wait_synced(1);
    let uid = w.config_map(&w.east, "shared").uid();

    edit(&w, "base", config_map("shared", "moved"));
    base.wait_reason("Ready", "Conflict");
    edit(&w, "top", config_map("top", ""));
    w.config_map(&w.east, "top").wait_exists();
    let shared = w.config_map(&w.east, "shared");
    assert_eq!((shared.uid(), shared.data()), (uid, json!({"key": "moved"})));
}

#[test]
fn a_new_binding_whose_source_is_mistyped_holds_up_the_prune_of_what_may_move_to_it() {
    let w = World::new();
    let old = bind(&w, "old", config_map("moving", ""), &["east"], &[]);
    old.wait_synced(1);
    let uid = w.config_map(&w.east, "moving").uid();
    w.bind("new", spec(json!({"manifests": [{"configMapRef": {"name": "nwe"}}]})))
        .wait_reason("Ready", "InvalidManifest");
    edit(&w, "old", config_map("other", ""));
    old.wait_message("Synced", "Progressing", &["Binding new, which may want it"]);

    bind(&w, "new", config_map("moving", ""), &["east"], &[]).wait_synced(1);
    assert_eq!(w.config_map(&w.east, "moving").uid(), uid);
}
