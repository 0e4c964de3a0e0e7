//! One test's share of the clusters.

use std::{
    fmt::Display,
    fs,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    cluster::Cluster,
    crd::Crd,
    object::{BINDING, CONFIG_MAP, CRD, FLEET_SYNC, Object, SECRET, merged},
    process::{Output, Process, bindery, command, released, run},
    proxy::Proxy,
    servers::{MANAGED, SHARED, Servers},
};

mod ending;

/// When it is dropped, it ends its processes, fails if one of them panicked, and removes its Bindings,
/// its FleetSyncs, and every CRD with [`World::id`] in its name.
pub struct World {
    /// Such as `t017`. No other test's starts with it.
    pub id: String,
    /// The same text: a namespace that exists in all three clusters. Start the names of others with it.
    pub ns: String,
    /// An API group of its own.
    pub group: String,
    /// The name of the Widget CRD, as `spec.resources` wants it.
    pub widgets: String,
    /// `<group>/v1/Widget`.
    pub widget_kind: String,
    pub consumer: Cluster,
    pub east: Cluster,
    pub west: Cluster,
    dir: TempDir,
    controller: Mutex<Option<Process>>,
    processes: Mutex<Vec<Process>>,
    proxies: Mutex<Vec<Proxy>>,
}

impl World {
    /// The shared clusters and a running controller, to which the Bindings in `ns` are a tenant's.
    pub fn new() -> Self {
        let world = Self::idle();
        world.start(&[]);
        world
    }

    /// Like [`World::new`], with `ns` as the controller's own namespace.
    pub fn privileged() -> Self {
        let world = Self::idle();
        world.start(&["--namespace", &world.ns]);
        world
    }

    /// The shared clusters, and no controller until [`World::start`].
    pub fn idle() -> Self {
        Self::on(SHARED.each_ref())
    }

    /// Like [`World::idle`], where the consumer and east delete namespaces, collect garbage and aggregate
    /// ClusterRoles. A namespace takes over 5 s to go, and an owner of a new kind is noticed after up to 30 s.
    pub fn managed() -> Self {
        Self::on([&MANAGED[0], &MANAGED[1], &SHARED[2]])
    }

    /// Like [`World::idle`], with a private consumer that has nothing installed, not even our CRDs.
    pub fn with_private_consumer() -> Self {
        Self::on([&Cluster::private(), &SHARED[1], &SHARED[2]])
    }

    /// Like [`World::idle`], with this consumer in place of the shared one.
    pub fn with_consumer(consumer: &Cluster) -> Self {
        consumer.install_bindery_crds();
        Self::on([consumer, &SHARED[1], &SHARED[2]])
    }

    /// Like [`World::idle`], with this provider as east.
    pub fn with_east(east: &Cluster) -> Self {
        Self::on([&SHARED[0], east, &SHARED[2]])
    }

    /// Like [`World::with_private_consumer`], with the CRDs of version 0.1.0 installed.
    pub fn with_released_crds() -> Self {
        let world = Self::with_private_consumer();
        world.consumer.install_kustomization(&released("crd"));
        world
    }

    /// Like [`World::idle`], on three private clusters that keep an audit log.
    pub fn audited() -> Self {
        let clusters = Servers::audited(["consumer", "east", "west"]);
        clusters[0].install_bindery_crds();
        Self::on(clusters.each_ref())
    }

