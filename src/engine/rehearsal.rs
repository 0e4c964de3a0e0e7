//! Running the planner without its writes, for `diff`, `unbind` and `prune`. The only writes that are made are
//! the removals that a person has confirmed.

use std::collections::{BTreeMap, BTreeSet};

use bindery_api::{markers, status::Flow};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::{
    Health, Intent, Key, Sighting, drift,
    facts::Observation,
    pass::End,
    plan::{Action, Verdict},
    reconcile::Reconcile,
};
use crate::{
    cluster::{Kind, Object, Place, Problem, discovery},
    decide::removal::Cause,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Create,
    Update,
    Replace,
    Status,
    Delete,
    Release,
}

/// One copy, down to its UID.
pub type CopyId = (Key, Box<str>);

/// A write that a sweep would make.
#[derive(Clone, Debug)]
pub struct PlannedWrite {
    pub provider: String,
    pub kind: Kind,
    pub place: Place,
    pub in_consumer: bool,
    pub effect: Effect,
    /// Both are cut down to our fields, and are not masked.
    pub before: Option<Map<String, Value>>,
    pub after: Option<Map<String, Value>>,
    pub confidential: bool,
    /// For a delete or a release: why, and of what.
    pub removal: Option<(Cause, CopyId)>,
}

impl PlannedWrite {
    /// A write in the consumer, with no content to show.
    pub fn local(effect: Effect, kind: Kind, place: Place) -> Self {
        let (provider, before, after, removal) = Default::default();
        Self { provider, kind, place, in_consumer: true, effect, before, after, confidential: false, removal }
    }
}

/// Takes the writes of a rehearsal.
#[derive(Default)]
pub struct Notebook {
    changes: Mutex<BTreeMap<(String, Kind, Place, bool), PlannedWrite>>,
    /// The copies that are really removed, if that is still what the planner says.
    pub confirmed: Mutex<BTreeSet<CopyId>>,
    /// Pruning waits for nothing.
    pub impatient: bool,
}

impl Notebook {
    pub fn new(impatient: bool) -> Self {
        Self { impatient, ..Self::default() }
    }

    /// A later plan for the same object takes the place of an earlier one.
    pub fn note(&self, write: PlannedWrite) {
        let object = (write.provider.clone(), write.kind.clone(), write.place.clone(), write.in_consumer);
        self.changes.lock().insert(object, write);
    }

    /// In a stable order.
    pub fn take(&self) -> Vec<PlannedWrite> {
        std::mem::take(&mut *self.changes.lock()).into_values().collect()
    }
}

