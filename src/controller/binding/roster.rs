//! Which links a Binding has. A provider is its ID: names are aliases, and one that has left drains first.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use bindery_api::{
    BindingSpec, Reason,
    binding::{DeletionPolicy, Provider},
    status::Flow,
};

use crate::engine::{Driver, Link, Report, Role, Standing};

/// Brings the links in line with the spec's providers. `remembered` are those of a stored status.
pub fn arrange(driver: &Driver, spec: &BindingSpec, providers: &[Provider], remembered: Vec<Standing>) {
    let links = driver.links();
    let known: Vec<_> =
        links.iter().map(|link| Standing::clone(&link.standing())).chain(remembered).collect();
    let matches = assign(&known, providers, spec.kubeconfig_secret_ref.is_some());
    let enlist = |standing: &mut Standing, provider: Option<&Provider>| {
        if let Some(provider) = provider {
            // What the old settings met must not be reported as the new ones' fate.
            if (&standing.secret, &standing.declared)
                != (&provider.kubeconfig_secret_ref, &provider.cluster_id)
            {
                standing.connection = None;
            }
            standing.name.clone_from(&provider.name);
            standing.secret.clone_from(&provider.kubeconfig_secret_ref);
            standing.declared.clone_from(&provider.cluster_id);
            (standing.selected, standing.role) = (spec.provider_selector.is_some(), Role::Active);
        } else {
            // Its entry is gone, and with it an ID that may stand in for kube-system.
            standing.declared.clone_from(&standing.id);
            if standing.role == Role::Active {
                standing.role = Role::Draining;
            }
        }
    };
    let (mut added, mut removed) = (Vec::new(), Vec::new());
    for (index, mut standing) in known.into_iter().enumerate() {
        let provider = matches
            .iter()
            .position(|found| *found == Some(index))
            .and_then(|position| providers.get(position));
        // Nothing was ever written to a provider that has no ID.
        let forgettable = provider.is_none() && standing.id.is_none();
        match links.get(index) {
            Some(link) if forgettable => removed.push(link.clone()),
            Some(link) => {
                link.update(|standing| enlist(standing, provider));
                let now = link.standing();
                if (&now.secret, &now.declared, now.role)
                    != (&standing.secret, &standing.declared, standing.role)
                {
                    link.restart();
                }
            }
            None if forgettable => {}
            None => {
                enlist(&mut standing, provider);
                added.push(standing);
            }
        }
    }
    for (provider, _) in providers.iter().zip(&matches).filter(|(_, found)| found.is_none()) {
        let mut standing = Standing::default();
        enlist(&mut standing, Some(provider));
        added.push(standing);
    }
    driver.arrange(added, &removed, |standing| rank(standing, providers));
}

fn rank(standing: &Standing, providers: &[Provider]) -> usize {
    let listed = providers.iter().position(|provider| provider.name == standing.name);
    listed.filter(|_| standing.role == Role::Active).unwrap_or(usize::MAX)
}

type Likeness<'a> = &'a dyn Fn(&Standing, &Provider) -> bool;

/// For each provider of the spec, the known one that it continues, and whose pin it inherits.
fn assign(known: &[Standing], providers: &[Provider], lone: bool) -> Vec<Option<usize>> {
    let pinned_actives =
        known.iter().filter(|standing| standing.role == Role::Active && !standing.selected).count();
    let likenesses: [Likeness<'_>; 4] = [
        &|standing, provider| {
            standing.secret == provider.kubeconfig_secret_ref && standing.name == provider.name
        },
        &|standing, provider| standing.secret == provider.kubeconfig_secret_ref,
        &|standing, provider| standing.name == provider.name && standing.role == Role::Active,
        // A generated Secret changes its name, and a lone provider is named after its Secret.
        &|standing, _| lone && pinned_actives == 1 && standing.role == Role::Active && !standing.selected,
    ];
    let mut matches = vec![None; providers.len()];
    let mut taken = vec![false; known.len()];
    for alike in likenesses {
        for (provider, found) in providers.iter().zip(&mut matches).filter(|(_, found)| found.is_none()) {
            let free = known
                .iter()
                .zip(&mut taken)
                .enumerate()
                .find(|(_, (standing, taken))| !**taken && alike(standing, provider));
            if let Some((index, (_, taken))) = free {
                (*found, *taken) = (Some(index), true);
            }
        }
    }
    matches
}

/// Moves providers that have left the spec along their way out.
pub fn retire(driver: &Driver, policy: DeletionPolicy, providers: &[Provider]) {
    let links = driver.links();
    let (active, departed): (Vec<_>, Vec<_>) =
        links.iter().partition(|link| link.standing().role == Role::Active);
    if departed.is_empty() {
        return;
    }
    let current = Current {
        identified: active
            .iter()
            .map(|link| link.standing())
            .all(|standing| standing.id.is_some() || standing.answered.is_some()),
        answered: active.iter().all(|link| link.standing().connection.is_some()),
        binds: driver.inventory().iter().any(|entry| entry.flow == Flow::Bound),
    };
    // A duplicate of a departed provider is about to take its place.
    let claimed = |link: &Link| active.iter().any(|heir| heir.standing().answered == link.standing().id);
    let mut removed: Vec<Arc<Link>> = Vec::new();
    for link in departed.into_iter().filter(|link| !claimed(link)) {
        match next_role(&link.report(), policy, &current) {
            None => removed.push(link.clone()),
            Some(role) if role != link.standing().role => {
                link.update(|standing| standing.role = role);
                link.restart();
            }
            Some(_) => {}
        }
    }
    driver.arrange(Vec::new(), &removed, |standing| rank(standing, providers));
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
    let standing = &report.standing;
    match standing.failure() {
        Some(problem) if problem.reason == Reason::SecretNotFound && current.answered => None,
        // What is left there counts as released, since we no longer have that cluster.
        Some(_) if current.identified && !current.binds && policy != DeletionPolicy::Delete => None,
        None if !current.identified || report.settled && report.tally.placed > 0 => Some(Role::Draining),
        None if standing.role == Role::Leaving && report.complete && report.tally.unfinished == 0 => None,
        None if report.complete || !current.binds => Some(Role::Leaving),
        _ => Some(standing.role),
    }
}
