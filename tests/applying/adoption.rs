//! What an adoption takes over, and what it leaves.

use serde_json::{Value, json};

use super::{Delivery, ENV, SERVICE};
use crate::{
    harness::{DEPLOYMENT, Verb, World, assert_mentions, merged, retry, with},
    manifests::{copy_of, deployment, manifest, publish},
};

const DEPLOYERS: [&str; 6] = [
    "kubectl-client-side-apply",
    "kubectl",
    "helm",
    "kustomize-controller",
    "argocd-controller",
    "velero-server",
];

fn variables(names: &str) -> Value {
    names.chars().map(|name| json!({"name": name, "value": "1"})).collect()
}

fn service(name: &str, port: u16) -> Value {
    manifest(SERVICE, name, json!({"spec": {"ports": [{"name": "http", "port": port}]}}))
}

#[test]
fn an_adopted_copy_loses_what_its_source_lacks_or_later_drops() {
    let w = World::new();
    let edition =
        |name: &str, env, port| [with(deployment(name, 1), ENV, variables(env)), service(name, port)];
    let all = |env, port| DEPLOYERS.map(|name| edition(name, env, port)).concat();
    let copies: Vec<_> = all("", 0).iter().map(|manifest| copy_of(&w, &w.east, manifest)).collect();
    let created: Vec<_> =
        (copies.iter().zip(all("ABC", 80))).map(|(copy, body)| copy.deploy_as(&copy.name, body)).collect();

    let delivery = Delivery::start(&w, &all("AB", 80));
    for (copy, created) in copies.iter().zip(&created) {
        let expected = if created["kind"] == "Service" {
            created.clone()
        } else {
            with(created.clone(), ENV, variables("AB"))
        };
        assert_eq!(copy.field("/spec"), expected["spec"], "{copy}");
    }
    publish(&w, &all("A", 81));
    for pair in copies.chunks(2) {
        pair[0].wait_field(ENV, variables("A"));
        pair[1].wait_field(
            "/spec/ports",
            json!([{"name": "http", "port": 81, "protocol": "TCP", "targetPort": 81}]),
        );
    }
    delivery.assert_converged();
    for (copy, created) in copies.iter().zip(&created) {
        assert_eq!(copy.uid(), created["metadata"]["uid"]);
        assert_eq!(copy.field("/spec/clusterIP"), created["spec"]["clusterIP"]);
    }
}

#[test]
fn a_field_that_the_source_drops_goes_although_kubectl_has_set_it_too() {
    let w = World::new();
    let web = |env| with(deployment("web", 1), ENV, variables(env));
    let delivery = Delivery::start(&w, &[web("AB")]);
    let copy = copy_of(&w, &w.east, &web(""));
    copy.deploy_as("kubectl", web("AB"));
    copy.label("by", "another");

    publish(&w, &[web("A")]);
    copy.wait_field(ENV, variables("A"));
    delivery.assert_converged();
    assert_eq!(copy.field("/metadata/labels/by"), "another");
}

#[test]
fn bound_and_claimed_copies_are_taken_over_too() {
    let w = World::new();
    w.offer(&w.east);
    let (widget, secret) = (w.widget(&w.east, "db"), w.secret(&w.east, "key"));
    widget.deploy_as("kubectl", json!({"spec": {"size": 1, "color": "red"}}));
    widget.report_ready(true);
    secret.deploy_as("kubectl", json!({"stringData": {"kept": "old", "leftover": "old"}}));
    let uids = [widget.uid(), secret.uid()];

    w.secret(&w.consumer, "key").apply_data(json!({"kept": "new"}));
    let claim = json!({"resource": "secrets", "direction": "ToProvider", "names": ["key"]});
    let binding = w.bind_widgets(json!({"conflictPolicy": "Adopt", "permissionClaims": [claim]}));
    w.widget(&w.consumer, "db").apply(json!({"spec": {"size": 2}}));
    binding.wait_synced(2);
    assert_eq!((widget.field("/spec"), secret.data()), (json!({"size": 2}), json!({"kept": "new"})));
    assert_eq!([widget.uid(), secret.uid()], uids);
    assert_eq!(widget.field("/status/conditions/0/status"), "True");
}

