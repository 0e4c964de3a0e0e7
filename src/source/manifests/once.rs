//! One sweep of given objects on a given connection: a link, for the library.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use bindery_api::{
    Reason,
    binding::{ConflictPolicy, DeletionPolicy, HealthCheck, IgnoreFields, Mapping},
    markers::Owner,
    status::{Flow, InventoryEntry},
};
use serde_json::{Map, Value};

use super::{
    Manifests, Supply,
    load::{Memory, Patience},
    set::{Manifest, ManifestSet},
};
use crate::{
    cluster::Connection,
    decide::{Health, HealthChecks},
    link::{Config, Dialer, Group, Links, Live, Places, ProviderState, Record, Report, Spec},
    object::{Kind, Problem, Result, problem},
};

pub struct Given {
    pub owner: Owner,
    /// For objects that name none.
    pub namespace: String,
    /// Every kind that the owner may ever have written. These stand in for an inventory.
    pub kinds: Vec<Kind>,
    pub objects: Vec<Map<String, Value>>,
    pub health_checks: Vec<HealthCheck>,
    pub ignore_fields: Vec<IgnoreFields>,
}

#[async_trait]
impl Dialer for Connection {
    async fn dial(&self, _: &ProviderState) -> Result<Connection> {
        Ok(self.clone())
    }
}

/// Applies the objects, and prunes the owner's others.
pub async fn apply_once(connection: Connection, given: Given) -> Result<Health> {
    let (mut set, health) = (ManifestSet::default(), HealthChecks::new(&given.health_checks));
    for (index, object) in given.objects.into_iter().enumerate() {
        let text = serde_json::to_string(&object).unwrap_or_default().into();
        let manifest = Manifest::new(format!("object {}", index + 1), text, None, &object, &given.namespace);
        let fault = if manifest.name.is_empty() {
            "it has no name; give it one"
        } else if !given.kinds.iter().any(|kind| kind.is(&manifest.group, &manifest.kind)) {
            "it is not of the kind that it was added as, and could never be pruned; check that its Serialize writes apiVersion and kind"
        } else {
            manifest.object()?;
            set.add(Arc::new(manifest));
            continue;
        };
        return Err(problem!(InvalidManifest, "{} ({}): {fault}", manifest.origin, manifest.kind));
    }
    let supply = Supply::Given(Arc::new(set));
    let memory = Memory::new(Patience::Applied);
    let source = Manifests { supply, memory };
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
        health,
        ignore_fields: given.ignore_fields,
        off_limits: None,
        // Given objects need nothing of a consumer.
        home: connection.session.clone(),
        account: connection.session.clone(),
        dialer: Arc::new(connection),
        writer: Arc::new(Live),
        group: Group::new(Record { inventory, ..Record::default() }, None),
        closing: BTreeSet::new(),
        unbinding: false,
        triggers: None,
    };
    let mut links = Links::new(Spec { config: Arc::new(config), sources: vec![Arc::new(source)] });
    links.arrange(vec![provider], &[], |_| 0).await;
    links.sweep_once().await;
    let health = links.reports().pop().map_or(Ok(Health::Ready), outcome)?;
    links.config().health.problem().map_or(Ok(health), Err)
}

/// The worst health, naming its object; or the first problem's reason with every message.
fn outcome(Report { type_problems, counts, .. }: Report) -> Result<Health> {
    let of_objects = counts.problems.iter().chain(&counts.waiting).chain(&counts.first_pending);
    let of_objects = of_objects.map(|(key, problem)| problem.clone().about(key));
    let all = type_problems.into_iter().map(|type_problem| type_problem.problem).chain(of_objects);
    let (waits, problems): (Vec<_>, Vec<_>) = all.partition(|problem| problem.reason == Reason::Progressing);
    if let Some(first) = problems.first() {
        let messages: Vec<_> = problems.iter().map(|problem| problem.message.as_str()).collect();
        return Err(Problem::new(first.reason, messages.join("; ")));
    }
    if let Some((key, why)) = counts.misjudged {
        return Err(why.about(key));
    }
    Ok(match (counts.failed, counts.progressing, waits.first()) {
        (Some((key, why)), ..) => Health::Failed(why.about(key).message.into()),
        (_, Some((key, why)), _) => Health::Progressing(why.about(key).message.into()),
        (.., wait) => wait.map_or(Health::Ready, |wait| Health::Progressing(wait.message.as_str().into())),
    })
}
