//! Finding the released copy of an object that was unbound, so that it does not get a second one elsewhere.

use std::{sync::Arc, time::Duration};

use bindery_api::Reason;
use tokio::time::timeout;

use super::route::unheard;
use crate::{
    cluster::{Meta, Place, Problem},
    engine::{Link, Role, Subject, Tenure},
};

/// How long a provider that does not answer holds up an object which shows no sign of ever having had a copy.
const PATIENCE: Duration = Duration::from_secs(3);

/// The ID of another provider that has a released copy of this object. `waited` is how long they have had to
/// answer.
pub async fn find(subject: Subject<'_>, object: &Meta, waited: Duration) -> Result<Option<String>, Problem> {
    let Subject { pass, lane, .. } = subject;
    for peer in pass.link.peers().iter().filter(|peer| !Arc::ptr_eq(peer, &pass.link)) {
        let standing = peer.standing();
        if standing.role != Role::Active || standing.offers(&lane.id.resource) == Some(false) {
            continue;
        }
        let answer = if standing.is_connected() {
            timeout(PATIENCE, ask(subject, peer)).await.ok().flatten()
        } else {
            None
        };
        match answer {
            Some(true) => return Ok(standing.id.clone()),
            None if standing.connection.is_none() && waited < PATIENCE => {
                return Err(Problem::new(Reason::Progressing, "it waits for every provider to answer"));
            }
            None if object.has_our_status() => return Err(unheard(&standing)),
            Some(false) | None => {}
        }
    }
    Ok(None)
}

/// `None` if the provider cannot say.
async fn ask(Subject { pass, lane, key, .. }: Subject<'_>, peer: &Arc<Link>) -> Option<bool> {
    let connection =
        pass.reading(&format!("provider {}", peer.standing().name), pass.began, peer.connection()).await;
    let marker = lane.marker(&pass.config, "", &key.place);
    match Result::as_ref(&connection).ok()?.session.get_meta(&lane.kind, &Place::from(&marker.copy)).await {
        Ok(copy) => {
            Some(copy.is_some_and(|copy| Tenure::of(&copy, &pass.config.label, &marker) == Tenure::Released))
        }
        Err(error) => matches!(error.code(), Some(403 | 404)).then_some(false),
    }
}
