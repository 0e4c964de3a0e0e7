//! What a new revision costs the providers whose turn has not come.

use serde_json::json;

use super::{connect, stages, start, versions, wait_phase};
use crate::{
    harness::World,
    manifests::{config_map, publish},
};

#[test]
fn a_provider_is_not_swept_before_its_turn_unless_the_sources_break() {
    let w = World::new();
    let west = w.proxy(&w.west);
    connect(&w, "west", &west.kubeconfig(), "prod");
    let (binding, _) =
        start(&w, &[config_map("settings", "1")], stages(json!({}), json!({"approval": true})));
    binding.sweep();
    west.forget();
    publish(&w, &[config_map("settings", "2")]);
    wait_phase(&binding, "AwaitingApproval");
    let lookups = west.matching(|request| request.path == "/api/v1");
    assert_eq!(
        (versions(&w), lookups.len()),
        ([json!("2"), json!("1")], 1),
        "only the preflight has come by"
    );

    publish(&w, &[json!({"kind": "ConfigMap"})]);
    binding.wait("both providers to report the sources", |seen| {
        seen["status"]["problems"].as_array().is_some_and(|problems| problems.len() == 2)
    });
    publish(&w, &[config_map("settings", "1")]);
    binding.wait_ready();
    assert_eq!(versions(&w), ["1", "1"]);
}
