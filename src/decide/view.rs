//! A copy as people are shown it: the part that is ours, and what others have added.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use serde_json::Value;

use super::{
    fields::{Fields, Items, Key, pointer},
    managers::Manager,
};
use crate::object::{Body, Object, tidy};

/// A field that somebody has added to a copy, and that stays.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Addition {
    /// A JSON Pointer.
    pub path: String,
    pub manager: String,
}

impl fmt::Display for Addition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, by {}", self.path, self.manager)
    }
}

/// Leaves out what the copy's own operator has set, and the fields that only say how it is deleted.
pub fn additions(copy: &Object) -> Vec<Addition> {
    let (meta, mut found) = (&copy.metadata, Vec::new());
    let (ours, live) =
        (Fields::parse(meta.applied_fields().unwrap_or_default()), Value::Object(copy.to_map()));
    for entry in &meta.managed_fields {
        if !matches!(Manager::of(entry, meta), Manager::Us | Manager::OurPatch | Manager::Operator) {
            let mut add = |path: &[String]| {
                found.push(Addition { path: tidy(&pointer(path), 300), manager: tidy(&entry.manager, 128) });
            };
            added(&ours, &Fields::parse(entry.fields()), &live, &mut Vec::new(), &mut add);
        }
    }
    found.retain(|addition| {
        !addition.path.starts_with("/status") && !addition.path.starts_with("/metadata/finalizers")
    });
    found.sort();
    found
}

fn added(
    ours: &Fields,
    theirs: &Fields,
    live: &Value,
    path: &mut Vec<String>,
    add: &mut impl FnMut(&[String]),
) {
    let (our_items, their_items) = (Items::of(ours), Items::of(theirs));
    let fields = live
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.clone(), ours.field(name), theirs.field(name), value));
    let items = live.as_array().into_iter().flatten().enumerate();
    let items = items
        .map(|(index, item)| (index.to_string(), our_items.of_live(item), their_items.of_live(item), item));
    for (step, ours, theirs, value) in fields.chain(items) {
        let Some(theirs) = theirs else { continue };
        path.push(step);
        match ours {
            None if !theirs.has_parts() || live.is_array() && theirs.has(".") => add(path),
            ours => added(ours.unwrap_or(&Fields::default()), theirs, value, path, add),
        }
        path.pop();
    }
}

/// The live object, cut down to the fields that we own or desire.
pub fn owned_part(fields_v1: &str, object: &Body, desired: &Body) -> Body {
    cut_map(Some(&Fields::parse(fields_v1)), object, Some(desired))
}

fn cut(owned: Option<&Fields>, live: &Value, desired: Option<&Value>) -> Option<Value> {
    let desired = desired.filter(|value| !value.is_null());
    let desired_map = desired.and_then(Value::as_object).filter(|map| !map.is_empty());
    match (owned, live) {
        (None, _) if desired.is_none() => None,
        (None, Value::Object(map)) if desired_map.is_some() => {
            Some(Value::Object(cut_map(None, map, desired_map)))
        }
        (Some(fields), Value::Object(map)) if !fields.is_leaf() => {
            Some(Value::Object(cut_map(owned, map, desired_map)))
        }
        (Some(fields), Value::Array(list)) if !fields.is_leaf() => {
            let desired = desired.and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
            Some(Value::Array(cut_list(&Items::of(fields), list, desired)))
        }
        _ => Some(live.clone()),
    }
}

fn cut_map(owned: Option<&Fields>, live: &Body, desired: Option<&Body>) -> Body {
    let kept = live.iter().filter_map(|(name, value)| {
        let part =
            cut(owned.and_then(|owned| owned.field(name)), value, desired.and_then(|map| map.get(name)))?;
        Some((name.clone(), part))
    });
    kept.collect()
}

fn cut_list(owned: &Items<'_>, live: &[Value], desired: &[Value]) -> Vec<Value> {
    if !owned.is_keyed() {
        return live
            .iter()
            .filter(|item| owned.has_member(item) || desired.contains(item))
            .cloned()
            .collect();
    }
    let keys: Vec<Key> = live.iter().map(|item| owned.key_of(item)).collect();
    let paired: BTreeMap<_, _> = owned.pair(desired, &keys).into_iter().zip(desired).collect();
    let part = |(index, item)| cut(owned.of_live(item), item, paired.get(&Some(index)).copied());
    live.iter().enumerate().filter_map(part).collect()
}
