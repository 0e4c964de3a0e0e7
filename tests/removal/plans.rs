//! `diff` and `unbind --dry-run` show exactly the removals that the API servers then log.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use super::volume_claim;
use crate::{
    harness::{Crd, DELETION_POLICY, DEPLOYMENT, POLICIES, Site, World, eventually, merged, sized},
    manifests::{annotated, config_map, file, providers, workload},
};

/// What bindery has deleted and released in a site since the test began, as `<action> <cluster> <resource> <name>`.
fn logged(w: &World, site: &Site<'_>) -> BTreeSet<String> {
    let mut removals = BTreeSet::new();
    for cluster in [&w.consumer, &w.east, &w.west] {
        let log = fs::read_to_string(cluster.file(&format!("{}.audit", cluster.name))).unwrap();
        for event in log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let text = |pointer: &str| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            let (resource, name) = (text("/objectRef/resource"), text("/objectRef/name"));
            let landed = event["responseStatus"]["code"].as_u64() < Some(300)
                && !text("/requestURI").contains("dryRun");
            let here = text("/objectRef/namespace") == site.ns || name == site.widgets;
            let releases =
                event.pointer("/requestObject/metadata/labels/bindery.dev~1owner") == Some(&Value::Null);
            let action =
                if text("/verb") == "delete" { Some("delete") } else { releases.then_some("release") };
            if let Some(action) =
                action.filter(|_| landed && here && text("/userAgent").starts_with("bindery"))
            {
                removals.insert(format!("{action} {} {resource} {name}", cluster.name));
            }
        }
    }
    removals
}

fn line(action: &str, cluster: &str, resource: &str, object: &str) -> String {
    // A replacement is logged as its delete.
    let action = if action == "replace" { "delete" } else { action };
    format!(
        "{action} {cluster} {} {}",
        resource.split('.').next().unwrap(),
        object.rsplit('/').next().unwrap()
    )
}

fn diffed(w: &World, site: &Site<'_>) -> BTreeSet<String> {
    let output = w.cli(&w.consumer, &["diff", "main", "-n", &site.ns, "-o", "json"]);
    assert_eq!(output.code, 1, "{output:?}");
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let removals = report["changes"].as_array().unwrap().iter().filter_map(|change| {
        let text = |field: &str| change[field].as_str().unwrap();
        let cluster = if text("side") == "consumer" { "consumer" } else { text("provider") };
        let removes = ["delete", "release", "replace"].contains(&text("action"));
        removes.then(|| line(text("action"), cluster, text("resource"), text("name")))
    });
    removals.collect()
}

fn dry_unbound(w: &World, site: &Site<'_>) -> BTreeSet<String> {
    let table = w.cli(&w.consumer, &["unbind", "main", "-n", &site.ns, "--dry-run"]).ok();
    let rows = table.lines().skip_while(|row| !row.starts_with("ACTION")).skip(1);
    let rows = rows.map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [action, "this", "cluster", resource, object] => line(action, "consumer", resource, object),
        [action, "provider", provider, resource, object] => line(action, provider, resource, object),
        _ => panic!("an unknown row: {row}"),
    });
    rows.collect()
}

fn set_manifests(w: &World, site: &Site<'_>, manifests: &[Value]) {
    site.config_map(&w.consumer, "manifests").apply_data(json!({"all.yaml": file(manifests)}));
}

fn web(app: &str) -> Value {
    annotated(workload(DEPLOYMENT, "web", app), "bindery.dev/force", "true")
}

/// A Binding with two providers, every flow, and a CRD of its own.
fn furnished<'w>(w: &'w World, policy: &str) -> Site<'w> {
    let site = Site::with_own_crd(w, policy);
    w.west.install(Crd::new(&site.group, "Widget"));
    site.connect("west", &w.west.kubeconfig());
    site.stock();
    site.secret(&w.consumer, "licence").apply_data(json!({"key": "up"}));
    site.secret(&w.east, "kept-connection").apply_data(json!({"key": "down"}));
    let orphan = annotated(config_map("orphan", "value"), DELETION_POLICY, "Orphan");
    set_manifests(
        w,
        &site,
        &[config_map("dropped", "value"), orphan, volume_claim("data", "1Gi"), web("one")],
    );
    let changes =
        merged(providers(&["east", "west"]), json!({"defaultProvider": "east", "deletionPolicy": policy}));
    site.bind(site.with_every_flow(changes));
    site.create_db();
    site.widget(&w.consumer, "kept").apply(sized(1));
    site
}

#[test]
fn every_delete_release_and_replacement_is_in_the_plan_and_nothing_else_is() {
    let w = World::audited();
    w.start(&[]);
    let sites = POLICIES.map(|policy| furnished(&w, policy));
    let plans = sites.each_ref().map(|site| {
        site.binding.wait_synced(15);
        site.binding.patch(json!({"spec": {"suspend": true}}));
        site.binding.wait_reason("Ready", "Suspended");
        site.widget(&w.consumer, "db").delete();
        set_manifests(&w, site, &[config_map("added", "value"), web("two")]);
        let mut claims = site.binding.field("/spec/permissionClaims");
        claims[0]["names"] = json!(["another"]);
        site.binding.patch(
            json!({"spec": {"providers": providers(&["east"])["providers"], "permissionClaims": claims}}),
        );
        diffed(&w, site)
    });
    for site in &sites {
        assert_eq!(logged(&w, site), BTreeSet::new(), "{}", site.ns);
        site.binding.patch(json!({"spec": {"suspend": false}}));
    }
    for (site, plan) in sites.iter().zip(&plans) {
        assert_eq!(plan.len(), 13, "{plan:#?}");
        // No controller runs there that would take off the volumes' finalizer.
        for provider in [&w.east, &w.west] {
            provider
                .object(super::VOLUME_CLAIM, &site.ns, "data")
                .patch(json!({"metadata": {"finalizers": null}}));
        }
    }
    for (site, plan) in sites.iter().zip(&plans) {
        site.binding.wait_synced(4);
        site.binding.sweep();
        eventually(
            &format!("the log of {} to be {plan:#?}", site.ns),
            || logged(&w, site),
            |log| log == plan,
        );
    }

    // Under Delete, the CRD goes too once it has no object.
    sites[1].widget(&w.consumer, "kept").delete();
    sites[1].binding.wait_synced(2);
    let expected = sites.each_ref().map(|site| {
        let (before, plan) = (logged(&w, site), dry_unbound(&w, site));
        assert!(plan.len() >= 3, "{plan:#?}");
        site.binding.delete();
        &before | &plan
    });
    assert!(expected[1].contains(&format!("delete consumer customresourcedefinitions {}", sites[1].widgets)));
    for (site, expected) in sites.iter().zip(expected) {
        site.binding.wait_gone();
        eventually(
            &format!("the log of {} to be {expected:#?}", site.ns),
            || logged(&w, site),
            |log| *log == expected,
        );
    }
}
