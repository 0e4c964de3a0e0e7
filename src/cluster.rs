//! Reaching any cluster.
//!
//! ```text
//! Secret -> kubeconfig (vetted) -> transport -> Session -> requests, lists, watches
//! ```
//!
//! [`text`] reads YAML and JSON as kubectl does, for kubeconfigs and manifests.

mod backoff;
mod connect;
pub mod discovery;
mod error;
mod feed;
mod home;
mod kind;
pub mod kubeconfig;
mod limits;
mod object;
mod problem;
mod session;
pub mod text;
pub mod transport;
mod triggers;

pub use backoff::Backoff;
pub use connect::{Connection, Connector, Identity};
pub use error::{Error, root_cause};
pub use feed::{Change, Feed, Listing};
pub use home::{cluster_id, home_session, is_label_value, load_kubeconfig, read_kubeconfig};
pub use kind::{Kind, Place};
pub use limits::Gate;
pub use object::{Meta, Object, PackedMeta, Version};
pub use problem::{Problem, tidy};
pub use session::Session;
pub use triggers::{Signal, Subscription, Triggers};
