//! Which sweeps a link owes, and what it has to report.

use std::sync::Arc;

use super::Link;
use crate::{
    cluster::Problem,
    engine::{Setback, Standing, Tally},
};

/// Requests for a sweep are numbered. A sweep answers all that were made before it began.
#[derive(Default)]
pub(super) struct Progress {
    asked: u64,
    begun: Option<u64>,
    /// The last request that a sweep has answered, if only by failing to connect.
    attempted: Option<u64>,
    /// The last request that a sweep has answered to the end.
    completed: Option<u64>,
    /// Until this request is completed, the ledger does not tell the whole story.
    unsettled_by: u64,
    /// The last request that a person made.
    requested: u64,
    /// A sweep may clear the note of unreached orphans only if none was added while it ran.
    orphans_noted: u64,
    setbacks: Vec<Setback>,
    /// Why polls keep failing.
    deafness: Option<Problem>,
}

impl Progress {
    fn is_settled(&self) -> bool {
        self.completed >= Some(self.unsettled_by)
    }

    fn is_complete(&self) -> bool {
        self.is_settled() && Setback::hide_nothing(&self.setbacks)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Clean,
    /// Clean, but worth repeating soon.
    Unsure,
    Setbacks,
    Unconnected,
}

/// All that a link has to say.
#[expect(clippy::struct_excessive_bools, reason = "independent facts about a link")]
pub struct Report {
    pub standing: Arc<Standing>,
    pub has_provider: bool,
    /// A sweep has ended since the last change of what is wanted.
    pub settled: bool,
    /// Every list of that sweep succeeded, so the ledger holds every key. Polls may fail all the same.
    pub complete: bool,
    /// The sweep that a person last asked for has ended.
    pub request_handled: bool,
    pub setbacks: Vec<Setback>,
    pub tally: Tally,
}

impl Report {
    /// Whether waiting would not tell more.
    pub fn has_answered(&self) -> bool {
        self.settled || self.standing.failure().is_some()
    }
}

/// A sweep under way.
pub struct Ticket<'a> {
    link: &'a Link,
    number: u64,
    orphans_noted: u64,
}

impl Ticket<'_> {
    /// `setbacks` is unset if the sweep could not connect.
    pub fn end(self, setbacks: Option<Vec<Setback>>) -> Ending {
        let link = self.link;
        let counts = |setback: &Setback| !setback.unless_offered || !link.board.is_offered(&setback.resource);
        let ending = match &setbacks {
            None => Ending::Unconnected,
            Some(setbacks) if setbacks.iter().any(counts) => Ending::Setbacks,
            Some(_) => Ending::Clean,
        };
        if ending == Ending::Clean && link.standing().unreached_orphans {
            let tally = Tally::of(&link.ledger.lock());
            if tally.strays + tally.troubled == 0 && link.progress.lock().orphans_noted == self.orphans_noted
            {
                link.update(|standing| standing.unreached_orphans = false);
            }
        }
        let mut progress = link.progress.lock();
        progress.attempted = Some(self.number);
        if let Some(setbacks) = setbacks {
            progress.completed = Some(self.number);
            progress.setbacks = setbacks;
        }
        ending
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.link.ledger.lock().end_sweep();
        self.link.board.changed_urgently();
    }
}

impl Link {
    pub(in crate::engine) fn begin_sweep(&self) -> Ticket<'_> {
        self.ledger.lock().sweeping = true;
        let mut progress = self.progress.lock();
        // A retry counts as a request, so that it answers an outage that began after the last one.
        progress.asked += 1;
        progress.begun = Some(progress.asked);
        Ticket { link: self, number: progress.asked, orphans_noted: progress.orphans_noted }
    }

    pub(in crate::engine) fn note_unreached(&self) {
        self.progress.lock().orphans_noted += 1;
        self.update(|standing| standing.unreached_orphans = true);
    }

    pub(in crate::engine) fn sweep_is_asked_for(&self) -> bool {
        let progress = self.progress.lock();
        progress.begun < Some(progress.asked)
    }

    /// Asks for a sweep that is expected to change nothing. Status does not wait for it.
    pub fn ask_for_sweep(&self) {
        self.progress.lock().asked += 1;
        self.sweep_wake.notify_one();
    }

    /// Asks for a sweep on a person's behalf.
    pub fn request_sweep(&self) {
        self.ask_for_sweep();
        let mut progress = self.progress.lock();
        progress.requested = progress.asked;
    }

    /// Only a sweep that begins after this settles the link. Without `at_once`, that is its next retry.
    pub(in crate::engine) fn unsettle(&self, at_once: bool) {
        let mut progress = self.progress.lock();
        progress.unsettled_by = progress.asked + 1;
        drop(progress);
        if at_once {
            self.ask_for_sweep();
        }
    }

    /// The tender has something to do if it answers for unrouted objects, or did until now.
    pub(in crate::engine) fn resweep_if_tending(&self) {
        if self.tends_unrouted() || !self.lanes().is_empty() {
            self.unsettle(true);
        }
    }

    /// What is wanted has changed: ends the sweep under way, and starts another.
    pub fn resweep(&self) {
        self.unsettle(true);
        self.renew();
        self.board.changed_urgently();
    }

    /// The lanes are out of date, so nothing is written until a sweep has made new ones.
    pub fn restart(&self) {
        if let Some(open) = self.open.lock().as_mut() {
            open.current = false;
        }
        Arc::make_mut(&mut self.standing.lock()).offers_are_complete = false;
        self.resweep();
    }

    pub(in crate::engine) fn set_deafness(&self, problem: Option<Problem>) {
        let mut progress = self.progress.lock();
        if progress.deafness != problem {
            progress.deafness = problem;
            self.board.changed();
        }
    }

    pub(in crate::engine) fn is_settled(&self) -> bool {
        self.progress.lock().is_settled()
    }

    /// Whether the last sweep was for what is wanted now, and all of its lists succeeded.
    pub(in crate::engine) fn knows_every_key(&self) -> bool {
        let progress = self.progress.lock();
        progress.is_complete() && progress.completed == progress.begun
    }

    pub fn report(&self) -> Report {
        // Progress is read first: a ledger that is newer than a settled sweep is still settled.
        let progress = self.progress.lock();
        let (settled, complete) = (progress.is_settled(), progress.is_complete());
        let request_handled = progress.attempted >= Some(progress.requested);
        let deafness = progress.deafness.iter().map(|problem| Setback::sync("", problem.clone()));
        let setbacks = progress.setbacks.iter().cloned().chain(deafness).filter(|_| settled).collect();
        drop(progress);
        let (standing, ledger) = (self.standing(), self.ledger.lock());
        let tally = Tally::of(&ledger);
        Report {
            standing,
            has_provider: self.has_provider,
            settled,
            complete,
            request_handled,
            setbacks,
            tally,
        }
    }
}
