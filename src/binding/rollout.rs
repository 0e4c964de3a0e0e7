//! What links report, in the terms of a roll-out.

use std::collections::{BTreeMap, btree_map::Entry};

use bindery_api::{Binding, BindingStatus, markers::short_hash, status::ProviderState as Phase};
use k8s_openapi::api::core::v1::Secret;

use super::{context::Labels, registry::place_of};
use crate::{
    cluster::Session,
    decide::{
        Key,
        rollout::{self, Fault, Order, Provider, Seen},
    },
    link::{Delivery, Event, Group, Link, ProviderEvent, ProviderState, Report, Role},
    object::{Kind, Place, Problem, Result},
};

/// The labels of kubeconfig Secrets, by name. They say which stage a provider is in, whether or not it answers.
#[derive(Default)]
pub struct SecretLabels(pub BTreeMap<String, Labels>);

impl SecretLabels {
    /// Reads those that it does not have.
    async fn complete(&mut self, home: &Session, namespace: &str, links: &[Link]) -> Result<()> {
        let mut known = std::mem::take(&mut self.0);
        for name in links.iter().map(|link| link.provider().secret.name.clone()) {
            if let Entry::Vacant(entry) = self.0.entry(name) {
                let (kind, place) = (Kind::of::<Secret>(), Place::new(namespace, entry.key()));
                entry.insert(match known.remove(&place.name) {
                    Some(labels) => labels,
                    None => home.get_meta(&kind, &place).await?.unwrap_or_default().labels,
                });
            }
        }
        Ok(())
    }

    /// Gives each link the order that the stored progress has for it.
    pub async fn order_as_stored(&mut self, home: &Session, binding: &Binding, group: &Group) -> Result<()> {
        let links = group.links();
        let mut orders = vec![Order::default(); links.len()];
        if let Some(spec) = &binding.spec.rollout {
            self.complete(home, &place_of(binding).namespace, &links).await?;
            let providers: Vec<_> = links.iter().map(|link| self.provider(&link.provider())).collect();
            orders = rollout::orders(
                spec,
                binding.status.as_ref().and_then(|it| it.rollout.as_deref()),
                &providers,
            );
        }
        for (link, order) in links.iter().zip(orders).filter(|(link, order)| link.provider().order != *order)
        {
            link.tell(Event::Provider(ProviderEvent::Ordered(order))).await;
        }
        Ok(())
    }

    fn provider(&self, state: &ProviderState) -> Provider {
        Provider {
            key: state.id.clone().unwrap_or_else(|| state.name.clone()),
            name: state.name.clone(),
            labels: self.0.get(&state.secret.name).cloned().unwrap_or_default(),
            leaving: state.role != Role::Active,
            given: state.given.clone(),
            obstacle: state.order.revision.clone().zip(state.obstacle.clone()),
            seen: Seen::Nothing,
        }
    }

    pub fn observe(&self, report: &Report) -> Provider {
        let fault = |(key, problem, digest): &(Key, Problem, Option<Box<str>>)| Fault {
            problem: problem.clone().about(key),
            digest: digest.as_ref().map(|digest| short_hash(format!("{key} {digest}"), 12)),
        };
        let seen = match (report.provider.failure(), report.delivery) {
            (Some(failure), _) => Seen::Unreachable(failure.message.clone()),
            (None, Delivery::Sweeping) => Seen::Nothing,
            (None, Delivery::Unseen) => Seen::Partly(
                report
                    .type_problems
                    .first()
                    .map_or("the revision is being applied".into(), |it| it.problem.message.clone()),
            ),
            (None, Delivery::Incomplete | Delivery::Applied(_)) => Seen::Objects {
                revision: report.provider.given.clone(),
                faults: report.counts.faults.iter().map(fault).collect(),
                is_pruning: report.counts.pending > 0,
            },
        };
        Provider { seen, ..self.provider(&report.provider) }
    }
}

/// The one revision that every provider which has any has in full.
pub fn baseline(status: &BindingStatus) -> Option<&str> {
    let active = status.providers.iter().filter(|provider| provider.state != Some(Phase::Draining));
    let mut revisions = active.clone().flat_map(|it| it.revision.iter().chain(&it.attempted_revision));
    let first = active.clone().find_map(|provider| provider.revision.as_deref())?;
    revisions.all(|revision| revision == first).then_some(first)
}
