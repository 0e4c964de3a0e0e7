//! Opening a TCP connection, directly or through a proxy.

use std::{net::SocketAddr, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::{StreamExt, stream::FuturesUnordered};
use http::Uri;
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use tokio::{
    net::{TcpStream, lookup_host},
    time::sleep,
};
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

type TcpDialer = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

/// How long one address has before the next is tried beside it, as RFC 8305 advises.
const HEAD_START: Duration = Duration::from_millis(250);
const MOST_ADDRESSES: usize = 16;

pub fn dialer(proxy: Option<&Uri>) -> Result<TcpDialer, BoxError> {
    let tcp = TcpDialer::new(tower::service_fn(resolve_and_connect));
    let Some(proxy) = proxy else {
        return Ok(tcp);
    };
    let login =
        proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@')).map(|(login, _)| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            (unescape(user), unescape(password))
        });
    // Through a proxy nothing fills in the default port.
    let with_port = |server: Uri| match (server.host(), server.port()) {
        (Some(host), None) => format!("https://{host}:443").parse().unwrap_or(server),
        _ => server,
    };
    match proxy.scheme_str() {
        Some("http") => {
            let mut tunnel = Tunnel::new(proxy.clone(), tcp);
            if let Some((user, password)) = login {
                tunnel = tunnel
                    .with_auth(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).parse()?);
            }
            Ok(TcpDialer::new(tunnel.map_request(with_port).map_err(BoxError::from)))
        }
        Some("socks5") => {
            let mut socks = SocksV5::new(proxy.clone(), tcp);
            if let Some((user, password)) = login {
                socks = socks.with_auth(user, password);
            }
            Ok(TcpDialer::new(socks.map_request(with_port).map_err(BoxError::from)))
        }
        _ => Err("a proxy's URL must start with http:// or socks5://".into()),
    }
}

fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

async fn resolve_and_connect(server: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("https") { 443 } else { 80 });
    connect(lookup_host((host, port)).await?.take(MOST_ADDRESSES).collect()).await
}

/// hyper tries the addresses of one family in turn, so one that drops packets would hold up every fresh client.
async fn connect(addresses: Vec<SocketAddr>) -> Result<TokioIo<TcpStream>, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(75)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(10)));
    tcp.set_keepalive_retries(Some(3));
    let (mut untried, mut attempts) = (addresses.into_iter(), FuturesUnordered::new());
    let mut failure = BoxError::from("the server's name has no address");
    loop {
        if let Some(address) = untried.next() {
            attempts.push(tcp.clone().oneshot(format!("http://{address}").parse()?));
        }
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(stream)) => return Ok(stream),
                Some(Err(error)) => failure = error.into(),
                None => return Err(failure),
            },
            () = sleep(HEAD_START), if untried.len() > 0 => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::{net::TcpSocket, time::timeout};

    use super::*;

    #[tokio::test]
    async fn an_address_that_drops_packets_or_refuses_gives_way_to_the_next() {
        let [silent, closed, open] = [(); 3].map(|()| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            socket
        });
        let addresses = [&silent, &closed, &open].map(|socket| socket.local_addr().unwrap());
        // The kernel drops a SYN once the backlog is full.
        let (_silent, _open) = (silent.listen(0).unwrap(), open.listen(8).unwrap());
        let mut backlog = Vec::new();
        while let Ok(stream) = timeout(HEAD_START, TcpStream::connect(addresses[0])).await {
            backlog.push(stream.unwrap());
        }

        let stream = timeout(Duration::from_mins(1), connect(addresses.into())).await.unwrap().unwrap();
        assert_eq!(stream.inner().peer_addr().unwrap(), addresses[2]);
        assert!(connect(vec![addresses[1]]).await.is_err());
    }
}
