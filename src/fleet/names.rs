//! Names and labels that Kubernetes accepts, and that no two members share.

use std::collections::BTreeMap;

use bindery_api::{
    fleet::{FleetMembershipSpec, LOCATION, PROJECT},
    markers::{FLEET, SCOPE_PREFIX, fit_name, short_hash},
};

use crate::cluster::is_label_value;

const LONGEST: usize = 63;
const DIGITS: usize = 10;
/// How much of a member's name may be its fleet's.
const LONGEST_STEM: usize = 24;

/// Labels under these domains are never copied. Ours could be forged, and with the others a GitOps tool would
/// take a member for an object of its own, and prune it.
const RESERVED_DOMAINS: [&str; 5] =
    ["bindery.dev", "kube-bind.io", "argocd.argoproj.io", "toolkit.fluxcd.io", "applyset.kubernetes.io"];
const RESERVED_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "app.kubernetes.io/managed-by"];

/// The name of a membership and its Secret. The hash is always there, so a name never depends on other members.
pub fn member(fleet: &str, source: &str, key: &str, cluster: &str) -> String {
    let readable = format!("{}-{}", slug(fleet, LONGEST_STEM), cluster.to_ascii_lowercase());
    let hash = short_hash(format!("{fleet}/{source}/{key}"), DIGITS);
    format!("{}-{hash}", slug(&readable, LONGEST - DIGITS - 1))
}

/// True of every name that [`member`] gives for this fleet, and of few others.
pub fn could_be_member(fleet: &str, name: &str) -> bool {
    let is_hash = |end: &str| end.len() == DIGITS && end.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.rsplit('-').next().is_some_and(is_hash) && name.starts_with(&slug(fleet, LONGEST_STEM))
}

/// The value of the label [`FLEET`].
pub fn fleet_label(fleet: &str) -> String {
    fit_name(fleet, LONGEST)
}

/// The labels of a membership and its Secret.
pub fn labels(member: &FleetMembershipSpec) -> BTreeMap<String, String> {
    let copied = member.labels.iter().filter(|(key, _)| !is_reserved(key));
    let mut labels: BTreeMap<_, _> =
        copied.map(|(key, value)| (valid_key(key), valid_value(value))).collect();
    labels.insert(FLEET.into(), fleet_label(&member.fleet));
    if let Some(gcp) = &member.gcp {
        labels.insert(PROJECT.into(), valid_value(&gcp.project));
        labels.insert(LOCATION.into(), valid_value(&gcp.location));
        let label = |scope: &String| (format!("{SCOPE_PREFIX}{}", valid_word(scope)), "true".into());
        labels.extend(gcp.scopes.iter().map(label));
    }
    labels
}

fn is_reserved(key: &str) -> bool {
    let under = |domain: &str, reserved: &str| {
        domain.strip_suffix(reserved).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    RESERVED_LABELS.contains(&key)
        || key
            .split_once('/')
            .is_some_and(|(domain, _)| RESERVED_DOMAINS.iter().any(|reserved| under(domain, reserved)))
}

fn valid_key(key: &str) -> String {
    let is_domain = |domain: &str| {
        domain.len() <= 253
            && domain
                .split('.')
                .all(|part| is_label_value(part) && part == slug(&part.to_ascii_lowercase(), LONGEST))
    };
    match key.split_once('/') {
        Some((domain, name)) if is_domain(domain) && is_label_value(name) => key.to_owned(),
        _ => valid_word(key),
    }
}

fn valid_value(value: &str) -> String {
    if value.is_empty() { String::new() } else { valid_word(value) }
}

/// `text` if it is valid, else what is readable of it and a hash of the whole.
fn valid_word(text: &str) -> String {
    if is_label_value(text) {
        return text.to_owned();
    }
    let repaired = format!("{}-{}", slug(text, LONGEST - DIGITS - 1), short_hash(text, DIGITS));
    repaired.trim_start_matches('-').to_owned()
}

/// ASCII letters and digits, with dashes for everything between them.
fn slug(text: &str, limit: usize) -> String {
    let dashed: String =
        text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(limit).collect();
    dashed.trim_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use bindery_api::fleet::GcpMember;
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    fn labels_of(key: &str, value: &str) -> BTreeMap<String, String> {
        let copied = BTreeMap::from([(key.to_owned(), value.to_owned())]);
        labels(&FleetMembershipSpec {
            fleet: "prod".into(),
            labels: copied,
            ..FleetMembershipSpec::default()
        })
    }

    #[test]
    fn names_that_read_alike_differ() {
        assert_eq!(member("prod", "gcp", "p/global/edge", "edge").rsplit_once('-').unwrap().0, "prod-edge");
        assert_ne!(member("a-b", "gcp", "c", "c"), member("a", "gcp", "b-c", "b-c"));
        assert_ne!(member("a", "gcp", "p/global/c", "c"), member("a", "gcp", "p/us-east1/c", "c"));
    }

    #[test]
    fn valid_labels_are_copied_and_reserved_ones_are_not() {
        for (key, copied) in [
            ("env", true),
            ("cluster.x-k8s.io/cluster-name", true),
            ("notbindery.dev/fleet", true),
            ("bindery.dev/fleet", false),
            ("bindery.dev/owner", false),
            ("scope.bindery.dev/payments", false),
            ("kustomize.toolkit.fluxcd.io/name", false),
            ("app.kubernetes.io/instance", false),
        ] {
            let labels = labels_of(key, "forged");
            assert_eq!(labels.values().any(|value| value == "forged"), copied, "{key}");
            assert_eq!(labels.get(key).is_some_and(|value| value == "forged"), copied, "{key}");
            assert_eq!(labels[FLEET], "prod");
        }
    }

    #[test]
    fn project_location_and_scopes_become_labels() {
        let gcp = GcpMember {
            project: "p".into(),
            location: "global".into(),
            scopes: vec!["web".into()],
            ..GcpMember::default()
        };
        let labels = labels(&FleetMembershipSpec { gcp: Some(gcp), ..FleetMembershipSpec::default() });
        assert_eq!(
            [&labels[PROJECT], &labels[LOCATION], &labels["scope.bindery.dev/web"]],
            ["p", "global", "true"]
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn every_name_is_a_dns_label(fleet in "[a-z][-a-z.]{0,80}[a-z]", cluster in "[-a-cA_./é ]{0,80}") {
            let name = member(&fleet, "gcp", &cluster, &cluster);
            prop_assert!(is_label_value(&name) && name == slug(&name.to_ascii_lowercase(), LONGEST), "{name}");
            prop_assert!(could_be_member(&fleet, &name));
            prop_assert!(is_label_value(&fleet_label(&fleet)));
        }

        #[test]
        fn repaired_labels_are_valid_and_stay_apart(one in "[-aA_./é]{1,70}", other in "[-aA_./é]{1,70}") {
            prop_assert!(is_label_value(&valid_value(&one)));
            prop_assert_eq!(valid_key(&valid_key(&one)), valid_key(&one));
            prop_assert_eq!(valid_key(&one) == valid_key(&other), one == other);
            prop_assert_ne!(valid_value(&format!("{one}-")), valid_value(&format!("{one}_")));
        }
    }
}
