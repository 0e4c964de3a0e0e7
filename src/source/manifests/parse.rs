//! Reads the objects in one file of manifests, as `kubectl apply -f` reads them.

#[cfg(test)]
mod tests;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::{
    cluster::text::{self, Parsed, SyntaxError},
    object::{Body, tidy},
};

/// All the files of a Binding together, once they are unpacked.
pub const MAX_BYTES: usize = 32 << 20;

/// The memory that the anchors and aliases of one file may copy: enough for thousands of copies of a
/// container's spec.
const MAX_EXPANSION: usize = 48 << 20;

/// The longest name. Most kinds stop at 253 characters; RBAC's set no limit, but a URL has one.
const MAX_SEGMENT: usize = 1024;

/// All that Kubernetes knows or once knew, since an object that was read from a cluster has them.
const METADATA_FIELDS: &str = "annotations clusterName creationTimestamp deletionGracePeriodSeconds
    deletionTimestamp finalizers generateName generation labels managedFields name namespace
    ownerReferences resourceVersion selfLink uid";

/// One object, which has yet to pass [`check`].
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// Where the object starts, counted from 1.
    pub line: u64,
    pub object: Body,
}

/// Hands over the objects of a file, in order, with lists unpacked. A file of comments alone has none.
pub fn each(bytes: &[u8], mut sink: impl FnMut(Document) -> Result<(), String>) -> Result<(), SyntaxError> {
    let unknown = "the file is neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8";
    let unknown = if bytes.starts_with(&[0x1f, 0x8b]) {
        "it is gzip; unpack it, or give it a name that ends in .gz"
    } else {
        unknown
    };
    let content = text::decode(bytes).ok_or_else(|| SyntaxError::new(1, unknown))?;
    text::each_document(&content, MAX_EXPANSION, &mut |parsed| unpack(parsed, &mut sink))
}

fn at(line: u64) -> impl Fn(String) -> SyntaxError {
    move |message| SyntaxError { line, message }
}

/// For kubectl, whatever has `items` is a list, whatever its kind.
fn unpack(parsed: Parsed, sink: &mut impl FnMut(Document) -> Result<(), String>) -> Result<(), SyntaxError> {
    let Parsed { line, value, item_lines, repeated_key } = parsed;
    // kubectl lets the later value win. Here that would prune the object that the earlier one belongs to.
    if let Some(line) = repeated_key {
        let message = "this key appears twice in one object; if another object starts here, put a line with `---` before it";
        return Err(at(line)(message.to_owned()));
    }
    let mut object = mapping(value).map_err(at(line))?;
    let items = match object.remove("items") {
        None => return sink(Document { line, object }).map_err(at(line)),
        Some(Value::Null) => Vec::new(),
        Some(Value::Array(items)) => items,
        Some(_) => return Err(at(line)("`items` must be a list of objects".to_owned())),
    };
    let (api_version, kind) = type_of(&object).map_err(at(line))?;
    let mut lines = item_lines.into_iter();
    for item in items {
        let line = lines.next().unwrap_or(line);
        let mut item = mapping(item).map_err(at(line))?;
        if item.get("items").is_some_and(Value::is_array) {
            return Err(at(line)("a list holds another list; move its items up".to_owned()));
        }
        // The items of a typed list, such as a ConfigMapList, need not repeat their type.
        if !item.contains_key("apiVersion") && !item.contains_key("kind") {
            item.insert("apiVersion".to_owned(), api_version.into());
            item.insert("kind".to_owned(), kind.strip_suffix("List").unwrap_or(kind).into());
        }
        sink(Document { line, object: item }).map_err(at(line))?;
    }
    Ok(())
}

fn mapping(value: Value) -> Result<Body, String> {
    match value {
        Value::Object(object) => Ok(object),
        _ => Err("this is not a Kubernetes object; it needs apiVersion, kind and metadata".to_owned()),
    }
}

/// Tidies blank metadata. Afterwards `apiVersion`, `kind`, the name and any namespace are strings that are safe in a
/// URL path, and any labels and annotations are maps of strings.
pub fn check(object: &mut Body) -> Result<(), String> {
    refuse_masked_secret(object)?;
    type_of(object)?;
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else {
        return Err("the object has no metadata.name; add it".to_owned());
    };
    check_metadata(metadata)
}

