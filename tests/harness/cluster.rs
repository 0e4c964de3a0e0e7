//! One cluster, as its admin sees it.

use std::{fs, sync::Arc, thread};

use bindery_api::{Binding, FleetMembership, FleetSync};
use http_body_util::Full;
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{
    kubeconfig::Kubeconfig,
    object::{CRD, NAMESPACE, Object, collection_path},
    process::{Output, command, repository, run},
    servers::Servers,
    transport::{self, Client, Reply},
    wait::retry,
};

#[derive(Clone, Copy, Debug)]
pub enum Verb {
    Get,
    Create,
    /// Server-side apply, with force.
    Apply,
    /// A JSON merge patch.
    Patch,
    Replace,
    Delete,
}

#[derive(Clone)]
pub struct Cluster {
    pub name: String,
    /// The UID of kube-system.
    pub id: String,
    pub(super) client: Client,
    pub servers: Arc<Servers>,
    admin: Kubeconfig,
}

impl Cluster {
    /// An empty cluster for one test to install into, stop or destroy. It costs several seconds of a core.
    pub fn private() -> Self {
        let [cluster] = Servers::up(["private"], true);
        cluster
    }

    pub(super) fn attach(servers: &Arc<Servers>, name: &str) -> Self {
        let read = |file: &str| fs::read_to_string(servers.dir.join(name).join(file)).unwrap();
        let admin = Kubeconfig {
            server: format!("https://127.0.0.1:{}", read("port").trim()),
            ca: read("apiserver.crt"),
            token: read("token").trim().to_owned(),
        };
        let client = transport::client(&admin.ca);
        let mut cluster =
            Self { name: name.to_owned(), id: String::new(), client, servers: servers.clone(), admin };
        cluster.id = cluster.object(NAMESPACE, "", "kube-system").uid();
        cluster
    }

    /// The admin's.
    pub fn kubeconfig(&self) -> Kubeconfig {
        self.admin.clone()
    }

    /// The path of the admin's kubeconfig.
    pub fn kubeconfig_path(&self) -> String {
        self.file(&format!("{}.kubeconfig", self.name))
    }

    /// The path of a file that `hack/clusters` keeps, such as `client-ca.crt` and `client-ca.key`.
    pub fn file(&self, name: &str) -> String {
        self.servers.dir.join(name).display().to_string()
    }

    /// One request as the admin, whatever comes of it. A null `body` is none.
    pub fn request(&self, verb: Verb, path: &str, body: &Value) -> Reply {
        self.request_as(&self.admin.token, verb, path, body)
    }

