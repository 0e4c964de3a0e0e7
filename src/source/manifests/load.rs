//! Which revision a provider is assigned. That is the newest, or the one that a roll-out orders. If that is broken or
//! has to wait, the provider keeps the one that it has, from the store.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use bindery_api::{Reason, binding::BindingSpec};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    depends,
    download::Download,
    files::Parsed,
    inputs::{Files, Inputs, aside, sized},
    news::Read,
    problem,
    revision::{Content, Recipient, Revision},
    set::ManifestSet,
    store,
};
use crate::{
    cluster::Marks,
    decide::rollout::{Order, Rollback},
    link::{Config, Event, Newest, Pass, ProviderEvent},
    object::{Problem, Result},
    source::Scope,
};

/// The links that come by within this time share the failure of a download.
const SHARED_FAILURE: Duration = Duration::from_secs(3);

/// What pruning waits for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Patience {
    /// Until the sources have stopped changing, and every manifest is applied.
    #[default]
    Full,
    /// Only for the manifests, in a single sweep.
    Applied,
    None,
}

#[derive(Clone, Default)]
pub struct Assigned {
    pub set: Arc<ManifestSet>,
    /// Why it is not the one that the provider should have.
    pub held: Option<Problem>,
    /// Why the sources cannot be read, if that is no reason to hold it.
    pub broken: Option<Problem>,
    pub prunes: bool,
    /// Set if a roll-out has returned the provider to it.
    pub rollback: Option<Arc<Rollback>>,
    /// The newest, if that only waits for a dependency.
    pub next: Option<Arc<ManifestSet>>,
    /// Keeps it parsed for the other passes that are running.
    pub _revision: Option<Arc<Revision>>,
}

impl Assigned {
    pub fn of(set: Arc<ManifestSet>) -> Self {
        Self { set, prunes: true, ..Self::default() }
    }
}

/// What all links of a Binding know about its sources, across changes of its spec.
#[derive(Default)]
pub struct Memory {
    pub patience: Patience,
    /// In place of the sources, for `bindery diff`.
    local: Option<Files>,
    /// Whether every provider is shown the newest revision, whatever a roll-out has ordered.
    previews: bool,
    loaded: tokio::sync::Mutex<Loaded>,
    read: Mutex<Read>,
    /// Each thread has a stack and a heap of its own, so a fleet's links take turns.
    rendering: tokio::sync::Mutex<()>,
    /// By the ID of each provider: the digest of what it is to have, and since when that has been the same.
    pub(super) seen: Mutex<BTreeMap<String, (String, Instant)>>,
    /// By the name of each kubeconfig Secret: what its manifests were last filled in with.
    marks: Mutex<BTreeMap<String, Marks>>,
}

#[derive(Default)]
struct Loaded {
    /// Each is kept for as long as a pass has it, so that passes which run together parse it once.
    parsed: Vec<Weak<Revision>>,
    /// The newest sources, until they are stored.
    unpacking: Download<Result<Content>>,
    /// The digest of sources that could not be unpacked, why, and when.
    failure: Option<(String, Problem, Instant)>,
    /// The sources as they were last found, and since when. A reading from before must not bring back an older revision.
    latest: Option<(Newest, Instant)>,
}

impl Loaded {
    fn find(&self, wanted: impl Fn(&Revision) -> bool) -> Option<Arc<Revision>> {
        self.parsed.iter().filter_map(Weak::upgrade).find(|revision| wanted(revision))
    }

    async fn keep(&mut self, content: Content, config: &Config) -> Result<Arc<Revision>> {
        let namespace = config.mapping.map_namespace(&config.owner.consumer, &config.owner.namespace);
        // Compiling an expression takes as long as reading many kilobytes.
        let size = |source: &Parsed| {
            source.objects.iter().map(|(_, text)| text.len()).sum::<usize>()
                * if source.substitute { 100 } else { 1 }
        };
        let revision = Arc::new(
            sized(content.sources.iter().map(size).sum(), move || Revision::new(content, namespace)).await?,
        );
        self.parsed.retain(|parsed| parsed.strong_count() > 0);
        self.parsed.push(Arc::downgrade(&revision));
        Ok(revision)
    }
}

fn describe(inputs: &Inputs) -> Newest {
    Newest {
        revision: None,
        sources_digest: Some(inputs.digest.clone()),
        source_revisions: inputs.source_revisions(),
    }
}

impl Memory {
    pub fn new(patience: Patience) -> Arc<Self> {
        Arc::new(Self { patience, ..Self::default() })
    }

    /// For `bindery diff`.
    pub fn preview(local: Option<Files>) -> Arc<Self> {
        Arc::new(Self { patience: Patience::Applied, local, previews: true, ..Self::default() })
    }

