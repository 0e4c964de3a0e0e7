//! Keeping a supervisor for each Binding of this shard, and the registry of all.

use std::{collections::HashMap, sync::Arc};

use bindery_api::Binding;
use futures::{StreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Context,
    inbox::Inbox,
    registry::Concerned,
    secret_finalizer::SecretFinalizer,
    supervisor::Supervisor,
    updates::{Update, updates},
};
use crate::{cluster::Triggers, object::Place};

struct Running {
    uid: Option<String>,
    inbox: Arc<Inbox>,
    _task: AbortOnDropHandle<()>,
}

struct Shard<'a> {
    context: &'a Arc<Context>,
    triggers: &'a Triggers,
    secrets: &'a SecretFinalizer,
    running: HashMap<Place, Running>,
}

/// Never returns. Dropping the future stops every write.
pub async fn run(context: &Arc<Context>, triggers: &Triggers, selector: &str) {
    let secrets = SecretFinalizer::new(&context.home, &context.registry);
    tokio::join!(supervise_all(context, triggers, &secrets, selector), secrets.run(triggers));
}

async fn supervise_all(
    context: &Arc<Context>,
    triggers: &Triggers,
    secrets: &SecretFinalizer,
    selector: &str,
) {
    let mut shard = Shard { context, triggers, secrets, running: HashMap::new() };
    let mut all = updates(&context.home, "").boxed();
    // No supervisor starts before it can see all of its neighbours.
    let mut first = Vec::new();
    while let Some(update) = all.next().await {
        shard.register(&update);
        if matches!(update, Update::Listed(_)) {
            break;
        }
        first.extend(selector.is_empty().then_some(update));
    }
    context.registry.listed.send_replace(true);
    for update in first {
        shard.supervise(update);
    }
    let own =
        if selector.is_empty() { stream::empty().boxed() } else { updates(&context.home, selector).boxed() };
    let mut both = stream::select(all.map(|update| (true, update)), own.map(|update| (false, update)));
    while let Some((of_all, update)) = both.next().await {
        if of_all {
            shard.register(&update);
        }
        if !of_all || selector.is_empty() {
            shard.supervise(update);
        }
    }
}

impl Shard<'_> {
    fn register(&self, update: &Update<Binding>) {
        let registry = &self.context.registry;
        match update {
            Update::Set(place, binding) => self.announce(place, &registry.set(place, binding.as_ref())),
            Update::Listed(places) => {
                for place in registry.places().iter().filter(|place| !places.contains(place)) {
                    self.announce(place, &registry.set(place, None));
                }
            }
        }
    }

    fn announce(&self, changed: &Place, concerned: &Concerned) {
        for running in concerned.neighbours.iter().filter_map(|place| self.running.get(place)) {
            running.inbox.post(|mail| mail.neighbours = true);
        }
        for running in concerned.waiting.iter().filter_map(|place| self.running.get(place)) {
            running.inbox.post(|mail| _ = mail.releasers.insert(changed.to_string()));
        }
    }

    fn supervise(&mut self, update: Update<Binding>) {
        match update {
            Update::Listed(places) => self.running.retain(|place, _| places.contains(place)),
            Update::Set(place, None) => _ = self.running.remove(&place),
            Update::Set(place, Some(binding)) => {
                if let Some(running) =
                    self.running.get(&place).filter(|running| running.uid == binding.metadata.uid)
                {
                    return running.inbox.post(|mail| mail.binding = Some(binding));
                }
                self.running.remove(&place);
                let (uid, inbox) = (binding.metadata.uid.clone(), Arc::<Inbox>::default());
                let supervisor = Supervisor::new(self.context, self.triggers, self.secrets, binding, &inbox);
                self.running.insert(
                    place,
                    Running { uid, inbox, _task: AbortOnDropHandle::new(tokio::spawn(supervisor.run())) },
                );
            }
        }
    }
}
