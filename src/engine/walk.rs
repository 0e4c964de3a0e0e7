//! Listing one end of a lane, across its namespaces.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bindery_api::status::Flow;

use super::{Lane, Pass, pass::End};
use crate::cluster::{Error, Feed, Listing, Object, Problem, Session, discovery};

/// Lists in turn. It is complete if `next` has returned `None` and there is no `failure`.
pub struct Walk {
    pending: VecDeque<Leg>,
    /// What to list instead, if the list across namespaces is forbidden.
    narrow: Vec<Leg>,
    current: Option<(Feed, Listing)>,
    /// Reads CRDs in the cluster that is walked.
    crd_reader: Session,
    /// Where each list that has started can be watched from.
    pub cursors: Vec<(Feed, String)>,
    pub failure: Option<Problem>,
    /// The namespaces that could not be listed. The empty name stands for all.
    failed: BTreeSet<String>,
    /// Whether one of those may have copies.
    pub(super) missed_copies: bool,
}

struct Leg {
    session: Session,
    feed: Feed,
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

impl Walk {
    /// One list, with no alternative.
    pub fn single(session: &Session, feed: Feed) -> Self {
        Self::new(session, vec![Leg { session: session.clone(), feed, need: Need::Wanted }], Vec::new())
    }

    pub(super) fn of(pass: &Pass, lane: &Lane, end: End) -> Result<Self, Problem> {
        let (config, in_consumer) = (&pass.config, end.is_in_consumer(lane.flow()));
        let feeds = |namespace: &str| -> Vec<Feed> {
            let feed = Feed { metadata_only: !pass.has_provider(), ..Feed::new(&lane.kind, namespace) };
            match end {
                End::Copy => vec![feed.owned_by(&config.label)],
                End::Source if lane.names.is_empty() => vec![feed],
                End::Source => lane.names.iter().map(|name| feed.clone().named(name)).collect(),
            }
        };
        let mut places = BTreeMap::new();
        let everywhere = BTreeSet::from([String::new()]);
        let by_namespace = lane.kind.namespaced && !lane.namespaces.contains("");
        for near in if by_namespace { &lane.namespaces } else { &everywhere } {
            let former = !lane.admits(near);
            // Only a bound object has marks to lose.
            if lane.retiring && end == End::Source && lane.flow() != Flow::Bound {
                continue;
            }
            let namespace = if in_consumer { near.clone() } else { lane.provider_namespace(config, near) };
            // Finding our own copies where the account may no longer look is teardown.
            let session = if in_consumer && former && end == End::Copy {
                &config.home
            } else {
                pass.session(lane, end, near)?
            };
            let need = match end {
                End::Source if former && !lane.retiring => Need::Optional,
                End::Copy if pass.link.may_have_written(&lane.id, near) => Need::Written,
                End::Copy if former || lane.retiring => Need::Optional,
                End::Source | End::Copy => Need::Wanted,
            };
            // Several namespaces may map to one.
            let (_, most) = places.entry(namespace).or_insert((session, need));
            *most = need.max(*most);
        }
        let legs = |namespace: &str, session: &Session, need| -> Vec<_> {
            feeds(namespace).into_iter().map(|feed| Leg { session: session.clone(), feed, need }).collect()
        };
        let narrow =
            places.iter().flat_map(|(namespace, (session, need))| legs(namespace, session, *need)).collect();
        let session = pass.session(lane, end, "")?;
        let reader = if in_consumer { &config.home } else { session };
        if lane.wide && places.len() > 1 {
            return Ok(Self::new(reader, legs("", session, Need::Written), narrow));
        }
        Ok(Self::new(reader, narrow, Vec::new()))
    }

    fn new(crd_reader: &Session, legs: Vec<Leg>, narrow: Vec<Leg>) -> Self {
        let (current, cursors, failure, failed, missed_copies) = Default::default();
        Self {
            pending: legs.into(),
            narrow,
            current,
            crd_reader: crd_reader.clone(),
            cursors,
            failure,
            failed,
            missed_copies,
        }
    }

    pub(super) fn missed(&self, namespace: &str) -> bool {
        self.failed.contains(namespace) || self.failed.contains("")
    }

    pub async fn next(&mut self) -> Option<Object> {
        loop {
            if let Some((feed, mut listing)) = self.current.take() {
                match listing.next().await {
                    Ok(Some(object)) => {
                        self.current = Some((feed, listing));
                        return Some(object);
                    }
                    Ok(None) => {}
                    Err(error) => self.fail(&feed, Need::Written, error),
                }
            }
            let Leg { session, feed, need } = self.pending.pop_front()?;
            match session.list(&feed).await {
                Ok(listing) => {
                    self.cursors.push((feed.clone(), listing.cursor.clone()));
                    self.current = Some((feed, listing));
                }
                Err(error) if error.is_forbidden() && !self.narrow.is_empty() => {
                    self.pending = std::mem::take(&mut self.narrow).into();
                }
                Err(error) if error.is_forbidden() && need == Need::Optional => {}
                Err(error) if discovery::went_with_crd(&self.crd_reader, &feed.kind, &error).await => {
                    self.pending.clear();
                }
                Err(error) => self.fail(&feed, need, error),
            }
        }
    }

    fn fail(&mut self, feed: &Feed, need: Need, error: Error) {
        self.missed_copies |= need == Need::Written;
        // Rights differ from one namespace to the next. A server in trouble is left alone.
        if error.is_forbidden() {
            self.failed.insert(feed.namespace.clone());
        } else {
            self.failed.insert(String::new());
            self.pending.clear();
        }
        self.failure.get_or_insert_with(|| error.into());
    }
}
