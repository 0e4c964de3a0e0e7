//! The HTTP stack under every session.
//!
//! kube's own leaves `TCP_NODELAY` off, which costs a fresh client 40 ms, and speaks only HTTP/1.1, which
//! costs each parallel request a TLS handshake.

use std::{
    sync::{Arc, LazyLock, Once},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, Request, Response, Uri, header::USER_AGENT};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioIo},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use rustls::{
    ClientConfig, InconsistentKeys,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

pub type Transport = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;
type TcpDialer = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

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
    config.root_cert.get_or_insert_with(|| SYSTEM_ROOTS.clone());
    let agent = concat!("bindery/", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
    let mut tls = tls(&config)?;
    tls.resumption = rustls::client::Resumption::disabled();
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let dialer = dialer(config.proxy_url.as_ref())?;
    let connector = match lifetime {
        Lifetime::Pass => https.enable_all_versions().wrap_connector(dialer),
        Lifetime::Process => https.enable_http1().wrap_connector(dialer),
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(Client::builder(TokioExecutor::new()).build(connector));
    Ok(BoxCloneSyncService::new(service))
}

/// ring's own first choice is P-384, which costs each side of a handshake more than all the rest of it.
/// A program that has chosen its provider keeps that.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, and is what kube uses")]
fn prefer_x25519() {
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    let _ = provider.install_default();
}

fn tls(config: &Config) -> Result<ClientConfig, BoxError> {
    static PROVIDER: Once = Once::new();
    PROVIDER.call_once(prefer_x25519);
    let mut anonymous = config.clone();
    let auth = &mut anonymous.auth_info;
    let (Some(chain), Some(key)) = (auth.client_certificate_data.take(), auth.client_key_data.take()) else {
        return Ok(config.rustls_client_config()?);
    };
    // `openssl x509 -req` makes version 1 certificates. API servers take them, and rustls does if it need not parse them.
    let decode = |text: &str| super::text::base64(text).ok_or("the client certificate or key is not base64");
    let mut tls = anonymous.rustls_client_config()?;
    let key = PrivateKeyDer::from_pem_slice(&decode(key.expose_secret())?)?;
    let key = tls.crypto_provider().key_provider.load_private_key(key)?;
    let certified =
        CertifiedKey::new(CertificateDer::pem_slice_iter(&decode(&chain)?).collect::<Result<_, _>>()?, key);
    if let Err(mismatch @ rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) =
        certified.keys_match()
    {
        return Err(mismatch.into());
    }
    tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certified));
    Ok(tls)
}

fn dialer(proxy: Option<&Uri>) -> Result<TcpDialer, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(75)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(10)));
    tcp.set_keepalive_retries(Some(3));
    let Some(proxy) = proxy else {
        return Ok(TcpDialer::new(tcp.map_err(BoxError::from)));
    };
    let login =
        proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@')).map(|(login, _)| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            (unescape(user), unescape(password))
        });
    // Through a proxy nothing fills in the default port.
    let with_port = |server: Uri| match (server.host(), server.port()) {
        (Some(host), None) => format!("https://{host}:443").parse().unwrap_or(server),
        _ => server,
    };
    match proxy.scheme_str() {
        Some("http") => {
            let mut tunnel = Tunnel::new(proxy.clone(), tcp);
            if let Some((user, password)) = login {
                tunnel = tunnel
                    .with_auth(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).parse()?);
            }
            Ok(TcpDialer::new(tunnel.map_request(with_port).map_err(BoxError::from)))
        }
        Some("socks5") => {
            let mut socks = SocksV5::new(proxy.clone(), tcp);
            if let Some((user, password)) = login {
                socks = socks.with_auth(user, password);
            }
            Ok(TcpDialer::new(socks.map_request(with_port).map_err(BoxError::from)))
        }
        _ => Err("a proxy's URL must start with http:// or socks5://".into()),
    }
}

fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