impl Reconcile<'_> {
    /// Executes a read, and notes a write. A verdict ends the reconcile.
    pub async fn rehearse(
        &mut self,
        action: &Action,
        notebook: &Notebook,
    ) -> Result<Option<Verdict>, Problem> {
        let elsewhere = matches!(self.desire.as_ref().map(|desire| &desire.intent), Some(Intent::PlaceOn(_)));
        let effect = match action {
            Action::ReadSource | Action::ReadCopy | Action::FindCause | Action::Verify(_) => {
                return self.execute(action).await.map(|()| None);
            }
            Action::Place | Action::Annotate(_) if !elsewhere => {
                if let Some(origin) = self.desire.as_mut().and_then(|desire| desire.origin.as_mut()) {
                    (origin.placed, origin.annotates) = (true, false);
                }
                return Ok(None);
            }
            Action::Place | Action::Annotate(_) | Action::NoteUnreached | Action::LetGo => {
                return Ok(Some(Verdict::Gone));
            }
            // What is shown needs the copy's body; and a presumption needs checking.
            _ if self.copy_body.is_none() && !matches!(self.copy, Observation::Absent) => {
                return self.execute(&Action::ReadCopy).await.map(|()| None);
            }
            Action::Create => Effect::Create,
            Action::Update | Action::ForgetRelease => Effect::Update,
            Action::Replace(_) => Effect::Replace,
            Action::MirrorStatus { .. } => Effect::Status,
            Action::Delete(_) => Effect::Delete,
            Action::Release { .. } => Effect::Release,
        };
        let change = self.describe(action, effect);
        if let Some(wanted) = self.wanted().filter(|_| matches!(action, Action::Create | Action::Update)) {
            self.refusal = self.hindrance(wanted).await?;
            if self.refusal.is_some() {
                return Ok(None);
            }
            self.try_write().await?;
        }
        let confirmed =
            change.removal.as_ref().is_some_and(|(_, copy)| notebook.confirmed.lock().contains(copy));
        if confirmed {
            self.execute(action).await?;
            if self.refusal.is_some() || matches!(self.copy, Observation::Unread) {
                return Ok(None);
            }
        }
        if confirmed || notebook.confirmed.lock().is_empty() {
            notebook.note(change);
        }
        Ok(match effect {
            Effect::Create | Effect::Update if self.refusal.is_some() => None,
            Effect::Delete | Effect::Release => {
                if !confirmed {
                    self.pass.link.pretend_removed(&self.key, effect);
                }
                Some(Verdict::Gone)
            }
            _ => Some(
                self.refusal
                    .clone()
                    .filter(|_| effect == Effect::Status)
                    .map_or(Verdict::Synced(Health::Ready), Verdict::Trouble),
            ),
        })
    }

    /// Dry-runs a write whose refusal leads to a replacement, or holds up pruning.
    async fn try_write(&mut self) -> Result<(), Problem> {
        // A custom resource may be valid only once a CRD of the same sweep has landed.
        let holds_up = self.lane.flow() == Flow::Manifest && !discovery::may_be_custom(&self.lane.kind.group);
        let Some(wanted) = self.wanted().filter(|wanted| holds_up || wanted.force && self.facts().is_some())
        else {
            return Ok(());
        };
        let object = self.stamp(wanted, Some(&self.observed()));
        let reply = self
            .session(End::Copy)?
            .dry_run_apply(&self.kind_of(wanted), &self.place_of(End::Copy), &object)
            .await;
        if let Some(error) = reply.err().filter(crate::cluster::Error::is_invalid) {
            (self.refusal, self.refused_as_invalid) =
                (Some(error.confidential(wanted.confidential).into()), true);
        }
        Ok(())
    }

    fn describe(&self, action: &Action, effect: Effect) -> PlannedWrite {
        let end = if effect == Effect::Status { End::Source } else { End::Copy };
        let (before, after) = match (action, &self.source, &self.copy_body) {
            (Action::MirrorStatus { copy_is_current }, Sighting::Whole(source), Some(copy)) => {
                let mirror = self.desire.as_ref().and_then(|desire| desire.origin.as_ref()?.mirror);
                let only = |status: Option<Value>| {
                    Some(status.map(|status| ("status".into(), status)).into_iter().collect())
                };
                (
                    only(source.status().cloned()),
                    only(mirror.and_then(|mirror| mirror.translate(copy, *copy_is_current))),
                )
            }
            (_, _, copy) => {
                let after = self.wanted().map(|wanted| wanted.object.clone());
                (
                    copy.as_ref().map(|copy| our_part(copy, after.as_ref().unwrap_or(&Map::new()))),
                    after.map(bare),
                )
            }
        };
        PlannedWrite {
            provider: self.pass.link.standing().name.clone(),
            kind: self.lane.kind.clone(),
            place: self.place_of(end),
            in_consumer: end.is_in_consumer(self.lane.flow()),
            effect,
            before,
            after,
            // A manifest that is no longer there may have come from a Secret.
            confidential: self.wanted().map_or(self.lane.flow() != Flow::Bound, |wanted| wanted.confidential),
            removal: self
                .cause()
                .zip(self.facts().map(|facts| (self.key.clone(), facts.version.uid.clone()))),
        }
    }
}

fn our_part(copy: &Object, wanted: &Map<String, Value>) -> Map<String, Value> {
    let mut part = drift::owned_part(copy.metadata.applied_fields().unwrap_or("{}"), &copy.to_map(), wanted);
    for field in ["apiVersion", "kind"] {
        part.extend(copy.body.get(field).map(|value| (field.to_owned(), value.clone())));
    }
    bare(part)
}

/// Without the metadata that is the same on both sides, or is ours.
fn bare(mut object: Map<String, Value>) -> Map<String, Value> {
    if let Some(Value::Object(mut metadata)) = object.remove("metadata") {
        metadata.retain(|_, marks| {
            marks.as_object_mut().is_some_and(|marks| {
                marks.retain(|name, _| {
                    ![markers::OWNER, markers::COPY, markers::DIGEST].contains(&name.as_str())
                });
                !marks.is_empty()
            })
        });
        object.extend((!metadata.is_empty()).then(|| ("metadata".to_owned(), metadata.into())));
    }
    object
}
