//! Whether an object has become what its spec asks for, by the rules of kstatus, which Flux and kpt use.
//!
//! There are four departures. A Job is ready only once it has completed, as in Flux. A Pod that has failed is not
//! ready. A condition about an earlier generation does not count.
//! And a custom resource that its operator has yet to touch is in progress, where kstatus calls it current.

mod builtin;
mod checks;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use bindery_api::Reason;
use serde_json::{Map, Value};

use self::checks::Check;
pub use self::checks::HealthChecks;
use crate::object::{Kind, Object, Problem, may_be_custom, tidy};

/// How long a new Pod may be unschedulable before it counts as failed.
pub const SCHEDULING_GRACE: Duration = Duration::from_secs(15);

const TERMINATING: &str = "Terminating";
const INVALID_CHECK: &str = "InvalidExpression: ";
const AWAITING_NODE: &str = "PodNotScheduled: no node fits it yet";

/// Reasons and messages are another cluster's text, and end up in our status.
const LONGEST_TEXT: usize = 200;

/// The verdict on one object.
///
/// The text reads `<Reason>: <detail>`. It holds no age or time of ours, so it can be compared and stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// The object is what its spec asks for.
    Ready,
    /// It is not ready, and may still become so. An object that is being deleted is in this state too.
    Progressing(Arc<str>),
    /// Its controller has given up, or it keeps failing.
    Failed(Arc<str>),
}

impl Health {
    pub(crate) fn terminating(detail: &str) -> Self {
        progressing(TERMINATING, detail)
    }

    fn invalid_check(detail: &str) -> Self {
        Self::Failed(format!("{INVALID_CHECK}{detail}").into())
    }

    /// Why it is not ready, unless it is.
    pub(crate) fn problem(&self) -> Option<Problem> {
        Some(match self {
            Self::Ready => return None,
            Self::Progressing(why) => Problem::new(Reason::Progressing, &**why),
            Self::Failed(why) => match why.strip_prefix(INVALID_CHECK) {
                Some(why) => Problem::new(Reason::InvalidExpression, why),
                None => Problem::new(Reason::Failed, &**why),
            },
        })
    }

    /// Whether the text of a verdict is that of an object which is being deleted.
    pub(crate) fn says_terminating(text: &str) -> bool {
        text.starts_with(TERMINATING)
    }

    /// Whether the same object gets another verdict once it is [`SCHEDULING_GRACE`] old.
    pub(crate) fn changes_with_time(&self) -> bool {
        matches!(self, Self::Progressing(text) if **text == *AWAITING_NODE)
    }
}

/// What a verdict is made from.
#[derive(Clone, Copy)]
struct Subject<'a> {
    /// The API group; empty for the core group.
    group: &'a str,
    /// The kind, such as `Deployment`.
    kind: &'a str,
    /// `metadata.generation`.
    generation: Option<i64>,
    /// Whether `metadata.deletionTimestamp` is set.
    deleting: bool,
    /// The time since it was created; `Duration::MAX` if that is unknown.
    age: Duration,
    /// The top-level fields but `metadata`.
    body: &'a Map<String, Value>,
    /// Whether it is a custom resource with a status subresource, whose operator is expected to report.
    awaits_status: bool,
    /// The condition that means ready, in place of the rule for its kind.
    ready_condition: Option<&'a str>,
    /// Whether `healthChecks` has an entry for it.
    has_check: bool,
}

/// The kstatus verdict on a copy, in text that is fit for a status.
pub fn health_of(kind: &Kind, object: &Object, has_status: bool, checks: &HealthChecks) -> Health {
    let check = checks.of(kind);
    let subject = Subject {
        group: &kind.group,
        kind: &kind.name,
        generation: object.metadata.generation,
        deleting: object.metadata.deleting(),
        age: object.metadata.age(),
        body: &object.body,
        awaits_status: has_status && may_be_custom(&kind.group) && !builtin::gets_no_status(kind),
        ready_condition: None,
        has_check: check.is_some(),
    };
    let mut verdict = match check {
        None => judge(&subject),
        Some(Check::Condition(name)) => judge(&Subject { ready_condition: Some(name), ..subject }),
        Some(Check::Expressions(check)) => unobserved(&subject).unwrap_or_else(|| check.judge(object)),
        Some(Check::Invalid(why)) => Health::invalid_check(why),
    };
    if let Health::Progressing(why) | Health::Failed(why) = &mut verdict {
        *why = tidy(why, LONGEST_TEXT).into();
    }
    verdict
}

fn judge(subject: &Subject<'_>) -> Health {
    if (subject.group, subject.kind, subject.ready_condition) == ("batch", "Job", None) {
        return builtin::job(subject);
    }
    if let Some(health) = unobserved(subject).or_else(|| unsettled(subject)) {
        return health;
    }
    match subject.ready_condition {
        Some(name) => by_named_condition(subject, name),
        None => builtin::judge(subject).unwrap_or_else(|| by_convention(subject)),
    }
}

