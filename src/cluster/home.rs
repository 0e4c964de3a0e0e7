//! The cluster that the program itself runs against. Its kubeconfig is the operator's, and is trusted.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use k8s_openapi::api::core::v1::Namespace;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

use super::{error::Error, session::Session, transport::Lifetime};
use crate::object::{Kind, Place};

/// Reads from `path`, else from `KUBECONFIG` or the home directory. It comes with a name for messages.
pub fn read_kubeconfig(path: Option<&Path>) -> anyhow::Result<(String, Kubeconfig)> {
    let name = path.map_or("the kubeconfig".into(), |path| path.display().to_string());
    match path.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
        Ok(file) => Ok((name, file)),
        // A parser's message quotes the file, token included.
        Err(KubeconfigError::Parse(_)) => bail!("{name} is not a valid kubeconfig; try kubectl config view"),
        Err(other) if path.is_some() => bail!("cannot read {name}: {other}; check the path"),
        Err(other) => bail!("cannot read {name}: {other}; name one with --kubeconfig"),
    }
}

/// Reads one context as kubectl would.
pub async fn load_kubeconfig(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
    let (name, mut file) = read_kubeconfig(path)?;
    // kubectl accepts a server without a scheme and a token that ends in a newline. kube panics on both.
    for server in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()?.server.as_mut()) {
        if !server.contains("://") {
            server.insert_str(0, "https://");
        }
    }
    for token in file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()?.token.as_mut()) {
        *token = token.expose_secret().trim().into();
    }
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(file, &options).await;
    let config = config.with_context(|| format!("cannot use {name}; choose a context with --context"))?;
    check_token(&config)?;
    Ok(config)
}

/// kube panics on one that cannot be a header.
fn check_token(config: &kube::Config) -> anyhow::Result<()> {
    let token = config.auth_info.token.as_ref();
    if token.is_some_and(|token| http::HeaderValue::from_str(token.expose_secret()).is_err()) {
        bail!("the kubeconfig's token holds a line break or a control character; put it on one line");
    }
    Ok(())
}

/// A session that lasts as long as the program.
pub fn home_session(config: kube::Config) -> anyhow::Result<Session> {
    check_token(&config)?;
    if config.cluster_url.scheme().is_none() {
        bail!("the kubeconfig's server has no scheme; start it with https://");
    }
    Session::open(config, Lifetime::Process).map_err(|error| anyhow!("cannot set up a client: {error}"))
}

/// The UID of a cluster's `kube-system` namespace.
pub async fn cluster_id(session: &Session) -> Result<String, Error> {
    let (kind, place) = (Kind::of::<Namespace>(), Place::global("kube-system"));
    let call = super::session::Call::new("get", &kind, &place, "");
    let uid = session.call::<crate::object::Object>(&call).await?.metadata.uid;
    if is_label_value(&uid) { Ok(uid) } else { Err(call.failed(super::error::Cause::Unreadable)) }
}

/// Whether a text is valid, and not empty, as the value of a label. A cluster's ID becomes one.
pub fn is_label_value(text: &str) -> bool {
    let ends_well = |end: Option<char>| end.is_some_and(|c| c.is_ascii_alphanumeric());
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
        && ends_well(text.chars().next())
        && ends_well(text.chars().last())
}
