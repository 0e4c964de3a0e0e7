//! The flags that `export` and `bind` share, and the Secret and Binding that they describe.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use bindery_api::{
    BindingSpec, GROUP,
    binding::{
        BoundResource, DeletionPolicy, Direction, Heartbeat, KubeconfigSecretRef, Mirror, ObjectReference,
        SchemaPolicy,
    },
    markers::{CLUSTER_ID, fit_name, short_hash},
};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

use self::claim::Claim;
use super::{
    manifest,
    manifest::RBAC,
    rights::Rule,
    target::{namespace_name, object_name},
};
use crate::{
    cluster::{ListQuery, Session, discovery},
    object::{Crd, Kind, Object, Place},
    source,
};

mod claim;

#[derive(clap::Args)]
pub struct BindingFlags {
    /// The name of the Binding and of its Secret
    #[arg(value_parser = object_name)]
    pub name: String,
    /// A CRD of the provider, as plural.group; repeatable
    #[arg(short, long, value_name = "RESOURCE", value_delimiter = ',')]
    resource: Vec<String>,
    /// A CRD whose objects come down: the children of bound objects, or with RESOURCE:LABEL=VALUE those labelled; repeatable
    #[arg(long, value_name = "RESOURCE[:SELECTOR]", value_parser = mirror)]
    mirror: Vec<(String, Mirror)>,
    /// A field that names another bound object, as 'RESOURCE:{JSONPATH}=RESOURCE'; repeatable
    #[arg(long, value_name = "REFERENCE", value_parser = reference)]
    reference: Vec<(String, ObjectReference)>,
    /// Cover the consumer's namespaces with these labels, as LABEL=VALUE [default: the Binding's own]
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    pub namespace_selector: Option<LabelSelector>,
    /// The name of a cluster-scoped copy, with the word name in braces [default: the object's own]
    #[arg(long, value_name = "TEMPLATE", value_parser = name_template)]
    cluster_scoped_name: Option<String>,
    /// Bring none of the provider's Events down
    #[arg(long)]
    no_events: bool,
    /// Leave out the ClusterRoles that give the kinds to the built-in roles view, edit and admin
    #[arg(long)]
    no_roles: bool,
    /// Bring down secrets/NAME, secrets/LABEL=VALUE or 'secrets/{JSONPATH}SUFFIX', or configmaps. RESOURCE: in front limits a path; repeatable
    #[arg(long, value_name = "CLAIM", value_parser = Claim::parse)]
    from_provider: Vec<Claim>,
    /// Send up Secrets or ConfigMaps, written as for --from-provider; repeatable
    #[arg(long, value_name = "CLAIM", value_parser = Claim::parse)]
    to_provider: Vec<Claim>,
    /// Use the CRDs that the consumer already has, and do not read the provider's
    #[arg(long)]
    external_schema: bool,
    /// What becomes of copies at unbind, and of strays [default: Protect]
    #[arg(long, value_name = "POLICY", value_parser = deletion_policy())]
    deletion_policy: Option<DeletionPolicy>,
    /// Keep a Lease in this namespace of the provider, for the command consumers
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace_name)]
    heartbeat: Option<String>,
    /// A label for the Binding, such as that of its shard; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// Accept a kubeconfig that skips TLS verification. The controller needs the same flag
    #[arg(long)]
    pub allow_insecure_tls: bool,
}

pub fn deletion_policy() -> impl TypedValueParser<Value = DeletionPolicy> {
    PossibleValuesParser::new(["Protect", "Delete", "Orphan"]).try_map(|name| name.parse::<DeletionPolicy>())
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write a label as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn name_template(text: &str) -> Result<String, &'static str> {
    let is_name = object_name(&text.replace("{name}", "a").replace("{consumer}", "a")).is_ok();
    (is_name && text.contains("{name}")).then(|| text.to_owned()).ok_or("write it as in 'team-a-{name}'")
}

fn selector(text: &str) -> Result<LabelSelector, &'static str> {
    let labels =
        text.split(',').filter(|_| !text.is_empty()).map(label).collect::<Result<BTreeMap<_, _>, _>>()?;
    Ok(LabelSelector { match_labels: (!labels.is_empty()).then_some(labels), match_expressions: None })
}

fn mirror(text: &str) -> Result<(String, Mirror), &'static str> {
    Ok(match text.split_once(':') {
        Some((resource, labels)) => {
            (resource.to_owned(), Mirror { children: false, selector: Some(selector(labels)?) })
        }
        None => (text.to_owned(), Mirror { children: true, selector: None }),
    })
}

