//! The controller is killed after each write of a roll-out and of a rollback.

use serde_json::{Value, json};

use super::{connect, plain, start, versions};
use crate::{
    harness::{Object, Proxy, Request, Tripwire, World, merged, retry},
    manifests::{config_map, publish},
};

/// Production fails a revision whose `settings` say so, which its dry run cannot tell.
fn checks() -> Value {
    let failed = "data.key == 'bad on west'";
    json!({"healthChecks": [{"resource": "configmaps", "ready": format!("!({failed})"), "failed": failed}]})
}

/// Returns the writes that have reached the providers, in their order on each.
fn crash_until(
    w: &World,
    proxies: &[&Proxy; 3],
    binding: &Object,
    has_ended: impl Fn(&Value) -> bool,
) -> Vec<String> {
    let (mut writes, mut allowed) = (Vec::new(), 1);
    // A dry run changes nothing, and starts over with the controller.
    let is_real = |write: &Request| !write.query.contains("dryRun");
    for _ in 0..100 {
        w.controller().kill();
        for proxy in proxies {
            proxy.heal();
        }
        let before = (binding.version(), writes.len());
        let tripwire = Tripwire::after_those(allowed, proxies, is_real);
        w.controller().respawn();
        let ended = retry("a write, or the end", || {
            let seen = binding.read();
            let ended = has_ended(&seen);
            if tripwire.tripped() || ended { Ok(ended) } else { Err(seen["status"]["rollout"].to_string()) }
        });
        for (name, proxy) in [("east", proxies[1]), ("west", proxies[2])] {
            let landed = proxy
                .writes()
                .into_iter()
                .filter(|write| is_real(write) && write.status.is_some_and(|code| code < 300));
            writes.extend(
                landed.map(|write| {
                    format!("{name} {} {}", write.method, write.path.rsplit('/').next().unwrap())
                }),
            );
        }
        if ended {
            return writes;
        }
        // A revision is stored again until status names it.
        allowed = if before == (binding.version(), writes.len()) { allowed + 1 } else { 1 };
    }
    panic!("it never ends: {writes:#?}");
}

#[test]
fn a_crash_after_any_write_ends_a_rollout_and_a_rollback_in_the_same_way() {
    let w = World::idle();
    let (home, east, west) =
        (w.start_behind_proxy(&["--poll-window", "10m"]), w.proxy(&w.east), w.proxy(&w.west));
    connect(&w, "east", &east.kubeconfig(), "canary");
    connect(&w, "west", &west.kubeconfig(), "prod");
    let (binding, first) = start(&w, &[config_map("settings", "1")], plain());
    let manifests = json!({"manifests": [{"configMapRef": {"name": "manifests"}, "substitute": true}]});
    let proxies = [&home, &east, &west];

    w.controller().kill();
    binding.patch(json!({"spec": merged(checks(), manifests)}));
    publish(&w, &[config_map("settings", "2")]);
    let writes = crash_until(&w, &proxies, &binding, |seen| {
        seen["status"]["rollout"]["previous"] == first && seen["status"]["rollout"]["phase"] == "Complete"
    });
    assert_eq!(writes, ["east PATCH settings", "west PATCH settings"]);

    w.controller().kill();
    publish(&w, &[config_map("settings", "bad on ${{ provider.name }}"), config_map("added", "")]);
    let is_gone = |cluster| !w.config_map(cluster, "added").exists();
    let mut writes = crash_until(&w, &proxies, &binding, |seen| {
        seen["status"]["rollout"]["reason"] == "RolledBack" && is_gone(&w.east) && is_gone(&w.west)
    });
    assert_eq!(versions(&w), ["2", "2"]);
    assert!(writes[..2].iter().all(|write| write.starts_with("east")), "{writes:?}");
    writes.sort();
    let each = ["DELETE added", "PATCH added", "PATCH settings", "PATCH settings"];
    assert_eq!(writes, ["east", "west"].map(|name| each.map(|write| format!("{name} {write}"))).concat());
    for proxy in &proxies {
        proxy.heal();
    }
}
