//! Requests to Google: fixed hosts, no redirects, and replies that are bounded in time and size.

use std::{collections::HashMap, env, net::IpAddr, time::Duration};

use bindery_api::Reason;
use bytes::Bytes;
use http::{Method, Request, StatusCode, Uri, header, request::Builder};
use http_body_util::{BodyExt, Limited};
use hyper_util::client::proxy::matcher::Matcher;
use kube::client::Body;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tower::{BoxError, ServiceExt};
use url::Url;

use crate::{
    backoff::Backoff,
    cluster::{
        root_cause,
        transport::{self, Lifetime, Transport},
    },
    object::{Problem, Result, problem, tidy},
};

/// The only host that is reached without TLS, and never through a proxy.
pub const METADATA_HOST: &str = "metadata.google.internal";
const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 16 << 20;
/// 503 is the one answer that Google's own clients retry.
const RETRIES_ON_503: usize = 2;

/// Connections for one round.
pub struct Client {
    endpoint: Option<String>,
    transports: Mutex<HashMap<String, Transport>>,
}

pub struct Call<'a> {
    /// Such as "list memberships".
    pub attempt: &'a str,
    pub host: &'a str,
    pub path: String,
    pub payload: Payload<'a>,
    /// What to do about a 403.
    pub advice: &'a str,
}

pub enum Payload<'a> {
    Get {
        token: &'a str,
    },
    Json {
        token: &'a str,
        body: Value,
    },
    /// A token exchange. `proof` is the credential among the fields.
    Form {
        fields: &'a [(&'a str, &'a str)],
        proof: &'a str,
    },
    Metadata,
}

impl Client {
    pub fn new(endpoint: Option<&Url>) -> Self {
        let endpoint = endpoint.map(|url| url.as_str().trim_end_matches('/').to_owned());
        Self { endpoint, transports: Mutex::default() }
    }

    /// What the URLs of `host` start with.
    pub fn base(&self, host: &str) -> String {
        let scheme = if host == METADATA_HOST { "http" } else { "https" };
        self.endpoint.clone().unwrap_or_else(|| format!("{scheme}://{host}"))
    }

    pub async fn send<T: DeserializeOwned>(&self, call: &Call<'_>) -> Result<T> {
        let failed = |detail: &str| problem!(Unreachable, "cannot {}: {detail}", call.attempt);
        let (mut backoff, mut retries) = (Backoff::default(), 0..RETRIES_ON_503);
        loop {
            let silent = |_| Err(format!("no answer within {}", humantime::format_duration(TIMEOUT)));
            let reply = timeout(TIMEOUT, self.exchange(call)).await.unwrap_or_else(silent);
            let (code, body) = reply.map_err(|cause| failed(&cause))?;
            if code.is_success() {
                // serde reads `[]` as a struct of defaults, which would pass for an empty fleet. Its own message
                // would quote the reply.
                let reply =
                    serde_json::from_slice(&body).ok().filter(|_| body.trim_ascii_start().starts_with(b"{"));
                return reply.ok_or_else(|| failed("the reply is not what Google sends"));
            }
            if code != StatusCode::SERVICE_UNAVAILABLE || retries.next().is_none() {
                return Err(refusal(call, code.as_u16(), &body));
            }
            sleep(backoff.next(TIMEOUT)).await;
        }
    }

    async fn exchange(&self, call: &Call<'_>) -> Result<(StatusCode, Bytes), String> {
        let innermost = |error: BoxError| tidy(&root_cause(&*error), 300);
        let transport = self.transport(call.host).map_err(innermost)?;
        let request = request(call).map_err(|error| error.to_string())?;
        let response = transport.oneshot(request).await.map_err(innermost)?;
        let code = response.status();
        let body = Limited::new(response.into_body(), LARGEST_REPLY).collect().await.map_err(innermost)?;
        Ok((code, body.to_bytes()))
    }

    fn transport(&self, host: &str) -> Result<Transport, BoxError> {
        let mut transports = self.transports.lock();
        if let Some(transport) = transports.get(host) {
            return Ok(transport.clone());
        }
        let mut config = kube::Config::new(self.base(host).parse()?);
        if host != METADATA_HOST {
            config.proxy_url =
                proxy(&config.cluster_url, variable).map(|proxy| proxy.parse::<Uri>()).transpose()?;
        }
        let transport = transport::build(config, Lifetime::Pass)?;
        transports.insert(host.to_owned(), transport.clone());
        Ok(transport)
    }
}

