//! One Binding: its connections, its resources, and the rights that it needs on both sides.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bindery_api::{Binding, ConditionType, markers::Owner, status::Flow};
use k8s_openapi::api::core::v1::Namespace;
use kube::core::Selector;

use super::{Outcome, Report, access::Subject, install::Controller};
use crate::{
    binding::{Inspector, place_of, resources_of},
    cli::{
        rights::{self, Rule},
        target::command_for,
    },
    cluster::{Error, ListQuery, Session, cluster_id, discovery},
    object::{Kind, Object, Place},
};

pub async fn check(
    home: &Session,
    binding: &Binding,
    inspector: &Inspector,
    controller: &Controller,
    report: &mut Report,
) -> Result<()> {
    let place = place_of(binding);
    let covered = match covered_namespaces(home, binding).await {
        Ok(covered) => covered,
        Err(error) => {
            report.add(
                Outcome::Warning,
                format!("rights in the selected namespaces are not checked: {error}"),
            )?;
            BTreeSet::new()
        }
    };
    let consumer = match binding.status.as_ref().and_then(|status| status.consumer_id.clone()) {
        Some(id) => id,
        None => cluster_id(home).await?,
    };
    let owner = Owner { consumer, namespace: place.namespace.clone(), name: place.name.clone() };
    let offered = check_providers(binding, inspector, &owner, &covered, report).await?;

    // While a provider is away, the inventory still knows what was bound.
    let inventory = binding.status.iter().flat_map(|status| &status.inventory);
    let recorded = inventory.filter(|entry| entry.flow == Flow::Bound).map(Kind::from);
    let bound: BTreeMap<_, _> = recorded.chain(offered).map(|kind| (kind.resource(), kind)).collect();
    let bound: Vec<_> = bound.into_values().collect();

    let acting = binding.spec.service_account_name.as_deref().or(controller.default_account.as_deref());
    let mut own = rights::to_supervise(binding, &bound, acting);
    let work = rights::to_act(binding, &bound, &covered);
    match acting {
        Some(name) => Subject::account(home, &Place::new(&place.namespace, name)).check(work, report).await?,
        None => own.extend(work),
    }
    match &controller.account {
        Some(account) => Subject::account(home, account).check(own, report).await?,
        None => report
            .add(Outcome::Warning, "the controller's rights are not checked, as its account is unknown")?,
    }
    check_status(binding, report)
}

async fn covered_namespaces(home: &Session, binding: &Binding) -> Result<BTreeSet<String>> {
    let Some(selector) = &binding.spec.namespace_selector else {
        return Ok(BTreeSet::from([place_of(binding).namespace]));
    };
    let labels = Selector::try_from(selector.clone())?.to_string();
    let namespaces: Vec<Object> =
        home.list_all(&ListQuery::new(&Kind::of::<Namespace>(), "").labelled(labels).metadata()).await?;
    Ok(namespaces.into_iter().map(|namespace| namespace.metadata.name).collect())
}

/// Returns the bound kinds that the providers offer.
async fn check_providers(
    binding: &Binding,
    inspector: &Inspector,
    owner: &Owner,
    covered: &BTreeSet<String>,
    report: &mut Report,
) -> Result<Vec<Kind>> {
    let providers = match Box::pin(inspector.providers()).await {
        Ok(providers) => providers,
        Err(problem) => return report.add(Outcome::Failed, problem.to_string()).map(|()| Vec::new()),
    };
    if providers.is_empty() {
        report.add(
            Outcome::Failed,
            "it has no provider; label a kubeconfig Secret to match providerSelector",
        )?;
    }
    let mapped: BTreeSet<_> =
        covered.iter().map(|name| binding.spec.mapping.map_namespace(&owner.consumer, name)).collect();
    let (mut offered, mut all_answered) = (Vec::new(), !providers.is_empty());
    for (name, connection) in providers {
        let title = format!("provider {name}");
        let reached = match connection {
            Ok(connection) => {
                let kinds = offered_kinds(&connection.session, binding).await;
                kinds.map(|kinds| (connection, kinds)).map_err(|error| error.problem())
            }
            Err(problem) => Err(problem),
        };
        match reached {
            Ok((connection, kinds)) => {
                report.add(
                    Outcome::Passed,
                    format!("{title}: connected to cluster {}", connection.identity.id),
                )?;
                let rules = provider_rules(&connection.session, binding, owner, &kinds, &mapped).await;
                Subject { session: &connection.session, account: None, title }.check(rules, report).await?;
                offered.extend(kinds);
            }
            Err(problem) => {
                report.add(Outcome::Failed, format!("{title}: {problem}"))?;
                all_answered = false;
            }
        }
    }
    for name in binding.spec.resources.iter().map(|resource| &resource.name) {
        if all_answered && !offered.iter().any(|kind| kind.resource() == *name) {
            report.add(
                Outcome::Failed,
                format!("no provider offers {name}; correct the name, or install its CRD there"),
            )?;
        }
    }
    Ok(offered)
}

/// By discovery, which needs none of the rights that are in question.
async fn offered_kinds(provider: &Session, binding: &Binding) -> Result<Vec<Kind>, Error> {
    let mut kinds = Vec::new();
    for name in resources_of(binding) {
        kinds.extend(discovery::resource(provider, &name).await?);
    }
    Ok(kinds)
}

async fn provider_rules(
    provider: &Session,
    binding: &Binding,
    owner: &Owner,
    kinds: &[Kind],
    namespaces: &BTreeSet<String>,
) -> Vec<Rule> {
    let mut rules = rights::on_provider(&binding.spec, kinds, namespaces, Some(owner.lease_name()));
    if let Some(status) = &binding.status {
        rules.extend(rights::to_deliver(&status.inventory));
    }
    let written = rules.iter().filter(|rule| rule.verbs.contains(&"create") && !rule.namespace.is_empty());
    for place in written.map(|rule| Place::global(&rule.namespace)).collect::<BTreeSet<_>>() {
        if matches!(provider.get_meta(&Kind::of::<Namespace>(), &place).await, Ok(None)) {
            rules.push(Rule::new(&["create"], "", "namespaces"));
            break;
        }
    }
    rules
}

/// The controller has another network and other flags than this command, so its own word counts too.
fn check_status(binding: &Binding, report: &mut Report) -> Result<()> {
    let command = |verb| command_for(verb, &place_of(binding));
    let status = binding
        .status
        .as_ref()
        .filter(|status| Some(status.observed_generation) == binding.metadata.generation);
    let condition = |type_| status.and_then(|status| status.condition(type_));
    let (outcome, message) = match condition(ConditionType::Ready) {
        _ if binding.spec.suspend => {
            (Outcome::Warning, format!("it is suspended; {} ends that", command("resume")))
        }
        None => (
            Outcome::Warning,
            "no controller has seen its present spec; is one running for its shard?".to_owned(),
        ),
        Some(ready) if ready.status == "True" => (Outcome::Passed, "the controller reports Ready".to_owned()),
        Some(ready) => {
            let said = format!("the controller reports {}: {}", ready.reason, ready.message);
            (Outcome::Warning, format!("{said}; {} shows more", command("status")))
        }
    };
    report.add(outcome, message)
}
