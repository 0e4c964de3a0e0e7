//! Every decision about one object. It is pure: observations come in, and actions go out.
//!
//! ```text
//! desired (what its source wants) ─┐
//!                                  ├─> plan ─> actions        drift, health and status read a copy;
//! facts (what its copy is) ────────┘    └─> removal           only removal can allow a delete
//! ```

mod desired;
pub mod drift;
pub mod expression;
mod facts;
mod fields;
mod health;
pub mod ignore;
mod key;
mod managers;
pub mod order;
mod plan;
pub mod removal;
mod repair;
pub mod rewrite;
pub mod rollout;
mod stale;
mod status;
pub mod view;

pub use desired::{
    BoundObject, Desired, Intent, SourceState, Wanted, has_ended, releasing, runs_once, takes_volumes,
    unmarking,
};
pub use facts::{Facts, FieldFacts, Observation, Ownership};
pub use health::{Health, HealthChecks, SCHEDULING_GRACE, health_of};
pub use key::{End, Key, Reference, Sources, TypeId};
pub use plan::{Action, Plan, Refusal, Situation, Verdict, hold, plan};
pub use repair::Repair;
pub use status::{SourceStatus, StatusDigest, StatusPlace};
