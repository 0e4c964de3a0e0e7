//! The API server fills in a Binding's defaults and refuses a wrong spec, with no controller running.

use serde_json::{Value, json};

use crate::harness::{BINDING, FLEET_SYNC, Object, World, assert_mentions, merged};

#[track_caller]
fn assert_refused(binding: &Object, spec: &Value, advice: &str) {
    let reply = binding.try_apply(json!({"spec": spec}));
    assert!(reply.code >= 400, "{spec} was accepted");
    assert_mentions(reply.json()["message"].as_str().unwrap(), &[advice]);
}

#[test]
fn a_minimal_spec_gets_the_documented_defaults() {
    let w = World::idle();
    let binding = w.bind("main", w.widget_spec(json!({})));
    assert_eq!(
        binding.field("/spec"),
        json!({
            "kubeconfigSecretRef": {"name": "east"},
            "resources": [{"name": w.widgets, "schema": "Follow"}],
            "mapping": {"namespace": "{namespace}", "clusterScopedName": "{name}"},
            "admission": "Warn", "events": true, "conflictPolicy": "Fail",
            "deletionPolicy": "Protect",
            "interval": "10m",
            "timeout": "30s",
        })
    );
}

/// Tools that follow kstatus take an object without any status for ready.
#[test]
fn a_binding_that_no_controller_has_seen_says_so() {
    let w = World::idle();
    let binding = w.bind("main", w.widget_spec(json!({})));
    assert_eq!(binding.field("/status/observedGeneration"), -1);
}

#[test]
fn a_wrong_spec_is_refused_with_the_fix() {
    let w = World::idle();
    let binding = w.consumer.object(BINDING, &w.ns, "main");
    let provider = json!({"name": "a", "kubeconfigSecretRef": {"name": "a"}});
    let one_form = "exactly one of kubeconfigSecretRef, providers and providerSelector";
    for (changes, advice) in [
        (json!({"kubeconfigSecretRef": null}), one_form),
        (json!({"providers": [provider]}), one_form),
        (json!({"providerSelector": {}}), one_form),
        (json!({"kubeconfigSecretRef": null, "providers": []}), "at least 1"),
        (json!({"kubeconfigSecretRef": null, "providers": [provider, provider]}), "duplicate"),
        (json!({"kubeconfigSecretRef": {"name": "other/east"}}), "kubeconfigSecretRef.name"),
        (json!({"kubeconfigSecretRef": {"namespace": "other"}}), "kubeconfigSecretRef.namespace"),
        (json!({"resources": [{"name": "Widget"}]}), "<plural>.<group>"),
        (json!({"resources": [{"name": w.widgets}, {"name": w.widgets}]}), "duplicate"),
        (json!({"resources": [{"name": w.widgets, "schema": "Copy"}]}), "External"),
        (json!({"conflictPolicy": "Overwrite"}), "Adopt"),
        (json!({"deletionPolicy": "Keep"}), "Protect"),
        (json!({"interval": "5 minutes"}), "such as 30s"),
        (json!({"interval": "0s"}), "at least 1s"),
        (json!({"timeout": "500ms"}), "at least 1s"),
        (json!({"mapping": {"namespace": "{team}"}}), "{namespace} and {consumer}"),
        (json!({"mapping": {"clusterScopedName": "fixed"}}), "use {name}"),
        (
            json!({"permissionClaims": [{"resource": "secrets", "direction": "ToProvider"}]}),
            "at least one of",
        ),
        (
            json!({"permissionClaims": [{"resource": "pods", "direction": "ToProvider", "names": ["a"]}]}),
            "configmaps",
        ),
        (json!({"manifests": [{}]}), "exactly one of configMapRef, secretRef and sourceRef"),
    ] {
        assert_refused(&binding, &w.widget_spec(changes), advice);
    }
    assert!(!binding.exists());
}

#[test]
fn a_selector_that_can_never_be_valid_is_refused_wherever_it_stands() {
    let w = World::idle();
    let (binding, fleet) =
        (w.consumer.object(BINDING, &w.ns, "main"), w.consumer.object(FLEET_SYNC, &w.ns, "main"));
    let term = |key: &str, operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let places = |selector: &Value| {
        let claim = json!({"resource": "secrets", "direction": "ToProvider", "selector": selector});
        [
            (&binding, w.widget_spec(json!({"kubeconfigSecretRef": null, "providerSelector": selector}))),
            (&binding, w.widget_spec(json!({"namespaceSelector": selector}))),
            (&binding, w.widget_spec(json!({"resourceSelector": selector}))),
            (&binding, w.widget_spec(json!({"permissionClaims": [claim]}))),
            (&fleet, json!({"clusterAPI": {}, "selector": selector})),
        ]
    };
    for (selector, advice) in [
        (term("env", "in", &["prod"]), "NotIn"),
        (term("env", "In", &[]), "need values"),
        (term("env", "Exists", &["prod"]), "take none"),
        (term("env ", "In", &["prod"]), ".key"),
        (term("env", "In", &["prod,dev"]), ".values"),
        (json!({"matchLabels": {"env=prod": ""}}), "label key"),
        (json!({"matchLabels": {"env": "prod eu"}}), "matchLabels.env"),
    ] {
        for (object, spec) in places(&selector) {
            assert_refused(object, &spec, advice);
        }
    }
    let valid =
        merged(term("example.com/Tier_1", "NotIn", &["", "a.b"]), json!({"matchLabels": {"a.b/c": ""}}));
    for (object, spec) in places(&valid) {
        let reply = object.try_apply(json!({"spec": spec}));
        assert!(reply.code < 300, "{}", reply.text);
    }
}

#[test]
fn mapping_is_immutable_and_the_form_of_the_providers_is_not() {
    let w = World::idle();
    let mapping = json!({"namespace": "{consumer}-{namespace}"});
    let binding = w.bind("main", w.widget_spec(json!({"mapping": mapping})));
    assert_refused(&binding, &w.widget_spec(json!({"mapping": {"namespace": "other"}})), "immutable");
    assert_refused(&binding, &w.widget_spec(json!({})), "immutable");

    let selected = json!({"mapping": mapping, "kubeconfigSecretRef": null, "providerSelector": {}});
    let reply = binding.try_apply(json!({"spec": w.widget_spec(selected)}));
    assert_eq!(reply.code, 200, "{}", reply.text);
}
