//! What a link watches on its provider, and when its polls start.
//!
//! A round of polls covers every watch, for one window. A watch that is added meanwhile gets a poll of its own
//! for the rest of the window, and disturbs no other.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::event::{Command, Poll, Watched};
use crate::{backoff::Backoff, object::Problem};

/// Servers allow 100 streams on a connection, and a watch holds one.
const WATCHES_PER_CLIENT: usize = 80;
/// A short sweep starts its polls once, at its end. Status must not wait for the end of a long one.
const GATHERING: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A broken connection or an expired cursor is no news, unless it keeps happening.
const TOLERATED_FAILURES: u8 = 2;

#[derive(Default)]
pub(super) struct Polls {
    /// Each with whether a poll of this round has it.
    cursors: BTreeMap<Arc<Watched>, (String, bool)>,
    /// When those that no poll has get one.
    due: Option<Instant>,
    /// When each poll that is running began.
    running: Vec<Instant>,
    round_end: Option<Instant>,
    failures: Option<Failures>,
}

struct Failures {
    count: u8,
    last: Instant,
    problem: Problem,
    backoff: Backoff,
    pause_until: Instant,
}

impl Polls {
    pub fn has(&self, watched: &Watched) -> bool {
        self.cursors.contains_key(watched)
    }

    pub fn problem(&self) -> Option<&Problem> {
        let failures = self.failures.as_ref()?;
        (failures.count > TOLERATED_FAILURES).then_some(&failures.problem)
    }

    pub fn add(&mut self, watched: Arc<Watched>, cursor: String, now: Instant) {
        if !self.has(&watched) {
            self.cursors.insert(watched, (cursor, false));
            self.due.get_or_insert(now + GATHERING);
        }
    }

    pub fn remove(&mut self, watched: &Watched) {
        self.cursors.remove(watched);
    }

    pub fn advance(&mut self, watched: &Watched, cursor: String) {
        if let Some((stored, _)) = self.cursors.get_mut(watched) {
            *stored = cursor;
        }
    }

    pub fn swept(&mut self, keeps: impl Fn(&Watched) -> bool, now: Instant) {
        self.cursors.retain(|watched, _| keeps(watched));
        self.due = Some(now);
    }

    pub fn stop(&mut self, commands: &mut Vec<Command>) {
        if !std::mem::take(&mut self.running).is_empty() {
            commands.push(Command::CancelPolls);
        }
    }

    /// The cursors may be of no use any more. A sweep brings new ones.
    pub fn forget(&mut self, commands: &mut Vec<Command>) {
        self.stop(commands);
        (self.cursors, self.due, self.round_end) = Default::default();
    }

    /// What failed with the old credentials may work with the new.
    pub fn hurry(&mut self) {
        if let Some(failures) = &mut self.failures {
            failures.pause_until = failures.last;
        }
    }

    pub fn failed(
        &mut self,
        began: Instant,
        problem: Problem,
        lost: Option<&Watched>,
        now: Instant,
        commands: &mut Vec<Command>,
    ) {
        match lost {
            Some(watched) => _ = self.cursors.remove(watched),
            None => self.stop(commands),
        }
        // Watches that fail together count once.
        if self.failures.as_ref().is_none_or(|failures| failures.last <= began || lost.is_none()) {
            let (count, mut backoff) =
                self.failures.take().map(|failures| (failures.count, failures.backoff)).unwrap_or_default();
            let pause_until = now + backoff.next(LONGEST_PAUSE);
            self.failures =
                Some(Failures { count: count.saturating_add(1), last: now, problem, backoff, pause_until });
            commands.push(Command::Report);
        }
    }

    /// That proves nothing while a watch that has failed is still waiting for its next try.
    pub fn works(&mut self, began: Instant, all_listed: bool, commands: &mut Vec<Command>) {
        let has_all = all_listed && self.due.is_none();
        if has_all && self.failures.take_if(|failures| failures.last < began).is_some() {
            commands.push(Command::Report);
        }
    }

    pub fn ended(&mut self, began: Instant) {
        if let Some(index) = self.running.iter().position(|other| *other == began) {
            self.running.swap_remove(index);
        }
    }

    /// Starts the polls that are due. Otherwise returns when some will be.
    pub fn schedule(&mut self, span: Duration, now: Instant, commands: &mut Vec<Command>) -> Option<Instant> {
        let new_round = self.running.is_empty();
        let due = if new_round && self.round_end.is_some() { Some(now) } else { self.due }?;
        let due = self.failures.as_ref().map_or(due, |failures| due.max(failures.pause_until));
        if due > now {
            return Some(due);
        }
        // Whole seconds, as the server counts. The jitter spreads links that started together.
        let longest = span.as_secs().max(1);
        let aged = new_round && self.round_end.is_some();
        self.round_end.take_if(|_| new_round);
        let length = Duration::from_secs(longest - fastrand::u64(0..=longest / 20));
        let end = *self.round_end.get_or_insert(now + length);
        if end < now + Duration::from_secs(1) {
            return None;
        }
        self.due = None;
        let waiting = self.cursors.iter_mut().filter_map(|(watched, (cursor, polled))| {
            (!std::mem::replace(polled, true) || new_round).then(|| (watched.clone(), cursor.clone()))
        });
        let waiting: Vec<_> = waiting.collect();
        // Without a watch, a poll still shows that the provider answers.
        let idle = (new_round && waiting.is_empty()).then_some(&[][..]);
        for watches in waiting.chunks(WATCHES_PER_CLIENT).chain(idle) {
            self.running.push(now);
            let on_trial = self.failures.is_some();
            commands.push(Command::Poll(Poll { watches: watches.to_vec(), began: now, end, aged, on_trial }));
        }
        None
    }
}
