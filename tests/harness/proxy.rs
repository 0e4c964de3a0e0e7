//! A proxy before an API server that records requests and injects faults.
//!
//! It shows that server's own certificate and passes the token on, so only the address in a kubeconfig
//! changes. Client certificates do not get through it.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::watch, task::AbortHandle};

pub use self::{
    action::Action,
    request::Request,
    writes::{Tripwire, assert_no_writes, settle, wait_idle},
};
use super::{cluster::Cluster, kubeconfig::Kubeconfig, transport::RUNTIME, wait::retry};

mod action;
mod request;
mod serve;
mod writes;

type Rule = Arc<dyn Fn(&Request) -> Action + Send + Sync>;

/// What becomes of connections. Every announcement of it ends or freezes those that are open.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wire {
    Open,
    Dropping,
    Refusing,
}

struct Shared {
    upstream: Cluster,
    /// What a request must mention to be this test's own.
    scope: String,
    rule: watch::Sender<Rule>,
    wire: watch::Sender<Wire>,
    http2: AtomicBool,
    log: Mutex<Vec<Request>>,
    forgotten: AtomicUsize,
    opened: AtomicUsize,
    open: AtomicUsize,
}

#[derive(Clone)]
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    listener: AbortHandle,
}

impl Proxy {
    pub(super) fn start(cluster: &Cluster, scope: &str) -> Self {
        let forward: Rule = Arc::new(|_: &Request| Action::Forward);
        let shared = Arc::new(Shared {
            upstream: cluster.clone(),
            scope: scope.to_owned(),
            rule: watch::Sender::new(forward),
            wire: watch::Sender::new(Wire::Open),
            http2: AtomicBool::new(true),
            log: Mutex::new(Vec::new()),
            forgotten: AtomicUsize::new(0),
            opened: AtomicUsize::new(0),
            open: AtomicUsize::new(0),
        });
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = socket.local_addr().unwrap();
        let listener =
            RUNTIME.spawn(serve::accept(socket, serve::tls(cluster), shared.clone())).abort_handle();
        Self { address, shared, listener }
    }

    pub(super) fn close(&self) {
        self.listener.abort();
        self.refuse();
        self.set_rule(|_| Action::Reset);
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// The admin's kubeconfig, through this proxy.
    pub fn kubeconfig(&self) -> Kubeconfig {
        self.shared.upstream.kubeconfig().with_server(&self.url())
    }

    /// Decides each request from now on. Open watches go on.
    ///
    /// The rule has a thread to itself. It may sleep to delay a request, or use the harness to change an
    /// object just before the request reaches it.
    pub fn set_rule(&self, rule: impl Fn(&Request) -> Action + Send + Sync + 'static) {
        let rule: Rule = Arc::new(rule);
        self.shared.rule.send_replace(rule);
    }

    /// Serves the API under a path such as `/k8s/clusters/c-1`, and nowhere else.
    pub fn strip_prefix(&self, prefix: &str) {
        let prefix = prefix.to_owned();
        self.set_rule(move |request| match request.path.strip_prefix(prefix.as_str()) {
            Some(path) => Action::ForwardTo(format!("{path}?{}", request.query)),
            None => Action::text(404, "404 page not found"),
        });
    }

    /// Goes silent, as a lost network does: no byte moves on any connection, and none is closed.
    pub fn drop_traffic(&self) {
        self.shared.wire.send_replace(Wire::Dropping);
    }

    /// Closes every connection, and each new one at once. The port stays ours, so nobody else can answer there.
    pub fn refuse(&self) {
        self.shared.wire.send_replace(Wire::Refusing);
    }

    /// Forwards everything again. Requests that hung, and connections that were silent, fail.
    pub fn heal(&self) {
        self.set_rule(|_| Action::Forward);
        self.shared.wire.send_if_modified(|wire| std::mem::replace(wire, Wire::Open) != Wire::Open);
    }

    /// Offers only HTTP/1.1 to new connections, as some load balancers do.
    pub fn disable_http2(&self) {
        self.shared.http2.store(false, Ordering::SeqCst);
    }

    /// The requests that have arrived since the last [`Proxy::forget`].
    pub fn requests(&self) -> Vec<Request> {
        let log = self.shared.log.lock();
        log[self.shared.forgotten.load(Ordering::SeqCst)..].to_vec()
    }

    /// The [`Proxy::requests`] that `wanted` picks.
    pub fn matching(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        let log = self.shared.log.lock();
        log.iter()
            .skip(self.shared.forgotten.load(Ordering::SeqCst))
            .filter(|seen| wanted(seen))
            .cloned()
            .collect()
    }

    pub fn writes(&self) -> Vec<Request> {
        self.matching(Request::is_write)
    }

    /// Waits until at least `count` requests match, and returns them.
    #[track_caller]
    pub fn wait_requests(&self, count: usize, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        retry(&format!("{count} matching requests"), || {
            let found = self.matching(&wanted);
            if found.len() >= count { Ok(found) } else { Err(format!("{found:#?}")) }
        })
    }

    pub fn forget(&self) {
        let log = self.shared.log.lock();
        self.shared.forgotten.store(log.len(), Ordering::SeqCst);
    }

    pub fn open_connections(&self) -> usize {
        self.shared.open.load(Ordering::SeqCst)
    }

    /// How many were ever accepted, refused ones included.
    pub fn total_connections(&self) -> usize {
        self.shared.opened.load(Ordering::SeqCst)
    }
}
