//! What a manifest's removal depends on: the manifests that stay, and those of the Bindings next door.

use std::{collections::HashMap, sync::Arc};

use bindery_api::{
    Binding,
    markers::{Owner, RENDERED_FROM},
    status::{Flow, InventoryEntry, ProviderState as Phase, ProviderStatus},
};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::{
    inputs::{Inputs, aside},
    revision::{Recipient, Revision},
    rollback,
    set::{Manifest, ManifestSet},
    store,
    wanted::wanted,
};
use crate::{
    cluster::Marks,
    decide::{Verdict, removal::Evidence},
    link::{Pass, Subject},
    object::{Kind, Place, Problem, Result},
    source::Scope,
};

/// The first manifest that the provider does not have as it is written.
pub fn first_unapplied(pass: &Pass, set: &ManifestSet, rolls_back: bool) -> Option<String> {
    let (types, provider) = (pass.link.types(), pass.link.provider());
    let types: HashMap<_, _> = (types.iter().filter(|synced| synced.id.flow == Flow::Manifest))
        .map(|synced| ((&synced.kind.group, &synced.kind.name), synced))
        .collect();
    let mut due = set.all().filter(|it| !rolls_back || !rollback::may_leave_alone(&it.group, &it.kind));
    due.find_map(|manifest| {
        let Some(synced) = types.get(&(&manifest.group, &manifest.kind)) else {
            // A CRD that a dry run has only pretended to deliver is not served.
            let follows = pass.config.writer.is_dry_run() && set.defines(&manifest.group, &manifest.kind);
            return (!follows).then(|| format!("{} {}", manifest.kind, manifest.name));
        };
        let key = synced.id.key(manifest.place(&synced.kind));
        let Ok(mut wanted) = wanted(&synced.kind, manifest) else { return Some(key.to_string()) };
        pass.config.ignore_in(&mut wanted, &key);
        let applied = pass.link.entry(&key, |entry| {
            let landed =
                entry.copy.as_ref().is_some_and(|copy| *copy.digest == wanted.digest && !copy.deleting);
            let in_sync = match &entry.verdict {
                Verdict::Trouble(problem) => problem.of_repair,
                verdict => matches!(verdict, Verdict::Synced(_)),
            };
            in_sync && (landed || provider.earlier_run(&key.place, &wanted).is_some())
        });
        (applied != Some(true)).then(|| key.to_string())
    })
}

/// A manifest that may be this object, with a typo in its `apiVersion` or `kind`.
pub fn mistyped<'a>(pass: &Pass, set: &'a ManifestSet, kind: &Kind, name: &str) -> Option<&'a Manifest> {
    let types = pass.link.types();
    set.all().find(|manifest| {
        manifest.name == name
            && (manifest.group == kind.group || manifest.kind == kind.name)
            && !types.iter().any(|synced| {
                synced.id.flow == Flow::Manifest && synced.kind.is(&manifest.group, &manifest.kind)
            })
    })
}

/// Another Binding with this cluster, and its manifests if they can be read.
type Other = (Arc<Binding>, Option<Arc<ManifestSet>>);

/// Whether another Binding in this namespace has this manifest for this cluster, or may have. Its sources are
/// read, and not its status, which may not show an edit yet.
pub async fn claim_of_another(subject: Subject<'_>, scope: &Scope) -> Result<Option<Evidence>> {
    let Subject { pass, synced, key, since, .. } = subject;
    let others = pass.reading("manifests of others", since, read_others(pass, scope)).await;
    let others = Result::as_ref(&others).map_err(Problem::clone)?;
    let mut sets = others.iter().filter_map(|(_, set)| set.as_ref());
    if sets.any(|set| !matches!(set.find(&synced.kind, &key.place), Ok(None))) {
        return Ok(Some(Evidence::WantedByAnother));
    }
    let has_place = |entry: &InventoryEntry| {
        (entry.flow, entry.resource()) == (Flow::Manifest, synced.kind.resource())
            && (!entry.namespaced || entry.namespaces.contains(&key.place.namespace))
    };
    let mut broken = others.iter().filter(|(_, set)| set.is_none()).map(|(other, _)| other);
    // One that has yet to deliver anything here has no inventory to go by.
    let is_new = |other: &Binding| {
        let mut here =
            other.providers().iter().filter(|it| it.cluster_id.as_ref() == Some(&pass.provider_id));
        here.all(|it| it.revision.is_none())
    };
    let near = broken.find(|other| is_new(other) || other.inventory().iter().any(has_place));
    Ok(near.map(|other| {
        let name = other.name_any();
        Evidence::Premature(format!("the manifests of Binding {name}, which may want it, can be read"))
    }))
}

