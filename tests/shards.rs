//! `--shard-selector` splits the work among controllers, which still know of each other's Bindings.

use serde_json::{Value, json};

use crate::harness::{Object, Process, World, condition, create, eventually, settle};

fn start_shard(w: &World, requirement: &str) -> Process {
    let selector = format!("test={},{requirement}", w.id);
    w.start(&["--shard-selector", &selector, "--leader-elect", "--namespace", &w.ns])
}

/// Creates a Binding with a claim on the Secret `secret`. No shard serves it before it has its label.
fn bind_to_shard(w: &World, name: &str, shard: &str, direction: &str, secret: &str) -> Object {
    let claim = json!({"resource": "secrets", "direction": direction, "names": [secret]});
    let binding = w.bind(name, json!({"kubeconfigSecretRef": {"name": name}, "permissionClaims": [claim]}));
    binding.label("shard", shard);
    binding
}

/// Waits until a controller's metrics show these Bindings and no others.
#[track_caller]
fn wait_serving(controller: &Process, bindings: &[&str]) {
    let series = || {
        let page = controller.http("/metrics").text;
        page.lines().filter(|line| line.starts_with("bindery_binding_ready{")).map(str::to_owned).collect()
    };
    eventually(&format!("a shard to serve {bindings:?}"), series, |series: &Vec<String>| {
        let shown = |name: &&str| series.iter().any(|line| line.contains(&format!("binding=\"{name}\"")));
        series.len() == bindings.len() && bindings.iter().all(shown)
    });
}

#[test]
fn each_shard_has_its_own_lease_and_serves_only_what_it_selects() {
    let w = World::idle();
    let shard_a = start_shard(&w, "shard=a");
    for (name, provider) in [("east", &w.east), ("west", &w.west)] {
        w.connect(name, &provider.kubeconfig());
        w.secret(&w.consumer, &format!("for-{name}")).apply_data(json!({"key": "one"}));
    }
    let east = bind_to_shard(&w, "east", "a", "ToProvider", "for-east");
    let west = bind_to_shard(&w, "west", "b", "ToProvider", "for-west");
    let fleet = w.fleet_sync("fleet", json!({"clusterAPI": {}}));
    fleet.label("shard", "b");
    east.wait_synced(1);
    // Each kind has one watch, so whoever has seen these has seen what came before.
    east.sweep();
    let served = w.fleet_sync("served", json!({"clusterAPI": {}}));
    served.label("shard", "a");
    served.wait("a status", |seen| seen["status"]["conditions"].is_array());
    for unserved in [&west, &fleet] {
        assert_eq!(unserved.field("/status/conditions"), Value::Null, "{unserved}");
    }

    let the_rest = start_shard(&w, "shard notin (a)");
    west.wait_synced(1);
    fleet.wait("a verdict", |seen| !condition(seen, "Ready").is_null());
    wait_serving(&shard_a, &["east"]);
    wait_serving(&the_rest, &["west"]);
    assert_eq!(w.consumer.names("coordination.k8s.io/v1/Lease", &w.ns).len(), 2);

    let copy = w.secret(&w.east, "for-east");
    let uid = copy.uid();
    east.label("shard", "b");
    wait_serving(&shard_a, &[]);
    wait_serving(&the_rest, &["east", "west"]);
    w.secret(&w.consumer, "for-east").apply_data(json!({"key": "two"}));
    copy.wait_data(json!({"key": "two"}));
    assert_eq!(copy.uid(), uid);
}

#[test]
fn claims_clash_across_shards() {
    let w = World::idle();
    for (name, provider) in [("east", &w.east), ("west", &w.west)] {
        start_shard(&w, &format!("shard={name}"));
        w.connect(name, &provider.kubeconfig());
        w.secret(provider, "contested").apply_data(json!({"from": name}));
    }
    let imported = w.secret(&w.consumer, "contested");
    let first = bind_to_shard(&w, "east", "east", "FromProvider", "contested");
    imported.wait_data(json!({"from": "east"}));
    let version = imported.version();

    let second = bind_to_shard(&w, "west", "west", "FromProvider", "contested");
    first.wait_message("ClaimsClash", "ClaimsClash", &["west", "contested"]);
    second.wait_message("ClaimsClash", "ClaimsClash", &["east", "contested"]);
    second.sweep();
    assert_eq!(imported.version(), version);

    second.delete();
    second.wait_gone();
    first.wait_no_condition("ClaimsClash");
    assert_eq!(imported.version(), version);
}

#[test]
fn of_two_overlapping_shards_one_serves_and_says_so_and_the_other_takes_over_if_that_goes() {
    let w = World::idle();
    let wide = w.start_behind_proxy(&[]);
    let (junior, selector) = (w.controller(), format!("test={},shard=a", w.id));
    let binding = w.bind_widgets(json!({}));
    let narrow = w.start_behind_proxy(&["--shard-selector", &selector]);
    let senior = w.controller();

    binding.label("shard", "a");
    binding.wait_message("ShardOverlap", "ShardOverlap", &[&selector]);
    binding.wait_event("ShardOverlap");
    wait_serving(&junior, &[]);
    wait_serving(&senior, &["main"]);
    create(&w, "a");
    binding.wait_synced(1);
    settle(&[&wide, &narrow]);

    senior.kill();
    // It asks once a minute, and at once when it starts.
    junior.restart();
    create(&w, "b");
    binding.wait_synced(2);
    binding.wait_no_condition("ShardOverlap");
}
