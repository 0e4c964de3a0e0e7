//! `Orphan` keeps a copy, and is the way out of every stuck deletion.

use serde_json::{Value, json};

use crate::{
    harness::{
        DELETION_POLICY,
        Fate::{Gone, Owned, Released},
        Object, PROBLEM, Proxy, Site, World, create, fate, sized, wait_fate,
    },
    providers::{PLACED_ON, REPLACES, assert_copies, enrol, offer_both, selecting},
};

#[test]
fn orphan_in_the_spec_on_a_source_or_on_a_copy_keeps_that_copy() {
    let w = World::new();
    let by_spec = Site::new(&w, "spec").furnish(json!({"deletionPolicy": "Orphan"}));
    let site = Site::new(&w, "annotated").furnish(json!({"deletionPolicy": "Delete"}));
    let (on_source, on_copy) = (site.widget(&w.consumer, "on-source"), site.widget(&w.consumer, "on-copy"));
    let orphan = json!({"metadata": {"annotations": {DELETION_POLICY: "Orphan"}}});
    let (licence, ca) = (site.secret(&w.consumer, "licence"), site.secret(&w.east, "ca"));
    on_source.apply(json!({"spec": {"size": 1}}));
    on_copy.apply(json!({"spec": {"size": 1}}));
    licence.apply(orphan.clone());
    ca.apply(orphan.clone());
    let (manifests, precious) =
        (site.config_map(&w.consumer, "manifests"), site.config_map(&w.east, "precious"));
    manifests.patch(json!({"data": {"precious.json": precious.manifest(orphan).to_string()}}));
    by_spec.binding.wait_synced(4);
    site.binding.wait_synced(9);

    on_source.annotate(DELETION_POLICY, "Orphan");
    site.widget(&w.east, "on-copy").annotate(DELETION_POLICY, "Orphan");
    manifests.patch(json!({"data": {"precious.json": null}}));
    let dbs = [&by_spec, &site].map(|site| site.widget(&w.consumer, "db"));
    for source in dbs.iter().chain([&on_source, &on_copy, &licence, &ca]) {
        source.delete();
        source.wait_gone();
    }

    // The released copy still needs what was exported. Nothing in the consumer needs what was imported.
    by_spec.wait_fates([Released, Released, Gone, Owned]);
    site.wait_fates([Gone, Gone, Gone, Owned]);
    for copy in [
        site.widget(&w.east, "on-source"),
        site.widget(&w.east, "on-copy"),
        site.secret(&w.east, "licence"),
        site.secret(&w.consumer, "ca"),
        precious,
    ] {
        wait_fate(&copy, Released);
    }
}

#[test]
fn a_provider_that_is_gone_for_good_blocks_deletions_until_orphan_lets_go() {
    let w = World::new();
    let (site, proxy) = (Site::new(&w, "lost"), w.proxy(&w.east));
    site.connect("east", &proxy.kubeconfig());
    let site = site.furnish(json!({}));
    let [annotated, waiting] = ["annotated", "waiting"].map(|name| site.widget(&w.consumer, name));
    for object in [&annotated, &waiting] {
        object.apply(json!({"spec": {"size": 1}}));
    }
    site.binding.wait_synced(6);
    proxy.refuse();
    site.binding.wait_reason("Connected", "Unreachable");

    annotated.delete();
    annotated.wait("to be told the reason and the way out", |seen| {
        let problem = seen["metadata"]["annotations"]["bindery.dev/problem"].as_str().unwrap_or_default();
        problem.starts_with("Unreachable") && problem.contains("Orphan")
    });
    annotated.annotate(DELETION_POLICY, "Orphan");
    annotated.wait_gone();

    site.binding.delete();
    site.binding.wait_message("Ready", "Unreachable", &["Orphan"]);
    waiting.delete();
    waiting.wait("to say why it stays", |seen| seen.pointer(PROBLEM).is_some());
    site.binding.sweep();
    assert!(waiting.exists());
    site.binding.patch(json!({"spec": {"deletionPolicy": "Orphan"}}));
    site.binding.wait_gone();
    waiting.wait_gone();
    assert_eq!(site.widget(&w.consumer, "db").field("/metadata/finalizers"), Value::Null);
    assert!(!site.fates().contains(&Gone), "{:?}", site.fates());
    site.secret(&w.consumer, "east").wait_field("/metadata/finalizers", Value::Null);
}

