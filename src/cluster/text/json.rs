//! JSON values that follow one another, with numbers as kubectl sends them.

use std::{collections::HashSet, fmt};

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::documents::{MAX_DEPTH, Parsed, SyntaxError, below, too_deep};
use super::scalar;

/// Adds the values at the start of `text` to `found`. Returns what is left for the YAML reader, and the
/// line on which that starts: kubectl changes over to YAML until it has seen two JSON values.
pub fn read<'a>(text: &'a str, found: &mut Vec<Parsed>) -> Result<(&'a str, u64), SyntaxError> {
    let mut lines = Lines { rest: text, line: 1 };
    for raw in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let raw = match raw {
            Ok(raw) => raw.get(),
            Err(_) if found.len() < 2 => break,
            Err(error) => return Err(syntax_error(&error, 1)),
        };
        let line = lines.skip_to(raw);
        let value = Nested { depth: 0 }
            .deserialize(&mut serde_json::Deserializer::from_str(raw))
            .map_err(|error| syntax_error(&error, line))?;
        let items = items(raw);
        let mut within = Lines { rest: raw, line };
        let item_lines = items.iter().map(|item| within.skip_to(item.get())).collect();
        let repeat = std::iter::once(raw).chain(items.iter().map(|item| item.get())).find_map(repeated_key);
        let repeated_key = repeat.map(|value| Lines { rest: raw, line }.skip_to(value.get()));
        found.push(Parsed { line, value, item_lines, repeated_key });
        lines.skip(raw.len());
    }
    Ok((lines.rest, lines.line))
}

/// serde_json quotes its input only when a type does not fit, and [`Nested`] takes every type.
fn syntax_error(error: &serde_json::Error, first_line: u64) -> SyntaxError {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    SyntaxError::new(below(first_line, error.line().saturating_sub(1)), format!("in JSON: {cause}"))
}

fn items(document: &str) -> Vec<&RawValue> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }

    serde_json::from_str::<List<'_>>(document).map(|list| list.items).unwrap_or_default()
}

/// The value of the first key that an object has twice.
fn repeated_key(object: &str) -> Option<&RawValue> {
    struct FirstRepeat;

    impl<'de> Visitor<'de> for FirstRepeat {
        type Value = Option<&'de RawValue>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Self::Value, A::Error> {
            let (mut keys, mut first) = (HashSet::new(), None);
            while let Some((key, value)) = access.next_entry::<String, &RawValue>()? {
                first = first.or((!keys.insert(key)).then_some(value));
            }
            Ok(first)
        }
    }

    de::Deserializer::deserialize_map(&mut serde_json::Deserializer::from_str(object), FirstRepeat).ok()?
}

/// Counts lines in one pass over a text.
struct Lines<'a> {
    rest: &'a str,
    line: u64,
}

impl Lines<'_> {
    fn skip(&mut self, bytes: usize) {
        if let Some((passed, rest)) = self.rest.split_at_checked(bytes) {
            self.line = below(self.line, passed.matches('\n').count());
            self.rest = rest;
        }
    }

    /// Moves to the start of `part`, which is a slice of what is left, and returns its line.
    fn skip_to(&mut self, part: &str) -> u64 {
        self.skip(part.as_ptr().addr().saturating_sub(self.rest.as_ptr().addr()));
        self.line
    }
}

/// Reads any value that lies `depth` levels down.
#[derive(Clone, Copy)]
struct Nested {
    depth: usize,
}

impl Nested {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        if self.depth < MAX_DEPTH { Ok(Self { depth: self.depth + 1 }) } else { Err(E::custom(too_deep())) }
    }
}

impl<'de> DeserializeSeed<'de> for Nested {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Nested {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        Ok(Value::from(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        Ok(Value::from(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        Ok(Value::from(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        Ok(scalar::number(value))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        Ok(Value::from(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inner = self.inner::<A::Error>()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inner = self.inner::<A::Error>()?;
        let mut fields = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            fields.insert(key, access.next_value_seed(inner)?);
        }
        Ok(Value::Object(fields))
    }
}
