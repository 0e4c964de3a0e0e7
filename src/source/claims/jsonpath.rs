//! JSONPath as kubectl speaks it, which is older than RFC 9535 and differs from it.
//!
//! Where kubectl stops with an error, on a missing field, an index out of range or values of two types,
//! a path here yields nothing: an object that leaves a reference out is not at fault.

mod parser;
#[cfg(test)]
mod tests;

use std::{cmp::Ordering, collections::HashSet, ptr};

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at position {position}: {problem}")]
pub struct PathError {
    /// In characters, from 1.
    position: usize,
    problem: String,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Select(Vec<Selector>),
    /// `..`: a value and all that is below it.
    Descend,
    /// The items of a list that pass a test.
    Filter(Test),
}

#[derive(Clone, Debug, PartialEq)]
enum Selector {
    Field(String),
    /// `.*`: the values of a map, or the items of a list.
    Children,
    Index(isize),
    /// `[*]` is the slice without bounds, so it applies to lists only.
    Slice {
        start: Option<isize>,
        end: Option<isize>,
        stride: usize,
    },
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    Exists(Path),
    /// Passes if the left side stands to the right in one of these ways.
    Compare(Operand, &'static [Ordering], Operand),
}

#[derive(Clone, Debug, PartialEq)]
enum Operand {
    Path(Path),
    Literal(Value),
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, PathError> {
        parser::parse(text)
    }

    /// The strings that the path yields, alone or in lists.
    pub fn strings<'a>(&self, root: &'a Value) -> Vec<&'a str> {
        let flat = self.select(root).into_iter().flat_map(|value| match value {
            Value::Array(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        });
        distinct(flat).into_iter().filter_map(Value::as_str).collect()
    }

    /// Has `change` alter each value that the path yields, alone or in a list.
    pub fn for_each_mut(&self, root: &mut Value, change: &mut impl FnMut(&mut Value)) {
        fn visit(value: &mut Value, chosen: &HashSet<usize>, change: &mut impl FnMut(&mut Value)) {
            match (chosen.contains(&ptr::from_ref(value).addr()), value) {
                (true, Value::Array(items)) => items.iter_mut().for_each(change),
                (true, value) => change(value),
                (false, Value::Array(items)) => items.iter_mut().for_each(|item| visit(item, chosen, change)),
                (false, Value::Object(map)) => map.values_mut().for_each(|item| visit(item, chosen, change)),
                (false, _) => {}
            }
        }
        let chosen = self.select(root).into_iter().map(|value| ptr::from_ref(value).addr()).collect();
        visit(root, &chosen, change);
    }

    /// Whether the field at a schema path such as `.spec.users[*].secret`, or something below it, can
    /// affect the result. A field that a filter tests can.
    pub fn may_read(&self, schema_path: &str) -> bool {
        let Ok(field) = Self::parse(schema_path) else { return true };
        reaches(&self.steps, &field.steps)
    }

    /// No step holds a value twice, so `..*..*` or `[0,0][0,0]` cannot multiply the work. A budget would
    /// bound it too, but a result cut short would have a claimed object pruned.
    fn select<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        self.steps.iter().fold(vec![root], |values, step| match step {
            Step::Select(selectors) => distinct(
                values.into_iter().flat_map(|value| selectors.iter().flat_map(move |one| one.select(value))),
            ),
            Step::Descend => descendants(values),
            Step::Filter(test) => {
                values.into_iter().flat_map(items).filter(|item| test.passes(item)).collect()
            }
        })
    }
}

impl Selector {
    fn select<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let list = items(value);
        match self {
            Self::Field(name) => value.get(name).into_iter().collect(),
            Self::Children => children(value),
            Self::Index(index) => Vec::from_iter(offset(*index, list.len()).and_then(|at| list.get(at))),
            Self::Slice { start, end, stride } => {
                let bound = |index: isize| offset(index, list.len()).unwrap_or(0);
                let (start, end) = (start.map_or(0, bound), end.map_or(list.len(), bound));
                list.iter().take(end).skip(start).step_by(*stride).collect()
            }
        }
    }

    /// Whether this can select a part of a schema path, where `.*` is any key and `[*]` any item.
    fn overlaps(&self, part: &Self) -> bool {
        match (self, part) {
            (Self::Field(ours), Self::Field(theirs)) => ours == theirs,
            (Self::Children, _)
            | (Self::Field(_), Self::Children)
            | (Self::Index(_) | Self::Slice { .. }, Self::Slice { .. }) => true,
            _ => false,
        }
    }
}

impl Test {
    fn passes(&self, item: &Value) -> bool {
        match self {
            Self::Exists(path) => !path.select(item).is_empty(),
            Self::Compare(left, accepted, right) => {
                let order =
                    left.value(item).zip(right.value(item)).and_then(|(left, right)| order(left, right));
                order.is_some_and(|order| accepted.contains(&order))
            }
        }
    }

    fn reaches(&self, field: &[Step]) -> bool {
        match self {
            Self::Exists(path) => reaches(&path.steps, field),
            Self::Compare(left, _, right) => [left, right]
                .into_iter()
                .any(|side| matches!(side, Operand::Path(path) if reaches(&path.steps, field))),
        }
    }
}

impl Operand {
    fn value<'a>(&'a self, item: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Literal(value) => Some(value),
            Self::Path(path) => match path.select(item).as_slice() {
                [only] => Some(*only),
                _ => None,
            },
        }
    }
}

fn reaches(steps: &[Step], field: &[Step]) -> bool {
    let [Step::Select(parts), below @ ..] = field else { return true };
    let [part] = parts.as_slice() else { return true };
    let is_item = matches!(part, Selector::Slice { .. });
    match steps {
        // A path that ends at a list yields its items.
        [] => is_item && below.is_empty(),
        [Step::Descend, ..] => true,
        [Step::Select(any), rest @ ..] => any.iter().any(|one| one.overlaps(part)) && reaches(rest, below),
        [Step::Filter(test), rest @ ..] => is_item && (test.reaches(below) || reaches(rest, below)),
    }
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        _ => match (left.as_i64(), right.as_i64()) {
            (Some(left), Some(right)) => Some(left.cmp(&right)),
            _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
        },
    }
}

/// A negative index counts from the end.
fn offset(index: isize, len: usize) -> Option<usize> {
    usize::try_from(index).ok().or_else(|| len.checked_add_signed(index))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

fn children(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(map) => map.values().collect(),
        other => items(other).iter().collect(),
    }
}

fn descendants(mut pending: Vec<&Value>) -> Vec<&Value> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    pending.reverse();
    while let Some(value) = pending.pop() {
        if seen.insert(ptr::from_ref(value)) {
            found.push(value);
            pending.extend(children(value).into_iter().rev());
        }
    }
    found
}

/// By place in the document, not by content.
fn distinct<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<&'a Value> {
    let mut seen = HashSet::new();
    values.filter(|value| seen.insert(ptr::from_ref::<Value>(*value))).collect()
}
