//! Reading all of a Binding's manifests. One bad source spoils the whole, so that nothing is pruned by mistake.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Weak},
};

use bindery_api::{
    Reason,
    binding::{ManifestSource, Mapping},
    markers::Owner,
};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::parse::{Document, parse};
use crate::{
    cluster::{Session, text::SyntaxError},
    link::Config,
    object::{Body, Kind, Place, Problem, Result},
};

/// Parsing more than this would hold up the other tasks of a thread.
const PARSED_IN_PLACE: usize = 16 << 10;

/// What pruning waits for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Patience {
    /// Until the sources have stopped changing, and every manifest is applied.
    #[default]
    Full,
    /// Only for the manifests, in a single sweep.
    Applied,
    None,
}

/// Where manifests come from.
pub enum Supply {
    Sources(Vec<ManifestSource>),
    Given(Arc<ManifestSet>),
}

pub struct Manifest {
    /// Where it is written, for messages.
    pub origin: String,
    pub group: String,
    pub version: String,
    pub kind: String,
    /// As written, else the default. A cluster-scoped kind ignores it.
    pub namespace: String,
    pub name: String,
    pub object: Body,
    pub confidential: bool,
}

impl Manifest {
    pub fn new(object: Body, origin: String, default_namespace: &str, confidential: bool) -> Self {
        let text = |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
        let metadata = |field: &str| text(object.get("metadata").and_then(|metadata| metadata.get(field)));
        let (api_version, namespace) = (text(object.get("apiVersion")), metadata("namespace"));
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        Self {
            origin,
            group: group.into(),
            version: version.into(),
            kind: text(object.get("kind")),
            namespace: if namespace.is_empty() { default_namespace.into() } else { namespace },
            name: metadata("name"),
            object,
            confidential,
        }
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.object.get("metadata")?["annotations"][name].as_str()
    }

    pub fn place(&self, kind: &Kind) -> Place {
        Place::new(if kind.namespaced { &self.namespace } else { "" }, &self.name)
    }
}

#[derive(Default)]
pub struct ManifestSet {
    /// By group, kind and name.
    manifests: BTreeMap<(String, String), BTreeMap<String, Vec<Manifest>>>,
    /// Of the sources, for this process to tell when they change.
    pub digest: u64,
}

impl ManifestSet {
    pub fn add(&mut self, manifest: Manifest) {
        let of_kind = self.manifests.entry((manifest.group.clone(), manifest.kind.clone())).or_default();
        of_kind.entry(manifest.name.clone()).or_default().push(manifest);
    }

    pub fn all(&self) -> impl Iterator<Item = &Manifest> {
        self.manifests.values().flat_map(BTreeMap::values).flatten()
    }

    pub fn of_kind(&self, group: &str, kind: &str) -> impl Iterator<Item = &Manifest> {
        self.manifests.get(&(group.into(), kind.into())).into_iter().flat_map(BTreeMap::values).flatten()
    }

    pub fn find(&self, kind: &Kind, place: &Place) -> Result<Option<&Manifest>> {
        let of_kind = self.manifests.get(&(kind.group.clone(), kind.name.clone()));
        let named = of_kind.and_then(|of_kind| of_kind.get(&place.name)).into_iter().flatten();
        let mut found = named.filter(|manifest| !kind.namespaced || manifest.namespace == place.namespace);
        match (found.next(), found.next()) {
            (Some(first), Some(again)) => Err(invalid(format!(
                "{}: {} {place} is also at {}; remove one",
                again.origin, kind.name, first.origin
            ))),
            (only, _) => Ok(only),
        }
    }

    /// Whether two manifests are one object depends on the kind's scope, which only the provider knows.
    pub fn check_unique(&self, kind: &Kind) -> Result<()> {
        self.of_kind(&kind.group, &kind.name)
            .try_for_each(|manifest| self.find(kind, &manifest.place(kind)).map(drop))
    }

    /// Whether one of the manifests is the CRD of this kind.
    pub fn defines(&self, group: &str, kind: &str) -> bool {
        let mut specs = self
            .of_kind("apiextensions.k8s.io", "CustomResourceDefinition")
            .filter_map(|crd| crd.object.get("spec"));
        specs.any(|spec| spec["group"] == group && spec["names"]["kind"] == kind)
    }
}

fn invalid(message: String) -> Problem {
    Problem::new(Reason::InvalidManifest, message)
}

impl Supply {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Sources(sources) if sources.is_empty())
    }
}

