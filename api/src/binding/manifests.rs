//! Where manifests come from, and what is filled into them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::OBJECT_NAME;

/// One source of manifests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.configMapRef), has(self.secretRef), has(self.sourceRef)].filter(set, set).size() == 1",
    "message": "set exactly one of configMapRef, secretRef and sourceRef",
}]))]
pub struct ManifestSource {
    /// A ConfigMap in this namespace. Each key is a file, and one that ends in .gz is gzip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<LocalRef>,
    /// A Secret in this namespace, likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<LocalRef>,
    /// A Flux source in this namespace, from Flux 2.6 or later. It is read as the Binding's account.
    ///
    /// Its artifact must lie under that source's own path on an allowed host, and match its digest. Redirects
    /// are not followed. It may have 64 MiB, and 512 MiB unpacked, and must arrive within timeout. Each
    /// artifact is downloaded once, and then stored. If the source is missing or not ready, or its artifact
    /// cannot be fetched, the Binding reports SourceNotReady: providers keep their revision, with drift
    /// repaired, and nothing is pruned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_ref: Option<SourceRef>,
    /// Replace each ${{ expression }} with its value, by CEL over values and provider. That has name, id, and
    /// the labels and annotations of its Secret, without the annotations of bindery, kubectl, kapp and Rancher.
    /// A Binding may have 1,000 different expressions.
    ///
    /// A string that is one whole expression takes the value's type, so write string(values.replicas) where
    /// Kubernetes wants text. A value is never parsed as YAML. Write $${{ for a literal ${{.
    ///
    /// If an expression fails, that provider alone reports InvalidManifest, and nothing is applied or pruned
    /// there. A manifest that reads an annotation is treated as a Secret in messages and diffs. If a change to
    /// a provider's labels gives an object another name, the old object is released, not pruned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub substitute: bool,
}

/// An object in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LocalRef {
    /// Its name.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
}

/// A directory in the artifact of a Flux source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SourceRef {
    /// Its kind.
    pub kind: SourceKind,
    /// Its name.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
    /// Every .yaml, .yml and .json file under this path is read. Default: the root. A kustomization.yaml or
    /// Chart.yaml there is InvalidManifest, and the message gives the command that renders it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub path: String,
}

/// A kind of source.toolkit.fluxcd.io.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
pub enum SourceKind {
    /// A Git repository.
    GitRepository,
    /// An artifact in a registry.
    OCIRepository,
    /// A bucket of an object store.
    Bucket,
}

/// Values for some providers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Values {
    /// Only the providers whose kubeconfig Secret has these labels. Unset: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub provider_selector: Option<LabelSelector>,
    /// Values of any type, by name. Each replaces an earlier one of that name as a whole.
    #[schemars(schema_with = "free_form")]
    pub set: BTreeMap<String, Value>,
}

fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}
