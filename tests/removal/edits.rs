//! A seeded property: under `Protect`, no sequence of edits to a Binding costs a copy, or gives one to a stranger.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{living_uid, wait_owner};
use crate::{
    claims::{export, import, password, reference, share, shared},
    harness::{CRD, Object, Site, World, eventually, merged, sized},
    manifests::{config_map, publish},
    providers::{CLUSTER_ID, entry},
};

/// `EDITS_SEEDS` runs more.
const SEEDS: u64 = 2;
const EDITS: usize = 30;

/// The choices for each part of the spec. The first is the one that serves everything.
fn choices(w: &World) -> [Vec<Value>; 4] {
    let labelled = |key: &str, value: &str| json!({"matchLabels": {key: value}});
    let up = |path: &str, name: &str| {
        export(json!({"names": [name], "selector": shared(), "references": [reference(w, path)]}))
    };
    let down = |suffix: &str| {
        import(json!({"references": [merged(reference(w, ".metadata.name"), json!({"suffix": suffix}))]}))
    };
    let claims = |claims: &[Value]| json!({"permissionClaims": claims});
    [
        vec![
            json!({"providers": [entry("east"), entry("west")]}),
            json!({"providers": [entry("west")]}),
            json!({"providers": [entry("east"), entry("missing")]}),
            json!({"kubeconfigSecretRef": {"name": "east"}}),
            json!({"kubeconfigSecretRef": {"name": "west"}}),
            json!({"providerSelector": labelled("name", "east")}),
            json!({"providerSelector": labelled("name", "typo")}),
        ],
        vec![
            json!({"resources": [{"name": w.widgets}]}),
            json!({}),
            json!({"resources": [{"name": format!("widgetz.{}", w.group)}]}),
            json!({"resourceSelector": labelled("offered-to", &w.id)}),
            json!({"resourceSelector": labelled("offered-to", "typo")}),
        ],
        vec![
            claims(&[up(".spec.secretName", "licence"), down("-connection")]),
            claims(&[]),
            claims(&[up(".spec.secretNam", "license"), down("-conection")]),
            claims(&[export(json!({"names": ["licence", "password"]}))]),
            claims(&[
                export(json!({"selector": labelled("shared", "ture")})),
                import(json!({"names": ["db-connection"]})),
            ]),
            claims(&[up(".spec.tags[first]", "licence")]),
        ],
        vec![
            json!({"namespaceSelector": labelled("covered", &w.id)}),
            json!({"namespaceSelector": labelled("covered", "typo")}),
            json!({}),
        ],
    ]
}

/// What a copy was made from, and which incarnation it is.
fn identity(copy: &Object) -> (String, Value) {
    let marker = copy.field("/metadata/annotations/bindery.dev~1copy");
    (living_uid(copy), serde_json::from_str::<Value>(marker.as_str().unwrap()).unwrap()["source"].take())
}

/// Creates the sources in the site, and returns handles on their copies.
fn populate(w: &World, site: &Site<'_>) -> Vec<Object> {
    w.offer(&w.west);
    for provider in [&w.east, &w.west] {
        provider.object(CRD, "", &w.widgets).label("offered-to", w.id.as_str());
    }
    w.consumer.namespace(&site.ns).label("covered", w.id.as_str());
    site.stock();
    publish(w, &[config_map("delivered", "value")]);
    for name in ["licence", "labelled"] {
        site.secret(&w.consumer, name).apply_data(password(name));
    }
    share(&site.secret(&w.consumer, "labelled"));
    let mut copies = site.copies()[..3].to_vec();
    for provider in [&w.east, &w.west] {
        copies.extend([
            site.secret(provider, "licence"),
            site.secret(provider, "labelled"),
            w.config_map(provider, "delivered"),
        ]);
    }
    copies.push(site.widget(&w.west, "far"));
    copies
}

fn edit_at_random(seed: u64) {
    let (w, mut rng) = (World::idle(), Rng::with_seed(seed));
    let proxies = [w.start_behind_proxy(&["--namespace", &w.ns]), w.proxy(&w.east), w.proxy(&w.west)];
    w.connect("east", &proxies[1].kubeconfig()).label("name", "east");
    w.connect("west", &proxies[2].kubeconfig());
    let (site, choices) = (Site::new(&w, "team"), choices(&w));
    let copies = populate(&w, &site);
    let bind = |picks: [usize; 4]| {
        let base = json!({"defaultProvider": "east", "manifests": [{"configMapRef": {"name": "manifests"}}]});
        w.bind(
            "main",
            choices.iter().zip(picks).fold(base, |spec, (part, pick)| merged(spec, part[pick].clone())),
        )
    };
    let binding = bind([0; 4]);
    site.create_db();
    site.widget(&w.consumer, "far")
        .apply(merged(sized(1), json!({"metadata": {"annotations": {CLUSTER_ID: "west"}}})));
    binding.wait_synced(10);
    let before: Vec<_> = copies.iter().map(identity).collect();

    // Another tenant wants the very same places, and would adopt whatever it could.
    let tenant = Site::new(&w, "tenant");
    tenant.secret(&w.consumer, "licence").apply_data(password("the tenant's"));
    tenant.widget(&w.consumer, "db").apply(sized(9));
    let claims = [export(json!({"names": ["licence"]}))];
    tenant.bind(json!({"mapping": {"namespace": site.ns}, "conflictPolicy": "Adopt", "permissionClaims": claims, "interval": "1s"}));

    let (mut picks, mut story) = ([0; 4], Vec::new());
    for _ in 0..EDITS {
        let part = rng.usize(..picks.len());
        picks[part] = if rng.bool() { 0 } else { rng.usize(..choices[part].len()) };
        story.push(picks);
        bind(picks);
        match rng.u8(..8) {
            0 => w.controller().restart(),
            1 | 2 => {}
            _ => drop(binding.sweep()),
        }
        assert_eq!(copies.iter().map(identity).collect::<Vec<_>>(), before, "seed {seed}: {story:?}");
    }
    bind([0; 4]);
    eventually(
        "all to be served again",
        || binding.sweep()["status"]["summary"]["objects"].take(),
        |seen| seen == "10/10",
    );
    for copy in &copies {
        wait_owner(copy, "main");
    }
    assert_eq!(copies.iter().map(identity).collect::<Vec<_>>(), before, "seed {seed}: {story:?}");
    let deletes: Vec<_> =
        proxies.iter().flat_map(|proxy| proxy.matching(|request| request.method == "DELETE")).collect();
    assert!(deletes.is_empty(), "seed {seed}: {deletes:#?}");
    assert!(w.controller().log().contains("released the copy"), "seed {seed} has unbound nothing: {story:?}");
}

#[test]
fn no_edit_to_providers_resources_claims_or_selectors_deletes_a_copy_or_gives_it_away() {
    let seeds = std::env::var("EDITS_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    (0..seeds).for_each(edit_at_random);
}
