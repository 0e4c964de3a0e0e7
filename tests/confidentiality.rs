//! No Secret's value, and no credential, shows anywhere but in that Secret's data.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Action, BINDING, Cluster, Object, World, wait_false};

/// Digits, so that it can also stand in a manifest as a number. Nine bytes have no padding in base64.
const VALUE: &str = "730194862";

/// Asserts that a text is in no Binding, Event, log line or metric, nor in the metadata of `copies`.
#[track_caller]
fn assert_told_nowhere(w: &World, text: &str, copies: &[&Object]) {
    let metadata: Vec<Value> = copies.iter().map(|copy| copy.field("/metadata")).collect();
    for (place, said) in [
        ("a copy's metadata", json!(metadata).to_string()),
        ("a Binding", json!(w.consumer.list(BINDING, &w.ns)).to_string()),
        ("an Event", json!(w.consumer.list("v1/Event", &w.ns)).to_string()),
        ("the log", w.controller().log()),
        ("the metrics", w.controller().http("/metrics").text),
    ] {
        assert!(
            !said.contains(text) && !said.contains(&BASE64_STANDARD.encode(text)),
            "{place} tells it:\n{said}"
        );
    }
}

/// Creates a Secret so that kubectl repeats its value in an annotation.
fn kubectl_apply(cluster: &Cluster, secret: &Object) {
    let manifest = secret.manifest(json!({"stringData": {"pin": VALUE}}));
    cluster.kubectl_with_input(&["apply", "--validate=false", "-f", "-"], &manifest.to_string()).ok();
    assert!(secret.field("/metadata/annotations").to_string().contains(VALUE));
}

/// A Binding that delivers one text, from a Secret. Both are called `name`.
fn deliver(w: &World, name: &str, manifest: &str) -> Object {
    w.secret(&w.consumer, name).apply_data(json!({"secret.yaml": manifest}));
    w.bind(
        name,
        json!({"kubeconfigSecretRef": {"name": "east"}, "manifests": [{"secretRef": {"name": name}}]}),
    )
}

#[test]
fn the_value_of_a_secret_that_kubectl_applied_or_that_is_malformed_stays_in_its_data() {
    let w = World::new();
    let up = w.secret(&w.consumer, "up");
    kubectl_apply(&w.consumer, &up);
    kubectl_apply(&w.east, &w.secret(&w.east, "down"));
    let binding = w.bind_widgets(json!({"permissionClaims": [
        {"resource": "secrets", "direction": "ToProvider", "names": ["up"]},
        {"resource": "secrets", "direction": "FromProvider", "names": ["down"]},
    ]}));
    let delivered = w.secret(&w.east, "delivered");
    let dumped =
        json!({"metadata": {"annotations": up.field("/metadata/annotations")}, "data": up.field("/data")});
    deliver(&w, "dumped", &delivered.manifest(dumped).to_string());
    let malformed = [
        ("not-base64", format!("data: {{pin: '{VALUE}!'}}")),
        ("number", format!("stringData: {{pin: {VALUE}}}")),
        ("list", format!("data: ['{VALUE}']")),
        (
            "bad-type",
            format!("type: kubernetes.io/dockerconfigjson\nstringData: {{.dockerconfigjson: '{VALUE}'}}"),
        ),
        ("syntax", format!("stringData: {{pin: '{VALUE}")),
    ]
    .map(|(name, body)| {
        deliver(&w, name, &format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\n{body}\n"))
    });

    binding.wait_synced(2);
    let copies = [&w.secret(&w.east, "up"), &w.secret(&w.consumer, "down"), &delivered];
    for copy in copies {
        copy.wait_data(json!({"pin": VALUE}));
    }
    for binding in &malformed {
        wait_false(binding, "Synced");
    }
    assert_told_nowhere(&w, VALUE, &copies);
}

#[test]
fn what_a_provider_says_is_cut_short_and_loses_control_characters_tokens_and_secret_values() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    proxy.set_rule(|request| {
        let echo = if request.path.contains("/secrets") { request.body.as_str() } else { "" };
        let message = format!("no\u{1b}[2J\n{} {echo} {}", request.token, "x".repeat(100_000));
        let status = json!({"kind": "Status", "status": "Failure", "code": 422, "reason": "Invalid", "message": message});
        Action::json(422, status).when(request.is_write())
    });
    let claims = json!([{"resource": "secrets", "direction": "ToProvider", "names": ["up"]}]);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"permissionClaims": claims}));
    let object = w.widget(&w.consumer, "a");
    object.apply(json!({"spec": {"size": 1}}));
    w.secret(&w.consumer, "up").apply_data(json!({"pin": VALUE}));

    binding.wait_problem("up", "Rejected");
    for told in [binding.wait_problem("a", "Rejected"), object.wait_event("Rejected")] {
        let message = told["message"].as_str().unwrap();
        assert!(message.contains("xxx") && message.len() <= 1024, "{message}");
        assert!(!message.contains(char::is_control), "{message:?}");
    }
    assert_told_nowhere(&w, VALUE, &[&object]);
    assert_told_nowhere(&w, &proxy.kubeconfig().token, &[&object]);
}
