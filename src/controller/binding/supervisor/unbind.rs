//! Letting go: of providers that have left, of types that are no longer used, and of the Binding itself.

use std::time::Duration;

use bindery_api::{binding::DeletionPolicy, status::Flow};
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::Supervisor;
use crate::{
    cluster::Problem,
    controller::binding::{heartbeat, roster},
    engine::{Driver, Report},
};

/// Objects that are deleted within 5 s of their Binding count as deleted. Timestamps lose up to a second.
const GRACE: Duration = Duration::from_secs(6);

impl Supervisor {
    /// Whether the Binding is deleted, and the objects that go with it have had their time.
    pub(super) fn unbinds_now(&mut self) -> bool {
        let Some(deleted) = &self.binding.metadata.deletion_timestamp else { return false };
        let binds = self.status.inventory.iter().any(|entry| entry.flow == Flow::Bound);
        let waited = Timestamp::now().duration_since(deleted.0).try_into().unwrap_or_default();
        let begun = self.setup.as_ref().is_some_and(|setup| setup.terms.unbinding);
        if begun || !binds || self.binding.spec.deletion_policy == DeletionPolicy::Orphan || waited >= GRACE {
            return true;
        }
        self.wake_at(Instant::now() + GRACE.saturating_sub(waited));
        false
    }

    pub(super) async fn wind_down(&mut self) -> Result<(), Problem> {
        let Some(setup) = &self.setup else { return Ok(()) };
        let (driver, policy) = (setup.driver.clone(), self.binding.spec.deletion_policy);
        if setup.terms.unbinding || !self.binding.spec.suspend {
            roster::retire(&driver, policy, &setup.providers);
        }
        if setup.terms.unbinding {
            self.finish_unbinding(&driver).await
        } else {
            self.shrink_inventory(&driver).await
        }
    }

    async fn finish_unbinding(&mut self, driver: &Driver) -> Result<(), Problem> {
        let (policy, inventory) = (self.binding.spec.deletion_policy, driver.inventory());
        let done = |report: &Report| {
            // Nothing was ever written to a provider that has no ID.
            report.standing.id.is_none()
                || report.complete && report.tally.unfinished == 0
                || policy == DeletionPolicy::Orphan && report.has_answered()
        };
        if !inventory.is_empty() && !driver.reports().iter().all(done) {
            return Ok(());
        }
        for entry in &inventory {
            let released = self.context.tear_down(&self.binding, entry).await?;
            driver.unbound().released += released;
        }
        if let Some(heartbeat) = &self.binding.spec.heartbeat {
            heartbeat::stop(driver, &heartbeat.namespace).await;
        }
        // This task ends with the Binding, so the Event goes first.
        if !std::mem::replace(&mut self.unbind_announced, true) {
            let unbound = driver.unbound().clone();
            self.announce_unbound(unbound).await;
        }
        self.set_finalizer(false).await?;
        self.setup = None;
        Ok(())
    }

    async fn shrink_inventory(&self, driver: &Driver) -> Result<(), Problem> {
        let before = driver.inventory();
        let Some(needed) = driver.needed_inventory(&self.binding.spec).filter(|needed| *needed != before)
        else {
            return Ok(());
        };
        for entry in before.iter().filter(|entry| !needed.iter().any(|kept| kept.same_type(entry))) {
            let released = self.context.tear_down(&self.binding, entry).await?;
            driver.unbound().released += released;
        }
        driver.shrink_inventory(&before, needed);
        Ok(())
    }
}
