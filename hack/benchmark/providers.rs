//! One Binding that delivers 20 ConfigMaps to each of many providers.
//!
//! All providers are one API server. Their account cannot read `kube-system`, each Secret declares an ID, and the
//! objects' namespace is `${{ provider.name }}`, so that no provider's lists and watches show another's objects. The raw
//! client has the same account, and does half of the work before each timed phase and half after, in namespaces of its
//! own. A phase ends when a watch shows the Binding Ready with the new revision.

mod fleet;

use std::{collections::HashMap, net::TcpListener, ops::Range, path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::time::{Instant, sleep};

use self::fleet::{CHANGED, Fleet, MANIFESTS, manifest, rollout};
use crate::{
    Bench,
    baseline::Baseline,
    probe::percentile,
    producer::{PRODUCERS, parallel},
    report::{Target::AtMost, Unit},
    rig::{Access, CONFIG_MAPS, Raw, mark},
    stage::Stage,
    watch::Watch,
};

/// The size that the cost of a change is compared with.
const FEW: u32 = 100;
/// So that no poll or sweep falls into the time in which requests are counted.
const NO_POLLS: &[&str] = &["--poll-window", "30m"];
/// Longer than the controller gathers a fleet's news for.
const QUIET: Duration = Duration::from_secs(4);

pub async fn run(bench: &Bench, dir: &Path) -> Result<()> {
    let mut stage = Stage::up(bench, &dir.join("few")).await?;
    let fleet = Fleet::create(&stage, FEW).await?;
    fleet.settle(&stage, fleet.bind(&stage, rollout())).await?;
    let among_few = count_changes(bench, &mut stage, &fleet).await?;
    drop(stage);

    let mut stage = Stage::up(bench, &dir.join("many")).await?;
    let baseline = Baseline::direct(bench, &stage).await?;
    let fleet = Fleet::create(&stage, bench.providers).await?;
    let raw = RawFleet::create(&stage, &fleet, &baseline).await?;
    deliver(bench, &stage, &fleet, &raw).await?;
    hang(bench, &stage, &fleet).await?;
    roll_out(bench, &stage, &fleet, &raw).await?;
    let among_many = count_changes(bench, &mut stage, &fleet).await?;
    for ((what, few), many) in ["joins", "has its Secret rotated"].iter().zip(among_few).zip(among_many) {
        let (work, detail) = (
            format!("One of {} providers {what}", fleet.size),
            format!("{few} among {FEW}; writes of status and Events are left out"),
        );
        bench.report.add(&work, many.into(), AtMost(few.into(), Unit::Requests), &detail);
    }
    Ok(())
}

/// The raw client, and the two halves of its namespaces.
struct RawFleet {
    client: Raw,
    concurrency: usize,
    halves: [Range<u32>; 2],
}

impl RawFleet {
    async fn create(stage: &Stage, fleet: &Fleet, baseline: &Baseline) -> Result<Self> {
        parallel(0..fleet.size, PRODUCERS, |index| async move {
            stage.provider.create_namespace(&format!("raw-{index}")).await
        })
        .await?;
        let (client, half) = (Raw::new(&fleet.access, baseline.http2)?, fleet.size / 2);
        Ok(Self { client, concurrency: baseline.concurrency, halves: [0..half, half..fleet.size] })
    }

    /// Applies the first `count` manifests in one half, once with each of `options`. Returns providers a second.
    async fn apply(&self, half: usize, count: u32, options: &[&str]) -> Result<f64> {
        let (batch, revision, began) = (&self.halves[half], &mark(), Instant::now());
        for options in options {
            let apply = |index: u32| async move {
                let (namespace, part) = (format!("raw-{}", index / count), index % count);
                let object = manifest(&namespace, part, revision);
                self.client
                    .objects(CONFIG_MAPS, &namespace)
                    .apply_with(options, &format!("part-{part}"), object)
                    .await
            };
            parallel(batch.start * count..batch.end * count, self.concurrency, apply).await?;
        }
        Ok(f64::from(batch.end - batch.start) / began.elapsed().as_secs_f64())
    }
}

async fn deliver(bench: &Bench, stage: &Stage, fleet: &Fleet, raw: &RawFleet) -> Result<()> {
    let before = raw.apply(0, MANIFESTS, &[""]).await?;
    let run = fleet.settle(stage, fleet.bind(stage, json!(null))).await?;
    let after = raw.apply(1, MANIFESTS, &[""]).await?;
    let work = format!("{} providers", fleet.size);
    bench.report.add_share(
        &format!("{work} to Ready, of the raw rate"),
        f64::from(fleet.size) / run.seconds,
        [before, after],
        0.6,
    );
    bench.report.add_cpu("A provider", fleet.size, run.cpu);

    let idle = Duration::from_mins(1).min(Duration::from_millis(60) * fleet.size);
    let (writes, cpu) = (stage.writes().await?, stage.controller.cpu_seconds()?);
    sleep(idle).await;
    let load = (stage.controller.cpu_seconds()? - cpu) / idle.as_secs_f64();
    let detail = format!("over {} s, with {} writes", idle.as_secs(), stage.writes().await? - writes);
    bench.report.add(&format!("{work} idle, of a core"), load, AtMost(0.03, Unit::Share), &detail);
    bench.report.add(
        &format!("Peak memory, {work}"),
        stage.controller.peak_mebibytes()?,
        AtMost(128.0, Unit::Mebibytes),
        "",
    );
    Ok(())
}

async fn roll_out(bench: &Bench, stage: &Stage, fleet: &Fleet, raw: &RawFleet) -> Result<()> {
    const BOTH: &[&str] = &["&dryRun=All", ""];
    fleet.settle(stage, fleet.bind(stage, rollout())).await?;
    let before = raw.apply(0, CHANGED, BOTH).await?;
    let run = fleet.settle(stage, fleet.edit(stage, &mark())).await?;
    let after = raw.apply(1, CHANGED, BOTH).await?;
    let work = format!("A roll-out to {} providers", fleet.size);
    bench.report.add_share(
        &format!("{work}, of the raw rate"),
        f64::from(fleet.size) / run.seconds,
        [before, after],
        0.6,
    );
    bench.report.add_cpu("A provider's roll-out", fleet.size, run.cpu);
    let detail = format!("peak memory is now {:.1} MiB", stage.controller.peak_mebibytes()?);
    bench.report.add(
        &format!("{work}, the Binding's size"),
        f64::from(run.largest) / 1000.0,
        AtMost(500.0, Unit::Kilobytes),
        &detail,
    );
    let detail = format!("{} in {:.1} s", run.writes, run.seconds);
    bench.report.add(
        &format!("{work}, its writes a second"),
        f64::from(run.writes) / run.seconds,
        AtMost(1.0, Unit::Times),
        &detail,
    );
    Ok(())
}

/// Every tenth provider is pointed at a port that never answers, at the moment of an edit.
async fn hang(bench: &Bench, stage: &Stage, fleet: &Fleet) -> Result<()> {
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let hanging = Access { server: format!("https://{}", silent.local_addr()?), ..fleet.access.clone() };
    let connect = async |access: &Access| {
        parallel(0..fleet.size.div_ceil(10), PRODUCERS, |tenth| fleet.connect(stage, tenth * 10, access))
            .await
            .map(drop)
    };
    let calm = time_others(stage, fleet, async { Ok(()) }).await?;
    sleep(QUIET).await;
    let troubled = time_others(stage, fleet, connect(&hanging)).await?;
    sleep(QUIET).await;
    fleet.settle(stage, connect(&fleet.access)).await?;
    let work = format!("With {} providers hanging, the others' p99 of an edit", fleet.size.div_ceil(10));
    let detail = format!("{:.1} s, and {:.1} s without", troubled / 1000.0, calm / 1000.0);
    bench.report.add(&work, troubled / calm, AtMost(2.0, Unit::Times), &detail);
    Ok(())
}

/// The p99, in ms, of the time until a provider that is not a tenth one has all of an edit.
async fn time_others(stage: &Stage, fleet: &Fleet, trouble: impl Future<Output = Result<()>>) -> Result<f64> {
    let (mut changes, revision) =
        (Watch::open(stage.provider.objects(CONFIG_MAPS, ""), "changes").await?, mark());
    stage.controller.pause()?;
    trouble.await?;
    fleet.edit(stage, &revision).await?;
    stage.controller.resume()?;
    let (began, mut arrived, mut times) = (Instant::now(), HashMap::<_, u32>::new(), Vec::new());
    while times.len() < usize::try_from(fleet.size - fleet.size.div_ceil(10))? {
        let (map, _) = changes.next().await?;
        let provider = map["metadata"]["namespace"].as_str().unwrap_or_default();
        if map["data"]["revision"] == *revision && !provider.ends_with('0') {
            let count = arrived.entry(provider.to_owned()).or_default();
            *count += 1;
            times.extend((*count == CHANGED).then(|| began.elapsed()));
        }
    }
    Ok(percentile(&mut times, 99))
}

/// The requests that follow when one provider joins, and when one Secret gets a new token.
async fn count_changes(bench: &Bench, stage: &mut Stage, fleet: &Fleet) -> Result<[u32; 2]> {
    stage.restart(bench, NO_POLLS).await?;
    let (rotated, mut counts) = (stage.fleet_access().await?, [0; 2]);
    let mut before = requests_when_quiet(stage, 0).await?;
    for (count, index) in counts.iter_mut().zip([fleet.size, 1]) {
        fleet.connect(stage, index, &rotated).await?;
        let after = requests_when_quiet(stage, before).await?;
        (*count, before) = (after - before, after);
    }
    Ok(counts)
}

/// How often the Binding is written depends on timing, so writes to the consumer are left out.
async fn requests_when_quiet(stage: &Stage, mut seen: u32) -> Result<u32> {
    let earlier = seen;
    loop {
        sleep(QUIET).await;
        let metrics = stage.controller.metrics().await?;
        let count = |labels: &[&str]| metrics.sum("bindery_requests_total", labels);
        let reads = ["verb=\"get\"", "verb=\"list\"", "verb=\"watch\""]
            .map(|verb| count(&["cluster=\"consumer\"", verb]));
        let now = count(&["cluster=\"provider\""]) + reads.iter().sum::<u32>();
        ensure!(now > earlier, "the controller has made no request");
        if std::mem::replace(&mut seen, now) == now {
            return Ok(now);
        }
    }
}
