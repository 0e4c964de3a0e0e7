//! Drift, read from `managedFields`.
//!
//! When someone changes or removes a field that we applied, the server takes it out of our entry. That
//! shows drift without comparing values, which defaults, webhooks and `1000m` against `1` would confuse.
//! What an entry cannot tell is read from the object, and noted in the entry as marks.

#[cfg(test)]
mod tests;

use std::fmt::Display;

use bindery_api::markers::{CONFIDENTIAL, COPY, CREATED_IN, DIGEST, OWNER};
use serde_json::Value;

use super::fields::{Fields, Items, Key};
use crate::object::{Body, Object, may_be_custom};

/// On a list that somebody else owns as a whole, and that is not empty.
const FILLED: &str = "!filled";
/// On any other list that only others have a part in.
const PRESENT: &str = "!present";
/// On a list that is empty and that nobody owns. That is what applying an empty set or keyed list leaves.
const EMPTY: &str = "!empty";
/// On a field of ours that is null. That is what an apply makes of a map whose last field it removes.
const NULL: &str = "!null";
/// On a key of a Secret that somebody has applied as `stringData`. The server changes the value, and not its owner.
const OVERWRITTEN: &str = "!overwritten";
/// On an item, before its position among ours.
const RANK: &str = "!#";

/// Our entry with its marks, as text. It is empty if we have applied nothing.
pub fn survey(copy: &Object) -> String {
    let Some(mut ours) = copy.metadata.applied_fields().map(Fields::parse) else { return String::new() };
    let mut theirs = Fields::default();
    copy.metadata.foreign_fields().for_each(|entry| theirs.add(Fields::parse(entry)));
    for (name, value) in copy.body.iter().filter(|(name, _)| *name != "status") {
        mark_field(&mut ours, Some(&theirs), name, value);
    }
    if let Some((strings, data)) = theirs.field("stringData").zip(ours.0.get_mut("f:data")) {
        let ours =
            data.0.iter_mut().filter(|(edge, _)| edge.starts_with("f:") && strings.0.contains_key(*edge));
        ours.for_each(|(_, key)| key.mark(OVERWRITTEN));
    }
    serde_json::to_string(&ours).unwrap_or_default()
}

fn mark_field(parent: &mut Fields, theirs: Option<&Fields>, name: &str, live: &Value) {
    if live.is_string() || live.is_number() || live.is_boolean() {
        return;
    }
    let (edge, theirs) = (format!("f:{name}"), theirs.and_then(|theirs| theirs.field(name)));
    if let Some(ours) = parent.0.get_mut(&edge) {
        return mark(ours, theirs, live);
    }
    let mut marks = Fields::default();
    match live {
        Value::Array(list) if !list.is_empty() && theirs.is_some_and(Fields::is_leaf) => marks.mark(FILLED),
        Value::Array(_) if theirs.is_some() => marks.mark(PRESENT),
        Value::Array(list) if list.is_empty() => marks.mark(EMPTY),
        Value::Object(map) => map.iter().for_each(|(name, live)| mark_field(&mut marks, theirs, name, live)),
        _ => {}
    }
    if !marks.0.is_empty() {
        parent.0.insert(edge, marks);
    }
}

fn mark(ours: &mut Fields, theirs: Option<&Fields>, live: &Value) {
    match live {
        Value::Null => ours.mark(NULL),
        // A map that the schema does not declare by name stays in our entry when its last field is taken or removed,
        // and then looks like an atomic map that is wholly ours.
        Value::Object(map) if !ours.is_leaf() || map.is_empty() || theirs.is_some_and(Fields::has_parts) => {
            ours.mark(".");
            map.iter().for_each(|(name, live)| mark_field(ours, theirs, name, live));
        }
        Value::Array(list) if !ours.is_leaf() => {
            let (items, theirs) = (Items::of(ours), theirs.map(Items::of));
            let owned = list.iter().filter_map(|item| Some((items.edge_of(item)?.to_owned(), item)));
            for (rank, (edge, item)) in owned.collect::<Vec<_>>().into_iter().enumerate() {
                let fields = ours.0.entry(edge).or_default();
                mark(fields, theirs.as_ref().and_then(|theirs| theirs.of_live(item)), item);
                fields.mark(format!("{RANK}{rank:06}"));
            }
        }
        _ => {}
    }
}

/// The path of the first field of the object that we would apply which is not as we left it, by a [`survey`].
pub fn first_change(survey: &str, desired: &Body) -> Option<Vec<String>> {
    let ours = Fields::parse(survey);
    let check = Check { keeps_empty_lists: is_custom(desired) };
    let mut path = desired.iter().find_map(|(name, value)| match (name.as_str(), ours.field(name)) {
        ("apiVersion" | "kind", _) => None,
        ("metadata", owned) => {
            let mut marks =
                value.as_object()?.iter().filter(|(name, _)| !["name", "namespace"].contains(&&***name));
            let check = Check { keeps_empty_lists: false };
            below(name, marks.find_map(|(name, value)| check.field(owned, name, value)))
        }
        (_, None) if is_read_only(name, desired) => None,
        _ => check.field(Some(&ours), name, value),
    })?;
    path.reverse();
    Some(path)
}

/// Paths grow from their end.
type Change = Option<Vec<String>>;

