//! What the readers of YAML and JSON have in common.

use serde_json::Value;

/// How deep mappings and lists may nest. serde_json reads 128 levels, and an object must still be
/// readable when a server returns it inside a list, with its managed fields. A CRD spends two or
/// three levels on each level of its schema.
pub const MAX_DEPTH: usize = 110;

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
    pub(super) fn new(line: u64, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

pub fn too_deep() -> String {
    format!("mappings and lists nest more than {MAX_DEPTH} levels deep; flatten them")
}

/// The number of the line that lies `count` lines below `line`.
pub fn below(line: u64, count: usize) -> u64 {
    line.saturating_add(u64::try_from(count).unwrap_or(u64::MAX))
}
