//! The clusters, the Binding, and the objects that are there from the start.

use std::{path::Path, time::Duration};

use anyhow::Result;
use bindery_api::markers::CLUSTER_ID;
use serde_json::{Map, Value, json};

use crate::rig::{
    Access, BINDINGS, CONFIG_MAPS, Kind, Objects, Raw, SECRETS, Servers, eventually,
    widget::{self, RESOURCE, WIDGETS},
};

pub const NAMESPACE: &str = "soak";
pub const BINDING: &str = "soak";
pub const PROVIDERS: [&str; 3] = ["east", "north", "west"];
/// The children of Widgets, which are mirrored.
pub const GADGETS: Kind = Kind { name: "Gadget", plural: "gadgets", ..WIDGETS };
pub const KINDS: [Kind; 4] = [WIDGETS, GADGETS, SECRETS, CONFIG_MAPS];
/// The Binding that rolls its manifests out, first to the canary; and its ConfigMap.
pub const STAGED: &str = "staged";
pub const CANARY: &str = PROVIDERS[0];
/// A revision that fails its health check.
pub const BAD: &str = "bad";
/// The Bindings, and their ConfigMaps, between which one manifest moves.
pub const SIDES: [&str; 2] = ["left", "right"];
pub const MOVING: &str = "moving";
/// The ConfigMap that holds the manifests.
pub const MANIFESTS: &str = "manifests";
/// On each provider, an object of each kind that is not ours. A Widget in the consumer is its rival.
pub const FOREIGN: &str = "foreign";
/// The end of the name of the Secret that comes down for a Widget.
pub const CONNECTION: &str = "-connection";
/// So many of the first Widgets are edited but never deleted, so their copies must keep their UIDs.
pub const LASTING: u32 = 6;

pub struct World {
    pub consumer: Site,
    pub providers: [Site; 3],
    pub servers: Servers,
}

/// One cluster, as its admin.
pub struct Site {
    pub name: &'static str,
    pub access: Access,
    pub raw: Raw,
}

impl Site {
    fn new(servers: &Servers, name: &'static str) -> Result<Self> {
        let access = servers.admin(name)?;
        Ok(Self { name, raw: Raw::new(&access, false)?, access })
    }

    pub fn all(&self, kind: Kind) -> Objects<'_> {
        self.raw.objects(kind, NAMESPACE)
    }
}

impl World {
    pub async fn up(dir: &Path) -> Result<Self> {
        let servers = Servers::up(dir, &PROVIDERS).await?;
        let consumer = Site::new(&servers, "consumer")?;
        let [east, north, west] = PROVIDERS.map(|name| Site::new(&servers, name));
        let providers = [east?, north?, west?];
        consumer.raw.create_namespace(NAMESPACE).await?;
        for provider in &providers {
            provider.raw.create_namespace(NAMESPACE).await?;
            provider.raw.install(widget::crd(WIDGETS)).await?;
            provider.raw.install(widget::crd(GADGETS)).await?;
            provider.all(WIDGETS).apply(FOREIGN, widget::body(FOREIGN)).await?;
            provider.all(SECRETS).apply(FOREIGN, secret(FOREIGN)).await?;
            provider.all(CONFIG_MAPS).apply(FOREIGN, shared(FOREIGN)).await?;
        }
        Ok(Self { consumer, providers, servers })
    }