/// What all links of a Binding know about its sources, across changes of its spec.
#[derive(Default)]
pub struct Memory {
    pub patience: Patience,
    /// Kept for as long as a pass has it, so that passes which run together parse it once.
    parsed: tokio::sync::Mutex<Weak<ManifestSet>>,
    /// By the ID of each provider: the digest of what it is to have, and since when that has been the same.
    pub(super) seen: Mutex<BTreeMap<String, (u64, Instant)>>,
}

impl Memory {
    pub fn new(patience: Patience) -> Arc<Self> {
        Arc::new(Self { patience, ..Self::default() })
    }

    /// Notes the state of the sources, and returns since when they have been in it.
    pub(super) fn see(&self, provider: &str, digest: u64) -> Instant {
        let mut seen = self.seen.lock();
        let unchanged = seen.get(provider).filter(|(known, _)| *known == digest);
        let since = unchanged.map_or_else(Instant::now, |(_, since)| *since);
        seen.insert(provider.to_owned(), (digest, since));
        since
    }

    /// Always reads the sources.
    pub(super) async fn load(&self, config: &Config, sources: &[ManifestSource]) -> Result<Arc<ManifestSet>> {
        let files = Files::read(&config.account, &config.owner.namespace, sources).await?;
        let mut parsed = self.parsed.lock().await;
        let set = match parsed.upgrade().filter(|set| set.digest == files.digest) {
            Some(set) => set,
            None => files.parse(&config.owner, &config.mapping).await?,
        };
        *parsed = Arc::downgrade(&set);
        Ok(set)
    }
}

/// The content of all sources.
pub struct Files {
    /// Each with its title, and whether it is a Secret.
    sources: Vec<(String, bool, Keys)>,
    digest: u64,
}

type Keys = Vec<(String, Vec<u8>)>;

impl Files {
    pub async fn read(account: &Session, namespace: &str, references: &[ManifestSource]) -> Result<Self> {
        let (mut sources, mut hasher) = (Vec::new(), DefaultHasher::new());
        for reference in references {
            let (title, keys) = read(account, namespace, reference).await?;
            sources.push((title, reference.secret_ref.is_some(), keys));
        }
        sources.hash(&mut hasher);
        Ok(Self { sources, digest: hasher.finish() })
    }

    pub async fn parse(self, owner: &Owner, mapping: &Mapping) -> Result<Arc<ManifestSet>> {
        let mut set = ManifestSet { digest: self.digest, ..ManifestSet::default() };
        let default_namespace = mapping.map_namespace(&owner.consumer, &owner.namespace);
        for (title, confidential, keys) in self.sources {
            let mut empty = true;
            for (key, bytes) in keys {
                let at = |line: u64| format!("{title}, key {key}, line {line}");
                let documents = parse_aside(bytes).await;
                let unreadable =
                    |error: SyntaxError| invalid(format!("{}: {}", at(error.line), error.message));
                for document in documents.map_err(unreadable)? {
                    let origin = at(document.line);
                    set.add(Manifest::new(document.object, origin, &default_namespace, confidential));
                    empty = false;
                }
            }
            if empty {
                return Err(invalid(format!(
                    "{title} holds no object; to prune all that it held, take it out of manifests"
                )));
            }
        }
        Ok(Arc::new(set))
    }
}

/// What to call a source, and its keys.
async fn read(account: &Session, namespace: &str, source: &ManifestSource) -> Result<(String, Keys)> {
    let name =
        source.config_map_ref.as_ref().or(source.secret_ref.as_ref()).map_or("", |reference| &reference.name);
    let place = Place::new(namespace, name);
    let binary = |data: Option<BTreeMap<String, k8s_openapi::ByteString>>| {
        data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0))
    };
    let (title, keys) = if source.secret_ref.is_some() {
        let secret = account.read::<Secret>(&place).await?;
        (format!("Secret {name}"), secret.map(|secret| binary(secret.data).collect()))
    } else {
        let keys = account.read::<ConfigMap>(&place).await?.map(|map| {
            let texts = map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
            texts.chain(binary(map.binary_data)).collect()
        });
        (format!("ConfigMap {name}"), keys)
    };
    let keys = keys
        .ok_or_else(|| invalid(format!("{title} does not exist; create it, or take it out of manifests")))?;
    Ok((title, keys))
}

async fn parse_aside(bytes: Vec<u8>) -> Result<Vec<Document>, SyntaxError> {
    if bytes.len() <= PARSED_IN_PLACE {
        return parse(&bytes);
    }
    let parsed = tokio::task::spawn_blocking(move || parse(&bytes)).await;
    parsed.unwrap_or_else(|_| Err(SyntaxError::new(1, "it could not be parsed")))
}
