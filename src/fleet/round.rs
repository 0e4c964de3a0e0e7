//! One reconcile of a FleetSync.

use std::time::Duration;

use bindery_api::{FleetMembership, FleetSync, Reason, fleet::MEMBERS_FINALIZER};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use tokio::sync::watch::Receiver;

use super::{
    Fleet, Settings,
    held::Held,
    mirror, names,
    plan::{self, Rules},
    source::{self, Source},
    status::{self, Report},
    watches::Watches,
};
use crate::{
    cluster::Session,
    object::{Kind, Meta, Object, Place, Result},
    source::selector,
};

/// The pause after a round that ended early.
const UNPLANNED: Duration = Duration::from_mins(10);

/// When the next round is due, if nothing changes.
pub struct Next {
    pub within: Duration,
    /// Try again sooner, with back-off.
    pub failed: bool,
}

pub async fn run(
    home: &Session,
    settings: &Settings,
    place: &Place,
    watches: &mut Watches,
    edits: &mut Receiver<()>,
) -> Next {
    // A live read, since the watch may not yet show the status that the last round wrote.
    let read =
        home.read::<FleetSync>(place).await.inspect_err(|error| tracing::warn!(fleet = %place, "{error}"));
    let Ok(Some(object)) = read else { return Next { within: UNPLANNED, failed: read.is_err() } };
    let fleet = Fleet { home, settings, object: &object, namespace: &place.namespace, name: &place.name };
    let outcome = if object.metadata.deletion_timestamp.is_some() {
        tear_down(fleet).await.map(|()| None)
    } else {
        sync(fleet, watches, edits).await
    };
    let report = match outcome {
        Ok(Some(report)) => report,
        Ok(None) => return Next { within: UNPLANNED, failed: false },
        Err(problem) => Report { problem: Some(problem), ..Report::default() },
    };

    // A write that lost a race is tried again at once, and is no news.
    let raced = report.problem.as_ref().is_some_and(|problem| problem.reason == Reason::Progressing);
    let written = if raced { Ok(()) } else { status::write(fleet, &report).await };
    if let Err(problem) = &written {
        tracing::warn!(fleet = %place, "{problem}");
    }
    // Jitter keeps FleetSyncs that started together from asking together.
    let interval = object.spec.interval.get().mul_f64(1.0 - fastrand::f64() / 20.0);
    let due =
        report.due.map(|due| Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default());
    let failed = report.problem.is_some() || written.is_err();
    Next { within: due.map_or(interval, |due| due.min(interval)), failed }
}

/// `None` if the FleetSync was edited before anything was written.
async fn sync(fleet: Fleet<'_>, watches: &mut Watches, edits: &mut Receiver<()>) -> Result<Option<Report>> {
    set_finalizer(fleet, true).await?;
    let selector = selector("selector", &fleet.object.spec.selector.clone().unwrap_or_default())?;
    let mut source = source::of(fleet)?;
    for kind in [Kind::of::<FleetMembership>(), Kind::of::<Secret>()] {
        let owner = fleet.name.to_owned();
        watches.add(&kind, fleet.namespace, move |name| names::could_be_member(&owner, name)).await;
    }
    let held = Held::read(fleet).await?;

    // An edit ends the wait for a source that hangs. It never cuts off a write, which could land after the next read.
    let survey = tokio::select! {
        survey = source.survey(&held, watches) => survey,
        Ok(()) = edits.changed() => {
            edits.mark_changed();
            return Ok(None);
        }
    };
    let source: &dyn Source = &*source;
    let rules = Rules {
        fleet: fleet.name,
        source: source.name(),
        selector: &selector,
        grace: fleet.object.spec.grace_period.get(),
        now: Timestamp::now(),
        complete: survey.problem.is_none(),
    };
    let plan = plan::plan(&rules, survey.members, &held, |member| source.absence(member));
    let counts = mirror::execute(fleet, source, &held, &plan).await;

    let mut projects = survey.projects;
    for project in &mut projects {
        let of_project = plan.wanted.values().filter_map(|wanted| wanted.spec.gcp.as_ref());
        project.members = status::count(of_project.filter(|gcp| gcp.project == project.name).count());
    }
    let problem = survey.problem.or(counts.problem.clone());
    let due = survey.renew_at.into_iter().chain(plan.next_removal).min();
    Ok(Some(Report { problem, due, seen: Some((rules.source, counts, projects)) }))
}

/// Owner references alone would leave everything behind where no garbage collector runs.
async fn tear_down(fleet: Fleet<'_>) -> Result<()> {
    let held = Held::read(fleet).await?;
    mirror::remove_all(fleet, &held).await?;
    set_finalizer(fleet, false).await
}

async fn set_finalizer(fleet: Fleet<'_>, present: bool) -> Result<()> {
    let meta = Meta::from(&fleet.object.metadata);
    if meta.has_finalizer(MEMBERS_FINALIZER) != present {
        let kind = Kind::of::<FleetSync>();
        fleet.home.set_finalizer::<Object>(&kind, &meta, MEMBERS_FINALIZER, present).await?;
    }
    Ok(())
}
