//! One Binding's task. It keeps the links configured, and publishes what they report. It waits for no
//! provider, but for the heartbeat Leases that it deletes at unbind.

mod announce;
mod changes;
mod pace;
mod publish;
mod rollout;
mod unbind;

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bindery_api::{
    Binding, BindingStatus,
    binding::Provider,
    markers::{REQUESTED_AT, UNBIND_FINALIZER},
    status::{Clash, Flow},
};
use futures::future::join_all;
use kube::ResourceExt;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Context, clashes,
    context::Covered,
    heartbeat,
    inbox::{Inbox, version_of},
    providers,
    registry::{binds, place_of},
    resolve::Lasting,
    rollout::SecretLabels,
    router::Router,
    secret_finalizer::SecretFinalizer,
    status,
};
use crate::{
    backoff::Backoff,
    cluster::{Gate, Subscription, Triggers},
    link::{Dialer, Event, Group, Links, Pace, ProviderState, Recorder},
    object::{Place, Problem, Result},
    source,
    source::{
        BoundSource, ResolvedSpec,
        manifests::{Memory, Patience},
    },
    telemetry::BindingGauges,
};

/// Bindings that arrive together become Ready one after another, and not all at the end.
static STARTS: Gate = Gate::new(24, Duration::from_secs(1));
/// Counts and problems are written at most this often.
const THROTTLE: Duration = Duration::from_secs(1);
/// When more Secrets than this have changed, a list is cheaper than reading each.
const FEW_SECRETS: usize = 10;
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// What the supervisors of a shard share.
pub struct Shared {
    pub context: Arc<Context>,
    pub triggers: Triggers,
    pub secrets: Arc<SecretFinalizer>,
}

pub struct Supervisor {
    shared: Arc<Shared>,
    inbox: Arc<Inbox>,
    subscriptions: Vec<Subscription>,
    /// The newest state that we know, from a write or the watch. That may deliver older ones.
    binding: Arc<Binding>,
    lasting: Lasting,
    setup: Option<Setup>,
    /// Whether what the spec selects, and its providers, must be read again.
    spec_is_stale: bool,
    providers_are_stale: bool,
    /// The kubeconfig Secrets that have changed since the providers were read.
    changed_secrets: BTreeSet<String>,
    /// Until the links have answered, a status from before a restart is better than none.
    resuming: bool,
    /// The last `requested-at` that links were told of.
    requested: Option<String>,
    /// Why the Binding could not be configured or torn down.
    fault: Option<Problem>,
    unbind_announced: bool,
    labels: SecretLabels,
    preflight: Option<Box<rollout::Running>>,
    /// It renews tokens while no pass would: when the Binding is suspended, or its spec is invalid.
    keep_alive: Option<AbortOnDropHandle<()>>,
    backoff: Backoff,
    /// When to look again although nothing has happened.
    alarm: Option<Instant>,
    published: Instant,
    recorder: Recorder,
    gauges: BindingGauges,
}

/// The running links, and what they were configured from.
struct Setup {
    links: Links,
    bound: Arc<BoundSource>,
    /// It runs while the links do, if there may be bound objects.
    router: Option<(Arc<Router>, AbortOnDropHandle<()>)>,
    resolved: ResolvedSpec,
    covered: Covered,
    providers: Vec<Provider>,
    /// Whether the providers of the stored status have their links.
    arranged: bool,
    heartbeat: Option<AbortOnDropHandle<()>>,
    /// It reads sources that have changed, for a roll-out.
    reading: Option<AbortOnDropHandle<()>>,
}

impl Supervisor {
    pub fn new(shared: &Arc<Shared>, binding: Arc<Binding>, inbox: &Arc<Inbox>) -> Box<Self> {
        let (status, place) = (binding.status.clone().unwrap_or_default(), place_of(&binding));
        let recorder = Some(Recorder::new(shared.context.home.clone()));
        let group = Group::new(status::record(&binding), recorder);
        Box::new(Self {
            shared: shared.clone(),
            inbox: inbox.clone(),
            subscriptions: Vec::new(),
            resuming: Some(status.observed_generation) == binding.metadata.generation,
            requested: status.last_handled_reconcile_at.clone(),
            binding,
            lasting: Lasting::new(group, Memory::new(Patience::Full), Some(shared.triggers.clone())),
            setup: None,
            spec_is_stale: true,
            providers_are_stale: true,
            changed_secrets: BTreeSet::new(),
            fault: None,
            unbind_announced: false,
            labels: SecretLabels::default(),
            preflight: None,
            keep_alive: None,
            backoff: Backoff::default(),
            alarm: None,
            published: Instant::now(),
            recorder: Recorder::new(shared.context.home.clone()),
            gauges: BindingGauges::new(&place.namespace, &place.name),
        })
    }

