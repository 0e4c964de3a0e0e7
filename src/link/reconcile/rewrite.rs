//! Finding, by dry runs, a rewrite that the server takes; and making it.

use bindery_api::markers::DIGEST;
use serde_json::value::RawValue;

use super::Reconcile;
use crate::{
    cluster::{Reply, Session},
    decide::{
        End, Refusal,
        rewrite::{Choice, Purpose, Rewrite},
    },
    link::writer::{Effect, Request, Written},
    object::{Kind, Object, Place, Result},
};

/// Each round clears at least one of the fields that the server faults.
const MOST_ROUNDS: usize = 6;

impl Reconcile<'_> {
    /// If there is none to make, all stays as it is, and so does the refusal of an apply.
    pub(super) async fn rewrite(&mut self, purpose: Purpose) -> Result<()> {
        let Some(wanted) = self.wanted() else { return Ok(()) };
        if let Some(problem) = self.hindrance(wanted).await? {
            (self.refusal, self.refused_as) = (Some(problem), Refusal::Other);
            return Ok(());
        }
        match self.try_rewrite(purpose).await {
            Ok(None) => self.tried.push(purpose),
            Err(error) if !error.problem().may_pass() => self.tried.push(purpose),
            reply => {
                let landed = self.see_reply(reply.map(|written| written.unwrap_or(Written::Outdated))).await;
                self.tried.extend(landed.then_some(purpose));
            }
        }
        Ok(())
    }

    async fn try_rewrite(&mut self, purpose: Purpose) -> Reply<Option<Written>> {
        let (kind, place, config) = (self.kind_to_write(), self.place_of(End::Copy), &self.pass.config);
        let session = self.pass.session(&self.key, End::Copy);
        if config.writer.is_dry_run() && self.just_written {
            return Ok(None);
        }
        // The version that is written may not be the one that is listed, and a rewrite needs every detail.
        let text: Option<Box<RawValue>> = session.get(&kind, &place).await?;
        let read = text.and_then(|text| {
            Some((serde_json::from_str::<Object>(text.get()).ok()?, serde_json::from_str(text.get()).ok()?))
        });
        let Some((copy, live)) = read.filter(|(copy, _)| copy.metadata.version() == self.observed()) else {
            return Ok(Some(Written::Outdated));
        };
        self.copy_body.get_or_insert_with(|| copy.clone());
        let Some(wanted) = self.wanted() else { return Ok(None) };
        let mut desired = self.stamp(wanted, Some(&self.observed()));
        // An apply has to follow, also after a crash.
        desired["metadata"]["annotations"][DIGEST] =
            copy.metadata.annotation(DIGEST).unwrap_or_default().into();
        let mut rewrite = Rewrite::new(&kind, &copy, live, &desired, purpose);
        if self.refused_as == Refusal::Unconvertible {
            rewrite.move_entries_to(&kind.api_version());
        }

        let search = Search { session, kind: &kind, place: &place, rewrite: &rewrite };
        let found = search.run().await.map_err(|error| error.confidential(wanted.confidential))?;
        let Some(object) = found.map(|choice| rewrite.object(&choice)) else { return Ok(None) };
        let Some(patch) = rewrite.patch(&object) else { return Ok(None) };
        self.write(End::Copy, Request::Rewrite { patch: &patch, object: &object }, Some(Effect::Update))
            .await
            .map(Some)
    }
}

struct Search<'a> {
    session: &'a Session,
    kind: &'a Kind,
    place: &'a Place,
    rewrite: &'a Rewrite,
}

impl Search<'_> {
    /// The choice nearest to the first one that the server takes.
    async fn run(&self) -> Reply<Option<Choice>> {
        let mut choice = self.rewrite.leftovers();
        let mut faults = self.faults(&choice).await?;
        for _ in 0..MOST_ROUNDS {
            if faults.is_empty() {
                break;
            }
            let Some(better) = self.improve(&choice, &faults).await? else { break };
            (choice, faults) = better;
        }
        Ok(faults.is_empty().then_some(choice))
    }

    async fn improve(&self, choice: &Choice, faults: &[String]) -> Reply<Option<(Choice, Vec<String>)>> {
        // Leaving an item out changes the indexes of those behind it.
        let plain = |field: &String| field.replace(|c: char| c.is_ascii_digit(), "");
        let like_first =
            |found: &[String]| found.iter().filter(|field| plain(field) == plain(&faults[0])).count();
        for series in self.rewrite.alternatives(choice, &faults[0]) {
            let Some(widest) = series.last() else { continue };
            if like_first(&self.faults(widest).await?) >= like_first(faults) {
                continue;
            }
            for other in series {
                let left = self.faults(&other).await?;
                if left.len() < faults.len() {
                    return Ok(Some((other, left)));
                }
            }
        }
        Ok(None)
    }

    /// The fields that the server's own validation faults. Any other refusal is an error.
    async fn faults(&self, choice: &Choice) -> Reply<Vec<String>> {
        let Some(patch) = self.rewrite.patch(&self.rewrite.object(choice)) else { return Ok(Vec::new()) };
        match self.session.rewrite(self.kind, self.place, &patch, true).await {
            Err(error) if error.refusal() == Refusal::Invalid && !error.faults().is_empty() => {
                Ok(error.faults())
            }
            // The real write finds that out too.
            Err(error) if error.is_conflict() => Ok(Vec::new()),
            reply => reply.map(|_| Vec::new()),
        }
    }
}