fn below(step: impl Display, change: Change) -> Change {
    change.map(|path| [path, vec![step.to_string()]].concat())
}

#[derive(Clone, Copy)]
struct Check {
    /// A custom resource stores an empty list. A built-in kind leaves it out.
    keeps_empty_lists: bool,
}

impl Check {
    fn field(self, parent: Option<&Fields>, name: &str, desired: &Value) -> Change {
        below(name, self.value(parent.and_then(|parent| parent.field(name)), desired))
    }

    fn value(self, owned: Option<&Fields>, desired: &Value) -> Change {
        let has = |mark| owned.is_some_and(|owned| owned.has(mark));
        let changed = match (desired, owned) {
            _ if has(FILLED) || has(OVERWRITTEN) => true,
            (Value::Null, _) => false,
            _ if has(NULL) && self.keeps_empty_lists => true,
            (Value::Array(list), None) if list.is_empty() => self.keeps_empty_lists,
            (Value::Array(list), _) if has(PRESENT) || has(EMPTY) => !list.is_empty(),
            (Value::Array(list), Some(owned)) if !owned.is_leaf() => {
                return self.items(&Items::of(owned), list);
            }
            (Value::Object(map), _) if !map.is_empty() && owned.is_none_or(|owned| !owned.is_leaf()) => {
                return map.iter().find_map(|(name, value)| self.field(owned, name, value));
            }
            (_, owned) => owned.is_none(),
        };
        changed.then(Vec::new)
    }

    fn items(self, owned: &Items<'_>, desired: &[Value]) -> Change {
        let (mut last_rank, mut paired) = (None, counterparts(owned, desired).into_iter());
        desired.iter().enumerate().find_map(|(index, item)| {
            let Some(fields) = paired.next().flatten() else {
                return below(index, (!owned.has_member(item)).then(Vec::new));
            };
            let rank = fields.0.keys().find(|edge| edge.starts_with(RANK));
            if std::mem::replace(&mut last_rank, rank) > rank {
                return Some(Vec::new());
            }
            below(index, self.value(Some(fields), item))
        })
    }
}

fn counterparts<'a>(owned: &Items<'a>, desired: &[Value]) -> Vec<Option<&'a Fields>> {
    let (keys, fields): (Vec<Key>, Vec<_>) = owned.keyed().map(|(key, fields)| (key.clone(), fields)).unzip();
    owned.pair(desired, &keys).into_iter().map(|index| Some(fields[index?])).collect()
}

/// Whether applying `desired` would give up a field of ours, other than a marker.
pub fn drops_any(survey: &str, desired: &Body) -> bool {
    let (mut ours, desired) = (Fields::parse(survey), Value::Object(desired.clone()));
    for marks in ours.0.get_mut("f:metadata").into_iter().flat_map(|metadata| metadata.0.values_mut()) {
        marks.0.retain(|edge, _| {
            ![OWNER, COPY, DIGEST, CONFIDENTIAL, CREATED_IN].contains(&edge.trim_start_matches("f:"))
        });
    }
    drops(&ours, &desired)
}

fn drops(ours: &Fields, desired: &Value) -> bool {
    let items = Items::of(ours);
    let list = desired.as_array().map_or(&[][..], Vec::as_slice);
    let kept: Vec<_> =
        counterparts(&items, list).into_iter().zip(list).filter_map(|(it, item)| Some((it?, item))).collect();
    let members = list.iter().filter(|item| items.has_member(item)).count();
    let drops_field =
        |(edge, fields): (&String, &Fields)| match edge.strip_prefix("f:").map(|name| desired.get(name)) {
            Some(Some(value)) => drops(fields, value),
            Some(None) => {
                fields.0.is_empty() && !["f:labels", "f:annotations"].contains(&&**edge)
                    || fields.has(".")
                    || fields.has(NULL)
                    || drops(fields, &Value::Null)
            }
            None => false,
        };
    kept.len() + members
        < ours.0.keys().filter(|edge| edge.starts_with("k:") || edge.starts_with("v:")).count()
        || kept.iter().any(|(fields, item)| drops(fields, item))
        || ours.0.iter().any(drops_field)
}

/// Whether a custom resource has an empty list that `desired` lacks. No apply removes it, since nobody owns it.
pub fn leaves_empty_list(survey: &str, desired: &Body) -> bool {
    fn leaves(ours: &Fields, desired: &Value) -> bool {
        let list = desired.as_array().map_or(&[][..], Vec::as_slice);
        let mut items = counterparts(&Items::of(ours), list).into_iter().zip(list);
        let mut fields = ours.0.iter().filter_map(|(edge, fields)| Some((fields, edge.strip_prefix("f:")?)));
        ours.has(EMPTY) && desired.is_null()
            || items.any(|(fields, item)| fields.is_some_and(|fields| leaves(fields, item)))
            || fields.any(|(fields, name)| leaves(fields, &desired[name]))
    }
    survey.contains(EMPTY) && is_custom(desired) && leaves(&Fields::parse(survey), &desired.clone().into())
}

fn is_custom(object: &Body) -> bool {
    let group = object.get("apiVersion").and_then(Value::as_str).and_then(|text| text.split_once('/'));
    group.is_some_and(|(group, _)| may_be_custom(group))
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
