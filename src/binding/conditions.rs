//! The one place that turns reports into conditions.

use bindery_api::{
    ConditionType::{
        self, ClaimsClash, Connected, Healthy, Ready, Reconciling, SchemaSynced, Stalled, Strays, Synced,
    },
    Reason,
    status::{Clash, InventoryEntry},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::status::{Reports, counts, type_problems};
use crate::{
    decide::{Health, Key},
    link::{Counts, Report, Role},
    object::{Place, Problem, condition, problem},
    source::ResolvedSpec,
};

const UNBINDING: &str = "its copies are being released or deleted";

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
    /// The parts of the spec that match nothing, and may be typos.
    pub idle: Vec<String>,
    /// Why the Binding could not be configured or torn down.
    pub fault: Option<&'a Problem>,
    pub clashes: &'a [Clash],
    /// What has held up a removal for too long.
    pub overdue: Option<Problem>,
    /// What a roll-out waits for, or why it has stopped.
    pub rollout: Option<Problem>,
    /// The first entry of `healthChecks` that does not compile.
    pub invalid_check: Option<Problem>,
}

pub fn findings(reports: &Reports, circumstances: &Circumstances<'_>) -> Vec<(ConditionType, Finding)> {
    let fault = circumstances.fault.cloned().map(Finding::of);
    let misjudged =
        first(reports, |counts| counts.misjudged.as_ref()).map(|(subject, why)| why.clone().about(subject));
    let invalid = circumstances.invalid_check.clone().or(misjudged);
    // A check that cannot be made is a part of the spec that is not in effect.
    let health_counts = circumstances.wait || invalid.is_some();
    let schemas = type_problem(reports, SchemaSynced).or_else(|| open(reports));
    let mut parts = vec![
        (Connected, connected(reports, fault.as_ref())),
        (SchemaSynced, schemas.unwrap_or_else(|| Finding::yes("every bound CRD agrees with its providers"))),
        (Synced, fault.unwrap_or_else(|| synced(reports))),
        (Healthy, invalid.map_or_else(|| healthy(reports), Finding::no)),
    ];
    let counted =
        parts.iter().filter(|(part, _)| *part != Healthy || health_counts).map(|(_, finding)| finding);
    let worst =
        counted.filter(|finding| finding.holds != Some(true)).min_by_key(|finding| finding.holds.is_none());
    let ready = if circumstances.deleting {
        Finding::no(unbinding(reports, worst))
    } else if circumstances.suspended {
        Finding::unknown(problem!(Suspended, "suspended; nothing is synced until spec.suspend is unset"))
    } else if let Some(why) = circumstances.rollout.clone() {
        // The fix that somebody has just pushed may be what cannot be read.
        let unread = worst
            .map(|worst| &worst.why)
            .filter(|it| matches!(it.reason, Reason::InvalidManifest | Reason::SourceNotReady));
        Finding::of(match unread {
            Some(unread) => Problem::new(why.reason, format!("{}; {}", unread.message, why.message)),
            None => why,
        })
    } else {
        worst.cloned().unwrap_or_else(|| {
            Finding::yes([&[all_well(reports)][..], &circumstances.idle].concat().join("; "))
        })
    };
    if ready.holds != Some(true) && ready.why.reason != Reason::Suspended {
        let why = circumstances.overdue.clone().unwrap_or_else(|| ready.why.clone());
        // A blocked object needs a person if what blocks it does.
        let mut problems = reports.counts().flat_map(|(_, counts)| &counts.problems);
        let stalls = why.reason.stalls()
            || why.reason == Reason::ClaimBlocked && problems.any(|(_, problem)| problem.reason.stalls());
        parts.push((if stalls { Stalled } else { Reconciling }, Finding { holds: Some(true), why }));
    }
    parts.insert(0, (Ready, ready));
    let warnings = [(ClaimsClash, clash(circumstances.clashes)), (Strays, strays(reports))];
    for (warning, why) in warnings {
        parts.extend(why.map(|why| (warning, Finding { holds: Some(true), why })));
    }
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
    format!("{subject} on {}", report.provider.name)
}

fn failed(report: &Report) -> Option<Problem> {
    let problem = report.provider.failure()?.clone().about(format!("provider {}", report.provider.name));
    let advice = "it has left the spec: if it is gone for good, delete its Secret";
    Some(if report.provider.role == Role::Active { problem } else { problem.advising(advice) })
}

fn failure(reports: &Reports) -> Option<Problem> {
    let failing = reports.links.iter().filter_map(failed);
    Some(and_more(failing.clone().next()?, count(failing)))
}