/// Under `Delete`, lets the Widget `db` go while `proxy` refuses. Returns the Binding and the copy on east.
fn orphan_during_an_outage(w: &World, proxy: &Proxy) -> (Object, Object) {
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"deletionPolicy": "Delete"}));
    let object = create(w, "db");
    binding.wait_synced(1);
    proxy.refuse();
    binding.wait_reason("Connected", "Unreachable");

    object.annotate(DELETION_POLICY, "Orphan");
    object.delete();
    object.wait_gone();
    (binding, w.widget(&w.east, "db"))
}

#[test]
fn a_copy_that_was_orphaned_during_an_outage_is_not_deleted_as_a_stray_afterwards() {
    const NOTE: &str = "/status/providers/0/unreachedOrphans";
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let (binding, copy) = orphan_during_an_outage(&w, &proxy);
    assert_eq!(binding.field(NOTE), true, "it is stored before the object is let go");
    w.controller().kill();
    proxy.heal();
    w.controller().restart();
    binding.wait_message("Strays", "Strays", &["db"]);
    binding.sweep();
    assert_eq!(fate(&copy), Owned);

    copy.delete();
    binding.wait_no_condition("Strays");
    binding.sweep();
    binding.wait_field(NOTE, Value::Null);
}

#[test]
fn a_copy_that_was_orphaned_on_a_lost_provider_survives_a_move_to_another_and_back() {
    let w = World::new();
    w.offer(&w.west);
    let proxy = w.proxy(&w.east);
    let (binding, copy) = orphan_during_an_outage(&w, &proxy);

    for (provider, former) in [(&w.west, &w.east), (&w.east, &w.west)] {
        w.connect("east", &provider.kubeconfig()).annotate(REPLACES, former.id.as_str());
        binding.wait_field("/status/providers/0/clusterID", provider.id.as_str());
        binding.sweep();
    }
    assert_eq!(fate(&copy), Owned);
    binding.wait_message("Strays", "Strays", &["db"]);
}

#[test]
fn orphan_on_an_object_lets_it_go_while_a_dead_provider_blocks_the_unbind() {
    const FINALIZERS: &str = "/metadata/finalizers";
    let w = World::new();
    let proxy = w.proxy(&w.east);
    let binding = w.bind_widgets_via(&proxy.kubeconfig(), json!({"deletionPolicy": "Delete"}));
    let names = ["early", "late", "held"];
    let [early, late, held] = names.map(|name| create(&w, name));
    binding.wait_synced(3);
    proxy.refuse();
    binding.wait_reason("Connected", "Unreachable");

    early.annotate(DELETION_POLICY, "Orphan");
    binding.delete();
    // This also shows that unbinding has begun.
    early.wait_field(FINALIZERS, Value::Null);
    late.annotate(DELETION_POLICY, "Orphan");
    late.wait_field(FINALIZERS, Value::Null);
    assert_eq!(held.field(FINALIZERS), json!(["bindery.dev/sync"]));
    assert!(binding.exists());

    w.connect("east", &w.east.kubeconfig());
    binding.wait_gone();
    assert_eq!(names.map(|name| fate(&w.widget(&w.east, name))), [Released, Released, Gone]);
}

#[test]
fn a_selected_secret_that_leads_elsewhere_moves_no_object_and_costs_no_orphan_when_it_leads_back() {
    const ORPHANED_ON: &str = "/status/orphanedOn";
    let w = World::new();
    offer_both(&w);
    enrol(&w.connect("provider", &w.east.kubeconfig()));
    let binding = w.bind("main", selecting(&w, json!({"deletionPolicy": "Delete"})));
    let [placed, orphan] = ["placed", "let-go"].map(|name| create(&w, name));
    binding.wait_synced(2);

    w.connect("provider", &w.west.kubeconfig());
    binding.wait_field("/status/providers/0/clusterID", w.west.id.as_str());
    placed.patch(sized(2));
    binding.wait_problem("placed", "UnknownProvider");
    binding.sweep();
    assert_copies(&w, &["let-go", "placed"], &[]);
    assert_eq!(placed.field(PLACED_ON), w.east.id);

    // East has no entry in `status.providers` that could hold a note of this.
    orphan.annotate(DELETION_POLICY, "Orphan");
    orphan.delete();
    orphan.wait_gone();
    binding.wait_field(ORPHANED_ON, json!([w.east.id]));

    w.controller().kill();
    w.connect("provider", &w.east.kubeconfig());
    w.controller().restart();
    w.widget(&w.east, "placed").wait_field("/spec/size", 2);
    binding.wait_message("Strays", "Strays", &["let-go"]);
    binding.sweep();
    assert_eq!(fate(&w.widget(&w.east, "let-go")), Owned);
    binding.wait_field(ORPHANED_ON, Value::Null);
}
