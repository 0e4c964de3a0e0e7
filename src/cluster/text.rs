//! Text as people save it: in any Unicode encoding, in wrapped base64, as YAML or JSON.

mod documents;
mod json;
mod parsed;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

use std::borrow::Cow;

use ::base64::Engine;
use ::base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use encoding_rs::{Encoding, UTF_8};

pub use self::{
    documents::documents,
    parsed::{Parsed, SyntaxError},
};

/// Reads UTF-8, or the encoding that a byte order mark names. `None` if the bytes are malformed.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    encoding.decode_without_bom_handling_and_without_replacement(bytes.get(mark..)?)
}

/// Decodes standard base64, with or without padding, and ignores white space.
pub fn base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_PAD_INDIFFERENT.decode(text.split_whitespace().collect::<String>()).ok()
}
