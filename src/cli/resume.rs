use anyhow::Result;
use serde_json::json;

use super::{
    output,
    readiness::{GiveUp, sweep_request},
    reconcile::Args,
    target::Target,
};

pub async fn run(Args { name, readiness }: Args, target: &Target) -> Result<()> {
    let cluster = target.open().await?;
    if cluster.binding(&name).await?.spec.suspend {
        cluster.patch_binding(&name, &json!({ "spec": { "suspend": null } })).await?;
    }
    cluster.patch_binding(&name, &sweep_request()).await?;
    output::done(format!("Binding {} is resumed", cluster.place(&name)));
    readiness.wait(&cluster, &name, GiveUp::OnFailure).await
}
