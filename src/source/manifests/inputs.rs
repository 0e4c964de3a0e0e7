//! A live read of all of a Binding's sources. One bad source spoils the whole, so that nothing is pruned by mistake.

use std::{collections::BTreeMap, time::Duration};

use bindery_api::{
    binding::{BindingSpec, ManifestSource, Values},
    markers::short_hash,
    status::SourceRevision,
};
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use serde_json::json;

use super::{
    artifact::Artifact,
    files::{Parsed, Usage},
    revision::Content,
    set::invalid,
};
use crate::{
    cluster::{Gate, Session},
    object::{Place, Result, problem},
};

/// Each holds a whole artifact in memory.
static DOWNLOADS: Gate = Gate::new(2, Duration::from_secs(5));

pub struct Inputs {
    /// Each with no objects yet.
    sources: Vec<(Parsed, Input)>,
    values: Vec<Values>,
    pub digest: String,
}

/// What messages call each file, and its content.
pub type Files = Vec<(String, Vec<u8>)>;

enum Input {
    /// After their source's title.
    Files(String, Files),
    Artifact(Artifact),
}

impl Inputs {
    pub async fn read(account: &Session, namespace: &str, spec: &BindingSpec) -> Result<Self> {
        let mut sources = Vec::new();
        for source in &spec.manifests {
            let parsed = Parsed {
                confidential: source.secret_ref.is_some(),
                substitute: source.substitute,
                ..Parsed::default()
            };
            sources.push(match &source.source_ref {
                Some(reference) => {
                    let artifact = Artifact::find(account, namespace, reference).await?;
                    (Parsed { pin: Some(artifact.pin()), ..parsed }, Input::Artifact(artifact))
                }
                None => (parsed, read_keys(account, namespace, source).await?),
            });
        }
        Ok(Self::of(sources, spec))
    }

    /// Files in place of all the sources. They are filled in, or kept secret, if any source is.
    pub fn local(files: Files, spec: &BindingSpec) -> Self {
        let confidential = spec.manifests.iter().any(|source| source.secret_ref.is_some());
        let parsed = Parsed {
            confidential,
            substitute: spec.manifests.iter().any(|source| source.substitute),
            ..Parsed::default()
        };
        Self::of(vec![(parsed, Input::Files("the input".into(), files))], spec)
    }

    fn of(sources: Vec<(Parsed, Input)>, spec: &BindingSpec) -> Self {
        let each = sources.iter().map(|(parsed, input)| match input {
            Input::Files(_, files) => json!([
                parsed,
                files.iter().map(|(place, bytes)| [place.clone(), short_hash(bytes, 32)]).collect::<Vec<_>>()
            ]),
            Input::Artifact(_) => json!(parsed),
        });
        let digest = short_hash(json!([each.collect::<Vec<_>>(), spec.values]).to_string(), 32);
        Self { sources, values: spec.values.clone(), digest }
    }

    pub fn source_revisions(&self) -> Vec<SourceRevision> {
        let mut revisions = Vec::new();
        for (_, input) in &self.sources {
            let Input::Artifact(Artifact { title, revision, .. }) = input else { continue };
            let revision = SourceRevision { source: title.clone(), revision: revision.clone() };
            revisions.extend((!revisions.contains(&revision)).then_some(revision));
        }
        revisions
    }

    /// Parses them. An artifact that `earlier` has is not downloaded again.
    pub async fn unpack(
        self,
        earlier: Option<Content>,
        hosts: &[String],
        timeout: Duration,
    ) -> Result<Content> {
        let (mut usage, mut sources) = (Usage::default(), Vec::new());
        let mut archives = BTreeMap::new();
        for (mut parsed, input) in self.sources {
            let mut known = earlier.iter().flat_map(|content| &content.sources);
            if let Some(known) = known.find(|known| known.pin.is_some() && known.pin == parsed.pin) {
                known
                    .objects
                    .iter()
                    .try_for_each(|(origin, text)| usage.count(text).map_err(|why| invalid(origin, why)))?;
                sources.push(Parsed { objects: known.objects.clone(), ..parsed });
                continue;
            }
            // Several paths of one source usually follow each other, and share its download.
            let title =
                if let Input::Artifact(artifact) = &input { artifact.title.clone() } else { String::new() };
            let archive = match (&input, archives.remove(&title)) {
                (Input::Artifact(artifact), None) => {
                    DOWNLOADS.run(Box::pin(artifact.download(hosts, timeout))).await?
                }
                (_, archive) => archive.unwrap_or_default(),
            };
            let is_plain = |files: &Files| files.iter().all(|(_, bytes)| !bytes.starts_with(&[0x1f, 0x8b]));
            let size = match &input {
                Input::Files(_, files) if is_plain(files) => files.iter().map(|(_, bytes)| bytes.len()).sum(),
                _ => usize::MAX,
            };
            let unpack = move || {
                match input {
                    Input::Artifact(artifact) => artifact.unpack(&archive, &mut usage, &mut parsed)?,
                    Input::Files(title, files) => read_files(&title, &files, &mut usage, &mut parsed)?,
                }
                Ok((usage, parsed, archive))
            };
            let archive;
            (usage, parsed, archive) = sized(size, unpack).await?;
            archives = BTreeMap::from([(title, archive)]);
            sources.push(parsed);
        }
        Ok(Content { sources_digest: self.digest, sources, values: self.values })
    }
}

/// What `status.sourcesDigest` is once the sources have been read as they are now.
pub async fn sources_digest(session: &Session, namespace: &str, spec: &BindingSpec) -> Result<String> {
    Ok(Inputs::read(session, namespace, spec).await?.digest)
}

fn read_files(title: &str, files: &Files, usage: &mut Usage, parsed: &mut Parsed) -> Result<()> {
    files.iter().try_for_each(|(place, bytes)| usage.read(place, &mut &bytes[..], parsed))?;
    let empty = || {
        problem!(
            InvalidManifest,
            "{title} holds no object; to prune all that it held, take it out of manifests"
        )
    };
    if parsed.objects.is_empty() { Err(empty()) } else { Ok(()) }
}

/// Runs work on this many bytes of manifests. If they are few, another thread would cost more than it saves.
pub async fn sized<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= 16 << 10 { work() } else { aside(work).await }
}

/// Runs what would hold up the other tasks of a thread.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|_| Err(invalid("the manifests", "they could not be parsed")))
}

async fn read_keys(account: &Session, namespace: &str, source: &ManifestSource) -> Result<Input> {
    let name =
        source.config_map_ref.as_ref().or(source.secret_ref.as_ref()).map_or("", |reference| &reference.name);
    let place = Place::new(namespace, name);
    let binary = |data: Option<BTreeMap<String, ByteString>>| {
        data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0))
    };
    let (title, keys): (_, Option<Files>) = if source.secret_ref.is_some() {
        (
            format!("Secret {name}"),
            account.read::<Secret>(&place).await?.map(|secret| binary(secret.data).collect()),
        )
    } else {
        let keys = account.read::<ConfigMap>(&place).await?.map(|map| {
            let texts = map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
            texts.chain(binary(map.binary_data)).collect()
        });
        (format!("ConfigMap {name}"), keys)
    };
    let keys = keys.ok_or_else(|| {
        problem!(InvalidManifest, "{title} does not exist; create it, or take it out of manifests")
    })?;
    let files = keys.into_iter().map(|(key, bytes)| (format!("{title}, key {key}"), bytes)).collect();
    Ok(Input::Files(title, files))
}
