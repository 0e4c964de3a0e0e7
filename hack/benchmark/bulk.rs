//! Many objects at once: their sync, their status, a restart, and their deletion.
//!
//! The controller is stopped while the producer writes statuses or deletes objects, so that only the
//! controller's own work is on the clock.

use std::{ops::Range, path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde::{Deserialize, de::IgnoredAny};
use tokio::time::Instant;

use crate::{
    Bench,
    baseline::Baseline,
    producer::{create_all, delete_all, report_on},
    report::{Target::AtMost, Unit},
    rig::{BINDINGS, Controller, eventually, sweep},
    stage::{BINDING, NAMESPACE, Phase, SAMPLING, Stage, WEBHOOK, expect_count},
};

const LEAST_SHARE: f64 = 0.82;

pub async fn run(bench: &Bench, dir: &Path) -> Result<()> {
    let count = bench.objects;
    let mut stage = Stage::up(bench, dir).await?;
    stage.restart(bench, WEBHOOK).await?;
    let baseline = Baseline::direct(bench, &stage).await?;
    create_all(stage.sources(), 0..count).await?;
    let batches = baseline.create_batches(count).await?;

    let synced = sync(bench, &stage, &baseline, &batches).await?;
    let reported = status(bench, &stage, &baseline, &batches).await?;
    let first_peak = stage.controller.peak_mebibytes()?;
    restart(bench, &mut stage).await?;
    let deleted = deletion(bench, &stage, &baseline, &batches).await?;

    let phases = [synced, reported, deleted];
    let ours: f64 = phases.iter().map(|phase| phase.cpu.controller).sum();
    let theirs: f64 = phases.iter().map(|phase| phase.cpu.api_servers).sum();
    let detail = format!("{ours:.1} s to {theirs:.1} s, over all three phases");
    bench.report.add("CPU in bulk, of the API servers'", ours / theirs, AtMost(0.25, Unit::Share), &detail);
    let second_peak = stage.controller.peak_mebibytes()?;
    let detail =
        format!("{first_peak:.1} MiB in sync and status, {second_peak:.1} MiB in restart and deletion");
    let peak = first_peak.max(second_peak);
    bench.report.add(&format!("Peak memory, {count} objects"), peak, AtMost(45.0, Unit::Mebibytes), &detail);
    Ok(())
}

/// Peak memory with ten times the objects.
pub async fn memory(bench: &Bench, dir: &Path) -> Result<()> {
    let count = bench.objects * 10;
    let stage = Stage::up(bench, dir).await?;
    create_all(stage.sources(), 0..count).await?;
    stage.bind(&stage.access, count).await?;
    let before = stage.writes().await?;
    report_on(stage.copies(), count).await?;
    stage.drain(before, count).await?;
    sweep(stage.consumer.objects(BINDINGS, NAMESPACE), BINDING).await?;
    expect_statuses(&stage).await?;
    let detail =
        format!("{:.1} MiB in sync, status and a sweep; then deletion", stage.controller.peak_mebibytes()?);
    let before = stage.writes().await?;
    delete_all(stage.sources(), count).await?;
    drain_deletions(&stage, before, count).await?;
    let (work, peak) = (format!("Peak memory, {count} objects"), stage.controller.peak_mebibytes()?);
    bench.report.add(&work, peak, AtMost(120.0, Unit::Mebibytes), &detail);
    Ok(())
}

async fn sync(
    bench: &Bench,
    stage: &Stage,
    baseline: &Baseline,
    [first, second]: &[Range<u32>; 2],
) -> Result<Phase> {
    let before = stage.time(baseline.sync(first)).await?;
    let phase = stage.bind(&stage.access, bench.objects).await?;
    let after = stage.time(baseline.sync(second)).await?;
    bench.report.add_bulk("Sync", bench.objects, &phase, &[before, after], LEAST_SHARE);
    Ok(phase)
}

async fn status(
    bench: &Bench,
    stage: &Stage,
    baseline: &Baseline,
    [first, second]: &[Range<u32>; 2],
) -> Result<Phase> {
    let writes = stage.writes().await?;
    stage.controller.pause()?;
    report_on(stage.copies(), bench.objects).await?;
    let before = stage.time(baseline.status(first)).await?;
    stage.controller.resume()?;
    let phase = stage.drain(writes, bench.objects).await?;
    expect_statuses(stage).await?;
    let after = stage.time(baseline.status(second)).await?;
    bench.report.add_bulk("Status", bench.objects, &phase, &[before, after], LEAST_SHARE);
    Ok(phase)
}

async fn deletion(
    bench: &Bench,
    stage: &Stage,
    baseline: &Baseline,
    [first, second]: &[Range<u32>; 2],
) -> Result<Phase> {
    // A status makes a copy dearer to delete, and the controller's copies have one.
    baseline.report_on_copies(bench.objects).await?;
    baseline.delete_sources(bench.objects).await?;
    let writes = stage.writes().await?;
    stage.controller.pause()?;
    delete_all(stage.sources(), bench.objects).await?;
    let before = stage.time(baseline.clean_up(first)).await?;
    stage.controller.resume()?;
    let phase = drain_deletions(stage, writes, bench.objects).await?;
    let after = stage.time(baseline.clean_up(second)).await?;
    bench.report.add_bulk("Deletion", bench.objects, &phase, &[before, after], LEAST_SHARE);
    Ok(phase)
}

/// Times the controller until all `count` objects are gone, on both sides.
async fn drain_deletions(stage: &Stage, writes_before: u32, count: u32) -> Result<Phase> {
    let phase = stage.drain(writes_before, count * 2).await?;
    expect_count(stage.sources(), 0).await?;
    expect_count(stage.copies(), 0).await?;
    Ok(phase)
}

/// From the start of a new process to the end of its first sweep.
async fn restart(bench: &Bench, stage: &mut Stage) -> Result<()> {
    stage.controller.kill().await?;
    let before = time_listing(stage, bench.objects).await?;
    let began = Instant::now();
    stage.controller = Controller::start(&bench.program, &stage.servers, WEBHOOK).await?;
    let stage = &*stage;
    eventually("the first sweep", SAMPLING, Duration::from_mins(10), || async move {
        let metrics = stage.controller.metrics().await?;
        ensure!(
            metrics.sum("bindery_passes_total", &["kind=\"sweep\"", "result=\"ok\""]) > 0,
            "none has succeeded"
        );
        Ok(())
    })
    .await?;
    let elapsed = began.elapsed().as_secs_f64();
    stage.drain(stage.writes().await?, 0).await?;
    let after = time_listing(stage, bench.objects).await?;

    let work = format!("Restart with {} converged objects", bench.objects);
    let detail =
        format!("{elapsed:.1} s; listing one side, then the other: {before:.1} s before, {after:.1} s after");
    let ratio = elapsed / f64::midpoint(before, after);
    bench.report.add(&format!("{work}, in listings"), ratio, AtMost(1.5, Unit::Times), &detail);
    let writes = f64::from(stage.writes().await?);
    bench.report.add(&work, writes, AtMost(0.0, Unit::Writes), "");
    Ok(())
}

async fn time_listing(stage: &Stage, count: u32) -> Result<f64> {
    let began = Instant::now();
    expect_count(stage.copies(), count).await?;
    expect_count(stage.sources(), count).await?;
    Ok(began.elapsed().as_secs_f64())
}

async fn expect_statuses(stage: &Stage) -> Result<()> {
    #[derive(Deserialize)]
    struct Source {
        status: Option<IgnoredAny>,
    }
    let sources = stage.sources().list::<Source>().await?;
    let lacking = sources.iter().filter(|source| source.status.is_none()).count();
    ensure!(lacking == 0, "the controller has stopped writing, but {lacking} objects have no status");
    Ok(())
}
