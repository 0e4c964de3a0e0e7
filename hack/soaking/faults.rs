//! Tokens that rotate, providers that stop, and a controller that is killed.

use std::{collections::HashMap, path::Path, time::Duration};

use anyhow::{Context, Result};
use fastrand::Rng;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    rig::{ACCOUNTS, Access, Controller, GRANTS, SECRETS, mark},
    world::{Site, World},
};

/// The namespace of the controller's accounts on a provider.
const ACCESS: &str = "access";
/// Short, so that many polls begin and end among the faults.
const FLAGS: [&str; 2] = ["--poll-window", "10s"];

pub struct Faults<'a> {
    pub controller: Controller,
    world: &'a World,
    program: &'a Path,
    /// For each provider, the account whose token is in its Secret.
    accounts: HashMap<&'static str, String>,
    stopped: Option<&'static str>,
}

impl<'a> Faults<'a> {
    /// Starts the controller, and gives it a first token for each provider.
    pub async fn new(world: &'a World, program: &'a Path) -> Result<Self> {
        let controller = Controller::start(program, &world.servers, &FLAGS).await?;
        let mut faults = Self { controller, world, program, accounts: HashMap::new(), stopped: None };
        let grant = json!({
            "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" },
            "subjects": [{ "kind": "Group", "name": format!("system:serviceaccounts:{ACCESS}") }],
        });
        for provider in &world.providers {
            provider.raw.create_namespace(ACCESS).await?;
            provider.raw.objects(GRANTS, "").apply(ACCESS, grant.clone()).await?;
            faults.rotate(provider).await?;
        }
        Ok(faults)
    }

    /// Causes a fault every few seconds. They overlap: a provider stays down while others happen.
    /// At the end everything runs.
    pub async fn run(&mut self, mut rng: Rng, end: Instant) -> Result<()> {
        let (world, began) = (self.world, Instant::now());
        loop {
            sleep_until(end.min(Instant::now() + Duration::from_millis(rng.u64(1000..12_000)))).await;
            if Instant::now() >= end {
                break;
            }
            let provider = rng.choice(&world.providers).context("there is no provider")?;
            let (name, second) = (provider.name, began.elapsed().as_secs());
            let done = match (rng.u8(..10), self.stopped) {
                (0..4, stopped) if stopped != Some(name) => {
                    self.rotate(provider).await?;
                    format!("rotated the token of {name}")
                }
                (0..7, Some(stopped)) => {
                    self.recover().await?;
                    format!("started {stopped}")
                }
                (0..7, None) => {
                    world.servers.script("stop", &[name]).await?;
                    self.stopped = Some(name);
                    format!("stopped {name}")
                }
                _ => {
                    self.controller.kill().await?;
                    sleep(Duration::from_millis(rng.u64(..3000))).await;
                    self.controller = Controller::start(self.program, &world.servers, &FLAGS).await?;
                    "killed and started the controller".to_owned()
                }
            };
            println!("{second:>5} s  {done}");
        }
        self.recover().await
    }

    async fn recover(&mut self) -> Result<()> {
        let Some(name) = self.stopped.take() else { return Ok(()) };
        self.world.servers.script("start", &[name]).await
    }

    /// Puts a new account's token in the Secret, and revokes the old one by deleting its account.
    async fn rotate(&mut self, provider: &Site) -> Result<()> {
        let (accounts, account) = (provider.raw.objects(ACCOUNTS, ACCESS), mark());
        let mut secret =
            Access { token: provider.raw.token(ACCESS, &account).await?, ..provider.access.clone() }.secret();
        secret["metadata"]["labels"]["name"] = json!(provider.name);
        self.world.consumer.all(SECRETS).apply(provider.name, secret).await?;
        if let Some(old) = self.accounts.insert(provider.name, account) {
            accounts.delete(&old).await?;
        }
        Ok(())
    }
}
