//! The `fieldsV1` format: a tree whose edges are `f:<field>`, `k:<key of a list item>`,
//! `v:<member of a set>`, and `.` for a node that is owned beside its children. [`super::drift`] adds marks
//! of its own, whose edges start with `!`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Fields(pub(super) BTreeMap<String, Fields>);

impl Fields {
    /// Text that is no entry owns nothing.
    pub fn parse(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    /// Whether the value is owned as a whole: a scalar, or an atomic map or list.
    pub fn is_leaf(&self) -> bool {
        self.0.keys().all(|edge| edge.starts_with('!'))
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        self.0.get(&format!("f:{name}"))
    }

    /// Whether it lists parts of the value.
    pub fn has_parts(&self) -> bool {
        self.0.keys().any(|edge| edge.contains(':'))
    }

    pub fn has(&self, edge: &str) -> bool {
        self.0.contains_key(edge)
    }

    pub fn mark(&mut self, edge: impl Into<String>) {
        self.0.entry(edge.into()).or_default();
    }

    pub fn add(&mut self, other: Self) {
        for (edge, fields) in other.0 {
            self.0.entry(edge).or_default().add(fields);
        }
    }
}

/// An item's value for each field that keys its list, where it has one.
pub type Key = Vec<Option<String>>;

/// Whether `full` is `partial` with defaults filled in, as a port's protocol is.
fn completes(full: &[Option<String>], partial: &[Option<String>]) -> bool {
    full.iter().zip(partial).all(|(full, partial)| partial.is_none() || full == partial)
}

/// The owned items of a keyed list or of a set.
pub struct Items<'a> {
    key_fields: BTreeSet<String>,
    /// Each with its edge.
    keyed: BTreeMap<Key, (&'a str, &'a Fields)>,
    members: BTreeMap<String, &'a Fields>,
}

impl<'a> Items<'a> {
    pub fn of(list: &'a Fields) -> Self {
        let decoded = |prefix: &'static str| {
            list.0.iter().filter_map(move |(edge, fields)| {
                Some((serde_json::from_str::<Value>(edge.strip_prefix(prefix)?).ok()?, &**edge, fields))
            })
        };
        let keys: Vec<_> = decoded("k:").collect();
        let key_fields = keys.iter().filter_map(|(key, ..)| key.as_object()).flat_map(Map::keys);
        let members = decoded("v:").map(|(member, _, fields)| (canonical(&member), fields)).collect();
        let mut items = Self { key_fields: key_fields.cloned().collect(), keyed: BTreeMap::new(), members };
        items.keyed = keys.iter().map(|(key, edge, fields)| (items.key_of(key), (*edge, *fields))).collect();
        items
    }

    pub fn is_keyed(&self) -> bool {
        !self.keyed.is_empty()
    }

    pub fn edge_of(&self, live: &Value) -> Option<&'a str> {
        self.keyed.get(&self.key_of(live)).map(|(edge, _)| *edge)
    }

    /// The entry of an item or member as the server has it.
    pub fn of_live(&self, live: &Value) -> Option<&'a Fields> {
        if self.is_keyed() {
            self.get(&self.key_of(live))
        } else {
            self.members.get(&canonical(live)).copied()
        }
    }

    /// For each of the `written` items, the index of its counterpart among the `keys`. A key that leaves a part to
    /// its default may fit several, and then means one of these items if it can.
    pub fn pair(&self, written: &[Value], keys: &[Key]) -> Vec<Option<usize>> {
        let stated: Vec<_> = written.iter().map(|item| self.key_of(item)).collect();
        let mut free: BTreeMap<_, _> =
            keys.iter().enumerate().rev().map(|(index, key)| (key, index)).collect();
        let mut found: Vec<_> = stated.iter().map(|key| free.remove(key)).collect();
        for (key, found) in
            stated.iter().zip(&mut found).filter(|(key, found)| found.is_none() && key.contains(&None))
        {
            let fitting = free.keys().copied().filter(|full| completes(full, key));
            *found = fitting.min_by_key(|full| self.get(full).is_none()).and_then(|full| free.remove(full));
        }
        found
    }

    pub fn key_of(&self, item: &Value) -> Key {
        let part = |name: &String| item.get(name).filter(|part| !part.is_null()).map(canonical);
        self.key_fields.iter().map(part).collect()
    }

    pub fn get(&self, key: &[Option<String>]) -> Option<&'a Fields> {
        self.keyed.get(key).map(|(_, fields)| *fields)
    }

    /// The entry of an item, also if that leaves a part of its key to a default.
    pub fn find(&self, item: &Value) -> Option<&'a Fields> {
        let key = self.key_of(item);
        self.get(&key)
            .or_else(|| self.keyed().find(|(full, _)| completes(full, &key)).map(|(_, fields)| fields))
    }

    pub fn keyed(&self) -> impl Iterator<Item = (&Key, &'a Fields)> {
        self.keyed.iter().map(|(key, (_, fields))| (key, *fields))
    }

    pub fn has_member(&self, item: &Value) -> bool {
        !self.members.is_empty() && self.members.contains_key(&canonical(item))
    }
}

/// Equal values give equal text, though the server writes `1.0` as `1` and escapes `<`.
fn canonical(value: &Value) -> String {
    match value.as_f64() {
        Some(number) if value.is_f64() => number.to_string(),
        _ => value.to_string(),
    }
}

/// A path as a JSON Pointer.
pub fn pointer(path: &[String]) -> String {
    path.iter().flat_map(|step| ["/".into(), step.replace('~', "~0").replace('/', "~1")]).collect()
}
