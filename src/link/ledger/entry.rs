use std::{sync::Arc, time::Duration};

use bindery_api::{Reason, binding::DeletionPolicy};
use tokio::time::Instant;

use super::fight::Fight;
use crate::{
    backoff::Backoff,
    decide::{
        Facts, Key, Observation, Ownership, Reference, SCHEDULING_GRACE, SourceState, SourceStatus, Verdict,
    },
    object::{Meta, PackedMeta, Version},
};

/// Trouble that passes by itself is retried at least this often.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Trouble that needs a person. A thousand such objects cost a few requests a second.
const LONGEST_RETRY: Duration = Duration::from_mins(3);

/// What the ledger remembers of one key.
#[derive(Default)]
pub struct Entry {
    pub verdict: Verdict,
    pub source: Option<Version>,
    pub copy: Option<Facts>,

    pub tombstone: Option<Box<Tombstone>>,
    /// The sweep that last came by.
    pub visited: u64,
    /// The last sweep whose list showed the copy just as it is known here.
    pub(super) listed: u64,
    /// This process has itself synced the copy.
    pub(super) vouched: bool,
    pub status: Option<SourceStatus>,
    pub(super) references: Vec<Reference>,
    pub(super) stage: Stage,
    pub(super) news: Option<Box<News>>,
    /// The ledger's clock when anything last happened to the key.
    pub(super) touched: u64,
    pub(super) due: Option<Instant>,
    pub(super) backoff: Backoff,
    pub fight: Option<Box<Fight>>,
    /// The copy's fields as our last write left them, if they look drifted although nothing more can be done.
    pub accepted: Option<Arc<str>>,
}

/// A bound object that was seen to be deleted, although our finalizer never held it.
#[derive(Clone)]
pub struct Tombstone {
    pub(super) uid: String,
    pub annotation: Option<DeletionPolicy>,
}

impl Tombstone {
    pub fn of(last: &Meta) -> Self {
        Self { uid: last.uid.clone(), annotation: last.deletion_policy() }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Idle,
    Queued,
    Leased,
}

pub(super) struct News {
    pub source: Option<Sign>,
    pub metadata: Option<(PackedMeta, Instant)>,
    pub copy: Option<Sign>,
    pub recheck: bool,
    pub since: Instant,
}

impl News {
    pub fn new(since: Instant) -> Self {
        Self { source: None, metadata: None, copy: None, recheck: false, since }
    }
}

pub(super) enum Sign {
    At(Version),
    Left,
}

/// A leased key, with the observations that come with it.
pub struct Work {
    pub key: Key,
    pub source: SourceState,
    pub copy: Observation,
    /// When the source was observed, or else leased.
    pub since: Instant,
    /// When the change that this is about was noticed.
    pub noticed: Option<Instant>,
}

impl Work {
    pub fn unread(key: Key, since: Instant) -> Self {
        Self { key, source: SourceState::Unread, copy: Observation::Unread, since, noticed: None }
    }
}

/// How a lease ended.
#[derive(Default)]
pub struct Outcome {
    pub verdict: Verdict,
    pub source: Option<Version>,
    pub status: Option<SourceStatus>,
    pub copy: Option<Facts>,
    /// Set if the copy was repaired.
    pub fight: Option<Box<Fight>>,
    /// Set if the copy's fields were just written, and still look drifted.
    pub accepted: bool,
    /// The copy is being pruned or unbound.
    pub removing: bool,
    /// When a pending removal is worth another look, if that is known.
    pub retry_at: Option<Instant>,
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, ..Self::default() }
    }
}

impl Entry {
    /// Whether nothing is known to be left to do.
    pub fn is_at_rest(&self) -> bool {
        self.stage == Stage::Idle && self.news.is_none() && self.verdict != Verdict::Unjudged
    }

    /// Whether it is only a note about a copy that stays as it is.
    pub fn lingers(&self) -> bool {
        matches!(self.verdict, Verdict::Stray | Verdict::Spared) && self.is_at_rest()
    }

