//! `values`, substitution and revisions.

use serde_json::{Value, json};

use crate::{
    harness::{
        DEPLOYMENT, Fate, Object, WRITE, World, assert_no_writes, fate, rule, settle, wait_fate, with,
    },
    manifests::{config_map, deployment, file, providers, publish, spec},
};

fn substituting(w: &World, values: Value) -> Object {
    let sources = json!([{"configMapRef": {"name": "manifests"}, "substitute": true}]);
    w.bind("main", with(with(spec(providers(&["east", "west"])), "/manifests", sources), "/values", values))
}

fn connect(w: &World) -> [Object; 2] {
    [("east", &w.east), ("west", &w.west)].map(|(name, provider)| w.connect(name, &provider.kubeconfig()))
}

fn in_eu(set: Value) -> Value {
    with(json!({"providerSelector": {"matchLabels": {"region": "eu"}}}), "/set", set)
}

#[test]
fn each_provider_gets_its_values_and_follows_the_labels_and_annotations_of_its_secret() {
    let w = World::new();
    let [east, west] = connect(&w);
    east.label("region", "eu");
    let text = "${{ provider.name }} ${{ provider.id }} ${{ values.domain }} ${{ provider.annotations.?note.orValue('-') }} $${{ kept }}";
    publish(
        &w,
        &[
            with(deployment("web", 0), "/spec/replicas", json!("${{ values.replicas }}")),
            config_map("settings", text),
        ],
    );
    let binding = substituting(
        &w,
        json!([{"set": {"replicas": 2, "domain": "a: [b]"}}, in_eu(json!({"replicas": 5}))]),
    );
    let revision = binding.wait_synced(4)["status"]["revision"].clone();
    let [east_web, west_web] = [&w.east, &w.west].map(|provider| provider.object(DEPLOYMENT, &w.ns, "web"));
    assert_eq!([east_web.field("/spec/replicas"), west_web.field("/spec/replicas")], [5, 2]);

    west.label("region", "eu");
    west_web.wait_field("/spec/replicas", 5);
    west.annotate("note", "noted");
    w.config_map(&w.west, "settings")
        .wait_data(json!({"key": format!("west {} a: [b] noted ${{{{ kept }}}}", w.west.id)}));
    assert_eq!(binding.sweep()["status"]["revision"], revision);

    binding.patch(json!({"spec": {"manifests": [{"configMapRef": {"name": "manifests"}}]}}));
    w.config_map(&w.east, "settings").wait_data(json!({"key": text}));
}

#[test]
fn a_missing_value_stops_that_provider_alone_and_no_annotation_leaks() {
    let w = World::new();
    let [east, west] = connect(&w);
    east.label("region", "eu");
    publish(&w, &[config_map("old", "")]);
    let binding = substituting(&w, json!([in_eu(json!({"domain": "eu"}))]));
    let first = binding.wait_synced(2)["status"]["revision"].clone();

    publish(&w, &[config_map("plain", ""), config_map("new", "${{ values.domain }}")]);
    w.config_map(&w.east, "old").wait_gone();
    binding.wait_message(
        "Ready",
        "InvalidManifest",
        &["west", "key all.yaml, line", "/data/key", "domain has no value"],
    );
    assert_eq!(w.west.names("v1/ConfigMap", &w.ns), ["old"]);
    let status = binding.wait("east's revision", |seen| seen["status"]["providers"][0]["revision"] != first)
        ["status"]
        .clone();
    assert_eq!(
        [&status["providers"][0]["revision"], &status["providers"][1]["revision"]],
        [&status["revision"], &first]
    );

    for secret in [east, west] {
        secret.annotate("token", "hunter2!");
        secret.annotate("kubectl.kubernetes.io/last-applied-configuration", "hunter2");
    }
    let label = |expression: &str| {
        with(config_map("new", ""), "/metadata/labels/a", json!(format!("${{{{ {expression} }}}}")))
    };
    for (expression, reason, words) in [
        ("provider.annotations.token", "Rejected", "withheld"),
        ("int(provider.annotations.token)", "InvalidManifest", "types"),
        (
            "provider.annotations['kubectl.kubernetes.io/last-applied-configuration']",
            "InvalidManifest",
            "no value",
        ),
    ] {
        publish(&w, &[label(expression)]);
        binding.wait_message("Ready", reason, &[words]);
        let diff = w.cli(&w.consumer, &["diff", "main"]);
        let all = format!("{} {:?} {} {diff:?}", binding.read(), binding.events(), w.controller().log());
        assert!(!all.contains("hunter2"), "{all}");
    }
}

