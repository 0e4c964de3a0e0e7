use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use bindery_api::markers::{self, EXPORT, Owner};
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::ServiceAccount},
    apimachinery::pkg::apis::meta::v1::Time,
};
use serde::Serialize;

use super::{
    grant::Terms,
    output::{self, Format},
    program,
    target::Target,
};
use crate::{
    cluster::{ListQuery, Session, discovery},
    controller::{is_live, renewed},
    object::{Meta, Place},
};

#[derive(clap::Args)]
pub struct Args {
    /// Look in every namespace, which is the default without --namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    format: Format,
}

/// An export, a heartbeat, or both.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Consumer {
    /// The ID of the cluster, as its heartbeat or a copy gives it.
    #[serde(rename = "consumer")]
    id: String,
    binding: String,
    /// That of the Lease, else that of the export.
    namespace: String,
    lease: Option<String>,
    last_seen: Option<Time>,
    live: bool,
    /// As `<namespace>/<name>`.
    export: Option<String>,
    /// How many copies each resource has.
    resources: BTreeMap<String, usize>,
    /// Of the token that was printed. Its successors are known only to the consumer.
    expires: Option<String>,
    renews: bool,
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let session = target.open().await?.session;
    let namespace = target.namespace.as_deref().filter(|_| !args.all_namespaces).unwrap_or_default();
    let query = ListQuery::of::<Lease>(namespace).labelled(format!("{}=true", markers::HEARTBEAT));
    let leases: Vec<Lease> = match session.list_all(&query).await {
        Err(error) if error.is_forbidden() && namespace.is_empty() => {
            bail!("{error}, or name one namespace with --namespace")
        }
        leases => leases?,
    };
    let mut all: Vec<_> = leases.iter().filter_map(Consumer::beating).collect();
    let accounts = session.find(&ListQuery::of::<ServiceAccount>(namespace).labelled(EXPORT), |_| true).await;
    for account in accounts
        .inspect_err(|error| output::warn(format!("exports are left out: {error}")))
        .unwrap_or_default()
    {
        let mut export = Consumer::exported(&session, &account).await?;
        if let Some(index) = all
            .iter()
            .position(|it| it.export.is_none() && (&it.id, &it.binding) == (&export.id, &export.binding))
        {
            let Consumer { namespace, lease, last_seen, live, .. } = all.swap_remove(index);
            export = Consumer { namespace, lease, last_seen, live, ..export };
        }
        all.push(export);
    }
    all.sort_by_key(|it| (it.lease.is_none(), it.id.clone(), it.binding.clone(), it.export.clone()));
    args.format.print(&all, || {
        if all.is_empty() {
            output::note("There is no export here, and no consumer keeps a heartbeat.");
            return Ok(String::new());
        }
        if all.iter().any(|it| it.export.is_some()) {
            output::note(format!("To off-board one: {} export NAME -n NAMESPACE --revoke", program()));
        }
        let header =
            ["CONSUMER", "BINDING", "NAMESPACE", "LAST SEEN", "STATE", "EXPORT", "COPIES", "TOKEN EXPIRES"];
        output::table(header, all.iter().map(Consumer::row))
    })
}

impl Consumer {
    fn beating(lease: &Lease) -> Option<Self> {
        let owner = Owner::parse(lease.metadata.annotations.as_ref()?.get(markers::BINDING)?)?;
        Some(Self {
            binding: owner.binding(),
            id: owner.consumer,
            namespace: lease.metadata.namespace.clone()?,
            lease: lease.metadata.name.clone(),
            last_seen: renewed(lease).map(Time),
            live: is_live(lease),
            ..Self::default()
        })
    }

    /// It counts the copies that the account can reach, which cannot be told from those of another export there.
    async fn exported(session: &Session, account: &Meta) -> Result<Self> {
        let (Terms { resources, namespaces, expires, renews }, mut owners) =
            (Terms::of(account), BTreeSet::new());
        let name = account.name.strip_prefix("bindery-").unwrap_or(&account.name);
        let export = Some(Place::new(&account.namespace, name).to_string());
        let mut consumer =
            Self { namespace: account.namespace.clone(), export, expires, renews, ..Self::default() };
        for resource in resources {
            let Some(kind) = discovery::resource(session, &resource).await? else { continue };
            let count = consumer.resources.entry(resource).or_default();
            for namespace in namespaces.iter().take(if kind.namespaced { usize::MAX } else { 1 }) {
                for copy in
                    session.find(&ListQuery::new(&kind, namespace).labelled(markers::OWNER), |_| true).await?
                {
                    let marker = copy.copy_marker().filter(|marker| {
                        Place::from(&marker.copy) == copy.place() && marker.copy.kind == kind.name
                    });
                    *count += usize::from(marker.is_some());
                    owners.extend(marker.map(|marker| (marker.consumer, marker.binding)));
                }
            }
        }
        let (ids, bindings): (BTreeSet<_>, BTreeSet<_>) = owners.into_iter().unzip();
        [consumer.id, consumer.binding] = [ids, bindings].map(|all| Vec::from_iter(all).join(","));
        Ok(consumer)
    }

    fn row(&self) -> [String; 8] {
        let seen = self.last_seen.as_ref().map(|time| output::ago(time.0)).unwrap_or_default();
        let state = self.lease.as_ref().map_or("", |_| if self.live { "Live" } else { "Silent" });
        let copies: Vec<_> =
            self.resources.iter().map(|(resource, count)| format!("{count} {resource}")).collect();
        let expires = if self.renews { "renews".into() } else { self.expires.clone().unwrap_or_default() };
        let export = self.export.clone().unwrap_or_default();
        [
            self.id.clone(),
            self.binding.clone(),
            self.namespace.clone(),
            seen,
            state.to_owned(),
            export,
            copies.join(", "),
            expires,
        ]
        .map(|cell| if cell.is_empty() { "-".into() } else { cell })
    }
}
