//! The webhook's certificate. It signs itself, and all replicas share it through one Secret.

use std::sync::Arc;

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use bindery_api::markers::{WEBHOOK, short_hash};
use k8s_openapi::{
    api::core::v1::Secret,
    jiff::{SignedDuration, Timestamp},
};
use rcgen::{CertificateParams, KeyPair};
use ring::rand::SystemRandom;
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivatePkcs8KeyDer};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use super::SERVICE;
use crate::{
    cluster::Session,
    object::{Kind, Place, Version},
};

const KEY: &str = "credentials";
const LIFE: SignedDuration = SignedDuration::from_hours(24 * 365);

/// This is a stored format. What cannot be read is made anew.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    host: String,
    renew_at: i64,
    /// In PEM.
    certificate: String,
    key: String,
    /// The one before, which other replicas may still serve.
    previous: String,
    /// The last part of the webhook's URL.
    pub path: String,
}

impl Credentials {
    /// The stored ones, unless those are missing, old or for another host. Of replicas that make new ones, the first wins.
    pub async fn current(
        home: &Session,
        namespace: &str,
        host: &str,
        serving: Option<Self>,
        owners: &Value,
    ) -> Result<Self> {
        let (kind, place) = (Kind::of::<Secret>(), Place::new(namespace, SERVICE));
        let secret = home.read::<Secret>(&place).await?;
        let stored = secret
            .as_ref()
            .and_then(|it| serde_json::from_slice::<Self>(&it.data.as_ref()?.get(KEY)?.0).ok());
        if let Some(fit) = stored.as_ref().filter(|it| {
            it.host == host && it.renew_at > Timestamp::now().as_second() && it.acceptor().is_ok()
        }) {
            return Ok(fit.clone());
        }
        let new = Self::new(host, serving.or(stored))?;
        let version = secret.and_then(|secret| secret.metadata.resource_version);
        let metadata = json!({
            "name": SERVICE,
            "resourceVersion": version.as_deref().unwrap_or(Version::ONLY_IF_ABSENT),
            "labels": { WEBHOOK: "true" },
            "ownerReferences": owners,
        });
        let data = json!({ KEY: STANDARD.encode(serde_json::to_vec(&new)?) });
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "type": WEBHOOK, "metadata": metadata, "data": data });
        home.apply::<IgnoredAny>(&kind, &place, &secret).await?;
        tracing::info!("made a certificate for the webhook");
        Ok(new)
    }

    fn new(host: &str, earlier: Option<Self>) -> Result<Self> {
        let (key, mut params, now) =
            (KeyPair::generate()?, CertificateParams::new([host.to_owned()])?, Timestamp::now());
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + (now.as_duration() + LIFE).unsigned_abs();
        let encode = |tag, der: &[u8]| pem::encode(&pem::Pem::new(tag, der));
        let random: [u8; 32] = ring::rand::generate(&SystemRandom::new())
            .ok()
            .context("there is no source of randomness")?
            .expose();
        let (previous, path) =
            earlier.map_or_else(|| (String::new(), short_hash(random, 40)), |it| (it.certificate, it.path));
        Ok(Self {
            host: host.to_owned(),
            renew_at: now.as_second() + LIFE.as_secs() / 2,
            certificate: encode("CERTIFICATE", params.self_signed(&key)?.der()),
            key: encode("PRIVATE KEY", key.serialized_der()),
            previous,
            path,
        })
    }

    /// The value of `caBundle`.
    pub fn bundle(&self) -> String {
        STANDARD.encode(format!("{}{}", self.certificate, self.previous))
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let (certificate, key) =
            (pem::parse(&self.certificate)?.into_contents(), pem::parse(&self.key)?.into_contents());
        let crypto = CryptoProvider::get_default().context("the first client chooses the cryptography")?;
        let config = ServerConfig::builder_with_provider(crypto.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key).into())?;
        Ok(Arc::new(config).into())
    }
}
