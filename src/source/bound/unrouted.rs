//! The bound objects that no link can serve. Links and the Binding's router note them, and the router attends to them.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    decide::{Key, Verdict},
    link::{Counts, SyncedType},
    object::{Meta, Problem, Version},
};

#[derive(Default)]
pub struct Unrouted {
    objects: Mutex<BTreeMap<Key, Noted>>,
    /// Signalled when one becomes due.
    pub due: Notify,
}

struct Noted {
    synced: Arc<SyncedType>,
    version: Version,
    problem: Option<Problem>,
    due: bool,
}

impl Unrouted {
    /// Notes what stands in an object's way, or that nothing does any more.
    pub fn note(&self, synced: &Arc<SyncedType>, key: &Key, object: &Meta, problem: Option<&Problem>) {
        let mut objects = self.objects.lock();
        let is_news = objects.get(key).map_or(problem.is_some(), |noted| {
            noted.problem.as_ref() != problem || !noted.version.includes(&object.version())
        });
        if is_news {
            let (synced, version, problem) = (synced.clone(), object.version(), problem.cloned());
            let noted = Noted { synced, version, problem, due: true };
            objects.insert(key.clone(), noted);
            self.due.notify_one();
        }
    }

    /// Makes those due that `wanted` accepts.
    pub fn retry(&self, wanted: impl Fn(&Key) -> bool) {
        self.objects.lock().iter_mut().for_each(|(key, noted)| noted.due |= wanted(key));
        self.due.notify_one();
    }

    pub fn take_due(&self) -> Vec<(Key, Arc<SyncedType>)> {
        let mut objects = self.objects.lock();
        let due = objects.iter_mut().filter_map(|(key, noted)| {
            std::mem::take(&mut noted.due).then(|| (key.clone(), noted.synced.clone()))
        });
        due.collect()
    }

    /// Stores what the router has found, unless there has been news since. Without a finding, the object is forgotten.
    pub fn settle(&self, key: &Key, found: Option<(Version, Problem)>) {
        let mut objects = self.objects.lock();
        match (objects.get_mut(key).filter(|noted| !noted.due), found) {
            (Some(noted), Some((version, problem))) => {
                (noted.version, noted.problem) = (version, Some(problem));
            }
            (Some(_), None) => _ = objects.remove(key),
            (None, _) => {}
        }
    }

    pub fn clear(&self) {
        self.objects.lock().clear();
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for (key, noted) in &*self.objects.lock() {
            noted.problem.iter().for_each(|problem| counts.count(key, &Verdict::Trouble(problem.clone())));
        }
        counts
    }
}