    pub fn request_as(&self, token: &str, verb: Verb, path: &str, body: &Value) -> Reply {
        let (method, content_type, options) = match verb {
            Verb::Get => ("GET", "json", ""),
            Verb::Create => ("POST", "json", ""),
            Verb::Apply => ("PATCH", "apply-patch+yaml", "fieldManager=test&force=true"),
            Verb::Patch => ("PATCH", "merge-patch+json", "fieldManager=test"),
            Verb::Replace => ("PUT", "json", ""),
            Verb::Delete => ("DELETE", "json", ""),
        };
        let separator = if path.contains('?') { '&' } else { '?' };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}{separator}{options}", self.admin.server))
            .header("authorization", format!("Bearer {token}"))
            .header("content-type", format!("application/{content_type}"))
            .body(if body.is_null() { Full::default() } else { Full::from(body.to_string()) });
        transport::fetch(&self.client, request.unwrap())
    }

    /// Repeats a request until it succeeds. That rides out a CRD that is not served yet, a schema that
    /// has not reached the handler, and the 429 of a cache that is still filling.
    #[track_caller]
    pub fn insist(&self, verb: Verb, path: &str, body: &Value) -> Value {
        retry(&format!("{verb:?} {path} on {}", self.name), || self.request(verb, path, body).result())
    }

    /// A handle. `kind` is `<apiVersion>/<Kind>`, and `namespace` is empty for a cluster-scoped object.
    pub fn object(&self, kind: &str, namespace: &str, name: &str) -> Object {
        Object::new(self, kind, namespace, name)
    }

    /// The objects of a kind, in one namespace or, if that is empty, in all.
    #[track_caller]
    pub fn list(&self, kind: &str, namespace: &str) -> Vec<Value> {
        let list = self.insist(Verb::Get, &collection_path(kind, namespace), &Value::Null);
        list["items"].as_array().cloned().unwrap_or_default()
    }

    /// The names that [`Cluster::list`] finds, in order.
    #[track_caller]
    pub fn names(&self, kind: &str, namespace: &str) -> Vec<String> {
        let objects = self.list(kind, namespace);
        objects.iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Applies a whole manifest.
    #[track_caller]
    pub fn apply(&self, manifest: Value) -> Object {
        let text = |pointer: &str| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let kind = format!("{}/{}", text("/apiVersion"), text("/kind"));
        let object = self.object(&kind, text("/metadata/namespace"), text("/metadata/name"));
        object.apply(manifest);
        object
    }

    /// Applies many whole manifests, a few at a time and in no order.
    pub fn apply_all(&self, manifests: impl IntoIterator<Item = Value>) {
        let manifests: Vec<Value> = manifests.into_iter().collect();
        thread::scope(|scope| {
            for share in manifests.chunks(manifests.len().div_ceil(4).max(1)) {
                scope.spawn(move || {
                    for manifest in share {
                        self.apply(manifest.clone());
                    }
                });
            }
        });
    }

    /// Creates a namespace if it is missing.
    #[track_caller]
    pub fn namespace(&self, name: &str) -> Object {
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
    }

    /// Creates or changes a CRD, and waits until it is served.
    #[track_caller]
    pub fn install(&self, crd: impl Into<Value>) -> Object {
        let crd = self.apply(crd.into());
        self.wait_served(&crd.name);
        crd
    }

    /// Waits until a CRD exists, kubectl can discover it, and the cache of its storage version is filled.
    #[track_caller]
    pub fn wait_served(&self, resource: &str) -> Value {
        let crd = self.object(CRD, "", resource).wait_true("Established");
        let (plural, group) = resource.split_once('.').unwrap();
        let versions = crd["spec"]["versions"].as_array().unwrap();
        for version in versions.iter().filter(|version| version["served"] == true) {
            let path = format!("/apis/{group}/{}", version["name"].as_str().unwrap());
            retry(&format!("{path} to offer {plural}"), || {
                let discovery = self.request(Verb::Get, &path, &Value::Null).result()?;
                let mut offered = discovery["resources"].as_array().into_iter().flatten();
                if offered.any(|entry| entry["name"] == plural) { Ok(()) } else { Err(discovery.to_string()) }
            });
            if version["storage"] == true {
                self.insist(Verb::Get, &format!("{path}/{plural}"), &Value::Null);
            }
        }
        crd
    }

    /// Installs bindery's CRDs as the types define them, and creates its default namespace.
    pub fn install_bindery_crds(&self) {
        for crd in [Binding::crd(), FleetSync::crd(), FleetMembership::crd()] {
            self.install(serde_json::to_value(crd).unwrap());
        }
        self.namespace("bindery-system");
    }

    /// Applies a kustomization of this repository, and waits for our CRDs.
    #[track_caller]
    pub fn install_kustomization(&self, path: &str) {
        self.kubectl(&["apply", "-k", &repository(path)]).ok();
        for plural in ["bindings", "fleetsyncs", "fleetmemberships"] {
            self.wait_served(&format!("{plural}.bindery.dev"));
        }
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        self.kubectl_with_input(arguments, "")
    }

    #[track_caller]
    pub fn kubectl_with_input(&self, arguments: &[&str], input: &str) -> Output {
        // A discovery cache that outlived the call would miss the CRDs that come later.
        let cache = tempfile::tempdir().unwrap();
        let mut kubectl = command("kubectl");
        kubectl.env("KUBECONFIG", self.kubeconfig_path()).env("KUBECACHEDIR", cache.path());
        run(kubectl.env("KUBERC", "off").args(arguments), input)
    }
}
