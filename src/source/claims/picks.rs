//! Which objects the claims of a spec pick.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use bindery_api::{
    BindingSpec, Reason,
    binding::{Direction, PermissionClaim},
    status::Flow,
};
use kube::core::Selector;
use serde_json::Value;

use super::jsonpath::Path;
use crate::{
    cluster::{Kind, Object, Place, Problem},
    engine::{Key, LaneId, Reference},
    source::selector,
};

/// A path into a provider's status could otherwise make any number of keys.
const MOST_NAMES_PER_PATH: usize = 1000;

/// The claims of one Binding.
pub struct Claims {
    pub(super) all: Vec<Claim>,
    /// Where the references of a cluster-scoped object apply.
    namespace: String,
}

#[derive(Clone)]
pub struct Claim {
    /// Tells apart claims that pick one object, and let different keys cross.
    pub fingerprint: u64,
    pub lane: Arc<LaneId>,
    pub kind: Kind,
    pub names: BTreeSet<String>,
    pub selector: Option<Selector>,
    /// The bound resource, the path, and the suffix.
    pub paths: Vec<(String, Path, String)>,
    pub keys: Vec<String>,
}

impl Claims {
    pub fn new(spec: &BindingSpec, namespace: &str) -> Result<Self, Problem> {
        let compile = |(index, claim)| {
            Claim::new(claim).map_err(|problem| problem.about(format!("permissionClaims[{index}]")))
        };
        let all = spec.permission_claims.iter().enumerate().map(compile).collect::<Result<_, _>>()?;
        Ok(Self { all, namespace: namespace.to_owned() })
    }

    /// What one bound object refers to, in a stable order.
    pub fn references(&self, resource: &str, object: &Object) -> Vec<Reference> {
        let namespace =
            if object.metadata.namespace.is_empty() { &self.namespace } else { &object.metadata.namespace };
        let references = self.all.iter().flat_map(|claim| {
            claim.names_in(resource, object).into_iter().map(|name| Reference {
                key: Key { lane: claim.lane.clone(), place: Place::new(namespace, name) },
                claim: claim.fingerprint,
            })
        });
        references.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(in crate::source) fn read_status_of(&self, resource: &str) -> bool {
        let imports = self.all.iter().filter(|claim| claim.lane.flow == Flow::Import);
        imports.flat_map(|claim| &claim.paths).any(|(of, path, _)| of == resource && path.may_read(".status"))
    }
}

impl Claim {
    fn new(claim: &PermissionClaim) -> Result<Self, Problem> {
        let invalid = |message: String| Problem::new(Reason::InvalidClaim, message);
        let kind = Kind::from(claim.resource);
        let paths = claim.references.iter().map(|reference| {
            let path = Path::parse(&reference.json_path)
                .map_err(|error| invalid(format!("jsonPath {}: {error}", reference.json_path)))?;
            Ok((reference.resource.clone(), path, reference.suffix.clone()))
        });
        let mut hasher = DefaultHasher::new();
        serde_json::json!(claim).hash(&mut hasher);
        let labels = claim.selector.as_ref().map(|labels| selector("selector", labels)).transpose();
        Ok(Self {
            fingerprint: hasher.finish(),
            lane: LaneId::new(
                if claim.direction == Direction::ToProvider { Flow::Export } else { Flow::Import },
                &kind,
            ),
            kind,
            names: claim.names.iter().cloned().collect(),
            selector: labels.map_err(|problem| invalid(problem.message))?,
            paths: paths.collect::<Result<_, Problem>>()?,
            keys: claim.keys.clone(),
        })
    }

    /// Whether it picks objects that nothing refers to.
    pub fn stands_alone(&self) -> bool {
        !self.names.is_empty() || self.selector.is_some()
    }

    pub fn reads(&self, resource: &str) -> bool {
        self.paths.iter().any(|(of, ..)| of == resource)
    }

    /// The names that this claim finds in one bound object.
    pub fn names_in(&self, resource: &str, object: &Object) -> Vec<String> {
        if !self.reads(resource) {
            return Vec::new();
        }
        let mut root = object.to_map();
        // The provider writes status, and must not choose what it is sent.
        if self.lane.flow == Flow::Export {
            root.remove("status");
        }
        let root = Value::Object(root);
        let names = self.paths.iter().filter(|(of, ..)| of == resource).flat_map(|(_, path, suffix)| {
            let found = path.strings(&root).into_iter().filter(|name| !name.is_empty());
            found.take(MOST_NAMES_PER_PATH).map(move |name| format!("{name}{suffix}"))
        });
        names.filter(|name| is_object_name(name)).collect()
    }
}

fn is_object_name(name: &str) -> bool {
    name.len() <= 253
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}
