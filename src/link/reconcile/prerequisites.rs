//! What must be on the provider before a copy is written: the objects that it refers to, and its namespace.

use bindery_api::{Reason, markers};
use k8s_openapi::api::core::v1::Namespace;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Reconcile, run};
use crate::{
    cluster::{ListQuery, Reply},
    decide::{Action, End, Key, Ownership, Plan, Reference, Verdict, Wanted},
    link::{
        extent::Extent,
        state::{Event, Holder},
        synced_type::SyncedType,
    },
    object::{Kind, Place, Problem, Result, problem},
};

impl Reconcile<'_> {
    /// References count while the copy is ours, or about to be.
    pub(super) async fn note_references(&self, next: &Plan) {
        let writes = matches!(next, Plan::Do(Action::Create | Action::Update));
        let ours = self.facts().filter(|facts| facts.is_ours());
        let Some(wanted) = self.wanted().filter(|_| writes || ours.is_some()) else { return };
        let known = self.pass.link.read(|state| state.ledger.references(&self.key).to_vec());
        let mut references = wanted.references.clone();
        // The copy needs what it referred to until it has been changed.
        if ours.is_some_and(|facts| *facts.digest != wanted.digest) {
            references.extend_from_slice(&known);
            references.sort();
            references.dedup();
        }
        if references != known {
            let holder = if self.pass.is_full_sweep() { Holder::FullSweep } else { Holder::Other };
            self.pass.link.tell(Event::Refers(self.key.clone(), references, holder)).await;
        }
    }

    /// Brings what goes before the copy up to date. Returns why the copy must not follow.
    pub(super) async fn hindrance(&self, wanted: &Wanted) -> Result<Option<Problem>> {
        let link = &self.pass.link;
        if !link.read(|state| state.writable.contains(&self.key.type_id, &self.key.place.namespace)) {
            let place = ListQuery::new(&self.synced.kind, &self.marker.copy.namespace);
            return Ok(Some(self.pass.provider.peek(&place).await.map_or_else(Problem::from, |_| {
                link.send(Event::Check(Extent::resource(&self.key.type_id.resource)));
                problem!(Progressing, "it is about to be synced")
            })));
        }
        for reference @ Reference { key, .. } in &wanted.references {
            let sent =
                link.entry(key, |entry| entry.is_at_rest() && matches!(entry.verdict, Verdict::Synced(_)));
            let goes_up = key.type_id.is_in_consumer(End::Source) && reference.claim != Reference::BY_OBJECT;
            let Some(synced) = link.synced(&key.type_id).filter(|_| goes_up && sent != Some(true)) else {
                continue;
            };
            let (work, lease) = link.claim(key).await;
            run(self.pass, self.spec, &synced, work, lease).await;
            let blocker = match link.entry(key, |entry| entry.verdict.clone()) {
                Some(Verdict::Trouble(problem)) if problem.may_pass() => {
                    return Err(problem.about(format!("waiting for {key}")));
                }
                None | Some(Verdict::Gone) if self.facts().is_none() => self.stranger(&synced, key).await?,
                _ => link.read(|state| state.ledger.blocker([reference])),
            };
            if blocker.is_some() {
                return Ok(blocker);
            }
        }
        Ok(None)
    }

    /// A source may come later than the object that refers to it. Until then, a new copy must not be left to use
    /// somebody else's object of that name.
    async fn stranger(&self, synced: &SyncedType, key: &Key) -> Result<Option<Problem>> {
        let (pass, marker) = (self.pass, self.pass.reader.marker(synced, &key.place));
        let Some(found) = pass.provider.get_meta(&synced.kind, &Place::from(&marker.copy)).await? else {
            return Ok(None);
        };
        let is_strange = match Ownership::of(&found, &pass.config.label, &marker) {
            Ownership::Rival { same_source, .. } => !same_source,
            other if other.may_be_written() => false,
            other => self.spec.source(&synced.id)?.conflict(&pass.config, &other).is_some(),
        };
        // A local object of that name has not gone up because it came from there.
        let local = pass.session(key, End::Source).get_meta(&synced.kind, &key.place);
        if !is_strange || local.await?.is_some_and(|local| pass.link.provider().is_origin_of(&local)) {
            return Ok(None);
        }
        let message = format!(
            "it refers to {key}, which does not exist here, and the provider has somebody else's of that name; use another name"
        );
        Ok(Some(Problem::new(Reason::ClaimBlocked, message)))
    }

    pub(super) async fn create_namespace(&self, name: &str) -> Reply<()> {
        // If a source has the namespace, it must come from there.
        let link = &self.pass.link;
        for synced in link.types().iter().filter(|synced| synced.kind.is("", "Namespace")) {
            let key = synced.id.key(Place::global(name));
            if link.entry(&key, |_| ()).is_some() {
                let (work, lease) = link.claim(&key).await;
                run(self.pass, self.spec, synced, work, lease).await;
            }
        }
        let metadata =
            json!({ "name": name, "labels": { markers::CREATED_FOR: self.pass.config.owner.consumer } });
        let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata });
        let (kind, nowhere) = (Kind::of::<Namespace>(), Place::default());
        match self.pass.provider.create::<IgnoredAny>(&kind, &nowhere, "", &namespace).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }
}
