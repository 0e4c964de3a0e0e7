//! `prune --released`: deleting what a Binding has let go of, whether or not the Binding still exists.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use bindery_api::{
    Binding,
    binding::{DeletionPolicy, KubeconfigSecretRef},
    markers::{self, Owner},
};

use super::{Args, is_called, search::Search};
use crate::{
    cli::{
        changes::{self, Entry},
        output,
        target::{Cluster, namespace_name, object_name},
    },
    cluster::{Connection, Connector, Session, cluster_id, discovery::Served},
    decide::removal::{Case, Cause, Evidence, Removal, decide},
    link::lacks_cluster,
    object::{Holds, Meta, Place},
};

/// Against an operator that keeps writing a copy's status.
const ATTEMPTS: usize = 10;

#[derive(clap::Args)]
pub struct Choice {
    /// With --released: look on the provider whose kubeconfig is in this Secret, and not on the Binding's. Repeatable
    #[arg(long, value_name = "SECRET", requires = "released", value_parser = object_name)]
    kubeconfig_secret: Vec<String>,
    /// With --released: also look in this namespace, if the credentials may not list all of them. Repeatable
    #[arg(long, value_name = "NAMESPACE", requires = "released", value_parser = namespace_name)]
    provider_namespace: Vec<String>,
    /// With --released: the controller's --consumer-id, if it has one and the Binding is gone
    #[arg(long, value_name = "ID", requires = "released")]
    consumer_id: Option<String>,
}

