//! What becomes of a copy that no manifest wants any more.

use serde_json::{Value, json};

use super::{annotated, config_map, copy_of, deliver, deployment, manifest, publish};
use crate::harness::{
    CONFIG_MAP, CRD, Crd, DELETION_POLICY,
    Fate::{Owned, Released},
    NAMESPACE, Object, Verb, WRITE, World, eventually, fate, rule,
};

#[track_caller]
fn wait_released(copy: &Object) {
    let released = copy.wait_field("/metadata/labels/bindery.dev~1owner", Value::Null);
    assert_eq!(released["metadata"]["deletionTimestamp"], Value::Null, "{copy}");
}

#[test]
fn a_dropped_manifest_is_pruned_unless_it_is_an_orphan_or_holds_other_objects() {
    let w = World::new();
    let (kept_namespace, doomed_namespace) = (format!("{}-kept", w.id), format!("{}-doomed", w.id));
    let (stays, last_of_its_kind) = (config_map("stays", "value"), deployment("web", 1));
    let binding = deliver(
        &w,
        &[
            stays.clone(),
            last_of_its_kind.clone(),
            config_map("dropped", "value"),
            annotated(config_map("orphan-as-written", "value"), DELETION_POLICY, "Orphan"),
            config_map("orphan-on-the-provider", "value"),
            manifest(NAMESPACE, &kept_namespace, json!({})),
            annotated(manifest(NAMESPACE, &doomed_namespace, json!({})), DELETION_POLICY, "Delete"),
            w.widget_crd().into(),
            annotated(Crd::new(&w.group, "Gadget").into(), DELETION_POLICY, "Delete"),
        ],
    );
    let uid = copy_of(&w, &w.east, &stays).uid();
    w.config_map(&w.east, "orphan-on-the-provider").annotate(DELETION_POLICY, "Orphan");
    w.config_map(&w.east, "theirs").apply_data(json!({"key": "value"}));

    publish(&w, std::slice::from_ref(&stays));
    w.config_map(&w.east, "dropped").wait_gone();
    copy_of(&w, &w.east, &last_of_its_kind).wait_gone();
    w.east.object(CRD, "", &format!("gadgets.{}", w.group)).wait_gone();
    // No controller runs there that would finish the deletion.
    w.east.object(NAMESPACE, "", &doomed_namespace).wait_field("/status/phase", "Terminating");
    wait_released(&w.config_map(&w.east, "orphan-as-written"));
    wait_released(&w.config_map(&w.east, "orphan-on-the-provider"));
    wait_released(&w.east.object(NAMESPACE, "", &kept_namespace));
    wait_released(&w.east.object(CRD, "", &w.widgets));

    binding.sweep();
    assert_eq!(copy_of(&w, &w.east, &stays).uid(), uid);
    assert!(w.config_map(&w.east, "theirs").exists());
}

#[test]
fn a_slip_in_the_type_of_a_manifest_does_not_cost_its_object() {
    let w = World::new();
    let (web, stays) = (deployment("web", 1), config_map("stays", "value"));
    let binding = deliver(&w, &[web.clone(), stays.clone()]);
    let uid = copy_of(&w, &w.east, &web).uid();

    for (field, slip) in [("apiVersion", "app/v1"), ("apiVersion", "apps/v9"), ("kind", "Deploymnet")] {
        let mut misspelt = web.clone();
        misspelt[field] = slip.into();
        publish(&w, &[misspelt, stays.clone()]);
        // In another version it is the same object, which nothing is about to remove.
        let waits = if slip == "apps/v9" { "" } else { "web has been applied" };
        binding.wait_message("Synced", "ResourceNotFound", &[slip, waits]);
        binding.sweep();
        assert_eq!(copy_of(&w, &w.east, &web).uid(), uid, "{slip}");
    }

    publish(&w, &[stays]);
    copy_of(&w, &w.east, &web).wait_gone();
}

/// Denies the deletion of ConfigMaps in the test's namespace on east, and returns what enforces that.
fn deny_deletion(w: &World) -> Object {
    w.deny(
        &json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["DELETE"]}),
        &json!({"expression": "false", "message": "a change freeze is on"}),
    )
}

#[test]
fn a_prune_that_an_admission_policy_denies_is_made_up_for_even_after_a_restart() {
    let w = World::new();
    // The ConfigMap is the only one of its kind, so after the restart only the inventory leads to it.
    let stays = manifest("v1/ServiceAccount", "stays", json!({}));
    let binding = deliver(&w, &[stays.clone(), config_map("dropped", "value")]);
    let dropped = w.config_map(&w.east, "dropped");
    let enforcement = deny_deletion(&w);
    let try_delete = || w.east.request(Verb::Delete, &format!("{}?dryRun=All", dropped.path()), &Value::Null);
    eventually("the policy to hold", try_delete, |reply| reply.text.contains("change freeze"));

    publish(&w, &[stays]);
    binding.wait_problem("dropped", "Rejected");
    binding.wait_message("Synced", "Rejected", &["change freeze"]);
    w.controller().restart();
    binding.sweep();
    assert!(dropped.exists());

    enforcement.delete();
    dropped.wait_gone();
    binding.wait_synced(1);
}

#[test]
fn unbinding_deletes_manifests_but_not_a_namespace_or_crd_with_the_objects_of_others() {
    let w = World::new();
    let namespace = w.east.object(NAMESPACE, "", &format!("{}-delivered", w.id));
    let [ours, theirs] = ["ours", "theirs"].map(|name| w.east.object(&w.widget_kind, &namespace.name, name));
    let body = json!({"spec": {"size": 1}});
    let binding =
        deliver(&w, &[namespace.manifest(json!({})), w.widget_crd().into(), ours.manifest(body.clone())]);
    // Even the policy that deletes the most.
    binding.patch(json!({"spec": {"deletionPolicy": "Delete"}}));
    theirs.apply(body);

    binding.delete();
    binding.wait_gone();
    assert!(!ours.exists());
    wait_released(&namespace);
    wait_released(&w.east.object(CRD, "", &w.widgets));
    assert!(theirs.exists());
}

#[test]
fn a_manifest_in_a_namespace_that_the_provider_forbids_is_forgotten_once_it_is_removed() {
    let w = World::new();
    let account = w.east.account(&w.ns, "narrow");
    account.grant(&w.ns, &[rule("", &["configmaps"], WRITE)]);
    account.grant("", &[rule("", &["namespaces"], &["get"])]);
    w.connect("east", &w.east.kubeconfig().with_token(&account.token().value));
    let (source, delivered) = (w.config_map(&w.consumer, "manifests"), w.config_map(&w.east, "delivered"));
    let mistyped = w.east.object(CONFIG_MAP, &format!("{}-typo", w.ns), "mistyped");
    source.apply_data(json!({
        "delivered.json": delivered.manifest(json!({})).to_string(),
        "mistyped.json": mistyped.manifest(json!({})).to_string(),
    }));
    let manifests = json!([{"configMapRef": {"name": "manifests"}}]);
    let binding = w.bind("main", w.widget_spec(json!({"resources": null, "manifests": manifests})));
    binding.wait_message("Synced", "Forbidden", &[&mistyped.namespace]);
    binding.sweep();

    source.patch(json!({"data": {"mistyped.json": null}}));
    binding.wait_synced(1);
    assert_eq!(fate(&delivered), Owned);

    binding.delete();
    binding.wait_gone();
    assert_eq!(fate(&delivered), Released);
}
