//! All the progress of a roll-out. A restarted controller goes on from it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The roll-out of the newest revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutStatus {
    /// The revision that it is about.
    pub revision: String,
    /// The last revision that was completed before it, or the one that undo has returned to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
    /// How far it is.
    pub phase: RolloutPhase,
    /// Since when it has been in that phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// The stage that is under way, or that has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// The column of kubectl get.
    #[serde(default)]
    pub summary: String,
    /// A reason, as in conditions.
    #[serde(default)]
    pub reason: String,
    /// What it waits for, or how it has ended.
    #[serde(default)]
    pub message: String,
    /// Why the revision has failed, or was undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// The stages, with the implied last one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    /// The providers of which there is something to remember, by ID. One that has never answered is here by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub providers: BTreeMap<String, ProviderProgress>,
    /// The revisions since the previous one that are not completed. A rollback deletes only what these have created.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished: Vec<String>,
    /// The last roll-outs, the newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<HistoryEntry>,
    /// Since when the Binding has been suspended. That time counts for no soak and no deadline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspended_at: Option<Time>,
    /// A value of the annotation bindery.dev/approve that was for an earlier roll-out of this revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent_approval: Option<String>,
    /// The value of the annotation bindery.dev/rollout, once it has been acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_handled_request: Option<String>,
}

/// How far a roll-out is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)] //
#[derive(strum::Display, strum::IntoStaticStr)]
pub enum RolloutPhase {
    /// The dry runs are under way.
    #[default]
    Preflight,
    /// A provider has refused one.
    PreflightFailed,
    /// The selector of the next stage matches nothing.
    EmptyStage,
    /// The next stage waits for a person.
    AwaitingApproval,
    /// Providers of a stage are getting the revision.
    Progressing,
    /// They have it, and are being watched.
    Soaking,
    /// Every stage has passed.
    Complete,
    /// Providers are returning to the previous revision.
    RollingBack,
    /// They have.
    RolledBack,
    /// The revision has failed, and providers keep what they have.
    Failed,
}

/// One stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StageStatus {
    /// Its name.
    pub name: String,
    /// How many providers it has.
    pub total: i64,
    /// Those that are getting the revision.
    pub in_progress: i64,
    /// Those on which it is healthy.
    pub succeeded: i64,
    /// Those on which it has failed.
    pub failed: i64,
    /// Those that could not be reached.
    pub skipped: i64,
    /// When it opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When its last provider had a result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak_started_at: Option<Time>,
    /// When it passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_at: Option<Time>,
    /// A person has passed it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forced: bool,
}

/// One provider's part in a roll-out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProviderProgress {
    /// How far it is.
    pub state: ProviderStep,
    /// Since when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// The stage in which its turn came. It stays there if its labels change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// What holds it up, or why it has failed. Only the first 20 have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Digests of the objects that were unhealthy before its turn. They do not count unless they change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub already_unhealthy: Vec<String>,
    /// The revision that a rollback has returned it to. While it has that, its CRDs, Jobs and volumes are left alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rolled_back_to: Option<String>,
    /// That rollback has not ended. It gets no other revision before, so that nothing is pruned which is to be released.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rolling_back: bool,
    /// A stage has passed without it, so no change of labels or selectors puts it into one that has passed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_waited: bool,
}

/// How far one provider is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum ProviderStep {
    /// Its turn has not come.
    #[default]
    Waiting,
    /// It does not answer, and nothing has been written.
    Unreachable,
    /// It has not answered within the deadline, and catches up when it does.
    Skipped,
    /// Its turn has come, and nothing has been written.
    Pending,
    /// It is getting the revision.
    Updating,
    /// The revision is applied and healthy.
    Succeeded,
    /// The revision has failed there.
    Failed,
    /// It is returning to the previous revision.
    RollingBack,
    /// It has.
    RolledBack,
}

/// One roll-out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// Its revision.
    pub revision: String,
    /// What Flux calls that, such as a branch and a commit.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// When it started.
    pub started_at: Time,
    /// What has become of it.
    pub result: RolloutResult,
}

/// What has become of a roll-out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum RolloutResult {
    /// It has not ended.
    InProgress,
    /// Every stage has passed.
    Complete,
    /// A newer revision has taken its place.
    Superseded,
    /// It has failed, and was not rolled back.
    Failed,
    /// It has failed or was undone, and was rolled back.
    RolledBack,
}
