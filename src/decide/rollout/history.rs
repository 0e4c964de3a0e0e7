//! The revisions that a roll-out remembers.

use bindery_api::status::{HistoryEntry, RolloutPhase as Phase, RolloutResult, RolloutStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Step;

/// Beside those that providers have. What an older one has created is released by a rollback.
const MOST_UNFINISHED: usize = 32;

/// The completed revisions that an undo can return to, the newest first.
pub fn undo_targets(progress: &RolloutStatus) -> impl Iterator<Item = &str> {
    let present = match progress.phase {
        Phase::RollingBack | Phase::RolledBack => progress.previous.as_ref(),
        _ => None,
    };
    let completed = progress.history.iter().filter(|entry| entry.result == RolloutResult::Complete);
    completed
        .filter(move |entry| Some(&entry.revision) != present && entry.revision != progress.revision)
        .map(|entry| entry.revision.as_str())
}

impl Step<'_> {
    pub(super) fn open_history(&mut self) {
        let (revision, started_at) = (self.progress.revision.clone(), Time(self.input.now));
        let source =
            if self.input.newest == Some(&revision) { self.input.source.clone() } else { String::new() };
        self.progress
            .history
            .insert(0, HistoryEntry { revision, source, started_at, result: RolloutResult::InProgress });
    }

    pub(super) fn close_history(&mut self, result: RolloutResult) {
        let open =
            self.progress.history.first_mut().filter(|entry| entry.result == RolloutResult::InProgress);
        if let Some(entry) = open {
            entry.result = result;
        }
    }

    pub(super) fn note_unfinished(&mut self, revision: &str) {
        let RolloutStatus { unfinished, previous, .. } = &mut self.progress;
        unfinished.retain(|other| other != revision);
        unfinished.insert(0, revision.to_owned());
        unfinished.retain(|other| Some(other) != previous.as_ref());
    }

    /// Makes a completed revision the previous one, and all later ones unfinished.
    pub(super) fn rewind_history(&mut self, target: &str) {
        let is_target =
            |entry: &HistoryEntry| entry.revision == target && entry.result == RolloutResult::Complete;
        let later = self.progress.history.iter().position(is_target).unwrap_or_default();
        self.progress.previous = Some(target.to_owned());
        for index in (0..later).rev() {
            let entry = &mut self.progress.history[index];
            if index == 0 || entry.result == RolloutResult::Complete {
                entry.result = RolloutResult::RolledBack;
            }
            let revision = entry.revision.clone();
            self.note_unfinished(&revision);
        }
    }

    /// Failed attempts have a limit of their own, so that they push out no revision to return to.
    pub(super) fn trim_history(&mut self) {
        let (limit, mut counts) = (self.input.spec.history_limit.max(1), [0, 0]);
        self.progress.history.retain(|entry| {
            let count = &mut counts[usize::from(entry.result == RolloutResult::Complete)];
            *count += 1;
            *count <= limit
        });
        let (providers, mut rank) = (self.input.providers, 0..);
        self.progress.unfinished.retain(|revision| {
            rank.next() < Some(MOST_UNFINISHED)
                || providers.iter().any(|it| it.given.as_ref() == Some(revision))
        });
    }
}
