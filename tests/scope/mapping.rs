//! Where copies go, and who wins when two go to one place.

use std::thread;

use bindery_api::markers::short_hash;
use serde_json::{Value, json};

use super::{covered, namespace_selector};
use crate::harness::{Crd, Object, PROBLEM, SECRET, World, eventually, merged, sized};

#[test]
fn namespaces_and_cluster_scoped_names_are_mapped_and_overlong_ones_stay_apart() {
    let w = World::privileged();
    let gadgets = w.east.install(Crd::new(&w.group, "Gadget").cluster_scoped()).name;
    let gadget_kind = format!("{}/v1/Gadget", w.group);
    // These differ only in what is cut off.
    let long = |length: usize| ["a", "b"].map(|end| "x".repeat(length) + end);
    let namespaces = long(55).map(|suffix| covered(&w, &suffix).name);
    let short = covered(&w, "short").name;
    let binding = w.bind_widgets(json!({
        "resources": [{"name": w.widgets}, {"name": gadgets}],
        "namespaceSelector": namespace_selector(&w),
        "mapping": {"namespace": "{namespace}-{consumer}", "clusterScopedName": "{consumer}-{name}"},
    }));
    let overlong: Vec<Object> =
        (namespaces.iter().map(|namespace| w.consumer.object(&w.widget_kind, namespace, "a")))
            .chain(long(250).iter().map(|name| w.consumer.object(&gadget_kind, "", name)))
            .collect();
    let consumer = short_hash(&w.consumer.id, 8);
    let pairs = [
        (
            w.consumer.object(&w.widget_kind, &short, "a"),
            w.east.object(&w.widget_kind, &format!("{short}-{consumer}"), "a"),
        ),
        (w.consumer.object(&gadget_kind, "", "a"), w.east.object(&gadget_kind, "", &format!("{consumer}-a"))),
    ];

    for (object, copy) in &pairs {
        object.apply(sized(1));
        copy.patch_status(json!({"phase": "Running"}));
        object.wait_field("/status/phase", "Running");
    }
    for object in &overlong {
        object.apply(sized(1));
    }
    binding.wait_synced(6);
    let counts = || [&w.widget_kind, &gadget_kind].map(|kind| w.east.list(kind, "").len());
    assert_eq!(counts(), [3, 3]);

    for object in overlong.iter().chain(pairs.iter().map(|(object, _)| object)) {
        object.delete();
        object.wait_gone();
    }
    assert_eq!(counts(), [0, 0]);
}

/// Waits until one of two objects, of sizes 1 and 2, has the copy and the other is told so.
/// Returns the index of the winner.
#[track_caller]
fn wait_winner(objects: &[Object; 2], copy: &Object) -> usize {
    let winner = usize::from(copy.wait_exists()["spec"]["size"] == 2);
    objects[1 - winner].wait("a conflict", |object| {
        object
            .pointer(PROBLEM)
            .and_then(Value::as_str)
            .is_some_and(|problem| problem.starts_with("Conflict: "))
    });
    winner
}

#[test]
fn of_two_namespaces_that_map_to_one_the_loser_neither_writes_nor_deletes() {
    let w = World::privileged();
    let objects = ["a", "b"].map(|suffix| w.consumer.object(&w.widget_kind, &covered(&w, suffix).name, "db"));
    let binding = w.bind_widgets(json!({
        "namespaceSelector": namespace_selector(&w),
        "mapping": {"namespace": w.ns},
        "conflictPolicy": "Adopt",
        "deletionPolicy": "Delete",
    }));
    let copy = w.widget(&w.east, "db");
    objects[0].apply(sized(1));
    objects[1].apply(sized(2));
    let index = wait_winner(&objects, &copy);
    let (winner, loser) = (&objects[index], &objects[1 - index]);
    assert_eq!(binding.wait_problem("db", "Conflict")["namespace"], loser.namespace);
    let before = copy.patch_status(json!({"phase": "Running"}));
    winner.wait_field("/status/phase", "Running");
    binding.sweep();
    assert_eq!(loser.field("/status"), Value::Null);

    loser.delete();
    loser.wait_gone();
    binding.sweep();
    binding.wait_synced(1);
    assert_eq!(copy.read(), before);

    loser.apply(sized(3));
    binding.wait_problem("db", "Conflict");
    winner.delete();
    assert_ne!(copy.wait_field("/spec/size", 3)["metadata"]["uid"], before["metadata"]["uid"]);
}

