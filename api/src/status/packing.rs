//! Hundreds of namespaces for each of dozens of types would outgrow etcd. A status that has many stores each name
//! once, and refers to it by its index. Reading a status undoes that.

use std::{collections::BTreeSet, mem::take};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::BindingStatus;

/// Up to this many names are written out.
const FEW: usize = 1000;

impl Serialize for BindingStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut stored = self.clone();
        if stored.lists().map(|(names, _)| names.len()).sum::<usize>() > FEW {
            let all: BTreeSet<_> = stored.lists().flat_map(|(names, _)| names.iter()).cloned().collect();
            let all = Vec::from_iter(all);
            for (names, indexes) in stored.lists() {
                *indexes = ranges(take(names).iter().filter_map(|name| all.binary_search(name).ok()));
            }
            stored.namespaces = all;
        }
        Self::serialize(&stored, serializer)
    }
}

impl<'de> Deserialize<'de> for BindingStatus {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut status = Self::deserialize(deserializer)?;
        let all = take(&mut status.namespaces);
        for (names, indexes) in status.lists() {
            for range in take(indexes).split_terminator(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let found =
                    first.parse().ok().zip(last.parse().ok()).and_then(|(first, last)| all.get(first..=last));
                names.extend(found.into_iter().flatten().cloned());
            }
        }
        Ok(status)
    }
}

impl BindingStatus {
    fn lists(&mut self) -> impl Iterator<Item = (&mut BTreeSet<String>, &mut String)> {
        let inventory =
            self.inventory.iter_mut().map(|entry| (&mut entry.namespaces, &mut entry.namespace_indexes));
        let allowed = self.allowed.iter_mut().flatten().flat_map(|allowed| &mut allowed.places);
        inventory.chain(allowed.map(|places| (&mut places.namespaces, &mut places.namespace_indexes)))
    }
}

/// Rising indexes, as in `0-4,7`.
fn ranges(indexes: impl Iterator<Item = usize>) -> String {
    let indexes = indexes.collect::<Vec<_>>();
    let runs = indexes.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(usize::to_string).collect(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(types: usize, namespaces: usize) -> BindingStatus {
        let entry = |number: usize| {
            let names =
                (0..namespaces).filter(|name| name % (number + 2) != 0).map(|name| format!("{name:063}"));
            json!({"flow": "Bound", "version": "v1", "kind": "K", "plural": number.to_string(), "namespaced": true,
                "namespaces": names.collect::<Vec<_>>()})
        };
        serde_json::from_value(json!({"inventory": (0..types).map(entry).collect::<Vec<_>>()})).unwrap()
    }

    #[test]
    fn many_namespaces_are_stored_once_however_they_differ_by_type_and_are_read_back_whole() {
        let (large, small) = (status(40, 650), status(2, 3));
        let text = serde_json::to_string(&large).unwrap();
        assert!(text.len() < 100_000, "{}", text.len());
        assert_eq!(serde_json::from_str::<BindingStatus>(&text).unwrap(), large);
        assert_eq!(json!(small)["inventory"][0]["namespaces"], json!([format!("{:063}", 1)]));
    }
}
