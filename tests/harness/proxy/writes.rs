//! Counting requests across several proxies.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Action, Proxy, Request};
use crate::harness::wait::retry;

/// Twice the time by which the controller may put off a Binding's status.
const QUIET: Duration = Duration::from_secs(2);

/// Waits until the writes have stopped, and forgets all requests. A write loop makes it fail.
///
/// Silence is weak evidence on a busy machine: first wait for the final state, the Binding's status included.
#[track_caller]
pub fn settle(proxies: &[&Proxy]) {
    wait_quiet("the writes to stop", proxies, Request::is_write);
}

/// Like [`settle`], for reads too, and returns the test's own requests. It needs a long `--poll-window`.
#[track_caller]
pub fn wait_idle(proxies: &[&Proxy]) -> Vec<Request> {
    wait_quiet("the requests to stop", proxies, |request| request.own)
}

#[track_caller]
fn wait_quiet(what: &str, proxies: &[&Proxy], counts: fn(&Request) -> bool) -> Vec<Request> {
    let (mut count, mut since) = (0, Instant::now());
    let seen = retry(what, || {
        let seen: Vec<Request> = proxies.iter().flat_map(|proxy| proxy.matching(counts)).collect();
        if seen.len() != count {
            (count, since) = (seen.len(), Instant::now());
        }
        if since.elapsed() >= QUIET {
            Ok(seen)
        } else {
            Err(format!("{count} so far; the last: {:?}", seen.last()))
        }
    });
    for proxy in proxies {
        proxy.forget();
    }
    seen
}

/// Asserts that no write has arrived since the requests were last forgotten.
#[track_caller]
pub fn assert_no_writes(proxies: &[&Proxy]) {
    let writes: Vec<Request> = proxies.iter().flat_map(|proxy| proxy.writes()).collect();
    assert!(writes.is_empty(), "unexpected writes: {writes:#?}");
}

/// Lets a number of writes through, counted across proxies, and then holds every request.
///
/// Kill the controller once it has tripped, and then [`Proxy::heal`] each proxy.
pub struct Tripwire {
    writes: usize,
    proxies: Vec<Proxy>,
    counts: fn(&Request) -> bool,
}

impl Tripwire {
    /// Forgets the proxies' requests, and replaces their rules.
    pub fn after(writes: usize, proxies: &[&Proxy]) -> Self {
        Self::after_those(writes, proxies, |_| true)
    }

    /// Like [`Tripwire::after`], counting only some writes.
    pub fn after_those(writes: usize, proxies: &[&Proxy], counts: fn(&Request) -> bool) -> Self {
        let budget = Arc::new(Mutex::new(writes));
        for proxy in proxies {
            proxy.forget();
            let budget = budget.clone();
            proxy.set_rule(move |request| {
                let mut left = budget.lock();
                if *left == 0 {
                    return Action::Hang;
                }
                *left -= usize::from(request.is_write() && counts(request));
                Action::Forward
            });
        }
        Self { writes, counts, proxies: proxies.iter().copied().cloned().collect() }
    }

    /// Whether the server has answered the last write that may pass. Work with fewer writes never trips it.
    pub fn tripped(&self) -> bool {
        let answered = self
            .proxies
            .iter()
            .flat_map(Proxy::writes)
            .filter(|write| write.status.is_some() && (self.counts)(write));
        answered.count() >= self.writes
    }
}