    pub(super) fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// Notes the state of the sources, and returns since when they have been in it.
    pub(super) fn see(&self, provider: &str, digest: String) -> Instant {
        let mut seen = self.seen.lock();
        let unchanged = seen.get(provider).filter(|(known, _)| *known == digest);
        let since = unchanged.map_or_else(Instant::now, |(_, since)| *since);
        seen.insert(provider.to_owned(), (digest, since));
        since
    }

    /// Whether the sources differ from what any link has read, so that all must be told. Flux writes to one far more often.
    pub async fn has_news(&self, config: &Config, spec: &BindingSpec) -> bool {
        let inputs = Inputs::read(&config.account, &config.owner.namespace, spec).await;
        self.read.lock().is_news(inputs.as_ref().ok().map(describe))
    }

    /// Whether a Secret with these marks may give its provider other manifests.
    pub fn is_relabelled(&self, secret: &str, marks: &Marks) -> bool {
        self.marks.lock().get(secret) != Some(marks)
    }

    /// Always reads the sources.
    pub(super) async fn serve(&self, pass: &Pass, scope: &Scope) -> Result<Assigned> {
        let (config, spec) = (&pass.config, &scope.resolved.spec);
        let newest = self.newest(config, scope).await;
        if spec.rollout.is_none() || self.previews {
            return self.move_to(pass, scope, newest, true).await;
        }
        let provider = pass.link.provider();
        let (Order { revision, prunes, rollback }, broken) =
            (&provider.order, newest.as_ref().err().cloned());
        let Some(ordered) = revision.as_ref().or(provider.given.as_ref()) else {
            return Ok(Assigned { broken, ..Assigned::default() });
        };
        let ordered = match newest.ok().filter(|newest| newest.id == *ordered) {
            Some(newest) => newest,
            None => self.stored(config, ordered).await?.ok_or_else(|| {
                problem!(SourceNotReady, "revision {ordered} was never stored, or is missing or altered")
                    .advising("this provider is left as it is until it gets another")
            })?,
        };
        let is_rollback = |id: Option<&String>| rollback.clone().filter(|rollback| Some(&rollback.to) == id);
        let waits = is_rollback(Some(&ordered.id)).is_none() && !config.writer.is_dry_run();
        let assigned = self.move_to(pass, scope, Ok(ordered), waits).await?;
        Ok(Assigned {
            broken,
            prunes: assigned.prunes && (*prunes || self.patience == Patience::None),
            rollback: is_rollback(assigned.set.revision.as_ref()),
            ..assigned
        })
    }

    /// Gives a provider the `target`, or else keeps it at the revision that it has. It `waits` for dependencies.
    async fn move_to(
        &self,
        pass: &Pass,
        scope: &Scope,
        target: Result<Arc<Revision>>,
        waits: bool,
    ) -> Result<Assigned> {
        let (config, spec, given) = (&pass.config, &scope.resolved.spec, pass.link.provider().given.clone());
        let mut next = None;
        let moved = async {
            let assigned = self.render(pass, target?).await?;
            if assigned.set.revision != given {
                if waits && !spec.depends_on.is_empty() && self.local.is_none() {
                    let neighbours = scope.neighbours.in_namespace(&config.owner.namespace);
                    depends::check(config, &pass.provider_id, spec, &neighbours)
                        .await
                        .inspect_err(|_| next = Some(assigned.set.clone()))?;
                }
                pass.link.tell(Event::Provider(ProviderEvent::Given(assigned.set.revision.clone()))).await;
            }
            // Also if an earlier pass, which was cancelled, has told the link.
            if store::is_needed(spec) && pass.link.provider().swept != assigned.set.revision {
                config.group.persist().await;
            }
            Ok(assigned)
        };
        let problem: Problem = match moved.await {
            Err(problem) if store::is_needed(spec) && self.local.is_none() => problem,
            assigned => return assigned,
        };
        let Some(given) = given else { return Err(problem) };
        let Some(stored) = self.stored(config, &given).await? else {
            return Err(problem.advising(&format!(
                "drift is not repaired, since revision {given} was never stored, or is missing or altered"
            )));
        };
        match self.render(pass, stored).await {
            Ok(assigned) => Ok(Assigned { held: Some(problem), next, prunes: false, ..assigned }),
            Err(_) => Err(problem),
        }
    }

