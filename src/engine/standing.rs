use std::{collections::BTreeMap, sync::Arc};

use bindery_api::binding::KubeconfigSecretRef;

use super::Places;
use crate::cluster::{Meta, Place, Problem};

/// What a link's provider is, and how it fares. Other links read it to route objects.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about a provider")]
pub struct Standing {
    pub name: String,
    pub secret: KubeconfigSecretRef,
    /// The ID in the spec.
    pub declared: Option<String>,
    /// A selector found it, so its ID is not pinned.
    pub selected: bool,
    pub role: Role,
    pub id: Option<String>,
    /// The ID that last answered, although it may have been refused.
    pub answered: Option<String>,
    pub former_ids: Vec<String>,
    /// Unset until the first attempt has ended.
    pub connection: Option<Result<(), Problem>>,
    /// An outage does not change this.
    pub offers: BTreeMap<String, bool>,
    /// Whether a resource that `offers` lacks is known not to be offered.
    pub offers_are_complete: bool,
    /// Whether its bound copies have been listed since this process started.
    pub surveyed: bool,
    pub unreached_orphans: bool,
    pub allowed: Arc<Places>,
    /// The digests of manifests that are created only once, by their place.
    pub jobs: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Active,
    /// It has left the spec. It serves what it has, and takes nothing new.
    Draining,
    /// It has no bound objects left. All else on it is unbound.
    Leaving,
}

impl Standing {
    pub fn is_connected(&self) -> bool {
        self.connection == Some(Ok(()))
    }

    pub fn failure(&self) -> Option<&Problem> {
        self.connection.as_ref()?.as_ref().err()
    }

    pub fn offers(&self, resource: &str) -> Option<bool> {
        self.offers.get(resource).copied().or(self.offers_are_complete.then_some(false))
    }

    /// Whether objects that are placed on this ID belong here.
    pub fn stands_for(&self, id: &str) -> bool {
        self.id.as_deref() == Some(id) || self.former_ids.iter().any(|former| former == id)
    }

    /// Whether a claim has imported this object from here.
    pub fn is_origin_of(&self, object: &Meta) -> bool {
        let marker = object.copy_marker().filter(|marker| Place::from(&marker.copy) == object.place());
        marker.and_then(|marker| marker.provider).is_some_and(|id| self.stands_for(&id))
    }

    pub fn is_called(&self, name_or_id: &str) -> bool {
        self.name == name_or_id || self.stands_for(name_or_id) || self.declared.as_deref() == Some(name_or_id)
    }
}
