//! The endpoints for probes and Prometheus.

use std::{
    convert::Infallible,
    io,
    net::{Ipv6Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::telemetry;

/// Serves until it is dropped.
pub struct Admin {
    ready: Arc<AtomicBool>,
    _task: AbortOnDropHandle<()>,
}

impl Admin {
    pub async fn listen(address: SocketAddr) -> io::Result<Self> {
        let listener = bind(address).await?;
        tracing::info!("listening on {}", listener.local_addr()?);
        let ready = Arc::default();
        Ok(Self { _task: AbortOnDropHandle::new(tokio::spawn(serve(listener, Arc::clone(&ready)))), ready })
    }

    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }
}

pub async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    // As in Go, an unspecified address stands for both families, where the host has both.
    let both = address.ip().is_unspecified().then(|| (Ipv6Addr::UNSPECIFIED, address.port()).into());
    TcpListener::bind(&[both.unwrap_or(address), address][..]).await
}

pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            // Out of file descriptors, most likely.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn serve(listener: TcpListener, ready: Arc<AtomicBool>) {
    loop {
        let stream = accept(&listener).await;
        let ready = ready.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &ready)))
        });
        tokio::spawn(
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
        );
    }
}

fn answer(path: &str, ready: &AtomicBool) -> Response<String> {
    const METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    const TEXT: &str = "text/plain; charset=utf-8";
    let (status, content_type, body) = match path {
        "/readyz" if !ready.load(Ordering::Relaxed) => {
            (StatusCode::SERVICE_UNAVAILABLE, TEXT, "cannot list Bindings yet\n".into())
        }
        "/healthz" | "/readyz" => (StatusCode::OK, TEXT, "ok\n".into()),
        "/metrics" => (StatusCode::OK, METRICS, telemetry::render()),
        _ => (StatusCode::NOT_FOUND, TEXT, "try /healthz, /readyz or /metrics\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
