//! Measures the controller on real API servers, beside a raw client that makes only the writes that the work
//! needs. Each scenario has servers of its own. [`METHOD`] says how the figures come about.

mod admission;
mod baseline;
mod bulk;
mod bundle;
mod distance;
mod fleet;
mod latency;
mod probe;
mod process;
mod producer;
mod providers;
mod report;
#[path = "../rig/mod.rs"]
mod rig;
mod stage;
mod watch;

use std::{
    cell::Cell,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum, value_parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::{baseline::Tuning, report::Report};

const METHOD: &str = "\
Method
- The raw client does half of the same work just before, and half just after, each timed phase, on the
  same servers, at the best of the protocols and concurrencies that it tried. A share is of the mean of the
  two runs; their spread shows how far the machine drifted.
- Objects exist before their Binding. For status, deletion and the fleet, the controller is stopped (SIGSTOP)
  while the producer writes, and the clock starts at SIGCONT: the producer's writes count for neither side.
- The end of a phase is read from /metrics. Its result is checked by a list once the clock has stopped.
- A single change is timed from the sending of its write to its event on the other side, on a watch of that
  one object. Raw writes alternate with the changes, and their median is the unit.
- CPU and peak memory (VmHWM) are from /proc. The target for CPU does not count etcd's.";

/// Measures a bindery binary on API servers that it starts. A missed target does not change the exit code.
#[derive(Parser)]
#[command(name = "bench", after_long_help = METHOD)]
struct Options {
    /// The binary to measure: a release build.
    #[arg(long, value_name = "PATH")]
    controller: PathBuf,
    /// How many objects are bound. memory takes ten times as many.
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(500..=1_000_000))]
    objects: u32,
    /// How many Bindings the fleet has. It idles 60 ms for each, up to one poll window.
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(20..=100_000))]
    bindings: u32,
    /// How many providers the one Binding has. It idles 60 ms for each, up to one poll window.
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(100..=5000))]
    providers: u32,
    /// How many single changes make one series. Default: one for every 50 objects, from 40 to 200.
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(10..=100_000))]
    edits: Option<u32>,
    /// What to measure.
    #[arg(value_enum, default_values = ["bulk", "latency", "fleet", "providers", "distance", "bundle", "admission"])]
    scenarios: Vec<Scenario>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Scenario {
    /// Sync, status, restart and deletion of many objects, with CPU and memory.
    Bulk,
    /// One edit up and one status back, among few objects, among many, and during sweeps.
    Latency,
    /// Many Bindings with manifests; then the same, with a tenth of them on a provider that hangs.
    Fleet,
    /// One Binding with many providers: delivery, idling, a roll-out, a tenth that hang, and one that joins.
    Providers,
    /// Bulk sync and one edit, with a round trip of 50 ms to the provider.
    Distance,
    /// A bundle of 5 MB to one provider, beside kubectl; and to 20.
    Bundle,
    /// What the webhook adds to one edit.
    Admission,
    /// Peak memory with ten times the objects. It takes longer than all the others together.
    Memory,
}

/// What every scenario is given.
struct Bench {
    program: PathBuf,
    objects: u32,
    bindings: u32,
    providers: u32,
    edits: u32,
    /// The raw client's best settings without a proxy, once a scenario has found them.
    tuning: Cell<Option<Tuning>>,
    report: Report,
}

// One thread, since the raw client shares the machine with the servers that it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let Options { controller, objects, bindings, providers, edits, scenarios } = Options::parse();
    if cfg!(debug_assertions) {
        eprintln!(
            "warning: this is a debug build, whose slow baseline flatters the controller; use hack/bench"
        );
    }
    // Each Binding keeps a connection, and a shell's soft limit is often 1,024 files.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

    let edits = edits.unwrap_or((objects / 50).clamp(40, 200));
    let bench = Bench {
        program: controller,
        objects,
        bindings,
        providers,
        edits,
        tuning: Cell::new(None),
        report: Report::default(),
    };
    let most_objects = if scenarios.contains(&Scenario::Memory) { objects * 10 } else { objects };
    let limit = Duration::from_mins(10)
        + Duration::from_secs((most_objects / 10 + bindings / 2 + providers / 2 + edits).into());
    let code = rig::supervise(limit, async |dir: &Path| run(&bench, &scenarios, dir).await).await;
    println!("{}\n{METHOD}", bench.report.tables()?);
    code
}

async fn run(bench: &Bench, scenarios: &[Scenario], dir: &Path) -> Result<()> {
    for (index, scenario) in scenarios.iter().enumerate() {
        eprintln!("{scenario:?}");
        let dir = dir.join(format!("{index}-{scenario:?}"));
        let result = match scenario {
            Scenario::Bulk => Box::pin(bulk::run(bench, &dir)).await,
            Scenario::Latency => Box::pin(latency::run(bench, &dir)).await,
            Scenario::Fleet => Box::pin(fleet::run(bench, &dir)).await,
            Scenario::Providers => Box::pin(providers::run(bench, &dir)).await,
            Scenario::Distance => Box::pin(distance::run(bench, &dir)).await,
            Scenario::Bundle => Box::pin(bundle::run(bench, &dir)).await,
            Scenario::Admission => Box::pin(admission::run(bench, &dir)).await,
            Scenario::Memory => Box::pin(bulk::memory(bench, &dir)).await,
        };
        result.with_context(|| format!("{scenario:?} failed"))?;
    }
    Ok(())
}
