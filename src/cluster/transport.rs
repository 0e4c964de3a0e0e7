//! The HTTP stack under every session.
//!
//! kube's own leaves `TCP_NODELAY` off, which costs a fresh client 40 ms, and speaks only HTTP/1.1, which
//! costs each parallel request a TLS handshake.

mod dial;
mod tls;

use std::{error::Error, sync::LazyLock};

use http::{HeaderValue, Request, Response, header::USER_AGENT};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use rustls::pki_types::CertificateDer;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

pub type Transport = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;

const MOST_RESENDS: usize = 8;
/// A pooled connection keeps the buffer of its largest reply. A reply's headers have to fit in it.
const LARGEST_BUFFER: usize = 32 << 10;

/// How long a client lives, which decides the protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// One pass or poll. HTTP/2 gives it a single handshake.
    Pass,
    /// The process. A pool of HTTP/1.1 connections costs the server less for each request.
    Process,
}

/// Public certificates, not credentials: reading them again for each client would block the runtime.
static SYSTEM_ROOTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let usable = |root: &CertificateDer<'_>| rustls::RootCertStore::empty().add(root.clone()).is_ok();
    let roots = rustls_native_certs::load_native_certs().certs;
    roots.into_iter().filter(usable).map(|root| root.to_vec()).collect()
});

/// A client for the server of `config`. Requests carry a path, and get its host, prefix and credentials.
pub fn build(mut config: Config, lifetime: Lifetime) -> Result<Transport, BoxError> {
    let pins = config.root_cert.clone();
    config.root_cert.get_or_insert_with(|| SYSTEM_ROOTS.clone());
    let agent = concat!("bindery/", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
    let mut tls = tls::config(&config, pins)?;
    tls.resumption = rustls::client::Resumption::disabled();
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let dialer = dial::dialer(config.proxy_url.as_ref())?;
    let connector = match lifetime {
        Lifetime::Pass => https.enable_all_versions().wrap_connector(dialer),
        Lifetime::Process => https.enable_http1().wrap_connector(dialer),
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(Client::builder(TokioExecutor::new()).http1_max_buf_size(LARGEST_BUFFER).build(connector));
    Ok(BoxCloneSyncService::new(service))
}

/// Sends a request, and sends it again if the server has said that it did not process it. A server that spreads its
/// load says so with GOAWAY, to all requests that follow a random one.
pub async fn send(transport: &Transport, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
    let ((head, mut body), mut retries) = (request.into_parts(), 0..MOST_RESENDS);
    loop {
        let spare = body.try_clone();
        match (transport.clone().oneshot(Request::from_parts(head.clone(), body)).await, spare) {
            (Err(error), Some(spare)) if is_unprocessed(&*error) && retries.next().is_some() => body = spare,
            (reply, _) => return reply,
        }
    }
}

fn is_unprocessed(error: &(dyn Error + 'static)) -> bool {
    std::iter::successors(Some(error), |&error| error.source()).any(|error| {
        let refused =
            error.downcast_ref::<h2::Error>().filter(|error| error.is_remote()).is_some_and(|error| {
                error.reason()
                    == Some(if error.is_go_away() {
                        h2::Reason::NO_ERROR
                    } else {
                        h2::Reason::REFUSED_STREAM
                    })
            });
        refused || error.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_canceled)
    })
}
