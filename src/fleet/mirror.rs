//! Reads and writes memberships and their Secrets. Every write is conditional on what was read.

use std::collections::BTreeMap;

use bindery_api::{
    FleetMembership, FleetSync, Reason,
    fleet::{FleetMembershipStatus, KUBECONFIG_KEY, MEMBER},
    markers::{DIGEST, short_hash},
};
use futures::{StreamExt, stream};
use k8s_openapi::{
    ByteString,
    api::core::v1::Secret,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    Fleet,
    held::{Held, is_ours},
    names,
    plan::{Plan, Wanted},
    source::{Access, Readiness, Source},
    status,
};
use crate::{
    cluster::kubeconfig,
    object::{Kind, Meta, Object, Problem, Result, Version},
};

/// How many members are written at a time.
const PARALLEL: usize = 8;

#[derive(Default)]
pub struct Counts {
    pub members: usize,
    pub usable: usize,
    /// The first write that failed.
    pub problem: Option<Problem>,
}

/// Members fail alone.
pub async fn execute(fleet: Fleet<'_>, source: &dyn Source, held: &Held, plan: &Plan) -> Counts {
    let mirror = Mirror { fleet, source, held };
    let writes: Vec<_> = plan.wanted.iter().map(|(name, wanted)| mirror.keep(name, wanted)).collect();
    let mut counts = Counts::default();
    for outcome in stream::iter(writes).buffered(PARALLEL).collect::<Vec<_>>().await {
        counts.members += usize::from(!matches!(outcome, Err((_, false))));
        counts.usable += usize::from(outcome == Ok(true));
        counts.problem = counts.problem.or(outcome.err().map(|(problem, _)| problem));
    }
    let removed = remove_each(fleet, held, plan.unwanted.iter().collect()).await;
    Counts { problem: counts.problem.or(removed.err()), ..counts }
}

pub async fn remove_all(fleet: Fleet<'_>, held: &Held) -> Result<()> {
    let bereft = held.secrets.keys().filter(|name| !held.memberships.contains_key(*name));
    let names = held.memberships.keys().chain(bereft).collect();
    remove_each(fleet, held, names).await
}

async fn remove_each(fleet: Fleet<'_>, held: &Held, names: Vec<&String>) -> Result<()> {
    let removals: Vec<_> = names.into_iter().map(|name| remove(fleet, held, name)).collect();
    let outcomes: Vec<_> = stream::iter(removals).buffered(PARALLEL).collect().await;
    outcomes.into_iter().collect()
}

/// The Secret goes first, so that a crash leaves the membership, which says what is left to do.
async fn remove(fleet: Fleet<'_>, held: &Held, name: &str) -> Result<()> {
    if let Some(secret) = held.secrets.get(name) {
        delete(fleet, &Kind::of::<Secret>(), &secret.metadata).await?;
    }
    if let Some(membership) = held.memberships.get(name) {
        delete(fleet, &Kind::of::<FleetMembership>(), &membership.metadata).await?;
    }
    Ok(())
}

async fn delete(fleet: Fleet<'_>, kind: &Kind, object: &ObjectMeta) -> Result<()> {
    // A Binding holds a deleted Secret for a while, and then lets it go by itself.
    if object.deletion_timestamp.is_none() {
        let object = Meta::from(object);
        fleet.home.delete_own(kind, &object.place(), Some(&object.version())).await?;
        tracing::info!(fleet = %fleet.place(fleet.name), "deleted {} {}", kind.name, object.name);
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Mirror<'a> {
    fleet: Fleet<'a>,
    source: &'a dyn Source,
    held: &'a Held,
}

impl Mirror<'_> {
    /// Brings one member up to date, and says whether it is usable; or, with a failure, whether it has a membership.
    async fn keep(self, name: &str, wanted: &Wanted) -> Result<bool, (Problem, bool)> {
        let Self { fleet, held, .. } = self;
        let membership = self.write_membership(name, wanted).await;
        let membership = membership.map_err(|problem| (problem, held.memberships.contains_key(name)))?;
        if membership.metadata.deletion_timestamp.is_some() {
            // A Secret made now would be collected with it. Both come back once it is gone.
            return Ok(false);
        }
        let secret = match (&wanted.readiness, held.secrets.get(name)) {
            (Some(Readiness::Withdrawn(_)), Some(secret)) => {
                delete(fleet, &Kind::of::<Secret>(), &secret.metadata).await
            }
            (Some(Readiness::Usable), secret) | (_, secret @ Some(_)) => {
                self.write_secret(&membership, secret).await
            }
            (_, None) => Ok(()),
        };

        let failed = |problem| (problem, true);
        let before = membership.status.clone().unwrap_or_default();
        let conditions = match (&wanted.readiness, &secret) {
            (_, Err(raced)) if raced.reason == Reason::Progressing => before.conditions.clone(),
            (None, _) => before.conditions.clone(),
            (Some(Readiness::Usable), Ok(())) => {
                vec![status::ready(&before.conditions, Ok("Its Secret is up to date"))]
            }
            (Some(Readiness::Usable), Err(problem))
            | (Some(Readiness::Waiting(problem) | Readiness::Withdrawn(problem)), _) => {
                vec![status::ready(&before.conditions, Err(problem))]
            }
        };
        let usable = conditions.iter().any(|ready| ready.status == "True");
        let after = FleetMembershipStatus { conditions, missing_since: wanted.missing_since.map(Time) };
        if after != before {
            let meta = Meta::from(&membership.metadata);
            let written =
                fleet.home.replace_status::<Object>(&Kind::of::<FleetMembership>(), &meta, &after).await;
            written.map_err(|error| failed(error.into()))?;
        }
        match secret {
            Err(problem) if !concerns_only_the_member(problem.reason) => Err(failed(problem)),
            _ => Ok(usable),
        }
    }

    async fn write_membership(self, name: &str, wanted: &Wanted) -> Result<FleetMembership> {
        let Self { fleet, held, .. } = self;
        let kind = Kind::of::<FleetMembership>();
        let actual = find(fleet, held.memberships.get(name), name).await?;
        let owner = owner(&Kind::of::<FleetSync>(), &fleet.object.metadata);
        let mut desired = FleetMembership::new(name, wanted.spec.clone());
        desired.metadata = metadata(fleet, &desired, owner, actual.as_ref().map(|actual| &actual.metadata));
        let is_current =
            |it: &FleetMembership| it.spec == desired.spec && includes(&it.metadata, &desired.metadata);
        match actual {
            Some(actual) if is_current(&actual) => Ok(actual),
            _ => Ok(fleet.home.apply(&kind, &fleet.place(name), &json!(desired)).await?),
        }
    }

    async fn write_secret(self, membership: &FleetMembership, listed: Option<&Secret>) -> Result<()> {
        let Self { fleet, source, .. } = self;
        let (kind, name) = (Kind::of::<Secret>(), membership.name_any());
        let actual = find(fleet, listed, &name).await?;
        let held = actual.as_ref().and_then(Access::held_in);
        let fresh = source.access(&membership.spec, actual.as_ref()).await;
        // When the source has no kubeconfig to give, the last one stays, and the labels still follow.
        if let Some(access) = fresh.as_ref().ok().or(held.as_ref()) {
            let actual = actual.as_ref().map(|actual| &actual.metadata);
            let owner = owner(&Kind::of::<FleetMembership>(), &membership.metadata);
            let mut desired =
                Secret { metadata: metadata(fleet, membership, owner, actual), ..Secret::default() };
            desired.annotations_mut().extend(access.notes.clone());
            if held.as_ref() != Some(access)
                || !actual.is_some_and(|actual| includes(actual, &desired.metadata))
            {
                desired.data =
                    Some([(KUBECONFIG_KEY.to_owned(), ByteString(access.kubeconfig.clone()))].into());
                fleet.home.apply::<Object>(&kind, &fleet.place(&name), &json!(desired)).await?;
            }
        }
        // Bindings decide for themselves. This only says early, and in one place, what they would say.
        let allowances = fleet.settings.allowances.for_namespace(fleet.namespace, &fleet.settings.namespace);
        kubeconfig::vet(&fresh?.kubeconfig, None, &allowances).map(drop)
    }
}

