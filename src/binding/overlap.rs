//! Two shards that select one Binding. The senior one serves it, and the other stands by.
//!
//! Shards know nothing of each other but what the Binding says. The one that serves it signs its status. The other
//! asks now and then, in an annotation, whether that one is still there, and takes over if the status does not answer.

use std::time::Duration;

use bindery_api::{Binding, markers::OTHER_SHARD};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    cluster::{ListQuery, Reply, Session},
    object::{Kind, Meta, Place, Problem, problem, since},
};

const ANSWER_WITHIN: Duration = Duration::from_secs(15);
const ASK_EVERY: Duration = Duration::from_mins(1);
/// A shard that has not asked for this long has gone.
const FORGET_AFTER: Duration = Duration::from_mins(3);

/// Whether a senior shard has signed it. A longer selector is usually the narrower one, and wins.
pub fn is_anothers(binding: &Binding, own: &str) -> bool {
    binding.status.as_ref().is_some_and(|status| (status.shard.len(), &*status.shard) > (own.len(), own))
}

/// Runs in place of a supervisor. It signs the status once the senior shard no longer serves the Binding.
pub async fn stand_by(home: Session, place: Place, own: String) {
    loop {
        if let Err(error) = ask(&home, &place, &own).await {
            tracing::debug!(binding = %place, "{error}");
        }
        sleep(Duration::from_secs(1)).await;
    }
}

async fn ask(home: &Session, place: &Place, own: &str) -> Reply<()> {
    let kind = Kind::of::<Binding>();
    let Some(mut binding) = home.read::<Binding>(place).await? else { return Ok(()) };
    let senior = binding.status.as_ref().map(|status| status.shard.clone()).unwrap_or_default();
    let selected =
        match home.peek(&ListQuery::new(&kind, &place.namespace).named(&place.name).labelled(senior)).await {
            Err(error) if error.code() == Some(400) => false,
            reply => reply?.0,
        };
    if selected && is_anothers(&binding, own) {
        let question = format!("{:.0} {own}", Timestamp::now());
        let patch = json!({ "metadata": { "annotations": { OTHER_SHARD: question } } });
        home.patch::<Binding>(&kind, place, "", &patch).await?;
        sleep(ANSWER_WITHIN).await;
        let Some(later) = home.read::<Binding>(place).await? else { return Ok(()) };
        // A third shard may have asked since.
        if later
            .status
            .as_ref()
            .and_then(|it| it.other_shard.as_ref())
            .is_some_and(|answer| *answer >= question)
        {
            sleep(ASK_EVERY.saturating_sub(ANSWER_WITHIN)).await;
            return Ok(());
        }
        binding = later;
    }
    let mut patch = Meta::from(&binding.metadata).version().patch(json!({}));
    patch["status"] = json!({ "shard": own });
    home.patch::<Binding>(&kind, place, "/status", &patch).await.map(drop)
}

/// What the shard that serves it has to report, and for how much longer.
pub fn report(binding: &Binding, own: &str) -> Option<(Problem, Duration)> {
    let (time, other) = binding.annotations().get(OTHER_SHARD)?.split_once(' ')?;
    let left = FORGET_AFTER.checked_sub(since(time.parse().ok()?)).filter(|_| other != own)?;
    let called = |shard: &str| {
        if shard.is_empty() {
            "the controller without a selector".to_owned()
        } else {
            format!("the shard {shard:?}")
        }
    };
    let (own, other) = (called(own), called(other));
    let advice = "change --shard-selector so that only one matches";
    Some((problem!(ShardOverlap, "{own} serves it, but {other} selects it too; {advice}"), left))
}
