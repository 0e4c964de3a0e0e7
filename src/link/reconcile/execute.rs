//! Carries out what the planner says. Every write is conditional on what was observed.

use bindery_api::markers;
use serde_json::json;

use super::{Desired, Facts, Reconcile};
use crate::{
    cluster::{Reply, discovery},
    decide::{
        Action, BoundObject, End, Intent, Observation, SourceState, SourceStatus, Sources, removal::Cause,
    },
    link::{
        marks::{annotate, let_go},
        writer::{Effect, Request, Write, Written},
    },
    object::{Kind, Meta, Object, Place, Result, Version, may_be_custom, problem},
};

impl Reconcile<'_> {
    /// Trouble with the copy becomes an observation to plan from. Trouble with the source is an error.
    pub(super) async fn execute(&mut self, action: &Action) -> Result<()> {
        match action {
            Action::ReadSource => {
                let source = self.read(End::Source).await?;
                self.see_source(source);
            }
            Action::ReadCopy => self.read_copy().await?,
            Action::FindCause => self.find_cause().await?,
            Action::Verify(cause) => self.verify(*cause).await?,
            Action::Place => self.place().await?,
            Action::Create => self.write_copy(Effect::Create).await?,
            Action::Update => self.write_copy(Effect::Update).await?,
            Action::Rewrite(purpose) => Box::pin(self.rewrite(*purpose)).await?,
            Action::CopyStatus { copy_is_current } => self.copy_status(*copy_is_current).await?,
            Action::MirrorStatus => self.mirror_status().await,
            Action::Annotate(problem) => {
                let Some(source) = self.source.meta() else { return Ok(()) };
                let written =
                    annotate(&self.pass.config, &self.synced.kind, source, problem.as_ref()).await?;
                self.see_written_source(written);
            }
            Action::Delete(deletion) => self.remove(Request::Delete(deletion), Effect::Delete).await,
            Action::Replace(deletion) => self.remove(Request::Delete(deletion), Effect::Replace).await,
            Action::Release { orphaned } => self.release(*orphaned).await,
            Action::ForgetRelease => self.forget_release().await,
            Action::LetGo { unreached } => self.let_go(*unreached).await?,
        }
        Ok(())
    }

    async fn read_copy(&mut self) -> Result<()> {
        match self.read(End::Copy).await {
            Ok(Some(mut copy)) if self.wanted().is_some() && self.is_abandoned(&copy.metadata).await? => {
                copy.metadata.labels.remove(markers::OWNER);
                self.see_copy(Some(copy));
            }
            Ok(copy) => self.see_copy(copy),
            Err(problem) => self.copy = Observation::Unknown(problem),
        }
        Ok(())
    }

    pub(super) fn place_of(&self, end: End) -> Place {
        Place::from(if end == End::Source { &self.marker.source } else { &self.marker.copy })
    }

    pub(super) fn observed(&self) -> Version {
        let unobserved = || Version { uid: "".into(), resource_version: Version::ONLY_IF_ABSENT.into() };
        self.facts().map_or_else(unobserved, |facts| facts.version.clone())
    }

    /// The kind, in the version that the copy is written in.
    pub(super) fn kind_to_write(&self) -> Kind {
        let version = self.wanted().map_or(&self.synced.kind.version, |wanted| &wanted.version);
        Kind { version: version.clone(), ..self.synced.kind.clone() }
    }

    pub(super) async fn read(&self, end: End) -> Result<Option<Box<Object>>> {
        let (config, kind, place) = (&self.pass.config, &self.synced.kind, self.place_of(end));
        let (session, local) = (self.pass.session(&self.key, end), self.key.type_id.is_in_consumer(end));
        let provider = self.pass.link.provider();
        let cluster = if local { "" } else { &provider.name };
        if let Some(Written::Done(object)) = config.writer.pretended(cluster, kind, &place) {
            return Ok(object);
        }
        // An unwanted key in a place that the provider has never allowed.
        let never_had_copy = || {
            self.wanted().is_none()
                && !provider.allowed.contains(&self.key.type_id, &self.key.place.namespace)
                && !self.pass.link.read(|state| state.ledger.holds_copy(&self.key))
        };
        let read = session.get::<Box<Object>>(kind, &place).await;
        // Reading CRDs in the consumer is the controller's own right.
        match discovery::unless_gone(if local { &config.home } else { session }, kind, read).await {
            Ok(Some(object)) if object.metadata.place() != place => {
                Err(problem!(Unreachable, "asked for {place}, the server sent something else"))
            }
            Err(error) if error.is_forbidden() && end == End::Copy && never_had_copy() => Ok(None),
            read => Ok(read?),
        }
    }

    pub(super) async fn write(
        &self,
        end: End,
        request: Request<'_>,
        effect: Option<Effect>,
    ) -> Reply<Written> {
        let (id, wanted, provider) = (&self.key.type_id, self.wanted(), self.pass.link.provider());
        let applies = request.object().is_some();
        let kind = if applies { self.kind_to_write() } else { self.synced.kind.clone() };
        // A custom resource may be valid only once a CRD of the same sweep has landed.
        let holds_up_pruning = id.sources == Sources::Rendered && !may_be_custom(&kind.group);
        let write = Write {
            session: self.pass.session(&self.key, end),
            provider: &provider.name,
            in_consumer: id.is_in_consumer(end),
            kind: &kind,
            place: &self.place_of(end),
            request,
            effect,
            cause: self.cause().filter(|_| end == End::Copy),
            // A source that is no longer there may have been in a Secret.
            confidential: wanted.map_or(!id.placed, |wanted| wanted.confidential),
            decisive: holds_up_pruning || wanted.is_some_and(|wanted| wanted.force) && self.facts().is_some(),
        };
        self.pass.config.writer.write(write).await
    }

    /// Returns whether the write landed.
    fn see_written_source(&mut self, written: Written) -> bool {
        match written {
            Written::Done(source) => self.see_source(source),
            Written::Outdated => self.reset_source(SourceState::Unread),
        }
        self.source.meta().is_some()
    }

    async fn place(&mut self) -> Result<()> {
        let Some(source) = self.source.meta() else { return Ok(()) };
        let mut finalizers = source.finalizers.clone();
        if !source.has_finalizer(markers::SYNC_FINALIZER) {
            finalizers.push(markers::SYNC_FINALIZER.into());
        }
        let provider = match self.desired.as_ref().map(|desired| &desired.intent) {
            Some(Intent::PlaceOn(other)) => other,
            _ => &self.pass.provider_id,
        };
        let patch = source.version().patch(json!({
            "finalizers": finalizers,
            "labels": { markers::PLACED_ON: provider },
            "annotations": { markers::BINDING: self.pass.config.owner.to_string() },
        }));
        let written = self.write(End::Source, Request::Patch("", &patch), None).await?;
        if self.see_written_source(written) && matches!(self.copy, Observation::Unread) {
            self.copy = Observation::Presumed;
        }
        Ok(())
    }

    async fn let_go(&mut self, unreached: bool) -> Result<()> {
        let Some(source) = self.source.meta().cloned() else { return Ok(()) };
        if unreached {
            let placed_on = source.label(markers::PLACED_ON).unwrap_or(&self.pass.provider_id);
            self.pass.config.group.note_unreached(placed_on).await;
        }
        let written =
            let_go(&self.pass.config, self.pass.session(&self.key, End::Source), &self.synced.kind, &source)
                .await?;
        if self.see_written_source(written) {
            // When the last finalizer goes, the reply still shows the object as it was.
            let resource_version = self.source.meta().unwrap_or(&source).resource_version.clone();
            self.source = SourceState::Metadata(Meta { resource_version, ..source }.into());
            let stays = self.refusal.is_none() && self.facts().is_some_and(Facts::is_ours);
            self.desired = Some(
                if stays { Intent::Remove(Cause::Stray { unbinding: false }) } else { Intent::Ignore }.into(),
            );
        }
        Ok(())
    }

    async fn copy_status(&mut self, copy_is_current: bool) -> Result<()> {
        let bound = self.desired.as_ref().and_then(|desired| desired.bound.as_ref());
        let (Some(BoundObject { version, status: Some(status), .. }), Some(copy)) = (bound, &self.copy_body)
        else {
            return Ok(());
        };
        let patch = status.patch(version, copy, copy_is_current);
        let written = self
            .write(End::Source, Request::Patch(status.place.subresource(), &patch), Some(Effect::Status))
            .await?;
        if self.see_written_source(written) {
            // The consumer's schema may prune or default what we wrote. Writing it again would not help.
            let mut desired = self.ask_source().await?;
            let status = desired.bound.as_mut().and_then(|bound| bound.status.as_mut());
            if let Some((status, facts)) = status.zip(self.facts()) {
                status.digest = facts.status.translated(copy_is_current);
            }
            self.desired = Some(desired);
        }
        Ok(())
    }

    async fn mirror_status(&mut self) {
        let (SourceState::Whole(source), Some(copy), Some(place)) =
            (&self.source, &self.copy_body, self.synced.status)
        else {
            return;
        };
        let patch = SourceStatus::of(copy, place).patch(&self.observed(), source, true);
        let reply =
            self.write(End::Copy, Request::Patch(place.subresource(), &patch), Some(Effect::Status)).await;
        if self.see_reply(reply).await {
            // As for a bound object, writing it again would not undo what the schema has made of it.
            let stored = self.facts().map(|facts| facts.status);
            if let Some(Desired { intent: Intent::Keep(wanted), .. }) = &mut self.desired {
                wanted.status = stored;
            }
        }
    }
}
