//! The start of every pass and poll: a live read of the Secret, a new client, a read of the identity.

use std::collections::BTreeMap;

use bindery_api::{
    Reason,
    binding::KubeconfigSecretRef,
    markers::{CLUSTER_ID, PREFIX, RENEW, REPLACES},
};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::ResourceExt;
use serde::Serialize;

use super::{
    Error,
    home::{cluster_id, is_label_value},
    kubeconfig::{self, Allowances, Vetted},
    renewal::{Renewal, Validity},
    session::Session,
    transport::Lifetime,
};
use crate::object::{Meta, Place, Problem, Result, may_embed_object, problem};

/// Makes provider clients from the kubeconfig Secrets of one namespace.
#[derive(Clone)]
pub struct Connector {
    /// Reads the Secrets. Its timeout is also that of the new clients.
    pub home: Session,
    pub namespace: String,
    pub allowances: Allowances,
    /// Whether it renews tokens. Any connector uses one that has been renewed.
    pub renews: bool,
}

/// A fresh client, and who answers it.
#[derive(Clone)]
pub struct Connection {
    pub session: Session,
    pub identity: Identity,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub id: String,
    /// The cluster whose place it takes, if a user has said so.
    pub replaces: Option<String>,
    pub marks: Marks,
    /// Of the credentials that were used, if they say.
    pub validity: Option<Validity>,
    /// The ServiceAccount whose token renews itself, if it does.
    pub renews_as: Option<Place>,
}

/// What people have written on a kubeconfig Secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Marks {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Marks {
    pub fn of(secret: Meta) -> Self {
        // Some tools keep a copy of the whole Secret in an annotation. Ours change with each token.
        const LEFT_OUT: [&str; 2] = ["kubectl.kubernetes.io/", PREFIX];
        let Meta { labels, mut annotations, .. } = secret;
        annotations.retain(|name, _| {
            !may_embed_object(name) && !LEFT_OUT.iter().any(|start| name.starts_with(start))
        });
        Self { labels, annotations }
    }
}

impl Connector {
    pub fn new(home: Session, namespace: &str, allowances: Allowances) -> Self {
        Self { home, namespace: namespace.to_owned(), allowances, renews: false }
    }

    /// `declared` is the ID in the spec, which outranks the Secret's annotation.
    pub async fn connect(
        &self,
        reference: &KubeconfigSecretRef,
        declared: Option<&str>,
    ) -> Result<Connection> {
        let (secret, vetted, renewal) = self.read(reference).await?;
        let mut validity = Validity::of(&vetted.config.auth_info);
        let about = |problem: Problem| problem.about(format!("Secret {}/{}", self.namespace, reference.name));
        let config = Box::pin(vetted.run_exec(self.home.timeout)).await.map_err(about)?;
        let session = Session::fresh(config).map_err(about)?.with_timeout(self.home.timeout);
        let annotation = |name| Some(secret.metadata.annotations.as_ref()?.get(name)?.trim());
        let id =
            identify(&session, declared.or(annotation(CLUSTER_ID))).await.map_err(
                |problem| match validity {
                    Some(Validity { until, .. })
                        if problem.reason == Reason::Unauthorized && until < Timestamp::now() =>
                    {
                        about(problem!(
                            Unauthorized,
                            "its token expired at {until}; replace it, as with bindery export --secret-only"
                        ))
                    }
                    _ => problem,
                },
            )?;
        let renews_as = renewal.as_ref().map(|renewal| renewal.account.clone());
        if let Some(renewal) = renewal.filter(|_| self.renews && validity.is_some_and(Validity::is_half_over))
        {
            match Box::pin(renewal.renew(&self.home, &session)).await {
                Ok(renewed) => validity = Some(renewed),
                Err(problem) => {
                    tracing::warn!("{}", about(problem.about("its token is not renewed")).message);
                }
            }
        }
        let marks = Marks::of(Meta {
            labels: secret.labels().clone(),
            annotations: secret.annotations().clone(),
            ..Meta::default()
        });
        let identity =
            Identity { id, replaces: annotation(REPLACES).map(str::to_owned), marks, validity, renews_as };
        Ok(Connection { session, identity })
    }

    /// Whether a connection would renew its token.
    pub async fn is_due(&self, reference: &KubeconfigSecretRef) -> bool {
        let Ok((_, vetted, Some(_))) = self.read(reference).await else { return false };
        Validity::of(&vetted.config.auth_info).is_some_and(Validity::is_half_over)
    }

    async fn read(&self, reference: &KubeconfigSecretRef) -> Result<(Secret, Vetted, Option<Renewal>)> {
        let (place, no_data) = (Place::new(&self.namespace, &reference.name), BTreeMap::new());
        let secret: Secret = self.home.read::<Secret>(&place).await?.ok_or_else(|| {
            problem!(SecretNotFound, "Secret {place} does not exist; create it, with a kubeconfig")
        })?;
        let about = |problem: Problem| problem.about(format!("Secret {place}"));
        let bytes = kubeconfig::pick_key(secret.data.as_ref().unwrap_or(&no_data), reference.key.as_deref())
            .map_err(about)?;
        let mut vetted =
            kubeconfig::vet(bytes, reference.context.as_deref(), &self.allowances).map_err(about)?;
        let renews = secret.annotations().get(RENEW).is_some_and(|value| value == "true");
        let renewal = renews.then(|| Renewal::of(&secret, bytes, &vetted.config.auth_info)).flatten();
        if let Some(renewal) = &renewal {
            Box::pin(renewal.take_successor(&self.home, &mut vetted.config.auth_info)).await?;
        }
        Ok((secret, vetted, renewal))
    }
}

impl Session {
    /// A client for one pass.
    pub fn fresh(config: kube::Config) -> Result<Self> {
        Self::open(config, Lifetime::Pass).map_err(|error| {
            let message =
                format!("cannot set up TLS ({error}); check the CA, certificate, key and tls-server-name");
            Problem::new(Reason::InvalidKubeconfig, message)
        })
    }
}

async fn identify(session: &Session, declared: Option<&str>) -> Result<String> {
    if declared.is_some_and(|id| !is_label_value(id)) {
        let message =
            format!("the annotation {CLUSTER_ID} is not an ID; use the UID of the provider's kube-system");
        return Err(Problem::new(Reason::InvalidKubeconfig, message));
    }
    // A cluster such as kcp has no kube-system.
    let cannot_tell =
        |error: &Error| error.is_forbidden() || error.code() == Some(404) && error.status().is_some();
    match (cluster_id(session).await, declared) {
        (Ok(id), Some(declared)) if id != declared => Err(problem!(
            ClusterChanged,
            "cluster {id} answers, but {declared} is declared; correct the kubeconfig or the declared ID"
        )),
        (Ok(id), _) => Ok(id),
        (Err(error), Some(id)) if cannot_tell(&error) && error.status().is_some() => Ok(id.to_owned()),
        (Err(error), None) if cannot_tell(&error) => Err(error.problem().advising(&format!(
            "or declare the cluster's ID, in clusterID or the Secret's annotation {CLUSTER_ID}"
        ))),
        (Err(error), _) => Err(error.into()),
    }
}
