//! The list of one lane's copies, reduced to facts.

use std::collections::HashMap;

use bindery_api::{Reason, status::Flow};

use crate::{
    cluster::{Place, Problem},
    engine::{
        Key, Lane, Pass, Walk,
        facts::{Facts, Observation},
        pass::End,
    },
};

/// A provider can invent copies without end.
const MOST: usize = 1_000_000;

#[derive(Default)]
pub struct Copies {
    /// Those that differ from what the ledger knows, and that no source has accounted for yet.
    news: HashMap<Place, Box<Facts>>,
    began: u64,
    /// Unset if they were not listed.
    pub walk: Option<Walk>,
}

impl Copies {
    pub async fn list(pass: &Pass, lane: &Lane, began: u64) -> Result<Self, Problem> {
        let (mut news, mut walk) = (HashMap::new(), Walk::of(pass, lane, End::Copy)?);
        while let Some(copy) = walk.next().await {
            let Some(key) = lane.key_of_copy(pass, &copy.metadata) else { continue };
            let marker = lane.marker(&pass.config, &pass.provider_id, &key.place);
            let facts = Facts::of(&copy, pass, lane, &marker);
            if !pass.link.ledger.lock().confirm_listed(&key, &facts, began) {
                news.insert(key.place, Box::new(facts));
            }
            if news.len() > MOST {
                return Err(Problem::new(Reason::Unreachable, format!("there are more than {MOST} copies")));
            }
        }
        Ok(Self { news, began, walk: Some(walk) })
    }

    pub fn has(&self, pass: &Pass, key: &Key) -> bool {
        self.walk.is_some()
            && (self.news.contains_key(&key.place)
                || pass.link.ledger.lock().listed(key, self.began).is_some())
    }

    pub fn take(&mut self, pass: &Pass, lane: &Lane, key: &Key) -> Observation {
        let Some(walk) = &self.walk else { return Observation::Unread };
        let namespace = if lane.flow() == Flow::Import {
            key.place.namespace.clone()
        } else {
            lane.provider_namespace(&pass.config, &key.place.namespace)
        };
        let known = || pass.link.ledger.lock().listed(key, self.began).cloned();
        match (self.news.remove(&key.place).map(|facts| *facts).or_else(known), &walk.failure) {
            (_, Some(problem)) if walk.missed(&namespace) => Observation::Unknown(problem.clone()),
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