fn reference(text: &str) -> Result<(String, ObjectReference), &'static str> {
    let parts = text.split_once(":{").and_then(|(from, rest)| Some((from, rest.rsplit_once("}=")?)));
    let (from, (path, to)) = parts
        .ok_or("write it as in 'certificates.cert-manager.io:{.spec.issuerRef}=issuers.cert-manager.io'")?;
    Ok((from.to_owned(), ObjectReference { json_path: path.to_owned(), to: to.to_owned() }))
}

impl BindingFlags {
    fn resources(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.resource.iter().map(String::as_str).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Fails on flags that the controller would refuse.
    pub fn spec(&self) -> Result<BindingSpec> {
        let resources = self.resources();
        let schema = if self.external_schema { SchemaPolicy::External } else { SchemaPolicy::Follow };
        let down = self.from_provider.iter().map(|claim| claim.spec(Direction::FromProvider, &resources));
        let up = self.to_provider.iter().map(|claim| claim.spec(Direction::ToProvider, &resources));
        let mut spec = BindingSpec::default();
        spec.kubeconfig_secret_ref =
            Some(KubeconfigSecretRef { name: self.name.clone(), key: None, context: None });
        let entry = |name: &str| BoundResource { name: name.to_owned(), schema, ..BoundResource::default() };
        spec.resources = resources.iter().map(|name| entry(name)).collect();
        for (from, reference) in &self.reference {
            let resource = spec.resources.iter_mut().find(|it| it.name == *from);
            resource
                .with_context(|| format!("--reference names {from}; add --resource {from}"))?
                .references
                .push(reference.clone());
        }
        for (name, mirror) in &self.mirror {
            ensure!(
                spec.resources.iter().all(|it| it.name != *name),
                "{name} is named twice; give it one --resource or one --mirror"
            );
            spec.resources.push(BoundResource { mirror: Some(mirror.clone()), ..entry(name) });
        }
        spec.permission_claims = down.chain(up).collect();
        (spec.events, spec.namespace_selector) = (!self.no_events, self.namespace_selector.clone());
        if let Some(template) = &self.cluster_scoped_name {
            spec.mapping.cluster_scoped_name.clone_from(template);
        }
        spec.deletion_policy = self.deletion_policy.unwrap_or_default();
        spec.heartbeat = self.heartbeat.clone().map(|namespace| Heartbeat { namespace });
        source::validate(&spec).map_err(|problem| anyhow!(problem.message))?;
        Ok(spec)
    }

    /// The ClusterRoles for the people who use the kinds. Kubernetes adds their rules to the built-in roles. None may
    /// write a Binding, which would reach every kubeconfig of its namespace. Their names depend on the `origin`, so that
    /// deleting one team's bundle takes nothing from another.
    pub fn roles(&self, origin: &str, spec: &BindingSpec, kinds: &[Kind]) -> Vec<Value> {
        const READ: &[&str] = &["get", "list", "watch"];
        const WRITE: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];
        let role = |resource: &str, lowest: usize, rules: &[Rule]| {
            let holders = &["view", "edit", "admin"][lowest..];
            let labels: BTreeMap<_, _> =
                holders.iter().map(|it| (format!("{RBAC}/aggregate-to-{it}"), "true")).collect();
            let body = json!({ "metadata": { "labels": labels }, "rules": rules.iter().map(Rule::policy).collect::<Vec<_>>() });
            let name = fit_name(
                &format!("bindery:{}-{}:{resource}:{}", self.name, short_hash(origin, 8), holders[0]),
                253,
            );
            manifest::new(&format!("{RBAC}/v1"), "ClusterRole", &Place::global(name), body)
        };
        let mut roles = vec![role("bindings.bindery.dev", 0, &[Rule::new(READ, GROUP, "bindings")])];
        for kind in kinds {
            let rule = |verbs, part: &str| Rule::new(verbs, &kind.group, format!("{}{part}", kind.plural));
            roles.push(role(
                &kind.resource(),
                0,
                &[rule(READ, ""), rule(&["get"], "/status"), rule(&["get"], "/scale")],
            ));
            if spec.mirror(&kind.resource()).is_none() {
                roles.push(role(
                    &kind.resource(),
                    1,
                    &[rule(WRITE, ""), rule(&["update", "patch"], "/scale")],
                ));
            }
        }
        roles.retain(|_| !self.no_roles);
        roles
    }

