//! Listing one end of a lane, across its namespaces.

use std::collections::{BTreeSet, VecDeque};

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
    pub(super) forbidden: Vec<String>,
}

struct Leg {
    session: Session,
    feed: Feed,
    /// Nothing new is taken from here, so having lost the right to list it is no failure.
    optional: bool,
}

impl Walk {
    /// One list, with no alternative.
    pub fn single(session: &Session, feed: Feed) -> Self {
        Self::new(session, vec![Leg { session: session.clone(), feed, optional: false }], Vec::new())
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
        let mut narrow = Vec::new();
        let mut seen = BTreeSet::new();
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
            if seen.insert(namespace.clone()) {
                let optional = match end {
                    End::Source => former && !lane.retiring,
                    End::Copy => (former || lane.retiring) && pass.link.was_refused(lane, &namespace),
                };
                if optional && end == End::Copy {
                    tracing::warn!(
                        "any {} in {namespace:?} are left behind, unless they can be listed by now",
                        lane.id.resource
                    );
                }
                narrow.extend(feeds(&namespace).into_iter().map(|feed| Leg {
                    session: session.clone(),
                    feed,
                    optional,
                }));
            }
        }
        let session = pass.session(lane, end, "")?;
        let reader = if in_consumer { &config.home } else { session };
        if lane.wide && seen.len() > 1 {
            let wide =
                feeds("").into_iter().map(|feed| Leg { session: session.clone(), feed, optional: false });
            return Ok(Self::new(reader, wide.collect(), narrow));
        }
        Ok(Self::new(reader, narrow, Vec::new()))
    }

    fn new(crd_reader: &Session, legs: Vec<Leg>, narrow: Vec<Leg>) -> Self {
        let (current, cursors, failure, failed, forbidden) = Default::default();
        Self {
            pending: legs.into(),
            narrow,
            current,
            crd_reader: crd_reader.clone(),
            cursors,
            failure,
            failed,
            forbidden,
        }
    }

    pub(super) fn feeds(&self) -> Vec<Feed> {
        self.pending.iter().map(|leg| leg.feed.clone()).collect()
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
                    Err(error) => self.fail(&feed, error),
                }
            }
            let Leg { session, feed, optional } = self.pending.pop_front()?;
            match session.list(&feed).await {
                Ok(listing) => {
                    self.cursors.push((feed.clone(), listing.cursor.clone()));
                    self.current = Some((feed, listing));
                }
                Err(error) if error.is_forbidden() && !self.narrow.is_empty() => {
                    self.pending = std::mem::take(&mut self.narrow).into();
                }
                Err(error) if error.is_forbidden() && optional => {}
                Err(error) if discovery::went_with_crd(&self.crd_reader, &feed.kind, &error).await => {
                    self.pending.clear();
                }
                Err(error) => self.fail(&feed, error),
            }
        }
    }

    fn fail(&mut self, feed: &Feed, error: Error) {
        // Rights differ from one namespace to the next. A server in trouble is left alone.
        if error.is_forbidden() {
            self.failed.insert(feed.namespace.clone());
            self.forbidden.push(feed.namespace.clone());
        } else {
            self.failed.insert(String::new());
            self.pending.clear();
        }
        self.failure.get_or_insert_with(|| error.into());
    }
}
