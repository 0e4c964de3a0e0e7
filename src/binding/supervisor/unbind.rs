//! Letting go: of providers that have left, of types that are no longer used, and of the Binding itself.

use std::time::Duration;

use bindery_api::{
    binding::DeletionPolicy,
    status::{Flow, InventoryEntry},
};
use tokio::time::Instant;

use super::Supervisor;
use crate::{
    binding::{heartbeat, inventory, providers},
    link::{Config, Report},
    object::{Result, since},
};

/// Objects that are deleted within 5 s of their Binding count as deleted. Timestamps lose up to a second.
const GRACE: Duration = Duration::from_secs(6);

impl Supervisor {
    /// Whether the Binding is deleted, and the objects that go with it have had their time.
    pub(super) fn unbinds_now(&mut self) -> bool {
        let Some(deleted) = &self.binding.metadata.deletion_timestamp else { return false };
        let binds = self.status().inventory.iter().any(|entry| entry.flow == Flow::Bound);
        let waited = since(deleted.0);
        let begun = self.setup.as_ref().is_some_and(|setup| setup.resolved.unbinding);
        if begun || !binds || self.binding.spec.deletion_policy == DeletionPolicy::Orphan || waited >= GRACE {
            return true;
        }
        self.wake_at(Instant::now() + GRACE.saturating_sub(waited));
        false
    }

    pub(super) async fn wind_down(&mut self) -> Result<()> {
        let Some(setup) = &self.setup else { return Ok(()) };
        if setup.resolved.unbinding || !self.binding.spec.suspend {
            providers::retire(&setup.links, self.binding.spec.deletion_policy, &setup.providers).await;
        }
        if setup.resolved.unbinding {
            self.finish_unbinding(&setup.links.config(), &setup.links.reports()).await
        } else {
            self.shrink_inventory().await
        }
    }

    async fn finish_unbinding(&mut self, config: &Config, reports: &[Report]) -> Result<()> {
        let (policy, inventory) = (self.binding.spec.deletion_policy, config.group.inventory());
        let done = |report: &Report| {
            // Nothing was ever written to a provider that has no ID.
            report.provider.id.is_none()
                || report.complete && report.counts.unfinished == 0
                || policy == DeletionPolicy::Orphan && report.has_answered()
        };
        if !inventory.is_empty() && !reports.iter().all(done) {
            return Ok(());
        }
        for entry in &inventory {
            self.tear_down(entry).await?;
        }
        if let Some(heartbeat) = &self.binding.spec.heartbeat {
            heartbeat::stop(config, &heartbeat.namespace).await;
        }
        // This task ends with the Binding, so the Event goes first.
        if !std::mem::replace(&mut self.unbind_announced, true) {
            let unbound = config.group.record.borrow().unbound.clone();
            self.announce_unbound(unbound).await;
        }
        self.set_finalizer(false).await?;
        self.setup = None;
        Ok(())
    }

    async fn shrink_inventory(&self) -> Result<()> {
        let (group, before) = (&self.lasting.group, self.lasting.group.inventory());
        let Some(needed) = inventory::needed(group, &self.binding.spec).filter(|needed| *needed != before)
        else {
            return Ok(());
        };
        for entry in before.iter().filter(|entry| !needed.iter().any(|kept| kept.same_type(entry))) {
            self.tear_down(entry).await?;
        }
        inventory::shrink(group, &before, needed).await;
        Ok(())
    }

    async fn tear_down(&self, entry: &InventoryEntry) -> Result<()> {
        let Some(config) = self.setup.as_ref().map(|setup| setup.links.config()) else { return Ok(()) };
        self.shared.context.unmark(&config, entry).await?;
        self.shared.context.tear_down(&config, entry).await
    }
}
