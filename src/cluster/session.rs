use std::{sync::Arc, time::Duration};

use bindery_api::markers::FIELD_MANAGER;
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use kube::client::Body;
use secrecy::{ExposeSecret, SecretString};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};
use tower::BoxError;

use super::{
    error::{Cause, Error, Reply},
    limits::ServerLimits,
    text::escaped,
    transport::{self, Lifetime, Transport},
};
use crate::{
    decide::removal::Deletion,
    object::{Kind, Meta, Object, Place, Version},
    telemetry,
};

/// etcd stores 1.5 MiB an object by default. A page of a list that is larger is asked for again, in parts.
pub(super) const LARGEST_REPLY: usize = 32 << 20;
/// A server that is overloaded gets this many more tries. After that the caller backs off.
const RETRIES_ON_429: usize = 2;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(2);

pub(super) const JSON: &str = "application/json";
pub(super) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// Requests to one cluster as one user, each bounded in time and size.
#[derive(Clone)]
pub struct Session {
    transport: Arc<Transport>,
    limits: ServerLimits,
    cluster: &'static str,
    pub(super) timeout: Duration,
    acting_as: Option<Arc<str>>,
    /// To blot out, should a server repeat it.
    pub(super) token: Option<Arc<SecretString>>,
}

/// One request.
pub(super) struct Call<'a> {
    pub verb: &'static str,
    pub subject: Option<(&'a Kind, &'a Place)>,
    pub path: String,
    pub accept: &'static str,
    pub body: Option<(&'static str, Bytes)>,
}

impl<'a> Call<'a> {
    pub fn new(verb: &'static str, kind: &'a Kind, place: &'a Place, suffix: &str) -> Self {
        Self { verb, subject: Some((kind, place)), path: kind.path(place) + suffix, accept: JSON, body: None }
    }

    fn apply(kind: &'a Kind, place: &'a Place, options: &str, object: &impl Serialize) -> Self {
        // An apply refuses unknown fields anyway. Validation would only parse the body a second time.
        let query = format!("?fieldManager={FIELD_MANAGER}&force=true&fieldValidation=Ignore{options}");
        Self::new("apply", kind, place, &query).sending("application/apply-patch+yaml", object)
    }

    fn sending(mut self, content_type: &'static str, body: &impl Serialize) -> Self {
        self.body = Some((content_type, escaped(serde_json::to_string(body).unwrap_or_default()).into()));
        self
    }

    pub fn failed(&self, cause: Cause) -> Error {
        let target = match self.subject {
            None => self.path.clone(),
            Some((kind, place)) if !place.name.is_empty() => format!("{} {place}", kind.resource()),
            Some((kind, place)) if place.namespace.is_empty() => kind.resource(),
            Some((kind, place)) => format!("{} in namespace {}", kind.resource(), place.namespace),
        };
        let confidential = self.subject.is_some_and(|(kind, _)| kind.is("", "Secret"));
        Error { attempt: format!("{} {target}", self.verb), cause, confidential }
    }
}

impl Session {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    pub(super) fn open(config: kube::Config, lifetime: Lifetime) -> Result<Self, BoxError> {
        let token = config.auth_info.token.clone().filter(|token| !token.expose_secret().is_empty());
        let (limits, token) = (ServerLimits::of(&config.cluster_url), token.map(Arc::new));
        let cluster = if lifetime == Lifetime::Process { "consumer" } else { "provider" };
        let transport = Arc::new(transport::build(config, lifetime)?);
        Ok(Self { transport, limits, cluster, timeout: Self::DEFAULT_TIMEOUT, acting_as: None, token })
    }

    /// For a simulated server.
    #[cfg(test)]
    pub fn over(transport: Transport) -> Self {
        let (limits, timeout) = (ServerLimits::of(&http::Uri::default()).exempt(), Self::DEFAULT_TIMEOUT);
        let transport = Arc::new(transport);
        Self { transport, limits, cluster: "provider", timeout, acting_as: None, token: None }
    }

    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// The same connections, for the few requests that must not wait behind the others.
    pub fn unqueued(&self) -> Self {
        Self { limits: self.limits.exempt(), ..self.clone() }
    }

