//! The kinds that have a rule of their own. In each, the first test that applies decides.

use super::{AWAITING_NODE, Health, SCHEDULING_GRACE, Subject, progressing, text};
use crate::object::Kind;

/// An `Err` holds the verdict that ends a rule early.
type Check = Result<(), Health>;

/// The value of `progressDeadlineSeconds` that turns the deadline off.
const NO_DEADLINE: i64 = 2_147_483_647;

/// The verdict, if the kind has a rule.
pub fn judge(subject: &Subject<'_>) -> Option<Health> {
    let settle = |check: Check| check.err().unwrap_or(Health::Ready);
    Some(match (subject.group, subject.kind) {
        ("apps" | "extensions", "Deployment") => settle(deployment(subject)),
        ("apps" | "extensions", "DaemonSet") => settle(daemon_set(subject)),
        ("apps" | "extensions", "ReplicaSet") => settle(replica_set(subject)),
        ("apps", "StatefulSet") => settle(stateful_set(subject)),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(subject),
        ("", "Pod") => pod(subject),
        ("", "PersistentVolumeClaim") => settle(volume_claim(subject)),
        ("", "Service") => settle(service(subject)),
        ("", "ConfigMap" | "Secret") | ("batch", "CronJob") | ("policy", "PodDisruptionBudget") => {
            Health::Ready
        }
        _ => return None,
    })
}

/// Well-known custom resources that have a status subresource, which their operators leave empty.
pub fn gets_no_status(kind: &Kind) -> bool {
    match kind.group.as_str() {
        "monitoring.coreos.com" => matches!(
            kind.name.as_str(),
            "ServiceMonitor"
                | "PodMonitor"
                | "Probe"
                | "ScrapeConfig"
                | "PrometheusRule"
                | "AlertmanagerConfig"
        ),
        "networking.istio.io" | "security.istio.io" | "telemetry.istio.io" | "extensions.istio.io" => true,
        _ => false,
    }
}

fn deployment(subject: &Subject<'_>) -> Check {
    let overdue = subject
        .conditions()
        .find(|condition| condition.name == "Progressing" && condition.reason == "ProgressDeadlineExceeded");
    if let Some(overdue) = overdue {
        return Err(Health::Failed(overdue.explain(overdue.reason).into()));
    }
    let wanted = wanted_replicas(subject);
    at_least(subject, "replicas", wanted, "LessReplicas", "exist")?;
    at_least(subject, "updatedReplicas", wanted, "LessUpdated", "are updated")?;
    no_extra_pods(subject, wanted)?;
    let updated = count(subject, "updatedReplicas");
    at_least(subject, "availableReplicas", updated, "LessAvailable", "are available")?;
    at_least(subject, "readyReplicas", wanted, "LessReady", "are ready")?;

    let has_deadline = subject.spec("progressDeadlineSeconds").as_i64().is_some_and(|s| s != NO_DEADLINE);
    let rolled_out = subject
        .condition("Progressing", "True")
        .is_some_and(|found| found.reason == "NewReplicaSetAvailable");
    require(rolled_out || !has_deadline, "ReplicaSetNotAvailable", "the new ReplicaSet is not available")?;
    let available = subject.condition("Available", "True").is_some();
    require(available, "DeploymentNotAvailable", "condition Available is not True")
}

fn stateful_set(subject: &Subject<'_>) -> Check {
    let strategy = subject.spec("updateStrategy");
    if text(&strategy["type"]) == "OnDelete" {
        return Ok(());
    }
    let wanted = wanted_replicas(subject);
    at_least(subject, "replicas", wanted, "LessReplicas", "exist")?;
    at_least(subject, "readyReplicas", wanted, "LessReady", "are ready")?;
    no_extra_pods(subject, wanted)?;
    if let Some(partition) = strategy["rollingUpdate"]["partition"].as_i64() {
        let due = wanted.saturating_sub(partition);
        return at_least(subject, "updatedReplicas", due, "PartitionRollout", "are updated");
    }
    at_least(subject, "currentReplicas", wanted, "LessCurrent", "are current")?;
    let same_revision = text(subject.status("currentRevision")) == text(subject.status("updateRevision"));
    require(same_revision, "RevisionMismatch", "the latest revision is not yet the current one")
}

fn daemon_set(subject: &Subject<'_>) -> Check {
    require(subject.generation.is_some(), "NoGeneration", "it has no metadata.generation")?;
    let observed = subject.status("observedGeneration").is_i64();
    require(observed, "NoObservedGeneration", "its controller has not seen it")?;
    let Some(wanted) = subject.status("desiredNumberScheduled").as_i64() else {
        return Err(progressing("NoDesiredNumber", "its controller has not counted the nodes"));
    };
    at_least(subject, "currentNumberScheduled", wanted, "LessCurrent", "are scheduled")?;
    at_least(subject, "updatedNumberScheduled", wanted, "LessUpdated", "are updated")?;
    at_least(subject, "numberAvailable", wanted, "LessAvailable", "are available")?;
    at_least(subject, "numberReady", wanted, "LessReady", "are ready")
}

