//! The ledger's part in a sweep, whose lists grow older while keyed passes go on. A sweep is known by the
//! tick at which it `began`.

use std::collections::HashMap;

use super::Ledger;
use crate::decide::{Facts, Key, Observation};

impl Ledger {
    /// Returns the number of the sweep.
    pub fn begin_sweep(&mut self) -> u64 {
        self.sweeping = true;
        self.tick()
    }

    /// A listed copy is just as it is known here, so the sweep need not hold its facts again.
    pub fn confirm_listed(&mut self, key: &Key, began: u64) {
        self.entries.get_mut(key).into_iter().for_each(|entry| entry.listed = began);
    }

    /// The facts that were confirmed so. If they have changed since, [`Self::visit`] refuses the key.
    pub fn listed(&self, key: &Key, began: u64) -> Option<&Facts> {
        self.get(key).filter(|entry| entry.listed == began)?.copy.as_ref()
    }

    /// Leases a key to a sweep, unless something has happened to it since the sweep's lists `began`.
    pub fn visit(&mut self, key: &Key, began: u64, copy: &Observation) -> bool {
        let touched = self.get(key).map(|entry| entry.touched).max(self.forgotten.get(key).copied());
        if touched > Some(began) || self.lease(key).is_none() {
            return false;
        }
        if let Some(entry) = self.entries.get_mut(key) {
            entry.visited = began;
            match copy {
                Observation::Present(facts) => entry.copy = Some(facts.clone()),
                Observation::Absent => entry.copy = None,
                _ => {}
            }
        }
        true
    }

    pub fn end_sweep(&mut self) {
        (self.sweeping, self.forgotten) = (false, HashMap::new());
    }
}
