//! Decides who stays and who goes. No client, no clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bindery_api::{Reason, fleet::FleetMembershipSpec};
use k8s_openapi::jiff::Timestamp;
use kube::core::{Selector, SelectorExt};

use super::{
    held::Held,
    names,
    source::{Absence, Member, Readiness},
};
use crate::object::Problem;

pub struct Rules<'a> {
    pub fleet: &'a str,
    pub source: &'static str,
    pub selector: &'a Selector,
    pub grace: Duration,
    pub now: Timestamp,
    /// Whether all of the inventory was read.
    pub complete: bool,
}

/// By the name of the membership.
#[derive(Default)]
pub struct Plan {
    pub wanted: BTreeMap<String, Wanted>,
    pub unwanted: BTreeSet<String>,
    /// When the first grace period ends.
    pub next_removal: Option<Timestamp>,
}

pub struct Wanted {
    pub spec: FleetMembershipSpec,
    /// `None` while the source cannot say. Its status then stays as it is.
    pub readiness: Option<Readiness>,
    pub missing_since: Option<Timestamp>,
}

pub fn plan(
    rules: &Rules<'_>,
    found: Vec<Member>,
    held: &Held,
    absence: impl Fn(&FleetMembershipSpec) -> Absence,
) -> Plan {
    let mut plan = Plan::default();
    let mut seen = BTreeSet::new();
    for Member { key, spec, readiness } in found {
        let name = names::member(rules.fleet, rules.source, &key, &spec.name);
        if !seen.insert(name.clone()) {
            continue;
        }
        if rules.selector.matches(&names::labels(&spec)) {
            plan.wanted.insert(name, Wanted { spec, readiness: Some(readiness), missing_since: None });
        } else if held.memberships.contains_key(&name) || held.secrets.contains_key(&name) {
            plan.unwanted.insert(name);
        }
    }

    for (name, membership) in held.memberships.iter().filter(|(name, _)| !seen.contains(*name)) {
        let spec = FleetMembershipSpec { fleet: rules.fleet.to_owned(), ..membership.spec.clone() };
        let since =
            membership.status.as_ref().and_then(|status| status.missing_since.as_ref()).map(|time| time.0);
        let absence = if spec.source == rules.source { absence(&spec) } else { Absence::Dropped };
        let start = since.unwrap_or_else(|| next_second(rules.now));
        let end = start.checked_add(rules.grace).unwrap_or(Timestamp::MAX);
        match absence {
            Absence::Unknown => {
                plan.wanted.insert(name.clone(), Wanted { spec, readiness: None, missing_since: since });
            }
            Absence::Missing if rules.now < end => {
                let message = "missing from the inventory; it is removed once gracePeriod has passed";
                let readiness = Some(Readiness::Waiting(Problem::new(Reason::ResourceNotFound, message)));
                plan.wanted.insert(name.clone(), Wanted { spec, readiness, missing_since: Some(start) });
                plan.next_removal = Some(plan.next_removal.map_or(end, |next| next.min(end)));
            }
            Absence::Missing | Absence::Dropped => {
                plan.unwanted.insert(name.clone());
            }
        }
    }

    // Without its membership, nothing says which part of the inventory a Secret came from.
    if rules.complete {
        let bereft =
            held.secrets.keys().filter(|name| !seen.contains(*name) && !held.memberships.contains_key(*name));
        plan.unwanted.extend(bereft.cloned());
    }
    plan
}

/// A stored time loses its fraction, which must not shorten the grace period.
fn next_second(now: Timestamp) -> Timestamp {
    Timestamp::from_second(now.as_second() + 1).unwrap_or(now)
}

#[cfg(test)]
mod tests {
    use bindery_api::{FleetMembership, fleet::FleetMembershipStatus};
    use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::Time};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn rules(selector: &Selector) -> Rules<'_> {
        Rules {
            fleet: "f",
            source: "gcp",
            selector,
            grace: Duration::from_mins(5),
            now: at(1000),
            complete: true,
        }
    }

    fn spec() -> FleetMembershipSpec {
        FleetMembershipSpec {
            fleet: "f".into(),
            source: "gcp".into(),
            name: "a".into(),
            ..FleetMembershipSpec::default()
        }
    }

    fn found() -> Vec<Member> {
        vec![Member { key: "a".into(), spec: spec(), readiness: Readiness::Usable }]
    }

    fn name() -> String {
        names::member("f", "gcp", "a", "a")
    }

    fn held(missing_since: Option<i64>) -> Held {
        let mut membership = FleetMembership::new(&name(), spec());
        let missing_since = missing_since.map(|second| Time(at(second)));
        membership.status = Some(FleetMembershipStatus { conditions: Vec::new(), missing_since });
        Held { memberships: [(name(), membership)].into(), secrets: [(name(), Secret::default())].into() }
    }

    #[test]
    fn only_a_full_reading_after_the_grace_period_removes_a_missing_member() {
        // The last column is None for a removal, else the time that the membership keeps.
        for (absence, since, kept) in [
            (Absence::Missing, None, Some(Some(1001))),
            (Absence::Missing, Some(701), Some(Some(701))),
            (Absence::Missing, Some(700), None),
            (Absence::Unknown, None, Some(None)),
            (Absence::Unknown, Some(1), Some(Some(1))),
            (Absence::Dropped, None, None),
        ] {
            let plan = plan(&rules(&Selector::default()), Vec::new(), &held(since), |_| absence);
            let actual =
                plan.wanted.get(&name()).map(|wanted| wanted.missing_since.map(Timestamp::as_second));
            assert_eq!(
                (actual, plan.unwanted.contains(&name())),
                (kept, kept.is_none()),
                "{absence:?} {since:?}"
            );
        }
    }

    #[test]
    fn a_round_is_due_when_the_grace_period_ends() {
        let plan = plan(&rules(&Selector::default()), Vec::new(), &held(Some(900)), |_| Absence::Missing);
        assert_eq!(plan.next_removal, Some(at(1200)));
    }

    #[test]
    fn a_member_that_returns_is_no_longer_missing() {
        let plan = plan(&rules(&Selector::default()), found(), &held(Some(1)), |_| Absence::Missing);
        assert_eq!((plan.wanted[&name()].missing_since, plan.unwanted.len()), (None, 0));
    }

    #[test]
    fn a_deselected_member_and_one_of_another_source_go_at_once() {
        let (all, prod) = (Selector::default(), [("env", "prod")].into_iter().collect::<Selector>());
        let switched = Rules { source: "clusterAPI", ..rules(&all) };
        for (rules, found) in [(rules(&prod), found()), (switched, Vec::new())] {
            let plan = plan(&rules, found, &held(None), |_| Absence::Unknown);
            assert!(plan.wanted.is_empty() && plan.unwanted.contains(&name()));
        }
    }

    #[test]
    fn a_secret_without_a_membership_goes_only_after_a_full_reading() {
        let (all, held) = (Selector::default(), Held { memberships: BTreeMap::new(), ..held(None) });
        for complete in [false, true] {
            let plan = plan(&Rules { complete, ..rules(&all) }, Vec::new(), &held, |_| Absence::Unknown);
            assert_eq!(plan.unwanted.contains(&name()), complete);
        }
    }
}
