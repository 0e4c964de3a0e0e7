//! The RBAC rules that a Binding needs on each side. `export` grants them, and `check` looks for them.

use std::collections::BTreeSet;

use bindery_api::{
    Binding, BindingSpec, GROUP,
    binding::{ClaimedResource, DeletionPolicy, Direction, PermissionClaim, SchemaPolicy},
    status::{Flow, InventoryEntry},
};
use serde_json::{Value, json};

use crate::{
    controller::{WEBHOOK_CONFIGURATION, WEBHOOK_SERVICE},
    object::{Kind, Place},
    source::manifests::{source_kind, stores_revisions},
};

#[cfg(test)]
mod tests;

type Verbs = &'static [&'static str];

const READ: Verbs = &["get", "list", "watch"];
const WRITE: Verbs = &["get", "list", "watch", "create", "patch", "delete"];
const CRDS: &str = "customresourcedefinitions";
const EXTENSIONS: &str = "apiextensions.k8s.io";
const COORDINATION: &str = "coordination.k8s.io";
const CLAIMABLE: [ClaimedResource; 2] = [ClaimedResource::Secrets, ClaimedResource::ConfigMaps];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    /// Empty for the whole cluster.
    pub namespace: String,
    pub group: String,
    /// A plural, or such as `widgets/status`.
    pub resource: String,
    /// Empty for any name.
    pub names: Vec<String>,
    pub verbs: Vec<&'static str>,
}

impl Rule {
    pub fn new(verbs: Verbs, group: &str, resource: impl Into<String>) -> Self {
        let (namespace, names) = Default::default();
        Self { namespace, group: group.to_owned(), resource: resource.into(), names, verbs: verbs.to_vec() }
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    fn named<S: Into<String>>(self, names: impl IntoIterator<Item = S>) -> Self {
        let names: BTreeSet<String> = names.into_iter().map(Into::into).collect();
        Self { names: names.into_iter().collect(), ..self }
    }

    /// Once for each namespace, or once in all for a cluster-scoped kind.
    fn spread<'a>(self, namespaced: bool, namespaces: impl IntoIterator<Item = &'a String>) -> Vec<Self> {
        if namespaced {
            namespaces.into_iter().map(|namespace| self.within(namespace)).collect()
        } else {
            vec![self]
        }
    }

    /// As an entry in the `rules` of a role.
    pub fn policy(&self) -> Value {
        let mut rule =
            json!({ "apiGroups": [self.group], "resources": [self.resource], "verbs": self.verbs });
        if !self.names.is_empty() {
            rule["resourceNames"] = json!(self.names);
        }
        rule
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (plural, subresource) =
            self.resource.split_at(self.resource.find('/').unwrap_or(self.resource.len()));
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{} {plural}{dot}{}{subresource}", self.verbs.join(", "), self.group)?;
        if !self.names.is_empty() {
            write!(f, " named {}", self.names.join(", "))?;
        }
        if self.namespace.is_empty() {
            f.write_str(" cluster-wide")
        } else {
            write!(f, " in namespace {}", self.namespace)
        }
    }
}

/// What the credentials for a provider need. `namespaces` are the provider's, after the mapping.
///
/// `lease` is the name of the heartbeat Lease, which only the consumer can work out.
pub fn on_provider(
    spec: &BindingSpec,
    bound: &[Kind],
    namespaces: &BTreeSet<String>,
    lease: Option<String>,
) -> Vec<Rule> {
    let mut rules = Vec::new();
    let followed: Vec<_> =
        bound.iter().map(Kind::resource).filter(|name| follows_schema(spec, name)).collect();
    if spec.resource_selector.is_some() {
        rules.push(Rule::new(READ, EXTENSIONS, CRDS));
    } else if !followed.is_empty() {
        rules.push(Rule::new(READ, EXTENSIONS, CRDS).named(followed));
    }
    for kind in bound {
        let verbs = if spec.mirror(&kind.resource()).is_some() { READ } else { WRITE };
        rules.extend(Rule::new(verbs, &kind.group, &kind.plural).spread(kind.namespaced, namespaces));
    }
    for resource in CLAIMABLE {
        let imports = claims(spec, resource, Direction::FromProvider);
        let by_name = imports.iter().all(|claim| claim.selector.is_none() && claim.references.is_empty());
        let names = imports.iter().filter(|_| by_name).flat_map(|claim| claim.names.iter().cloned());
        if !claims(spec, resource, Direction::ToProvider).is_empty() {
            rules.extend(Rule::new(WRITE, "", resource.to_string()).spread(true, namespaces));
        } else if !imports.is_empty() {
            rules.extend(Rule::new(READ, "", resource.to_string()).named(names).spread(true, namespaces));
        }
    }
    if let Some(heartbeat) = &spec.heartbeat {
        let rule = Rule::new(&["create", "patch", "delete"], COORDINATION, "leases");
        rules.push(rule.named(lease).within(&heartbeat.namespace));
    }
    rules
}

