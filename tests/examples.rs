//! The example operators, as processes.

use std::fs;

use serde_json::json;

use crate::harness::{Cluster, World, contexts, documents, example, repository};

fn install(cluster: &Cluster, file: &str) {
    let text = fs::read_to_string(repository(&format!("hack/examples/{file}"))).unwrap();
    for crd in documents(&text) {
        cluster.install(crd);
    }
}

#[test]
fn the_database_operator_serves_every_context_and_one_that_is_added_later() {
    let w = World::idle();
    let [in_east, in_west] = [&w.east, &w.west].map(|cluster| {
        install(cluster, "database-crd.yaml");
        let database = cluster.object("example.com/v1/Database", &w.ns, "orders");
        database.apply(json!({"spec": {"size": "small"}}));
        database
    });
    let mut operator = example("operator");
    operator.arg(w.file("providers", contexts(&[("east", &w.east)])));
    w.spawn(operator);

    let endpoint = format!("orders.{}.east.example.com:5432", w.ns);
    in_east.wait_field("/status/endpoint", endpoint.as_str());
    in_east.wait_true("Ready");
    in_east.wait_event("Provisioned");
    w.east.object("example.com/v1/Backup", &w.ns, "orders-initial").wait_event("BackedUp");
    let secret = w.secret(&w.east, "orders-connection");
    assert_eq!(secret.data()["endpoint"], endpoint);
    assert_eq!(secret.field("/metadata/ownerReferences/0/uid"), in_east.uid());

    w.file("providers", contexts(&[("east", &w.east), ("west", &w.west)]));
    in_west.wait_field("/status/phase", "Running");
    in_east.patch(json!({"spec": {"size": "large"}}));
    in_east.wait_field("/status/observedGeneration", 2);
}

#[test]
fn a_rollout_becomes_a_deployment_in_every_runtime_cluster_until_it_is_deleted() {
    let w = World::idle();
    install(&w.consumer, "rollout-crd.yaml");
    w.connect("east", &w.east.kubeconfig()).label("runtime", "true");
    let mut operator = example("rollout");
    operator.env("KUBECONFIG", w.consumer.kubeconfig_path()).args([w.ns.as_str(), "runtime=true"]);
    w.spawn(operator);

    let rollout = w.consumer.object("example.com/v1/Rollout", &w.ns, "web");
    let deployments = [&w.east, &w.west].map(|cluster| cluster.object("apps/v1/Deployment", &w.ns, "web"));
    let image = "/spec/template/spec/containers/0/image";
    rollout.apply(json!({"spec": {"image": "web:1"}}));
    let generation = deployments[0].wait_field(image, "web:1")["metadata"]["generation"].clone();
    rollout.wait_field("/status/ready", "0/1");

    deployments[0].patch_status(json!({
        "observedGeneration": generation,
        "replicas": 1,
        "updatedReplicas": 1,
        "readyReplicas": 1,
        "availableReplicas": 1,
        "conditions": [
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ],
    }));
    rollout.wait_field("/status/ready", "1/1");

    // A ready Rollout is not looked at for minutes, so it is the join that brings this about.
    w.connect("west", &w.west.kubeconfig()).label("runtime", "true");
    rollout.wait_field("/status/ready", "1/2");

    rollout.apply(json!({"spec": {"image": "web:2"}}));
    for deployment in &deployments {
        deployment.wait_field(image, "web:2");
    }
    rollout.delete();
    rollout.wait_gone();
    assert!(!deployments[0].exists() && !deployments[1].exists());
}