    async fn render(&self, pass: &Pass, revision: Arc<Revision>) -> Result<Assigned> {
        let provider = pass.link.provider();
        if revision.content.sources.iter().any(|source| source.substitute) {
            self.marks.lock().insert(provider.secret.name.clone(), pass.provider_marks.clone());
        }
        let recipient = Recipient {
            name: provider.name.clone(),
            id: pass.provider_id.clone(),
            marks: pass.provider_marks.clone(),
        };
        let (name, own) = (format!("rendered {}", revision.content.sources_digest), revision.clone());
        let render = async move {
            let set = if own.has_templates() {
                let _turn = self.rendering.lock().await;
                aside(move || own.render(&recipient)).await
            } else {
                own.render(&recipient)
            };
            set.map(Arc::new)
        };
        let set = Result::clone(&*pass.reading(&name, pass.began, render).await)?;
        Ok(Assigned { _revision: Some(revision), ..Assigned::of(set) })
    }

    async fn stored(&self, config: &Config, id: &str) -> Result<Option<Arc<Revision>>> {
        let mut loaded = self.loaded.lock().await;
        if let Some(revision) = loaded.find(|revision| revision.id == id) {
            return Ok(Some(revision));
        }
        let Some(content) = store::read(&config.home, &config.owner, id).await? else { return Ok(None) };
        loaded.keep(content, config).await.map(Some)
    }

    /// Reads the sources, and records their revision.
    pub async fn newest(&self, config: &Config, scope: &Scope) -> Result<Arc<Revision>> {
        let began = Instant::now();
        let inputs = match self.local.clone() {
            Some(files) => Ok(Inputs::local(files, &scope.resolved.spec)),
            None => Inputs::read(&config.account, &config.owner.namespace, &scope.resolved.spec).await,
        };
        self.read.lock().note(inputs.as_ref().ok().map(describe));
        let (inputs, mut loaded) = (inputs?, self.loaded.lock().await);
        let (digest, mut newest) = (inputs.digest.clone(), describe(&inputs));
        match &loaded.latest {
            Some((known, _)) if *known == newest => {}
            Some((_, since)) if *since > began => {
                return Err(problem!(Progressing, "the sources have just changed"));
            }
            _ => loaded.latest = Some((newest.clone(), Instant::now())),
        }
        // A pass may still have it from before it had to be stored, or may have been cancelled while storing it.
        let in_store = config.group.record.borrow().in_store.clone();
        let is_ready = |revision: &Revision| {
            revision.content.sources_digest == digest
                && (!stores(config, scope) || in_store.as_ref() == Some(&revision.id))
        };
        let revision = match (loaded.find(is_ready), &loaded.failure) {
            (Some(revision), _) => revision,
            (_, Some((failed, problem, when)))
                if *failed == digest
                    && (problem.reason == Reason::InvalidManifest || when.elapsed() < SHARED_FAILURE) =>
            {
                return Err(problem.clone());
            }
            _ => {
                let revision = Box::pin(unpack(inputs, &mut loaded, config, scope)).await;
                loaded.unpacking = Download::default();
                loaded.failure =
                    revision.as_ref().err().map(|problem| (digest, problem.clone(), Instant::now()));
                revision?
            }
        };
        newest.revision = Some(revision.id.clone());
        config.group.record.send_if_modified(|record| {
            record.in_store = stores(config, scope).then(|| revision.id.clone());
            std::mem::replace(&mut record.newest, newest) != record.newest
        });
        Ok(revision)
    }
}

fn stores(config: &Config, scope: &Scope) -> bool {
    store::is_needed(&scope.resolved.spec) && !config.writer.is_dry_run()
}

/// Parses the sources, unless the store has them; and stores them, if they may be needed again.
async fn unpack(
    inputs: Inputs,
    loaded: &mut Loaded,
    config: &Config,
    scope: &Scope,
) -> Result<Arc<Revision>> {
    let spec = &scope.resolved.spec;
    let last = config.group.record.borrow().newest.revision.clone();
    let earlier = match last.filter(|_| store::is_needed(spec)) {
        Some(last) => store::read(&config.home, &config.owner, &last).await?,
        None => None,
    };
    let content = match earlier {
        Some(earlier) if earlier.sources_digest == inputs.digest => {
            return loaded.keep(earlier, config).await;
        }
        earlier => {
            let (digest, hosts, timeout) =
                (inputs.digest.clone(), scope.artifact_hosts.clone(), spec.timeout.get());
            let work = async move { inputs.unpack(earlier, &hosts, timeout).await };
            loaded.unpacking.join(digest, work).await?
        }
    };
    let revision = loaded.keep(content, config).await?;
    if let Some(binding) = config.binding.as_ref().filter(|_| stores(config, scope)) {
        let mut needed = config.group.record.borrow().retained.clone();
        needed.extend(config.group.providers().iter().filter_map(|provider| provider.given.clone()));
        store::write(&config.home, &config.owner, &binding.uid, &revision, &needed).await?;
    }
    Ok(revision)
}
