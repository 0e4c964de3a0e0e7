//! What never crosses, whatever a claim says.

use serde_json::json;

use super::{claiming, export, import, password, reference, share, shared};
use crate::{
    harness::{Object, SECRET, Site, World, assert_mentions, create, merged},
    providers::{enrol, selecting, wait_providers},
};

#[track_caller]
fn service_account_token(secret: &Object) {
    secret.apply(json!({
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "default"}},
        "type": "kubernetes.io/service-account-token",
    }));
}

#[test]
fn credentials_and_helm_releases_are_not_exported_but_for_an_unused_kubeconfig_by_name() {
    let w = World::new();
    let secret = |name: &str| w.secret(&w.consumer, name);
    let unused = w.east.kubeconfig().with_token("unused").to_string();
    w.connect("east", &w.east.kubeconfig());
    w.connect("of-another-binding", &unused);
    w.bind("other", json!({"kubeconfigSecretRef": {"name": "of-another-binding"}, "suspend": true}));
    secret("spare").apply_data(json!({"under-any-key": unused}));
    service_account_token(&secret("token"));
    secret("release").apply(json!({"type": "helm.sh/release.v1"}));
    secret("plain").apply_data(password("one"));
    let names = ["east", "of-another-binding", "release", "token", "spare", "plain"];
    for name in names {
        share(&secret(name));
    }

    let by_selector_or_reference =
        export(json!({"selector": shared(), "references": [reference(&w, ".spec.tags")]}));
    let binding = w.bind_widgets(claiming(&[by_selector_or_reference]));
    binding.wait_synced(1);
    assert_eq!(w.east.names(SECRET, &w.ns), ["plain"]);

    let object = w.widget(&w.consumer, "a");
    object.apply(json!({"spec": {"tags": names}}));
    for name in &names[..5] {
        binding.wait_problem(name, "ClaimRefused");
    }
    assert_eq!(w.east.names(SECRET, &w.ns), ["plain"]);
    object.delete();
    binding.wait_synced(1);

    w.bind("main", w.widget_spec(claiming(&[export(json!({"names": names}))])));
    w.secret(&w.east, "spare").wait_exists();
    binding.wait_reason("Ready", "ClaimRefused");
    for name in &names[..4] {
        binding.wait_problem(name, "ClaimRefused");
    }
    binding.sweep();
    assert_eq!(w.east.names(SECRET, &w.ns), ["plain", "spare"]);
}

#[test]
fn a_token_is_not_imported_and_an_imported_kubeconfig_makes_no_provider() {
    let w = World::new();
    service_account_token(&w.secret(&w.east, "token"));
    let sent = w.secret(&w.east, "sent");
    sent.apply_data(json!({"kubeconfig": w.west.kubeconfig().to_string()}));
    enrol(&sent);
    let east = w.connect("east", &w.east.kubeconfig());
    let fleet = w.bind("fleet", selecting(&w, json!({"resources": null})));
    let claims = claiming(&[import(json!({"names": ["token", "sent"]}))]);
    let binding = w.bind("main", merged(w.widget_spec(claims), json!({"resources": null})));

    binding.wait_problem("token", "ClaimRefused");
    assert!(!w.secret(&w.consumer, "token").exists());
    w.secret(&w.consumer, "sent").wait_field("/metadata/labels/provider", "true");
    // Whoever sees this later change has seen the import too.
    enrol(&east);
    wait_providers(&fleet, &[("east", "Connected")]);
}

#[test]
fn a_bad_json_path_is_reported_with_its_position_and_prunes_nothing() {
    let w = World::new();
    let claims = |path: &str| claiming(&[export(json!({"references": [reference(&w, path)]}))]);
    let binding = w.bind_widgets(claims(".spec.tags[0]"));
    w.secret(&w.consumer, "login").apply_data(password("one"));
    w.widget(&w.consumer, "a").apply(json!({"spec": {"tags": ["login"]}}));
    binding.wait_synced(2);
    let copy = w.secret(&w.east, "login");
    let before = copy.read();

    w.bind("main", w.widget_spec(claims(".spec.tags[first]")));
    binding.wait_message("Synced", "InvalidClaim", &[".spec.tags[first]", "position 12"]);
    binding.wait_reason("Ready", "InvalidClaim");
    binding.sweep();
    assert_eq!(copy.read(), before);

    w.bind("main", w.widget_spec(claims(".spec.tags[0]")));
    create(&w, "b");
    binding.wait_synced(3);
    assert_eq!(copy.read(), before);
}

#[test]
fn no_bootstrap_token_crosses_either_way() {
    let w = World::new();
    let site = Site::new(&w, "tokens");
    let ways = [("up", &w.consumer, &w.east), ("down", &w.east, &w.consumer)];
    for (name, from, _) in ways {
        site.secret(from, name).apply(json!({"type": "bootstrap.kubernetes.io/token"}));
    }
    site.bind(json!({"resources": null, "permissionClaims": [
        {"resource": "secrets", "direction": "ToProvider", "names": ["up"]},
        {"resource": "secrets", "direction": "FromProvider", "names": ["down"]},
    ]}));

    for (name, _, to) in ways {
        let problem = site.binding.wait_problem(name, "ClaimRefused");
        assert_mentions(problem["message"].as_str().unwrap(), &["bootstrap token"]);
        assert!(!site.secret(to, name).exists(), "{name} has crossed");
    }
}
