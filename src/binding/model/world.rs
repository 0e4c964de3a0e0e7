//! Two simulated clusters behind a slow and lossy network. Each write of a copy is judged by what is true when it
//! lands, and not by what the controller has observed.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use async_trait::async_trait;
use bindery_api::markers::{DELETION_POLICY, OWNER, Owner};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Frame, client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::watch, time::sleep};
use tower::BoxError;

use super::server::{Call, Id, Server, failure};
use crate::{
    cluster::{Connection, Identity, Session, transport::Transport},
    link::{Dialer, ProviderState},
    object::{Kind, Place, Problem},
};

pub const NAMES: [&str; 3] = ["a", "b", "c"];

pub fn widget(name: &str) -> Id {
    ("widgets".into(), "team".into(), name.into())
}

pub fn binding() -> Id {
    ("bindings".into(), "team".into(), "main".into())
}

pub fn is_ours(copy: &Value) -> bool {
    copy["metadata"]["labels"][OWNER]
        == Owner { consumer: "home".into(), namespace: "team".into(), name: "main".into() }.label()
}

#[derive(Default)]
pub struct World {
    pub consumer: Server,
    pub provider: Server,
    pub rng: fastrand::Rng,
    pub stormy: bool,
    pub provider_is_down: bool,
    /// The UIDs of the copies whose deletion the policy has called for at some moment.
    doomed: BTreeSet<String>,
    pub violations: Vec<String>,
    pub seen: BTreeSet<&'static str>,
    changed: watch::Sender<()>,
}

impl World {
    /// Call this after every change.
    pub fn witness(&mut self) {
        self.changed.send_replace(());
        let Some(binding) = self.consumer.objects.get(&binding()) else { return };
        let policy = &binding["spec"]["deletionPolicy"];
        let unbinds =
            binding["metadata"]["deletionTimestamp"].is_string() || binding["spec"]["resources"][0].is_null();
        let orphaned = |object: &Value| object["metadata"]["annotations"][DELETION_POLICY] == "Orphan";
        for (id, copy) in self.provider.objects.iter().filter(|(_, copy)| is_ours(copy) && !orphaned(copy)) {
            let goes = match self.consumer.objects.get(id) {
                Some(source) if orphaned(source) => false,
                Some(source) if source["metadata"]["deletionTimestamp"].is_string() => policy != "Orphan",
                source => policy == "Delete" && (unbinds || source.is_none()),
            };
            self.doomed.extend(goes.then(|| copy["metadata"]["uid"].to_string()));
        }
    }

    fn serve(&mut self, provider: bool, call: &Call) -> (u16, Value) {
        if provider && self.provider_is_down {
            return failure(503, "ServiceUnavailable", "");
        }
        let server = if provider { &mut self.provider } else { &mut self.consumer };
        let (before, changes) = (server.objects.get(&call.id).cloned(), server.log.len());
        let reply = server.serve(call);
        if reply.0 == 409 && call.id.0 == "widgets" {
            self.seen.insert("a write is out of date");
        }
        if server.log.len() == changes {
            return reply;
        }
        if let Some(before) = before.filter(|_| provider) {
            self.judge(call, &before, &reply.1);
        }
        self.witness();
        if self.stormy && self.rng.u8(..12) == 0 {
            self.seen.insert("a write lands and its reply is lost");
            return failure(504, "Timeout", "");
        }
        reply
    }

    fn judge(&mut self, call: &Call, before: &Value, after: &Value) {
        let source = self.consumer.objects.get(&call.id);
        let deleted = source.is_some_and(|source| source["metadata"]["deletionTimestamp"].is_string());
        let deed = match (call.method.as_str(), is_ours(before), is_ours(after)) {
            _ if before["spec"]["foreign"] == true => Err("somebody else's object is written"),
            ("DELETE", ours, _) if !ours || !self.doomed.contains(&before["metadata"]["uid"].to_string()) => {
                Err("a copy is deleted without cause")
            }
            ("DELETE", ..) if deleted => Ok("a copy is deleted with its source"),
            ("DELETE", ..) if source.is_none() => Ok("a stray is deleted"),
            ("DELETE", ..) => Ok("an unbind deletes a copy"),
            (_, true, false) => Ok("a copy is released"),
            (_, false, _) => Ok("a released copy is taken back"),
            _ if before["spec"]["size"] == -1 => Ok("drift is repaired"),
            _ => Ok("a copy is updated"),
        };
        match deed {
            Ok(deed) => _ = self.seen.insert(deed),
            Err(violation) => self.violations.push(format!("{violation}: {before}")),
        }
    }

