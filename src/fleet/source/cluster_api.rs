//! The Cluster objects of Cluster API, as v1beta1 or v1beta2.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bindery_api::{
    fleet::{FleetMembershipSpec, ISSUED_FOR},
    markers::short_hash,
};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::{Absence, Access, Member, Readiness, Source, Survey};
use crate::{
    cluster::{ListQuery, discovery},
    fleet::{Fleet, held::Held, watches::Watches},
    object::{Crd, Kind, Meta, Object, Result, Version, problem, tidy},
};

const NAME: &str = "clusterAPI";
const GROUP: &str = "cluster.x-k8s.io";
const CRD: &str = "clusters.cluster.x-k8s.io";
/// A cluster's own Secret is named after it, with this at the end.
const SUFFIX: &str = "-kubeconfig";
const KEY: &str = "value";

pub struct ClusterApi<'a> {
    fleet: Fleet<'a>,
    /// The version of each cluster's own Secret, once a survey has succeeded.
    secrets: Option<BTreeMap<String, Version>>,
}

impl<'a> ClusterApi<'a> {
    pub fn new(fleet: Fleet<'a>) -> Self {
        Self { fleet, secrets: None }
    }

    async fn read(&mut self, watches: &mut Watches) -> Result<Vec<Member>> {
        let Fleet { home, namespace, name: fleet, .. } = self.fleet;
        watches.add(&Kind::of::<Crd>(), "", |name| name == CRD).await;
        let served = discovery::find(home, GROUP, |kind| kind.name == "Cluster").await?.ok_or_else(|| {
            problem!(ResourceNotFound, "this cluster does not serve {CRD}; install Cluster API")
        })?;
        watches.add(&served.kind, namespace, |_| true).await;
        watches.add(&Kind::of::<Secret>(), namespace, |name| name.ends_with(SUFFIX)).await;

        let mut members = Vec::new();
        let mut clusters = home.list(&ListQuery::new(&served.kind, namespace)).await?;
        while let Some(cluster) = clusters.next::<Object>().await? {
            members.push(member(fleet, &cluster));
        }
        // Metadata shows which kubeconfigs have changed, without a request for each or a sight of any CA's key.
        let secrets =
            home.find(&ListQuery::of::<Secret>(namespace), |secret| secret.name.ends_with(SUFFIX)).await?;
        self.secrets = Some(secrets.iter().map(|secret| (secret.name.clone(), secret.version())).collect());
        Ok(members)
    }
}

#[async_trait]
impl Source for ClusterApi<'_> {
    fn name(&self) -> &'static str {
        NAME
    }

    async fn survey(&mut self, _held: &Held, watches: &mut Watches) -> Survey {
        match self.read(watches).await {
            Ok(members) => Survey { members, ..Survey::default() },
            Err(problem) => Survey { problem: Some(problem), ..Survey::default() },
        }
    }

    fn absence(&self, _member: &FleetMembershipSpec) -> Absence {
        if self.secrets.is_some() { Absence::Missing } else { Absence::Unknown }
    }

    async fn access(&self, member: &FleetMembershipSpec, held: Option<&Secret>) -> Result<Access> {
        let place = self.fleet.place(&format!("{}{SUFFIX}", member.name));
        let absent =
            || problem!(SecretNotFound, "Secret {place} does not exist; Cluster API should create it");
        let version =
            self.secrets.as_ref().and_then(|secrets| secrets.get(&place.name)).ok_or_else(absent)?;
        if let Some(held) = held.and_then(Access::held_in)
            && held == copy_of(version, held.kubeconfig.clone())
        {
            return Ok(held);
        }
        let secret = self.fleet.home.read::<Secret>(&place).await?.ok_or_else(absent)?;
        let kubeconfig = secret.data.as_ref().and_then(|data| data.get(KEY)).ok_or_else(|| {
            problem!(InvalidKubeconfig, "Secret {place} has no key {KEY}; put the kubeconfig there")
        })?;
        Ok(copy_of(&Meta::from(&secret.metadata).version(), kubeconfig.0.clone()))
    }
}

/// The digest covers the content too, so that an edit of the copy is noticed.
fn copy_of(original: &Version, kubeconfig: Vec<u8>) -> Access {
    let origin = format!("{}/{}/{}", original.uid, original.resource_version, short_hash(&kubeconfig, 64));
    Access { kubeconfig, notes: [(ISSUED_FOR.to_owned(), short_hash(origin, 32))].into() }
}

fn member(fleet: &str, cluster: &Object) -> Member {
    let Object { metadata, .. } = cluster;
    let status = cluster.status().unwrap_or(&Value::Null);
    let readiness = if metadata.deleting() {
        Readiness::Withdrawn(problem!(Failed, "the Cluster is being deleted"))
    } else if is_initialized(status) {
        Readiness::Usable
    } else {
        Readiness::Waiting(problem!(Progressing, "the control plane is not initialized yet"))
    };
    let spec = FleetMembershipSpec {
        fleet: fleet.to_owned(),
        source: NAME.to_owned(),
        name: metadata.name.clone(),
        description: tidy(metadata.annotation("kubernetes.io/description").unwrap_or_default(), 1024),
        labels: metadata.labels.clone(),
        state: tidy(status.get("phase").and_then(Value::as_str).unwrap_or("Pending"), 64),
        gcp: None,
    };
    Member { key: metadata.name.clone(), spec, readiness }
}

/// Whether the control plane has ever come up. Its present health is for Bindings to find out.
fn is_initialized(status: &Value) -> bool {
    let set = |path: &str| status.pointer(path).and_then(Value::as_bool) == Some(true);
    let says_so = |condition: &Value| {
        let text = |field: &str| condition.get(field).and_then(Value::as_str);
        text("type") == Some("ControlPlaneInitialized") && text("status") == Some("True")
    };
    set("/initialization/controlPlaneInitialized")
        || set("/controlPlaneReady")
        || status.get("conditions").and_then(Value::as_array).is_some_and(|all| all.iter().any(says_so))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_versions_say_when_the_control_plane_is_initialized() {
        for (status, initialized) in [
            (json!(null), false),
            (json!({"phase": "Provisioned", "infrastructureReady": true}), false),
            (json!({"initialization": {"controlPlaneInitialized": false}}), false),
            (json!({"conditions": [7, {"type": "ControlPlaneInitialized", "status": "False"}]}), false),
            (json!({"controlPlaneReady": true}), true),
            (json!({"initialization": {"controlPlaneInitialized": true}}), true),
            (json!({"conditions": [{"type": "ControlPlaneInitialized", "status": "True"}]}), true),
        ] {
            assert_eq!(is_initialized(&status), initialized, "{status}");
        }
    }
}
