use anyhow::Result;
use bindery_api::{
    Binding, BindingStatus, ConditionType,
    status::{ObjectCounts, ProviderStatus, ResourceStatus},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;

use super::{
    changes::describe_problem,
    output::{self, Format, Tree},
    program,
    target::{Target, object_name},
};
use crate::binding::place_of;

/// The conditions that say something which the rest of the tree may not.
const PARTS_OF_READY: [ConditionType; 4] =
    [ConditionType::Connected, ConditionType::SchemaSynced, ConditionType::Synced, ConditionType::Healthy];
const WARNINGS: [ConditionType; 3] =
    [ConditionType::ClaimsClash, ConditionType::Strays, ConditionType::ShardOverlap];

#[derive(clap::Args)]
pub struct Args {
    /// The Binding [default: all in the namespace]
    #[arg(value_parser = object_name)]
    name: Option<String>,
    /// Show the Bindings of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    namespace: String,
    name: String,
    generation: i64,
    suspended: bool,
    deleting: bool,
    status: BindingStatus,
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let cluster = target.open().await?;
    if let Some(name) = &args.name {
        let report = Report::of(cluster.binding(name).await?);
        return args.format.print(&report, || Ok(report.tree().to_string()));
    }
    let namespace = if args.all_namespaces { "" } else { cluster.namespace.as_str() };
    let reports: Vec<_> = cluster.bindings(namespace).await?.into_iter().map(Report::of).collect();
    if reports.is_empty() && args.all_namespaces {
        output::note(format!("There is no Binding in this cluster; `{} bind` makes one.", program()));
    } else if reports.is_empty() {
        output::note(format!("There is no Binding in namespace {namespace}; -A looks in all."));
    }
    args.format.print(&reports, || {
        Ok(reports.iter().map(|report| report.tree().to_string()).collect::<Vec<_>>().join("\n"))
    })
}

impl Report {
    fn of(binding: Binding) -> Self {
        let place = place_of(&binding);
        Self {
            namespace: place.namespace,
            name: place.name,
            generation: binding.metadata.generation.unwrap_or_default(),
            suspended: binding.spec.suspend,
            deleting: binding.is_deleting(),
            status: binding.status.unwrap_or_default(),
        }
    }

    fn tree(&self) -> Tree {
        let status = &self.status;
        let objects = status.objects.map(|counts| {
            let ObjectCounts { total, synced, healthy } = counts;
            Tree::leaf(format!("Objects: {total} total, {synced} synced, {healthy} healthy"))
        });
        let unmet = self.conditions(&PARTS_OF_READY, "False");
        let clashes =
            status.clashes.iter().map(|clash| format!("{}: Binding {} has it", clash.object, clash.binding));
        let sources =
            status.source_revisions.iter().map(|it| Tree::leaf(format!("{}: {}", it.source, it.revision)));
        let sections = [
            status.revision.as_ref().map(|revision| Tree::new(format!("Revision: {revision}"), sources)),
            status.rollout.as_ref().map(|rollout| Tree::leaf(format!("Roll-out: {}", rollout.summary))),
            Tree::section("Providers", status.providers.iter().map(provider_line)),
            Tree::section("Resources", status.resources.iter().map(resource_line)),
            objects,
            Tree::section("Unmet conditions", unmet),
            Tree::section("Problems", status.problems.iter().map(describe_problem)),
            Tree::section("Unhealthy", status.unhealthy.iter().map(describe_problem)),
            Tree::section("Warnings", self.conditions(&WARNINGS, "True").into_iter().chain(clashes)),
        ];
        Tree::new(self.headline(), sections.into_iter().flatten())
    }

    fn headline(&self) -> String {
        let ready = self.status.condition(ConditionType::Ready);
        let (mark, state) = match ready {
            Some(ready) if ready.status == "True" => ('✔', format!("Ready: {}", ready.message)),
            Some(ready) => ('✗', format!("Not ready: {}: {}", ready.reason, ready.message)),
            None => ('◎', format!("No controller has seen it; run `{} check`", program())),
        };
        let outdated = ready.is_some() && self.status.observed_generation != self.generation;
        let notes = [
            (self.suspended, " (suspended)"),
            (self.deleting, " (being deleted)"),
            (outdated, " (of an earlier spec)"),
        ];
        let notes: String = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
        format!("{mark} {}/{}  {state}{notes}", self.namespace, self.name)
    }

    fn conditions(&self, types: &[ConditionType], status: &str) -> Vec<String> {
        let found = types.iter().filter_map(|type_| self.status.condition(*type_));
        let line = |Condition { type_, reason, message, .. }: &Condition| {
            if type_ == reason {
                format!("{type_}: {message}")
            } else {
                format!("{type_}: {reason}: {message}")
            }
        };
        found.filter(|condition| condition.status == status).map(line).collect()
    }
}

fn provider_line(provider: &ProviderStatus) -> String {
    let id = provider.cluster_id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
    let state = provider.state.map_or_else(|| "Connecting".to_owned(), |state| state.to_string());
    let parts: Vec<_> =
        [Some(state), provider.reason.clone(), provider.message.clone()].into_iter().flatten().collect();
    let has = provider
        .revision
        .as_ref()
        .zip(provider.health)
        .map(|(revision, health)| format!("; revision {revision}, {health}"));
    let id = id
        + &provider
            .credentials_expire
            .as_ref()
            .map(|time| format!(", credentials until {}", time.0))
            .unwrap_or_default();
    let gets = provider.attempted_revision.as_ref().map(|revision| format!("; applying {revision}"));
    format!(
        "{}{id}: {}{}{}",
        provider.name,
        parts.join(": "),
        has.unwrap_or_default(),
        gets.unwrap_or_default()
    )
}

fn resource_line(resource: &ResourceStatus) -> String {
    let named = [("offered by", &resource.providers), ("no answer yet from", &resource.unasked)];
    let parts: Vec<_> = (named.iter().filter(|(_, providers)| !providers.is_empty()))
        .map(|(what, providers)| format!("{what} {}", providers.join(", ")))
        .collect();
    let offers = if parts.is_empty() { "no provider offers it".to_owned() } else { parts.join("; ") };
    format!("{}: {offers}", resource.name)
}
