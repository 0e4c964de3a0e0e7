//! One Binding's task. It keeps the driver configured, and publishes what that reports. It waits for no
//! provider, but for the heartbeat Leases that it deletes at unbind.

mod announce;
mod publish;
mod unbind;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bindery_api::{
    Binding, BindingStatus,
    binding::Provider,
    markers::{REQUESTED_AT, UNBIND_FINALIZER},
    status::{Clash, Flow, InventoryEntry},
};
use kube::{Resource, ResourceExt, core::Selector};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{
    clashes,
    coverage::Covered,
    heartbeat,
    inbox::{Inbox, Interests, Mail, version_of},
    roster, status,
};
use crate::{
    cluster::{Backoff, Gate, Kind, Place, Problem, Subscription, Triggers},
    controller::{
        Context, Keeper,
        registry::{binds, place_of},
    },
    engine::{Config, Driver, Recorder},
    source::{self, Terms},
    telemetry::BindingGauges,
};

/// Bindings that arrive together become Ready one after another, and not all at the end.
static STARTS: Gate = Gate::new(24, Duration::from_secs(1));
/// Counts and problems are written at most this often.
const THROTTLE: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub struct Supervisor {
    context: Arc<Context>,
    triggers: Triggers,
    keeper: Keeper,
    inbox: Arc<Inbox>,
    subscriptions: Vec<(Kind, Subscription)>,
    binding: Arc<Binding>,
    /// As it is stored, as far as we know.
    status: BindingStatus,
    /// The newest version of the Binding that we know, from a write or the watch. That may deliver older ones.
    latest: Option<u128>,
    started: Instant,
    setup: Option<Setup>,
    stale: Stale,
    /// Until the links have answered, a status from before a restart is better than none.
    resuming: bool,
    /// The last `requested-at` that links were told of.
    requested: Option<String>,
    /// Why the Binding could not be configured or torn down.
    fault: Option<Problem>,
    unbind_announced: bool,
    backoff: Backoff,
    /// When to look again although nothing has happened.
    alarm: Option<Instant>,
    published: Instant,
    recorder: Recorder,
    gauges: BindingGauges,
}

/// What must be read again.
#[derive(Clone, Copy, Default)]
struct Stale {
    terms: bool,
    providers: bool,
}

impl Stale {
    const ALL: Self = Self { terms: true, providers: true };
}

/// The running driver, and what it was configured from.
struct Setup {
    driver: Arc<Driver>,
    terms: Terms,
    covered: Covered,
    providers: Vec<Provider>,
    /// Whether the providers of the stored status have their links.
    arranged: bool,
    heartbeat: Option<AbortOnDropHandle<()>>,
}

