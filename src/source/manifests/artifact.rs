//! The artifact of a Flux source. One host serves those of every tenant, and none of them is trusted.

use std::{
    cell::Cell,
    io::{self, Read},
    time::Duration,
};

use bindery_api::binding::{SourceKind, SourceRef};
use flate2::read::MultiGzDecoder;
use futures::StreamExt;
use http::Request;
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use sha2::{Digest, Sha256, Sha384, Sha512};
use tower::BoxError;
use url::{Host, Position, Url};

use super::{
    files::{Parsed, Usage, is_manifest},
    set::invalid,
};
use crate::{
    cluster::{
        Session,
        kubeconfig::covers,
        root_cause,
        transport::{self, Lifetime},
    },
    object::{Kind, Object, Place, Problem, Result, problem, tidy},
};

/// Flux's own Service.
pub const DEFAULT_HOSTS: [&str; 2] =
    ["source-controller.flux-system.svc.cluster.local", "source-controller.flux-system.svc"];
const LARGEST_DOWNLOAD: usize = 64 << 20;
/// What all its files unpack to, with those that are not read.
const LARGEST_ARCHIVE: u64 = 512 << 20;
/// The reader of the archive keeps a header in memory, however long that says it is.
const LARGEST_HEADER: u64 = 1 << 20;

pub fn source_kind(kind: SourceKind) -> Kind {
    let plural = match kind {
        SourceKind::GitRepository => "gitrepositories",
        SourceKind::OCIRepository => "ocirepositories",
        SourceKind::Bucket => "buckets",
    };
    let (group, version) = ("source.toolkit.fluxcd.io".into(), "v1".into());
    Kind { group, version, name: kind.to_string(), plural: plural.into(), namespaced: true }
}

pub struct Artifact {
    /// Such as `GitRepository/platform`.
    pub title: String,
    pub revision: String,
    url: String,
    /// What the path of its URL must start with.
    prefix: String,
    digest: String,
    path: Vec<String>,
}

/// The steps of a path, unless it leaves its root.
fn steps(path: &str) -> Option<Vec<String>> {
    let steps = path.split('/').filter(|step| !matches!(*step, "" | "."));
    steps.map(|step| (step != "..").then(|| step.to_owned())).collect()
}

impl Artifact {
    pub async fn find(
        account: &Session,
        namespace: &str,
        SourceRef { kind, name, path }: &SourceRef,
    ) -> Result<Self> {
        let title = format!("{kind}/{name}");
        let unready = |why: &str| problem!(SourceNotReady, "{title}: {why}");
        let path =
            steps(path).ok_or_else(|| invalid(&title, "path leaves the artifact; write it without .."))?;
        let source: Object = match account.get(&source_kind(*kind), &Place::new(namespace, name)).await {
            Err(error) if error.code() == Some(404) => {
                return Err(unready("its kind is not served; install Flux 2.6 or later"));
            }
            source => {
                source?.ok_or_else(|| unready("it does not exist; create it in the Binding's namespace"))?
            }
        };
        let status = source.status().unwrap_or(&Value::Null);
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        if let Some(ready) = conditions.find(|it| it["type"] == "Ready" && it["status"] == "False") {
            return Err(unready(&format!(
                "Flux reports: {}",
                tidy(ready["message"].as_str().unwrap_or_default(), 300)
            )));
        }
        let text = |field: &str| status["artifact"][field].as_str().unwrap_or_default().to_owned();
        let observed = status["observedGeneration"].as_i64();
        if text("url").is_empty() || observed > Some(0) && observed < source.metadata.generation {
            return Err(unready(
                "it has no artifact for its present spec yet; `flux get sources all` says why",
            ));
        }
        let prefix = format!("/{}/{namespace}/{name}/", kind.to_string().to_lowercase());
        Ok(Self {
            revision: tidy(&text("revision"), 200),
            url: text("url"),
            digest: text("digest"),
            title,
            prefix,
            path,
        })
    }

    /// Equal pins mean equal files.
    pub fn pin(&self) -> String {
        format!("{} {} {}", self.title, self.digest, self.path.join("/"))
    }

    fn unready(&self, why: impl std::fmt::Display) -> Problem {
        problem!(SourceNotReady, "{}: {why}", self.title)
    }

    fn admit(&self, hosts: &[String]) -> Result<Url> {
        let url = Url::parse(&self.url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.username().is_empty());
        let url = url.ok_or_else(|| self.unready("its artifact has no plain http or https URL"))?;
        let host = Host::parse(url.host_str().unwrap_or_default().trim_end_matches('.'))
            .ok()
            .zip(url.port_or_known_default());
        if !host.is_some_and(|(host, port)| {
            hosts.iter().any(|entry| covers(entry.trim().trim_end_matches('.'), &host, port))
        }) {
            let host = tidy(&url[Position::BeforeHost..Position::AfterPort], 200);
            return Err(self.unready(format!(
                "its artifact is on {host}; add that to the controller's --artifact-hosts"
            )));
        }
        // The host would decode an escaped slash, and then follow the dots before it.
        if !url.path().starts_with(&self.prefix) || url.path().contains('%') {
            return Err(self.unready(format!("the path of its artifact does not lie under {}", self.prefix)));
        }
        Ok(url)
    }

