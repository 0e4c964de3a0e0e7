//! The writer of `diff`, `unbind` and `prune`. It notes each write, and answers as the server would have. The only
//! writes that it makes are the removals that a person has confirmed.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use bindery_api::markers::{CONFIDENTIAL, COPY, CREATED_IN, DEFINED_BY, DIGEST, OWNER};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::writer::{Effect, Live, Request, Write, Writer, Written};
use crate::{
    cluster::{Error, Reply},
    decide::{
        removal::Cause,
        view::{self, Addition},
    },
    object::{Body, Crd, Kind, Meta, Object, Place},
};

/// A write that a sweep would make.
#[derive(Clone, Debug)]
pub struct PlannedWrite {
    pub provider: String,
    pub kind: Kind,
    pub place: Place,
    pub in_consumer: bool,
    pub effect: Effect,
    /// Both are cut down to our fields, and are not masked.
    pub before: Option<Body>,
    pub after: Option<Body>,
    pub confidential: bool,
    /// For a delete or a release: why, and the UID of the copy.
    pub removal: Option<(Cause, String)>,
}

#[derive(Default)]
pub struct DryRun {
    notes: Mutex<Notes>,
    /// Whether the server is asked about every apply, and not only about those whose refusal would change the plan.
    asks_always: bool,
    /// Only refusals matter, so no object is kept.
    forgetful: bool,
}

/// By provider, resource and place. The consumer has no name.
pub type ById<T> = BTreeMap<(String, String, Place), T>;

#[derive(Default)]
struct Notes {
    planned: ById<PlannedWrite>,
    pretended: ById<Option<Box<Object>>>,
    confirmed: BTreeSet<String>,
    additions: ById<Vec<Addition>>,
    rewritten: BTreeSet<(String, String, Place)>,
}

impl DryRun {
    pub fn new(asks_always: bool) -> Self {
        Self { asks_always, ..Self::default() }
    }

    pub fn preflight() -> Self {
        Self { asks_always: true, forgetful: true, ..Self::default() }
    }

    /// Whether a refusal would hold in a real sweep, where the earlier writes have landed and the controller sends it.
    fn believes(&self, write: &Write<'_>, refusal: &Error) -> bool {
        let notes = self.notes.lock();
        let is_planned = |kinds: &[&str]| {
            notes.planned.values().any(|it| it.provider == write.provider && kinds.contains(&&*it.kind.name))
        };
        match refusal.code() {
            Some(404 | 409) => false,
            Some(403) if write.in_consumer => false,
            Some(403) => {
                write.kind.name != "Pod" || !is_planned(&["ServiceAccount", "PriorityClass", "RuntimeClass"])
            }
            _ => {
                let (crds, own) = (Kind::of::<Crd>().resource(), Place::global(write.kind.resource()));
                !notes.planned.contains_key(&(write.provider.to_owned(), crds, own))
            }
        }
    }

    /// What others have added to copies, and the writes so far have left there.
    pub fn additions(&self) -> ById<Vec<Addition>> {
        std::mem::take(&mut self.notes.lock().additions)
    }

    /// Forgets what was pretended, and returns the plan in a stable order. From now on, the copies with the
    /// `confirmed` UIDs are really removed if the planner still says so, and nothing else is noted.
    pub fn restart(&self, confirmed: BTreeSet<String>) -> Vec<PlannedWrite> {
        let notes = std::mem::replace(&mut *self.notes.lock(), Notes { confirmed, ..Notes::default() });
        notes.planned.into_values().collect()
    }
}

#[async_trait]
impl Writer for DryRun {
    async fn write(&self, write: Write<'_>) -> Reply<Written> {
        let Write { session, kind, place, request, confidential, .. } = write;
        let id = (if write.in_consumer { "" } else { write.provider }.into(), kind.resource(), place.clone());
        let pretended = self.notes.lock().pretended.get(&id).cloned();
        // The server has not seen the rewrite that lets this apply land.
        let asks = (write.decisive || self.asks_always) && self.notes.lock().rewritten.take(&id).is_none();
        let before = match pretended {
            Some(object) => object,
            None => session.get(kind, place).await?,
        };
        // A copy that is only presumed to be absent may be there, and then has to be read.
        let creates = matches!(request, Request::Apply(object) if object["metadata"]["uid"].is_null());
        if creates == before.is_some() {
            let already_deleted =
                write.effect == Some(Effect::Release) && self.notes.lock().pretended.contains_key(&id);
            return Ok(if already_deleted { Written::Done(None) } else { Written::Outdated });
        }
        let mut planned = describe(&write, before.as_deref());
        if let (Request::Rewrite { patch, .. }, Some(planned)) = (request, &mut planned) {
            // The server puts its defaults back.
            let stored = session
                .rewrite(kind, place, patch, true)
                .await
                .map_err(|error| error.confidential(confidential))?;
            planned.after = Some(whole(stored.to_map()));
        }
        let confirmed = |(_, uid): &(Cause, String)| self.notes.lock().confirmed.contains(uid);
        if let Some(planned) = planned.clone().filter(|it| it.removal.as_ref().is_some_and(confirmed)) {
            let written = Live.write(write).await?;
            if matches!(written, Written::Done(_)) {
                self.notes.lock().planned.insert(id, planned);
            }
            return Ok(written);
        }
        if let Some(mut planned) = planned.filter(|_| self.notes.lock().confirmed.is_empty()) {
            if self.forgetful {
                (planned.before, planned.after) = (None, None);
            }
            // The first write of an object shows what changes. A refused update may turn into a replacement.
            let (effect, mut notes) = (planned.effect, self.notes.lock());
            let first = notes.planned.entry(id.clone()).or_insert(planned.clone());
            if effect == Effect::Replace {
                first.effect = effect;
            } else if matches!(request, Request::Rewrite { .. }) {
                *first = planned;
                notes.rewritten.insert(id.clone());
            }
        }
        if let (Request::Apply(object), true) = (request, asks)
            && let Some(error) = session.dry_run_apply(kind, place, object).await.err().filter(|error| {
                if self.asks_always { self.believes(&write, error) } else { error.is_invalid() }
            })
        {
            return Err(error.confidential(confidential));
        }
        let mut after = pretend(request, before.unwrap_or_default());
        after.iter_mut().filter(|_| self.forgetful).for_each(|object| object.body.clear());
        let mut notes = self.notes.lock();
        notes.additions.entry(id.clone()).or_default().retain(|Addition { path, .. }| match request {
            Request::Apply(sent) => sent.pointer(path).is_none(),
            Request::Rewrite { object, .. } => object.pointer(path).is_some(),
            Request::Patch(..) => write.effect != Some(Effect::Release),
            Request::Delete(_) => false,
        });
        notes.pretended.insert(id, after.clone());
        Ok(Written::Done(after))
    }