/// A cluster without a good kubeconfig is mirrored faithfully, and no retry would help it.
fn concerns_only_the_member(reason: Reason) -> bool {
    matches!(reason, Reason::SecretNotFound | Reason::InvalidKubeconfig | Reason::UnsafeKubeconfig)
}

/// Where the list showed nothing of ours, the name is free, or taken, or our label was removed.
async fn find<K>(fleet: Fleet<'_>, listed: Option<&K>, name: &str) -> Result<Option<K>>
where
    K: Resource<DynamicType = (), Scope: 'static> + Clone + DeserializeOwned,
{
    let (place, kind, owner) = (fleet.place(name), K::kind(&()), fleet.name);
    let found = if listed.is_some() { listed.cloned() } else { fleet.home.read::<K>(&place).await? };
    if found.as_ref().is_some_and(|object| !is_ours(fleet, object.meta())) {
        let message = format!("{kind} {place} exists and does not belong to FleetSync {owner}; delete it");
        return Err(Problem::new(Reason::Conflict, message));
    }
    Ok(found)
}

fn owner(kind: &Kind, object: &ObjectMeta) -> OwnerReference {
    OwnerReference {
        api_version: kind.api_version(),
        kind: kind.name.clone(),
        name: object.name.clone().unwrap_or_default(),
        uid: object.uid.clone().unwrap_or_default(),
        // Not a controller reference: after a restore, a second one beside the stale one would be refused.
        ..OwnerReference::default()
    }
}

/// The metadata of an apply that fails unless the object is still as `actual`, or still absent.
fn metadata(
    fleet: Fleet<'_>,
    member: &FleetMembership,
    owner: OwnerReference,
    actual: Option<&ObjectMeta>,
) -> ObjectMeta {
    let (name, labels) = (member.name_any(), names::labels(&member.spec));
    // Others may add labels, so only a digest shows that one of ours has to go.
    let digest = short_hash(json!(labels).to_string(), 16);
    let annotations = [(MEMBER.to_owned(), format!("{}/{name}", fleet.name)), (DIGEST.to_owned(), digest)];
    let version = actual.and_then(|actual| actual.resource_version.clone());
    ObjectMeta {
        namespace: Some(fleet.namespace.to_owned()),
        name: Some(name),
        labels: Some(labels),
        annotations: Some(annotations.into()),
        owner_references: Some(vec![owner]),
        uid: actual.and_then(|actual| actual.uid.clone()),
        resource_version: version.or(Some(Version::ONLY_IF_ABSENT.to_owned())),
        ..ObjectMeta::default()
    }
}

fn includes(actual: &ObjectMeta, desired: &ObjectMeta) -> bool {
    let has = |actual: Option<&BTreeMap<String, String>>, desired: Option<&BTreeMap<String, String>>| {
        let mut desired = desired.into_iter().flatten();
        desired.all(|(key, value)| actual.and_then(|actual| actual.get(key)) == Some(value))
    };
    let owned_by =
        |owner: &OwnerReference| actual.owner_references.iter().flatten().any(|other| other.uid == owner.uid);
    has(actual.labels.as_ref(), desired.labels.as_ref())
        && has(actual.annotations.as_ref(), desired.annotations.as_ref())
        && desired.owner_references.iter().flatten().all(owned_by)
}
