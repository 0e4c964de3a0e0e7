//! Killed after any one of its writes, the controller converges, leaks nothing, and then stays still.
//!
//! Each count of writes has a site. A site is in the controller's shard only for its own crash, and all of
//! them recover together, so that a crash costs one start and the unbinds share one grace period.

use serde_json::{Value, json};

use crate::harness::{
    CONFIG_MAP, Cluster, Proxy, SECRET, Site, Tripwire, Verb, World, condition, eventually, retry, settle,
};

/// More than any step is expected to take. If one does take more, another round follows.
const WRITES_IN_A_ROUND: usize = 16;

#[derive(Clone, Copy, Debug)]
enum Step {
    Create,
    Edit,
    Delete,
    Unbind,
}

impl Step {
    fn take(self, w: &World, site: &Site<'_>) {
        match self {
            Self::Create => {
                site.stock();
                site.secret(&w.consumer, "rotated").apply_data(json!({"key": "new"}));
                site.create_db();
                site.widget(&w.consumer, "cache")
                    .apply(json!({"spec": {"size": 1, "secretName": "password"}}));
                site.bind(site.with_every_flow(json!({})));
            }
            Self::Edit => {
                site.widget(&w.consumer, "cache")
                    .patch(json!({"spec": {"size": 2, "secretName": "rotated"}}));
            }
            Self::Delete => site.widget(&w.consumer, "cache").delete(),
            Self::Unbind => site.binding.delete(),
        }
    }

    /// The [`census`] that it must lead to.
    fn outcome(self) -> Value {
        let ready = |count: u32| json!({"ready": "True", "total": count, "synced": count});
        match self {
            Self::Create => json!({
                "binding": ready(5),
                "consumer": ["cache 1 held", "db 1 held", "db-connection owned", "east held"],
                "east": ["cache 1 owned", "db 1 owned", "password owned", "delivered owned"],
            }),
            Self::Edit => json!({
                "binding": ready(6),
                "consumer": ["cache 2 held", "db 1 held", "db-connection owned", "east held"],
                "east": ["cache 2 owned", "db 1 owned", "password owned", "rotated owned", "delivered owned"],
            }),
            Self::Delete => json!({
                "binding": ready(4),
                "consumer": ["db 1 held", "db-connection owned", "east held"],
                "east": ["db 1 owned", "password owned", "delivered owned"],
            }),
            Self::Unbind => json!({
                "binding": null,
                "consumer": ["db 1", "db-connection released"],
                "east": ["db 1 released", "password released", "delivered released"],
            }),
        }
    }
}

/// Every Widget of a site, and every Secret and ConfigMap that bears a mark of ours.
fn census(w: &World, site: &Site<'_>) -> Value {
    let on = |cluster: &Cluster| -> Vec<String> {
        let kinds = [w.widget_kind.as_str(), SECRET, CONFIG_MAP];
        kinds
            .iter()
            .flat_map(|kind| cluster.list(kind, &site.ns))
            .filter_map(|seen| describe(&seen))
            .collect()
    };
    let binding = site.binding.get().map(|binding| {
        let (ready, objects) = (condition(&binding, "Ready"), &binding["status"]["objects"]);
        json!({"ready": ready["status"], "total": objects["total"], "synced": objects["synced"]})
    });
    json!({"binding": binding, "consumer": on(&w.consumer), "east": on(&w.east)})
}

fn describe(object: &Value) -> Option<String> {
    let metadata = &object["metadata"];
    let mark = if metadata["labels"]["bindery.dev/owner"].is_string() {
        " owned"
    } else if metadata["annotations"]["bindery.dev/copy"].is_string() {
        " released"
    } else if metadata["finalizers"].is_array() {
        " held"
    } else {
        ""
    };
    let name = metadata["name"].as_str().unwrap();
    match object["spec"]["size"].as_i64() {
        Some(size) => Some(format!("{name} {size}{mark}")),
        None => (!mark.is_empty()).then(|| format!("{name}{mark}")),
    }
}

/// The Binding may have gone.
fn move_to_shard(w: &World, site: &Site<'_>, shard: &str) {
    let patch = json!({"metadata": {"labels": {"test": shard}}});
    let attempt = || w.consumer.request(Verb::Patch, &site.binding.path(), &patch);
    eventually("a Binding to change shards", attempt, |reply| matches!(reply.code, 200 | 404));
}

/// Takes a step on every site, and crashes the first after `fewest` writes, the next after one more, and so
/// on. Returns whether that reached the step's last write.
fn crash_throughout(w: &World, proxies: &[&Proxy], sites: &[Site<'_>], step: Step, fewest: usize) -> bool {
    let (controller, parked, outcome) = (w.controller(), format!("{}-parked", w.id), step.outcome());
    let converged = |site: &Site<'_>| {
        let seen = census(w, site);
        if seen == outcome { Ok(()) } else { Err(format!("{seen:#}\ninstead of {outcome:#}")) }
    };
    controller.kill();
    for site in sites {
        step.take(w, site);
        move_to_shard(w, site, &parked);
    }
    let reached_the_end = sites.iter().zip(fewest..).any(|(site, writes)| {
        controller.restart();
        let tripwire = Tripwire::after(writes, proxies);
        move_to_shard(w, site, &w.id);
        retry(&format!("write {writes} of {step:?}, or its end"), || {
            if tripwire.tripped() { Ok(()) } else { converged(site) }
        });
        controller.kill();
        let tripped = tripwire.tripped();
        for proxy in proxies {
            proxy.heal();
        }
        move_to_shard(w, site, &parked);
        !tripped
    });

    for site in sites {
        move_to_shard(w, site, &w.id);
    }
    controller.restart();
    for site in sites {
        retry(&format!("{} to recover from its crash in {step:?}", site.ns), || converged(site));
    }
    settle(proxies);
    reached_the_end
}

#[test]
fn a_crash_after_any_write_of_a_create_an_edit_a_delete_or_an_unbind_loses_nothing() {
    let w = World::idle();
    let (home, provider) = (w.start_behind_proxy(&["--poll-window", "10m"]), w.proxy(&w.east));
    // Objects are created while no controller runs, so their CRD has to be there.
    w.bind_widgets(json!({}));

    for fewest in (1..).step_by(WRITES_IN_A_ROUND) {
        let sites: Vec<Site<'_>> =
            (fewest..fewest + WRITES_IN_A_ROUND).map(|writes| Site::new(&w, &format!("n{writes}"))).collect();
        for site in &sites {
            site.connect("east", &provider.kubeconfig());
        }
        let steps = [Step::Create, Step::Edit, Step::Delete, Step::Unbind];
        if steps.map(|step| crash_throughout(&w, &[&home, &provider], &sites, step, fewest)) == [true; 4] {
            break;
        }
    }
}
