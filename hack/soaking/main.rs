//! Churns bound objects, mirrors, claims, manifests, roll-outs and handovers on three providers, while tokens rotate,
//! providers stop and the controller is killed. Then it checks that both sides agree, that nothing is written any more,
//! and that what had to stay has stayed.

mod audit;
mod churn;
mod faults;
#[path = "../rig/mod.rs"]
mod rig;
mod world;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::Parser;
use fastrand::Rng;
use tokio::time::Instant;

use self::{faults::Faults, world::World};

const LONGEST: Duration = Duration::from_hours(24);

/// Soaks a bindery binary on API servers that it starts. It exits with 1, and the differences, if they disagree.
#[derive(Parser)]
#[command(name = "soak")]
struct Options {
    /// The binary to soak.
    #[arg(long, value_name = "PATH")]
    controller: PathBuf,
    /// How long the churn lasts, up to 24h. The checks take about a minute more.
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Repeats the changes and the faults of an earlier run, though not their timing. Default: a new one.
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    ensure!(options.duration <= LONGEST, "--duration is too long; give 24h at most");
    let limit = options.duration + Duration::from_mins(20);
    rig::supervise(limit, async |dir: &Path| soak(&options, dir).await).await
}

async fn soak(options: &Options, dir: &Path) -> Result<()> {
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("Seed {seed}");
    let mut rng = Rng::with_seed(seed);
    let world = Box::pin(World::up(dir)).await?;
    let mut faults = Box::pin(Faults::new(&world, &options.controller)).await?;
    Box::pin(world.populate()).await?;
    Box::pin(audit::converge(&world)).await?;
    let fixed = Box::pin(audit::fixed_points(&world)).await?;

    let end = Instant::now() + options.duration;
    let churning = Box::pin(churn::run(&world, rng.fork(), end));
    let guarding = Box::pin(audit::guard_canary(&world, end));
    let (landed, bad, ()) = tokio::try_join!(churning, guarding, Box::pin(faults.run(rng.fork(), end)))?;
    println!("{bad} bad revisions were seen on the canary, and none beyond it");

    let calm = Instant::now();
    world.withdraw_rival().await?;
    // The last revision may be a bad one, or have failed in an outage.
    world.stage("last").await?;
    let compared = Box::pin(audit::converge(&world)).await?;
    println!(
        "After {landed} changes, both sides agreed on {compared} things within {} s",
        calm.elapsed().as_secs()
    );
    Box::pin(audit::stillness(&world, &faults.controller)).await?;
    audit::expect_same("what had to stay has not", &fixed, &Box::pin(audit::fixed_points(&world)).await?)?;
    faults.controller.kill().await?;
    let log = fs::read_to_string(dir.join("controller.log"))?;
    ensure!(!log.contains("panicked at"), "the controller has panicked; see controller.log");
    println!("Nothing is written any more, no foreign object was touched, and no lasting copy was replaced");
    Ok(())
}