impl Supervisor {
    pub fn new(
        context: &Arc<Context>,
        triggers: &Triggers,
        keeper: &Keeper,
        binding: Arc<Binding>,
        inbox: &Arc<Inbox>,
    ) -> Box<Self> {
        let (status, place) = (binding.status.clone().unwrap_or_default(), place_of(&binding));
        Box::new(Self {
            context: context.clone(),
            triggers: triggers.clone(),
            keeper: keeper.clone(),
            inbox: inbox.clone(),
            subscriptions: Vec::new(),
            resuming: Some(status.observed_generation) == binding.metadata.generation,
            requested: status.last_handled_reconcile_at.clone(),
            binding,
            status,
            latest: None,
            started: Instant::now(),
            setup: None,
            stale: Stale::ALL,
            fault: None,
            unbind_announced: false,
            backoff: Backoff::default(),
            alarm: None,
            published: Instant::now(),
            recorder: Recorder::new(context.home.clone()),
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
        self.read(self.inbox.take());
        if self.is_deleting() && !self.has_finalizer() {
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
        if self.is_deleting() && !self.has_finalizer() {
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

    async fn wait(&self) {
        let driver = self.setup.as_ref().map(|setup| &setup.driver);
        let urgent = async {
            driver?.changed_urgently().await;
            Some(())
        };
        let changed = async {
            driver?.changed().await;
            sleep_until(self.published + THROTTLE).await;
            Some(())
        };
        let alarm = async {
            sleep_until(self.alarm?).await;
            Some(())
        };
        tokio::select! {
            () = self.inbox.arrived(self.latest) => {}
            Some(()) = urgent => {}
            Some(()) = changed => {}
            Some(()) = alarm => {}
        }
    }

    fn wake_at(&mut self, time: Instant) {
        self.alarm = Some(self.alarm.map_or(time, |alarm| alarm.min(time)));
    }

    fn is_deleting(&self) -> bool {
        self.binding.metadata.deletion_timestamp.is_some()
    }

    fn has_finalizer(&self) -> bool {
        self.binding.finalizers().iter().any(|finalizer| finalizer == UNBIND_FINALIZER)
    }

    fn read(&mut self, mail: Mail) {
        if let Some(binding) = mail.binding {
            self.adopt(binding);
        }
        self.stale.terms |= mail.neighbours || mail.namespaces || mail.missed;
        self.stale.providers |= !mail.credentials.is_empty() || mail.missed;
        let Some(Setup { driver, .. }) = &self.setup else { return };
        for link in driver.all_links() {
            if mail.manifests && link.has_provider {
                self.resuming = false;
                link.resweep();
            } else if mail.missed || mail.credentials.contains(&link.standing().secret.name) {
                link.renew();
            }
            if mail.crds || mail.missed {
                link.ask_for_sweep();
            }
        }
        if mail.neighbours {
            driver.retry_clashes();
        }
        if !mail.releasers.is_empty() {
            driver.retry_held_by(&mail.releasers);
        }
    }

    /// Takes a state of the Binding, unless we already know a later one.
    fn adopt(&mut self, binding: Arc<Binding>) {
        let version = version_of(&binding);
        if version.is_some() && version < self.latest {
            return;
        }
        if binding.metadata.generation != self.binding.metadata.generation {
            (self.stale, self.resuming) = (Stale::ALL, false);
        }
        self.latest = version;
        self.status = binding.status.clone().unwrap_or_default();
        self.binding = binding;
    }

    async fn configure(&mut self) -> Result<(), Problem> {
        // Nothing is written under a spec that has a successor, however long that takes to put into effect.
        let generation = self.binding.metadata.generation;
        if let Some(setup) = self.setup.as_mut().filter(|setup| setup.terms.binding.generation != generation)
        {
            setup.driver.set_paused(true);
            setup.heartbeat = None;
        }
        let requested = self.binding.annotations().get(REQUESTED_AT);
        if requested.is_some() && requested != self.requested.as_ref() {
            self.requested = requested.cloned();
            self.setup
                .iter()
                .flat_map(|setup| setup.driver.all_links())
                .for_each(|link| link.request_sweep());
        }
        if !self.has_finalizer() {
            self.set_finalizer(true).await?;
        }
        let unbinding = self.unbinds_now();
        if self.stale.terms && !unbinding {
            source::validate(&self.binding.spec)?;
        }
        self.stale.terms |= self.setup.as_ref().is_some_and(|setup| setup.terms.unbinding != unbinding);
        self.inbox.follow(self.interests(), (&self.triggers, &self.keeper), &mut self.subscriptions).await;
        let providers = if self.stale.providers { Some(self.read_providers().await?) } else { None };
        let listed = providers.is_some() && self.binding.spec.provider_selector.is_some();
        if self.stale.terms {
            let (terms, covered) = self.context.terms(&self.binding, &self.inventory(), unbinding).await?;
            self.apply(terms, covered);
        }
        let Some(setup) = &mut self.setup else { return Ok(()) };
        if let Some(providers) = providers {
            let remembered = if setup.arranged { Vec::new() } else { status::remembered(&self.status) };
            roster::arrange(&setup.driver, &self.binding.spec, &providers, remembered);
            (setup.providers, setup.arranged) = (providers, true);
        }
        self.stale = Stale::default();
        if binds(&self.binding) {
            setup.driver.tend_unrouted();
        }
        setup.driver.set_paused(false);
        if listed {
            self.inbox
                .follow(self.interests(), (&self.triggers, &self.keeper), &mut self.subscriptions)
                .await;
        }
        Ok(())
    }

    /// The providers, each with a finalizer on its Secret before its link starts.
    async fn read_providers(&self) -> Result<Vec<Provider>, Problem> {
        let providers = self.context.providers(&self.binding, self.is_deleting()).await?;
        let namespace = place_of(&self.binding).namespace;
        for provider in &providers {
            match self.keeper.hold(&Place::new(&namespace, &provider.kubeconfig_secret_ref.name)).await {
                // The change that got in the way is on its way to our inbox.
                Err(error) if error.is_conflict() => {}
                Err(error) => tracing::warn!("teardown may outlive a kubeconfig: {error}"),
                Ok(()) => {}
            }
        }
        Ok(providers)
    }

    fn apply(&mut self, terms: Terms, covered: Covered) {
        if let Some(setup) = self.setup.as_mut().filter(|setup| setup.terms == terms) {
            setup.covered = covered;
            return;
        }
        let config = Config {
            triggers: Some(self.triggers.clone()),
            ..self.context.config(&self.binding, &terms, self.started)
        };
        let beats = terms.spec.heartbeat.clone().filter(|_| !config.suspended && !terms.unbinding);
        let (driver, providers, arranged) = if let Some(setup) = self.setup.take() {
            setup.driver.configure(config);
            (setup.driver, setup.providers, setup.arranged)
        } else {
            let driver = Driver::running(config, self.status.inventory.clone());
            driver.orphaned_on().clone_from(&self.status.orphaned_on);
            (Arc::new(driver), Vec::new(), false)
        };
        let heartbeat = beats.map(|beats| {
            let run = heartbeat::run(
                driver.clone(),
                beats.namespace,
                self.recorder.clone(),
                self.binding.object_ref(&()),
            );
            AbortOnDropHandle::new(tokio::spawn(run))
        });
        self.setup = Some(Setup { driver, terms, covered, providers, arranged, heartbeat });
    }

    fn inventory(&self) -> Vec<InventoryEntry> {
        self.setup.as_ref().map_or_else(|| self.status.inventory.clone(), |setup| setup.driver.inventory())
    }

    fn interests(&self) -> Interests {
        let (spec, status) = (&self.binding.spec, &self.status);
        let named = spec.named_providers().into_iter().map(|provider| provider.kubeconfig_secret_ref.name);
        let links = self.setup.iter().flat_map(|setup| setup.driver.links());
        let known = status.providers.iter().map(|provider| provider.kubeconfig_secret_ref.name.clone());
        let sources = spec.manifests.iter();
        let inventory = self.inventory();
        let recorded = inventory.iter().filter(|entry| entry.flow != Flow::Manifest);
        let namespace = place_of(&self.binding).namespace;
        let beyond = recorded.flat_map(|entry| &entry.namespaces).any(|recorded| *recorded != namespace);
        Interests {
            credentials: named
                .chain(known)
                .chain(links.map(|link| link.standing().secret.name.clone()))
                .collect(),
            provider_selector: spec
                .provider_selector
                .clone()
                .and_then(|labels| Selector::try_from(labels).ok()),
            listing: spec.provider_selector.is_some() && self.stale.providers,
            manifest_secrets: sources
                .clone()
                .filter_map(|source| Some(source.secret_ref.clone()?.name))
                .collect(),
            manifest_config_maps: sources
                .filter_map(|source| Some(source.config_map_ref.clone()?.name))
                .collect(),
            crds: (spec.resources.iter().map(|resource| resource.name.clone()))
                .chain(
                    inventory.iter().filter(|entry| entry.flow == Flow::Bound).map(InventoryEntry::resource),
                )
                .collect(),
            own_namespace: self.context.minds_its_namespace(&self.binding),
            all_namespaces: spec.namespace_selector.is_some() || beyond,
            namespace,
        }
    }

    /// Every clash that this Binding is a party to.
    fn clashes(&self, lost: &[Clash]) -> Vec<Clash> {
        let Some(setup) = self.setup.as_ref().filter(|_| !self.binding.spec.permission_claims.is_empty())
        else {
            return Vec::new();
        };
        let providers: Vec<_> = setup.driver.links().iter().map(|link| link.standing().id.clone()).collect();
        let mut all: BTreeSet<_> =
            clashes::involving(&self.context, &self.binding, &setup.covered, &providers);
        all.extend(lost.iter().cloned());
        all.into_iter().collect()
    }
}
