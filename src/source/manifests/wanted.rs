//! From a manifest to the object that is applied.

use base64::{Engine, engine::general_purpose::STANDARD};
use bindery_api::markers;
use serde_json::{Map, Value};

use super::{Kind, set::Manifest};
use crate::{
    decide::{Wanted, runs_once},
    object::{Body, Result},
};

pub fn wanted(kind: &Kind, manifest: &Manifest) -> Result<Wanted> {
    let mut object = manifest.object()?;
    if kind.is("", "Secret") {
        fold_string_data(&mut object);
    }
    // Its rules belong to the controller that aggregates them.
    if kind.is("rbac.authorization.k8s.io", "ClusterRole")
        && object.get("aggregationRule").is_some_and(Value::is_object)
    {
        object.remove("rules");
    }
    let force = annotation(&object, markers::FORCE) == Some("true");
    let once = runs_once(kind, &object);
    let mut wanted = Wanted::written(&Kind { version: manifest.version.clone(), ..kind.clone() }, object);
    if let Some(origin) = &manifest.rendered_from {
        let digest = wanted.digest.clone();
        wanted = wanted.annotated(markers::RENDERED_FROM, origin);
        // Another digest would have it run again.
        if once {
            wanted.digest = digest;
        }
    }
    Ok(Wanted { force, once, confidential: wanted.confidential || manifest.confidential, ..wanted })
}

pub fn annotation<'a>(object: &'a Body, name: &str) -> Option<&'a str> {
    object.get("metadata")?["annotations"][name].as_str()
}

/// A key that an apply drops from `stringData` would stay in the Secret. What is not text is left for the
/// server to refuse.
fn fold_string_data(secret: &mut Map<String, Value>) {
    let Some(Value::Object(strings)) = secret.get("stringData") else { return };
    let encode = |(key, value): (&String, &Value)| {
        let text = if value.is_null() { "" } else { value.as_str()? };
        Some((key.clone(), STANDARD.encode(text).into()))
    };
    let Some(encoded) = strings.iter().map(encode).collect::<Option<Map<_, _>>>() else { return };
    match secret.get_mut("data") {
        Some(Value::Object(data)) => data.extend(encoded),
        None | Some(Value::Null) => _ = secret.insert("data".into(), encoded.into()),
        Some(_) => return,
    }
    secret.remove("stringData");
}