    /// The same connections, impersonating a ServiceAccount.
    pub fn acting_as(&self, namespace: &str, account: &str) -> Self {
        let user = format!("system:serviceaccount:{namespace}:{account}");
        Self { acting_as: Some(user.into()), ..self.clone() }
    }

    /// A kube client on the same connections, and within the same limits.
    pub fn client(&self) -> kube::Client {
        let session = self.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let session = session.clone();
            async move {
                let watching = request.uri().query().is_some_and(|query| query.contains("watch=true"));
                let known = VERBS.iter().find(|(_, method)| method == request.method());
                let verb = known.map_or("get", |(verb, _)| verb);
                let sent =
                    session.limits.admit(session.send(if watching { "watch" } else { verb }, request)).await;
                let failed = |cause| Error { attempt: "send a request".into(), cause, confidential: false };
                sent.map(|(response, _)| response).map_err(failed)
            }
        });
        kube::Client::new(service, "default")
    }

    /// `None` only if the API server itself says that this object does not exist.
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, place: &Place) -> Reply<Option<T>> {
        self.optional(Call::new("get", kind, place, ""), place).await
    }

    /// The same, for a Rust type.
    pub async fn read<K>(&self, place: &Place) -> Reply<Option<K>>
    where
        K: kube::Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        self.get(&Kind::of::<K>(), place).await
    }

    pub async fn get_meta(&self, kind: &Kind, place: &Place) -> Reply<Option<Meta>> {
        let call = Call { accept: METADATA, ..Call::new("get", kind, place, "") };
        Ok(self.optional::<Object>(call, place).await?.map(|object| object.metadata))
    }

    pub async fn get_path<T: DeserializeOwned>(&self, path: &str) -> Reply<T> {
        self.call(&Call { verb: "get", subject: None, path: path.into(), accept: JSON, body: None }).await
    }

    /// Server-side apply, with force. Put a `resourceVersion` in `object` to make it conditional.
    pub async fn apply<T: DeserializeOwned>(&self, kind: &Kind, place: &Place, object: &Value) -> Reply<T> {
        self.call(&Call::apply(kind, place, "", object)).await
    }

    /// Whether the server would take this apply.
    pub async fn dry_run_apply(&self, kind: &Kind, place: &Place, object: &Value) -> Reply<()> {
        self.call::<IgnoredAny>(&Call::apply(kind, place, "&dryRun=All", object)).await.map(drop)
    }

    /// The same, with the warnings that the server adds.
    pub async fn dry_run_warnings(&self, kind: &Kind, place: &Place, object: &Value) -> Reply<Vec<String>> {
        let (response, _) = self.start(&Call::apply(kind, place, "&dryRun=All", object)).await?;
        // As in `299 - "text"`.
        let text = |header: &HeaderValue| {
            serde_json::from_slice::<String>(header.as_bytes().splitn(3, |byte| *byte == b' ').nth(2)?).ok()
        };
        let blot = |text: String| {
            self.token.iter().fold(text, |text, token| text.replace(token.expose_secret(), "<token>"))
        };
        Ok(response.headers().get_all(header::WARNING).iter().filter_map(text).map(blot).collect())
    }

    /// A JSON merge patch, or a JSON patch if `patch` is an array. `subresource` is empty, or such as `/status`.
    pub async fn patch<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        place: &Place,
        subresource: &str,
        patch: &Value,
    ) -> Reply<T> {
        let content_type =
            if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        let suffix = format!("{subresource}?fieldManager={FIELD_MANAGER}&fieldValidation=Ignore");
        self.call(&Call::new("patch", kind, place, &suffix).sending(content_type, patch)).await
    }

    /// What a JSON patch would leave, without the fields that the server does not know.
    pub async fn dry_run_patch<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        place: &Place,
        patch: &Value,
    ) -> Reply<T> {
        let call = Call::new("patch", kind, place, "?dryRun=All&fieldValidation=Ignore");
        self.call(&call.sending("application/json-patch+json", patch)).await
    }

    /// A JSON patch that carries values of a source, so an unknown field is refused as in an apply.
    pub async fn rewrite(&self, kind: &Kind, place: &Place, patch: &Value, dry_run: bool) -> Reply<Object> {
        let dry_run = if dry_run { "&dryRun=All" } else { "" };
        let suffix = format!("?fieldManager={FIELD_MANAGER}&fieldValidation=Strict{dry_run}");
        self.call(&Call::new("patch", kind, place, &suffix).sending("application/json-patch+json", patch))
            .await
    }

    /// A POST to the collection in `place.namespace`; or, if `place` has a name, to a subresource in `suffix`.
    pub async fn create<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        place: &Place,
        suffix: &str,
        object: &impl Serialize,
    ) -> Reply<T> {
        self.call(&Call::new("create", kind, place, suffix).sending(JSON, object)).await
    }

    /// Deletes a copy. Returns it while finalizers hold it.
    pub async fn delete(&self, kind: &Kind, place: &Place, leave: &Deletion) -> Reply<Option<Object>> {
        let reply: Option<Object> = self.delete_if(kind, place, leave.preconditions()).await?;
        Ok(reply.filter(|object| object.metadata.deleting()))
    }

    /// Deletes a part of bindery itself, such as a Binding, a Lease or a role: never a copy. With `at`, it
    /// must be in exactly that state. Returns whether it existed.
    pub async fn delete_own(&self, kind: &Kind, place: &Place, at: Option<&Version>) -> Reply<bool> {
        let state = at.map(|at| json!({ "uid": at.uid, "resourceVersion": at.resource_version }));
        Ok(self.delete_if(kind, place, json!(state)).await?.is_some())
    }

    async fn delete_if(&self, kind: &Kind, place: &Place, state: Value) -> Reply<Option<Object>> {
        let options = json!({ "preconditions": state, "propagationPolicy": "Background" });
        self.optional(Call::new("delete", kind, place, "").sending(JSON, &options), place).await
    }

    /// Replaces the status of this object, and never that of a successor with its name.
    pub async fn replace_status<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        meta: &Meta,
        status: &impl Serialize,
    ) -> Reply<T> {
        let patch = json!([
            { "op": "test", "path": "/metadata/uid", "value": meta.uid },
            { "op": "add", "path": "/status", "value": status },
        ]);
        self.patch(kind, &meta.place(), "/status", &patch).await
    }

    /// Adds or removes a finalizer, on exactly this state of an object.
    pub async fn set_finalizer<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        meta: &Meta,
        finalizer: &str,
        present: bool,
    ) -> Reply<T> {
        let others = meta.finalizers.iter().map(String::as_str).filter(|other| *other != finalizer);
        let finalizers: Vec<_> = others.chain(present.then_some(finalizer)).collect();
        let patch = meta.version().patch(json!({ "finalizers": finalizers }));
        self.patch(kind, &meta.place(), "", &patch).await
    }

    async fn optional<T: DeserializeOwned>(&self, call: Call<'_>, place: &Place) -> Reply<Option<T>> {
        match self.call(&call).await {
            Err(error) if error.says_absent(&place.name) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, call: &Call<'_>) -> Reply<T> {
        let (response, deadline) = self.start(call).await?;
        let body = self.read_body(response, deadline).await.map_err(|cause| call.failed(cause))?;
        // serde's message would quote the reply.
        serde_json::from_slice(&body).map_err(|_| call.failed(Cause::Unreadable))
    }

    /// Sends a call, up to the headers of a good reply.
    pub(super) async fn start(&self, call: &Call<'_>) -> Reply<(Response<Incoming>, Instant)> {
        let mut retries = 0..RETRIES_ON_429;
        loop {
            let attempt = async {
                let (response, deadline) = self.send(call.verb, request(call)?).await?;
                let retry = response.status() == StatusCode::TOO_MANY_REQUESTS && retries.next().is_some();
                if retry {
                    // Waiting in place slows everything else that is bound for this server.
                    sleep(retry_after(&response)).await;
                }
                Ok((!retry).then_some((response, deadline)))
            };
            // Boxed, since every future around this one would otherwise grow by its size.
            let sent =
                Box::pin(self.limits.admit(Box::pin(attempt))).await.map_err(|cause| call.failed(cause))?;
            let Some((response, deadline)) = sent else { continue };
            let code = response.status();
            if code.is_success() {
                return Ok((response, deadline));
            }
            let body = self.read_body(response, deadline).await.unwrap_or_default();
            return Err(call.failed(Cause::from_reply(code.as_u16(), &body).blot(self.token.as_deref())));
        }
    }

    async fn send(
        &self,
        verb: &'static str,
        mut request: Request<Body>,
    ) -> Result<(Response<Incoming>, Instant), Cause> {
        if let Some(user) = &self.acting_as {
            let user = HeaderValue::from_str(user).map_err(|error| Cause::from_transport(&error))?;
            request.headers_mut().insert("impersonate-user", user);
        }
        let deadline = Instant::now() + self.timeout;
        let response = match timeout_at(deadline, transport::send(&self.transport, request)).await {
            Ok(response) => response.map_err(|error| Cause::from_transport(&*error)),
            Err(_) => Err(Cause::Timeout(self.timeout)),
        };
        telemetry::count_request(self.cluster, verb, response.as_ref().ok().map(Response::status));
        Ok((response?, deadline))
    }

    async fn read_body(&self, response: Response<Incoming>, deadline: Instant) -> Result<Bytes, Cause> {
        let limit = if response.status().is_success() { LARGEST_REPLY } else { 1 << 20 };
        match timeout_at(deadline, Limited::new(response.into_body(), limit).collect()).await {
            Ok(Ok(body)) => Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Cause::TooLarge),
            Ok(Err(error)) => Err(Cause::from_transport(&*error)),
            Err(_) => Err(Cause::Timeout(self.timeout)),
        }
    }
}

