//! The kinds, markers and reasons of bindery. This crate has no client and no runtime.

pub mod binding;
pub mod fleet;
pub mod markers;
mod period;
mod reason;
mod selector;
pub mod status;

pub use binding::{Binding, BindingSpec};
pub use fleet::{FleetMembership, FleetSync};
pub use period::Period;
pub use reason::{ConditionType, Reason};
pub use status::BindingStatus;

/// The API group of every kind here.
pub const GROUP: &str = "bindery.dev";
