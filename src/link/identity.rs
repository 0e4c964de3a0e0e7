//! Connecting, and deciding whether the cluster that answers is a link's provider.

use bindery_api::{Reason, markers::REPLACES};

use super::{
    config::Config,
    group::Group,
    handle::Link,
    provider::{ProviderEvent, ProviderState, Role},
    state::Event,
};
use crate::{
    cluster::{Connection, Identity},
    object::{Problem, Result, problem},
};

/// A live read of the Secret, a new client, and a read of the identity. The outcome shows in the link's state.
pub async fn connect(link: &Link, config: &Config) -> Result<Connection> {
    let provider = link.provider();
    let attempt = async {
        let connection = config.dialer.dial(&provider).await?;
        if config.off_limits.as_ref() == Some(&connection.identity.id) {
            let message = "the kubeconfig leads to this very cluster, which only manifests may target";
            return Err(Problem::new(Reason::ProviderIsConsumer, message));
        }
        let known = link.provider();
        if [&known.id, &known.answered].iter().any(|id| id.as_ref() != Some(&connection.identity.id)) {
            Box::pin(admit(link, &config.group, &connection.identity)).await?;
        }
        if known.credentials != connection.identity.validity {
            link.tell(Event::Provider(ProviderEvent::Credentials(connection.identity.validity))).await;
        }
        Ok(connection)
    };
    let connection = attempt.await;
    let outcome = connection.as_ref().map(drop).map_err(Problem::clone);
    if link.provider().connection.as_ref() != Some(&outcome) {
        if let Err(problem) = &outcome {
            tracing::warn!("{problem}");
        }
        link.tell(Event::Provider(ProviderEvent::Connection(outcome))).await;
    }
    connection
}

async fn admit(link: &Link, group: &Group, Identity { id, replaces, .. }: &Identity) -> Result<()> {
    let _turn = group.pinning.lock().await;
    link.tell(Event::Provider(ProviderEvent::Answered(id.clone()))).await;
    let provider = link.provider();
    let replaces = provider.id.is_some() && provider.id == *replaces;
    let changed = |pinned: &str, advice: &str| {
        Err(problem!(
            ClusterChanged,
            "the kubeconfig now reaches cluster {id}, but this provider is cluster {pinned}; {advice}"
        ))
    };
    match &provider.id {
        Some(pinned) if pinned == id => return Ok(()),
        Some(pinned) if provider.role != Role::Active => return changed(pinned, "restore its kubeconfig"),
        Some(pinned) if !replaces && !provider.selected => {
            let advice = format!(
                "restore the kubeconfig. To re-create the objects in the new cluster, annotate Secret {} with \
                 {REPLACES}={pinned}. To drain the old cluster instead, list both under providers",
                provider.secret.name
            );
            return changed(pinned, &advice);
        }
        _ => {}
    }
    // The link takes over the memory of one that had this cluster under another name.
    let mut others = group.links().into_iter().map(|other| (other.provider(), other));
    let twin = others.find(|(known, _)| known.id.as_ref() == Some(id));
    match &twin {
        Some((known, other)) if known.role != Role::Active => group.remove(other),
        // Its kubeconfig leads elsewhere now, so it is a new provider.
        Some((known, other)) if known.answered.as_ref().is_some_and(|answered| answered != id) => {
            other.send(Event::Provider(ProviderEvent::Unpinned));
        }
        Some((known, _)) => {
            let message = format!("it is the same cluster as provider {}; remove one of them", known.name);
            return Err(Problem::new(Reason::DuplicateProvider, message));
        }
        None => {}
    }
    let mut known = twin.map(|(known, _)| ProviderState::clone(&known)).unwrap_or_default();
    known.unreached_orphans |= group.record.borrow().orphaned_on.contains(id);
    known.jobs.extend(group.record.borrow().former_jobs.get(id).cloned().unwrap_or_default());
    group.keep_notes(&provider);
    let pinned =
        link.ask(Event::Provider(ProviderEvent::Pinned { id: id.clone(), replaces, known: Box::new(known) }));
    group.record.send_modify(|record| _ = record.orphaned_on.remove(id));
    pinned.await;
    group.record.send_modify(|record| _ = record.former_jobs.remove(id));
    Ok(())
}
