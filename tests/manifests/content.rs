//! What a copy holds, when the provider has its own say in it, and where its secrets never show.

use serde_json::{Value, json};

use super::{annotated, copy_of, deliver, deployment, file, manifest, publish, spec};
use crate::harness::{DEPLOYMENT, SECRET, World, assert_no_writes, condition, merged, rule, settle};

const CLUSTER_ROLE: &str = "rbac.authorization.k8s.io/v1/ClusterRole";

fn service(ports: &[u16]) -> Value {
    let ports: Vec<_> = ports.iter().map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
    manifest("v1/Service", "web", json!({"spec": {"selector": {"app": "web"}, "ports": ports}}))
}

fn secret(body: Value) -> Value {
    manifest(SECRET, "password", body)
}

/// Objects that the server defaults, rewrites or fills in.
fn reshaped_by_the_provider(w: &World) -> Vec<Value> {
    let container = json!({
        "name": "main",
        "image": "app:1",
        "ports": [{"containerPort": 80}],
        "env": [{"name": "EMPTY", "value": ""}],
        "args": [],
        "resources": {"limits": {"cpu": "1000m", "memory": "1024Mi"}},
    });
    let mut web = deployment("web", 1);
    web["spec"]["template"]["spec"]["containers"] = json!([container]);
    // As `kubectl create --dry-run -o yaml` prints them.
    web["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    web["spec"]["strategy"] = json!({});
    web["status"] = json!({});
    let aggregation = json!({"clusterRoleSelectors": [{"matchLabels": {"part-of": w.id}}]});
    let part = json!({"metadata": {"labels": {"part-of": w.id}}, "rules": [rule("", &["pods"], &["get"])]});
    vec![
        web,
        service(&[80]),
        secret(json!({"stringData": {"key": "value"}})),
        manifest(CLUSTER_ROLE, &w.id, json!({"aggregationRule": aggregation, "rules": []})),
        manifest(CLUSTER_ROLE, &format!("{}-part", w.id), part),
        manifest(&w.widget_kind, "a", json!({"spec": {"size": 1}})),
    ]
}

#[test]
fn what_the_provider_defaults_rewrites_or_fills_in_starts_no_write_loop() {
    let w = World::managed();
    let (home, provider) = (w.start_behind_proxy(&[]), w.proxy(&w.east));
    w.east.install(w.widget_crd().with_field("color", json!({"default": "red"})));
    w.connect("east", &provider.kubeconfig());
    publish(&w, &reshaped_by_the_provider(&w));
    let binding = w.bind("main", spec(json!({"interval": "1s"})));
    binding.wait_synced(6);
    w.east.object(CLUSTER_ROLE, "", &w.id).wait_field("/rules/0/resources/0", "pods");
    let limits =
        w.east.object(DEPLOYMENT, &w.ns, "web").field("/spec/template/spec/containers/0/resources/limits");
    assert_eq!(limits, json!({"cpu": "1", "memory": "1Gi"}));
    binding.sweep();
    settle(&[&home, &provider]);

    w.controller().wait_passes("sweep", 3);
    assert_no_writes(&[&home, &provider]);
}

#[test]
fn what_leaves_a_manifest_leaves_its_copy_and_an_edit_by_hand_is_undone() {
    let w = World::new();
    let labelled = |labels: Value, service| merged(service, json!({"metadata": {"labels": labels}}));
    let before = [
        labelled(json!({"stays": "one", "goes": "two"}), service(&[80, 443])),
        secret(json!({"stringData": {"stays": "one", "goes": "two"}})),
    ];
    let binding = deliver(&w, &before);
    let [web, password] = before.map(|manifest| copy_of(&w, &w.east, &manifest));
    assert_eq!(password.data(), json!({"stays": "one", "goes": "two"}));
    assert_eq!(web.field("/spec/ports/1/port"), 443);

    publish(
        &w,
        &[labelled(json!({"stays": "one"}), service(&[80])), secret(json!({"stringData": {"stays": "one"}}))],
    );
    password.wait_data(json!({"stays": "one"}));
    let copy = web.wait_field("/spec/ports/1", Value::Null);
    assert_eq!(copy["spec"]["ports"][0]["port"], 80);
    assert_eq!(copy["metadata"]["labels"]["stays"], "one");
    assert_eq!(copy["metadata"]["labels"]["goes"], Value::Null);

    w.secret(&w.east, "imported").apply_data(json!({"stays": "one"}));
    let claim = json!({"resource": "secrets", "direction": "FromProvider", "names": ["imported"]});
    binding.patch(json!({"spec": {"permissionClaims": [claim]}}));
    binding.wait_synced(3);
    for copy in [password, w.secret(&w.consumer, "imported")] {
        copy.patch(json!({"stringData": {"stays": "edited"}}));
        copy.wait_data(json!({"stays": "one"}));
    }
}

#[test]
fn the_value_of_a_delivered_secret_is_in_no_annotation_status_event_or_log() {
    const VALUE: &str = "918273645546372819";
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    let store = |text: &str| w.secret(&w.consumer, "private").apply_data(json!({"secret.yaml": text}));
    // As `kubectl get -o yaml` prints a Secret that `kubectl apply` made.
    let plain = secret(json!({"stringData": {"key": VALUE}}));
    let last_applied = plain.to_string();
    let good = file(&[annotated(plain, "kubectl.kubernetes.io/last-applied-configuration", &last_applied)]);
    store(&good);
    let binding = w.bind("main", spec(json!({"manifests": [{"secretRef": {"name": "private"}}]})));
    let copy = w.secret(&w.east, "password");
    binding.wait_synced(1);
    assert_eq!(copy.data(), json!({"key": VALUE}));
    let mut public = vec![copy.field("/metadata").to_string()];

    let head = "apiVersion: v1\nkind: Secret\nmetadata: {name: password}";
    for malformed in [
        format!("stringData: {{key: {VALUE}}}"),
        format!("data: {{key: {VALUE}}}"),
        format!("data: {{key: '{VALUE} is not base64'}}"),
        format!("stringData: {{key: ['{VALUE}']}}"),
        format!("stringData: {{key: \"{VALUE}}}"),
    ] {
        store(&format!("{head}\n{malformed}\n"));
        let refused = binding.wait(&malformed, |seen| condition(seen, "Ready")["status"] == "False");
        public.push(refused["status"].to_string());
        store(&good);
        binding.wait_synced(1);
    }

    public.extend([json!(w.consumer.list("v1/Event", &w.ns)).to_string(), w.controller().log()]);
    for text in public {
        assert!(!text.contains(VALUE), "{text}");
    }
}
