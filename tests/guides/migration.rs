//! The commands of `docs/migrate.md`, with the real kubectl and helm.

use serde_json::{Value, json};

use super::{Guides, shell, world};
use crate::{
    harness::{DEPLOYMENT, World, contexts, with},
    manifests::{deployment, file, manifest},
};

const ENV: &str = "/spec/template/spec/containers/0/env";
const SERVICE: &str = "v1/Service";

fn migrate(tool: &str, install: &str) -> World {
    let (w, mut guide) = (world(), Guides::read(&["migrate"]));
    w.file("kubeconfig", contexts(&[("consumer", &w.consumer), ("east", &w.east)]));
    w.consumer.namespace("fleet");
    w.consumer
        .object("v1/Secret", "fleet", "east")
        .apply_data(json!({"kubeconfig": w.east.kubeconfig().to_string()}));

    let web = with(deployment("web", 2), ENV, json!([{"name": "OLD", "value": "1"}]));
    let service = manifest(SERVICE, "web", json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}));
    for directory in ["overlays/prod", "chart/templates"] {
        w.file(&format!("{directory}/web.yaml"), file(&[web.clone(), service.clone()]));
    }
    w.file("overlays/prod/kustomization.yaml", "resources: [web.yaml]");
    w.file("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    shell(&w, install).ok();
    let copies = [DEPLOYMENT, SERVICE].map(|kind| w.east.object(kind, &w.ns, "web"));
    let state = || copies.each_ref().map(|copy| (copy.uid(), copy.field("/spec")));
    let before = state();

    guide.follow(&w, tool).ok();
    let diff = guide.follow(&w, "2.");
    assert_eq!(
        (diff.stdout.matches("► update").count(), diff.stdout.matches('►').count()),
        (2, 2),
        "{diff:?}"
    );
    let changed = |line: &&str| line.starts_with(['+', '-']);
    let (_, others): (Vec<_>, Vec<_>) = diff.stdout.lines().filter(changed).partition(|line| {
        ["metadata:", "labels:", "annotations:", "last-applied", "helm", "managed-by"]
            .iter()
            .any(|mark| line.contains(mark))
    });
    assert!(others.is_empty(), "{}", diff.stdout);
    guide.follow(&w, "3.").ok();
    assert_eq!(state(), before);
    for copy in &copies {
        let marks = copy.field("/metadata").to_string();
        assert!(!marks.contains("last-applied") && !marks.contains("helm"), "{marks}");
    }

    let source = w.consumer.object("v1/Secret", "fleet", "web-manifests");
    source.apply_data(json!({"web.yaml": file(&[deployment("web", 2), service])}));
    copies[0].wait_field(ENV, Value::Null);
    w
}

#[test]
fn objects_move_from_kubectl_without_a_restart() {
    migrate("kubectl", "kubectl --context east -n shop apply -k overlays/prod");
}

#[test]
fn objects_move_from_helm_without_a_restart_and_helm_can_no_longer_delete_them() {
    let w = migrate("Helm", "helm --kube-context east -n shop install web ./chart");
    assert_ne!(shell(&w, "helm --kube-context east -n shop uninstall web").code, 0);
    assert!(w.east.object(DEPLOYMENT, &w.ns, "web").exists());
}