    /// The Secret and the Binding, in the order to apply them. `namespace` may be empty.
    pub fn bundle(&self, namespace: &str, spec: &BindingSpec, config: &str, id: Option<&str>) -> Vec<Value> {
        let place = Place::new(namespace, &self.name);
        let mut secret = json!({ "data": { "kubeconfig": STANDARD.encode(config) } });
        if let Some(id) = id {
            secret["metadata"]["annotations"][CLUSTER_ID] = json!(id);
        }
        // A default that is spelt out would undo the user's edit of that field at the next apply.
        let (mut binding, defaults) = (json!({ "spec": spec }), json!(BindingSpec::default()));
        if let Some(fields) = binding["spec"].as_object_mut() {
            fields.retain(|key, value| defaults.get(key) != Some(&*value));
        }
        if let Some(policy) = self.deletion_policy {
            binding["spec"]["deletionPolicy"] = json!(policy);
        }
        for (key, value) in &self.label {
            binding["metadata"]["labels"][key.as_str()] = json!(value);
        }
        vec![
            manifest::new("v1", "Secret", &place, secret),
            manifest::new("bindery.dev/v1alpha1", "Binding", &place, binding),
        ]
    }

    /// The kinds of the resources. A name that the provider does not know is an error.
    pub async fn kinds(&self, provider: &Session) -> Result<Vec<Kind>> {
        let mut kinds = Vec::new();
        for name in self.resources().into_iter().chain(self.mirror.iter().map(|(name, _)| name.as_str())) {
            let Some(kind) = self.kind(provider, name).await? else {
                bail!("the provider has no CRD {name}; {}", suggestion(name, &offered(provider, name).await));
            };
            kinds.push(kind);
        }
        Ok(kinds)
    }

    async fn kind(&self, provider: &Session, name: &str) -> Result<Option<Kind>> {
        if !name.split_once('.').is_some_and(|(_, group)| crate::object::may_be_custom(group)) {
            return Ok(None);
        }
        let (mut served, mut looks) = (discovery::resource(provider, name).await?, 0..50);
        // A CRD that has just been created takes a moment to be served.
        while served.is_none()
            && provider
                .get_meta(&Kind::of::<Crd>(), &Place::global(name))
                .await
                .is_ok_and(|crd| crd.is_some())
        {
            ensure!(
                looks.next().is_some(),
                "the provider has the CRD {name}, but does not serve it; see its versions and conditions"
            );
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            served = discovery::resource(provider, name).await?;
        }
        if self.external_schema || served.is_none() {
            return Ok(served);
        }
        match provider.get_meta(&Kind::of::<Crd>(), &Place::global(name)).await {
            Ok(crd) => Ok(served.filter(|_| crd.is_some())),
            Err(error) if error.is_forbidden() => {
                bail!("{error}, or install the CRD yourself and pass --external-schema")
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// The provider's CRDs. Narrow credentials can still see those in the group of `name`.
async fn offered(provider: &Session, name: &str) -> Vec<String> {
    let query = ListQuery::of::<Crd>("").metadata();
    if let Ok(crds) = provider.list_all::<Object>(&query).await {
        return crds.into_iter().map(|crd| crd.metadata.name).collect();
    }
    let group = name.split_once('.').map_or("", |(_, group)| group);
    let served =
        discovery::all(provider, |other| other == group && crate::object::may_be_custom(group)).await;
    served.unwrap_or_default().0.iter().map(|served| served.kind.resource()).collect()
}

fn suggestion(name: &str, offered: &[String]) -> String {
    let offered: Vec<&str> = offered.iter().map(String::as_str).collect();
    let name = name.to_lowercase();
    let alike = similar::get_close_matches(name.as_str(), &offered, 1, 0.8).into_iter();
    let mut candidates = alike.chain(offered.iter().copied().filter(|other| other.starts_with(&name)));
    match candidates.next() {
        Some(other) => format!("did you mean {other}?"),
        None => "write it as <plural>.<group>, as `kubectl get crd` lists it".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::suggestion;

    #[test]
    fn a_misspelt_resource_gets_the_nearest_name() {
        let offered = ["buckets.storage.example.com".to_owned(), "databases.example.com".to_owned()];
        for (name, advice) in [
            ("database.example.com", "mean databases.example.com?"),
            ("Bucket", "mean buckets.storage.example.com?"),
            ("deployments.apps", "<plural>.<group>"),
        ] {
            assert!(suggestion(name, &offered).contains(advice), "{name}");
        }
    }
}
