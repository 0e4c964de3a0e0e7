use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use bindery_api::{
    BindingSpec,
    markers::{EXPORT, RENEW},
};
use k8s_openapi::{api::core::v1::ServiceAccount, jiff::Timestamp};

use super::{
    binding_flags::BindingFlags,
    grant::{self, Grant, Terms},
    output,
    portable::Portable,
    program,
    rights::{self, Rule},
    target::{Cluster, Target, namespace_name},
};
use crate::{
    cluster::{Session, cluster_id, request_token},
    object::Kind,
};

#[derive(clap::Args)]
#[command(mut_arg("resource", |arg| arg.required_unless_present_any(["mirror", "secret_only", "revoke"])))]
pub struct Args {
    #[command(flatten)]
    flags: BindingFlags,
    /// How long the token is valid, from 10m. The API server may shorten it, so the real expiry is printed
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = token_lifetime)]
    duration: Duration,
    /// Let the token request its successor, which the controller does at half its life [default: true]
    #[arg(long, value_name = "BOOL", require_equals = true, num_args = 0..=1, default_missing_value = "true")]
    renew: Option<bool>,
    /// The address at which the consumer reaches this cluster [default: the one in your kubeconfig]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// Where copies go, with the word namespace in braces. It needs --for-namespaces or --cluster-wide [default: the exported namespace]
    #[arg(long, value_name = "TEMPLATE", requires = "reach")]
    provider_namespace: Option<String>,
    /// Grant rights where these namespaces of the consumer map to, separated by commas
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',', group = "reach", requires = "provider_namespace", value_parser = namespace_name)]
    for_namespaces: Vec<String>,
    /// Grant rights in every namespace, claimed Secrets included, and the right to create namespaces
    #[arg(long, group = "reach", requires = "provider_namespace")]
    cluster_wide: bool,
    /// Print only the Secret. Without --resource, the account keeps the rights that it has
    #[arg(long)]
    secret_only: bool,
    /// Delete the account and its roles, which ends all its tokens. The copies stay
    #[arg(long, conflicts_with_all = ["resource", "mirror", "secret_only"])]
    revoke: bool,
}

fn token_lifetime(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let accepted = (600..=u64::from(u32::MAX)).contains(&duration.as_secs());
    accepted.then_some(duration).ok_or_else(|| "a token lasts between 10m and 136 years".to_owned())
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let (flags, cluster) = (&args.flags, target.open().await?);
    let (session, export) = (&cluster.session, cluster.place(&flags.name));
    if args.revoke {
        return grant::revoke(session, &export).await;
    }

    // All that can be wrong with the request is found before the first write.
    let mut spec = flags.spec()?;
    // The bundle names no namespace of the consumer, and its rights are for this one.
    spec.mapping.namespace.clone_from(args.provider_namespace.as_ref().unwrap_or(&export.namespace));
    ensure!(
        spec.namespace_selector.is_none() || spec.mapping.namespace.contains("{namespace}"),
        "with --namespace-selector, all those namespaces would share one here; give each its own, as with \
         --provider-namespace '{}-{{namespace}}' --for-namespaces dev,prod",
        export.name
    );
    let mut kubeconfig = Portable::read(target.kubeconfig.as_deref(), target.context.as_deref())?;
    if let Some(server) = &args.server {
        kubeconfig.set_server(server);
    }
    kubeconfig.set_token("not-issued-yet");
    kubeconfig.render(flags.allow_insecure_tls)?;
    let (id, kinds, account) =
        (cluster_id(session).await?, flags.kinds(session).await?, grant::account_of(&export));
    let mut terms = if kinds.is_empty() {
        ensure!(
            args.renew.is_none(),
            "--renew changes the account's rights; give the flags of the whole export with it"
        );
        let found = session
            .get_meta(&Kind::of::<ServiceAccount>(), &account)
            .await?
            .filter(|it| it.label(EXPORT).is_some());
        Terms::of(&found.with_context(|| {
            format!("there is no export {export}; check --namespace, or make one with --resource")
        })?)
    } else {
        args.grant(&cluster, &spec, &kinds).await?
    };

    let issued = request_token(session, &account, args.duration.as_secs().cast_signed()).await?;
    kubeconfig.set_token(&issued.token);
    let (text, config) = kubeconfig.render(flags.allow_insecure_tls)?;
    try_token(config, &id).await?;
    terms.expires = Some(issued.expiration_timestamp.0.to_string());
    terms.store(session, &account).await?;
    let mut bundle = flags.bundle("", &spec, &text, Some(&id));
    bundle.extend(flags.roles(&format!("{id}/{export}"), &spec, &kinds));
    bundle.truncate(if args.secret_only { 1 } else { usize::MAX });
    if let Some(secret) = bundle.first_mut() {
        secret["metadata"]["annotations"][RENEW] = terms.renews.to_string().into();
    }
    output::print_documents(&bundle)?;

    kubeconfig.warn_if_local("--server sets another address");
    let privilege = "the Binding needs serviceAccountName or the controller's namespace";
    for kind in kinds.iter().filter(|kind| !kind.namespaced) {
        let verb = if spec.mirror(&kind.resource()).is_some() { "read" } else { "change" };
        output::warn(format!(
            "{} is cluster-scoped: the token can {verb} every object of it, and {privilege}",
            kind.resource()
        ));
    }
    if spec.namespace_selector.is_some() {
        output::warn(format!("to cover other namespaces, {privilege}"));
    }
    report_expiry(issued.expiration_timestamp.0, args.duration, terms.renews);
    output::note("The bundle holds that token. On the consumer: kubectl apply -n NAMESPACE -f FILE");
    output::note(format!("To revoke: {} export {} -n {} --revoke", program(), export.name, export.namespace));
    Ok(())
}

