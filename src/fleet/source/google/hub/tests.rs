use serde_json::json;

use super::*;

fn page(reply: Value) -> Page {
    serde_json::from_value(reply).unwrap()
}

fn two_locations() -> Page {
    page(json!({"resources": [
        {"name": "projects/p/locations/global/memberships/a"},
        {"name": "projects/p/locations/us-east1/memberships/a"},
    ]}))
}

#[test]
fn an_unreachable_entry_that_is_not_understood_covers_every_location() {
    for (entry, full) in [
        ("us-east1", [false, true]),
        ("projects/p/locations/us-east1", [false, true]),
        ("global", [true, false]),
        ("us-east1-b", [false, false]),
        ("projects/p/locations/us-east1/memberships/a-1", [false, false]),
        ("", [false, false]),
    ] {
        let gaps = Gaps::of(&[entry.to_owned()]);
        assert_eq!(["us-east1", "global"].map(|location| gaps.listed_in_full(location)), full, "{entry}");
        assert!(gaps.problem().is_some());
    }
}

#[test]
fn an_empty_reply_is_an_empty_fleet_and_a_strange_name_is_a_gap() {
    let empty = join(page(json!({})), Ok(page(json!({}))));
    assert!(empty.members.is_empty() && empty.gaps.listed_in_full("global") && empty.scope_problem.is_none());

    let strange = page(json!({"resources": [{"name": "projects/p/locations/evil.example#/memberships/a"}]}));
    let strange = join(strange, Ok(Page::default()));
    assert!(strange.members.is_empty() && !strange.gaps.listed_in_full("global"));
}

#[test]
fn scopes_meet_members_by_location_and_name_and_are_unknown_where_unread() {
    let scopes = |bindings| -> Vec<_> {
        let members = join(two_locations(), bindings).members;
        members.into_iter().map(|member| member.scopes.map(|scopes| scopes.join(","))).collect()
    };
    let binding = |scope: &str, code: &str| {
        json!({
            "name": "projects/123/locations/global/memberships/a/bindings/b",
            "scope": format!("projects/123/locations/global/scopes/{scope}"),
            "state": {"code": code},
        })
    };
    let bound = json!({"membershipBindings": [binding("web", "READY"), binding("old", "DELETING")]});
    assert_eq!(scopes(Ok(page(bound))), [Some("web".to_owned()), Some(String::new())]);
    assert_eq!(scopes(Ok(page(json!({"unreachable": ["global"]})))), [None, Some(String::new())]);
    assert_eq!(scopes(Err(Problem::new(Reason::Forbidden, "no"))), [None, None]);
}

#[test]
fn only_a_cluster_that_is_going_or_gone_is_withdrawn() {
    for (membership, expected) in [
        (json!({"state": {"code": "READY"}, "newField": 1}), "usable"),
        (json!({"state": {"code": "SERVICE_UPDATING"}}), "usable"),
        (json!({"state": {"code": "CREATING"}}), "waiting"),
        (json!({"state": {"code": 9}}), "waiting"),
        (json!({}), "waiting"),
        (json!({"state": {"code": "DELETING"}}), "withdrawn"),
        (
            json!({"state": {"code": "READY"}, "endpoint": {"onPremCluster": {"clusterMissing": true}}}),
            "withdrawn",
        ),
    ] {
        let actual = match readiness(&Membership::deserialize(&membership).unwrap()) {
            Readiness::Usable => "usable",
            Readiness::Waiting(_) => "waiting",
            Readiness::Withdrawn(_) => "withdrawn",
        };
        assert_eq!(actual, expected, "{membership}");
    }
}

#[test]
fn the_gateway_url_follows_location_and_kind_of_cluster() {
    let url = |location: &str, gke| {
        gateway(
            &Client::new(None),
            "12",
            &GcpMember { location: location.into(), gke, ..GcpMember::default() },
            "a",
        )
    };
    assert_eq!(
        url("global", false).unwrap(),
        "https://connectgateway.googleapis.com/v1/projects/12/locations/global/memberships/a"
    );
    assert_eq!(
        url("us-east1", true).unwrap(),
        "https://us-east1-connectgateway.googleapis.com/v1/projects/12/locations/us-east1/gkeMemberships/a"
    );
    assert_eq!(url("evil.example/", false), None);
}
