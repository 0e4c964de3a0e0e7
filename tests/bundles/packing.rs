//! `bindery pack`, gzip sources, and `bindery diff` on local files.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use super::{pack, publish_packed, tool};
use crate::{
    harness::{
        Cluster, DEPLOYMENT, World, assert_mentions, command, documents, repository, run, settle, with,
    },
    manifests::{config_map, deliver, deployment, file, manifest, spec},
};

#[test]
fn flux_itself_is_delivered_and_upgraded_and_only_what_changed_is_written() {
    let w = World::with_east(&Cluster::private());
    w.start(&[]);
    let proxy = w.proxy(&w.east);
    w.connect("east", &proxy.kubeconfig());
    let all = tool("flux", &["install", "--export"]);
    publish_packed(&w, "manifests", &all);
    let binding = w.bind("main", spec(json!({})));
    binding.wait_synced(documents(&all).len() as u64);
    settle(&[&proxy]);

    let components = "--components=source-controller,kustomize-controller,notification-controller";
    let fewer = tool("flux", &["install", "--export", "--log-level=debug", components]);
    publish_packed(&w, "manifests", &fewer);
    w.east.object(DEPLOYMENT, "flux-system", "helm-controller").wait_gone();
    binding.wait_synced(documents(&fewer).len() as u64);
    assert_mentions(
        &w.east.object(DEPLOYMENT, "flux-system", "source-controller").read().to_string(),
        &["log-level=debug"],
    );
    let is_expected = |path: &str| path.contains("/deployments/") || path.contains("helm");
    assert!(proxy.writes().iter().all(|write| is_expected(&write.path)), "{:#?}", proxy.writes());

    // The policy that we ship has to fit Flux's real pods.
    let policy = &documents(&tool("kustomize", &["build", &repository("config/flux")]))[0]["spec"];
    let pod = w.east.object(DEPLOYMENT, "flux-system", "source-controller").field("/spec/template");
    assert_eq!(policy["podSelector"]["matchLabels"]["app"], pod["metadata"]["labels"]["app"]);
    assert_eq!(
        policy["ingress"][0]["ports"][0]["port"],
        pod["spec"]["containers"][0]["ports"][0]["containerPort"]
    );
}

#[test]
fn a_rendered_chart_with_a_secret_needs_the_flag_and_is_then_delivered() {
    let w = World::new();
    w.file("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    w.file(
        "chart/templates/all.yaml",
        file(&[
            deployment("web", 1),
            manifest("v1/Secret", "key", json!({"stringData": {"a": "{{ .Release.Name }}"}})),
        ]),
    );
    assert_mentions(&pack(&["web", "-f", &w.path("chart")], "").failed(), &["helm template NAME"]);
    let rendered = run(command("helm").args(["template", "shop", &w.path("chart")]), "").ok();
    assert_mentions(&pack(&["web"], &rendered).failed(), &["standard input, line", "--secret"]);

    let packed = pack(&["web", "--secret"], &rendered).ok();
    w.consumer.kubectl_with_input(&["apply", "--server-side", "-n", &w.ns, "-f", "-"], &packed).ok();
    w.connect("east", &w.east.kubeconfig());
    w.bind("main", spec(json!({"manifests": [{"secretRef": {"name": "web"}}]}))).wait_synced(2);
    assert_eq!(w.secret(&w.east, "key").data(), json!({"a": "shop"}));
}

#[test]
fn equal_objects_pack_alike_however_they_were_saved_and_bad_input_prints_nothing() {
    let w = World::idle();
    let (one, two) = (file(&[config_map("one", "é\n")]), config_map("two", "no").to_string());
    let clean = pack(&["app"], &format!("{one}---\n{two}")).ok();
    w.file("dir/1.YAML", format!("\u{feff}# a comment\r\n{}", one.replace('\n', "\r\n")));
    w.file("dir/2/b.json", &two);
    w.file("dir/._1.yaml", "\0");
    w.file("dir/notes.txt", "[");
    assert_eq!(pack(&["app", "-f", &w.path("dir")], "").ok(), clean);
    assert_eq!(pack(&["app", "-f", &w.path("dir/1.YAML"), "-f", "-"], &two).ok(), clean);

    let mut rng = fastrand::Rng::with_seed(1);
    let noise: String = std::iter::repeat_with(|| rng.alphanumeric()).take(1_500_000).collect();
    for (arguments, input, words) in [
        (&["app"][..], "# nothing".to_owned(), "no object"),
        (&["app"], format!("{one}---\n{one}"), "is also at standard input, line 1"),
        (&["app"], one.repeat(2), "---"),
        (&["app"], one.replace("name:", "nmae:"), "nmae"),
        (&["app"], config_map("noise", &noise).to_string(), "sourceRef"),
        (&["app", "-f", "/dev/zero"], String::new(), "32 MiB"),
        (&["app", "-f", "/no/such/file"], String::new(), "/no/such/file"),
        (&["App"], one.clone(), "lower-case"),
    ] {
        let output = pack(arguments, &input);
        assert_eq!(output.stdout, "");
        assert_mentions(&output.failed(), &[words]);
    }
}

