//! Installing a provider's CRD in the consumer, and following it.

use std::time::Duration;

use bindery_api::{
    Reason,
    binding::{BoundResource, SchemaPolicy},
    markers::DEFINED_BY,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec as Spec;
use kube::ResourceExt;
use serde_json::json;

use super::{Crd, schema};
use crate::{
    cluster::{ListQuery, Reply, discovery::is_established},
    link::{Effect, Pass, Request, Role, Write, Written},
    object::{Kind, Place, Problem, Result, Version, problem},
    source::{Scope, claims::jsonpath::Path},
};

/// A CRD in a `k8s.io` group is refused without this annotation.
const API_APPROVED: &str = "api-approved.kubernetes.io";
/// An API server establishes a CRD at once, or after 5 s if it has peers.
const LOOKS: usize = 70;
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub fn is_ours(crd: &Crd) -> bool {
    crd.annotations().contains_key(DEFINED_BY)
}

pub struct Installer<'a> {
    pub pass: &'a Pass,
    pub scope: &'a Scope,
    pub resource: &'a BoundResource,
    pub offered: &'a Crd,
}

impl Installer<'_> {
    /// Brings the consumer's CRD in line with the provider's, if this link defines it. `installed` is kept current.
    pub async fn follow(&self, installed: &mut Option<Crd>) -> Result<()> {
        let Self { pass, resource, offered, .. } = *self;
        let (kind, place) = (Kind::of::<Crd>(), Place::global(&resource.name));
        for _ in 0..LOOKS {
            let mut written = false;
            match self.next_spec(installed.as_ref()).await? {
                None if installed.as_ref().is_some_and(is_established) => return Ok(()),
                None => tokio::time::sleep(BETWEEN_LOOKS).await,
                Some(spec) => {
                    let mut annotations = json!({ DEFINED_BY: pass.config.owner.binding() });
                    if let Some(approval) = offered.annotations().get(API_APPROVED) {
                        annotations[API_APPROVED] = json!(approval);
                    }
                    let version = installed.as_ref().and_then(ResourceExt::resource_version);
                    let version = version.as_deref().unwrap_or(Version::ONLY_IF_ABSENT);
                    let mut metadata =
                        json!({ "name": place.name, "resourceVersion": version, "annotations": annotations });
                    if let Some(uid) = installed.as_ref().and_then(ResourceExt::uid) {
                        metadata["uid"] = json!(uid);
                    }
                    let crd = json!({ "apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "spec": spec });
                    let (effect, provider) = (
                        if installed.is_some() { Effect::Update } else { Effect::Create },
                        pass.link.provider(),
                    );
                    let write = Write::local(&pass.config.account, &kind, &place, Request::Apply(&crd));
                    let write = Write { provider: &provider.name, effect: Some(effect), ..write };
                    let reply = pass.config.writer.write(write).await?;
                    if pass.config.writer.is_dry_run() {
                        return Ok(());
                    }
                    written = matches!(reply, Written::Done(_));
                    tokio::time::sleep(BETWEEN_LOOKS / 4).await;
                }
            }
            *installed = pass.config.home.get(&kind, &place).await?;
            // The server may store the spec in another form than it was sent in.
            if written && installed.as_ref().is_some_and(is_established) {
                return Ok(());
            }
        }
        let message =
            "its CRD is not established; see its conditions, since another CRD may have one of its names";
        Err(Problem::new(Reason::SchemaMismatch, message))
    }

    /// The spec to write, if any.
    async fn next_spec(&self, installed: Option<&Crd>) -> Result<Option<Spec>> {
        let Self { pass, scope, resource, offered } = *self;
        let derive = || {
            let derived = schema::derive(offered, resource.version.as_deref(), installed);
            derived.map_err(|message| Problem::new(Reason::SchemaMismatch, message))
        };
        let Some(installed) = installed else { return Ok(Some(self.as_stored(derive()?, false).await)) };
        let Some(definer) = installed.annotations().get(DEFINED_BY) else {
            let message = "this cluster has a CRD of that name which bindery did not install; set schema: External to use it";
            return Err(Problem::new(Reason::ForeignCRD, message));
        };
        if installed.metadata.deletion_timestamp.is_some() {
            return Err(problem!(Progressing, "its CRD is being deleted, and will then be installed again"));
        }
        let ours = *definer == pass.config.owner.binding();
        let is_anothers = !ours && scope.neighbours.follows(definer, &resource.name);
        if is_anothers || !is_first_to_offer(pass, &resource.name) {
            return Ok(None);
        }
        let mut spec = derive()?;
        if spec != installed.spec {
            spec = self.as_stored(spec, true).await;
        }
        if spec == installed.spec {
            return Ok((!ours).then_some(spec));
        }
        if resource.schema == SchemaPolicy::Follow {
            self.hold_back(installed, &spec).await?;
        }
        Ok(Some(spec))
    }

    /// The spec without the fields that the consumer's version of Kubernetes lacks, and that an apply would be refused
    /// for. If a dry run cannot tell, the apply says what is wrong.
    async fn as_stored(&self, spec: Spec, exists: bool) -> Spec {
        let (home, kind, name) = (&self.pass.config.home, Kind::of::<Crd>(), &self.resource.name);
        let reply: Reply<Crd> = if exists {
            let patch = json!([{ "op": "replace", "path": "/spec", "value": spec }]);
            home.dry_run_patch(&kind, &Place::global(name), &patch).await
        } else {
            let approval = self.offered.annotations().get(API_APPROVED);
            let metadata = json!({ "name": name, "annotations": { API_APPROVED: approval.cloned().unwrap_or_default() } });
            let crd = json!({ "apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "spec": spec });
            home.create(&kind, &Place::default(), "?dryRun=All&fieldValidation=Ignore", &crd).await
        };
        reply.map_or(spec, |crd| crd.spec)
    }

    /// A removed field loses its stored values for good. A default where a claim reads lets the provider choose
    /// which Secrets cross.
    async fn hold_back(&self, installed: &Crd, spec: &Spec) -> Result<()> {
        let mut changes = schema::transition(&installed.spec, spec);
        let paths: Vec<_> = self
            .scope
            .neighbours
            .claim_paths(&self.resource.name)
            .iter()
            .filter_map(|path| Path::parse(path).ok())
            .collect();
        changes.defaults = std::mem::take(&mut changes.newly_defaulted);
        changes.defaults.retain(|field| paths.iter().any(|path| path.may_read(field)));
        (changes.added, changes.altered) = Default::default();
        if changes.is_empty() {
            return Ok(());
        }
        let version =
            installed.spec.versions.iter().find(|version| version.served).map_or("", |version| &version.name);
        let objects = ListQuery::new(&Kind::defined_by(installed, version), "");
        if let Ok((false, _)) = self.pass.config.home.peek(&objects).await {
            return Ok(());
        }
        let message = format!(
            "the provider's change is held back while objects exist: {}; set schema: Force to take it",
            changes.describe()
        );
        Err(Problem::new(Reason::SchemaMismatch, message))
    }
}

fn is_first_to_offer(pass: &Pass, resource: &str) -> bool {
    let peers = pass.config.group.providers();
    let mut earlier = peers.iter().take_while(|peer| peer.id.as_ref() != Some(&pass.provider_id));
    // One that is about to answer may well offer it.
    !earlier
        .any(|peer| peer.role == Role::Active && peer.offers(resource).unwrap_or(peer.failure().is_none()))
}
