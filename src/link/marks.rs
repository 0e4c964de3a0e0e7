//! What bindery says on a bound object, and takes off it again.

use bindery_api::markers;
use k8s_openapi::api::core::v1::ObjectReference;
use serde_json::{Value, json};

use super::{
    config::Config,
    writer::{Request, Write, Written},
};
use crate::{
    cluster::{Reply, Session},
    decide::unmarking,
    object::{Kind, Meta, Object, Problem},
};

/// Says on a placed object what is wrong with it, or that nothing is.
pub async fn annotate(
    config: &Config,
    kind: &Kind,
    object: &Meta,
    problem: Option<&Problem>,
) -> Reply<Written> {
    let patch = object
        .version()
        .patch(json!({ "annotations": { markers::PROBLEM: problem.map(Problem::to_string) } }));
    let (session, place) = (config.consumer(&object.namespace), object.place());
    let written =
        config.writer.write(Write::local(session, kind, &place, Request::Patch("", &patch))).await?;
    if let (Written::Done(_), Some(problem), Some(recorder)) = (&written, problem, &config.group.recorder) {
        let about = ObjectReference {
            api_version: Some(kind.api_version()),
            kind: Some(kind.name.clone()),
            namespace: Some(object.namespace.clone()),
            name: Some(object.name.clone()),
            uid: Some(object.uid.clone()),
            ..ObjectReference::default()
        };
        recorder.record(about, true, problem).await;
    }
    Ok(written)
}

/// Takes our finalizer and marks from a placed object. One that stays also loses its status, which nothing keeps true.
pub async fn let_go(config: &Config, consumer: &Session, kind: &Kind, object: &Meta) -> Reply<Written> {
    let mut object = object.clone();
    if !object.deleting() && object.has_our_status() && !config.writer.is_dry_run() {
        match clear_status(consumer, kind, &object).await {
            Ok(cleared) => object = cleared.metadata,
            Err(error) if error.is_conflict() => return Ok(Written::Outdated),
            Err(error) => tracing::debug!("{error}"),
        }
    }
    let (place, patch) = (object.place(), unmarking(&object, |name| name == markers::SYNC_FINALIZER));
    config.writer.write(Write::local(consumer, kind, &place, Request::Patch("", &patch))).await
}

/// An empty status is left if the schema allows one. It shows that the object may have a copy somewhere.
pub async fn clear_status(session: &Session, kind: &Kind, object: &Meta) -> Reply<Object> {
    let clear = async |part: &str, step: Value| {
        let condition =
            json!({ "op": "replace", "path": "/metadata/resourceVersion", "value": object.resource_version });
        session.patch(kind, &object.place(), part, &json!([condition, step])).await
    };
    let empty = || json!({ "op": "add", "path": "/status", "value": {} });
    let (part, reply) = match clear("/status", empty()).await {
        Err(error) if matches!(error.code(), Some(403 | 404)) => ("", clear("", empty()).await),
        reply => ("/status", reply),
    };
    match reply {
        Err(error) if error.is_invalid() => clear(part, json!({ "op": "remove", "path": "/status" })).await,
        reply => reply,
    }
}
