use std::fmt;

use bindery_api::{
    Reason,
    binding::{HealthCheck, IgnoreFields},
    markers::Owner,
};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::{Map, Value};

use super::Cluster;
use crate::{
    cluster::Connection,
    decide::Health,
    object::{Kind, Problem},
    source::manifests::{Given, apply_once},
};

/// All the objects that one owner wants in a cluster.
///
/// They are applied, judged and pruned as a Binding's manifests are. An object that is not this owner's is
/// never changed or deleted. A bundle remembers no Jobs, so one with a TTL that has gone is created again.
#[derive(Clone)]
pub struct Bundle {
    owner: Owner,
    kinds: Vec<Kind>,
    health_checks: Vec<HealthCheck>,
    ignore_fields: Vec<IgnoreFields>,
    /// A bundle that lacks an object must not be applied, since that object would be pruned.
    objects: Result<Vec<Map<String, Value>>, Problem>,
}

impl Bundle {
    /// An empty bundle that belongs to `owner`, an object in `cluster`.
    ///
    /// The owner is known by the cluster's ID and its own resource, namespace and name. So it keeps its
    /// objects when it is restored from a backup, and it does not have to exist.
    pub fn new<K: Resource<DynamicType = ()> + 'static>(cluster: &Cluster, owner: &K) -> Self {
        let owner = Owner {
            consumer: cluster.id().to_owned(),
            namespace: owner.namespace().unwrap_or_default(),
            // No Binding has a colon in its name, so none can be mistaken for this owner.
            name: format!("{}:{}", Kind::of::<K>().resource(), owner.name_any()),
        };
        let (kinds, health_checks, ignore_fields) = Default::default();
        Self { owner, kinds, health_checks, ignore_fields, objects: Ok(Vec::new()) }
    }

    /// Adds objects of one kind. One without a namespace goes to the owner's, else to `default`.
    ///
    /// Only the kinds that are added are pruned, so add a kind that is no longer wanted with no objects.
    pub fn with<K: Resource<DynamicType = ()> + Serialize + 'static>(
        mut self,
        objects: impl IntoIterator<Item = K>,
    ) -> Self {
        let kind = Kind::of::<K>();
        self.objects = self.objects.and_then(|mut all| {
            for object in objects {
                let Ok(Value::Object(fields)) = serde_json::to_value(&object) else {
                    let message =
                        format!("{} {} is no JSON object; check its Serialize", kind.name, object.name_any());
                    return Err(Problem::new(Reason::InvalidManifest, message));
                };
                all.push(fields);
            }
            Ok(all)
        });
        if !self.kinds.contains(&kind) {
            self.kinds.push(kind);
        }
        self
    }

    /// Says what ready means for one resource, as an entry of a Binding's `healthChecks` does.
    pub fn health_check(mut self, check: HealthCheck) -> Self {
        self.health_checks.push(check);
        self
    }

    /// Leaves some fields to others once their object exists, as an entry of a Binding's `ignoreFields` does.
    pub fn ignore_fields(mut self, fields: IgnoreFields) -> Self {
        self.ignore_fields.push(fields);
        self
    }

    /// Applies the objects and, if all were applied, deletes the owner's other objects of these kinds, in all
    /// namespaces.
    ///
    /// Returns the worst health among them, without waiting for a better one. An object that fails does not
    /// stop the others: the problem has the first one's reason and all their messages, cut to 900 bytes.
    /// Wanting the name of another owner's object is a `Conflict`. What [`Self::remove`] would only release is
    /// not deleted here either.
    pub async fn apply(&self, cluster: Cluster) -> Result<Health, Problem> {
        self.deliver(cluster, self.objects.clone()?).await
    }

    /// Deletes all of the owner's objects of these kinds. While one is still going, the problem's reason
    /// is `Progressing`.
    ///
    /// An object annotated `bindery.dev/deletion-policy: Orphan` only loses its owner. So do volumes,
    /// Namespaces and CRDs, unless that annotation says `Delete`.
    pub async fn remove(&self, cluster: Cluster) -> Result<(), Problem> {
        match self.deliver(cluster, Vec::new()).await? {
            Health::Ready => Ok(()),
            Health::Progressing(why) | Health::Failed(why) => Err(Problem::new(Reason::Progressing, &*why)),
        }
    }

    async fn deliver(&self, cluster: Cluster, objects: Vec<Map<String, Value>>) -> Result<Health, Problem> {
        let (owner, kinds) = (self.owner.clone(), self.kinds.clone());
        let (health_checks, ignore_fields) = (self.health_checks.clone(), self.ignore_fields.clone());
        let namespace = if owner.namespace.is_empty() { "default".into() } else { owner.namespace.clone() };
        let connection = Connection { session: cluster.session, identity: cluster.identity };
        Box::pin(apply_once(
            connection,
            Given { owner, namespace, kinds, objects, health_checks, ignore_fields },
        ))
        .await
    }
}

/// Without the objects, which may be Secrets.
impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { owner, kinds, .. } = self;
        f.debug_struct("Bundle").field("owner", owner).field("kinds", kinds).finish_non_exhaustive()
    }
}
