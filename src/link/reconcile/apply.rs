//! Applying a copy.

use bindery_api::{Reason, markers};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Observation, Reconcile, Wanted};
use crate::{
    cluster::Reply,
    decide::{End, Refusal, Repair, ignore},
    link::{
        ledger::{Entry, Fight},
        writer::{Effect, Request, Written},
    },
    object::{Problem, Result, Version},
};

impl Reconcile<'_> {
    pub(super) async fn write_copy(&mut self, effect: Effect) -> Result<()> {
        let Some(wanted) = self.wanted() else { return Ok(()) };
        if let Some(problem) = self.hindrance(wanted).await? {
            self.refusal = Some(problem);
            return Ok(());
        }
        let (object, namespace) = (self.stamp(wanted, Some(&self.observed())), &self.marker.copy.namespace);
        let apply = || self.write(End::Copy, Request::Apply(&object), Some(effect));
        let mut reply = apply().await;
        let goes_up = self.synced.kind.namespaced && !self.key.type_id.is_in_consumer(End::Copy);
        if goes_up && reply.as_ref().is_err_and(|error| error.says_absent(namespace)) {
            reply = match Box::pin(self.create_namespace(namespace)).await {
                Ok(()) => apply().await,
                Err(error) => Err(error),
            };
        }
        let (digest, repair) = (wanted.digest.clone(), self.repair(wanted, &object));
        // One that is refused may be made by a rewrite.
        if let Some(repair) =
            repair.filter(|_| self.fight.is_none() && !matches!(reply, Ok(Written::Outdated)))
        {
            let after = |entry: &Entry| Fight::after(entry.fight.as_deref(), repair, &digest, Instant::now());
            self.fight = self.pass.link.entry(&self.key, after).map(Box::new);
        }
        if self.see_reply(reply).await {
            self.just_written = self.facts().is_some_and(|facts| facts.is_ours() && *facts.digest == digest);
            let message = "the server does not keep the markers of its copy; exempt bindery.dev/ from its admission rules";
            self.refusal = (!self.just_written).then(|| Problem::new(Reason::Rejected, message));
        }
        Ok(())
    }

    /// What somebody has done to the copy, if sending `object` undoes that.
    fn repair(&self, wanted: &Wanted, object: &Value) -> Option<Repair> {
        let had_it = |entry: &Entry| entry.copy.as_ref().is_some_and(|copy| *copy.digest == wanted.digest);
        let Some((facts, copy)) = self.facts().zip(self.copy_body.as_ref()) else {
            let was_deleted = self.facts().is_none() && self.pass.link.entry(&self.key, had_it)?;
            return was_deleted.then(Repair::default);
        };
        let path = wanted.drift(facts).filter(|_| *facts.digest == wanted.digest && self.tried.is_empty())?;
        let repair = Repair::of(&path, object, &copy.metadata);
        // A change to an ignored part of an atomic list takes the whole list from us.
        (wanted.ignored.is_empty()
            || object.pointer(&repair.path) != json!(copy.to_map()).pointer(&repair.path))
        .then_some(repair)
    }

    /// The object to send: what is wanted, with its place, its markers and a precondition.
    pub(super) fn stamp(&self, wanted: &Wanted, condition: Option<&Version>) -> Value {
        let place = self.place_of(End::Copy);
        let live = self.copy_body.as_ref().filter(|_| condition.is_some() && !wanted.ignored.is_empty());
        let live = live.map(|live| Value::Object(live.to_map()));
        let mut object = Value::Object(match live {
            Some(live) => ignore::overlay(&wanted.object, &wanted.ignored, Some(&live)),
            None => wanted.object.clone(),
        });
        let metadata = &mut object["metadata"];
        metadata["name"] = json!(place.name);
        metadata["labels"][markers::OWNER] = json!(self.pass.config.label);
        metadata["annotations"][markers::COPY] = json!(self.marker.to_string());
        metadata["annotations"][markers::DIGEST] = json!(wanted.digest);
        let created_in = self.facts().map_or(wanted.revision.as_deref(), |facts| facts.created_in.as_deref());
        if let Some(revision) = created_in {
            metadata["annotations"][markers::CREATED_IN] = json!(revision);
        }
        if wanted.confidential && !self.synced.kind.is("", "Secret") {
            metadata["annotations"][markers::CONFIDENTIAL] = json!("true");
        }
        let Version { uid, resource_version } = condition.cloned().unwrap_or_default();
        let optional =
            [("namespace", &*place.namespace), ("uid", &uid), ("resourceVersion", &resource_version)];
        for (field, value) in optional.into_iter().filter(|(_, value)| !value.is_empty()) {
            metadata[field] = json!(value);
        }
        object
    }

    /// Takes in the reply to a write of the copy. Returns whether the write landed.
    pub(super) async fn see_reply(&mut self, reply: Reply<Written>) -> bool {
        (self.refusal, self.refused_as) = (None, Refusal::Other);
        let landed = matches!(reply, Ok(Written::Done(_)));
        match reply {
            Ok(Written::Done(copy)) => {
                // A full sweep comes by all else anyway.
                if self.facts().is_some_and(|facts| !facts.is_ours()) && !self.pass.is_full_sweep() {
                    self.spec
                        .sources
                        .iter()
                        .for_each(|source| source.taken_over(&self.pass.link, self.synced));
                }
                self.see_copy(copy);
            }
            Ok(Written::Outdated) => (self.copy, self.copy_body) = (Observation::Unread, None),
            Err(error)
                if error.code() == Some(404)
                    && self.facts().is_some()
                    && matches!(self.read(End::Copy).await, Ok(None)) =>
            {
                self.see_copy(None);
            }
            Err(error) => (self.refused_as, self.refusal) = (error.refusal(), Some(error.into())),
        }
        landed
    }
}
