//! The validating webhook. Every replica serves it, whether or not it leads.

mod certificate;
mod registration;

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use bindery_api::markers::short_hash;
use http::{HeaderValue, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use url::Url;

pub use self::registration::{CONFIGURATION, SERVICE};
use super::admin::{accept, bind};
use crate::{
    binding::{Review, Reviewer},
    object::{Kind, Object},
};

/// Within the 2 s that the API server waits, so that the author hears why nothing was checked.
const PATIENCE: Duration = Duration::from_millis(1800);
/// The object and its earlier state.
const LARGEST_REVIEW: usize = 8 << 20;
const AT_ONCE: usize = 32;
const MOST_CONNECTIONS: usize = 512;

pub struct Webhook {
    reviewer: Reviewer,
    /// In place of the Service.
    url: Option<Url>,
    /// The certificate in use. Unset until it is in the webhook configuration.
    serving: Mutex<Option<(certificate::Credentials, TlsAcceptor)>>,
    reviews: Semaphore,
}

#[derive(Deserialize)]
struct AdmissionReview {
    request: AdmissionRequest,
}

#[derive(Deserialize)]
struct AdmissionRequest {
    uid: String,
    kind: kube::core::GroupVersionKind,
    resource: kube::core::GroupVersionResource,
    object: Object,
}

impl Webhook {
    /// Listens at once, and returns what serves for ever.
    pub async fn start(
        reviewer: Reviewer,
        address: SocketAddr,
        mut url: Option<Url>,
    ) -> anyhow::Result<impl Future<Output = ()>> {
        let listener = bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; choose another --webhook-listen"))?;
        if let Some(url) = url.as_mut().filter(|url| url.port() == Some(0)) {
            _ = url.set_port(Some(listener.local_addr()?.port()));
        }
        let webhook =
            Arc::new(Self { reviewer, url, serving: Mutex::default(), reviews: Semaphore::new(AT_ONCE) });
        Ok(async move {
            tokio::join!(webhook.reviewer.follow(), webhook.keep_registered(), webhook.serve(listener));
        })
    }

    async fn serve(self: &Arc<Self>, listener: TcpListener) {
        let connections = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        while let Ok(slot) = connections.clone().acquire_owned().await {
            let (stream, webhook) = (accept(&listener).await, self.clone());
            tokio::spawn(async move {
                webhook.converse(stream).await;
                drop(slot);
            });
        }
    }

    async fn converse(&self, stream: TcpStream) {
        let Some(acceptor) = self.serving.lock().as_ref().map(|(_, acceptor)| acceptor.clone()) else {
            return;
        };
        _ = stream.set_nodelay(true);
        let Ok(Ok(stream)) = timeout(Duration::from_secs(5), acceptor.accept(stream)).await else { return };
        let service = service_fn(async |request| Ok::<_, Infallible>(self.answer(request).await));
        // Longer than the 90 s for which the API server keeps an idle connection.
        let mut http = http1::Builder::new();
        _ = http
            .timer(TokioTimer::new())
            .header_read_timeout(Duration::from_mins(2))
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<String> {
        let refuse = |status| {
            let mut response = Response::new(String::new());
            *response.status_mut() = status;
            response
        };
        // The API server shows no credentials by default, but only it is told this path. Digests take equal time to compare.
        let given = request.uri().path().rsplit('/').next().map(|path| short_hash(path, 64));
        if given != self.serving.lock().as_ref().map(|(credentials, _)| short_hash(&credentials.path, 64)) {
            return refuse(StatusCode::FORBIDDEN);
        }
        let body = timeout(PATIENCE, Limited::new(request.into_body(), LARGEST_REVIEW).collect()).await;
        let parsed =
            body.ok().and_then(Result::ok).and_then(|body| serde_json::from_slice(&body.to_bytes()).ok());
        let Some(AdmissionReview { request: AdmissionRequest { uid, kind, resource, object } }) = parsed
        else {
            return refuse(StatusCode::BAD_REQUEST);
        };
        let namespaced = !object.metadata.namespace.is_empty();
        let kind = Kind {
            group: kind.group,
            version: kind.version,
            name: kind.kind,
            plural: resource.resource,
            namespaced,
        };
        let review = async {
            let _slot = self.reviews.acquire().await;
            self.reviewer.review(&kind, &object).await
        };
        let Review { denial, warnings } = timeout(PATIENCE, Box::pin(review))
            .await
            .unwrap_or_else(|_| Review::unchecked("no answer in time"));
        let status = denial.as_ref().map(|message| json!({ "code": 403, "message": message }));
        let verdict =
            json!({ "uid": uid, "allowed": denial.is_none(), "status": status, "warnings": warnings });
        let mut response = Response::new(
            json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": verdict })
                .to_string(),
        );
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}
