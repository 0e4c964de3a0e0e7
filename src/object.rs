//! Kubernetes objects as plain data, and the words for what is wrong with them. Every other module builds on this.

mod condition;
mod kind;
mod meta;
mod problem;

pub use condition::{condition, now, since};
pub use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
pub use kind::{Holds, Kind, Place, group_path, may_be_custom};
pub use meta::{Body, ManagedFields, Meta, Object, PackedMeta, Version, annotated_policy, may_embed_object};
pub(crate) use problem::problem;
pub use problem::{Problem, Result, tidy};
