//! Turns one YAML document into the JSON that kubectl makes of it.
//!
//! This works on the parser's events and not through serde, because kubectl departs from the YAML
//! specification: a repeated key wins, a merge overwrites the keys before it, and keys become strings.
//! It also needs no recursion, so no document can overflow the stack.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, Tag};

use super::{MAX_DEPTH, Parsed, SyntaxError, below, check_size, scalar::Scalar, too_deep};

/// Roughly the memory that a value takes besides its text, and that a mapping takes besides its entries.
const VALUE_BYTES: usize = 32;
const MAPPING_BYTES: usize = 640;

const BAD_KEY: &str = "a key is null, a list or a mapping; if it is meant as text, quote it";

/// Reads the document that starts on `first_line`, and takes what it copies out of `budget`.
pub fn read(text: &str, first_line: u64, budget: &mut usize) -> Result<Option<Parsed>, SyntaxError> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    check_size(text, first_line)?;
    let line_of = |line: usize| below(first_line, line.saturating_sub(1));
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder { budget: *budget, ..Builder::default() };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) =
            event.map_err(|error| SyntaxError::new(line_of(error.marker().line()), describe(&error)))?;
        let line = line_of(span.start.line());
        builder.take(event, line).map_err(|message| SyntaxError::new(line, message))?;
    }
    *budget = builder.budget;
    Ok(builder.root)
}

fn describe(error: &ScanError) -> String {
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => too_deep(),
        // The parser's own message would quote the character, which may start a password.
        ErrorKind::UnexpectedCharacter { .. } => "in YAML: unexpected character; quote the value".to_owned(),
        kind => format!("in YAML: {kind}"),
    }
}

/// A value, with what it costs to copy it.
#[derive(Clone)]
struct Node {
    value: Value,
    height: usize,
    bytes: usize,
}

enum Key {
    Name(String),
    Merge,
}

/// A mapping or list whose end is still to come.
struct Open {
    node: Node,
    anchor: usize,
    line: u64,
    /// The key whose value comes next.
    key: Option<Key>,
    /// The keys that were written out, if it is an object. One that overrides a merged key is no repeat.
    written: HashSet<String>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    budget: usize,
    item_lines: Vec<u64>,
    repeated_key: Option<u64>,
    root: Option<Parsed>,
}

