//! Looking up one API group at a time. Nothing here is kept.

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResourceList},
};

use super::{error::Error, session::Session};
use crate::object::{Kind, Place, group_path, may_be_custom};

/// A kind that a server serves.
#[derive(Clone)]
pub struct Served {
    pub kind: Kind,
    pub has_status: bool,
    pub short_names: Vec<String>,
    /// Its objects can be listed and deleted.
    pub is_stored: bool,
}

/// The kinds of one group and version. None if it is not served, which proves nothing about objects.
pub async fn kinds(session: &Session, group: &str, version: &str) -> Result<Vec<Served>, Error> {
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
        short_names: resource.short_names.clone().unwrap_or_default(),
        is_stored: ["list", "delete"].iter().all(|needed| resource.verbs.iter().any(|verb| verb == needed)),
    });
    Ok(served.collect())
}

/// Every group and version that is served, each group's in the server's order of preference.
pub async fn group_versions(session: &Session) -> Result<Vec<(String, String)>, Error> {
    let groups = session.get_path::<APIGroupList>("/apis").await?.groups;
    let versions = groups.into_iter().flat_map(|APIGroup { name, versions, .. }| {
        versions.into_iter().map(move |version| (name.clone(), version.version))
    });
    Ok(std::iter::once((String::new(), "v1".to_owned())).chain(versions).collect())
}

/// The first kind of a group that `wanted` accepts, in the server's order of preference.
pub async fn find(
    session: &Session,
    group: &str,
    wanted: impl Fn(&Kind) -> bool,
) -> Result<Option<Served>, Error> {
    let versions = if group.is_empty() {
        vec!["v1".to_owned()]
    } else {
        match session.get_path::<APIGroup>(&group_path(group, "")).await {
            Err(error) if error.code() == Some(404) => Vec::new(),
            found => found?.versions.into_iter().take(16).map(|version| version.version).collect(),
        }
    };
    for version in versions {
        if let Some(served) =
            kinds(session, group, &version).await?.into_iter().find(|served| wanted(&served.kind))
        {
            return Ok(Some(served));
        }
    }
    Ok(None)
}

/// The kind that is served as `<plural>.<group>`.
pub async fn resource(session: &Session, name: &str) -> Result<Option<Kind>, Error> {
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
    matches!(session.get_meta(&Kind::of::<CustomResourceDefinition>(), &crd).await, Ok(None))
}

pub fn is_established(crd: &CustomResourceDefinition) -> bool {
    let mut conditions = crd.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Established" && condition.status == "True")
}
