//! Removing bindery without a word to any provider, so that no copy can be lost.
//!
//! A controller that sees a Binding deleted unbinds it, and deletes copies. So the order is: stop the
//! controller, disarm the Bindings, strip the marks, delete the rest. A run that is cut short can be
//! repeated: the Bindings, which know what was bound, go only after the objects are free.

use anyhow::{Result, bail};
use bindery_api::{Binding, FleetMembership, FleetSync, binding::DeletionPolicy};
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration,
    apps::v1::Deployment,
    coordination::v1::Lease,
    core::v1::{Pod, Secret},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{confirm::Consent, installation, manifest, output, progress::Patience, target::Target};
use crate::{
    binding::place_of,
    cluster::{Error, ListQuery, Session, home_session},
    controller::{WEBHOOK_CONFIGURATION, WEBHOOK_SERVICE, holder, is_live},
    object::{Kind, Object, Place},
};

mod marks;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    patience: Patience,
}

type Victim = (Kind, Place);

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let (session, namespace) = (target.open().await?.session, target.controller_namespace());
    let deployments = find_deployments(&session, namespace).await?;
    let shipped = find_shipped(&session, namespace).await?;
    let resources = find_resources(&session).await?;

    let victims = deployments.iter().chain(&resources).chain(&shipped);
    let rows: Vec<_> =
        victims.map(|(kind, place)| ["delete".to_owned(), kind.name.clone(), place.to_string()]).collect();
    if !rows.is_empty() {
        output::print(&output::table(["ACTION", "KIND", "OBJECT"], rows)?)?;
    }
    output::print(&format!(
        "Bound objects and kubeconfig Secrets lose bindery's finalizers. A fleet's Secrets go with it.\n\
         Every copy stays, and so do bound objects, their CRDs and the namespace {namespace}.\n"
    ))?;
    if !args.consent.given("Uninstall bindery?")? {
        return Ok(());
    }

    delete_all(&session, &deployments).await?;
    wait_until_stopped(&session, namespace, args.patience).await?;
    let bindings = disarm(&session).await?;
    let mut marked = marks::bound_kinds(&session, &bindings).await?;
    marks::clear_statuses(&session, &marked).await?;
    marked.push(Kind::of::<Secret>());
    let mut freed = marks::strip(&session, &marked, marks::all).await?;

    delete_all(&session, &find_resources(&session).await?).await?;
    marks::strip(&session, &own_kinds(), marks::all).await?;
    // A controller that runs without a Deployment or a Lease may have had a write under way.
    freed += marks::strip(&session, &marked, marks::all).await?;
    output::done(format!("took bindery's marks off {}", output::count(freed, "object", "objects")));

    let leases = installation::leases(&session, namespace).await?;
    let victim =
        |lease: Lease| (Kind::of::<Lease>(), Place::new(namespace, lease.metadata.name.unwrap_or_default()));
    delete_all(&session, &leases.into_iter().map(victim).collect::<Vec<_>>()).await?;
    delete_all(&session, &shipped).await?;
    wait_until_gone(&session, &shipped, args.patience).await?;
    output::done("bindery is uninstalled");
    Ok(())
}

/// The chart's hook, once Helm has deleted the Deployment. It deletes nothing, so a later install goes on from here.
pub async fn after_helm(patience: Patience, target: &Target) -> Result<()> {
    let session = home_session(target.pod_config().await?)?;
    wait_until_stopped(&session, target.controller_namespace(), patience).await?;
    let bindings = list_if_served(&session, &Kind::of::<Binding>()).await?;
    let mut kinds = marks::bound_kinds(&session, &bindings).await?;
    kinds.extend([Kind::of::<Secret>()].into_iter().chain(own_kinds()));
    let mut freed = 0;
    for kind in kinds {
        match marks::strip(&session, &[kind], marks::finalizers).await {
            // A Binding may name a group that `rbac.boundGroups` lacks. That must not keep the other kinds stuck.
            Err(error) if error.downcast_ref().is_some_and(Error::is_forbidden) => {
                output::warn(error.to_string());
            }
            count => freed += count?,
        }
    }
    output::done(format!("took bindery's finalizers off {}", output::count(freed, "object", "objects")));
    Ok(())
}

fn own_kinds() -> [Kind; 3] {
    [Kind::of::<Binding>(), Kind::of::<FleetSync>(), Kind::of::<FleetMembership>()]
}

