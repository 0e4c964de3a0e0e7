//! How planned changes and problems are named, in `diff`, `prune`, `unbind` and `status`.

use anyhow::Result;
use bindery_api::status::ObjectProblem;
use serde::Serialize;

use super::output;
use crate::{link::PlannedWrite, object::Place};

/// A change without its content.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Entry {
    pub action: &'static str,
    pub provider: String,
    /// Which cluster is written: "consumer" or "provider".
    pub side: &'static str,
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl Entry {
    pub fn of(change: &PlannedWrite) -> Self {
        Self {
            action: change.effect.into(),
            provider: change.provider.clone(),
            side: if change.in_consumer { "consumer" } else { "provider" },
            resource: change.kind.resource(),
            namespace: change.place.namespace.clone(),
            name: change.place.name.clone(),
        }
    }

    pub fn cluster(&self) -> String {
        if self.side == "consumer" { "this cluster".into() } else { format!("provider {}", self.provider) }
    }

    pub fn place(&self) -> Place {
        Place::new(&self.namespace, &self.name)
    }
}

/// In a stable order.
pub fn entries(changes: &[PlannedWrite]) -> Vec<Entry> {
    let mut entries: Vec<_> = changes.iter().map(Entry::of).collect();
    entries.sort();
    entries
}

/// Empty if there are no entries.
pub fn table(entries: &[Entry]) -> Result<String> {
    if entries.is_empty() {
        return Ok(String::new());
    }
    let row = |entry: &Entry| {
        [entry.action.to_owned(), entry.cluster(), entry.resource.clone(), entry.place().to_string()]
    };
    output::table(["ACTION", "WHERE", "RESOURCE", "OBJECT"], entries.iter().map(row))
}

pub fn describe_problem(problem: &ObjectProblem) -> String {
    let place = Place::new(&problem.namespace, &problem.name).to_string();
    let provider =
        if problem.provider.is_empty() { String::new() } else { format!("on {}", problem.provider) };
    let subject = join(&[&problem.resource, place.trim_end_matches('/'), &provider], " ");
    join(&[&subject, &problem.reason, &problem.message], ": ")
}

pub fn warn_of(problems: &[ObjectProblem]) {
    for problem in problems {
        output::warn(describe_problem(problem));
    }
}

fn join(parts: &[&str], separator: &str) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}
