//! Keyed passes: the keys that changed, as short batches on one fresh client each.

use std::{sync::Arc, time::Duration};

use bindery_api::Reason;
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Key, Link, Pass, ledger::Outcome, plan::Verdict, reconcile};
use crate::{cluster::Problem, telemetry};

/// Enough to keep a server busy from 50 ms away.
pub(super) const PARALLEL_KEYS: usize = 64;
/// A pass takes new keys for this long at most. The next one reads the Secret again.
const LONGEST_BATCH: Duration = Duration::from_secs(2);

pub(super) async fn run(link: Arc<Link>) {
    loop {
        let era = link.era();
        let now = Instant::now();
        match link.takes_keys().then(|| link.ledger.lock().next_due(now)).flatten() {
            Some(due) if due <= now => _ = era.run_until_cancelled(Box::pin(batch(&link, &era))).await,
            Some(due) => _ = tokio::time::timeout_at(due, link.keyed_wake.notified()).await,
            None => link.keyed_wake.notified().await,
        }
    }
}

async fn batch(link: &Arc<Link>, era: &CancellationToken) {
    let pass = link.connect().await;
    if link.has_provider {
        telemetry::count_pass("keyed", pass.is_ok());
    }
    if let Ok(pass) = pass {
        serve(&Arc::new(pass), era).await;
    }
}

/// Takes keys until none is left or under way, or the time is up. Keys under way then finish by themselves.
async fn serve(pass: &Arc<Pass>, era: &CancellationToken) {
    let link = &pass.link;
    let end = Instant::now() + LONGEST_BATCH;
    let mut running = FuturesUnordered::new();
    while let Ok(slot) = link.key_slots.clone().acquire_owned().await {
        if era.is_cancelled() || Instant::now() >= end {
            return;
        }
        let work = link.ledger.lock().take(Instant::now());
        if let Some(work) = work {
            match link.lane(&work.key.lane) {
                Some(lane) => running.push(reconcile::spawn(pass, &lane, work, slot)),
                None => set_aside(link, &work.key),
            }
        } else if running.is_empty() {
            return;
        } else {
            drop(slot);
            tokio::select! {
                _ = running.next() => {}
                () = link.keyed_wake.notified() => {}
                () = sleep_until(end) => {}
            }
        }
    }
}

/// Ends the lease of a key whose lane the last sweep did not bring.
fn set_aside(link: &Arc<Link>, key: &Key) {
    let outcome = if link.knows_every_key() {
        Verdict::Gone.into()
    } else {
        let verdict =
            Verdict::Trouble(Problem::new(Reason::Progressing, "its type cannot be synced just now"));
        Outcome { copy: link.ledger.lock().get(key).and_then(|entry| entry.copy.clone()), ..verdict.into() }
    };
    reconcile::Lease::new(link, key).finish(outcome, false);
}
