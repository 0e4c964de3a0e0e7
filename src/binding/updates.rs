//! Watching our own kinds, whole.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc};

use futures::{Stream, StreamExt};
use kube::{
    Api, Resource,
    core::{DeserializeGuard, error_boundary::InvalidObject},
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;

use crate::{
    cluster::Session,
    object::{Meta, Place},
};

/// A change to the set of objects that a selector matches.
pub enum Update<K> {
    Set(Place, Option<Arc<K>>),
    /// A list has ended. It had these, and the rest are gone.
    Listed(BTreeSet<Place>),
}

/// It never ends. An object that cannot be read is left out, and does not stop the others.
pub fn updates<K>(home: &Session, selector: &str) -> impl Stream<Item = Update<K>> + Send + use<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let config = watcher::Config {
        label_selector: (!selector.is_empty()).then(|| selector.to_owned()),
        ..watcher::Config::default()
    };
    let mut listed = BTreeSet::new();
    watcher(Api::<DeserializeGuard<K>>::all(home.client()), config).default_backoff().filter_map(
        move |event| {
            std::future::ready(match event {
                Ok(watcher::Event::Init) => {
                    listed.clear();
                    None
                }
                Ok(watcher::Event::InitApply(guard)) => readable(guard).map(|(place, object)| {
                    listed.insert(place.clone());
                    Update::Set(place, Some(object))
                }),
                Ok(watcher::Event::InitDone) => Some(Update::Listed(std::mem::take(&mut listed))),
                Ok(watcher::Event::Apply(guard)) => {
                    readable(guard).map(|(place, object)| Update::Set(place, Some(object)))
                }
                Ok(watcher::Event::Delete(guard)) => {
                    readable(guard).map(|(place, _)| Update::Set(place, None))
                }
                Err(error) => {
                    tracing::warn!(
                        "cannot watch {}s; check that their CRD is installed: {error}",
                        K::kind(&())
                    );
                    None
                }
            })
        },
    )
}

fn readable<K: Resource<DynamicType = ()>>(guard: DeserializeGuard<K>) -> Option<(Place, Arc<K>)> {
    let complain = |InvalidObject { metadata, error }: &InvalidObject| {
        tracing::warn!(
            "cannot read {} {:?}; is its CRD of this release? {error}",
            K::kind(&()),
            metadata.name
        );
    };
    let mut object = guard.0.inspect_err(complain).ok()?;
    object.meta_mut().managed_fields = None;
    Some((Meta::from(object.meta()).place(), Arc::new(object)))
}