fn connected(reports: &Reports, fault: Option<&Finding>) -> Finding {
    let names: Vec<_> = reports.links.iter().map(|report| report.provider.name.as_str()).collect();
    if let Some(problem) = failure(reports) {
        Finding::no(problem)
    } else if reports.links.iter().all(|report| report.provider.role != Role::Active) {
        let advice = "label a kubeconfig Secret to match it";
        let none = problem!(NoProviders, "providerSelector matches no Secret; {advice}");
        fault.cloned().unwrap_or(Finding::no(none))
    } else if let Some(silent) = reports.links.iter().find(|report| report.provider.connection.is_none()) {
        Finding::unknown(problem!(Progressing, "connecting to {}", silent.provider.name))
    } else if names.len() > 3 {
        Finding::yes(format!("connected to {} providers", names.len()))
    } else {
        Finding::yes(format!("connected to {}", names.join(", ")))
    }
}

/// Why it is too early to say that all is well.
fn open(reports: &Reports) -> Option<Finding> {
    let unsettled = reports.links.iter().find(|report| !report.settled).map(|report| on(report, "syncing"));
    let under_way = unsettled.or(reports.routing.then(|| "syncing".into()));
    failure(reports).or(under_way.map(|what| Problem::new(Reason::Progressing, what))).map(Finding::unknown)
}

fn type_problem(reports: &Reports, part: ConditionType) -> Option<Finding> {
    let of_part = type_problems(reports).filter(|(_, type_problem)| type_problem.condition == part);
    let (report, first) =
        of_part.min_by_key(|(_, type_problem)| type_problem.problem.reason == Reason::Progressing)?;
    let subject = match (first.resource.as_str(), reports.links.len()) {
        ("", 0 | 1) => return Some(Finding::of(first.problem.clone())),
        ("", _) => format!("provider {}", report.provider.name),
        (resource, _) => on(report, resource),
    };
    Some(Finding::of(first.problem.clone().about(subject)))
}

