//! When a fleet's member is removed, and when it is not.

use serde_json::{Value, json};

use super::{Member, memberships};
use crate::{
    google::{Google, PROD, TEST, error},
    harness::{Action, World, condition, eventually},
};

const MISSING_SINCE: &str = "/status/missingSince";

#[test]
fn an_error_on_a_later_page_removes_nobody_even_past_the_grace_period() {
    let w = World::idle();
    let google = Google::new(&w);
    for id in ["a", "b", "c", "gone"] {
        google.register(PROD, "global", id, json!({}));
    }
    google.start_controller(&w, &[]);
    let fleet = google.fleet_sync(&w, "prod", json!({"gracePeriod": "1h"}));
    let (last, gone) = (Member::usable(&w, &fleet, "c"), Member::usable(&w, &fleet, "gone"));
    google.unregister(PROD, "global", "gone");

    for (fault, reason) in [
        (error(403, "PERMISSION_DENIED"), "Forbidden"),
        (error(404, "NOT_FOUND"), "Rejected"),
        (error(429, "RESOURCE_EXHAUSTED"), "Unreachable"),
        (Action::text(200, "<html>Sign in</html>"), "Unreachable"),
        (Action::json(200, json!([])), "Unreachable"),
        (Action::text(302, "").with_header("location", "/decoy"), "Unreachable"),
        (Action::Reset, "Unreachable"),
    ] {
        google.fail(fault, |request| request.query.contains("pageToken"));
        assert_eq!(condition(&fleet.sweep(), "Ready")["reason"], reason);
        gone.membership.patch_status(json!({"missingSince": "2020-01-01T00:00:00Z"}));
        assert_eq!(memberships(&w, &fleet).len(), 4);
        assert!(gone.secret.exists());
        assert_eq!(last.membership.field(MISSING_SINCE), Value::Null);
    }
    assert!(google.proxy.matching(|request| request.path == "/decoy").is_empty());

    google.heal();
    fleet.sweep();
    gone.wait_gone();
    fleet.wait_field("/status/usable", 3);
}

#[test]
fn a_member_in_an_unreachable_location_stays_and_keeps_getting_tokens() {
    let w = World::idle();
    let google = Google::new(&w);
    google.set_token_life(3);
    google.register(PROD, "us-east1", "cut-off", json!({}));
    google.register(PROD, "us-west1", "retired", json!({}));
    google.start_controller(&w, &[]);
    let fleet = google.fleet_sync(&w, "prod", json!({"gracePeriod": "1s"}));
    let (cut_off, retired) = (Member::usable(&w, &fleet, "cut-off"), Member::usable(&w, &fleet, "retired"));

    google.set_unreachable(PROD, &["projects/prod-fleet/locations/us-east1"]);
    google.unregister(PROD, "us-east1", "cut-off");
    google.unregister(PROD, "us-west1", "retired");
    fleet.wait_message("Ready", "PartialInventory", &[PROD, "us-east1"]);
    assert_eq!(fleet.field("/status/projects/0/state"), "Partial");
    retired.wait_gone();

    let old = cut_off.token();
    eventually("a new token", || cut_off.token(), |token| *token != old && !token.is_empty());
    assert_eq!(cut_off.membership.field(MISSING_SINCE), Value::Null);
}

#[test]
fn the_grace_period_runs_across_restarts_and_ends_when_the_member_returns() {
    let w = World::idle();
    let google = Google::new(&w);
    google.register(PROD, "global", "a", json!({}));
    let controller = google.start_controller(&w, &[]);
    let fleet = google.fleet_sync(&w, "prod", json!({"gracePeriod": "1h"}));
    let member = Member::usable(&w, &fleet, "a");
    let uid = member.secret.uid();
    let lose = || {
        google.unregister(PROD, "global", "a");
        fleet.sweep();
        member.membership.wait_message("Ready", "ResourceNotFound", &["gracePeriod"]);
    };

    lose();
    let since = member.membership.field(MISSING_SINCE);
    assert!(since.is_string());
    controller.restart();
    fleet.sweep();
    assert_eq!(member.membership.field(MISSING_SINCE), since);

    google.register(PROD, "global", "a", json!({"uniqueId": "registered-again"}));
    fleet.sweep();
    let returned = member.membership.wait_ready();
    assert_eq!(returned["status"]["missingSince"], Value::Null);
    assert_eq!(returned["spec"]["gcp"]["uniqueID"], "registered-again");
    assert_eq!(member.secret.uid(), uid);

    lose();
    controller.kill();
    member.membership.patch_status(json!({"missingSince": "2020-01-01T00:00:00Z"}));
    controller.restart();
    member.wait_gone();
}

#[test]
fn projects_fail_alone_and_removing_one_or_the_fleet_sync_takes_only_its_own_members() {
    let w = World::idle();
    let google = Google::new(&w);
    google.register(PROD, "global", "p", json!({}));
    google.register(TEST, "global", "t", json!({}));
    google.start_controller(&w, &[]);
    let both = google.fleet_sync(&w, "both", json!({"gcp": {"projectIds": ["denied-fleet", PROD, "1002"]}}));
    let other = google.fleet_sync(&w, "other", json!({}));

    both.wait_message("Ready", "Forbidden", &["denied-fleet", "resourcemanager.projects.get"]);
    let states = [0, 1, 2].map(|index| both.field(&format!("/status/projects/{index}/state")));
    assert_eq!(states, ["Failing", "Synced", "Synced"]);
    let (prod, test) = (Member::usable(&w, &both, "p"), Member::usable(&w, &both, "t"));
    let others = Member::usable(&w, &other, "p");
    let uids = [prod.secret.uid(), others.secret.uid()];

    both.patch(json!({"spec": {"gcp": {"projectIds": [PROD]}}}));
    both.wait_ready();
    test.wait_gone();
    assert_eq!(prod.secret.uid(), uids[0]);

    google.fail(Action::Reset, |_| true);
    both.delete();
    both.wait_gone();
    assert!(!prod.membership.exists() && !prod.secret.exists());
    assert_eq!(others.secret.uid(), uids[1]);
}

#[test]
fn a_membership_whose_cluster_is_gone_loses_its_secret() {
    let w = World::idle();
    let google = Google::new(&w);
    google.register(PROD, "global", "a", json!({}));
    google.start_controller(&w, &[]);
    let fleet = google.fleet_sync(&w, "prod", json!({}));
    let member = Member::usable(&w, &fleet, "a");

    google.register(PROD, "global", "a", json!({"endpoint": {"gkeCluster": {"clusterMissing": true}}}));
    assert_eq!(fleet.sweep()["status"]["usable"], 0);
    member.membership.wait_message("Ready", "Failed", &["unregister"]);
    assert!(!member.secret.exists());
}
