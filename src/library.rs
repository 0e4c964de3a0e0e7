//! The public API: operators that act on many clusters, made of the parts that the controller uses.
//!
//! ```text
//! Clusters -> members -> for each: watcher -> queue of keys -> call (fresh Cluster, live object)
//!                                                               `-> Bundle -> a link
//! ```

mod bundle;
mod clusters;
mod members;
mod operator;
mod queue;
mod watcher;
mod worker;

pub use bundle::Bundle;
pub use clusters::{Cluster, Clusters};
pub use operator::{Next, Operator};
