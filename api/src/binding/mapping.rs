#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::markers::{fit_name, short_hash};

/// Where copies go on a provider. Results that are too long are cut and hashed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Mapping {
    /// The namespace of a copy. It may hold {namespace}, and {consumer}: the first 8 hex digits of the SHA-256
    /// of this cluster's ID, which lets consumers share a provider. Without {namespace}, all copies gather in
    /// one.
    #[schemars(length(max = 128), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([a-z0-9-]|[{]namespace[}]|[{]consumer[}])+$') && !self.startsWith('-') && !self.endsWith('-')",
        "message": "use lower-case letters, digits, inner dashes, {namespace} and {consumer}",
    }]))]
    pub namespace: String,
    /// The name of a cluster-scoped copy. It must hold {name}, and may hold {consumer}.
    #[schemars(length(max = 128), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([a-z0-9.-]|[{]name[}]|[{]consumer[}])+$') && self.contains('{name}')",
        "message": "use {name}, with lower-case letters, digits, dashes, dots and {consumer} around it",
    }]))]
    pub cluster_scoped_name: String,
}

impl Default for Mapping {
    fn default() -> Self {
        Self { namespace: "{namespace}".into(), cluster_scoped_name: "{name}".into() }
    }
}

impl Mapping {
    /// The provider's namespace for `namespace` of the consumer with this ID.
    pub fn map_namespace(&self, consumer: &str, namespace: &str) -> String {
        fit_name(&with_consumer(&self.namespace, consumer).replace("{namespace}", namespace), 63)
    }

    /// The name of the copy of a cluster-scoped object.
    pub fn map_name(&self, consumer: &str, name: &str) -> String {
        fit_name(&with_consumer(&self.cluster_scoped_name, consumer).replace("{name}", name), 253)
    }
}

fn with_consumer(template: &str, consumer: &str) -> String {
    if template.contains("{consumer}") {
        template.replace("{consumer}", &short_hash(consumer, 8))
    } else {
        template.to_owned()
    }
}
