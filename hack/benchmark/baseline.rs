//! The raw client that the controller is compared with.
//!
//! It works on a twin of the bound kind, in a group of its own, so that the controller sees nothing of it.

use std::{ops::Range, time::Duration};

use anyhow::{Context, Result};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    Bench,
    producer::{create_all, delete_all, parallel, report_on},
    rig::{
        Access, Kind, Objects, Raw, mark,
        widget::{self, WIDGETS},
    },
    stage::{NAMESPACE, Stage},
};

const TWINS: Kind = Kind { api_version: "raw.example.com/v1", ..WIDGETS };
pub const FINALIZER: &str = "example.com/raw";
/// Even, and enough that noise seldom picks the slower protocol, which would flatter the controller.
const TUNING_ROUNDS: u32 = 8;

#[derive(Clone, Copy)]
pub struct Tuning {
    http2: bool,
    concurrency: usize,
}

pub struct Baseline {
    pub consumer: Raw,
    pub provider: Raw,
    pub concurrency: usize,
    pub http2: bool,
}

impl Baseline {
    pub async fn direct(bench: &Bench, stage: &Stage) -> Result<Self> {
        install(stage).await?;
        let tuning = match bench.tuning.get() {
            Some(tuning) => tuning,
            None => tune(&stage.access, [8, 32, 64], (bench.objects / 25).clamp(150, 400)).await?,
        };
        bench.tuning.set(Some(tuning));
        Self::new(stage, &stage.access, tuning).await
    }

    /// With the provider far away, where more must be in flight.
    pub async fn distant(stage: &Stage, access: &Access) -> Result<Self> {
        install(stage).await?;
        Self::new(stage, access, tune(access, [32, 64, 128], 384).await?).await
    }

    async fn new(stage: &Stage, access: &Access, tuning: Tuning) -> Result<Self> {
        let consumer = Raw::new(&stage.servers.admin("consumer")?, tuning.http2)?;
        let provider = Raw::new(access, tuning.http2)?;
        for raw in [&consumer, &provider] {
            rewrite(raw, tuning.concurrency, u32::try_from(tuning.concurrency)?).await?;
        }
        Ok(Self { consumer, provider, concurrency: tuning.concurrency, http2: tuning.http2 })
    }

    fn sources(&self) -> Objects<'_> {
        self.consumer.objects(TWINS, NAMESPACE)
    }

    fn copies(&self) -> Objects<'_> {
        self.provider.objects(TWINS, NAMESPACE)
    }

    /// Creates `count` objects in two halves, for the runs before and after a phase.
    pub async fn create_batches(&self, count: u32) -> Result<[Range<u32>; 2]> {
        let size = count / 2;
        create_all(self.sources(), 0..count).await?;
        Ok([0..size, size..count])
    }

    /// A finalizer and an apply for each object.
    pub async fn sync(&self, batch: &Range<u32>) -> Result<()> {
        parallel(batch.clone(), self.concurrency, |index| async move {
            let name = widget::name(index);
            self.sources().merge(&name, &json!({ "metadata": { "finalizers": [FINALIZER] } })).await?;
            self.copies().apply(&name, widget::body("first")).await
        })
        .await
        .map(drop)
    }

    /// One status write for each object.
    pub async fn status(&self, batch: &Range<u32>) -> Result<()> {
        parallel(batch.clone(), self.concurrency, |index| async move {
            self.sources().merge(&format!("{}/status", widget::name(index)), &widget::report("first")).await
        })
        .await
        .map(drop)
    }

    /// The copy and the finalizer of each object, after `delete_sources`.
    pub async fn clean_up(&self, batch: &Range<u32>) -> Result<()> {
        parallel(batch.clone(), self.concurrency, |index| async move {
            let name = widget::name(index);
            self.copies().delete(&name).await?;
            self.sources().merge(&name, &json!({ "metadata": { "finalizers": null } })).await
        })
        .await
        .map(drop)
    }

    /// Plays the provider's operator.
    pub async fn report_on_copies(&self, count: u32) -> Result<()> {
        report_on(self.copies(), count).await
    }

    pub async fn delete_sources(&self, count: u32) -> Result<()> {
        delete_all(self.sources(), count).await
    }

    /// One edit on the provider, on an open connection.
    pub async fn time_one_write(&self) -> Result<Duration> {
        let (patch, began) = (widget::edit(&mark()), Instant::now());
        self.copies().merge("scratch-0", &patch).await?;
        Ok(began.elapsed())
    }
}

async fn install(stage: &Stage) -> Result<()> {
    stage.consumer.install(widget::crd(TWINS)).await?;
    stage.provider.install(widget::crd(TWINS)).await
}

/// Writes that can be repeated. The first of them open a client's connections.
async fn rewrite(raw: &Raw, concurrency: usize, count: u32) -> Result<f64> {
    parallel(0..count, concurrency, |index| async move {
        raw.objects(TWINS, NAMESPACE).apply(&format!("scratch-{index}"), widget::body(&mark())).await
    })
    .await
}

/// Tries both protocols at each concurrency, forth and back, so that a drifting machine favours none.
async fn tune(access: &Access, concurrencies: [usize; 3], writes: u32) -> Result<Tuning> {
    let mut trials = Vec::new();
    for http2 in [false, true] {
        let raw = Raw::new(access, http2)?;
        rewrite(&raw, concurrencies.into_iter().max().unwrap_or(1), writes).await?;
        trials.push((raw, concurrencies.map(|concurrency| (Tuning { http2, concurrency }, 0.0_f64))));
    }
    for _ in 0..TUNING_ROUNDS {
        for (raw, rates) in &mut trials {
            for (tuning, rate) in &mut *rates {
                *rate += rewrite(raw, tuning.concurrency, writes).await? / f64::from(TUNING_ROUNDS);
            }
            rates.reverse();
        }
        trials.reverse();
    }
    let rates = trials.into_iter().flat_map(|(_, rates)| rates);
    let (best, rate) = rates.max_by(|a, b| a.1.total_cmp(&b.1)).context("nothing was tried")?;
    let protocol = if best.http2 { "HTTP/2" } else { "HTTP/1.1" };
    eprintln!(
        "  the raw client is best with {protocol} and {} at once: {rate:.0} applies/s",
        best.concurrency
    );
    Ok(best)
}
