//! The three ways in which a FleetSync proves itself to Google, and the specs that are refused.

use serde_json::json;

use super::Member;
use crate::{
    google::{AUDIENCE, Google, PROD, READER, error, key_file},
    harness::{FLEET_SYNC, Object, World, assert_mentions, eventually, merged},
};

#[track_caller]
fn wait_holder(w: &World, google: &Google, fleet: &Object, expected: &str) -> Member {
    let member = Member::usable(w, fleet, "a");
    let holder = || google.holder(&member.token());
    eventually(&format!("a token of {expected}"), holder, |holder| holder.as_deref() == Some(expected));
    member
}

#[test]
fn each_change_of_the_key_lands_at_once_and_its_urls_are_ignored() {
    let w = World::idle();
    let google = Google::new(&w);
    google.register(PROD, "global", "a", json!({}));
    let controller = google.start_controller(&w, &[]);
    let gcp = json!({"projectIds": [PROD], "credentialsSecretRef": {"name": "key"}});
    let fleet = w.fleet_sync("prod", json!({"gcp": gcp, "interval": "1h"}));
    let url = google.proxy.url();
    let set_key = |file: String| w.secret(&w.consumer, "key").apply_data(json!({"any-name": file}));
    fleet.wait_reason("Ready", "SecretNotFound");

    set_key(json!({"type": "external_account", "token_url": format!("{url}/decoy")}).to_string());
    fleet.wait_message("Stalled", "InvalidCredentials", &["service_account", "federation"]);
    set_key(key_file("disabled@prod-fleet.iam.gserviceaccount.com", &url));
    fleet.wait_message("Ready", "Unauthorized", &["invalid_grant"]);
    set_key(key_file(READER, &url));
    wait_holder(&w, &google, &fleet, READER);
    set_key(key_file("next@prod-fleet.iam.gserviceaccount.com", &url));
    let member = wait_holder(&w, &google, &fleet, "next@prod-fleet.iam.gserviceaccount.com");

    assert!(google.proxy.matching(|request| request.path == "/decoy").is_empty());
    let public =
        [fleet.wait_no_condition("Stalled"), member.membership.read(), member.secret.field("/metadata")];
    let public = format!("{}{}", json!(public), controller.log());
    assert!(!public.contains(&member.token()) && !public.contains("PRIVATE KEY"));
}

#[test]
fn a_revoked_token_is_replaced_but_steady_refusals_rewrite_no_secret() {
    let w = World::idle();
    let google = Google::new(&w);
    google.register(PROD, "global", "a", json!({}));
    google.start_controller(&w, &[]);
    let fleet = google.fleet_sync(&w, "prod", json!({}));
    let member = wait_holder(&w, &google, &fleet, READER);
    google.revoke_tokens();
    fleet.sweep();
    wait_holder(&w, &google, &fleet, READER);

    let version = member.secret.version();
    google.fail(error(401, "UNAUTHENTICATED"), |request| request.lists("memberships"));
    fleet.sweep();
    fleet.wait_reason("Ready", "Unauthorized");
    fleet.sweep();
    assert_eq!(member.secret.version(), version);
}

#[test]
fn federation_needs_no_key_and_can_impersonate() {
    let w = World::idle();
    let google = Google::new(&w);
    google.register(PROD, "global", "a", json!({}));
    google.start_controller(&w, &[]);
    let gcp =
        json!({"projectIds": [PROD], "federation": {"serviceAccountName": "reader", "audience": AUDIENCE}});
    let fleet = w.fleet_sync("prod", json!({"gcp": gcp, "interval": "1h"}));
    fleet.wait_message("Ready", "ResourceNotFound", &["ServiceAccount", "reader"]);

    w.consumer.account(&w.ns, "reader");
    let subject = format!("system:serviceaccount:{}:reader", w.ns);
    wait_holder(&w, &google, &fleet, &subject);
    fleet.patch(json!({"spec": {"gcp": {"impersonate": READER}}}));
    wait_holder(&w, &google, &fleet, &format!("{READER} by {subject}"));
}

#[test]
fn the_controllers_identity_needs_the_flag_and_the_controllers_namespace() {
    let w = World::idle();
    let google = Google::new(&w);
    google.register(PROD, "global", "a", json!({}));
    let fleet = w.fleet_sync("prod", json!({"gcp": {"projectIds": [PROD], "workloadIdentity": true}}));
    for (flags, fix) in [
        (&["--namespace", w.ns.as_str()][..], "--gcp-workload-identity"),
        (&["--gcp-workload-identity"][..], "namespace bindery-system"),
    ] {
        let controller = google.start_controller(&w, flags);
        fleet.wait_message("Ready", "AccessDenied", &[fix]);
        controller.kill();
    }
    assert!(google.proxy.requests().is_empty());

    google.start_controller(&w, &["--gcp-workload-identity", "--namespace", &w.ns]);
    wait_holder(&w, &google, &fleet, "workload");
}

#[test]
fn the_api_server_refuses_a_wrong_fleet_sync_and_names_the_fix() {
    let w = World::idle();
    let gcp =
        |changes| json!({"gcp": merged(json!({"projectIds": [PROD], "workloadIdentity": true}), changes)});
    let federation = json!({"serviceAccountName": "a", "audience": "https://kubernetes.default.svc"});
    for (spec, fix) in [
        (json!({}), "exactly one of gcp and clusterAPI"),
        (merged(gcp(json!({})), json!({"clusterAPI": {}})), "exactly one of gcp and clusterAPI"),
        (gcp(json!({"workloadIdentity": false})), "exactly one of credentialsSecretRef"),
        (gcp(json!({"credentialsSecretRef": {"name": "key"}})), "exactly one of credentialsSecretRef"),
        (gcp(json!({"projectIds": ["projects/prod"]})), "without projects/"),
        (gcp(json!({"projectIds": []})), "at least 1"),
        (gcp(json!({"impersonate": "reader"})), "email"),
        (gcp(json!({"workloadIdentity": null, "federation": federation})), "//iam.googleapis.com/projects/"),
        (json!({"clusterAPI": {}, "gracePeriod": "soon"}), "such as 30s"),
    ] {
        let reply = w.consumer.object(FLEET_SYNC, &w.ns, "wrong").try_apply(json!({"spec": spec}));
        assert_eq!(reply.code, 422, "{spec}: {}", reply.text);
        assert_mentions(&reply.text, &[fix]);
    }
}
