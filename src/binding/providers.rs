//! Which links a Binding has. A provider is its ID: names are aliases, and one that has left drains first.

#[cfg(test)]
mod tests;

use bindery_api::{
    BindingSpec, Reason,
    binding::{DeletionPolicy, Provider},
    status::Flow,
};

use crate::link::{Event, Link, LinkState, Links, ProviderEvent, ProviderState, Report, Role};

/// Brings the links in line with the spec's providers. `stored` are those of its status.
pub async fn arrange(all: &Links, spec: &BindingSpec, providers: &[Provider], stored: Vec<ProviderState>) {
    let links = all.group.links();
    let known: Vec<_> =
        links.iter().map(|link| ProviderState::clone(&link.provider())).chain(stored).collect();
    let matches = assign(&known, providers, spec.kubeconfig_secret_ref.is_some());
    let selected = spec.provider_selector.is_some();
    let in_spec = |entry: &Provider| ProviderEvent::InSpec { entry: entry.clone(), selected };
    let (mut added, mut removed) = (Vec::new(), Vec::new());
    for (index, mut state) in known.into_iter().enumerate() {
        let entry =
            matches.iter().zip(providers).find(|(found, _)| **found == Some(index)).map(|(_, entry)| entry);
        let event = entry.map_or(ProviderEvent::LeftSpec, in_spec);
        match links.get(index) {
            // Nothing was ever written to a provider that has no ID.
            link if entry.is_none() && state.id.is_none() => removed.extend(link.cloned()),
            Some(link) => link.tell(Event::Provider(event)).await,
            None => {
                state.on(event);
                added.push(state);
            }
        }
    }
    for (entry, _) in providers.iter().zip(&matches).filter(|(_, found)| found.is_none()) {
        let mut state = ProviderState::default();
        state.on(in_spec(entry));
        added.push(state);
    }
    all.arrange(added, &removed, |state| rank(state, providers)).await;
}

fn rank(state: &ProviderState, providers: &[Provider]) -> usize {
    let listed = providers.iter().position(|provider| provider.name == state.name);
    listed.filter(|_| state.role == Role::Active).unwrap_or(usize::MAX)
}

type Likeness<'a> = &'a dyn Fn(&ProviderState, &Provider) -> bool;

/// For each provider of the spec, the known one that it continues, and whose pin it inherits.
fn assign(known: &[ProviderState], providers: &[Provider], lone: bool) -> Vec<Option<usize>> {
    let pinned_actives = known.iter().filter(|state| state.role == Role::Active && !state.selected).count();
    let likenesses: [Likeness<'_>; 4] = [
        &|state, provider| state.secret == provider.kubeconfig_secret_ref && state.name == provider.name,
        &|state, provider| state.secret == provider.kubeconfig_secret_ref,
        &|state, provider| state.name == provider.name && state.role == Role::Active,
        // A generated Secret changes its name, and a lone provider is named after its Secret.
        &|state, _| lone && pinned_actives == 1 && state.role == Role::Active && !state.selected,
    ];
    let mut matches = vec![None; providers.len()];
    let mut taken = vec![false; known.len()];
    for alike in likenesses {
        for (provider, found) in providers.iter().zip(&mut matches).filter(|(_, found)| found.is_none()) {
            let free = known
                .iter()
                .zip(&mut taken)
                .enumerate()
                .find(|(_, (state, taken))| !**taken && alike(state, provider));
            if let Some((index, (_, taken))) = free {
                (*found, *taken) = (Some(index), true);
            }
        }
    }
    matches
}

/// Moves providers that have left the spec along their way out.
pub async fn retire(all: &Links, policy: DeletionPolicy, providers: &[Provider]) {
    let links = all.group.links();
    let (active, departed): (Vec<_>, Vec<_>) =
        links.iter().partition(|link| link.provider().role == Role::Active);
    if departed.is_empty() {
        return;
    }
    let states = active.iter().map(|link| link.provider());
    let current = Current {
        identified: states.clone().all(|state| state.id.is_some() || state.answered.is_some()),
        answered: states.clone().all(|state| state.connection.is_some()),
        binds: !all.group.kinds_of(Flow::Bound).is_empty(),
    };
    // A duplicate of a departed provider is about to take its place.
    let claimed = |link: &Link| active.iter().any(|heir| heir.provider().answered == link.provider().id);
    let mut removed = Vec::new();
    for link in departed.into_iter().filter(|link| !claimed(link)) {
        match next_role(&link.read(LinkState::report), policy, &current) {
            None => removed.push(link.clone()),
            Some(role) => link.tell(Event::Provider(ProviderEvent::Role(role))).await,
        }
    }
    all.arrange(Vec::new(), &removed, |state| rank(state, providers)).await;
}

/// What is known of the providers that are in the spec.
struct Current {
    /// Until every one is, any of them may turn out to be the departed provider under a new name.
    identified: bool,
    answered: bool,
    /// Whether objects were ever bound.
    binds: bool,
}

/// `None` when there is nothing more to do, or nothing that can be done.
fn next_role(report: &Report, policy: DeletionPolicy, current: &Current) -> Option<Role> {
    let state = &report.provider;
    match state.failure() {
        Some(problem) if problem.reason == Reason::SecretNotFound && current.answered => None,
        // What is left there counts as released, since we no longer have that cluster.
        Some(_) if current.identified && !current.binds && policy != DeletionPolicy::Delete => None,
        None if !current.identified || report.settled && report.counts.placed > 0 => Some(Role::Draining),
        None if state.role == Role::Leaving && report.complete && report.counts.unfinished == 0 => None,
        None if report.complete || !current.binds => Some(Role::Leaving),
        _ => Some(state.role),
    }
}
