use std::time::Duration;

/// Delays that double up to a cap. Jitter keeps those that failed together from retrying together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u8,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(500);

    pub fn next(&mut self, cap: Duration) -> Duration {
        let delay = Self::FIRST.saturating_mul(1 << self.failures.min(20)).min(cap);
        self.failures = self.failures.saturating_add(1);
        delay.mul_f64(0.75 + fastrand::f64() / 4.0)
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_and_stay_under_the_cap_for_ever() {
        let cap = Duration::from_secs(30);
        let mut backoff = Backoff::default();
        let delays: Vec<_> = (0..1000).map(|_| backoff.next(cap)).collect();
        assert!(delays[..6].is_sorted() && delays[0] <= Backoff::FIRST);
        assert!(delays[6..].iter().all(|delay| (cap * 3 / 4..=cap).contains(delay)));
    }
}
