//! With `--leader-elect`, one replica works and the others stand by.

use serde_json::{Value, json};

use crate::harness::{Action, Object, Process, Proxy, Request, World, eventually};

const LEASE: &str = "coordination.k8s.io/v1/Lease";

/// A replica, and the proxy that shows what it asks of the consumer.
fn replica(w: &World) -> (Process, Proxy) {
    let proxy = w.start_behind_proxy(&["--leader-elect", "--namespace", &w.ns]);
    (w.controller(), proxy)
}

#[track_caller]
fn wait_leading(replica: &Process) {
    eventually("the replica to lead", || replica.metric("bindery_leader", &[]), |gauge| *gauge > 0.0);
}

fn the_lease(w: &World) -> Object {
    let names = w.consumer.names(LEASE, &w.ns);
    assert_eq!(names.len(), 1, "{names:?}");
    w.consumer.object(LEASE, &w.ns, &names[0])
}

#[track_caller]
fn sync_an_edit(w: &World, size: u32) {
    w.widget(&w.consumer, "a").apply(json!({"spec": {"size": size}}));
    w.widget(&w.east, "a").wait_field("/spec/size", size);
}

/// Every pass starts by reading the kubeconfig, so a replica that does not read it cannot write to a provider.
#[track_caller]
fn assert_at_rest(replica: &Process, proxy: &Proxy) {
    // It has had its chance once it has ended, or has made two more attempts to lead.
    let attempts = || proxy.matching(|request| request.path.contains("/leases")).len();
    let enough = attempts() + 2;
    eventually(
        "it to end or try again",
        || replica.exit_status().is_some() || attempts() >= enough,
        |done| *done,
    );
    let works = |request: &Request| {
        let reads_kubeconfig = request.own && request.path.ends_with("/secrets/east");
        reads_kubeconfig || (request.is_write() && !request.path.contains("/leases"))
    };
    let work = proxy.matching(works);
    assert!(work.is_empty(), "{work:#?}");
}

#[test]
fn a_standby_does_nothing_until_the_leader_is_terminated_or_killed() {
    let w = World::idle();
    let (first, _) = replica(&w);
    wait_leading(&first);
    let (second, standby) = replica(&w);
    w.bind_widgets(json!({}));
    sync_an_edit(&w, 1);
    assert_at_rest(&second, &standby);
    assert!(second.metric("bindery_leader", &[]) < 1.0);
    let lease = the_lease(&w);
    assert_eq!(lease.field("/spec/leaseDurationSeconds"), 15);

    let holder = lease.field("/spec/holderIdentity");
    assert_ne!(holder, Value::Null);
    assert!(first.terminate().success());
    assert_ne!(lease.field("/spec/holderIdentity"), holder, "a standby would have to wait the Lease out");
    wait_leading(&second);
    sync_an_edit(&w, 2);

    let (third, _) = replica(&w);
    second.kill();
    sync_an_edit(&w, 3);
    wait_leading(&third);
}

#[test]
fn a_leader_that_cannot_renew_has_stopped_by_the_time_that_another_leads() {
    let w = World::idle();
    let (leader, proxy) = replica(&w);
    wait_leading(&leader);
    w.bind_widgets(json!({"interval": "1s"}));
    sync_an_edit(&w, 1);
    let (standby, _) = replica(&w);

    // All else still gets through, so only the leader's own clock can stop it.
    proxy.set_rule(|request| Action::Hang.when(request.path.contains("/leases")));
    wait_leading(&standby);
    proxy.forget();
    sync_an_edit(&w, 2);
    w.widget(&w.east, "a").report_ready(true);
    w.widget(&w.consumer, "a").wait_ready();
    assert_at_rest(&leader, &proxy);
}

#[test]
fn nobody_takes_a_deleted_lease_before_its_holder_has_stopped() {
    let w = World::idle();
    let (leader, proxy) = replica(&w);
    wait_leading(&leader);
    let (standby, looks) = replica(&w);
    let lease = the_lease(&w);
    looks.wait_requests(2, |request| request.path == lease.path());

    // The leader does not even get to hear of it.
    proxy.set_rule(|request| Action::Hang.when(request.path.contains("/leases")));
    lease.delete();
    wait_leading(&standby);
    assert!(leader.exit_status().is_some_and(|status| !status.success()));

    lease.delete();
    eventually("the new leader to end", || standby.exit_status(), Option::is_some);
}

#[test]
fn losing_the_race_for_the_lease_is_no_warning() {
    let w = World::idle();
    let proxy = w.proxy(&w.consumer);
    proxy
        .set_rule(|request| Action::status(409).when(request.is_write() && request.path.contains("/leases")));
    let kubeconfig = w.file("kubeconfig", proxy.kubeconfig());
    let loser = w.start(&["--kubeconfig", &kubeconfig, "--leader-elect", "--namespace", &w.ns]);
    proxy.wait_requests(2, |request| request.status == Some(409));
    assert!(!loser.log().contains("WARN"), "{}", loser.log());

    proxy.set_rule(|request| Action::status(500).when(request.path.contains("/leases")));
    let log = eventually("a warning", || loser.log(), |log| log.contains("cannot take the Lease"));
    assert!(log.contains("told to fail") && !log.contains("Status {"), "{log}");
}