/// What brings Events down. All else works without. Those about cluster-scoped objects are among everybody's in `default`.
pub fn to_read_events(spec: &BindingSpec, namespaces: &BTreeSet<String>) -> Vec<Rule> {
    let binds = !spec.resources.is_empty() || spec.resource_selector.is_some();
    Rule::new(&["list", "watch"], "", "events")
        .spread(true, namespaces.iter().filter(|_| spec.events && binds))
}

/// Lets the token of an account request its successor.
pub fn to_renew(account: &Place) -> Rule {
    Rule::new(&["create"], "", "serviceaccounts/token").named([&account.name]).within(&account.namespace)
}

/// What delivering the manifests in an inventory needs on each provider.
pub fn to_deliver(inventory: &[InventoryEntry]) -> Vec<Rule> {
    let delivered = inventory.iter().filter(|entry| entry.flow == Flow::Manifest);
    let rule = |entry: &InventoryEntry| Rule::new(WRITE, &entry.group, &entry.plural);
    delivered.flat_map(|entry| rule(entry).spread(entry.namespaced, &entry.namespaces)).collect()
}

/// Lets a Binding verify the ID of its provider. A declared ID works without it.
pub fn to_identify() -> Rule {
    Rule::new(&["get"], "", "namespaces").named(["kube-system"])
}

/// What it needs to be called for admission.
pub fn of_webhook(namespace: &str) -> Vec<Rule> {
    let configurations = Rule::new(
        &["get", "create", "patch"],
        "admissionregistration.k8s.io",
        "validatingwebhookconfigurations",
    );
    vec![
        configurations.named([WEBHOOK_CONFIGURATION]),
        Rule::new(&["get"], "rbac.authorization.k8s.io", "clusterroles").named(["bindery"]),
        Rule::new(&["get"], "", "services").named([WEBHOOK_SERVICE]).within(namespace),
        Rule::new(&["create"], "", "secrets").within(namespace),
    ]
}

/// What the controller needs whatever is bound. `elects_in` is its namespace, if it elects a leader.
pub fn of_controller(elects_in: Option<&str>) -> Vec<Rule> {
    let mut rules = vec![
        Rule::new(&["get", "list", "watch", "patch"], GROUP, "bindings"),
        Rule::new(&["patch"], GROUP, "bindings/status"),
        Rule::new(&["get", "list", "watch", "patch"], GROUP, "fleetsyncs"),
        Rule::new(&["patch"], GROUP, "fleetsyncs/status"),
        Rule::new(WRITE, GROUP, "fleetmemberships"),
        Rule::new(&["patch"], GROUP, "fleetmemberships/status"),
        Rule::new(READ, "", "namespaces"),
        Rule::new(READ, EXTENSIONS, CRDS),
        Rule::new(&["get", "list", "watch", "patch"], "", "secrets"),
        Rule::new(READ, "", "configmaps"),
        Rule::new(&["get", "create", "patch"], "", "events"),
    ];
    let leases = Rule::new(&["get", "create", "update"], COORDINATION, "leases");
    rules.extend(elects_in.map(|namespace| leases.within(namespace)));
    rules
}