    /// Mostly short, and sometimes long enough for much to happen.
    fn delay(&mut self) -> Duration {
        let longest = if self.stormy { [5, 5, 100, 3000][self.rng.usize(..4)] } else { 2 };
        Duration::from_millis(self.rng.u64(1..longest))
    }
}

#[derive(Clone, Default)]
pub struct Network(pub Arc<Mutex<World>>);

impl Network {
    pub fn session(&self, provider: bool) -> Session {
        let network = self.clone();
        Session::over(Transport::new(tower::service_fn(move |request| {
            let (network, (near, far)) = (network.clone(), tokio::io::duplex(1 << 16));
            let answer = service_fn(move |request| network.clone().answer(provider, request));
            tokio::spawn(server::conn::http1::Builder::new().serve_connection(TokioIo::new(far), answer));
            async move {
                let (mut sender, connection) = client::conn::http1::handshake(TokioIo::new(near)).await?;
                tokio::spawn(connection);
                Ok::<_, BoxError>(sender.send_request(request).await?)
            }
        })))
    }

    async fn pause(&self) {
        let delay = self.0.lock().delay();
        sleep(delay).await;
    }

    async fn answer(
        self,
        provider: bool,
        request: Request<hyper::body::Incoming>,
    ) -> Result<Response<impl hyper::body::Body<Data = Bytes, Error = Infallible>>, BoxError> {
        let (head, body) = request.into_parts();
        let call = Call::parse(&head, &body.collect().await?.to_bytes());
        self.pause().await;
        let (code, lines) = if call.query.contains_key("watch") {
            let window = Duration::from_secs(call.query["timeoutSeconds"].parse()?);
            (200, self.events(provider, call).take_until(sleep(window)).boxed())
        } else {
            let (code, reply) = self.0.lock().serve(provider, &call);
            self.pause().await;
            (code, stream::iter([reply]).boxed())
        };
        // A real server sends an event's type before its object.
        let text = |line: Value| match line.get("object") {
            Some(object) => format!("{{\"type\":{},\"object\":{object}}}\n", line["type"]),
            None => line.to_string(),
        };
        let frames = lines.map(move |line| Ok(Frame::data(Bytes::from(text(line)))));
        Ok(Response::builder().status(code).body(StreamBody::new(frames))?)
    }

    /// Each watch lags by itself.
    fn events(self, provider: bool, call: Call) -> impl stream::Stream<Item = Value> {
        let (first, changed) =
            (call.query["resourceVersion"].parse::<usize>().unwrap() - 1, self.0.lock().changed.subscribe());
        stream::unfold(
            (self, call, first, changed),
            move |(network, call, mut position, mut changed)| async move {
                loop {
                    let next = {
                        let world = network.0.lock();
                        let server = if provider { &world.provider } else { &world.consumer };
                        (position < server.log.len()).then(|| server.event(&call, position))
                    };
                    position += usize::from(next.is_some());
                    match next {
                        None => changed.changed().await.ok()?,
                        Some(None) => {}
                        Some(Some(event)) => {
                            network.pause().await;
                            return Some((event, (network, call, position, changed)));
                        }
                    }
                }
            },
        )
    }
}

#[async_trait]
impl Dialer for Network {
    async fn dial(&self, _: &ProviderState) -> Result<Connection, Problem> {
        let session = self.session(true);
        session
            .get_meta(&Kind::of::<k8s_openapi::api::core::v1::Namespace>(), &Place::global("kube-system"))
            .await?;
        Ok(Connection { session, identity: Identity { id: "east".into(), ..Identity::default() } })
    }
}
