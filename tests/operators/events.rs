//! A provider's Events come down.

use serde_json::{Value, json};

use super::{child_of, gadget, gadget_crd, mirroring, record};
use crate::harness::{Action, Site, World, assert_mentions, create, eventually};

#[test]
fn describe_shows_them_cleaned_and_a_restart_repeats_none() {
    let w = World::idle();
    let home = w.start_behind_proxy(&[]);
    w.east.install(gadget_crd(&w));
    let binding = w.bind_widgets(mirroring(&w, &json!({"children": true})));
    let (object, copy, child) =
        (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"), gadget(&w, &w.east, &w.ns, "a-1"));
    object.apply(json!({"spec": {"size": 1}}));
    let event = record(&w.east, &copy, "Issuing", &format!("bad\u{1b}[2Jtext {}", "x".repeat(5000)));
    child.apply(child_of(&copy));
    record(&w.east, &child, "IssuerNotFound", "no such issuer");

    let message = object.wait_event("Issuing")["message"].as_str().unwrap().to_owned();
    assert!(message.starts_with("bad [2Jtext") && message.len() < 1000, "{message}");
    gadget(&w, &w.consumer, &w.ns, "a-1").wait_event("IssuerNotFound");
    assert_mentions(
        &w.consumer.kubectl(&["describe", &w.widgets, "a", "-n", &w.ns]).ok(),
        &["Issuing", "operator"],
    );
    assert_mentions(
        &w.cli(&w.consumer, &["trace", &format!("{}/a", w.widgets)]).ok(),
        &["Children", "Gadget a-1", "no such issuer"],
    );
    event.patch(json!({"count": 5}));
    eventually("the count", || object.events(), |events| events[0]["count"] == 5);

    w.controller().kill();
    record(&w.east, &copy, "Meanwhile", "while no controller ran");
    home.forget();
    w.controller().restart();
    object.wait_event("Meanwhile");
    binding.sweep();
    assert_eq!(home.matching(|request| request.is_write() && request.path.contains("/events")).len(), 1);
    assert_eq!(object.events().len(), 2);
}

#[test]
fn a_flood_is_cut_off_and_a_forged_subject_reaches_nobody() {
    let w = World::new();
    let sites = ["one", "two"].map(|name| Site::new(&w, name));
    let [(mine, copy), (theirs, _)] = sites.each_ref().map(|site| {
        site.bind(json!({}));
        site.binding.wait_ready();
        w.consumer.wait_served(&w.widgets);
        let object = site.create_db();
        site.binding.wait_synced(1);
        (object, site.widget(&w.east, "db"))
    });
    let forged = record(&w.east, &copy, "Forged", "");
    forged.patch(json!({"involvedObject": {"uid": theirs.uid()}, "count": 2}));
    let about = record(&w.east, &copy, "First", "").field("/involvedObject");
    let began = std::time::Instant::now();
    let event = |number| {
        w.east
            .object("v1/Event", &sites[0].ns, &format!("flood-{number}"))
            .manifest(json!({"involvedObject": about, "reason": "Flood"}))
    };
    w.east.apply_all((0..900).map(event));
    let last = record(&w.east, &copy, "Last", "");
    let mut counts = 2..;
    eventually(
        "an Event after the flood",
        || {
            last.patch(json!({"count": counts.next()}));
            mine.events().iter().any(|event| event["reason"] == "Last")
        },
        |seen| *seen,
    );

    let (count, budget) = (mine.events().len(), 305 + began.elapsed().as_millis() / 200);
    assert!((300..=budget).contains(&(count as u128)), "{count} of {budget}");
    assert!(mine.events().iter().all(|event| event["reason"] != "Forged" || event["count"] == 1));
    assert!(theirs.events().is_empty());
}

#[test]
fn without_the_right_all_else_works_and_events_false_asks_for_none() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let for_events = |request: &crate::harness::Request| request.path.ends_with("/events");
    proxy.set_rule(move |request| Action::status(403).when(for_events(request)));
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({}));
    create(&w, "a");
    proxy.wait_requests(1, for_events);
    w.controller().wait_passes("poll", 3);
    binding.wait_synced(1);
    assert_mentions(
        &w.cli(&w.consumer, &["check", "main", "--controller-namespace", &w.ns]).ok(),
        &["no Events come down"],
    );

    binding.patch(json!({"spec": {"events": false}}));
    binding.wait_synced(1);
    proxy.forget();
    binding.sweep();
    w.controller().wait_passes("poll", 2);
    assert!(proxy.matching(for_events).is_empty());
}

#[test]
fn events_about_cluster_scoped_objects_come_from_the_namespace_default() {
    let w = World::privileged();
    let proxy = w.proxy(&w.east);
    w.east.install(super::gadget_crd(&w).cluster_scoped());
    w.bind_widgets_via(
        &proxy.kubeconfig(),
        json!({"resources": [{"name": w.widgets}, {"name": super::gadgets(&w)}]}),
    );
    w.consumer.wait_served(&super::gadgets(&w));
    let [object, copy] = [&w.consumer, &w.east].map(|cluster| super::gadget(&w, cluster, "", &w.id));
    object.apply(json!({"spec": {"size": 1}}));
    record(&w.east, &copy, "Issued", "by the provider");
    let is_ours = |event: &Value| event["involvedObject"]["name"] == w.id && event["reason"] == "Issued";
    eventually("the Event", || w.consumer.list("v1/Event", "default").iter().any(is_ours), |seen| *seen);

    proxy.set_rule(|request| Action::status(403).when(request.path.ends_with("/default/events")));
    let checked = w.cli(&w.consumer, &["check", "main", "--controller-namespace", &w.ns]);
    assert_mentions(&checked.stdout, &["no Events come down", "default"]);
}
