//! Running the links of one owner.

use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    config::Config,
    extent::Extent,
    group::Group,
    handle::Link,
    provider::ProviderState,
    source::Spec,
    state::{Event, LinkState, Pace, Report},
    task,
};

/// The links stop when this is dropped.
pub struct Links {
    pub group: Arc<Group>,
    spec: watch::Sender<Arc<Spec>>,
    /// Unset for links that only sweep on request.
    pace: Option<Pace>,
    paused: bool,
    life: CancellationToken,
}

impl Drop for Links {
    fn drop(&mut self) {
        self.life.cancel();
    }
}

impl Links {
    /// There are none yet, and they will be paused.
    pub fn new(spec: Spec) -> Self {
        let (group, life) = (spec.config.group.clone(), CancellationToken::new());
        Self { group, spec: watch::Sender::new(Arc::new(spec)), pace: None, paused: true, life }
    }

    pub fn config(&self) -> Arc<Config> {
        self.spec.borrow().config.clone()
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// When this returns, no link starts anything until [`Self::serve`].
    pub async fn pause(&mut self) {
        if !std::mem::replace(&mut self.paused, true) {
            self.group.tell_all(|| Event::Pause).await;
        }
    }

    pub async fn serve(&mut self, pace: Option<Pace>) {
        if std::mem::take(&mut self.paused) {
            self.pace = pace;
            self.group.tell_all(|| Event::Serve(pace)).await;
        }
    }

    /// Starts the links that were added, unless all are paused.
    pub fn serve_added(&self) {
        let links = self.group.links.borrow();
        for link in links.iter().filter(|link| !self.paused && !link.read(LinkState::is_serving)) {
            link.send(Event::Serve(self.pace));
        }
    }

    /// Takes a spec that differs from the last in `extent`. If that is everything, it leaves the links paused.
    pub async fn configure(&mut self, spec: Spec, extent: &Extent) {
        if extent.all {
            self.pause().await;
        }
        self.spec.send_replace(Arc::new(spec));
        self.group.tell_all(|| Event::Changed(extent.clone())).await;
    }

    /// Adds and removes providers, and puts them in order. New links are paused, so that they can be given orders first.
    pub async fn arrange(
        &self,
        added: Vec<ProviderState>,
        removed: &[Link],
        rank: impl Fn(&ProviderState) -> usize,
    ) {
        let start = |provider| task::start(provider, self.spec.subscribe(), self.life.child_token());
        let added: Vec<_> = added.into_iter().map(start).collect();
        self.group.links.send_modify(|links| {
            links.extend(added.iter().cloned());
            links.sort_by_cached_key(|link| rank(&link.provider()));
        });
        for link in removed {
            self.group.remove(link);
        }
        if !added.is_empty() || !removed.is_empty() {
            self.group.reroute();
        }
        // A provider that was a duplicate may now be the only one, and a lone one takes on more.
        let links = self.group.links();
        let may_gain = |link: &&Link| links.len() == 1 || link.provider().id.is_none();
        for link in links.iter().filter(|link| !removed.is_empty() && may_gain(link)) {
            link.tell(Event::Changed(Extent::all())).await;
        }
    }

    /// One sweep of every link, for an owner whose links do nothing else.
    pub async fn sweep_once(&mut self) {
        self.serve(None).await;
        self.group.tell_all(|| Event::Requested).await;
        join_all(self.group.links().iter().map(|link| link.wait_until(LinkState::is_request_handled))).await;
    }

    pub fn reports(&self) -> Vec<Report> {
        self.group.links().iter().map(|link| link.read(LinkState::report)).collect()
    }
}