fn replica_set(subject: &Subject<'_>) -> Check {
    if let Some(failure) = subject.condition("ReplicaFailure", "True") {
        return Err(progressing("ReplicaFailure", &failure.detail()));
    }
    let wanted = wanted_replicas(subject);
    at_least(subject, "fullyLabeledReplicas", wanted, "LessLabelled", "are labelled")?;
    at_least(subject, "availableReplicas", wanted, "LessAvailable", "are available")?;
    at_least(subject, "readyReplicas", wanted, "LessReady", "are ready")?;
    no_extra_pods(subject, wanted)
}

fn pod(subject: &Subject<'_>) -> Health {
    match text(subject.status("phase")) {
        "Succeeded" => Health::Ready,
        "Failed" => Health::Failed(
            format!("PodFailed: it has ended in failure {}", text(subject.status("reason")))
                .trim_end()
                .into(),
        ),
        "Running" => running_pod(subject),
        "Pending" => pending_pod(subject),
        "" => progressing("PodNotObserved", "it has no phase yet"),
        other => progressing("UnknownPhase", &format!("its phase is {other}")),
    }
}

fn running_pod(subject: &Subject<'_>) -> Health {
    if subject.condition("Ready", "True").is_some() {
        return Health::Ready;
    }
    let mut containers = subject.status("containerStatuses").as_array().into_iter().flatten();
    match containers.find(|container| text(&container["state"]["waiting"]["reason"]) == "CrashLoopBackOff") {
        Some(container) => {
            let name = text(&container["name"]);
            Health::Failed(format!("ContainerCrashLooping: container {name} keeps crashing").into())
        }
        None => progressing("PodRunningNotReady", "it runs but is not ready"),
    }
}

fn pending_pod(subject: &Subject<'_>) -> Health {
    match subject.condition("PodScheduled", "False").filter(|found| found.reason == "Unschedulable") {
        Some(_) if subject.age < SCHEDULING_GRACE => Health::Progressing(AWAITING_NODE.into()),
        Some(refusal) => Health::Failed(format!("PodUnschedulable: {}", refusal.detail()).into()),
        None => progressing("PodPending", "it has not started"),
    }
}

/// Flux's rule, which also replaces the tests that all other kinds share.
pub fn job(subject: &Subject<'_>) -> Health {
    if subject.spec("suspend").as_bool() == Some(true) {
        return Health::Ready;
    }
    let ended = subject.conditions().find_map(|condition| match (condition.name, condition.status) {
        ("Complete", "True") => Some(Health::Ready),
        ("Failed", "True") => Some(Health::Failed(format!("JobFailed: {}", condition.detail()).into())),
        _ => None,
    });
    ended.unwrap_or_else(|| match text(subject.status("startTime")) {
        "" => progressing("JobNotStarted", "it has not started"),
        _ => progressing("JobInProgress", "it has not completed"),
    })
}

fn definition(subject: &Subject<'_>) -> Health {
    let decided = subject.conditions().find_map(|condition| match (condition.name, condition.status) {
        ("NamesAccepted", "False") => Some(Health::Failed(condition.explain("NamesNotAccepted").into())),
        ("Established", "False") if condition.reason != "Installing" => {
            Some(Health::Failed(condition.explain("NotEstablished").into()))
        }
        ("Established", "True") => Some(Health::Ready),
        _ => None,
    });
    decided.unwrap_or_else(|| progressing("Installing", "it is not established yet"))
}

fn volume_claim(subject: &Subject<'_>) -> Check {
    require(text(subject.status("phase")) == "Bound", "NotBound", "no volume is bound to it")
}

fn service(subject: &Subject<'_>) -> Check {
    let addressed =
        text(subject.spec("type")) != "LoadBalancer" || !text(subject.spec("clusterIP")).is_empty();
    require(addressed, "NoIPAssigned", "it has no cluster IP")
}

fn wanted_replicas(subject: &Subject<'_>) -> i64 {
    subject.spec("replicas").as_i64().unwrap_or(1)
}

fn count(subject: &Subject<'_>, field: &str) -> i64 {
    subject.status(field).as_i64().unwrap_or(0)
}

fn at_least(subject: &Subject<'_>, field: &str, wanted: i64, reason: &str, state: &str) -> Check {
    match count(subject, field) {
        found if found < wanted => Err(progressing(reason, &format!("{found} of {wanted} pods {state}"))),
        _ => Ok(()),
    }
}

fn no_extra_pods(subject: &Subject<'_>, wanted: i64) -> Check {
    match count(subject, "replicas") {
        pods if pods > wanted => Err(progressing("ExtraPods", &format!("{pods} pods exist, not {wanted}"))),
        _ => Ok(()),
    }
}

fn require(holds: bool, reason: &str, detail: &str) -> Check {
    if holds { Ok(()) } else { Err(progressing(reason, detail)) }
}
