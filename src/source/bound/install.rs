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
    cluster::{Feed, Kind, Place, Problem, Version, discovery::is_established},
    engine::{Effect, Pass, PlannedWrite, Role},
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

/// Brings the consumer's CRD in line with the provider's, if this link defines it. `installed` is kept current.
pub async fn follow(
    pass: &Pass,
    scope: &Scope,
    resource: &BoundResource,
    offered: &Crd,
    installed: &mut Option<Crd>,
) -> Result<(), Problem> {
    let (kind, place) = (Kind::of::<Crd>(), Place::global(&resource.name));
    for _ in 0..LOOKS {
        match next_spec(pass, scope, resource, offered, installed.as_ref()).await? {
            None if installed.as_ref().is_some_and(is_established) => return Ok(()),
            None => tokio::time::sleep(BETWEEN_LOOKS).await,
            Some(spec) if pass.config.notebook.is_some() => {
                rehearse(pass, &place, installed.as_ref(), &spec);
                return Ok(());
            }
            Some(spec) => {
                let mut annotations = json!({ DEFINED_BY: pass.config.owner.binding() });
                if let Some(approval) = offered.annotations().get(API_APPROVED) {
                    annotations[API_APPROVED] = json!(approval);
                }
                let version = installed
                    .as_ref()
                    .and_then(ResourceExt::resource_version)
                    .unwrap_or_else(|| Version::ONLY_IF_ABSENT.into());
                let mut metadata =
                    json!({ "name": place.name, "resourceVersion": version, "annotations": annotations });
                if let Some(uid) = installed.as_ref().and_then(ResourceExt::uid) {
                    metadata["uid"] = json!(uid);
                }
                let crd = json!({ "apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "spec": spec });
                match pass.config.account.apply::<Crd>(&kind, &place, &crd).await {
                    Ok(crd) if is_established(&crd) => {
                        *installed = Some(crd);
                        return Ok(());
                    }
                    Err(error) if !error.is_conflict() => return Err(error.into()),
                    _ => tokio::time::sleep(BETWEEN_LOOKS / 4).await,
                }
            }
        }
        *installed = pass.config.home.get(&kind, &place).await?;
    }
    let message =
        "its CRD is not established; see its conditions, since another CRD may have one of its names";
    Err(Problem::new(Reason::SchemaMismatch, message))
}

/// The spec to write, if any.
async fn next_spec(
    pass: &Pass,
    scope: &Scope,
    resource: &BoundResource,
    offered: &Crd,
    installed: Option<&Crd>,
) -> Result<Option<Spec>, Problem> {
    let derive = || {
        let derived = schema::derive(offered, resource.version.as_deref(), installed);
        derived.map_err(|message| Problem::new(Reason::SchemaMismatch, message))
    };
    let Some(installed) = installed else { return derive().map(Some) };
    let Some(definer) = installed.annotations().get(DEFINED_BY) else {
        let message = "this cluster has a CRD of that name which bindery did not install; set schema: External to use it";
        return Err(Problem::new(Reason::ForeignCRD, message));
    };
    if installed.metadata.deletion_timestamp.is_some() {
        return Err(Problem::new(
            Reason::Progressing,
            "its CRD is being deleted, and will then be installed again",
        ));
    }
    let ours = *definer == pass.config.owner.binding();
    if !ours && scope.neighbours.follows(definer, &resource.name) || !is_first_to_offer(pass, &resource.name)
    {
        return Ok(None);
    }
    let spec = derive()?;
    if spec == installed.spec {
        return Ok((!ours).then_some(spec));
    }
    if resource.schema == SchemaPolicy::Follow {
        hold_back(pass, scope, &resource.name, installed, &spec).await?;
    }
    Ok(Some(spec))
}

fn is_first_to_offer(pass: &Pass, resource: &str) -> bool {
    let peers: Vec<_> = pass.link.peers().iter().map(|peer| peer.standing()).collect();
    let mut earlier = peers.iter().take_while(|peer| peer.id.as_ref() != Some(&pass.provider_id));
    // One that is about to answer may well offer it.
    !earlier
        .any(|peer| peer.role == Role::Active && peer.offers(resource).unwrap_or(peer.failure().is_none()))
}

/// A removed field loses its stored values for good. A default where a claim reads lets the provider choose
/// which Secrets cross.
async fn hold_back(
    pass: &Pass,
    scope: &Scope,
    resource: &str,
    installed: &Crd,
    spec: &Spec,
) -> Result<(), Problem> {
    let mut changes = schema::transition(&installed.spec, spec);
    let paths: Vec<_> =
        scope.neighbours.claim_paths(resource).iter().filter_map(|path| Path::parse(path).ok()).collect();
    changes.defaults = std::mem::take(&mut changes.newly_defaulted);
    changes.defaults.retain(|field| paths.iter().any(|path| path.may_read(field)));
    (changes.added, changes.altered) = Default::default();
    if changes.is_empty() {
        return Ok(());
    }
    let version =
        installed.spec.versions.iter().find(|version| version.served).map_or("", |version| &version.name);
    if let Ok((false, _)) = pass.config.home.peek(&Feed::new(&Kind::defined_by(installed, version), "")).await
    {
        return Ok(());
    }
    let message = format!(
        "the provider's change is held back while objects exist: {}; set schema: Force to take it",
        changes.describe()
    );
    Err(Problem::new(Reason::SchemaMismatch, message))
}

fn rehearse(pass: &Pass, place: &Place, installed: Option<&Crd>, spec: &Spec) {
    let Some(notebook) =
        pass.config.notebook.as_ref().filter(|_| installed.is_none_or(|crd| crd.spec != *spec))
    else {
        return;
    };
    let shown = |spec: &Spec| [("spec".to_owned(), json!(spec))].into_iter().collect();
    let effect = if installed.is_some() { Effect::Update } else { Effect::Create };
    notebook.note(PlannedWrite {
        provider: pass.link.standing().name.clone(),
        before: installed.map(|crd| shown(&crd.spec)),
        after: Some(shown(spec)),
        ..PlannedWrite::local(effect, Kind::of::<Crd>(), place.clone())
    });
}
