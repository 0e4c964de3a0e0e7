//! The one place that turns reports into conditions.

use bindery_api::{
    ConditionType::{
        self, ClaimsClash, Connected, Healthy, Ready, Reconciling, SchemaSynced, Stalled, Strays, Synced,
    },
    Reason,
    status::Clash,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::status::{counts, providers, setbacks};
use crate::{
    cluster::{Place, Problem},
    controller::condition::condition,
    engine::{Health, Key, Report, Role, Tally},
};

/// A condition without its times. `holds` is unset while that is not known.
#[derive(Clone)]
pub struct Finding {
    pub holds: Option<bool>,
    pub why: Problem,
}

impl Finding {
    fn yes(message: impl Into<String>) -> Self {
        Self { holds: Some(true), why: Problem::new(Reason::Succeeded, message) }
    }

    fn no(why: Problem) -> Self {
        Self { holds: Some(false), why }
    }

    fn unknown(why: Problem) -> Self {
        Self { holds: None, why }
    }

    /// Trouble that passes by itself leaves a condition open.
    fn of(why: Problem) -> Self {
        if why.reason == Reason::Progressing { Self::unknown(why) } else { Self::no(why) }
    }
}

/// What the conditions depend on, besides the reports.
pub struct Circumstances<'a> {
    pub wait: bool,
    pub suspended: bool,
    pub deleting: bool,
    /// Why the Binding could not be configured or torn down.
    pub fault: Option<&'a Problem>,
    pub clashes: &'a [Clash],
    /// What has held up a removal for too long.
    pub overdue: Option<Problem>,
}

pub fn findings(reports: &[Report], circumstances: &Circumstances<'_>) -> Vec<(ConditionType, Finding)> {
    let fault = circumstances.fault.cloned().map(Finding::of);
    let mut parts = vec![
        (Connected, connected(reports, fault.as_ref())),
        (
            SchemaSynced,
            setback(reports, SchemaSynced)
                .or_else(|| open(reports))
                .unwrap_or_else(|| Finding::yes("every bound CRD agrees with its providers")),
        ),
        (Synced, fault.unwrap_or_else(|| synced(reports))),
        (Healthy, healthy(reports)),
    ];
    let counted =
        parts.iter().filter(|(part, _)| *part != Healthy || circumstances.wait).map(|(_, finding)| finding);
    let worst = counted
        .clone()
        .find(|finding| finding.holds == Some(false))
        .or_else(|| counted.clone().find(|finding| finding.holds.is_none()));
    let ready = if circumstances.deleting {
        Finding::no(unbinding(reports, worst))
    } else if circumstances.suspended {
        Finding::unknown(Problem::new(
            Reason::Suspended,
            "suspended; nothing is synced until spec.suspend is unset",
        ))
    } else {
        worst.cloned().unwrap_or_else(|| Finding::yes(all_well(reports)))
    };
    if ready.holds != Some(true) && ready.why.reason != Reason::Suspended {
        let why = circumstances.overdue.clone().unwrap_or_else(|| ready.why.clone());
        // A blocked object needs a person if what blocks it does.
        let mut problems = reports.iter().flat_map(|report| &report.tally.problems);
        let stalls = why.reason.stalls()
            || why.reason == Reason::ClaimBlocked && problems.any(|(_, problem)| problem.reason.stalls());
        parts.push((if stalls { Stalled } else { Reconciling }, Finding { holds: Some(true), why }));
    }
    parts.insert(0, (Ready, ready));
    let warnings = [(ClaimsClash, clash(circumstances.clashes)), (Strays, strays(reports))];
    parts.extend(
        warnings
            .into_iter()
            .filter_map(|(warning, why)| Some((warning, Finding { holds: Some(true), why: why? }))),
    );
    parts
}

pub fn stamp(findings: &[(ConditionType, Finding)], generation: i64, before: &[Condition]) -> Vec<Condition> {
    let stamped = |(part, Finding { holds, why }): &(ConditionType, Finding)| Condition {
        observed_generation: Some(generation),
        ..condition(before, *part, *holds, why.reason, &why.message)
    };
    findings.iter().map(stamped).collect()
}

fn and_more(problem: Problem, count: i64) -> Problem {
    if count > 1 {
        Problem::new(problem.reason, format!("{} (and {} more)", problem.message, count - 1))
    } else {
        problem
    }
}

fn count<T>(items: impl Iterator<Item = T>) -> i64 {
    items.count().try_into().unwrap_or(i64::MAX)
}

