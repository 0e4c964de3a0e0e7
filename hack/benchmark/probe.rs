//! Timing single changes.
//!
//! A change takes a few milliseconds, which is too short for `/metrics`. A watch of the one object that is
//! changed costs the server one more event.

use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    baseline::Baseline,
    rig::{Objects, mark, widget},
    stage::Stage,
};

/// For the controller to finish with one change before the raw write that follows it.
const REST: Duration = Duration::from_millis(10);

/// Changes one object again and again, and sees each change arrive in another.
pub struct Probe<'a> {
    written: Objects<'a>,
    name: String,
    patch: fn(&str) -> Value,
    events: Incoming,
}

/// In milliseconds.
pub struct Series {
    pub p50: f64,
    pub p99: f64,
    /// The median of the raw writes between the changes.
    pub raw: f64,
}

impl<'a> Probe<'a> {
    /// `patch` makes a change that holds the text that it is given.
    pub async fn new(
        from: (Objects<'a>, String),
        patch: fn(&str) -> Value,
        to: (Objects<'a>, String),
    ) -> Result<Self> {
        let ((written, name), (watched, copy)) = (from, to);
        let path =
            format!("{}?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D{copy}", watched.path());
        let mut probe =
            Self { written, name, patch, events: watched.raw.open(Method::GET, &path, None).await? };
        // The first change may wait for the watch to begin.
        probe.time_one().await?;
        Ok(probe)
    }

    pub async fn edits(stage: &'a Stage) -> Result<Self> {
        Self::new((stage.sources(), widget::name(0)), widget::edit, (stage.copies(), widget::name(0))).await
    }

    pub async fn statuses(stage: &'a Stage) -> Result<Self> {
        let name = widget::name(1);
        Self::new((stage.copies(), format!("{name}/status")), widget::report, (stage.sources(), name)).await
    }

    /// Times changes until `enough` accepts their number.
    pub async fn series(mut self, baseline: &Baseline, enough: impl Fn(u32) -> bool) -> Result<Series> {
        let (mut changes, mut raw) = (Vec::new(), Vec::new());
        while !enough(u32::try_from(changes.len())?) {
            raw.push(baseline.time_one_write().await?);
            changes.push(self.time_one().await?);
            sleep(REST).await;
        }
        Ok(Series {
            p50: percentile(&mut changes, 50),
            p99: percentile(&mut changes, 99),
            raw: percentile(&mut raw, 50),
        })
    }

    async fn time_one(&mut self) -> Result<Duration> {
        let text = mark();
        let (patch, began) = ((self.patch)(&text), Instant::now());
        let write = self.written.merge(&self.name, &patch);
        let events = &mut self.events;
        let arrival = async {
            let mut seen = String::new();
            while !seen.contains(&text) {
                let frame = events.frame().await.context("the watch has ended")??;
                seen.push_str(&String::from_utf8_lossy(&frame.into_data().unwrap_or_default()));
            }
            anyhow::Ok(began.elapsed())
        };
        let both = timeout(Duration::from_mins(1), futures::future::try_join(write, arrival)).await;
        Ok(both.context("a change did not arrive within a minute")??.1)
    }
}

/// By nearest rank.
pub fn percentile(samples: &mut [Duration], percent: usize) -> f64 {
    samples.sort_unstable();
    let rank = (samples.len() * percent).div_ceil(100);
    samples.get(rank.saturating_sub(1)).map_or(f64::NAN, |sample| sample.as_secs_f64() * 1000.0)
}