/// `flux build` prints these in place of what SOPS has encrypted. Applying them would overwrite the real values.
fn refuse_masked_secret(object: &Body) -> Result<(), String> {
    const MASKS: [&str; 2] = ["**SOPS**", r#"{"mask":"**SOPS**"}"#];
    if type_of(object) != Ok(("v1", "Secret")) {
        return Ok(());
    }
    let holds = |field: &str, masks: [String; 2]| {
        let mut values = object.get(field).and_then(Value::as_object).into_iter().flat_map(Body::values);
        values.any(|value| masks.iter().any(|mask| value == mask))
    };
    if holds("stringData", MASKS.map(String::from)) || holds("data", MASKS.map(|mask| STANDARD.encode(mask)))
    {
        return Err("this Secret has the placeholder **SOPS** from flux build in place of a value; decrypt the Secret, or leave it out".into());
    }
    Ok(())
}

fn type_of(object: &Body) -> Result<(&str, &str), String> {
    let kind = required(object.get("kind"), "kind")?;
    check_segment(kind, "kind")?;
    let api_version = required(object.get("apiVersion"), "apiVersion")?;
    for part in api_version.splitn(2, '/') {
        check_segment(part, "apiVersion")?;
    }
    Ok((api_version, kind))
}

fn check_metadata(metadata: &mut Body) -> Result<(), String> {
    if metadata.contains_key("generateName") && !metadata.contains_key("name") {
        return Err("an object with generateName cannot be applied; give it a metadata.name".to_owned());
    }
    // Such as `namspace`, which would move the object to the default namespace.
    let is_known = |field: &str| METADATA_FIELDS.split_whitespace().any(|known| known == field);
    if let Some((field, value)) = metadata.iter().find(|(field, _)| !is_known(field)) {
        // A key without a value may be a stray piece of a secret.
        let named = if value.is_null() { String::new() } else { format!(" `{}`", tidy(field, 40)) };
        return Err(format!(
            "metadata has an unknown field{named}; it takes name, namespace, labels, annotations and finalizers"
        ));
    }
    // Templates leave these behind when they have nothing to fill in.
    metadata.retain(|field, value| match field.as_str() {
        "namespace" => !value.is_null() && value.as_str() != Some(""),
        "labels" | "annotations" => !value.is_null(),
        _ => true,
    });
    check_segment(required(metadata.get("name"), "metadata.name")?, "metadata.name")?;
    if let Some(namespace) = metadata.get("namespace") {
        check_segment(required(Some(namespace), "metadata.namespace")?, "metadata.namespace")?;
    }
    for field in ["labels", "annotations"] {
        let Some(entries) = metadata.get_mut(field) else { continue };
        let entries = entries.as_object_mut().ok_or_else(|| format!("metadata.{field} must be a mapping"))?;
        for value in entries.values_mut() {
            match value {
                Value::String(_) => {}
                // This is what the API server stores when it is applied a null.
                Value::Null => *value = Value::from(""),
                _ => return Err(not_a_string(&format!("a value in metadata.{field}"))),
            }
        }
    }
    Ok(())
}

fn required<'a>(value: Option<&'a Value>, field: &str) -> Result<&'a str, String> {
    match value {
        Some(Value::String(text)) if !text.is_empty() => Ok(text),
        None | Some(Value::Null | Value::String(_)) => Err(format!("the object has no {field}; add it")),
        Some(_) => Err(not_a_string(field)),
    }
}

fn not_a_string(what: &str) -> String {
    format!("{what} is not a string; put numbers, and words that YAML reads as booleans, in quotes")
}

/// What an API server refuses in the name of any kind. Some kinds take all else, as RBAC's take spaces.
fn check_segment(segment: &str, field: &str) -> Result<(), String> {
    let allowed = |c: char| !matches!(c, '/' | '%') && !c.is_control();
    if matches!(segment, "" | "." | "..") || segment.len() > MAX_SEGMENT || !segment.chars().all(allowed) {
        return Err(format!(
            "{field} is too long or cannot be part of a URL; it can hold no `/`, `%` or control character"
        ));
    }
    Ok(())
}
