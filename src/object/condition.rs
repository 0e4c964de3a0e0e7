//! Conditions and times, as the status of any of our kinds has them.

use std::time::Duration;

use bindery_api::{ConditionType, Reason};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

/// It keeps its time from `before` for as long as it keeps its status. `holds` is unset for `Unknown`.
pub fn condition(
    before: &[Condition],
    kind: ConditionType,
    holds: Option<bool>,
    reason: Reason,
    message: &str,
) -> Condition {
    let (type_, status) =
        (kind.to_string(), holds.map_or("Unknown", |holds| if holds { "True" } else { "False" }));
    let unchanged = before.iter().find(|condition| condition.type_ == type_ && condition.status == status);

    Condition {
        last_transition_time: unchanged.map_or_else(now, |old| old.last_transition_time.clone()),
        message: message.to_owned(),
        observed_generation: None,
        reason: reason.to_string(),
        status: status.to_owned(),
        type_,
    }
}

/// The present in whole seconds, as it is stored, so that it equals what is read back.
pub fn now() -> Time {
    Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default())
}

/// Zero for a moment in the future.
pub fn since(moment: Timestamp) -> Duration {
    Timestamp::now().duration_since(moment).try_into().unwrap_or_default()
}
