//! Finding the released copy of an object that was unbound, so that it does not get a second one elsewhere.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::timeout;

use super::route::unheard;
use crate::{
    decide::Ownership,
    link::{Link, Role, Subject},
    object::{Meta, Place, Result, problem},
};

/// How long a provider that does not answer holds up an object which shows no sign of ever having had a copy.
const PATIENCE: Duration = Duration::from_secs(3);

/// The ID of a provider that has a released copy of this object. This link's own is asked only if the object
/// `is_leaving` it. `waited` is how long they have had to answer.
pub async fn find(
    subject: Subject<'_>,
    object: &Meta,
    is_leaving: bool,
    waited: Duration,
) -> Result<Option<String>> {
    let Subject { pass, synced, .. } = subject;
    for peer in pass.config.group.links().iter().filter(|peer| is_leaving || **peer != pass.link) {
        let state = peer.provider();
        if state.role != Role::Active || state.offers(&synced.id.resource) == Some(false) {
            continue;
        }
        let asked = OptionFuture::from(state.is_connected().then(|| timeout(PATIENCE, ask(subject, peer))));
        let answer = asked.await.and_then(Result::ok).flatten();
        match answer {
            Some(true) => return Ok(state.id.clone()),
            None if state.connection.is_none() && waited < PATIENCE => {
                return Err(problem!(Progressing, "it waits for every provider to answer"));
            }
            None if object.has_our_status() => return Err(unheard(&state)),
            Some(false) | None => {}
        }
    }
    Ok(None)
}

/// `None` if the provider cannot say.
async fn ask(Subject { pass, synced, key, .. }: Subject<'_>, peer: &Link) -> Option<bool> {
    let name = format!("provider {}", peer.provider().name);
    let connection = pass.reading(&name, pass.began, crate::link::connect(peer, &pass.config)).await;
    let marker = pass.reader.marker(synced, &key.place);
    match Result::as_ref(&connection).ok()?.session.get_meta(&synced.kind, &Place::from(&marker.copy)).await {
        Ok(copy) => Some(
            copy.is_some_and(|copy| Ownership::of(&copy, &pass.config.label, &marker) == Ownership::Released),
        ),
        Err(error) => matches!(error.code(), Some(403 | 404)).then_some(false),
    }
}
