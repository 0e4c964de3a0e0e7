//! Many Bindings, ten to a namespace, that each deliver four ConfigMaps and wait for them. A second run, on
//! new servers, gives a tenth of them a provider that accepts connections and never answers.
//!
//! The controller is stopped while the Bindings are created, and while the raw client runs.

use std::{net::TcpListener, ops::Range, path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    Bench,
    baseline::{Baseline, FINALIZER},
    probe::{Probe, Series},
    producer::{PRODUCERS, parallel},
    report::{Target::AtMost, Unit},
    rig::{Access, BINDINGS, CONFIG_MAPS, Kind, SECRETS, eventually, widget},
    stage::{NAMESPACE, SAMPLING, Stage},
};

const PER_NAMESPACE: u32 = 10;
const MANIFESTS: u32 = 4;
/// The first Binding whose provider answers in both runs.
const EDITED: u32 = PER_NAMESPACE;
/// The controller's default. In this time, every poll is renewed once.
const POLL_WINDOW: Duration = Duration::from_mins(1);
const TWINS: Kind = Kind { api_version: "raw.example.com/v1alpha1", ..BINDINGS };

/// How the Bindings whose provider answers became Ready.
struct Start {
    count: u32,
    /// Seconds until 99% of them were.
    p99: f64,
    /// Seconds until all were.
    all: f64,
    /// The raw client's Bindings a second, before and after.
    raw: [f64; 2],
}

pub async fn run(bench: &Bench, dir: &Path) -> Result<()> {
    let (calm, calm_edits) = all_answer(bench, &dir.join("answering")).await?;

    let stage = Stage::up(bench, &dir.join("hanging")).await?;
    let baseline = Baseline::direct(bench, &stage).await?;
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let hanging = Access { server: format!("https://{}", silent.local_addr()?), ..stage.access.clone() };
    let start = launch(bench, &stage, &baseline, Some(&hanging)).await?;
    let edits = time_edits(bench, &stage, &baseline).await?;

    // The two runs are minutes apart, so each is measured by its own raw client.
    let work = format!("With {} Bindings hanging, the others'", bench.bindings - start.count);
    let scaled = |start: &Start| start.p99 * start.raw.iter().sum::<f64>();
    let detail = format!("{:.1} s, and {:.1} s without; scaled by the raw rates", start.p99, calm.p99);
    let growth = scaled(&start) / scaled(&calm);
    bench.report.add(&format!("{work} p99 to Ready"), growth, AtMost(2.0, Unit::Times), &detail);
    let detail =
        format!("{:.1} ms, and {:.1} ms without; scaled by the raw writes", edits.p99, calm_edits.p99);
    let growth = (edits.p99 / edits.raw) / (calm_edits.p99 / calm_edits.raw);
    bench.report.add(&format!("{work} p99 of an edit"), growth, AtMost(2.0, Unit::Times), &detail);
    Ok(())
}

async fn all_answer(bench: &Bench, dir: &Path) -> Result<(Start, Series)> {
    let stage = Stage::up(bench, dir).await?;
    let baseline = Baseline::direct(bench, &stage).await?;
    let start = launch(bench, &stage, &baseline, None).await?;
    let work = format!("{} Bindings", start.count);
    let rate = f64::from(start.count) / start.all;
    bench.report.add_share(&format!("{work} to Ready, of the raw rate"), rate, start.raw, 0.7);

    stage.drain(stage.writes().await?, 0).await?;
    let idle = POLL_WINDOW.min(Duration::from_millis(60) * bench.bindings);
    let (writes, cpu) = (stage.writes().await?, stage.controller.cpu_seconds()?);
    sleep(idle).await;
    let load = (stage.controller.cpu_seconds()? - cpu) / idle.as_secs_f64();
    let writes = f64::from(stage.writes().await? - writes);
    let detail = format!("over {} s; a poll window is {} s", idle.as_secs(), POLL_WINDOW.as_secs());
    bench.report.add(&format!("{work} idle, of a core"), load, AtMost(0.05, Unit::Share), &detail);
    bench.report.add(&format!("{work} idle"), writes, AtMost(0.0, Unit::Writes), "");

    let edits = time_edits(bench, &stage, &baseline).await?;
    let peak = stage.controller.peak_mebibytes()?;
    bench.report.add(&format!("Peak memory, {work}"), peak, AtMost(80.0, Unit::Mebibytes), "");
    Ok((start, edits))
}

