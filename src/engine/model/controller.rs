//! One link around the real ledger. It stands in for the triggers, `poll`, `keyed` and `sweep`.
//!
//! A step returns whether it found something to do.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bindery_api::Reason;
use tokio::time::Instant;

use super::{
    attempt::Attempt,
    objects::{Remote, Source},
    world::World,
};
use crate::{
    cluster::Version,
    engine::{
        Key, Sighting, StatusPlace,
        facts::{Facts, Observation},
        ledger::{Ledger, Outcome, Reaction},
        mirror::Mirror,
        plan::Verdict,
    },
};

pub struct Controller {
    pub now: Instant,
    pub owes_sweep: bool,
    ledger: Ledger,
    attempts: Vec<Attempt>,
    relays: VecDeque<Relay>,
    /// When the sweep under way began, by the ledger's clock, and what it does next.
    sweep: Option<(u64, Phase)>,
}

struct Relay {
    at: usize,
    source: Version,
    mirror: Mirror,
    copy: Remote,
}

/// The lists grow stale while a sweep works through them.
enum Phase {
    ListCopies,
    ListSources(BTreeMap<usize, Facts>),
    Visit(BTreeMap<usize, Facts>, Vec<(usize, Source)>),
    Settle(BTreeSet<usize>),
}

impl Controller {
    pub fn new() -> Self {
        Self {
            now: Instant::now(),
            owes_sweep: true,
            ledger: Ledger::default(),
            attempts: Vec::new(),
            relays: VecDeque::new(),
            sweep: None,
        }
    }

    pub fn verdict(&self, key: &Key) -> Verdict {
        self.ledger.get(key).map_or(Verdict::Gone, |entry| entry.verdict.clone())
    }

    /// To be called between any two steps.
    pub fn witness(&mut self, world: &World) {
        for attempt in &mut self.attempts {
            attempt.condemned |= world.condemns(attempt.at);
        }
    }

    pub fn restart(&mut self, world: &mut World) {
        if !self.attempts.is_empty() {
            world.saw("a restart interrupts a reconcile");
        }
        world.tell("restart".into());
        world.source_events.clear();
        world.copy_events.clear();
        *self = Self { now: self.now, ..Self::new() };
    }

    /// The process dies, or one task.
    pub fn crash(&mut self, world: &mut World) {
        if world.one_in(4) {
            self.restart(world);
        } else if let Some(attempt) = self.attempts.pop() {
            world.tell(format!("{}: abandoned", attempt.at));
            self.ledger.abandon(&world.slots[attempt.at].site.key, self.now);
        }
    }

    pub fn hear_of_source(&mut self, world: &mut World) -> bool {
        let Some((at, source)) = world.deliver(|world| &mut world.source_events) else { return false };
        world.tell(format!("{at}: news of the source: {:?}", source.as_ref().map(|source| &source.version)));
        let key = &world.slots[at].site.key;
        match source {
            Some(source) => {
                self.ledger.source_changed(key, &source.object().metadata.slim(), self.now);
            }
            None => self.ledger.source_left(key, self.now),
        }
        true
    }

    pub fn hear_of_copy(&mut self, world: &mut World) -> bool {
        let Some((at, copy)) = world.deliver(|world| &mut world.copy_events) else { return false };
        world.tell(format!("{at}: news of the copy: {:?}", copy.as_ref().map(|copy| &copy.version)));
        let site = &world.slots[at].site;
        if let Some(copy) = copy {
            let reaction = self.ledger.copy_observed(&site.key, copy.facts(site), true, self.now);
            if let Reaction::Relay(source, mirror) = reaction {
                self.relays.push_back(Relay { at, source, mirror, copy });
            }
        } else {
            self.ledger.copy_left(&site.key, self.now);
        }
        true
    }

    pub fn relay(&mut self, world: &mut World) -> bool {
        let Some(Relay { at, source, mirror, copy }) = self.relays.pop_front() else { return false };
        let landed = world.patch_status(at, &source, mirror.translate(&copy.object(), true)) == Ok(true);
        world.saw(if landed { "a status is relayed" } else { "a relay fails" });
        let slot = &world.slots[at];
        if let Some(source) = slot.source.as_ref().filter(|_| landed) {
            let facts = copy.facts(&slot.site);
            let outcome = Outcome {
                verdict: Verdict::Synced(facts.health.clone()),
                source: Some(source.version.clone()),
                mirror: Some(Mirror::of(&source.object(), StatusPlace::Subresource)),
                copy: Some(facts),
                ..Outcome::default()
            };
            self.ledger.finish(&slot.site.key, outcome, false, self.now);
        } else {
            self.ledger.recheck(&slot.site.key, self.now);
            self.ledger.abandon(&slot.site.key, self.now);
        }
        true
    }

