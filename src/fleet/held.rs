//! Reading the memberships and Secrets that a FleetSync owns.

use std::collections::BTreeMap;

use bindery_api::{FleetMembership, fleet::MEMBER, markers::FLEET};
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::{Fleet, names};
use crate::{cluster::ListQuery, object::Result};

/// What a FleetSync owns, by name.
pub struct Held {
    pub memberships: BTreeMap<String, FleetMembership>,
    pub secrets: BTreeMap<String, Secret>,
}

impl Held {
    pub async fn read(fleet: Fleet<'_>) -> Result<Self> {
        Ok(Self { memberships: list(fleet).await?, secrets: list(fleet).await? })
    }
}

async fn list<K>(fleet: Fleet<'_>) -> Result<BTreeMap<String, K>>
where
    K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
{
    let labels = format!("{FLEET}={}", names::fleet_label(fleet.name));
    let objects = fleet.home.list_all::<K>(&ListQuery::of::<K>(fleet.namespace).labelled(labels)).await?;
    let ours = objects.into_iter().filter(|object| is_ours(fleet, object.meta()));
    Ok(ours.map(|object| (object.name_any(), object)).collect())
}

/// The label proves nothing: people put it on a Secret of their own, to add a cluster to a fleet's Bindings.
/// Owner references prove too little, as a restore from a backup drops them.
pub fn is_ours(fleet: Fleet<'_>, meta: &ObjectMeta) -> bool {
    let marker = meta.annotations.as_ref().and_then(|annotations| annotations.get(MEMBER));
    marker.and_then(|marker| marker.split_once('/')) == meta.name.as_deref().map(|name| (fleet.name, name))
}
