//! One Binding: its connections, its resources, and the rights that it needs on both sides.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bindery_api::{Binding, ConditionType, Reason, markers::Owner, status::Flow};
use k8s_openapi::{
    api::core::v1::{Event, Namespace},
    jiff::Timestamp,
};
use kube::core::Selector;

use super::{Outcome, Report, access::Subject, install::Controller};
use crate::{
    binding::{Inspector, place_of, resources_of},
    cli::{
        rights::{self, Rule},
        target::command_for,
    },
    cluster::{Error, Identity, ListQuery, Session, Validity, cluster_id, discovery},
    object::{Kind, Place, Problem},
};

pub async fn check(
    home: &Session,
    binding: &Binding,
    inspector: &Inspector,
    controller: &Controller,
    report: &mut Report,
) -> Result<()> {
    let place = place_of(binding);
    let covered = covered_namespaces(home, binding).await;
    if let Err(error) = &covered {
        report.warn(format!("rights in the selected namespaces are not checked: {error}"))?;
    }
    let covered = covered.unwrap_or_default();
    let consumer = match binding.status.as_ref().and_then(|status| status.consumer_id.clone()) {
        Some(id) => id,
        None => cluster_id(home).await?,
    };
    let owner = Owner { consumer, namespace: place.namespace.clone(), name: place.name.clone() };
    let offered = Providers { binding, owner, covered: &covered }.check(inspector, report).await?;

    // While a provider is away, the inventory still knows what was bound.
    let inventory = binding.inventory().iter();
    let recorded = inventory.filter(|entry| matches!(entry.flow, Flow::Bound | Flow::Mirror)).map(Kind::from);
    let bound: BTreeMap<_, _> = recorded.chain(offered).map(|kind| (kind.resource(), kind)).collect();
    let bound: Vec<_> = bound.into_values().collect();

    let default = binding.status.as_ref().and_then(|status| status.default_service_account.as_deref());
    let acting =
        binding.spec.service_account_name.as_deref().or(default).or(controller.default_account.as_deref());
    let mut own = rights::to_supervise(binding, &bound, acting);
    let work = rights::to_act(binding, &bound, &covered);
    match acting {
        Some(name) => Subject::account(home, &Place::new(&place.namespace, name)).check(work, report).await?,
        None => own.extend(work),
    }
    match &controller.account {
        Some(account) => Subject::account(home, account).check(own, report).await?,
        None => report.warn("the controller's rights are not checked, as its account is unknown")?,
    }
    check_status(binding, report)
}

async fn covered_namespaces(home: &Session, binding: &Binding) -> Result<BTreeSet<String>> {
    let Some(selector) = &binding.spec.namespace_selector else {
        return Ok(BTreeSet::from([place_of(binding).namespace]));
    };
    let labels = Selector::try_from(selector.clone())?.to_string();
    let namespaces = home.find(&ListQuery::of::<Namespace>("").labelled(labels), |_| true).await?;
    Ok(namespaces.into_iter().map(|namespace| namespace.name).collect())
}

struct Providers<'a> {
    binding: &'a Binding,
    owner: Owner,
    covered: &'a BTreeSet<String>,
}