#[test]
fn an_object_is_released_if_labels_have_renamed_it_and_pruned_if_the_binding_has() {
    let w = World::new();
    let [east, _] = connect(&w);
    publish(&w, &[config_map("for-${{ values.team }}", "")]);
    let values = |team| json!([{"set": {"team": team}}, in_eu(json!({"team": "eu"}))]);
    substituting(&w, values("a")).wait_synced(2);

    w.controller().kill();
    east.label("region", "eu");
    substituting(&w, values("b"));
    w.controller().restart();
    wait_fate(&w.config_map(&w.east, "for-a"), Fate::Released);
    wait_fate(&w.config_map(&w.west, "for-a"), Fate::Gone);
    wait_fate(&w.config_map(&w.east, "for-eu"), Fate::Owned);

    publish(&w, &[config_map("other", "")]);
    wait_fate(&w.config_map(&w.east, "for-eu"), Fate::Gone);
}

#[test]
fn a_revision_does_not_depend_on_names_or_layout_and_health_is_about_it() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    w.connect("east", &proxy.kubeconfig());
    let [web, settings] = [deployment("web", 1), config_map("settings", "")];
    publish(&w, &[web.clone(), settings.clone()]);
    let binding = w.bind("main", spec(json!({})));
    let first = binding.wait_field("/status/providers/0/health", "Progressing")["status"]["revision"].clone();
    crate::manifests::roll_out(&w.east.object(DEPLOYMENT, &w.ns, "web"));
    binding.wait_field("/status/providers/0/health", "Healthy");
    settle(&[&proxy]);

    let moved = w.config_map(&w.consumer, "moved");
    moved.apply_data(json!({"a.json": settings.to_string(), "b.yaml": file(&[web])}));
    binding.patch(json!({"spec": {"manifests": [{"configMapRef": {"name": "moved"}}]}}));
    assert_eq!(binding.sweep()["status"]["revision"], first);
    assert_no_writes(&[&proxy]);

    moved.patch(json!({"data": {"b.yaml": file(&[deployment("web", -1)])}}));
    binding.wait_problem("web", "Rejected");
    let status = binding.sweep()["status"].clone();
    let provider = &status["providers"][0];
    assert_eq!(
        [&provider["revision"], &provider["attemptedRevision"], &provider["health"]],
        [&first, &status["revision"], &json!("Unknown")]
    );
}

#[test]
fn values_that_nest_too_deeply_to_be_read_stop_no_other_binding() {
    let w = World::with_private_consumer();
    w.consumer.install_bindery_crds();
    let controller = w.start(&[]);
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    w.bind("deep", spec(json!({"values": [{"set": {"a": deep}}]})));
    controller.restart();
    crate::manifests::deliver(&w, &[config_map("settings", "")]);
    assert!(controller.log().contains("cannot read Binding"));
    w.consumer.object(crate::harness::BINDING, &w.ns, "deep").delete();
}

#[test]
fn a_diff_masks_the_value_that_an_annotation_once_gave() {
    let w = World::new();
    for secret in connect(&w) {
        secret.annotate("token", "hunter2");
    }
    publish(&w, &[config_map("settings", "${{ provider.annotations.token }}")]);
    substituting(&w, json!([])).wait_synced(2);
    let file = w.file("public.json", config_map("settings", "public"));
    let diff = w.cli(&w.consumer, &["diff", "main", "-f", &file]);
    assert_eq!((diff.code, diff.stdout.contains("hunter2")), (1, false), "{}", diff.stdout);
}

#[test]
fn providers_that_are_one_cluster_leave_each_others_objects_alone() {
    let w = World::new();
    let account = w.east.account(&w.ns, "shared");
    account.grant(&w.ns, &[rule("", &["configmaps"], WRITE)]);
    w.connect("shared", &w.east.kubeconfig().with_token(&account.token().value));
    let provider = |id| json!({"name": id, "clusterID": id, "kubeconfigSecretRef": {"name": "shared"}});
    publish(&w, &[config_map("for-${{ provider.name }}", "")]);
    let manifests = json!([{"configMapRef": {"name": "manifests"}, "substitute": true}]);
    let binding =
        w.bind("main", json!({"providers": [provider("a"), provider("b")], "manifests": manifests}));
    binding.wait_synced(2);
    binding.sweep();
    binding.wait_synced(2);
    assert_eq!(["for-a", "for-b"].map(|name| fate(&w.config_map(&w.east, name))), [Fate::Owned; 2]);
}
