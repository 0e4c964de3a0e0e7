//! `sourceRef`, and the stored revisions that go with it.

use std::{
    io::{self, Read},
    sync::Arc,
};

use bindery_api::markers::short_hash;
use flate2::{Compression, write::GzEncoder};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    host::{Answer, Host, artifact, install_flux, install_source},
    publish_packed, tool,
};
use crate::{
    harness::{
        BINDING, DEPLOYMENT, Object, SECRET, World, assert_mentions, documents, merged, repository, retry,
        rule,
    },
    manifests::{config_map, file, providers, publish, roll_out, spec},
};

fn from_git(changes: Value) -> Value {
    let source = json!({"sourceRef": {"kind": "GitRepository", "name": "platform", "path": "./prod/"}});
    merged(spec(json!({"manifests": [source]})), changes)
}

fn commit(value: &str) -> Vec<u8> {
    let [settings, other] = [config_map("settings", value), config_map("other", "")].map(|it| file(&[it]));
    artifact(&[
        ("prod/a.yaml", &settings),
        ("prod/deep/b.yml", &other),
        ("prod/README.md", "text"),
        ("production/c.yaml", "["),
    ])
}

fn start(w: &World) -> Host {
    let host = Host::start();
    w.start(&["--artifact-hosts", &host.address]);
    w.connect("east", &w.east.kubeconfig());
    w.connect("west", &w.west.kubeconfig());
    host
}

fn stored(w: &World) -> Vec<Object> {
    let all =
        w.consumer.list(SECRET, &w.ns).into_iter().filter(|secret| secret["type"] == "bindery.dev/revision");
    all.map(|secret| w.secret(&w.consumer, secret["metadata"]["name"].as_str().unwrap())).collect()
}

#[test]
fn flux_may_come_later_and_each_artifact_is_downloaded_once() {
    let w = World::with_private_consumer();
    w.consumer.install_bindery_crds();
    let host = start(&w);
    let binding = w.bind("main", from_git(providers(&["east", "west"])));
    binding.wait_message("Ready", "SourceNotReady", &["install Flux"]);
    install_flux(&w.consumer);
    let first = commit("1");
    host.publish(&w, &first);
    let status = binding.wait_synced(4)["status"].clone();
    let label = format!("main@sha1:{}", short_hash(&first, 40));
    assert_eq!(status["sourceRevisions"], json!([{"source": "GitRepository/platform", "revision": label}]));
    let revision = status["revision"].as_str().unwrap();
    binding.wait_field("/status/providers/1/revision", revision);
    assert_mentions(
        &w.cli(&w.consumer, &["status", "main"]).ok(),
        &[&label, &format!("revision {revision}, Healthy")],
    );

    w.controller().restart();
    binding.sweep();
    publish(&w, &[config_map("extra", "")]);
    let both = json!([from_git(json!({}))["manifests"][0], {"configMapRef": {"name": "manifests"}}]);
    binding.patch(json!({"spec": {"manifests": both}}));
    binding.wait_synced(6);
    assert_eq!(w.cli(&w.consumer, &["diff", "main"]).code, 0);
    assert_eq!(host.requests().len(), 1);

    for value in ["2", "3"] {
        host.publish(&w, &commit(value));
        for provider in [&w.east, &w.west] {
            w.config_map(provider, "settings").wait_data(json!({"key": value}));
        }
    }
    assert_eq!((host.requests().len(), stored(&w).len()), (3, 2));
    assert_eq!(stored(&w)[0].field("/metadata/ownerReferences/0/uid"), binding.uid());
}

#[test]
fn a_download_outlives_the_sweep_that_began_it() {
    let w = World::idle();
    install_flux(&w.consumer);
    let (host, archive, lock) = (start(&w), commit("1"), Arc::new(Mutex::new(())));
    let held = lock.lock();
    host.publish_as(&w, &archive, Answer::Held(archive.clone(), lock.clone()), json!({}));
    let binding = w.bind("main", from_git(json!({"timeout": "2m"})));
    retry("the download", || host.requests().pop().ok_or("it has not begun".into()));
    binding.patch(json!({"spec": {"interval": "2h"}}));
    binding.wait_field("/status/observedGeneration", 2);
    drop(held);
    binding.wait_synced(2);
    assert_eq!(host.requests().len(), 1);
}

