//! Looking up one API group at a time. Nothing here is kept.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResourceList};

use super::{
    error::{Error, Reply},
    session::Session,
};
use crate::object::{Crd, Kind, Place, group_path, may_be_custom};

/// A kind that a server serves.
#[derive(Clone)]
pub struct Served {
    pub kind: Kind,
    pub has_status: bool,
    /// Its singular and its short names.
    pub aliases: Vec<String>,
    /// Its objects can be listed and deleted.
    pub is_stored: bool,
}

/// The kinds of one group and version. None if it is not served, which proves nothing about objects.
pub async fn kinds(session: &Session, group: &str, version: &str) -> Reply<Vec<Served>> {
    let resources = match session.get_path::<APIResourceList>(&group_path(group, version)).await {
        Err(error) if error.code() == Some(404) => return Ok(Vec::new()),
        list => list?.resources,
    };
    let served = resources.iter().filter(|resource| !resource.name.contains('/')).map(|resource| Served {
        kind: Kind {
            group: group.into(),
            version: version.into(),
            name: resource.kind.clone(),
            plural: resource.name.clone(),
            namespaced: resource.namespaced,
        },
        has_status: resources.iter().any(|other| other.name.strip_suffix("/status") == Some(&resource.name)),
        aliases: resource.short_names.iter().flatten().chain([&resource.singular_name]).cloned().collect(),
        is_stored: ["list", "delete"].iter().all(|needed| resource.verbs.iter().any(|verb| verb == needed)),
    });
    Ok(served.collect())
}

/// Every kind of the groups that `wanted` accepts, in its preferred version; and the lookups that failed.
pub async fn all(session: &Session, wanted: impl Fn(&str) -> bool) -> Reply<(Vec<Served>, Vec<Error>)> {
    let groups = session.get_path::<APIGroupList>("/apis").await?.groups;
    let versions =
        groups.iter().flat_map(|group| group.versions.iter().map(|it| (&*group.name, &*it.version)));
    let versions = std::iter::once(("", "v1")).chain(versions).filter(|(group, _)| wanted(group));
    let lookups: Vec<_> = versions.map(|(group, version)| kinds(session, group, version)).collect();
    let (mut found, mut errors) = (BTreeMap::new(), Vec::new());
    for kinds in stream::iter(lookups).buffered(16).collect::<Vec<_>>().await {
        for served in kinds.map_err(|error| errors.push(error)).unwrap_or_default() {
            found.entry(served.kind.resource()).or_insert(served);
        }
    }
    Ok((found.into_values().collect(), errors))
}

/// The first kind of a group that `wanted` accepts, in the server's order of preference.
pub async fn find(session: &Session, group: &str, wanted: impl Fn(&Kind) -> bool) -> Reply<Option<Served>> {
    let versions = if group.is_empty() {
        vec!["v1".to_owned()]
    } else {
        match session.get_path::<APIGroup>(&group_path(group, "")).await {
            Err(error) if error.code() == Some(404) => Vec::new(),
            found => found?.versions.into_iter().take(16).map(|version| version.version).collect(),
        }
    };
    for version in versions {
        let found = kinds(session, group, &version).await?.into_iter().find(|served| wanted(&served.kind));
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

/// The kind that is served as `<plural>.<group>`.
pub async fn resource(session: &Session, name: &str) -> Reply<Option<Kind>> {
    let Some((plural, group)) = name.split_once('.') else { return Ok(None) };
    Ok(find(session, group, |kind| kind.plural == plural).await?.map(|served| served.kind))
}

/// Whether a 404 for objects of `kind` means that they are gone with their CRD.
///
/// A version that is no longer served answers the same 404, and so does a gateway that has lost its cluster.
pub async fn went_with_crd(session: &Session, kind: &Kind, error: &Error) -> bool {
    if error.code() != Some(404) || !may_be_custom(&kind.group) {
        return false;
    }
    let crd = Place::global(kind.resource());
    matches!(session.get_meta(&Kind::of::<Crd>(), &crd).await, Ok(None))
}

/// The reply to a read, with nothing in it if the objects are gone with their CRD.
pub async fn unless_gone<T: Default>(session: &Session, kind: &Kind, reply: Reply<T>) -> Reply<T> {
    match reply {
        Err(error) if went_with_crd(session, kind, &error).await => Ok(T::default()),
        reply => reply,
    }
}

pub fn is_established(crd: &Crd) -> bool {
    let mut conditions = crd.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Established" && condition.status == "True")
}
