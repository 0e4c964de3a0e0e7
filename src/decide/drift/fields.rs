//! The `fieldsV1` format: a tree whose edges are `f:<field>`, `k:<key of a list item>`,
//! `v:<member of a set>`, and `.` for a node that is owned beside its children.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Default, Deserialize, Serialize)]
pub struct Fields(BTreeMap<String, Fields>);

impl Fields {
    /// Text that is no entry owns nothing.
    pub fn parse(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    /// Whether the value is owned as a whole: a scalar, or an atomic map or list.
    pub fn is_leaf(&self) -> bool {
        self.0.is_empty()
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        self.0.get(&format!("f:{name}"))
    }

    /// Turns each leaf in which `theirs` has a field into a node without children.
    pub fn mark_granular(&mut self, theirs: &Self) {
        for (edge, ours) in &mut self.0 {
            let Some(theirs) = theirs.0.get(edge) else { continue };
            if ours.is_leaf() && theirs.0.keys().any(|edge| edge.starts_with("f:")) {
                ours.0.insert(".".to_owned(), Self::default());
            } else {
                ours.mark_granular(theirs);
            }
        }
    }
}

/// An item's value for each field that keys its list, where it has one.
pub type Key = Vec<Option<String>>;

/// Whether `full` is `partial` with defaults filled in, as a port's protocol is.
pub fn completes(full: &[Option<String>], partial: &[Option<String>]) -> bool {
    full.iter().zip(partial).all(|(full, partial)| partial.is_none() || full == partial)
}

/// The owned items of a keyed list or of a set.
pub struct Items<'a> {
    key_fields: BTreeSet<String>,
    keyed: BTreeMap<Key, &'a Fields>,
    members: BTreeSet<String>,
}

impl<'a> Items<'a> {
    pub fn of(list: &'a Fields) -> Self {
        let decode =
            |edge: &str, prefix: &str| serde_json::from_str::<Value>(edge.strip_prefix(prefix)?).ok();
        let keys: Vec<(Value, &Fields)> =
            list.0.iter().filter_map(|(edge, fields)| Some((decode(edge, "k:")?, fields))).collect();
        let key_fields = keys.iter().filter_map(|(key, _)| key.as_object()).flat_map(Map::keys);
        let members = list.0.keys().filter_map(|edge| decode(edge, "v:"));
        let mut items = Self {
            key_fields: key_fields.cloned().collect(),
            keyed: BTreeMap::new(),
            members: members.map(|member| canonical(&member)).collect(),
        };
        items.keyed = keys.iter().map(|(key, fields)| (items.key_of(key), *fields)).collect();
        items
    }

    pub fn key_of(&self, item: &Value) -> Key {
        let part = |name: &String| item.get(name).filter(|part| !part.is_null()).map(canonical);
        self.key_fields.iter().map(part).collect()
    }

    pub fn get(&self, key: &[Option<String>]) -> Option<&'a Fields> {
        self.keyed.get(key).copied()
    }

    /// The entry of an item, also if that leaves a part of its key to a default.
    pub fn find(&self, item: &Value) -> Option<&'a Fields> {
        let key = self.key_of(item);
        self.get(&key)
            .or_else(|| self.keyed().find(|(full, _)| completes(full, &key)).map(|(_, fields)| fields))
    }

    pub fn keyed(&self) -> impl Iterator<Item = (&Key, &'a Fields)> {
        self.keyed.iter().map(|(key, fields)| (key, *fields))
    }

    pub fn has_member(&self, item: &Value) -> bool {
        !self.members.is_empty() && self.members.contains(&canonical(item))
    }
}

/// Equal values give equal text, though the server writes `1.0` as `1` and escapes `<`.
fn canonical(value: &Value) -> String {
    match value.as_f64() {
        Some(number) if value.is_f64() => number.to_string(),
        _ => value.to_string(),
    }
}