    pub async fn download(&self, hosts: &[String], timeout: Duration) -> Result<Vec<u8>> {
        let url = self.admit(hosts)?;
        let get = async {
            let transport =
                transport::build(kube::Config::new(url[..Position::BeforePath].parse()?), Lifetime::Process)?;
            let response = transport::send(&transport, Request::get(url.path()).body(Body::empty())?).await?;
            if response.status() != 200 {
                return Err(format!("HTTP {}", response.status().as_u16()).into());
            }
            let (mut body, mut archive) = (response.into_body().into_data_stream(), Vec::new());
            while let Some(part) = body.next().await.transpose()? {
                if archive.len() + part.len() > LARGEST_DOWNLOAD {
                    return Err(
                        "it is larger than 64 MiB; leave files out with the source's spec.ignore".into()
                    );
                }
                archive.extend_from_slice(&part);
            }
            Ok::<_, BoxError>(archive)
        };
        let late = || {
            format!(
                "it did not arrive within {}; check that a NetworkPolicy lets bindery in",
                humantime::format_duration(timeout)
            )
        };
        let archive = tokio::time::timeout(timeout, get).await.unwrap_or_else(|_| Err(late().into()));
        archive.map_err(|error| {
            self.unready(format!("cannot download its artifact: {}", tidy(&root_cause(&*error), 300)))
        })
    }

    /// No error shows the real digest, which would tell of a file that is somebody else's.
    fn verify(&self, archive: &[u8]) -> Result<()> {
        let (algorithm, expected) = self.digest.split_once(':').unwrap_or_default();
        let actual = match algorithm {
            "sha256" => Sha256::digest(archive).to_vec(),
            "sha384" => Sha384::digest(archive).to_vec(),
            "sha512" => Sha512::digest(archive).to_vec(),
            _ => {
                return Err(self.unready(
                    "its digest is not SHA-256, SHA-384 or SHA-512; change Flux's --artifact-digest-algo",
                ));
            }
        };
        let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        let matches = expected.as_bytes().chunks(2).map(byte).eq(actual.into_iter().map(Some));
        matches.then_some(()).ok_or_else(|| {
            self.unready("its artifact does not match its digest; run `flux reconcile source` on it")
        })
    }

    pub fn unpack(&self, archive: &[u8], usage: &mut Usage, source: &mut Parsed) -> Result<()> {
        self.verify(archive)?;
        let damaged = |error: io::Error| {
            invalid(
                &self.title,
                format!("its artifact cannot be unpacked: {}", tidy(&error.to_string(), 200)),
            )
        };
        let allowance = Cell::new(LARGEST_HEADER);
        let mut archive = tar::Archive::new(Metered {
            inner: MultiGzDecoder::new(archive),
            allowance: &allowance,
            total: 0,
        });
        for entry in archive.entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let place = format!("{}, file {}", self.title, tidy(name.trim_start_matches("./"), 200));
            let path = steps(&name)
                .filter(|_| !name.starts_with('/'))
                .ok_or_else(|| invalid(&place, "its path leaves the artifact"))?;
            allowance.set(u64::MAX);
            if path.starts_with(&self.path)
                && is_manifest(&path.join("/")).map_err(|why| invalid(&place, why))?
            {
                match entry.header().entry_type() {
                    tar::EntryType::Regular => usage.read(&place, &mut entry, source)?,
                    tar::EntryType::Directory => {}
                    _ => {
                        return Err(invalid(
                            &place,
                            "it is a link or a special file; commit the file itself",
                        ));
                    }
                }
            }
            // The holes of a sparse file cost no input, and so have no bound.
            if entry.header().entry_type().is_gnu_sparse() {
                return Err(invalid(&place, "it is a sparse file, which Flux never makes"));
            }
            io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
            allowance.set(LARGEST_HEADER);
        }
        let advice = "to prune all that it held, take it out of manifests";
        let empty = || {
            invalid(
                &self.title,
                format!(
                    "path {:?} has no .yaml, .yml or .json file with an object; correct it, or {advice}",
                    self.path.join("/")
                ),
            )
        };
        if source.objects.is_empty() { Err(empty()) } else { Ok(()) }
    }
}

struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
    total: u64,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.total += count as u64;
        match self.allowance.get().checked_sub(count as u64).filter(|_| self.total <= LARGEST_ARCHIVE) {
            Some(left) => self.allowance.set(left),
            None => {
                return Err(io::Error::other(
                    "it unpacks to more than 512 MiB, or has a header of over 1 MiB",
                ));
            }
        }
        Ok(count)
    }
}
