//! A consumer, a provider and a controller, and the timing of the controller's work on them.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    Bench,
    process::Cpu,
    rig::{
        ACCOUNTS, Access, BINDINGS, Controller, GRANTS, Kind, Objects, Raw, SECRETS, Servers,
        widget::{self, WIDGETS},
    },
};

pub const NAMESPACE: &str = "bench";
pub const BINDING: &str = "widgets";
/// The flags with which the controller serves its webhook, as it does when it is installed.
pub const WEBHOOK: &[&str] =
    &["--namespace", NAMESPACE, "--webhook-listen", "127.0.0.1:0", "--webhook-url", "https://127.0.0.1:0"];
pub const SAMPLING: Duration = Duration::from_millis(25);

/// Longer than the second for which the controller may hold back a Binding's status.
const QUIET: Duration = Duration::from_millis(1500);
const STALLED: Duration = Duration::from_mins(3);
/// So many writes may follow the last object's, for the Binding's status and Events.
const TRAILING: u32 = 4;

pub struct Stage {
    // First, so that it ends before its servers do.
    pub controller: Controller,
    pub servers: Servers,
    pub consumer: Raw,
    pub provider: Raw,
    /// The provider's admin.
    pub access: Access,
}

/// What some work took.
pub struct Phase {
    /// In seconds.
    pub elapsed: f64,
    pub cpu: Cpu,
}

pub async fn expect_count(objects: Objects<'_>, expected: u32) -> Result<()> {
    let found = objects.list::<IgnoredAny>().await?.len();
    ensure!(found == usize::try_from(expected)?, "{} has {found} objects, not {expected}", objects.path());
    Ok(())
}

impl Stage {
    pub async fn up(bench: &Bench, dir: &Path) -> Result<Self> {
        let servers = Servers::up(dir, &["provider"]).await?;
        let access = servers.admin("provider")?;
        let (consumer, provider) = (Raw::new(&servers.admin("consumer")?, false)?, Raw::new(&access, false)?);
        for cluster in [&consumer, &provider] {
            cluster.create_namespace(NAMESPACE).await?;
            cluster.install(widget::crd(WIDGETS)).await?;
        }
        let controller = Controller::start(&bench.program, &servers, &[]).await?;
        Ok(Self { controller, servers, consumer, provider, access })
    }

    /// Kills the controller, and starts it with these flags.
    pub async fn restart(&mut self, bench: &Bench, flags: &[&str]) -> Result<()> {
        self.controller.kill().await?;
        self.controller = Controller::start(&bench.program, &self.servers, flags).await?;
        Ok(())
    }

    /// A new token for an account that cannot read `kube-system`, so that each provider may declare its own ID.
    pub async fn fleet_access(&self) -> Result<Access> {
        let rule = json!({ "apiGroups": ["", "apiextensions.k8s.io", "example.com"], "resources": ["configmaps", "customresourcedefinitions", "documents"], "verbs": ["*"] });
        let roles = Kind { name: "ClusterRole", plural: "clusterroles", ..GRANTS };
        self.provider.objects(roles, "").apply("fleet", json!({ "rules": [rule] })).await?;
        let grant = json!({
            "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "fleet" },
            "subjects": [{ "kind": ACCOUNTS.name, "name": "fleet", "namespace": NAMESPACE }],
        });
        self.provider.objects(GRANTS, "").apply("fleet", grant).await?;
        Ok(Access { token: self.provider.token(NAMESPACE, "fleet").await?, ..self.access.clone() })
    }

    pub fn sources(&self) -> Objects<'_> {
        self.consumer.objects(WIDGETS, NAMESPACE)
    }

    pub fn copies(&self) -> Objects<'_> {
        self.provider.objects(WIDGETS, NAMESPACE)
    }

    /// Binds the `count` objects that exist to the provider, by this way to it, and times their sync.
    pub async fn bind(&self, access: &Access, count: u32) -> Result<Phase> {
        self.consumer.objects(SECRETS, NAMESPACE).apply("provider", access.secret()).await?;
        // The objects come before the Binding, and so their CRD does.
        let resources = json!([{ "name": widget::RESOURCE, "schema": "External" }]);
        let binding =
            json!({ "spec": { "kubeconfigSecretRef": { "name": "provider" }, "resources": resources } });
        let before = self.writes().await?;
        self.consumer.objects(BINDINGS, NAMESPACE).apply(BINDING, binding).await?;
        let phase = self.drain(before, count * 2).await?;
        expect_count(self.copies(), count).await?;
        Ok(phase)
    }

    pub async fn writes(&self) -> Result<u32> {
        Ok(self.controller.metrics().await?.writes())
    }

    /// Times the controller from now until it has stopped writing. That takes at least `needed` writes more
    /// than `before`; if it makes others too, their time counts.
    pub async fn drain(&self, before: u32, needed: u32) -> Result<Phase> {
        let (cpu, began) = (self.cpu()?, Instant::now());
        let (mut made, mut changed) = (0, began);
        let mut history = vec![(made, Duration::ZERO)];
        while made < needed || changed.elapsed() < QUIET {
            // A scrape takes CPU from the work, and the raw client has none to bear. Only the end must be exact.
            let rest = began.elapsed() * needed.saturating_sub(made) / made.max(1);
            sleep((rest / 4).min(began.elapsed()).clamp(SAMPLING, Duration::from_secs(1))).await;
            let count = self.writes().await?.saturating_sub(before);
            if count > made {
                (made, changed) = (count, Instant::now());
                history.push((made, began.elapsed()));
            }
            ensure!(changed.elapsed() < STALLED, "the controller stalled after {made} of {needed} writes");
            ensure!(
                made < needed * 3 + 1000,
                "the controller is still writing after {made} writes; {needed} would do"
            );
        }
        let last = needed.max(made.saturating_sub(TRAILING));
        let elapsed = history.iter().find(|(count, _)| *count >= last).map_or(changed - began, |(_, at)| *at);
        Ok(Phase { elapsed: elapsed.as_secs_f64(), cpu: self.cpu()? - cpu })
    }

    /// Times work of the raw client.
    pub async fn time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<Phase> {
        let (cpu, began) = (self.cpu()?, Instant::now());
        work.await?;
        Ok(Phase { elapsed: began.elapsed().as_secs_f64(), cpu: self.cpu()? - cpu })
    }

    pub fn cpu(&self) -> Result<Cpu> {
        Cpu::so_far(&self.servers, &self.controller)
    }
}
