//! `bindery prune --released`.

use serde_json::{Value, json};

use super::{VOLUME_CLAIM, deliver_from, fill, living_uid, volume_claim};
use crate::{
    harness::{
        Action, CRD, DELETION_POLICY,
        Fate::{Gone, Owned, Released},
        NAMESPACE, Site, Verb, WRITE, World, assert_mentions, create, fate, rule, wait_fate,
    },
    manifests::{annotated, config_map, providers},
};

#[test]
fn what_a_deleted_binding_released_is_listed_and_deleted_but_nothing_of_anybody_elses() {
    let w = World::new();
    let [site, neighbour] = ["team", "neighbour"].map(|name| Site::new(&w, name).furnish(json!({})));
    for site in [&site, &neighbour] {
        site.binding.wait_synced(4);
        site.binding.delete();
    }
    for site in [&site, &neighbour] {
        site.binding.wait_gone();
    }
    let (parent, child) = (site.widget(&w.east, "db").field("/metadata"), site.widget(&w.east, "child"));
    child.apply(json!({"metadata": {"labels": parent["labels"], "annotations": parent["annotations"]}}));
    let prune = |more: &[&str]| {
        w.cli(&w.consumer, &[&["prune", "--released", "main", "-n", &site.ns], more].concat())
    };

    assert_mentions(&prune(&[]).failed(), &["--kubeconfig-secret"]);
    assert_mentions(&prune(&["--kubeconfig-secret", "eats"]).failed(), &["eats", "does not exist"]);
    assert_mentions(&prune(&["--kubeconfig-secret", "east", "widget/bd", "--yes"]).failed(), &["widget/bd"]);
    assert_mentions(&prune(&["--kubeconfig-secret", "east"]).failed(), &["--yes", "still exists"]);
    let listed = prune(&["--kubeconfig-secret", "east", "--dry-run", "-o", "json"]).json();
    let mut names: Vec<_> =
        listed.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["db", "db-connection", "delivered", "password"]);
    assert_eq!(site.fates(), [Released; 4]);

    prune(&["--kubeconfig-secret", "east", "--yes"]).ok();
    assert_eq!([site.fates(), neighbour.fates()], [[Gone; 4], [Released; 4]]);
    assert!(child.exists() && site.secret(&w.east, "db-connection").exists());
}

#[test]
fn orphans_volumes_and_namespaces_on_a_provider_that_has_left_are_deleted_only_by_name() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    w.connect("west", &w.west.kubeconfig());
    let namespace = w.west.object(NAMESPACE, "", &format!("{}-delivered", w.id));
    let orphan = annotated(config_map("orphan", "value"), DELETION_POLICY, "Orphan");
    fill(
        &w,
        "all",
        &[config_map("plain", "value"), orphan, volume_claim("data", "1Gi"), namespace.manifest(json!({}))],
    );
    deliver_from(&w, "main", "all", providers(&["east", "west"])).wait_synced(8);
    let binding = deliver_from(&w, "main", "all", providers(&["east"]));
    assert_mentions(
        binding.wait_event("Unbound")["message"].as_str().unwrap(),
        &["4 released", "prune --released main"],
    );
    let prune = |names: &[&str]| {
        w.cli(
            &w.consumer,
            &[&["prune", "--released", "main", "--kubeconfig-secret", "west", "--yes"], names].concat(),
        )
    };
    let (orphan, volume) = (w.config_map(&w.west, "orphan"), w.west.object(VOLUME_CLAIM, &w.ns, "data"));

    assert_mentions(
        &prune(&[]).stderr,
        &["orphan", "persistentvolumeclaims", &namespace.name, "unless you name it"],
    );
    assert_eq!([fate(&w.config_map(&w.west, "plain")), fate(&w.config_map(&w.east, "plain"))], [Gone, Owned]);
    for kept in [&orphan, &volume, &namespace] {
        living_uid(kept);
    }

    prune(&["pvc/data", &format!("configmaps/{}/orphan", w.ns)]).ok();
    assert!(!orphan.exists());
    assert_ne!(volume.field("/metadata/deletionTimestamp"), Value::Null);
    living_uid(&namespace);
}

#[test]
fn narrow_credentials_find_released_copies_in_their_namespace_and_the_orphan_policy_protects_them() {
    let w = World::new();
    let far = w.east.namespace(&format!("{}-far", w.id)).name;
    let account = w.east.account(&w.ns, "narrow");
    account.grant(&far, &[rule(&w.group, &["widgets"], WRITE)]);
    account.grant("", &[rule("", &["namespaces"], &["get"])]);
    w.connect("narrow", &w.east.kubeconfig().with_token(&account.token().value));
    let binding = w.bind_widgets(json!({"mapping": {"namespace": far}, "deletionPolicy": "Orphan"}));
    let [orphan, _] = ["orphan", "unbound"].map(|name| create(&w, name));
    binding.wait_synced(2);
    let copies = ["orphan", "unbound"].map(|name| w.east.object(&w.widget_kind, &far, name));
    orphan.delete();
    wait_fate(&copies[0], Released);
    binding.patch(json!({"spec": {"deletionPolicy": "Protect"}}));
    binding.delete();
    binding.wait_gone();

    let prune = ["prune", "--released", "main", "--kubeconfig-secret", "narrow", "--yes"];
    assert_mentions(&w.cli(&w.consumer, &prune).failed(), &["--provider-namespace"]);
    w.cli(&w.consumer, &[&prune[..], &["--provider-namespace", &far]].concat()).ok();
    assert_eq!(copies.each_ref().map(fate), [Released, Gone]);
}

#[test]
fn a_crd_that_is_deleted_during_the_search_hides_no_copy() {
    let w = World::idle();
    let (proxy, group) = (w.proxy(&w.east), w.group.clone());
    w.offer(&w.east);
    w.connect("east", &proxy.kubeconfig());
    let (crd, cluster) = (w.east.object(CRD, "", &w.widgets), w.east.clone());
    proxy.set_rule(move |request| {
        if request.lists("widgets") && request.path.contains(&group) {
            cluster.request(Verb::Delete, &crd.path(), &Value::Null);
            crd.wait_gone();
            return Action::json(404, json!("page not found"));
        }
        Action::Forward
    });
    w.cli(&w.consumer, &["prune", "--released", "main", "--kubeconfig-secret", "east", "--yes"]).ok();
    assert!(!w.east.object(CRD, "", &w.widgets).exists(), "the type was never listed");
}

#[test]
fn an_orphaned_database_and_its_password_go_only_by_their_own_names() {
    let w = World::new();
    for early in [true, false] {
        let site = Site::new(&w, &format!("team-{early}")).furnish(json!({}));
        site.binding.wait_synced(4);
        if early {
            site.widget(&w.consumer, "db").annotate(DELETION_POLICY, "Orphan");
            site.binding.sweep();
        }
        site.binding.delete();
        site.binding.wait_gone();
        site.widget(&w.east, "db").annotate(DELETION_POLICY, (!early).then_some("Orphan"));
        let prune = |names: &[&str]| {
            let usual =
                ["prune", "--released", "main", "-n", &site.ns, "--kubeconfig-secret", "east", "--yes"];
            w.cli(&w.consumer, &[&usual[..], names].concat()).ok();
            [site.widget(&w.east, "db"), site.secret(&w.east, "password")].map(|it| fate(&it))
        };
        assert_eq!([prune(&[]), prune(&[&site.widgets]), prune(&["secrets"])], [[Released; 2]; 3]);
        assert_eq!(prune(&[&format!("{}/db", site.widgets), "secrets/password"]), [Gone; 2]);
    }
}
