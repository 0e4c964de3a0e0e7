//! What the benchmark and the soak share: API servers, a controller process and a raw client.

mod controller;
mod objects;
mod raw;
mod servers;
pub mod widget;

use std::{
    path::Path,
    process::ExitCode,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use bindery_api::markers::REQUESTED_AT;
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep, timeout},
};

pub use self::{
    controller::Controller,
    objects::{ACCOUNTS, BINDINGS, CONFIG_MAPS, GRANTS, Kind, Objects, SECRETS},
    raw::{Access, Raw},
    servers::Servers,
};

/// Runs `work` in a scratch directory, until it ends, `limit` passes or a signal comes. Dropping it ends its
/// processes. After a failure the directory stays, with their logs.
pub async fn supervise(limit: Duration, work: impl AsyncFnOnce(&Path) -> Result<()>) -> Result<ExitCode> {
    let dir = tempfile::Builder::new().prefix("bindery-").tempdir()?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let result = tokio::select! {
        ended = timeout(limit, Box::pin(work(dir.path()))) => {
            ended.unwrap_or_else(|_| Err(anyhow!("gave up after {}", humantime::format_duration(limit))))
        }
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
    };
    let Err(error) = result else { return Ok(ExitCode::SUCCESS) };
    eprintln!("error: {error:#}\nThe logs are in {}", dir.keep().display());
    Ok(ExitCode::FAILURE)
}

/// Repeats `attempt` with a `pause` until it succeeds. After `limit`, its last error is the result.
pub async fn eventually<T, Fut>(
    what: &str,
    pause: Duration,
    limit: Duration,
    attempt: impl Fn() -> Fut,
) -> Result<T>
where
    Fut: Future<Output = Result<T>>,
{
    let began = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if began.elapsed() > limit => {
                return Err(error.context(format!("waited {} for {what}", humantime::format_duration(limit))));
            }
            Err(_) => sleep(pause).await,
        }
    }
}

/// A text that no earlier call has returned, and that is no part of a later one.
pub fn mark() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("mark-{:010}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Asks a Binding for a sweep, and waits for its end.
pub async fn sweep(bindings: Objects<'_>, name: &str) -> Result<()> {
    let request = &mark();
    bindings.merge(name, &json!({ "metadata": { "annotations": { REQUESTED_AT: request } } })).await?;
    eventually("a sweep", Duration::from_millis(250), Duration::from_mins(10), || async move {
        let binding = bindings.get(name).await?;
        let status = &binding["status"];
        ensure!(status["lastHandledReconcileAt"] == *request, "the conditions are {}", status["conditions"]);
        Ok(())
    })
    .await
}