/// Every object of a kind, and none if the kind is not served.
async fn list_if_served<T: DeserializeOwned>(session: &Session, kind: &Kind) -> Result<Vec<T>> {
    match session.list_all(&ListQuery::new(kind, "")).await {
        Err(error) if error.code() == Some(404) => Ok(Vec::new()),
        listed => Ok(listed?),
    }
}

async fn find_deployments(session: &Session, namespace: &str) -> Result<Vec<Victim>> {
    let mut victims = Vec::new();
    for Deployment { metadata, .. } in installation::deployments(session, "").await? {
        let place = Place::new(metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
        if place.namespace != namespace {
            bail!(
                "the controller {place} is in another namespace; pass -n {}, or delete that Deployment",
                place.namespace
            );
        }
        victims.push((Kind::of::<Deployment>(), place));
    }
    Ok(victims)
}

/// The rest of the install, but for the namespace: people's objects and imported copies may live there.
async fn find_shipped(session: &Session, namespace: &str) -> Result<Vec<Victim>> {
    let mut victims = Vec::new();
    let webhook = [
        (Kind::of::<ValidatingWebhookConfiguration>(), Place::global(WEBHOOK_CONFIGURATION)),
        (Kind::of::<Secret>(), Place::new(namespace, WEBHOOK_SERVICE)),
    ];
    for (kind, place) in
        webhook.into_iter().chain(installation::objects(namespace)?.iter().rev().map(manifest::address))
    {
        if !matches!(kind.name.as_str(), "Namespace" | "Deployment")
            && session.get_meta(&kind, &place).await?.is_some()
        {
            victims.push((kind, place));
        }
    }
    Ok(victims)
}

async fn find_resources(session: &Session) -> Result<Vec<Victim>> {
    let mut victims = Vec::new();
    for kind in own_kinds() {
        let objects: Vec<Object> = list_if_served(session, &kind).await?;
        victims.extend(objects.iter().map(|object| (kind.clone(), object.metadata.place())));
    }
    Ok(victims)
}

async fn delete_all(session: &Session, victims: &[Victim]) -> Result<()> {
    for (kind, place) in victims {
        if session.delete_own(kind, place, None).await? {
            output::done(format!("deleted {} {place}", kind.name));
        }
    }
    Ok(())
}

async fn wait_until_stopped(session: &Session, namespace: &str, patience: Patience) -> Result<()> {
    let query = ListQuery::of::<Pod>(namespace).labelled(installation::SELECTOR);
    let mut wait = patience.start();
    loop {
        let pods: Vec<Value> = wait.read(|| session.list_all(&query)).await?;
        let leases = wait.read(|| installation::leases(session, namespace)).await?;
        let running = |pod: &&Value| !matches!(manifest::text(pod, "/status/phase"), "Succeeded" | "Failed");
        let state = if let Some(pod) = pods.iter().find(running) {
            format!("the controller's pod {} has not ended", manifest::text(pod, "/metadata/name"))
        } else if let Some(holder) = leases.iter().filter(|held| is_live(held)).find_map(holder) {
            format!("the controller {holder} still holds its Lease; stop it if it runs outside the cluster")
        } else {
            return Ok(());
        };
        wait.pause(&state).await?;
    }
}

/// Leaves a controller that could not be found nothing to do at an unbind but to let go.
async fn disarm(session: &Session) -> Result<Vec<Binding>> {
    let kind = Kind::of::<Binding>();
    let bindings: Vec<Binding> = list_if_served(session, &kind).await?;
    let patch = json!({ "spec": { "suspend": true, "deletionPolicy": DeletionPolicy::Orphan } });
    for place in bindings.iter().map(place_of) {
        match session.patch::<Object>(&kind, &place, "", &patch).await {
            Err(error) if !error.says_absent(&place.name) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(bindings)
}

async fn wait_until_gone(session: &Session, victims: &[Victim], patience: Patience) -> Result<()> {
    let mut wait = patience.start();
    for (kind, place) in victims {
        while wait.read(|| session.get_meta(kind, place)).await?.is_some() {
            // A GitOps tool may have brought an object back, and a controller given it a finalizer.
            marks::strip(session, &own_kinds(), marks::all).await?;
            wait.pause(&format!("waiting for {} {place} to go", kind.name)).await?;
        }
    }
    Ok(())
}
