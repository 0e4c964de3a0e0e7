//! A link keeps one provider in line with one owner. It does not know what its sources are.
//!
//! ```text
//!  owner, watches ──events──> task ── LinkState::on ──commands──> sweep, keyed pass, poll
//!                              ^                                      │ for each key:
//!                              └──────────────events──────────────────┤ Source -> decide::plan -> Writer
//! ```
//!
//! The task alone changes the [`LinkState`]. Everything else holds a [`Link`], through which it reads that state
//! and sends events. [`Links`] has the links of one owner.

mod config;
mod copy_reader;
mod counts;
mod dry_run;
mod extent;
mod group;
mod handle;
mod identity;
mod ledger;
mod links;
mod lister;
mod marks;
mod pass;
mod places;
mod poll;
mod provider;
mod reconcile;
mod recorder;
mod source;
mod state;
mod sweep;
mod synced_type;
mod task;
mod writer;

pub use config::{BindingState, Config, Dialer, lacks_cluster};
pub use counts::{Counts, LISTED};
pub use dry_run::{ById, DryRun, PlannedWrite};
pub use extent::{Extent, FEW_NAMESPACES};
pub use group::{Group, Inventory, Newest, Record, Unbound};
pub use handle::Link;
pub use identity::connect;
pub use ledger::Entry;
pub use links::Links;
pub use lister::Lister;
pub use marks::{annotate, clear_status, let_go};
pub use pass::Pass;
pub use places::Places;
pub use provider::{Jobs, ProviderEvent, ProviderState, Role};
pub use recorder::Recorder;
pub use source::{Prepared, Source, Spec, Subject};
pub use state::{Delivery, Event, LinkState, Pace, Report, WaitingFor};
pub use synced_type::{SyncedType, TypeProblem};
pub use writer::{Effect, Live, Request, Write, Writer, Written};
