//! What has changed around one Binding since its supervisor last looked.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::Binding;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default, PartialEq)]
pub struct Mail {
    pub binding: Option<Arc<Binding>>,
    pub neighbours: bool,
    /// Other Bindings that may have let go of copies, as `<namespace>/<name>`.
    pub releasers: BTreeSet<String>,
    pub namespaces: bool,
    /// Kubeconfig Secrets, by name.
    pub credentials: BTreeSet<String>,
    pub manifests: bool,
    /// A Flux source has been written to, which need not mean a new artifact.
    pub artifacts: bool,
    /// A Binding in `dependsOn` has got further.
    pub dependencies: bool,
    pub crds: BTreeSet<String>,
    /// A watch had a gap, so anything may have changed.
    pub missed: bool,
}

#[derive(Default)]
pub struct Inbox {
    mail: Mutex<Mail>,

    arrived: Notify,
}

pub fn version_of(binding: &Binding) -> Option<u128> {
    binding.metadata.resource_version.as_ref()?.parse().ok()
}

impl Inbox {
    pub fn post(&self, write: impl FnOnce(&mut Mail)) {
        write(&mut self.mail.lock());
        self.arrived.notify_one();
    }

    pub fn post_if(&self, is_news: bool, write: impl FnOnce(&mut Mail)) {
        if is_news {
            self.post(write);
        }
    }

    pub fn take(&self) -> Mail {
        std::mem::take(&mut self.mail.lock())
    }

    /// Resolves when there is mail, other than states of the Binding up to the `known` one. The echo of that takes
    /// its place, so that we share one copy with the registry.
    pub async fn arrived(&self, known: &mut Arc<Binding>) {
        loop {
            self.arrived.notified().await;
            let mut mail = self.mail.lock();
            let old = mail.binding.take_if(|binding| {
                version_of(binding).is_some_and(|version| Some(version) <= version_of(known))
            });
            if let Some(echo) = old.filter(|old| version_of(old) == version_of(known)) {
                *known = echo;
            }
            if *mail != Mail::default() {
                return;
            }
        }
    }
}
