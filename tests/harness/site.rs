//! A Binding in a namespace of its own, so that one test can hold a table of them side by side.

use std::fmt::Display;

use serde_json::{Value, json};

use super::{
    Account, BINDING, CONFIG_MAP, CRD, Cluster, Crd, Object, SECRET, World, condition, eventually, merged,
    rule,
};

pub const POLICIES: [&str; 3] = ["Protect", "Delete", "Orphan"];
pub const DELETION_POLICY: &str = "bindery.dev/deletion-policy";

/// What has become of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Owned,
    Released,
    Unmarked,
    Gone,
}

pub fn fate(copy: &Object) -> Fate {
    match copy.get() {
        None => Fate::Gone,
        Some(seen) if seen["metadata"]["labels"]["bindery.dev/owner"].is_string() => Fate::Owned,
        Some(seen) if seen["metadata"]["annotations"]["bindery.dev/copy"].is_string() => Fate::Released,
        Some(_) => Fate::Unmarked,
    }
}

#[track_caller]
pub fn wait_fate(copy: &Object, expected: Fate) {
    eventually(&format!("{copy} to be {expected:?}"), || fate(copy), |seen| *seen == expected);
}

/// Waits until a condition is False, for whatever reason.
#[track_caller]
pub fn wait_false(binding: &Object, type_: &str) {
    binding.wait(&format!("{type_} to be False"), |seen| condition(seen, type_)["status"] == "False");
}

/// Deletes an object as if it had no finalizer. A running controller would put ours back in between.
#[track_caller]
pub fn wipe(object: &Object) {
    object.patch(json!({"metadata": {"finalizers": null}}));
    object.delete();
    object.wait_gone();
}

/// What an impersonated account needs for Widgets.
pub fn widget_rights(group: &str) -> Vec<Value> {
    vec![rule(group, &["widgets"], &["get", "list", "patch"]), rule(group, &["widgets/status"], &["patch"])]
}

/// What it needs for Widgets, claims in both directions, and manifests.
pub fn all_rights(group: &str) -> Vec<Value> {
    let mut rights = widget_rights(group);
    rights.push(rule("", &["secrets"], &["get", "list", "create", "patch", "delete"]));
    rights.push(rule("", &["configmaps"], &["get"]));
    rights
}

pub struct Site<'w> {
    w: &'w World,
    /// It exists in the consumer and on east.
    pub ns: String,
    pub group: String,
    /// The name of its Widget CRD.
    pub widgets: String,
    /// `main`, which exists after [`Site::bind`].
    pub binding: Object,
}

impl<'w> Site<'w> {
    /// East offers the world's Widgets, and the Secret `east` reaches it.
    pub fn new(w: &'w World, name: &str) -> Self {
        Self::in_group(w, name, w.group.clone())
    }

    /// Like [`Site::new`], with a Widget CRD that no other site binds.
    pub fn with_own_crd(w: &'w World, name: &str) -> Self {
        Self::in_group(w, name, format!("{}.{}", name.to_lowercase(), w.group))
    }

    fn in_group(w: &'w World, name: &str, group: String) -> Self {
        let (ns, widgets) = (format!("{}-{}", w.id, name.to_lowercase()), format!("widgets.{group}"));
        w.consumer.namespace(&ns);
        w.east.namespace(&ns);
        if !w.east.object(CRD, "", &widgets).exists() {
            w.east.install(Crd::new(&group, "Widget"));
        }
        let site = Self { w, binding: w.consumer.object(BINDING, &ns, "main"), ns, group, widgets };
        site.connect("east", &w.east.kubeconfig());
        site
    }

    pub fn widget(&self, cluster: &Cluster, name: &str) -> Object {
        cluster.object(&format!("{}/v1/Widget", self.group), &self.ns, name)
    }

    pub fn secret(&self, cluster: &Cluster, name: &str) -> Object {
        cluster.object(SECRET, &self.ns, name)
    }

    pub fn config_map(&self, cluster: &Cluster, name: &str) -> Object {
        cluster.object(CONFIG_MAP, &self.ns, name)
    }

