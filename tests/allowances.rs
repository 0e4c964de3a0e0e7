//! A kubeconfig is untrusted: it gets only what the controller's flags allow.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    harness::{Kubeconfig, Site, Tunnel, World, eventually},
    kubeconfigs::{bind_kubeconfig, edited, wait_connected_to_east},
};

fn exec_user(command: &str, arguments: &[&str]) -> Value {
    let exec =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": arguments});
    json!({"token": null, "exec": exec})
}

fn skip_verification() -> Value {
    json!({"certificate-authority-data": null, "insecure-skip-tls-verify": true})
}

#[test]
fn unsafe_fields_are_refused_by_name_and_allow_insecure_tls_serves_only_a_kubeconfig_that_asks() {
    let w = World::privileged();
    let proxy = w.proxy(&w.east);
    let (clean, trace) = (proxy.kubeconfig(), w.path("ran"));
    let (token, ca) = (w.file("token", &clean.token), w.file("ca.crt", &clean.ca));
    let plugin = json!({"name": "gcp", "config": {"cmd-path": "touch", "cmd-args": trace}});
    let cases = [
        ("exec", json!({}), exec_user("touch", &[&trace])),
        ("auth-provider", json!({}), json!({"token": null, "auth-provider": plugin})),
        ("tokenFile", json!({}), json!({"token": null, "tokenFile": token})),
        ("client-certificate", json!({}), json!({"client-certificate": ca})),
        ("client-key", json!({}), json!({"client-key": ca})),
        ("certificate-authority", json!({"certificate-authority": ca}), json!({})),
        ("insecure-skip-tls-verify", skip_verification(), json!({})),
        ("https", json!({"server": clean.server.replace("https", "http")}), json!({})),
    ];
    // Numbered, since a message also names the Secret.
    let bindings: Vec<_> = (0..)
        .zip(cases)
        .map(|(number, (field, cluster, user))| {
            (field, bind_kubeconfig(&w, &format!("case-{number}"), edited(&clean, cluster, user)))
        })
        .collect();

    for (field, binding) in &bindings {
        binding.wait_message("Connected", "UnsafeKubeconfig", &[field]);
    }
    assert_eq!(proxy.total_connections(), 0);
    assert!(!Path::new(&trace).exists());

    w.controller().kill();
    w.start(&["--allow-insecure-tls"]);
    let asks = bind_kubeconfig(&w, "asks", edited(&w.east.kubeconfig(), skip_verification(), json!({})));
    let proxy = w.proxy(&w.east);
    let wrong_ca = Kubeconfig { ca: w.west.kubeconfig().ca, ..proxy.kubeconfig() };
    let verifies = bind_kubeconfig(&w, "verifies", wrong_ca.to_string());

    wait_connected_to_east(&w, &asks);
    verifies.wait_message("Connected", "Unreachable", &["certificate"]);
    assert!(proxy.requests().is_empty(), "{:#?}", proxy.requests());
    assert!(!Path::new(&trace).exists());
}

#[test]
fn allowed_servers_limits_servers_and_proxies() {
    let w = World::idle();
    let (east, unlisted_server) = (w.east.kubeconfig(), w.proxy(&w.east));
    let (listed_tunnel, unlisted_tunnel) = (Tunnel::start(), Tunnel::start());
    let addresses = [east.server.replace("https://", ""), listed_tunnel.url().replace("http://", "")];
    w.start(&["--allowed-servers", &addresses.join(",")]);
    let bind = |name: &str, server: &str, tunnel: Option<&Tunnel>| {
        let cluster = json!({"server": server, "proxy-url": tunnel.map(Tunnel::url)});
        bind_kubeconfig(&w, name, edited(&east, cluster, json!({})))
    };
    let allowed = [bind("direct", &east.server, None), bind("tunnelled", &east.server, Some(&listed_tunnel))];
    let refused = [
        bind("other-port", &unlisted_server.url(), None),
        bind("other-port-tunnelled", &unlisted_server.url(), Some(&listed_tunnel)),
        bind("other-tunnel", &east.server, Some(&unlisted_tunnel)),
    ];

    for binding in &allowed {
        wait_connected_to_east(&w, binding);
    }
    for binding in &refused {
        binding.wait_message("Connected", "UnsafeKubeconfig", &["--allowed-servers"]);
    }
    assert_eq!((unlisted_server.total_connections(), unlisted_tunnel.heads().len()), (0, 0));
}

/// A kubeconfig for east whose token comes from `sh`, after it has run `prelude`.
fn by_shell(w: &World, prelude: &str) -> String {
    let east = w.east.kubeconfig();
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": east.token},
    });
    edited(&east, json!({}), exec_user("sh", &["-c", &format!("{prelude}; echo '{credential}'")]))
}

#[test]
fn allow_exec_runs_only_the_named_commands_for_the_controllers_namespace_and_within_a_deadline() {
    let w = World::idle();
    let mut command = w.controller_command(&["--namespace", &w.ns, "--allow-exec", "true,sh"]);
    // With one thread, a single command that blocked it would stop everything.
    command.env("TOKIO_WORKER_THREADS", "1");
    w.spawn(command).wait_ready();
    let trace = w.path("ran");
    let allowed = bind_kubeconfig(&w, "allowed", by_shell(&w, ":"));
    let unnamed = edited(&w.east.kubeconfig(), json!({}), exec_user("touch", &[&trace]));
    let unnamed = bind_kubeconfig(&w, "unnamed", unnamed);
    let tenant = Site::new(&w, "tenant");
    tenant.connect("east", &by_shell(&w, &format!("touch '{trace}'")));
    tenant.bind(json!({}));

    wait_connected_to_east(&w, &allowed);
    for binding in [&unnamed, &tenant.binding] {
        binding.wait_message("Connected", "UnsafeKubeconfig", &["--allow-exec"]);
    }
    assert!(!Path::new(&trace).exists());
    assert_a_command_that_hangs_is_killed_and_holds_up_nothing(&w);
}

fn assert_a_command_that_hangs_is_killed_and_holds_up_nothing(w: &World) {
    // The loop ends with the scratch directory, so no command outlives the test.
    let hang = |name: &str, timeout: &str| {
        let pids = w.file(name, "");
        w.connect(
            name,
            &by_shell(w, &format!("echo $$ >>'{pids}'; while [ -e '{pids}' ]; do sleep 1; done")),
        );
        let binding = w.bind(name, json!({"kubeconfigSecretRef": {"name": name}, "timeout": timeout}));
        let started = || fs::read_to_string(&pids).unwrap();
        eventually("the command to start", started, |text| text.contains('\n'));
        binding
    };
    let pids = |name: &str| fs::read_to_string(w.path(name)).unwrap();
    let runs = |pid: &str| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    hang("patient", "10m");

    hang("hasty", "1s").wait_message("Connected", "Unreachable", &["exec", "1s"]);
    let so_far = pids("hasty");
    eventually("the commands to be killed", || so_far.lines().any(runs), |running| !running);
    w.bind_widgets(json!({}));
    w.widget(&w.consumer, "a").apply(json!({"spec": {"size": 1}}));
    w.widget(&w.east, "a").wait_exists();
    eventually("the patient command to hang still", || pids("patient").lines().any(runs), |running| *running);
}
