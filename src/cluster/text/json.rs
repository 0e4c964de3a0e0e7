//! JSON values that follow one another, with numbers as kubectl sends them.

use std::{collections::HashSet, fmt};

use serde::{
    Deserialize,
    de::{self, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::{MAX_DEPTH, Parsed, Sink, SyntaxError, below, check_size, scalar, too_deep};

/// Hands over the values at the start of `text`. Returns what is left for the YAML reader, and the
/// line on which that starts: kubectl changes over to YAML until it has seen two JSON values.
pub fn read<'a>(text: &'a str, sink: &mut Sink<'_>) -> Result<(&'a str, u64), SyntaxError> {
    let mut lines = Lines { rest: text, line: 1 };
    for (index, raw) in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>().enumerate() {
        let raw = match raw {
            Ok(raw) => raw.get(),
            Err(_) if index < 2 => break,
            Err(error) => return Err(syntax_error(&error, 1)),
        };
        let line = lines.skip_to(raw);
        check_size(raw, line)?;
        let mut value = serde_json::from_str(raw).map_err(|error| syntax_error(&error, line))?;
        if !normalize(&mut value, 0) {
            return Err(SyntaxError::new(line, too_deep()));
        }
        let items = items(raw);
        let mut within = Lines { rest: raw, line };
        let item_lines = items.iter().map(|item| within.skip_to(item.get())).collect();
        let repeat = std::iter::once(raw).chain(items.iter().map(|item| item.get())).find_map(repeated_key);
        let repeated_key = repeat.map(|value| Lines { rest: raw, line }.skip_to(value.get()));
        sink(Parsed { line, value, item_lines, repeated_key })?;
        lines.skip(raw.len());
    }
    Ok((lines.rest, lines.line))
}

/// serde_json quotes its input only when a type does not fit, and a `Value` takes every type.
fn syntax_error(error: &serde_json::Error, first_line: u64) -> SyntaxError {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let message = if cause.starts_with("recursion limit") { too_deep() } else { format!("in JSON: {cause}") };
    SyntaxError::new(below(first_line, error.line().saturating_sub(1)), message)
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

/// Writes whole floats as integers. Returns whether the value, which lies `depth` levels down, nests within the limit.
fn normalize(value: &mut Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth < MAX_DEPTH && items.iter_mut().all(|item| normalize(item, depth + 1)),
        Value::Object(map) => depth < MAX_DEPTH && map.values_mut().all(|field| normalize(field, depth + 1)),
        _ => {
            if let Some(float) = value.as_f64().filter(|_| value.is_f64()) {
                *value = scalar::number(float);
            }
            true
        }
    }
}