    /// Creates or changes a kubeconfig Secret.
    pub fn connect(&self, name: &str, kubeconfig: &impl Display) -> Object {
        let secret = self.secret(&self.w.consumer, name);
        secret.apply_data(json!({"kubeconfig": kubeconfig.to_string()}));
        secret
    }

    /// An account in the consumer, with these rights in this namespace.
    pub fn account(&self, name: &str, rights: &[Value]) -> Account {
        let account = self.w.consumer.account(&self.ns, name);
        account.grant(&self.ns, rights);
        account
    }

    /// The changes to a spec that make it act as an account which may not write CRDs.
    pub fn acting_as(&self, account: &str) -> Value {
        json!({"serviceAccountName": account, "resources": [{"name": self.widgets, "schema": "External"}]})
    }

    /// The spec that binds Widgets through the Secret `east`, after the merge patch `changes`.
    pub fn spec(&self, changes: Value) -> Value {
        merged(self.w.widget_spec(json!({"resources": [{"name": self.widgets}]})), changes)
    }

    /// Applies the Binding with [`Site::spec`], and does not wait.
    pub fn bind(&self, changes: Value) {
        self.w.bind_in(&self.ns, "main", self.spec(changes));
    }

    /// `changes`, with manifests and with claims in both directions. The Secrets `licence` (up) and `ca`
    /// (down) are claimed by name, for the tests that create them.
    pub fn with_every_flow(&self, changes: Value) -> Value {
        let up = json!({"resource": self.widgets, "jsonPath": ".spec.secretName"});
        let down = json!({"resource": self.widgets, "jsonPath": ".metadata.name", "suffix": "-connection"});
        let mut flows = json!({
            "manifests": [{"configMapRef": {"name": "manifests"}}],
            "permissionClaims": [
                {"resource": "secrets", "direction": "ToProvider", "names": ["licence"], "references": [up]},
                {"resource": "secrets", "direction": "FromProvider", "names": ["ca"], "references": [down]},
            ],
        });
        // Not a merge, since a null in `changes` is meant for the spec.
        flows.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        flows
    }

    /// Creates the ConfigMap `manifests`, which delivers the ConfigMap `delivered`.
    pub fn write_manifests(&self) {
        let manifest = self.config_map(&self.w.east, "delivered").manifest(json!({"data": {"key": "value"}}));
        self.config_map(&self.w.consumer, "manifests").apply_data(json!({"all.json": manifest.to_string()}));
    }

    /// Creates the sources of the claimed and delivered [`Site::copies`].
    pub fn stock(&self) {
        self.write_manifests();
        self.secret(&self.w.consumer, "password").apply_data(json!({"key": "up"}));
        self.secret(&self.w.east, "db-connection").apply_data(json!({"key": "down"}));
    }

    /// Creates the Widget `db`, which refers to both claimed Secrets.
    pub fn create_db(&self) -> Object {
        let db = self.widget(&self.w.consumer, "db");
        db.apply(json!({"spec": {"size": 1, "secretName": "password"}}));
        db
    }

    /// Binds [`Site::with_every_flow`] and creates all four sources. It does not wait for their copies.
    pub fn furnish(self, changes: Value) -> Self {
        self.stock();
        self.bind(self.with_every_flow(changes));
        self.create_db();
        self
    }

    /// The bound, the exported, the imported and the delivered copy.
    pub fn copies(&self) -> [Object; 4] {
        let World { consumer, east, .. } = self.w;
        [
            self.widget(east, "db"),
            self.secret(east, "password"),
            self.secret(consumer, "db-connection"),
            self.config_map(east, "delivered"),
        ]
    }

    pub fn uids(&self) -> [String; 4] {
        self.copies().each_ref().map(Object::uid)
    }

    pub fn fates(&self) -> [Fate; 4] {
        self.copies().each_ref().map(fate)
    }

    #[track_caller]
    pub fn wait_fates(&self, expected: [Fate; 4]) {
        let what = format!("the bound, exported, imported and delivered copies of {}: {expected:?}", self.ns);
        eventually(&what, || self.fates(), |seen| *seen == expected);
    }
}
