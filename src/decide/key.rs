//! The names by which a link knows its objects.

use std::{fmt, sync::Arc};

use bindery_api::status::Flow;

use crate::object::{Kind, Place};

/// Where the sources of a type are. Its copies are on the other side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sources {
    #[default]
    InConsumer,
    OnProvider,
    /// They are in no cluster, and name the places of their copies on the provider.
    Rendered,
}

/// One type of one source, whatever its version.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId {
    /// What the inventory calls the source.
    pub flow: Flow,
    pub resource: String,
    pub kind: String,
    pub sources: Sources,
    /// Each object lives on one provider, which is served for as long as it has any.
    pub placed: bool,
}

impl TypeId {
    pub fn new(flow: Flow, kind: &Kind, sources: Sources) -> Self {
        Self { flow, resource: kind.resource(), kind: kind.name.clone(), sources, placed: false }
    }

    pub fn key(self: &Arc<Self>, place: Place) -> Key {
        Key { type_id: self.clone(), place }
    }

    /// Whether claims may follow references in its objects.
    pub fn may_refer(&self) -> bool {
        matches!(self.flow, Flow::Bound | Flow::Mirror)
    }

    pub fn is_in_consumer(&self, end: End) -> bool {
        (end == End::Copy) == (self.sources == Sources::OnProvider)
    }
}

/// One source and its copy. The place is in the consumer; for a rendered source, on the provider.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub type_id: Arc<TypeId>,
    pub place: Place,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.type_id.kind, self.place)
    }
}

/// Which object of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Source,
    Copy,
}

/// An object that another one needs. If its copy goes to the provider, it goes there first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub key: Key,
    /// Stands for the path in a claim that found the name.
    pub claim: u64,
}

impl Reference {
    /// In place of a claim, for a bound object that another one names. It makes its own way to the provider.
    pub const BY_OBJECT: u64 = 0;
}
