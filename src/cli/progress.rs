//! Waiting: a spinner on a terminal, and a line for each new state in a pipe.

use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use bindery_api::Reason;
use indicatif::ProgressBar;

use super::output;
use crate::cluster::Error;

const LOOK_EVERY: Duration = Duration::from_millis(300);
const SPIN_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, clap::Args)]
pub struct Patience {
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Patience {
    pub fn start(self) -> Wait {
        let spinner = io::stderr().is_terminal().then(ProgressBar::new_spinner);
        Wait { started: Instant::now(), timeout: self.timeout, state: String::new(), spinner, silent: false }
    }
}

/// Paces a loop that looks at a cluster, and ends it when the time is up.
pub struct Wait {
    started: Instant,
    timeout: Duration,
    state: String,
    spinner: Option<ProgressBar>,
    silent: bool,
}

impl Wait {
    /// For a command that shows the state itself.
    pub fn silent(timeout: Option<Duration>) -> Self {
        let timeout = timeout.unwrap_or(Duration::MAX);
        Self { started: Instant::now(), timeout, state: String::new(), spinner: None, silent: true }
    }

    /// Shows why the wait goes on, and returns when it is time to look again.
    pub async fn pause(&mut self, state: &str) -> Result<()> {
        if self.started.elapsed() >= self.timeout {
            let timeout = humantime::format_duration(self.timeout);
            bail!("gave up after {timeout}: {state}; --timeout waits longer");
        }
        if self.state != state && !self.silent {
            state.clone_into(&mut self.state);
            if let Some(spinner) = &self.spinner {
                spinner.set_message(output::line(state));
                spinner.enable_steady_tick(SPIN_EVERY);
            } else {
                output::note(format!("◎ {state}"));
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
        Ok(())
    }

    /// Repeats a read while the API server is away, as it is when it restarts.
    pub async fn read<T, F: Future<Output = Result<T, Error>>>(&mut self, ask: impl Fn() -> F) -> Result<T> {
        loop {
            match ask().await {
                Err(error) if error.problem().reason == Reason::Unreachable && error.code() != Some(404) => {
                    self.pause(&error.to_string()).await?;
                }
                answer => return Ok(answer?),
            }
        }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some(spinner) = &self.spinner {
            spinner.finish_and_clear();
        }
    }
}
