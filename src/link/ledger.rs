//! One link's bookkeeping: versions, verdicts, references and back-off for each key. It does no I/O.
//!
//! A key is leased to one pass at a time. News that arrives meanwhile waits, and is dropped when the lease
//! ends if it turns out to be the echo of that pass's own writes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use bindery_api::Reason;
use tokio::time::Instant;

use self::entry::{News, Sign, Stage};
pub use self::{
    entry::{Entry, Outcome, Tombstone, Work},
    fight::Fight,
};
use crate::{
    decide::{Facts, Key, Observation, Reference, SourceState, TypeId, Verdict},
    object::{Meta, PackedMeta, Place, Version, problem},
};

mod entry;
mod fight;
mod references;
mod removals;
mod sweeping;
#[cfg(test)]
mod tests;

/// Metadata from a watch saves a read. Beyond this many waiting keys, memory matters more.
const MOST_METADATA: usize = 10_000;
/// It stands in for a read only while it is about as fresh as one.
const METADATA_LIFE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Ledger {
    /// Boxed, since the nodes of a tree are half empty.
    entries: BTreeMap<Key, Box<Entry>>,
    queue: VecDeque<Key>,
    retries: BTreeSet<(Instant, Key)>,
    /// Each reference, with each bound object that makes it. `None` only serves as the start of a range.
    referrers: BTreeSet<(Reference, Option<Key>)>,
    spared: BTreeSet<Key>,
    /// The keys whose copies are being pruned or unbound.
    removing: BTreeSet<Key>,
    /// Counts changes, so that a sweep can tell which of its observations are out of date.
    clock: u64,
    /// While a sweep runs, a key that is not here yet may still be on its pages.
    pub sweeping: bool,
    /// When each key was forgotten during this sweep, whose pages may still show it.
    forgotten: HashMap<Key, u64>,
}

/// What a poll's news of a copy calls for.
pub enum Reaction {
    Nothing,
    /// Only the verdict has changed.
    Judged,
    /// Only status has changed. The key is leased to the poll, which brings that down.
    Relay,
}

impl Ledger {
    pub fn entries(&self) -> impl Iterator<Item = (&Key, &Entry)> {
        self.entries.iter().map(|(key, entry)| (key, &**entry))
    }

