use anyhow::{Context, Result, bail, ensure};
use bindery_api::{
    Binding, ConditionType,
    markers::{BINDING, OWNED_BY, OWNER, Owner, PLACED_ON, PROBLEM},
    status::Flow,
};
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::core::{Selector, SelectorExt};
use serde::Serialize;

use self::{
    children::{Child, Happening},
    copy::{Findings, Provider, Trail},
};
use super::{
    output::{Format, Tree},
    target::{Cluster, Target, Trust, command_for},
};
use crate::{
    binding::{place_of, resources_of},
    cluster::{
        Error, Session,
        discovery::{self, Served},
    },
    object::{Kind, Meta, Object, Place, may_be_custom},
};

mod children;
mod copy;

#[derive(clap::Args)]
pub struct Args {
    /// A bound object. TYPE is a plural, kind or short name, with or without its group
    #[arg(value_name = "TYPE/NAME", value_parser = type_and_name)]
    object: (String, String),
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    trust: Trust,
}

fn type_and_name(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('/') {
        Some((type_, name)) if !type_.is_empty() && !name.is_empty() => {
            Ok((type_.to_lowercase(), name.to_owned()))
        }
        _ => Err("write it as TYPE/NAME, such as databases/orders"),
    }
}

#[derive(Serialize)]
struct Report {
    resource: String,
    namespace: String,
    name: String,
    deleting: bool,
    problem: Option<String>,
    binding: String,
    /// The Binding's Ready condition.
    ready: String,
    #[serde(flatten)]
    findings: Findings,
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let (cluster, (type_, name)) = (target.open().await?, &args.object);
    let served = custom_resource(&cluster.session, type_).await?;
    let (kind, resource) = (&served.kind, served.kind.resource());
    let place = if kind.namespaced { cluster.place(name) } else { Place::global(name) };
    let object = cluster.session.get::<Object>(kind, &place).await?;
    let object =
        object.with_context(|| format!("there is no {resource} {place}; check the name and --namespace"))?;
    let meta = &object.metadata;
    let owner = meta.annotation(BINDING).and_then(Owner::parse);
    let binding = find_binding(&cluster, kind, meta, owner.as_ref()).await?;

    let mirrored: Vec<_> = match &binding {
        Some(binding) => {
            binding.inventory().iter().filter(|entry| entry.flow == Flow::Mirror).map(Kind::from).collect()
        }
        None => discovery::all(&cluster.session, |group| group == kind.group)
            .await?
            .0
            .into_iter()
            .map(|it| it.kind)
            .collect(),
    };
    let mut findings = Findings {
        events: children::events(&cluster.session, meta).await.unwrap_or_default(),
        children: children::children(&cluster.session, &mirrored, kind, meta).await,
        provider: meta.label(PLACED_ON).map(|id| Provider { name: "unknown".into(), cluster_id: id.into() }),
        ..Findings::default()
    };
    let mut followed = Ok(());
    if let (Some(binding), Some(owner), Some(id)) = (&binding, &owner, meta.label(PLACED_ON)) {
        let trail = Trail { home: &cluster.session, binding, owner, served: &served, object: &object };
        followed = Box::pin(trail.follow(&args.trust.inspector(&cluster, binding), id, &mut findings)).await;
    }
    let of_binding = binding
        .as_ref()
        .map(place_of)
        .or(owner.map(|it| Place::new(it.namespace, it.name)))
        .unwrap_or_default();
    let report = Report {
        resource,
        namespace: place.namespace,
        name: place.name,
        deleting: meta.deleting(),
        problem: meta.annotation(PROBLEM).map(str::to_owned),
        binding: of_binding.to_string(),
        ready: binding.as_ref().map_or_else(|| "you may not read it".into(), readiness),
        findings,
    };
    // What is known is worth most when the provider is away.
    args.format.print(&report, || Ok(report.tree().to_string()))?;
    followed.context(format!("the trace is incomplete (run {})", command_for("check", &of_binding)))
}

/// `type_` is a plural, singular, kind or short name in lower case. Its group may follow after a dot.
async fn custom_resource(session: &Session, type_: &str) -> Result<Served> {
    let (name, wanted) = type_.split_once('.').map_or((type_, None), |(name, group)| (name, Some(group)));
    let is_wanted = |group: &str| may_be_custom(group) && wanted.is_none_or(|wanted| wanted == group);
    // A group that cannot be read is passed over: one broken API must not hide the rest.
    let (mut found, _) = discovery::all(session, is_wanted).await?;
    found.retain(|Served { kind, aliases, .. }| {
        aliases.iter().chain([&kind.plural, &kind.name]).any(|known| known.eq_ignore_ascii_case(name))
    });
    let names: Vec<_> = found.iter().map(|served| served.kind.resource()).collect();
    ensure!(names.len() < 2, "{type_} is ambiguous; write one of {}", names.join(", "));
    found.pop().context(format!("this cluster has no custom resource {type_}; `kubectl get crd` lists them"))
}

