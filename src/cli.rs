//! The command line: a module for each command, and the pieces that they share.
//!
//! Results go to standard output. Progress, warnings and errors go to standard error.

use std::{path::Path, process::ExitCode};

use anyhow::{Context, Result};
use bindery_api::Reason;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::target::Target;
use crate::cluster;

mod bind;
mod check;
mod completion;
mod consumers;
mod controller;
mod diff;
mod export;
mod grant;
mod install;
mod pack;
mod prune;
mod reconcile;
mod resume;
mod rollout;
mod status;
mod suspend;
mod trace;
mod unbind;
mod uninstall;

mod binding_flags;
mod changes;
mod confirm;
mod files;
mod installation;
mod manifest;
mod output;
mod portable;
mod progress;
mod readiness;
mod rights;
mod target;

/// Use APIs that are operated in other Kubernetes clusters, and deliver manifests to them
#[derive(Parser)]
#[command(name = "bindery", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Install the CRDs and the controller
    Install(install::Args),
    /// On a provider: grant the use of resources, and print a Secret and a Binding for a consumer
    Export(export::Args),
    /// Bind resources of a provider whose kubeconfig you have
    Bind(bind::Args),
    /// Check manifests, and print them compressed in one ConfigMap or Secret
    Pack(pack::Args),
    /// Show providers, resources, counts and problems
    Status(status::Args),
    /// Follow one object to its Binding, provider and copy
    Trace(trace::Args),
    /// Show what a sweep would change; exit with 1 on differences and 2 on an error
    Diff(diff::Args),
    /// Check the install, the connections, and the rights on both sides
    Check(check::Args),
    /// Start a sweep, and wait for its end
    Reconcile(reconcile::Args),
    /// Follow and steer the roll-out of a Binding's manifests
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Pause a Binding
    Suspend(suspend::Args),
    /// End the pause of a Binding
    Resume(resume::Args),
    /// List and delete copies: strays, released ones, or those whose removal is held up
    Prune(prune::Args),
    /// Delete a Binding, after showing what its policy deletes and keeps
    Unbind(unbind::Args),
    /// On a provider: list the exports, with their copies, tokens and heartbeats
    Consumers(consumers::Args),
    /// Remove the controller, its CRDs and every finalizer; delete no copy
    Uninstall(uninstall::Args),
    /// Remove every finalizer of a controller that Helm has uninstalled
    #[command(hide = true)]
    AfterHelmUninstall(progress::Patience),
    /// Print a completion script for a shell
    Completion(completion::Args),
    /// Run the controller
    Controller(Box<controller::Args>),
}

/// Runs the `bindery` command with the arguments of this process.
pub fn run() -> ExitCode {
    let matches = Cli::command().bin_name(program()).get_matches();
    let Cli { command, target } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // As with diff(1), 1 means that there are differences.
    let failure = if matches!(command, Command::Diff(_)) { ExitCode::from(2) } else { ExitCode::FAILURE };
    execute(command, &target).unwrap_or_else(|error| {
        output::note(format!("error: {error:#}{}", advice(&error)));
        failure
    })
}

fn execute(command: Command, target: &Target) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.context("cannot start threads; raise the limits on processes and open files")?;
    let outcome = runtime.block_on(Box::pin(dispatch(command, target)));
    // A name lookup that hangs cannot be cancelled, and must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command, target: &Target) -> Result<ExitCode> {
    match command {
        Command::Diff(args) => return Box::pin(diff::run(args, target)).await,
        Command::Install(args) => Box::pin(install::run(args, target)).await,
        Command::Export(args) => Box::pin(export::run(args, target)).await,
        Command::Bind(args) => Box::pin(bind::run(args, target)).await,
        Command::Status(args) => Box::pin(status::run(args, target)).await,
        Command::Trace(args) => Box::pin(trace::run(args, target)).await,
        Command::Check(args) => Box::pin(check::run(args, target)).await,
        Command::Reconcile(args) => Box::pin(reconcile::run(args, target)).await,
        Command::Rollout(command) => Box::pin(rollout::run(command, target)).await,
        Command::Suspend(args) => Box::pin(suspend::run(args, target)).await,
        Command::Resume(args) => Box::pin(resume::run(args, target)).await,
        Command::Prune(args) => Box::pin(prune::run(args, target)).await,
        Command::Unbind(args) => Box::pin(unbind::run(args, target)).await,
        Command::Consumers(args) => Box::pin(consumers::run(args, target)).await,
        Command::Uninstall(args) => Box::pin(uninstall::run(args, target)).await,
        Command::AfterHelmUninstall(patience) => Box::pin(uninstall::after_helm(patience, target)).await,
        Command::Pack(args) => pack::run(&args, target),
        Command::Completion(args) => completion::run(&args),
        Command::Controller(args) => Box::pin(controller::run(*args, target)).await,
    }?;
    Ok(ExitCode::SUCCESS)
}

/// What to do about a request that never reached a server.
fn advice(error: &anyhow::Error) -> &'static str {
    let silent =
        |error: &cluster::Error| error.code().is_none() && error.problem().reason == Reason::Unreachable;
    if error.downcast_ref::<cluster::Error>().is_some_and(silent) {
        "; check that the cluster is up, and that the kubeconfig and its context are the right ones"
    } else {
        ""
    }
}

fn is_plugin() -> bool {
    let path = std::env::args_os().next().unwrap_or_default();
    Path::new(&path).file_stem().is_some_and(|name| name == "kubectl-bindery")
}

/// What the user typed to run this program, for help and for advice.
fn program() -> &'static str {
    if is_plugin() { "kubectl bindery" } else { "bindery" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_collide() {
        Cli::command().debug_assert();
    }

    #[test]
    fn the_manual_has_every_command_and_flag() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/cli.md");
        let manual = std::fs::read_to_string(path).unwrap();
        for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
            let name = command.get_name();
            assert!(manual.contains(&format!("[`{name}`](#")), "{name} is missing");
            // The controller's flags belong to the page about operations.
            let arguments = command.get_subcommands().chain([command]).flat_map(clap::Command::get_arguments);
            let flags = arguments.filter_map(clap::Arg::get_long).filter(|_| name != "controller");
            for flag in flags {
                assert!(manual.contains(&format!("--{flag}")), "{name} --{flag} is missing");
            }
        }
    }
}