async fn launch(
    bench: &Bench,
    stage: &Stage,
    baseline: &Baseline,
    hanging: Option<&Access>,
) -> Result<Start> {
    let hangs = |team: u32| hanging.filter(|_| team.is_multiple_of(10));
    parallel(0..bench.bindings.div_ceil(PER_NAMESPACE), PRODUCERS, |team| async move {
        let (namespace, access) = (namespace_of(team * PER_NAMESPACE), hangs(team).unwrap_or(&stage.access));
        stage.provider.create_namespace(&namespace).await?;
        stage.consumer.create_namespace(&namespace).await?;
        stage.consumer.objects(SECRETS, &namespace).apply("provider", access.secret()).await
    })
    .await?;
    let size = (bench.bindings / 5).max(40);
    create_twins(stage, size * 2).await?;

    let controller = &stage.controller;
    controller.pause()?;
    parallel(0..bench.bindings, PRODUCERS, |index| async move {
        let (namespace, name) = (namespace_of(index), name_of(index));
        stage
            .consumer
            .objects(CONFIG_MAPS, &namespace)
            .apply(&name, source(index, 0..MANIFESTS, "first"))
            .await?;
        stage.consumer.objects(BINDINGS, &namespace).apply(&name, binding(index)).await
    })
    .await?;
    let count = (0..bench.bindings).map(|index| u32::from(hangs(index / PER_NAMESPACE).is_none())).sum();
    let before = deliver_raw(baseline, 0..size).await?;
    controller.resume()?;
    let (p99, all) = time_readiness(stage, count).await?;

    eventually("every status", Duration::from_secs(1), Duration::from_secs(10), || verify(stage, count))
        .await?;
    controller.pause()?;
    let after = deliver_raw(baseline, size..size * 2).await?;
    controller.resume()?;
    Ok(Start { count, p99, all, raw: [before, after] })
}

async fn time_readiness(stage: &Stage, count: u32) -> Result<(f64, f64)> {
    // The metrics grow with the Bindings, and so does the controller's cost of printing them.
    let pause = SAMPLING.max(Duration::from_micros(250) * count);
    let (began, mut most, mut p99) = (Instant::now(), 0, None);
    let mut progressed = began;
    loop {
        sleep(pause).await;
        let ready = stage.controller.metrics().await?.sum("bindery_binding_ready", &[]);
        let elapsed = began.elapsed().as_secs_f64();
        if ready * 100 >= count * 99 {
            let p99 = *p99.get_or_insert(elapsed);
            if ready >= count {
                return Ok((p99, elapsed));
            }
        }
        if ready > most {
            (most, progressed) = (ready, Instant::now());
        }
        ensure!(
            progressed.elapsed() < Duration::from_mins(3),
            "only {ready} of {count} Bindings became Ready"
        );
    }
}

