//! How a new revision of the manifests makes its way across the providers.

use educe::Educe;
use k8s_openapi::apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::Period;

/// The name of the stage that is implied after one with a selector.
pub const LAST_STAGE: &str = "rest";
/// What a request to skip calls the dry runs.
pub const PREFLIGHT: &str = "preflight";

/// Stages, and what happens when one fails.
#[derive(Clone, Debug, Educe, PartialEq, Serialize, Deserialize, JsonSchema)]
#[educe(Default)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rollout {
    /// They run in order. A provider is in the first that matches it, or else in a last one that is called rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "self.all(it, it.name == self[size(self) - 1].name || has(it.providerSelector) && (has(it.providerSelector.matchLabels) && size(it.providerSelector.matchLabels) > 0 || has(it.providerSelector.matchExpressions) && size(it.providerSelector.matchExpressions) > 0))",
            "message": "a stage without a providerSelector takes all the rest, so it must be the last",
        },
        {
            "rule": "self.all(it, it.name != 'preflight' && (it.name != 'rest' || !has(it.providerSelector)))",
            "message": "choose another name: preflight is the dry run, and rest is the stage without a providerSelector",
        },
    ]))]
    pub stages: Vec<Stage>,
    /// How long one provider may take to become healthy. The time does not run while it waits for dependsOn,
    /// and it keeps its turn meanwhile.
    ///
    /// A provider that is unreachable before its write takes nobody's turn. After the deadline it is skipped
    /// and named, and it catches up when it returns. One that goes dark after its write fails at the deadline.
    /// A stage in which no provider has succeeded does not pass.
    #[serde(default = "default_deadline")]
    #[educe(Default = default_deadline())]
    pub deadline: Period,
    /// What becomes of the providers that have a revision when it fails: Rollback or Halt.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// How many completed revisions are kept, the present one among them.
    #[serde(default = "default_history_limit")]
    #[educe(Default = default_history_limit())]
    #[schemars(range(min = 1, max = 20))]
    pub history_limit: i32,
}

fn default_deadline() -> Period {
    "10m".into()
}

fn default_history_limit() -> i32 {
    5
}

/// Providers that get a revision together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stage {
    /// What status and approvals call it.
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// The providers whose kubeconfig Secret has these labels. Unset: all that are left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::selector::schema")]
    pub provider_selector: Option<LabelSelector>,
    /// How many of them are in progress at a time: a count, or a share such as 25%, rounded up. Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "count_or_share")]
    pub max_parallel: Option<IntOrString>,
    /// How many of them may fail before the revision has failed.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub max_failures: i32,
    /// How long they must stay healthy, from when the last has its result. A failure during the soak counts. A
    /// provider that is in progress again at its end is waited for, up to the deadline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Period>,
    /// Wait, before it starts, for bindery rollout approve, or the annotation bindery.dev/approve with the
    /// value stage@revision.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
}

fn count_or_share(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        // In a rule, Kubernetes 1.29 would find the pattern too costly.
        "pattern": "^(100|[1-9][0-9]?)%$",
        "x-kubernetes-validations": [{
            "rule": "type(self) == int ? self >= 1 && self <= 1000000 : self == '100%' || self != '0%' && size(self) < 4 && self.endsWith('%')",
            "message": "write a count of at least 1 without quotes, or a share from 1% to 100%",
        }],
    })
}

/// What becomes of the providers that have a revision when it fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// They return to the last completed revision.
    #[default]
    Rollback,
    /// They keep it.
    Halt,
}
