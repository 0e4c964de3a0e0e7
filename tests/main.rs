//! The real binary against real API servers, with a file for each behaviour. `hack/test` runs them.
//!
//! [`harness`] shows how a test reads.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod allowances;
mod applying;
mod binding_status;
mod bounds;
mod bundles;
mod change_cost;
mod claims;
mod cli;
mod confidentiality;
mod conflicts;
mod copies;
mod crashes;
mod cursors;
mod deletion_policy;
mod demo;
mod docs;
mod environments;
mod etcd_restores;
mod examples;
mod fairness;
mod fleets;
mod forged_markers;
mod fresh_clients;
mod generated;
mod google;
mod guides;
mod harness;
mod image;
mod kubeconfigs;
mod leader_election;
mod library;
mod lifecycle;
mod manifests;
mod mixed_sources;
mod monitoring;
mod namespace_deletion;
mod object_status;
mod operators;
mod orphans;
mod outages;
mod overlays;
mod provider_access;
mod provider_faults;
mod providers;
mod removal;
mod request_cost;
mod restores;
mod rollouts;
mod schemas;
mod scope;
mod shards;
mod shipped_config;
mod shipped_rbac;
mod stored_markers;
mod suspend;
mod teardown;
mod tenancy;
mod upgrade;
mod validation;
mod versions;
