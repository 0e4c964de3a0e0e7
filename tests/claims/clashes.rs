//! Two claims that want one object. The present owner keeps it, and all who are involved are told.

use serde_json::{Value, json};

use super::{claiming, export, import, password, share, shared};
use crate::{
    harness::{Object, SECRET, World, eventually, merged},
    providers::{connect_both, listing},
};

/// The spec of a Binding that has one claim and binds no resource.
fn claimant(provider: &str, claim: Value) -> Value {
    merged(json!({"kubeconfigSecretRef": {"name": provider}}), claiming(&[claim]))
}

/// Waits for the condition and the Warning, both with these names. Neither changes Ready.
#[track_caller]
fn wait_clash(binding: &Object, names: &[&str]) {
    binding.wait_message("ClaimsClash", "ClaimsClash", names);
    let tells = |event: &Value| {
        let message = event["message"].as_str().unwrap_or_default();
        event["type"] == "Warning"
            && event["reason"] == "ClaimsClash"
            && names.iter().all(|name| message.contains(name))
    };
    eventually(
        &format!("a Warning on {binding} naming {names:?}"),
        || binding.events(),
        |events| events.iter().any(tells),
    );
    binding.wait_ready();
}

/// Each Binding is told of the other and of the Secret `login`.
#[track_caller]
fn wait_clash_between(one: &Object, other: &Object) {
    wait_clash(one, &[&other.name, "login"]);
    wait_clash(other, &[&one.name, "login"]);
}

#[test]
fn two_bindings_that_import_one_name_are_warned_in_advance_and_the_other_takes_over_only_when_told() {
    let w = World::new();
    connect_both(&w);
    let named = |name: &str| import(json!({"names": [name]}));
    let older = w.bind("alpha", claimant("east", named("login")));
    let younger = w.bind("omega", claimant("west", named("login")));
    wait_clash_between(&older, &younger);

    // Being there first counts, and being older does not.
    let imported = w.secret(&w.consumer, "login");
    w.secret(&w.west, "login").apply_data(password("from-west"));
    imported.wait_data(password("from-west"));
    let before = imported.read();
    w.secret(&w.east, "login").apply_data(password("from-east"));
    older.sweep();
    younger.sweep();
    wait_clash_between(&older, &younger);
    assert_eq!(imported.read(), before);

    w.bind("omega", claimant("west", named("other")));
    older.wait_message("Synced", "Conflict", &["released import", &w.west.id, "bindery.dev/adopt"]);
    imported.annotate("bindery.dev/adopt", "true");
    imported.wait_data(password("from-east"));
    older.wait_no_condition("ClaimsClash");
    younger.wait_no_condition("ClaimsClash");
}

#[test]
fn of_two_providers_that_offer_one_object_the_first_keeps_it_until_it_withdraws() {
    let w = World::new();
    connect_both(&w);
    let spec = listing(&w, &["east", "west"], claiming(&[import(json!({"selector": shared()}))]));
    let binding = w.bind("main", merged(spec, json!({"resources": null})));
    let imported = w.secret(&w.consumer, "login");
    let [first, second] = [&w.west, &w.east].map(|provider| w.secret(provider, "login"));
    first.apply_data(password("from-west"));
    second.apply_data(password("from-east"));
    share(&first);
    imported.wait_data(password("from-west"));
    let before = imported.read();

    share(&second);
    wait_clash(&binding, &["login"]);
    w.controller().restart();
    binding.sweep();
    assert_eq!(imported.read(), before);

    first.delete();
    imported.wait_data(password("from-east"));
    binding.wait_no_condition("ClaimsClash");
}

#[test]
fn an_import_is_not_exported_and_two_exports_do_not_fight_over_one_copy() {
    let w = World::new();
    connect_both(&w);
    let (imported, exported) = (w.secret(&w.consumer, "login"), w.secret(&w.west, "login"));
    w.secret(&w.east, "login").apply_data(password("from-east"));
    let taker = w.bind("taker", claimant("east", import(json!({"names": ["login"]}))));
    imported.wait_exists();
    let giver = w.bind("giver", claimant("west", export(json!({"names": ["login"]}))));
    wait_clash_between(&taker, &giver);
    giver.sweep();
    assert!(!exported.exists());

    w.bind("taker", claimant("east", import(json!({"names": ["other"]}))));
    giver.wait_problem("login", "ClaimRefused");
    imported.delete();
    imported.apply_data(password("local"));
    exported.wait_data(password("local"));
    taker.wait_no_condition("ClaimsClash");
    giver.wait_no_condition("ClaimsClash");
    let before = exported.read();

    let team = w.consumer.namespace(&format!("{}-team", w.ns)).name;
    w.consumer
        .object(SECRET, &team, "west")
        .apply_data(json!({"kubeconfig": w.west.kubeconfig().to_string()}));
    let theirs = w.consumer.object(SECRET, &team, "login");
    theirs.apply_data(password("of-the-team"));
    share(&theirs);
    let mapped = json!({"mapping": {"namespace": w.ns}, "conflictPolicy": "Adopt"});
    let rival =
        w.bind_in(&team, "rival", merged(claimant("west", export(json!({"selector": shared()}))), mapped));
    wait_clash_between(&giver, &rival);
    rival.sweep();
    assert_eq!(exported.read(), before);

    imported.delete();
    exported.wait_data(password("of-the-team"));
    rival.wait_no_condition("ClaimsClash");
    giver.wait_no_condition("ClaimsClash");
}
