//! Keeping the webhook configuration in line with the Bindings and the certificate. Every replica does, to the same effect.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use bindery_api::markers::{DIGEST, FIELD_MANAGER, short_hash};
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::Service, rbac::v1::ClusterRole,
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Webhook, certificate::Credentials};
use crate::{
    backoff::Backoff,
    object::{Kind, Object, Place},
};

pub const CONFIGURATION: &str = "bindery";
/// Also the name of the certificate's Secret.
pub const SERVICE: &str = "bindery-webhook";
const CHECK_EVERY: Duration = Duration::from_secs(10);
/// For every API server to see a new `caBundle`, before its certificate is served.
const PROPAGATION: Duration = Duration::from_secs(2);

impl Webhook {
    pub(super) async fn keep_registered(&self) {
        let (mut bindings, mut backoff, mut stored) =
            (self.reviewer.bindings.subscribe(), Backoff::default(), None);
        loop {
            let kinds = self.reviewer.kinds();
            if let Some(kinds) = &kinds
                && let Err(error) = Box::pin(self.register(kinds, &mut stored)).await
            {
                tracing::warn!("the webhook may not be called: {error:#}");
                sleep(backoff.next(Duration::from_mins(1))).await;
                continue;
            }
            backoff.reset();
            let change =
                async { while bindings.changed().await.is_ok() && self.reviewer.kinds() == kinds {} };
            _ = timeout(CHECK_EVERY, change).await;
        }
    }

    /// `stored` is the digest and the generation of the configuration, as this replica last applied it.
    async fn register(
        &self,
        kinds: &BTreeSet<Kind>,
        stored: &mut Option<(String, Option<i64>)>,
    ) -> Result<()> {
        let (home, namespace) = (&self.reviewer.home, &self.reviewer.namespace);
        if self.url.is_none()
            && home.get_meta(&Kind::of::<Service>(), &Place::new(namespace, SERVICE)).await?.is_none()
        {
            return Ok(());
        }
        // However bindery is uninstalled, its role goes, and takes these with it.
        let role = home.get_meta(&Kind::of::<ClusterRole>(), &Place::global("bindery")).await?;
        let owner = |uid| json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "name": "bindery", "uid": uid });
        let owners: Value = role.into_iter().map(|role| owner(role.uid)).collect();
        let host = match self.url.as_ref().and_then(url::Url::host_str) {
            Some(host) => host.trim_matches(['[', ']']).to_owned(),
            None => format!("{SERVICE}.{namespace}.svc"),
        };
        let serving = self.serving.lock().as_ref().map(|(credentials, _)| credentials.clone());
        let credentials = Credentials::current(home, namespace, &host, serving.clone(), &owners).await?;
        let fresh = Some((credentials.clone(), credentials.acceptor()?));
        if serving.is_none() {
            self.serving.lock().clone_from(&fresh);
        }

        let (kind, place) = (Kind::of::<ValidatingWebhookConfiguration>(), Place::global(CONFIGURATION));
        let webhooks: Vec<_> =
            (!kinds.is_empty()).then(|| self.entry(kinds, &credentials)).into_iter().collect();
        let digest = short_hash(json!([webhooks, owners]).to_string(), 32);
        let live = home
            .get_meta(&kind, &place)
            .await?
            .map(|live| (live.annotation(DIGEST).unwrap_or_default().to_owned(), live.generation));
        if live.is_none() || live != *stored || live.is_some_and(|(known, _)| known != digest) {
            let metadata = json!({ "name": CONFIGURATION, "ownerReferences": owners, "annotations": { DIGEST: digest } });
            let object = json!({ "apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "webhooks": webhooks });
            *stored = Some((digest, home.apply::<Object>(&kind, &place, &object).await?.metadata.generation));
        }
        if serving.is_some_and(|serving| serving != credentials) {
            sleep(PROPAGATION).await;
            *self.serving.lock() = fresh;
        }
        Ok(())
    }

    fn entry(&self, kinds: &BTreeSet<Kind>, credentials: &Credentials) -> Value {
        let mut client = match &self.url {
            Some(url) => {
                json!({ "url": format!("{}/{}", url.as_str().trim_end_matches('/'), credentials.path) })
            }
            None => {
                json!({ "service": { "namespace": self.reviewer.namespace, "name": SERVICE, "path": format!("/{}", credentials.path) } })
            }
        };
        client["caBundle"] = credentials.bundle().into();
        let rule = |kind: &Kind| json!({ "apiGroups": [kind.group], "apiVersions": [kind.version], "resources": [kind.plural], "operations": ["CREATE", "UPDATE"] });
        let is_ours =
            format!("has(request.options.fieldManager) && request.options.fieldManager == '{FIELD_MANAGER}'");
        json!({
            "name": "admission.bindery.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            // Neither a slow provider nor a bindery that is down or gone may block a write.
            "failurePolicy": "Ignore",
            "timeoutSeconds": 2,
            "clientConfig": client,
            "rules": kinds.iter().map(rule).collect::<Vec<_>>(),
            "matchConditions": [
                { "name": "not-by-bindery", "expression": format!("!({is_ours})") },
                { "name": "not-being-deleted", "expression": "!has(object.metadata.deletionTimestamp)" },
                { "name": "spec-has-changed", "expression": "oldObject == null || object.metadata.generation != oldObject.metadata.generation" },
            ],
        })
    }
}