impl Builder {
    fn take(&mut self, event: Event<'_>, line: u64) -> Result<(), String> {
        if event.is_node() && self.root.is_some() {
            // kubectl drops it without a word. Here that would prune the objects in it.
            return Err("another document starts here; put a line with `---` before it".to_owned());
        }
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.scalar(&text, style, anchor, tag.as_deref(), line)
            }
            Event::Alias(anchor) => self.alias(anchor, line),
            Event::SequenceStart(_, anchor, _) => self.start(Value::Array(Vec::new()), anchor, line),
            Event::MappingStart(_, anchor, _) => self.start(Value::Object(Map::new()), anchor, line),
            Event::SequenceEnd | Event::MappingEnd => self.end(),
            _ => Ok(()),
        }
    }

    fn scalar(
        &mut self,
        text: &str,
        style: ScalarStyle,
        anchor: usize,
        tag: Option<&Tag>,
        line: u64,
    ) -> Result<(), String> {
        let standard_tag = tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
        let plain = tag.is_none() && style == ScalarStyle::Plain;
        let scalar = match standard_tag.as_deref() {
            Some(name) => {
                Scalar::tagged(name, text).ok_or("a value is not what its tag says; remove the tag")?
            }
            None if plain => Scalar::plain(text),
            None => Scalar::Text(text.to_owned()),
        };
        let node = |scalar: Scalar| match scalar.into_value() {
            Some(value) => Ok(Node { value, height: 0, bytes: VALUE_BYTES + text.len() }),
            None => Err("JSON has no infinity and no NaN; quote the value".to_owned()),
        };
        if anchor != 0 {
            self.remember(anchor, &node(scalar.clone())?)?;
        }
        if !self.expects_key() {
            return self.place(node(scalar)?, line);
        }
        let merges = text == "<<" && (plain || standard_tag.as_deref() == Some("merge"));
        self.set_key(if merges { Key::Merge } else { Key::Name(scalar.into_key().ok_or(BAD_KEY)?) }, line);
        Ok(())
    }

    fn alias(&mut self, anchor: usize, line: u64) -> Result<(), String> {
        let node = self.anchors.get(&anchor).ok_or("an alias lies inside its own anchor; move it out")?;
        if self.open.len() + node.height > MAX_DEPTH {
            return Err(too_deep());
        }
        let node = copy(node, &mut self.budget)?;
        if !self.expects_key() {
            return self.place(node, line);
        }
        let name = match node.value {
            Value::String(name) => name,
            value @ (Value::Bool(_) | Value::Number(_)) => value.to_string(),
            _ => return Err(BAD_KEY.to_owned()),
        };
        self.set_key(Key::Name(name), line);
        Ok(())
    }

    fn set_key(&mut self, key: Key, line: u64) {
        let in_object = match self.open.as_slice() {
            [_] => true,
            [Open { key: Some(Key::Name(name)), .. }, _, _] => name == "items",
            _ => false,
        };
        let Some(parent) = self.open.last_mut() else { return };
        if let Key::Name(name) = &key
            && in_object
            && !parent.written.insert(name.clone())
        {
            self.repeated_key.get_or_insert(line);
        }
        parent.key = Some(key);
    }

    fn start(&mut self, value: Value, anchor: usize, line: u64) -> Result<(), String> {
        if self.expects_key() {
            return Err(BAD_KEY.to_owned());
        }
        if self.open.len() >= MAX_DEPTH {
            return Err(too_deep());
        }
        let bytes = if value.is_object() { MAPPING_BYTES } else { VALUE_BYTES };
        let node = Node { value, height: 1, bytes };
        self.open.push(Open { node, anchor, line, key: None, written: HashSet::new() });
        Ok(())
    }

    fn end(&mut self) -> Result<(), String> {
        let Some(Open { node, anchor, line, .. }) = self.open.pop() else {
            return Ok(());
        };
        if anchor != 0 {
            self.remember(anchor, &node)?;
        }
        self.place(node, line)
    }

    /// Anchors are paid for like aliases: nested ones copy the same content once for each level.
    fn remember(&mut self, anchor: usize, node: &Node) -> Result<(), String> {
        let node = copy(node, &mut self.budget)?;
        self.anchors.insert(anchor, node);
        Ok(())
    }

    fn expects_key(&self) -> bool {
        self.open.last().is_some_and(|parent| parent.node.value.is_object() && parent.key.is_none())
    }

    fn place(&mut self, node: Node, line: u64) -> Result<(), String> {
        if let [Open { key: Some(Key::Name(name)), .. }, _] = self.open.as_slice()
            && name == "items"
        {
            self.item_lines.push(line);
        }
        let Some(parent) = self.open.last_mut() else {
            let item_lines = std::mem::take(&mut self.item_lines);
            self.root = Some(Parsed { line, value: node.value, item_lines, repeated_key: self.repeated_key });
            return Ok(());
        };
        parent.node.height = parent.node.height.max(node.height + 1);
        parent.node.bytes += node.bytes;
        match (&mut parent.node.value, parent.key.take()) {
            (Value::Array(items), _) => items.push(node.value),
            (Value::Object(fields), Some(Key::Name(name))) => {
                parent.node.bytes += VALUE_BYTES + name.len();
                fields.insert(name, node.value);
            }
            (Value::Object(fields), Some(Key::Merge)) => merge(fields, node.value)?,
            _ => return Err(BAD_KEY.to_owned()),
        }
        Ok(())
    }
}

fn copy(node: &Node, budget: &mut usize) -> Result<Node, String> {
    *budget =
        budget.checked_sub(node.bytes).ok_or("anchors and aliases expand too far; use fewer of them")?;
    Ok(node.clone())
}

fn merge(fields: &mut Map<String, Value>, merged: Value) -> Result<(), String> {
    let sources = match merged {
        Value::Array(sources) => sources,
        source => vec![source],
    };
    // Backwards, because the first of several sources wins.
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return Err("`<<` takes a mapping, or a list of mappings".to_owned());
        };
        fields.extend(source);
    }
    Ok(())
}
