//! What a provider would say to a write of a bound object. It goes by the stored status, so any replica can answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bindery_api::{
    Binding, Reason,
    binding::Admission,
    markers::{self, CopyMarker, Owner},
    status::{Flow, InventoryEntry, ProviderState as Phase},
};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::SelectorExt;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    registry::place_of,
    shard::{Update, updates},
    status::remembered,
};
use crate::{
    cluster::{Connector, ListQuery, Session, kubeconfig::Allowances},
    decide::{Ownership, Wanted, ignore},
    link::ProviderState,
    object::{Kind, Meta, Object, Place, Problem, Result, tidy},
    source::{Naming, References, ResolvedSpec, likely_provider, selector},
};

const MOST_WARNINGS: usize = 10;

#[derive(Default)]
pub struct Review {
    pub denial: Option<String>,
    pub warnings: Vec<String>,
}

impl Review {
    pub fn unchecked(why: &str) -> Self {
        Self { denial: None, warnings: vec![format!("its provider could not check it: {why}")] }
    }
}

pub struct Reviewer {
    pub home: Session,
    /// The controller's.
    pub namespace: String,
    pub allowances: Allowances,
    /// Those that bind anything. Unset until they have been listed.
    pub bindings: watch::Sender<Option<BTreeMap<Place, Arc<Binding>>>>,
}

fn bound(binding: &Binding) -> impl Iterator<Item = &InventoryEntry> {
    binding.inventory().iter().filter(|entry| entry.flow == Flow::Bound)
}

fn asks(binding: &Binding) -> bool {
    binding.spec.admission != Admission::Off && !binding.spec.suspend && !binding.is_deleting()
}

impl Reviewer {
    /// Keeps `bindings` current, for ever.
    pub async fn follow(&self) {
        let (mut updates, mut known, mut listed) = (updates(&self.home, ""), BTreeMap::new(), false);
        while let Some(update) = updates.next().await {
            let changed = match update {
                Update::Set(place, Some(binding)) if bound(&binding).next().is_some() => {
                    known.insert(place, binding);
                    true
                }
                Update::Set(place, _) => known.remove(&place).is_some(),
                Update::Listed(places) => {
                    known.retain(|place, _| places.contains(place));
                    listed = true;
                    true
                }
            };
            if changed && listed {
                self.bindings.send_replace(Some(known.clone()));
            }
        }
    }

    /// The kinds whose writes are to be reviewed.
    pub fn kinds(&self) -> Option<BTreeSet<Kind>> {
        let bindings = self.bindings.borrow();
        Some(
            bindings
                .as_ref()?
                .values()
                .filter(|it| asks(it))
                .flat_map(|it| bound(it))
                .map(Kind::from)
                .collect(),
        )
    }

    /// The object is in the version that `kind` has.
    pub async fn review(&self, kind: &Kind, object: &Object) -> Review {
        let (meta, resource) = (&object.metadata, kind.resource());
        let covers = |entry: &InventoryEntry| {
            entry.resource() == resource && (!entry.namespaced || entry.namespaces.contains(&meta.namespace))
        };
        let mut bindings: Vec<_> = (self.bindings.borrow().iter().flat_map(BTreeMap::values))
            .filter(|binding| bound(binding).any(covers) && binding.spec.mirror(&resource).is_none())
            .cloned()
            .collect();
        bindings.sort_by_key(|binding| binding.metadata.creation_timestamp.clone());
        for binding in bindings {
            match Box::pin(self.review_for(&binding, kind, object)).await {
                Ok(None) => {}
                Ok(Some(review)) => return review,
                Err(problem) => {
                    tracing::debug!(binding = %place_of(&binding), "no dry run: {problem}");
                    // The details are about a kubeconfig that the author of the object may not read.
                    return Review::unchecked(&format!(
                        "{}; see Binding {}",
                        problem.reason,
                        place_of(&binding)
                    ));
                }
            }
        }
        Review::default()
    }

