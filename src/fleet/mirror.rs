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
    object::{Kind, Meta, Object, Problem, Version},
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
    let writes: Vec<_> =
        plan.wanted.iter().map(|(name, wanted)| keep(fleet, source, held, name, wanted)).collect();
    let kept: Vec<_> = stream::iter(writes).buffered(PARALLEL).collect().await;
    let mut counts = Counts::default();
    let mut problems = Vec::new();
    for (name, outcome) in plan.wanted.keys().zip(kept) {
        match outcome {
            Ok(usable) => {
                counts.members += 1;
                counts.usable += usize::from(usable);
            }
            Err(Failure { problem, has_membership }) => {
                counts.members += usize::from(has_membership || held.memberships.contains_key(name));
                problems.push(problem);
            }
        }
    }
    problems.extend(remove_each(fleet, held, plan.unwanted.iter().collect()).await.err());
    counts.problem = problems.into_iter().next();
    counts
}

pub async fn remove_all(fleet: Fleet<'_>, held: &Held) -> Result<(), Problem> {
    let bereft = held.secrets.keys().filter(|name| !held.memberships.contains_key(*name));
    let names = held.memberships.keys().chain(bereft).collect();
    remove_each(fleet, held, names).await
}

async fn remove_each(fleet: Fleet<'_>, held: &Held, names: Vec<&String>) -> Result<(), Problem> {
    let removals: Vec<_> = names.into_iter().map(|name| remove(fleet, held, name)).collect();
    let outcomes: Vec<_> = stream::iter(removals).buffered(PARALLEL).collect().await;
    outcomes.into_iter().collect()
}

/// The Secret goes first, so that a crash leaves the membership, which says what is left to do.
async fn remove(fleet: Fleet<'_>, held: &Held, name: &str) -> Result<(), Problem> {
    if let Some(secret) = held.secrets.get(name) {
        delete(fleet, &Kind::of::<Secret>(), &secret.metadata).await?;
    }
    if let Some(membership) = held.memberships.get(name) {
        delete(fleet, &Kind::of::<FleetMembership>(), &membership.metadata).await?;
    }
    Ok(())
}

async fn delete(fleet: Fleet<'_>, kind: &Kind, object: &ObjectMeta) -> Result<(), Problem> {
    // A Binding holds a deleted Secret for a while, and then lets it go by itself.
    if object.deletion_timestamp.is_none() {
        let object = Meta::from(object);
        fleet.home.delete_own(kind, &object.place(), Some(&object.version())).await?;
        tracing::info!(fleet = %fleet.place(fleet.name), "deleted {} {}", kind.name, object.name);
    }
    Ok(())
}

struct Failure {
    problem: Problem,
    has_membership: bool,
}

/// Brings one member up to date, and says whether it is usable.
async fn keep(
    fleet: Fleet<'_>,
    source: &dyn Source,
    held: &Held,
    name: &str,
    wanted: &Wanted,
) -> Result<bool, Failure> {
    let membership = write_membership(fleet, held, name, wanted).await;
    let membership = membership.map_err(|problem| Failure { problem, has_membership: false })?;
    if membership.metadata.deletion_timestamp.is_some() {
        // A Secret made now would be collected with it. Both come back once it is gone.
        return Ok(false);
    }
    let secret = match (&wanted.readiness, held.secrets.get(name)) {
        (Some(Readiness::Withdrawn(_)), Some(secret)) => {
            delete(fleet, &Kind::of::<Secret>(), &secret.metadata).await
        }
        (Some(Readiness::Usable), secret) | (_, secret @ Some(_)) => {
            write_secret(fleet, source, &membership, secret).await
        }
        (_, None) => Ok(()),
    };

    let failed = |problem| Failure { problem, has_membership: true };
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
        fleet
            .home
            .replace_status::<Object>(
                &Kind::of::<FleetMembership>(),
                &Meta::from(&membership.metadata),
                &after,
            )
            .await
            .map_err(|error| failed(error.into()))?;
    }
    match secret {
        Err(problem) if !concerns_only_the_member(problem.reason) => Err(failed(problem)),
        _ => Ok(usable),
    }
}

/// A cluster without a good kubeconfig is mirrored faithfully, and no retry would help it.
fn concerns_only_the_member(reason: Reason) -> bool {
    matches!(reason, Reason::SecretNotFound | Reason::InvalidKubeconfig | Reason::UnsafeKubeconfig)
}

