//! Defaults that the server derives from another field, and does not derive again when that field changes.

use super::managers::{Entries, Manager};
use crate::object::{Kind, Object};

/// The paths of those that a copy which is created now would not have. Removing them has the server derive them anew.
pub fn stale_defaults(kind: &Kind, copy: &Object) -> Vec<Vec<String>> {
    let template: &[&str] = match (kind.group.as_str(), kind.name.as_str()) {
        ("apps", _) | ("", "ReplicationController") => &["spec", "template", "spec"],
        ("batch", "CronJob") => &["spec", "jobTemplate", "spec", "template", "spec"],
        ("networking.k8s.io", "NetworkPolicy") => &["spec"],
        _ => return Vec::new(),
    };
    let (entries, Some(spec)) = (Entries::of(&copy.metadata), copy.body.get("spec")) else {
        return Vec::new();
    };
    let owners = template.iter().fold(entries.root(), |owners, step| owners.field(step));
    let spec = template[1..].iter().fold(spec, |value, step| &value[step]);
    let mut stale = Vec::new();
    let mut note =
        |steps: &[&str]| stale.push(template.iter().chain(steps).map(ToString::to_string).collect());

    // Each of the two names is filled in from the other.
    let is_alias_ours = owners.field("serviceAccount").has(&[Manager::Us]);
    if spec["serviceAccountName"].is_string() && owners.field("serviceAccountName").is_unclaimed() {
        if !is_alias_ours {
            note(&["serviceAccount"]);
        }
        if !is_alias_ours || spec["serviceAccount"] != spec["serviceAccountName"] {
            note(&["serviceAccountName"]);
        }
    }
    for list in ["containers", "initContainers"] {
        let containers = spec[list].as_array().map_or(&[][..], Vec::as_slice);
        for (index, (container, owners)) in
            containers.iter().zip(owners.field(list).items(containers)).enumerate()
        {
            let derived = pull_policy(container["image"].as_str().unwrap_or_default());
            if container["imagePullPolicy"] != derived && owners.field("imagePullPolicy").is_unclaimed() {
                note(&[list, &index.to_string(), "imagePullPolicy"]);
            }
        }
    }
    if let Some(types) = spec["policyTypes"].as_array().filter(|_| owners.field("policyTypes").is_unclaimed())
        && types.contains(&"Egress".into()) != spec["egress"].is_array()
    {
        note(&["policyTypes"]);
    }
    stale
}

fn pull_policy(image: &str) -> &'static str {
    let (name, has_digest) = image.split_once('@').map_or((image, false), |(name, _)| (name, true));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    if tag.map_or(!has_digest, |tag| tag == "latest") { "Always" } else { "IfNotPresent" }
}

/// Whether it is a Service that is headless although nobody asks for that. The server ignores the removal of
/// `clusterIP`, where it refuses a change to any other immutable field.
pub fn stays_headless(kind: &Kind, copy: &Object) -> bool {
    kind.is("", "Service")
        && copy.body.get("spec").is_some_and(|spec| spec["clusterIP"] == "None")
        && Entries::of(&copy.metadata).root().field("spec").field("clusterIP").is_unclaimed()
}
