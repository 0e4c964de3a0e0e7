//! One context of a user's kubeconfig, made fit to leave this machine: alone, and with no path in it.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use serde_json::json;

use super::{output, program};
use crate::cluster::{
    kubeconfig::{Allowances, vet},
    read_kubeconfig,
};

pub struct Portable {
    cluster: Cluster,
    user: AuthInfo,
}

impl Portable {
    /// Reads from `path`, else from where kubectl would.
    pub fn read(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let (name, file) = read_kubeconfig(path)?;
        Self::pick(&file, context).with_context(|| format!("cannot use {name}"))
    }

    fn pick(file: &Kubeconfig, wanted: Option<&str>) -> Result<Self> {
        let names: Vec<_> = file.contexts.iter().map(|named| named.name.as_str()).collect();
        let only = names.first().copied().filter(|_| names.len() == 1);
        let wanted = wanted.or(file.current_context.as_deref().filter(|name| !name.is_empty())).or(only);
        let found = file.contexts.iter().find(|named| Some(named.name.as_str()) == wanted);
        let context = found.and_then(|named| named.context.as_ref()).with_context(|| {
            let fault =
                wanted.map_or("it has no current context".into(), |name| format!("it has no context {name}"));
            format!("{fault}; name one of [{}]", names.join(", "))
        })?;
        let cluster = file.clusters.iter().find(|named| named.name == context.cluster);
        let mut cluster = cluster
            .and_then(|named| named.cluster.clone())
            .with_context(|| format!("its context names the cluster {}, which it lacks", context.cluster))?;
        let user = file.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref());
        let mut user = user.and_then(|named| named.auth_info.clone()).unwrap_or_default();

        inline(cluster.certificate_authority.take(), &mut cluster.certificate_authority_data)?;
        (cluster.extensions, cluster.disable_compression, user.extensions) = (None, None, None);
        cluster.other.clear();
        user.other.clear();
        Ok(Self { cluster, user })
    }

    pub fn set_server(&mut self, server: &str) {
        self.cluster.server = Some(server.to_owned());
    }

    /// Replaces the user, and every trace of them.
    pub fn set_token(&mut self, token: &str) {
        self.user = AuthInfo { token: Some(token.into()), ..AuthInfo::default() };
    }

    /// The text of the kubeconfig, and its client configuration, if the controller would accept it.
    pub fn render(&self, allow_insecure_tls: bool) -> Result<(String, kube::Config)> {
        let text = self.text()?;
        let allowances = Allowances { insecure_tls: allow_insecure_tls, ..Allowances::default() };
        let vetted =
            vet(text.as_bytes(), None, &allowances).context("the controller would refuse this kubeconfig")?;
        Ok((text, vetted.config))
    }

    fn text(&self) -> Result<String> {
        let mut user = self.user.clone();
        ensure!(
            user.exec.is_none() && user.auth_provider.is_none(),
            "this kubeconfig logs in through a program (exec or auth-provider), which the controller \
             does not run; make credentials for it with `{} export` on the provider",
            program()
        );
        inline(user.client_certificate.take(), &mut user.client_certificate_data)?;
        inline(user.client_key.take(), &mut user.client_key_data)?;
        // The file outranks an inline token, as in kubectl.
        if let Some(path) = user.token_file.take().filter(|path| !path.is_empty()) {
            user.token = Some(String::from_utf8_lossy(&read_file(&path)?).trim().into());
        }
        output::yaml(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "provider",
            "contexts": [{ "name": "provider", "context": { "cluster": "provider", "user": "provider" } }],
            "clusters": [{ "name": "provider", "cluster": self.cluster }],
            "users": [{ "name": "provider", "user": user }],
        }))
    }

    /// What works from this machine may not from a pod.
    pub fn warn_if_local(&self, remedy: &str) {
        let server = self.cluster.server.as_deref().unwrap_or_default();
        let address = server.rsplit("://").next().unwrap_or_default();
        if ["127.", "localhost", "[::1]", "0.0.0.0"].iter().any(|local| address.starts_with(local)) {
            output::warn(format!("only a controller on this machine can reach {server}; {remedy}"));
        }
    }
}

fn inline<T: From<String>>(path: Option<String>, data: &mut Option<T>) -> Result<()> {
    if let Some(path) = path.filter(|path| !path.is_empty() && data.is_none()) {
        *data = Some(STANDARD.encode(read_file(&path)?).into());
    }
    Ok(())
}

fn read_file(path: &str) -> Result<Vec<u8>> {
    // A key that was pasted into the field for its path must not be repeated.
    let shown = if path.len() > 200 || path.contains('\n') { "a file" } else { path };
    fs::read(path).with_context(|| format!("cannot read {shown}, which the kubeconfig names"))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const TWO_CONTEXTS: &str = "
clusters:
- {name: c, cluster: {server: 'https://c.example.com', certificate-authority: ca, extensions: []}}
users:
- {name: files, user: {client-certificate: cert, client-key: key, tokenFile: token}}
- {name: cloud, user: {exec: {command: login}}}
contexts:
- {name: a, context: {cluster: c, user: files}}
- {name: b, context: {cluster: c, user: cloud}}
";

    fn text_of(context: Option<&str>) -> Result<String> {
        let dir = tempfile::tempdir().unwrap();
        for (name, content) in
            [("config", TWO_CONTEXTS), ("ca", "A"), ("cert", "B"), ("key", "C"), ("token", "t\n")]
        {
            fs::write(dir.path().join(name), content).unwrap();
        }
        Portable::read(Some(&dir.path().join("config")), context)?.text()
    }

    #[test]
    fn files_are_inlined_and_other_contexts_stay_behind() {
        let made: Value = serde_saphyr::from_str(&text_of(Some("a")).unwrap()).unwrap();
        let user = json!({"client-certificate-data": "Qg==", "client-key-data": "Qw==", "token": "t"});
        let cluster = json!({"server": "https://c.example.com", "certificate-authority-data": "QQ=="});
        assert_eq!(made["users"], json!([{"name": "provider", "user": user}]));
        assert_eq!(made["clusters"], json!([{"name": "provider", "cluster": cluster}]));
    }

    #[test]
    fn a_refusal_says_what_to_do() {
        for (context, advice) in
            [(Some("b"), "bindery export"), (Some("x"), "[a, b]"), (None, "no current context")]
        {
            let message = format!("{:#}", text_of(context).unwrap_err());
            assert!(message.contains(advice), "{message}");
        }
    }
}
