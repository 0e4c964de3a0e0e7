//! Fields of one bound object that name another. They follow the mapping, and keep both on one provider.

use std::collections::{BTreeMap, BTreeSet};

use bindery_api::{
    BindingSpec,
    binding::Mapping,
    markers::{BINDING, Owner},
};
use serde_json::Value;

use crate::{
    cluster::Session,
    object::{Body, Kind, Meta, Object, Place, Result, problem},
    source::claims::jsonpath::Path,
};

/// Each costs a read.
const MOST: usize = 100;

#[derive(Default)]
pub struct References(Vec<Field>);

struct Field {
    from: String,
    path: Path,
    to: String,
    /// Of several with one path, the first is meant by a value that has no kind.
    is_default: bool,
}

/// What it takes to tell whether a name is that of a bound object.
pub struct Naming<'a> {
    pub consumer: &'a Session,
    pub owner: &'a Owner,
    pub mapping: &'a Mapping,
    /// The bound kinds, each with the namespaces that the Binding has for it.
    pub kinds: Vec<(Kind, &'a BTreeSet<String>)>,
}

impl Naming<'_> {
    /// A reference to an object, made into one to its copy.
    fn of_copy(&self, kind: &Kind, place: &Place, reference: &Value) -> Value {
        let (far, mut value) = (place.mapped(self.mapping, &self.owner.consumer), reference.clone());
        if kind.namespaced && value["namespace"].as_str().is_some_and(|it| !it.is_empty()) {
            value["namespace"] = far.namespace.into();
        }
        *(if value.is_object() { &mut value["name"] } else { &mut value }) = far.name.into();
        value
    }
}

/// The namespace, which may be empty, and the name in a reference.
fn address(reference: &Value) -> Place {
    let name = reference.get("name").unwrap_or(reference);
    Place::new(reference["namespace"].as_str().unwrap_or_default(), name.as_str().unwrap_or_default())
}

/// The objects that one body names.
#[derive(Default)]
pub struct Named {
    /// Each with its metadata, if it is a bound one.
    pub objects: BTreeMap<(Kind, Place), Option<Meta>>,
    /// One that is not bound would have another name if it were, so only the copy shows which of the two is meant.
    pub needs_copy: bool,
}

impl References {
    pub fn new(spec: &BindingSpec) -> Result<Self> {
        let mut fields: Vec<Field> = Vec::new();
        for (resource, reference) in
            spec.bound().flat_map(|it| it.references.iter().map(move |one| (it, one)))
        {
            let (from, to) = (resource.name.clone(), reference.to.clone());
            let path = Path::parse(&reference.json_path).map_err(|error| {
                problem!(InvalidReference, "{from}: jsonPath {}: {error}", reference.json_path)
            })?;
            if spec.resource_selector.is_none() && spec.resources.iter().all(|it| it.name != to) {
                return Err(problem!(
                    InvalidReference,
                    "{from} refers to {to}, which is not in resources; correct it, or add it"
                ));
            }
            let is_default = !fields.iter().any(|other| other.from == from && other.path == path);
            fields.push(Field { from, path, to, is_default });
        }
        Ok(Self(fields))
    }

    pub fn has_any(&self, resource: &str) -> bool {
        self.targets(resource).next().is_some()
    }

    /// The resources that the objects of one may name.
    pub fn targets<'a>(&'a self, resource: &'a str) -> impl Iterator<Item = &'a String> {
        self.of(resource).map(|(_, field)| &field.to)
    }