    pub async fn run(mut self: Box<Self>) {
        let start = async {
            self.published = Instant::now();
            while !Box::pin(self.step()).await {
                self.wait().await;
            }
        };
        STARTS.run(start).await;
        loop {
            self.wait().await;
            Box::pin(self.step()).await;
        }
    }

    /// Returns whether there is nothing to wait for.
    async fn step(&mut self) -> bool {
        self.alarm = None;
        self.read(self.inbox.take()).await;
        if self.binding.is_deleting() && !self.has_finalizer() {
            self.setup = None;
            return true;
        }
        let worked = async {
            self.configure().await?;
            self.wind_down().await
        };
        let fault = worked.await.err();
        if let Some(problem) = fault.as_ref().filter(|_| fault != self.fault) {
            tracing::warn!(binding = %place_of(&self.binding), "{problem}");
        }
        self.fault = fault;
        self.keep_tokens_alive();
        if self.binding.is_deleting() && !self.has_finalizer() {
            return true;
        }
        let published = self.publish().await;
        if let Err(error) = &published {
            tracing::warn!(binding = %place_of(&self.binding), "{error}");
        }
        if self.fault.is_some() || published.is_err() {
            let pause = self.backoff.next(LONGEST_RETRY);
            self.wake_at(Instant::now() + pause);
            return true;
        }
        self.backoff.reset();
        published.unwrap_or(true)
    }

    /// As it is stored, as far as we know.
    fn status(&self) -> &BindingStatus {
        static NONE: LazyLock<BindingStatus> = LazyLock::new(BindingStatus::default);
        self.binding.status.as_ref().unwrap_or(&NONE)
    }

    fn has_finalizer(&self) -> bool {
        self.binding.finalizers().iter().any(|finalizer| finalizer == UNBIND_FINALIZER)
    }

    /// Takes a state of the Binding, unless we already know a later one.
    fn adopt(&mut self, binding: Arc<Binding>) {
        let version = version_of(&binding);
        if version.is_some() && version < version_of(&self.binding) {
            return;
        }
        if binding.metadata.generation != self.binding.metadata.generation {
            (self.spec_is_stale, self.providers_are_stale, self.resuming) = (true, true, false);
        }
        self.binding = binding;
    }

    async fn configure(&mut self) -> Result<()> {
        // Nothing is written under a spec that has a successor, however long that takes to put into effect.
        let generation = self.binding.metadata.generation;
        if let Some(setup) = &mut self.setup
            && setup.resolved.binding.generation != generation
        {
            (setup.heartbeat, setup.router, setup.reading) = (None, None, None);
            setup.links.pause().await;
        }
        let requested = self.binding.annotations().get(REQUESTED_AT);
        if requested.is_some() && requested != self.requested.as_ref() {
            self.requested = requested.cloned();
            self.lasting.group.tell_all(|| Event::Requested).await;
            self.lasting.group.reroute();
        }
        if !self.has_finalizer() {
            self.set_finalizer(true).await?;
        }
        let unbinding = self.unbinds_now();
        if self.spec_is_stale && !unbinding {
            source::validate(&self.binding.spec)?;
        }
        self.spec_is_stale |= self.setup.as_ref().is_some_and(|setup| setup.resolved.unbinding != unbinding);
        self.subscribe().await;
        let providers = if self.providers_are_stale || !self.changed_secrets.is_empty() {
            Some(self.read_providers().await?)
        } else {
            None
        };
        let listed = providers.is_some() && self.binding.spec.provider_selector.is_some();
        if self.spec_is_stale {
            let (resolved, covered) = self
                .shared
                .context
                .resolve(&self.binding, &self.lasting.group.inventory(), unbinding)
                .await?;
            self.apply(resolved, covered).await;
        }
        let Some(setup) = &mut self.setup else { return Ok(()) };
        if let Some(providers) = providers {
            let remembered =
                self.binding.status.iter().filter(|_| !setup.arranged).flat_map(status::remembered).collect();
            providers::arrange(&setup.links, &self.binding.spec, &providers, remembered).await;
            (setup.providers, setup.arranged) = (providers, true);
        }
        (self.spec_is_stale, self.providers_are_stale, self.changed_secrets) = Default::default();
        self.give_orders().await?;
        self.resume().await;
        if listed {
            self.subscribe().await;
        }
        Ok(())
    }

