//! FleetSyncs, and what their tests share: handles on members, and a Binding for a whole fleet.

use serde_json::{Value, json};

use crate::harness::{FLEET_MEMBERSHIP, Object, World, retry};

pub mod cluster_api;
mod credentials;
mod google;
mod removal;

pub struct Member {
    pub membership: Object,
    pub secret: Object,
}

impl Member {
    /// Waits for the membership of a cluster.
    #[track_caller]
    pub fn of(w: &World, fleet: &Object, cluster: &str) -> Self {
        let name = retry(&format!("a membership of {cluster}"), || {
            let all = memberships(w, fleet);
            let found = all.iter().find(|membership| membership["spec"]["name"] == cluster);
            let name = found.and_then(|membership| membership["metadata"]["name"].as_str());
            name.map(str::to_owned).ok_or_else(|| format!("{:#}", fleet.field("/status")))
        });
        Self {
            membership: w.consumer.object(FLEET_MEMBERSHIP, &w.ns, &name),
            secret: w.secret(&w.consumer, &name),
        }
    }

    /// Waits until it is Ready, too.
    #[track_caller]
    pub fn usable(w: &World, fleet: &Object, cluster: &str) -> Self {
        let member = Self::of(w, fleet, cluster);
        member.membership.wait_ready();
        member
    }

    /// A string in a Google member's kubeconfig.
    pub fn kubeconfig(&self, pointer: &str) -> String {
        let data = self.secret.data();
        let kubeconfig: Value = serde_yaml::from_str(data["kubeconfig"].as_str().unwrap_or("null")).unwrap();
        kubeconfig.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
    }

    pub fn token(&self) -> String {
        self.kubeconfig("/users/0/user/token")
    }

    /// Waits for a label on both objects. `Value::Null` waits for it to go.
    #[track_caller]
    pub fn wait_label(&self, key: &str, value: impl Into<Value>) {
        let (pointer, value) = (format!("/metadata/labels/{}", key.replace('/', "~1")), value.into());
        self.membership.wait_field(&pointer, value.clone());
        self.secret.wait_field(&pointer, value);
    }

    #[track_caller]
    pub fn wait_gone(&self) {
        self.membership.wait_gone();
        self.secret.wait_gone();
    }
}

pub fn memberships(w: &World, fleet: &Object) -> Vec<Value> {
    let mut all = w.consumer.list(FLEET_MEMBERSHIP, &w.ns);
    all.retain(|membership| membership["spec"]["fleet"] == fleet.name);
    all
}

/// A Binding that delivers the ConfigMap `delivered` to every member.
pub fn bind_fleet(w: &World, fleet: &Object) -> Object {
    deliver(w, "1");
    let spec = json!({
        "providerSelector": {"matchLabels": {"bindery.dev/fleet": fleet.name}},
        "manifests": [{"configMapRef": {"name": "baseline"}}],
        "interval": "1h",
    });
    w.bind("baseline", spec)
}

/// Sets the key `version` of what [`bind_fleet`] delivers.
pub fn deliver(w: &World, version: &str) {
    let manifest = w.config_map(&w.east, "delivered").manifest(json!({"data": {"version": version}}));
    w.config_map(&w.consumer, "baseline").apply_data(json!({"delivered.json": manifest.to_string()}));
}

#[track_caller]
pub fn wait_delivered(w: &World, version: &str) {
    w.config_map(&w.east, "delivered").wait_data(json!({"version": version}));
}
