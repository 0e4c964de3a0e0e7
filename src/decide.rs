//! Every decision about one object. It is pure: observations come in, and actions go out.
//!
//! ```text
//! desired (what its source wants) ─┐
//!                                  ├─> plan ─> actions        drift, health and status read a copy;
//! facts (what its copy is) ────────┘    └─> removal           only removal can allow a delete
//! ```

mod desired;
pub mod drift;
mod facts;
mod health;
mod key;
mod plan;
pub mod removal;
mod status;

pub use desired::{BoundObject, Desired, Intent, SourceState, Wanted, releasing, unmarking};
pub use facts::{Facts, Observation, Ownership};
pub use health::{Health, SCHEDULING_GRACE, health_of};
pub use key::{End, Key, Reference, Sources, TypeId};
pub use plan::{Action, Plan, Situation, Verdict, hold, plan};
pub use status::{SourceStatus, StatusDigest, StatusPlace};
