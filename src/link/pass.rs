//! One fresh connection to the provider, and what was read through it.

use std::{any::Any, collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{config::Config, copy_reader::CopyReader, extent::Extent, handle::Link};
use crate::{
    cluster::{Connection, Marks, Session},
    decide::{End, Key},
};

type Reading = tokio::sync::Mutex<Option<(Instant, Arc<dyn Any + Send + Sync>)>>;

/// One reconcile of a link. Its client, and all that it has read, end with it.
pub struct Pass {
    pub link: Link,
    pub config: Arc<Config>,
    pub provider: Session,
    pub provider_id: String,
    pub provider_marks: Marks,
    pub reader: CopyReader,
    pub began: Instant,
    /// What it covers, if it is a sweep.
    pub sweep: Option<Extent>,
    readings: Mutex<HashMap<String, Arc<Reading>>>,
}

impl Pass {
    pub(super) fn new(link: &Link, config: &Arc<Config>, connection: Connection) -> Self {
        let Connection { session, identity } = connection;
        Self {
            link: link.clone(),
            config: config.clone(),
            provider: session,
            reader: CopyReader::new(config, &identity.id, &link.provider()),
            provider_id: identity.id,
            provider_marks: identity.marks,
            began: Instant::now(),
            sweep: None,
            readings: Mutex::default(),
        }
    }

    pub(super) fn is_full_sweep(&self) -> bool {
        self.sweep.as_ref().is_some_and(|extent| extent.all)
    }

    /// The session that reaches one end of a key.
    pub(super) fn session(&self, key: &Key, end: End) -> &Session {
        let local = key.type_id.is_in_consumer(end);
        if local { self.config.consumer(&key.place.namespace) } else { &self.provider }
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
