//! Editing claims deletes nothing, and an object waits for what it refers to.

use serde_json::{Value, json};

use super::living_uid;
use crate::{
    claims::{claiming, export, import, password, reference, share, shared},
    harness::{
        Fate::{Gone, Owned, Released},
        Object, POLICIES, PROBLEM, Site, World, assert_mentions, condition, fate, merged, wait_fate,
    },
};

#[track_caller]
fn wait_blocked(object: &Object, names: &[&str]) {
    object.wait(&format!("ClaimBlocked, naming {names:?}"), |seen| {
        let problem = seen.pointer(PROBLEM).and_then(Value::as_str).unwrap_or_default();
        problem.starts_with("ClaimBlocked") && names.iter().all(|name| problem.contains(name))
    });
}

#[test]
fn a_claim_that_is_removed_or_mistyped_is_unbound_while_its_object_lives() {
    let w = World::new();
    let mistyped = [
        export(json!({"references": [reference(&w, ".spec.secretNam")]})),
        import(
            json!({"references": [merged(reference(&w, ".metadata.name"), json!({"suffix": "-conection"}))]}),
        ),
    ];
    let mut sites = Vec::new();
    for (policy, fate) in POLICIES.into_iter().zip([Released, Gone, Released]) {
        for (edit, claims) in [("removed", Value::Null), ("mistyped", json!(mistyped))] {
            sites.push((
                Site::new(&w, &format!("{policy}-{edit}")).furnish(json!({"deletionPolicy": policy})),
                claims,
                fate,
            ));
        }
    }
    for (site, claims, _) in &sites {
        site.binding.wait_synced(4);
        site.binding.patch(json!({"spec": {"permissionClaims": claims}}));
    }
    for (site, _, fate) in &sites {
        site.wait_fates([Owned, *fate, *fate, Owned]);
        let counts = if *fate == Gone { "0 released, 2 deleted" } else { "2 released, 0 deleted" };
        assert_mentions(site.binding.wait_event("Unbound")["message"].as_str().unwrap(), &[counts]);
    }
}

#[test]
fn after_a_restart_a_changed_claim_is_still_told_from_a_changed_object() {
    let w = World::new();
    let secret = |name: &str| w.secret(&w.consumer, name);
    let names = ["renamed-away", "of-the-old-path", "unlabelled", "of-the-old-selector"];
    for name in names {
        secret(name).apply_data(password(name));
    }
    share(&secret("unlabelled"));
    secret("of-the-old-selector").label("tier", "gold");
    let claims = |path: &str, tier: &str| {
        claiming(&[
            export(
                json!({"references": [reference(&w, ".spec.secretName"), reference(&w, path)], "selector": shared()}),
            ),
            export(json!({"selector": {"matchLabels": {"tier": tier}}})),
        ])
    };
    let binding = w.bind_widgets(claims(".spec.color", "gold"));
    let object = w.widget(&w.consumer, "db");
    object.apply(json!({"spec": {"secretName": "renamed-away", "color": "of-the-old-path"}}));
    binding.wait_synced(5);

    w.controller().kill();
    object.patch(json!({"spec": {"secretName": "another"}}));
    secret("unlabelled").label("shared", Value::Null);
    binding.patch(json!({"spec": claims(".spec.colour", "glod")}));
    w.controller().restart();
    for (name, expected) in names.into_iter().zip([Gone, Released, Gone, Released]) {
        wait_fate(&w.secret(&w.east, name), expected);
    }
}

#[test]
fn a_mistyped_provider_selector_releases_the_exports_and_mending_it_takes_them_back() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig()).label("env", "prod");
    w.secret(&w.consumer, "licence").apply_data(password("one"));
    let selecting = |env: &str| {
        let selector = json!({"providerSelector": {"matchLabels": {"env": env}}});
        w.bind("main", merged(claiming(&[export(json!({"names": ["licence"]}))]), selector))
    };
    selecting("prod").wait_synced(1);
    let copy = w.secret(&w.east, "licence");
    let uid = copy.uid();

    selecting("prdo").wait_reason("Ready", "NoProviders");
    wait_fate(&copy, Released);
    selecting("prod").wait_synced(1);
    assert_eq!((fate(&copy), living_uid(&copy)), (Owned, uid));
}

