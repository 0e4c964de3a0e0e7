//! Whatever a provider answers, or fails to, nothing is deleted or let go on the strength of it.

use std::{fs, time::Instant};

use serde_json::json;

use crate::harness::{
    Action,
    Fate::{Owned, Released},
    Proxy, Request, Site, World, eventually, fate, wipe,
};

/// Far above what back-off allows, and far below a loop that does not back off.
const MOST_REQUESTS_A_SECOND: u64 = 40;
const MOST_KIB_OF_MEMORY: u64 = 1 << 20;

fn faults() -> [(&'static str, Action, &'static str); 6] {
    [
        ("401", Action::status(401), "Unauthorized"),
        ("403", Action::status(403), "Forbidden"),
        ("404", Action::text(404, "404 page not found"), "Unreachable"),
        ("429", Action::status(429).with_header("retry-after", "86400"), "Unreachable"),
        ("500", Action::status(500), "Unreachable"),
        ("endless", Action::Endless, "Unreachable"),
    ]
}

/// A site under `Delete`, with Widgets and imported Secrets enough for lists of several pages.
fn populated<'w>(w: &'w World, name: &str, proxy: &Proxy) -> Site<'w> {
    let site = Site::new(w, name);
    site.connect("east", &proxy.kubeconfig());
    let claim = json!({"resource": "secrets", "direction": "FromProvider", "selector": {}});
    for name in ["first", "second"] {
        site.secret(&w.east, name).apply_data(json!({"key": "down"}));
    }
    site.bind(json!({"deletionPolicy": "Delete", "permissionClaims": [claim]}));
    for name in ["abandoned", "doomed", "kept"] {
        site.widget(&w.consumer, name).apply(json!({"spec": {"size": 1}}));
    }
    site
}

fn peak_memory_in_kib(w: &World) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", w.controller().pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

/// Starts the controller with a stray and a deleted object before it, against each of the [`faults`].
/// `inject` says which requests meet the fault.
fn assert_faults_do_no_harm(inject: fn(&Request, Action) -> Action) {
    let w = World::new();
    let cases = faults().map(|(name, fault, reason)| {
        let proxy = w.proxy(&w.east);
        (populated(&w, name, &proxy), proxy, fault, reason)
    });
    for (site, ..) in &cases {
        site.binding.wait_synced(5);
    }
    w.controller().kill();
    for (site, proxy, fault, _) in &cases {
        wipe(&site.widget(&w.consumer, "abandoned"));
        site.widget(&w.consumer, "doomed").delete();
        site.binding.annotate("bindery.dev/requested-at", "faulty");
        let fault = fault.clone();
        proxy.set_rule(move |request| inject(request, fault.clone()));
        proxy.forget();
    }
    let began = Instant::now();
    w.controller().restart();

    for (site, _, _, reason) in &cases {
        site.binding.wait_field("/status/lastHandledReconcileAt", "faulty");
        site.binding.wait_reason("Ready", reason);
    }
    for (site, proxy, ..) in &cases {
        assert!(proxy.writes().is_empty(), "{}: {:#?}", site.ns, proxy.writes());
        assert!(site.widget(&w.consumer, "doomed").exists(), "{}", site.ns);
        assert_eq!(["first", "second"].map(|name| fate(&site.secret(&w.consumer, name))), [Owned; 2]);
    }
    assert!(peak_memory_in_kib(&w) < MOST_KIB_OF_MEMORY);
    for (site, proxy, ..) in &cases {
        let requests = u64::try_from(proxy.requests().len()).unwrap();
        assert!(
            requests < MOST_REQUESTS_A_SECOND * (began.elapsed().as_secs() + 1),
            "{}: {requests}",
            site.ns
        );
        proxy.heal();
        site.binding.annotate("bindery.dev/requested-at", "healed");
    }
    for (site, ..) in &cases {
        site.binding.wait_synced(3);
        site.widget(&w.consumer, "doomed").wait_gone();
        eventually(
            "only one copy to be left",
            || w.east.names(&w.widget_kind, &site.ns),
            |names| *names == ["kept"],
        );
    }
}

#[test]
fn a_provider_that_fails_from_the_start_costs_no_copy_and_no_finalizer() {
    assert_faults_do_no_harm(|_, fault| fault);
}

#[test]
fn a_provider_that_fails_in_the_middle_of_a_list_costs_no_copy_and_no_finalizer() {
    assert_faults_do_no_harm(|request, fault| {
        let first_page =
            (request.lists("widgets") || request.lists("secrets")) && request.parameter("continue").is_none();
        if first_page {
            let kept: Vec<&str> =
                request.query.split('&').filter(|pair| !pair.starts_with("limit=")).collect();
            return Action::ForwardTo(format!("{}?limit=1&{}", request.path, kept.join("&")));
        }
        // Reads of single objects fail too, or they would rightly settle what the list left open.
        let in_trouble = ["/widgets", "/secrets"].iter().any(|part| request.path.contains(part));
        fault.when(in_trouble && !request.is_watch())
    });
}

#[test]
fn a_provider_that_goes_silent_is_noticed_without_a_change_and_found_again_by_itself() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"interval": "1h", "timeout": "2s"}));
    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    object.apply(json!({"spec": {"size": 1}}));
    binding.wait_synced(1);

    proxy.drop_traffic();
    binding.wait_reason("Connected", "Unreachable");
    object.patch(json!({"spec": {"size": 2}}));
    copy.patch_status(json!({"phase": "Running"}));
    let attempts = proxy.total_connections();
    eventually("another attempt", || proxy.total_connections(), |seen| *seen > attempts);

    proxy.heal();
    copy.wait_field("/spec/size", 2);
    object.wait_field("/status/phase", "Running");
    binding.wait_synced(1);
}

#[test]
fn watches_that_hang_or_break_are_reported_and_do_not_hold_up_an_unbind() {
    // A hanging watch meets its timeout in the first case, and the end of its window in the second.
    for (fault, window, timeout) in
        [(Action::Hang, "60s", "4s"), (Action::Hang, "2s", "30s"), (Action::Reset, "2s", "30s")]
    {
        let w = World::idle();
        w.start(&["--poll-window", window]);
        let proxy = w.proxy(&w.east);
        let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"interval": "1h", "timeout": timeout}));
        w.widget(&w.consumer, "a").apply(json!({"spec": {"size": 1}}));
        binding.wait_synced(1);

        proxy.set_rule(move |request| fault.clone().when(request.is_watch()));
        // This ends the poll that is under way.
        w.secret(&w.consumer, "east").annotate("example.com/touched", "once");
        binding.wait_message("Ready", "Unreachable", &["watch"]);

        binding.delete();
        binding.wait_gone();
        assert_eq!(fate(&w.widget(&w.east, "a")), Released);
    }
}