async fn read_others(pass: &Pass, scope: &Scope) -> Result<Vec<Other>> {
    let (config, mut others) = (&pass.config, Vec::new());
    for other in scope.neighbours.in_namespace(&config.owner.namespace) {
        let owner = Owner { name: other.name_any(), ..config.owner.clone() };
        if owner == config.owner || !may_deliver_to(&other, &pass.provider_id) {
            continue;
        }
        match Box::pin(manifests_of(&other, &owner, pass, scope)).await {
            Err(problem) if problem.may_pass() => return Err(problem),
            set => others.push((other, set.ok())),
        }
    }
    Ok(others)
}

async fn manifests_of(
    other: &Binding,
    owner: &Owner,
    pass: &Pass,
    scope: &Scope,
) -> Result<Arc<ManifestSet>> {
    let (home, spec) = (&pass.config.home, &other.spec);
    let inputs = Inputs::read(home, &owner.namespace, spec).await?;
    let stored = match other
        .status
        .as_ref()
        .and_then(|status| status.revision.as_ref())
        .filter(|_| store::is_needed(spec))
    {
        Some(revision) => store::read(home, owner, revision).await?,
        None => None,
    };
    let content = inputs.unpack(stored, &scope.artifact_hosts, spec.timeout.get()).await?;
    let (id, marks) = (pass.provider_id.clone(), pass.provider_marks.clone());
    let mut recipient = Recipient { name: pass.link.provider().name.clone(), id, marks };
    let there = other.providers().iter().find(|provider| provider.cluster_id.as_ref() == Some(&recipient.id));
    if let Some(there) = there.filter(|_| spec.manifests.iter().any(|source| source.substitute)) {
        let secret = Place::new(&owner.namespace, &there.kubeconfig_secret_ref.name);
        recipient.marks = Marks::of(home.get_meta(&Kind::of::<Secret>(), &secret).await?.unwrap_or_default());
        recipient.name.clone_from(&there.name);
    }
    let namespace = spec.mapping.map_namespace(&owner.consumer, &owner.namespace);
    aside(move || Revision::new(content, namespace)?.render(&recipient).map(Arc::new)).await
}

/// Whether the manifest of a copy is still there, and the provider's labels are not those that it was named by.
pub async fn is_relabelled(
    Subject { pass, synced, key, .. }: Subject<'_>,
    set: &ManifestSet,
) -> Result<bool> {
    if set.provider_digest.is_empty() {
        return Ok(false);
    }
    let copy = pass.provider.get_meta(&synced.kind, &key.place).await?;
    let origin = copy.as_ref().and_then(|copy| copy.annotation(RENDERED_FROM)?.split_once(' '));
    Ok(origin.is_some_and(|(name, labels)| {
        !labels.starts_with(&set.provider_digest)
            && set.all().any(|it| it.rendered_from.as_ref().is_some_and(|now| now.starts_with(name)))
    }))
}

/// A provider that has not been tried yet may turn out to be any cluster.
fn may_deliver_to(binding: &Binding, id: &str) -> bool {
    let may_be = |provider: &ProviderStatus| match &provider.cluster_id {
        Some(known) => known == id && provider.state != Some(Phase::Draining),
        None => provider.state.is_none(),
    };
    let observed = binding.observed();
    !binding.is_deleting() && observed.is_none_or(|status| status.providers.iter().any(may_be))
}
