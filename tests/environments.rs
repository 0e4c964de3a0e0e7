//! What real hosts, networks and API servers do that a plain test cluster does not.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::{
    harness::{Action, Cluster, Kubeconfig, Tunnel, World, assert_mentions, bindery, command, run, sized},
    kubeconfigs::{bind_kubeconfig, edited, openssl},
};

#[test]
fn the_controller_raises_its_limit_on_open_files_and_takes_the_last_of_a_repeated_flag() {
    let w = World::idle();
    let controller = w.controller_command(&["--listen", "127.0.0.1:1", "--listen", "127.0.0.1:0"]);
    let mut limited = command("sh");
    limited
        .args(["-c", r#"ulimit -Sn 256 && exec "$@""#, "sh"])
        .arg(controller.get_program())
        .args(controller.get_args());
    let controller = w.spawn(limited);
    controller.wait_ready();
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", controller.pid())).unwrap();
    let files: Vec<_> =
        limits.lines().find(|line| line.contains("open files")).unwrap().split_whitespace().collect();
    assert_eq!(files[3], files[4], "{limits}");
}

#[test]
fn the_command_line_chooses_its_proxy_as_kubectl_does() {
    let w = World::idle();
    let direct = w.consumer.kubeconfig();
    // This reaches loopback, and is not exempt as loopback is.
    let remote = direct.with_server(&direct.server.replace("127.0.0.1", "0.0.0.0"));
    for (kubeconfig, names_proxy, no_proxy, proxied) in [
        (&remote, false, "", true),
        (&remote, false, "example.com,0.0.0.0,", false),
        (&direct, false, "", false),
        (&direct, true, "*", true),
    ] {
        let tunnel = Tunnel::start();
        let cluster =
            json!({"tls-server-name": "kubernetes", "proxy-url": names_proxy.then(|| tunnel.url())});
        let mut status = bindery();
        status.args([
            "status",
            "--kubeconfig",
            &w.file("kubeconfig", edited(kubeconfig, cluster, json!({}))),
        ]);
        let output = run(status.env("HTTPS_PROXY", tunnel.url()).env("NO_PROXY", no_proxy), "");
        assert_eq!(!tunnel.heads().is_empty(), proxied, "{} with {no_proxy:?}", kubeconfig.server);
        assert!(proxied || output.code == 0, "{output:?}");
    }
}

#[test]
fn a_pinned_server_certificate_is_accepted_under_its_own_name_only() {
    let w = World::new();
    let end = "-----END CERTIFICATE-----\n";
    let leaf = |cluster: &Cluster| cluster.kubeconfig().ca.split_inclusive(end).next().unwrap().to_owned();
    let pinning = |ca: String, name: &str| {
        edited(&Kubeconfig { ca, ..w.east.kubeconfig() }, json!({"tls-server-name": name}), json!({}))
    };
    let refused = [
        bind_kubeconfig(&w, "misnamed", pinning(leaf(&w.east), "other.example.com")),
        bind_kubeconfig(&w, "another", pinning(leaf(&w.west), "kubernetes")),
    ];
    bind_kubeconfig(&w, "issued", pinning(leaf(&w.east), "kubernetes")).wait_true("Connected");
    for binding in refused {
        binding.wait_message("Connected", "Unreachable", &["certificate"]);
    }

    // As `openssl req -x509` makes one: it signs itself, and says that it is a CA.
    let (key, file) = (w.path("server.key"), w.path("server.crt"));
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=server -addext subjectAltName=IP:127.0.0.1";
    let certificate = openssl(request, &[("-keyout", &key)], "");
    w.file("server.crt", &certificate);
    let server = w.spawn({
        let mut server = command("openssl");
        server.args(["s_server", "-accept", "127.0.0.1:0", "-www", "-cert", &file, "-key", &key]);
        server
    });
    let address = crate::harness::retry("openssl to listen", || {
        server
            .log()
            .lines()
            .find_map(|line| line.strip_prefix("ACCEPT ").map(str::to_owned))
            .ok_or(server.log())
    });
    let cluster = json!({"server": format!("https://{address}"), "certificate-authority-data": BASE64_STANDARD.encode(certificate)});
    // Only a handshake that has succeeded gets as far as its web page.
    bind_kubeconfig(&w, "self-signed", edited(&w.east.kubeconfig(), cluster, json!({}))).wait_message(
        "Connected",
        "Unreachable",
        &["not what an API server sends"],
    );
}

#[test]
fn a_request_that_a_goaway_has_cut_off_is_sent_again() {
    let w = World::with_east(&Cluster::with_flags("--goaway-chance=0.02"));
    let controller = w.start(&[]);
    w.consumer.install(w.widget_crd());
    w.consumer
        .apply_all((0..400).map(|number| w.widget(&w.consumer, &format!("w{number}")).manifest(sized(1))));
    w.bind_widgets(json!({"resources": [{"name": w.widgets, "schema": "External"}]})).wait_synced(400);
    let requests = |labels| controller.metric("bindery_requests_total", labels);
    assert!(requests(&[("verb", "apply")]) >= 400.0);
    assert!(requests(&[("code", "error")]) < 1.0, "{}", controller.http("/metrics").text);
}

#[test]
fn a_declared_id_stands_in_for_a_kube_system_that_does_not_exist() {
    let w = World::new();
    let proxy = w.proxy(&w.east);
    proxy.set_rule(|request| {
        Action::ForwardTo("/api/v1/namespaces/no-such-namespace".into())
            .when(request.path.ends_with("/kube-system"))
    });
    let binding = bind_kubeconfig(&w, "kcp", proxy.kubeconfig().to_string());
    binding.wait("advice", |seen| seen["status"].to_string().contains("declare the cluster's ID"));
    w.secret(&w.consumer, "kcp").annotate("provider.kube-bind.io/cluster-id", "workspace-1");
    assert_eq!(binding.wait_true("Connected")["status"]["providers"][0]["clusterID"], "workspace-1");
}

#[test]
fn being_taken_for_anonymous_is_unauthorized_even_with_a_declared_id() {
    let w = World::new();
    // The proxy ends TLS, so the server never sees the client certificate.
    let (key, proxy) = (w.path("client.key"), w.proxy(&w.east));
    let certificate = openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=client", &[("-keyout", &key)], "");
    let user = json!({
        "token": null,
        "client-certificate-data": BASE64_STANDARD.encode(certificate),
        "client-key-data": BASE64_STANDARD.encode(std::fs::read(key).unwrap()),
    });
    let secret = w.connect("east", &edited(&proxy.kubeconfig(), json!({}), user));
    secret.annotate("provider.kube-bind.io/cluster-id", w.east.id.as_str());
    let message =
        w.bind("main", w.widget_spec(json!({}))).wait_message("Connected", "Unauthorized", &["anonymous"]);
    assert!(!message.contains("grant"), "{message}");
}

#[test]
fn export_tries_its_token_and_prints_no_bundle_if_a_proxy_refuses_it() {
    let w = World::idle();
    w.offer(&w.east);
    let (proxy, admin) = (w.proxy(&w.east), w.east.kubeconfig().token);
    proxy.set_rule(move |request| Action::text(401, "must authenticate").when(request.token != admin));
    let export = |more: &[&str]| {
        let mut export = bindery();
        export.args(["export", "db", "-n", &w.ns, "--resource", &w.widgets, "--kubeconfig"]);
        run(export.arg(w.file("kubeconfig", proxy.kubeconfig())).args(more), "")
    };
    let refused = export(&[]);
    assert_eq!(refused.stdout, "");
    assert_mentions(&refused.failed(), &["refuses the new token", "--server"]);
    assert_mentions(&export(&["--server", &w.east.kubeconfig().server]).ok(), &["kind: Binding"]);
    assert_mentions(&export(&["--server", "https://127.0.0.1:1"]).stderr, &["could not be tried"]);
}

#[test]
fn a_new_fleet_sync_is_in_progress_for_kstatus() {
    let w = World::idle();
    assert_eq!(w.fleet_sync("fleet", json!({"clusterAPI": {}})).field("/status/observedGeneration"), -1);
}
