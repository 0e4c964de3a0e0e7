//! A pretend database operator that serves every context of a kubeconfig from one process.
//!
//! Install `database-crd.yaml` in each cluster, then run `operator KUBECONFIG`.

use anyhow::Context;
use bindery::{Cluster, Clusters, Next, Operator};
use k8s_openapi::api::core::v1::{Event, ObjectReference, Secret};
use kube::{
    Api, CustomResource, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "example.com", version = "v1", kind = "Database", namespaced, schema = "disabled")]
struct DatabaseSpec {
    size: String,
}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "example.com", version = "v1", kind = "Backup", namespaced, schema = "disabled")]
struct BackupSpec {
    database: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let kubeconfig = std::env::args_os().nth(1).context("usage: operator KUBECONFIG")?;
    let clusters = Clusters::from_contexts(kubeconfig);
    tracing::info!("serving Databases in {}", clusters.names().await?.join(", "));
    Operator::new(clusters).run(reconcile).await;
    Ok(())
}

async fn reconcile(cluster: Cluster, database: Database) -> Result<Next, kube::Error> {
    if database.metadata.deletion_timestamp.is_some() {
        return Ok(Next::OnChange);
    }
    let (name, namespace) = (database.name_any(), database.namespace().unwrap_or_default());
    let endpoint = format!("{name}.{namespace}.{}.example.com:5432", cluster.name());
    let (client, params) = (cluster.client(), PatchParams::apply("database-operator").force());

    let secret_name = format!("{name}-connection");
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": secret_name, "ownerReferences": [database.controller_owner_ref(&())] },
        // A real operator would make a password that only the Secret holds.
        "stringData": { "endpoint": endpoint, "username": name, "password": database.uid() },
    });
    let secrets = Api::<Secret>::namespaced(client.clone(), &namespace);
    secrets.patch(&secret_name, &params, &Patch::Apply(secret)).await?;

    let mut backup = Backup::new(&format!("{name}-initial"), BackupSpec { database: name.clone() });
    backup.metadata.owner_references = database.controller_owner_ref(&()).map(|owner| vec![owner]);
    let backups = Api::<Backup>::namespaced(client.clone(), &namespace);
    let backup = backups.patch(&backup.name_any(), &params, &Patch::Apply(&backup)).await?;
    let events = Api::<Event>::namespaced(client.clone(), &namespace);
    record(&events, &params, database.object_ref(&()), "Provisioned", &format!("listening on {endpoint}"))
        .await?;
    record(&events, &params, backup.object_ref(&()), "BackedUp", "the first backup is complete").await?;

    // The same object always gets the same status, so this write does not lead to another for ever.
    let status = json!({
        "apiVersion": "example.com/v1",
        "kind": "Database",
        "status": {
            "phase": "Running",
            "endpoint": endpoint,
            "observedGeneration": database.metadata.generation,
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "Running",
                "message": format!("running with size {}", database.spec.size),
                "observedGeneration": database.metadata.generation,
                "lastTransitionTime": database.metadata.creation_timestamp,
            }],
        },
    });
    let databases = Api::<Database>::namespaced(client, &namespace);
    databases.patch_status(&name, &params, &Patch::Apply(status)).await?;
    Ok(Next::OnChange)
}

/// Its name is made from its object and its reason, so that the next reconcile does not repeat it.
async fn record(
    events: &Api<Event>,
    params: &PatchParams,
    about: ObjectReference,
    reason: &str,
    message: &str,
) -> Result<Event, kube::Error> {
    let name = format!("{}.{}", about.uid.as_deref().unwrap_or_default(), reason.to_lowercase());
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": { "name": name },
        "involvedObject": ObjectReference { resource_version: None, ..about },
        "type": "Normal",
        "reason": reason,
        "message": message,
        "source": { "component": "database-operator" },
    });
    events.patch(&name, params, &Patch::Apply(event)).await
}
