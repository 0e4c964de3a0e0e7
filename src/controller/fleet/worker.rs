//! The task of one FleetSync: when its rounds run.

use std::{mem, sync::Arc, time::Duration};

use bindery_api::{FleetSync, markers::REQUESTED_AT};
use kube::ResourceExt;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Settings, round, watches::Watches};
use crate::cluster::{Backoff, Place, Session, Triggers};

const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
/// After a round, changes gather for twice as long as it took, within these bounds.
const SHORTEST_REST: Duration = Duration::from_millis(200);
const LONGEST_REST: Duration = Duration::from_secs(2);

/// Runs until it is dropped.
pub struct Worker {
    wish: watch::Sender<Wish>,
    _task: AbortOnDropHandle<()>,
}

/// What changes when a person wants something of a FleetSync, and does not when its status is written.
#[derive(PartialEq, Eq)]
pub struct Wish {
    uid: Option<String>,
    generation: Option<i64>,
    deleting: bool,
    requested_at: Option<String>,
}

impl Wish {
    fn of(fleet: &FleetSync) -> Self {
        Self {
            uid: fleet.uid(),
            generation: fleet.metadata.generation,
            deleting: fleet.metadata.deletion_timestamp.is_some(),
            requested_at: fleet.annotations().get(REQUESTED_AT).cloned(),
        }
    }
}

impl Worker {
    pub fn start(
        home: &Session,
        triggers: &Triggers,
        settings: &Arc<Settings>,
        place: Place,
        fleet: &FleetSync,
    ) -> Self {
        let (wish, wishes) = watch::channel(Wish::of(fleet));
        let watches = Watches::new(triggers.clone());
        let task = tokio::spawn(work(home.clone(), Arc::clone(settings), place, watches, wishes));
        Self { wish, _task: AbortOnDropHandle::new(task) }
    }

    pub fn notice(&self, fleet: &FleetSync) {
        self.wish.send_if_modified(|wish| mem::replace(wish, Wish::of(fleet)) != *wish);
    }
}

async fn work(
    home: Session,
    settings: Arc<Settings>,
    place: Place,
    mut watches: Watches,
    mut wishes: watch::Receiver<Wish>,
) {
    let mut backoff = Backoff::default();
    loop {
        let began = Instant::now();
        wishes.mark_unchanged();
        let earlier = watches.renew();
        let next = Box::pin(round::run(&home, &settings, &place, &mut watches, &mut wishes)).await;
        drop(earlier);

        let rested = Instant::now() + (began.elapsed() * 2).clamp(SHORTEST_REST, LONGEST_REST);
        let delay = if next.failed {
            backoff.next(LONGEST_BACKOFF).min(next.within)
        } else {
            backoff.reset();
            next.within
        };
        tokio::select! {
            () = sleep(delay.max(SHORTEST_REST)) => {}
            Ok(()) = wishes.changed() => backoff.reset(),
            () = watches.changed() => {
                backoff.reset();
                sleep_until(rested).await;
            }
        }
    }
}
