//! Which sweeps a link owes, and when the next one starts.

use std::{mem::take, time::Duration};

use tokio::time::Instant;

use super::event::Swept;
use crate::{
    backoff::Backoff,
    link::{extent::Extent, synced_type::TypeProblem},
};

/// Gathers a burst of requests into one sweep.
const SHORTEST_GAP: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Sweeps {
    /// To start as soon as may be.
    asked: Owed,
    /// To start at `retry_at`.
    retry: Owed,
    retry_at: Option<Instant>,
    backoff: Backoff,
    /// With its number.
    running: Option<(u64, Owed)>,
    began: Option<Instant>,
    /// The last one was not cancelled.
    has_ended: bool,
    /// When the interval is over.
    periodic_at: Option<Instant>,
    pub problems: Vec<TypeProblem>,
    /// Since the last sweep began. That one must then not clear the note.
    pub orphans_noted: bool,
}

#[derive(Default)]
struct Owed {
    extent: Extent,
    /// Until it has been swept, the ledger does not tell the whole story.
    unsettles: bool,
    by_person: bool,
}

impl Owed {
    fn add(&mut self, other: Self) {
        self.extent.add(other.extent);
        self.unsettles |= other.unsettles;
        self.by_person |= other.by_person;
    }
}

impl Sweeps {
    pub fn ask(&mut self, extent: Extent, unsettles: bool) {
        self.asked.add(Owed { extent, unsettles, by_person: false });
        if unsettles {
            self.backoff.reset();
        }
    }

    pub fn request(&mut self) {
        self.asked.add(Owed { extent: Extent::all(), unsettles: false, by_person: true });
    }

    /// Only the `first` failure is followed by a sweep at once, and not if it is a sweep's own.
    pub fn owe_after_outage(&mut self, first: bool) {
        self.retry.add(Owed { extent: Extent::all(), unsettles: true, by_person: false });
        if self.running.is_none() && (first || self.retry_at.is_none()) {
            self.ask(Extent::all(), false);
        }
    }

    fn owed(&self) -> impl Iterator<Item = &Owed> {
        [&self.asked, &self.retry].into_iter().chain(self.running.iter().map(|(_, owed)| owed))
    }

    pub fn is_settled(&self) -> bool {
        !self.owed().any(|owed| owed.unsettles)
    }

    pub fn is_complete(&self) -> bool {
        self.is_settled() && TypeProblem::hide_nothing(&self.problems)
    }

    pub fn is_request_handled(&self) -> bool {
        !self.owed().any(|owed| owed.by_person)
    }

    /// Whether a sweep of every key is about to begin.
    pub fn is_asked_for(&self) -> bool {
        self.asked.extent.all
    }

    pub fn is_idle(&self) -> bool {
        self.asked.extent.is_empty() && self.running.is_none()
    }

    pub fn is_running(&self, sweep: u64) -> bool {
        self.running.as_ref().is_some_and(|(number, _)| *number == sweep)
    }

    /// Returns whether one was running. It is owed again.
    pub fn cancel(&mut self) -> bool {
        let Some((_, mut owed)) = self.running.take() else { return false };
        // It may have taken on other types that it found changed, which its successor would find unchanged.
        owed.extent.all |= !owed.extent.resources.is_empty() || !owed.extent.namespaces.is_empty();
        self.asked.add(owed);
        true
    }

    /// When the next one starts. Only a `paced` link starts any that no person has asked for.
    pub fn due(&self, paced: bool, now: Instant) -> Option<Instant> {
        if self.running.is_some() || !paced {
            return (self.running.is_none() && self.asked.by_person).then_some(now);
        }
        let asked = (!self.asked.extent.is_empty()).then_some(now);
        let due = [asked, self.retry_at, self.periodic_at].into_iter().flatten().min()?;
        // An edit to the manifests is waited for. If edits come faster than sweeps end, they are gathered too.
        let is_edit = self.has_ended && self.asked.unsettles && !self.asked.extent.flows.is_empty();
        Some(self.began.filter(|_| !is_edit).map_or(due, |began| due.max(began + SHORTEST_GAP)))
    }

    pub fn start(&mut self, number: u64, now: Instant) -> Extent {
        let mut owed = take(&mut self.asked);
        owed.extent.all |= self.periodic_at.take_if(|at| *at <= now).is_some();
        // A sweep of a part builds on the one before, so that must have left nothing out.
        owed.extent.all |= !self.is_complete();
        if owed.extent.all || self.retry_at.is_some_and(|at| at <= now) {
            owed.add(take(&mut self.retry));
            self.retry_at = None;
        }
        let extent = owed.extent.clone();
        self.has_ended = false;
        (self.running, self.began, self.orphans_noted) = (Some((number, owed)), Some(now), false);
        extent
    }

    pub fn end(&mut self, swept: Option<Swept>, interval: Option<Duration>, now: Instant) {
        let Some((_, Owed { extent, unsettles, .. })) = self.running.take() else { return };
        self.has_ended = swept.is_some();
        let interval = interval.unwrap_or_default().mul_f64(0.9 + fastrand::f64() / 10.0);
        let took = now - self.began.unwrap_or(now);
        let longest_pause = match &swept {
            None => Some(LONGEST_RETRY),
            // Another pass has failed to connect meanwhile.
            Some(_) if self.retry.unsettles => Some(LONGEST_RETRY),
            // A long sweep that always has one problem must not run without a break.
            Some(swept) if swept.troubled => Some(LONGEST_RETRY.max(took * 10).min(interval)),
            Some(swept) => swept.look_again.then_some(interval),
        };
        if extent.all {
            self.periodic_at = swept.is_some().then(|| now + interval);
        }
        if let Some(longest) = longest_pause {
            self.retry.add(Owed { extent, unsettles: unsettles && swept.is_none(), by_person: false });
            let at = now + self.backoff.next(longest);
            self.retry_at = Some(self.retry_at.map_or(at, |earlier| earlier.min(at)));
        } else if self.retry_at.is_none() {
            self.backoff.reset();
        }
        if let Some(swept) = swept {
            self.problems = swept.problems;
        }
    }
}
