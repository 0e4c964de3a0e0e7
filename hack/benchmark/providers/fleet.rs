//! The providers' Secrets, the manifests and the Binding.

use anyhow::{Result, ensure};
use bindery_api::markers::CLUSTER_ID;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use crate::{
    process::Cpu,
    producer::{PRODUCERS, parallel},
    rig::{Access, BINDINGS, CONFIG_MAPS, SECRETS, widget},
    stage::{NAMESPACE, Stage},
    watch::Watch,
};

pub const MANIFESTS: u32 = 20;
/// So many of the first manifests change with each edit.
pub const CHANGED: u32 = 5;
const NAME: &str = "fleet";

pub struct Fleet {
    pub size: u32,
    pub access: Access,
}

/// From a change until the Binding was Ready again.
pub struct Run {
    pub seconds: f64,
    pub cpu: Cpu,
    /// Of the Binding.
    pub writes: u32,
    /// Its greatest size, in bytes of JSON.
    pub largest: u32,
}

impl Fleet {
    /// The provider that joins later has its namespace too.
    pub async fn create(stage: &Stage, size: u32) -> Result<Self> {
        let fleet = Self { size, access: stage.fleet_access().await? };
        parallel(0..size + 1, PRODUCERS, |index| async move {
            stage.provider.create_namespace(&name(index)).await
        })
        .await?;
        parallel(0..size, PRODUCERS, |index| fleet.connect(stage, index, &fleet.access)).await?;
        fleet.edit(stage, "first").await?;
        Ok(fleet)
    }

    /// Writes a provider's Secret. 1% of them are canaries, and 19% early.
    pub async fn connect(&self, stage: &Stage, index: u32, access: &Access) -> Result<()> {
        let ring = match index * 100 / self.size {
            0 => "canary",
            1..20 => "early",
            _ => "late",
        };
        let mut secret = access.secret();
        secret["metadata"] =
            json!({ "labels": { "fleet": NAME, "ring": ring }, "annotations": { CLUSTER_ID: name(index) } });
        stage.consumer.objects(SECRETS, NAMESPACE).apply(&name(index), secret).await
    }

    pub async fn edit(&self, stage: &Stage, revision: &str) -> Result<()> {
        let file = |part| {
            let object =
                manifest("${{ provider.name }}", part, if part < CHANGED { revision } else { "first" });
            (format!("{part}.json"), json!(object.to_string()))
        };
        let data: Map<_, _> = (0..MANIFESTS).map(file).collect();
        stage.consumer.objects(CONFIG_MAPS, NAMESPACE).apply(NAME, json!({ "data": data })).await
    }

    /// `rollout` may be null.
    pub async fn bind(&self, stage: &Stage, rollout: Value) -> Result<()> {
        let mut spec = json!({
            "providerSelector": { "matchLabels": { "fleet": NAME } },
            "manifests": [{ "configMapRef": { "name": NAME }, "substitute": true }],
            "interval": "1h",
        });
        if !rollout.is_null() {
            spec["rollout"] = rollout;
        }
        stage.consumer.objects(BINDINGS, NAMESPACE).apply(NAME, json!({ "spec": spec })).await
    }

    /// Makes a change, and waits for a write of the Binding that shows it Ready, with one revision everywhere.
    pub async fn settle(&self, stage: &Stage, change: impl Future<Output = Result<()>>) -> Result<Run> {
        let mut states = Watch::open(stage.consumer.objects(BINDINGS, NAMESPACE), "").await?;
        let (began, cpu, mut writes, mut largest) = (Instant::now(), stage.cpu()?, 0, 0);
        change.await?;
        loop {
            let (binding, size) = states.next().await?;
            (writes, largest) = (writes + 1, largest.max(size.try_into()?));
            let (status, ready) = (&binding["status"], &binding["status"]["conditions"][0]);
            ensure!(began.elapsed().as_secs() < 300, "the Binding is still {ready}");
            let mut providers = status["providers"].as_array().into_iter().flatten();
            if ready["status"] == "True"
                && ready["observedGeneration"] == binding["metadata"]["generation"]
                && status["objects"]["synced"] == self.size * MANIFESTS
                && providers.all(|provider| provider["revision"] == status["revision"])
            {
                return Ok(Run {
                    seconds: began.elapsed().as_secs_f64(),
                    cpu: stage.cpu()? - cpu,
                    writes,
                    largest,
                });
            }
        }
    }
}

fn name(index: u32) -> String {
    format!("cluster-{index:04}")
}

pub fn rollout() -> Value {
    let stage = |ring| json!({ "name": ring, "providerSelector": { "matchLabels": { "ring": ring } } });
    json!({ "stages": [stage("canary"), stage("early"), { "name": "late" }] })
}

pub fn manifest(namespace: &str, part: u32, revision: &str) -> Value {
    let mut data = widget::settings();
    data.insert("revision".into(), json!(revision));
    let labels = json!({ if part < CHANGED { "changes" } else { "stays" }: "true" });
    let metadata = json!({ "name": format!("part-{part}"), "namespace": namespace, "labels": labels });
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data })
}
