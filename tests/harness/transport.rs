//! HTTP for the tests themselves. It shares no code with the client under test.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::wait::DEADLINE;

/// Runs the connections and the local servers of all tests.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

pub type Client = legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// A client that trusts the certificates in `ca`. It speaks HTTP/1.1, where watches cannot use up the
/// streams of a shared connection.
pub fn client(ca: &str) -> Client {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(ca));
    let tls = ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector =
        HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
    // Shorter than the API server's 90 s, so that no request meets a connection that is just closing.
    legacy::Client::builder(TokioExecutor::new()).pool_idle_timeout(Duration::from_secs(30)).build(connector)
}

pub fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::unwrap).collect()
}

/// A whole answer. Where none came, `code` is 0 and `text` says why.
#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub text: String,
}

impl Reply {
    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// The body of a success, or a description of anything else.
    pub fn result(&self) -> Result<Value, String> {
        match self.code {
            200..300 => Ok(self.json()),
            code => Err(format!("{code}: {}", self.text)),
        }
    }
}

pub fn fetch(client: &Client, request: http::Request<Full<Bytes>>) -> Reply {
    let exchange = async {
        let response = client.request(request).await?;
        let code = response.status().as_u16();
        let body = response.into_body().collect().await?.to_bytes();
        anyhow::Ok(Reply { code, text: String::from_utf8_lossy(&body).into_owned() })
    };
    let outcome: anyhow::Result<Reply> =
        RUNTIME.block_on(async { tokio::time::timeout(*DEADLINE / 2, exchange).await? });
    outcome.unwrap_or_else(|error| Reply { code: 0, text: format!("{error:#}") })
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, and is what the product uses")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