#[test]
fn what_controllers_have_set_is_never_taken_over_even_from_a_restore() {
    let w = World::managed();
    w.start(&[]);
    let (mut manifests, mut guarded) = (Vec::new(), Vec::new());
    for (deployer, restored) in [("helm", false), ("velero-server", true)] {
        let name = format!("{}-{deployer}", w.id);
        let storage =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let hook = json!({
            "name": "a.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": "https://127.0.0.1:1"},
        });
        for (kind, namespace, body, pointer, value) in [
            ("v1/PersistentVolumeClaim", &*w.ns, json!({"spec": storage}), "/spec/volumeName", json!("pv-1")),
            (
                DEPLOYMENT,
                &w.ns,
                merged(deployment(&name, 1), json!({"spec": {"replicas": null}})),
                "/spec/replicas",
                json!(7),
            ),
            (
                "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration",
                "",
                json!({"webhooks": [hook]}),
                "/webhooks/0/clientConfig/caBundle",
                json!("Y2E="),
            ),
        ] {
            let copy = w.east.object(kind, namespace, &name);
            let set = |object| with(object, pointer, value.clone());
            let created = copy.deploy_as(deployer, if restored { set(body.clone()) } else { body.clone() });
            let path = format!("{}?fieldManager=a-controller", copy.path());
            retry("the controller's write", || {
                w.east.request(Verb::Replace, &path, &set(copy.read())).result()
            });
            manifests.push(copy.manifest(body));
            guarded.push((copy, created["metadata"]["uid"].clone(), pointer, value));
        }
    }
    let role = |name: &str| {
        w.east.object("rbac.authorization.k8s.io/v1/ClusterRole", "", &format!("{}-{name}", w.id))
    };
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let sum =
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part": w.id}}]}, "rules": []});
    role("part").apply(json!({"metadata": {"labels": {"part": w.id}}, "rules": rules}));
    role("sum").deploy_as("helm", sum.clone());
    let uid = role("sum").wait_field("/rules", rules.clone())["metadata"]["uid"].clone();
    manifests.push(role("sum").manifest(sum));
    guarded.push((role("sum"), uid, "/rules", rules));

    let delivery = Delivery::start(&w, &manifests);
    let sent_no_rules = delivery.proxy.writes().iter().all(|write| !write.body.contains(r#""rules":[]"#));
    assert!(sent_no_rules, "an aggregated role must not be empty even for a moment");
    let relabelled = manifests.iter().map(|it| with(it.clone(), "/metadata/labels/edition", json!("2")));
    publish(&w, &relabelled.collect::<Vec<_>>());
    delivery.assert_converged();
    for (copy, uid, pointer, value) in guarded {
        assert_eq!(copy.field("/metadata/labels/edition"), "2");
        assert_eq!((copy.field("/metadata/uid"), copy.field(pointer)), (uid, value), "{copy}");
    }
}

#[test]
fn an_immutable_field_that_the_source_lacks_is_reported_unless_a_restore_has_brought_it() {
    let w = World::new();
    let secret = |data| manifest("v1/Secret", "locked", json!({"immutable": true, "stringData": data}));
    let storage = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = manifest("v1/PersistentVolumeClaim", "restored", json!({"spec": storage}));
    let (locked, restored) = (w.secret(&w.east, "locked"), copy_of(&w, &w.east, &claim));
    let version =
        locked.deploy_as("kubectl", secret(json!({"a": "1", "old": "1"})))["metadata"]["resourceVersion"]
            .clone();
    restored.deploy_as("velero-server", with(claim.clone(), "/spec/storageClassName", json!("default")));
    let headless = with(service("headless", 80), "/spec/clusterIP", json!("None"));
    let Delivery { binding, .. } = Delivery::start(&w, &[claim.clone(), headless.clone()]);
    assert_eq!(restored.field("/spec/storageClassName"), "default");

    publish(&w, &[claim.clone(), service("headless", 80), secret(json!({"a": "1"}))]);
    for (name, words) in [("locked", ["immutable", "another tool"]), ("headless", ["immutable", "headless"])]
    {
        assert_mentions(binding.wait_problem(name, "Rejected")["message"].as_str().unwrap(), &words);
    }
    assert_eq!(locked.version(), version);

    publish(&w, &[claim, headless, secret(json!({"a": "1", "old": "1"}))]);
    binding.wait_synced(3);
}

#[test]
fn a_controller_whose_name_begins_like_a_deployers_keeps_its_fields() {
    let w = World::new();
    let secret = w.secret(&w.east, "argocd-secret");
    secret.deploy_as("kubectl", json!({"data": {"left": "b3Zlcg=="}}));
    w.east.insist(
        Verb::Patch,
        &format!("{}?fieldManager=helm.exe", secret.path()),
        &json!({"data": {"more": "b3Zlcg=="}}),
    );
    for manager in ["argocd-server", "helm-operator"] {
        let path = format!("{}?fieldManager={manager}", secret.path());
        w.east.insist(Verb::Patch, &path, &json!({"data": {manager: "a2VwdA=="}}));
    }
    Delivery::start(&w, &[manifest("v1/Secret", "argocd-secret", json!({}))]).assert_converged();
    assert_eq!(secret.data(), json!({"argocd-server": "kept", "helm-operator": "kept"}));
}