async fn write_membership(
    fleet: Fleet<'_>,
    held: &Held,
    name: &str,
    wanted: &Wanted,
) -> Result<FleetMembership, Problem> {
    let kind = Kind::of::<FleetMembership>();
    let actual = match held.memberships.get(name) {
        Some(membership) => Some(membership.clone()),
        None => unlisted::<FleetMembership>(fleet, &kind, name).await?,
    };
    let owner = owner(&Kind::of::<FleetSync>(), &fleet.object.metadata);
    let mut desired = FleetMembership::new(name, wanted.spec.clone());
    desired.metadata = metadata(fleet, name, &desired, owner, actual.as_ref().map(|actual| &actual.metadata));
    match actual {
        Some(actual) if actual.spec == desired.spec && includes(&actual.metadata, &desired.metadata) => {
            Ok(actual)
        }
        _ => Ok(fleet.home.apply(&kind, &fleet.place(name), &desired).await?),
    }
}

async fn write_secret(
    fleet: Fleet<'_>,
    source: &dyn Source,
    membership: &FleetMembership,
    listed: Option<&Secret>,
) -> Result<(), Problem> {
    let (kind, name) = (Kind::of::<Secret>(), membership.name_any());
    let actual = match listed {
        Some(secret) => Some(secret.clone()),
        None => unlisted::<Secret>(fleet, &kind, &name).await?,
    };
    let held = actual.as_ref().and_then(Access::held_in);
    let fresh = source.access(&membership.spec, actual.as_ref()).await;
    // When the source has no kubeconfig to give, the last one stays, and the labels still follow.
    if let Some(access) = fresh.as_ref().ok().or(held.as_ref()) {
        let actual = actual.as_ref().map(|actual| &actual.metadata);
        let owner = owner(&Kind::of::<FleetMembership>(), &membership.metadata);
        let mut desired =
            Secret { metadata: metadata(fleet, &name, membership, owner, actual), ..Secret::default() };
        desired.annotations_mut().extend(access.notes.clone());
        if held.as_ref() != Some(access) || !actual.is_some_and(|actual| includes(actual, &desired.metadata))
        {
            desired.data = Some([(KUBECONFIG_KEY.to_owned(), ByteString(access.kubeconfig.clone()))].into());
            fleet.home.apply::<Object>(&kind, &fleet.place(&name), &desired).await?;
        }
    }
    // Bindings decide for themselves. This only says early, and in one place, what they would say.
    let allowances = fleet.settings.allowances.for_namespace(fleet.namespace, &fleet.settings.namespace);
    kubeconfig::vet(&fresh?.kubeconfig, None, &allowances).map(drop)
}

/// Looks where the list showed nothing of ours: the name is free, or taken, or our label was removed.
async fn unlisted<K: Resource + DeserializeOwned>(
    fleet: Fleet<'_>,
    kind: &Kind,
    name: &str,
) -> Result<Option<K>, Problem> {
    let place = fleet.place(name);
    match fleet.home.get::<K>(kind, &place).await? {
        Some(object) if !is_ours(fleet, object.meta()) => Err(Problem::new(
            Reason::Conflict,
            format!(
                "{} {place} exists and does not belong to FleetSync {}; delete it",
                kind.name, fleet.name
            ),
        )),
        object => Ok(object),
    }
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
    name: &str,
    member: &FleetMembership,
    owner: OwnerReference,
    actual: Option<&ObjectMeta>,
) -> ObjectMeta {
    let labels = names::labels(&member.spec);
    // Others may add labels, so only a digest shows that one of ours has to go.
    let digest = short_hash(json!(labels).to_string(), 16);
    ObjectMeta {
        namespace: Some(fleet.namespace.to_owned()),
        name: Some(name.to_owned()),
        labels: Some(labels),
        annotations: Some(
            [(MEMBER.to_owned(), format!("{}/{name}", fleet.name)), (DIGEST.to_owned(), digest)].into(),
        ),
        owner_references: Some(vec![owner]),
        uid: actual.and_then(|actual| actual.uid.clone()),
        resource_version: actual
            .map_or(Some(Version::ONLY_IF_ABSENT.to_owned()), |actual| actual.resource_version.clone()),
        ..ObjectMeta::default()
    }
}

fn includes(actual: &ObjectMeta, desired: &ObjectMeta) -> bool {
    let has = |actual: Option<&BTreeMap<String, String>>, desired: Option<&BTreeMap<String, String>>| {
        desired
            .into_iter()
            .flatten()
            .all(|(key, value)| actual.and_then(|actual| actual.get(key)) == Some(value))
    };
    let owned_by =
        |owner: &OwnerReference| actual.owner_references.iter().flatten().any(|other| other.uid == owner.uid);
    has(actual.labels.as_ref(), desired.labels.as_ref())
        && has(actual.annotations.as_ref(), desired.annotations.as_ref())
        && desired.owner_references.iter().flatten().all(owned_by)
}
