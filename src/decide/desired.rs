//! What should become of one key, as plain data for the planner.

use std::collections::BTreeMap;

use bindery_api::{
    binding::DeletionPolicy,
    markers::{self, short_hash},
};
use serde_json::{Map, Value, json};

use super::{Facts, StatusDigest, drift, ignore, key::Reference, removal::Cause, status::SourceStatus};
use crate::object::{Body, Kind, Meta, Object, Problem, Version, may_embed_object};

/// What is known of a source.
#[derive(Clone, Debug, Default)]
pub enum SourceState {
    #[default]
    Unread,
    Absent,
    /// Its metadata, from a watch.
    Metadata(Box<Meta>),
    Whole(Box<Object>),
}

impl SourceState {
    pub fn meta(&self) -> Option<&Meta> {
        match self {
            Self::Unread | Self::Absent => None,
            Self::Metadata(meta) => Some(meta),
            Self::Whole(object) => Some(&object.metadata),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Desired {
    pub intent: Intent,
    /// The source, where it is a bound object that this link may write to.
    pub bound: Option<BoundObject>,
    /// The source's annotation `bindery.dev/deletion-policy`, which may not have reached the copy.
    pub annotation: Option<DeletionPolicy>,
}

impl From<Intent> for Desired {
    fn from(intent: Intent) -> Self {
        Self { intent, bound: None, annotation: None }
    }
}

#[derive(Clone, Debug)]
pub enum Intent {
    /// The whole source must be read first.
    Unread,
    Keep(Wanted),
    Remove(Cause),
    /// Nothing seems to want the copy. Why not is told from the copy itself.
    Unwanted,
    /// The copy stays as it is.
    Spare,
    /// The bound object has a released copy on the provider with this ID, and belongs there.
    PlaceOn(String),
    /// Touch no copy, and say why.
    Hold(Problem),
    /// The source is another claim's copy. The text names that claim's Binding.
    Clash(String),
    /// It is none of this link's business.
    Ignore,
}

/// The copy that should exist.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// All that is applied, but for name, namespace and markers.
    pub object: Body,
    pub digest: String,
    /// The API version that it is written in.
    pub version: String,
    /// Re-create the copy when an immutable field changes.
    pub force: bool,
    /// The status that the copy is to have, if the source's goes with it.
    pub status: Option<StatusDigest>,
    /// The copy deletes itself when it is done, and is created again only when it changes.
    pub once: bool,
    pub confidential: bool,
    /// The revision that a new copy is marked as created in.
    pub revision: Option<String>,
    /// The paths that keep their live value, as JSON Pointers.
    pub ignored: Vec<String>,
    /// The claimed objects that it refers to.
    pub references: Vec<Reference>,
    /// Reported, although the copy is in sync.
    pub warning: Option<Problem>,
}

impl Wanted {
    /// An object that crosses from one cluster to another, and leaves behind what ties it to its own.
    pub fn crossing(kind: &Kind, source: &Meta, body: Body) -> Self {
        let portable = |marks: &BTreeMap<String, String>| -> Body {
            let kept = marks.iter().filter(|(name, value)| !is_tracking_mark(name, value));
            kept.map(|(name, value)| (name.clone(), json!(value))).collect()
        };
        let metadata =
            json!({ "labels": portable(&source.labels), "annotations": portable(&source.annotations) });
        let mut object = body;
        object.insert("metadata".into(), metadata);
        Self::written(kind, object)
    }

    /// Adds an annotation of ours, so that a copy without it is out of date.
    pub fn annotated(mut self, name: &str, value: &str) -> Self {
        self.object.entry("metadata").or_insert(Value::Null)["annotations"][name] = value.into();
        self.digest = short_hash(format!("{} {name} {value}", self.digest), 32);
        self
    }

    /// Leaves these paths to others. The digest changes, so that a copy is put right when they are no longer ignored.
    pub fn ignore(&mut self, paths: Vec<String>) {
        // Another digest would have it run again.
        if !paths.is_empty() && !self.once {
            self.digest = short_hash(format!("{} {paths:?}", self.digest), 32);
        }
        self.ignored = paths;
    }

    /// The first field of a copy that is not as we left it.
    pub fn drift(&self, copy: &Facts) -> Option<Vec<String>> {
        if self.ignored.is_empty() {
            return drift::first_change(&copy.fields, &self.object);
        }
        drift::first_change(&copy.fields, &ignore::overlay(&self.object, &self.ignored, None))
    }

    /// An object as somebody wrote it for the cluster that it goes to.
    pub fn written(kind: &Kind, mut object: Body) -> Self {
        let mut metadata = match object.remove("metadata") {
            Some(Value::Object(metadata)) => metadata,
            _ => Map::new(),
        };
        metadata.retain(|field, value| {
            if let Some(marks) = value.as_object_mut() {
                marks.retain(|name, _| !is_ours_or_kubectls(name));
            }
            let filled = value.as_object().is_none_or(|marks| !marks.is_empty()) && !value.is_null();
            filled && matches!(field.as_str(), "labels" | "annotations" | "finalizers")
        });
        object.remove("status");
        object.insert("metadata".into(), metadata.into());
        object.insert("apiVersion".into(), kind.api_version().into());
        object.insert("kind".into(), kind.name.clone().into());
        object.sort_keys();
        object.values_mut().for_each(Value::sort_all_objects);
        let digest = short_hash(serde_json::to_vec(&object).unwrap_or_default(), 32);
        let (version, confidential) = (kind.version.clone(), kind.is("", "Secret"));
        Self { object, digest, version, confidential, ..Self::default() }
    }
}

fn is_ours_or_kubectls(name: &str) -> bool {
    use markers::{
        BINDING, COPY, CREATED_IN, DEFINED_BY, DIGEST, FORCE, ORPHANED, OWNER, PLACED_ON, PROBLEM,
        RELEASED_BY,
    };
    [BINDING, COPY, CREATED_IN, DEFINED_BY, DIGEST, FORCE, ORPHANED, OWNER, PLACED_ON, PROBLEM, RELEASED_BY]
        .contains(&name)
        || name == "kubectl.kubernetes.io/last-applied-configuration"
}

/// A tool in the other cluster would take an object with one of these for its own, and prune it.
fn is_tracking_mark(name: &str, value: &str) -> bool {
    const TOOLS: [&str; 5] = [
        "argocd.argoproj.io/",
        "kustomize.toolkit.fluxcd.io/",
        "helm.toolkit.fluxcd.io/",
        "meta.helm.sh/",
        "applyset.kubernetes.io/",
    ];
    TOOLS.iter().any(|prefix| name.starts_with(prefix))
        || may_embed_object(name)
        || matches!(name, "app.kubernetes.io/instance" | markers::CLUSTER_ID)
        || name.starts_with(markers::PREFIX) && name != markers::DELETION_POLICY
        || name == "app.kubernetes.io/managed-by" && value == "Helm"
}

/// A bound object in the consumer.
#[derive(Clone, Debug, Default)]
pub struct BoundObject {
    pub version: Version,
    /// It has all of our marks, for this link's provider.
    pub placed: bool,
    /// It has our finalizer or a mark of placement.
    pub marked: bool,
    /// It is to be let go, whether or not its copy can be reached.
    pub orphaned: bool,
    /// Its annotation `bindery.dev/problem`.
    pub problem: Option<String>,
    /// Whether that annotation is this Binding's to write.
    pub annotates: bool,
    pub deleting: bool,
    /// Its present spec has not reached its provider.
    pub unsent: bool,
    /// Its status, if the whole object was read.
    pub status: Option<SourceStatus>,
}

impl BoundObject {
    pub fn of(meta: &Meta, status: Option<SourceStatus>) -> Self {
        Self {
            version: meta.version(),
            placed: false,
            marked: meta.has_finalizer(markers::SYNC_FINALIZER)
                || meta.label(markers::PLACED_ON).is_some()
                || meta.annotation(markers::BINDING).is_some(),
            orphaned: false,
            problem: meta.annotation(markers::PROBLEM).map(str::to_owned),
            annotates: true,
            unsent: false,
            deleting: meta.deleting(),
            status,
        }
    }
}

/// The patch that releases exactly this state of a copy.
pub fn releasing(copy: &Version, owner_label: &str, orphaned: bool) -> Value {
    copy.patch(json!({
        "labels": { markers::OWNER: null, markers::RELEASED_BY: owner_label },
        "annotations": { markers::ORPHANED: orphaned.then_some("true") },
    }))
}

/// The patch that takes every mark of ours from exactly this state of a bound object.
pub fn unmarking(meta: &Meta, finalizer_goes: impl Fn(&str) -> bool) -> Value {
    let finalizers: Vec<_> = meta.finalizers.iter().filter(|name| !finalizer_goes(name)).collect();
    meta.version().patch(json!({
        "finalizers": finalizers,
        "labels": { markers::PLACED_ON: null },
        "annotations": { markers::BINDING: null, markers::PROBLEM: null },
    }))
}

/// Whether an object deletes itself when it is done.
pub fn runs_once(kind: &Kind, object: &Body) -> bool {
    kind.is("batch", "Job")
        && object.get("spec").is_some_and(|spec| spec["ttlSecondsAfterFinished"].is_number())
}

/// Whether it is a StatefulSet whose volumes are deleted with it.
pub fn takes_volumes(object: &Body) -> bool {
    object
        .get("spec")
        .is_some_and(|spec| spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete")
}

/// Whether a Job is complete or has failed, whatever `healthChecks` make of it.
pub fn has_ended(job: &Object) -> bool {
    let mut conditions =
        job.status().and_then(|status| status["conditions"].as_array()).into_iter().flatten();
    conditions.any(|it| (it["type"] == "Complete" || it["type"] == "Failed") && it["status"] == "True")
}