/// The first of something, among the links whose ledgers are up to date.
fn first<'a, T: 'a>(
    reports: &'a Reports,
    pick: impl Fn(&'a Counts) -> Option<&'a (Key, T)>,
) -> Option<(String, &'a T)> {
    let answered = reports.counts().filter(|(report, _)| report.is_none_or(Report::has_answered));
    let (report, (key, found)) = answered
        .filter_map(|(report, counts)| Some((report, pick(counts)?)))
        .min_by_key(|(_, (key, _))| key)?;
    Some((report.map_or_else(|| key.to_string(), |report| on(report, key)), found))
}

fn synced(reports: &Reports) -> Finding {
    let troubled = first(reports, |counts| counts.problems.first()).map(|(subject, problem)| {
        Finding::no(and_more(problem.clone().about(subject), reports.sum(|counts| counts.troubled)))
    });
    let waiting = first(reports, |counts| counts.waiting.as_ref());
    let waiting = waiting.map(|(subject, why)| Finding::unknown(why.clone().about(subject)));
    let (lasting, passing) = match type_problem(reports, Synced) {
        Some(finding) if finding.holds.is_none() => (None, Some(finding)),
        lasting => (lasting, None),
    };
    let unlisted = reports.unlisted.clone().map(Finding::no);
    let found = lasting.or(troubled).or(unlisted).or_else(|| open(reports)).or(passing).or(waiting);
    match (found, pending(reports)) {
        (Some(finding), Some(pending)) if finding.holds.is_some() => {
            Finding::no(finding.why.advising(&pending.message))
        }
        (Some(finding), _) => finding,
        (None, pending) => pending.map_or_else(|| Finding::yes("every copy is up to date"), Finding::unknown),
    }
}

/// What the first removal that has to wait is waiting for.
fn pending(reports: &Reports) -> Option<Problem> {
    let (subject, until) = first(reports, |counts| counts.first_pending.as_ref())?;
    let total = reports.sum(|counts| counts.pending);
    let subject = and_more(Problem::new(until.reason, subject), total).message;
    Some(Problem::new(until.reason, format!("the removal of {subject} {}", until.message)))
}

/// What holds up pruning or unbinding, and the way past it.
pub fn removal_blocker(reports: &Reports, binding: &Place, deleting: bool) -> Option<Problem> {
    let Place { namespace, name } = binding;
    let advice = format!("mend that, or go ahead with bindery prune --pending {name} -n {namespace}");
    let overridable = pending(reports).map(|pending| pending.advising(&advice));
    let refused = first(reports, |counts| counts.unremovable.as_ref());
    let refused = refused.map(|(subject, why)| why.clone().about(subject));
    let unlisted = || {
        let (report, type_problem) =
            type_problems(reports).find(|(_, type_problem)| type_problem.blocks_removal)?;
        Some(type_problem.problem.clone().about(on(report, &type_problem.resource)))
    };
    let departed = || {
        reports.links.iter().filter(|report| report.provider.role != Role::Active).find_map(|report| {
            let leaving = problem!(Unbinding, "provider {}: {UNBINDING}", report.provider.name);
            failed(report).or((report.provider.role == Role::Leaving).then_some(leaving))
        })
    };
    let unbind = || deleting.then(|| unbinding(reports, failure(reports).map(Finding::no).as_ref()));
    overridable.or(refused).or_else(unlisted).or_else(departed).or_else(unbind)
}

fn healthy(reports: &Reports) -> Finding {
    let objects = counts(reports);
    let unready = first(reports, |counts| counts.failed.as_ref());
    if let Some((subject, why)) = unready.or_else(|| first(reports, |counts| counts.progressing.as_ref())) {
        return Finding::no(and_more(why.clone().about(subject), objects.synced - objects.healthy));
    }
    let unsynced = (objects.synced < objects.total
        || reports.links.iter().any(|report| report.counts.unjudged)
        || type_problems(reports).next().is_some())
    .then(|| Finding::unknown(problem!(Progressing, "not every copy is up to date")));
    open(reports).or(unsynced).unwrap_or_else(|| Finding::yes("every copy is ready"))
}

fn all_well(reports: &Reports) -> String {
    let plural = |count: i64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let (objects, providers) = (counts(reports).total, count(reports.links.iter()));
    format!("{} in sync with {}", plural(objects, "object"), plural(providers, "provider"))
}

pub fn idle_parts(
    ResolvedSpec { spec, covered, .. }: &ResolvedSpec,
    inventory: &[InventoryEntry],
) -> Vec<String> {
    let checked = spec.health_checks.iter().map(|check| ("healthChecks", &check.resource));
    let named = checked.chain(spec.ignore_fields.iter().map(|rule| ("ignoreFields", &rule.resource)));
    let unknown = named.filter(|(_, name)| inventory.iter().all(|entry| entry.resource() != **name));
    let unknown = unknown.map(|(field, name)| {
        format!("{field} names {name}, which is not the <plural>.<group> of any object")
    });
    let unselected = spec.namespace_selector.is_some() && covered.is_empty();
    let unused = !spec.values.is_empty() && !spec.manifests.iter().any(|source| source.substitute);
    let hints = [
        (unselected, "namespaceSelector matches no namespace"),
        (unused, "values is unused, since no source has substitute: true"),
    ];
    hints
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, hint)| hint.into())
        .chain(unknown.take(3))
        .collect()
}

fn unbinding(reports: &Reports, worst: Option<&Finding>) -> Problem {
    let progressing = first(reports, |counts| counts.progressing.as_ref());
    let terminating = progressing.filter(|(_, why)| Health::says_terminating(&why.message));
    let blocked = worst.filter(|worst| worst.holds == Some(false)).map(|worst| worst.why.clone());
    match blocked.or(terminating.map(|(subject, why)| problem!(Unbinding, "{subject}: {}", why.message))) {
        Some(problem) => {
            problem.about("unbinding").advising("to let go and leave the copies, set deletionPolicy: Orphan")
        }
        None => problem!(Unbinding, "{}", pending(reports).map_or(UNBINDING.into(), |why| why.message)),
    }
}

fn clash(clashes: &[Clash]) -> Option<Problem> {
    let name = |clash: &Clash| format!("{} with Binding {}", clash.object, clash.binding);
    let named = clashes.iter().take(3).map(name).collect::<Vec<_>>().join(", and ");
    let message =
        format!("claims clash over {named}; the present owner keeps it until one claim is narrowed");
    (!clashes.is_empty())
        .then(|| and_more(Problem::new(Reason::ClaimsClash, message), count(clashes.iter().skip(2))))
}

fn strays(reports: &Reports) -> Option<Problem> {
    let (report, key) =
        reports.links.iter().find_map(|report| Some((report, report.counts.first_stray.as_ref()?)))?;
    let stray = problem!(Strays, "the copy of {} has lost its source", on(report, key));
    let total = reports.sum(|counts| counts.strays);
    Some(and_more(stray, total).advising("create the object again to take it back, or run bindery prune; if the object lives on another provider, delete this copy by hand"))
}
