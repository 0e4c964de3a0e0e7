//! The list of one type's copies, reduced to facts.

use std::{collections::HashMap, time::Duration};

use crate::{
    cluster::Gate,
    decide::{End, Facts, Key, Observation},
    link::{lister::Lister, pass::Pass, state::Event, synced_type::SyncedType},
    object::{Place, Problem, Result, problem},
};

/// A provider can invent copies without end.
const MOST: usize = 1_000_000;

/// A page is bounded by its count, so one may hold every CRD of a bundle, on each provider of a fleet at once.
/// So they share 8 MiB.
static LARGE_LISTS: Gate = Gate::under_load(8, Duration::from_secs(1), Duration::from_secs(5));

#[derive(Default)]
pub struct Copies {
    /// Those that differ from what the ledger knows, and that no source has accounted for yet.
    news: HashMap<Place, Box<Facts>>,
    sweep: u64,
    /// Unset if they were not listed.
    pub lister: Option<Lister>,
}

impl Copies {
    pub async fn list(pass: &Pass, synced: &SyncedType, sweep: u64) -> Result<Self> {
        LARGE_LISTS.run_sized(synced.mebibytes, Self::read(pass, synced, sweep)).await
    }

    async fn read(pass: &Pass, synced: &SyncedType, sweep: u64) -> Result<Self> {
        let (mut lister, mut news) = (Lister::of(pass, synced, End::Copy), HashMap::new());
        while let Some(copy) = lister.next().await {
            let Some(key) = pass.reader.key_of_copy(synced, &copy.metadata) else { continue };
            let facts = pass.reader.facts(synced, &copy, &pass.reader.marker(synced, &key.place));
            if pass.link.entry(&key, |entry| entry.copy.as_ref() == Some(&facts)) == Some(true) {
                pass.link.send(Event::CopyListed(key, sweep));
            } else {
                news.insert(key.place, Box::new(facts));
            }
            if news.len() > MOST {
                return Err(problem!(Unreachable, "there are more than {MOST} copies"));
            }
        }
        pass.link.tell(Event::Tick).await;
        Ok(Self { news, sweep, lister: Some(lister) })
    }

    pub fn missed(&self, namespace: &str) -> bool {
        self.lister.as_ref().is_some_and(|lister| lister.missed(namespace))
    }

    pub fn failure(&self) -> Option<Problem> {
        self.lister.as_ref()?.failure.clone()
    }

    fn confirmed(&self, pass: &Pass, key: &Key) -> Option<Facts> {
        pass.link.read(|state| state.ledger.listed(key, self.sweep).cloned())
    }

    pub fn has(&self, pass: &Pass, key: &Key) -> bool {
        self.lister.is_some() && (self.news.contains_key(&key.place) || self.confirmed(pass, key).is_some())
    }

    pub fn take(&mut self, pass: &Pass, key: &Key) -> Observation {
        if self.lister.is_none() {
            return Observation::Unread;
        }
        let (id, near) = (&key.type_id, &key.place.namespace);
        let far = (!id.is_in_consumer(End::Copy)).then(|| pass.config.provider_namespace(id, near));
        let facts = self.news.remove(&key.place).map(|facts| *facts).or_else(|| self.confirmed(pass, key));
        match (facts, self.failure()) {
            (_, Some(problem)) if self.missed(far.as_ref().unwrap_or(near)) => Observation::Unknown(problem),
            (Some(facts), _) => Observation::Present(facts),
            // The list shows only what is ours, and the copy may have been created since.
            (None, _) => Observation::Presumed,
        }
    }

    /// The copies that no source has taken. The ledger has the others among its unvisited keys.
    pub fn unaccounted(self) -> impl Iterator<Item = Place> {
        self.news.into_keys()
    }
}
