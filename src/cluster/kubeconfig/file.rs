//! The outline of a kubeconfig: how to recognise one, and how its contexts lead to a cluster and a user.

use serde_json::Value;

use super::invalid;
use crate::{
    cluster::text,
    object::{Body, Result},
};

/// The memory that anchors and aliases may copy. At most, a kubeconfig repeats a few certificates.
const MAX_EXPANSION: usize = 1 << 20;

/// How many layers of base64 [`looks_like_one`] sees through.
const MAX_ENCODINGS: usize = 3;

/// Whether a value holds a kubeconfig, in any Unicode encoding and under layers of base64.
///
/// This looks for the keys and does not parse: a kubeconfig that is damaged, or lies inside another file,
/// gives its credentials away all the same.
pub fn looks_like_one(bytes: &[u8]) -> bool {
    let mut content = ascii(bytes);
    for _ in 0..MAX_ENCODINGS {
        if has_kubeconfig_keys(&content) {
            return true;
        }
        if content.contains(':') {
            return false;
        }
        let Some(decoded) = text::base64(&content) else { return false };
        content = ascii(&decoded);
    }
    has_kubeconfig_keys(&content)
}

/// Without zero bytes and byte order marks, ASCII is the same in UTF-8, UTF-16 and UTF-32.
fn ascii(bytes: &[u8]) -> String {
    bytes.iter().copied().filter(|byte| byte.is_ascii() && *byte != 0).map(char::from).collect()
}

fn has_kubeconfig_keys(content: &str) -> bool {
    let has = |key: &str| {
        let closes_a_key = |c: char| c.is_ascii_whitespace() || matches!(c, '"' | '\'' | '\\');
        content.split(key).skip(1).any(|after| after.trim_start_matches(closes_a_key).starts_with(':'))
    };
    has("clusters") && has("cluster") && has("server") && (has("users") || has("contexts"))
}

pub fn read(bytes: &[u8]) -> Result<Body> {
    let content = text::decode(bytes).ok_or_else(|| {
        invalid("the kubeconfig is neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8")
    })?;
    let mut documents = text::documents(&content, MAX_EXPANSION)
        .map_err(|error| invalid(format!("line {} of the kubeconfig: {}", error.line, error.message)))?;
    if documents.len() > 1 {
        return Err(invalid("the kubeconfig is ambiguous: it holds several documents; keep one"));
    }
    match documents.pop().map(|document| document.value) {
        Some(Value::Object(document)) => Ok(document),
        Some(Value::String(text)) if text::base64(&text).is_some_and(|inner| looks_like_one(&inner)) => {
            Err(invalid(
                "the kubeconfig was base64-encoded twice; encode it once for `data`, \
                 or not at all for `stringData`",
            ))
        }
        Some(_) => Err(invalid("this is not a kubeconfig; it needs `clusters`, `users` and `contexts`")),
        None => {
            Err(invalid("the kubeconfig is empty; fill it from `kubectl config view --minify --flatten`"))
        }
    }
}

/// The cluster and the user of a context. The other entries are not looked at, so they may hold anything.
pub fn select<'a>(document: &'a Body, context: Option<&str>) -> Result<(Section<'a>, Section<'a>)> {
    let root = Section(document);
    let name = match (context, root.text("current-context")?, root.list("contexts")?) {
        (_, _, []) => {
            return Err(invalid("the kubeconfig has no `contexts`; add one that names a cluster and a user"));
        }
        (Some(name), _, _) | (None, Some(name), _) => name,
        (None, None, [only]) => name_of(only).unwrap_or_default(),
        (None, None, all) => {
            return Err(invalid(format!(
                "the kubeconfig is ambiguous: it has {} contexts and no `current-context`; \
                 set that, or `context` in the reference to the Secret",
                all.len()
            )));
        }
    };
    let named_by =
        context.map_or_else(|| "`current-context`".to_owned(), |name| format!("`context: {name}`"));
    let selected = root.entry("context", name, &named_by)?;
    let follow = |kind: &str| {
        let name =
            selected.text(kind)?.ok_or_else(|| invalid(format!("the context names no `{kind}`; add it")))?;
        root.entry(kind, name, "the context")
    };
    Ok((follow("cluster")?, follow("user")?))
}

pub fn name_of(entry: &Value) -> Option<&str> {
    entry.get("name")?.as_str()
}

/// A mapping of the kubeconfig. Unlike a derived `Deserialize`, it names a bad field without quoting it.
/// A field that is null or empty counts as absent, as it does for kubectl.
#[derive(Clone, Copy)]
pub struct Section<'a>(pub &'a Body);

impl<'a> Section<'a> {
    fn get(self, field: &str) -> Option<&'a Value> {
        self.0.get(field).filter(|value| !value.is_null() && value.as_str() != Some(""))
    }

    fn typed<T>(self, field: &str, expected: &str, read: fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        let wrong_type = || invalid(format!("`{field}` must be {expected}"));
        self.get(field).map(|value| read(value).ok_or_else(wrong_type)).transpose()
    }

    pub fn has(self, field: &str) -> bool {
        self.get(field).is_some()
    }

    pub fn text(self, field: &str) -> Result<Option<&'a str>> {
        self.typed(field, "a string; put it in quotes", Value::as_str)
    }

    pub fn flag(self, field: &str) -> Result<bool> {
        Ok(self.typed(field, "true or false, without quotes", Value::as_bool)?.unwrap_or_default())
    }

    pub fn list(self, field: &str) -> Result<&'a [Value]> {
        Ok(self.typed(field, "a list", Value::as_array)?.map(Vec::as_slice).unwrap_or_default())
    }

    pub fn texts(self, field: &str) -> Result<Vec<String>> {
        Ok(self.typed(field, "a list of strings", strings)?.unwrap_or_default())
    }

    pub fn section(self, field: &str) -> Result<Option<Self>> {
        Ok(self.typed(field, "a mapping", Value::as_object)?.map(Section))
    }

    /// The body of the entry `name` among the clusters, users or contexts.
    fn entry(self, kind: &str, name: &str, named_by: &str) -> Result<Self> {
        let mut matches =
            self.list(&format!("{kind}s"))?.iter().filter(|entry| name_of(entry).unwrap_or_default() == name);
        match (matches.next(), matches.next()) {
            (Some(entry), None) => entry.get(kind).and_then(Value::as_object).map(Section).ok_or_else(|| {
                invalid(format!(
                    "the selected entry of `{kind}s` has no `{kind}` mapping; check its indentation"
                ))
            }),
            (Some(_), Some(_)) => Err(invalid(format!(
                "the kubeconfig is ambiguous: {named_by} matches several entries of `{kind}s`; keep one"
            ))),
            (None, _) => Err(invalid(format!(
                "{named_by} matches no entry of `{kind}s`; correct the name, or add the entry"
            ))),
        }
    }
}

/// The items of a list that holds only strings.
pub fn strings(list: &Value) -> Option<Vec<String>> {
    list.as_array()?.iter().map(|item| item.as_str().map(str::to_owned)).collect()
}
