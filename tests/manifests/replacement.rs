//! When a copy is created anew, and when it stays the same object.

use serde_json::{Value, json};

use super::{
    JOB, annotated, completed, config_map, copy_of, deliver, file, job, manifest, providers, publish, spec,
    workload,
};
use crate::harness::{CRD, DEPLOYMENT, Object, Verb, World, merged, wipe};

fn forced(manifest: Value) -> Value {
    annotated(manifest, "bindery.dev/force", "true")
}

#[test]
fn force_replaces_a_copy_whose_immutable_field_changes_but_only_with_a_valid_one() {
    let w = World::new();
    let crd = |crd| forced(Value::from(crd));
    let selecting = |app: &str| workload(DEPLOYMENT, "web", app);
    let binding = deliver(&w, &[selecting("one"), crd(w.widget_crd())]);
    let (copy, definition) = (w.east.object(DEPLOYMENT, &w.ns, "web"), w.east.object(CRD, "", &w.widgets));
    let (first, definition_uid) = (copy.uid(), definition.uid());

    publish(&w, &[selecting("two"), crd(w.widget_crd())]);
    binding.wait_problem("web", "Rejected");
    assert_eq!(copy.uid(), first);

    publish(&w, &[forced(selecting("two")), crd(w.widget_crd())]);
    copy.wait_field("/spec/selector/matchLabels/app", "two");
    binding.wait_synced(2);
    let second = copy.uid();
    assert_ne!(second, first);

    // The CRD would be valid, but it holds the objects of others and is not annotated Delete.
    let invalid = merged(forced(selecting("three")), json!({"spec": {"replicas": -1}}));
    publish(&w, &[invalid, crd(w.widget_crd().cluster_scoped())]);
    binding.wait_problem("web", "Rejected");
    binding.wait_problem(&w.widgets, "Rejected");
    binding.sweep();
    assert_eq!(copy.uid(), second);
    assert_eq!(definition.uid(), definition_uid);
}

#[test]
fn a_copy_keeps_its_uid_when_its_manifest_is_only_spelled_or_stored_otherwise() {
    let w = World::new();
    w.east.install(w.widget_crd().with_version("v2"));
    let role = w.east.object("rbac.authorization.k8s.io/v1/ClusterRole", "", &w.id);
    let scaler = w.east.object("autoscaling/v2/HorizontalPodAutoscaler", &w.ns, "web");
    let edition = |version: &str, role_namespace: Option<&str>| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let scaling = json!({"spec": {"maxReplicas": 3, "scaleTargetRef": target}});
        [
            role.manifest(json!({"metadata": {"namespace": role_namespace}, "rules": []})),
            manifest(&format!("autoscaling/{version}/HorizontalPodAutoscaler"), "web", scaling),
            manifest(&format!("{}/{version}/Widget", w.group), "a", json!({"spec": {"size": 1}})),
        ]
    };
    let binding = deliver(&w, &edition("v1", Some(&w.ns)));
    let uids = || [role.uid(), scaler.uid(), w.widget(&w.east, "a").uid()];
    let before = uids();
    let assert_the_same = || {
        binding.sweep();
        binding.wait_synced(3);
        assert_eq!(uids(), before);
    };

    publish(&w, &edition("v2", Some("elsewhere")));
    assert_the_same();

    w.secret(&w.consumer, "moved").apply_data(json!({"other.yaml": file(&edition("v1", None))}));
    binding.patch(json!({"spec": {"manifests": [{"secretRef": {"name": "moved"}}]}}));
    assert_the_same();
}

/// Plays the controllers that complete a Job and then remove it.
fn finish_and_remove(w: &World, job: &Object) {
    job.patch_status(completed());
    w.east.insist(Verb::Delete, &format!("{}?propagationPolicy=Background", job.path()), &Value::Null);
}

#[test]
fn a_job_with_a_ttl_runs_once_on_each_provider_and_again_when_it_changes() {
    let w = World::new();
    let migration =
        |image: &str| merged(job("migration", image), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let lasting = job("lasting", "app:1");
    let binding = deliver(&w, &[migration("app:1"), lasting.clone()]);
    let [east, west] = [&w.east, &w.west].map(|provider| provider.object(JOB, &w.ns, "migration"));
    binding.wait("the Job's digest", |seen| seen["status"]["providers"][0]["jobs"].is_object());

    finish_and_remove(&w, &east);
    finish_and_remove(&w, &copy_of(&w, &w.east, &lasting));
    copy_of(&w, &w.east, &lasting).wait_exists();
    binding.sweep();
    assert!(!east.exists());

    w.controller().restart();
    binding.sweep();
    binding.wait_field("/status/objects", json!({"total": 2, "synced": 2, "healthy": 1}));
    assert!(!east.exists());

    w.connect("west", &w.west.kubeconfig());
    w.bind("main", spec(providers(&["east", "west"]))).wait_synced(4);
    assert!(west.exists() && !east.exists());

    publish(&w, &[forced(migration("app:2")), lasting]);
    for copy in [east, west] {
        copy.wait_field("/spec/template/spec/containers/0/image", "app:2");
    }
}

#[test]
fn a_binding_that_is_restored_without_status_runs_no_job_again() {
    let w = World::new();
    let migration = merged(job("migration", "app:1"), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let (binding, copy) = (deliver(&w, &[migration]), w.east.object(JOB, &w.ns, "migration"));
    let backup =
        binding.wait("the note", |seen| seen["metadata"]["annotations"]["bindery.dev/jobs"].is_string());
    finish_and_remove(&w, &copy);
    w.controller().kill();
    wipe(&binding);

    // Its first status is stored before the provider has answered.
    w.connect("east", &w.east.kubeconfig().with_token("not-a-valid-token"));
    w.bind("main", backup["spec"].clone());
    binding.patch(json!({"metadata": {"annotations": backup["metadata"]["annotations"]}}));
    w.controller().restart();
    binding.wait_reason("Ready", "Unauthorized");
    w.controller().restart();
    w.connect("east", &w.east.kubeconfig());
    binding.wait_synced(1);
    assert!(!copy.exists());

    publish(&w, &[config_map("other", "1")]);
    binding.wait("the note to go", |seen| seen["metadata"]["annotations"]["bindery.dev/jobs"].is_null());
}

#[test]
fn diff_shows_a_job_with_a_ttl_on_every_provider_that_has_yet_to_run_it() {
    let w = World::idle();
    w.connect("east", &w.east.kubeconfig());
    w.connect("west", &w.west.kubeconfig());
    publish(&w, &[merged(job("migration", "app:1"), json!({"spec": {"ttlSecondsAfterFinished": 0}}))]);
    w.bind("main", spec(providers(&["east", "west"])));
    let diff = w.cli(&w.consumer, &["diff", "main"]);
    assert_eq!(diff.stdout.matches("► create jobs.batch").count(), 2, "{diff:?}");
}
