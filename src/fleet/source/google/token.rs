//! Earning an access token, and finding it again in the members' Secrets.
//!
//! Google's auth crates send to the URLs that a credential file names, or to hosts that cannot be replaced, and
//! keep tokens in caches of their own. Here every host is fixed, and a file gives three fields.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bindery_api::{
    Reason,
    fleet::{CredentialsSecretRef, Federation, Gcp, ISSUED_FOR, RENEW_AT},
    markers::short_hash,
};
use k8s_openapi::{
    api::core::v1::{Secret, ServiceAccount},
    jiff::Timestamp,
};
use ring::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Call, Client, METADATA_HOST, Payload};
use crate::{
    fleet::{Fleet, held::Held, source::Access, watches::Watches},
    object::{Kind, Problem, Result, problem},
};

/// Without the second, GKE's RBAC sees a number in place of the account's email.
const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"];
const DEFAULT_KEY: &str = "key.json";

pub struct Token {
    pub value: String,
    /// Half way through its life, which leaves the other half for an outage.
    pub renew_at: Timestamp,
    /// A digest of the token, its renewal time and the credentials that earned it.
    seal: String,
}

impl Token {
    pub fn access(&self, server: &str, proxy: Option<&str>) -> Access {
        let mut cluster = BTreeMap::from([("server", server)]);
        cluster.extend(proxy.map(|proxy| ("proxy-url", proxy)));
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "gateway", "cluster": cluster }],
            "users": [{ "name": "gateway", "user": { "token": self.value } }],
            "contexts": [{ "name": "gateway", "context": { "cluster": "gateway", "user": "gateway" } }],
            "current-context": "gateway",
        });
        let notes =
            [(RENEW_AT.to_owned(), self.renew_at.to_string()), (ISSUED_FOR.to_owned(), self.seal.clone())];
        Access { kubeconfig: format!("{kubeconfig:#}\n").into_bytes(), notes: notes.into() }
    }
}

/// Who a FleetSync is to Google.
pub struct Identity<'a> {
    fleet: Fleet<'a>,
    proof: Proof<'a>,
    impersonate: Option<&'a str>,
    /// Changes with anything that would earn another token.
    digest: String,
}

enum Proof<'a> {
    Key { secret: &'a str, json: Vec<u8> },
    Federation(&'a Federation),
    Workload,
}

/// The reply of every token endpoint. IAM's has other names than OAuth's.
#[derive(Deserialize)]
struct Grant {
    #[serde(alias = "accessToken")]
    access_token: String,
    expires_in: Option<u64>,
    #[serde(rename = "expireTime")]
    expire_time: Option<Timestamp>,
}

impl Grant {
    /// Assumed where a reply does not say.
    const SHORT_LIFE: Duration = Duration::from_mins(10);

    /// The metadata server hands out the same token until 5 minutes of it remain, so asking earlier gains nothing.
    const CACHED_UNTIL: Duration = Duration::from_mins(4);

    fn renew_at(&self, now: Timestamp, is_cached: bool) -> Timestamp {
        let until = self.expire_time.and_then(|end| Duration::try_from(end.duration_since(now)).ok());
        let life = self.expires_in.map(Duration::from_secs).or(until).unwrap_or(Self::SHORT_LIFE);
        let life = life.clamp(Duration::from_secs(2), Duration::from_hours(12));
        let left = if is_cached { Self::CACHED_UNTIL.min(life / 2) } else { life / 2 };
        now.checked_add(life.saturating_sub(left)).unwrap_or(now)
    }
}

impl<'a> Identity<'a> {
    pub async fn load(fleet: Fleet<'a>, gcp: &'a Gcp, watches: &mut Watches) -> Result<Self> {
        let proof = match (&gcp.credentials_secret_ref, &gcp.federation, gcp.workload_identity) {
            (Some(reference), None, false) => {
                let watched = reference.name.clone();
                watches.add(&Kind::of::<Secret>(), fleet.namespace, move |name| name == watched).await;
                Proof::Key { secret: &reference.name, json: read_key(fleet, reference).await? }
            }
            (None, Some(federation), false) => Proof::Federation(federation),
            (None, None, true) => {
                allow_workload_identity(fleet)?;
                Proof::Workload
            }
            _ => {
                return Err(invalid(
                    "set exactly one of credentialsSecretRef, federation and workloadIdentity",
                ));
            }
        };
        let key = if let Proof::Key { json, .. } = &proof { short_hash(json, 64) } else { String::new() };
        let endpoint = fleet.settings.gcp_endpoint.as_ref().map(url::Url::as_str);
        let inputs = json!([key, gcp.federation, gcp.impersonate, fleet.namespace, endpoint]);
        let digest = short_hash(inputs.to_string(), 64);
        Ok(Self { fleet, proof, impersonate: gcp.impersonate.as_deref(), digest })
    }

    /// The newest token that these credentials earned, unless it is due for renewal or was edited.
    pub fn recall(&self, held: &Held) -> Option<Token> {
        let stored = held.secrets.values().filter_map(|secret| {
            let Access { kubeconfig, notes } = Access::held_in(secret)?;
            let kubeconfig: Value = serde_json::from_slice(&kubeconfig).ok()?;
            let value = kubeconfig.pointer("/users/0/user/token")?.as_str()?;
            let token = self.sealed(value.to_owned(), notes.get(RENEW_AT)?.parse().ok()?);
            (notes.get(ISSUED_FOR) == Some(&token.seal)).then_some(token)
        });
        stored.max_by_key(|token| token.renew_at).filter(|token| Timestamp::now() < token.renew_at)
    }

    pub async fn earn(&self, client: &Client) -> Result<Token> {
        let asked_at = Timestamp::now();
        let mut grant = match &self.proof {
            Proof::Key { secret, json } => {
                let signed =
                    assertion(json, asked_at).map_err(|problem| problem.about(format!("Secret {secret}")))?;
                by_key(client, &signed).await?
            }
            Proof::Federation(federation) => by_federation(client, self.fleet, federation).await?,
            Proof::Workload => by_workload_identity(client).await?,
        };
        if let Some(account) = self.impersonate {
            grant = by_impersonation(client, &grant.access_token, account).await?;
        }
        if grant.access_token.is_empty() || !grant.access_token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(problem!(Unreachable, "cannot get a token: the reply is not what Google sends"));
        }
        let renew_at =
            grant.renew_at(asked_at, matches!(self.proof, Proof::Workload) && self.impersonate.is_none());
        Ok(self.sealed(grant.access_token, renew_at))
    }

    fn sealed(&self, value: String, renew_at: Timestamp) -> Token {
        Token { seal: short_hash(format!("{}/{renew_at}/{value}", self.digest), 32), value, renew_at }
    }
}