/// A released copy.
struct Found {
    /// Empty for the consumer.
    provider: String,
    session: Session,
    served: Served,
    meta: Meta,
    serves_orphan: bool,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<()> {
    let place = cluster.place(&args.name);
    let (mut copies, complete) = Box::pin(find(args, cluster)).await?;
    keep_exports_of_orphans(&mut copies);
    args.choose(&mut copies, "released copies", Found::is_called)?;
    // A resource alone narrows the choice, and names nothing.
    let named = |copy: &Found| args.objects.iter().any(|name| name.contains('/') && copy.is_called(name));
    let (mut victims, skipped): (Vec<_>, Vec<_>) =
        copies.into_iter().partition(|copy| copy.removal(&copy.meta, named(copy), None) == Removal::Verify);
    let mut listed: Vec<_> = victims.iter().map(Found::entry).collect();
    listed.sort();
    args.format.print(&listed, || changes::table(&listed))?;
    for copy in &skipped {
        let name = format!("{}/{}", copy.served.kind.resource(), copy.meta.place());
        let why = match copy.served.kind.holds() {
            _ if copy.serves_orphan => "may be needed by an orphaned copy",
            Holds::Itself => "was orphaned or handed over",
            _ => "may hold data",
        };
        output::note(format!("{name} ({}) {why}, and is kept unless you name it.", copy.entry().cluster()));
    }
    warn_of_use(cluster, &victims).await;

    let amount = |number| output::count(number, "released copy", "released copies");
    let question = format!("Delete {}, and the data in them, for good?", amount(victims.len()));
    if victims.is_empty() {
        if complete {
            output::done(format!("found nothing to delete that was released under the name {place}"));
        }
    } else if args.consent.given(&question)? {
        // Custom resources go before the operators and Secrets that their deletion may need.
        victims.sort_by_key(|copy| {
            let kind = &copy.served.kind;
            (kind.holds() == Holds::OtherObjects, !crate::object::may_be_custom(&kind.group))
        });
        let mut deleted = 0;
        for copy in &victims {
            let done =
                copy.delete(named(copy)).await.with_context(|| format!("deleted {}", amount(deleted)))?;
            deleted += usize::from(done);
        }
        output::done(format!("deleted {}", amount(deleted)));
    }
    ensure!(complete, "not everything could be read, so there may be more released copies");
    Ok(())
}

/// The claims may have gone with the Binding. So an orphan may need any export in its namespace that a reference picked.
fn keep_exports_of_orphans(copies: &mut [Found]) {
    let is_bound_orphan = |copy: &&Found| {
        crate::object::may_be_custom(&copy.served.kind.group)
            && (copy.meta.annotation(markers::ORPHANED).is_some()
                || copy.meta.deletion_policy() == Some(DeletionPolicy::Orphan))
    };
    let place = |copy: &Found| (copy.provider.clone(), copy.meta.namespace.clone());
    let places: BTreeSet<_> = copies.iter().filter(is_bound_orphan).map(place).collect();
    for copy in copies {
        let is_referenced =
            copy.meta.annotation(markers::CLAIMED_BY).is_some_and(|it| it.contains("reference:"));
        let everywhere = (copy.provider.clone(), String::new());
        copy.serves_orphan = is_referenced && (places.contains(&place(copy)) || places.contains(&everywhere));
    }
}

/// A typo in the spec releases copies that are still needed, and they look like any others.
async fn warn_of_use(cluster: &Cluster, victims: &[Found]) {
    for copy in victims.iter().filter(|copy| copy.served.kind.holds() == Holds::OtherObjects) {
        let Found { served, meta, .. } = copy;
        let object = format!("{} {}", served.kind.name, meta.name);
        output::warn(format!("all that {object} holds goes with it, whoever owns that"));
    }
    for copy in victims {
        let marker = copy.meta.copy_marker().filter(|marker| !marker.manifest && marker.provider.is_none());
        let (kind, Some(source)) = (&copy.served.kind, marker.map(|marker| Place::from(&marker.source)))
        else {
            continue;
        };
        if let Ok(Some(_)) = cluster.session.get_meta(kind, &source).await {
            return output::warn(format!(
                "{} {source} still exists in this cluster, and others may. If you did not mean to unbind them, \
                 restore the Binding instead: it takes their copies back",
                kind.name
            ));
        }
    }
}

/// The copies, and whether every place that the credentials reach could be read.
async fn find(args: &Args, cluster: &Cluster) -> Result<(Vec<Found>, bool)> {
    let binding = cluster.find_binding(&args.name).await?;
    let recorded = binding.as_ref().and_then(|binding| binding.status.as_ref()?.consumer_id.clone());
    let consumer = match args.choice.consumer_id.clone().or(recorded) {
        Some(id) => id,
        None => cluster_id(&cluster.session).await?,
    };
    let owner = Owner { consumer, namespace: cluster.namespace.clone(), name: args.name.clone() };
    let mut near = BTreeSet::from([cluster.namespace.clone()]);
    near.extend(binding.iter().flat_map(Binding::inventory).flat_map(|entry| entry.namespaces.clone()));
    let mut far: BTreeSet<_> = near.iter().chain(&args.choice.provider_namespace).cloned().collect();
    if let Some(Binding { spec, .. }) = &binding {
        far.extend(near.iter().map(|name| spec.mapping.map_namespace(&owner.consumer, name)));
    }

    let released = format!("{}={},!{}", markers::RELEASED_BY, owner.label(), markers::OWNER);
    let (mut copies, mut complete, mut ids) = (Vec::new(), true, Vec::new());
    let mut keep =
        |provider: &str, session: &Session, search: Search, wanted: &dyn Fn(Option<String>) -> bool| {
            search.errors.iter().for_each(output::warn);
            for (served, meta) in search.found {
                // An operator hands labels and annotations down to its children.
                let marker = meta.copy_marker().filter(|it| it.copy == served.kind.address(&meta.place()));
                if marker.is_some_and(|marker| wanted(marker.provider)) && !meta.deleting() {
                    copies.push(Found {
                        provider: provider.to_owned(),
                        session: session.clone(),
                        served,
                        meta,
                        serves_orphan: false,
                    });
                }
            }
            search.errors.is_empty()
        };
    for (name, Connection { session, identity }) in
        connect(args, cluster, binding.as_ref(), &mut complete).await?
    {
        let mut labels = vec![released.clone()];
        // What the Binding could not reach when it let go still has its label.
        if binding.as_ref().is_none_or(|binding| lacks_cluster(binding, &identity.id)) {
            labels.push(format!("{}={}", markers::OWNER, owner.label()));
        }
        let search =
            Search::run(&session, &labels, &far, |_| true).await.context(format!("provider {name}"))?;
        let looked = far.iter().cloned().collect::<Vec<_>>().join(", ");
        ensure!(
            search.listed,
            "the credentials for {name} may list nothing in {looked}; name the namespace of its copies with --provider-namespace"
        );
        if search.narrow {
            output::note(format!(
                "On {name}, only {looked} could be searched. --provider-namespace adds others."
            ));
        }
        complete &= keep(&name, &session, search, &|origin| origin.is_none());
        ids.push(identity.id);
    }
    let is_claimable = |served: &Served| served.kind.is("", "Secret") || served.kind.is("", "ConfigMap");
    let imports = Search::run(&cluster.session, &[released], &near, is_claimable).await?;
    let every_provider = args.choice.kubeconfig_secret.is_empty();
    complete &= keep("", &cluster.session, imports, &|origin| {
        origin.is_some_and(|id| every_provider || ids.contains(&id))
    });
    Ok((copies, complete))
}

/// The providers to look on, by name. One that cannot be reached is a warning, and unsets `complete`.
async fn connect(
    args: &Args,
    cluster: &Cluster,
    binding: Option<&Binding>,
    complete: &mut bool,
) -> Result<Vec<(String, Connection)>> {
    let connector = Connector::new(cluster.session.clone(), &cluster.namespace, args.trust.allowances());
    let mut attempts = Vec::new();
    for name in &args.choice.kubeconfig_secret {
        let secret = KubeconfigSecretRef { name: name.clone(), ..KubeconfigSecretRef::default() };
        attempts.push((name.clone(), connector.connect(&secret, None).await));
    }
    if attempts.is_empty() {
        let Some(binding) = binding else {
            bail!(
                "there is no Binding {}; if it has been deleted, name its provider's Secret with --kubeconfig-secret",
                cluster.place(&args.name)
            );
        };
        attempts = Box::pin(args.trust.inspector(cluster, binding).providers()).await?;
        output::note("A provider that has left the Binding is searched only with --kubeconfig-secret.");
    }
    let mut connected: Vec<(String, Connection)> = Vec::new();
    for (name, attempt) in attempts {
        match attempt {
            Ok(again) if connected.iter().any(|(_, first)| first.identity.id == again.identity.id) => {}
            Ok(connection) => connected.push((name, connection)),
            Err(problem) => {
                output::warn(format!("provider {name}: {problem}"));
                *complete = false;
            }
        }
    }
    Ok(connected)
}

impl Found {
    fn is_called(&self, name: &str) -> bool {
        is_called(&self.served.kind, &self.served.aliases, &self.meta.place(), name)
    }

