//! Carries out what the planner says. Every write is conditional on what was observed.

use bindery_api::{Reason, markers, status::Flow};
use k8s_openapi::api::core::v1::{Namespace, ObjectReference};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    Intent, Sighting, Wanted,
    facts::{Observation, Tenure},
    pass::End,
    plan::Action,
    reconcile::Reconcile,
    unmarking,
};
use crate::cluster::{Error, Feed, Kind, Meta, Object, Place, Problem, Session, Version, discovery};
use crate::decide::removal::Cause;

impl<'a> Reconcile<'a> {
    /// Trouble with the copy becomes an observation to plan from. Trouble with the source is an error.
    pub async fn execute(&mut self, action: &Action) -> Result<(), Problem> {
        match action {
            Action::ReadSource => {
                let source = self.read(End::Source).await?;
                self.see_source(source.map_or(Sighting::Absent, |object| Sighting::Whole(Box::new(object))));
            }
            Action::ReadCopy => match self.read(End::Copy).await {
                Ok(mut copy) => {
                    if let Some(copy) = &mut copy
                        && self.wanted().is_some()
                        && self.is_abandoned(&copy.metadata).await?
                    {
                        copy.metadata.labels.remove(markers::OWNER);
                    }
                    self.see_copy(copy);
                }
                Err(problem) => self.copy = Observation::Unknown(problem),
            },
            Action::FindCause => self.find_cause().await?,
            Action::Verify(cause) => self.verify(*cause).await?,
            Action::Place => self.place().await?,
            Action::Create | Action::Update => self.write_copy().await?,
            Action::MirrorStatus { copy_is_current } => self.mirror_status(*copy_is_current).await?,
            Action::Annotate(problem) => self.annotate(problem.as_ref()).await?,
            Action::Delete(deletion) | Action::Replace(deletion) => self.delete(deletion).await?,
            Action::Release { orphaned } => self.release(*orphaned).await?,
            Action::ForgetRelease => self.forget_release().await?,
            Action::NoteUnreached => {
                let placed_on = self.source.meta().and_then(|source| source.label(markers::PLACED_ON));
                self.pass.link.board.note_unreached(placed_on.unwrap_or(&self.pass.provider_id)).await;
            }
            Action::LetGo => self.let_go().await?,
        }
        Ok(())
    }

