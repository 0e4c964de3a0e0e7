//! The clusters of Cluster API become memberships and Secrets. The tests play Cluster API's part.

use serde_json::{Value, json};

use super::{Member, bind_fleet, deliver, memberships, wait_delivered};
use crate::{
    google::Google,
    harness::{Object, World, assert_no_writes, merged, settle},
};

pub fn install(w: &World, version: &str) -> Object {
    w.consumer.install(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "clusters.cluster.x-k8s.io"},
        "spec": {
            "group": "cluster.x-k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "Cluster", "plural": "clusters"},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    }))
}

fn create(w: &World, version: &str, name: &str) -> Object {
    let cluster = w.consumer.object(&format!("cluster.x-k8s.io/{version}/Cluster"), &w.ns, name);
    cluster.apply(json!({"metadata": {"labels": {"env": "prod"}}, "spec": {}}));
    cluster
}

fn initialize(cluster: &Object) {
    cluster
        .patch_status(json!({"phase": "Provisioned", "initialization": {"controlPlaneInitialized": true}}));
}

fn set_kubeconfig(w: &World, cluster: &Object, kubeconfig: &str) -> Object {
    let secret = w.secret(&w.consumer, &format!("{}-kubeconfig", cluster.name));
    secret.apply_data(json!({"value": kubeconfig}));
    secret
}

/// A v1beta2 cluster whose kubeconfig reaches east.
pub fn provision(w: &World, name: &str) -> Object {
    let cluster = create(w, "v1beta2", name);
    set_kubeconfig(w, &cluster, &w.east.kubeconfig().to_string());
    initialize(&cluster);
    cluster
}

/// It polls once an hour, so only a watch can bring a change.
pub fn fleet_sync(w: &World, changes: Value) -> Object {
    w.fleet_sync("capi", merged(json!({"clusterAPI": {}, "interval": "1h"}), changes))
}

#[test]
fn a_cluster_is_delivered_to_once_initialized_and_its_secret_follows_rotation() {
    let w = World::idle();
    install(&w, "v1beta2");
    Google::new(&w).start_controller(&w, &[]);
    let fleet = fleet_sync(&w, json!({}));
    fleet.wait_ready();
    bind_fleet(&w, &fleet);
    let proxy = w.proxy(&w.east);

    let cluster = create(&w, "v1beta2", "edge.one");
    set_kubeconfig(&w, &cluster, &proxy.kubeconfig().to_string());
    let member = Member::of(&w, &fleet, "edge.one");
    member.membership.wait_message("Ready", "Progressing", &["not initialized"]);
    fleet.sweep();
    assert!(!member.secret.exists());

    initialize(&cluster);
    wait_delivered(&w, "1");
    assert_eq!(member.membership.wait_ready()["spec"]["state"], "Provisioned");

    let rotated = w.east.kubeconfig().to_string();
    set_kubeconfig(&w, &cluster, &rotated);
    member.secret.wait_data(json!({"kubeconfig": rotated}));
    proxy.refuse();
    deliver(&w, "2");
    wait_delivered(&w, "2");
}

#[test]
fn v1beta1_can_be_installed_after_the_controller_has_started_and_its_removal_removes_nobody() {
    let w = World::with_private_consumer();
    w.consumer.install_bindery_crds();
    Google::new(&w).start_controller(&w, &[]);
    let fleet = fleet_sync(&w, json!({"gracePeriod": "1h"}));
    fleet.wait_message("Ready", "ResourceNotFound", &["install Cluster API"]);

    let crd = install(&w, "v1beta1");
    fleet.wait_ready();
    let cluster = create(&w, "v1beta1", "old");
    set_kubeconfig(&w, &cluster, &w.east.kubeconfig().to_string());
    cluster.patch_status(json!({"controlPlaneReady": true}));
    let member = Member::usable(&w, &fleet, "old");

    crd.delete();
    fleet.wait_reason("Ready", "ResourceNotFound");
    member.membership.patch_status(json!({"missingSince": "2020-01-01T00:00:00Z"}));
    fleet.sweep();
    assert!(member.membership.exists());
}

#[test]
fn labels_follow_the_cluster_which_goes_after_the_grace_period_or_when_deselected() {
    let w = World::idle();
    install(&w, "v1beta2");
    let (moved, deleted) = (provision(&w, "moved"), provision(&w, "deleted"));
    Google::new(&w).start_controller(&w, &[]);
    let fleet = fleet_sync(&w, json!({"selector": {"matchLabels": {"env": "prod"}}, "gracePeriod": "1s"}));
    let member = Member::usable(&w, &fleet, "moved");
    let doomed = Member::usable(&w, &fleet, "deleted");

    moved.patch(json!({"metadata": {"labels": {"tier": "gold", "bindery.dev/fleet": "other"}}}));
    member.wait_label("tier", "gold");
    member.wait_label("bindery.dev/fleet", "capi");
    moved.label("tier", Value::Null);
    member.wait_label("tier", Value::Null);

    deleted.delete();
    doomed.wait_gone();
    moved.label("env", "dev");
    member.wait_gone();
    assert!(memberships(&w, &fleet).is_empty());
    assert!(w.secret(&w.consumer, "deleted-kubeconfig").exists());
}

#[test]
fn a_lost_or_unsafe_kubeconfig_shows_on_its_member_alone() {
    let w = World::idle();
    install(&w, "v1beta2");
    let cluster = provision(&w, "a");
    Google::new(&w).start_controller(&w, &[]);
    let fleet = fleet_sync(&w, json!({}));
    let member = Member::usable(&w, &fleet, "a");
    let data = member.secret.data();

    w.secret(&w.consumer, "a-kubeconfig").delete();
    member.membership.wait_message("Ready", "SecretNotFound", &["a-kubeconfig"]);
    assert_eq!(member.secret.data(), data);

    let mut kubeconfig = w.east.kubeconfig().json();
    kubeconfig["users"][0]["user"] = json!({"tokenFile": w.path("token")});
    set_kubeconfig(&w, &cluster, &kubeconfig.to_string());
    member.membership.wait_message("Ready", "UnsafeKubeconfig", &["tokenFile"]);
    fleet.sweep();
    assert_eq!(fleet.wait_ready()["status"]["usable"], 0);
}

#[test]
fn unchanged_clusters_cost_no_write_and_no_request_each() {
    let w = World::idle();
    install(&w, "v1beta2");
    for name in ["a", "b", "c"] {
        provision(&w, name);
    }
    let (_, consumer) = Google::new(&w).start_controller_behind_proxy(&w);
    fleet_sync(&w, json!({"interval": "1s"})).wait_field("/status/usable", 3);
    settle(&[&consumer]);

    consumer.wait_requests(3, |request| request.own && request.lists("clusters"));
    assert_no_writes(&[&consumer]);
    let by_name = consumer.matching(|request| request.own && request.path.contains("/secrets/"));
    assert!(by_name.is_empty(), "{by_name:#?}");
}