    pub fn of_type<'a>(&'a self, synced: &'a Arc<TypeId>) -> impl Iterator<Item = (&'a Key, &'a Entry)> {
        let first = Key { type_id: synced.clone(), place: Place::default() };
        let entries = self.entries.range(first..).take_while(move |(key, _)| key.type_id == *synced);
        entries.map(|(key, entry)| (key, &**entry))
    }

    pub fn get(&self, key: &Key) -> Option<&Entry> {
        self.entries.get(key).map(|entry| &**entry)
    }

    pub fn holds_copy(&self, key: &Key) -> bool {
        self.get(key).and_then(|entry| entry.copy.as_ref()).is_some_and(Facts::is_ours)
    }

    /// Whether this process has itself synced the copy that it holds. Any other may be a provider's forgery.
    pub fn vouches_for(&self, key: &Key) -> bool {
        self.holds_copy(key) && self.get(key).is_some_and(|entry| entry.vouched)
    }

    /// Whether the source has changed since its key was leased.
    pub fn has_source_news(&self, key: &Key) -> bool {
        self.get(key).and_then(|entry| entry.news.as_ref()).is_some_and(|news| news.source.is_some())
    }

    pub fn is_leased(&self, key: &Key) -> bool {
        self.get(key).is_some_and(|entry| entry.stage == Stage::Leased)
    }

    pub fn has_more_than(&self, most: usize, of: &Arc<TypeId>) -> bool {
        self.entries.len() > most && self.of_type(of).nth(most).is_some()
    }

    pub fn has_spared(&self) -> bool {
        !self.spared.is_empty()
    }

    pub fn has_removals(&self) -> bool {
        !self.removing.is_empty()
    }

    pub fn queue_depth(&self) -> usize {
        self.queue.len()
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Another cluster stands behind the link now.
    pub fn forget_copies(&mut self) {
        self.entries.values_mut().for_each(|entry| (entry.copy, entry.vouched) = (None, false));
    }

    pub fn source_changed(&mut self, key: &Key, source: &Meta, now: Instant) {
        let version = source.version();
        if !self.get(key).is_some_and(|entry| entry.knows_source(&version)) {
            let metadata =
                (self.queue.len() < MOST_METADATA).then(|| PackedMeta::of(source)).flatten().zip(Some(now));
            self.note(key, now, |news| (news.source, news.metadata) = (Some(Sign::At(version)), metadata));
        }
    }

    pub fn source_left(&mut self, key: &Key, tombstone: Option<Tombstone>, now: Instant) {
        if self.sweeping || self.entries.contains_key(key) {
            self.note(key, now, |news| (news.source, news.metadata) = (Some(Sign::Left), None));
        }
        if let Some((entry, tombstone)) = self.entries.get_mut(key).zip(tombstone) {
            entry.tombstone = Some(Box::new(tombstone));
        }
    }

    pub fn copy_changed(&mut self, key: &Key, version: Version, now: Instant) {
        if !self.get(key).is_some_and(|entry| entry.knows_copy(&version)) {
            self.note(key, now, |news| news.copy = Some(Sign::At(version)));
        }
    }

    pub fn copy_left(&mut self, key: &Key, now: Instant) {
        if self.sweeping || self.entries.contains_key(key) {
            self.note(key, now, |news| news.copy = Some(Sign::Left));
        }
    }

    /// News of a copy that comes with its facts, which often settles it on the spot.
    pub fn copy_observed(&mut self, key: &Key, facts: Facts, may_relay: bool, now: Instant) -> Reaction {
        let clock = self.tick();
        if let Some(entry) = self.entries.get_mut(key) {
            if entry.knows_copy(&facts.version) {
                return Reaction::Nothing;
            }
            let stale = entry.status.filter(|status| status.digest != facts.status).zip(entry.source.clone());
            if entry.takes_as_status(&facts) && (may_relay || stale.is_none()) {
                entry.touched = clock;
                let verdict = Verdict::Synced(facts.health.clone());
                entry.copy = Some(facts);
                if stale.is_some() {
                    entry.stage = Stage::Leased;
                    return Reaction::Relay;
                }
                let same = std::mem::replace(&mut entry.verdict, verdict) == entry.verdict;
                return if same { Reaction::Nothing } else { Reaction::Judged };
            }
        }
        self.copy_changed(key, facts.version, now);
        Reaction::Nothing
    }

    /// Has a key reconciled from live reads.
    pub fn recheck(&mut self, key: &Key, now: Instant) {
        self.note(key, now, |news| news.recheck = true);
    }

    /// Makes sure that a sweep finds this key among those that it has yet to settle.
    pub fn reserve(&mut self, key: &Key) {
        self.entries.entry(key.clone()).or_default();
    }

    /// Takes on a key that no sweep is about to get to.
    pub fn expect(&mut self, key: &Key, now: Instant) {
        if !self.entries.contains_key(key) {
            // The ledger would otherwise look finished.
            let waiting = problem!(Progressing, "it is about to be synced");
            self.entries.entry(key.clone()).or_default().verdict = Verdict::Trouble(waiting);
            self.recheck(key, now);
        }
    }

    /// What stood in the way may be gone.
    pub fn retry_where(&mut self, now: Instant, wanted: impl Fn(&Entry) -> bool) {
        let keys = self.retries.iter().map(|(_, key)| key);
        let keys: Vec<_> = keys.filter(|key| self.get(key).is_some_and(&wanted)).cloned().collect();
        for key in keys {
            if let Some(entry) = self.entries.get_mut(&key) {
                entry.backoff.reset();
            }
            self.recheck(&key, now);
        }
    }

    fn note(&mut self, key: &Key, now: Instant, change: impl FnOnce(&mut News)) {
        let clock = self.tick();
        let entry = self.entries.entry(key.clone()).or_default();
        entry.touched = clock;
        change(entry.news.get_or_insert_with(|| Box::new(News::new(now))));
        self.schedule(key, None);
    }

    /// Queues an idle key that has news; else sets its retry, if one is given.
    fn schedule(&mut self, key: &Key, retry: Option<Instant>) {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.stage == Stage::Idle) else {
            return;
        };
        let truce = entry.truce();
        if entry.news.is_some() && truce.is_none() {
            entry.stage = Stage::Queued;
            self.queue.push_back(key.clone());
        } else if let Some(due) = truce.or(retry) {
            if let Some(earlier) = entry.due.replace(due) {
                self.retries.remove(&(earlier, key.clone()));
            }
            self.retries.insert((due, key.clone()));
        }
    }

    /// When there is work: `now` if there is some already.
    pub fn next_due(&mut self, now: Instant) -> Option<Instant> {
        // A sweep may have taken queued keys out of turn.
        let is_taken = |key: &mut Key| self.entries.get(key).is_none_or(|entry| entry.stage != Stage::Queued);
        while self.queue.pop_front_if(is_taken).is_some() {}
        if self.queue.is_empty() {
            self.queue.shrink_to(64);
            self.retries.first().map(|(due, _)| *due)
        } else {
            Some(now)
        }
    }

    /// Leases the next key that is due. News goes before retries.
    pub fn take(&mut self, now: Instant) -> Option<Work> {
        self.next_due(now).filter(|due| *due <= now)?;
        let key = self.queue.pop_front().or_else(|| self.retries.pop_first().map(|(_, key)| key))?;
        let due = self.get(&key).and_then(|entry| entry.due);
        let news = self.lease(&key)?;
        let entry = self.entries.get_mut(&key)?;
        if news.as_ref().is_some_and(|news| news.source.is_some()) {
            entry.backoff.reset();
        }
        let mut work = Work { noticed: news.as_ref().map(|news| news.since), ..Work::unread(key, now) };
        // Removals that waited together are due together, and share their reads.
        if let (Verdict::Pending(_), None, Some(due)) = (&entry.verdict, &news, due) {
            (work.since, work.copy) =
                (due, entry.copy.clone().map_or(Observation::Unread, Observation::Present));
        }
        let Some(news) = news.filter(|news| !news.recheck) else { return Some(work) };
        let fresh = news.metadata.filter(|(_, seen)| now - *seen < METADATA_LIFE);
        let Some((Some(metadata), seen)) = fresh.map(|(packed, seen)| (packed.unpack(), seen)) else {
            return Some(work);
        };
        // A watch can lag. It speaks for a deletion only if this is the object that we last read.
        if entry.source.as_ref().map_or(!metadata.deleting(), |known| *known.uid == metadata.uid) {
            (work.source, work.since) = (SourceState::Metadata(Box::new(metadata)), seen);
            // Every write is conditional on this version, so the server refuses it if the copy has changed.
            let unchanged = news.copy.is_none() && matches!(entry.verdict, Verdict::Synced(_));
            let ours = entry.copy.clone().filter(|_| unchanged);
            work.copy = ours.map_or(Observation::Unread, Observation::Present);
        }
        Some(work)
    }

    /// Leases a key out of turn, for live reads. `None` while someone else has it.
    pub fn claim(&mut self, key: &Key, now: Instant) -> Option<Work> {
        self.lease(key).map(|_| Work::unread(key.clone(), now))
    }

    #[expect(clippy::option_option, reason = "whether it was leased, and then whether there was news")]
    fn lease(&mut self, key: &Key) -> Option<Option<Box<News>>> {
        let entry = self.entries.entry(key.clone()).or_default();
        if std::mem::replace(&mut entry.stage, Stage::Leased) == Stage::Leased {
            return None;
        }
        if let Some(due) = entry.due.take() {
            self.retries.remove(&(due, key.clone()));
        }
        Some(entry.news.take())
    }

    /// Ends a lease.
    pub fn finish(&mut self, key: &Key, outcome: Outcome, in_sweep: bool, now: Instant) {
        let clock = self.tick();
        let Some(entry) = self.entries.get_mut(key) else { return };
        let (changed, removing) = (entry.verdict != outcome.verdict, outcome.removing);
        let (backoff, blocked) = (entry.backoff, entry.obstacle().is_some());
        let retry = entry.settle(outcome, now);
        let flipped = blocked != entry.obstacle().is_some();
        // A sweep comes by when it likes, and is no retry.
        if in_sweep && !changed && retry.is_some() {
            entry.backoff = backoff;
        }
        entry.touched = clock;
        let (gone, spared) = (entry.verdict == Verdict::Gone, entry.verdict == Verdict::Spared);
        let conflict =
            matches!(&entry.verdict, Verdict::Trouble(problem) if problem.reason == Reason::Conflict);
        let forget = gone && entry.news.is_none();
        if gone || conflict || entry.verdict == Verdict::Stray {
            self.refer(key, &[], in_sweep, now);
        }
        // An object also waits for an export that has no source, and so no entry, while a stranger's is in its place.
        if !key.type_id.placed && (flipped || changed && !gone) {
            self.recheck_referrers(key, flipped, now);
        } else if key.type_id.placed && gone {
            self.recheck_referrers(key, true, now);
        }
        if spared {
            self.spared.insert(key.clone());
        } else {
            self.spared.remove(key);
        }
        if gone && key.type_id.placed && !in_sweep {
            // They may have been spared for this object's sake.
            let near = |spared: &&Key| ["", &spared.place.namespace].contains(&&*key.place.namespace);
            for spared in self.spared.iter().filter(near).cloned().collect::<Vec<_>>() {
                self.recheck(&spared, now);
            }
        }
        self.note_removal(key, removing && !gone && !spared, now);
        if forget {
            self.entries.remove(key);
            self.forgotten.extend((self.sweeping && !in_sweep).then(|| (key.clone(), clock)));
        }
        self.schedule(key, retry);
    }

    /// Ends a lease that came to nothing.
    pub fn abandon(&mut self, key: &Key, now: Instant) {
        let clock = self.tick();
        if let Some(entry) = self.entries.get_mut(key) {
            (entry.stage, entry.touched) = (Stage::Idle, clock);
            entry.news.get_or_insert_with(|| Box::new(News::new(now))).recheck = true;
        }
        self.schedule(key, None);
    }

    /// Forgets the idle keys of types that no longer exist.
    pub fn keep_types(&mut self, exists: impl Fn(&TypeId) -> bool, now: Instant) {
        let lost: Vec<_> = self.entries.keys().filter(|key| !exists(&key.type_id)).cloned().collect();
        for key in lost {
            if self.lease(&key).is_some() {
                self.finish(&key, Verdict::Gone.into(), true, now);
            }
        }
    }
}
