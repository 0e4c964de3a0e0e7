//! Status on its way down. The two clusters count generations apart, so `observedGeneration` is translated.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::object::{Object, Version};

/// Where a bound object has its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusPlace {
    Subresource,
    /// Every write of it is a new generation, so there is nothing to translate to.
    Inline,
}

impl StatusPlace {
    pub fn subresource(self) -> &'static str {
        if self == Self::Subresource { "/status" } else { "" }
    }
}

/// Equal for a copy's status and its translation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StatusDigest {
    /// All but the values of `observedGeneration`.
    shape: u64,
    /// A bit for each of those that equals the object's generation.
    current: u64,
}

impl StatusDigest {
    pub fn of(object: &Object, place: StatusPlace) -> Self {
        let filled = |status: &&Value| status.as_object().is_none_or(|fields| !fields.is_empty());
        let Some(mut status) = object.status().filter(filled).cloned() else { return Self::default() };
        let mut current = 0_u64;
        if place == StatusPlace::Subresource {
            for observed in observed_generations(&mut status) {
                current = current.rotate_left(1) | u64::from(observed.as_i64() == object.metadata.generation);
                *observed = Value::Null;
            }
        }
        let mut hasher = DefaultHasher::new();
        status.hash(&mut hasher);
        Self { shape: hasher.finish(), current }
    }

    /// The digest of the translation. An operator cannot have seen a spec that its copy does not have.
    pub fn translated(self, copy_is_current: bool) -> Self {
        if copy_is_current { self } else { Self { current: 0, ..self } }
    }
}

/// What it takes to write a bound object's status without reading the object again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceStatus {
    pub digest: StatusDigest,
    pub place: StatusPlace,
    pub generation: i64,
    /// What to show while the operator has not seen the latest spec.
    behind: i64,
}

impl SourceStatus {
    pub fn of(source: &Object, place: StatusPlace) -> Self {
        let generation = source.metadata.generation.unwrap_or(1);
        let mut status = source.status().cloned().unwrap_or_default();
        let seen = observed_generations(&mut status).filter_map(|observed| observed.as_i64());
        let behind = seen.filter(|seen| *seen < generation).max().unwrap_or(generation - 1);
        Self { digest: StatusDigest::of(source, place), place, generation, behind }
    }

    pub fn translate(&self, copy: &Object, copy_is_current: bool) -> Option<Value> {
        let mut status = copy.status()?.clone();
        if self.place == StatusPlace::Subresource {
            for observed in observed_generations(&mut status) {
                let seen = copy_is_current && observed.as_i64() == copy.metadata.generation;
                *observed = json!(if seen { self.generation } else { self.behind });
            }
        }
        Some(status)
    }

    /// A JSON patch that replaces the whole status, of exactly this state of the source.
    pub fn patch(&self, source: &Version, copy: &Object, copy_is_current: bool) -> Value {
        let status = match self.translate(copy, copy_is_current) {
            Some(status) => json!({ "op": "add", "path": "/status", "value": status }),
            None => json!({ "op": "remove", "path": "/status" }),
        };
        json!([
            { "op": "replace", "path": "/metadata/resourceVersion", "value": source.resource_version },
            // As in `Version::patch`: they stay as they are, and the write is cheaper.
            { "op": "add", "path": "/metadata/managedFields", "value": null },
            status,
        ])
    }
}

/// At the top and in conditions. A negative one is a default that means "never", and stays as it is.
fn observed_generations(status: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = status.as_object_mut().into_iter().flatten();
    let found = fields.flat_map(|(name, value)| match (name.as_str(), value) {
        ("observedGeneration", value) => vec![value],
        ("conditions", Value::Array(all)) => {
            all.iter_mut().filter_map(|one| one.get_mut("observedGeneration")).collect()
        }
        _ => Vec::new(),
    });
    found.filter(|observed| observed.as_i64().is_some_and(|generation| generation >= 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(generation: i64, status: &Value) -> Object {
        serde_json::from_value(json!({ "metadata": { "generation": generation }, "status": status })).unwrap()
    }

    fn status(top: i64, condition: i64) -> Value {
        json!({ "observedGeneration": top, "conditions": [{ "type": "Ready", "observedGeneration": condition }] })
    }

    #[test]
    fn a_generation_shows_as_seen_only_once_the_operator_has_seen_it_and_is_written_once() {
        // The copy is at generation 9. The source is at 5, and last showed 3.
        for (place, on_copy, copy_is_current, expected) in [
            (StatusPlace::Subresource, status(9, 9), true, status(5, 5)),
            (StatusPlace::Subresource, status(9, 8), true, status(5, 3)),
            (StatusPlace::Subresource, status(5, 5), true, status(3, 3)),
            (StatusPlace::Subresource, status(9, 9), false, status(3, 3)),
            (StatusPlace::Subresource, status(-1, 9), true, status(-1, 5)),
            (StatusPlace::Inline, status(9, 8), true, status(9, 8)),
        ] {
            let copy = object(9, &on_copy);
            let translated =
                SourceStatus::of(&object(5, &status(3, 3)), place).translate(&copy, copy_is_current).unwrap();
            assert_eq!(translated, expected);
            let after = StatusDigest::of(&object(5, &translated), place);
            assert_eq!(after, StatusDigest::of(&copy, place).translated(copy_is_current));
        }
    }
}
