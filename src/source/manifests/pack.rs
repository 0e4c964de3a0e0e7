//! Files into the one key of a source, checked as the controller would check them.

use std::collections::BTreeMap;

use flate2::Compression;
use serde_json::Value;

use super::{
    files::{Parsed, Usage},
    inputs::Files,
    parse,
    set::{Manifest, invalid},
    store::gzip,
    template,
};
use crate::object::{Body, Result, problem};

pub struct Packed {
    /// One line of JSON for each object, so that how the files were saved makes no difference.
    pub gzip: Vec<u8>,
    pub objects: usize,
    /// Where the first Secret among them is written.
    pub secret: Option<String>,
}

pub fn pack(files: &Files) -> Result<Packed> {
    let (mut usage, mut source) = (Usage::default(), Parsed::default());
    files.iter().try_for_each(|(place, bytes)| usage.read(place, &mut &bytes[..], &mut source))?;
    if source.objects.is_empty() {
        return Err(problem!(
            InvalidManifest,
            "the input holds no object; did the command before this one fail?"
        ));
    }
    let (mut seen, mut secret, mut text) = (BTreeMap::new(), None, String::new());
    for (origin, json) in &source.objects {
        let mut written: Body = serde_json::from_str(json).unwrap_or_default();
        // Only the Binding knows whether expressions are filled in, and with what.
        let stand_in = &mut |expression: &str| Ok(bindery_api::markers::short_hash(expression, 8).into());
        if let Some(Value::Object(metadata)) = written.get_mut("metadata") {
            // The stand-in is text, where an expression may give a whole map.
            let is_expression = |value: &Value| value.as_str().is_some_and(|it| it.starts_with("${{"));
            metadata.retain(|field, value| {
                !(matches!(&**field, "labels" | "annotations") && is_expression(value))
            });
        }
        let mut object = template::fill(written.clone(), stand_in).unwrap_or(written);
        parse::check(&mut object).map_err(|why| invalid(origin, why))?;
        let Manifest { group, kind, namespace, name, .. } =
            Manifest::new(String::new(), json.clone(), None, &object, "");
        if (&*group, &*kind) == ("", "Secret") {
            secret.get_or_insert_with(|| origin.clone());
        }
        let what = format!("{kind} {name}");
        if let Some(first) = seen.insert((group, kind, namespace, name), origin) {
            return Err(invalid(origin, format!("{what} is also at {first}; remove one")));
        }
        text.extend([json, "\n"]);
    }
    let mut again = Parsed::default();
    Usage::default().read("the packed form", &mut text.as_bytes(), &mut again)?;
    if let Some(((origin, _), _)) =
        source.objects.iter().zip(&again.objects).find(|(one, other)| one.1 != other.1)
    {
        return Err(invalid(origin, "it would not be read back as it is; deliver it without packing"));
    }
    Ok(Packed { gzip: gzip(text.as_bytes(), Compression::best()), objects: source.objects.len(), secret })
}