/// Two consumers with Bindings of one namespace and name, which share west.
struct Neighbours {
    worlds: [World; 2],
    bindings: [Object; 2],
    kind: String,
    ns: String,
}

impl Neighbours {
    fn new(changes: Value) -> Self {
        let worlds = [World::new(), World::managed()];
        worlds[1].start(&[]);
        // With both IDs in its name, the CRD is removed from both consumers at the end.
        let (group, ns) = (format!("{}.{}", worlds[1].id, worlds[0].group), worlds[0].ns.clone());
        let crd = worlds[0].west.install(Crd::new(&group, "Widget"));
        let spec = merged(
            json!({"kubeconfigSecretRef": {"name": "west"}, "resources": [{"name": crd.name}]}),
            changes,
        );
        let bindings = worlds.each_ref().map(|w| {
            w.consumer.namespace(&ns);
            let kubeconfig = w.west.kubeconfig().to_string();
            w.consumer.object(SECRET, &ns, "west").apply_data(json!({"kubeconfig": kubeconfig}));
            let binding = w.bind_in(&ns, "main", spec.clone());
            binding.wait_ready();
            w.consumer.wait_served(&crd.name);
            binding
        });
        Self { worlds, bindings, kind: format!("{group}/v1/Widget"), ns }
    }

    /// Creates a Widget in each consumer at one moment, of sizes 1 and 2.
    fn create(&self, name: &str) -> [Object; 2] {
        let objects = self.worlds.each_ref().map(|w| w.consumer.object(&self.kind, &self.ns, name));
        thread::scope(|scope| {
            for (object, size) in objects.iter().zip(1..) {
                scope.spawn(move || object.apply(sized(size)));
            }
        });
        objects
    }

    fn sweep(&self) {
        for binding in &self.bindings {
            binding.sweep();
        }
    }
}

#[test]
fn two_consumers_share_a_provider_through_the_consumer_placeholder() {
    let both = Neighbours::new(
        json!({"mapping": {"namespace": "{namespace}-{consumer}"}, "deletionPolicy": "Delete"}),
    );
    let objects = both.create("db");
    let copies = both
        .worlds
        .each_ref()
        .map(|w| w.west.object(&both.kind, &format!("{}-{}", both.ns, short_hash(&w.consumer.id, 8)), "db"));
    for ((object, copy), size) in objects.iter().zip(&copies).zip(1..) {
        copy.wait_field("/spec/size", size);
        copy.patch_status(json!({"phase": format!("Phase{size}")}));
        object.wait_field("/status/phase", format!("Phase{size}"));
    }

    let before = copies[1].read();
    objects[0].delete();
    copies[0].wait_gone();
    both.sweep();
    both.bindings[1].wait_synced(1);
    assert_eq!(copies[1].read(), before);
}

#[test]
fn of_two_consumers_that_create_one_object_at_one_moment_the_loser_neither_writes_nor_deletes() {
    let both = Neighbours::new(json!({"conflictPolicy": "Adopt", "deletionPolicy": "Delete"}));
    let west = &both.worlds[0].west;
    let mut losers = Vec::new();
    for name in ["a", "b", "c", "d"] {
        let (objects, copy) = (both.create(name), west.object(&both.kind, &both.ns, name));
        let winner = wait_winner(&objects, &copy);
        let problem = both.bindings[1 - winner].wait_problem(name, "Conflict");
        assert!(problem["message"].as_str().unwrap().contains(&both.worlds[winner].consumer.id), "{problem}");
        assert_eq!(copy.field("/metadata/generation"), 1);
        losers.push(objects[1 - winner].clone());
    }
    let before = west.list(&both.kind, &both.ns);

    for loser in &losers {
        loser.patch(sized(9));
    }
    both.sweep();
    for loser in &losers {
        loser.delete();
    }
    eventually("the losers to go", || losers.iter().any(Object::exists), |left| !left);
    both.sweep();
    assert_eq!(west.list(&both.kind, &both.ns), before);
}
