//! Finding, by dry runs, a rewrite that the server takes; and making it.

use bindery_api::markers::DIGEST;
use serde_json::value::RawValue;

use super::Reconcile;
use crate::{
    cluster::{Error, Reply, Session},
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
            Err(error) if !error.problem().may_pass() => {
                self.tried.push(purpose);
                let advice = match purpose {
                    Purpose::TakeOver | Purpose::Drop if self.would_apply().await => {
                        "that is for a field which another tool has set and the source lacks; add it to the source, or delete the copy"
                    }
                    // A field that is immutable was not changed by hand. It is as admission has made it.
                    Purpose::Finish if error.refusal() != Refusal::Invalid => {
                        "so the copy keeps a value that its source does not have"
                    }
                    _ => return Ok(()),
                };
                (self.refusal, self.refused_as) = (Some(error.problem().advising(advice)), Refusal::Other);
            }
            reply => {
                let landed = self.see_reply(reply.map(|written| written.unwrap_or(Written::Outdated))).await;
                self.tried.extend(landed.then_some(purpose));
            }
        }
        Ok(())
    }

    /// If it would not, the apply has a better word on what is wrong.
    async fn would_apply(&self) -> bool {
        let Some(object) = self.wanted().map(|wanted| self.stamp(wanted, Some(&self.observed()))) else {
            return false;
        };
        let session = self.pass.session(&self.key, End::Copy);
        let reply = session.dry_run_apply(&self.kind_to_write(), &self.place_of(End::Copy), &object).await;
        !reply.is_err_and(|error| !error.problem().may_pass())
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
        let object =
            rewrite.object(&search.run().await.map_err(|error| error.confidential(wanted.confidential))?);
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
    /// The choice nearest to the first one that the server takes; or what it says to the last.
    async fn run(&self) -> Reply<Choice> {
        let mut choice = self.rewrite.leftovers();
        let (mut refusal, mut rounds) = (self.refusal(&choice).await?, 0..MOST_ROUNDS);
        while let Some(error) = refusal {
            let better =
                if rounds.next().is_some() { self.improve(&choice, &error.faults()).await? } else { None };
            (choice, refusal) = better.ok_or(error)?;
        }
        Ok(choice)
    }

    async fn improve(&self, choice: &Choice, faults: &[String]) -> Reply<Option<(Choice, Option<Error>)>> {
        // Leaving an item out changes the indexes of those behind it.
        let plain = |field: &String| field.replace(|c: char| c.is_ascii_digit(), "");
        let like_first =
            |found: &[String]| found.iter().filter(|field| plain(field) == plain(&faults[0])).count();
        for series in self.rewrite.alternatives(choice, &faults[0]) {
            let Some(widest) = series.last() else { continue };
            if like_first(&self.refusal(widest).await?.as_ref().map(Error::faults).unwrap_or_default())
                >= like_first(faults)
            {
                continue;
            }
            for other in series {
                let left = self.refusal(&other).await?;
                if left.as_ref().is_none_or(|left| left.faults().len() < faults.len()) {
                    return Ok(Some((other, left)));
                }
            }
        }
        Ok(None)
    }

    /// What the server's own validation says against a choice, if it names fields. Any other refusal is an error.
    async fn refusal(&self, choice: &Choice) -> Reply<Option<Error>> {
        let Some(patch) = self.rewrite.patch(&self.rewrite.object(choice)) else { return Ok(None) };
        match self.session.rewrite(self.kind, self.place, &patch, true).await {
            Err(error) if error.refusal() == Refusal::Invalid && !error.faults().is_empty() => {
                Ok(Some(error))
            }
            // The real write finds that out too.
            Err(error) if error.is_conflict() => Ok(None),
            reply => reply.map(|_| None),
        }
    }
}
