//! Paged lists and bounded watches.

use std::{io, time::Duration};

use bindery_api::markers;
use futures::{Stream, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
    task::AbortOnDropHandle,
};
use url::form_urlencoded::Serializer;

use super::{
    error::{Cause, Error, Reply},
    session::{Call, JSON, LARGEST_REPLY, METADATA, Session},
};
use crate::object::{Kind, Meta, Object, Place};

pub(super) const PAGE: usize = 500;
/// So many objects of the largest size fit in one reply.
const SMALL_PAGE: usize = 10;
/// A server can hand out continue tokens for ever.
const MOST_PAGES: usize = 4000;
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A set of objects that can be listed and watched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ListQuery {
    pub kind: Kind,
    /// Empty for all namespaces.
    pub namespace: String,
    pub labels: String,
    pub fields: String,
    pub metadata_only: bool,
}

impl ListQuery {
    pub fn new(kind: &Kind, namespace: &str) -> Self {
        let (labels, fields) = Default::default();
        Self { kind: kind.clone(), namespace: namespace.into(), labels, fields, metadata_only: false }
    }

    /// The objects of a Rust type, such as `ListQuery::of::<Secret>("")`.
    pub fn of<K: kube::Resource<DynamicType = (), Scope: 'static>>(namespace: &str) -> Self {
        Self::new(&Kind::of::<K>(), namespace)
    }

    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: selector.into(), ..self }
    }

    /// The copies that carry this owner label.
    pub fn owned_by(self, label: &str) -> Self {
        self.labelled(format!("{}={label}", markers::OWNER))
    }

    /// RBAC that is limited to `resourceNames` allows this.
    pub fn named(self, name: &str) -> Self {
        Self { fields: format!("metadata.name={name}"), ..self }
    }

    pub fn metadata(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub fn includes(&self, place: &Place) -> bool {
        (self.namespace.is_empty() || self.namespace == place.namespace)
            && self.name().is_none_or(|name| name == place.name)
    }

    pub fn name(&self) -> Option<&str> {
        self.fields.strip_prefix("metadata.name=")
    }

    fn params(&self, more: &[(&str, &str)]) -> String {
        let selectors = [("labelSelector", self.labels.as_str()), ("fieldSelector", self.fields.as_str())];
        let pairs = selectors.iter().chain(more).filter(|(_, value)| !value.is_empty());
        format!("?{}", Serializer::new(String::new()).extend_pairs(pairs).finish())
    }
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMeta,
    /// Parsed one by one, as they are taken: a page of parsed objects is ten times as large.
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    #[serde(default, rename = "continue")]
    next: String,
}

/// A list under way. It is complete only once `next` has returned `Ok(None)`.
pub struct Listing {
    pager: Pager,
    items: std::vec::IntoIter<Box<RawValue>>,
    /// The next page is fetched while this one is worked on.
    ahead: Option<AbortOnDropHandle<Reply<(Pager, Page)>>>,
    /// A watch from here misses nothing.
    pub cursor: String,
}

impl Listing {
    pub async fn next<T: DeserializeOwned>(&mut self) -> Reply<Option<T>> {
        loop {
            if self.ahead.is_none() && !self.pager.next.is_empty() {
                self.ahead = Some(AbortOnDropHandle::new(tokio::spawn(self.pager.clone().turn())));
            }
            if let Some(item) = self.items.next() {
                let parsed = serde_json::from_str(item.get());
                return parsed.map(Some).map_err(|_| self.pager.failed(Cause::Unreadable));
            }
            let Some(ahead) = self.ahead.take() else { return Ok(None) };
            let (pager, page) = ahead.await.map_err(|_| self.pager.failed(Cause::Unreadable))??;
            (self.pager, self.items) = (pager, page.items.unwrap_or_default().into_iter());
        }
    }
}

/// A position in a list.
#[derive(Clone)]
struct Pager {
    session: Session,
    query: ListQuery,
    next: String,
    limit: usize,
    pages: usize,
}

