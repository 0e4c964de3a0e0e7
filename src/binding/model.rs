//! A seeded model test of the whole Binding controller: its supervisor, links, planner and executor.
//!
//! Only the API servers and the clock are simulated. Every request and every watch event takes its own time, so
//! anything can happen between a read and the write that rests on it. It covers one provider and bound objects.

mod server;
mod world;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bindery_api::markers::{DELETION_POLICY, PROBLEM};
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use self::world::{NAMES, Network, World, binding, is_ours, widget};
use super::{Context, run};
use crate::{
    cluster::{Triggers, kubeconfig::Allowances},
    link::Live,
};

/// `MODEL_SEEDS` runs more.
const SEEDS: u64 = 12;
const STORMS: usize = 3;
const STEPS: usize = 60;

/// A run in which one of these never happens proves too little.
const INTERESTING: [&str; 9] = [
    "a copy is deleted with its source",
    "a stray is deleted",
    "an unbind deletes a copy",
    "a copy is released",
    "a released copy is taken back",
    "drift is repaired",
    "a conflict is reported",
    "a write is out of date",
    "a write lands and its reply is lost",
];

#[test]
fn nothing_foreign_is_touched_nothing_is_deleted_without_cause_and_it_all_comes_to_rest() {
    let simulate = |seed| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(simulate(seed))
    };
    let seeds = std::env::var("MODEL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let seen: BTreeSet<_> = (0..seeds).flat_map(simulate).collect();
    let missing: Vec<_> = INTERESTING.into_iter().filter(|case| !seen.contains(case)).collect();
    assert!(missing.is_empty(), "these never happened: {missing:?}");
}

fn start(network: &Network) -> AbortOnDropHandle<()> {
    let context = Arc::new(Context {
        home: network.session(false),
        namespace: "bindery-system".into(),
        consumer: "home".into(),
        own_id: "home".into(),
        allowances: Allowances::default(),
        default_account: None,
        artifact_hosts: Vec::new(),
        shard: String::new(),
        poll_window: Duration::from_mins(1),
        registry: Arc::default(),
        writer: Arc::new(Live),
        dialer: Some(Arc::new(network.clone())),
    });
    AbortOnDropHandle::new(tokio::spawn(async move {
        run(&context, &Triggers::new(context.home.clone())).await;
    }))
}

fn resources() -> Value {
    json!([{"name": "widgets.example.com", "schema": "External"}])
}

fn bind(world: &mut World) {
    if !world.consumer.objects.contains_key(&binding()) {
        let spec = json!({"kubeconfigSecretRef": {"name": "east"}, "deletionPolicy": "Protect", "resources": resources()});
        world
            .consumer
            .put(&binding(), json!({"apiVersion": "bindery.dev/v1alpha1", "kind": "Binding", "spec": spec}));
    }
}

/// Returns the interesting cases that occurred.
async fn simulate(seed: u64) -> BTreeSet<&'static str> {
    // Back-off takes its jitter from this thread's generator.
    fastrand::seed(seed);
    let network = Network::default();
    let with = |change: &dyn Fn(&mut World)| {
        let mut world = network.0.lock();
        change(&mut world);
        world.witness();
        assert!(world.violations.is_empty(), "seed {seed}: {:#?}", world.violations);
    };
    with(&|world| {
        let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}});
        let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
        let crd =
            json!({"spec": spec, "status": {"conditions": [{"type": "Established", "status": "True"}]}});
        for server in [&mut world.consumer, &mut world.provider] {
            server.put(
                &("customresourcedefinitions".into(), String::new(), "widgets.example.com".into()),
                crd.clone(),
            );
            server.put(&("namespaces".into(), String::new(), "team".into()), json!({}));
        }
        world.rng.seed(seed);
    });
    let mut controller = start(&network);
    for _ in 0..STORMS {
        with(&bind);
        for _ in 0..STEPS {
            with(&disturb);
            if fastrand::u8(..25) == 0 {
                drop(std::mem::replace(&mut controller, start(&network)));
            }
            sleep(Duration::from_millis([0, 10, 300, 4000][fastrand::usize(..4)])).await;
        }
        with(&|world| {
            (world.stormy, world.provider_is_down) = (false, false);
            world.consumer.edit(&binding(), &json!({"spec": {"suspend": false, "resources": resources()}}));
        });
        // Longer than any back-off, and shorter than the interval: no change may be owed to a periodic sweep.
        for _ in 0..2 {
            sleep(Duration::from_secs(200)).await;
            with(&bind);
        }
        sleep(Duration::from_secs(30)).await;
        with(&|world| check(world, seed));
    }
    let writes = || {
        let world = network.0.lock();
        world.provider.log.len() + world.consumer.log.iter().filter(|(id, ..)| id.0 == "widgets").count()
    };
    // Only a sweep deletes strays.
    sleep(Duration::from_mins(10)).await;
    let converged = writes();
    drop(std::mem::replace(&mut controller, start(&network)));
    sleep(Duration::from_secs(30)).await;
    assert_eq!(writes(), converged, "seed {seed}: a restart wrote something after convergence");
    with(&|world| check(world, seed));
    std::mem::take(&mut network.0.lock().seen)
}

