//! The public API: operators that act on many clusters, made of the parts that the controller uses.
//!
//! ```text
//! Clusters -> members -> for each: watcher -> kube's scheduler -> call (fresh Cluster, live object)
//!                                                                  `-> Bundle -> a link
//! ```

mod bundle;
mod clusters;
mod members;
mod operator;
mod worker;

pub use bundle::Bundle;
pub use clusters::{Cluster, Clusters};
pub use operator::{Next, Operator};
