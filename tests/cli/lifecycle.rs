//! Steering a Binding: `reconcile`, `suspend`, `resume`, `prune` and `unbind`.

use serde_json::{Value, json};

use crate::harness::{Action, Object, World, assert_mentions};

/// Creates Widgets, and returns when the Binding has synced them.
fn place(w: &World, binding: &Object, names: &[&str]) {
    for name in names {
        w.widget(&w.consumer, name).apply(json!({"spec": {"size": 1}}));
    }
    binding.wait_synced(u64::try_from(names.len()).unwrap());
}

#[test]
fn reconcile_and_resume_return_when_the_sweep_has_ended_and_say_how() {
    let w = World::new();
    let binding = w.bind_widgets(json!({}));
    w.cli(&w.consumer, &["reconcile", "main"]).ok();
    let swept = binding.read();
    assert!(swept["status"]["lastHandledReconcileAt"].is_string());
    assert_eq!(
        swept["status"]["lastHandledReconcileAt"],
        swept["metadata"]["annotations"]["bindery.dev/requested-at"]
    );

    w.controller().kill();
    let unheard = w.cli(&w.consumer, &["reconcile", "main", "--timeout", "1s"]).failed();
    assert_mentions(&unheard, &["gave up after 1s", "waiting for the controller"]);
    assert!(!unheard.contains(['\x1b', '\r']), "{unheard:?}");

    w.cli(&w.consumer, &["suspend", "main"]).ok();
    assert_eq!(binding.field("/spec/suspend"), true);
    assert_mentions(&w.cli(&w.consumer, &["reconcile", "main"]).failed(), &["bindery resume main"]);
    w.widget(&w.consumer, "a").apply(json!({"spec": {"size": 1}}));
    w.controller().restart();
    w.cli(&w.consumer, &["resume", "main"]).ok();
    assert!(w.widget(&w.east, "a").exists());

    w.connect("east", &w.east.kubeconfig().with_token("not-a-valid-token"));
    assert_mentions(&w.cli(&w.consumer, &["reconcile", "main"]).failed(), &["Unauthorized"]);
}

#[test]
fn prune_deletes_strays_and_only_with_consent() {
    let w = World::new();
    place(&w, &w.bind_widgets(json!({})), &["kept", "lost"]);
    w.controller().kill();
    let lost = w.widget(&w.consumer, "lost");
    lost.patch(json!({"metadata": {"finalizers": null}}));
    lost.delete();
    w.widget(&w.east, "foreign").apply(json!({"spec": {"size": 1}}));

    let unconfirmed = w.cli(&w.consumer, &["prune", "main"]);
    assert_mentions(&unconfirmed.stdout, &[&format!("{}/lost", w.ns)]);
    assert_mentions(&unconfirmed.failed(), &["--yes"]);
    let listed = w.cli(&w.consumer, &["prune", "main", "--dry-run", "--yes", "-o", "json"]).json();
    assert_eq!((&listed[0]["name"], &listed[1]), (&json!("lost"), &Value::Null));
    assert_eq!(w.east.names(&w.widget_kind, &w.ns), ["foreign", "kept", "lost"]);

    w.cli(&w.consumer, &["prune", "main", "--yes"]).ok();
    assert_eq!(w.east.names(&w.widget_kind, &w.ns), ["foreign", "kept"]);
    assert_eq!(w.cli(&w.consumer, &["prune", "main"]).ok(), "");
}

#[test]
fn unbind_says_what_its_policy_does_and_returns_when_that_is_done() {
    let w = World::new();
    let (copy, name) = (w.widget(&w.east, "a"), format!("{}/a", w.ns));
    let action = |listing: &str| {
        let row = listing.lines().find(|row| row.contains("provider east") && row.ends_with(&name));
        row.and_then(|row| row.split(' ').next()).unwrap_or(listing).to_owned()
    };
    let binding = w.bind_widgets(json!({}));
    place(&w, &binding, &["a"]);

    let unconfirmed = w.cli(&w.consumer, &["unbind", "main", "--deletion-policy", "Delete"]);
    assert_eq!(action(&unconfirmed.stdout), "delete");
    assert_mentions(&unconfirmed.failed(), &["--yes"]);
    assert_eq!(binding.field("/spec/deletionPolicy"), "Protect");
    assert_eq!(binding.field("/metadata/deletionTimestamp"), Value::Null);

    assert_eq!(action(&w.cli(&w.consumer, &["unbind", "main", "--yes"]).ok()), "release");
    assert!(!binding.exists() && copy.exists());

    w.bind_widgets(json!({})).wait_synced(1);
    w.cli(&w.consumer, &["unbind", "main", "--yes", "--deletion-policy", "Delete"]).ok();
    assert!(!binding.exists() && !copy.exists());
    assert!(w.widget(&w.consumer, "a").exists());
}

#[test]
fn unbind_from_a_provider_that_is_gone_offers_the_way_out() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"deletionPolicy": "Delete"}));
    place(&w, &binding, &["a"]);
    proxy.set_rule(|_| Action::status(500));

    let stuck = w.cli(&w.consumer, &["unbind", "main", "--yes", "--timeout", "1s"]).failed();
    assert_mentions(&stuck, &["--deletion-policy Orphan", "gave up"]);
    w.cli(&w.consumer, &["unbind", "main", "--yes", "--deletion-policy", "Orphan"]).ok();
    assert!(!binding.exists() && w.widget(&w.east, "a").exists());
}
