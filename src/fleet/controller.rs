//! When the rounds of each FleetSync run. kube's `Controller` queues them, and runs one at a time for each.

use std::{collections::HashMap, convert::Infallible, future::ready, sync::Arc, time::Duration};

use bindery_api::{FleetSync, markers::REQUESTED_AT};
use futures::{StreamExt, TryStreamExt, channel::mpsc};
use kube::{
    Api, ResourceExt,
    core::PartialObjectMeta,
    runtime::{
        Controller, WatchStreamExt,
        controller::Action,
        reflector::{self, ObjectRef},
        watcher,
    },
};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{Settings, round, watches::Watches};
use crate::{
    backoff::Backoff,
    cluster::{Session, Triggers, root_cause},
    object::Place,
};

const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
/// After a round, changes gather for twice as long as it took, within these bounds.
const SHORTEST_REST: Duration = Duration::from_millis(200);
const LONGEST_REST: Duration = Duration::from_secs(2);

/// A round reads the FleetSync itself, so one that cannot be read stops no other.
type Metadata = PartialObjectMeta<FleetSync>;

struct Context {
    home: Session,
    triggers: Triggers,
    settings: Settings,
    changed: mpsc::UnboundedSender<ObjectRef<Metadata>>,
    fleets: Mutex<HashMap<ObjectRef<Metadata>, Tracked>>,
}

#[derive(Default)]
struct Tracked {
    /// What changes when a person wants something of a FleetSync, and does not when its status is written.
    wish: String,
    edits: watch::Sender<()>,
    /// Those of the last round.
    watches: Option<Watches>,
    backoff: Backoff,
}

/// Never returns. Dropping the future ends every round.
pub async fn run(home: Session, triggers: Triggers, settings: Settings) {
    let config = watcher::Config::default().labels(&settings.shard);
    let events = watcher(Api::<Metadata>::all(home.client()), config).default_backoff();
    let ((store, writer), (changed, changes)) = (reflector::store(), mpsc::unbounded());
    let context = Arc::new(Context { home, triggers, settings, changed, fleets: Mutex::default() });
    let (known, stored) = (context.clone(), store.clone());
    let edits = events.reflect(writer).try_filter_map(move |event| {
        let mut fleets = known.fleets.lock();
        ready(Ok(match event {
            watcher::Event::Apply(fleet) | watcher::Event::InitApply(fleet) => {
                fleets.entry(ObjectRef::from_obj(&fleet)).or_default().is_edited(&fleet).then_some(fleet)
            }
            watcher::Event::Init => None,
            watcher::Event::Delete(_) | watcher::Event::InitDone => {
                fleets.retain(|name, _| stored.get(name).is_some());
                // A FleetSync that a later list brings is in the store only now.
                let new = fleets.iter().filter(|(_, tracked)| tracked.watches.is_none());
                new.for_each(|(name, _)| _ = known.changed.unbounded_send(name.clone()));
                None
            }
        }))
    });
    let edits = edits.inspect_err(|error| {
        tracing::warn!("cannot watch FleetSyncs; check that their CRD is installed: {}", root_cause(error));
    });
    let rounds = Controller::for_stream(edits, store).reconcile_on(changes);
    rounds.run(reconcile, |_, never, _| match *never {}, context).for_each(|_| ready(())).await;
}

impl Tracked {
    fn is_edited(&mut self, fleet: &Metadata) -> bool {
        let meta = &fleet.metadata;
        let wish = format!("{:?}", (&meta.uid, meta.generation, fleet.annotations().get(REQUESTED_AT)));
        let edited = std::mem::replace(&mut self.wish, wish) != self.wish;
        if edited {
            self.backoff.reset();
            self.edits.send_replace(());
        }
        edited
    }
}

async fn reconcile(fleet: Arc<Metadata>, context: Arc<Context>) -> Result<Action, Infallible> {
    let (name, began) = (ObjectRef::from_obj(&*fleet), Instant::now());
    let Some(mut edits) = context.fleets.lock().get(&name).map(|tracked| tracked.edits.subscribe()) else {
        return Ok(Action::await_change());
    };
    let (changed, own_name) = (context.changed.clone(), name.clone());
    let mut watches = Watches::new(&context.triggers, move || _ = changed.unbounded_send(own_name.clone()));
    let place = Place::new(fleet.namespace().unwrap_or_default(), fleet.name_any());
    let next = Box::pin(round::run(&context.home, &context.settings, &place, &mut watches, &mut edits)).await;
    let delay = context.fleets.lock().get_mut(&name).map_or(next.within, |tracked| {
        tracked.watches = Some(watches);
        if !next.failed {
            tracked.backoff.reset();
            return next.within;
        }
        tracked.backoff.next(LONGEST_BACKOFF).min(next.within)
    });
    let rest = (began.elapsed() * 2).clamp(SHORTEST_REST, LONGEST_REST).min(delay.max(SHORTEST_REST));
    _ = timeout(rest, edits.changed()).await;
    Ok(Action::requeue(delay.saturating_sub(rest)))
}
