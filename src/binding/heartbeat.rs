//! The Lease on each provider that says who is bound to it.

use std::{sync::Arc, time::Duration};

use bindery_api::{Reason, markers};
use futures::future::join_all;
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::ObjectReference},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    link::{Config, Link, Recorder, connect},
    object::{Kind, Place, Problem},
};

/// Renews the Lease on every provider that answers, each in its own time.
pub async fn run(
    config: Arc<Config>,
    namespace: String,
    period: Duration,
    recorder: Recorder,
    binding: ObjectReference,
) {
    let mut beating: Vec<(Link, AbortOnDropHandle<()>)> = Vec::new();
    loop {
        let mut links = answering(&config);
        beating.retain(|(link, _)| links.contains(link));
        links.retain(|link| beating.iter().all(|(other, _)| other != link));
        for link in links {
            let (own, config, namespace, recorder, binding) =
                (link.clone(), config.clone(), namespace.clone(), recorder.clone(), binding.clone());
            let beat = async move {
                let mut last_failure = None;
                loop {
                    let failure = renew(&own, &config, &namespace, period).await.err();
                    if let Some(problem) = failure.as_ref().filter(|_| failure != last_failure) {
                        let message = format!("provider {}: {}", own.provider().name, problem.message);
                        recorder
                            .record(binding.clone(), true, &Problem::new(Reason::HeartbeatFailed, message))
                            .await;
                    }
                    last_failure = failure;
                    sleep(period).await;
                }
            };
            beating.push((link, AbortOnDropHandle::new(tokio::spawn(beat))));
        }
        sleep(Duration::from_secs(1)).await;
    }
}

fn answering(config: &Config) -> Vec<Link> {
    config.group.links().into_iter().filter(|link| link.provider().is_connected()).collect()
}

async fn renew(link: &Link, config: &Config, namespace: &str, period: Duration) -> Result<(), Problem> {
    let place = Place::new(namespace, config.owner.lease_name());
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": place.name,
            "labels": { markers::HEARTBEAT: "true" },
            "annotations": { markers::BINDING: config.owner.to_string() },
        },
        "spec": {
            "holderIdentity": config.owner.to_string(),
            "renewTime": MicroTime(Timestamp::now()),
            "leaseDurationSeconds": period.as_secs() * 3,
        },
    });
    connect(link, config).await?.session.apply::<IgnoredAny>(&Kind::of::<Lease>(), &place, &lease).await?;
    Ok(())
}

/// A Lease that cannot be deleted expires, so this does not hold up unbinding.
pub async fn stop(config: &Config, namespace: &str) {
    let place = &Place::new(namespace, config.owner.lease_name());
    let delete = |link: Link| async move {
        Ok::<_, Problem>(
            connect(&link, config).await?.session.delete_own(&Kind::of::<Lease>(), place, None).await?,
        )
    };
    _ = timeout(
        Duration::from_secs(5),
        join_all(answering(config).into_iter().map(delete).collect::<Vec<_>>()),
    )
    .await;
}
