//! A repair of drift: which field, and who had changed it.

use bindery_api::markers::FIELD_MANAGER;
use serde_json::Value;

use super::fields::{Fields, Items, pointer};
use crate::object::{ManagedFields, Meta, Problem, problem, tidy};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Repair {
    /// A JSON Pointer. It is empty if the copy was deleted.
    pub path: String,
    /// Nobody owns a field that was removed, or the order of a list.
    pub manager: Option<String>,
}

impl Repair {
    /// For a path into the object that is applied.
    pub fn of(path: &[String], desired: &Value, copy: &Meta) -> Self {
        let has_it = |entry: &&ManagedFields| {
            entry.manager != FIELD_MANAGER && owns(&Fields::parse(entry.fields()), desired, path)
        };
        let manager = copy.managed_fields.iter().find(has_it).map(|entry| tidy(&entry.manager, 128));
        Self { path: tidy(&pointer(path), 300), manager }
    }

    /// What to report if it has to be made again and again.
    pub fn contested(&self) -> Problem {
        let contested = |why: String| Problem { of_repair: true, ..problem!(Contested, "{why}") };
        let (who, path) = (self.manager.as_deref().unwrap_or("something"), &self.path);
        if path.is_empty() {
            return contested("something keeps deleting its copy; stop that, or remove the source".into());
        }
        contested(format!("{who} keeps changing {path} back; stop that, or list the path in ignoreFields"))
    }
}

fn owns(fields: &Fields, desired: &Value, path: &[String]) -> bool {
    let [step, rest @ ..] = path else { return true };
    let (below, value) = match step.parse().ok().and_then(|index: usize| desired.get(index)) {
        Some(item) => (Items::of(fields).find(item), item),
        None => (fields.field(step), &desired[step]),
    };
    below.is_some_and(|below| owns(below, value, rest))
}
