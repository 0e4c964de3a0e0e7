//! Taking a roll-out a step further: decide, store the progress, and only then order the links.

use bindery_api::{
    BindingStatus, Reason,
    markers::{APPROVE, ROLLOUT},
    status::RolloutPhase as Phase,
};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::Supervisor;
use crate::{
    binding::{
        preflight::Trial,
        rollout::baseline,
        status::{Reports, retained},
    },
    decide::rollout::{Input, Preflight, decide},
    object::{Problem, Result, now, problem},
};

/// The dry runs that are under way.
pub struct Running {
    attempt: Attempt,
    result: watch::Receiver<Option<Preflight>>,
    _task: AbortOnDropHandle<()>,
}

/// A revision, the generation of the spec, and the last request.
type Attempt = (String, Option<i64>, Option<String>);

#[derive(Default)]
pub struct Advance {
    pub events: Vec<Problem>,
    /// Why the roll-out keeps the Binding from being Ready.
    pub holdup: Option<Problem>,
    /// Whether there is something to act on, once the status is stored.
    pub moves: bool,
}

impl Supervisor {
    /// Puts the next progress into a status that is about to be stored.
    pub(super) fn advance(&mut self, status: &mut BindingStatus, reports: &Reports) -> Advance {
        let Some(spec) = &self.binding.spec.rollout else {
            status.rollout = None;
            return Advance::default();
        };
        let suspended = self.binding.spec.suspend;
        let serves = self.fault.is_none() && self.setup.as_ref().is_some_and(|it| !it.links.is_paused());
        if self.binding.is_deleting() || !(serves || suspended) {
            return Advance::default();
        }
        let providers: Vec<_> = reports.links.iter().map(|report| self.labels.observe(report)).collect();
        let running =
            self.preflight.as_ref().filter(|running| Some(&running.attempt) == self.attempt().as_ref());
        let preflight = running.and_then(|running| running.result.borrow().clone());
        let annotation = |name| self.binding.annotations().get(name).map(String::as_str);
        // People take the first progress for the sign that a rollback can return to what is running.
        let may_begin =
            self.status().rollout.is_some() || self.lasting.group.record.borrow().in_store.is_some();
        let decision = decide(&Input {
            spec,
            stored: self.status().rollout.as_deref(),
            newest: status.revision.as_deref().filter(|_| may_begin),
            source: status.source_revisions.first().map(|it| it.revision.clone()).unwrap_or_default(),
            baseline: baseline(status),
            providers: &providers,
            preflight: preflight.as_ref(),
            approval: annotation(APPROVE),
            request: annotation(ROLLOUT),
            suspended,
            now: now().0,
        });
        status.rollout = decision.progress.map(Box::new);
        let is_ordered = reports.links.iter().map(|report| &report.provider.order).eq(&decision.orders);
        let pause =
            decision.wake.map(|wake| wake.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        if let Some(pause) = pause {
            self.wake_at(Instant::now() + pause);
        }
        let holdup = status.rollout.as_ref().and_then(|progress| match progress.phase {
            Phase::Complete => (!is_ordered).then(|| problem!(Progressing, "the roll-out is ending")),
            _ => {
                Some(Problem::new(progress.reason.parse().unwrap_or(Reason::Progressing), &progress.message))
            }
        });
        let moves = !is_ordered || status.rollout != self.status().rollout;
        Advance { events: decision.events, holdup, moves }
    }

    /// The dry runs that the stored progress calls for.
    fn attempt(&self) -> Option<Attempt> {
        let progress = self.status().rollout.as_ref().filter(|_| !self.binding.spec.suspend)?;
        matches!(progress.phase, Phase::Preflight | Phase::PreflightFailed).then(|| {
            (
                progress.revision.clone(),
                self.binding.metadata.generation,
                progress.last_handled_request.clone(),
            )
        })
    }

    /// Acts on the progress that is stored.
    pub(super) async fn give_orders(&mut self) -> Result<()> {
        let (context, group, attempt) = (&self.shared.context, &self.lasting.group, self.attempt());
        let retained = retained(self.status());
        group.record.send_if_modified(|record| {
            record.retained = retained;
            false
        });
        self.labels.order_as_stored(&context.home, &self.binding, group).await?;
        self.preflight.take_if(|running| Some(&running.attempt) != attempt.as_ref());
        if let (None, Some(attempt), Some(setup), Some(spec)) =
            (&self.preflight, attempt, &self.setup, &self.binding.spec.rollout)
        {
            let trial = Trial {
                context: context.clone(),
                binding: self.binding.clone(),
                resolved: setup.resolved.clone(),
                group: group.clone(),
                revision: attempt.0.clone(),
                deadline: spec.deadline.get(),
            };
            let (results, result) = watch::channel(None);
            let task = AbortOnDropHandle::new(tokio::spawn(trial.run(results)));
            self.preflight = Some(Box::new(Running { attempt, result, _task: task }));
        }
        Ok(())
    }
}
