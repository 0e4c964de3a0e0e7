//! A Google fleet becomes memberships and Secrets, and those become providers.

use serde_json::{Value, json};

use super::{Member, bind_fleet, deliver, memberships, wait_delivered};
use crate::{
    google::{Google, PROD, TEST, error},
    harness::{
        Action, Fate::Released, SECRET, World, assert_mentions, assert_no_writes, eventually, fate, settle,
    },
};

#[test]
fn a_new_member_receives_manifests_through_the_gateway_with_no_further_step() {
    let w = World::idle();
    let google = Google::new(&w);
    Google::grant_delivery(&w);
    google.start_controller(&w, &[]);
    let fleet = google.fleet_sync(&w, "prod", json!({"interval": "1s"}));
    assert_eq!(fleet.wait_ready()["status"]["members"], 0);
    let binding = bind_fleet(&w, &fleet);
    binding.wait_reason("Connected", "NoProviders");

    google.register(PROD, "us-east1", "edge", json!({}));
    wait_delivered(&w, "1");
    binding.wait_ready();
    let gateway = "/v1/projects/1001/locations/us-east1/gkeMemberships/edge/api/";
    google.proxy.wait_requests(1, |request| request.is_write() && request.path.starts_with(gateway));

    // The Binding's finalizer holds the Secret, so that the two can be deleted together.
    let member = Member::usable(&w, &fleet, "edge");
    member.secret.wait_field("/metadata/finalizers", json!(["bindery.dev/in-use"]));
    binding.delete();
    fleet.delete();
    for object in [&fleet, &binding] {
        object.wait_gone();
    }
    assert_eq!(fate(&w.config_map(&w.east, "delivered")), Released);
    member.wait_gone();
}

#[test]
fn tokens_are_renewed_between_polls_and_cause_no_sweep() {
    let w = World::idle();
    let google = Google::new(&w);
    Google::grant_delivery(&w);
    google.set_token_life(3);
    google.register(PROD, "global", "edge", json!({"endpoint": null}));
    let controller = google.start_controller(&w, &[]);
    let fleet = google.fleet_sync(&w, "prod", json!({}));
    let member = Member::usable(&w, &fleet, "edge");
    let binding = bind_fleet(&w, &fleet);
    binding.wait_synced(1);
    binding.sweep();
    let wait_renewal = || {
        let old = member.token();
        eventually("a new token", || member.token(), |token| *token != old)
    };
    let sweeps = || controller.metric("bindery_passes_total", &[("kind", "sweep")]).to_string();

    let (first, before) = (wait_renewal(), sweeps());
    wait_renewal();
    google.proxy.forget();
    google.proxy.wait_requests(1, |request| request.is_watch() && request.token != first);
    wait_renewal();
    assert_eq!(sweeps(), before);

    deliver(&w, "2");
    wait_delivered(&w, "2");
}

#[test]
fn every_location_and_page_is_mirrored_with_valid_names_and_labels() {
    let w = World::idle();
    let google = Google::new(&w);
    let long = "x".repeat(63);
    google.register(PROD, "global", "twin", json!({}));
    google.register(PROD, "us-east1", "twin", json!({}));
    google.register(PROD, "us-east1", &long, json!({"state": {"code": "UPDATING"}}));
    google.register(PROD, "us-east1", "young", json!({"state": {"code": "CREATING"}}));
    let labels = json!({"team": "zürich-", "bindery.dev/fleet": "other", "scope.bindery.dev/admin": "true"});
    google.register(PROD, "us-west1", "edge", json!({"labels": labels, "endpoint": null}));
    google.set_scopes(PROD, "us-west1", "edge", &["web"]);
    google.start_controller(&w, &[]);
    let fleet = google.fleet_sync(&w, "prod", json!({}));

    let status = fleet.wait_ready()["status"].clone();
    assert_eq!(json!([status["members"], status["usable"]]), json!([5, 4]));
    assert_eq!(
        status["projects"],
        json!([{"name": PROD, "number": "1001", "state": "Synced", "members": 5}])
    );
    let young = Member::of(&w, &fleet, "young");
    young.membership.wait_message("Ready", "Progressing", &["CREATING"]);
    assert!(!young.secret.exists());

    let edge = Member::usable(&w, &fleet, "edge");
    let gcp =
        json!({"project": PROD, "location": "us-west1", "uniqueID": "us-west1-edge-1", "scopes": ["web"]});
    assert_eq!(edge.membership.field("/spec/gcp"), gcp);
    assert_eq!(edge.membership.field("/spec/description"), "a cluster of the stand-in");
    assert_eq!(edge.membership.field("/spec/labels/team"), "zürich-");
    let labels = edge.secret.field("/metadata/labels");
    assert_eq!(labels, edge.membership.field("/metadata/labels"));
    for (key, value) in [("env", "prod"), ("bindery.dev/fleet", "prod"), ("scope.bindery.dev/web", "true")] {
        assert_eq!(labels[key], value);
    }
    assert!(
        labels["team"].as_str().unwrap().starts_with("z-rich-")
            && labels["scope.bindery.dev/admin"].is_null()
    );
    assert_eq!(edge.secret.field("/metadata/ownerReferences/0/uid"), edge.membership.uid());
    let server = format!("{}/v1/projects/1001/locations/us-west1/memberships/edge", google.proxy.url());
    assert_eq!(edge.kubeconfig("/clusters/0/cluster/server"), server);

    let table = w.consumer.kubectl(&["get", "fleetsyncs,fleetmemberships", "-n", &w.ns, "-o", "wide"]).ok();
    assert_mentions(&table, &["USABLE", "4 of 5 usable", "gcp", "LOCATION", "us-west1", PROD, "UPDATING"]);
}

