use anyhow::{Result, ensure};

use super::{
    changes,
    changes::Entry,
    confirm::Consent,
    output::{self, Format},
    target::{Cluster, Target, Trust, command_for, object_name},
};
use crate::{
    binding::Scenario,
    object::{Kind, Place},
};

mod released;
mod search;

#[derive(clap::Args)]
pub struct Args {
    /// The Binding
    #[arg(value_parser = object_name)]
    name: String,
    /// Only these, each as RESOURCE, RESOURCE/NAME or RESOURCE/NAMESPACE/NAME. With --released, orphaned copies,
    /// volumes, Namespaces and CRDs are deleted only if their NAME is given here
    #[arg(value_name = "OBJECT")]
    objects: Vec<String>,
    /// Instead of strays: the copies that the Binding has released. It need not exist any more
    #[arg(long)]
    released: bool,
    /// Instead of strays: the copies whose pruning or unbinding is waiting for something
    #[arg(long, conflicts_with_all = ["released", "Choice"])]
    pending: bool,
    #[command(flatten)]
    choice: released::Choice,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    trust: Trust,
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let cluster = target.open().await?;
    if args.released {
        Box::pin(released::run(&args, &cluster)).await
    } else if args.pending {
        Box::pin(by_plan(&args, &cluster, Scenario::Pending, ["pending copy", "pending copies"])).await
    } else {
        Box::pin(by_plan(&args, &cluster, Scenario::Strays, ["stray", "strays"])).await
    }
}

impl Args {
    /// Keeps the copies that were named, if any were.
    fn choose<T>(&self, copies: &mut Vec<T>, what: &str, is_called: fn(&T, &str) -> bool) -> Result<()> {
        for name in &self.objects {
            let known = copies.iter().any(|copy| is_called(copy, name));
            let binding = &self.name;
            ensure!(
                known,
                "{name} is not among the {what} of Binding {binding}; leave out the names to list them"
            );
        }
        copies
            .retain(|copy| self.objects.is_empty() || self.objects.iter().any(|name| is_called(copy, name)));
        Ok(())
    }
}

fn is_called(kind: &Kind, aliases: &[String], place: &Place, name: &str) -> bool {
    let (resource, object) = name.split_once('/').unwrap_or((name, ""));
    let spellings = [kind.resource(), kind.plural.clone(), kind.name.clone()];
    spellings.iter().chain(aliases).any(|spelling| spelling.eq_ignore_ascii_case(resource))
        && (!name.contains('/') || object == place.name || object == place.to_string())
}

/// Lists what the planner would remove, and has it plan again for those that are confirmed.
async fn by_plan(args: &Args, cluster: &Cluster, scenario: Scenario, [one, many]: [&str; 2]) -> Result<()> {
    let (binding, place) = (cluster.binding(&args.name).await?, cluster.place(&args.name));
    let inspector = args.trust.inspector(cluster, &binding);
    let mut found = Box::pin(inspector.plan(scenario)).await?;
    args.choose(&mut found.changes, many, |change, name| is_called(&change.kind, &[], &change.place, name))?;
    let listed = changes::entries(&found.changes);
    args.format.print(&listed, || changes::table(&listed))?;
    changes::warn_of(&found.problems);

    let check = command_for("check", &place);
    let amount = |number| output::count(number, one, many);
    let question = format!("Remove {}? What is deleted is lost for good.", amount(listed.len()));
    if listed.is_empty() {
        if found.complete {
            output::done(format!("Binding {place} has no {many}"));
        }
    } else if args.consent.given(&question)? {
        let pruned = Box::pin(inspector.carry_out(scenario, &found.changes)).await?;
        let removed = changes::entries(&pruned.changes);
        let deleted = removed.iter().filter(|entry| entry.action == "delete").count();
        let released = removed.len() - deleted;
        let rest = if released > 0 { format!(", and released {released}") } else { String::new() };
        output::done(format!("deleted {}{rest}", amount(deleted)));
        for left in listed.iter().filter(|entry| removed.binary_search(entry).is_err()) {
            let Entry { resource, name, .. } = left;
            let failed = pruned.problems.iter().any(|it| it.resource == *resource && it.name == *name);
            if failed || !pruned.complete {
                changes::warn_of(&pruned.problems);
            }
            ensure!(pruned.complete && !failed, "some {many} could not be removed; run {check}");
            output::note(format!("{resource} {} is no longer a {one}, and was left alone.", left.place()));
        }
    }
    ensure!(found.complete, "not everything could be read, so there may be more {many}; run {check}");
    Ok(())
}