fn on(report: &Report, subject: impl std::fmt::Display) -> String {
    if report.has_provider { format!("{subject} on {}", report.standing.name) } else { subject.to_string() }
}

fn failure(reports: &[Report]) -> Option<Problem> {
    let failing =
        providers(reports).filter_map(|report| Some((&report.standing, report.standing.failure()?)));
    let (standing, problem) = failing.clone().next()?;
    let mut problem = problem.clone().about(format!("provider {}", standing.name));
    if standing.role != Role::Active {
        problem = problem.advising("it has left the spec: if it is gone for good, delete its Secret");
    }
    Some(and_more(problem, count(failing)))
}

fn connected(reports: &[Report], fault: Option<&Finding>) -> Finding {
    let names: Vec<_> = providers(reports).map(|report| report.standing.name.as_str()).collect();
    if let Some(problem) = failure(reports) {
        Finding::no(problem)
    } else if providers(reports).all(|report| report.standing.role != Role::Active) {
        let none = Problem::new(
            Reason::NoProviders,
            "providerSelector matches no Secret; label a kubeconfig Secret to match it",
        );
        fault.cloned().unwrap_or(Finding::no(none))
    } else if let Some(silent) = providers(reports).find(|report| report.standing.connection.is_none()) {
        Finding::unknown(Problem::new(Reason::Progressing, format!("connecting to {}", silent.standing.name)))
    } else if names.len() > 3 {
        Finding::yes(format!("connected to {} providers", names.len()))
    } else {
        Finding::yes(format!("connected to {}", names.join(", ")))
    }
}

/// Why it is too early to say that all is well.
fn open(reports: &[Report]) -> Option<Finding> {
    let unsettled = || reports.iter().find(|report| !report.settled);
    let sweeping = || unsettled().map(|report| Problem::new(Reason::Progressing, on(report, "syncing")));
    failure(reports).or_else(sweeping).map(Finding::unknown)
}

fn setback(reports: &[Report], part: ConditionType) -> Option<Finding> {
    let of_part = setbacks(reports).filter(|(_, setback)| setback.condition == part);
    let (report, first) = of_part.min_by_key(|(_, setback)| setback.problem.reason == Reason::Progressing)?;
    let subject = match (first.resource.as_str(), providers(reports).count()) {
        ("", 0 | 1) => return Some(Finding::of(first.problem.clone())),
        ("", _) => format!("provider {}", report.standing.name),
        (resource, _) => on(report, resource),
    };
    Some(Finding::of(first.problem.clone().about(subject)))
}

