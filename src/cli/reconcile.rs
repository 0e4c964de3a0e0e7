use anyhow::{Result, ensure};

use super::{
    output,
    readiness::{GiveUp, Readiness, sweep_request},
    target::{Target, command_for, object_name},
};

#[derive(clap::Args)]
pub struct Args {
    /// The Binding
    #[arg(value_parser = object_name)]
    pub name: String,
    #[command(flatten)]
    pub readiness: Readiness,
}

pub async fn run(Args { name, readiness }: Args, target: &Target) -> Result<()> {
    let cluster = target.open().await?;
    let place = cluster.place(&name);
    let suspended = cluster.binding(&name).await?.spec.suspend;
    ensure!(!suspended, "Binding {place} is suspended; run {}", command_for("resume", &place));
    cluster.patch_binding(&name, &sweep_request()).await?;
    output::done(format!("asked for a sweep of Binding {place}"));
    readiness.wait(&cluster, &name, GiveUp::OnFailure).await
}
