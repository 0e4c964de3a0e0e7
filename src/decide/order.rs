//! The order in which kinds are applied and deleted.

use std::cmp::Reverse;

use crate::object::{Holds, Kind, may_be_custom};

/// Kinds are applied in this order, and deleted in reverse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Namespaces and CRDs.
    #[default]
    Containers,
    /// What the server consults when it admits the others: accounts, roles, classes and quotas.
    Rules,
    /// What workloads need besides: role bindings, configuration, volumes and Services.
    Prerequisites,
    Workloads,
    CustomResources,
    /// They stand between a client and the objects above, and need those to be running.
    Interceptors,
    BoundObjects,
    Mirrors,
    ClaimedObjects,
}

impl Stage {
    /// For a manifest.
    pub fn of(kind: &Kind) -> Self {
        match (kind.group.as_str(), kind.name.as_str()) {
            _ if kind.holds() == Holds::OtherObjects => Self::Containers,
            ("admissionregistration.k8s.io", name) if name.ends_with("Policy") => Self::Rules,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Interceptors,
            ("apps" | "batch" | "autoscaling", _) | ("", "Pod" | "ReplicationController") => Self::Workloads,
            (group, _) if may_be_custom(group) => Self::CustomResources,
            (_, "ServiceAccount" | "Role" | "ClusterRole" | "ResourceQuota" | "LimitRange") => Self::Rules,
            (_, name) if name.ends_with("Class") => Self::Rules,
            _ => Self::Prerequisites,
        }
    }
}

/// The objects of a kind must be gone before one of a kind with a higher rank is deleted.
pub fn deletion_rank(kind: &Kind) -> impl Ord + use<> {
    Reverse(match Stage::of(kind) {
        // It outlives the custom resources, since it may serve them.
        Stage::Interceptors if kind.name == "APIService" => (Stage::Workloads, true),
        stage => (stage, false),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn goes_before(first: &Kind, second: &Kind) -> bool {
        deletion_rank(first) < deletion_rank(second)
    }

    fn kinds(names: &str) -> Vec<Kind> {
        let kind = |name: &str| {
            let (name, group) = name.split_once('.').unwrap_or((name, ""));
            Kind { group: group.into(), name: name.into(), ..Kind::default() }
        };
        names.split_whitespace().map(kind).collect()
    }

    #[test]
    fn deletion_is_the_reverse_of_applying_but_for_an_api_service() {
        let applied = kinds(
            "Namespace Role.rbac.authorization.k8s.io RoleBinding.rbac.authorization.k8s.io Job.batch Role.example.com
            ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io",
        );
        for pair in applied.windows(2) {
            assert!(Stage::of(&pair[0]) < Stage::of(&pair[1]) && goes_before(&pair[1], &pair[0]), "{pair:?}");
        }
        let service = &kinds("APIService.apiregistration.k8s.io")[0];
        assert_eq!(Stage::of(service), Stage::Interceptors);
        assert!(goes_before(&applied[4], service) && goes_before(service, &applied[3]));
    }
}