/// What the controller's own identity needs for one Binding: triggers, teardown, and to act as `account`.
pub fn to_supervise(binding: &Binding, bound: &[Kind], account: Option<&str>) -> Vec<Rule> {
    let watch = |kind: &Kind| Rule::new(&["get", "list", "watch", "patch"], &kind.group, &kind.plural);
    let namespace = binding.metadata.namespace.as_deref().unwrap_or_default();
    let impersonate =
        |name: &str| Rule::new(&["impersonate"], "", "serviceaccounts").named([name]).within(namespace);
    let mut rules: Vec<_> = bound.iter().map(watch).chain(account.map(impersonate)).collect();
    let spec = &binding.spec;
    if spec.deletion_policy == DeletionPolicy::Delete {
        let installed = bound.iter().map(Kind::resource).filter(|name| follows_schema(spec, name));
        rules.extend(installed.map(|name| Rule::new(&["delete"], EXTENSIONS, CRDS).named([name])));
    }
    for kind in spec.manifests.iter().filter_map(|source| Some(source_kind(source.source_ref.as_ref()?.kind)))
    {
        rules.push(Rule::new(READ, &kind.group, kind.plural));
    }
    rules.extend(
        stores_revisions(spec)
            .then(|| Rule::new(&["create", "patch", "delete"], "", "secrets").within(namespace)),
    );
    // It releases the imports that the account could not reach. Secrets it may patch anyway.
    if !claims(spec, ClaimedResource::ConfigMaps, Direction::FromProvider).is_empty() {
        rules.push(Rule::new(&["patch"], "", "configmaps"));
    }
    rules
}

/// What the identity that a Binding acts as needs in the consumer. `namespaces` are the covered ones.
pub fn to_act(binding: &Binding, bound: &[Kind], namespaces: &BTreeSet<String>) -> Vec<Rule> {
    let (spec, mut rules) = (&binding.spec, Vec::new());
    for kind in bound {
        let verbs: Verbs = if spec.mirror(&kind.resource()).is_some() {
            &["get", "list", "create", "patch", "delete"]
        } else {
            &["get", "list", "patch"]
        };
        let objects = Rule::new(verbs, &kind.group, &kind.plural);
        let status = Rule::new(&["patch"], &kind.group, format!("{}/status", kind.plural));
        rules.extend([objects, status].into_iter().flat_map(|rule| rule.spread(kind.namespaced, namespaces)));
        if follows_schema(spec, &kind.resource()) {
            rules.push(Rule::new(&["create", "patch"], EXTENSIONS, CRDS).named([kind.resource()]));
        }
    }
    for resource in CLAIMABLE {
        let verbs: Verbs = if !claims(spec, resource, Direction::FromProvider).is_empty() {
            &["get", "list", "create", "patch", "delete"]
        } else if claims(spec, resource, Direction::ToProvider).is_empty() {
            continue;
        } else {
            &["get", "list"]
        };
        rules.extend(Rule::new(verbs, "", resource.to_string()).spread(true, namespaces));
    }
    let home = binding.metadata.namespace.as_deref().unwrap_or_default();
    for source in &spec.manifests {
        if let Some(reference) = &source.source_ref {
            let kind = source_kind(reference.kind);
            rules.push(Rule::new(&["get"], &kind.group, kind.plural).named([&reference.name]).within(home));
        }
        for (resource, reference) in [("configmaps", &source.config_map_ref), ("secrets", &source.secret_ref)]
        {
            let read = |name: &str| Rule::new(&["get"], "", resource).named([name]).within(home);
            rules.extend(reference.as_ref().map(|reference| read(&reference.name)));
        }
    }
    rules
}

fn follows_schema(spec: &BindingSpec, name: &str) -> bool {
    !spec.resources.iter().any(|resource| resource.name == name && resource.schema == SchemaPolicy::External)
}

fn claims(spec: &BindingSpec, resource: ClaimedResource, direction: Direction) -> Vec<&PermissionClaim> {
    let claims = spec.permission_claims.iter();
    claims.filter(|claim| claim.resource == resource && claim.direction == direction).collect()
}
