//! Which objects the claims of a spec pick.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{
    BindingSpec, Reason,
    binding::{ClaimReference, Direction, PermissionClaim},
    markers::short_hash,
    status::Flow,
};
use kube::core::Selector;
use serde_json::Value;

use super::jsonpath::Path;
use crate::{
    decide::{Key, Reference, Sources, TypeId},
    link::{Prepared, TypeProblem},
    object::{Kind, Object, Place, Problem, Result, problem},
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

/// In the record on a copy, stands for any claim that lists its name.
pub const BY_NAME: &str = "name";

#[derive(Clone)]
pub struct Claim {
    pub type_id: Arc<TypeId>,
    pub names: BTreeSet<String>,
    /// With what stands for it in the record on a copy.
    pub selector: Option<(Selector, String)>,
    pub paths: Vec<ReferencePath>,
    pub keys: Vec<String>,
}

#[derive(Clone)]
pub struct ReferencePath {
    pub resource: String,
    path: Path,
    suffix: String,
    /// A digest of the three, which is stored on copies.
    pub id: u64,
}

pub fn type_id(flow: Flow, kind: &Kind) -> Arc<TypeId> {
    let sources = if flow == Flow::Import { Sources::OnProvider } else { Sources::InConsumer };
    Arc::new(TypeId::new(flow, kind, sources))
}

fn unbound_reference(resource: &str) -> Problem {
    let message = format!(
        "a reference names {resource}, which the Binding does not bind; correct it, bind it, or remove the reference"
    );
    Problem::new(Reason::InvalidClaim, message)
}

impl Claims {
    pub(in crate::source) fn validate(spec: &BindingSpec) -> Result<()> {
        let may_bind = |resource: &str| {
            spec.resource_selector.is_some() || spec.resources.iter().any(|bound| bound.name == resource)
        };
        spec.permission_claims.iter().enumerate().try_for_each(|(index, claim)| {
            let mirrored = claim.references.iter().find(|reference| spec.mirror(&reference.resource).is_some());
 if let Some(ClaimReference { resource, .. }) = mirrored.filter(|_| claim.direction == Direction::ToProvider) {
   let why = problem!(InvalidClaim, "{resource} is mirrored, so the provider could choose what it is sent; remove the reference");
   return Err(why.about(format!("permissionClaims[{index}]")));
 }
 let unbound = claim.references.iter().find(|reference| !may_bind(&reference.resource));
            let checked = unbound
                .map_or_else(|| Claim::new(claim).map(drop), |path| Err(unbound_reference(&path.resource)));
            checked.map_err(|problem| problem.about(format!("permissionClaims[{index}]")))
        })
    }

    /// The claims that can be read. Only a Binding that is being deleted runs with any other.
    pub fn readable(spec: &BindingSpec, namespace: &str) -> Self {
        let all = spec.permission_claims.iter().filter_map(|claim| Claim::new(claim).ok()).collect();
        Self { all, namespace: namespace.to_owned() }
    }

    /// Whether `resourceSelector` binds what a reference names is known only to the providers.
    pub(in crate::source) fn report_unselected(&self, spec: &BindingSpec, prepared: &mut Prepared) {
        for ReferencePath { resource, .. } in self.all.iter().flat_map(|claim| &claim.paths) {
            let synced =
                prepared.types.iter().any(|synced| synced.id.placed && synced.id.resource == *resource);
            if !synced && spec.resources.iter().all(|bound| bound.name != *resource) {
                let problem = TypeProblem::sync(resource, unbound_reference(resource));
                prepared.report_unless_offered(problem);
            }
        }
    }

    /// What one bound object refers to, in a stable order.
    pub fn references(&self, resource: &str, object: &Object) -> Vec<Reference> {
        let namespace =
            if object.metadata.namespace.is_empty() { &self.namespace } else { &object.metadata.namespace };
        let references = self.all.iter().flat_map(|claim| {
            claim.names_in(resource, object).into_iter().map(|(name, path)| Reference {
                key: Key { type_id: claim.type_id.clone(), place: Place::new(namespace, name) },
                claim: path,
            })
        });
        references.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(in crate::source) fn read_status_of(&self, resource: &str) -> bool {
        let imports = self.all.iter().filter(|claim| claim.type_id.flow == Flow::Import);
        let mut paths = imports.flat_map(|claim| &claim.paths);
        paths.any(|path| path.resource == resource && path.path.may_read(".status"))
    }
}

impl ReferencePath {
    fn new(ClaimReference { resource, json_path, suffix }: &ClaimReference) -> Result<Self> {
        let path = Path::parse(json_path)
            .map_err(|error| problem!(InvalidClaim, "jsonPath {json_path}: {error}"))?;
        let id = u64::from_str_radix(&short_hash(format!("{resource}\n{json_path}\n{suffix}"), 10), 16)
            .unwrap_or_default();
        Ok(Self { resource: resource.clone(), path, suffix: suffix.clone(), id })
    }

    /// What stands for it in the record on a copy.
    pub fn mark(&self) -> String {
        format!("reference:{:010x}", self.id)
    }
}

impl Claim {
    fn new(claim: &PermissionClaim) -> Result<Self> {
        let kind = Kind::from(claim.resource);
        let flow = if claim.direction == Direction::ToProvider { Flow::Export } else { Flow::Import };
        let selector = claim.selector.as_ref().map(|labels| {
            let parsed = selector("selector", labels)
                .map_err(|problem| Problem::new(Reason::InvalidClaim, problem.message))?;
            let mark = format!("selector:{}", short_hash(serde_json::json!(labels).to_string(), 10));
            Ok::<_, Problem>((parsed, mark))
        });
        Ok(Self {
            type_id: type_id(flow, &kind),
            names: claim.names.iter().cloned().collect(),
            selector: selector.transpose()?,
            paths: claim.references.iter().map(ReferencePath::new).collect::<Result<_, _>>()?,
            keys: claim.keys.clone(),
        })
    }

    /// Whether it picks objects that nothing refers to.
    pub fn stands_alone(&self) -> bool {
        !self.names.is_empty() || self.selector.is_some()
    }

    pub fn reads(&self, resource: &str) -> bool {
        self.paths.iter().any(|path| path.resource == resource)
    }

    /// The names that this claim finds in one bound object, each with the ID of its path.
    pub fn names_in(&self, resource: &str, object: &Object) -> Vec<(String, u64)> {
        if !self.reads(resource) {
            return Vec::new();
        }
        let mut root = object.to_map();
        // The provider writes status, and must not choose what it is sent.
        if self.type_id.flow == Flow::Export {
            root.remove("status");
        }
        let root = Value::Object(root);
        let paths = self.paths.iter().filter(|path| path.resource == resource);
        let names = paths.flat_map(|ReferencePath { path, suffix, id, .. }| {
            let found = path.strings(&root).into_iter().filter(|name| !name.is_empty());
            found.take(MOST_NAMES_PER_PATH).map(move |name| (format!("{name}{suffix}"), *id))
        });
        names.filter(|(name, _)| is_object_name(name)).collect()
    }
}

fn is_object_name(name: &str) -> bool {
    name.len() <= 253
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}
