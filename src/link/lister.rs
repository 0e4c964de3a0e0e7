//! Listing one end of a type, across its namespaces.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{config::Config, pass::Pass, synced_type::SyncedType};
use crate::{
    cluster::{Error, ListQuery, Listing, Session, discovery},
    decide::{End, Sources},
    object::{Object, Problem},
};

/// Lists in turn. It is complete if `next` has returned `None` and there is no `failure`.
pub struct Lister {
    pending: VecDeque<Leg>,
    /// What to list instead, if the list across namespaces is forbidden.
    narrow: Vec<Leg>,
    current: Option<(ListQuery, Listing)>,
    /// Reads CRDs in the cluster that is listed.
    crd_reader: Session,
    /// Where each list that has started can be watched from.
    pub cursors: Vec<(ListQuery, String)>,
    pub failure: Option<Problem>,
    /// The namespaces that could not be listed. The empty name stands for all.
    failed: BTreeSet<String>,
    /// Whether one of those may have copies.
    pub(super) missed_copies: bool,
}

struct Leg {
    session: Session,
    query: ListQuery,
    need: Need,
}

/// What it means if a list is forbidden.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// Nothing: nothing is wanted from there, and no copy can be there.
    Optional,
    /// It is a failure.
    Wanted,
    /// It is a failure that may hide copies.
    Written,
}

impl Lister {
    /// One list, with no alternative.
    pub fn single(session: &Session, query: ListQuery) -> Self {
        Self::new(session, vec![Leg { session: session.clone(), query, need: Need::Wanted }], Vec::new())
    }

    pub(super) fn of(pass: &Pass, synced: &SyncedType, end: End) -> Self {
        Self::across(&pass.config, synced, end, Some(pass))
    }

    /// The sources of a type that has them in the consumer. If rights limit the scope, a refusal is no failure.
    pub fn of_sources(config: &Config, synced: &SyncedType, rights_limit_scope: bool) -> Self {
        let mut lister = Self::across(config, synced, End::Source, None);
        for leg in lister.pending.iter_mut().chain(&mut lister.narrow).filter(|_| rights_limit_scope) {
            leg.need = Need::Optional;
        }
        lister
    }

    fn across(config: &Config, synced: &SyncedType, end: End, pass: Option<&Pass>) -> Self {
        let allowed = pass.map(|pass| pass.link.provider().allowed.clone()).unwrap_or_default();
        let provider = pass.map(|pass| &pass.provider).filter(|_| !synced.id.is_in_consumer(end));
        let legs = |namespace: &str, session: &Session, need| -> Vec<_> {
            let query = ListQuery::new(&synced.kind, namespace);
            let queries = match end {
                End::Copy => vec![query.owned_by(&config.label)],
                End::Source if synced.names.is_empty() => {
                    vec![ListQuery { metadata_only: synced.sparse, ..query }]
                }
                End::Source => synced.names.iter().map(|name| query.clone().named(name)).collect(),
            };
            queries.into_iter().map(|query| Leg { session: session.clone(), query, need }).collect()
        };
        // Of the sources of a type that is on its way out, only placed ones have marks to lose.
        let unneeded = synced.id.sources == Sources::Rendered || synced.retiring && !synced.id.placed;
        let (mut places, everywhere) = (BTreeMap::new(), BTreeSet::from([String::new()]));
        let by_namespace = synced.kind.namespaced && !synced.namespaces.contains("");
        let namespaces = if by_namespace { &synced.namespaces } else { &everywhere };
        for near in namespaces.iter().filter(|_| end == End::Copy || !unneeded) {
            let former = !synced.admits(near);
            let (namespace, session) = match provider {
                Some(provider) => (config.provider_namespace(&synced.id, near), provider),
                // Finding our own copies where the account may no longer look is teardown.
                None if former && end == End::Copy => (near.clone(), &config.home),
                None => (near.clone(), config.consumer(near)),
            };
            let need = match end {
                End::Source if former && !synced.retiring => Need::Optional,
                End::Copy if allowed.contains(&synced.id, near) => Need::Written,
                End::Copy if former || synced.retiring => Need::Optional,
                End::Source | End::Copy => Need::Wanted,
            };
            // Several namespaces may map to one.
            let (_, most) = places.entry(namespace).or_insert((session, need));
            *most = need.max(*most);
        }
        let narrow =
            places.iter().flat_map(|(namespace, (session, need))| legs(namespace, session, *need)).collect();
        let reader = provider.unwrap_or(&config.home);
        if synced.wide && places.len() > 1 {
            let session = provider.unwrap_or(config.consumer(""));
            return Self::new(reader, legs("", session, Need::Written), narrow);
        }
        Self::new(reader, narrow, Vec::new())
    }

    fn new(crd_reader: &Session, legs: Vec<Leg>, narrow: Vec<Leg>) -> Self {
        let (current, cursors, failure, failed, missed_copies) = Default::default();
        let (pending, crd_reader) = (legs.into(), crd_reader.clone());
        Self { pending, narrow, current, crd_reader, cursors, failure, failed, missed_copies }
    }

    pub(super) fn missed(&self, namespace: &str) -> bool {
        self.failed.contains(namespace) || self.failed.contains("")
    }

    pub async fn next(&mut self) -> Option<Object> {
        loop {
            if let Some((query, mut listing)) = self.current.take() {
                match listing.next().await {
                    Ok(Some(object)) => {
                        self.current = Some((query, listing));
                        return Some(object);
                    }
                    Ok(None) => {}
                    Err(error) => self.fail(&query, Need::Written, error),
                }
            }
            let Leg { session, query, need } = self.pending.pop_front()?;
            match session.list(&query).await {
                Ok(listing) => {
                    self.cursors.push((query.clone(), listing.cursor.clone()));
                    self.current = Some((query, listing));
                }
                Err(error) if error.is_forbidden() && !self.narrow.is_empty() => {
                    self.pending = std::mem::take(&mut self.narrow).into();
                }
                Err(error) if error.is_forbidden() && need == Need::Optional => {}
                Err(error) if discovery::went_with_crd(&self.crd_reader, &query.kind, &error).await => {
                    self.pending.clear();
                }
                Err(error) => self.fail(&query, need, error),
            }
        }
    }

    fn fail(&mut self, query: &ListQuery, need: Need, error: Error) {
        self.missed_copies |= need == Need::Written;
        // Rights differ from one namespace to the next. A server in trouble is left alone.
        if error.is_forbidden() {
            self.failed.insert(query.namespace.clone());
        } else {
            self.failed.insert(String::new());
            self.pending.clear();
        }
        self.failure.get_or_insert_with(|| error.into());
    }
}
