//! Turning what a user calls a type into a kind, as kubectl does.

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResource, APIResourceList};

use crate::cluster::{
    Session,
    discovery::{self, Served},
};

const AT_ONCE: usize = 16;

/// `type_` is a plural, singular, kind or short name in lower case. Its group may follow after a dot.
pub async fn custom_resource(session: &Session, type_: &str) -> Result<Served> {
    let (name, wanted) = type_.split_once('.').map_or((type_, None), |(name, group)| (name, Some(group)));
    let mut groups = session.get_path::<APIGroupList>("/apis").await?.groups;
    groups.retain(|group| {
        crate::object::may_be_custom(&group.name) && wanted.is_none_or(|wanted| wanted == group.name)
    });
    let lookups = stream::iter(&groups).map(|group| look_in(session, group, name)).buffered(AT_ONCE);
    let found: Vec<_> = lookups.collect::<Vec<_>>().await.into_iter().flatten().collect();
    match found.as_slice() {
        [] => bail!("this cluster has no custom resource {type_}; `kubectl get crd` lists them"),
        [(plural, group)] => {
            let served = discovery::find(session, group, |kind| kind.plural == *plural).await?;
            served.with_context(|| format!("{plural}.{group} is no longer served"))
        }
        several => {
            let names: Vec<_> = several.iter().map(|(plural, group)| format!("{plural}.{group}")).collect();
            bail!("{type_} is ambiguous; write one of {}", names.join(", "))
        }
    }
}

/// The plural and the group. A version that cannot be read is passed over: one broken API must not hide the rest.
async fn look_in(session: &Session, group: &APIGroup, name: &str) -> Option<(String, String)> {
    let answers = |resource: &APIResource| {
        let names = [&resource.name, &resource.singular_name, &resource.kind];
        let mut names = names.into_iter().chain(resource.short_names.iter().flatten());
        !resource.name.contains('/') && names.any(|known| known.eq_ignore_ascii_case(name))
    };
    for version in &group.versions {
        let list = session.get_path::<APIResourceList>(&format!("/apis/{}", version.group_version)).await;
        if let Some(resource) = list.into_iter().flat_map(|list| list.resources).find(answers) {
            return Some((resource.name, group.name.clone()));
        }
    }
    None
}
