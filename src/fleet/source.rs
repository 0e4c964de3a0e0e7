//! Inventories of clusters. A new one is a file beside the others, a field in the spec and a line in [`of`].

use std::collections::BTreeMap;

use async_trait::async_trait;
use bindery_api::fleet::{FleetMembershipSpec, ISSUED_FOR, KUBECONFIG_KEY, ProjectStatus, RENEW_AT};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::ResourceExt;

use super::{Fleet, held::Held, watches::Watches};
use crate::object::{Problem, Result, problem};

mod cluster_api;
mod google;

/// One reading of one inventory. It lives for a round, and so does every credential in it.
#[async_trait]
pub trait Source: Send + Sync {
    /// Its field in the spec.
    fn name(&self) -> &'static str;

    /// Reads the inventory, and stores nothing in the cluster.
    async fn survey(&mut self, held: &Held, watches: &mut Watches) -> Survey;

    /// What it means that the survey lacks a member which an earlier one had.
    fn absence(&self, member: &FleetMembershipSpec) -> Absence;

    /// What a member's Secret should hold now. It is also asked of members that the survey lacks.
    async fn access(&self, member: &FleetMembershipSpec, held: Option<&Secret>) -> Result<Access>;
}

pub fn of(fleet: Fleet<'_>) -> Result<Box<dyn Source + '_>> {
    let spec = &fleet.object.spec;
    match (&spec.gcp, &spec.cluster_api) {
        (Some(gcp), None) => Ok(Box::new(google::Google::new(fleet, gcp))),
        (None, Some(_)) => Ok(Box::new(cluster_api::ClusterApi::new(fleet))),
        _ => Err(problem!(Rejected, "set exactly one of gcp and clusterAPI")),
    }
}

#[derive(Default)]
pub struct Survey {
    pub members: Vec<Member>,
    /// Why `members` may be incomplete.
    pub problem: Option<Problem>,
    pub projects: Vec<ProjectStatus>,
    /// When the members' credentials are due for renewal.
    pub renew_at: Option<Timestamp>,
}

pub struct Member {
    /// Unique within the source, and the same in every survey.
    pub key: String,
    pub spec: FleetMembershipSpec,
    pub readiness: Readiness,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Usable,
    /// It gets no Secret. One that it has is kept fresh.
    Waiting(Problem),
    /// The cluster is going or gone, and so is its Secret.
    Withdrawn(Problem),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// Its part of the inventory could not be read.
    Unknown,
    /// Its part was read in full.
    Missing,
    /// Its part is no longer in the spec.
    Dropped,
}

/// The content of a member's Secret.
#[derive(PartialEq, Eq)]
pub struct Access {
    pub kubeconfig: Vec<u8>,
    /// The annotations by which a source knows, in a later round, whether the kubeconfig is still good.
    pub notes: BTreeMap<String, String>,
}

impl Access {
    pub fn held_in(secret: &Secret) -> Option<Self> {
        let kubeconfig = secret.data.as_ref()?.get(KUBECONFIG_KEY)?.0.clone();
        let mut notes = secret.annotations().clone();
        notes.retain(|name, _| name == ISSUED_FOR || name == RENEW_AT);
        Some(Self { kubeconfig, notes })
    }
}