#[test]
fn an_object_is_not_written_while_the_provider_has_somebody_elses_secret_in_place_of_its_own() {
    let w = World::new();
    let binding =
        w.bind_widgets(claiming(&[export(json!({"references": [reference(&w, ".spec.secretName")]}))]));
    let (ours, theirs) = (w.secret(&w.consumer, "pw"), w.secret(&w.east, "pw"));
    theirs.apply_data(password("theirs"));
    let [new, edited] = ["new", "edited"].map(|name| w.widget(&w.consumer, name));
    edited.apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);

    // The object comes before its Secret, as it may in one kubectl apply.
    new.apply(json!({"spec": {"secretName": "pw"}}));
    wait_blocked(&new, &["pw", "does not exist here"]);
    ours.apply_data(password("ours"));
    edited.patch(json!({"spec": {"secretName": "pw"}}));
    for object in [&new, &edited] {
        wait_blocked(object, &["pw", "is not ours"]);
    }
    assert_eq!(condition(&binding.sweep(), "Stalled")["reason"], "ClaimBlocked");
    assert_eq!(w.east.names(&w.widget_kind, &w.ns), ["edited"]);
    assert_eq!(w.widget(&w.east, "edited").field("/spec/secretName"), Value::Null);

    theirs.delete();
    binding.sweep();
    binding.wait_synced(3);
    assert_eq!(theirs.data(), password("ours"));
    assert_eq!([new.field(PROBLEM), edited.field(PROBLEM)], [Value::Null, Value::Null]);
}

#[test]
fn an_import_that_a_local_secret_blocks_shows_on_its_object_until_that_secret_is_offered() {
    let w = World::new();
    let binding =
        w.bind_widgets(claiming(&[import(json!({"references": [reference(&w, ".spec.secretName")]}))]));
    let (local, certificate) = (w.secret(&w.consumer, "tls"), w.widget(&w.consumer, "certificate"));
    local.apply_data(password("old"));
    let uid = local.uid();
    certificate.apply(json!({"spec": {"secretName": "tls"}}));
    binding.wait_synced(1);

    w.secret(&w.east, "tls").apply_data(password("issued"));
    wait_blocked(&certificate, &["tls", "bindery.dev/adopt"]);
    assert_eq!(local.data(), password("old"));

    local.annotate("bindery.dev/adopt", "true");
    local.wait_data(password("issued"));
    certificate.wait_field(PROBLEM, Value::Null);
    binding.wait_synced(2);
    assert_eq!(local.uid(), uid);
}

#[test]
fn what_came_from_a_provider_needs_no_export_to_it_nor_the_other_way_round() {
    let w = World::new();
    let binding = w.bind_widgets(claiming(&[
        import(json!({"references": [reference(&w, ".spec.secretName")], "selector": shared()})),
        export(json!({"references": [reference(&w, ".spec.settings.ca")], "selector": shared()})),
    ]));
    let (issued, sent) = (w.secret(&w.east, "ca"), w.secret(&w.consumer, "sent"));
    let before = issued.apply_data(password("issued"));
    sent.apply_data(password("sent"));
    share(&sent);
    w.widget(&w.consumer, "certificate").apply(json!({"spec": {"secretName": "ca"}}));
    w.secret(&w.consumer, "ca").wait_exists();
    w.widget(&w.consumer, "issuer").apply(json!({"spec": {"settings": {"ca": "ca"}}}));

    w.widget(&w.east, "issuer").wait_exists();
    binding.sweep();
    assert_eq!(condition(&binding.wait_synced(4), "ClaimsClash"), &Value::Null);
    assert_eq!(issued.read(), before);
}

#[test]
fn a_database_that_is_annotated_to_stay_in_any_spelling_keeps_its_password_whichever_goes_first() {
    let w = World::new();
    let sites = ["Orphan", "orphan", "Retain", "Protect"].into_iter().enumerate();
    let sites: Vec<_> = sites
        .map(|(index, word)| (Site::new(&w, &format!("site-{index}")).furnish(json!({})), word))
        .collect();
    for (site, word) in &sites {
        site.binding.wait_synced(4);
        site.widget(&w.consumer, "db").annotate(crate::harness::DELETION_POLICY, *word);
        site.widget(&w.east, "db").wait_field("/metadata/annotations/bindery.dev~1deletion-policy", *word);
        site.binding.sweep();
        site.secret(&w.consumer, "password").delete();
        wait_fate(&site.secret(&w.east, "password"), Released);
        site.widget(&w.consumer, "db").delete();
        wait_fate(&site.widget(&w.east, "db"), Released);
    }
}

#[test]
fn an_immutable_export_that_was_released_is_replaced_when_its_source_returns_changed() {
    let w = World::new();
    let (source, copy) = (w.secret(&w.consumer, "password"), w.secret(&w.east, "password"));
    let seal = |value: &str| source.apply(json!({"immutable": true, "stringData": {"key": value}}));
    seal("old");
    let claims = claiming(&[export(json!({"names": ["password"]}))]);
    let binding = w.bind_widgets(claims.clone());
    copy.wait_data(json!({"key": "old"}));
    binding.patch(json!({"spec": {"permissionClaims": null}}));
    wait_fate(&copy, Released);
    source.delete();
    seal("new");
    binding.patch(json!({"spec": claims}));
    copy.wait_data(json!({"key": "new"}));
    binding.wait_synced(1);
}
