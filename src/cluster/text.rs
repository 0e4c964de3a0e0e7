//! Text as people save it: in any Unicode encoding, in wrapped base64, as YAML or JSON.

mod json;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

use std::borrow::Cow;

use ::base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use encoding_rs::{Encoding, UTF_8};
use serde_json::Value;

/// How deep mappings and lists may nest. serde_json reads 128 levels, and an object must still be
/// readable when a server returns it inside a list, with its managed fields. A CRD spends two or
/// three levels on each level of its schema.
const MAX_DEPTH: usize = 110;

/// One document that is not empty.
#[derive(Debug, PartialEq)]
pub struct Parsed {
    /// Where its content starts, counted from 1.
    pub line: u64,
    pub value: Value,
    /// Where each entry of its top-level `items` starts, if they are written out there.
    pub item_lines: Vec<u64>,
    /// Where it, or one of those entries, first repeats a key of its own. The later value has won.
    pub repeated_key: Option<u64>,
}

/// Why a file cannot be read. The message holds nothing of the file.
#[derive(Debug, PartialEq)]
pub struct SyntaxError {
    pub line: u64,
    pub message: String,
}

impl SyntaxError {
    pub fn new(line: u64, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

fn too_deep() -> String {
    format!("mappings and lists nest more than {MAX_DEPTH} levels deep; flatten them")
}

/// The number of the line that lies `count` lines below `line`.
fn below(line: u64, count: usize) -> u64 {
    line.saturating_add(u64::try_from(count).unwrap_or(u64::MAX))
}

/// Reads UTF-8, or the encoding that a byte order mark names. `None` if the bytes are malformed.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    encoding.decode_without_bom_handling_and_without_replacement(bytes.get(mark..)?)
}

/// Decodes standard base64, with or without padding, and ignores white space.
pub fn base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_PAD_INDIFFERENT.decode(text.split_whitespace().collect::<String>()).ok()
}

/// Reads YAML documents, or JSON values that follow one another. All anchors and aliases together may
/// copy about `max_expansion` bytes of memory.
pub fn documents(text: &str, max_expansion: usize) -> Result<Vec<Parsed>, SyntaxError> {
    let mut found = Vec::new();
    each_document(text, max_expansion, &mut |document| {
        found.push(document);
        Ok(())
    })?;
    Ok(found)
}

type Sink<'a> = dyn FnMut(Parsed) -> Result<(), SyntaxError> + 'a;

/// The same, one at a time. A parsed document takes many times the memory of its text.
pub fn each_document(text: &str, max_expansion: usize, sink: &mut Sink<'_>) -> Result<(), SyntaxError> {
    let mut sink = |document: Parsed| if document.value.is_null() { Ok(()) } else { sink(document) };
    let (rest, line) =
        if text.trim_start().starts_with('{') { json::read(text, &mut sink)? } else { (text, 1) };
    read_yaml(rest, line, max_expansion, &mut sink)
}

/// Refuses a large document that is mostly structure, by an estimate of the memory that it would take.
fn check_size(document: &str, line: u64) -> Result<(), SyntaxError> {
    let weight = |byte| match byte {
        b':' | b'{' | b'?' => 320,
        b',' | b'[' | b'-' | b'\n' => 160,
        _ => 0,
    };
    if document.len() > 1 << 20 && document.bytes().map(weight).sum::<usize>() > 128 << 20 {
        return Err(SyntaxError::new(line, "this document has too many values; split it with `---`"));
    }
    Ok(())
}

fn read_yaml(text: &str, first: u64, mut budget: usize, sink: &mut Sink<'_>) -> Result<(), SyntaxError> {
    let mut document = String::new();
    let mut start = first;
    for (number, line) in (first..).zip(text.lines()) {
        if line.contains(|c: char| c.is_control() && !matches!(c, '\t' | '\r' | '\u{85}')) {
            let message = "control characters are not allowed; save it as UTF-8 text";
            return Err(SyntaxError::new(number, message));
        }
        let Some(after) = line.strip_prefix("---").map(str::trim) else {
            // The last line gets a line break too, which a block scalar keeps, as with kubectl.
            document.push_str(line);
            document.push('\n');
            continue;
        };
        if !after.is_empty() && !after.starts_with('#') {
            return Err(SyntaxError::new(number, "only a comment may follow `---`; start a new line"));
        }
        yaml::read(&document, start, &mut budget)?.map_or(Ok(()), &mut *sink)?;
        document.clear();
        start = number + 1;
    }
    yaml::read(&document, start, &mut budget)?.map_or(Ok(()), &mut *sink)?;
    Ok(())
}

/// The server reads an apply as YAML, which refuses some characters that JSON allows, and takes others for line breaks.
pub fn escaped(json: String) -> String {
    let is_special = |c: char| {
        matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    if !json.contains(is_special) {
        return json;
    }
    json.chars().map(|c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}
