//! A stand-in for the server of Flux's source-controller, and sources that point to it.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, LazyLock},
    thread,
};

use bindery_api::markers::short_hash;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::tool;
use crate::harness::{Cluster, Object, World, documents, merged};

#[derive(Clone)]
pub enum Answer {
    Whole(Vec<u8>),
    /// Whole, once the lock is free.
    Held(Vec<u8>, Arc<Mutex<()>>),
    CutOff(Vec<u8>),
    Endless,
    Redirect,
}

#[derive(Clone)]
pub struct Host {
    pub address: String,
    answers: Arc<Mutex<HashMap<String, Answer>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Host {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = Self {
            address: listener.local_addr().unwrap().to_string(),
            answers: Arc::default(),
            requests: Arc::default(),
        };
        let own = host.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(own.answer(client))));
        host
    }

    fn answer(&self, mut client: TcpStream) -> io::Result<()> {
        let head: Vec<_> = BufReader::new(&client)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned();
        let answer = self.answers.lock().get(&path).cloned();
        self.requests.lock().push(path);
        let (body, missing) = match answer {
            Some(Answer::Whole(body)) => (body, 0),
            Some(Answer::Held(body, lock)) => {
                drop(lock.lock());
                (body, 0)
            }
            Some(Answer::CutOff(body)) => (body, 1),
            Some(Answer::Endless) => {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                return io::copy(&mut io::repeat(0), &mut client).map(drop);
            }
            Some(Answer::Redirect) => {
                return client.write_all(b"HTTP/1.1 302 Found\r\nlocation: /elsewhere\r\n\r\n");
            }
            None => return client.write_all(b"HTTP/1.1 404 Not Found\r\n\r\n"),
        };
        write!(client, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len() + missing)?;
        client.write_all(&body[..body.len() - missing])
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }

    /// Plays source-controller: this is now the one artifact of the GitRepository `platform`.
    pub fn publish(&self, w: &World, archive: &[u8]) -> Object {
        self.publish_as(w, archive, Answer::Whole(archive.into()), json!({}))
    }

    /// The same, with another answer and a merge patch to `status.artifact`.
    pub fn publish_as(&self, w: &World, archive: &[u8], answer: Answer, changes: Value) -> Object {
        let source = json!({"kind": "GitRepository", "spec": {"url": "https://git.example.com/platform"}});
        self.publish_from(w, &source, archive, answer, changes)
    }

    /// The same, for a source with this `kind` and `spec`.
    pub fn publish_from(
        &self,
        w: &World,
        source: &Value,
        archive: &[u8],
        answer: Answer,
        changes: Value,
    ) -> Object {
        let (kind, spec) =
            (source["kind"].as_str().unwrap(), merged(source["spec"].clone(), json!({"interval": "1m"})));
        let (digest, commit) = (short_hash(archive, 64), short_hash(archive, 40));
        let path = format!("/{}/{}/platform/{commit}.tar.gz", kind.to_lowercase(), w.ns);
        *self.answers.lock() = [(path.clone(), answer)].into();
        let source = w.consumer.object(&format!("source.toolkit.fluxcd.io/v1/{kind}"), &w.ns, "platform");
        source.apply(json!({"spec": spec}));
        let artifact = json!({
            "url": format!("http://{}{path}", self.address),
            "path": path[1..],
            "digest": format!("sha256:{digest}"),
            "revision": format!("main@sha1:{commit}"),
            "lastUpdateTime": "2025-01-01T00:00:00Z",
        });
        source.patch_status(json!({"observedGeneration": 1, "artifact": merged(artifact, changes)}));
        source
    }
}

/// Installs Flux's own CRD of GitRepository.
pub fn install_flux(cluster: &Cluster) {
    install_source(cluster, "GitRepository");
}

pub fn install_source(cluster: &Cluster, kind: &str) {
    static ALL: LazyLock<Vec<Value>> = LazyLock::new(|| {
        documents(&tool("flux", &["install", "--export", "--components=source-controller"]))
    });
    cluster.install(ALL.iter().find(|it| it["spec"]["names"]["kind"] == kind).unwrap().clone());
}

/// An artifact with these files, as Flux builds it.
pub fn artifact(files: &[(&str, &str)]) -> Vec<u8> {
    let scratch = tempfile::tempdir().unwrap();
    let [root, archive] = ["root", "artifact.tgz"].map(|name| scratch.path().join(name));
    for (name, content) in files {
        std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        std::fs::write(root.join(name), content).unwrap();
    }
    tool(
        "flux",
        &["build", "artifact", "--path", root.to_str().unwrap(), "--output", archive.to_str().unwrap()],
    );
    std::fs::read(archive).unwrap()
}
