//! What never crosses, whatever a claim says.

use bindery_api::{
    markers::{CopyMarker, PREFIX},
    status::Flow,
};
use serde_json::Value;

use crate::{
    cluster::{kubeconfig::looks_like_one, text},
    object::{Kind, Meta, Object},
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
