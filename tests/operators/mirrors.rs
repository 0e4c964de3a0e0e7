//! Objects that come down.

use serde_json::{Value, json};

use super::{child_of, gadget, gadget_crd, gadgets, mirroring};
use crate::harness::{Fate, Object, World, assert_no_writes, create, fate, merged, settle, wait_fate};

#[test]
fn children_come_down_with_their_status_stay_as_they_are_and_go_with_their_originals() {
    let w = World::idle();
    let (home, provider) = (w.start_behind_proxy(&[]), w.proxy(&w.east));
    w.east.install(gadget_crd(&w));
    let claims = json!({"permissionClaims": [{"resource": "secrets", "direction": "FromProvider", "references": [{"resource": gadgets(&w), "jsonPath": ".spec.secretName"}]}]});
    let binding =
        w.bind_widgets_via(&provider.kubeconfig(), merged(mirroring(&w, &json!({"children": true})), claims));
    create(&w, "a");
    let [originals, mirrors] = [&w.east, &w.consumer]
        .map(|it| ["child", "grandchild", "stranger"].map(|name| gadget(&w, it, &w.ns, name)));
    originals[2].apply(json!({"spec": {"size": 1}}));
    originals[0].apply(child_of(&w.widget(&w.east, "a")));
    originals[1].apply(merged(child_of(&originals[0]), json!({"spec": {"secretName": "result"}})));
    w.secret(&w.east, "result").apply_data(json!({"key": "down"}));
    originals[0].report_ready(false);
    let seen = mirrors[0].wait_field("/status/conditions/0/status", "False");
    assert_eq!(
        (&seen["metadata"]["ownerReferences"], &seen["metadata"]["annotations"]["bindery.dev/owned-by"]),
        (&Value::Null, &json!("Widget/a"))
    );
    w.secret(&w.consumer, "result").wait_data(json!({"key": "down"}));

    provider.forget();
    mirrors[0].patch(json!({"spec": {"size": 9}}));
    mirrors[0].wait_field("/spec/size", 1);
    mirrors[0].patch_status(json!({"phase": "Edited"}));
    mirrors[0].wait_field("/status/phase", Value::Null);
    mirrors[1].delete();
    mirrors[1].wait_exists();
    gadget(&w, &w.consumer, &w.ns, "local").apply(json!({"spec": {"size": 1}}));
    binding.sweep();
    binding.wait_synced(4);
    assert_no_writes(&[&provider]);
    assert!(!mirrors[2].exists());

    settle(&[&home, &provider]);
    w.controller().restart();
    w.controller().wait_passes("poll", 2);
    assert_no_writes(&[&home, &provider]);
    originals[1].delete();
    mirrors[1].wait_gone();
    w.secret(&w.consumer, "result").wait_gone();

    // No garbage collector runs here, so the original outlives its owner.
    w.widget(&w.consumer, "a").delete();
    mirrors[0].wait_gone();
    assert!(originals[0].exists());
}

#[test]
fn a_child_lands_beside_its_owner_and_a_forged_reference_brings_nothing() {
    let w = World::privileged();
    w.east.install(gadget_crd(&w));
    let teams = ["a", "b"].map(|name| format!("{}-{name}", w.id));
    for team in &teams {
        w.consumer.namespace(team).label("tenant", w.id.as_str());
    }
    let shared =
        json!({"namespaceSelector": {"matchLabels": {"tenant": w.id}}, "mapping": {"namespace": w.ns}});
    let binding = w.bind_widgets(merged(mirroring(&w, &json!({"children": true})), shared));
    for (team, name) in teams.iter().zip(["first", "second"]) {
        w.consumer.object(&w.widget_kind, team, name).apply(json!({"spec": {"size": 1}}));
    }
    let owned = child_of(&w.widget(&w.east, "first"));
    gadget(&w, &w.east, &w.ns, "real").apply(owned.clone());
    gadget(&w, &w.east, &w.ns, "forged").apply(crate::harness::with(
        owned,
        "/metadata/ownerReferences/0/name",
        json!("second"),
    ));
    binding.sweep();
    binding.wait_synced(3);
    let kind = format!("{}/v1/Gadget", w.group);
    assert_eq!(teams.each_ref().map(|team| w.consumer.names(&kind, team)), [vec!["real"], vec![]]);

    binding.patch(json!({"spec": mirroring(&w, &json!({"selector": {}}))}));
    binding.wait_message("Ready", "InvalidSelector", &["{namespace}"]);
}

#[test]
fn a_selector_mirrors_by_label_and_never_replaces_a_local_object() {
    let w = World::privileged();
    w.east.install(gadget_crd(&w).cluster_scoped());
    let spec = merged(
        mirroring(&w, &json!({"selector": {"matchLabels": {"shared": "true"}}})),
        json!({"mapping": {"clusterScopedName": "{consumer}-{name}"}}),
    );
    let binding = w.bind_widgets(spec);
    w.consumer.wait_served(&gadgets(&w));
    gadget(&w, &w.consumer, "", "taken").apply(json!({"spec": {"size": 7}}));
    for name in ["offered", "taken"] {
        gadget(&w, &w.east, "", name)
            .apply(json!({"metadata": {"labels": {"shared": "true"}}, "spec": {"size": 1}}));
    }
    gadget(&w, &w.consumer, "", "offered").wait_field("/spec/size", 1);
    binding.wait_problem("taken", "Conflict");
    assert_eq!(gadget(&w, &w.consumer, "", "taken").field("/spec/size"), 7);
    gadget(&w, &w.east, "", "offered").label("shared", Value::Null);
    gadget(&w, &w.consumer, "", "offered").wait_gone();
}

