//! The Events of an object, and its mirrored children with theirs. These are in the consumer, so they need no right to a provider.

use anyhow::Result;
use bindery_api::markers::{OWNED_BY, OWNER};
use k8s_openapi::{api::core::v1::Event, apimachinery::pkg::apis::meta::v1::Time};
use serde::Serialize;

use crate::{
    cli::output::{self, Tree},
    cluster::{ListQuery, Session},
    decide::{Health, HealthChecks, health_of},
    object::{Kind, Meta, Object},
};

const MOST_EVENTS: usize = 10;

/// A provider writes the owners, and may make them go round.
const DEEPEST: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Happening {
    pub last_seen: Option<Time>,
    #[serde(rename = "type")]
    pub type_: String,
    pub reason: String,
    pub message: String,
}

#[derive(Serialize)]
pub struct Child {
    kind: String,
    name: String,
    health: String,
    events: Vec<Happening>,
    children: Vec<Child>,
}

impl Happening {
    pub fn line(&self) -> String {
        let when = self.last_seen.as_ref().map_or_else(|| "undated".to_owned(), |time| output::ago(time.0));
        format!("{when}  {} {}: {}", self.type_, self.reason, self.message)
    }
}

impl Child {
    pub fn tree(&self) -> Tree {
        let events = self.events.iter().map(|event| Tree::leaf(event.line()));
        Tree::new(
            format!("{} {}: {}", self.kind, self.name, self.health),
            events.chain(self.children.iter().map(Self::tree)),
        )
    }
}

pub fn describe(health: Health) -> String {
    match health {
        Health::Ready => "Ready".to_owned(),
        Health::Progressing(why) => format!("Progressing: {why}"),
        Health::Failed(why) => format!("Failed: {why}"),
    }
}

/// The children of an object among the mirrors of these kinds. What may not be read is left out.
pub async fn children(home: &Session, kinds: &[Kind], kind: &Kind, object: &Meta) -> Vec<Child> {
    let mut mirrors = Vec::new();
    for kind in kinds {
        let listed = home.list_all::<Object>(&ListQuery::new(kind, &object.namespace).labelled(OWNER)).await;
        mirrors.extend(listed.into_iter().flatten().map(|mirror| (kind, mirror)));
    }
    below(home, &mut mirrors, &format!("{}/{}", kind.name, object.name), DEEPEST).await
}

async fn below(home: &Session, mirrors: &mut Vec<(&Kind, Object)>, owner: &str, depth: usize) -> Vec<Child> {
    let own: Vec<_> = mirrors
        .extract_if(.., |(_, it)| depth > 0 && it.metadata.annotation(OWNED_BY) == Some(owner))
        .collect();
    let mut children = Vec::new();
    for (kind, mirror) in own {
        let name = mirror.metadata.name.clone();
        children.push(Child {
            health: describe(health_of(kind, &mirror, false, &HealthChecks::new(&[]))),
            events: events(home, &mirror.metadata).await.unwrap_or_default(),
            children: Box::pin(below(home, mirrors, &format!("{}/{name}", kind.name), depth - 1)).await,
            kind: kind.name.clone(),
            name,
        });
    }
    children
}

/// The latest Events, oldest first. Those of a cluster-scoped object are kept in `default`.
pub async fn events(session: &Session, object: &Meta) -> Result<Vec<Happening>> {
    let namespace = if object.namespace.is_empty() { "default" } else { object.namespace.as_str() };
    let query = ListQuery {
        fields: format!("involvedObject.uid={}", object.uid),
        ..ListQuery::of::<Event>(namespace)
    };
    let (mut listing, mut latest) = (session.list(&query).await?, Vec::<Happening>::new());
    while let Some(event) = listing.next::<Event>().await? {
        let precise = event.series.and_then(|series| series.last_observed_time).or(event.event_time);
        let precise = precise.map(|time| Time(time.0));
        let new = Happening {
            last_seen: precise.or(event.last_timestamp).or(event.metadata.creation_timestamp),
            type_: event.type_.unwrap_or_default(),
            reason: event.reason.unwrap_or_default(),
            message: event.message.unwrap_or_default(),
        };
        // Several controllers may say the same.
        match latest.iter_mut().find(|old| (&old.reason, &old.message) == (&new.reason, &new.message)) {
            Some(old) => old.last_seen = old.last_seen.take().max(new.last_seen),
            None => latest.push(new),
        }
        latest.sort_by_key(|event| event.last_seen.as_ref().map(|time| time.0));
        if latest.len() > MOST_EVENTS {
            latest.remove(0);
        }
    }
    Ok(latest)
}
