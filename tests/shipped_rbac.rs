//! `kubectl apply -k config/default` gives the controller all that it needs.

use serde_json::json;

use crate::harness::{CRD, Proxy, Verb, World};

const HOME: &str = "bindery-system";

/// No kubelet runs here, so admission is as far as the pod can get.
fn assert_the_pod_meets_the_restricted_profile(w: &World) {
    w.consumer.namespace(HOME).label("pod-security.kubernetes.io/enforce", "restricted");
    let spec = w.consumer.object("apps/v1/Deployment", HOME, "bindery").field("/spec/template/spec");
    let pod = w.consumer.object("v1/Pod", HOME, "bindery").manifest(json!({"spec": spec}));
    w.consumer.insist(Verb::Create, &format!("/api/v1/namespaces/{HOME}/pods?dryRun=All"), &pod);
}

fn start_as_the_shipped_account(w: &World) -> Proxy {
    let account = w.consumer.account(HOME, "bindery");
    // One right from each shipped role.
    account.wait_allowed("create", "", "events", &w.ns);
    account.wait_allowed("patch", &w.group, "widgets", &w.ns);
    account.wait_allowed("create", "coordination.k8s.io", "leases", HOME);
    let proxy = w.proxy(&w.consumer);
    let kubeconfig = w.file("kubeconfig", proxy.kubeconfig().with_token(&account.token().value));
    w.start(&["--kubeconfig", &kubeconfig, "--leader-elect"]);
    proxy
}

#[test]
fn the_shipped_service_account_can_do_the_whole_job() {
    let w = World::with_private_consumer();
    w.consumer.install_kustomization("config/default");
    assert_the_pod_meets_the_restricted_profile(&w);
    let proxy = start_as_the_shipped_account(&w);

    let delivered = w.config_map(&w.east, "delivered");
    let manifest = delivered.manifest(json!({"data": {"key": "value"}}));
    w.config_map(&w.consumer, "manifests").apply_data(json!({"all.json": manifest.to_string()}));
    w.secret(&w.consumer, "password").apply_data(json!({"key": "up"}));
    w.secret(&w.east, "connection").apply_data(json!({"key": "down"}));
    let binding = w.bind_widgets(json!({
        "deletionPolicy": "Delete",
        "manifests": [{"configMapRef": {"name": "manifests"}}],
        "permissionClaims": [
            {"resource": "secrets", "direction": "ToProvider", "names": ["password"]},
            {"resource": "secrets", "direction": "FromProvider", "names": ["connection"]},
        ],
    }));
    delivered.wait_data(json!({"key": "value"}));
    w.secret(&w.east, "password").wait_data(json!({"key": "up"}));
    w.secret(&w.consumer, "connection").wait_data(json!({"key": "down"}));

    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    copy.apply(json!({"spec": {"size": 9}}));
    object.apply(json!({"spec": {"size": 1}}));
    object.wait_event("Conflict");
    copy.delete();
    copy.wait_field("/spec/size", 1);
    copy.report_ready(true);
    object.wait_ready();

    object.delete();
    object.wait_gone();
    binding.delete();
    binding.wait_gone();
    for gone in [copy, delivered, w.secret(&w.consumer, "connection"), w.consumer.object(CRD, "", &w.widgets)]
    {
        gone.wait_gone();
    }
    let refused = proxy.matching(|request| request.status == Some(403));
    assert!(refused.is_empty(), "{refused:#?}");
}