    fn is_dry_run(&self) -> bool {
        true
    }

    fn saw(&self, provider: &str, kind: &Kind, copy: &Object) {
        if self.forgetful {
            return;
        }
        let id = (provider.to_owned(), kind.resource(), copy.metadata.place());
        self.notes.lock().additions.entry(id).or_insert_with(|| view::additions(copy));
    }

    fn pretended(&self, provider: &str, kind: &Kind, place: &Place) -> Option<Written> {
        let id = (provider.to_owned(), kind.resource(), place.clone());
        self.notes.lock().pretended.get(&id).cloned().map(Written::Done)
    }
}

/// The object after a request, as far as the planner looks at it: by its metadata.
fn pretend(request: Request<'_>, mut object: Box<Object>) -> Option<Box<Object>> {
    let (Request::Apply(sent) | Request::Rewrite { object: sent, .. } | Request::Patch(_, sent)) = request
    else {
        return None;
    };
    if let Some(change) = sent.get("metadata") {
        let fields = std::mem::take(&mut object.metadata.managed_fields);
        let mut metadata = json!(object.metadata);
        json_patch::merge(&mut metadata, change);
        object.metadata = Meta { managed_fields: fields, ..serde_json::from_value(metadata).ok()? };
    }
    if object.metadata.uid.is_empty() {
        object.metadata.uid = "pretended".into();
    }
    if let Request::Apply(Value::Object(sent)) = request {
        object.body.extend(sent.clone().into_iter().filter(|(field, _)| field != "metadata"));
    }
    Some(object)
}

fn describe(write: &Write<'_>, live: Option<&Object>) -> Option<PlannedWrite> {
    let effect = write.effect?;
    let status =
        |status: Option<&Value>| Some(status.iter().map(|&it| ("status".into(), it.clone())).collect());
    let (before, after) = match (write.request, effect) {
        (Request::Patch(_, Value::Array(steps)), _) => {
            (status(live?.status()), status(steps.last().and_then(|step| step.get("value"))))
        }
        (Request::Apply(Value::Object(sent)), _) => {
            (live.map(|live| our_part(live, sent)), Some(bare(sent.clone())))
        }
        (Request::Rewrite { .. }, _) => (live.map(|live| whole(live.to_map())), None),
        (_, Effect::Delete) => (live.map(|live| our_part(live, &Map::new())), None),
        // Only bindery's marks change.
        _ => (None, None),
    };
    Some(PlannedWrite {
        provider: write.provider.to_owned(),
        in_consumer: write.in_consumer,
        before,
        after,
        confidential: write.confidential
            || live.is_some_and(|live| live.metadata.annotation(CONFIDENTIAL).is_some()),
        removal: write.cause.zip(live.map(|live| live.metadata.uid.clone())),
        effect,
        kind: write.kind.clone(),
        place: write.place.clone(),
    })
}

fn our_part(copy: &Object, wanted: &Body) -> Body {
    let mut part = view::owned_part(copy.metadata.applied_fields().unwrap_or("{}"), &copy.to_map(), wanted);
    for field in ["apiVersion", "kind"] {
        part.extend(copy.body.get(field).map(|value| (field.to_owned(), value.clone())));
    }
    bare(part)
}

fn whole(mut object: Body) -> Body {
    object.remove("status");
    bare(object)
}

/// Without the metadata that is the same on both sides, or is ours.
fn bare(mut object: Body) -> Body {
    if let Some(Value::Object(mut metadata)) = object.remove("metadata") {
        metadata.retain(|_, marks| {
            marks.as_object_mut().is_some_and(|marks| {
                marks.retain(|name, _| {
                    ![OWNER, COPY, DIGEST, DEFINED_BY, CONFIDENTIAL, CREATED_IN].contains(&name.as_str())
                });
                !marks.is_empty()
            })
        });
        object.extend((!metadata.is_empty()).then(|| ("metadata".to_owned(), metadata.into())));
    }
    object
}