/// The Binding that has placed the object, else the oldest that may take it. Unset if it may not be read.
async fn find_binding(
    cluster: &Cluster,
    kind: &Kind,
    meta: &Meta,
    owner: Option<&Owner>,
) -> Result<Option<Binding>> {
    ensure!(
        !meta.is_from_provider(),
        "{} {} is a mirror; trace {}",
        kind.resource(),
        meta.place(),
        meta.annotation(OWNED_BY).unwrap_or("an object that goes up")
    );
    if let Some(owner) = owner {
        let home = Cluster { session: cluster.session.clone(), namespace: owner.namespace.clone() };
        return match home.binding(&owner.name).await {
            Err(error) if error.downcast_ref().is_some_and(Error::is_forbidden) => Ok(None),
            binding => binding.map(Some).context("cannot read the Binding that placed it"),
        };
    }
    let candidates = match cluster.bindings("").await {
        Ok(all) => all,
        // A tenant sees only its own.
        Err(_) => cluster.bindings(&cluster.namespace).await?,
    };
    let resource = kind.resource();
    let is_local = |binding: &Binding| binding.metadata.namespace.as_ref() == Some(&meta.namespace);
    // A tenant may not read its namespace, and any selector may then match it.
    let namespace = Place::global(&meta.namespace);
    let namespace = cluster.session.get_meta(&Kind::of::<Namespace>(), &namespace).await.ok().flatten();
    let selects = |labels: &LabelSelector| {
        let selector = Selector::try_from(labels.clone());
        namespace.as_ref().is_none_or(|it| selector.is_ok_and(|selector| selector.matches(&it.labels)))
    };
    let may_take = |binding: &Binding| {
        let covered =
            !kind.namespaced || binding.spec.namespace_selector.as_ref().map_or(is_local(binding), selects);
        covered && resources_of(binding).contains(&resource)
    };
    let rank = |binding: &Binding| (!is_local(binding), binding.metadata.creation_timestamp.clone());
    match candidates.into_iter().filter(may_take).min_by_key(rank) {
        Some(binding) => Ok(Some(binding)),
        None if meta.label(OWNER).is_some() => {
            bail!("{resource} {} is a copy; trace it on its consumer", meta.place())
        }
        // A Binding in a namespace that the user may not read has said so.
        None if meta.annotation(PROBLEM).is_some() => Ok(None),
        None => {
            bail!(
                "no Binding covers {resource} {}; add the resource to one whose namespace or namespaceSelector fits",
                meta.place()
            )
        }
    }
}

fn readiness(binding: &Binding) -> String {
    match binding.status.as_ref().and_then(|status| status.condition(ConditionType::Ready)) {
        _ if binding.spec.suspend => "Suspended".to_owned(),
        Some(ready) if ready.status == "True" => "Ready".to_owned(),
        Some(ready) => format!("{}: {}", ready.reason, ready.message),
        None => "no controller has seen it".to_owned(),
    }
}

impl Report {
    fn tree(&self) -> Tree {
        let Findings { provider, copy, health, additions, claims, events, children } = &self.findings;
        let provider = match provider {
            Some(provider) => format!("Provider: {} ({})", provider.name, provider.cluster_id),
            None => "Provider: none, as the object is not placed".to_owned(),
        };
        let claims = claims.iter().map(|claim| {
            let sides = format!("{} here, {} on the provider", claim.consumer, claim.provider);
            format!("{} {}, {:?}: {sides}", claim.resource, claim.name, claim.direction)
        });
        let events = events.iter().map(Happening::line);
        let children =
            (!children.is_empty()).then(|| Tree::new("Children", children.iter().map(Child::tree)));
        let lines = [
            self.problem.as_ref().map(|problem| format!("Problem: {problem}")),
            Some(format!("Binding: {} ({})", self.binding, self.ready)),
            Some(provider),
            copy.as_ref()
                .map(|copy| format!("Copy: {} ({})", Place::new(&copy.namespace, &copy.name), copy.state)),
            health.as_ref().map(|health| format!("Health: {health}")),
        ];
        let added = Tree::section("Added to the copy by others", additions.iter().map(ToString::to_string));
        let sections = [added, Tree::section("Claims", claims), Tree::section("Events", events), children];
        let deleting = if self.deleting { " (being deleted)" } else { "" };
        Tree::new(
            format!("{} {}{deleting}", self.resource, Place::new(&self.namespace, &self.name)),
            lines.into_iter().flatten().map(Tree::leaf).chain(sections.into_iter().flatten()),
        )
    }
}
