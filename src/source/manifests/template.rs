//! `${{ expression }}`. It is replaced in the parsed tree, so no text that it gives can add structure.

use std::collections::BTreeMap;

use serde_json::Value;

use super::parse::MAX_BYTES;
use crate::{
    decide::expression::{Expression, Failure},
    object::{Body, tidy},
};

pub const OPEN: &str = "${{";
const MOST_EXPRESSIONS: usize = 1000;
const TOO_LARGE: &str = "the values make it larger than 32 MiB; use smaller ones";

type Lookup<'a> = dyn FnMut(&str) -> Result<Value, String> + 'a;

/// The object with each expression replaced by what `lookup` gives for its text. An error names the field.
pub fn fill(object: Body, lookup: &mut Lookup<'_>) -> Result<Body, String> {
    Filler { lookup, budget: MAX_BYTES }
        .map(object)
        .map_err(|(path, why)| format!("at {}: {why}", tidy(&path, 200)))
}

struct Filler<'a, 'b> {
    lookup: &'a mut Lookup<'b>,
    budget: usize,
}

/// With the path of the field.
type Filled<T> = Result<T, (String, String)>;

impl Filler<'_, '_> {
    fn map(&mut self, map: Body) -> Filled<Body> {
        let mut filled = Body::new();
        for (written, value) in map {
            let below = |(path, why)| (format!("/{written}{path}"), why);
            let name = if written.contains(OPEN) {
                self.text(&written)
                    .and_then(|name| spelled(&name))
                    .map_err(|why| below((String::new(), why)))?
            } else {
                written.clone()
            };
            if filled.insert(name, self.value(value).map_err(below)?).is_some() {
                return Err(below((String::new(), "two keys come out the same; change one".into())));
            }
        }
        Ok(filled)
    }

    fn value(&mut self, value: Value) -> Filled<Value> {
        match value {
            Value::Object(map) => self.map(map).map(Value::Object),
            Value::Array(items) => (items.into_iter().enumerate())
                .map(|(index, item)| self.value(item).map_err(|(path, why)| (format!("/{index}{path}"), why)))
                .collect(),
            Value::String(text) if text.contains(OPEN) => {
                self.text(&text).map_err(|why| (String::new(), why))
            }
            other => Ok(other),
        }
    }

    fn text(&mut self, whole: &str) -> Result<Value, String> {
        let (mut rest, mut filled) = (whole, String::new());
        while let Some((before, after)) = rest.split_once(OPEN) {
            if let Some(before) = before.strip_suffix('$') {
                filled.extend([before, OPEN]);
                rest = after;
                continue;
            }
            let end =
                end_of_expression(after).ok_or("a ${{ is never closed; for the text itself, write $${{")?;
            let value = (self.lookup)(after[..end].trim())?;
            self.budget = self.budget.checked_sub(value.to_string().len()).ok_or(TOO_LARGE)?;
            if end + OPEN.len() + 2 == whole.len() {
                return Ok(value);
            }
            filled.extend([before, &spelled(&value)?]);
            rest = &after[end + 2..];
        }
        Ok((filled + rest).into())
    }
}

fn spelled(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => {
            Err("a list, a map or null cannot be a part of a text; make the expression the whole value"
                .into())
        }
    }
}