    fn of<'a>(&'a self, resource: &'a str) -> impl Iterator<Item = (usize, &'a Field)> {
        self.0.iter().filter(move |field| field.from == resource).enumerate()
    }

    /// Looks up what a body names.
    pub async fn find(
        &self,
        naming: &Naming<'_>,
        resource: &str,
        namespace: &str,
        body: &mut Body,
    ) -> Result<Named> {
        let (mut named, mut mapped) = (Named::default(), BTreeSet::new());
        self.visit(naming, resource, namespace, body, |_, kind, place, value| {
            if naming.of_copy(kind, &place, value) != *value {
                mapped.insert((kind.clone(), place.clone()));
            }
            named.objects.insert((kind.clone(), place), None);
        });
        if named.objects.len() > MOST {
            return Err(problem!(Rejected, "it has more than {MOST} references; use fewer"));
        }
        let is_ours = |it: &Meta| {
            !it.is_from_provider()
                && it.annotation(BINDING).is_none_or(|owner| owner == naming.owner.to_string())
        };
        for (object @ (kind, place), found) in &mut named.objects {
            *found = naming.consumer.get_meta(kind, place).await?.filter(is_ours);
            named.needs_copy |= found.is_none() && mapped.contains(object);
        }
        Ok(named)
    }

    /// Rewrites the names of bound objects in a body to those of their copies. Any other is left as it is written,
    /// unless the `copy` has it rewritten: deleting an issuer must not turn its referrers to the provider's own.
    pub fn rewrite(
        &self,
        naming: &Naming<'_>,
        resource: &str,
        namespace: &str,
        body: &mut Body,
        named: &Named,
        copy: Option<&Object>,
    ) {
        let mut sent = BTreeSet::new();
        if let Some(copy) = copy.filter(|_| named.needs_copy) {
            let mut root = Value::Object(copy.body.clone());
            for (index, field) in self.of(resource) {
                field.path.for_each_mut(&mut root, &mut |value| {
                    // The namespace may be a default of the provider's.
                    let place = address(value);
                    sent.extend([(index, Place::global(&place.name)), (index, place)]);
                });
            }
        }
        self.visit(naming, resource, namespace, body, |index, kind, place, value| {
            let far = naming.of_copy(kind, &place, value);
            let is_bound = named.objects.get(&(kind.clone(), place)).is_some_and(Option::is_some);
            if is_bound || sent.contains(&(index, address(&far))) {
                *value = far;
            }
        });
    }

    /// Whether the objects that `start` names lead back to `goal`. Neither could go first then.
    pub async fn leads_to(
        &self,
        naming: &Naming<'_>,
        start: (Kind, Place),
        goal: (&Kind, &Place),
    ) -> Result<bool> {
        let (mut pending, mut seen) = (vec![start], BTreeSet::new());
        while let Some((kind, place)) = pending.pop() {
            if (&kind, &place) == goal || seen.len() == MOST {
                return Ok(true);
            }
            if self.has_any(&kind.resource())
                && seen.insert((kind.clone(), place.clone()))
                && let Some(mut object) = naming.consumer.get::<Object>(&kind, &place).await?
            {
                self.visit(
                    naming,
                    &kind.resource(),
                    &place.namespace,
                    &mut object.body,
                    |_, kind, place, _| {
                        pending.push((kind.clone(), place));
                    },
                );
            }
        }
        Ok(false)
    }

    fn visit(
        &self,
        naming: &Naming<'_>,
        resource: &str,
        namespace: &str,
        body: &mut Body,
        mut each: impl FnMut(usize, &Kind, Place, &mut Value),
    ) {
        // The provider writes status, and must not choose what an object waits for.
        body.remove("status");
        let mut root = Value::Object(std::mem::take(body));
        for (index, Field { path, to, is_default, .. }) in self.of(resource) {
            let Some((kind, namespaces)) = naming.kinds.iter().find(|(kind, _)| kind.resource() == *to)
            else {
                continue;
            };
            path.for_each_mut(&mut root, &mut |value| {
                let text =
                    |field: &str| value.get(field).and_then(Value::as_str).filter(|text| !text.is_empty());
                let fits = text("kind").map_or(*is_default, |named| named == kind.name)
                    && text("group").or(text("apiGroup")).is_none_or(|group| group == kind.group);
                let own = if namespace.is_empty() { &naming.owner.namespace } else { namespace };
                let near = if kind.namespaced { text("namespace").unwrap_or(own) } else { "" };
                let name = value
                    .as_str()
                    .or(text("name"))
                    .filter(|name| !name.is_empty() && !name.contains(['/', '%']) && !name.starts_with('.'));
                if let Some(name) = name.filter(|_| fits && (!kind.namespaced || namespaces.contains(near))) {
                    each(index, kind, Place::new(near, name), value);
                }
            });
        }
        if let Value::Object(changed) = root {
            *body = changed;
        }
    }
}
