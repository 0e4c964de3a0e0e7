//! A change costs what it touches, however much else the Binding has.

use serde_json::{Value, json};

use crate::{
    claims::{claiming, export, import, password, reference, share, shared},
    harness::{
        Action, CRD, Crd, NAMESPACE, Object, Proxy, World, create, eventually, merged, sized, wait_idle,
    },
    manifests::{config_map, publish, spec},
};

const MOST_REQUESTS: usize = 40;

/// A controller with a consumer of its own, so that every request is this test's, and no poll ends meanwhile.
fn behind_proxies(w: &World) -> [Proxy; 2] {
    w.consumer.install_bindery_crds();
    let proxies = [w.start_behind_proxy(&["--poll-window", "1h", "--namespace", &w.ns]), w.proxy(&w.east)];
    w.connect("east", &proxies[1].kubeconfig());
    proxies
}

/// The requests from a change until it has had its effect, and all is quiet again.
fn cost(proxies: &[Proxy; 2], change: impl FnOnce()) -> Vec<String> {
    wait_idle(&proxies.each_ref());
    proxies.iter().for_each(Proxy::forget);
    change();
    wait_idle(&proxies.each_ref());
    let requests = proxies.iter().flat_map(Proxy::requests);
    requests.map(|request| format!("{} {}?{}", request.method, request.path, request.query)).collect()
}

fn cover(w: &World, names: impl Iterator<Item = String>) {
    let labels = json!({"metadata": {"labels": {"covered": w.id}}});
    w.consumer.apply_all(names.map(|name| w.consumer.object(NAMESPACE, "", &name).manifest(labels.clone())));
}

fn bind_types(w: &World, count: usize, changes: Value) -> Object {
    let resources =
        (0..count).map(|n| json!({"name": w.east.install(Crd::new(&w.group, &format!("Kind{n}"))).name}));
    let selector = json!({"matchLabels": {"covered": w.id}});
    let changes = merged(
        json!({"resources": resources.collect::<Vec<_>>(), "namespaceSelector": selector, "interval": "1h"}),
        changes,
    );
    w.bind("main", w.widget_spec(changes))
}

#[test]
fn a_new_namespace_costs_the_same_few_requests_beside_any_number_of_others() {
    let w = World::with_private_consumer();
    let proxies = behind_proxies(&w);
    w.offer(&w.east);
    let claims = [
        export(json!({"selector": shared()})),
        import(json!({"references": [reference(&w, ".metadata.name")]})),
    ];
    let binding = w.bind(
        "main",
        w.widget_spec(merged(
            claiming(&claims),
            json!({"namespaceSelector": {"matchLabels": {"covered": w.id}}}),
        )),
    );
    let mut synced = 0;
    for others in [10, 100] {
        cover(&w, (0..others).map(|n| format!("{}-{n}", w.id)));
        binding.sweep();
        binding.wait_synced(synced);
        let name = w.consumer.namespace(&format!("{}-beside-{others}", w.id)).name;
        w.consumer.object(&w.widget_kind, &name, "db").apply(sized(1));
        synced += 1;
        let requests = cost(&proxies, || {
            cover(&w, [name.clone()].into_iter());
            binding.wait_synced(synced);
        });
        assert!(requests.len() <= MOST_REQUESTS, "{requests:#?}");

        // Its changes are watched on both sides.
        w.east.object("v1/Secret", &name, "db").apply_data(password("down"));
        w.consumer.object("v1/Secret", &name, "db").wait_data(password("down"));
        synced += 1;
    }
}

#[test]
fn a_changed_crd_costs_a_few_requests_beside_many_others() {
    let w = World::with_private_consumer();
    let proxies = behind_proxies(&w);
    cover(&w, [format!("{}-covered", w.id)].into_iter());
    bind_types(&w, 30, json!({})).wait_ready();
    let (kind, namespace) = (format!("{}/v1/Kind7", w.group), format!("{}-covered", w.id));
    let [object, copy] = [&w.consumer, &w.east].map(|cluster| cluster.object(&kind, &namespace, "db"));
    object.apply(sized(1));
    copy.wait_exists();

    let requests = cost(&proxies, || {
        let crd = w.east.install(Crd::new(&w.group, "Kind7").with_field("added", json!({"type": "string"})));
        let installed = w.consumer.object(CRD, "", &crd.name);
        eventually("the new field", || installed.read().to_string(), |crd| crd.contains("\"added\""));
        copy.patch_status(json!({"phase": "Running"}));
        object.wait_field("/status/phase", "Running");
    });
    assert!(requests.len() <= MOST_REQUESTS, "{requests:#?}");
}

