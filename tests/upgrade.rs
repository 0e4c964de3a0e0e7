//! What version 0.1.0 has stored, on both sides, opens whole in this one.

use serde_json::{Value, json};

use crate::{
    fleets::{self, Member, cluster_api},
    harness::{
        DELETION_POLICY,
        Fate::{Gone, Owned, Released},
        Object, Site, World, fate, merged, sized, wait_fate,
    },
    manifests::{config_map, deployment, file, providers},
    providers::{CLUSTER_ID, wait_providers},
};

/// Asserts that all of `before` is still in `after`.
#[track_caller]
fn assert_kept(before: &Value, after: &Value, path: &str) {
    match before {
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_kept(value, &after[name], &format!("{path}.{name}"));
            }
        }
        Value::Array(items) if after.as_array().is_some_and(|now| now.len() == items.len()) => {
            for (index, item) in items.iter().enumerate() {
                assert_kept(item, &after[index], &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(before, after, "{path}"),
    }
}

/// An object, without what any write may change.
fn snapshot(object: &Object) -> (Object, Value) {
    let volatile = json!({
        "resourceVersion": null,
        "generation": null,
        "managedFields": null,
        "annotations": {"bindery.dev/digest": null},
    });
    (object.clone(), merged(object.read(), json!({"metadata": volatile})))
}

fn set_manifests(w: &World, site: &Site<'_>, manifests: &[Value]) {
    site.config_map(&w.consumer, "manifests").apply_data(json!({"all.yaml": file(manifests)}));
}

/// Bound objects, claims and manifests on east, a released copy there, and an object on west, which drains.
fn furnish(w: &World) -> Site<'_> {
    let site = Site::new(w, "team");
    w.offer(&w.west);
    site.connect("west", &w.west.kubeconfig());
    site.stock();
    for (cluster, name) in [(&w.consumer, "licence"), (&w.east, "ca")] {
        site.secret(cluster, name).apply_data(json!({"key": "one"}));
    }
    set_manifests(
        w,
        &site,
        &[config_map("delivered", "one"), config_map("dropped", "one"), deployment("web", 1)],
    );
    let bind = |names: &[&str]| {
        site.bind(site.with_every_flow(merged(providers(names), json!({"defaultProvider": "east"}))));
    };
    bind(&["east", "west"]);
    site.create_db();
    let annotated =
        |key: &str, value: &str| merged(sized(1), json!({"metadata": {"annotations": {key: value}}}));
    site.widget(&w.consumer, "far").apply(annotated(CLUSTER_ID, "west"));
    for name in ["deleted", "released"] {
        site.widget(&w.consumer, name).apply(sized(1));
    }
    site.binding.wait_synced(15);
    site.widget(&w.east, "db").report_ready(true);
    site.widget(&w.consumer, "db").wait_ready();
    site.widget(&w.consumer, "released").annotate(DELETION_POLICY, "Orphan");
    site.widget(&w.consumer, "released").delete();
    bind(&["east"]);
    wait_providers(&site.binding, &[("east", "Connected"), ("west", "Draining")]);
    site.binding.wait_synced(14);
    site
}

#[test]
fn the_copies_of_the_last_release_are_kept_served_and_collected() {
    let w = World::with_released_crds();
    cluster_api::install(&w, "v1beta2");
    let released = w.start_released();
    let site = furnish(&w);
    let (fleet, edge) = (cluster_api::fleet_sync(&w, json!({})), cluster_api::provision(&w, "edge"));
    let (member, baseline) = (Member::usable(&w, &fleet, "edge"), fleets::bind_fleet(&w, &fleet));
    baseline.wait_synced(1);
    assert_eq!(fate(&site.widget(&w.east, "released")), Released);
    released.terminate();

    let on_both = |name: &str| [&w.east, &w.west].map(|provider| site.config_map(provider, name));
    let untouched = [
        site.secret(&w.consumer, "db-connection"),
        site.secret(&w.consumer, "east"),
        site.widget(&w.consumer, "far"),
        site.widget(&w.west, "far"),
        site.secret(&w.east, "licence"),
        w.east.object("apps/v1/Deployment", &site.ns, "web"),
        member.membership.clone(),
        member.secret.clone(),
    ];
    let mut expected: Vec<_> = untouched.iter().map(snapshot).collect();
    let mut expect = |object: &Object, change: Value| {
        let (object, before) = snapshot(object);
        expected.push((object, merged(before, change)));
    };
    expect(&site.widget(&w.east, "db"), sized(2));
    expect(
        &site.widget(&w.east, "released"),
        merged(sized(3), json!({"metadata": {"annotations": {DELETION_POLICY: null}}})),
    );
    expect(&site.secret(&w.east, "password"), json!({"data": {"key": "dHdv"}}));
    for copy in on_both("delivered") {
        expect(&copy, json!({"data": {"key": "two"}}));
    }
    expect(&w.config_map(&w.east, "delivered"), json!({"data": {"version": "2"}}));
    let counted = json!({"conditions": null, "objects": null, "summary": null});
    for binding in [&site.binding, &baseline] {
        expect(binding, json!({"status": counted}));
    }

    site.widget(&w.consumer, "db").patch(sized(2));
    site.widget(&w.consumer, "released").apply(sized(3));
    site.widget(&w.consumer, "deleted").delete();
    site.secret(&w.consumer, "password").apply_data(json!({"key": "two"}));
    site.secret(&w.east, "ca").delete();
    set_manifests(&w, &site, &[config_map("delivered", "two"), deployment("web", 1)]);
    fleets::deliver(&w, "2");
    w.consumer.install_kustomization("config/crd");
    w.start(&[]);

    let [east, west] = on_both("dropped");
    for copy in [east, west, site.widget(&w.east, "deleted"), site.secret(&w.consumer, "ca")] {
        copy.wait_gone();
    }
    fleets::wait_delivered(&w, "2");
    site.binding.sweep();
    site.binding.wait_synced(11);
    fleet.sweep();
    for (object, before) in &expected {
        assert_kept(before, &object.read(), &object.to_string());
    }

    // The first sweep has recorded which claim picked what, so these go with their object.
    site.widget(&w.consumer, "db").delete();
    site.wait_fates([Gone, Gone, Gone, Owned]);
    site.widget(&w.consumer, "far").delete();
    wait_providers(&site.binding, &[("east", "Connected")]);
    wait_fate(&site.config_map(&w.west, "delivered"), Released);
    edge.delete();
    fleet.delete();
    member.wait_gone();
}
