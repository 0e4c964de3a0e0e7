//! What an apply would make of a copy, with a note on each part that its source does not have.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use serde_json::Value;

use crate::{
    decide::{
        fields::{Fields, Items, Key},
        managers::{
            Entries,
            Manager::{self, Deployer, Operator, Person, Restore, Unknown, Us},
            Owners,
        },
    },
    object::{Body, Kind, Meta, may_be_custom},
};

/// How the labels and annotations start that controllers and bindery itself keep on an object.
const KEPT_MARKS: &str = "bindery.dev/ pv.kubernetes.io/ volume.kubernetes.io/ volume.beta.kubernetes.io/
    deployment.kubernetes.io/ deprecated.daemonset.template.generation kubernetes.io/service-account.
    kubectl.kubernetes.io/restartedAt";

/// A part of the copy that its source does not have, and that a rewrite may leave out.
pub struct Extra {
    /// In the merged object.
    pub path: Vec<String>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// We applied it earlier. It goes.
    Dropped,
    /// An earlier deployer set it. It goes.
    Leftover,
    /// It came from a backup, and may once have been the server's doing. It goes if it can.
    Restored,
    /// Nobody owns it. It stays if it can.
    Default,
    /// Somebody has added it. It stays if it can.
    Added,
    /// It is a controller's, and stays.
    Kept,
    /// Its parts have different fates.
    Mixed,
}

pub fn merge(kind: &Kind, meta: &Meta, live: &Value, desired: &Value, adopting: bool) -> (Value, Vec<Extra>) {
    let (entries, untracked) = (Entries::of(meta), meta.managed_fields.is_empty());
    let mut merger = Merger { kind, desired, adopting, untracked, path: Vec::new(), extras: Vec::new() };
    (merger.both(desired, live, entries.root()), merger.extras)
}

struct Merger<'a> {
    kind: &'a Kind,
    desired: &'a Value,
    adopting: bool,
    /// The copy has no `managedFields`, as after some restores.
    untracked: bool,
    path: Vec<String>,
    extras: Vec<Extra>,
}

