//! Kubernetes objects as plain data, and the words for what is wrong with them. Every other module builds on this.

mod condition;
mod kind;
mod meta;
mod problem;

pub use condition::condition;
pub use kind::{Holds, Kind, Place, group_path, may_be_custom};
pub use meta::{Meta, Object, PackedMeta, Version};
pub use problem::{Problem, tidy};
