//! The process's Prometheus metrics. Labels are fixed words or the names of Bindings and providers.

use std::{collections::HashSet, sync::LazyLock, time::Duration};

use bindery_api::status::{RolloutStatus, StageStatus};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge>;

#[derive(Default)]
struct Families {
    passes: Family<[(&'static str, &'static str); 2], Counter>,
    requests: Family<[(&'static str, &'static str); 3], Counter>,
    queue_depth: Gauges,
    objects: Gauges,
    binding_ready: Gauges,
    provider_connected: Gauges,
    binding_usable: Gauges,
    credentials_issued: Gauges,
    credentials_expiry: Gauges,
    rollout_phase: Gauges,
    rollout_providers: Gauges,
    leader: Gauge,
}

static METRICS: LazyLock<Families> = LazyLock::new(Families::default);
static LATENCY: LazyLock<Histogram> = LazyLock::new(|| Histogram::new(exponential_buckets(0.005, 2.0, 15)));

/// Every metric, as OpenMetrics text.
pub fn render() -> String {
    let mut registry = Registry::with_prefix("bindery");
    let all = &*METRICS;
    registry.register("passes", "Sweeps, keyed passes and polls", all.passes.clone());
    registry.register("requests", "Requests to API servers", all.requests.clone());
    let latency = LATENCY.clone();
    registry.register("sync_latency_seconds", "From noticing a change to its key being done", latency);
    registry.register("queue_depth", "Keys that wait for a pass", all.queue_depth.clone());
    registry.register("objects", "Objects by state", all.objects.clone());
    registry.register("binding_ready", "Whether a Binding is Ready", all.binding_ready.clone());
    registry.register("provider_connected", "Whether a provider answers", all.provider_connected.clone());
    registry.register(
        "binding_usable",
        "Whether a Binding is Ready, but for single bound objects",
        all.binding_usable.clone(),
    );
    registry.register(
        "credentials_issued_timestamp_seconds",
        "When a provider's credentials were issued",
        all.credentials_issued.clone(),
    );
    registry.register(
        "credentials_expiry_timestamp_seconds",
        "When they expire",
        all.credentials_expiry.clone(),
    );
    registry.register("rollout_phase", "The phase that a roll-out is in", all.rollout_phase.clone());
    registry.register(
        "rollout_providers",
        "The providers of a roll-out by state",
        all.rollout_providers.clone(),
    );
    registry.register("leader", "Whether this process does the work", all.leader.clone());
    let mut text = String::new();
    let _ = encode(&mut text, &registry);
    text
}

pub fn count_pass(kind: &'static str, ok: bool) {
    METRICS.passes.get_or_create(&[("kind", kind), ("result", if ok { "ok" } else { "error" })]).inc();
}

pub fn count_request(cluster: &'static str, verb: &'static str, code: Option<http::StatusCode>) {
    // A provider chooses its codes, and must not choose how many series there are.
    const KNOWN: [&str; 15] = [
        "200", "201", "202", "400", "401", "403", "404", "409", "410", "422", "429", "500", "502", "503",
        "504",
    ];
    let code = code
        .map_or("error", |code| KNOWN.into_iter().find(|known| *known == code.as_str()).unwrap_or("other"));
    METRICS.requests.get_or_create(&[("cluster", cluster), ("verb", verb), ("code", code)]).inc();
}

pub fn observe_latency(latency: Duration) {
    LATENCY.observe(latency.as_secs_f64());
}

pub fn note_leading() {
    METRICS.leader.set(1);
}

pub struct Sample<'a> {
    pub ready: bool,
    pub usable: bool,
    pub queue: usize,
    pub objects: [(&'static str, i64); 4],
    /// Each with whether it answers, and when its credentials were issued and expire.
    pub providers: Vec<(&'a str, bool, Option<[i64; 2]>)>,
    pub rollout: Option<&'a RolloutStatus>,
}

/// The series of one Binding. They go when this does.
pub struct BindingGauges {
    labels: Labels,
    series: Vec<(&'static Gauges, Labels)>,
}

impl BindingGauges {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { labels: vec![("namespace", namespace.into()), ("binding", name.into())], series: Vec::new() }
    }

    pub fn set(&mut self, Sample { ready, usable, queue, objects, providers, rollout }: Sample<'_>) {
        let all: &'static Families = &METRICS;
        let before = std::mem::take(&mut self.series);
        self.put(&all.binding_ready, None, ready.into());
        self.put(&all.binding_usable, None, usable.into());
        self.put(&all.queue_depth, None, queue.try_into().unwrap_or(i64::MAX));
        for (state, count) in objects {
            self.put(&all.objects, Some(("state", state)), count);
        }
        for (provider, connected, credentials) in providers {
            self.put(&all.provider_connected, Some(("provider", provider)), connected.into());
            for (family, time) in [&all.credentials_issued, &all.credentials_expiry]
                .into_iter()
                .zip(credentials.into_iter().flatten())
            {
                self.put(family, Some(("provider", provider)), time);
            }
        }
        if let Some(RolloutStatus { phase, stages, .. }) = rollout {
            self.put(&all.rollout_phase, Some(("phase", phase.into())), 1);
            let sum = |count: fn(&StageStatus) -> i64| stages.iter().map(count).sum::<i64>();
            let done = [
                ("in_progress", sum(|it| it.in_progress)),
                ("succeeded", sum(|it| it.succeeded)),
                ("failed", sum(|it| it.failed)),
                ("skipped", sum(|it| it.skipped)),
            ];
            let waiting = sum(|it| it.total) - done.iter().map(|(_, count)| count).sum::<i64>();
            for (state, count) in done.into_iter().chain([("waiting", waiting)]) {
                self.put(&all.rollout_providers, Some(("state", state)), count);
            }
        }
        let kept: HashSet<_> =
            self.series.iter().map(|(family, labels)| (std::ptr::from_ref(*family), labels)).collect();
        for (family, labels) in &before {
            if !kept.contains(&(std::ptr::from_ref(*family), labels)) {
                family.remove(labels);
            }
        }
    }

    fn put(&mut self, family: &'static Gauges, extra: Option<(&'static str, &str)>, value: i64) {
        let mut labels = self.labels.clone();
        // The encoder does not escape, and a provider's name is free text.
        labels.extend(extra.map(|(label, text)| (label, text.replace(['"', '\\', '\n'], "_"))));
        family.get_or_create(&labels).set(value);
        self.series.push((family, labels));
    }
}

impl Drop for BindingGauges {
    fn drop(&mut self) {
        for (family, labels) in &self.series {
            family.remove(labels);
        }
    }
}
