//! bindery lets one Kubernetes cluster use APIs that are operated in others, and delivers manifests to them.
//!
//! Most people want the `bindery` command. This library is for operators of your own that act on many
//! clusters: find them with [`Clusters`], reconcile a kind in all of them with [`Operator`], and apply
//! objects with health and pruning through a [`Bundle`]. Every call gets a fresh client.

mod backoff;
mod binding;
mod cli;
mod cluster;
mod controller;
mod decide;
mod fleet;
mod library;
mod link;
mod object;
mod source;
mod telemetry;

pub use bindery_api::{
    Reason,
    binding::{HealthCheck, IgnoreFields},
};
#[doc(hidden)]
pub use cli::run as run_cli;
pub use decide::Health;
pub use library::{Bundle, Cluster, Clusters, Next, Operator};
pub use object::Problem;
