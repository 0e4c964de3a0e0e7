use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use bindery_api::markers::fit_name;
use k8s_openapi::{
    api::{
        authentication::v1::{TokenRequest, TokenRequestStatus},
        core::v1::{Namespace, ServiceAccount},
        rbac::v1::{Role, RoleBinding},
    },
    jiff::Timestamp,
};
use serde_json::{Value, json};

use super::{
    binding_flags::BindingFlags,
    manifest::{self, RBAC},
    output,
    portable::Portable,
    rights::{self, Rule},
    target::{Cluster, Target},
};
use crate::{
    cluster::{ListQuery, Session, cluster_id},
    object::{Kind, Place},
};

/// Label on all that one export made.
const EXPORT: &str = "bindery.dev/export";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: BindingFlags,
    /// How long the token is valid. The API server may shorten it
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = token_lifetime)]
    duration: Duration,
    /// The address at which the consumer reaches this cluster [default: the one in your kubeconfig]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// Do not let the consumer list the namespace's Events, which only the command trace reads
    #[arg(long)]
    no_events: bool,
}

fn token_lifetime(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let accepted = (600..=u64::from(u32::MAX)).contains(&duration.as_secs());
    accepted.then_some(duration).ok_or_else(|| "a token lasts between 10m and 136 years".to_owned())
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let (flags, cluster) = (&args.flags, target.open().await?);
    let Cluster { session, namespace } = &cluster;

    // All that can be wrong with the request is found before the first write.
    let mut kubeconfig = Portable::read(target.kubeconfig.as_deref(), target.context.as_deref())?;
    if let Some(server) = &args.server {
        kubeconfig.set_server(server);
    }
    kubeconfig.set_token("not-issued-yet");
    kubeconfig.render(flags.allow_insecure_tls)?;
    let id = cluster_id(session).await?;
    let kinds = flags.kinds(session).await?;

    // The bundle names no namespace of the consumer, and its rights are for this one.
    let mut spec = flags.spec();
    spec.mapping.namespace.clone_from(namespace);
    let mut rules = rights::on_provider(&spec, &kinds, &BTreeSet::from([namespace.clone()]), None);
    rules.push(rights::to_identify());
    rules.extend((!args.no_events).then(|| Rule::new(&["list"], "", "events").within(namespace)));

    let grant = Grant::new(&cluster.place(&flags.name), &rules);
    grant.apply(session).await?;
    let issued = request_token(session, &grant.account, args.duration).await?;
    kubeconfig.set_token(&issued.token);
    let (text, config) = kubeconfig.render(flags.allow_insecure_tls)?;
    try_token(config, &id).await?;
    output::print_documents(&flags.bundle("", &spec, &text, Some(&id)))?;

    kubeconfig.warn_if_local("--server sets another address");
    for kind in kinds.iter().filter(|kind| !kind.namespaced) {
        output::warn(format!(
            "{} is cluster-scoped: the token can change every object of it, and the Binding needs \
             serviceAccountName or the controller's namespace",
            kind.resource()
        ));
    }
    report_expiry(issued.expiration_timestamp.0, args.duration);
    output::note("The bundle holds that token. On the consumer: kubectl apply -n NAMESPACE -f FILE");
    output::note(format!(
        "To revoke: kubectl delete sa,role,rolebinding,clusterrole,clusterrolebinding -A -l {EXPORT}={}",
        grant.label
    ));
    Ok(())
}

/// A ServiceAccount, with a role wherever it has rules.
struct Grant {
    account: Place,
    label: String,
    objects: Vec<Value>,
}

impl Grant {
    fn new(export: &Place, rules: &[Rule]) -> Self {
        let account = Place::new(&export.namespace, fit_name(&format!("bindery-{}", export.name), 253));
        let label = fit_name(&format!("{}.{}", export.namespace, export.name), 63);
        let role = fit_name(&format!("bindery:{}:{}", export.namespace, export.name), 253);
        let metadata = json!({ "labels": { EXPORT: label } });

        let mut by_namespace = BTreeMap::<&str, Vec<Value>>::new();
        for rule in rules {
            by_namespace.entry(&rule.namespace).or_default().push(rule.policy());
        }
        let body = json!({ "metadata": metadata, "automountServiceAccountToken": false });
        let mut objects = vec![manifest::new("v1", "ServiceAccount", &account, body)];
        for (namespace, rules) in by_namespace {
            let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
            let (api_version, place) = (format!("{RBAC}/v1"), Place::new(namespace, &role));
            let binding = json!({
                "metadata": metadata,
                "roleRef": { "apiGroup": RBAC, "kind": kind, "name": role },
                "subjects": [{ "kind": "ServiceAccount", "namespace": account.namespace, "name": account.name }],
            });
            let role = json!({ "metadata": metadata, "rules": rules });
            objects.push(manifest::new(&api_version, kind, &place, role));
            objects.push(manifest::new(&api_version, &format!("{kind}Binding"), &place, binding));
        }
        Self { account, label, objects }
    }

    async fn apply(&self, session: &Session) -> Result<()> {
        manifest::ensure_replaceable(session, &self.objects).await?;
        let wanted: Vec<_> = self.objects.iter().map(manifest::address).collect();
        let namespaces: BTreeSet<_> =
            wanted.iter().map(|(_, place)| &place.namespace).filter(|name| !name.is_empty()).collect();
        for name in namespaces {
            let place = Place::global(name);
            if session.get_meta(&Kind::of::<Namespace>(), &place).await?.is_none() {
                manifest::apply(session, &manifest::new("v1", "Namespace", &place, json!({}))).await?;
            }
        }
        for object in &self.objects {
            manifest::apply(session, object).await?;
        }
        // An earlier run may have granted rights in a namespace where this one grants none.
        for kind in [Kind::of::<RoleBinding>(), Kind::of::<Role>()] {
            let query = ListQuery::new(&kind, "").labelled(format!("{EXPORT}={}", self.label));
            for unwanted in session.find(&query, |it| !wanted.contains(&(kind.clone(), it.place()))).await? {
                session.delete_own(&kind, &unwanted.place(), Some(&unwanted.version())).await?;
                output::done(format!("deleted {} {}", kind.name, unwanted.place()));
            }
        }
        Ok(())
    }
}

async fn request_token(session: &Session, account: &Place, lifetime: Duration) -> Result<TokenRequestStatus> {
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": { "expirationSeconds": lifetime.as_secs() },
    });
    let reply: TokenRequest =
        session.create(&Kind::of::<ServiceAccount>(), account, "/token", &request).await?;
    reply.status.context("the API server issued no token; check that it has a service-account signing key")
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

fn report_expiry(expiry: Timestamp, wanted: Duration) {
    // Allows for clocks that differ.
    const SLACK: Duration = Duration::from_mins(5);
    output::done(format!("the token expires at {expiry}; run this command again for a fresh one"));
    let granted = Duration::try_from(expiry.duration_since(Timestamp::now())).unwrap_or_default();
    if granted + SLACK < wanted {
        output::warn("that is sooner than --duration asks: the API server limits the lifetime of tokens");
    }
}