    pub fn session(&self, end: End) -> Result<&'a Session, Problem> {
        self.pass.session(self.lane, end, &self.key.place.namespace)
    }

    pub fn place_of(&self, end: End) -> Place {
        Place::from(if end == End::Source { &self.marker.source } else { &self.marker.copy })
    }

    pub fn observed(&self) -> Version {
        let unobserved = || Version { uid: "".into(), resource_version: Version::ONLY_IF_ABSENT.into() };
        self.facts().map_or_else(unobserved, |facts| facts.version.clone())
    }

    pub fn wanted(&self) -> Option<&Wanted> {
        if let Intent::Keep(wanted) = &self.desire.as_ref()?.intent { Some(wanted) } else { None }
    }

    async fn read(&self, end: End) -> Result<Option<Object>, Problem> {
        let (session, kind, place) = (self.session(end)?, &self.lane.kind, self.place_of(end));
        match session.get::<Object>(kind, &place).await {
            Ok(Some(object)) if object.metadata.place() != place => Err(Problem::new(
                Reason::Unreachable,
                format!("asked for {place}, the server sent something else"),
            )),
            Ok(object) => Ok(object),
            Err(error) if error.is_forbidden() && end == End::Copy && self.never_had_copy() => Ok(None),
            Err(error) => {
                // Reading CRDs in the consumer is the controller's own right.
                let reader =
                    if end.is_in_consumer(self.lane.flow()) { &self.pass.config.home } else { session };
                if discovery::went_with_crd(reader, kind, &error).await {
                    Ok(None)
                } else {
                    Err(error.into())
                }
            }
        }
    }

    /// Whether this is an unwanted key in a place that the provider has never allowed.
    fn never_had_copy(&self) -> bool {
        let link = &self.pass.link;
        self.wanted().is_none()
            && !link.may_have_written(&self.key.lane, &self.key.place.namespace)
            && !link.holds_copy(&self.key)
    }

    /// Returns whether the patch landed.
    async fn patch_source(&mut self, subresource: &str, patch: &Value) -> Result<bool, Problem> {
        let place = self.place_of(End::Source);
        match self.session(End::Source)?.patch(&self.lane.kind, &place, subresource, patch).await {
            Ok(object) => self.see_source(Sighting::Whole(Box::new(object))),
            Err(error) if is_outdated(&error, &place) => self.see_source(Sighting::Unread),
            Err(error) => return Err(error.into()),
        }
        Ok(self.source.meta().is_some())
    }

    async fn place(&mut self) -> Result<(), Problem> {
        let Some(source) = self.source.meta() else { return Ok(()) };
        let mut finalizers = source.finalizers.clone();
        if !source.has_finalizer(markers::SYNC_FINALIZER) {
            finalizers.push(markers::SYNC_FINALIZER.into());
        }
        let provider = match self.desire.as_ref().map(|desire| &desire.intent) {
            Some(Intent::PlaceOn(other)) => other,
            _ => &self.pass.provider_id,
        };
        let patch = source.version().patch(json!({
            "finalizers": finalizers,
            "labels": { markers::PLACED_ON: provider },
            "annotations": { markers::BINDING: self.pass.config.owner.to_string() },
        }));
        if self.patch_source("", &patch).await? && matches!(self.copy, Observation::Unread) {
            self.copy = Observation::Presumed;
        }
        Ok(())
    }

    async fn let_go(&mut self) -> Result<(), Problem> {
        let Some(source) = self.source.meta().cloned() else { return Ok(()) };
        if self.patch_source("", &unmarking(&source, |name| name == markers::SYNC_FINALIZER)).await? {
            // When the last finalizer goes, the reply still shows the object as it was.
            let version = self
                .source
                .meta()
                .map_or(source.resource_version.clone(), |meta| meta.resource_version.clone());
            self.source = Sighting::Glimpse(Meta { resource_version: version, ..source }.into());
            let stray = self.confirmed_stray();
            self.desire = Some(
                if stray { Intent::Remove(Cause::Stray { unbinding: false }) } else { Intent::Ignore }.into(),
            );
        }
        Ok(())
    }

    /// Whether a copy of ours is known to stay behind.
    fn confirmed_stray(&self) -> bool {
        self.refusal.is_none() && self.facts().is_some_and(|facts| facts.tenure == Tenure::Ours)
    }

    async fn mirror_status(&mut self, copy_is_current: bool) -> Result<(), Problem> {
        let origin = self.desire.as_ref().and_then(|desire| desire.origin.as_ref());
        let (Some(origin), Some(copy)) = (origin, &self.copy_body) else { return Ok(()) };
        let Some(mirror) = origin.mirror else { return Ok(()) };
        let patch = mirror.patch(&origin.version, copy, copy_is_current);
        if self.patch_source(mirror.place.subresource(), &patch).await? {
            // The consumer's schema may prune or default what we wrote. Writing it again would not help.
            let mut desire = self.lane.rule.desire(self.subject()).await?;
            if let Some((mirror, facts)) =
                desire.origin.as_mut().and_then(|origin| origin.mirror.as_mut()).zip(self.facts())
            {
                mirror.digest = facts.status.translated(copy_is_current);
            }
            self.desire = Some(desire);
        }
        Ok(())
    }

    async fn annotate(&mut self, problem: Option<&Problem>) -> Result<(), Problem> {
        let Some(source) = self.source.meta() else { return Ok(()) };
        let about = ObjectReference {
            api_version: Some(self.lane.kind.api_version()),
            kind: Some(self.lane.kind.name.clone()),
            namespace: Some(source.namespace.clone()),
            name: Some(source.name.clone()),
            uid: Some(source.uid.clone()),
            ..ObjectReference::default()
        };
        let patch = source
            .version()
            .patch(json!({ "annotations": { markers::PROBLEM: problem.map(Problem::to_string) } }));
        if self.patch_source("", &patch).await?
            && let Some(problem) = problem
        {
            self.pass.link.board.recorder.record(about, true, problem).await;
        }
        Ok(())
    }

    /// Why the copy must not be written, once the claimed objects that go before it have been.
    pub async fn hindrance(&self, wanted: &Wanted) -> Result<Option<Problem>, Problem> {
        let link = &self.pass.link;
        if link.may_write(&self.key) {
            return self.send_ahead(&wanted.references).await;
        }
        let place = Feed::new(&self.lane.kind, &self.marker.copy.namespace);
        Ok(Some(self.session(End::Copy)?.peek(&place).await.map_or_else(Problem::from, |_| {
            link.ask_for_sweep();
            Problem::new(Reason::Progressing, "it is about to be synced")
        })))
    }

    pub fn kind_of(&self, wanted: &Wanted) -> Kind {
        Kind { version: wanted.version.clone(), ..self.lane.kind.clone() }
    }

    async fn write_copy(&mut self) -> Result<(), Problem> {
        let Some(wanted) = self.wanted() else { return Ok(()) };
        if let Some(problem) = self.hindrance(wanted).await? {
            self.refusal = Some(problem);
            return Ok(());
        }
        let (session, place, kind) =
            (self.session(End::Copy)?, self.place_of(End::Copy), &self.kind_of(wanted));
        let object = self.stamp(wanted, Some(&self.observed()));
        let mut reply = session.apply::<Object>(kind, &place, &object).await.map(Some);
        let lacks_namespace = |error: &Error| kind.namespaced && error.says_absent(&place.namespace);
        if self.lane.flow() != Flow::Import && reply.as_ref().is_err_and(lacks_namespace) {
            self.deliver_namespace(&place.namespace).await;
            reply = match create_namespace(session, &place.namespace, &self.pass.config.owner.consumer).await
            {
                Ok(()) => session.apply(kind, &place, &object).await.map(Some),
                Err(error) => Err(error),
            };
        }
        let reply = reply.map_err(|error| error.confidential(wanted.confidential));
        let digest = wanted.digest.clone();
        let known = self
            .pass
            .link
            .ledger
            .lock()
            .get(&self.key)
            .and_then(|entry| Some(entry.copy.as_ref()?.digest.clone()));
        let landed = reply.is_ok();
        self.see_reply("", reply).await;
        if landed {
            self.repaired = known.is_some_and(|known| *known == digest);
            self.check_write(&digest);
        }
        Ok(())
    }

    fn check_write(&mut self, digest: &str) {
        let Observation::Present(facts) = &self.copy else { return };
        if facts.tenure != Tenure::Ours || *facts.digest != *digest {
            let message = "the server does not keep the markers of its copy; exempt bindery.dev/ from its admission rules";
            self.refusal = Some(Problem::new(Reason::Rejected, message));
        } else {
            self.just_written = true;
        }
    }

    /// The object to send: what is wanted, with its place, its markers and a precondition.
    pub fn stamp(&self, wanted: &Wanted, condition: Option<&Version>) -> Value {
        let place = self.place_of(End::Copy);
        let mut object = Value::Object(wanted.object.clone());
        let metadata = &mut object["metadata"];
        metadata["name"] = json!(place.name);
        metadata["labels"][markers::OWNER] = json!(self.pass.config.label);
        metadata["annotations"][markers::COPY] = json!(self.marker.to_string());
        metadata["annotations"][markers::DIGEST] = json!(wanted.digest);
        let (uid, version) =
            condition.map_or(("", ""), |version| (&*version.uid, &*version.resource_version));
        for (field, value) in
            [("namespace", place.namespace.as_str()), ("uid", uid), ("resourceVersion", version)]
        {
            if !value.is_empty() {
                metadata[field] = json!(value);
            }
        }
        object
    }

    /// `deed` is for the log, which has a line for every copy that stops being ours.
    pub async fn see_reply(&mut self, deed: &str, reply: Result<Option<Object>, Error>) {
        (self.refusal, self.refused_as_invalid) = (None, false);
        match reply {
            Ok(copy) => {
                if !deed.is_empty() {
                    tracing::info!("{deed} the copy of {}", self.key);
                }
                self.see_copy(copy);
            }
            Err(error) if is_outdated(&error, &self.place_of(End::Copy)) => {
                (self.copy, self.copy_body) = (Observation::Unread, None);
            }
            Err(error)
                if error.code() == Some(404)
                    && self.facts().is_some()
                    && matches!(self.read(End::Copy).await, Ok(None)) =>
            {
                self.see_copy(None);
            }
            Err(error) => (self.refused_as_invalid, self.refusal) = (error.is_invalid(), Some(error.into())),
        }
    }
}

/// Whether a write failed only because the object is not as it was observed.
fn is_outdated(error: &Error, place: &Place) -> bool {
    error.is_conflict() || error.says_absent(&place.name) || error.faults_field("metadata.uid")
}

async fn create_namespace(session: &Session, name: &str, consumer: &str) -> Result<(), Error> {
    let metadata = json!({ "name": name, "labels": { markers::CREATED_FOR: consumer } });
    let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata });
    match session.create::<IgnoredAny>(&Kind::of::<Namespace>(), &Place::default(), "", &namespace).await {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}
