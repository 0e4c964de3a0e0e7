//! What reaches a provider, where, and in which order.

use serde_json::{Value, json};

use super::{config_map, deployment, file, manifest, providers, publish, spec};
use crate::harness::{Fate::Released, NAMESPACE, World, merged, wait_fate};

#[test]
fn every_provider_gets_every_manifest_and_is_kept_up_to_date_until_it_leaves() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    w.connect("west", &w.west.kubeconfig());
    let publish_both = |value: &str| {
        publish(&w, &[config_map("settings", value)]);
        let secret = manifest("v1/Secret", "password", json!({"stringData": {"key": value}}));
        w.secret(&w.consumer, "private").apply_data(json!({"secret.yaml": file(&[secret])}));
    };
    let bind_to = |names: &[&str]| {
        let sources = json!([{"configMapRef": {"name": "manifests"}}, {"secretRef": {"name": "private"}}]);
        w.bind("main", spec(merged(providers(names), json!({"manifests": sources}))))
    };
    let [east, west] = [&w.east, &w.west].map(|on| [w.config_map(on, "settings"), w.secret(on, "password")]);
    publish_both("one");
    bind_to(&["east"]).wait_synced(2);

    bind_to(&["east", "west"]).wait_synced(4);
    for copy in east.iter().chain(&west) {
        assert_eq!(copy.data(), json!({"key": "one"}), "{copy}");
    }

    publish_both("two");
    for copy in east.iter().chain(&west) {
        copy.wait_data(json!({"key": "two"}));
    }

    east[0].patch(json!({"data": {"key": "drifted", "theirs": "kept"}}));
    west[1].delete();
    east[0].wait_data(json!({"key": "two", "theirs": "kept"}));
    west[1].wait_data(json!({"key": "two"}));

    let binding = bind_to(&["east"]);
    for copy in &west {
        wait_fate(copy, Released);
    }
    binding.wait_synced(2);
    assert!(east[0].exists() && east[1].exists());
}

#[test]
fn namespaces_and_crds_go_first_and_a_manifest_without_a_namespace_goes_to_the_mapped_one() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    w.connect("east", &proxy.kubeconfig());
    let (named, mapped) = (format!("{}-named", w.id), format!("{}-mapped", w.id));
    let widget = w.east.object(&w.widget_kind, &named, "a");
    let settings = w.east.object("v1/ConfigMap", &named, "settings");
    publish(
        &w,
        &[
            widget.manifest(json!({"spec": {"size": 1}})),
            settings.manifest(json!({"data": {"key": "value"}})),
            config_map("homeless", "value"),
            w.widget_crd().into(),
            manifest(NAMESPACE, &named, json!({"metadata": {"labels": {"as": "written"}}})),
        ],
    );
    w.bind("main", spec(json!({"mapping": {"namespace": "{namespace}-mapped"}}))).wait_synced(5);

    assert_eq!(widget.field("/spec/size"), 1);
    assert_eq!(w.east.object(NAMESPACE, "", &named).field("/metadata/labels/as"), "written");
    assert_eq!(w.east.names("v1/ConfigMap", &mapped), ["homeless"]);
    let writes = proxy.writes();
    let first =
        |name: &str| writes.iter().position(|write| write.path.ends_with(&format!("/{name}"))).unwrap();
    assert!(first(&named).max(first(&w.widgets)) < first("a").min(first("settings")), "{writes:#?}");
}

#[test]
fn only_the_api_groups_of_the_manifests_are_looked_up() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    w.connect("east", &proxy.kubeconfig());
    publish(&w, &[config_map("settings", "value"), deployment("web", 1)]);
    let binding = w.bind("main", spec(json!({})));
    binding.wait_synced(2);
    binding.sweep();

    let is_needed = |path: &str| ["/api/v1", "/apis/apps"].iter().any(|root| path.starts_with(root));
    let needless = proxy.matching(|request| !is_needed(&request.path));
    assert!(needless.is_empty(), "{needless:#?}");
}

#[test]
fn a_kind_that_the_provider_lacks_is_named_and_holds_up_nothing_else() {
    let w = World::new();
    w.connect("east", &w.east.kubeconfig());
    publish(
        &w,
        &[manifest(&w.widget_kind, "a", json!({"spec": {"size": 1}})), config_map("settings", "value")],
    );
    let binding = w.bind("main", spec(json!({})));
    binding.wait_message("Synced", "ResourceNotFound", &["Widget"]);
    w.config_map(&w.east, "settings").wait_exists();

    w.offer(&w.east);
    binding.wait_synced(2);
    assert_eq!(w.widget(&w.east, "a").field("/spec/size"), 1);
    assert_eq!(binding.field("/status/problems"), Value::Null);
}
