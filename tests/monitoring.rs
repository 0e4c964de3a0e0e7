//! Metrics, the alerts and dashboard that read them, and logs.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use crate::harness::{Action, Process, World, eventually, repository, rule};

/// Waits for a series, which must exist even if its value is 0.
#[track_caller]
fn wait_sample(controller: &Process, series: &str, value: u32) {
    let line = format!("{series} {value}");
    eventually(&line, || controller.http("/metrics").text, |page| page.lines().any(|seen| seen == line));
}

#[track_caller]
fn wait_counted(controller: &Process, name: &str, labels: &[(&str, &str)]) {
    eventually(&format!("{name} {labels:?}"), || controller.metric(name, labels), |count| *count > 0.0);
}

fn words(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect()
}

fn assert_alerts_and_dashboard_name_only(page: &str) {
    let samples = page.lines().filter(|line| !line.starts_with('#'));
    let real: BTreeSet<_> = samples.filter_map(|line| line.split(['{', ' ']).next()).collect();
    for name in ["alerts.yaml", "dashboard.json"] {
        let text = fs::read_to_string(repository(&format!("config/monitoring/{name}"))).unwrap();
        assert!(serde_yaml::from_str::<Value>(&text).unwrap().is_object(), "{name}");
        let named: BTreeSet<_> =
            words(&text).into_iter().filter(|word| word.starts_with("bindery_")).collect();
        assert!(named.len() >= 5 && named.is_subset(&real), "{name} names {named:#?}, of {real:#?}");
    }
}

#[test]
fn metrics_follow_a_binding_and_the_alerts_and_dashboard_name_only_real_ones() {
    let w = World::new();
    let (controller, proxy) = (w.controller(), w.proxy(&w.east));
    let account = w.east.account(&w.ns, "expiring");
    account.grant("", &[rule("*", &["*"], &["*"])]);
    let binding =
        w.bind_widgets_via(&proxy.kubeconfig().with_token(&account.token().value), json!({"rollout": {}}));
    let gauge = |name: &str, more: &str, value: u32| {
        let series = format!("bindery_{name}{{namespace=\"{}\",binding=\"main\"{more}}}", w.ns);
        wait_sample(&controller, &series, value);
    };
    gauge("binding_ready", "", 1);
    gauge("provider_connected", ",provider=\"east\"", 1);
    wait_sample(&controller, "bindery_leader", 1);

    w.widget(&w.east, "obj-conflicting").apply(json!({"spec": {"size": 9}}));
    for name in ["obj-ready", "obj-starting", "obj-silent", "obj-conflicting"] {
        w.widget(&w.consumer, name).apply(json!({"spec": {"size": 1}}));
    }
    for (name, ready) in [("obj-ready", true), ("obj-starting", false)] {
        w.widget(&w.east, name).wait_exists();
        w.widget(&w.east, name).report_ready(ready);
    }
    for (state, count) in [("healthy", 1), ("unhealthy", 2), ("failing", 1), ("stray", 0)] {
        gauge("objects", &format!(",state=\"{state}\""), count);
    }
    gauge("binding_ready", "", 0);
    for kind in ["sweep", "keyed", "poll"] {
        wait_counted(&controller, "bindery_passes_total", &[("kind", kind), ("result", "ok")]);
    }
    for (cluster, verb, code) in [("consumer", "get", "200"), ("provider", "apply", "201")] {
        wait_counted(
            &controller,
            "bindery_requests_total",
            &[("cluster", cluster), ("verb", verb), ("code", code)],
        );
    }
    wait_counted(&controller, "bindery_sync_latency_seconds_count", &[]);
    let page = controller.http("/metrics").text;
    assert!(!page.contains("obj-"), "a label names an object, so their number has no bound:\n{page}");
    assert_alerts_and_dashboard_name_only(&page);

    proxy.set_rule(|_| Action::status(503));
    gauge("provider_connected", ",provider=\"east\"", 0);
    wait_counted(&controller, "bindery_requests_total", &[("cluster", "provider"), ("code", "503")]);
    wait_counted(&controller, "bindery_passes_total", &[("result", "error")]);
    assert_eq!(controller.http("/healthz").code, 200);

    proxy.heal();
    binding.delete();
    binding.wait_gone();
    let is_forgotten = |page: &String| page.contains("bindery_leader") && !page.contains("binding=\"main\"");
    eventually("the Binding's series to go", || controller.http("/metrics").text, is_forgotten);
}

#[test]
fn on_request_every_line_of_the_log_is_json() {
    let w = World::idle();
    let controller = w.start(&["--log-format", "json"]);
    w.bind_widgets(json!({}));
    let (object, copy) = (w.widget(&w.consumer, "logged"), w.widget(&w.east, "logged"));
    object.apply(json!({"spec": {"size": 1}}));
    copy.wait_exists();
    object.delete();
    object.wait_gone();
    assert!(controller.terminate().success());

    let log = controller.log();
    let records: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    for record in &records {
        assert!(["timestamp", "level", "message"].iter().all(|field| record[*field].is_string()), "{record}");
    }
    let deletion = format!("deleted the copy of Widget {}/logged", w.ns);
    assert!(records.iter().any(|record| record["message"] == deletion), "{log}");
}
