//! Credentials that expire, and tokens that request their successors.
//!
//! A successor has a Secret of its own, since the tools that manage a kubeconfig Secret strip foreign keys. Its name is
//! made from the kubeconfig, so a new kubeconfig has none.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use bindery_api::markers::{SECRET_FINALIZER, TOKEN_OF, short_hash};
use k8s_openapi::{
    api::{
        authentication::v1::{TokenRequest, TokenRequestStatus},
        core::v1::{Secret, ServiceAccount},
    },
    jiff::Timestamp,
};
use kube::{ResourceExt, config::AuthInfo};
use secrecy::ExposeSecret;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use x509_cert::{Certificate, der::Decode};

use super::{ListQuery, Reply, Session, text};
use crate::object::{Kind, Meta, Place, Result, problem};

const TYPE: &str = "bindery.dev/token";
const KEY: &str = "token";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    pub from: Timestamp,
    pub until: Timestamp,
}

#[derive(Deserialize)]
struct Claims {
    #[serde(default)]
    sub: String,
    iat: Option<i64>,
    exp: i64,
}

/// What a JSON web token says of itself. Only its server can tell whether that is true.
fn claims(token: &str) -> Option<Claims> {
    let is_plain = token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1).filter(|_| is_plain)?).ok()?).ok()
}

impl Validity {
    /// That of a certificate comes first, as it does for the server.
    pub fn of(auth: &AuthInfo) -> Option<Self> {
        let certificate = || {
            let leaf = pem::parse(text::base64(auth.client_certificate_data.as_ref()?)?).ok()?;
            let validity = *Certificate::from_der(leaf.contents()).ok()?.tbs_certificate().validity();
            let [from, until] = [validity.not_before, validity.not_after]
                .map(|time| Timestamp::UNIX_EPOCH.checked_add(time.to_unix_duration()).ok());
            Some(Self { from: from?, until: until? })
        };
        certificate().or_else(|| Self::of_token(auth.token.as_ref()?.expose_secret()))
    }

    fn of_token(token: &str) -> Option<Self> {
        let Claims { iat, exp, .. } = claims(token)?;
        let [from, until] =
            [iat.unwrap_or_default(), exp].map(|time| Timestamp::from_second(time.max(0)).ok());
        Some(Self { from: from?, until: until? })
    }

    pub fn is_half_over(self) -> bool {
        Timestamp::now().as_second() >= i64::midpoint(self.from.as_second(), self.until.as_second())
    }
}

/// The renewal of the token in one kubeconfig.
pub struct Renewal {
    owner: Meta,
    successor: Place,
    pub account: Place,
    /// In seconds, as it was first asked for.
    lifetime: i64,
}

impl Renewal {
    /// Unset unless the token is a ServiceAccount's.
    pub fn of(secret: &Secret, kubeconfig: &[u8], auth: &AuthInfo) -> Option<Self> {
        let (token, owner) = (auth.token.as_ref()?.expose_secret(), Meta::from(&secret.metadata));
        let Claims { sub, iat, exp } = claims(token)?;
        let (namespace, name) = sub.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        let digest = short_hash([secret.name_any().as_bytes(), kubeconfig, token.as_bytes()].join(&0), 32);
        let successor = Place::new(&owner.namespace, format!("bindery-token-{digest}"));
        Some(Self {
            owner,
            successor,
            account: Place::new(namespace, name),
            lifetime: exp.checked_sub(iat?)?,
        })
    }

    /// Puts the successor in the place of the token, if there is one.
    pub async fn take_successor(&self, home: &Session, auth: &mut AuthInfo) -> Reply<()> {
        let stored = home.read::<Secret>(&self.successor).await?.and_then(token_in);
        auth.token = stored.map(Into::into).or(auth.token.take());
        Ok(())
    }

    /// Requests the next token, and stores it.
    pub async fn renew(&self, home: &Session, provider: &Session) -> Result<Validity> {
        let token = request_token(provider, &self.account, self.lifetime).await?.token;
        let validity = Validity::of_token(&token)
            .ok_or_else(|| problem!(Unauthorized, "the server has issued a token without an expiry"))?;
        let (kind, label) = (Kind::of::<Secret>(), short_hash(&self.owner.name, 32));
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": TYPE,
            "metadata": {
                "name": self.successor.name,
                "labels": { TOKEN_OF: label },
                // Teardown needs it as much as the kubeconfig.
                "finalizers": [SECRET_FINALIZER],
                "ownerReferences": [{ "apiVersion": "v1", "kind": "Secret", "name": self.owner.name, "uid": self.owner.uid }],
            },
            "data": { KEY: STANDARD.encode(token) },
        });
        home.apply::<IgnoredAny>(&kind, &self.successor, &secret).await?;
        // Those of earlier kubeconfigs stay while they are valid, in case one is applied again.
        let all = ListQuery::new(&kind, &self.owner.namespace).labelled(format!("{TOKEN_OF}={label}"));
        for other in home.list_all::<Secret>(&all).await? {
            let meta = Meta::from(&other.metadata);
            if token_in(other)
                .and_then(|token| Validity::of_token(&token))
                .is_some_and(|it| it.until < Timestamp::now())
            {
                home.delete_own(&kind, &meta.place(), Some(&meta.version())).await?;
            }
        }
        Ok(validity)
    }
}

fn token_in(secret: Secret) -> Option<String> {
    let token = String::from_utf8(secret.data?.remove(KEY)?.0).ok()?;
    (secret.type_.as_deref() == Some(TYPE) && claims(&token).is_some()).then_some(token)
}

/// The server may shorten the lifetime.
pub async fn request_token(session: &Session, account: &Place, seconds: i64) -> Result<TokenRequestStatus> {
    let request = json!({ "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": { "expirationSeconds": seconds.max(600) } });
    let reply: TokenRequest =
        session.create(&Kind::of::<ServiceAccount>(), account, "/token", &request).await?;
    reply.status.ok_or_else(|| {
        problem!(
            Unauthorized,
            "the API server issued no token; check that it has a service-account signing key"
        )
    })
}
