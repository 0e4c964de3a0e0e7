//! The controller process: its flags, its election, and the loops that it runs while it leads.

mod admin;
mod leader;
mod webhook;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context as _, bail};
use bindery_api::Binding;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use tokio_util::task::AbortOnDropHandle;

use self::{admin::Admin, leader::Election, webhook::Webhook};
pub use self::{
    leader::{holder, is_lease_name, is_live, renewed},
    webhook::{CONFIGURATION as WEBHOOK_CONFIGURATION, SERVICE as WEBHOOK_SERVICE},
};
use crate::{
    backoff::Backoff,
    binding::{self, Context, Reviewer},
    cluster::{ListQuery, Session, Triggers, cluster_id, is_label_value, kubeconfig::Allowances},
    fleet,
    link::Live,
    source::manifests::DEFAULT_HOSTS,
    telemetry,
};

pub const DEFAULT_NAMESPACE: &str = "bindery-system";

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Where to serve /healthz, /readyz and /metrics, without TLS or authentication. 0.0.0.0 and [::] mean both
    /// IP families
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Where to serve the admission webhook [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    webhook_listen: Option<SocketAddr>,
    /// The https URL at which the API server reaches it; port 0 is the one listened on [default: the Service bindery-webhook]
    #[arg(long, value_name = "URL", requires = "webhook_listen", value_parser = webhook_url)]
    webhook_url: Option<url::Url>,
    /// How long one watch of a provider lasts, from 1s to 1h. A longer one saves requests and delays no change,
    /// but a silent outage is noticed later
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = poll_window)]
    poll_window: Duration,
    /// Act as the consumer with this ID, after a restore into a new cluster
    #[arg(long, value_name = "ID", value_parser = consumer_id)]
    consumer_id: Option<String>,
    /// The ServiceAccount that Bindings without serviceAccountName act as
    #[arg(long, value_name = "NAME")]
    default_service_account: Option<String>,
    /// The only servers and proxies that kubeconfigs may name: host, host:port or *.suffix, separated by commas
    #[arg(long, value_name = "SERVERS", value_delimiter = ',')]
    allowed_servers: Vec<String>,
    /// The only hosts that the artifacts of Flux sources may come from: host, host:port or *.suffix, separated by commas
    #[arg(long, value_name = "HOSTS", value_delimiter = ',', default_values = DEFAULT_HOSTS)]
    artifact_hosts: Vec<String>,
    /// Commands that kubeconfigs in the controller's namespace may run for credentials, separated by commas
    #[arg(long, value_name = "COMMANDS", value_delimiter = ',')]
    allow_exec: Vec<String>,
    /// Accept kubeconfigs with insecure-skip-tls-verify
    #[arg(long)]
    allow_insecure_tls: bool,
    /// Work only while holding a Lease, so that several replicas can run
    #[arg(long)]
    leader_elect: bool,
    /// Serve only the Bindings and FleetSyncs that this label selector matches
    #[arg(long, value_name = "SELECTOR")]
    shard_selector: Option<String>,
    /// Send every request for Google, tokens and metadata included, to this base URL
    #[arg(long, value_name = "URL")]
    gcp_endpoint: Option<url::Url>,
    /// Let FleetSyncs in the controller's namespace use its own Google identity
    #[arg(long)]
    gcp_workload_identity: bool,
}

impl Options {
    fn allowances(&self) -> Allowances {
        let (exec, servers) = (self.allow_exec.clone(), self.allowed_servers.clone());
        Allowances { insecure_tls: self.allow_insecure_tls, exec, servers }
    }
}

fn webhook_url(text: &str) -> Result<url::Url, &'static str> {
    let is_plain = |url: &url::Url| {
        url.scheme() == "https" && url.username().is_empty() && url.query().or(url.fragment()).is_none()
    };
    text.parse()
        .ok()
        .filter(is_plain)
        .ok_or("write it as https://HOST:PORT, without a user, query or fragment")
}

