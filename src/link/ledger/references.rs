//! Which bound objects refer to which claimed ones.

use bindery_api::{Reason, binding::DeletionPolicy};
use tokio::time::Instant;

use super::Ledger;
use crate::{
    decide::{Key, Reference, Verdict},
    object::{Problem, problem},
};

impl Ledger {
    pub fn references(&self, key: &Key) -> &[Reference] {
        self.get(key).map_or(&[], |entry| &entry.references)
    }

    pub fn is_referenced(&self, key: &Key, claim: u64) -> bool {
        let reference = Reference { key: key.clone(), claim };
        self.referrers.range((reference.clone(), None)..).next().is_some_and(|(found, _)| *found == reference)
    }

    /// Sets the claimed objects that `key` refers to. A sweep gets to those by itself, in their own types.
    pub fn refer(&mut self, key: &Key, references: &[Reference], in_sweep: bool, now: Instant) {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.references != references) else {
            return;
        };
        let before = std::mem::replace(&mut entry.references, references.to_vec());
        let states = |ledger: &Self| -> Vec<_> {
            let all = before.iter().chain(references);
            all.map(|claimed| ledger.is_referenced(&claimed.key, claimed.claim)).collect()
        };
        let were = states(self);
        for claimed in &before {
            self.referrers.remove(&(claimed.clone(), Some(key.clone())));
        }
        self.referrers.extend(references.iter().map(|claimed| (claimed.clone(), Some(key.clone()))));
        for ((claimed, was), is) in before.iter().chain(references).zip(were).zip(states(self)) {
            if was != is && !in_sweep && claimed.claim != Reference::BY_OBJECT {
                self.recheck(&claimed.key, now);
            }
        }
    }

    /// Why the first of these claimed objects that cannot cross cannot.
    pub fn blocker<'a>(&self, references: impl IntoIterator<Item = &'a Reference>) -> Option<Problem> {
        references.into_iter().filter(|it| it.claim != Reference::BY_OBJECT).find_map(
            |Reference { key, .. }| {
                let why = self.get(key)?.obstacle()?;
                Some(problem!(ClaimBlocked, "it refers to {key}, which cannot be synced: {why}"))
            },
        )
    }

    fn referrers_of<'a>(&'a self, claimed: &'a Key) -> impl Iterator<Item = &'a Key> {
        let first = (Reference { key: claimed.clone(), claim: 0 }, None);
        let referrers = self.referrers.range(first..).take_while(|(reference, _)| reference.key == *claimed);
        referrers.filter_map(|(_, referrer)| referrer.as_ref())
    }

    /// Whether a copy that is annotated to outlive its source refers to a claimed object.
    pub fn has_orphan_referrer(&self, claimed: &Key) -> bool {
        let mut copies = self.referrers_of(claimed).filter_map(|key| self.get(key)?.copy.as_ref());
        copies.any(|copy| copy.policy == Some(DeletionPolicy::Orphan))
    }

    /// Has the objects that refer to a claimed one judged again: all of them, or only those that are blocked.
    pub fn recheck_referrers(&mut self, claimed: &Key, all: bool, now: Instant) {
        let is_blocked = |key: &Key| {
            let verdict = self.get(key).map(|entry| &entry.verdict);
            matches!(verdict, Some(Verdict::Trouble(problem)) if problem.reason == Reason::ClaimBlocked)
        };
        let due: Vec<_> = self.referrers_of(claimed).filter(|key| all || is_blocked(key)).cloned().collect();
        for referrer in due {
            self.recheck(&referrer, now);
        }
    }
}