/// Why its status says nothing about its present spec.
fn unobserved(subject: &Subject<'_>) -> Option<Health> {
    let observed = subject.status("observedGeneration");
    // Argo Rollouts writes the number as text. Only a check can judge such a kind, which follows no convention.
    let in_text = || observed.as_str().filter(|_| subject.has_check)?.parse().ok();
    match (subject.generation, observed.as_i64().or_else(in_text)) {
        _ if subject.deleting => Some(Health::terminating("it is being deleted")),
        (Some(generation), Some(observed)) if generation != observed => Some(not_observed()),
        (Some(_), None) if !observed.is_null() && !subject.has_check => Some(progressing(
            "InvalidStatus",
            "status.observedGeneration is not an integer; give its resource an entry in healthChecks",
        )),
        _ => None,
    }
}

/// The conditions that keep an object of any kind from being ready.
fn unsettled(subject: &Subject<'_>) -> Option<Health> {
    subject.conditions().find_map(|condition| match (condition.name, condition.status) {
        ("Stalled", "True") if condition.is_behind(subject) => Some(not_observed()),
        ("Reconciling", "True") => Some(Health::Progressing(condition.explain("Reconciling").into())),
        ("Stalled", "True") => Some(Health::Failed(condition.explain("Stalled").into())),
        _ => None,
    })
}

fn by_named_condition(subject: &Subject<'_>, name: &str) -> Health {
    let Some(condition) = subject.conditions().find(|condition| condition.name == name) else {
        return progressing("ConditionMissing", &format!("it has no condition {name} yet"));
    };
    match () {
        () if condition.is_behind(subject) => not_observed(),
        () if condition.status == "True" => Health::Ready,
        () => Health::Progressing(condition.explain("NotReady").into()),
    }
}

fn by_convention(subject: &Subject<'_>) -> Health {
    let ready = subject.conditions().find(|condition| {
        condition.name == "Ready" && matches!(condition.status, "True" | "False" | "Unknown")
    });
    let has_status = subject.field("status").as_object().is_some_and(|status| !status.is_empty());
    match ready {
        Some(ready) if ready.is_behind(subject) => not_observed(),
        Some(ready) if ready.status != "True" => Health::Progressing(ready.explain("NotReady").into()),
        None if subject.awaits_status && !has_status => progressing(
            "NoStatus",
            r#"no operator has reported on it yet; if none will, give its resource ready: "true" in healthChecks"#,
        ),
        _ => Health::Ready,
    }
}

fn not_observed() -> Health {
    progressing("LatestGenerationNotObserved", "its controller has not seen the latest spec")
}

fn progressing(reason: &str, detail: &str) -> Health {
    Health::Progressing(format!("{reason}: {detail}").into())
}

/// The string in a value; empty if there is none.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whatever is missing reads as null, as it does when a `Value` is indexed.
impl<'a> Subject<'a> {
    fn field(&self, name: &str) -> &'a Value {
        static MISSING: Value = Value::Null;
        self.body.get(name).unwrap_or(&MISSING)
    }

    fn spec(&self, name: &str) -> &'a Value {
        &self.field("spec")[name]
    }

    fn status(&self, name: &str) -> &'a Value {
        &self.field("status")[name]
    }

    fn conditions(&self) -> impl Iterator<Item = Condition<'a>> + use<'a> {
        self.status("conditions").as_array().into_iter().flatten().map(Condition::read)
    }

    fn condition(&self, name: &str, status: &str) -> Option<Condition<'a>> {
        self.conditions().find(|condition| condition.name == name && condition.status == status)
    }
}

struct Condition<'a> {
    name: &'a str,
    status: &'a str,
    reason: &'a str,
    message: &'a str,
    observed_generation: Option<i64>,
}

impl<'a> Condition<'a> {
    fn read(value: &'a Value) -> Self {
        Self {
            name: text(&value["type"]),
            status: text(&value["status"]),
            reason: text(&value["reason"]),
            message: text(&value["message"]),
            observed_generation: value["observedGeneration"].as_i64(),
        }
    }

    /// Whether it says that it is about an earlier spec.
    fn is_behind(&self, subject: &Subject<'_>) -> bool {
        self.observed_generation
            .zip(subject.generation)
            .is_some_and(|(observed, generation)| observed < generation)
    }

    fn explain(&self, default_reason: &str) -> String {
        let reason = if self.reason.is_empty() { default_reason } else { self.reason };
        format!("{}: {}", reason.trim(), self.detail())
    }

    fn detail(&self) -> String {
        let Self { name, status, message, .. } = self;
        if message.is_empty() { format!("condition {name} is {status}") } else { message.trim().to_owned() }
    }
}
