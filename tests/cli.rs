//! The commands.

mod binding;
mod inspection;
mod install;
mod lifecycle;
mod usage;
