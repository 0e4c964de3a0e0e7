//! The list of one type's copies, reduced to facts.

use std::collections::HashMap;

use bindery_api::Reason;

use crate::{
    decide::{End, Facts, Key, Observation},
    link::{lister::Lister, pass::Pass, state::Event, synced_type::SyncedType},
    object::{Place, Problem},
};

/// A provider can invent copies without end.
const MOST: usize = 1_000_000;

#[derive(Default)]
pub struct Copies {
    /// Those that differ from what the ledger knows, and that no source has accounted for yet.
    news: HashMap<Place, Box<Facts>>,
    sweep: u64,
    /// Unset if they were not listed.
    lister: Option<Lister>,
}

impl Copies {
    pub async fn list(
        pass: &Pass,
        synced: &SyncedType,
        lister: &mut Lister,
        sweep: u64,
    ) -> Result<Self, Problem> {
        let mut news = HashMap::new();
        while let Some(copy) = lister.next().await {
            let Some(key) = pass.reader.key_of_copy(synced, &copy.metadata) else { continue };
            let facts = pass.reader.facts(synced, &copy, &pass.reader.marker(synced, &key.place));
            if pass.link.entry(&key, |entry| entry.copy.as_ref() == Some(&facts)) == Some(true) {
                pass.link.send(Event::CopyListed { key, sweep });
            } else {
                news.insert(key.place, Box::new(facts));
            }
            if news.len() > MOST {
                return Err(Problem::new(Reason::Unreachable, format!("there are more than {MOST} copies")));
            }
        }
        pass.link.tell(Event::Tick).await;
        Ok(Self { news, sweep, lister: None })
    }

    pub fn found_by(self, lister: Lister) -> Self {
        Self { lister: Some(lister), ..self }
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
        let namespace = if id.is_in_consumer(End::Copy) {
            near.clone()
        } else {
            pass.config.provider_namespace(id, near)
        };
        match (
            self.news.remove(&key.place).map(|facts| *facts).or_else(|| self.confirmed(pass, key)),
            self.failure(),
        ) {
            (_, Some(problem)) if self.missed(&namespace) => Observation::Unknown(problem),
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