    /// A keyed pass takes the next key that is due.
    pub fn take(&mut self, world: &mut World) -> bool {
        let Some(work) = self.ledger.take(self.now) else { return false };
        if matches!(work.copy, Observation::Present(_)) {
            world.saw("remembered facts stand in for a read");
        }
        self.start(Attempt::new(world.slot_of(&work.key), work.source, work.copy, false));
        true
    }

    fn start(&mut self, attempt: Attempt) {
        let mut leased =
            self.attempts.iter().map(|other| other.at).chain(self.relays.iter().map(|relay| relay.at));
        assert!(!leased.any(|at| at == attempt.at), "a key is leased twice");
        self.attempts.push(attempt);
    }

    /// One round of one of the reconciles under way.
    pub fn advance(&mut self, world: &mut World) -> bool {
        if self.attempts.is_empty() {
            return false;
        }
        let index = world.rng.usize(..self.attempts.len());
        let Some(verdict) = self.attempts[index].round(world) else { return true };
        match &verdict {
            Verdict::Stray => world.saw("a stray is reported"),
            Verdict::Trouble(problem) if problem.reason == Reason::Conflict => {
                world.saw("a conflict is reported");
            }
            _ => {}
        }
        let attempt = self.attempts.remove(index);
        let (key, in_sweep) = (&world.slots[attempt.at].site.key, attempt.in_sweep);
        let known = self.ledger.get(key).and_then(|entry| entry.copy.clone());
        self.ledger.finish(key, attempt.outcome(verdict, known), in_sweep, self.now);
        true
    }

    pub fn sweep(&mut self, world: &mut World) -> bool {
        if let Some((began, phase)) = self.sweep.take() {
            self.sweep = self.go_on(world, began, phase).map(|phase| (began, phase));
        } else if std::mem::take(&mut self.owes_sweep) {
            world.tell("a sweep begins".into());
            self.sweep = Some((self.ledger.tick(), Phase::ListCopies));
        } else {
            return false;
        }
        self.ledger.sweeping = self.sweep.is_some();
        true
    }

    /// `None` when the sweep has ended.
    fn go_on(&mut self, world: &mut World, began: u64, phase: Phase) -> Option<Phase> {
        if matches!(phase, Phase::ListCopies | Phase::ListSources(_)) && world.reach().is_err() {
            self.owes_sweep = true;
            return None;
        }
        let drained = !self.attempts.iter().any(|attempt| attempt.in_sweep);
        match phase {
            Phase::ListCopies => {
                let slots = world.slots.iter().enumerate();
                let copies = slots.filter_map(|(at, slot)| Some((at, slot.our_copy()?.facts(&slot.site))));
                let news = copies.filter(|(at, facts)| {
                    !self.ledger.confirm_listed(&world.slots[*at].site.key, facts, began)
                });
                Some(Phase::ListSources(news.collect()))
            }
            Phase::ListSources(copies) => {
                world.tell("the sweep lists the sources".into());
                let page =
                    world.slots.iter().enumerate().filter_map(|(at, slot)| Some((at, slot.source.clone()?)));
                Some(Phase::Visit(copies, page.collect()))
            }
            Phase::Visit(copies, page) if page.is_empty() && drained => {
                let unvisited = self.ledger.entries().filter(|(_, entry)| entry.visited != began);
                Some(Phase::Settle(
                    unvisited.map(|(key, _)| world.slot_of(key)).chain(copies.into_keys()).collect(),
                ))
            }
            Phase::Visit(mut copies, mut page) => {
                if let Some((at, source)) = page.pop() {
                    let known = || self.ledger.listed(&world.slots[at].site.key, began).cloned();
                    let copy =
                        copies.remove(&at).or_else(known).map_or(Observation::Presumed, Observation::Present);
                    self.visit(world, began, at, &source, copy);
                }
                Some(Phase::Visit(copies, page))
            }
            Phase::Settle(left) if left.is_empty() && drained => None,
            Phase::Settle(mut left) => {
                if let Some(at) = left.last().copied()
                    && let Some(work) = self.ledger.claim(&world.slots[at].site.key, self.now)
                {
                    left.remove(&at);
                    self.start(Attempt::new(at, work.source, work.copy, true));
                }
                Some(Phase::Settle(left))
            }
        }
    }

    fn visit(&mut self, world: &mut World, began: u64, at: usize, source: &Source, copy: Observation) {
        let slot = &world.slots[at];
        if self.ledger.visit(&slot.site.key, began, &copy) {
            if slot.source.as_ref().is_none_or(|live| live.version != source.version) {
                world.saw("a sweep works from a stale page");
            }
            self.start(Attempt::new(at, Sighting::Whole(Box::new(source.object())), copy, true));
        } else {
            self.ledger.reserve(&slot.site.key);
            world.saw("a sweep meets a busy key");
        }
    }
}
