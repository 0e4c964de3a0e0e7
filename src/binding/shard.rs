//! Keeping a supervisor for each Binding of this shard, and the registry of all.

use std::{
    collections::{BTreeSet, HashMap},
    future::ready,
    sync::Arc,
};

use bindery_api::Binding;
use futures::{StreamExt, stream, stream::BoxStream};
use kube::{
    Api, ResourceExt,
    api::ObjectMeta,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Context,
    context::Labels,
    inbox::Inbox,
    overlap,
    registry::place_of,
    secret_finalizer::SecretFinalizer,
    supervisor::{Shared, Supervisor},
};
use crate::{
    cluster::{Session, Triggers, root_cause},
    object::{Meta, Place},
};

struct Running {
    uid: Option<String>,
    /// Set while another shard has it: the labels that made that so.
    yields: Option<Labels>,
    inbox: Arc<Inbox>,
    _task: AbortOnDropHandle<()>,
}

struct Shard {
    shared: Arc<Shared>,
    running: HashMap<Place, Running>,
}

/// A change to the set of Bindings that a selector matches.
pub(super) enum Update {
    Set(Place, Option<Arc<Binding>>),
    /// A list has ended. It had these, and the rest are gone.
    Listed(BTreeSet<Place>),
}

/// Never returns. Dropping the future stops every write.
pub async fn run(context: &Arc<Context>, triggers: &Triggers) {
    let secrets = SecretFinalizer::new(&context.home, &context.registry);
    let shared = Shared { context: context.clone(), triggers: triggers.clone(), secrets: secrets.clone() };
    let shard = Shard { shared: Arc::new(shared), running: HashMap::new() };
    tokio::join!(shard.run(&context.home, &context.shard), secrets.run(triggers));
}

impl Shard {
    async fn run(mut self, home: &Session, selector: &str) {
        let (mut all, mut first) = (updates(home, ""), Vec::new());
        // No supervisor starts before it can see all of its neighbours.
        while !matches!(first.last(), Some(Update::Listed(_)))
            && let Some(update) = all.next().await
        {
            self.register(&update);
            first.push(update);
        }
        self.shared.context.registry.listed.send_replace(true);
        first.into_iter().filter(|_| selector.is_empty()).for_each(|update| self.supervise(update));
        let own = if selector.is_empty() { stream::empty().boxed() } else { updates(home, selector) };
        let mut both = stream::select(all.map(|update| (true, update)), own.map(|update| (false, update)));
        while let Some((of_all, update)) = both.next().await {
            if of_all {
                self.register(&update);
            }
            if !of_all || selector.is_empty() {
                self.supervise(update);
            }
        }
    }

    fn register(&self, update: &Update) {
        let registry = &self.shared.context.registry;
        let set = |changed: &Place, binding| {
            let concerned = registry.set(changed, binding);
            for running in concerned.neighbours.iter().filter_map(|place| self.running.get(place)) {
                running.inbox.post(|mail| mail.neighbours = true);
            }
            for running in concerned.dependents.iter().filter_map(|place| self.running.get(place)) {
                running.inbox.post(|mail| mail.dependencies = true);
            }
            for running in concerned.waiting.iter().filter_map(|place| self.running.get(place)) {
                running.inbox.post(|mail| _ = mail.releasers.insert(changed.to_string()));
            }
        };
        match update {
            Update::Set(place, binding) => set(place, binding.as_ref()),
            Update::Listed(places) => registry.places().difference(places).for_each(|gone| set(gone, None)),
        }
    }

    fn supervise(&mut self, update: Update) {
        match update {
            Update::Listed(places) => self.running.retain(|place, _| places.contains(place)),
            Update::Set(place, None) => _ = self.running.remove(&place),
            Update::Set(place, Some(binding)) => {
                let (uid, inbox) = (binding.metadata.uid.clone(), Arc::<Inbox>::default());
                let Context { home, shard, .. } = &*self.shared.context;
                let yields = overlap::is_anothers(&binding, shard).then(|| binding.labels().clone());
                if let Some(running) =
                    self.running.get(&place).filter(|it| (&it.uid, &it.yields) == (&uid, &yields))
                {
                    return running.inbox.post(|mail| mail.binding = Some(binding));
                }
                self.running.remove(&place);
                let task = if yields.is_some() {
                    tokio::spawn(overlap::stand_by(home.clone(), place.clone(), shard.clone()))
                } else {
                    tokio::spawn(Supervisor::new(&self.shared, binding, &inbox).run())
                };
                self.running
                    .insert(place, Running { uid, yields, inbox, _task: AbortOnDropHandle::new(task) });
            }
        }
    }
}

/// It never ends. A Binding that cannot be read is left out, and does not stop the others.
pub(super) fn updates(home: &Session, selector: &str) -> BoxStream<'static, Update> {
    let (config, mut listed) = (watcher::Config::default().labels(selector), BTreeSet::new());
    let mut update = move |event| match event {
        Event::Init => {
            listed.clear();
            None
        }
        Event::InitApply(found) => readable(found).map(|binding| {
            listed.insert(place_of(&binding));
            Update::Set(place_of(&binding), Some(binding))
        }),
        Event::InitDone => Some(Update::Listed(std::mem::take(&mut listed))),
        // Its older spec must not go on being served.
        Event::Apply(found) => Some(Update::Set(place(&found), readable(found))),
        Event::Delete(gone) => Some(Update::Set(place(&gone), None)),
    };
    let complain = |error: watcher::Error| {
        tracing::warn!("cannot watch Bindings; check that their CRD is installed: {}", root_cause(&error));
    };
    let events = watcher::watcher(Api::all(home.client()), config).default_backoff();
    events.filter_map(move |event| ready(event.map_err(complain).ok().and_then(&mut update))).boxed()
}

/// kube's own guard gives up on a whole list if one Binding's `values` nest too deeply.
#[derive(Clone, Debug, kube::Resource)]
#[resource(inherit = Binding)]
struct Guarded {
    metadata: ObjectMeta,
    binding: Result<Arc<Binding>, String>,
}

impl<'de> Deserialize<'de> for Guarded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Meta,
        }
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let Head { metadata: Meta { name, namespace, resource_version, .. } } =
            serde_json::from_str(text.get()).map_err(de::Error::custom)?;
        let binding = serde_json::from_str(text.get()).map_err(|error| error.to_string()).map(
            |mut binding: Binding| {
                binding.metadata.managed_fields = None;
                Arc::new(binding)
            },
        );
        let (name, namespace, resource_version) = (Some(name), Some(namespace), Some(resource_version));
        Ok(Self {
            metadata: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() },
            binding,
        })
    }
}

fn place(found: &Guarded) -> Place {
    Place::new(found.namespace().unwrap_or_default(), found.name_any())
}

fn readable(found: Guarded) -> Option<Arc<Binding>> {
    let (name, binding) = (place(&found), found.binding);
    binding
        .inspect_err(|error| {
            tracing::warn!("cannot read Binding {name}; is its CRD of this release? {error}");
        })
        .ok()
}
