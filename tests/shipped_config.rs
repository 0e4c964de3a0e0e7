//! The Helm chart, the overlays and the samples under `config`.

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde_json::{Value, json};

use crate::harness::{Cluster, Output, assert_mentions, bindery, command, documents, repository, run};

fn kustomize(directory: &str) -> String {
    run(command("kubectl").args(["kustomize", directory]), "").ok()
}

fn helm_template(values: &Value) -> Output {
    let mut helm = command("helm");
    helm.args(["template", "bindery", &repository("config/chart"), "--namespace", "bindery-system"]);
    run(helm.args(["--include-crds", "--values", "-"]), &values.to_string())
}

#[test]
fn the_chart_renders_what_config_default_does_and_refuses_an_unknown_value() {
    let by_name = |yaml: &str| -> BTreeMap<String, Value> {
        // Helm's own --create-namespace makes that, and a hook is no part of the install.
        let wanted = documents(yaml).into_iter().filter(|object| {
            object["kind"] != "Namespace" && object["metadata"]["annotations"]["helm.sh/hook"].is_null()
        });
        wanted.map(|object| (format!("{} {}", object["kind"], object["metadata"]["name"]), object)).collect()
    };
    let chart = by_name(&helm_template(&json!({})).ok());
    let default = by_name(&kustomize(&repository("config/default")));
    assert_eq!(chart.keys().collect::<Vec<_>>(), default.keys().collect::<Vec<_>>());
    for (name, object) in &default {
        assert_eq!(chart[name], *object, "{name}");
    }

    assert_mentions(&helm_template(&json!({"allowedServer": ["a"]})).failed(), &["allowedServer"]);
}

fn entries(directory: &str) -> Vec<PathBuf> {
    fs::read_dir(repository(directory)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The name and the YAML of every overlay and sample, and of the chart with most of its values set.
fn everything_shipped() -> Vec<(String, String)> {
    let values = json!({
        "replicas": 2,
        "image": {"repository": "registry.example.com/bindery", "tag": "1", "pullPolicy": "Always"},
        "imagePullSecrets": [{"name": "registry"}],
        "defaultServiceAccount": "tenant",
        "allowedServers": ["*.example.com", "example.org:6443"],
        "logFormat": "json",
        "extraArgs": ["--poll-window=30s"],
        "extraEnv": [{"name": "RUST_LOG", "value": "debug"}],
        "rbac": {"boundGroups": ["example.com"]},
        "serviceAccount": {"annotations": {"key": "value"}},
        "podLabels": {"key": "value"},
        "priorityClassName": "high",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
    });
    let mut shipped = vec![("the chart".to_owned(), helm_template(&values).ok())];
    let samples = entries("config/samples").into_iter().filter(|path| path.is_file());
    let environments =
        entries("config/samples/fleet-delivery").into_iter().filter(|path| !path.ends_with("base"));
    for path in samples
        .chain(environments)
        .chain(entries("config/overlays"))
        .chain([repository("config/flux").into()])
    {
        let name = path.display().to_string();
        let yaml = if path.is_dir() { kustomize(&name) } else { fs::read_to_string(path).unwrap() };
        shipped.push((name, yaml));
    }
    shipped
}

/// With `--help` at the end, the flags are read and nothing starts.
fn assert_the_binary_takes_the_arguments(name: &str, deployment: &Value) {
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    let expand = |argument: &Value| argument.as_str().unwrap().replace("$(POD_NAMESPACE)", "bindery-system");
    let output = run(bindery().args(arguments.iter().map(expand)).arg("--help"), "");
    assert_eq!(output.code, 0, "{name}: {}", output.stderr);
}

#[test]
fn a_real_server_accepts_every_overlay_and_sample() {
    let cluster = Cluster::private();
    cluster.install_bindery_crds();
    cluster.namespace("flux-system");
    let shipped = everything_shipped();
    assert!(shipped.len() >= 15, "only {} were found", shipped.len());
    for (name, yaml) in shipped {
        for object in documents(&yaml) {
            match object["kind"].as_str().unwrap() {
                // A dry run would not create it for the objects that follow.
                "Namespace" => drop(cluster.apply(object)),
                "Deployment" if object["metadata"]["name"] != "storefront" => {
                    assert_the_binary_takes_the_arguments(&name, &object);
                }
                _ => {}
            }
        }
        let dry_run =
            ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", "-f-"];
        let output = cluster.kubectl_with_input(&dry_run, &yaml);
        assert!(output.code == 0 && !output.stderr.contains("PodSecurity"), "{name}: {}", output.stderr);
    }
}
