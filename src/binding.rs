//! The Binding controller. Each Binding in this shard has a supervisor task, which configures its links and writes
//! its status.
//!
//! ```text
//! Binding, Secrets, Namespaces -> resolve   -> spec  ─┐
//!                              -> providers -> links ─┴─> links, router -> reports -> status, teardown
//! ```

mod admission;
mod clashes;
mod conditions;
mod context;
mod heartbeat;
mod inbox;
mod inspect;
mod inventory;
mod jobs;
#[cfg(test)]
mod model;
mod overlap;
mod preflight;
mod providers;
mod registry;
mod resolve;
mod rollout;
mod router;
mod secret_finalizer;
mod shard;
mod status;
mod supervisor;
mod teardown;

pub use admission::{Review, Reviewer};
pub use context::Context;
pub use inspect::{Inspector, Scenario};
pub use registry::{place_of, resources_of};
pub use shard::run;
pub use status::is_usable;
