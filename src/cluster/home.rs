//! The cluster that the program itself runs against. Its kubeconfig is the operator's, and is trusted.

use std::{env, path::Path};

use anyhow::{Context, anyhow, bail};
use hyper_util::client::proxy::matcher::Matcher;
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
    let wanted = context.or(file.current_context.as_deref());
    let cluster =
        file.contexts.iter().find(|it| Some(&*it.name) == wanted).and_then(|it| it.context.as_ref());
    let cluster = file.clusters.iter().find(|it| cluster.is_some_and(|context| context.cluster == it.name));
    let names_proxy =
        cluster.and_then(|it| it.cluster.as_ref()?.proxy_url.as_ref()).is_some_and(|url| !url.is_empty());
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(file, &options).await;
    let mut config = config.with_context(|| format!("cannot use {name}; choose a context with --context"))?;
    let no_proxy =
        ["NO_PROXY", "no_proxy"].iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
    if !names_proxy && is_direct(&config.cluster_url, &no_proxy.unwrap_or_default()) {
        config.proxy_url = None;
    }
    check_token(&config)?;
    Ok(config)
}

/// Whether kubectl would bypass `HTTPS_PROXY`. kube's own reader of `NO_PROXY` refuses lists that kubectl takes, and
/// does not spare loopback.
fn is_direct(server: &http::Uri, no_proxy: &str) -> bool {
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let hosts =
        no_proxy.split(',').map(|entry| entry.trim().trim_end_matches(&port).trim_start_matches("*."));
    let hosts: Vec<_> =
        hosts.filter(|host| !host.is_empty()).chain(["localhost", "127.0.0.0/8", "::1"]).collect();
    hosts.contains(&"*")
        || Matcher::builder().all("proxy").no(hosts.join(",")).build().intercept(server).is_none()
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

#[cfg(test)]
mod tests {
    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, direct) in [
            ("api.example.com", "", false),
            ("api.example.com", "other.com, .example.com,", true),
            ("api.example.com", "*.example.com", true),
            ("api.example.com:6443", "example.com:6443", true),
            ("api.example.com:6443", "example.com:443,ample.com", false),
            ("10.1.2.3", "<local>,10.0.0.0/8", true),
            ("10.1.2.3", "*", true),
            ("127.0.0.1:6443", "", true),
            ("[::1]:6443", "", true),
        ] {
            let url = format!("https://{server}").parse().unwrap();
            assert_eq!(super::is_direct(&url, no_proxy), direct, "{server} with {no_proxy}");
        }
    }
}
