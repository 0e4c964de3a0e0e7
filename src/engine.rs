//! Apply, health and prune, for any owner, providers and sources.
//!
//! ```text
//! triggers ─┐                   ┌─ keyed pass ─┐
//!           ├─ ledger (keys) ───┤              ├─ observe -> plan -> execute ─> ledger (verdicts)
//! poller  ──┘                   └─ sweep ──────┘
//! ```
//!
//! A [`Driver`] has a [`Link`] for each provider. A [`Source`] gives each link its [`Lane`]s, one for each
//! type, and a lane's [`Rule`] says what should exist. Only `plan` decides, and it leaves every removal
//! to [`crate::decide::removal`]. Only `execute` and `remove` write copies; the poller also relays their status.

mod config;
mod desire;
mod drift;
mod driver;
mod events;
mod execute;
mod facts;
mod health;
mod keyed;
mod lane;
mod ledger;
mod link;
mod mirror;
#[cfg(test)]
mod model;
mod pass;
mod places;
mod plan;
mod poll;
mod reconcile;
mod rehearsal;
mod remove;
mod standing;
mod sweep;
mod tally;
mod walk;

pub use config::{BindingState, Config, Dialer};
pub use desire::{Desire, Intent, Origin, Sighting, Wanted, releasing, unmarking};
pub use driver::{Driver, Unbound};
pub use events::Recorder;
pub use facts::Tenure;
pub use health::{Health, health_of};
pub use lane::{Key, Lane, LaneId, Prepared, Reference, Rule, Setback, Source, Subject};
pub use link::{Link, Report};
pub use mirror::StatusPlace;
pub use pass::Pass;
pub use places::Places;
pub use rehearsal::{Effect, Notebook, PlannedWrite};
pub use remove::lacks_cluster;
pub use standing::{Role, Standing};
pub use tally::{LISTED, Tally};
pub use walk::Walk;
