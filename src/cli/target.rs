//! Which cluster and namespace a command is about, and the Bindings there.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use bindery_api::Binding;
use serde_json::Value;

use super::program;
use crate::{
    binding::Inspector,
    cluster::{Error, ListQuery, Session, home_session, kubeconfig::Allowances, load_kubeconfig},
    controller::DEFAULT_NAMESPACE,
    object::{Kind, Place},
};

#[derive(clap::Args)]
pub struct Target {
    /// The kubeconfig file [default: as kubectl finds it; for the controller, its pod's ServiceAccount]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Cluster")]
    pub kubeconfig: Option<PathBuf>,
    /// The context in it. For the controller, it needs --kubeconfig [default: the current one]
    #[arg(long, global = true, value_name = "NAME", help_heading = "Cluster")]
    pub context: Option<String>,
    /// The namespace [default: the context's; for install, uninstall and controller, bindery-system]
    #[arg(short, long, global = true, value_parser = namespace_name, help_heading = "Cluster")]
    pub namespace: Option<String>,
}

impl Target {
    pub async fn config(&self) -> Result<kube::Config> {
        Box::pin(load_kubeconfig(self.kubeconfig.as_deref(), self.context.as_deref())).await
    }

    /// Never the ambient kubeconfig: a controller started by mistake would act on the last cluster used.
    pub async fn pod_config(&self) -> Result<kube::Config> {
        if self.kubeconfig.is_some() {
            return self.config().await;
        }
        ensure!(
            self.context.is_none(),
            "the controller reads no kubeconfig by itself; name one with --kubeconfig"
        );
        kube::Config::incluster()
            .context("this is not a pod; to run the controller elsewhere, pass --kubeconfig")
    }

    pub async fn open(&self) -> Result<Cluster> {
        let config = self.config().await?;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok(Cluster { session: home_session(config)?, namespace })
    }

    /// For commands about the controller itself, which has nothing to do with a context's namespace.
    pub fn controller_namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)
    }
}

/// The user's own session, and the namespace that was asked for.
pub struct Cluster {
    pub session: Session,
    pub namespace: String,
}

impl Cluster {
    pub fn place(&self, name: &str) -> Place {
        Place::new(&self.namespace, name)
    }

    pub async fn find_binding(&self, name: &str) -> Result<Option<Binding>> {
        self.session.read::<Binding>(&self.place(name)).await.map_err(not_installed)
    }

    pub async fn binding(&self, name: &str) -> Result<Binding> {
        self.find_binding(name).await?.ok_or_else(|| {
            anyhow!("there is no Binding {}; `{} status -A` lists all", self.place(name), program())
        })
    }

    /// The Bindings of a namespace, or of all if it is empty.
    pub async fn bindings(&self, namespace: &str) -> Result<Vec<Binding>> {
        self.session.list_all(&ListQuery::of::<Binding>(namespace)).await.map_err(not_installed)
    }

    pub async fn patch_binding(&self, name: &str, patch: &Value) -> Result<Binding> {
        Ok(self.session.patch(&Kind::of::<Binding>(), &self.place(name), "", patch).await?)
    }
}

/// For the answer to a read of one of our kinds.
pub fn not_installed(error: Error) -> anyhow::Error {
    if error.code() == Some(404) {
        anyhow!(
            "bindery is not installed in this cluster; run `{} install`, or choose another --context",
            program()
        )
    } else {
        error.into()
    }
}

/// A command about this Binding, as advice spells it.
pub fn command_for(verb: &str, binding: &Place) -> String {
    format!("`{} {verb} {} -n {}`", program(), binding.name, binding.namespace)
}

// Whoever can write a kubeconfig Secret must not get to run programs on the machine of whoever inspects it.
#[derive(Clone, clap::Args)]
pub struct Trust {
    /// Let the providers' kubeconfigs run these commands on this machine
    #[arg(long, value_name = "COMMANDS", value_delimiter = ',')]
    allow_exec: Vec<String>,
    /// Accept providers' kubeconfigs that skip TLS verification
    #[arg(long)]
    allow_insecure_tls: bool,
}

impl Trust {
    pub fn allowances(&self) -> Allowances {
        let (exec, insecure_tls) = (self.allow_exec.clone(), self.allow_insecure_tls);
        Allowances { exec, insecure_tls, servers: Vec::new() }
    }

    pub fn inspector(&self, cluster: &Cluster, binding: &Binding) -> Inspector {
        Inspector::new(&cluster.session, binding, self.allowances())
    }
}

pub fn namespace_name(text: &str) -> Result<String, &'static str> {
    if text.len() <= 63 && is_dns_label(text) {
        Ok(text.to_owned())
    } else {
        Err("a namespace has up to 63 lower-case letters, digits and inner dashes")
    }
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    if text.len() <= 253 && text.split('.').all(is_dns_label) {
        Ok(text.to_owned())
    } else {
        Err("a name has up to 253 lower-case letters, digits, inner dashes and dots")
    }
}

fn is_dns_label(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(allowed) && text.trim_matches('-') == text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_rules_of_kubernetes() {
        let long = "a".repeat(64);
        for (text, namespace, object) in [
            ("team-a", true, true),
            ("a.b", false, true),
            (long.as_str(), false, true),
            ("", false, false),
            ("a-", false, false),
            ("a..b", false, false),
            ("Team", false, false),
            ("a/b", false, false),
        ] {
            assert_eq!(
                (namespace_name(text).is_ok(), object_name(text).is_ok()),
                (namespace, object),
                "{text}"
            );
        }
    }
}