impl Pager {
    fn failed(&self, cause: Cause) -> Error {
        Call::new("list", &self.query.kind, &Place::new(&self.query.namespace, ""), "").failed(cause)
    }

    async fn turn(mut self) -> Reply<(Self, Page)> {
        let place = Place::new(&self.query.namespace, "");
        let mut resumed = false;
        while self.pages < MOST_PAGES {
            self.pages += 1;
            let params = self.query.params(&[("limit", &self.limit.to_string()), ("continue", &self.next)]);
            let accept = if self.query.metadata_only { METADATA_LIST } else { JSON };
            let call = Call { accept, ..Call::new("list", &self.query.kind, &place, &params) };
            match self.session.call::<Page>(&call).await {
                Ok(page) => {
                    self.next.clone_from(&page.metadata.next);
                    return Ok((self, page));
                }
                Err(Error { cause: Cause::TooLarge, .. }) if self.limit > SMALL_PAGE => {
                    self.limit = SMALL_PAGE;
                }
                Err(error) => {
                    // An expired token comes with one that goes on from the same key.
                    let fresh = error.status().and_then(|status| status.metadata.as_ref()?.continue_.clone());
                    let may_resume = error.is_expired() && !resumed;
                    self.next = fresh.filter(|token| may_resume && !token.is_empty()).ok_or(error)?;
                    resumed = true;
                }
            }
        }
        Err(self.failed(Cause::TooLarge))
    }
}

/// One event of a watch.
pub enum Change {
    Present(Object),
    /// Deleted, or no longer selected.
    Left(Object),
    /// Nothing has happened up to this cursor.
    Bookmark(String),
}

impl Change {
    pub fn cursor(&self) -> &str {
        match self {
            Self::Present(object) | Self::Left(object) => &object.metadata.resource_version,
            Self::Bookmark(cursor) => cursor,
        }
    }

