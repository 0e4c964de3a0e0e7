//! The Lease on each provider that says who is bound to it.

use std::{sync::Arc, time::Duration};

use bindery_api::{Binding, markers};
use futures::future::join_all;
use k8s_openapi::{
    api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::Resource;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    link::{Config, Link, Recorder, connect},
    object::{Kind, Place, Result, problem},
};

/// Renews the Lease on every provider that answers, each in its own time.
pub async fn run(config: Arc<Config>, binding: Arc<Binding>, period: Duration, recorder: Recorder) {
    let mut beating: Vec<(Link, AbortOnDropHandle<()>)> = Vec::new();
    loop {
        let mut links = answering(&config);
        beating.retain(|(link, _)| links.contains(link));
        links.retain(|link| beating.iter().all(|(other, _)| other != link));
        for link in links {
            let beats = beat(link.clone(), config.clone(), binding.clone(), period, recorder.clone());
            beating.push((link, AbortOnDropHandle::new(tokio::spawn(beats))));
        }
        sleep(Duration::from_secs(1)).await;
    }
}

async fn beat(link: Link, config: Arc<Config>, binding: Arc<Binding>, period: Duration, events: Recorder) {
    let mut last_failure = None;
    while let Some(heartbeat) = &binding.spec.heartbeat {
        let failure = renew(&link, &config, &heartbeat.namespace, period).await.err();
        if let Some(problem) = failure.as_ref().filter(|_| failure != last_failure) {
            let news = problem!(HeartbeatFailed, "provider {}: {}", link.provider().name, problem.message);
            events.record(binding.object_ref(&()), true, &news).await;
        }
        last_failure = failure;
        sleep(period).await;
    }
}

fn answering(config: &Config) -> Vec<Link> {
    config.group.links().into_iter().filter(|link| link.provider().is_connected()).collect()
}

async fn renew(link: &Link, config: &Config, namespace: &str, period: Duration) -> Result<()> {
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
    let delete = async |link: Link| {
        let provider = connect(&link, config).await.ok()?.session;
        provider.delete_own(&Kind::of::<Lease>(), place, None).await.ok()
    };
    let deletes: Vec<_> = answering(config).into_iter().map(delete).collect();
    _ = timeout(Duration::from_secs(5), join_all(deletes)).await;
}
