//! `Follow`, `Force` and `External`.

use serde_json::{Value, json};

use super::{declaration, installed, string, with_policy};
use crate::harness::{Action, World, create, merged, sized};

#[test]
fn follow_takes_a_new_field_at_once_and_holds_back_a_removal_while_objects_exist() {
    let w = World::new();
    let binding = w.bind_widgets(json!({"interval": "1h"}));
    let crd = w.widget_crd().with_field("tags", Value::Null);
    w.east.install(crd.clone());
    installed(&w).wait_field(&declaration("tags"), Value::Null);

    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    object.apply(json!({"spec": {"size": 1, "color": "red"}}));
    binding.wait_synced(1);
    let crd = crd.with_field("shape", string());
    w.east.install(crd.clone());
    object.patch(json!({"spec": {"shape": "round"}}));
    copy.wait_field("/spec/shape", "round");
    binding.wait_synced(1);

    let before = installed(&w).field("/spec");
    w.east.install(crd.with_field("color", Value::Null));
    binding.wait_message("SchemaSynced", "SchemaMismatch", &[".spec.color", "Force"]);
    binding.wait_reason("Ready", "SchemaMismatch");
    create(&w, "b");
    w.widget(&w.east, "b").wait_exists();
    assert_eq!(installed(&w).field("/spec"), before);
    assert_eq!(object.field("/spec/color"), "red");

    binding.patch(json!({"spec": with_policy(&w, "Force")}));
    installed(&w).wait_field(&declaration("color"), Value::Null);
    object.wait_field("/spec/color", Value::Null);
    object.patch(sized(2));
    copy.wait_field("/spec", json!({"size": 2, "shape": "round"}));
    binding.wait_synced(2);
}

/// Such a default would let the provider choose which Secret it is sent.
#[test]
fn follow_holds_back_a_default_for_a_path_that_a_claim_reads() {
    let w = World::new();
    let references = json!([{"resource": w.widgets, "jsonPath": ".spec.secretName"}]);
    let claims = json!([{"resource": "secrets", "direction": "ToProvider", "references": references}]);
    let binding = w.bind_widgets(json!({"permissionClaims": claims}));
    w.secret(&w.consumer, "private").apply_data(json!({"password": "one"}));
    let object = create(&w, "a");
    binding.wait_synced(1);

    let crd = w.widget_crd().with_field("color", json!({"default": "grey"}));
    w.east.install(crd.clone());
    object.wait_field("/spec/color", "grey");

    w.east.install(crd.with_field("secretName", json!({"default": "private"})));
    binding.wait_message("SchemaSynced", "SchemaMismatch", &[".spec.secretName"]);
    w.widget(&w.east, "a").wait_field("/spec/secretName", "private");
    binding.sweep();
    assert_eq!(installed(&w).field(&declaration("secretName")), string());
    assert_eq!(object.field("/spec/secretName"), Value::Null);
    assert!(!w.secret(&w.east, "private").exists());
}

#[test]
fn a_crd_that_someone_else_installed_is_never_changed_and_external_uses_it_as_it_is() {
    let w = World::new();
    w.east.install(w.widget_crd().with_field("color", json!({"description": "Only the provider says so."})));
    w.connect("east", &w.east.kubeconfig());
    let spec =
        |schema: &str| w.widget_spec(merged(with_policy(&w, schema), json!({"deletionPolicy": "Delete"})));
    let binding = w.bind("main", spec("External"));
    binding.wait_message("SchemaSynced", "ResourceNotFound", &[&w.widgets]);
    assert!(!installed(&w).exists());

    let before = w.offer(&w.consumer).read();
    for schema in ["Follow", "Force"] {
        w.bind("main", spec(schema)).wait_message("SchemaSynced", "ForeignCRD", &[&w.widgets, "External"]);
    }

    w.bind("main", spec("External"));
    let object = create(&w, "a");
    w.widget(&w.east, "a").patch_status(json!({"phase": "Running"}));
    object.wait_field("/status/phase", "Running");
    binding.wait_synced(1);

    object.delete();
    object.wait_gone();
    binding.delete();
    binding.wait_gone();
    assert_eq!(installed(&w).read(), before);
}

#[test]
fn our_own_kinds_are_never_bound_even_where_the_providers_crd_cannot_be_read() {
    const OURS: &str = "fleetmemberships.bindery.dev";
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let served = json!({"groupVersion": "bindery.dev/v1alpha1", "resources": [{
        "name": "fleetmemberships", "singularName": "", "kind": "FleetMembership", "namespaced": true, "verbs": [],
    }]});
    let version = json!({"groupVersion": "bindery.dev/v1alpha1", "version": "v1alpha1"});
    proxy.set_rule(move |request| match request.path.trim_end_matches('/') {
        "/apis/bindery.dev" => Action::json(200, json!({"name": "bindery.dev", "versions": [version]})),
        "/apis/bindery.dev/v1alpha1" => Action::json(200, served.clone()),
        path => Action::status(403).when(path.contains("customresourcedefinitions")),
    });
    w.connect("east", &proxy.kubeconfig());

    let binding = w.bind("main", w.widget_spec(json!({"resources": [{"name": OURS, "schema": "External"}]})));
    binding.wait_message("SchemaSynced", "ResourceNotFound", &[OURS, "cannot be bound"]);
    assert_eq!(binding.field("/status/inventory"), Value::Null);
}
