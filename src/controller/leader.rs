//! Leader election on a Lease. Each side times the Lease on its own clock, so clocks need not agree.

use std::time::Duration;

use bindery_api::markers::short_hash;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, api::PostParams};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::cluster::{Session, root_cause};

const NAME: &str = "bindery";
const SHARD_DIGITS: usize = 8;
const LEASE_SECONDS: u16 = 15;
/// A leader stops this long after its last renewal was sent: well before a standby may take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(500);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    renewed: Mutex<Instant>,
}

fn lease_name(shard: &str) -> String {
    if shard.is_empty() { NAME.into() } else { format!("{NAME}-{}", short_hash(shard, SHARD_DIGITS)) }
}

/// Whether a Lease of this name is that of the election in some shard.
pub fn is_lease_name(name: &str) -> bool {
    let is_shard = |hash: &str| hash.len() == SHARD_DIGITS && hash.chars().all(|c| c.is_ascii_hexdigit());
    name.strip_prefix(NAME)
        .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_shard))
}

impl Election {
    pub fn new(home: &Session, namespace: &str, shard: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "bindery".into());
        Self {
            leases: Api::namespaced(home.with_timeout(REQUEST_TIMEOUT).unqueued().client(), namespace),
            name: lease_name(shard),
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            renewed: Mutex::new(Instant::now()),
        }
    }

    /// Returns when this process holds the Lease.
    pub async fn win(&self) {
        tracing::info!("waiting for the Lease {}", self.name);
        let mut unchanged = (Lease::default(), Instant::now());
        let mut complained = false;
        loop {
            let attempt = async {
                let lease = self.leases.get_opt(&self.name).await?;
                // The holder of a deleted Lease may still be at work.
                if let Some(lease) = lease.as_ref().filter(|lease| unchanged.0.spec != lease.spec) {
                    unchanged = (lease.clone(), Instant::now());
                }
                let expired = unchanged.1.elapsed() > Duration::from_secs(LEASE_SECONDS.into());
                if expired || holder(&unchanged.0).is_none_or(|holder| holder == self.identity) {
                    let may_have_been_deleted = lease.is_none() && !expired;
                    self.hold(lease.unwrap_or_default()).await?;
                    if may_have_been_deleted {
                        sleep(RENEW_EVERY + LOOK_EVERY).await;
                    }
                    return Ok::<_, kube::Error>(true);
                }
                Ok(false)
            };
            match timeout(REQUEST_TIMEOUT * 2, attempt).await {
                Ok(Ok(true)) => return tracing::info!("leading"),
                // Another candidate was quicker.
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
                Ok(Err(error)) if !std::mem::replace(&mut complained, true) => {
                    tracing::warn!("cannot take the Lease: {}", root_cause(&error));
                }
                _ => {}
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Returns when this process must stop working.
    pub async fn keep(&self) {
        loop {
            let deadline = *self.renewed.lock() + RENEW_DEADLINE;
            let renew = async {
                sleep(RENEW_EVERY).await;
                let lease = self.leases.get(&self.name).await;
                match lease {
                    Ok(lease) if holder(&lease) == Some(&self.identity) => {
                        self.hold(lease).await.map(|()| true)
                    }
                    // A process that has never seen it waits only for one renewal.
                    Err(kube::Error::Api(status)) if status.reason == "NotFound" => Ok(false),
                    other => other.map(|_| false),
                }
            };
            match timeout_at(deadline, renew).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => tracing::warn!("cannot renew the Lease: {}", root_cause(&error)),
                Ok(Ok(false)) | Err(_) => return,
            }
        }
    }

    /// Lets a standby take over at once. Call it only after the work has stopped.
    pub async fn resign(&self) {
        let release = async {
            let mut lease = self.leases.get(&self.name).await?;
            if holder(&lease) == Some(&self.identity) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if !matches!(timeout(REQUEST_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::warn!("could not give up the Lease; a standby takes over when it ends");
        }
    }

    /// The write names the version that was read, so only one candidate's succeeds.
    async fn hold(&self, mut lease: Lease) -> Result<(), kube::Error> {
        let (sent, now) = (Instant::now(), Some(MicroTime(Timestamp::now())));
        let renewing = holder(&lease) == Some(&self.identity);
        let before = lease.spec.take().unwrap_or_default();
        let counted = |count: i32| count.saturating_add((!renewing).into());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS.into()),
            acquire_time: if renewing { before.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(before.lease_transitions.map_or(0, counted)),
            ..LeaseSpec::default()
        });
        if lease.metadata.name.replace(self.name.clone()).is_some() {
            self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
        } else {
            self.leases.create(&PostParams::default(), &lease).await?;
        }
        *self.renewed.lock() = sent;
        Ok(())
    }
}

pub fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

pub fn renewed(lease: &Lease) -> Option<Timestamp> {
    Some(lease.spec.as_ref()?.renew_time.as_ref()?.0)
}

/// Whether someone holds it and has renewed it in time, by this machine's clock.
pub fn is_live(lease: &Lease) -> bool {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or_default();
    let in_time =
        |renewed: Timestamp| Timestamp::now().as_second() - renewed.as_second() <= i64::from(seconds);
    holder(lease).is_some() && renewed(lease).is_some_and(in_time)
}