fn request(call: &Call<'_>) -> Result<Request<Body>, http::Error> {
    let head = Request::builder().uri(&call.path).header(header::ACCEPT, "application/json");
    let bearing = |head: Builder, token| head.header(header::AUTHORIZATION, format!("Bearer {token}"));
    match &call.payload {
        Payload::Get { token } => bearing(head, token).body(Body::empty()),
        Payload::Json { token, body } => bearing(head.method(Method::POST), token)
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.to_string().into_bytes().into()),
        Payload::Form { fields, .. } => {
            let form =
                url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields.iter()).finish();
            let head =
                head.method(Method::POST).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
            head.body(form.into_bytes().into())
        }
        Payload::Metadata => head.header("metadata-flavor", "Google").body(Body::empty()),
    }
}

/// APIs put an object under `error`, token endpoints a word, and proxies answer in HTML.
fn refusal(call: &Call<'_>, code: u16, body: &[u8]) -> Problem {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let parts = ["/error", "/error/status", "/error_description", "/error/message"];
    let mut said =
        parts.iter().filter_map(|path| body.pointer(path)?.as_str()).collect::<Vec<_>>().join(": ");
    if let Payload::Get { token: sent }
    | Payload::Json { token: sent, .. }
    | Payload::Form { proof: sent, .. } = &call.payload
    {
        said = said.replace(*sent, "<token>");
    }
    let said = if said.is_empty() { format!("HTTP {code}") } else { tidy(&said, 400) };
    let (reason, advice) = match (code, &call.payload) {
        (400 | 401 | 403, Payload::Form { .. }) => (Reason::Unauthorized, call.advice),
        (401, _) => (Reason::Unauthorized, "check the credentials"),
        (403, _) | (404, Payload::Metadata) => (Reason::Forbidden, call.advice),
        (400 | 404, Payload::Get { .. }) => (Reason::Rejected, "check projectIds"),
        (400 | 404, _) => (Reason::Rejected, call.advice),
        _ => (Reason::Unreachable, "it is tried again"),
    };
    Problem::new(reason, format!("cannot {}: {}; {advice}", call.attempt, said.trim_end_matches('.')))
}

/// The proxy for a member's kubeconfig. Tenants read that, so a proxy with a login is left out.
pub fn public_proxy(server: &str) -> Option<String> {
    proxy(&server.parse().ok()?, variable).filter(|proxy| !proxy.contains('@'))
}

fn variable(name: &str) -> Option<String> {
    let spellings = [name.to_owned(), name.to_lowercase()];
    spellings.iter().filter_map(|name| env::var(name).ok()).find(|value| !value.is_empty())
}

/// `HTTPS_PROXY` and `NO_PROXY`, as kubectl reads them: loopback is exempt.
fn proxy(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let host = server.host()?.trim_matches(['[', ']']);
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
        return None;
    }
    let proxy = variable("HTTPS_PROXY")?;
    let proxy = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    let matcher =
        Matcher::builder().https(proxy.clone()).no(variable("NO_PROXY").unwrap_or_default()).build();
    matcher.intercept(server).map(|_| proxy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_has_one_reason_and_never_repeats_the_credential() {
        let get = || Payload::Get { token: "s3cret" };
        let form = || Payload::Form { fields: &[], proof: "s3cret" };
        for (payload, code, body, reason, said) in [
            (
                get(),
                401,
                r#"{"error":{"message":"bad s3cret."}}"#,
                Reason::Unauthorized,
                "bad <token>; check the credentials",
            ),
            (
                get(),
                403,
                r#"{"error":{"status":"DENIED","message":"no"}}"#,
                Reason::Forbidden,
                "DENIED: no; ask",
            ),
            (get(), 404, "<html>", Reason::Rejected, "HTTP 404; check projectIds"),
            (get(), 302, "", Reason::Unreachable, "HTTP 302; it is tried again"),
            (get(), 429, "{}", Reason::Unreachable, "HTTP 429; it is tried again"),
            (
                form(),
                400,
                r#"{"error":"bad","error_description":"s3cret"}"#,
                Reason::Unauthorized,
                "bad: <token>; ask",
            ),
        ] {
            let call = Call { attempt: "list", host: "", path: String::new(), payload, advice: "ask" };
            assert_eq!(
                refusal(&call, code, body.as_bytes()),
                Problem::new(reason, format!("cannot list: {said}"))
            );
        }
    }

    #[test]
    fn the_proxy_is_for_https_beyond_loopback_and_no_proxy() {
        let variable = |name: &str| {
            Some(if name == "HTTPS_PROXY" { "proxy.example:3128" } else { ".internal" }.to_owned())
        };
        for (server, expected) in [
            ("https://hub.example", Some("http://proxy.example:3128")),
            ("https://hub.internal", None),
            ("http://hub.example", None),
            ("https://127.0.0.1:8443", None),
        ] {
            assert_eq!(proxy(&server.parse().unwrap(), variable).as_deref(), expected, "{server}");
        }
    }
}
