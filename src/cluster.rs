//! Reaching any cluster.
//!
//! ```text
//! Secret -> kubeconfig (vetted) -> transport -> Session -> requests, lists, watches
//! ```
//!
//! [`text`] reads YAML and JSON as kubectl does, for kubeconfigs and manifests.

mod connect;
pub mod discovery;
mod error;
mod home;
pub mod kubeconfig;
mod limits;
mod list;
mod renewal;
mod session;
pub mod text;
pub mod transport;
mod triggers;
mod watch;

pub use connect::{Connection, Connector, Identity, Marks};
pub use error::{Error, Reply, root_cause};
pub use home::{cluster_id, home_session, is_label_value, load_kubeconfig, read_kubeconfig};
pub use limits::{Gate, TokenBucket};
pub use list::{Change, ListQuery, Listing};
pub use renewal::{Validity, request_token};
pub use session::Session;
pub use triggers::{Signal, Subscription, Triggers};
pub use watch::{Seen, Watch, Watcher};