#[test]
fn a_type_that_changes_its_direction_loses_nothing_on_the_provider() {
    let w = World::new();
    w.east.install(gadget_crd(&w));
    let bound = json!({"resources": [{"name": w.widgets}, {"name": gadgets(&w)}]});
    let binding = w.bind_widgets(merged(bound.clone(), json!({"conflictPolicy": "Adopt"})));
    w.consumer.wait_served(&gadgets(&w));
    let [ours, theirs] =
        ["ours", "theirs"].map(|name| [&w.consumer, &w.east].map(|it| gadget(&w, it, &w.ns, name)));
    ours[0].apply(json!({"spec": {"size": 1}}));
    theirs[1].apply(json!({"metadata": {"labels": {"shared": "true"}}, "spec": {"size": 2}}));
    binding.wait_synced(1);

    let mirrored = mirroring(&w, &json!({"selector": {"matchLabels": {"shared": "true"}}}));
    binding.patch(json!({"spec": merged(mirrored, json!({"deletionPolicy": "Delete"}))}));
    wait_fate(&ours[1], Fate::Released);
    theirs[0].wait_field("/spec/size", 2);
    ours[0].wait_field("/metadata/finalizers", Value::Null);

    binding.patch(json!({"spec": merged(bound, json!({"deletionPolicy": "Protect"}))}));
    wait_fate(&theirs[0], Fate::Released);
    wait_fate(&ours[1], Fate::Owned);
    binding.sweep();
    theirs[0].delete();
    binding.sweep();
    assert_eq!((fate(&theirs[1]), theirs.each_ref().map(Object::exists)), (Fate::Unmarked, [false, true]));
}

#[test]
fn an_export_by_reference_from_a_mirror_is_refused() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    let claims = json!({"permissionClaims": [{"resource": "secrets", "direction": "ToProvider", "references": [{"resource": gadgets(&w), "jsonPath": ".spec.secretName"}]}]});
    let binding = w.bind("main", w.widget_spec(merged(mirroring(&w, &json!({"children": true})), claims)));
    binding.wait_message("Ready", "InvalidClaim", &["could choose what it is sent"]);
}

#[test]
fn an_edit_of_the_spec_releases_children_and_what_they_import() {
    let w = World::new();
    w.east.install(gadget_crd(&w));
    let claims = json!({"permissionClaims": [{"resource": "secrets", "direction": "FromProvider", "references": [{"resource": gadgets(&w), "jsonPath": ".spec.secretName"}]}]});
    let both = mirroring(&w, &json!({"children": true}));
    let binding = w.bind_widgets(merged(both.clone(), claims));
    create(&w, "a");
    gadget(&w, &w.east, &w.ns, "child")
        .apply(merged(child_of(&w.widget(&w.east, "a")), json!({"spec": {"secretName": "result"}})));
    w.secret(&w.east, "result").apply_data(json!({"key": "down"}));
    let (mirror, import) = (gadget(&w, &w.consumer, &w.ns, "child"), w.secret(&w.consumer, "result"));
    let uids = [&mirror, &import].map(|it| it.wait_exists()["metadata"]["uid"].clone());

    binding.patch(json!({"spec": {"resources": [both["resources"][1]]}}));
    wait_fate(&mirror, Fate::Released);
    binding.sweep();
    binding.patch(json!({"spec": both}));
    wait_fate(&mirror, Fate::Owned);
    binding.wait_synced(3);
    binding.delete();
    binding.wait_gone();
    assert_eq!([&mirror, &import].map(fate), [Fate::Released; 2]);
    assert_eq!([&mirror, &import].map(|it| it.field("/metadata/uid")), uids);
}

#[test]
fn children_go_with_an_orphaned_owner_whose_annotation_they_have_and_return_with_it() {
    let w = World::new();
    w.east.install(gadget_crd(&w));
    let binding = w.bind_widgets(mirroring(&w, &json!({"children": true})));
    let orphan = || json!({"metadata": {"annotations": {"bindery.dev/deletion-policy": "Orphan"}}});
    create(&w, "a");
    let (owner, mirror) = (w.widget(&w.consumer, "a"), gadget(&w, &w.consumer, &w.ns, "child"));
    owner.patch(orphan());
    gadget(&w, &w.east, &w.ns, "child").apply(merged(child_of(&w.widget(&w.east, "a")), orphan()));
    mirror.wait_exists();
    owner.delete();
    owner.wait_gone();
    mirror.wait_gone();
    binding.sweep();
    create(&w, "a");
    mirror.wait_exists();
}
