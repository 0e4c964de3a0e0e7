//! Certificates and keys: PEM, inside base64.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::AuthInfo;
use pem::Pem;
use x509_cert::{Certificate, der::Decode};

use super::{file::Section, invalid};
use crate::{
    cluster::text,
    object::{Problem, Result, problem},
};

const CERTIFICATE: &str = "CERTIFICATE";
/// Its label may start with the name of any algorithm.
const PRIVATE_KEY: &str = "PRIVATE KEY";

/// The certificates that the cluster's own must descend from, in DER.
pub fn authorities(cluster: Section<'_>) -> Result<Option<Vec<Vec<u8>>>> {
    const FIELD: &str = "certificate-authority-data";
    let Some(bundle) = data(cluster, FIELD)? else { return Ok(None) };
    Ok(Some(blocks(&bundle, FIELD, CERTIFICATE)?.into_iter().map(Pem::into_contents).collect()))
}

/// The content of a field in base64.
pub fn data(section: Section<'_>, field: &str) -> Result<Option<Vec<u8>>> {
    let Some(encoded) = section.text(field)?.map(str::trim) else { return Ok(None) };
    if matches!(encoded, "DATA+OMITTED" | "REDACTED") {
        return Err(redacted(field));
    }
    let advice = if encoded.contains("-----BEGIN") { "encode the whole PEM text" } else { "copy it again" };
    text::base64(encoded).map(Some).ok_or_else(|| invalid(format!("`{field}` is not base64; {advice}")))
}

pub fn redacted(field: &str) -> Problem {
    invalid(format!(
        "kubectl has hidden the value of `{field}`; use `kubectl config view --minify --flatten`"
    ))
}

/// Sets the client certificate and key, rewritten as plain PEM with no other blocks, which kube refuses.
pub fn set_identity(auth: &mut AuthInfo, chain: &[u8], key: &[u8]) -> Result<()> {
    let chain = blocks(chain, "client-certificate-data", CERTIFICATE)?;
    let key = blocks(key, "client-key-data", PRIVATE_KEY)?;
    chain.first().map_or(Ok(()), check_expiry)?;
    auth.client_certificate_data = Some(STANDARD.encode(pem::encode_many(&chain)));
    auth.client_key_data = Some(STANDARD.encode(pem::encode_many(&key)).into());
    Ok(())
}

/// The blocks with this label: at least one.
fn blocks(bytes: &[u8], field: &str, tag: &str) -> Result<Vec<Pem>> {
    let all =
        pem::parse_many(bytes).map_err(|_| invalid(format!("`{field}` holds damaged PEM; copy it again")))?;
    let is_encrypted =
        |block: &Pem| block.tag().starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some();
    if all.iter().any(is_encrypted) {
        return Err(invalid(format!("`{field}` is encrypted; remove the passphrase with `openssl pkey`")));
    }
    let wanted =
        all.iter().filter(|block| block.tag() == tag || tag == PRIVATE_KEY && block.tag().ends_with(tag));
    let wanted: Vec<_> = wanted.map(|block| Pem::new(block.tag(), block.contents())).collect();
    if !wanted.is_empty() {
        return Ok(wanted);
    }
    if text::base64(&String::from_utf8_lossy(bytes)).is_some_and(|inner| inner.starts_with(b"-----BEGIN")) {
        return Err(invalid(format!("`{field}` was base64-encoded twice; encode it once")));
    }

    Err(invalid(format!("`{field}` holds no PEM block of the type {tag}; check what was encoded")))
}

/// A server answers an expired certificate with a bare 401. One that cannot be parsed is left for TLS to
/// judge, because this parser is stricter than servers are.
fn check_expiry(leaf: &Pem) -> Result<()> {
    let Ok(certificate) = Certificate::from_der(leaf.contents()) else { return Ok(()) };
    let expiry = certificate.tbs_certificate().validity().not_after;
    if SystemTime::now().duration_since(UNIX_EPOCH).is_ok_and(|now| now > expiry.to_unix_duration()) {
        return Err(problem!(Unauthorized, "the client certificate expired on {expiry}; renew it"));
    }
    Ok(())
}
