//! A ledger, summed up.

use bindery_api::{Reason, status::RevisionHealth};

use super::{Entry, ledger::Ledger};
use crate::{
    decide::{Health, Key, Sources, Verdict},
    object::{Problem, problem},
};

/// How many of each sort of trouble are named. Status must stay small.
pub const LISTED: usize = 20;
/// More than a roll-out excuses, so that one always counts if there are more.
const MOST_FAULTS: usize = 64;

/// The lists hold the first few, in the order of their keys.
#[derive(Debug, Default)]
pub struct Counts {
    pub total: i64,
    pub synced: i64,
    pub healthy: i64,
    pub troubled: i64,
    pub problems: Vec<(Key, Problem)>,
    /// The first object that only has to wait.
    pub waiting: Option<(Key, Problem)>,
    /// How many copies wait to be removed.
    pub pending: i64,
    /// The first of them, and what it waits for.
    pub first_pending: Option<(Key, Problem)>,
    /// The first copy that cannot be pruned or unbound, and why.
    pub unremovable: Option<(Key, Problem)>,
    pub unhealthy: Vec<(Key, Problem)>,
    /// The first whose health cannot be told, since its check is at fault.
    pub misjudged: Option<(Key, Problem)>,
    pub failed: Option<(Key, Problem)>,
    pub progressing: Option<(Key, Problem)>,
    pub clashes: Vec<(Key, String)>,
    pub strays: i64,
    pub first_stray: Option<Key>,
    /// Whether a key has no verdict yet.
    pub unjudged: bool,
    /// Bound objects that are, or are about to be, on this link.
    pub placed: i64,
    /// Keys that something is still to be done about, before the link can go.
    pub unfinished: i64,
    pub queue_depth: usize,
    /// The worst among the manifests. It is unknown for one that is not applied.
    pub rendered: Option<RevisionHealth>,
    /// The manifests that are not applied and healthy, each with its digest if it is applied.
    pub faults: Vec<(Key, Problem, Option<Box<str>>)>,
}

impl Counts {
    pub(super) fn of(ledger: &Ledger) -> Self {
        let mut counts = Self { queue_depth: ledger.queue_depth(), ..Self::default() };
        for (key, entry) in ledger.entries() {
            counts.unfinished += i64::from(!entry.lingers());
            counts.placed += i64::from(key.type_id.placed && !entry.lingers());
            counts.count(key, &entry.verdict);
            if key.type_id.sources == Sources::Rendered && !ledger.is_removing(key) {
                counts.rendered = counts.rendered.max(match entry.verdict {
                    Verdict::Synced(Health::Ready) => Some(RevisionHealth::Healthy),
                    Verdict::Synced(Health::Progressing(_)) => Some(RevisionHealth::Progressing),
                    Verdict::Synced(Health::Failed(_)) => Some(RevisionHealth::Failed),
                    Verdict::Trouble(_) | Verdict::Unjudged => Some(RevisionHealth::Unknown),
                    _ => None,
                });
                if counts.faults.len() < MOST_FAULTS {
                    counts.faults.extend(fault(entry).map(|(why, digest)| (key.clone(), why, digest)));
                }
            }
            if let Verdict::Trouble(problem) = &entry.verdict
                && ledger.is_removing(key)
            {
                counts.unremovable.get_or_insert_with(|| (key.clone(), problem.clone()));
            }
        }
        counts
    }

    pub fn count(&mut self, key: &Key, verdict: &Verdict) {
        match verdict {
            Verdict::Synced(health) => {
                self.total += 1;
                self.synced += 1;
                if *health == Health::Ready {
                    return self.healthy += 1;
                }
                // Only the first few are put into words.
                let first =
                    if matches!(health, Health::Failed(_)) { &self.misjudged } else { &self.progressing };
                let Some(why) =
                    (first.is_none() || self.unhealthy.len() < LISTED).then(|| health.problem()).flatten()
                else {
                    return;
                };
                list(&mut self.unhealthy, || (key.clone(), why.clone()));
                match why.reason {
                    Reason::Progressing => &mut self.progressing,
                    Reason::Failed => &mut self.failed,
                    _ => &mut self.misjudged,
                }
                .get_or_insert_with(|| (key.clone(), why));
            }
            Verdict::Trouble(problem) if problem.reason == Reason::Progressing => {
                self.total += 1;
                self.waiting.get_or_insert_with(|| (key.clone(), problem.clone()));
            }
            Verdict::Trouble(problem) => {
                self.total += 1;
                self.troubled += 1;
                list(&mut self.problems, || (key.clone(), problem.clone()));
            }
            Verdict::Pending(until) => {
                self.pending += 1;
                self.first_pending.get_or_insert_with(|| (key.clone(), until.clone()));
            }
            Verdict::Clash(binding) => list(&mut self.clashes, || (key.clone(), binding.to_string())),
            Verdict::Stray => {
                self.strays += 1;
                self.first_stray.get_or_insert_with(|| key.clone());
            }
            Verdict::Unjudged => self.unjudged = true,
            Verdict::Spared | Verdict::Gone => {}
        }
    }
}

fn list<T>(first: &mut Vec<T>, item: impl FnOnce() -> T) {
    if first.len() < LISTED {
        first.push(item());
    }
}

fn fault(entry: &Entry) -> Option<(Problem, Option<Box<str>>)> {
    let digest = || Some(entry.copy.as_ref().map(|copy| copy.digest.clone()).unwrap_or_default());
    match &entry.verdict {
        Verdict::Synced(health) => Some((health.problem()?, digest())),
        Verdict::Trouble(problem) if problem.of_repair => Some((problem.clone(), digest())),
        Verdict::Trouble(problem) => Some((problem.clone(), None)),
        Verdict::Unjudged => Some((problem!(Progressing, "it is about to be synced"), None)),
        _ => None,
    }
}
