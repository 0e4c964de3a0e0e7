//! Drift, read from `managedFields`.
//!
//! When someone changes or removes a field that we applied, the server takes it out of our entry. That
//! shows drift without comparing values, which defaults, webhooks and `1000m` against `1` would confuse.
//!
//! An entry does not tell everything, and a wrong "drifted" is an endless loop of writes. So these pass:
//! a change to a field that we applied as null or as an empty list (an aggregated ClusterRole relies on
//! that), and the removal of our last field from a map that the schema does not declare by name.

mod fields;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::fields::{Fields, Items, Key, completes};
use crate::object::Body;

/// Whether our entry, given as `fieldsV1` text, still owns every field of the object that we would apply.
///
/// An object that has nothing but its name gets no entry. Empty text stands for that.
pub fn covers(fields_v1: &str, desired: &Body) -> bool {
    let ours = Fields::parse(fields_v1);
    desired.iter().all(|(name, value)| match (name.as_str(), ours.field(name)) {
        ("apiVersion" | "kind", _) => true,
        ("metadata", owned) => value.as_object().into_iter().flatten().all(|(name, value)| {
            matches!(name.as_str(), "name" | "namespace")
                || owns(owned.and_then(|owned| owned.field(name)), value)
        }),
        (_, None) if is_read_only(name, desired) => true,
        (_, owned) => owns(owned, value),
    })
}

/// Our entry, made exact for [`covers`] with what the other entries of the same `apiVersion` show.
///
/// A map that the schema does not declare by name stays in our entry when its last field is taken, and
/// then looks like an atomic map that is wholly ours. Whoever took the field lists it, which proves otherwise.
pub fn clarify<'a>(fields_v1: &str, others: impl IntoIterator<Item = &'a str>) -> String {
    let mut ours = Fields::parse(fields_v1);
    for theirs in others {
        ours.mark_granular(&Fields::parse(theirs));
    }
    serde_json::to_string(&ours).unwrap_or_else(|_| fields_v1.to_owned())
}

/// The live object, cut down to the fields that we own or desire.
pub fn owned_part(fields_v1: &str, object: &Body, desired: &Body) -> Body {
    cut_map(Some(&Fields::parse(fields_v1)), object, Some(desired))
}

/// Takes from `desired` the fields that only others own. Applying the rest leaves their changes in place.
pub fn drop_taken<'a>(fields_v1: &str, others: impl IntoIterator<Item = &'a str>, desired: &mut Value) {
    let ours = Fields::parse(fields_v1);
    for theirs in others {
        drop_theirs(Some(&ours), &Fields::parse(theirs), desired);
    }
}

fn drop_theirs(ours: Option<&Fields>, theirs: &Fields, desired: &mut Value) {
    match desired {
        Value::Object(map) => map.retain(|name, value| {
            let Some(theirs) = theirs.field(name) else { return true };
            let ours = ours.and_then(|ours| ours.field(name));
            drop_theirs(ours, theirs, value);
            ours.is_some() || !theirs.is_leaf()
        }),
        Value::Array(list) => {
            let (ours, theirs) = (ours.map(Items::of), Items::of(theirs));
            list.retain_mut(|item| {
                let Some(theirs) = theirs.find(item) else { return true };
                let ours = ours.as_ref().and_then(|ours| ours.find(item));
                drop_theirs(ours, theirs, item);
                ours.is_some()
            });
        }
        _ => {}
    }
}

/// Whether the server may accept this top-level field in an apply without recording it.
fn is_read_only(name: &str, object: &Body) -> bool {
    let text = |field: &str| object.get(field).and_then(Value::as_str).unwrap_or_default();
    name == "status"
        || (name == "spec"
            && text("apiVersion").starts_with("certificates.k8s.io/")
            && text("kind").ends_with("Request"))
}

fn owns(owned: Option<&Fields>, value: &Value) -> bool {
    let Some(owned) = owned else {
        return may_be_unlisted(value);
    };
    match value {
        Value::Object(map) if !owned.is_leaf() => {
            map.iter().all(|(key, value)| owns(owned.field(key), value))
        }
        Value::Array(list) if !owned.is_leaf() => owns_items(&Items::of(owned), list),
        _ => true,
    }
}

/// An empty map is always listed. An empty list is only if it is atomic, which we cannot know.
fn may_be_unlisted(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(list) => list.is_empty(),
        Value::Object(map) => !map.is_empty() && map.values().all(may_be_unlisted),
        _ => false,
    }
}

fn owns_items(owned: &Items<'_>, list: &[Value]) -> bool {
    let stated: BTreeSet<Key> = list.iter().map(|item| owned.key_of(item)).collect();
    list.iter().all(|item| {
        let key = owned.key_of(item);
        if let Some(fields) = owned.get(&key) {
            return owns(Some(fields), item);
        }
        owned.has_member(item)
            || owned.keyed().any(|(full, fields)| {
                completes(full, &key) && !stated.contains(full) && owns(Some(fields), item)
            })
    })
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
    if owned.keyed().next().is_none() {
        let is_ours = |item: &&Value| owned.has_member(item) || desired.contains(item);
        return live.iter().filter(is_ours).cloned().collect();
    }
    let live_keys: Vec<Key> = live.iter().map(|item| owned.key_of(item)).collect();
    let stated: BTreeSet<Key> = desired.iter().map(|item| owned.key_of(item)).collect();
    let mut counterparts = BTreeMap::new();
    for item in desired {
        let key = owned.key_of(item);
        let candidates = live_keys
            .iter()
            .filter(|full| **full == key || (completes(full, &key) && !stated.contains(*full)));
        // A key that leaves a part to its default may fit several live items. Ours is the one meant.
        if let Some(full) = candidates.min_by_key(|full| owned.get(full).is_none()) {
            counterparts.insert(full, item);
        }
    }
    let items = live.iter().zip(&live_keys);
    items.filter_map(|(item, key)| cut(owned.get(key), item, counterparts.get(key).copied())).collect()
}
