//! Writing Events.

use std::{sync::Arc, time::Duration};

use bindery_api::markers::{FIELD_MANAGER, fit_name};
use k8s_openapi::{
    api::core::v1::{Event, ObjectReference},
    jiff::Timestamp,
};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{
    cluster::{Session, TokenBucket},
    object::{Kind, Place, Problem},
};

/// A thousand objects that fail together make this many Events, and then one every `PACE`.
const BURST: u32 = 25;
const PACE: Duration = Duration::from_secs(20);

/// Writes Events at a bounded rate. Callers record only changes.
#[derive(Clone)]
pub struct Recorder {
    home: Session,
    budget: Arc<TokenBucket>,
}

impl Recorder {
    pub fn new(home: Session) -> Self {
        Self { home, budget: Arc::new(TokenBucket::new(BURST, PACE)) }
    }

    /// An Event that cannot be written is lost: status says the same.
    pub async fn record(&self, about: ObjectReference, warning: bool, news: &Problem) {
        if self.budget.spend(false).await {
            self.write(about, warning, news).await;
        }
    }

    /// Past the budget.
    pub async fn write(&self, about: ObjectReference, warning: bool, news: &Problem) {
        let namespace = about.namespace.clone().filter(|namespace| !namespace.is_empty());
        let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let event = json!({
            "metadata": { "generateName": fit_name(about.name.as_deref().unwrap_or_default(), 50) + "-" },
            "involvedObject": about,
            "type": if warning { "Warning" } else { "Normal" },
            "reason": news.reason.to_string(),
            "message": news.message,
            "source": { "component": FIELD_MANAGER },
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let place = Place::new(namespace.as_deref().unwrap_or("default"), "");
        if let Err(error) = self.home.create::<IgnoredAny>(&Kind::of::<Event>(), &place, "", &event).await {
            tracing::debug!("{error}");
        }
    }
}
