//! What server-side apply cannot do: removing fields that are not ours alone.
//!
//! An apply keeps whatever an earlier deployer, a person or a default has set, even if that makes the object invalid.
//! A rewrite is one patch that gives the copy its source's values, and leaves out some of those extras. Dry runs
//! show which have to go, and which have to stay.

mod merge;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::BTreeSet};

use bindery_api::markers::{FIELD_MANAGER, OWNER};
use serde_json::{Value, json};

use self::merge::{Extra, Fate, merge};
use super::{fields::pointer, managers::Manager, stale::stale_defaults};
use crate::object::{Body, Kind, ManagedFields, Object};

/// The dry runs that try a single extra, for each field that the server faults.
const SINGLES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The copy is being adopted, and loses what earlier deployers have set.
    TakeOver,
    /// The source drops a field that a deployer or a person may have set too.
    Drop,
    /// The server refuses the apply.
    Unblock,
    /// The apply has landed only in part.
    Finish,
}

/// The extras that are left out, by their indexes.
pub type Choice = BTreeSet<usize>;

pub struct Rewrite {
    live: Value,
    /// What is desired, with every extra.
    merged: Value,
    extras: Vec<Extra>,
    /// The `managedFields` to store.
    entries: Vec<Value>,
}

impl Rewrite {
    /// `live` is `copy` as the server sent it.
    pub fn new(kind: &Kind, copy: &Object, live: Value, desired: &Value, purpose: Purpose) -> Self {
        let (meta, adopting) = (&copy.metadata, purpose == Purpose::TakeOver);
        let mut cleaned = Value::Object(copy.to_map());
        remove_all(&mut cleaned, stale_defaults(kind, copy).iter());
        let (merged, extras) = merge(kind, meta, &cleaned, desired, adopting);
        let stored =
            live["metadata"]["managedFields"].as_array().into_iter().flatten().zip(&meta.managed_fields);
        let stays = |(_, entry): &(_, &ManagedFields)| !adopting || !Manager::of(entry, meta).deploys();
        let mut entries: Vec<_> = stored.filter(stays).map(|(stored, _)| stored.clone()).collect();
        // Such a record looks like drift for as long as it stays, and the next edit would not change it.
        let strings =
            entries.iter_mut().filter_map(|it| it.pointer_mut("/fieldsV1/f:stringData")?.as_object_mut());
        for keys in strings.filter(|_| kind.is("", "Secret")) {
            keys.retain(|edge, _| desired["data"][edge.trim_start_matches("f:")].is_null());
        }
        if entries.is_empty() {
            // Without any entry the server stops tracking fields, and the next apply gives them all to a stand-in.
            entries.push(json!({
                "manager": FIELD_MANAGER,
                "operation": "Update",
                "apiVersion": kind.api_version(),
                "fieldsType": "FieldsV1",
                "fieldsV1": { "f:metadata": { "f:labels": { format!("f:{OWNER}"): {} } } },
            }));
        }
        Self { live, merged, extras, entries }
    }

    /// An apply converts the object to the version of each entry, and fails if that lacks one of its fields.
    pub fn move_entries_to(&mut self, api_version: &str) {
        self.entries.iter_mut().for_each(|entry| entry["apiVersion"] = api_version.into());
    }

    /// What to try first.
    pub fn leftovers(&self) -> Choice {
        self.extras
            .iter()
            .enumerate()
            .filter(|(_, extra)| matches!(extra.fate, Fate::Leftover | Fate::Restored))
            .map(|(index, _)| index)
            .collect()
    }

    /// What to try in place of `choice`, if the server faults this field: with restored ones put back, and with more
    /// left out. In each series, the changes grow, so the last shows whether any of them can help.
    pub fn alternatives(&self, choice: &Choice, field: &str) -> [Vec<Choice>; 2] {
        let fault: Vec<_> =
            field.split(['.', '[', ']']).filter(|step| !step.is_empty() && *step != "<nil>").collect();
        let nearness = |extra: &Extra| match extra
            .path
            .iter()
            .zip(&fault)
            .take_while(|(one, other)| one == *other)
            .count()
        {
            shared if shared == extra.path.len() => usize::MAX,
            shared => shared,
        };
        // Two items of a list may clash in one of their fields.
        let furthest = fault.len().saturating_sub(2).max(fault.len().min(1));
        [true, false].map(|left_out| {
            let mut suspects: Vec<_> = self.extras.iter().enumerate().collect();
            suspects.retain(|(index, extra)| {
                choice.contains(index) == left_out
                    && (!left_out || extra.fate == Fate::Restored)
                    && nearness(extra) >= furthest
            });
            suspects.sort_by_key(|(_, extra)| (Reverse(nearness(extra)), extra.fate == Fate::Default));
            let changed = |some: &[(usize, &Extra)]| choice ^ &some.iter().map(|(index, _)| *index).collect();
            let mut sizes: Vec<_> = (1..=suspects.len()).collect();
            sizes.retain(|&size| {
                size > 1
                    && suspects.get(size).is_none_or(|next| nearness(next.1) < nearness(suspects[size - 1].1))
            });
            let groups = sizes.into_iter().map(|size| changed(&suspects[..size]));
            suspects.chunks(1).take(SINGLES).map(changed).chain(groups).collect()
        })
    }

    /// The object that a choice leaves.
    pub fn object(&self, choice: &Choice) -> Value {
        let mut object = self.merged.clone();
        remove_all(&mut object, choice.iter().map(|index| &self.extras[*index].path));
        object
    }

    /// The JSON patch that makes the copy that object, and fails on any other state. `None` if it already is.
    pub fn patch(&self, object: &Value) -> Option<Value> {
        let names: BTreeSet<_> =
            [&self.live, object].iter().filter_map(|it| it.as_object()).flat_map(Body::keys).collect();
        let top = names
            .into_iter()
            .filter(|name| !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str()));
        let marks = ["labels", "annotations", "finalizers"].map(|name| format!("/metadata/{name}"));
        let mut steps = Vec::new();
        for path in top.map(|name| pointer(std::slice::from_ref(name))).chain(marks) {
            match (self.live.pointer(&path), object.pointer(&path)) {
                (before, after) if before == after => {}
                (_, Some(value)) => steps.push(json!({ "op": "add", "path": path, "value": value })),
                (_, None) => steps.push(json!({ "op": "remove", "path": path })),
            }
        }
        let stored = &self.live["metadata"];
        if stored["managedFields"].as_array() != Some(&self.entries) {
            steps.push(json!({ "op": "add", "path": "/metadata/managedFields", "value": self.entries }));
        }
        let condition =
            |field| json!({ "op": "replace", "path": format!("/metadata/{field}"), "value": stored[field] });
        (!steps.is_empty())
            .then(|| ["uid", "resourceVersion"].map(condition).into_iter().chain(steps).collect())
    }
}

/// The paths are in the order of the document, so going backwards shifts no index that is still needed.
fn remove_all<'a>(object: &mut Value, paths: impl DoubleEndedIterator<Item = &'a Vec<String>>) {
    for (last, parent) in paths.rev().filter_map(|path| path.split_last()) {
        match (object.pointer_mut(&pointer(parent)), last.parse::<usize>()) {
            (Some(Value::Object(map)), _) => _ = map.remove(last),
            (Some(Value::Array(items)), Ok(index)) if index < items.len() => _ = items.remove(index),
            _ => {}
        }
    }
}
