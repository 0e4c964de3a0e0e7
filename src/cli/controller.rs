use std::io::{self, IsTerminal};

use anyhow::{Result, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

use super::target::Target;
use crate::{cluster::home_session, controller::Options};

#[derive(clap::Args)]
// So that an overlay or `extraArgs` can append a flag which the Deployment has already.
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// How to write logs. RUST_LOG sets their level
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    start_logging(args.log_format)?;
    // Each provider takes a connection, and container runtimes start with a soft limit of 1,024.
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    let config = target.pod_config().await?;
    let namespace = target.controller_namespace().to_owned();
    Box::pin(crate::controller::run(home_session(config)?, namespace, args.options)).await
}

fn start_logging(format: LogFormat) -> Result<()> {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    let logs = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        // It would report a closed standard error on standard error, and panic.
        .log_internal_errors(false)
        .with_env_filter(filter);
    let started = match format {
        LogFormat::Text => logs.try_init(),
        LogFormat::Json => logs.json().flatten_event(true).try_init(),
    };
    started.map_err(|error| anyhow!("cannot start logging: {error}"))
}