fn invalid(message: impl Into<String>) -> Problem {
    Problem::new(Reason::InvalidCredentials, message)
}

/// Whoever may use the controller's identity reaches every fleet that it can.
fn allow_workload_identity(fleet: Fleet<'_>) -> Result<()> {
    let need = if !fleet.settings.workload_identity {
        "the controller's flag --gcp-workload-identity".to_owned()
    } else if fleet.namespace == fleet.settings.namespace {
        return Ok(());
    } else {
        format!("a FleetSync in namespace {}", fleet.settings.namespace)
    };
    Err(problem!(AccessDenied, "workloadIdentity needs {need}; or use federation or credentialsSecretRef"))
}

async fn read_key(fleet: Fleet<'_>, reference: &CredentialsSecretRef) -> Result<Vec<u8>> {
    let place = fleet.place(&reference.name);
    let secret = fleet.home.read::<Secret>(&place).await?.ok_or_else(|| {
        problem!(SecretNotFound, "Secret {place} does not exist; create it, with a service-account key")
    })?;
    let mut data = secret.data.unwrap_or_default();
    let key = reference.key.as_deref().unwrap_or(DEFAULT_KEY);
    let only = reference.key.is_none() && data.len() == 1;
    let value = if only { data.into_values().next() } else { data.remove(key) };
    let absent = || {
        invalid(format!("Secret {place} has no key {key}; name the right one in credentialsSecretRef.key"))
    };
    value.map(|bytes| bytes.0).ok_or_else(absent)
}

/// A JWT signed with a service-account key. No message quotes the file.
fn assertion(file: &[u8], now: Timestamp) -> Result<String> {
    const FIX: &str = "use the file from gcloud iam service-accounts keys create";
    let file: Value =
        serde_json::from_slice(file).map_err(|_| invalid(format!("the key is not JSON; {FIX}")))?;
    let field = |name: &str| {
        file.get(name).and_then(Value::as_str).ok_or_else(|| invalid(format!("the key has no {name}; {FIX}")))
    };
    if field("type")? != "service_account" {
        return Err(invalid(
            "only a key of type service_account is accepted; for keyless access, set gcp.federation",
        ));
    }
    let email = field("client_email")?;
    let unusable =
        || invalid(format!("private_key is not an RSA key of 2048 to 4096 bits in PKCS#8 PEM; {FIX}"));
    let der = pem::parse(field("private_key")?).map_err(|_| unusable())?;
    let key = RsaKeyPair::from_pkcs8(der.contents()).map_err(|_| unusable())?;

    // Google refuses a JWT from the future, and clocks differ.
    let issued = now.as_second() - 10;
    let header = json!({ "alg": "RS256", "typ": "JWT", "kid": field("private_key_id")? });
    let claims = json!({
        "iss": email,
        "scope": SCOPES.join(" "),
        "aud": "https://oauth2.googleapis.com/token",
        "iat": issued,
        "exp": issued + 3600,
    });
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| unusable())?;
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