#[test]
fn an_unchanged_fleet_writes_nothing_and_reads_little_even_after_a_restart() {
    let w = World::idle();
    let google = Google::new(&w);
    google.register(PROD, "global", "a", json!({}));
    google.register(PROD, "global", "b", json!({}));
    let (controller, consumer) = google.start_controller_behind_proxy(&w);
    let fleet = google.fleet_sync(&w, "prod", json!({"interval": "1s"}));
    fleet.wait_field("/status/usable", 2);
    let member = Member::usable(&w, &fleet, "a");
    settle(&[&consumer]);
    google.proxy.forget();

    controller.restart();
    google.proxy.wait_requests(3, |request| request.lists("memberships"));
    assert_no_writes(&[&consumer]);
    let others = google.proxy.matching(|request| !request.lists("memberships") && !request.lists("bindings"));
    assert!(others.is_empty(), "the token and the project's number are known: {others:#?}");
    let by_name = consumer.matching(|request| request.path.ends_with(&member.secret.name));
    assert!(by_name.is_empty(), "{by_name:#?}");
}

#[test]
fn scopes_are_selectable_and_stay_as_they_were_while_unreadable() {
    let w = World::idle();
    let google = Google::new(&w);
    for id in ["shop", "vault"] {
        google.register(PROD, "global", id, json!({}));
    }
    google.set_scopes(PROD, "global", "shop", &["web"]);
    google.set_scopes(PROD, "global", "vault", &["restricted"]);
    google.start_controller(&w, &[]);
    let outside = json!({"key": "scope.bindery.dev/restricted", "operator": "DoesNotExist"});
    let fleet = google.fleet_sync(&w, "prod", json!({"selector": {"matchExpressions": [outside]}}));
    let shop = Member::usable(&w, &fleet, "shop");

    google.fail(error(403, "PERMISSION_DENIED"), |request| request.lists("bindings"));
    fleet.sweep();
    google.register(PROD, "global", "shop", json!({"labels": {"env": "dev"}}));
    google.set_scopes(PROD, "global", "shop", &["api"]);
    fleet.sweep();
    assert_eq!(fleet.wait_ready()["status"]["projects"][0]["reason"], "Forbidden");
    shop.wait_label("env", "dev");
    shop.wait_label("scope.bindery.dev/web", "true");
    assert_eq!(memberships(&w, &fleet).len(), 1);

    google.heal();
    fleet.sweep();
    shop.wait_label("scope.bindery.dev/api", "true");
    shop.wait_label("scope.bindery.dev/web", Value::Null);

    google.set_scopes(PROD, "global", "shop", &["restricted"]);
    fleet.sweep();
    shop.wait_gone();
}

#[test]
fn edits_are_undone_and_a_secret_that_is_not_ours_is_never_touched() {
    let w = World::idle();
    let google = Google::new(&w);
    google.register(PROD, "global", "a", json!({}));
    let controller = google.start_controller(&w, &[]);
    let fleet = google.fleet_sync(&w, "prod", json!({}));
    let member = Member::usable(&w, &fleet, "a");

    member.secret.apply_data(json!({"kubeconfig": "edited"}));
    eventually("a good token", || google.holder(&member.token()), Option::is_some);
    member.secret.label("bindery.dev/fleet", Value::Null);
    member.membership.patch(json!({"spec": {"labels": {"added": "by-hand"}}}));
    member.wait_label("bindery.dev/fleet", "prod");
    member.membership.wait_field("/spec/labels", json!({"env": "prod"}));

    controller.kill();
    member.secret.delete();
    member
        .secret
        .apply(json!({"metadata": {"labels": {"bindery.dev/fleet": "prod"}}, "data": {"mine": "eA=="}}));
    let version = member.secret.version();
    google.register(PROD, "global", "b", json!({}));
    controller.restart();
    fleet.wait_message("Ready", "Conflict", &[&member.secret.name]);
    member.membership.wait_reason("Ready", "Conflict");
    let other = Member::usable(&w, &fleet, "b");

    fleet.delete();
    fleet.wait_gone();
    other.wait_gone();
    assert_eq!(member.secret.version(), version);
    assert_eq!(w.consumer.names(SECRET, &w.ns), ["gcp-key", member.secret.name.as_str()]);
}

#[test]
fn a_fleet_sync_that_hangs_delays_no_other_and_can_be_deleted() {
    let w = World::idle();
    let google = Google::new(&w);
    google.register(PROD, "global", "a", json!({}));
    let (_, consumer) = google.start_controller_behind_proxy(&w);
    google.fail(Action::Hang, |request| request.path.contains(TEST));
    consumer.set_rule(|request| Action::Hang.when(request.query.contains("stuck")));
    let silent = google.fleet_sync(&w, "silent", json!({"gcp": {"projectIds": [TEST]}}));
    google.proxy.wait_requests(1, |request| request.path.contains(TEST));
    let stuck = google.fleet_sync(&w, "stuck", json!({}));
    consumer.wait_requests(1, |request| request.query.contains("stuck"));

    google.fleet_sync(&w, "prod", json!({})).wait_field("/status/usable", 1);
    assert_eq!(stuck.field("/status/conditions"), Value::Null);
    silent.delete();
    silent.wait_gone();
}
