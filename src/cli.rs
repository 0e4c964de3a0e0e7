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
///
/// Link this program as `kubectl-bindery` on your PATH, and `kubectl bindery` works too.
///
/// Results go to standard output; progress, warnings and errors go to standard error. The exit code
/// is 1 if a command fails, times out or is not confirmed, and 2 if its arguments are wrong. The
/// controller goes on after a timeout.
///
/// `trace`, `diff`, `check`, `prune` and `unbind` connect to providers from your machine, so you
/// need to read the Binding's kubeconfig Secrets and to reach the providers. Someone else may have
/// written those Secrets, so they are checked as in the controller. If the Binding acts as a
/// ServiceAccount, you need the right to impersonate it.
#[derive(Parser)]
#[command(name = "bindery", version, verbatim_doc_comment)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Install the CRDs and the controller
    ///
    /// It applies the objects of `config/default`, which are built in, and waits until the CRDs are
    /// served. Run it again to upgrade. An installed controller keeps its replicas, its CPU and memory
    /// and, without `--image`, its image. An existing namespace keeps its labels.
    ///
    /// It refuses a second install in another namespace. It also refuses an update that would drop
    /// flags, or widen the API groups that can be bound, where an overlay or the chart has set them.
    #[command(verbatim_doc_comment)]
    Install(install::Args),
    /// On a provider: grant the use of resources, and print a Secret and a Binding for a consumer
    ///
    /// It creates the namespace if that is missing, the ServiceAccount `bindery-NAME`, and roles named
    /// `bindery:NAMESPACE:NAME`. Running it again replaces the roles with what the flags say, and
    /// earlier tokens stay valid. A resource that the provider lacks fails before any write.
    ///
    /// It prints a Secret and a Binding named NAME, and ClusterRoles for the people who use the kinds.
    /// The first two have no namespace: wherever they are applied, copies go to the exported one. The
    /// Secret declares the provider's ID and holds a token, so treat the output as a credential. For
    /// other fields, such as several providers, edit the Binding.
    ///
    /// Neither `export` nor `bind` replaces a Secret, Binding or account that lacks the label
    /// `app.kubernetes.io/managed-by: bindery`.
    #[command(verbatim_doc_comment)]
    Export(export::Args),
    /// Bind resources of a provider whose kubeconfig you have
    ///
    /// It creates the Secret and the Binding NAME and the ClusterRoles, and waits until the APIs can be
    /// used or the Binding is stalled. An object in trouble does not hold it up.
    ///
    /// The Secret gets the one chosen context, with its files inlined. It holds those credentials,
    /// however wide they are; `export` makes narrow ones. A kubeconfig with `exec` or `auth-provider`,
    /// as those of EKS, GKE and AKS have, is refused: use `export`.
    ///
    /// Running it again replaces the credentials and the spec that it wrote, so repeat every flag.
    #[command(verbatim_doc_comment)]
    Bind(bind::Args),
    /// Check manifests, and print them compressed in one ConfigMap or Secret
    ///
    /// It needs no cluster. Equal objects give equal output, however their files were saved. In a
    /// directory and those below it, every .yaml, .yml and .json file is read, except hidden ones. It
    /// refuses empty input, and a result of over 1 MiB.
    ///
    /// Apply the result with `--server-side`. A plain `kubectl apply` copies it into an annotation,
    /// which holds only 256 KiB.
    #[command(verbatim_doc_comment)]
    Pack(pack::Args),
    /// Show providers, resources, counts and problems
    ///
    /// It reads only the Bindings, and exits with 0 for one that is not Ready too. With `-o`, each has
    /// `namespace`, `name`, `generation`, `suspended`, `deleting` and its whole `status`.
    #[command(verbatim_doc_comment)]
    Status(status::Args),
    /// Follow one object to its Binding, provider and copy
    ///
    /// It shows the object's problem and health, whether each claimed object that it refers to exists
    /// on each side, what others have added to the copy, its last 10 Events, and its mirrored children
    /// with theirs. What you may not read is left out. If the provider cannot be read, it prints the
    /// rest and exits with 1.
    ///
    /// The copy is `present`, `being deleted`, `missing`, `released` (it has no owner), `not ours`
    /// (another object is in its place) or `unknown`.
    #[command(verbatim_doc_comment)]
    Trace(trace::Args),
    /// Show what a sweep would change; exit with 1 on differences and 2 on an error
    ///
    /// It runs the controller's planner, and prints a diff for each write on either cluster, including
    /// every `delete`, `release` and `replace`. It writes nothing, needs no controller, and works while
    /// the Binding is suspended. With a roll-out, it shows the newest revision on every provider.
    /// Manifests from `-f` are read as `pack` reads them, and filled in if any source has `substitute`.
    ///
    /// Each apply is sent as a dry run. A refusal is a warning, unless an earlier change of the same
    /// sweep may cure it. So is a prune that would have to wait, and an object that could not be
    /// synced; warnings do not change the exit code. A provider or list that cannot be read is an
    /// error.
    ///
    /// Only the fields that bindery manages or would take over are compared. What others have added is
    /// listed by its path, and is no change. In a Secret, and in a manifest that came from one, every
    /// value shows as `***`.
    #[command(verbatim_doc_comment)]
    Diff(diff::Args),
    /// Check the install, the connections, and the rights on both sides
    ///
    /// It checks that the CRDs are served and a controller leads, that each provider answers as the
    /// right cluster, and that each resource is offered. It names each right that the provider's
    /// credentials, the controller or the Binding's account lack. It also fails if the controller
    /// reports a fault; after you have mended that, run `reconcile`.
    ///
    /// `✗` makes the exit code 1. `!` does not: it marks what could not be checked or may be intended.
    ///
    /// For accounts in the consumer, you need the right to create `subjectaccessreviews`. Rights for
    /// manifests are checked only once the controller has read them, and a FleetSync's are not checked.
    #[command(verbatim_doc_comment)]
    Check(check::Args),
    /// Start a sweep, and wait for its end
    ///
    /// It exits with 0 if the Binding is then Ready, and else with 1 and the reason.
    #[command(verbatim_doc_comment)]
    Reconcile(reconcile::Args),
    /// Follow and steer the roll-out of a Binding's manifests
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Pause a Binding
    Suspend(suspend::Args),
    /// End the pause of a Binding
    ///
    /// It then waits as `reconcile` does.
    #[command(verbatim_doc_comment)]
    Resume(reconcile::Args),
    /// List and delete copies: strays, released ones, or those whose removal is held up
    ///
    /// Once you confirm, it reads each copy again, and deletes it only if it still belongs on the list.
    /// It needs no controller.
    ///
    /// With `--pending`, each is deleted or released as the policy says. An object whose manifest has a
    /// mistyped kind stays, and a provider that is down or forbids it cannot be overridden. With
    /// `--released`, it looks on the providers and in the consumer, and warns if a copy's source still
    /// exists.
    #[command(verbatim_doc_comment)]
    Prune(prune::Args),
    /// Delete a Binding, after showing what its policy deletes and keeps
    ///
    /// If the spec changes while you read, nothing is deleted. The kubeconfig Secret stays.
    #[command(verbatim_doc_comment)]
    Unbind(unbind::Args),
    /// On a provider: list the exports, with their copies, tokens and heartbeats
    ///
    /// An export from 0.1.0 shows only its name until it is run again. A consumer writes its own Lease
    /// and markers, so the list proves nothing.
    #[command(verbatim_doc_comment)]
    Consumers(consumers::Args),
    /// Remove the controller, its CRDs and every finalizer; delete no copy
    ///
    /// It contacts no provider, and needs no controller. It deletes the Deployments, and waits until no
    /// leader is left. It suspends every Binding and sets it to `Orphan`, so that a controller which it
    /// could not find deletes nothing. It takes bindery's finalizers and placement marks off bound
    /// objects and Secrets. Then it deletes all Bindings, FleetSyncs and FleetMemberships with their
    /// Secrets, the three CRDs, the RBAC objects and the Leases.
    ///
    /// Every copy stays, with its markers, so a Binding of the same namespace and name takes it back.
    /// Bound objects, their CRDs, imports, heartbeat Leases and the controller's namespace stay too. So
    /// do objects that only an overlay or the chart adds, but for the shards' Deployments.
    ///
    /// If it is cut short, run it again. If Helm or a GitOps tool installed bindery, first stop that
    /// tool from restoring the Deployment.
    #[command(verbatim_doc_comment)]
    Uninstall(uninstall::Args),
    /// Remove every finalizer of a controller that Helm has uninstalled
    #[command(hide = true)]
    AfterHelmUninstall(progress::Patience),
    /// Print a completion script for a shell
    Completion(completion::Args),
    /// Run the controller
    ///
    /// It uses its pod's ServiceAccount, or the file that `--kubeconfig` names, and never reads
    /// KUBECONFIG. `--namespace` is its own: that holds the Lease, and its Bindings are privileged. If
    /// a flag with one value is given twice, the last counts. It raises its soft limit on open files to
    /// the hard one.
    #[command(verbatim_doc_comment)]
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
}