async fn by_key(client: &Client, assertion: &str) -> Result<Grant> {
    let fields = [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", assertion)];
    let call = Call {
        attempt: "exchange the key for a token",
        host: "oauth2.googleapis.com",
        path: "/token".into(),
        payload: Payload::Form { fields: &fields, proof: assertion },
        advice: "check that the key and its account are enabled",
    };
    client.send(&call).await
}

async fn by_federation(client: &Client, fleet: Fleet<'_>, federation: &Federation) -> Result<Grant> {
    let Federation { service_account_name, audience } = federation;
    // With any other audience, the ServiceAccount's token could be good for this cluster's own API.
    if !audience.starts_with("//iam.googleapis.com/") {
        return Err(invalid("federation.audience must start with //iam.googleapis.com/"));
    }
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": { "audiences": [format!("https:{audience}")], "expirationSeconds": 600 },
    });
    let (kind, place) = (Kind::of::<ServiceAccount>(), fleet.place(service_account_name));
    let reply = fleet.home.create::<Value>(&kind, &place, "/token", &request).await.map_err(|error| {
        if error.says_absent(service_account_name) {
            problem!(ResourceNotFound, "ServiceAccount {place} does not exist; create it")
        } else {
            error.problem()
        }
    })?;
    let subject = reply.pointer("/status/token").and_then(Value::as_str).filter(|token| !token.is_empty());
    let subject =
        subject.ok_or_else(|| problem!(Unreachable, "ServiceAccount {place} was given no token"))?;
    let scope = SCOPES.join(" ");
    let fields = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("audience", audience.as_str()),
        ("scope", scope.as_str()),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("subject_token", subject),
        ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
    ];
    let call = Call {
        attempt: "exchange the ServiceAccount's token",
        host: "sts.googleapis.com",
        path: "/v1/token".into(),
        payload: Payload::Form { fields: &fields, proof: subject },
        advice: "check that the pool's provider trusts this cluster's issuer",
    };
    client.send(&call).await
}

async fn by_workload_identity(client: &Client) -> Result<Grant> {
    let scopes = SCOPES.join(",");
    let call = Call {
        attempt: "get a token from the metadata server",
        host: METADATA_HOST,
        path: format!("/computeMetadata/v1/instance/service-accounts/default/token?scopes={scopes}"),
        payload: Payload::Metadata,
        advice: "set up workload identity for the controller's ServiceAccount",
    };
    client.send(&call).await
}

async fn by_impersonation(client: &Client, token: &str, account: &str) -> Result<Grant> {
    if !account.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '@' | '.' | '-' | '_')) {
        return Err(invalid("impersonate is not an email; write that of a Google service account"));
    }
    let attempt = format!("impersonate {account}");
    let call = Call {
        attempt: &attempt,
        host: "iamcredentials.googleapis.com",
        path: format!("/v1/projects/-/serviceAccounts/{account}:generateAccessToken"),
        payload: Payload::Json { token, body: json!({ "scope": SCOPES, "lifetime": "3600s" }) },
        advice: "check that it exists, and grant iam.serviceAccounts.getAccessToken on it",
    };
    client.send(&call).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_renewed_half_way_whichever_way_its_life_is_given() {
        for (reply, seconds) in [
            (r#"{"access_token":"t","expires_in":3600}"#, 1800),
            (r#"{"accessToken":"t","expireTime":"1970-01-01T00:20:00Z"}"#, 600),
            (r#"{"access_token":"t"}"#, 300),
            (r#"{"access_token":"t","expires_in":0}"#, 1),
            (r#"{"access_token":"t","expires_in":18446744073709551615}"#, 6 * 3600),
        ] {
            let grant: Grant = serde_json::from_str(reply).unwrap();
            assert_eq!(grant.renew_at(Timestamp::UNIX_EPOCH, false).as_second(), seconds, "{reply}");
        }
    }

    #[test]
    fn a_token_of_the_metadata_server_is_renewed_when_that_has_a_new_one() {
        for (life, seconds) in [(3600, 3360), (900, 660), (200, 100)] {
            let grant = Grant { access_token: String::new(), expires_in: Some(life), expire_time: None };
            assert_eq!(grant.renew_at(Timestamp::UNIX_EPOCH, true).as_second(), seconds);
        }
    }

    #[test]
    fn a_bad_key_is_explained_and_never_quoted() {
        for (file, said) in [
            ("s3cret", "not JSON"),
            (r#"["s3cret"]"#, "has no type"),
            (r#"{"type":"external_account","credential_source":{"file":"s3cret"}}"#, "gcp.federation"),
            (r#"{"type":"service_account","private_key":"s3cret"}"#, "has no client_email"),
            (r#"{"type":"service_account","client_email":"a@b","private_key":"s3cret"}"#, "PKCS#8"),
        ] {
            let Problem { reason, message, .. } =
                assertion(file.as_bytes(), Timestamp::UNIX_EPOCH).unwrap_err();
            assert!(reason == Reason::InvalidCredentials && message.contains(said), "{message}");
            assert!(!message.contains("s3cret"), "{message}");
        }
    }
}
