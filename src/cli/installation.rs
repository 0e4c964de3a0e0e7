//! What `install` puts in a cluster, and how the other commands find it there.

use anyhow::{Context, Result};
use k8s_openapi::api::{apps::v1::Deployment, coordination::v1::Lease};
use serde_json::{Value, json};

use crate::{
    cluster::{Error, ListQuery, Session},
    controller::is_lease_name,
};

/// On every Deployment and pod of the controller, whether kustomize, Helm or `install` made it.
pub const SELECTOR: &str = "app.kubernetes.io/name=bindery";
/// The name of the shipped Deployment and ServiceAccount.
pub const NAME: &str = "bindery";

/// The files of `config/default`, in the order to apply them.
const FILES: [&str; 10] = [
    include_str!("../../config/manager/namespace.yaml"),
    include_str!("../../config/crd/bindings.yaml"),
    include_str!("../../config/crd/fleetsyncs.yaml"),
    include_str!("../../config/crd/fleetmemberships.yaml"),
    include_str!("../../config/rbac/service-account.yaml"),
    include_str!("../../config/rbac/cluster-role.yaml"),
    include_str!("../../config/rbac/bound-resources.yaml"),
    include_str!("../../config/rbac/leader-election.yaml"),
    include_str!("../../config/manager/service.yaml"),
    include_str!("../../config/manager/deployment.yaml"),
];

/// The shipped objects, moved to `namespace`.
pub fn objects(namespace: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for file in FILES {
        objects.extend(
            serde_saphyr::from_multiple::<Value>(file).context("the built-in manifests are damaged")?,
        );
    }
    for object in &mut objects {
        let own = if object["kind"] == "Namespace" { "/metadata/name" } else { "/metadata/namespace" };
        for pointer in [own, "/subjects/0/namespace"] {
            if let Some(field) = object.pointer_mut(pointer) {
                *field = json!(namespace);
            }
        }
    }
    Ok(objects)
}

/// The controller's Deployments in a namespace, or in all if it is empty. Each shard has one.
pub async fn deployments(session: &Session, namespace: &str) -> Result<Vec<Deployment>, Error> {
    session.list_all(&ListQuery::of::<Deployment>(namespace).labelled(SELECTOR)).await
}

/// Whether the present template is rolled out, and a pod of it is ready.
pub fn is_available(deployment: &Deployment) -> bool {
    deployment.status.as_ref().is_some_and(|status| {
        status.observed_generation >= deployment.metadata.generation
            && status.updated_replicas == status.replicas
            && status.available_replicas.is_some_and(|count| count > 0)
    })
}

/// The Leases of leader election.
pub async fn leases(session: &Session, namespace: &str) -> Result<Vec<Lease>, Error> {
    let mut leases: Vec<Lease> = session.list_all(&ListQuery::of::<Lease>(namespace)).await?;
    leases.retain(|lease| lease.metadata.name.as_deref().is_some_and(is_lease_name));
    Ok(leases)
}
