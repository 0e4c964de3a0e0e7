//! Where a kubeconfig connects to, and whether it may.

use std::net::Ipv6Addr;

use http::Uri;
use rustls::pki_types::ServerName;
use url::{Host, Position, Url};

use super::{Allowances, certificates, file::Section, invalid, refused};
use crate::object::{Problem, Result};

/// kube panics if the server's path and a request's path are too long for one URI together.
const MAX_URL: usize = 2048;

const SOCKS_PORT: u16 = 1080;

/// A configuration for the cluster, still without credentials.
pub fn config(cluster: Section<'_>, allowances: &Allowances) -> Result<kube::Config> {
    let insecure = cluster.flag("insecure-skip-tls-verify")?;
    if insecure && !allowances.insecure_tls {
        return Err(refused(
            "`insecure-skip-tls-verify` is not allowed; give `certificate-authority-data`, \
             or start the controller with --allow-insecure-tls",
        ));
    }
    let address =
        cluster.text("server")?.ok_or_else(|| invalid("the cluster has no `server`; add its https URL"))?;
    let mut config = kube::Config::new(server(address.trim(), &allowances.servers)?);
    config.proxy_url =
        cluster.text("proxy-url")?.map(|address| proxy(address, &allowances.servers)).transpose()?;
    config.tls_server_name = cluster.text("tls-server-name")?.map(server_name).transpose()?;
    config.root_cert = certificates::authorities(cluster)?;
    config.accept_invalid_certs = insecure;
    config.default_retry = false;
    Ok(config)
}

fn server(address: &str, allowed: &[String]) -> Result<Uri> {
    let address = if address.contains("://") { address.to_owned() } else { format!("https://{address}") };
    let url = Url::parse(&address).map_err(|_| malformed("server"))?;
    if url.scheme() != "https" {
        return Err(refused(
            "`server` must be an https URL: plain http would send the credentials in the clear",
        ));
    }
    let has_login = !url.username().is_empty() || url.password().is_some();
    if has_login || url.query().is_some() || url.fragment().is_some() {
        return Err(invalid("`server` may hold only a host, a port and a path; remove the rest"));
    }
    admit("server", &url, allowed)?;
    uri("server", url.as_str().trim_end_matches('/'))
}

/// The result always has a port, and keeps the user name and password.
fn proxy(address: &str, allowed: &[String]) -> Result<Uri> {
    let url = Url::parse(address).map_err(|_| malformed("proxy-url"))?;
    match url.scheme() {
        "http" | "socks5" => {}
        scheme @ ("https" | "socks4" | "socks4a" | "socks5h") => {
            return Err(refused(format!("`proxy-url` cannot use {scheme}; use an http or socks5 proxy")));
        }
        _ => return Err(refused("`proxy-url` must start with http:// or socks5://")),
    }
    let (host, port) = admit("proxy-url", &url, allowed)?;
    uri("proxy-url", &format!("{}{host}:{port}", &url[..Position::BeforeHost]))
}

fn server_name(name: &str) -> Result<String> {
    let name = name.trim();
    ServerName::try_from(name)
        .map_err(|_| invalid("`tls-server-name` must be a host name, without a port"))?;
    Ok(name.to_owned())
}

/// URIs are built from the normalised URL, so that the host that was admitted is the host that is dialled.
fn uri(field: &str, url: &str) -> Result<Uri> {
    url.parse::<Uri>().ok().filter(|_| url.len() <= MAX_URL).ok_or_else(|| malformed(field))
}

fn malformed(field: &str) -> Problem {
    invalid(format!("`{field}` is not a valid URL; write it as scheme://host:port"))
}

fn admit(field: &str, url: &Url, allowed: &[String]) -> Result<(Host, u16)> {
    // `Url` normalises the host only for schemes that it knows, and socks5 is not one.
    let host = url.host_str().and_then(|host| Host::parse(host).ok()).ok_or_else(|| malformed(field))?;
    let port = url.port_or_known_default().unwrap_or(SOCKS_PORT);
    if allowed.is_empty() || allowed.iter().any(|entry| covers(entry.trim(), &host, port)) {
        return Ok((host, port));
    }
    Err(refused(format!("`{field}` is not among the controller's --allowed-servers; have it added there")))
}

pub fn covers(entry: &str, host: &Host, port: u16) -> bool {
    if let Ok(address) = entry.parse::<Ipv6Addr>() {
        return matches!(host, Host::Ipv6(own) if *own == address);
    }
    let (pattern, only_port) = entry
        .rsplit_once(':')
        .and_then(|(pattern, port)| Some((pattern, Some(port.parse::<u16>().ok()?))))
        .unwrap_or((entry, None));
    let host_matches = match (pattern.strip_prefix("*."), host) {
        (Some(suffix), Host::Domain(name)) => name.ends_with(&format!(".{}", suffix.to_ascii_lowercase())),
        (Some(_), _) => false,
        (None, _) => Host::parse(pattern).is_ok_and(|named| named == *host),
    };
    host_matches && only_port.is_none_or(|only| only == port)
}