/// The position of the `}}` that is in none of the expression's own strings or maps.
fn end_of_expression(text: &str) -> Option<usize> {
    let (mut bytes, mut quote, mut depth) = (text.bytes().enumerate(), None, 0_usize);
    while let Some((position, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => _ = bytes.next(),
            (Some(open), _) => quote = quote.filter(|_| byte != open),
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'{') => depth += 1,
            (None, b'}') if depth == 0 && text[position..].starts_with("}}") => return Some(position),
            (None, b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// Those of one revision, by their text.
#[derive(Default)]
pub struct Expressions(BTreeMap<String, Expression>);

/// What they give for one provider. No error quotes a value.
pub struct Results(BTreeMap<String, Result<Value, String>>);

impl Expressions {
    /// Compiles those in an object. Returns whether one may read an annotation of the provider's Secret.
    pub fn add(&mut self, object: Body) -> Result<bool, String> {
        let (mut reads_annotations, mut count) = (false, 0..);
        fill(object, &mut |text| {
            if !self.0.contains_key(text) {
                if self.0.len() == MOST_EXPRESSIONS {
                    return Err(format!(
                        "there are more than {MOST_EXPRESSIONS} different expressions; use fewer"
                    ));
                }
                let compiled = Expression::compile(text).map_err(|why| format!("the expression: {why}"))?;
                self.0.insert(text.to_owned(), compiled);
            }
            let is_public =
                |rest: &str| [".name", ".id", ".labels"].iter().any(|field| rest.starts_with(field));
            reads_annotations |= !text.split("provider").skip(1).all(is_public);
            Ok(count.next().into())
        })?;
        Ok(reads_annotations)
    }

    pub fn run(&self, variables: &Body) -> Results {
        let (mut results, mut size) = (BTreeMap::new(), 0);
        for (text, expression) in &self.0 {
            let result = match expression.value(variables) {
                Ok(value) => {
                    size += value.to_string().len();
                    if size > MAX_BYTES { Err(TOO_LARGE.into()) } else { Ok(value) }
                }
                // It may be a part of a password, and no expression at all.
                Err(Failure::Missing(_)) if !text.contains("values") && !text.contains("provider") => {
                    Err("an expression knows only values and provider; for the text itself, write $${{"
                        .into())
                }
                Err(Failure::Missing(name)) => Err(format!(
                    "{} has no value for this provider; set it {}, or test for it with has()",
                    name.as_deref().unwrap_or("a key"),
                    if text.contains("values") { "in values" } else { "on the provider's Secret" },
                )),
                Err(Failure::Wrong(why)) => Err(format!("cannot evaluate the expression: {why}")),
                Err(Failure::TooSlow) => {
                    Err("the expression takes over 10,000 steps or 0.5 s; simplify it".into())
                }
            };
            let fails = result.is_err();
            results.insert(text.clone(), result);
            if fails {
                break;
            }
        }
        Results(results)
    }
}

impl Results {
    /// They end with the first that fails. Any later one is given a stand-in, so that the error is found in its place.
    pub fn get(&self, text: &str) -> Result<Value, String> {
        self.0.get(text).cloned().unwrap_or_else(|| Ok(text.into()))
    }

    pub fn failure(&self) -> Option<&String> {
        self.0.values().last()?.as_ref().err()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render(value: &Value) -> Result<Value, String> {
        let object = || Body::from_iter([("a".to_owned(), value.clone())]);
        let variables = json!({
            "values": {"n": 2, "text": "x: [y]\n${{ values.n }}", "list": [1, {"k": true}], "big": "x".repeat(1 << 20)},
            "provider": {"name": "east", "annotations": {"key": "hunter2"}},
        });
        let mut expressions = Expressions::default();
        expressions.add(object())?;
        let results = expressions.run(variables.as_object().unwrap());
        fill(object(), &mut |text| results.get(text)).map(|filled| filled["a"].clone())
    }

    #[test]
    fn an_expression_gives_its_type_alone_and_text_among_text() {
        for (written, filled) in [
            (json!("${{ values.n }}"), json!(2)),
            (json!("${{values.n}}${{ values.n + 1 }}"), json!("23")),
            (json!(" ${{ values.n }}"), json!(" 2")),
            (json!("${{ string(values.n) }}"), json!("2")),
            (json!("${{ values.list }}"), json!([1, {"k": true}])),
            (json!("${{ values.text }}"), json!("x: [y]\n${{ values.n }}")),
            (json!("$${{ github.ref }} ${a} $$ {{ b }}"), json!("${{ github.ref }} ${a} $$ {{ b }}")),
            (json!("${{ {'a': {'b': '}}\\''}} }}"), json!({"a": {"b": "}}'"}})),
            (json!("${{ values.?other.orValue('é') }}"), json!("é")),
            (json!({"${{ provider.name }}.conf": ["${{ 1 < 2 }}"]}), json!({"east.conf": [true]})),
        ] {
            assert_eq!(render(&written), Ok(filled));
        }
    }

    #[test]
    fn an_error_names_the_field_and_no_value() {
        for (written, words) in [
            (json!(["${{ values.replicas }}"]), "at /a/0: replicas has no value"),
            (json!("pw${{hunter2}}"), "at /a: an expression knows only"),
            (json!("${{ values[provider.annotations.key] }}"), "a key has no value"),
            (json!("${{ int(provider.annotations.key) }}"), "check the types"),
            (json!("${{ values.n }"), "never closed"),
            (json!("${{ }}"), "the expression"),
            (json!("x${{ values.list }}"), "whole value"),
            (json!("${{ duration('1s') }}"), "string()"),
            (json!({"east": 1, "${{ provider.name }}": 2}), "two keys"),
            (json!("${{ values.big }}".repeat(33)), "larger"),
        ] {
            let error = render(&written).unwrap_err();
            assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        }
    }
}
