//! The proxy's connections, and the way of one request through it.

use std::{
    io,
    pin::pin,
    sync::{Arc, atomic::Ordering},
};

use bytes::Bytes;
use futures::stream;
use http::{Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::{
    ServerConfig,
    pki_types::{PrivateKeyDer, pem::PemObject},
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::{Action, Request, Rule, Shared, Wire};
use crate::harness::{cluster::Cluster, transport::certificates};

type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Headers that describe one hop, and not the message.
const HOP_BY_HOP: [&str; 4] = ["host", "connection", "transfer-encoding", "te"];

pub fn tls(cluster: &Cluster) -> ServerConfig {
    let key = PrivateKeyDer::from_pem_file(cluster.file(&format!("{}/apiserver.key", cluster.name)));
    ServerConfig::builder_with_provider(crate::harness::transport::crypto())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(certificates(&cluster.kubeconfig().ca), key.unwrap())
        .unwrap()
}

pub(super) async fn accept(listener: TcpListener, tls: ServerConfig, shared: Arc<Shared>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else { continue };
        let mut tls = tls.clone();
        tls.alpn_protocols = vec![b"http/1.1".to_vec()];
        if shared.http2.load(Ordering::SeqCst) {
            tls.alpn_protocols.insert(0, b"h2".to_vec());
        }
        tokio::spawn(hold(socket, TlsAcceptor::from(Arc::new(tls)), shared.clone()));
    }
}

/// Keeps a connection for as long as the wire allows.
async fn hold(socket: TcpStream, tls: TlsAcceptor, shared: Arc<Shared>) {
    shared.opened.fetch_add(1, Ordering::SeqCst);
    shared.open.fetch_add(1, Ordering::SeqCst);
    let mut wire = shared.wire.subscribe();
    let mut conversation = pin!(converse(socket, tls, shared.clone()));
    let at_first = *wire.borrow_and_update();
    if at_first == Wire::Open {
        tokio::select! {
            biased;
            _ = wire.changed() => {}
            _ = &mut conversation => {}
        }
    }
    // The conversation owns the socket. While it is kept and not polled, the peer hears nothing at all.
    let _ = wire.wait_for(|now| *now != Wire::Dropping).await;
    shared.open.fetch_sub(1, Ordering::SeqCst);
}

async fn converse(socket: TcpStream, tls: TlsAcceptor, shared: Arc<Shared>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let stream = tls.accept(socket).await?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2".as_slice());
    let stream = TokioIo::new(stream);
    let service = service_fn(move |request: http::Request<Incoming>| answer(request, shared.clone()));
    let outcome = if is_http2 {
        let connection = http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service);
        connection.await
    } else {
        let connection = http1::Builder::new().serve_connection(stream, service);
        connection.await
    };
    outcome.map_err(io::Error::other)
}

async fn answer(incoming: http::Request<Incoming>, shared: Arc<Shared>) -> io::Result<Response<Body>> {
    let (head, body) = incoming.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let request = Request::new(head, &body, &shared.scope);
    let index = {
        let mut log = shared.log.lock();
        log.push(request.clone());
        log.len() - 1
    };
    let mut rules = shared.rule.subscribe();
    let rule: Rule = rules.borrow_and_update().clone();
    // In a task of its own, a request that was let through reaches the server even if its client dies.
    let exchange = tokio::spawn(async move {
        let seen = request.clone();
        let response = match tokio::task::spawn_blocking(move || rule(&seen)).await? {
            Action::Forward => {
                forward(&request, &format!("{}?{}", request.path, request.query), &shared).await?
            }
            Action::ForwardTo(target) => forward(&request, &target, &shared).await?,
            Action::Answer { code, headers, body } => canned(code, headers, body),
            Action::Endless => endless(),
            Action::Hang => {
                let _ = rules.changed().await;
                return Err(io::Error::other("the request hung"));
            }
            Action::Reset => return Err(io::Error::other("the request was reset")),
        };
        shared.log.lock()[index].status = Some(response.status().as_u16());
        Ok(response)
    });
    exchange.await?
}

async fn forward(request: &Request, target: &str, shared: &Shared) -> io::Result<Response<Body>> {
    let upstream = &shared.upstream;
    let admin = upstream.kubeconfig();
    let mut outgoing = http::Request::builder()
        .method(request.method.as_str())
        .uri(format!("{}{target}", admin.server))
        .body(Full::from(request.body.clone()))
        .map_err(io::Error::other)?;
    outgoing.headers_mut().clone_from(&request.headers);
    for name in HOP_BY_HOP {
        outgoing.headers_mut().remove(name);
    }
    let mut response = upstream.client.request(outgoing).await.map_err(io::Error::other)?;
    for name in HOP_BY_HOP {
        response.headers_mut().remove(name);
    }
    Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}

fn canned(code: u16, headers: Vec<(&'static str, String)>, body: String) -> Response<Body> {
    let mut response = Response::builder().status(code);
    for (name, value) in headers {
        response = response.header(name, value);
    }
    response.body(Full::<Bytes>::from(body).map_err(io::Error::other).boxed_unsync()).unwrap()
}

fn endless() -> Response<Body> {
    let start = Bytes::from_static(br#"{"padding":""#);
    let chunks = std::iter::once(start).chain(std::iter::repeat(Bytes::from(vec![b'x'; 64 * 1024])));
    let frames = stream::iter(chunks.map(|chunk| Ok::<_, io::Error>(Frame::data(chunk))));
    let response = Response::builder().header(header::CONTENT_TYPE, "application/json");
    response.body(StreamBody::new(frames).boxed_unsync()).unwrap()
}