impl Cause {
    pub(super) fn blot(mut self, token: Option<&SecretString>) -> Self {
        if let (Self::Status(status), Some(token)) = (&mut self, token) {
            status.message = status.message.replace(token.expose_secret(), "<token>");
        }
        self
    }
}

const VERBS: [(&str, Method); 5] = [
    ("create", Method::POST),
    ("patch", Method::PATCH),
    ("apply", Method::PATCH),
    ("update", Method::PUT),
    ("delete", Method::DELETE),
];

fn request(call: &Call<'_>) -> Result<Request<Body>, Cause> {
    let method =
        VERBS.into_iter().find(|(verb, _)| *verb == call.verb).map_or(Method::GET, |(_, method)| method);
    let head = Request::builder().method(method).uri(&call.path).header(header::ACCEPT, call.accept);
    let request = match &call.body {
        Some((format, body)) => head.header(header::CONTENT_TYPE, *format).body(body.clone().into()),
        None => head.body(Body::empty()),
    };
    request.map_err(|error| Cause::from_transport(&error))
}

fn retry_after(response: &Response<Incoming>) -> Duration {
    let seconds =
        response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(1).max(1)).min(LONGEST_RETRY_AFTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_is_blotted_out_of_a_reply_and_an_empty_one_leaves_it_whole() {
        for (token, expected) in [("hunter2", "<token> is forbidden"), ("", "hunter2 is forbidden")] {
            let mut config = kube::Config::new("https://127.0.0.1:1".parse().unwrap());
            (config.root_cert, config.auth_info.token) = (Some(Vec::new()), Some(token.into()));
            let reply = json!({"kind": "Status", "code": 403, "message": "hunter2 is forbidden"});
            let cause = Cause::from_reply(403, reply.to_string().as_bytes());
            let Cause::Status(status) =
                cause.blot(Session::open(config, Lifetime::Pass).unwrap().token.as_deref())
            else {
                panic!("it is no longer a status")
            };
            assert_eq!(status.message, expected);
        }
    }
}