/// One deed of a user, an operator, a stranger or the network.
fn disturb(world: &mut World) {
    world.stormy = true;
    let (id, size) = (widget(NAMES[world.rng.usize(..NAMES.len())]), world.rng.u8(..));
    let World { consumer, provider, rng, .. } = world;
    let spec = |change: Value| json!({"spec": change});
    let foreign = provider.objects.get(&id).map(|copy| copy["spec"]["foreign"] == true);
    match rng.u8(..40) {
        0..12 if !consumer.objects.contains_key(&id) => _ = consumer.put(&id, spec(json!({"size": size}))),
        0..8 => consumer.edit(&id, &spec(json!({"size": size}))),
        8..14 => consumer.delete(&id),
        14 => consumer.edit(
            &id,
            &json!({"metadata": {"annotations": {DELETION_POLICY: rng.bool().then_some("Orphan")}}}),
        ),
        15..18 => {
            consumer.edit(&id, &json!({"metadata": {"finalizers": null}}));
            consumer.delete(&id);
        }
        18..22 => provider.edit(&id, &json!({"status": {"seen": size}})),
        22..24 if foreign == Some(false) => {
            provider.edit(&id, &json!({"spec": {"size": -1}, "metadata": {"managedFields": null}}));
        }
        22..26 if foreign.is_none() => _ = provider.put(&id, spec(json!({"foreign": true}))),
        22..26 => provider.delete(&id),
        26..31 => consumer.edit(
            &binding(),
            &spec(json!({"deletionPolicy": (["Protect", "Delete", "Delete", "Orphan"][rng.usize(..4)])})),
        ),
        31..34 => consumer.edit(&binding(), &spec(json!({"resources": rng.bool().then(resources)}))),
        34 => consumer.edit(&binding(), &spec(json!({"suspend": rng.u8(..3) == 0}))),
        35 => consumer.delete(&binding()),
        36 => world.provider_is_down = rng.u8(..3) == 0,
        _ => bind(world),
    }
}

/// Every source has its copy and that copy's status, or says what stands in the way.
fn check(world: &mut World, seed: u64) {
    for id in NAMES.map(widget) {
        let (Some(source), copy) = (world.consumer.objects.get(&id), world.provider.objects.get(&id)) else {
            continue;
        };
        let state = format!("seed {seed}: {source}\n{copy:?}\n{:#}", world.consumer.objects[&binding()]);
        assert!(source["metadata"]["deletionTimestamp"].is_null(), "{state}");
        let (copy, problem) = (copy.expect(&state), &source["metadata"]["annotations"][PROBLEM]);
        if copy["spec"]["foreign"] == true {
            assert!(problem.as_str().is_some_and(|problem| problem.starts_with("Conflict")), "{state}");
            world.seen.insert("a conflict is reported");
        } else {
            assert!(is_ours(copy) && problem.is_null(), "{state}");
            assert_eq!((&copy["spec"], &copy["status"]), (&source["spec"], &source["status"]), "{state}");
        }
    }
}
