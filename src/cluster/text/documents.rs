//! Splits a file into documents, the way kubectl does before it parses any of them.

use super::{
    json,
    parsed::{Parsed, SyntaxError},
    yaml,
};

/// Reads YAML documents, or JSON values that follow one another. All anchors and aliases together may
/// copy about `max_expansion` bytes of memory.
pub fn documents(text: &str, max_expansion: usize) -> Result<Vec<Parsed>, SyntaxError> {
    let mut found = Vec::new();
    let (rest, line) =
        if text.trim_start().starts_with('{') { json::read(text, &mut found)? } else { (text, 1) };
    read_yaml(rest, line, max_expansion, &mut found)?;
    found.retain(|document| !document.value.is_null());
    Ok(found)
}

fn read_yaml(text: &str, first: u64, mut budget: usize, found: &mut Vec<Parsed>) -> Result<(), SyntaxError> {
    let mut document = String::new();
    let mut start = first;
    for (number, line) in (first..).zip(text.lines()) {
        if line.contains(|c: char| c.is_control() && !matches!(c, '\t' | '\r' | '\u{85}')) {
            return Err(SyntaxError::new(
                number,
                "control characters are not allowed; save it as UTF-8 text",
            ));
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
        found.extend(yaml::read(&document, start, &mut budget)?);
        document.clear();
        start = number + 1;
    }
    found.extend(yaml::read(&document, start, &mut budget)?);
    Ok(())
}
