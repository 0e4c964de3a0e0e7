//! The order of applying and deleting, and Jobs that have gone.

use serde_json::{Value, json};

use super::Delivery;
use crate::{
    harness::{Verb, World, merged, with},
    manifests::{JOB, completed, config_map, copy_of, deliver, deployment, job, manifest, publish, spec},
};

const WEBHOOKS: &str = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration";

/// Nothing serves it, so it keeps new workloads and Widgets out of the test's namespace.
fn closed_webhook(w: &World, client: &Value) -> Value {
    let hook = json!({
        "name": "closed.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": client,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": w.ns}},
        "rules": [{"apiGroups": ["apps", w.group], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}],
    });
    manifest(WEBHOOKS, &w.id, json!({"webhooks": [hook]}))
}

#[test]
fn what_a_workload_needs_goes_before_it_and_a_webhook_goes_last() {
    let w = World::new();
    let mut manifests = vec![
        closed_webhook(&w, &json!({"url": "https://127.0.0.1:1"})),
        manifest(&w.widget_kind, "a", json!({"spec": {"size": 1}})),
        job("migrate", "app:1"),
        deployment("hook", 1),
        manifest("rbac.authorization.k8s.io/v1/Role", "migrate", json!({})),
        w.widget_crd().into(),
    ];
    let Delivery { binding, proxy } = Delivery::start(&w, &manifests);
    let landed = proxy.matching(|request| request.is_write() && request.status == Some(201));
    let landed: Vec<_> = landed.iter().map(|write| write.path.rsplit('/').nth(1).unwrap()).collect();
    let expected = "customresourcedefinitions roles deployments jobs widgets validatingwebhookconfigurations";
    assert_eq!(landed.join(" "), expected);

    // The webhook now blocks one object. That is no outage of the provider.
    let path = format!("{}?dryRun=All", copy_of(&w, &w.east, &deployment("late", 1)).path());
    let dry_run = || w.east.request(Verb::Apply, &path, &deployment("late", 1));
    crate::harness::eventually("the webhook to be in force", dry_run, |reply| reply.code == 500);
    manifests.push(deployment("late", 1));
    publish(&w, &manifests);
    binding.wait_message("Ready", "Rejected", &["late", "closed.example.com"]);
    binding.wait_true("Connected");
}

#[test]
fn an_operator_outlives_the_objects_that_hold_its_finalizer() {
    let w = World::new();
    w.offer(&w.east);
    let all = [deployment("operator", 1), manifest(&w.widget_kind, "db", json!({})), config_map("stays", "")];
    let [operator, db, _] = all.each_ref().map(|manifest| copy_of(&w, &w.east, manifest));
    for unbinds in [false, true] {
        let binding = deliver(&w, &all);
        db.patch(json!({"metadata": {"finalizers": ["example.com/backup"]}}));
        if unbinds {
            binding.patch(json!({"spec": {"deletionPolicy": "Delete"}}));
            binding.delete();
        } else {
            publish(&w, &all[2..]);
        }
        db.wait("its deletion", |seen| seen["metadata"]["deletionTimestamp"].is_string());
        binding.wait("the wait", |seen| seen["status"]["conditions"].to_string().contains("db is gone"));
        w.controller().restart();
        binding.sweep();
        assert!(operator.exists());

        db.patch(json!({"metadata": {"finalizers": null}}));
        operator.wait_gone();
    }
}

fn short_lived(image: &str) -> Value {
    merged(job("migrate", image), json!({"spec": {"ttlSecondsAfterFinished": 0}}))
}

#[test]
fn a_failed_job_stays_failed_after_its_ttl_and_a_restart_until_its_manifest_changes() {
    let w = World::new();
    let binding = deliver(&w, &[short_lived("app:1")]);
    binding.patch(json!({"spec": {"wait": true}}));
    binding.wait_reason("Ready", "Progressing");
    let copy = w.east.object(JOB, &w.ns, "migrate");
    let conditions = ["FailureTarget", "Failed"].map(|name| json!({"type": name, "status": "True"}));
    copy.patch_status(json!({"startTime": "2025-01-01T00:00:00Z", "failed": 1, "conditions": conditions}));
    w.east.insist(Verb::Delete, &format!("{}?propagationPolicy=Background", copy.path()), &Value::Null);

    binding.wait_message("Ready", "Failed", &["migrate"]);
    w.controller().restart();
    assert_eq!(binding.sweep()["status"]["unhealthy"][0]["name"], "migrate");
    binding.wait_message("Ready", "Failed", &["migrate"]);
    assert!(!copy.exists());

    publish(&w, &[short_lived("app:2")]);
    copy.wait_exists();
    copy.patch_status(completed());
    binding.wait_ready();
}

#[test]
fn a_job_that_has_run_does_not_run_again_when_its_provider_leaves_and_returns() {
    let w = World::new();
    publish(&w, &[short_lived("app:1"), config_map("settings", "")]);
    let secret = w.connect("east", &w.east.kubeconfig());
    secret.label("fleet", "yes");
    let selector = json!({"matchLabels": {"fleet": "yes"}});
    let binding =
        w.bind("main", with(spec(json!({"kubeconfigSecretRef": null})), "/providerSelector", selector));
    binding.wait_synced(2);
    let copy = w.east.object(JOB, &w.ns, "migrate");
    secret.label("fleet", Value::Null);
    binding.wait("no provider", |seen| seen["status"]["providers"][0].is_null());
    copy.patch_status(completed());
    w.east.insist(Verb::Delete, &format!("{}?propagationPolicy=Background", copy.path()), &Value::Null);

    w.controller().restart();
    secret.label("fleet", "yes");
    binding.wait_synced(2);
    binding.sweep();
    assert!(!copy.exists());
}

#[test]
fn a_job_that_is_deleted_before_its_end_runs_again_until_it_has_ended() {
    let w = World::new();
    let binding = deliver(&w, &[short_lived("app:1")]);
    let copy = w.east.object(JOB, &w.ns, "migrate");
    let delete = || {
        w.east.insist(Verb::Delete, &format!("{}?propagationPolicy=Background", copy.path()), &Value::Null)
    };
    for _ in 0..3 {
        let earlier = copy.uid();
        delete();
        copy.wait("another run", |seen| seen["metadata"]["uid"] != earlier);
    }
    binding.wait_reason("Ready", "Contested");
    copy.patch_status(completed());
    delete();
    binding.sweep();
    assert!(!copy.exists());
}

#[test]
fn a_webhook_waits_for_its_own_server_to_be_created() {
    let w = World::new();
    let hook = closed_webhook(&w, &json!({"service": {"namespace": w.ns, "name": "hook"}}));
    let edition = |replicas| [hook.clone(), deployment("hook", replicas)];
    let binding = deliver(&w, &[config_map("settings", "")]);
    publish(&w, &edition(-1));
    binding.wait_problem("hook", "Rejected");
    binding.sweep();
    assert!(!w.east.object(WEBHOOKS, "", &w.id).exists());
    publish(&w, &edition(1));
    binding.wait_synced(2);
}