    /// The providers, each with a finalizer on its Secret before its link starts.
    async fn read_providers(&self) -> Result<Vec<Provider>> {
        let (context, binding, changed) = (&self.shared.context, &*self.binding, &self.changed_secrets);
        let is_patchable =
            !self.providers_are_stale && !binding.is_deleting() && changed.len() <= FEW_SECRETS;
        let providers = match self.setup.as_ref().filter(|_| is_patchable) {
            Some(setup) => context.reselect(binding, &setup.providers, changed).await?,
            None => context.providers(binding, binding.is_deleting()).await?,
        };
        let namespace = place_of(binding).namespace;
        let secrets = providers.iter().map(|it| Place::new(&namespace, &it.kubeconfig_secret_ref.name));
        self.shared.secrets.hold(secrets.collect()).await;
        Ok(providers)
    }

    async fn apply(&mut self, resolved: ResolvedSpec, covered: Covered) {
        if let Some(setup) = self.setup.as_mut().filter(|setup| setup.resolved == resolved) {
            setup.covered = covered;
            return;
        }
        let context = &self.shared.context;
        let (spec, bound) = context.spec(&self.binding, &resolved, &self.lasting, context.writer.clone());
        let Some(setup) = &mut self.setup else {
            let (links, (router, heartbeat, providers, arranged)) = (Links::new(spec), Default::default());
            self.setup = Some(Setup {
                links,
                bound,
                router,
                resolved,
                covered,
                providers,
                arranged,
                heartbeat,
                reading: None,
            });
            return;
        };
        let extent = resolved.difference(&setup.resolved);
        if extent.all {
            (setup.heartbeat, setup.router, setup.reading) = (None, None, None);
        }
        setup.router.iter().for_each(|(router, _)| router.configure(&spec.config, &bound));
        setup.links.configure(spec, &extent).await;
        (setup.bound, setup.resolved, setup.covered) = (bound, resolved, covered);
    }

    /// Starts whatever is paused, unless the Binding is suspended.
    async fn resume(&mut self) {
        let Some(setup) = &mut self.setup else { return };
        if !setup.links.is_paused() {
            return setup.links.serve_added();
        }
        let (ResolvedSpec { spec, unbinding, .. }, config) = (&setup.resolved, setup.links.config());
        if spec.suspend && !unbinding {
            return;
        }
        if binds(&self.binding) || !config.group.kinds_of(Flow::Bound).is_empty() {
            let router = Router::new(&config, &setup.bound);
            setup.router = Some((router.clone(), AbortOnDropHandle::new(tokio::spawn(router.run()))));
        }
        let poll_window = self.shared.context.poll_window;
        if spec.heartbeat.is_some() && !unbinding {
            let beats = heartbeat::run(config, self.binding.clone(), poll_window, self.recorder.clone());
            setup.heartbeat = Some(AbortOnDropHandle::new(tokio::spawn(beats)));
        }
        let begins_rollouts = spec.rollout.is_some()
            && !unbinding
            && self.binding.status.as_ref().is_none_or(|it| it.rollout.is_none());
        setup.links.serve(Some(Pace { interval: spec.interval.get(), poll_window })).await;
        if begins_rollouts {
            setup.store_newest(&self.lasting.manifests);
        }
    }

    fn keep_tokens_alive(&mut self) {
        if self.setup.as_ref().is_some_and(|setup| !setup.links.is_paused()) {
            self.keep_alive = None;
        } else if self.keep_alive.is_none() {
            let (context, group) = (&self.shared.context, self.lasting.group.clone());
            let dialer = context.dialer_for(&place_of(&self.binding).namespace, context.home.clone(), true);
            let task = keep_alive(dialer, group, status::remembered(self.status()));
            self.keep_alive = Some(AbortOnDropHandle::new(tokio::spawn(task)));
        }
    }

    /// Every clash that this Binding is a party to.
    fn clashes(&self, lost: &[Clash]) -> Vec<Clash> {
        let claims = !self.binding.spec.permission_claims.is_empty();
        let Some(setup) = self.setup.as_ref().filter(|_| claims) else { return Vec::new() };
        let ids: Vec<_> = self.lasting.group.providers().iter().map(|provider| provider.id.clone()).collect();
        let mut all = clashes::involving(&self.shared.context, &self.binding, &setup.covered, &ids);
        all.extend(lost.iter().cloned());
        all.into_iter().collect()
    }
}

/// After a restart with an invalid spec there are no links, and only the status knows the providers.
async fn keep_alive(dialer: Arc<dyn Dialer>, group: Arc<Group>, remembered: Vec<ProviderState>) {
    loop {
        let linked = group.providers();
        let all = linked.iter().map(|it| &**it).chain(remembered.iter().filter(|_| linked.is_empty()));
        join_all(all.map(|provider| dialer.keep_alive(provider)).collect::<Vec<_>>()).await;
        sleep(Duration::from_mins(2)).await;
    }
}
