//! Kubeconfigs with one context and a token.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::Cluster;

/// It prints as YAML. For other shapes, edit what [`Kubeconfig::json`] returns: that prints as JSON.
#[derive(Clone)]
pub struct Kubeconfig {
    pub server: String,
    /// In PEM.
    pub ca: String,
    pub token: String,
}

impl Kubeconfig {
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    pub fn with_server(&self, server: &str) -> Self {
        Self { server: server.to_owned(), ..self.clone() }
    }

    /// The cluster, the user and the context are all named `main`.
    pub fn json(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "main",
            "clusters": [{"name": "main", "cluster": {
                "server": self.server,
                "certificate-authority-data": BASE64_STANDARD.encode(&self.ca),
            }}],
            "users": [{"name": "main", "user": {"token": self.token}}],
            "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
        })
    }
}

impl fmt::Display for Kubeconfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_yaml::to_string(&self.json()).unwrap())
    }
}

/// A kubeconfig with a context for each cluster.
pub fn contexts(clusters: &[(&str, &Cluster)]) -> Value {
    let mut file = json!({"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []});
    for (name, cluster) in clusters {
        let mut own = cluster.kubeconfig().json();
        own["contexts"][0]["context"] = json!({"cluster": name, "user": name});
        for section in ["clusters", "users", "contexts"] {
            own[section][0]["name"] = json!(name);
            file[section].as_array_mut().unwrap().push(own[section][0].take());
        }
    }
    file
}