    /// Why a claimed object cannot cross, unless that passes by itself.
    pub(super) fn obstacle(&self) -> Option<String> {
        let ownership = self.copy.as_ref().map(|copy| &copy.ownership);
        match &self.verdict {
            Verdict::Trouble(problem) if !problem.may_pass() && problem.reason != Reason::Contested => {
                Some(problem.message.clone())
            }
            // Another Binding carries the very same object.
            Verdict::Clash(_) if matches!(ownership, Some(Ownership::Rival { same_source: true, .. })) => {
                None
            }
            Verdict::Clash(binding) => {
                Some(format!("Binding {binding} claims it too; narrow one of the claims"))
            }
            _ => None,
        }
    }

    pub(super) fn knows_source(&self, version: &Version) -> bool {
        self.source.as_ref().is_some_and(|known| known.includes(version))
    }

    pub fn knows_copy(&self, version: &Version) -> bool {
        self.copy.as_ref().is_some_and(|known| known.version.includes(version))
    }

    /// Whether these facts change nothing but the status and health of a copy that is in sync.
    pub(super) fn takes_as_status(&self, facts: &Facts) -> bool {
        self.is_at_rest()
            && matches!(self.verdict, Verdict::Synced(_))
            && !facts.deleting
            && !facts.health.changes_with_time()
            && self.copy.as_ref().is_some_and(|known| facts.differs_only_in_status(known))
    }

    /// Until when news of the copy alone must wait.
    pub(super) fn truce(&self) -> Option<Instant> {
        let only_copy = self.news.as_ref().is_some_and(|news| news.source.is_none() && !news.recheck);
        self.fight.as_ref().filter(|_| only_copy)?.truce()
    }

    /// Takes in an outcome, and returns when to look again.
    pub(super) fn settle(&mut self, outcome: Outcome, now: Instant) -> Option<Instant> {
        let Outcome { verdict, source, status, copy, fight, accepted, retry_at, .. } = outcome;
        self.tombstone
            .take_if(|tombstone| source.as_ref().is_some_and(|source| *source.uid != tombstone.uid));
        self.vouched = copy.is_some() && (self.vouched || matches!(verdict, Verdict::Synced(_)));
        (self.stage, self.verdict, self.source, self.status, self.copy) =
            (Stage::Idle, verdict, source, status, copy);
        self.drop_echoes();
        let copy = self.copy.as_ref();
        self.fight =
            fight.or(self.fight.take()).filter(|it| copy.is_none_or(|copy| it.goes_on(&copy.digest, now)));
        self.accepted = copy
            .map(|copy| &copy.fields)
            .filter(|it| accepted || self.accepted.as_ref() == Some(it))
            .cloned();
        let pause = match &self.verdict {
            Verdict::Trouble(problem) if problem.reason == Reason::Contested => {
                return self.fight.as_ref().map(|fight| fight.calm_at);
            }
            Verdict::Trouble(problem) if problem.may_pass() => self.backoff.next(LONGEST_WAIT),
            Verdict::Trouble(_) => self.backoff.next(LONGEST_RETRY),
            Verdict::Pending(_) if retry_at.is_some() => return retry_at,
            Verdict::Clash(_) | Verdict::Pending(_) => self.backoff.next(LONGEST_WAIT),
            Verdict::Synced(health) if health.changes_with_time() => SCHEDULING_GRACE,
            _ => {
                self.backoff.reset();
                return None;
            }
        };
        Some(now + pause)
    }

    fn drop_echoes(&mut self) {
        let Some(mut news) = self.news.take() else { return };
        let gone = self.verdict == Verdict::Gone;
        let is_echo = |sign: &Sign, known: &dyn Fn(&Version) -> bool| match sign {
            Sign::At(version) => known(version),
            Sign::Left => gone,
        };
        if news.source.take_if(|sign| is_echo(sign, &|version| self.knows_source(version))).is_some() {
            news.metadata = None;
        }
        news.copy.take_if(|sign| is_echo(sign, &|version| self.knows_copy(version)));
        self.news = (news.recheck || news.source.is_some() || news.copy.is_some()).then_some(news);
    }
}