    fn parse(line: &str) -> Result<Self, Cause> {
        #[derive(Deserialize)]
        struct Event<'a, T> {
            r#type: &'a str,
            object: T,
        }
        match serde_json::from_str::<Event<'_, Object>>(line) {
            Ok(Event { r#type: "ADDED" | "MODIFIED", object }) => Ok(Self::Present(object)),
            Ok(Event { r#type: "DELETED", object }) => Ok(Self::Left(object)),
            Ok(Event { r#type: "BOOKMARK", object }) => Ok(Self::Bookmark(object.metadata.resource_version)),
            _ => match serde_json::from_str(line) {
                Ok(Event { r#type: "ERROR", object }) => Err(Cause::Status(object)),
                _ => Err(Cause::Unreadable),
            },
        }
    }
}

impl Session {
    /// Starts a consistent list, and reads its first page.
    pub async fn list(&self, query: &ListQuery) -> Reply<Listing> {
        self.list_by(query.clone(), PAGE).await
    }

    /// A whole list at once, for sets that are known to be small.
    pub async fn list_all<T: DeserializeOwned>(&self, query: &ListQuery) -> Reply<Vec<T>> {
        let mut listing = self.list(query).await?;
        let mut all = Vec::new();
        while let Some(item) = listing.next().await? {
            all.push(item);
        }
        Ok(all)
    }

    /// The metadata of the objects that `wanted` accepts, as [`Meta::slim`] leaves it.
    pub async fn find(&self, query: &ListQuery, mut wanted: impl FnMut(&Meta) -> bool) -> Reply<Vec<Meta>> {
        let (mut listing, mut found) = (self.list(&query.clone().metadata()).await?, Vec::new());
        while let Some(Object { metadata, .. }) = listing.next().await? {
            found.extend(wanted(&metadata).then(|| metadata.slim()));
        }
        Ok(found)
    }

    /// Whether `query` has any object, and a cursor for now, at the price of one object.
    pub async fn peek(&self, query: &ListQuery) -> Reply<(bool, String)> {
        let listing = self.list_by(query.clone().metadata(), 1).await?;
        Ok((listing.items.len() > 0 || !listing.pager.next.is_empty(), listing.cursor))
    }

    /// Whether the server is at an earlier resourceVersion than it once gave us, as after a restore of its etcd.
    /// It would let a watch from there stay silent.
    pub async fn has_rewound(&self, query: &ListQuery, cursor: &str) -> bool {
        // Without a selector, the server stops at the first object.
        let now =
            self.peek(&query.clone().labelled("")).await.ok().and_then(|(_, now)| now.parse::<u128>().ok());
        now.is_some() && now < cursor.parse().ok()
    }

    pub(super) async fn list_by(&self, query: ListQuery, limit: usize) -> Reply<Listing> {
        let (pager, page) =
            Pager { session: self.clone(), query, next: String::new(), limit, pages: 0 }.turn().await?;
        let items = page.items.unwrap_or_default().into_iter();
        Ok(Listing { pager, items, ahead: None, cursor: page.metadata.resource_version })
    }

    /// Changes since `cursor`. The server ends the stream after `window`; a caller does not rely on that.
    pub(super) async fn watch(
        &self,
        query: &ListQuery,
        cursor: &str,
        window: Duration,
    ) -> Reply<impl Stream<Item = Reply<Change>> + Unpin + use<>> {
        let params = query.params(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", cursor),
            ("timeoutSeconds", &window.as_secs().max(1).to_string()),
        ]);
        let place = Place::new(&query.namespace, "");
        let accept = if query.metadata_only { METADATA } else { JSON };
        let call = Call { accept, ..Call::new("watch", &query.kind, &place, &params) };
        let (response, _) = self.start(&call).await?;
        let bytes = StreamReader::new(response.into_body().into_data_stream().map_err(io::Error::other));
        // Most watches see nothing, so their buffer starts empty.
        let lines = FramedRead::with_capacity(bytes, LinesCodec::new_with_max_length(LARGEST_REPLY), 0);
        let (failure, token) = (call.failed(Cause::Unreadable), self.token.clone());
        Ok(lines.map(move |line| {
            let line = line.map_err(|error| match error {
                LinesCodecError::MaxLineLengthExceeded => Cause::TooLarge,
                LinesCodecError::Io(error) => Cause::from_transport(&error),
            });
            let change = line.and_then(|line| Change::parse(&line));
            change.map_err(|cause| Error { cause: cause.blot(token.as_deref()), ..failure.clone() })
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_event_is_a_change_an_error_or_unreadable() {
        let object = json!({"metadata": {"resourceVersion": "7"}, "spec": {"size": 1}});
        let expired = json!({"kind": "Status", "code": 410});
        for (type_, object, expected) in [
            ("ADDED", &object, r#"present 7 {"spec":{"size":1}}"#),
            ("MODIFIED", &object, r#"present 7 {"spec":{"size":1}}"#),
            ("DELETED", &object, "left 7"),
            ("BOOKMARK", &object, "bookmark 7"),
            ("ERROR", &expired, "error 410"),
            ("ERROR", &json!({"metadata": {}, "code": 500}), "error 500"),
            ("DELETED", &expired, "unreadable"),
            ("MOVED", &object, "unreadable"),
        ] {
            let line = json!({"type": type_, "object": object}).to_string();
            let seen = match Change::parse(&line) {
                Ok(Change::Present(object)) => {
                    format!("present {} {}", object.metadata.resource_version, json!(object.body))
                }
                Ok(change @ Change::Left(_)) => format!("left {}", change.cursor()),
                Ok(Change::Bookmark(cursor)) => format!("bookmark {cursor}"),
                Err(Cause::Status(status)) => format!("error {}", status.code),
                Err(_) => "unreadable".to_owned(),
            };
            assert_eq!(seen, expected, "{line}");
        }
    }
}
