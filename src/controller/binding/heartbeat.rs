//! The Lease on each provider that says who is bound to it.

use std::{collections::HashMap, sync::Arc, time::Duration};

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
    cluster::{Kind, Place, Problem},
    engine::{Driver, Link, Recorder},
};

/// Renews the Lease on every provider that answers, each in its own time.
pub async fn run(driver: Arc<Driver>, namespace: String, recorder: Recorder, binding: ObjectReference) {
    let mut beating = HashMap::new();
    loop {
        let links = driver.links();
        let mut before = std::mem::take(&mut beating);
        for link in links.into_iter().filter(|link| link.standing().is_connected()) {
            // The task keeps its link alive, so no other can get the same address.
            let id = Arc::as_ptr(&link).addr();
            let start = || {
                AbortOnDropHandle::new(tokio::spawn(beat(
                    link,
                    namespace.clone(),
                    recorder.clone(),
                    binding.clone(),
                )))
            };
            let task = before.remove(&id).unwrap_or_else(start);
            beating.insert(id, task);
        }
        drop(before);
        sleep(Duration::from_secs(1)).await;
    }
}

async fn beat(link: Arc<Link>, namespace: String, recorder: Recorder, binding: ObjectReference) {
    let mut last_failure = None;
    loop {
        let failure = renew(&link, &namespace).await.err();
        if let Some(problem) = failure.as_ref().filter(|_| failure != last_failure) {
            let news = Problem::new(
                Reason::HeartbeatFailed,
                format!("provider {}: {}", link.standing().name, problem.message),
            );
            recorder.record(binding.clone(), true, &news).await;
        }
        last_failure = failure;
        sleep(link.config().poll_window).await;
    }
}

fn place(link: &Link, namespace: &str) -> Place {
    Place::new(namespace, link.config().owner.lease_name())
}

async fn renew(link: &Arc<Link>, namespace: &str) -> Result<(), Problem> {
    let (config, place) = (link.config(), place(link, namespace));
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
            "leaseDurationSeconds": config.poll_window.as_secs() * 3,
        },
    });
    link.connection().await?.session.apply::<IgnoredAny>(&Kind::of::<Lease>(), &place, &lease).await?;
    Ok(())
}

/// A Lease that cannot be deleted expires, so this does not hold up unbinding.
pub async fn stop(driver: &Driver, namespace: &str) {
    let delete = async |link: Arc<Link>| {
        let place = place(&link, namespace);
        Ok::<_, Problem>(
            link.connection().await?.session.delete_own(&Kind::of::<Lease>(), &place, None).await?,
        )
    };
    let answering = driver.links().into_iter().filter(|link| link.standing().is_connected());
    let _ = timeout(Duration::from_secs(5), join_all(answering.map(delete).collect::<Vec<_>>())).await;
}
