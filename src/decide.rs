//! Decisions as pure functions, with no client and no clock.

pub mod removal;
