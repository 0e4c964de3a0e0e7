use anyhow::{Result, bail};
use k8s_openapi::api::{apps::v1::Deployment, rbac::v1::ClusterRole};
use serde_json::{Value, json};

use super::{
    installation::{self, NAME},
    manifest, output, program,
    progress::Patience,
    target::Target,
};
use crate::{
    cluster::{Session, discovery::is_established},
    controller::DEFAULT_NAMESPACE,
    object::{Kind, Place},
};

const IMAGE: &str = "/spec/template/spec/containers/0/image";
const ARGUMENTS: &str = "/spec/template/spec/containers/0/args";
const RESOURCES: &str = "/spec/template/spec/containers/0/resources";
const REPLICAS: &str = "/spec/replicas";
const BOUND_ROLE: &str = "bindery-bound-resources";

#[derive(clap::Args)]
pub struct Args {
    /// The controller's image. None is published, so build one with hack/image
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// Print the objects, and touch no cluster
    #[arg(long)]
    export: bool,
    /// Also wait until the controller's pod is ready
    #[arg(long, conflicts_with = "export")]
    wait: bool,
    #[command(flatten)]
    patience: Patience,
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let namespace = target.controller_namespace();
    let mut objects = installation::objects(namespace)?;
    if args.export {
        set_image(&mut objects, args.image.as_deref());
        return output::print_documents(&objects);
    }

    let session = target.open().await?.session;
    refuse_second_install(&session, namespace).await?;
    let (kind, place) = (Kind::of::<Deployment>(), Place::new(namespace, NAME));
    let running = session.get::<Value>(&kind, &place).await?.unwrap_or_default();
    refuse_to_drop_flags(&running, &objects)?;
    refuse_to_widen_rights(&session, &running).await?;
    keep_size(&running, &mut objects);
    let present_image = running.pointer(IMAGE).and_then(Value::as_str);
    if let (None, Some(image)) = (&args.image, present_image) {
        output::note(format!("The controller keeps its image {image}; --image sets another."));
    }
    set_image(&mut objects, args.image.as_deref().or(present_image));
    for object in &objects {
        let (kind, place) = manifest::address(object);
        // Its labels would put the restricted Pod Security profile on other people's pods.
        if kind.is("", "Namespace") && session.get_meta(&kind, &place).await?.is_some() {
            continue;
        }
        manifest::apply(&session, object).await?;
    }

    let mut wait = args.patience.start();
    for crd in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
        let (_, crd) = manifest::address(crd);
        while !wait.read(|| session.read(&crd)).await?.as_ref().is_some_and(is_established) {
            wait.pause(&format!("waiting for the CRD {crd}")).await?;
        }
    }
    if args.wait {
        let state =
            format!("Deployment {place} has no ready pod; `kubectl describe pods -n {namespace}` says why");
        let read = || session.read::<Deployment>(&place);
        while !wait.read(read).await?.as_ref().is_some_and(installation::is_available) {
            wait.pause(&state).await?;
        }
    }
    drop(wait);
    let flag = (namespace != DEFAULT_NAMESPACE).then(|| format!(" --controller-namespace {namespace}"));
    let check = format!("{} check{}", program(), flag.unwrap_or_default());
    output::done(format!("installed in namespace {namespace}; `{check}` shows whether it runs"));
    Ok(())
}

fn set_image(objects: &mut [Value], image: Option<&str>) {
    for field in objects.iter_mut().filter_map(|object| object.pointer_mut(IMAGE)) {
        match image {
            Some(image) => *field = json!(image),
            None => output::warn(format!("the image {field} is not published; name your build with --image")),
        }
    }
}

/// An overlay's flags may be all that confines tenants, or keeps two shards apart.
fn refuse_to_drop_flags(running: &Value, objects: &[Value]) -> Result<()> {
    let arguments =
        |object: &Value| object.pointer(ARGUMENTS).and_then(Value::as_array).cloned().unwrap_or_default();
    let shipped: Vec<_> = objects.iter().flat_map(arguments).collect();
    if let Some(extra) = arguments(running).into_iter().find(|argument| !shipped.contains(argument)) {
        bail!("the controller runs with {extra}, which this would remove; update it as it was installed");
    }
    Ok(())
}

/// An overlay or the chart may have limited the API groups that can be bound. The chart may allow none.
async fn refuse_to_widen_rights(session: &Session, running: &Value) -> Result<()> {
    let role = session.read::<ClusterRole>(&Place::global(BOUND_ROLE)).await?;
    let narrowed = match role {
        Some(role) => {
            let rules = role.rules.into_iter().flatten();
            !rules.filter_map(|rule| rule.api_groups).flatten().any(|group| group == "*")
        }
        None => running.pointer("/metadata/annotations/meta.helm.sh~1release-name").is_some(),
    };
    if narrowed {
        bail!(
            "this would open the ClusterRole {BOUND_ROLE} to every API group; update it as it was installed"
        );
    }
    Ok(())
}

/// Somebody chose a standby, or more memory, for a reason. A controller that was scaled to zero starts again.
fn keep_size(running: &Value, objects: &mut [Value]) {
    for pointer in [REPLICAS, RESOURCES] {
        let Some(present) = running.pointer(pointer).filter(|present| **present != 0) else { continue };
        for field in objects.iter_mut().filter_map(|object| object.pointer_mut(pointer)) {
            field.clone_from(present);
        }
    }
}

/// The cluster-wide bindings have fixed names, so a second install would take the rights of the first.
async fn refuse_second_install(session: &Session, namespace: &str) -> Result<()> {
    let deployments = installation::deployments(session, "").await?;
    let mut namespaces = deployments.iter().filter_map(|deployment| deployment.metadata.namespace.as_deref());
    if let Some(other) = namespaces.find(|other| *other != namespace) {
        bail!("bindery is already installed in namespace {other}; pass -n {other} to update it");
    }
    Ok(())
}
