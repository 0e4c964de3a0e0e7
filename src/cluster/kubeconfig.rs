//! Turns an untrusted kubeconfig into a client configuration.
//!
//! kube's own loader runs programs, reads local files, quotes its input in errors and panics on some of it.
//! So the configuration starts empty here, and only checked fields of the selected context are copied in.
//! No message quotes the kubeconfig.

mod certificates;
mod credentials;
mod exec;
mod file;
mod server;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use bindery_api::Reason;
use k8s_openapi::ByteString;

use self::exec::Exec;
pub use self::{file::looks_like_one, server::covers};
use crate::object::{Problem, Result};

/// The keys under which kubectl users, Cluster API and Flux store a kubeconfig, in order of preference.
const USUAL_KEYS: [&str; 4] = ["kubeconfig", "value", "value.yaml", "config"];

/// What the operator of the controller lets a kubeconfig do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allowances {
    /// Whether `insecure-skip-tls-verify` is accepted.
    pub insecure_tls: bool,
    /// The commands that `exec` may name, exactly as it must spell them.
    pub exec: Vec<String>,
    /// The servers and proxies that may be contacted: `host`, `host:port` or `*.suffix`. Empty allows any.
    pub servers: Vec<String>,
}

impl Allowances {
    /// Those for the kubeconfigs in a namespace. Commands run only for the controller's own.
    pub fn for_namespace(&self, namespace: &str, controllers: &str) -> Self {
        Self { exec: if namespace == controllers { self.exec.clone() } else { Vec::new() }, ..self.clone() }
    }
}

/// A kubeconfig that has passed every check.
pub struct Vetted {
    pub config: kube::Config,
    /// The command that has yet to supply the credentials.
    exec: Option<Exec>,
}

impl Vetted {
    /// Completes the configuration with the credentials of its `exec` command, if it has one.
    pub async fn run_exec(mut self, deadline: Duration) -> Result<kube::Config> {
        if let Some(exec) = &self.exec {
            exec.run(deadline, &mut self.config.auth_info).await?;
        }
        Ok(self.config)
    }
}

/// Finds the kubeconfig in the data of a Secret: under `key`, else a usual key, else the only one.
pub fn pick_key<'a>(data: &'a BTreeMap<String, ByteString>, key: Option<&str>) -> Result<&'a [u8]> {
    let found = match key {
        Some(key) => data.get(key),
        None if data.len() == 1 => data.values().next(),
        None => USUAL_KEYS.iter().find_map(|key| data.get(*key)),
    };
    found.map(|bytes| bytes.0.as_slice()).ok_or_else(|| {
        let keys = data.keys().take(10).map(String::as_str).collect::<Vec<_>>().join(", ");
        invalid(match key {
            _ if data.is_empty() => {
                "the Secret is empty; put the kubeconfig under the key `kubeconfig`".into()
            }
            Some(key) => format!("the Secret has no key `{key}`; set `key` to one of: {keys}"),
            None => {
                format!("the Secret has several keys and none is `kubeconfig`; set `key` to one of: {keys}")
            }
        })
    })
}

/// Checks one context of a kubeconfig: `context`, else the current one, else the only one.
pub fn vet(bytes: &[u8], context: Option<&str>, allowances: &Allowances) -> Result<Vetted> {
    let document = file::read(bytes)?;
    let (cluster, user) = file::select(&document, context)?;
    refuse_unsafe_fields(cluster, user)?;
    let exec = Exec::vet(user, cluster, &allowances.exec)?;
    let mut config = server::config(cluster, allowances)?;
    let has_credentials = credentials::copy(user, &mut config.auth_info)?;
    if !has_credentials && exec.is_none() {
        return Err(invalid(if user.has("username") || user.has("password") {
            "`username` and `password` are not supported; give the user a `token` or a client certificate"
        } else {
            "the user has no credentials; add `token`, or `client-certificate-data` and `client-key-data`"
        }));
    }
    // As with kubectl, credentials that are written out win over a command.
    Ok(Vetted { config, exec: exec.filter(|_| !has_credentials) })
}

/// Leaving these out in silence would be as safe, but would surface as a puzzling failure to connect.
fn refuse_unsafe_fields(cluster: file::Section<'_>, user: file::Section<'_>) -> Result<()> {
    const FLATTEN: &str = "names a local file; inline it with `kubectl config view --minify --flatten`";
    let fields = [
        (cluster, "certificate-authority", FLATTEN),
        (user, "client-certificate", FLATTEN),
        (user, "client-key", FLATTEN),
        (user, "tokenFile", "names a local file; put the token itself in `token`"),
        (user, "auth-provider", "is not allowed; use a `token` or a client certificate"),
    ];
    match fields.into_iter().find(|(section, field, _)| section.has(field)) {
        Some((_, field, advice)) => Err(refused(format!("`{field}` {advice}"))),
        None => Ok(()),
    }
}

fn invalid(message: impl Into<String>) -> Problem {
    Problem::new(Reason::InvalidKubeconfig, message)
}

fn refused(message: impl Into<String>) -> Problem {
    Problem::new(Reason::UnsafeKubeconfig, message)
}
