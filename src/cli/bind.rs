use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bindery_api::{Binding, BindingSpec};

use super::{
    binding_flags::BindingFlags,
    manifest::{self},
    output,
    portable::Portable,
    readiness::{GiveUp, Readiness, sweep_request},
    target::{Target, not_installed, object_name},
};
use crate::{
    cluster::{Session, cluster_id},
    object::Kind,
};

#[derive(clap::Args)]
#[command(mut_arg("resource", |arg| arg.required_unless_present("mirror")))]
pub struct Args {
    #[command(flatten)]
    flags: BindingFlags,
    /// The provider's kubeconfig [default: your own, with --provider-context]
    #[arg(long, value_name = "FILE", required_unless_present = "provider_context")]
    provider_kubeconfig: Option<PathBuf>,
    /// The provider's context in it [default: the current one]
    #[arg(long, value_name = "NAME")]
    provider_context: Option<String>,
    /// Where copies go; it may hold the words namespace and consumer in braces [default: the same namespace]
    #[arg(long, value_name = "TEMPLATE")]
    provider_namespace: Option<String>,
    /// The UID of the provider's kube-system namespace, for credentials that cannot read it
    #[arg(long, value_name = "ID")]
    cluster_id: Option<String>,
    /// The ServiceAccount that the Binding acts as in this cluster
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    service_account: Option<String>,
    /// Print the objects, and apply nothing
    #[arg(long)]
    export: bool,
    #[command(flatten)]
    readiness: Readiness,
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let (flags, spec) = (&args.flags, args.spec()?);
    let path = args.provider_kubeconfig.as_deref().or(target.kubeconfig.as_deref());
    let kubeconfig = Portable::read(path, args.provider_context.as_deref())?;
    let (text, config) = kubeconfig.render(flags.allow_insecure_tls)?;
    let provider = Session::fresh(config)?;
    let provider_id = identify(&provider, args.cluster_id.as_deref()).await?;
    let kinds = flags.kinds(&provider).await?;
    kubeconfig.warn_if_local("put another address in the provider's kubeconfig");

    let bundle = |namespace: &str| flags.bundle(namespace, &spec, &text, args.cluster_id.as_deref());
    if args.export {
        let namespace = match &target.namespace {
            Some(namespace) => namespace.clone(),
            None => {
                target.config().await.context("no namespace is known; pass --namespace")?.default_namespace
            }
        };
        let mut objects = bundle(&namespace);
        objects.extend(flags.roles(&namespace, &spec, &kinds));
        return output::print_documents(&objects);
    }

    let cluster = target.open().await?;
    let existing = cluster.session.get_meta(&Kind::of::<Binding>(), &cluster.place(&flags.name)).await;
    let existed = existing.map_err(not_installed)?.is_some();
    ensure!(
        !cluster_id(&cluster.session).await.is_ok_and(|id| id == provider_id),
        "the provider is this very cluster; check --context and --provider-context"
    );
    let objects = bundle(&cluster.namespace);
    manifest::ensure_replaceable(&cluster.session, &objects).await?;
    for object in &objects {
        manifest::apply(&cluster.session, object).await?;
    }
    for role in flags.roles(&cluster.namespace, &spec, &kinds) {
        if let Err(error) = manifest::apply(&cluster.session, &role).await {
            output::warn(format!(
                "namespace admins may not be able to use the kinds: {error}; --export prints the roles"
            ));
            break;
        }
    }
    if existed {
        // The status may be about the credentials that were just replaced.
        cluster.patch_binding(&flags.name, &sweep_request()).await?;
    }
    args.readiness.wait(&cluster, &flags.name, GiveUp::WhenStalled).await
}

impl Args {
    fn spec(&self) -> Result<BindingSpec> {
        let mut spec = self.flags.spec()?;
        spec.service_account_name.clone_from(&self.service_account);
        if let Some(template) = &self.provider_namespace {
            spec.mapping.namespace.clone_from(template);
        }
        Ok(spec)
    }
}

async fn identify(provider: &Session, declared: Option<&str>) -> Result<String> {
    match (cluster_id(provider).await, declared) {
        (Ok(id), _) => {
            ensure!(declared.unwrap_or(&id) == id, "the provider's ID is {id}; correct --cluster-id");
            Ok(id)
        }
        (Err(error), Some(declared)) if error.is_forbidden() => Ok(declared.to_owned()),
        (Err(error), None) if error.is_forbidden() => bail!("on the provider: {error}, or pass --cluster-id"),
        (Err(error), _) => Err(error).context("on the provider"),
    }
}