#[test]
fn a_bad_gzip_key_applies_and_prunes_nothing() {
    let w = World::new();
    let binding = deliver(&w, &[config_map("stays", "")]);
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let valid = gzip(file(&[config_map("new", "")]).as_bytes());
    let many: String = (0..20_001).map(|number| config_map(&format!("m{number}"), "").to_string()).collect();
    for (key, bytes, words) in [
        ("a.gz", valid[..valid.len() - 4].to_vec(), "key a.gz: it cannot be read"),
        ("a.yaml", valid, "ends in .gz"),
        ("b.gz", gzip(&vec![b' '; 1 << 20]).repeat(100), "more than 32 MiB"),
        ("c.gz", gzip(many.as_bytes()), "more than 20000 objects"),
        ("d.gz", gzip(b"\n\na: ["), "key d.gz, line"),
    ] {
        w.config_map(&w.consumer, "manifests")
            .apply(json!({"binaryData": {key: BASE64_STANDARD.encode(bytes)}}));
        binding.wait_message("Ready", "InvalidManifest", &[words]);
    }
    assert_eq!(w.east.names("v1/ConfigMap", &w.ns), ["stays"]);
}

#[test]
fn diff_compares_local_files_and_shows_what_the_server_would_refuse() {
    let w = World::new();
    let binding = deliver(&w, &[deployment("web", 1), config_map("old", "")]);
    let diff =
        |manifests: &[_]| w.cli(&w.consumer, &["diff", "main", "-f", &w.file("local.yaml", file(manifests))]);
    assert_eq!(diff(&[deployment("web", 1), config_map("old", "")]).code, 0);

    let elsewhere = with(config_map("new", ""), "/metadata/namespace", json!(format!("{}-new", w.id)));
    let valid = diff(&[deployment("web", 2), elsewhere]);
    assert_mentions(&valid.stdout, &["+  replicas: 2", "► create configmaps", "► delete configmaps"]);
    assert!(valid.code == 1 && !valid.stderr.contains("Rejected"), "{valid:?}");

    let refused =
        diff(&[with(deployment("web", 1), "/spec/replicass", json!(2)), config_map("Bad_Name", "")]);
    assert_mentions(&refused.stderr, &["Rejected", "replicass", "Bad_Name"]);
    assert!(!refused.stdout.contains("delete"), "{refused:?}");
    assert_eq!(diff(&[json!({"kind": "Nothing"})]).code, 2);

    binding.sweep();
    assert_eq!(w.east.names("v1/ConfigMap", &w.ns), ["old"]);
}

#[test]
fn an_expression_may_give_all_the_labels_of_a_packed_object() {
    let w = World::new();
    let labelled = with(config_map("settings", ""), "/metadata/labels", json!("${{ values.labels }}"));
    publish_packed(&w, "manifests", &file(&[labelled]));
    w.connect("east", &w.east.kubeconfig());
    let source = json!({"configMapRef": {"name": "manifests"}, "substitute": true});
    w.bind("main", spec(json!({"manifests": [source], "values": [{"set": {"labels": {"team": "a"}}}]})));
    w.config_map(&w.east, "settings").wait_field("/metadata/labels/team", "a");
}

#[test]
fn a_secret_that_flux_build_has_masked_never_overwrites_the_real_one() {
    let w = World::new();
    let secret = |body| manifest("v1/Secret", "login", body);
    let binding = deliver(&w, &[secret(json!({"stringData": {"key": "real"}}))]);
    let spec =
        json!({"interval": "1m", "prune": false, "sourceRef": {"kind": "GitRepository", "name": "apps"}});
    let kustomization =
        manifest("kustomize.toolkit.fluxcd.io/v1/Kustomization", "web", json!({"spec": spec}));
    let (definition, sealed) =
        (w.file("flux.yaml", file(&[kustomization])), "ENC[AES256_GCM,data:abc,type:str]");
    for body in [
        json!({"data": {"key": sealed}}),
        json!({"stringData": {"key": sealed}}),
        json!({"type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": sealed}}),
    ] {
        let app = tempfile::tempdir().unwrap();
        let encrypted = with(secret(body), "/sops", json!({"mac": sealed}));
        std::fs::write(app.path().join("secret.yaml"), file(&[encrypted])).unwrap();
        let flags =
            ["--dry-run", "--kustomization-file", &definition, "--path", app.path().to_str().unwrap()];
        let built = tool("flux", &[&["build", "kustomization", "web"][..], &flags].concat());
        assert_mentions(&pack(&["web", "--secret"], &built).failed(), &["**SOPS**", "decrypt"]);
        w.config_map(&w.consumer, "manifests").apply_data(json!({"all.yaml": built}));
        binding.sweep();
        binding.wait_message("Ready", "InvalidManifest", &["all.yaml", "**SOPS**"]);
        assert_eq!(w.secret(&w.east, "login").data(), json!({"key": "real"}));
    }
}