#[test]
fn forty_types_in_hundreds_of_namespaces_fit_in_a_status_and_survive_a_restart() {
    let w = World::with_private_consumer();
    behind_proxies(&w);
    let name = |number| format!("{}-{number:058}", w.id);
    cover(&w, (0..650).map(name));
    let binding = bind_types(&w, 40, json!({}));
    binding.wait_ready();
    w.controller().restart();

    let kind = format!("{}/v1/Kind39", w.group);
    w.consumer.object(&kind, &name(649), "db").apply(sized(1));
    w.east.object(&kind, &name(649), "db").wait_exists();
    assert!(binding.wait_synced(1)["status"].to_string().len() < 100_000);
}

#[test]
fn a_binding_whose_status_is_refused_stops_saying_ready() {
    let w = World::idle();
    let home = w.start_behind_proxy(&[]);
    let binding = w.bind_widgets(json!({}));
    binding.wait_ready();
    home.set_rule(|request| Action::status(413).when(request.body.contains(r#""total":1"#)));
    create(&w, "db");
    binding.wait_message("Ready", "Rejected", &["status cannot be stored"]);
    home.heal();
    binding.wait_synced(1);
}

#[test]
fn the_bodies_of_secrets_that_no_claim_picks_are_not_read() {
    let w = World::idle();
    let (home, provider) = (w.start_behind_proxy(&[]), w.proxy(&w.east));
    for cluster in [&w.consumer, &w.east] {
        w.secret(cluster, "unpicked").apply_data(password("large"));
    }
    let picked = w.secret(&w.consumer, "picked");
    picked.apply_data(password("up"));
    share(&picked);
    let claims = [
        export(json!({"selector": shared()})),
        import(json!({"references": [reference(&w, ".metadata.name")]})),
    ];
    w.bind_widgets_via(&provider.kubeconfig(), claiming(&claims)).wait_synced(1);

    for request in home.requests().into_iter().chain(provider.requests()) {
        let lists_all = request.lists("secrets") && request.parameter("labelSelector").is_none();
        let whole = !request.header("accept").contains("PartialObjectMetadata");
        assert!(!(whole && (lists_all || request.path.ends_with("/unpicked"))), "{request:?}");
    }
}

#[test]
fn pruning_many_manifests_reads_their_source_a_few_times() {
    let w = World::idle();
    let home = w.start_behind_proxy(&[]);
    w.connect("east", &w.east.kubeconfig());
    let manifests: Vec<_> = (0..400).map(|n| config_map(&format!("m{n}"), "value")).collect();
    publish(&w, &manifests);
    let binding = w.bind("main", spec(json!({})));
    binding.wait_synced(400);

    home.forget();
    publish(&w, &manifests[..200]);
    eventually("the prune", || w.east.names("v1/ConfigMap", &w.ns).len(), |left| *left == 200);
    let reads = home.matching(|request| request.path.ends_with("/configmaps/manifests"));
    assert!(reads.len() <= 25, "{}", reads.len());
}

#[test]
fn a_manifest_whose_crd_goes_and_returns_is_not_forgotten_by_the_sweeps_in_between() {
    let w = World::new();
    let crd = w.offer(&w.east);
    let copy = w.widget(&w.east, "delivered");
    w.connect("east", &w.east.kubeconfig());
    publish(&w, &[copy.manifest(sized(1))]);
    let binding = w.bind("main", spec(json!({"interval": "1h"})));
    binding.wait_synced(1);

    crd.delete();
    binding.wait_reason("Ready", "ResourceNotFound");
    w.controller().wait_passes("sweep", 2);
    w.offer(&w.east);
    copy.wait_exists();
    binding.wait_synced(1);
}
