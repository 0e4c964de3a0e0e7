//! A cluster whose etcd is restored from a snapshot, so that its resourceVersions go back.

use serde_json::json;

use crate::harness::{Cluster, World, create, sized};

/// Moves the cluster far beyond its snapshot. The controller sleeps through the restore, and so sees no outage.
fn restore(w: &World, cluster: &Cluster, seen: impl FnOnce()) {
    cluster.servers.script("snapshot", &[]).ok();
    cluster.apply_all((0..500).map(|n| w.config_map(cluster, &format!("filler-{n}")).manifest(json!({}))));
    seen();
    w.controller().signal(rustix::process::Signal::STOP);
    cluster.servers.script("restore", &[]).ok();
    w.controller().signal(rustix::process::Signal::CONT);
}

#[test]
fn changes_on_a_restored_provider_are_noticed_without_a_sweep_being_due() {
    let (w, provider) = (World::new(), Cluster::private());
    provider.namespace(&w.ns);
    w.offer(&provider);
    let binding = w.bind_widgets_via(&provider.kubeconfig(), json!({"interval": "1h"}));
    let (object, copy) = (create(&w, "db"), w.widget(&provider, "db"));
    binding.wait_synced(1);

    restore(&w, &provider, || {
        copy.patch_status(json!({"phase": "Lost"}));
        object.wait_field("/status/phase", "Lost");
    });
    copy.patch_status(json!({"phase": "Restored"}));
    object.wait_field("/status/phase", "Restored");
    copy.delete();
    copy.wait_exists();
}

#[test]
fn changes_in_a_restored_consumer_are_noticed_too() {
    let w = World::with_private_consumer();
    w.consumer.install_bindery_crds();
    w.start(&[]);
    let binding = w.bind_widgets(json!({"interval": "1h"}));
    let (object, copy) = (create(&w, "db"), w.widget(&w.east, "db"));
    binding.wait_synced(1);

    restore(&w, &w.consumer, || {
        object.patch(sized(2));
        copy.wait_field("/spec/size", 2);
        w.secret(&w.consumer, "east").label("touched", "yes");
        binding.sweep();
    });
    object.patch(sized(3));
    copy.wait_field("/spec/size", 3);
    binding.patch(json!({"spec": {"suspend": true}}));
    binding.wait_reason("Ready", "Suspended");
}
