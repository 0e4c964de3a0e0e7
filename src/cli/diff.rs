use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;

use super::{
    changes::{self, Entry},
    files,
    output::{self, Format},
    target::{Target, Trust, command_for, object_name},
};
use crate::{
    binding::Scenario,
    decide::view::Addition,
    link::{ById, Effect, PlannedWrite},
    object::Place,
};

mod mask;

#[derive(clap::Args)]
pub struct Args {
    /// The Binding
    #[arg(value_parser = object_name)]
    name: String,
    /// Compare these manifests in place of the Binding's sources: a file, a directory, or - for standard input
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    trust: Trust,
}

/// A change that is fit to print.
#[derive(Serialize)]
struct Difference {
    #[serde(flatten)]
    entry: Entry,
    before: Option<Value>,
    after: Option<Value>,
}

/// The fields that others have added to one copy.
#[derive(Serialize)]
struct Kept {
    /// Empty for a copy in this cluster.
    provider: String,
    resource: String,
    namespace: String,
    name: String,
    fields: Vec<Addition>,
}

pub async fn run(args: Args, target: &Target) -> Result<ExitCode> {
    let cluster = target.open().await?;
    let (binding, place) = (cluster.binding(&args.name).await?, cluster.place(&args.name));
    let mut inspector = args.trust.inspector(&cluster, &binding);
    inspector.local = (!args.filename.is_empty()).then(|| files::read(&args.filename)).transpose()?;
    let planned = Box::pin(inspector.plan(Scenario::Sweep)).await?;
    let mut differences: Vec<_> = planned.changes.iter().map(Difference::of).collect();
    differences.sort_by(|a, b| a.entry.cmp(&b.entry));

    let additions = Kept::all(planned.additions);
    let report = json!({ "changes": differences, "additions": additions, "problems": planned.problems, "complete": planned.complete });
    args.format.print(&report, || {
        let mut text = differences.iter().map(Difference::render).collect::<Result<String>>()?;
        text.extend(additions.iter().map(Kept::render));
        let coloured = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        Ok(text.lines().map(|line| paint(line, coloured)).collect())
    })?;
    changes::warn_of(&planned.problems);
    let advice = if args.filename.is_empty() { "run" } else { "mend the input, or run" };
    let check = command_for("check", &place);
    ensure!(planned.complete, "not everything could be read, so changes may be missing; {advice} {check}");
    let changes = output::count(differences.len(), "change", "changes");
    output::note(format!("A sweep of Binding {place} would make {changes}."));
    Ok(if differences.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Kept {
    fn all(mut additions: ById<Vec<Addition>>) -> Vec<Self> {
        additions.retain(|_, fields| !fields.is_empty());
        let kept = |((provider, resource, Place { namespace, name }), fields)| Self {
            provider,
            resource,
            namespace,
            name,
            fields,
        };
        additions.into_iter().map(kept).collect()
    }

    fn render(&self) -> String {
        let (resource, place) = (&self.resource, Place::new(&self.namespace, &self.name));
        let cluster = if self.provider.is_empty() {
            "this cluster".into()
        } else {
            format!("provider {}", self.provider)
        };
        let lines = self.fields.iter().map(|field| format!("  {field}\n"));
        output::line(format!("► keep what others have added to {resource} {place} ({cluster})"))
            + "\n"
            + &lines.collect::<String>()
    }
}

impl Difference {
    fn of(change: &PlannedWrite) -> Self {
        let (mut before, mut after) = (change.before.clone(), change.after.clone());
        // A released copy keeps all that it has.
        before.take_if(|_| change.effect == Effect::Release);
        if change.confidential || change.kind.is("", "Secret") {
            let masked = before.as_ref().map(|object| mask::object(object, after.as_ref(), "before"));
            after = after.map(|object| mask::object(&object, before.as_ref(), "after"));
            before = masked;
        }
        Self { entry: Entry::of(change), before: before.map(Value::Object), after: after.map(Value::Object) }
    }

    fn render(&self) -> Result<String> {
        let yaml = |side: Option<&Value>| side.map_or_else(|| Ok(String::new()), output::yaml);
        let (before, after) = (yaml(self.before.as_ref())?, yaml(self.after.as_ref())?);
        let hunks = TextDiff::from_lines(before.as_str(), after.as_str()).unified_diff().to_string();
        let Entry { action, resource, .. } = &self.entry;
        let heading =
            output::line(format!("► {action} {resource} {} ({})", self.entry.place(), self.entry.cluster()));
        Ok(format!("{heading}\n{hunks}"))
    }
}

fn paint(line: &str, coloured: bool) -> String {
    // Not cut to length, as a difference may be at the end of a long value.
    let line = line.replace(|c: char| c.is_control() && c != '\t', " ");
    match line.chars().next().filter(|_| coloured) {
        Some('+') => format!("\x1b[32m{line}\x1b[0m\n"),
        Some('-') => format!("\x1b[31m{line}\x1b[0m\n"),
        Some('►') => format!("\x1b[1m{line}\x1b[0m\n"),
        _ => line + "\n",
    }
}
