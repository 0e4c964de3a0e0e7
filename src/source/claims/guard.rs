//! What never crosses, whatever a claim says.

use bindery_api::{
    markers::{CopyMarker, PREFIX},
    status::Flow,
};
use serde_json::Value;

use crate::{
    cluster::{kubeconfig::looks_like_one, text},
    decide::Key,
    link::Subject,
    object::{Kind, Meta, Object, Place, Result},
    source::Neighbours,
};

/// The marker of an object that a claim has imported.
pub fn import_marker(object: &Meta) -> Option<CopyMarker> {
    object.copy_marker().filter(|_| object.is_from_provider())
}

/// What the object is, if that keeps it from crossing. `named` says that a claim lists it in `names`.
pub fn forbidden(
    flow: Flow,
    kind: &Kind,
    object: &Object,
    named: bool,
    neighbours: &dyn Neighbours,
) -> Option<&'static str> {
    let (meta, secret) = (&object.metadata, kind.is("", "Secret"));
    let secret_type = object.body.get("type").and_then(Value::as_str).unwrap_or_default();
    let holds_kubeconfig = || {
        let mut values = object.body.get("data").and_then(Value::as_object).into_iter().flatten();
        values.any(|(_, value)| value.as_str().and_then(text::base64).is_some_and(|it| looks_like_one(&it)))
    };
    if secret_type == "kubernetes.io/service-account-token" {
        Some("a service-account token")
    } else if secret_type == "bootstrap.kubernetes.io/token" {
        Some("a bootstrap token")
    } else if secret_type.starts_with("helm.sh/release")
        || meta.label("owner") == Some("helm") && meta.name.starts_with("sh.helm.")
    {
        Some("a Helm release")
    } else if secret_type.starts_with(PREFIX) {
        Some("a stored revision, a renewed token or a certificate of bindery's own")
    } else if flow == Flow::Import {
        None
    } else if import_marker(meta).is_some() {
        Some("imported from a provider")
    } else if secret && neighbours.uses_secret(meta) {
        Some("the kubeconfig of a Binding")
    } else if secret && !named && holds_kubeconfig() {
        Some("a kubeconfig, which crosses only if a claim lists it in names")
    } else {
        None
    }
}

/// Whether a provider's object is meant for another namespace that maps to the same one. Whoever can write a reference
/// could otherwise read it.
pub fn is_anothers(
    Subject { pass, synced, key, .. }: Subject<'_>,
    source: &Meta,
    is_referenced: impl Fn(&Key) -> bool,
) -> bool {
    let config = &pass.config;
    if config.mapping.namespace.contains("{namespace}") {
        return false;
    }
    let exported = source.copy_marker().filter(|it| !it.manifest && it.consumer == config.owner.consumer);
    exported.is_some_and(|marker| marker.source.namespace != key.place.namespace)
        || config.keys_of_source(synced, source).iter().any(|other| other != key && is_referenced(other))
}

/// Whether a Binding uses the local Secret that stands where an import belongs.
pub async fn would_replace_kubeconfig(
    Subject { pass, synced, key, .. }: Subject<'_>,
    neighbours: &dyn Neighbours,
) -> Result<bool> {
    let Place { namespace, name } = key.place.clone();
    if !synced.kind.is("", "Secret")
        || pass.link.read(|state| state.ledger.holds_copy(key))
        || !neighbours.uses_secret(&Meta { namespace, name, ..Meta::default() })
    {
        return Ok(false);
    }
    let local = pass.config.home.get_meta(&synced.kind, &key.place).await?;
    Ok(local.is_some_and(|local| import_marker(&local).is_none() && neighbours.uses_secret(&local)))
}
