//! What the webhook adds to one write of a bound object.
//!
//! The same edit is timed with `admission: Off`, with `Warn`, and with `Off` again. Each waits until the one before has
//! reached its copy, and raw writes alternate with them. The figure is the median with the webhook, less the mean of the
//! medians without, in the median raw write.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    Bench,
    baseline::Baseline,
    probe::percentile,
    producer::create_all,
    report::{Target::AtMost, Unit},
    rig::{BINDINGS, eventually, mark, widget},
    stage::{BINDING, NAMESPACE, SAMPLING, Stage, WEBHOOK},
};

const OBJECTS: u32 = 100;
const SETTLE: Duration = Duration::from_secs(3);

pub async fn run(bench: &Bench, dir: &Path) -> Result<()> {
    let mut stage = Stage::up(bench, dir).await?;
    stage.restart(bench, WEBHOOK).await?;
    let baseline = Baseline::direct(bench, &stage).await?;
    create_all(stage.sources(), 0..OBJECTS).await?;
    stage.bind(&stage.access, OBJECTS).await?;

    let (mut medians, mut raw) = ([0.0; 3], Vec::new());
    for (median, admission) in medians.iter_mut().zip(["Off", "Warn", "Off"]) {
        stage
            .consumer
            .objects(BINDINGS, NAMESPACE)
            .merge(BINDING, &json!({ "spec": { "admission": admission } }))
            .await?;
        sleep(SETTLE).await;
        let (before, mut times) = (calls(&stage).await?, Vec::new());
        for _ in 0..bench.edits {
            raw.push(baseline.time_one_write().await?);
            times.push(time_one(&stage).await?);
        }
        // bindery's own writes would add to them.
        let (made, expected) =
            (calls(&stage).await? - before, if admission == "Warn" { bench.edits } else { 0 });
        ensure!(made == expected, "the webhook was called {made} times, not {expected}");
        *median = percentile(&mut times, 50);
    }
    let ([before, with, after], raw) = (medians, percentile(&mut raw, 50));
    let detail = format!(
        "{with:.1} ms; without it {before:.1} ms before, {after:.1} ms after; a raw write {raw:.1} ms"
    );
    let added = (with - f64::midpoint(before, after)) / raw;
    bench.report.add(
        "The webhook adds to an edit, p50 in raw writes",
        added,
        AtMost(5.0, Unit::Times),
        &detail,
    );

    stage
        .consumer
        .objects(BINDINGS, NAMESPACE)
        .merge(BINDING, &json!({ "spec": { "admission": "Warn" } }))
        .await?;
    sleep(SETTLE).await;
    let (called, written) = (calls(&stage).await?, stage.writes().await?);
    create_all(stage.sources(), OBJECTS..OBJECTS * 2).await?;
    stage.drain(written, OBJECTS * 3).await?;
    let own = calls(&stage).await? - called - OBJECTS;
    ensure!(own == 0, "bindery's own writes have called the webhook {own} times");
    Ok(())
}

async fn time_one(stage: &Stage) -> Result<Duration> {
    let (text, name, began) = (&mark(), &widget::name(0), Instant::now());
    stage.sources().merge(name, &widget::edit(text)).await?;
    let took = began.elapsed();
    eventually("the edit", SAMPLING, Duration::from_mins(1), || async move {
        ensure!(stage.copies().get(name).await?.to_string().contains(text), "it has not arrived");
        Ok(())
    })
    .await?;
    sleep(SAMPLING).await;
    Ok(took)
}

/// As the consumer's API server counts them.
async fn calls(stage: &Stage) -> Result<u32> {
    let page = String::from_utf8(stage.consumer.call(Method::GET, "/metrics", None).await?.to_vec())?;
    let series = page.lines().filter(|line| line.starts_with("apiserver_admission_webhook_request_total{"));
    Ok(series.filter_map(|line| line.rsplit_once(' ')?.1.parse::<u32>().ok()).sum())
}
