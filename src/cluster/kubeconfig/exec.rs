//! Credential plugins: the commands that the controller's operator lets a kubeconfig run.

use std::{io, process::Stdio, time::Duration};

use kube::config::AuthInfo;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::{io::AsyncReadExt, process::Command};

use super::{
    credentials,
    file::{Section, name_of},
    invalid, refused,
};
use crate::object::{Problem, Result, problem};

const V1: &str = "client.authentication.k8s.io/v1";
const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";

/// Far more than a token, or a certificate chain with its key.
const MAX_OUTPUT: u64 = 1 << 20;

/// Variables that tell a loader, shell or interpreter what to run, or that point a tool at a file or
/// program that can. The command inherits the controller's environment, so its operator can still set them.
const CODE_NAMES: &str = "ENV IFS PS4 ZDOTDIR KUBERNETES_EXEC_INFO";
const CODE_PREFIXES: &str = "LD_ DYLD_ GCONV_ GLIBC_ OPENSSL_ BASH PYTHON CLOUDSDK_PYTHON PERL RUBY
    GEM_ NODE_ NPM_ LUA_ JAVA_ DOTNET_ CORECLR_ GIT_ XDG_ GOOGLE_APPLICATION_
    GOOGLE_EXTERNAL_ACCOUNT_";
const CODE_SUFFIXES: &str = "PATH HOME DIR _FILE CONFIG OPTS OPTIONS SHELL PAGER EDITOR BROWSER ASKPASS
    COMMAND";

/// A command that is allowed to run. It has no `Debug`, because arguments and variables may hold secrets.
pub struct Exec {
    command: String,
    args: Vec<String>,
    env: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

impl Exec {
    pub(super) fn vet(user: Section<'_>, cluster: Section<'_>, allowed: &[String]) -> Result<Option<Self>> {
        let Some(exec) = user.section("exec")? else { return Ok(None) };
        let named = exec.text("command")?;
        let Some(command) = allowed.iter().find(|command| Some(command.as_str()) == named) else {
            return Err(refused(
                "`exec` is not allowed; use a `token` or a client certificate, or list the command in \
                 --allow-exec and put the Binding in the controller's namespace",
            ));
        };
        let mut env = exec.list("env")?.iter().zip(1..).map(variable).collect::<Result<Vec<_>, _>>()?;
        if exec.text("interactiveMode")? == Some("Always") {
            return Err(invalid("`exec` has no terminal here; set `interactiveMode: Never`"));
        }
        env.push(("KUBERNETES_EXEC_INFO".to_owned(), request(exec, cluster)?.to_string()));
        Ok(Some(Self { command: command.clone(), args: exec.texts("args")?, env }))
    }

    async fn issue(&self, deadline: Duration, auth: &mut AuthInfo) -> Result<()> {
        let limit = humantime::format_duration(deadline);
        let late = |_| problem!(Unreachable, "did not finish within {limit}; raise `timeout`, or mend it");
        let output = tokio::time::timeout(deadline, self.output()).await.map_err(late)??;
        let no_credential = || {
            problem!(
                Unauthorized,
                "printed no ExecCredential with a token or a certificate; check its `args`"
            )
        };
        let issued = serde_json::from_slice::<ExecCredential>(&output).map_err(|_| no_credential())?.status;
        let chain =
            issued.client_certificate_data.as_deref().filter(|pem| !pem.is_empty()).map(str::as_bytes);
        let key = issued.client_key_data.as_deref().filter(|pem| !pem.is_empty()).map(str::as_bytes);
        match credentials::set(auth, issued.token.as_deref().unwrap_or_default(), chain, key) {
            Ok(true) => Ok(()),
            Ok(false) => Err(no_credential()),
            Err(why) => Err(problem!(Unauthorized, "issued unusable credentials: {}", why.message)),
        }
    }

    async fn output(&self) -> Result<Vec<u8>> {
        let cannot_run = |error: io::Error| {
            let why = error.kind();
            problem!(InvalidKubeconfig, "cannot be run ({why}); check that the controller's image has it")
        };
        let mut child = Command::new(&self.command)
            .args(&self.args)
            .envs(self.env.iter().cloned())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            // Plugins print credentials among their diagnostics.
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .map_err(cannot_run)?;
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            let mut bounded = stdout.take(MAX_OUTPUT + 1);
            bounded.read_to_end(&mut output).await.map_err(cannot_run)?;
            if bounded.limit() == 0 {
                let most = MAX_OUTPUT >> 20;
                return Err(problem!(Unauthorized, "printed more than {most} MiB; check its `args`"));
            }
        }
        let status = child.wait().await.map_err(cannot_run)?;
        if !status.success() {
            return Err(problem!(Unauthorized, "failed ({status}); run it by hand to see why"));
        }
        Ok(output)
    }

    /// Runs the command and puts what it issues into `auth`. The command is killed at the deadline.
    pub(super) async fn run(&self, deadline: Duration, auth: &mut AuthInfo) -> Result<()> {
        // The command may be named: it is the operator's own text.
        let named = |it: Problem| {
            Problem::new(it.reason, format!("the `exec` command {} {}", self.command, it.message))
        };
        self.issue(deadline, auth).await.map_err(named)
    }
}

fn variable((entry, position): (&Value, usize)) -> Result<(String, String)> {
    let (Some(name), Some(value)) = (name_of(entry), entry.get("value").and_then(Value::as_str)) else {
        return Err(invalid(format!(
            "entry {position} of `env` in `exec` needs a `name` and a `value`, both strings"
        )));
    };
    if selects_code(name) {
        return Err(refused(format!(
            "entry {position} of `env` in `exec` could change which code runs, as PATH, LD_PRELOAD and the \
             paths of configuration files do; set it on the controller instead"
        )));
    }
    Ok((name.to_owned(), value.to_owned()))
}

fn selects_code(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.is_empty()
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        || CODE_NAMES.split_whitespace().any(|known| known == name)
        || CODE_PREFIXES.split_whitespace().any(|prefix| name.starts_with(prefix))
        || CODE_SUFFIXES.split_whitespace().any(|suffix| name.ends_with(suffix))
}

/// The ExecCredential that tells the command what is asked of it.
fn request(exec: Section<'_>, cluster: Section<'_>) -> Result<Value> {
    let Some(api_version @ (V1 | V1BETA1)) = exec.text("apiVersion")? else {
        return Err(invalid(format!("`apiVersion` in `exec` must be {V1} or {V1BETA1}")));
    };
    let mut spec = json!({ "interactive": false });
    if exec.flag("provideClusterInfo")? {
        spec["cluster"] = cluster_info(cluster)?.into();
    }
    Ok(json!({"apiVersion": api_version, "kind": "ExecCredential", "spec": spec}))
}

fn cluster_info(cluster: Section<'_>) -> Result<Map<String, Value>> {
    let fields =
        ["server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data", "proxy-url"];
    let is_ours = |entry: &&Value| name_of(entry) == Some("client.authentication.k8s.io/exec");
    let extension = cluster.list("extensions")?.iter().find(is_ours).and_then(|entry| entry.get("extension"));
    let all = fields.into_iter().map(|field| (field, cluster.0.get(field))).chain([("config", extension)]);
    Ok(all.filter_map(|(field, value)| Some((field.to_owned(), value?.clone()))).collect())
}