    /// Creates the Binding and, once the controller has installed their CRD, the lasting Widgets.
    pub async fn populate(&self) -> Result<()> {
        self.consumer.all(CONFIG_MAPS).apply(MANIFESTS, manifests([delivered_name(0)], "first")).await?;
        let providers =
            PROVIDERS.map(|name| json!({ "name": name, "kubeconfigSecretRef": { "name": name } }));
        let password = json!({ "resource": RESOURCE, "jsonPath": ".spec.secretName" });
        let connection = json!({ "resource": RESOURCE, "jsonPath": ".metadata.name", "suffix": CONNECTION });
        let labelled = json!({ "matchLabels": { "shared": "true" } });
        let binding = json!({ "spec": {
            "providers": providers,
            "resources": [{ "name": RESOURCE }, { "name": "gadgets.example.com", "mirror": { "children": true } }],
            "permissionClaims": [
                { "resource": "secrets", "direction": "ToProvider", "references": [password] },
                { "resource": "secrets", "direction": "FromProvider", "references": [connection] },
                { "resource": "configmaps", "direction": "ToProvider", "selector": labelled },
            ],
            "manifests": [{ "configMapRef": { "name": MANIFESTS } }],
            // No periodic sweep is to make up for a change that was missed.
            "interval": "24h",
        } });
        self.consumer.all(BINDINGS).apply(BINDING, binding).await?;
        self.stage("first").await?;
        self.hand_over(SIDES, true, "first").await?;
        for name in SIDES.into_iter().chain([STAGED]) {
            let mut spec = json!({ "providers": providers, "manifests": [{ "configMapRef": { "name": name } }], "interval": "24h" });
            if name == STAGED {
                let canary = json!({ "name": "canary", "providerSelector": { "matchLabels": { "name": CANARY } }, "soak": "1s" });
                spec["rollout"] =
                    json!({ "stages": [canary, { "name": "rest", "maxParallel": 1 }], "deadline": "20s" });
                spec["healthChecks"] = json!([{ "resource": "configmaps", "ready": "true", "failed": format!("data.revision.startsWith('{BAD}')") }]);
            }
            self.consumer.all(BINDINGS).apply(name, json!({ "spec": spec })).await?;
        }
        let gadgets = self.consumer.all(GADGETS);
        eventually("the CRDs", Duration::from_millis(250), Duration::from_mins(1), || {
            gadgets.list::<Value>()
        })
        .await?;
        let widgets = self.consumer.all(WIDGETS);
        eventually("the CRD", Duration::from_millis(250), Duration::from_mins(1), || widgets.list::<Value>())
            .await?;
        for (index, provider) in (0..LASTING).zip(PROVIDERS.into_iter().cycle()) {
            widgets.apply(&widget::name(index), placed(provider, "first", "password-0")).await?;
        }
        Ok(())
    }

    /// Starts a roll-out.
    pub async fn stage(&self, revision: &str) -> Result<()> {
        self.consumer.all(CONFIG_MAPS).apply(STAGED, manifests([format!("{STAGED}-0")], revision)).await
    }

    /// Moves the manifest to the first of two sides. The side that loses it may be written before the other.
    pub async fn hand_over(&self, [to, from]: [&str; 2], loser_first: bool, revision: &str) -> Result<()> {
        let mut sources = [
            (to, manifests([format!("{to}-0"), MOVING.into()], revision)),
            (from, manifests([format!("{from}-0")], revision)),
        ];
        if loser_first {
            sources.reverse();
        }
        for (name, source) in sources {
            self.consumer.all(CONFIG_MAPS).apply(name, source).await?;
        }
        Ok(())
    }

    /// Plays the providers' garbage collectors.
    pub async fn collect_garbage(&self) -> Result<()> {
        for provider in &self.providers {
            let owners = provider.all(WIDGETS).list::<Value>().await?;
            for child in provider.all(GADGETS).list::<Value>().await? {
                if owners
                    .iter()
                    .all(|owner| owner["metadata"]["uid"] != child["metadata"]["ownerReferences"][0]["uid"])
                {
                    provider
                        .all(GADGETS)
                        .delete(child["metadata"]["name"].as_str().unwrap_or_default())
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// Deletes the rival, whose conflict would keep the Binding from being Ready.
    pub async fn withdraw_rival(&self) -> Result<()> {
        let widgets = self.consumer.all(WIDGETS);
        match widgets.delete(FOREIGN).await {
            Err(error) if widgets.get(FOREIGN).await.is_ok() => Err(error),
            _ => Ok(()),
        }
    }
}

/// A Widget that names its provider.
pub fn placed(provider: &str, revision: &str, secret: &str) -> Value {
    let spec = json!({ "revision": revision, "secretName": secret, "settings": widget::settings() });
    json!({ "metadata": { "annotations": { CLUSTER_ID: provider } }, "spec": spec })
}

pub fn secret(revision: &str) -> Value {
    json!({ "stringData": { "revision": revision } })
}

/// A ConfigMap that the Binding's selector claims.
pub fn shared(revision: &str) -> Value {
    json!({ "metadata": { "labels": { "shared": "true" } }, "data": { "revision": revision } })
}

pub fn delivered_name(index: u32) -> String {
    format!("delivered-{index}")
}

/// The source of the manifests: each key is the name of the ConfigMap that it holds.
pub fn manifests(names: impl IntoIterator<Item = String>, revision: &str) -> Value {
    let entry = |name: String| {
        let data = json!({ "revision": revision });
        let manifest =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": data });
        (name, json!(manifest.to_string()))
    };
    let data: Map<String, Value> = names.into_iter().map(entry).collect();
    json!({ "data": data })
}