impl Providers<'_> {
    /// Returns the bound kinds that the providers offer.
    async fn check(&self, inspector: &Inspector, report: &mut Report) -> Result<Vec<Kind>> {
        let binding = self.binding;
        let providers = match Box::pin(inspector.providers()).await {
            Ok(providers) => providers,
            Err(problem) => return report.fail(problem.to_string()).map(|()| Vec::new()),
        };
        if providers.is_empty() {
            report.fail("it has no provider; label a kubeconfig Secret to match providerSelector")?;
        }

        let (mut offered, mut all_answered) = (Vec::new(), !providers.is_empty());
        for (name, connection) in providers {
            let title = format!("provider {name}");
            let reach = async {
                let connection = connection?;
                Ok::<_, Problem>((offered_kinds(&connection.session, binding).await?, connection))
            };
            match reach.await {
                Ok((kinds, connection)) => {
                    report.pass(format!("{title}: connected to cluster {}", connection.identity.id))?;
                    check_expiry(&title, &connection.identity, report)?;
                    self.check_events(&title, &connection.session, &kinds, report).await?;
                    let mut rules = self.rules(&connection.session, &kinds).await;
                    rules.extend(connection.identity.renews_as.as_ref().map(rights::to_renew));
                    let problems = binding.observed().into_iter().flat_map(|status| &status.problems);
                    let mut problems = problems
                        .filter(|it| it.provider == name && it.reason == Reason::Forbidden.to_string());
                    let refusal = problems.next().map(|problem| &*problem.message);
                    Subject { session: &connection.session, account: None, title, refusal }
                        .check(rules, report)
                        .await?;
                    offered.extend(kinds);
                }
                Err(problem) => {
                    report.fail(format!("{title}: {problem}"))?;
                    all_answered = false;
                }
            }
        }
        for name in binding.spec.resources.iter().map(|resource| &resource.name) {
            if all_answered && !offered.iter().any(|kind| kind.resource() == *name) {
                report
                    .fail(format!("no provider offers {name}; correct the name, or install its CRD there"))?;
            }
        }
        Ok(offered)
    }

    async fn check_events(
        &self,
        title: &str,
        provider: &Session,
        kinds: &[Kind],
        report: &mut Report,
    ) -> Result<()> {
        let mapped = self
            .covered
            .iter()
            .map(|name| self.binding.spec.mapping.map_namespace(&self.owner.consumer, name))
            // That is where Events about cluster-scoped objects are.
            .chain(kinds.iter().any(|kind| !kind.namespaced).then(|| "default".into()))
            .collect();
        for rule in rights::to_read_events(&self.binding.spec, &mapped) {
            if provider
                .peek(&ListQuery::of::<Event>(&rule.namespace))
                .await
                .is_err_and(|error| error.is_forbidden())
            {
                return report
                    .warn(format!("{title}: no Events come down; grant {rule}, or set events: false"));
            }
        }
        Ok(())
    }

    async fn rules(&self, provider: &Session, kinds: &[Kind]) -> Vec<Rule> {
        let Self { binding, owner, covered } = self;
        let mapped =
            covered.iter().map(|name| binding.spec.mapping.map_namespace(&owner.consumer, name)).collect();
        let mut rules = rights::on_provider(&binding.spec, kinds, &mapped, Some(owner.lease_name()));
        rules.extend(rights::to_deliver(binding.inventory()));
        let written =
            rules.iter().filter(|rule| rule.verbs.contains(&"create") && !rule.namespace.is_empty());
        for place in written.map(|rule| Place::global(&rule.namespace)).collect::<BTreeSet<_>>() {
            if matches!(provider.get_meta(&Kind::of::<Namespace>(), &place).await, Ok(None)) {
                rules.push(Rule::new(&["create"], "", "namespaces"));
                break;
            }
        }
        rules
    }
}

/// By discovery, which needs none of the rights that are in question.
async fn offered_kinds(provider: &Session, binding: &Binding) -> Result<Vec<Kind>, Error> {
    let mut kinds = Vec::new();
    let mut names = resources_of(binding);
    names.extend(binding.spec.resources.iter().map(|resource| resource.name.clone()));
    for name in names {
        kinds.extend(discovery::resource(provider, &name).await?);
    }
    Ok(kinds)
}

/// The controller has another network and other flags than this command, so its own word counts too.
fn check_status(binding: &Binding, report: &mut Report) -> Result<()> {
    let command = |verb| command_for(verb, &place_of(binding));
    let status = binding.observed();
    let condition = |type_| status.and_then(|status| status.condition(type_));
    match condition(ConditionType::Ready) {
        _ if binding.spec.suspend => report.warn(format!("it is suspended; {} ends that", command("resume"))),
        None => report.warn("no controller has seen its present spec; is one running for its shard?"),
        Some(ready) if ready.status == "True" => report.pass("the controller reports Ready"),
        Some(ready) => {
            let said = format!("the controller reports {}: {}", ready.reason, ready.message);
            let is_fault = ready.status == "False"
                && ![Reason::Progressing, Reason::Unbinding].iter().any(|it| ready.reason == it.to_string());
            report.add(
                if is_fault { Outcome::Failed } else { Outcome::Warning },
                format!("{said}; {} shows more", command("status")),
            )
        }
    }
}

fn check_expiry(title: &str, identity: &Identity, report: &mut Report) -> Result<()> {
    let Some(Validity { from, until }) = identity.validity else { return Ok(()) };
    let (life, left) = (until.duration_since(from), until.duration_since(Timestamp::now()));
    let renewal = if identity.renews_as.is_some() {
        "are renewed at half their life"
    } else {
        "do not renew themselves"
    };
    // As in the shipped alert.
    let is_soon = left < life / 3 && left.as_hours() < 14 * 24;
    report.add(
        if is_soon { Outcome::Warning } else { Outcome::Passed },
        format!("{title}: the credentials expire at {until}, and {renewal}"),
    )
}
