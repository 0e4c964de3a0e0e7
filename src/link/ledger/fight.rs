//! Repairs of a copy that keep being undone.

use std::time::Duration;

use tokio::time::Instant;

use crate::{backoff::Backoff, decide::Repair, object::Problem};

/// So many repairs of one field mean that something else wants another value.
const CONTESTED: u8 = 3;
/// A deployer such as Flux comes back every ten minutes.
const MEMORY: Duration = Duration::from_mins(15);
/// Repairs in quick succession that are made at once. Later ones wait for longer and longer.
const FREE_REPAIRS: u8 = 5;
const LONGEST_TRUCE: Duration = Duration::from_mins(3);
const CALM: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Fight {
    /// Of what is applied. Another source starts afresh.
    digest: Box<str>,
    last: Repair,
    /// How often that same field was repaired.
    same: u8,
    /// Repairs of any field, in quick succession.
    quick: u8,
    backoff: Backoff,
    truce_until: Instant,
    /// When it counts as over, unless there is another repair.
    pub calm_at: Instant,
}

impl Fight {
    pub fn after(earlier: Option<&Self>, repair: Repair, digest: &str, now: Instant) -> Self {
        let earlier = earlier.filter(|earlier| earlier.goes_on(digest, now));
        let same =
            earlier.filter(|earlier| earlier.last.path == repair.path).map_or(0, |earlier| earlier.same);
        let gap = earlier.map(|earlier| now - earlier.truce_until).unwrap_or_default();
        let (quick, mut backoff) =
            earlier.filter(|_| gap < CALM).map(|it| (it.quick, it.backoff)).unwrap_or_default();
        let (same, quick) = (same.saturating_add(1), quick.saturating_add(1));
        let truce_until =
            now + if quick > FREE_REPAIRS { backoff.next(LONGEST_TRUCE) } else { Duration::ZERO };
        let calm_at = truce_until + CALM.max(gap * 2);
        Self { digest: digest.into(), last: repair, same, quick, backoff, truce_until, calm_at }
    }

    pub fn goes_on(&self, digest: &str, now: Instant) -> bool {
        *self.digest == *digest && now < self.calm_at.max(self.truce_until + MEMORY)
    }

    pub fn truce(&self) -> Option<Instant> {
        (self.quick > FREE_REPAIRS).then_some(self.truce_until)
    }

    pub fn problem(&self, digest: &str, now: Instant) -> Option<Problem> {
        let is_serious = self.same >= CONTESTED || self.truce().is_some();
        (is_serious && *self.digest == *digest && now < self.calm_at).then(|| self.last.contested())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_contested_from_its_third_repair_until_the_other_side_stays_away() {
        for (paths, gap, contested) in [
            ("aa", 1, false),
            ("aaa", 1, true),
            ("aaa", 600, true),
            ("aaa", 1000, false),
            ("abcab", 1, false),
            ("abcabc", 1, true),
            ("abcabc", 60, false),
        ] {
            let (mut now, mut fight, gap) = (Instant::now(), None, Duration::from_secs(gap));
            for path in paths.chars() {
                now += gap;
                fight =
                    Some(Fight::after(fight.as_ref(), Repair { path: path.into(), manager: None }, "d", now));
            }
            let is_reported = |digest, now| fight.as_ref().unwrap().problem(digest, now).is_some();
            assert_eq!(is_reported("d", now + gap), contested, "{paths} every {gap:?}");
            assert!(
                !is_reported("edited", now)
                    && !is_reported("d", now + gap * 2 + CALM + Duration::from_secs(1))
            );
        }
    }
}