fn poll_window(text: &str) -> Result<Duration, String> {
    let window = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let sensible = (Duration::from_secs(1)..=Duration::from_hours(1)).contains(&window);
    sensible.then_some(window).ok_or_else(|| "use a duration from 1s to 1h".into())
}

fn consumer_id(text: &str) -> Result<String, String> {
    let advice = "use the ID that the reason ConsumerChanged names";
    if is_label_value(text) { Ok(text.to_owned()) } else { Err(advice.into()) }
}

/// Runs until SIGTERM or SIGINT, or until it loses the election.
pub async fn run(home: Session, namespace: String, options: Options) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let admin = Admin::listen(options.listen)
        .await
        .with_context(|| format!("cannot listen on {}; choose another --listen", options.listen))?;
    let shard = options.shard_selector.clone().unwrap_or_default();
    let election = options.leader_elect.then(|| Election::new(&home, &namespace, &shard));
    let reviewer = Reviewer {
        home: home.unqueued(),
        namespace: namespace.clone(),
        allowances: options.allowances(),
        bindings: watch::Sender::default(),
    };
    let _webhook = match options.webhook_listen {
        Some(address) => Some(AbortOnDropHandle::new(tokio::spawn(
            Webhook::start(reviewer, address, options.webhook_url.clone()).await?,
        ))),
        None => None,
    };
    let serve = async {
        let own_id = reach(&home, &shard).await?;
        admin.set_ready();
        let work = async {
            loop {
                lead(&home, &namespace, &options, own_id.clone()).await;
                tracing::warn!("this cluster's resourceVersions have gone back, so everything is read again");
            }
        };
        let Some(election) = &election else { return work.await };
        election.win().await;
        tokio::select! {
            ended = work => ended,
            () = election.keep() => bail!("could not renew the Lease, and has stopped all work"),
        }
    };
    tokio::select! {
        ended = serve => return ended,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    if let Some(election) = election {
        election.resign().await;
    }
    Ok(())
}

/// Waits until the cluster answers and has our CRDs. Returns its ID.
async fn reach(home: &Session, shard: &str) -> anyhow::Result<String> {
    let mut backoff = Backoff::default();
    loop {
        let listed = home.peek(&ListQuery::of::<Binding>("").labelled(shard)).await;
        match listed.and(cluster_id(home).await) {
            Ok(id) => return Ok(id),
            Err(error) if error.code() == Some(400) => {
                bail!("--shard-selector is not a label selector: {error}")
            }
            Err(error) if error.code() == Some(404) => {
                tracing::warn!("waiting for the CRDs; apply config/crd, or run bindery install");
            }
            Err(error) => tracing::warn!("waiting for the cluster: {error}"),
        }
        tokio::time::sleep(backoff.next(Duration::from_secs(10))).await;
    }
}

/// All of the work, until the cluster turns out to have been restored. Dropping this stops every write.
async fn lead(home: &Session, namespace: &str, options: &Options, own_id: String) {
    telemetry::note_leading();
    let shard = options.shard_selector.clone().unwrap_or_default();
    let context = Arc::new(Context {
        home: home.clone(),
        namespace: namespace.to_owned(),
        shard: shard.clone(),
        consumer: options.consumer_id.clone().unwrap_or_else(|| own_id.clone()),
        own_id,
        allowances: options.allowances(),
        artifact_hosts: options.artifact_hosts.clone(),
        default_account: options.default_service_account.clone(),
        poll_window: options.poll_window,
        registry: Arc::default(),
        writer: Arc::new(Live),
        dialer: None,
    });
    tracing::info!("working as consumer {}", context.consumer);
    let triggers = Triggers::new(home.clone());
    let fleets = fleet::Settings {
        namespace: namespace.to_owned(),
        shard: shard.clone(),
        gcp_endpoint: options.gcp_endpoint.clone(),
        workload_identity: options.gcp_workload_identity,
        allowances: context.allowances.clone(),
    };
    tokio::select! {
        () = binding::run(&context, &triggers) => {}
        () = fleet::run(home.clone(), triggers.clone(), fleets) => {}
        () = triggers.restored.notified() => {}
    }
}
