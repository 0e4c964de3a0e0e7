//! A bundle of the size and shape of kube-prometheus: ten large CRDs, and a hundred small objects.
//!
//! All providers are one API server. Their account cannot read `kube-system`, each declares an ID, and every object
//! has `${{ provider.name }}` in its name. kubectl applies the same objects under other names, before and after.
//!
//! One server cannot stand in for 20 that each have such CRDs: every provider would list those of all. So there, each
//! has a namespace of its own, and the CRDs' specs are those of custom resources in it.

use std::{
    fs,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use tokio::process::Command;

use crate::{
    Bench,
    report::{Target::AtMost, Unit},
    rig::{Access, BINDINGS, CONFIG_MAPS, Kind, SECRETS, eventually, widget},
    stage::{NAMESPACE, SAMPLING, Stage},
};

const PROVIDERS: usize = 20;
const CRDS: usize = 10;
const SMALL: usize = 100;

const DOCUMENTS: Kind = Kind { name: "Document", plural: "documents", ..widget::WIDGETS };
const EACH: &str = "${{ provider.name }}";

fn text_of(objects: &[Value]) -> String {
    objects.iter().flat_map(|object| [object.to_string(), "\n".into()]).collect()
}

fn in_own_namespace(mut object: Value) -> Value {
    object["metadata"]["namespace"] = json!(EACH);
    if object["kind"] != CONFIG_MAPS.name {
        (object["apiVersion"], object["kind"]) = (json!(DOCUMENTS.api_version), json!(DOCUMENTS.name));
    }
    object
}

async fn pack(bench: &Bench, dir: &Path, objects: &[Value]) -> Result<Value> {
    let file = dir.join("bundle.json");
    fs::write(&file, text_of(objects))?;
    let packed = output(Command::new(&bench.program).args(["pack", "bundle", "-f"]).arg(file)).await?;
    Ok(serde_yaml::from_slice(&packed)?)
}

fn bundle(owner: &str) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(1);
    let word = |rng: &mut fastrand::Rng| (0..rng.usize(3..9)).map(|_| rng.lowercase()).collect::<String>();
    let sentences: Vec<_> =
        (0..60).map(|_| (0..12).map(|_| word(&mut rng) + " ").collect::<String>()).collect();
    let mut text = |count| (0..count).filter_map(|_| rng.choice(&sentences).cloned()).collect::<String>();
    let mut objects = Vec::new();
    for number in 0..CRDS {
        let mut part = |_| {
            let fields: Map<_, _> = (0..10)
                .map(|field| (format!("field{field}"), json!({"type": "string", "description": text(3)})))
                .collect();
            json!({"type": "object", "description": text(2), "properties": fields})
        };
        let parts: Map<_, _> = (0..148).map(|index| (format!("part{index}"), part(index))).collect();
        let schema =
            json!({"type": "object", "properties": {"spec": {"type": "object", "properties": parts}}});
        objects.push(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("things{number}.{owner}.example.com")},
            "spec": {
                "group": format!("{owner}.example.com"),
                "names": {"kind": format!("Thing{number}"), "plural": format!("things{number}")},
                "scope": "Namespaced",
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        }));
    }
    objects.extend((0..SMALL).map(|number| {
        let metadata = json!({"name": format!("{owner}-{number}"), "namespace": NAMESPACE});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": text(70)}})
    }));
    objects
}

async fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stdin(Stdio::null()).output().await?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

async fn kubectl(stage: &Stage, arguments: &[&str]) -> Result<Vec<u8>> {
    let dir = &stage.servers.dir;
    let mut kubectl = Command::new("kubectl");
    kubectl
        .env("KUBECONFIG", dir.join("provider.kubeconfig"))
        .env("KUBECACHEDIR", dir.join("cache"))
        .current_dir(dir);
    output(kubectl.args(["--namespace", NAMESPACE]).args(arguments)).await
}

async fn time_kubectl(stage: &Stage, owner: &str) -> Result<f64> {
    fs::write(stage.servers.dir.join("plain.json"), text_of(&bundle(owner)))?;
    let began = Instant::now();
    kubectl(stage, &["apply", "--server-side", "-f", "plain.json"]).await?;
    Ok(began.elapsed().as_secs_f64())
}

/// The seconds from applying the source and the Binding until that is Ready.
async fn deliver(stage: &Stage, name: &str, count: usize, access: &Access, source: &Value) -> Result<f64> {
    stage.consumer.objects(SECRETS, NAMESPACE).apply(name, access.secret()).await?;
    let provider = |number| {
        let id = format!("{name}{number}");
        json!({"name": id, "clusterID": id, "kubeconfigSecretRef": {"name": name}})
    };
    let manifests = json!([{"configMapRef": {"name": name}, "substitute": true}]);
    let binding =
        json!({"spec": {"providers": (0..count).map(provider).collect::<Vec<_>>(), "manifests": manifests}});
    let (bindings, began) = (stage.consumer.objects(BINDINGS, NAMESPACE), Instant::now());
    stage.consumer.objects(CONFIG_MAPS, NAMESPACE).apply(name, source.clone()).await?;
    bindings.apply(name, binding).await?;
    eventually("the bundle", SAMPLING, Duration::from_mins(4), || async move {
        let status = bindings.get(name).await?["status"].take();
        let is_ready = status["conditions"][0]["status"] == "True";
        ensure!(
            is_ready && status["objects"]["synced"] == count * (CRDS + SMALL),
            "{}",
            status["conditions"][0]
        );
        Ok(())
    })
    .await?;
    Ok(began.elapsed().as_secs_f64())
}

pub async fn run(bench: &Bench, dir: &Path) -> Result<()> {
    let mut stage = Stage::up(bench, dir).await?;
    let access = stage.fleet_access().await?;

    let objects = bundle(EACH);
    let source = pack(bench, dir, &objects).await?;
    let size = format!("A bundle of {} kB", text_of(&objects).len() / 1000);

    let before = time_kubectl(&stage, "before").await?;
    let ours = deliver(&stage, "one", 1, &access, &source).await?;
    let after = time_kubectl(&stage, "after").await?;
    let detail = format!("{ours:.1} s; kubectl {before:.1} s before, {after:.1} s after");
    bench.report.add(
        &format!("{size}, of kubectl's time"),
        ours / f64::midpoint(before, after),
        AtMost(1.0, Unit::Times),
        &detail,
    );

    let mut documents = widget::crd(DOCUMENTS);
    documents["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    stage.provider.install(documents).await?;
    for number in 0..PROVIDERS {
        stage.provider.create_namespace(&format!("many{number}")).await?;
    }
    let source = pack(bench, dir, &objects.into_iter().map(in_own_namespace).collect::<Vec<_>>()).await?;
    stage.restart(bench, &[]).await?;
    let seconds = deliver(&stage, "many", PROVIDERS, &access, &source).await?;
    crate::rig::sweep(stage.consumer.objects(BINDINGS, NAMESPACE), "many").await?;
    let (peak, detail) =
        (stage.controller.peak_mebibytes()?, format!("Ready in {seconds:.0} s, and then swept once more"));
    bench.report.add(
        &format!("{size} to {PROVIDERS} providers, peak memory"),
        peak,
        AtMost(150.0, Unit::Mebibytes),
        &detail,
    );
    Ok(())
}
