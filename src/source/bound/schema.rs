//! The CRD that the consumer should have, given the provider's, and how two schemas differ.

mod changes;
#[cfg(test)]
mod tests;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceConversion, CustomResourceDefinition as Crd, CustomResourceDefinitionSpec,
    CustomResourceDefinitionVersion as Version, CustomResourceValidation, JSONSchemaProps,
};

pub use self::changes::{compare, transition};

pub fn storage_version(crd: &Crd) -> Option<&str> {
    storage(&crd.spec).map(|version| version.name.as_str())
}

pub fn serves(crd: &Crd, version: &str) -> bool {
    find(&crd.spec, version).is_some_and(|version| version.served)
}

pub fn has_status_subresource(crd: &Crd, version: &str) -> bool {
    let subresources = find(&crd.spec, version).and_then(|version| version.subresources.as_ref());
    subresources.is_some_and(|subresources| subresources.status.is_some())
}

/// The spec to install in the consumer, as its API server will return it.
///
/// The consumer cannot reach the provider's conversion webhook. So where there is one, only `version`, or
/// else the storage version, is served and stored.
pub fn derive(
    offered: &Crd,
    version: Option<&str>,
    installed: Option<&Crd>,
) -> Result<CustomResourceDefinitionSpec, String> {
    if let Some(installed) = installed {
        same("scope", &offered.spec.scope, &installed.spec.scope)?;
        same("kind", &offered.spec.names.kind, &installed.spec.names.kind)?;
    }
    let mut spec = offered.spec.clone();
    let has_webhook = spec.conversion.as_ref().is_some_and(|conversion| conversion.strategy == "Webhook");
    if has_webhook {
        let name = version.or_else(|| storage_version(offered)).unwrap_or_default();
        spec.versions = vec![Version { storage: true, ..served(offered, name)?.clone() }];
    } else if let Some(name) = version {
        served(offered, name)?;
    }
    spec.conversion = Some(CustomResourceConversion { strategy: "None".to_owned(), webhook: None });

    // A CRD from the days of v1beta1 may prune nothing. A new one can say that only through its schema.
    if spec.preserve_unknown_fields.take() == Some(true) {
        for version in &mut spec.versions {
            version.schema = Some(CustomResourceValidation { open_api_v3_schema: Some(open_schema()) });
        }
    }
    let names = &mut spec.names;
    names.singular.get_or_insert_with(|| names.kind.to_lowercase());
    names.list_kind.get_or_insert_with(|| format!("{}List", names.kind));

    // The server refuses a spec that lacks a version in which objects may still be stored.
    for stored in installed.into_iter().flat_map(stored_versions) {
        if find(&spec, &stored.name).is_none() {
            spec.versions.push(Version { served: false, storage: false, ..stored.clone() });
        }
    }
    Ok(spec)
}

fn same(field: &str, offered: &str, installed: &str) -> Result<(), String> {
    if offered == installed {
        return Ok(());
    }
    Err(format!(
        "the provider's {field} is {offered} and the installed CRD's is {installed}, which cannot change; \
         unbind the resource and delete the installed CRD to bind it anew"
    ))
}

fn served<'a>(offered: &'a Crd, name: &str) -> Result<&'a Version, String> {
    let all = || offered.spec.versions.iter().filter(|version| version.served);
    all().find(|version| version.name == name).ok_or_else(|| {
        match all().map(|version| version.name.as_str()).collect::<Vec<_>>().join(" or ").as_str() {
            "" => "the provider serves no version of it".to_owned(),
            names => {
                format!("the provider does not serve version {name}; set the resource's version to {names}")
            }
        }
    })
}

fn stored_versions(crd: &Crd) -> Vec<&Version> {
    let recorded =
        crd.status.as_ref().and_then(|status| status.stored_versions.as_deref()).unwrap_or_default();
    crd.spec.versions.iter().filter(|version| version.storage || recorded.contains(&version.name)).collect()
}

fn find<'a>(spec: &'a CustomResourceDefinitionSpec, name: &str) -> Option<&'a Version> {
    spec.versions.iter().find(|version| version.name == name)
}

fn storage(spec: &CustomResourceDefinitionSpec) -> Option<&Version> {
    spec.versions.iter().find(|version| version.storage)
}

/// The schema of an object that keeps every field.
fn open_schema() -> JSONSchemaProps {
    JSONSchemaProps {
        type_: Some("object".to_owned()),
        x_kubernetes_preserve_unknown_fields: Some(true),
        ..JSONSchemaProps::default()
    }
}
