//! One sweep of given objects on a given connection: a link, for the library.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use bindery_api::{
    Reason,
    binding::{ConflictPolicy, DeletionPolicy, Mapping},
    markers::Owner,
    status::{Flow, InventoryEntry},
};
use serde_json::{Map, Value};

use super::{
    Manifests,
    load::{Manifest, ManifestSet, Memory, Patience, Supply},
};
use crate::{
    cluster::Connection,
    decide::Health,
    link::{Config, Dialer, Group, Links, Live, Places, ProviderState, Report, Spec},
    object::{Kind, Problem},
};

pub struct Given {
    pub owner: Owner,
    /// For objects that name none.
    pub namespace: String,
    /// Every kind that the owner may ever have written. These stand in for an inventory.
    pub kinds: Vec<Kind>,
    pub objects: Vec<Map<String, Value>>,
}

pub struct Applied {
    pub problems: Vec<Problem>,
    /// The worst, naming its object.
    pub health: Health,
}

#[async_trait]
impl Dialer for Connection {
    async fn dial(&self, _: &ProviderState) -> Result<Connection, Problem> {
        Ok(self.clone())
    }
}

/// Applies the objects, and prunes the owner's others.
pub async fn apply_once(connection: Connection, given: Given) -> Applied {
    let mut set = ManifestSet::default();
    for (index, object) in given.objects.into_iter().enumerate() {
        let manifest = Manifest::new(object, format!("object {}", index + 1), &given.namespace, false);
        let fault = if manifest.name.is_empty() {
            "it has no name; give it one"
        } else if !given.kinds.iter().any(|kind| kind.is(&manifest.group, &manifest.kind)) {
            "it is not of the kind that it was added as, and could never be pruned; check that its Serialize writes apiVersion and kind"
        } else {
            set.add(manifest);
            continue;
        };
        let problem = Problem::new(
            Reason::InvalidManifest,
            format!("{} ({}): {fault}", manifest.origin, manifest.kind),
        );
        return Applied { health: Health::Failed(problem.to_string().into()), problems: vec![problem] };
    }
    let supply = Supply::Given(Arc::new(set));
    let source = Manifests {
        supply,
        memory: Memory::new(Patience::Applied),
        health_checks: Vec::new(),
        neighbours: None,
    };
    let everywhere = |kind: &Kind| InventoryEntry {
        namespaces: [String::new()].into(),
        ..kind.inventory_entry(Flow::Manifest)
    };
    let inventory: Vec<_> = given.kinds.iter().map(everywhere).collect();
    let provider = ProviderState { allowed: Arc::new(Places::of(&inventory)), ..ProviderState::default() };
    let config = Config {
        label: given.owner.label(),
        owner: given.owner,
        binding: None,
        deletion_policy: DeletionPolicy::default(),
        conflict_policy: ConflictPolicy::Fail,
        mapping: Mapping::default(),
        off_limits: None,
        // Given objects need nothing of a consumer.
        home: connection.session.clone(),
        account: connection.session.clone(),
        dialer: Arc::new(connection),
        writer: Arc::new(Live),
        group: Group::new(inventory, BTreeSet::new(), None),
        closing: BTreeSet::new(),
        unbinding: false,
        triggers: None,
    };
    let mut links = Links::new(Spec { config: Arc::new(config), sources: vec![Arc::new(source)] });
    links.arrange(vec![provider], &[], |_| 0).await;
    links.sweep_once().await;
    outcome(&links.reports())
}

fn outcome(reports: &[Report]) -> Applied {
    let (mut problems, mut failed, mut progressing) = (Vec::new(), None, None);
    for Report { type_problems, counts, .. } in reports {
        problems.extend(type_problems.iter().map(|type_problem| type_problem.problem.clone()));
        problems.extend(
            counts
                .problems
                .iter()
                .chain(&counts.waiting)
                .chain(&counts.first_pending)
                .map(|(key, problem)| problem.clone().about(key)),
        );
        failed = failed.or(counts.failed.as_ref().map(|(key, why)| format!("{key}: {why}")));
        progressing = progressing.or(counts.progressing.as_ref().map(|(key, why)| format!("{key}: {why}")));
    }
    let progressing = progressing.or_else(|| problems.first().map(|problem| problem.message.clone()));
    problems.retain(|problem| problem.reason != Reason::Progressing);
    Applied {
        problems,
        health: match (failed, progressing) {
            (Some(why), _) => Health::Failed(why.into()),
            (None, Some(why)) => Health::Progressing(why.into()),
            (None, None) => Health::Ready,
        },
    }
}
