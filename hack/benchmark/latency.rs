//! One edit to the provider and one status back: among few objects, among many, and during sweeps.

use std::{cell::Cell, path::Path};

use anyhow::Result;

use crate::{
    Bench,
    baseline::Baseline,
    probe::{Probe, Series},
    producer::create_all,
    report::{Target::AtMost, Unit},
    rig::{BINDINGS, sweep},
    stage::{BINDING, NAMESPACE, Stage, expect_count},
};

const FEW: u32 = 100;
const WAYS: [&str; 2] = ["One edit", "One status"];
/// Two medians count as the same within this factor.
const SAME: f64 = 1.25;

pub async fn run(bench: &Bench, dir: &Path) -> Result<()> {
    let many = bench.objects;
    let stage = Stage::up(bench, dir).await?;
    let baseline = Baseline::direct(bench, &stage).await?;
    create_all(stage.sources(), 0..FEW).await?;
    stage.bind(&stage.access, FEW).await?;
    let small = both_ways(bench, &stage, &baseline, FEW).await?;

    let before = stage.writes().await?;
    create_all(stage.sources(), FEW..many).await?;
    stage.drain(before, (many - FEW) * 2).await?;
    expect_count(stage.copies(), many).await?;
    let large = both_ways(bench, &stage, &baseline, many).await?;

    for ((way, small), large) in WAYS.into_iter().zip(small).zip(large) {
        let growth = (large.p50 / large.raw) / (small.p50 / small.raw);
        let work = format!("{way}, p50 with {many} objects to that with {FEW}");
        bench.report.add(&work, growth, AtMost(SAME, Unit::Times), "each in its own raw writes");
    }
    during_sweeps(bench, &stage, &baseline, WAYS[0], Probe::edits(&stage).await?).await?;
    during_sweeps(bench, &stage, &baseline, WAYS[1], Probe::statuses(&stage).await?).await
}

async fn both_ways(bench: &Bench, stage: &Stage, baseline: &Baseline, objects: u32) -> Result<[Series; 2]> {
    let enough = |count: u32| count >= bench.edits;
    let up = Probe::edits(stage).await?.series(baseline, enough).await?;
    let down = Probe::statuses(stage).await?.series(baseline, enough).await?;
    for (way, series) in WAYS.into_iter().zip([&up, &down]) {
        for (rank, time, most) in [("p50", series.p50, 5.0), ("p99", series.p99, 20.0)] {
            let work = format!("{way}, {objects} objects, {rank} in raw writes");
            let detail = format!("{time:.1} ms; a raw write {:.1} ms", series.raw);
            bench.report.add(&work, time / series.raw, AtMost(most, Unit::Times), &detail);
        }
    }
    Ok([up, down])
}

/// Sweeps follow each other, and the series covers at least one from its start to its end.
async fn during_sweeps(
    bench: &Bench,
    stage: &Stage,
    baseline: &Baseline,
    way: &str,
    probe: Probe<'_>,
) -> Result<()> {
    let (sweeps, done) = (Cell::new(0_u32), Cell::new(false));
    let sweeping = async {
        while !done.get() {
            sweep(stage.consumer.objects(BINDINGS, NAMESPACE), BINDING).await?;
            sweeps.set(sweeps.get() + 1);
        }
        anyhow::Ok(())
    };
    let timing = async {
        let series = probe.series(baseline, |count| count >= bench.edits && sweeps.get() > 0).await;
        done.set(true);
        series
    };
    let ((), series) = futures::future::try_join(Box::pin(sweeping), Box::pin(timing)).await?;
    let work = format!("{way}, {} objects, p99 during a sweep", bench.objects);
    let detail = format!("p50 {:.1} ms, over {} sweeps", series.p50, sweeps.get());
    bench.report.add(&work, series.p99, AtMost(1000.0, Unit::Milliseconds), &detail);
    Ok(())
}
