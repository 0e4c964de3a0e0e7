//! TLS that accepts what kubectl does, where that is safe.

use std::sync::{Arc, Once};

use kube::{Config, client::ConfigExt};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, InconsistentKeys, RootCertStore,
    SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;
use tower::BoxError;
use x509_cert::{Certificate, der::Decode};

use crate::cluster::text;

/// `pins` are the certificates that a kubeconfig names as its CA.
pub fn config(config: &Config, pins: Option<Vec<Vec<u8>>>) -> Result<ClientConfig, BoxError> {
    static PROVIDER: Once = Once::new();
    PROVIDER.call_once(prefer_x25519);
    let mut tls = with_identity(config)?;
    // A pod's CA is read again when its file changes, by kube's own verifier.
    if let Some(pins) = pins
        .filter(|pins| !pins.is_empty() && !config.accept_invalid_certs && config.root_cert_file.is_none())
    {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(pins.iter().map(|pin| CertificateDer::from_slice(pin)));
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), tls.crypto_provider().clone());
        tls.dangerous().set_certificate_verifier(Arc::new(Pinning { pins, chains: chains.build()? }));
    }
    Ok(tls)
}

/// ring's own first choice is P-384, which costs each side of a handshake more than all the rest of it.
/// A program that has chosen its provider keeps that.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, and is what kube uses")]
fn prefer_x25519() {
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    let _ = provider.install_default();
}

fn with_identity(config: &Config) -> Result<ClientConfig, BoxError> {
    let mut anonymous = config.clone();
    let auth = &mut anonymous.auth_info;
    let (Some(chain), Some(key)) = (auth.client_certificate_data.take(), auth.client_key_data.take()) else {
        return Ok(config.rustls_client_config()?);
    };
    // `openssl x509 -req` makes version 1 certificates. API servers take them, and rustls does if it need not parse them.
    let decode = |text: &str| text::base64(text).ok_or("the client certificate or key is not base64");
    let mut tls = anonymous.rustls_client_config()?;
    // As for kubectl, the content tells a key's format, and its label does not.
    let mut blocks = pem::parse_many(decode(key.expose_secret())?)?.into_iter();
    let key = blocks.find(|block| block.tag().ends_with("PRIVATE KEY")).ok_or("the client key is not PEM")?;
    let key = PrivateKeyDer::try_from(key.into_contents())?;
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

/// Accepts a server whose own certificate is one of the `pins`, whoever has signed that. Its name, its dates and the
/// proof of its key are checked as for any other.
#[derive(Debug)]
struct Pinning {
    pins: Vec<Vec<u8>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Pinning {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let pinned =
            self.pins.iter().find(|pin| **pin == **own).and_then(|pin| Certificate::from_der(pin).ok());
        let Some(pinned) = pinned else {
            return self.chains.verify_server_cert(own, intermediates, name, ocsp, now);
        };
        verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        let validity = pinned.tbs_certificate().validity();
        match now.as_secs() {
            now if now < validity.not_before.to_unix_duration().as_secs() => {
                Err(CertificateError::NotValidYet.into())
            }
            now if now > validity.not_after.to_unix_duration().as_secs() => {
                Err(CertificateError::Expired.into())
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