    fn entry(&self) -> Entry {
        let (provider, Place { namespace, name }) = (self.provider.clone(), self.meta.place());
        let side = if provider.is_empty() { "consumer" } else { "provider" };
        Entry { action: "delete", provider, side, resource: self.served.kind.resource(), namespace, name }
    }

    fn removal(&self, state: &Meta, named: bool, evidence: Option<&Evidence>) -> Removal {
        // Nothing says why a copy that still has its owner's label was left behind.
        let orphaned = state.annotation(markers::ORPHANED).or(state.label(markers::OWNER)).is_some();
        let annotations =
            [(orphaned || self.serves_orphan).then_some(DeletionPolicy::Orphan), state.deletion_policy()];
        let case = Case::of(state, Cause::Requested { named }, DeletionPolicy::default());
        decide(&Case { annotations, holds: self.served.kind.holds(), ..case }, evidence)
    }

    /// Deletes the copy if it is still the one that was listed, and has found no owner since.
    async fn delete(&self, named: bool) -> Result<bool> {
        let (kind, place) = (&self.served.kind, self.meta.place());
        for _ in 0..ATTEMPTS {
            let Some(live) = self.session.get_meta(kind, &place).await? else { return Ok(false) };
            let same = live.uid == self.meta.uid
                && [markers::OWNER, markers::RELEASED_BY]
                    .iter()
                    .all(|it| live.label(it) == self.meta.label(it));
            let Removal::Delete(deletion) =
                self.removal(&live, named, Some(if same { &Evidence::Clear } else { &Evidence::InUse }))
            else {
                output::note(format!("{} {place} has changed, and was left alone.", kind.resource()));
                return Ok(false);
            };
            match self.session.delete(kind, &place, &deletion).await {
                Err(error) if error.is_conflict() => {}
                reply => return Ok(reply.map(|_| true)?),
            }
        }
        bail!("something keeps changing {} {place}; stop it, and run this again", kind.resource())
    }
}
