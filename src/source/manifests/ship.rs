//! One sweep of given objects on a given connection: the engine, for the library.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use bindery_api::{
    Reason,
    binding::{DeletionPolicy, Mapping},
    markers::Owner,
    status::{Flow, InventoryEntry},
};
use serde_json::{Map, Value};

use super::{
    Manifests,
    load::{Manifest, ManifestSet, Supply},
};
use crate::{
    cluster::{Connection, Kind, Problem},
    engine::{Config, Dialer, Driver, Health, Places, Report, Standing},
};

pub struct Shipment {
    pub owner: Owner,
    /// For objects that name none.
    pub namespace: String,
    /// Every kind that the owner may ever have written. These stand in for an inventory.
    pub kinds: Vec<Kind>,
    pub objects: Vec<Map<String, Value>>,
}

pub struct Receipt {
    pub problems: Vec<Problem>,
    /// The worst, naming its object.
    pub health: Health,
}

#[async_trait]
impl Dialer for Connection {
    async fn dial(&self, _: &Standing) -> Result<Connection, Problem> {
        Ok(self.clone())
    }
}

/// Applies the objects, and prunes the owner's others.
pub async fn ship(connection: Connection, shipment: Shipment) -> Receipt {
    let mut set = ManifestSet::default();
    for (index, object) in shipment.objects.into_iter().enumerate() {
        let manifest = Manifest::new(object, format!("object {}", index + 1), &shipment.namespace, false);
        let fault = if manifest.name.is_empty() {
            "it has no name; give it one"
        } else if !shipment.kinds.iter().any(|kind| kind.is(&manifest.group, &manifest.kind)) {
            "it is not of the kind that it was added as, and could never be pruned; check that its Serialize writes apiVersion and kind"
        } else {
            set.add(manifest);
            continue;
        };
        let problem = Problem::new(
            Reason::InvalidManifest,
            format!("{} ({}): {fault}", manifest.origin, manifest.kind),
        );
        return Receipt { health: Health::Failed(problem.to_string().into()), problems: vec![problem] };
    }
    let source = Manifests {
        supply: Arc::new(Supply::Given(Arc::new(set))),
        health_checks: Vec::new(),
        neighbours: None,
    };
    let config = Config {
        label: shipment.owner.label(),
        owner: shipment.owner,
        binding: None,
        deletion_policy: DeletionPolicy::default(),
        mapping: Mapping::default(),
        sources: vec![Arc::new(source)],
        off_limits: None,
        // Given objects need nothing of a consumer.
        home: connection.session.clone(),
        account: connection.session.clone(),
        dialer: Arc::new(connection),
        closing: BTreeSet::new(),
        unbinding: false,
        triggers: None,
        conflict_policy: None,
        suspended: false,
        interval: Duration::ZERO,
        poll_window: Duration::ZERO,
        notebook: None,
    };
    let everywhere = |kind: &Kind| InventoryEntry {
        namespaces: [String::new()].into(),
        ..kind.inventory_entry(Flow::Manifest)
    };
    let inventory: Vec<_> = shipment.kinds.iter().map(everywhere).collect();
    let standing = Standing { allowed: Arc::new(Places::of(&inventory)), ..Standing::default() };
    let driver = Driver::manual(config, inventory);
    driver.arrange(vec![standing], &[], |_| 0);
    driver.sweep_once().await;
    receipt(&driver.reports())
}

fn receipt(reports: &[Report]) -> Receipt {
    let (mut problems, mut failed, mut progressing) = (Vec::new(), None, None);
    for Report { setbacks, tally, .. } in reports {
        problems.extend(setbacks.iter().map(|setback| setback.problem.clone()));
        problems.extend(
            tally
                .problems
                .iter()
                .chain(&tally.waiting)
                .chain(&tally.first_pending)
                .map(|(key, problem)| problem.clone().about(key)),
        );
        failed = failed.or(tally.failed.as_ref().map(|(key, why)| format!("{key}: {why}")));
        progressing = progressing.or(tally.progressing.as_ref().map(|(key, why)| format!("{key}: {why}")));
    }
    let progressing = progressing.or_else(|| problems.first().map(|problem| problem.message.clone()));
    problems.retain(|problem| problem.reason != Reason::Progressing);
    Receipt {
        problems,
        health: match (failed, progressing) {
            (Some(why), _) => Health::Failed(why.into()),
            (None, Some(why)) => Health::Progressing(why.into()),
            (None, None) => Health::Ready,
        },
    }
}
