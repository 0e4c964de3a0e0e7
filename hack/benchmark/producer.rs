//! The writes that make the work: those of users, and of a provider's operator. None of them is timed.

use std::ops::Range;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use crate::rig::{Objects, widget};

/// How many of them run at once.
pub const PRODUCERS: usize = 16;

/// Does `work` for each index, so many at once, and returns how many were done in a second.
pub async fn parallel<Fut>(indices: Range<u32>, concurrency: usize, work: impl Fn(u32) -> Fut) -> Result<f64>
where
    Fut: Future<Output = Result<()>>,
{
    let (count, began) = (indices.end - indices.start, Instant::now());
    stream::iter(indices).map(anyhow::Ok).try_for_each_concurrent(concurrency, work).await?;
    Ok(f64::from(count) / began.elapsed().as_secs_f64())
}

pub async fn create_all(objects: Objects<'_>, indices: Range<u32>) -> Result<()> {
    let create = |index: u32| async move { objects.apply(&widget::name(index), widget::body("first")).await };
    parallel(indices, PRODUCERS, create).await.map(drop)
}

pub async fn report_on(copies: Objects<'_>, count: u32) -> Result<()> {
    let report = |index: u32| async move {
        copies.merge(&format!("{}/status", widget::name(index)), &widget::report("first")).await
    };
    parallel(0..count, PRODUCERS, report).await.map(drop)
}

pub async fn delete_all(objects: Objects<'_>, count: u32) -> Result<()> {
    let delete = |index: u32| async move { objects.delete(&widget::name(index)).await };
    parallel(0..count, PRODUCERS, delete).await.map(drop)
}
