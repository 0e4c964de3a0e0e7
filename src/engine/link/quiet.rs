//! Pruning waits until the sources have stopped changing: an object that moves from one to another is in
//! neither for a moment.

use std::time::Duration;

use tokio::time::Instant;

use super::Link;

const QUIET: Duration = Duration::from_secs(5);
/// How often a removal that waits for anything else is tried again.
const RETRY: Duration = Duration::from_secs(10);

impl Link {
    /// Notes the state of the sources, or that they cannot be read. Returns whether it has lasted long enough.
    pub fn see_sources(&self, digest: Option<u64>) -> bool {
        let (mut seen, now) = (self.sources_seen.lock(), Instant::now());
        seen.take_if(|(known, _)| Some(*known) != digest);
        digest.is_some_and(|digest| now >= seen.get_or_insert((digest, now)).1 + QUIET)
    }

    /// It is the same time for all that wait, so that they share their reads.
    pub(in crate::engine) fn next_prune_attempt(&self, after: Instant) -> Option<Instant> {
        let first = (*self.sources_seen.lock())?.1 + QUIET;
        let Some(late) = after.checked_duration_since(first) else { return Some(first) };
        Some(first + RETRY * u32::try_from(late.as_secs() / RETRY.as_secs() + 1).ok()?)
    }
}
