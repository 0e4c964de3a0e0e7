//! The consumer's API server asks the provider, through bindery.

use http_body_util::Full;
use serde_json::{Value, json};

use crate::harness::{
    Action, Object, Output, Process, World, assert_mentions, client, eventually, fetch, sized,
};

const FLAGS: [&str; 4] = ["--webhook-listen", "127.0.0.1:0", "--webhook-url", "https://127.0.0.1:0"];
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

fn configuration(w: &World) -> Object {
    w.consumer.object(&format!("{ADMISSION}/ValidatingWebhookConfiguration"), "", "bindery")
}

fn start() -> (World, Process) {
    let w = World::with_private_consumer();
    w.consumer.install_bindery_crds();
    w.consumer.namespace("bindery-system");
    let controller = w.start(&FLAGS);
    w.offer(&w.east);
    for (action, expression) in [("Deny", "object.spec.size < 10"), ("Warn", "object.spec.size != 5")] {
        let name = format!("{}-{}", w.id, action.to_lowercase());
        let rule = json!({"apiGroups": [w.group], "apiVersions": ["*"], "resources": ["widgets"], "operations": ["CREATE", "UPDATE"]});
        let checks = json!([{"expression": expression, "message": format!("{action} says the policy")}]);
        let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": checks});
        w.east
            .object(&format!("{ADMISSION}/ValidatingAdmissionPolicy"), "", &name)
            .apply(json!({"spec": spec}));
        let spec = json!({"policyName": name, "validationActions": [action]});
        w.east
            .object(&format!("{ADMISSION}/ValidatingAdmissionPolicyBinding"), "", &name)
            .apply(json!({"spec": spec}));
    }
    (w, controller)
}

fn apply(w: &World, name: &str, size: u32, flags: &[&str]) -> Output {
    let manifest = w.widget(&w.consumer, name).manifest(sized(size)).to_string();
    w.consumer.kubectl_with_input(&[&["apply", "--server-side", "-f-"], flags].concat(), &manifest)
}

/// Waits until a dry run of this size is told these words, and returns whether it is admitted.
#[track_caller]
fn wait_told(w: &World, size: u32, words: &str) -> bool {
    let attempt = || {
        let Output { code, stderr, .. } = apply(w, "probe", size, &["--dry-run=server"]);
        (code == 0, stderr)
    };
    eventually(words, attempt, |(_, said)| said.contains(words)).0
}

#[test]
fn warnings_and_refusals_reach_kubectl_and_only_a_changed_spec_is_sent() {
    let (w, _) = start();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({}));
    assert!(wait_told(&w, 5, "Warn says the policy") && wait_told(&w, 10, "Warning: provider east"));
    binding.patch(json!({"spec": {"admission": "Deny"}}));
    assert!(!wait_told(&w, 10, "denied the request: provider east"));

    proxy.forget();
    let object = w.widget(&w.consumer, "a");
    assert_eq!(apply(&w, "a", 1, &[]).stderr, "");
    w.widget(&w.east, "a").wait_exists();
    w.widget(&w.east, "a").report_ready(true);
    object.wait_ready();
    object.label("only", "metadata");
    assert_mentions(&apply(&w, "a", 11, &[]).failed(), &["Deny says the policy"]);
    object.delete();
    object.wait_gone();
    assert_eq!(proxy.matching(|request| request.query.contains("dryRun")).len(), 2);

    binding.patch(json!({"spec": {"admission": "Off"}}));
    // Without quotes, YAML makes that a boolean.
    w.consumer
        .kubectl(&["patch", "bind", "main", "-n", &w.ns, "--type=merge", "-p", "spec: {admission: Off}"])
        .ok();
    assert_eq!(binding.field("/spec/admission"), false);
    configuration(&w).wait_field("/webhooks", Value::Null);
}

#[test]
fn nothing_that_is_slow_down_or_gone_blocks_a_write() {
    let (w, controller) = start();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"admission": "Deny"}));
    assert!(!wait_told(&w, 10, "Deny says the policy"));
    proxy.set_rule(|request| Action::Hang.when(request.query.contains("dryRun")));
    assert!(wait_told(&w, 10, "no answer in time"));
    proxy.set_rule(|_| Action::status(503));
    binding.wait_reason("Connected", "Unreachable");
    assert!(wait_told(&w, 10, "could not check it: Unreachable"));
    assert_eq!(configuration(&w).field("/webhooks/0/timeoutSeconds"), 2);
    controller.kill();
    apply(&w, "a", 10, &[]).ok();
    w.cli(&w.consumer, &["uninstall", "--yes", "-n", "bindery-system"]).ok();
    assert!(!configuration(&w).exists());
}

#[test]
fn neither_a_stranger_nor_a_tenant_learns_of_anothers_object() {
    let (w, _) = start();
    let proxy = w.proxy(&w.east);
    w.bind_widgets_via(&proxy.kubeconfig(), json!({"admission": "Deny"}));
    assert!(!wait_told(&w, 10, "Deny says the policy"));
    w.widget(&w.east, "probe").apply(sized(1));
    assert!(wait_told(&w, 10, "which is not its copy"));

    proxy.forget();
    let config = configuration(&w).field("/webhooks/0/clientConfig");
    let authority =
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, config["caBundle"].as_str().unwrap())
            .unwrap();
    let (client, url) = (client(&String::from_utf8(authority).unwrap()), config["url"].as_str().unwrap());
    let post = |url: &str| fetch(&client, http::Request::post(url).body(Full::from("{}")).unwrap()).code;
    assert_eq!([post(&url[..url.len() - 1]), post(url)], [403, 400]);
    assert!(proxy.matching(|request| request.query.contains("dryRun")).is_empty());
}

#[test]
fn a_new_certificate_is_trusted_before_it_is_served_and_without_a_service_nothing_is_registered() {
    let (w, controller) = start();
    w.bind_widgets(json!({"admission": "Deny"}));
    assert!(!wait_told(&w, 10, "Deny says the policy"));
    let (secret, bundle) = (
        w.consumer.object("v1/Secret", "bindery-system", "bindery-webhook"),
        "/webhooks/0/clientConfig/caBundle",
    );
    let before = configuration(&w).field(bundle);
    secret.delete();
    let is_denied = || assert_ne!(apply(&w, "probe", 10, &[]).code, 0);
    eventually(
        "a new caBundle",
        || (is_denied(), configuration(&w).field(bundle)),
        |((), now)| *now != before,
    );
    controller.wait_passes("poll", 2);
    is_denied();

    controller.kill();
    configuration(&w).delete();
    w.start(&FLAGS[..2]).wait_passes("poll", 1);
    assert!(!configuration(&w).exists());
}

#[test]
fn an_object_that_the_bindings_account_may_not_read_is_not_sent_to_its_provider() {
    let (w, _) = start();
    let (proxy, account) = (w.proxy(&w.east), w.consumer.account(&w.ns, "team"));
    account.grant(&w.ns, &crate::harness::widget_rights(&w.group));
    w.offer(&w.consumer);
    let resources = json!([{"name": w.widgets, "schema": "External"}]);
    w.bind_widgets_via(
        &proxy.kubeconfig(),
        json!({"admission": "Deny", "serviceAccountName": "team", "resources": resources}),
    );
    assert!(!wait_told(&w, 10, "Deny says the policy"));

    account.grant(&w.ns, &[]);
    proxy.forget();
    apply(&w, "secret", 10, &["--dry-run=server"]).ok();
    assert!(proxy.matching(|request| request.path.ends_with("/secret")).is_empty());
}
