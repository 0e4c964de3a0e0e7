//! All that a link remembers, and when it does what. It has no client and no clock.

mod event;
mod polls;
mod report;
mod sweeps;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bindery_api::status::Flow;
use tokio::time::Instant;

pub use self::{
    event::{Command, Event, Holder, Pace, Poll, Swept, WaitingFor, Watched},
    report::{Delivery, Report},
};
use self::{polls::Polls, sweeps::Sweeps};
use super::{
    counts::Counts,
    extent::Extent,
    ledger::{Ledger, Outcome, Reaction, Work},
    places::Places,
    provider::{ProviderEvent, ProviderState, Role},
    synced_type::{SyncedType, TypeProblem},
};
use crate::{
    decide::{Health, Key, Sources, TypeId, Verdict, rollout::Order},
    object::problem,
};

/// Enough to keep a server busy from 50 ms away.
pub const PARALLEL_KEYS: usize = 64;
/// A keyed pass takes new keys for this long at most. The next one reads the Secret again.
const LONGEST_KEYED_PASS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct LinkState {
    pub provider: Arc<ProviderState>,
    pub ledger: Ledger,
    /// The types of the last sweep. They are in the stored inventory.
    pub types: Vec<Arc<SyncedType>>,
    /// The places that the stored status shows as allowed, and that may so be written.
    pub writable: Arc<Places>,
    /// When to send [`Event::Tick`].
    pub alarm: Option<Instant>,
    serving: bool,
    /// Unset on a link that does nothing but the sweeps that it is asked for.
    pace: Option<Pace>,
    /// Whether `types` were made for the spec that is served.
    types_are_current: bool,
    sweeps: Sweeps,
    polls: Polls,
    keyed: KeyedPass,
    /// They outlast the pass that took them, so the bound on them is the link's.
    keys_in_flight: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum KeyedPass {
    #[default]
    None,
    Connecting,
    Until(Instant),
}

impl LinkState {
    /// It is paused until [`Event::Serve`].
    pub fn new(provider: ProviderState) -> Self {
        let mut state = Self { provider: Arc::new(provider), ..Self::default() };
        state.sweeps.ask(Extent::all(), true);
        state
    }

    pub fn on(&mut self, event: Event, now: Instant) -> Vec<Command> {
        let mut commands = Vec::new();
        self.take_in(event, now, &mut commands);
        self.schedule(now, &mut commands);
        commands
    }

    fn take_in(&mut self, event: Event, now: Instant, commands: &mut Vec<Command>) {
        let ledger = &mut self.ledger;
        match event {
            Event::Tick => {}
            Event::Pause => {
                self.serving = false;
                self.restart(commands);
            }
            Event::Serve(pace) => (self.serving, self.pace) = (true, pace),
            Event::Changed(extent) => self.changed(extent, commands),
            Event::Check(extent) => self.sweeps.ask(extent, false),
            Event::Requested => self.sweeps.request(),
            Event::CredentialsChanged => self.renew(commands),
            Event::Provider(event) => self.change_provider(event, commands),
            Event::Retry(waiting) => ledger.retry_where(now, |entry| waiting.includes(entry)),
            Event::Expect(key) if self.sweeps.is_asked_for() => ledger.reserve(&key),
            Event::Expect(key) => ledger.expect(&key, now),

            Event::SourceChanged(key, source) => ledger.source_changed(&key, &source, now),
            Event::SourceLeft(key, tombstone) => ledger.source_left(&key, tombstone, now),
            Event::CopyChanged(key, version) => ledger.copy_changed(&key, version, now),
            Event::CopyLeft(key) => ledger.copy_left(&key, now),
            Event::CopyObserved { key, facts, may_relay } => {
                // Its TTL may remove it before any pass can read it.
                if facts.once && facts.is_ours() && matches!(facts.health, Health::Failed(_)) {
                    let (place, digest) = (key.place.to_string(), facts.digest.to_string());
                    self.change_provider(ProviderEvent::JobRan { place, digest, failed: true }, commands);
                }
                match self.ledger.copy_observed(&key, facts, may_relay, now) {
                    Reaction::Nothing => {}
                    Reaction::Judged => commands.push(Command::Report),
                    Reaction::Relay => commands.push(Command::Lend(Work::unread(key, now))),
                }
            }
            Event::ReferentChanged(key) => ledger.recheck_referrers(&key, true, now),
            Event::Recheck(key) => ledger.recheck(&key, now),

            Event::CopyListed(key, sweep) => ledger.confirm_listed(&key, sweep),
            Event::Visit(work, sweep) if ledger.visit(&work.key, sweep, &work.copy) => {
                commands.push(Command::Lend(work));
            }
            // It is busy, and may be gone from the ledger by the time that the sweep comes back to it.
            Event::Visit(work, _) => ledger.reserve(&work.key),
            Event::Claim(key) => commands.extend(ledger.claim(&key, now).map(Command::Lend)),
            Event::Refers(key, references, holder) => {
                ledger.refer(&key, &references, holder == Holder::FullSweep, now);
            }
            Event::Returned(key, outcome, holder) => {
                self.keys_in_flight -= usize::from(holder == Holder::KeyedPass);
                match outcome {
                    Some(outcome) => ledger.finish(&key, outcome, holder == Holder::FullSweep, now),
                    None => ledger.abandon(&key, now),
                }
                // Even with the same verdict, the key may be the last that an unbind waited for.
                commands.push(Command::Report);
            }

            // A sweep that was cancelled may have had a last word.
            Event::Opened { sweep, .. } | Event::Listed(sweep, _, _) | Event::Swept(sweep, _)
                if !self.sweeps.is_running(sweep) => {}
            Event::Opened { types, writable, whole, .. } => {
                if whole {
                    ledger.keep_types(|id| types.iter().any(|synced| *synced.id == *id), now);
                }
                (self.types, self.writable, self.types_are_current) = (types, writable, true);
            }
            Event::Listed(_, watched, cursor) => self.polls.add(watched, cursor, now),
            Event::Swept(_, swept) => self.end_sweep(swept, now, commands),
            Event::KeyedPassConnected(connected) => {
                self.keyed =
                    if connected { KeyedPass::Until(now + LONGEST_KEYED_PASS) } else { KeyedPass::None };
            }

            Event::Advanced(watched, cursor) => self.polls.advance(&watched, cursor),
            Event::PollFailed(began, problem, lost) => {
                // Only a sweep brings a watch back, so one that keeps failing does not take the others with it.
                if let Some(watched) = &lost {
                    self.sweeps.ask(watched.extent(), false);
                }
                self.polls.failed(began, problem, lost.as_deref(), now, commands);
            }
            Event::Refused(watched) => self.polls.remove(&watched),
            Event::PollWorks(began) => self.polls.works(began, self.sweeps.is_idle(), commands),
            Event::PollEnded(began) => self.polls.ended(began),
            Event::Rewound => self.start_over(commands),
        }
    }

    fn changed(&mut self, extent: Extent, commands: &mut Vec<Command>) {
        // A sweep under way is no more out of date about a namespace than a watch that lags.
        if extent.all || !extent.flows.is_empty() {
            self.cancel_sweep(commands);
        }
        self.sweeps.ask(extent, true);
        self.end_keyed_pass(commands);
        commands.push(Command::ReportNow);
    }

    /// The types are out of date, so nothing is written until a sweep has made new ones.
    fn restart(&mut self, commands: &mut Vec<Command>) {
        self.types_are_current = false;
        Arc::make_mut(&mut self.provider).offers_are_complete = false;
        self.changed(Extent::all(), commands);
    }

    /// The versions that we know mean nothing to the cluster that answers now.
    fn start_over(&mut self, commands: &mut Vec<Command>) {
        self.polls.forget(commands);
        self.restart(commands);
    }

    /// The next passes read the Secret again. A sweep that has got going keeps its client, or frequent
    /// renewals would never let a long one end.
    fn renew(&mut self, commands: &mut Vec<Command>) {
        self.end_keyed_pass(commands);
        self.polls.stop(commands);
        self.polls.hurry();
        if self.provider.failure().is_some() {
            self.sweeps.ask(Extent::all(), false);
        }
        if !self.provider.is_connected() || !self.types_are_current {
            self.cancel_sweep(commands);
        }
    }

    fn change_provider(&mut self, event: ProviderEvent, commands: &mut Vec<Command>) {
        let is_order = matches!(event, ProviderEvent::Ordered(_));
        self.sweeps.orphans_noted |= matches!(event, ProviderEvent::Unreached);
        let before = self.provider.clone();
        Arc::make_mut(&mut self.provider).on(event);
        let after = self.provider.clone();
        if before == after {
            return;
        }
        commands.push(Command::Report);
        if !before.routes_like(&after) {
            commands.push(Command::Reroute);
        }
        if is_order && self.is_affected(&before.order, &after.order) {
            self.changed(Extent::flow(Flow::Manifest), commands);
        }
        if before.id.is_some() && before.id != after.id {
            self.ledger.forget_copies();
            self.start_over(commands);
        } else if (&before.secret, &before.declared, before.role)
            != (&after.secret, &after.declared, after.role)
        {
            self.restart(commands);
        } else if let Some(problem) = after.failure().filter(|_| before.connection != after.connection) {
            if !problem.is_outage() && before.is_connected() {
                self.cancel_sweep(commands);
            }
            // Whatever happens during an outage, a restore too, is found by the sweep that ends it.
            self.polls.forget(commands);
            self.sweeps.owe_after_outage(before.failure().is_none());
            commands.push(Command::ReportNow);
        }
    }

    /// Whether a new order calls for a sweep. Most only put into words what the link has.
    fn is_affected(&self, before: &Order, after: &Order) -> bool {
        let revision = |order: &Order| order.revision.clone().or(self.provider.given.clone());
        let may_have_spared = self.ledger.has_spared() || !self.sweeps.is_idle();
        (revision(before), &before.rollback) != (revision(after), &after.rollback)
            || before.prunes != after.prunes && (may_have_spared || self.ledger.has_removals())
    }

    fn cancel_sweep(&mut self, commands: &mut Vec<Command>) {
        if self.sweeps.cancel() {
            self.ledger.end_sweep();
            commands.push(Command::CancelSweep);
        }
    }

    fn end_sweep(&mut self, swept: Option<Swept>, now: Instant, commands: &mut Vec<Command>) {
        self.ledger.end_sweep();
        if let Some(swept) = &swept {
            self.polls.swept(|watched| swept.keeps(watched), now);
            let saw_all = swept.extent.all && !swept.troubled && !self.sweeps.orphans_noted;
            if saw_all && self.provider.unreached_orphans {
                let counts = Counts::of(&self.ledger);
                Arc::make_mut(&mut self.provider).unreached_orphans = counts.strays + counts.troubled > 0;
            }
        }
        self.sweeps.end(swept, self.pace.map(|pace| pace.interval), now);
        commands.push(Command::ReportNow);
    }

    fn end_keyed_pass(&mut self, commands: &mut Vec<Command>) {
        if std::mem::take(&mut self.keyed) != KeyedPass::None {
            commands.push(Command::Disconnect);
        }
    }

    /// Starts and stops passes, and sets the alarm for the next time that it may have to.
    fn schedule(&mut self, now: Instant, commands: &mut Vec<Command>) {
        let mut sweep_due = self.sweeps.due(self.pace.is_some(), now).filter(|_| self.serving);
        if sweep_due.take_if(|due| *due <= now).is_some() {
            let number = self.ledger.begin_sweep();
            commands.push(Command::Sweep(number, self.sweeps.start(number, now)));
        }
        // While the provider fails, only sweeps try again.
        let works = self.serving && self.types_are_current && self.provider.failure().is_none();
        let (mut keys_due, mut poll_due) = (None, None);
        if let Some(pace) = self.pace.filter(|_| works) {
            keys_due = self.schedule_keys(now, commands);
            poll_due = self.polls.schedule(pace.poll_window, now, commands);
        } else {
            self.end_keyed_pass(commands);
            self.polls.stop(commands);
        }
        self.alarm = [sweep_due, keys_due, poll_due].into_iter().flatten().min();
    }

    fn schedule_keys(&mut self, now: Instant, commands: &mut Vec<Command>) -> Option<Instant> {
        if let KeyedPass::Until(end) = self.keyed {
            while now < end
                && self.keys_in_flight < PARALLEL_KEYS
                && let Some(work) = self.ledger.take(now)
            {
                self.start_key(work, now, commands);
            }
            if now < end && self.keys_in_flight > 0 {
                return Some(end);
            }
            self.end_keyed_pass(commands);
        }
        let free = self.keyed == KeyedPass::None && self.keys_in_flight < PARALLEL_KEYS;
        let mut due = self.ledger.next_due(now).filter(|_| free);
        if due.take_if(|due| *due <= now).is_some() {
            self.keyed = KeyedPass::Connecting;
            commands.push(Command::Connect);
        }
        due
    }

    fn start_key(&mut self, work: Work, now: Instant, commands: &mut Vec<Command>) {
        if let Some(synced) = self.synced(&work.key.type_id) {
            self.keys_in_flight += 1;
            return commands.push(Command::Reconcile(synced, work));
        }
        let mut outcome = Outcome::from(Verdict::Gone);
        if !self.knows_every_key() {
            outcome.verdict = Verdict::Trouble(problem!(Progressing, "its type cannot be synced just now"));
            outcome.copy = self.ledger.get(&work.key).and_then(|entry| entry.copy.clone());
        }
        self.ledger.finish(&work.key, outcome, false, now);
        commands.push(Command::Report);
    }

    pub fn synced(&self, id: &TypeId) -> Option<Arc<SyncedType>> {
        self.types.iter().find(|synced| *synced.id == *id).cloned()
    }

    /// Whether an earlier sweep has had just these types and places stored.
    pub fn has_opened(&self, types: &[Arc<SyncedType>], writable: &Arc<Places>) -> bool {
        self.types_are_current && self.types == types && self.writable == *writable
    }

    /// Whether the last sweep was for what is wanted now, and all of its lists succeeded.
    pub fn knows_every_key(&self) -> bool {
        self.sweeps.is_complete() && !self.ledger.sweeping
    }

    pub fn is_serving(&self) -> bool {
        self.serving
    }

    pub fn is_request_handled(&self) -> bool {
        self.sweeps.is_request_handled()
    }

    pub fn type_problems(&self) -> &[TypeProblem] {
        &self.sweeps.problems
    }

    pub fn is_watching(&self, watched: &Watched) -> bool {
        self.polls.has(watched)
    }

    /// The placed objects that this link serves, or is about to.
    pub fn placed(&self) -> impl Iterator<Item = &Key> {
        let types = self.types.iter().filter(|synced| synced.id.placed);
        let entries = types.flat_map(|synced| self.ledger.of_type(&synced.id));
        entries.filter(|(_, entry)| !entry.lingers()).map(|(key, _)| key)
    }

    /// Whether the provider has left the spec, and no object is known that it must still serve.
    pub fn is_drained(&self) -> bool {
        self.provider.role == Role::Draining && self.placed().next().is_none()
    }

    /// The namespaces in which a type has keys.
    pub fn namespaces_in_use(&self, id: &Arc<TypeId>) -> BTreeSet<String> {
        self.ledger.of_type(id).map(|(key, _)| key.place.namespace.clone()).collect()
    }
}
