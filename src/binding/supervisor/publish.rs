//! Writing a Binding: its status, its finalizer, and the metrics that go with them.

use std::{sync::Arc, time::Duration};

use bindery_api::{
    Binding, BindingStatus, ConditionType,
    markers::{JOBS, OTHER_SHARD, UNBIND_FINALIZER},
    status::{ObjectCounts, ProviderStep},
};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::Instant;

use super::{Supervisor, THROTTLE, rollout::Advance};
use crate::{
    binding::{
        clashes,
        conditions::{self, Circumstances, Finding},
        jobs, overlap,
        registry::place_of,
        status::{self, Reports},
    },
    cluster::Error,
    link::{Report, Unbound},
    object::{Kind, Meta, Problem, Result, now, problem, since},
    telemetry::Sample,
};

const PATIENCE: Duration = Duration::from_secs(10);
/// A removal that waits for longer than this needs a person.
const LONGEST_WAIT: Duration = Duration::from_mins(5);

impl Supervisor {
    /// Writes the status if it has changed. Returns whether every link has answered.
    pub(super) async fn publish(&mut self) -> Result<bool, Error> {
        let (setup, group) = (self.setup.as_ref().filter(|setup| setup.arranged), self.lasting.group.clone());
        // Taken before reading what is to be stored.
        let (ticket, stored) = {
            let record = group.record.borrow();
            (record.asked, record.stored)
        };
        // One failed read after a restart says nothing about the Binding.
        if setup.is_none() && self.resuming && self.lasting.started.elapsed() < PATIENCE {
            return Ok(true);
        }
        let (links, router) =
            (setup.map(|setup| setup.links.reports()), setup.and_then(|setup| setup.router.as_ref()));
        let reports = Reports {
            links: links.unwrap_or_default(),
            routing: router.is_some_and(|(router, _)| !router.is_settled()),
            unlisted: router.and_then(|(router, _)| router.failure.lock().clone()),
            unrouted: router.map(|_| self.lasting.unrouted.counts()).unwrap_or_default(),
        };
        let suspended = self.binding.spec.suspend && !self.binding.is_deleting();
        let halted = setup.is_some_and(|setup| setup.links.is_paused());
        let answered = suspended || halted || reports.have_answered();
        let mut status = self.status().clone();
        if setup.is_some() {
            status::remember(&mut status, &self.binding.spec, &reports, &group);
        }
        status.consumer_id = Some(self.shared.context.consumer.clone());
        status.default_service_account.clone_from(&self.shared.context.default_account);
        status.shard.clone_from(&self.shared.context.shard);
        status.other_shard = self.binding.annotations().get(OTHER_SHARD).cloned();
        let Advance { events, holdup, moves } = self.advance(&mut status, &reports);
        self.resuming &= (!answered || suspended) && status.rollout == self.status().rollout;
        let findings =
            if self.resuming { Vec::new() } else { self.assess(&mut status, &reports, holdup, halted) };
        self.measure(&status, &reports);
        // A new Binding's first status comes with its inventory, unless that takes long.
        let first_due = self.published + THROTTLE;
        if self.status().conditions.is_empty()
            && ticket == stored
            && !answered
            && !moves
            && Instant::now() < first_due
        {
            self.wake_at(first_due);
            return Ok(false);
        }
        let before = (status != *self.status()).then(|| self.status().clone());
        if before.is_some()
            && let Err(error) = self.write_status(&status).await
        {
            self.withdraw_ready(&error).await;
            return Err(error);
        }
        if before.is_some() || answered {
            self.published = Instant::now();
        }
        if moves {
            self.wake_at(Instant::now());
        }
        let mut unbound = Unbound::default();
        group.record.send_modify(|record| {
            record.stored = ticket;
            if answered && status.pending_since.is_none() && !self.binding.is_deleting() {
                unbound = std::mem::take(&mut record.unbound);
            }
        });
        // The next step would too, but only after its pause. It also reports a failure.
        if moves && !self.spec_is_stale && self.fault.is_none() {
            _ = self.give_orders().await;
        }
        if unbound != Unbound::default() {
            self.announce_unbound(unbound).await;
        }
        self.announce_steps(&events).await;
        if let Some(before) = before {
            self.announce(&findings, &before).await;
        }
        if answered && self.setup.as_ref().is_some_and(|setup| setup.arranged) {
            self.note_jobs().await?;
        }
        Ok(answered)
    }

    async fn note_jobs(&mut self) -> Result<(), Error> {
        let jobs = jobs::annotation(self.status());
        if jobs.as_ref() != self.binding.annotations().get(JOBS) && !self.binding.is_deleting() {
            let patch = json!({ "metadata": { "uid": self.binding.uid(), "annotations": { JOBS: jobs } } });
            let (kind, place) = (Kind::of::<Binding>(), place_of(&self.binding));
            let stored = self.shared.context.home.patch(&kind, &place, "", &patch).await?;
            self.adopt_reply(stored);
        }
        Ok(())
    }

    /// Keeps the time since which a removal has been waiting. Returns what holds it up, once that is overdue.
    fn time_removal(&mut self, status: &mut BindingStatus, reports: &Reports) -> Option<Problem> {
        let Some(blocker) =
            conditions::removal_blocker(reports, &place_of(&self.binding), self.binding.is_deleting())
        else {
            status.pending_since.take_if(|_| reports.have_answered());
            return None;
        };
        let waited = since(status.pending_since.get_or_insert_with(now).0);
        if waited < LONGEST_WAIT {
            self.wake_at(Instant::now() + LONGEST_WAIT.saturating_sub(waited));
            return None;
        }
        Some(problem!(RemovalBlocked, "blocked for more than 5 minutes: {}", blocker.message))
    }

