//! The copies that are being pruned or unbound, some of which wait for others.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Key, Ledger, TypeId, Verdict};
use crate::object::Place;

impl Ledger {
    pub fn is_removing(&self, key: &Key) -> bool {
        self.removing.contains(key)
    }

    /// The first copy of a type that is to go, and is still there.
    pub fn first_removal(&self, id: &Arc<TypeId>) -> Option<&Key> {
        self.removing.range(id.key(Place::default())..).next().filter(|key| key.type_id == *id)
    }

    pub(super) fn note_removal(&mut self, key: &Key, under_way: bool, now: Instant) {
        if under_way {
            self.removing.insert(key.clone());
        } else if self.removing.remove(key) && self.first_removal(&key.type_id).is_none() {
            let waits =
                |key: &&Key| self.get(key).is_some_and(|entry| matches!(entry.verdict, Verdict::Pending(_)));
            for waiting in self.removing.iter().filter(waits).cloned().collect::<Vec<_>>() {
                self.schedule(&waiting, Some(now));
            }
        }
    }
}
