//! An object moves between Bindings, and keeps its UID.

use serde_json::{Value, json};

use super::{OWNER, RELEASED_BY, VOLUME_CLAIM, deliver_from, fill, living_uid, volume_claim, wait_owner};
use crate::{
    harness::{
        Fate::Released, POLICIES, Site, World, assert_mentions, create, merged, sized, wait_fate, wipe,
    },
    manifests::{config_map, workload},
    providers::{PLACED_ON, assert_copies, bind_both, listing},
};

#[test]
fn a_renamed_binding_keeps_its_stateful_set_and_volume_under_every_policy() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    let names = POLICIES.map(str::to_lowercase);
    let bind = |age: &str| {
        [0, 1, 2].map(|n| {
            deliver_from(
                &w,
                &format!("{age}-{}", names[n]),
                &names[n],
                json!({"deletionPolicy": POLICIES[n]}),
            )
        })
    };
    for name in &names {
        fill(&w, name, &[workload("apps/v1/StatefulSet", name, name), volume_claim(name, "1Gi")]);
    }
    let copies = names
        .each_ref()
        .map(|name| ["apps/v1/StatefulSet", VOLUME_CLAIM].map(|kind| w.east.object(kind, &w.ns, name)));
    let uids = || copies.each_ref().map(|pair| pair.each_ref().map(living_uid));
    let old = bind("old");
    for binding in &old {
        binding.wait_synced(2);
    }
    let before = uids();

    let new = bind("new");
    for binding in &old {
        binding.delete();
    }
    for ((old, new), pair) in old.iter().zip(&new).zip(&copies) {
        assert_mentions(
            old.wait_event("Unbound")["message"].as_str().unwrap(),
            &["2 released, 0 deleted", "--kubeconfig-secret east"],
        );
        new.wait_synced(2);
        for copy in pair {
            wait_owner(copy, &new.name);
        }
    }
    assert_eq!(uids(), before);
}

#[test]
fn a_provider_that_changes_its_ring_has_its_objects_handed_over() {
    for policy in ["Protect", "Delete"] {
        let w = World::new();
        let secret = w.connect("east", &w.east.kubeconfig());
        secret.label("ring", "stable");
        let [stable, canary] = ["stable", "canary"].map(|ring| {
            fill(&w, ring, &[config_map("app", ring)]);
            let selector = json!({"matchLabels": {"ring": ring}});
            let changes =
                json!({"kubeconfigSecretRef": null, "providerSelector": selector, "deletionPolicy": policy});
            deliver_from(&w, ring, ring, changes)
        });
        stable.wait_synced(1);
        let copy = w.config_map(&w.east, "app");
        let uid = copy.uid();

        secret.label("ring", "canary");
        canary.wait_synced(1);
        assert_eq!((copy.data(), copy.uid()), (json!({"key": "canary"}), uid), "{policy}");
    }
}

#[test]
fn manifests_that_another_binding_is_waiting_for_are_handed_over_even_when_two_swap() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    let [first, second, dropped] = ["first", "second", "dropped"].map(|name| config_map(name, "value"));
    fill(&w, "a", &[first.clone(), dropped]);
    fill(&w, "b", std::slice::from_ref(&second));
    let [a, b] = ["a", "b"].map(|name| deliver_from(&w, name, name, json!({})));
    a.wait_synced(2);
    b.wait_synced(1);
    let copies = ["first", "second"].map(|name| w.config_map(&w.east, name));
    let before = copies.each_ref().map(living_uid);

    fill(&w, "b", &[second.clone(), first.clone()]);
    b.wait_message("Synced", "Conflict", &[&format!("managed by Binding {}/a", w.ns), "hand it over"]);
    fill(&w, "a", &[second]);
    fill(&w, "b", &[first]);
    wait_owner(&copies[0], "b");
    wait_owner(&copies[1], "a");
    assert_eq!(copies.each_ref().map(living_uid), before);
    w.config_map(&w.east, "dropped").wait_gone();
}

#[test]
fn a_handover_waits_while_the_manifests_of_the_taker_have_a_typo() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    let [moving, stays] = ["moving", "stays"].map(|name| config_map(name, "value"));
    fill(&w, "old", &[moving.clone(), stays.clone()]);
    let old = deliver_from(&w, "old", "old", json!({}));
    old.wait_synced(2);
    let copy = w.config_map(&w.east, "moving");
    let uid = copy.uid();
    fill(&w, "new", std::slice::from_ref(&moving));
    let new = deliver_from(&w, "new", "new", json!({}));
    new.wait_problem("moving", "Conflict");

    fill(&w, "new", &[merged(moving.clone(), json!({"metadata": {"namspace": "shop"}}))]);
    fill(&w, "old", &[stays]);
    old.wait_message("Synced", "Progressing", &["moving", "Binding new"]);
    fill(&w, "new", &[moving]);
    wait_owner(&copy, "new");
    assert_eq!(copy.uid(), uid);
}

#[test]
fn the_copies_of_a_binding_that_has_vanished_count_as_released_but_only_for_the_same_source() {
    let w = World::new();
    let site = Site::new(&w, "team").furnish(json!({}));
    site.binding.wait_synced(4);
    let before = site.uids();
    w.controller().kill();
    wipe(&site.binding);
    w.controller().restart();

    let tenant = Site::new(&w, "tenant");
    tenant.bind(json!({"mapping": {"namespace": site.ns}, "conflictPolicy": "Adopt"}));
    tenant.widget(&w.consumer, "db").apply(sized(9));
    tenant.binding.wait_problem("db", "Conflict");

    w.bind_in(&site.ns, "heir", site.spec(site.with_every_flow(json!({})))).wait_synced(4);
    for copy in site.copies() {
        wait_owner(&copy, "heir");
    }
    assert_eq!(site.uids(), before);
    assert_eq!(site.widget(&w.east, "db").field("/spec/size"), 1);
}

#[test]
fn an_object_follows_its_released_copy_although_the_new_binding_has_another_default() {
    let w = World::new();
    let old = bind_both(&w, json!({"defaultProvider": "east"}));
    let (object, copy) = (create(&w, "db"), w.widget(&w.east, "db"));
    old.wait_synced(1);
    let (uid, label) = (copy.uid(), copy.field(OWNER));

    old.delete();
    old.wait_gone();
    wait_fate(&copy, Released);
    assert_eq!((copy.field(RELEASED_BY), object.field(PLACED_ON)), (label, Value::Null));
    w.bind("renamed", listing(&w, &["west", "east"], json!({"defaultProvider": "west"}))).wait_synced(1);
    wait_owner(&copy, "renamed");
    assert_eq!((copy.uid(), object.field(PLACED_ON)), (uid, json!(w.east.id)));
    assert_copies(&w, &["db"], &[]);
}