    fn assess(
        &mut self,
        status: &mut BindingStatus,
        reports: &Reports,
        rollout: Option<Problem>,
        halted: bool,
    ) -> Vec<(ConditionType, Finding)> {
        let suspended = self.binding.spec.suspend && !self.binding.is_deleting();
        status.observed_generation = self.binding.metadata.generation.unwrap_or_default();
        if !suspended {
            status::describe(status, reports);
            status.clashes = clashes::lost(&reports.links);
            if halted || !reports.routing && reports.links.iter().all(|report| report.request_handled) {
                status.last_handled_reconcile_at.clone_from(&self.requested);
            }
        }
        let overdue = self.time_removal(status, reports);
        // A failure budget lets a roll-out go on. It does not make the providers well on which that has failed.
        let mut turns = status.rollout.iter().flat_map(|progress| progress.providers.values());
        let has_failures = turns.any(|turn| turn.state == ProviderStep::Failed);
        let circumstances = Circumstances {
            overdue,
            rollout,
            invalid_check: self.setup.as_ref().and_then(|setup| setup.links.config().health.problem()),
            idle: self
                .setup
                .as_ref()
                .map(|setup| conditions::idle_parts(&setup.resolved, &status.inventory))
                .unwrap_or_default(),
            wait: self.binding.spec.wait || has_failures,
            suspended,
            deleting: self.binding.is_deleting(),
            fault: self.fault.as_ref(),
            clashes: &self.clashes(&status.clashes),
        };
        let mut findings = conditions::findings(reports, &circumstances);
        if let Some((why, left)) = overlap::report(&self.binding, &self.shared.context.shard) {
            findings.push((ConditionType::ShardOverlap, Finding { holds: Some(true), why }));
            self.wake_at(Instant::now() + left);
        }
        // Nothing else is known while it is suspended.
        findings.retain(|(part, _)| !suspended || *part == ConditionType::Ready);
        status.conditions = conditions::stamp(&findings, status.observed_generation, &status.conditions);
        findings
    }

    /// The links cannot go on while status is refused, so what is stored must not go on saying Ready.
    async fn withdraw_ready(&mut self, refusal: &Error) {
        let why = refusal.problem().about("its status cannot be stored");
        let (mut status, generation) =
            (self.status().clone(), self.binding.metadata.generation.unwrap_or_default());
        let findings = [(ConditionType::Ready, Finding { holds: Some(false), why })];
        (status.conditions, status.observed_generation) =
            (conditions::stamp(&findings, generation, &status.conditions), generation);
        // A server that gave no answer has not refused anything.
        if refusal.code().is_some_and(|code| code != 429) && status != *self.status() {
            _ = self.write_status(&status).await;
        }
    }

    async fn write_status(&mut self, status: &BindingStatus) -> Result<(), Error> {
        let meta = Meta::from(&self.binding.metadata);
        let stored = self.shared.context.home.replace_status(&Kind::of::<Binding>(), &meta, status).await?;
        self.adopt_reply(stored);
        Ok(())
    }

    pub(super) async fn set_finalizer(&mut self, present: bool) -> Result<()> {
        let (kind, meta) = (Kind::of::<Binding>(), Meta::from(&self.binding.metadata));
        let mut stored: Binding =
            self.shared.context.home.set_finalizer(&kind, &meta, UNBIND_FINALIZER, present).await?;
        // When the last finalizer goes, the reply still shows it.
        stored.finalizers_mut().retain(|finalizer| present || finalizer != UNBIND_FINALIZER);
        self.adopt_reply(stored);
        Ok(())
    }

    /// A reply can carry somebody's edit, which the next step must act on.
    fn adopt_reply(&mut self, mut stored: Binding) {
        stored.metadata.managed_fields = None;
        let edited = stored.metadata.generation != self.binding.metadata.generation;
        if edited || stored.annotations() != self.binding.annotations() {
            self.wake_at(Instant::now());
        }
        self.adopt(Arc::new(stored));
    }

    fn measure(&mut self, status: &BindingStatus, reports: &Reports) {
        let ObjectCounts { total, synced, healthy } = status.objects.unwrap_or_default();
        let (unhealthy, failing, strays) =
            (synced - healthy, total - synced, reports.sum(|counts| counts.strays));
        let objects =
            [("healthy", healthy), ("unhealthy", unhealthy), ("failing", failing), ("stray", strays)];
        let providers = reports.links.iter().map(|Report { provider, .. }| {
            let times = provider.credentials.map(|it| [it.from, it.until].map(Timestamp::as_second));
            (&*provider.name, provider.is_connected(), times)
        });
        let ready = status.condition(ConditionType::Ready).is_some_and(|ready| ready.status == "True");
        let queue = reports.links.iter().map(|report| report.counts.queue_depth).sum();
        let (usable, rollout) = (
            ready || self.fault.is_none() && status::is_usable(&self.binding.spec, status),
            status.rollout.as_deref(),
        );
        self.gauges.set(Sample { ready, usable, queue, objects, providers: providers.collect(), rollout });
    }
}
