//! The one way in which a link changes an object, so that a dry run can stand in for it.

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    cluster::{Reply, Session},
    decide::removal::{Cause, Deletion},
    object::{Kind, Object, Place},
};

#[async_trait]
pub trait Writer: Send + Sync {
    async fn write(&self, write: Write<'_>) -> Reply<Written>;

    fn is_dry_run(&self) -> bool {
        false
    }

    /// Is shown each copy of ours that is read. The provider is named as for [`Self::pretended`].
    fn saw(&self, _provider: &str, _kind: &Kind, _copy: &Object) {}

    /// What would stand in a place after the writes so far, if they have not really been made. The provider is
    /// named, or is empty for the consumer.
    fn pretended(&self, _provider: &str, _kind: &Kind, _place: &Place) -> Option<Written> {
        None
    }
}

pub struct Write<'a> {
    pub session: &'a Session,
    /// The name of the link's provider.
    pub provider: &'a str,
    pub in_consumer: bool,
    pub kind: &'a Kind,
    pub place: &'a Place,
    pub request: Request<'a>,
    /// What a person would call it. Unset for bindery's own marks.
    pub effect: Option<Effect>,
    /// Why a copy is deleted or released.
    pub cause: Option<Cause>,
    pub confidential: bool,
    /// A refusal would change what else is done: it leads to a replacement, or holds up pruning.
    pub decisive: bool,
}

/// Each is conditional on the state that was observed.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    Apply(&'a Value),
    /// To a subresource, or to the object itself if that is empty.
    Patch(&'a str, &'a Value),
    /// A JSON patch, and the object that it leaves.
    Rewrite {
        patch: &'a Value,
        object: &'a Value,
    },
    Delete(&'a Deletion),
}

impl<'a> Request<'a> {
    /// What it sends of a source.
    pub fn object(self) -> Option<&'a Value> {
        if let Self::Apply(object) | Self::Rewrite { object, .. } = self { Some(object) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Effect {
    Create,
    Update,
    Replace,
    Status,
    Delete,
    Release,
}

#[derive(Clone)]
pub enum Written {
    /// With the object, unless it is gone.
    Done(Option<Box<Object>>),
    /// The object is not as it was observed, and nothing was written.
    Outdated,
}

impl<'a> Write<'a> {
    /// A write of bindery's own marks, in the consumer.
    pub fn local(session: &'a Session, kind: &'a Kind, place: &'a Place, request: Request<'a>) -> Self {
        let (provider, effect, cause, confidential, decisive) = Default::default();
        let in_consumer = true;
        Self { session, provider, in_consumer, kind, place, request, effect, cause, confidential, decisive }
    }
}

pub struct Live;

#[async_trait]
impl Writer for Live {
    async fn write(
        &self,
        Write { session, kind, place, request, confidential, .. }: Write<'_>,
    ) -> Reply<Written> {
        let reply = match request {
            Request::Apply(object) => session.apply(kind, place, object).await.map(Some),
            Request::Patch(part, patch) => session.patch(kind, place, part, patch).await.map(Some),
            Request::Rewrite { patch, .. } => session.rewrite(kind, place, patch, false).await.map(Some),
            Request::Delete(deletion) => session.delete(kind, place, deletion).await,
        };
        match reply {
            Ok(object) => Ok(Written::Done(object.map(Box::new))),
            Err(error) if error.is_conflict() || error.faults().contains(&"metadata.uid".into()) => {
                Ok(Written::Outdated)
            }
            Err(error) if error.says_absent(&place.name) => Ok(Written::Outdated),
            // Only a body that we have sent can be quoted back.
            Err(error) => Err(error.confidential(confidential && request.object().is_some())),
        }
    }
}
