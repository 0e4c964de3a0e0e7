//! `Healthy`, `healthChecks` and `wait`.

use serde_json::{Value, json};

use super::{
    completed, config_map, copy_of, deliver, deployment, file, job, manifest, pod_spec, providers, publish,
    roll_out, spec, workload,
};
use crate::harness::{Crd, DEPLOYMENT, Process, World, command, condition, eventually, merged};

#[test]
fn healthy_says_what_is_not_ready_where_and_why_and_counts_toward_ready_only_with_wait() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    w.connect("west", &w.west.kubeconfig());
    publish(&w, &[deployment("shop", 2), config_map("settings", "one")]);
    let binding = w.bind("main", spec(providers(&["east", "west"])));
    let [east, west] = [&w.east, &w.west].map(|provider| provider.object(DEPLOYMENT, &w.ns, "shop"));
    roll_out(&east);
    binding.wait_field("/status/objects", json!({"total": 4, "synced": 4, "healthy": 3}));
    binding.wait_message("Healthy", "Progressing", &["shop", "west", "0 of 2"]);
    binding.wait_ready();

    binding.patch(json!({"spec": {"wait": true}}));
    binding.wait_message("Ready", "Progressing", &["shop", "west"]);
    binding.wait_true("Reconciling");

    publish(&w, &[deployment("shop", 2), config_map("settings", "a newer change does not wait")]);
    w.config_map(&w.west, "settings").wait_data(json!({"key": "a newer change does not wait"}));

    let overdue = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    west.patch_status(
        json!({"observedGeneration": west.field("/metadata/generation"), "conditions": [overdue]}),
    );
    binding.wait_message("Ready", "Failed", &["shop", "west", "ProgressDeadlineExceeded"]);
    binding.wait_true("Stalled");

    roll_out(&west);
    let ready = binding.wait_ready();
    assert_eq!(condition(&ready, "Healthy")["status"], "True");
    assert_eq!(ready["status"]["objects"]["healthy"], 4);
}

/// A manifest of each kind with a rule of its own, the reason that it is not ready at first, and the status
/// that makes it so.
fn kinds_with_a_rule() -> [(Value, &'static str, Value); 6] {
    let one_pod = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    let one_node = json!({
        "observedGeneration": 1,
        "desiredNumberScheduled": 1,
        "currentNumberScheduled": 1,
        "updatedNumberScheduled": 1,
        "numberAvailable": 1,
        "numberReady": 1,
    });
    let storage = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    [
        (
            workload("apps/v1/StatefulSet", "store", "store"),
            "LessReplicas",
            merged(one_pod.clone(), json!({"updatedReplicas": 1})),
        ),
        (workload("apps/v1/DaemonSet", "agent", "agent"), "NoObservedGeneration", one_node),
        (
            workload("apps/v1/ReplicaSet", "pool", "pool"),
            "LessLabelled",
            merged(one_pod, json!({"fullyLabeledReplicas": 1})),
        ),
        (
            manifest("v1/PersistentVolumeClaim", "disk", json!({"spec": storage})),
            "NotBound",
            json!({"phase": "Bound"}),
        ),
        (manifest("v1/Pod", "single", json!({"spec": pod_spec("app:1")})), "PodPending", running),
        (job("migration", "app:1"), "JobNotStarted", completed()),
    ]
}

#[test]
fn each_built_in_kind_is_judged_by_its_own_rule() {
    let w = World::new();
    // A Pod is admitted only once its account exists.
    w.east.account(&w.ns, "default");
    let mut manifests = vec![config_map("settings", "value")];
    let binding = deliver(&w, &manifests);
    for (manifest, reason, status) in kinds_with_a_rule() {
        let copy = copy_of(&w, &w.east, &manifest);
        manifests.push(manifest);
        publish(&w, &manifests);
        binding.wait_message("Healthy", "Progressing", &[&copy.name, reason]);
        copy.patch_status(status);
    }
    binding.wait_field("/status/objects", json!({"total": 7, "synced": 7, "healthy": 7}));
    binding.wait_true("Healthy");
}

#[test]
fn a_health_check_names_the_condition_that_means_ready_for_bound_and_delivered_copies() {
    let w = World::new();
    let gadgets = w.east.install(Crd::new(&w.group, "Gadget")).name;
    let gadget = manifest(&format!("{}/v1/Gadget", w.group), "delivered", json!({"spec": {"size": 1}}));
    let copies = [copy_of(&w, &w.east, &gadget), w.widget(&w.east, "bound")];
    publish(&w, &[gadget]);
    let binding = w.bind_widgets(spec(json!({})));
    w.widget(&w.consumer, "bound").apply(json!({"spec": {"size": 1}}));
    let wait_healthy = |count: u32| {
        binding.wait_field("/status/objects", json!({"total": 2, "synced": 2, "healthy": count}));
    };
    wait_healthy(0);
    binding.wait_message("Healthy", "Progressing", &["NoStatus"]);
    for copy in &copies {
        copy.report_ready(true);
    }
    wait_healthy(2);

    let checks = [&gadgets, &w.widgets].map(|resource| json!({"resource": resource, "condition": "Serving"}));
    binding.patch(json!({"spec": {"healthChecks": checks, "wait": true}}));
    binding.wait_message("Ready", "Progressing", &["Serving"]);
    wait_healthy(0);

    for copy in &copies {
        let conditions = json!([{"type": "Ready", "status": "False"}, {"type": "Serving", "status": "True"}]);
        copy.patch_status(json!({"conditions": conditions}));
    }
    wait_healthy(2);
    binding.wait_ready();
}

fn kubectl_wait(w: &World) -> Process {
    let mut kubectl = command("kubectl");
    kubectl.env("KUBECONFIG", w.consumer.kubeconfig_path()).env("KUBECACHEDIR", w.path("cache"));
    kubectl.env("KUBERC", "off").args([
        "wait",
        "--for=condition=Ready",
        "bind/main",
        "--timeout=5m",
        "-n",
        &w.ns,
    ]);
    w.spawn(kubectl)
}

#[test]
fn kubectl_wait_returns_once_the_rollout_is_done_also_right_after_an_edit() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    let copy = w.east.object(DEPLOYMENT, &w.ns, "web");
    for replicas in [1, 2] {
        // A source with a new name, as kustomize's generators make them.
        let source = w.config_map(&w.consumer, &format!("manifests-{replicas}"));
        source.apply_data(json!({"web.yaml": file(&[deployment("web", replicas)])}));
        let sources = json!([{"configMapRef": {"name": source.name}}]);
        let binding = w.bind("main", spec(json!({"manifests": sources, "wait": true})));
        let kubectl = kubectl_wait(&w);

        copy.wait_field("/spec/replicas", replicas);
        binding.wait_message("Healthy", "Progressing", &["web"]);
        assert_ne!(condition(&binding.sweep(), "Ready")["status"], "True");
        assert!(kubectl.exit_status().is_none(), "it returned early: {}", kubectl.log());

        roll_out(&copy);
        let ended = eventually("kubectl wait to return", || kubectl.exit_status(), Option::is_some);
        assert!(ended.unwrap().success(), "{}", kubectl.log());
    }
}
