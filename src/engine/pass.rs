use std::{any::Any, collections::HashMap, sync::Arc};

use bindery_api::{Reason, status::Flow};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Config, Lane, Link};
use crate::cluster::{Meta, Problem, Session};

type Reading = tokio::sync::Mutex<Option<(Instant, Arc<dyn Any + Send + Sync>)>>;

/// One reconcile of a link. Its client, and all that it has read, end with it.
pub struct Pass {
    pub link: Arc<Link>,
    pub config: Arc<Config>,
    /// Unset on the link that tends the objects which no provider has.
    provider: Option<Session>,
    pub provider_id: String,
    former_ids: Vec<String>,
    pub began: Instant,
    /// Set in a sweep.
    pub sweep_began: Option<Instant>,
    readings: Mutex<HashMap<String, Arc<Reading>>>,
}

/// Which object of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Source,
    Copy,
}

impl End {
    pub fn is_in_consumer(self, flow: Flow) -> bool {
        (self == Self::Copy) == (flow == Flow::Import)
    }
}

impl Pass {
    pub(super) fn new(link: Arc<Link>, config: Arc<Config>, provider: Option<(Session, String)>) -> Self {
        let (provider, provider_id) = provider.unzip();
        let provider_id = provider_id.unwrap_or_default();
        let former_ids = link.standing().former_ids.clone();
        Self {
            link,
            config,
            provider,
            provider_id,
            former_ids,
            began: Instant::now(),
            sweep_began: None,
            readings: Mutex::default(),
        }
    }

    pub fn is_sweep(&self) -> bool {
        self.sweep_began.is_some()
    }

    /// The cluster that a copy was imported from, if this provider has replaced that one.
    pub fn replaced_origin(&self, copy: &Meta) -> Option<&str> {
        let origin = self.former_ids.first().and_then(|_| copy.copy_marker()?.provider)?;
        self.former_ids.iter().map(String::as_str).find(|former| *former == origin)
    }

    pub fn has_provider(&self) -> bool {
        self.provider.is_some()
    }

    pub fn provider(&self) -> Result<&Session, Problem> {
        self.provider.as_ref().ok_or_else(|| Problem::new(Reason::UnknownProvider, "it has no provider"))
    }

    /// The session that reaches one end of a lane's keys in a namespace of the consumer.
    pub(super) fn session(&self, lane: &Lane, end: End, namespace: &str) -> Result<&Session, Problem> {
        if end.is_in_consumer(lane.flow()) { Ok(self.config.consumer(namespace)) } else { self.provider() }
    }

    /// A reading that began at `since` or later. Keys that ask at about the same time share one.
    pub async fn reading<T: Send + Sync + 'static>(
        &self,
        name: &str,
        since: Instant,
        read: impl Future<Output = T>,
    ) -> Arc<T> {
        let slot = self.readings.lock().entry(name.to_owned()).or_default().clone();
        let mut slot = slot.lock().await;
        let fresh = slot.as_ref().filter(|(began, _)| *began >= since);
        if let Some(value) = fresh.and_then(|(_, value)| value.clone().downcast().ok()) {
            return value;
        }
        let began = Instant::now();
        let value = Arc::new(read.await);
        *slot = Some((began, value.clone()));
        value
    }
}
