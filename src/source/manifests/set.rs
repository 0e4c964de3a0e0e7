//! The manifests of one provider. Each is kept as JSON text, which takes a fraction of the memory of its tree.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{
    parse,
    template::{self, Results},
};
use crate::object::{Body, Kind, Place, Problem, Result, problem};

pub struct Manifest {
    /// Where it is written, for messages.
    pub origin: String,
    pub group: String,
    pub version: String,
    pub kind: String,
    /// As written, else the default. A cluster-scoped kind ignores it.
    pub namespace: String,
    pub name: String,
    pub confidential: bool,
    /// If it is a CRD: the group, the kind and the served versions.
    pub defines: Option<(String, String, Vec<String>)>,
    /// The value of `bindery.dev/rendered-from`, if its name may differ with the provider's labels.
    pub rendered_from: Option<String>,
    /// Before substitution.
    text: Arc<str>,
    results: Option<Arc<Results>>,
}

impl Manifest {
    /// `object` is what `text` gives with the `results`.
    pub fn new(
        origin: String,
        text: Arc<str>,
        results: Option<Arc<Results>>,
        object: &Body,
        default_namespace: &str,
    ) -> Self {
        let string = |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
        let metadata = |field: &str| string(object.get("metadata").and_then(|metadata| metadata.get(field)));
        let (api_version, kind, namespace) =
            (string(object.get("apiVersion")), string(object.get("kind")), metadata("namespace"));
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let definition = object
            .get("spec")
            .filter(|_| (group, &*kind) == ("apiextensions.k8s.io", "CustomResourceDefinition"));
        let defines = definition.map(|spec| {
            let served =
                spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
            (
                string(spec.get("group")),
                string(spec["names"].get("kind")),
                served.map(|it| string(it.get("name"))).collect(),
            )
        });
        Self {
            origin,
            group: group.into(),
            version: version.into(),
            kind,
            namespace: if namespace.is_empty() { default_namespace.into() } else { namespace },
            name: metadata("name"),
            confidential: false,
            defines,
            rendered_from: None,
            text,
            results,
        }
    }

    pub fn object(&self) -> Result<Body> {
        build(&self.text, self.results.as_deref()).map_err(|why| invalid(&self.origin, why))
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    pub fn place(&self, kind: &Kind) -> Place {
        Place::new(if kind.namespaced { &self.namespace } else { "" }, &self.name)
    }
}

/// The checked object that a text gives.
pub fn build(text: &str, results: Option<&Results>) -> Result<Body, String> {
    let mut object = serde_json::from_str(text).map_err(|_| "it is no JSON object")?;
    if let Some(results) = results {
        object = template::fill(object, &mut |expression| results.get(expression))?;
    }
    parse::check(&mut object)?;
    Ok(object)
}

pub fn invalid(place: impl std::fmt::Display, why: impl std::fmt::Display) -> Problem {
    problem!(InvalidManifest, "{place}: {why}")
}

type ByName = BTreeMap<String, Vec<Arc<Manifest>>>;

#[derive(Default)]
pub struct ManifestSet {
    /// By group and kind.
    manifests: BTreeMap<(String, String), ByName>,
    /// Unset if there are no sources.
    pub revision: Option<String>,
    /// Of the provider's name, labels and annotations, if anything is filled in.
    pub provider_digest: String,
}

impl ManifestSet {
    pub fn add(&mut self, manifest: Arc<Manifest>) {
        let of_kind = self.manifests.entry((manifest.group.clone(), manifest.kind.clone())).or_default();
        of_kind.entry(manifest.name.clone()).or_default().push(manifest);
    }

    /// It changes whenever the manifests do.
    pub fn digest(&self) -> String {
        self.revision.clone().unwrap_or_default() + &self.provider_digest
    }

    pub fn all(&self) -> impl Iterator<Item = &Manifest> {
        self.manifests.values().flat_map(BTreeMap::values).flatten().map(|it| &**it)
    }

    pub fn of_kind(&self, group: &str, kind: &str) -> impl Iterator<Item = &Manifest> {
        self.manifests
            .get(&(group.into(), kind.into()))
            .into_iter()
            .flat_map(BTreeMap::values)
            .flatten()
            .map(|it| &**it)
    }

    pub fn find(&self, kind: &Kind, place: &Place) -> Result<Option<&Manifest>> {
        let of_kind = self.manifests.get(&(kind.group.clone(), kind.name.clone()));
        let named =
            of_kind.and_then(|of_kind| of_kind.get(&place.name)).into_iter().flatten().map(|it| &**it);
        let mut found = named.filter(|manifest| !kind.namespaced || manifest.namespace == place.namespace);
        match (found.next(), found.next()) {
            (Some(first), Some(again)) => Err(invalid(
                &again.origin,
                format!("{} {place} is also at {}; remove one", kind.name, first.origin),
            )),
            (only, _) => Ok(only),
        }
    }

    /// Whether two manifests are one object depends on the kind's scope, which only the provider knows.
    pub fn check_unique(&self, kind: &Kind) -> Result<()> {
        self.of_kind(&kind.group, &kind.name)
            .try_for_each(|manifest| self.find(kind, &manifest.place(kind)).map(drop))
    }

    /// The group, kind and served versions of each CRD among them, with its name.
    pub fn definitions(&self) -> impl Iterator<Item = (&str, &(String, String, Vec<String>))> {
        let crds = self.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
        crds.filter_map(|crd| Some((&*crd.name, crd.defines.as_ref()?)))
    }

    /// Whether one of the manifests is the CRD of this kind.
    pub fn defines(&self, group: &str, kind: &str) -> bool {
        self.definitions().any(|(_, defined)| (&*defined.0, &*defined.1) == (group, kind))
    }
}