impl Merger<'_> {
    fn at<T>(&mut self, step: impl Display, work: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(step.to_string());
        let result = work(self);
        self.path.pop();
        result
    }

    fn both(&mut self, desired: &Value, live: &Value, owners: Owners<'_>) -> Value {
        match (desired, live) {
            _ if owners.is_atomic() && !self.path.is_empty() => desired.clone(),
            (Value::Object(desired), Value::Object(live)) => self.maps(desired, live, owners).into(),
            (Value::Array(desired), Value::Array(live)) => self.lists(desired, live, owners).into(),
            // A null clears only what is ours.
            (Value::Null, Value::Object(_) | Value::Array(_)) => self.extra(live, owners).unwrap_or_default(),
            _ => desired.clone(),
        }
    }

    fn maps(&mut self, desired: &Body, live: &Body, owners: Owners<'_>) -> Body {
        let mut merged = desired.clone();
        for (name, live) in live {
            let owners = owners.field(name);
            let value = self.at(name, |merger| match desired.get(name) {
                Some(desired) => Some(merger.both(desired, live, owners)),
                None => merger.extra(live, owners),
            });
            merged.extend(value.map(|value| (name.clone(), value)));
        }
        merged
    }

    /// Each extra item stays behind the desired one that it follows now.
    fn lists(&mut self, desired: &[Value], live: &[Value], owners: Owners<'_>) -> Vec<Value> {
        let Some(paired) = pair(desired, live, owners) else { return desired.to_vec() };
        let (owners, wanted) =
            (owners.items(live), paired.iter().flatten().copied().collect::<BTreeSet<_>>());
        let extras_from = |first| {
            (first..live.len()).take_while(|index| !wanted.contains(index)).map(|index| (None, Some(index)))
        };
        let mut slots: Vec<_> = extras_from(0).collect();
        for (item, index) in desired.iter().zip(&paired) {
            slots.push((Some(item), *index));
            slots.extend(index.iter().flat_map(|index| extras_from(index + 1)));
        }
        let mut merged = Vec::new();
        for slot in slots {
            let value = self.at(merged.len(), |merger| match slot {
                (Some(item), Some(index)) => Some(merger.both(item, &live[index], owners[index])),
                (None, Some(index)) => merger.settle(merger.of_item(owners[index]), &live[index]),
                (item, None) => item.cloned(),
            });
            merged.extend(value);
        }
        merged
    }

    fn extra(&mut self, live: &Value, owners: Owners<'_>) -> Option<Value> {
        match (self.fate(live, owners), live) {
            (Fate::Mixed, Value::Object(live)) => Some(self.maps(&Body::new(), live, owners).into()),
            (Fate::Mixed, Value::Array(live)) => Some(self.lists(&[], live, owners).into()),
            (fate, _) => self.settle(fate, live),
        }
    }

    fn settle(&mut self, fate: Fate, live: &Value) -> Option<Value> {
        if matches!(fate, Fate::Leftover | Fate::Restored | Fate::Default | Fate::Added) {
            self.extras.push(Extra { path: self.path.clone(), fate });
        }
        (fate != Fate::Dropped).then(|| live.clone())
    }

    fn fate(&mut self, live: &Value, owners: Owners<'_>) -> Fate {
        let parts: Vec<_> = match live {
            // If it is a default, it comes back.
            Value::Array(items)
                if items.is_empty() && owners.is_unclaimed() && may_be_custom(&self.kind.group) =>
            {
                vec![Fate::Dropped]
            }
            _ if owners.is_atomic() => Vec::new(),
            Value::Object(map) => map
                .iter()
                .map(|(name, value)| self.at(name, |it| it.fate(value, owners.field(name))))
                .collect(),
            Value::Array(items) if owners.all().next().is_some() => {
                owners.items(items).into_iter().map(|owners| self.at("*", |it| it.of_item(owners))).collect()
            }
            _ => Vec::new(),
        };
        let has = |fates: &[Fate]| parts.iter().any(|part| fates.contains(part));
        match (has(&[Fate::Added, Fate::Kept]), has(&[Fate::Dropped, Fate::Leftover, Fate::Restored])) {
            (true, false) if !has(&[Fate::Kept, Fate::Mixed]) => Fate::Added,
            (true, _) => Fate::Mixed,
            _ if has(&[Fate::Mixed]) => Fate::Mixed,
            _ if has(&[Fate::Restored]) => Fate::Restored,
            _ if has(&[Fate::Leftover]) => Fate::Leftover,
            (_, true) => Fate::Dropped,
            _ => self.of_whole(owners),
        }
    }

    /// An item goes with whoever brought it, whatever others have set in it.
    fn of_item(&self, owners: Owners<'_>) -> Fate {
        let brought =
            |manager: Manager| owners.get(manager).is_some_and(|item| item.has(".") || item.is_leaf());
        let deployed = self.adopting && (brought(Deployer) || brought(Restore));
        match self.of_whole(owners) {
            fate if brought(Operator) || brought(Unknown) => fate,
            _ if owners.has(&[Us]) => Fate::Dropped,
            Fate::Added if deployed => Fate::Leftover,
            fate => fate,
        }
    }

    fn of_whole(&self, owners: Owners<'_>) -> Fate {
        if owners.has(&[Us]) && !owners.has(&[Operator, Unknown]) {
            Fate::Dropped
        } else if self.is_a_controllers(owners) {
            Fate::Kept
        } else if owners.has(&[Operator, Unknown, Person]) {
            Fate::Added
        } else if owners.has(&[Restore]) || self.untracked {
            if self.adopting { Fate::Restored } else { Fate::Added }
        } else if owners.has(&[Deployer]) {
            if self.adopting { Fate::Leftover } else { Fate::Added }
        } else {
            Fate::Default
        }
    }

    /// By the manager if that tells, and else by the path: a restore owns all that was in the backup, and a
    /// deployer owns the replicas until an autoscaler first changes them.
    fn is_a_controllers(&self, owners: Owners<'_>) -> bool {
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        let restored = self.untracked || owners.has(&[Restore]);
        match path[..] {
            _ if owners.has(&[Operator]) && may_be_custom(&self.kind.group) => true,
            [.., "labels" | "annotations", mark] => {
                KEPT_MARKS.split_whitespace().any(|start| mark.starts_with(start))
            }
            ["metadata" | "status", ..]
            | ["spec", "replicas" | "volumeName" | "claimRef", ..]
            | [.., "caBundle"] => true,
            ["rules", ..] if self.desired.get("aggregationRule").is_some() => true,
            ["data", ..] if restored && self.kind.is("", "Secret") => true,
            [top, ..] => restored && self.desired.get(top).is_none(),
            [] => false,
        }
    }
}

/// For each desired item, the index of its live one. `None` if the list is replaced as a whole.
fn pair(desired: &[Value], live: &[Value], owners: Owners<'_>) -> Option<Vec<Option<usize>>> {
    let lists: Vec<_> = owners.all().map(Items::of).collect();
    if let Some(items) = lists.iter().find(|items| items.is_keyed()) {
        return Some(items.pair(desired, &live.iter().map(|item| items.key_of(item)).collect::<Vec<Key>>()));
    }
    // A set has no keys. Where nothing is tracked, names stand in for them.
    let is_set = owners.all().any(Fields::has_parts);
    let identity =
        |item: &Value| if is_set { Some(item.to_string()) } else { item.get("name").map(Value::to_string) };
    let mut free = live
        .iter()
        .enumerate()
        .map(|(index, item)| Some((identity(item)?, index)))
        .collect::<Option<BTreeMap<_, _>>>()?;
    desired.iter().map(|item| Some(free.remove(&identity(item)?))).collect()
}
