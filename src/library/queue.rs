//! Which keys of one cluster are due. It has no clock and does no I/O.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use super::Next;
use crate::{backoff::Backoff, object::Place};

const LONGEST_BACKOFF: Duration = Duration::from_mins(5);

/// How a call ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Done(Next),
    /// The object does not exist.
    Gone,
    Failed,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Idle,
    Due(Instant),
    Running,
    /// The object has changed since its call began.
    Outdated,
}

#[derive(Default)]
struct Entry {
    state: State,
    backoff: Backoff,
    failing: bool,
}

#[derive(Default)]
pub struct Queue {
    entries: HashMap<Place, Entry>,
    due: BTreeSet<(Instant, Place)>,
}

impl Queue {
    /// Asks for a call as soon as may be.
    pub fn notice(&mut self, place: Place, now: Instant) {
        let entry = self.entries.entry(place.clone()).or_default();
        match entry.state {
            State::Running | State::Outdated => entry.state = State::Outdated,
            State::Due(at) if at <= now => {}
            State::Due(_) | State::Idle => {
                if let State::Due(at) = std::mem::replace(&mut entry.state, State::Due(now)) {
                    self.due.remove(&(at, place.clone()));
                }
                self.due.insert((now, place));
            }
        }
    }

    pub fn notice_all(&mut self, now: Instant) {
        self.notice_where(|_| true, now);
    }

    pub fn notice_failing(&mut self, now: Instant) {
        self.notice_where(|entry| entry.failing, now);
    }

    fn notice_where(&mut self, wanted: fn(&Entry) -> bool, now: Instant) {
        let entries = self.entries.iter().filter(|(_, entry)| wanted(entry));
        let places: Vec<_> = entries.map(|(place, _)| place.clone()).collect();
        for place in places {
            self.notice(place, now);
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due.first().map(|(at, _)| *at)
    }

    /// The key that has been due for longest. It is not handed out again before `finish`.
    pub fn take(&mut self, now: Instant) -> Option<Place> {
        if self.next_due()? > now {
            return None;
        }
        let (_, place) = self.due.pop_first()?;
        self.entries.get_mut(&place)?.state = State::Running;
        Some(place)
    }

    pub fn finish(&mut self, place: Place, ending: Ending, now: Instant) {
        let Some(mut entry) = self.entries.remove(&place) else { return };
        entry.failing = matches!(ending, Ending::Failed);
        if !entry.failing {
            entry.backoff.reset();
        }
        let delay = match ending {
            _ if entry.state == State::Outdated => Some(Duration::ZERO),
            Ending::Gone => return,
            Ending::Done(Next::OnChange) => None,
            Ending::Done(Next::After(delay)) => Some(delay),
            Ending::Failed => Some(entry.backoff.next(LONGEST_BACKOFF)),
        };
        let at = delay.and_then(|delay| now.checked_add(delay));
        entry.state = at.map_or(State::Idle, State::Due);
        self.due.extend(at.map(|at| (at, place.clone())));
        self.entries.insert(place, entry);
    }
}

#[cfg(test)]
mod tests;
