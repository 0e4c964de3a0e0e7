//! What the tests stand on: API servers, a controller process, handles on objects, and a fault proxy.
//!
//! ```ignore
//! #[test]
//! fn an_edit_lands_once_the_provider_is_back() {
//!     let w = World::new();
//!     let proxy = w.proxy(&w.east);
//!     let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({}));
//!     let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
//!     object.apply(json!({"spec": {"size": 1}}));
//!     copy.wait_field("/spec/size", 1);
//!
//!     proxy.set_rule(|_| Action::status(500));
//!     object.patch(json!({"spec": {"size": 2}}));
//!     binding.wait_reason("Connected", "Unreachable");
//!
//!     proxy.heal();
//!     copy.wait_field("/spec/size", 2);
//! }
//! ```
//!
//! Every helper blocks, and panics with the last state that it saw. A test that fails also prints its
//! Bindings, the end of the controller's log, and the last requests of its proxies.
//!
//! Tests run side by side on the same three clusters and on a busy machine, so:
//!
//! - Make every cluster-wide name, and every label in a namespace selector, from [`World::id`]. A
//!   controller serves only its own test's Bindings, but it sees all of them.
//! - Wait for a state, never for a time. A Binding's status lags by up to a second, so a `Ready` that was
//!   true before a change says nothing about that change: wait for its effect, or [`Object::sweep`].
//! - To show that something does not happen, first wait for proof that the controller has had its chance.
//! - Create custom resources with [`Object::apply`]. The API server holds a POST to a young CRD for 2 s.

// Helpers take what `json!` makes by value, which keeps an `&` off nearly every line of the tests.
#![allow(clippy::needless_pass_by_value)]

mod account;
mod cluster;
mod conditions;
mod controller;
mod crd;
mod kubeconfig;
mod object;
mod process;
mod proxy;
mod servers;
mod site;
mod transport;
mod tunnel;
mod wait;
mod widget;
mod world;

pub use self::{
    account::{Account, READ, WRITE, rule},
    cluster::{Cluster, Verb},
    conditions::condition,
    crd::Crd,
    kubeconfig::{Kubeconfig, contexts},
    object::{
        BINDING, CONFIG_MAP, CRD, DEPLOYMENT, FLEET_MEMBERSHIP, FLEET_SYNC, NAMESPACE, Object, SECRET,
        documents, merged, set, with,
    },
    process::{Output, Process, bindery, command, conda, example, repository, run},
    proxy::{Action, Proxy, Request, Tripwire, assert_no_writes, settle, wait_idle},
    site::{
        DELETION_POLICY, Fate, POLICIES, Site, all_rights, fate, wait_false, wait_fate, widget_rights, wipe,
    },
    transport::{RUNTIME, client, fetch},
    tunnel::Tunnel,
    wait::{assert_mentions, eventually, retry},
    widget::{PROBLEM, create, sized},
    world::World,
};
