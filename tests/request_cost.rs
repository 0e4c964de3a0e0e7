//! What the controller asks of the API servers: no write when converged, and a fixed price for an edit.

use std::ops::Range;

use serde_json::json;

use crate::harness::{Object, Proxy, World, assert_no_writes, eventually, settle, wait_idle};

fn create_widgets(w: &World, numbers: Range<u32>) {
    let manifest =
        |number| w.widget(&w.consumer, &format!("w{number}")).manifest(json!({"spec": {"size": 0}}));
    w.consumer.apply_all(numbers.map(manifest));
}

/// Binds through `provider`, with two healthy Widgets and one that has no status.
fn converge(w: &World, provider: &Proxy, interval: &str) {
    let binding = w.bind_widgets_via(&provider.kubeconfig(), json!({"interval": interval}));
    create_widgets(w, 0..3);
    binding.wait_synced(3);
    for name in ["w0", "w1"] {
        // Neither what the provider adds nor a generation of its own may look like drift.
        w.widget(&w.east, name).patch(json!({"spec": {"color": "red"}}));
        w.widget(&w.east, name).report_ready(true);
        w.widget(&w.consumer, name).wait_ready();
    }
    binding.wait_field("/status/objects", json!({"total": 3, "synced": 3, "healthy": 2}));
}

#[test]
fn a_converged_binding_writes_nothing_across_sweeps_and_polls() {
    let w = World::idle();
    let (home, provider) = (w.start_behind_proxy(&["--poll-window", "1s"]), w.proxy(&w.east));
    converge(&w, &provider, "1s");
    settle(&[&home, &provider]);

    w.controller().wait_passes("sweep", 3);
    provider.wait_requests(2, |request| request.lists("widgets"));
    provider.wait_requests(2, |request| request.is_watch() && request.path.ends_with("/widgets"));
    assert_no_writes(&[&home, &provider]);
}

#[test]
fn a_restart_writes_nothing() {
    let w = World::idle();
    let (home, provider) = (w.start_behind_proxy(&[]), w.proxy(&w.east));
    converge(&w, &provider, "1h");
    settle(&[&home, &provider]);

    let controller = w.controller();
    controller.restart();
    let sweeps = || controller.metric("bindery_passes_total", &[("kind", "sweep"), ("result", "ok")]);
    eventually("the first sweep", sweeps, |count| *count >= 1.0);
    // By the end of the next poll, the status of that sweep has been worked out too.
    controller.wait_passes("poll", 1);
    assert_no_writes(&[&home, &provider]);
}

#[test]
fn a_binding_that_fails_steadily_does_not_say_so_again_and_again() {
    let w = World::idle();
    let home = w.start_behind_proxy(&[]);
    let binding = w.bind_widgets(json!({"interval": "1s"}));
    let object = w.widget(&w.consumer, "a");
    w.widget(&w.east, "a").apply(json!({"spec": {"size": 9}}));
    object.apply(json!({"spec": {"size": 1}}));
    binding.wait_problem("a", "Conflict");
    object.wait_event("Conflict");
    object.wait("the annotation", |seen| seen["metadata"]["annotations"]["bindery.dev/problem"].is_string());
    settle(&[&home]);

    w.controller().wait_passes("sweep", 3);
    assert_no_writes(&[&home]);
}

/// The requests that one edit takes. Watches are renewed, and the Binding's status is written, by the
/// clock and not by the edit. The cheaper of two tries counts, in case a retry fell into one.
fn cost_of_an_edit(object: &Object, copy: &Object, proxies: &[&Proxy]) -> Vec<String> {
    wait_idle(proxies);
    let tries = [(); 2].map(|()| {
        let size = object.field("/spec/size").as_i64().unwrap() + 1;
        object.patch(json!({"spec": {"size": size}}));
        copy.wait_field("/spec/size", size);
        let mut requests = wait_idle(proxies);
        requests.retain(|request| !request.is_watch() && !request.path.contains("/bindings/"));
        requests
    });
    let cheapest = tries.into_iter().min_by_key(Vec::len).unwrap();
    assert!(!cheapest.iter().any(|request| request.lists("widgets")), "{cheapest:#?}");
    let mut lines: Vec<_> =
        cheapest.iter().map(|request| format!("{} {}", request.method, request.path)).collect();
    lines.sort();
    lines
}

#[test]
fn an_edit_costs_the_same_with_10_objects_and_with_500() {
    let w = World::idle();
    let (home, provider) = (w.start_behind_proxy(&["--poll-window", "10m"]), w.proxy(&w.east));
    let binding = w.bind_widgets_via(&provider.kubeconfig(), json!({"interval": "1h"}));
    let (object, copy) = (w.widget(&w.consumer, "w0"), w.widget(&w.east, "w0"));

    create_widgets(&w, 0..10);
    binding.wait_synced(10);
    let with_few = cost_of_an_edit(&object, &copy, &[&home, &provider]);
    assert_eq!(with_few.iter().filter(|line| !line.starts_with("GET")).count(), 1, "{with_few:#?}");

    create_widgets(&w, 10..500);
    binding.wait_synced(500);
    assert_eq!(cost_of_an_edit(&object, &copy, &[&home, &provider]), with_few);
}
