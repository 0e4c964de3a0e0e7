//! The API servers behind the tests, run by `hack/clusters`.

use std::{
    path::PathBuf,
    process::Command,
    sync::{Arc, LazyLock},
};

use serde_json::Value;

use super::{
    cluster::{Cluster, Verb},
    process::{Output, command, conda, repository, run},
};

const FLAGS: &str = "CLUSTERS_APISERVER_FLAGS";

/// The consumer, east and west.
pub static SHARED: LazyLock<[Cluster; 3]> = LazyLock::new(|| {
    let clusters = Servers::up(["consumer", "east", "west"], false);
    clusters[0].install_bindery_crds();
    clusters
});

/// A consumer and an east with kube-controller-manager. They stand apart because its controllers visit
/// every CRD, and the shared clusters gain and lose CRDs all the time.
pub static MANAGED: LazyLock<[Cluster; 2]> = LazyLock::new(|| {
    let clusters = Servers::up(["consumer", "east"], false);
    // Before the garbage collector starts, since it looks for new kinds only every 30 s.
    clusters[0].install_bindery_crds();
    for cluster in &clusters {
        let controllers = "namespace,garbagecollector,clusterrole-aggregation";
        cluster.servers.script("manage", &[&cluster.name, controllers]).ok();
    }
    clusters
});

/// One etcd and its API servers. They go down with the last handle, or else with the test process.
pub struct Servers {
    pub dir: PathBuf,
    /// Whether a single test has them.
    pub private: bool,
}

impl Cluster {
    /// A private cluster whose API server has these flags.
    pub fn with_flags(flags: &str) -> Self {
        let [cluster] = Servers::up_with(["private"], true, &[(FLAGS, flags)]);
        cluster
    }

    /// A private cluster of the oldest version that is supported.
    pub fn oldest() -> Self {
        let programs = conda(&["kubernetes-server=1.29"]);
        let [cluster] = Servers::up_with(["oldest"], true, &[("KUBEBUILDER_ASSETS", &programs)]);
        assert_eq!(cluster.insist(Verb::Get, "/version", &Value::Null)["minor"], "29");
        cluster
    }
}

impl Servers {
    pub fn up<const N: usize>(names: [&str; N], private: bool) -> [Cluster; N] {
        Self::up_with(names, private, &[])
    }

    /// Private clusters that log every write in `<name>.audit`.
    pub fn audited<const N: usize>(names: [&str; N]) -> [Cluster; N] {
        let policy = repository("tests/fixtures/audit-policy.yaml");
        Self::up_with(
            names,
            true,
            &[(FLAGS, &format!("--audit-policy-file={policy} --audit-log-path={{dir}}/{{name}}.audit"))],
        )
    }

    fn up_with<const N: usize>(names: [&str; N], private: bool, settings: &[(&str, &str)]) -> [Cluster; N] {
        let dir = tempfile::Builder::new().prefix("clusters-").tempdir_in(env!("CARGO_TARGET_TMPDIR"));
        let servers = Arc::new(Self { dir: dir.unwrap().keep(), private });
        run(servers.command("up", &names).envs(settings.iter().copied()), "").ok();
        names.map(|name| Cluster::attach(&servers, name))
    }

    pub fn script(&self, action: &str, arguments: &[&str]) -> Output {
        run(&mut self.command(action, arguments), "")
    }

    fn command(&self, action: &str, arguments: &[&str]) -> Command {
        let mut script = command(repository("hack/clusters"));
        script.arg(action).arg(&self.dir).args(arguments);
        script.env("CLUSTERS_PARENT", std::process::id().to_string()).env("CLUSTERS_FAST", "1");
        // The servers take most of the tests' CPU, and collect garbage less often this way.
        script.env("GOGC", "600").env("GOMEMLIMIT", "768MiB");
        script
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.script("down", &[]);
        if !std::thread::panicking() {
            let _ = std::fs::remove_dir_all(&self.dir);
        }
    }
}
