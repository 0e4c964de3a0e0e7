use anyhow::{Result, bail};
use bindery_api::markers::{self, Owner};
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::Time};
use serde::Serialize;

use super::{
    output::{self, Format},
    target::Target,
};
use crate::{
    cluster::ListQuery,
    controller::{is_live, renewed},
};

#[derive(clap::Args)]
pub struct Args {
    /// Look in every namespace, which is the default without --namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Heartbeat {
    /// The ID of the cluster.
    consumer: String,
    binding: String,
    /// That of the Lease.
    namespace: String,
    lease: String,
    last_seen: Option<Time>,
    live: bool,
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let cluster = target.open().await?;
    let namespace = target.namespace.as_deref().filter(|_| !args.all_namespaces).unwrap_or_default();
    let query = ListQuery::of::<Lease>(namespace).labelled(format!("{}=true", markers::HEARTBEAT));
    let leases: Vec<Lease> = match cluster.session.list_all(&query).await {
        Err(error) if error.is_forbidden() && namespace.is_empty() => {
            bail!("{error}, or name one namespace with --namespace")
        }
        leases => leases?,
    };
    let mut heartbeats: Vec<_> = leases.iter().filter_map(Heartbeat::of).collect();
    heartbeats.sort_by(|a, b| (&a.consumer, &a.binding).cmp(&(&b.consumer, &b.binding)));
    args.format.print(&heartbeats, || {
        if heartbeats.is_empty() {
            output::note("No consumer keeps a heartbeat here. Only a Binding with spec.heartbeat does.");
            return Ok(String::new());
        }
        let header = ["CONSUMER", "BINDING", "NAMESPACE", "LAST SEEN", "STATE"];
        output::table(header, heartbeats.iter().map(Heartbeat::row))
    })
}

impl Heartbeat {
    fn of(lease: &Lease) -> Option<Self> {
        let owner = Owner::parse(lease.metadata.annotations.as_ref()?.get(markers::BINDING)?)?;
        Some(Self {
            binding: owner.binding(),
            consumer: owner.consumer,
            namespace: lease.metadata.namespace.clone()?,
            lease: lease.metadata.name.clone()?,
            last_seen: renewed(lease).map(Time),
            live: is_live(lease),
        })
    }

    fn row(&self) -> [String; 5] {
        let seen = self.last_seen.as_ref().map_or_else(|| "never".to_owned(), |time| output::ago(time.0));
        let state = if self.live { "Live" } else { "Silent" };
        [self.consumer.clone(), self.binding.clone(), self.namespace.clone(), seen, state.to_owned()]
    }
}