    /// `None` if the object is not this Binding's.
    async fn review_for(&self, binding: &Binding, kind: &Kind, object: &Object) -> Result<Option<Review>> {
        let (Place { namespace, name }, spec, meta, resource) =
            (place_of(binding), &binding.spec, &object.metadata, kind.resource());
        let Some((status, consumer)) =
            binding.status.as_ref().and_then(|it| Some((it, it.consumer_id.clone()?)))
        else {
            return Ok(None);
        };
        let (owner, providers) = (
            Owner { consumer, namespace, name },
            remembered(status).into_iter().map(Arc::new).collect::<Vec<_>>(),
        );
        let resolved = ResolvedSpec { spec: spec.clone(), ..ResolvedSpec::default() };
        let mut index = likely_provider(&resolved, &owner, &resource, meta, &providers);
        let (references, is_new) = (References::new(spec)?, meta.label(markers::PLACED_ON).is_none());
        let may_follow =
            is_new && meta.annotation(markers::CLUSTER_ID).is_none() && references.has_any(&resource);
        if index.is_none() && !may_follow || is_new && !self.covers(binding, meta).await? {
            return Ok(None);
        }
        let account = spec.service_account_name.as_ref().or(status.default_service_account.as_ref());
        let consumer = account
            .map_or_else(|| self.home.clone(), |account| self.home.acting_as(&owner.namespace, account));
        // A tenant's provider gets to see only what a sweep could read for it.
        let may_read = if account.is_some() {
            match consumer.peek(&ListQuery::new(kind, &meta.namespace)).await {
                Err(error) if error.is_forbidden() => false,
                reply => reply.map(|_| true)?,
            }
        } else {
            owner.namespace == self.namespace || owner.namespace == meta.namespace
        };
        if !may_read || !asks(binding) {
            return Ok(may_read.then(Review::default));
        }
        let kinds = bound(binding).map(|entry| (entry.into(), &entry.namespaces)).collect();
        let (naming, mut body) = (
            Naming { consumer: &consumer, owner: &owner, mapping: &spec.mapping, kinds },
            object.body.clone(),
        );
        let named = references.find(&naming, &resource, &meta.namespace, &mut body).await?;
        if let Some(id) = named
            .objects
            .values()
            .flatten()
            .find_map(|other| other.label(markers::PLACED_ON))
            .filter(|_| may_follow)
        {
            index = providers.iter().position(|provider| provider.stands_for(id));
        }
        let Some((provider, stored)) =
            index.and_then(|index| providers.get(index).zip(status.providers.get(index)))
        else {
            return Ok(None);
        };
        if stored.state == Some(Phase::Failing) {
            return Err(Problem::new(
                stored.reason.as_deref().and_then(|it| it.parse().ok()).unwrap_or(Reason::Unreachable),
                "",
            ));
        }
        let wanted = |copy: Option<&Object>| {
            references.rewrite(&naming, &resource, &meta.namespace, &mut body, &named, copy);
            let mut wanted = Wanted::crossing(kind, meta, body);
            wanted.ignore(ignore::paths(&spec.ignore_fields, &resource, &meta.place()));
            wanted
        };
        self.dry_run(binding, &owner, provider, kind, meta.place(), wanted).await.map(Some)
    }

    /// The inventory also has the namespaces that were covered once.
    async fn covers(&self, binding: &Binding, object: &Meta) -> Result<bool> {
        let Some(labels) = binding.spec.namespace_selector.as_ref().filter(|_| !object.namespace.is_empty())
        else {
            return Ok(
                object.namespace.is_empty() || binding.metadata.namespace.as_ref() == Some(&object.namespace)
            );
        };
        let (namespace, selector) =
            (Place::global(&object.namespace), selector("namespaceSelector", labels)?);
        Ok(self
            .home
            .get_meta(&Kind::of::<Namespace>(), &namespace)
            .await?
            .is_some_and(|it| selector.matches(&it.labels)))
    }

    async fn dry_run(
        &self,
        binding: &Binding,
        owner: &Owner,
        provider: &ProviderState,
        kind: &Kind,
        near: Place,
        wanted: impl FnOnce(Option<&Object>) -> Wanted,
    ) -> Result<Review> {
        let allowances = self.allowances.for_namespace(&owner.namespace, &self.namespace);
        let connection = Connector::new(self.home.clone(), &owner.namespace, allowances)
            .connect(&provider.secret, provider.id.as_deref())
            .await?;
        let (session, far, name) =
            (connection.session, near.mapped(&binding.spec.mapping, &owner.consumer), &provider.name);
        let marker = CopyMarker {
            consumer: owner.consumer.clone(),
            binding: owner.binding(),
            provider: None,
            manifest: false,
            source: kind.address(&near),
            copy: kind.address(&far),
        };
        let copy = session.get::<Object>(kind, &far).await?;
        // A refusal can quote the stored object, so one that is not this object's copy is never sent to.
        if copy
            .as_ref()
            .is_some_and(|copy| !Ownership::of(&copy.metadata, &owner.label(), &marker).may_be_written())
        {
            return Ok(Review::unchecked(&format!(
                "provider {name} has an object of that name which is not its copy"
            )));
        }
        let wanted = wanted(copy.as_ref());
        let live = copy.as_ref().map(|copy| Value::Object(copy.to_map()));
        let mut sent = Value::Object(match &live {
            Some(live) => ignore::overlay(&wanted.object, &wanted.ignored, Some(live)),
            None => wanted.object,
        });
        let condition = match copy {
            Some(copy) => json!({ "uid": copy.metadata.uid }),
            None => json!({ "resourceVersion": crate::object::Version::ONLY_IF_ABSENT }),
        };
        let marks = json!({ "name": far.name, "labels": { markers::OWNER: owner.label() }, "annotations": { markers::COPY: marker.to_string() } });
        for patch in [condition, marks] {
            json_patch::merge(&mut sent["metadata"], &patch);
        }
        let said = |text: &str| tidy(&format!("provider {name}: {text}"), 900);
        match session.dry_run_warnings(kind, &far, &sent).await {
            Ok(warnings) => Ok(Review {
                denial: None,
                warnings: warnings.iter().take(MOST_WARNINGS).map(|it| said(it)).collect(),
            }),
            // It is created with the first copy.
            Err(error) if error.says_absent(&far.namespace) => Ok(Review::default()),
            Err(error)
                if error.problem().invalid
                    || error.is_forbidden() && error.problem().reason == Reason::Rejected =>
            {
                let refusal = said(&error.to_string());
                Ok(match binding.spec.admission {
                    Admission::Deny => Review { denial: Some(refusal), warnings: Vec::new() },
                    _ => Review { denial: None, warnings: vec![refusal] },
                })
            }
            Err(error) => Err(error.into()),
        }
    }
}