async fn verify(stage: &Stage, count: u32) -> Result<()> {
    let is_ready = |binding: &&Value| {
        let mut conditions = binding["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
    };
    let bindings = stage.consumer.objects(BINDINGS, "").list::<Value>().await?;
    let ready = u32::try_from(bindings.iter().filter(is_ready).count())?;
    let maps = stage.provider.objects(CONFIG_MAPS, "").list::<Value>().await?;
    let is_delivered =
        |map: &&Value| map["metadata"]["namespace"].as_str().is_some_and(|name| name.starts_with("team-"));
    let delivered = u32::try_from(maps.iter().filter(is_delivered).count())?;
    ensure!(
        (ready, delivered) == (count, count * MANIFESTS),
        "{ready} of {count} are Ready, with {delivered} objects"
    );
    Ok(())
}

async fn time_edits(bench: &Bench, stage: &Stage, baseline: &Baseline) -> Result<Series> {
    let namespace = namespace_of(EDITED);
    let from = (stage.consumer.objects(CONFIG_MAPS, &namespace), name_of(EDITED));
    let to = (stage.provider.objects(CONFIG_MAPS, &namespace), part_name(EDITED, 0));
    let probe = Probe::new(from, |revision| source(EDITED, 0..1, revision), to).await?;
    probe.series(baseline, |count| count >= bench.edits).await
}

/// Objects that cost the API server what Bindings do, and that the controller does not see.
async fn create_twins(stage: &Stage, count: u32) -> Result<()> {
    let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/bindings.bindery.dev";
    let crd: Value = serde_json::from_slice(&stage.consumer.call(http::Method::GET, path, None).await?)?;
    let spec = &crd["spec"];
    let twin = json!({ "group": "raw.example.com", "names": spec["names"], "scope": spec["scope"], "versions": spec["versions"] });
    stage.consumer.install(json!({ "spec": twin })).await?;
    let twins = stage.consumer.objects(TWINS, NAMESPACE);
    parallel(0..count, PRODUCERS, |index| async move { twins.apply(&name_of(index), binding(index)).await })
        .await
        .map(drop)
}

/// A finalizer, a status with the inventory, four applies, and a status with the conditions.
async fn deliver_raw(baseline: &Baseline, batch: Range<u32>) -> Result<f64> {
    let (twins, maps) =
        (baseline.consumer.objects(TWINS, NAMESPACE), baseline.provider.objects(CONFIG_MAPS, NAMESPACE));
    let entry = json!({ "flow": "Manifest", "version": "v1", "kind": "ConfigMap", "plural": "configmaps", "namespaced": true });
    let provider =
        json!({ "name": "provider", "kubeconfigSecretRef": { "name": "provider" }, "state": "Connected" });
    let started = &json!({ "status": { "inventory": [entry], "providers": [provider] } });
    let conditions = ["Ready", "Connected", "SchemaSynced", "Synced", "Healthy"].map(|name| {
        let time = "2000-01-01T00:00:00Z";
        json!({ "type": name, "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": time })
    });
    let ready = &json!({ "status": { "observedGeneration": 1, "conditions": conditions } });
    parallel(batch, baseline.concurrency, |index| async move {
        let name = name_of(index);
        let status = format!("{name}/status");
        twins.merge(&name, &json!({ "metadata": { "finalizers": [FINALIZER] } })).await?;
        twins.merge(&status, started).await?;
        for part in 0..MANIFESTS {
            maps.apply(&part_name(index, part), manifest(index, part, "first")).await?;
        }
        twins.merge(&status, ready).await
    })
    .await
}

fn namespace_of(index: u32) -> String {
    format!("team-{}", index / PER_NAMESPACE)
}

fn name_of(index: u32) -> String {
    format!("app-{index}")
}

fn part_name(index: u32, part: u32) -> String {
    format!("app-{index}-{part}")
}

fn binding(index: u32) -> Value {
    let manifests = json!([{ "configMapRef": { "name": name_of(index) } }]);
    json!({ "spec": { "kubeconfigSecretRef": { "name": "provider" }, "manifests": manifests, "wait": true } })
}

/// The ConfigMap that holds a Binding's manifests, with a key for each of `parts`.
fn source(index: u32, parts: Range<u32>, revision: &str) -> Value {
    let key = |part: u32| (format!("{part}.json"), json!(manifest(index, part, revision).to_string()));
    let data: Map<String, Value> = parts.map(key).collect();
    json!({ "data": data })
}

fn manifest(index: u32, part: u32, revision: &str) -> Value {
    let mut data = widget::settings();
    data.insert("revision".into(), json!(revision));
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": part_name(index, part) }, "data": data })
}
