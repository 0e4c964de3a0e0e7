//! From the files of one source to its objects, within the limits of a Binding.

use std::{io::Read, sync::Arc};

use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    parse::{self, MAX_BYTES},
    set::invalid,
};
use crate::object::Result;

const MAX_OBJECTS: usize = 20_000;

/// One source, parsed. This is a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parsed {
    /// For an artifact: its digest, and the path in it.
    pub pin: Option<String>,
    pub confidential: bool,
    pub substitute: bool,
    /// Each as JSON, after where it is written.
    pub objects: Vec<(String, Arc<str>)>,
}

/// What the sources of one Binding have used so far.
#[derive(Default)]
pub struct Usage {
    bytes: usize,
    /// Aliases can make this far more.
    json_bytes: usize,
    objects: usize,
}

impl Usage {
    /// Adds the objects of a file to a source. `place` is what messages call the file; if that ends in `.gz`, it is gzip.
    pub fn read(&mut self, place: &str, file: &mut dyn Read, source: &mut Parsed) -> Result<()> {
        let is_gzip = place.rsplit_once('.').is_some_and(|(_, extension)| extension == "gz");
        let file: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut bytes = Vec::new();
        file.take((MAX_BYTES - self.bytes) as u64 + 1).read_to_end(&mut bytes).map_err(|error| {
            invalid(
                place,
                format!(
                    "it cannot be read ({error}){}",
                    if is_gzip { "; a name that ends in .gz means gzip" } else { "" }
                ),
            )
        })?;
        if self.bytes + bytes.len() > MAX_BYTES {
            return Err(invalid(place, too_large()));
        }
        self.bytes += bytes.len();
        parse::each(&bytes, |document| {
            let mut object = Value::Object(document.object);
            object.sort_all_objects();
            let text = object.to_string();
            self.count(&text)?;
            source.objects.push((format!("{place}, line {}", document.line), text.into()));
            Ok(())
        })
        .map_err(|error| invalid(format!("{place}, line {}", error.line), error.message))
    }

    pub fn count(&mut self, text: &str) -> Result<(), String> {
        self.json_bytes += text.len();
        self.objects += 1;
        if self.objects > MAX_OBJECTS {
            return Err(format!(
                "there are more than {MAX_OBJECTS} objects; split them over several Bindings"
            ));
        }
        if self.json_bytes > 2 * MAX_BYTES { Err(too_large()) } else { Ok(()) }
    }
}

fn too_large() -> String {
    format!("the manifests unpack to more than {} MiB; split them over several Bindings", MAX_BYTES >> 20)
}

/// Whether a file in a directory is read. One that needs a tool to render it is refused, with the command for that.
pub fn is_manifest(path: &str) -> Result<bool, String> {
    let (directory, name) = path.rsplit_once('/').unwrap_or((".", path));
    let command = match name {
        "kustomization.yaml" | "kustomization.yml" | "Kustomization" => "kustomize build",
        "Chart.yaml" => "helm template NAME",
        _ => {
            let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase());
            return Ok(matches!(extension.as_deref(), Some("yaml" | "yml" | "json")));
        }
    };
    Err(format!("bindery renders nothing; run `{command} {directory}`, and pack or commit its output"))
}
