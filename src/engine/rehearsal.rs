//! Running the planner without its writes, for `diff`, `unbind` and `prune`. The one write that is made
//! is the delete of a stray that `prune` has condemned.

use bindery_api::{markers, status::Flow};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::{
    Health, Key, Sighting, drift,
    facts::Observation,
    pass::End,
    plan::{Action, Verdict},
    reconcile::Reconcile,
};
use crate::cluster::{Kind, Object, Place, Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Create,
    Update,
    Status,
    Delete,
    Release,
}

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
    /// For a stray: which one, down to the UID of the copy.
    pub stray: Option<(Key, Box<str>)>,
}

/// Takes the writes of a rehearsal.
#[derive(Default)]
pub struct Notebook {
    pub changes: Mutex<Vec<PlannedWrite>>,
    /// The strays that are really deleted, if they still are strays.
    pub condemned: Vec<(Key, Box<str>)>,
}

impl Reconcile<'_> {
    /// Executes a read, and notes a write. A verdict ends the reconcile.
    pub async fn rehearse(
        &mut self,
        action: &Action,
        notebook: &Notebook,
    ) -> Result<Option<Verdict>, Problem> {
        let effect = match action {
            Action::ReadSource | Action::ReadCopy | Action::Confirm => {
                return self.execute(action).await.map(|()| None);
            }
            Action::Place | Action::Annotate(_) => {
                if let Some(origin) = self.desire.as_mut().and_then(|desire| desire.origin.as_mut()) {
                    (origin.placed, origin.annotates) = (true, false);
                }
                return Ok(None);
            }
            Action::NoteUnreached | Action::LetGo => return Ok(Some(Verdict::Gone)),
            // What is shown needs the copy's body; and a presumption needs checking.
            _ if self.copy_body.is_none() && !matches!(self.copy, Observation::Absent) => {
                return self.execute(&Action::ReadCopy).await.map(|()| None);
            }
            Action::Create => Effect::Create,
            Action::Update { .. } => Effect::Update,
            Action::MirrorStatus { .. } => Effect::Status,
            Action::Delete => Effect::Delete,
            Action::Release => Effect::Release,
        };
        let change = self.describe(action, effect);
        let condemned = effect == Effect::Delete
            && change.stray.as_ref().is_some_and(|stray| notebook.condemned.contains(stray));
        if condemned {
            self.execute(action).await?;
            if self.refusal.is_some() || matches!(self.copy, Observation::Unread) {
                return Ok(None);
            }
        }
        if condemned || notebook.condemned.is_empty() {
            notebook.changes.lock().push(change);
        }
        let removed = matches!(effect, Effect::Delete | Effect::Release);
        if removed && !condemned {
            self.pass.link.pretend_removed(&self.key, effect);
        }
        Ok(Some(if removed { Verdict::Gone } else { Verdict::Synced(Health::Ready) }))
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
        let stray = self.lane.flow() == Flow::Bound && matches!(self.source, Sighting::Absent);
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
            stray: self.facts().filter(|_| stray).map(|facts| (self.key.clone(), facts.version.uid.clone())),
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