/// The first of something, among the links whose ledgers are up to date.
fn first<'a, T: 'a>(
    reports: &'a [Report],
    pick: impl Fn(&'a Tally) -> Option<&'a (Key, T)>,
) -> Option<(String, &'a T)> {
    let picked = reports
        .iter()
        .filter(|report| report.has_answered())
        .filter_map(|report| Some((report, pick(&report.tally)?)));
    picked.min_by_key(|(_, (key, _))| key).map(|(report, (key, found))| (on(report, key), found))
}

fn synced(reports: &[Report]) -> Finding {
    let troubled = first(reports, |tally| tally.problems.first()).map(|(subject, problem)| {
        Finding::no(and_more(
            problem.clone().about(subject),
            reports.iter().map(|report| report.tally.troubled).sum(),
        ))
    });
    let waiting = || {
        first(reports, |tally| tally.waiting.as_ref())
            .map(|(subject, why)| Finding::unknown(why.clone().about(subject)))
    };
    let (lasting, passing) = match setback(reports, Synced) {
        Some(finding) if finding.holds.is_none() => (None, Some(finding)),
        lasting => (lasting, None),
    };
    let found = lasting.or(troubled).or_else(|| open(reports)).or(passing).or_else(waiting);
    match (found, pending(reports)) {
        (Some(finding), Some(pending)) if finding.holds.is_some() => {
            Finding::no(finding.why.advising(&pending.message))
        }
        (Some(finding), _) => finding,
        (None, pending) => pending.map_or_else(|| Finding::yes("every copy is up to date"), Finding::unknown),
    }
}

/// What the first removal that has to wait is waiting for.
fn pending(reports: &[Report]) -> Option<Problem> {
    let (subject, until) = first(reports, |tally| tally.first_pending.as_ref())?;
    let total = reports.iter().map(|report| report.tally.pending).sum();
    let subject = and_more(Problem::new(until.reason, subject), total).message;
    Some(Problem::new(until.reason, format!("the removal of {subject} {}", until.message)))
}

/// What holds up pruning or unbinding, and the way past it.
pub fn removal_blocker(reports: &[Report], binding: &Place, deleting: bool) -> Option<Problem> {
    let Place { namespace, name } = binding;
    let overridable = pending(reports).map(|pending| {
        pending
            .advising(&format!("mend that, or go ahead with bindery prune --pending {name} -n {namespace}"))
    });
    let refused = || {
        first(reports, |tally| tally.unremovable.as_ref()).map(|(subject, why)| why.clone().about(subject))
    };
    let unlisted = || {
        let (report, setback) = setbacks(reports).find(|(_, setback)| setback.blocks_removal)?;
        Some(setback.problem.clone().about(on(report, &setback.resource)))
    };
    let departed =
        || {
            let report = providers(reports).find(|report| {
                report.standing.role == Role::Leaving
                    || report.standing.role != Role::Active && report.standing.failure().is_some()
            })?;
            let reports = std::slice::from_ref(report);
            Some(failure(reports).unwrap_or_else(|| {
                unbinding(reports, None).about(format!("provider {}", report.standing.name))
            }))
        };
    let unbind = || deleting.then(|| unbinding(reports, failure(reports).map(Finding::no).as_ref()));
    overridable.or_else(refused).or_else(unlisted).or_else(departed).or_else(unbind)
}

fn healthy(reports: &[Report]) -> Finding {
    let objects = counts(reports);
    let failed = first(reports, |tally| tally.failed.as_ref()).map(|found| (Reason::Failed, found));
    let unready = failed.or_else(|| {
        first(reports, |tally| tally.progressing.as_ref()).map(|found| (Reason::Progressing, found))
    });
    if let Some((reason, (subject, why))) = unready {
        return Finding::no(and_more(
            Problem::new(reason, format!("{subject}: {why}")),
            objects.synced - objects.healthy,
        ));
    }
    let unsynced = (objects.synced < objects.total
        || reports.iter().any(|report| report.tally.unjudged)
        || setbacks(reports).next().is_some())
    .then(|| Finding::unknown(Problem::new(Reason::Progressing, "not every copy is up to date")));
    open(reports).or(unsynced).unwrap_or_else(|| Finding::yes("every copy is ready"))
}

fn all_well(reports: &[Report]) -> String {
    let plural = |count: i64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    format!(
        "{} in sync with {}",
        plural(counts(reports).total, "object"),
        plural(count(providers(reports)), "provider")
    )
}

fn unbinding(reports: &[Report], worst: Option<&Finding>) -> Problem {
    let terminating = || {
        first(reports, |tally| tally.progressing.as_ref()).filter(|(_, why)| Health::says_terminating(why))
    };
    let blocked = worst.filter(|worst| worst.holds == Some(false)).map(|worst| worst.why.clone());
    match blocked.or_else(|| {
        terminating().map(|(subject, why)| Problem::new(Reason::Unbinding, format!("{subject}: {why}")))
    }) {
        Some(problem) => {
            problem.about("unbinding").advising("to let go and leave the copies, set deletionPolicy: Orphan")
        }
        None => Problem::new(
            Reason::Unbinding,
            pending(reports)
                .map_or_else(|| "its copies are being released or deleted".into(), |pending| pending.message),
        ),
    }
}

fn clash(clashes: &[Clash]) -> Option<Problem> {
    let named: Vec<_> = clashes
        .iter()
        .take(3)
        .map(|clash| format!("{} with Binding {}", clash.object, clash.binding))
        .collect();
    let message = format!(
        "claims clash over {}; the present owner keeps it until one claim is narrowed",
        named.join(", and ")
    );
    (!clashes.is_empty())
        .then(|| and_more(Problem::new(Reason::ClaimsClash, message), count(clashes.iter().skip(2))))
}

fn strays(reports: &[Report]) -> Option<Problem> {
    let (report, key) =
        reports.iter().find_map(|report| Some((report, report.tally.first_stray.as_ref()?)))?;
    let stray = Problem::new(Reason::Strays, format!("the copy of {} has lost its source", on(report, key)));
    let total = reports.iter().map(|report| report.tally.strays).sum();
    Some(and_more(stray, total).advising("create the object again to take it back, or run bindery prune; if the object lives on another provider, delete this copy by hand"))
}