/// An archive of one file of spaces, with a name that no tool would write.
fn crafted(name: &str, kind: tar::EntryType, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.append(&header, io::repeat(b' ').take(size)).unwrap();
    archive.into_inner().unwrap().finish().unwrap()
}

#[test]
fn a_bad_artifact_applies_and_prunes_nothing_and_drift_is_repaired_from_the_store() {
    use tar::EntryType::{GNULongName, Regular, Symlink};
    let w = World::idle();
    install_flux(&w.consumer);
    let host = start(&w);
    host.publish(&w, &commit("good"));
    let binding = w.bind("main", from_git(json!({})));
    let revision = binding.wait_synced(2)["status"]["revision"].clone();
    let (settings, other) = (w.config_map(&w.east, "settings"), w.config_map(&w.east, "other"));
    let assert_held = |reason, words: &str| {
        let message = binding.wait_message("Ready", reason, &["GitRepository/platform", words]);
        assert!(other.exists() && binding.field("/status/providers/0/revision") == revision);
        assert_eq!(settings.data(), json!({"key": "good"}));
        message
    };
    let assert_repaired = || {
        settings.patch(json!({"data": {"key": "drifted"}}));
        settings.wait_data(json!({"key": "good"}));
    };

    let next = artifact(&[("prod/a.yaml", &file(&[config_map("settings", "bad")]))]);
    let url = |path: &str| json!({"url": format!("http://{}/gitrepository/{}/{path}", host.address, w.ns)});
    let whole = || Answer::Whole(next.clone());
    for (index, (answer, changes, words)) in [
        (whole(), json!({}), "does not match its digest"),
        (Answer::CutOff(next.clone()), json!({}), "cannot download"),
        (Answer::Endless, json!({}), "larger than 64 MiB"),
        (Answer::Redirect, json!({}), "HTTP 302"),
        (whole(), url("platform/../other/a.tar.gz"), "does not lie under"),
        (whole(), json!({"url": "http://127.0.0.1:1/gitrepository/a"}), "--artifact-hosts"),
        (whole(), url("platform/..%2Fother/a.tar.gz"), "does not lie under"),
    ]
    .into_iter()
    .enumerate()
    {
        host.publish_as(&w, &next, answer, merged(json!({"digest": format!("sha256:{index:064}")}), changes));
        assert!(!assert_held("SourceNotReady", words).contains(&short_hash(&next, 8)));
    }
    assert!(
        host.requests().iter().all(|path| !path.contains("other") && path != "/elsewhere"),
        "{:?}",
        host.requests()
    );

    for (archive, words) in [
        (artifact(&[("prod/a.yaml", "kind: a\nb: [")]), "file prod/a.yaml, line"),
        (artifact(&[("staging/a.yaml", "")]), r#"path "prod" has no"#),
        (artifact(&[("prod/app/kustomization.yaml", "")]), "kustomize build prod/app"),
        (artifact(&[("prod/Chart.yaml", "")]), "helm template NAME prod"),
        (crafted("prod/../../a.yaml", Regular, 1), "leaves the artifact"),
        (crafted("prod/a.yaml", Symlink, 0), "a link"),
        (crafted("prod/a.yaml", Regular, 33 << 20), "more than 32 MiB"),
        (crafted("././@LongLink", GNULongName, 2 << 20), "header of over 1 MiB"),
    ] {
        host.publish(&w, &archive);
        assert_held("InvalidManifest", words);
    }

    assert_repaired();
    let source = host.publish(&w, &commit("good"));

    binding.wait_synced(2);
    source.report_ready(false);
    w.controller().restart();
    assert_held("SourceNotReady", "reported by the test");
    assert_repaired();

    stored(&w)[0].patch(json!({"data": {"chunk": "YQ=="}}));
    binding.sweep();
    binding.wait_message("Ready", "SourceNotReady", &["missing or altered"]);
    source.report_ready(true);
    binding.wait_synced(2);
    source.delete();
    assert_held("SourceNotReady", "does not exist");
    assert_repaired();
}

#[test]
fn a_source_is_read_as_the_bindings_account_and_its_stored_revision_never_crosses() {
    let w = World::idle();
    install_flux(&w.consumer);
    let host = start(&w);
    host.publish(&w, &commit("1"));
    let tenant = w.consumer.account(&w.ns, "tenant");
    let binding = w.bind("main", from_git(json!({"serviceAccountName": "tenant"})));
    binding.wait_message("Ready", "Forbidden", &["gitrepositories"]);
    let check = w.cli(&w.consumer, &["check", "main", "--controller-namespace", &w.ns]);
    assert_mentions(
        &check.stdout,
        &["tenant: grant get gitrepositories.source.toolkit.fluxcd.io named platform"],
    );
    assert_eq!(host.requests().len(), 0);

    tenant.grant(&w.ns, &[rule("source.toolkit.fluxcd.io", &["gitrepositories"], &["get"])]);
    binding.sweep();
    binding.wait_synced(2);
    let name = stored(&w).remove(0).name;
    let claim = json!({"resource": "secrets", "direction": "ToProvider", "names": [name]});
    let all = w.bind("all", json!({"providerSelector": {}, "permissionClaims": [claim]}));
    all.wait_problem(&name, "ClaimRefused");
    all.wait_field("/status/summary/providers", "2/2");
}

#[test]
fn the_sample_is_delivered_packed_to_staging_and_from_git_to_production() {
    let w = World::idle();
    install_flux(&w.consumer);
    let host = start(&w);
    let sample = |name: &str| repository(&format!("config/samples/fleet-delivery/{name}"));
    let rendered = |overlay| tool("kustomize", &["build", &sample(overlay)]);
    w.secret(&w.consumer, "east")
        .patch(json!({"metadata": {"labels": {"env": "production", "region": "eu"}}}));
    w.secret(&w.consumer, "west").label("env", "staging");
    publish_packed(&w, "storefront-staging", &rendered("staging"));
    host.publish(&w, &artifact(&[("rendered/production/storefront.yaml", &rendered("production"))]));
    for binding in documents(&std::fs::read_to_string(sample("bindings.yaml")).unwrap()) {
        w.bind(binding["metadata"]["name"].as_str().unwrap(), binding["spec"].clone());
    }

    let staging = w.west.object(DEPLOYMENT, "storefront-staging", "storefront");
    for (name, copy) in
        [("staging", &staging), ("production", &w.east.object(DEPLOYMENT, "storefront", "storefront"))]
    {
        roll_out(copy);
        w.consumer.object(BINDING, &w.ns, &format!("storefront-{name}")).wait_synced(4);
    }
    assert_mentions(&staging.field("/spec/template").to_string(), &[":1.29"]);
    let settings = &w.east.list("v1/ConfigMap", "storefront")[0]["data"];
    assert_eq!(*settings, json!({"LOG_LEVEL": "warn", "CLUSTER": "east", "DOMAIN": "shop.example.eu"}));
}

#[test]
fn images_and_buckets_are_sources_too_and_a_large_revision_is_stored_in_chunks() {
    let w = World::idle();
    let host = start(&w);
    // Digests hardly compress.
    let noise =
        |seed: &str| (0..12_000).map(|index| short_hash(format!("{seed} {index}"), 64)).collect::<String>();
    for source in [
        json!({"kind": "OCIRepository", "spec": {"url": "oci://registry.example.com/platform"}}),
        json!({"kind": "Bucket", "spec": {"bucketName": "platform", "endpoint": "s3.example.com"}}),
    ] {
        let kind = source["kind"].as_str().unwrap();
        install_source(&w.consumer, kind);
        let large = ["a", "b", "c"].map(|name| config_map(name, &noise(name)));
        let archive =
            artifact(&[("all.yaml", &file(&[&large[..], &[config_map("settings", kind)]].concat()))]);
        host.publish_from(&w, &source, &archive, Answer::Whole(archive.clone()), json!({}));
        w.bind("main", spec(json!({"manifests": [{"sourceRef": {"kind": kind, "name": "platform"}}]})));
        w.config_map(&w.east, "settings").wait_data(json!({"key": kind}));
    }
    w.consumer.object(BINDING, &w.ns, "main").wait_synced(4);
    assert!(stored(&w).iter().any(|secret| secret.name.ends_with("-1")), "no second chunk");

    let downloads = host.requests().len();
    w.controller().kill();
    w.config_map(&w.east, "c").delete();
    w.controller().restart();
    w.config_map(&w.east, "c").wait_data(json!({"key": noise("c")}));
    assert_eq!(host.requests().len(), downloads);
}