    fn on([consumer, east, west]: [&Cluster; 3]) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let id = format!("t{:03}", NEXT.fetch_add(1, Ordering::Relaxed));
        let group = format!("{id}.example.com");
        for cluster in [consumer, east, west] {
            cluster.namespace(&id);
        }
        Self {
            ns: id.clone(),
            widgets: format!("widgets.{group}"),
            widget_kind: format!("{group}/v1/Widget"),
            id,
            group,
            consumer: consumer.clone(),
            east: east.clone(),
            west: west.clone(),
            dir: tempfile::tempdir().unwrap(),
            controller: Mutex::new(None),
            processes: Mutex::new(Vec::new()),
            proxies: Mutex::new(Vec::new()),
        }
    }

    /// `bindery controller` with `flags`, each apart from its value. Those that are not given are: the
    /// consumer's admin, a free port, a poll window of 2 s, and the shard `test=<id>` on a shared consumer.
    pub fn controller_command(&self, flags: &[&str]) -> Command {
        self.as_controller(bindery(), flags)
    }

    fn as_controller(&self, mut command: Command, flags: &[&str]) -> Command {
        let mut defaults = vec![
            ("--kubeconfig", self.consumer.kubeconfig_path()),
            ("--listen", "127.0.0.1:0".to_owned()),
            ("--poll-window", "2s".to_owned()),
        ];
        if !self.consumer.servers.private {
            defaults.push(("--shard-selector", format!("test={}", self.id)));
        }
        command.arg("controller").args(flags).env("RUST_LOG", "bindery=debug");
        for (flag, value) in defaults {
            if !flags.contains(&flag) {
                command.arg(flag).arg(value);
            }
        }
        command
    }

    /// Starts one more controller, and waits until it is ready.
    #[track_caller]
    pub fn start(&self, flags: &[&str]) -> Process {
        self.start_command(self.controller_command(flags))
    }

    /// Starts the controller of version 0.1.0.
    #[track_caller]
    pub fn start_released(&self) -> Process {
        self.start_command(self.as_controller(command(released("bindery")), &[]))
    }

    #[track_caller]
    fn start_command(&self, command: Command) -> Process {
        let controller = self.spawn(command);
        *self.controller.lock() = Some(controller.clone());
        controller.wait_ready();
        controller
    }

    /// Starts a controller that reaches the consumer through a proxy, and returns the proxy.
    #[track_caller]
    pub fn start_behind_proxy(&self, flags: &[&str]) -> Proxy {
        let proxy = self.proxy(&self.consumer);
        let kubeconfig = self.file("proxied.kubeconfig", proxy.kubeconfig());
        self.start(&[&["--kubeconfig", kubeconfig.as_str()][..], flags].concat());
        proxy
    }

    /// The controller that was started last.
    pub fn controller(&self) -> Process {
        self.controller.lock().clone().expect("no controller has been started")
    }

    /// Runs a program until the test ends.
    pub fn spawn(&self, command: Command) -> Process {
        let process = Process::spawn(command);
        self.processes.lock().push(process.clone());
        process
    }

    /// Runs `bindery` as a cluster's admin, in `ns` unless the arguments name a namespace.
    #[track_caller]
    pub fn cli(&self, cluster: &Cluster, arguments: &[&str]) -> Output {
        let mut command = bindery();
        command.arg("--kubeconfig").arg(cluster.kubeconfig_path()).args(arguments);
        if !arguments.iter().any(|argument| matches!(*argument, "-n" | "--namespace" | "-A")) {
            command.arg("--namespace").arg(&self.ns);
        }
        run(&mut command, "")
    }

    /// A proxy before a cluster. It forwards everything until it is given a rule.
    pub fn proxy(&self, cluster: &Cluster) -> Proxy {
        let shared_consumer = cluster.id == self.consumer.id && !cluster.servers.private;
        let proxy = Proxy::start(cluster, if shared_consumer { self.id.as_str() } else { "" });
        self.proxies.lock().push(proxy.clone());
        proxy
    }

    /// A path in the test's scratch directory.
    pub fn path(&self, name: &str) -> String {
        self.dir.path().join(name).display().to_string()
    }

    /// Writes a scratch file, with the directories above it, and returns its path.
    pub fn file(&self, name: &str, content: impl Display) -> String {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
        self.path(name)
    }

    pub fn widget_crd(&self) -> Crd {
        Crd::new(&self.group, "Widget")
    }

    /// Installs the plain Widget CRD.
    #[track_caller]
    pub fn offer(&self, provider: &Cluster) -> Object {
        provider.install(self.widget_crd())
    }

    /// A handle in `ns`.
    pub fn widget(&self, cluster: &Cluster, name: &str) -> Object {
        cluster.object(&self.widget_kind, &self.ns, name)
    }

    /// A handle in `ns`.
    pub fn secret(&self, cluster: &Cluster, name: &str) -> Object {
        cluster.object(SECRET, &self.ns, name)
    }

    /// A handle in `ns`.
    pub fn config_map(&self, cluster: &Cluster, name: &str) -> Object {
        cluster.object(CONFIG_MAP, &self.ns, name)
    }

    /// Creates or changes a kubeconfig Secret in `ns` of the consumer.
    #[track_caller]
    pub fn connect(&self, name: &str, kubeconfig: &impl Display) -> Object {
        let secret = self.secret(&self.consumer, name);
        secret.apply_data(json!({"kubeconfig": kubeconfig.to_string()}));
        secret
    }

    /// Has east deny what `rule` matches in `ns`, unless it passes `validation`. Returns what enforces that.
    #[track_caller]
    pub fn deny(&self, rule: &Value, validation: &Value) -> Object {
        let object =
            |kind: &str| self.east.object(&format!("admissionregistration.k8s.io/v1/{kind}"), "", &self.id);
        let namespaces = json!({"matchLabels": {"kubernetes.io/metadata.name": self.ns}});
        let constraints = json!({"namespaceSelector": namespaces, "resourceRules": [rule]});
        object("ValidatingAdmissionPolicy")
            .apply(json!({"spec": {"matchConstraints": constraints, "validations": [validation]}}));
        let enforcement = object("ValidatingAdmissionPolicyBinding");
        enforcement.apply(json!({"spec": {"policyName": self.id, "validationActions": ["Deny"]}}));
        enforcement
    }

    /// Creates a Binding in `ns`, or replaces its spec.
    #[track_caller]
    pub fn bind(&self, name: &str, spec: Value) -> Object {
        self.bind_in(&self.ns, name, spec)
    }

    #[track_caller]
    pub fn bind_in(&self, namespace: &str, name: &str, spec: Value) -> Object {
        self.in_shard(self.consumer.object(BINDING, namespace, name), spec)
    }

    /// Creates a FleetSync in `ns`, or replaces its spec.
    #[track_caller]
    pub fn fleet_sync(&self, name: &str, spec: Value) -> Object {
        self.in_shard(self.consumer.object(FLEET_SYNC, &self.ns, name), spec)
    }

    #[track_caller]
    fn in_shard(&self, object: Object, spec: Value) -> Object {
        object.apply(json!({"metadata": {"labels": {"test": self.id}}, "spec": spec}));
        object
    }

    /// The spec that binds Widgets through the Secret `east`, after the merge patch `changes`.
    pub fn widget_spec(&self, changes: Value) -> Value {
        merged(
            json!({"kubeconfigSecretRef": {"name": "east"}, "resources": [{"name": self.widgets}]}),
            changes,
        )
    }

    /// The usual start: east offers Widgets (the plain CRD, unless it has one), the Secret `east` reaches
    /// it, and the Binding `main` with [`World::widget_spec`] is Ready.
    #[track_caller]
    pub fn bind_widgets(&self, changes: Value) -> Object {
        self.bind_widgets_via(&self.east.kubeconfig(), changes)
    }

    /// Like [`World::bind_widgets`], with this kubeconfig in the Secret.
    #[track_caller]
    pub fn bind_widgets_via(&self, kubeconfig: &impl Display, changes: Value) -> Object {
        if !self.east.object(CRD, "", &self.widgets).exists() {
            self.offer(&self.east);
        }
        self.connect("east", kubeconfig);
        let binding = self.bind("main", self.widget_spec(changes));
        binding.wait_ready();
        self.consumer.wait_served(&self.widgets);
        binding
    }
}
