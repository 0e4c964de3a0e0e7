//! What a person asks of a roll-out. A request names its revision, so that it cannot meet a later one.

use bindery_api::{
    binding::PREFLIGHT,
    status::{RolloutPhase as Phase, RolloutResult, RolloutStatus},
};
use k8s_openapi::jiff::Timestamp;

use super::{Step, undo_targets};
use crate::object::problem;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// A stage by its name, or the preflight.
    Skip(String),
    Retry,
    /// To this revision.
    Undo(String),
}

impl Request {
    /// The value of the annotation.
    pub fn spelled(&self, revision: &str, now: Timestamp) -> String {
        match self {
            Self::Skip(stage) => format!("skip:{stage}@{revision} {now}"),
            Self::Retry => format!("retry@{revision} {now}"),
            Self::Undo(target) => format!("undo:{target}@{revision} {now}"),
        }
    }

    fn parse(text: &str, revision: &str) -> Option<Self> {
        let request = text.split(' ').next()?.strip_suffix(revision)?.strip_suffix('@')?;
        match request.split_once(':') {
            Some(("skip", stage)) => Some(Self::Skip(stage.to_owned())),
            Some(("undo", target)) => Some(Self::Undo(target.to_owned())),
            _ => (request == "retry").then_some(Self::Retry),
        }
    }

    /// What a skip would pass now.
    pub fn skippable(progress: &RolloutStatus) -> Option<&str> {
        match progress.phase {
            Phase::Preflight | Phase::PreflightFailed => Some(PREFLIGHT),
            _ => progress.stage.as_deref(),
        }
    }
}

impl Step<'_> {
    /// Returns whether the roll-out has started over.
    pub(super) fn handle_request(&mut self) -> bool {
        let Some(text) = self.input.request else { return false };
        if self.progress.last_handled_request.replace(text.to_owned()).as_deref() == Some(text) {
            return false;
        }
        let revision = self.progress.revision.clone();
        match Request::parse(text, &revision) {
            Some(Request::Retry) if self.progress.phase != Phase::Complete => {
                self.start(&revision);
                return true;
            }
            Some(Request::Skip(name)) if Request::skippable(&self.progress) == Some(&name) => {
                self.skip(&name);
            }
            Some(Request::Undo(target)) if undo_targets(&self.progress).any(|it| it == target) => {
                self.rewind_history(&target);
                let why = problem!(RolloutFailed, "revision {revision} was undone on request");
                (self.progress.stage, self.progress.since) = (None, None);
                self.progress.failure = Some(why.message.clone());
                self.enter(Phase::RollingBack, &why);
                self.events.push(why);
            }
            _ => {}
        }
        false
    }

    fn skip(&mut self, name: &str) {
        let progress = &mut self.progress;
        progress.history.iter_mut().take(1).for_each(|entry| entry.result = RolloutResult::InProgress);
        (progress.phase, progress.failure) = (Phase::Progressing, None);
        self.events.push(problem!(
            StagePassed,
            "revision {} has skipped {name} on request",
            progress.revision
        ));
        self.align_stages();
        if let Some(index) = self.stages.iter().position(|stage| stage.name == name) {
            self.pass(index);
            self.progress.stages[index].forced = true;
        }
    }
}
