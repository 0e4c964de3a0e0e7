//! Requests for the objects of one kind.

use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use super::{Raw, eventually};

/// The controller skips this validation too.
const WRITING: &str = "fieldManager=rig&fieldValidation=Ignore";

#[derive(Clone, Copy)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

pub const BINDINGS: Kind = Kind { api_version: "bindery.dev/v1alpha1", name: "Binding", plural: "bindings" };
pub const CONFIG_MAPS: Kind = Kind { api_version: "v1", name: "ConfigMap", plural: "configmaps" };
pub const SECRETS: Kind = Kind { api_version: "v1", name: "Secret", plural: "secrets" };
pub const ACCOUNTS: Kind = Kind { api_version: "v1", name: "ServiceAccount", plural: "serviceaccounts" };
pub const GRANTS: Kind = Kind {
    api_version: "rbac.authorization.k8s.io/v1",
    name: "ClusterRoleBinding",
    plural: "clusterrolebindings",
};
const NAMESPACES: Kind = Kind { api_version: "v1", name: "Namespace", plural: "namespaces" };
const CRDS: Kind = Kind {
    api_version: "apiextensions.k8s.io/v1",
    name: "CustomResourceDefinition",
    plural: "customresourcedefinitions",
};

/// The objects of a kind in one namespace or, if that is empty, in the cluster.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub raw: &'a Raw,
    kind: Kind,
    namespace: &'a str,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMeta,
    items: Vec<T>,
}

#[derive(Deserialize)]
struct PageMeta {
    #[serde(default, rename = "continue")]
    next: String,
}

impl Raw {
    pub fn objects<'a>(&'a self, kind: Kind, namespace: &'a str) -> Objects<'a> {
        Objects { raw: self, kind, namespace }
    }

    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        self.objects(NAMESPACES, "").apply(name, json!({})).await
    }

    /// A token of a ServiceAccount, which is created if it is missing.
    pub async fn token(&self, namespace: &str, account: &str) -> Result<String> {
        let accounts = self.objects(ACCOUNTS, namespace);
        accounts.apply(account, json!({})).await?;
        let (path, request) = (
            format!("{}/{account}/token", accounts.path()),
            json!({ "spec": { "expirationSeconds": 48 * 3600 } }),
        );
        let reply: Value = serde_json::from_slice(
            &self.call(Method::POST, &path, Some(("application/json", &request))).await?,
        )?;
        Ok(reply["status"]["token"].as_str().context("the API server gave no token")?.to_owned())
    }

    /// Applies a CRD, and waits until its first version is served.
    pub async fn install(&self, crd: Value) -> Result<()> {
        let text =
            |pointer: &str| crd.pointer(pointer).and_then(Value::as_str).context("that is not a whole CRD");
        let (group, plural) = (text("/spec/group")?, text("/spec/names/plural")?);
        let path = format!("/apis/{group}/{}/{plural}", text("/spec/versions/0/name")?);
        let name = format!("{plural}.{group}");
        self.objects(CRDS, "").apply(&name, crd).await?;
        let list = || self.call(Method::GET, &path, None);
        eventually(&name, Duration::from_millis(50), Duration::from_mins(1), list).await.map(drop)
    }
}

impl Objects<'_> {
    pub fn path(self) -> String {
        let Kind { api_version, plural, .. } = self.kind;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope =
            if self.namespace.is_empty() { String::new() } else { format!("/namespaces/{}", self.namespace) };
        format!("/{root}/{api_version}{scope}/{plural}")
    }

    pub async fn get(self, name: &str) -> Result<Value> {
        let reply = self.raw.call(Method::GET, &format!("{}/{name}", self.path()), None).await?;
        Ok(serde_json::from_slice(&reply)?)
    }

    /// A consistent list, in pages of the controller's size.
    pub async fn list<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        let (mut all, mut token) = (Vec::new(), String::new());
        loop {
            let path = format!("{}?limit=500&continue={token}", self.path());
            let page: Page<T> = serde_json::from_slice(&self.raw.call(Method::GET, &path, None).await?)?;
            all.extend(page.items);
            token = byte_serialize(page.metadata.next.as_bytes()).collect();
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// Server-side apply of `body`, a JSON object that gets its type and name here.
    pub async fn apply(self, name: &str, body: Value) -> Result<()> {
        self.apply_with("", name, body).await
    }

    /// `options` are added to the query.
    pub async fn apply_with(self, options: &str, name: &str, mut body: Value) -> Result<()> {
        body["apiVersion"] = json!(self.kind.api_version);
        body["kind"] = json!(self.kind.name);
        body["metadata"]["name"] = json!(name);
        let path = format!("{}/{name}?{WRITING}&force=true{options}", self.path());
        self.raw.call(Method::PATCH, &path, Some(("application/apply-patch+yaml", &body))).await.map(drop)
    }

    /// A JSON merge patch. `name` may end in `/status`.
    pub async fn merge(self, name: &str, patch: &Value) -> Result<()> {
        let path = format!("{}/{name}?{WRITING}", self.path());
        self.raw.call(Method::PATCH, &path, Some(("application/merge-patch+json", patch))).await.map(drop)
    }

    pub async fn delete(self, name: &str) -> Result<()> {
        self.raw.call(Method::DELETE, &format!("{}/{name}", self.path()), None).await.map(drop)
    }
}