impl Args {
    async fn grant(&self, cluster: &Cluster, spec: &BindingSpec, kinds: &[Kind]) -> Result<Terms> {
        let (export, renews) = (cluster.place(&self.flags.name), self.renew.unwrap_or(true));
        let mut namespaces = BTreeSet::new();
        for name in &self.for_namespaces {
            ensure!(
                !spec.mapping.namespace.contains("{consumer}"),
                "only the consumer knows {{consumer}}; write a name in its place"
            );
            let mapped = spec.mapping.map_namespace("", name);
            namespaces.insert(
                namespace_name(&mapped)
                    .map_err(|why| anyhow::anyhow!("--provider-namespace gives {mapped}, but {why}"))?,
            );
        }
        if namespaces.is_empty() {
            namespaces.insert(if self.cluster_wide { String::new() } else { export.namespace.clone() });
        }
        let mut rules = rights::on_provider(spec, kinds, &namespaces, None);
        rules.push(rights::to_identify());
        rules.extend(rights::to_read_events(spec, &namespaces));
        rules.extend(renews.then(|| rights::to_renew(&grant::account_of(&export))));
        rules.extend(self.cluster_wide.then(|| Rule::new(&["create"], "", "namespaces")));
        Grant::new(&export, &rules).apply(&cluster.session).await?;
        let resources = spec.bound().map(|resource| resource.name.clone()).collect();
        Ok(Terms { resources, namespaces, expires: None, renews })
    }
}

/// A gateway before the API server, such as Rancher's, may accept only its own tokens.
async fn try_token(config: kube::Config, id: &str) -> Result<()> {
    let server = config.cluster_url.to_string();
    let (session, mut retries) = (Session::fresh(config)?.with_timeout(Duration::from_secs(5)), 0..10);
    loop {
        match cluster_id(&session).await {
            Ok(found) if found == id => return Ok(()),
            Ok(found) => bail!("{server} is cluster {found}, and not this one; correct --server"),
            Err(error) if !matches!(error.code(), Some(401 | 403)) => {
                output::warn(format!("the token could not be tried at {server}: {error}"));
                return Ok(());
            }
            // A new account and its roles take a moment to reach every API server.
            Err(_) if retries.next().is_some() => tokio::time::sleep(Duration::from_millis(300)).await,
            Err(error) => bail!(
                "{server} refuses the new token ({error}); if that is a proxy which takes no ServiceAccount tokens, \
                 name the API server itself with --server"
            ),
        }
    }
}

fn report_expiry(expiry: Timestamp, wanted: Duration, renews: bool) {
    // Allows for clocks that differ.
    const SLACK: Duration = Duration::from_mins(5);
    let renewal =
        if renews { "the controller renews it before then" } else { "--secret-only prints a fresh one" };
    output::done(format!("the token expires at {expiry}; {renewal}"));
    let granted = Duration::try_from(expiry.duration_since(Timestamp::now())).unwrap_or_default();
    if granted + SLACK < wanted {
        output::warn("that is sooner than --duration asks: the API server limits the lifetime of tokens");
    }
}
