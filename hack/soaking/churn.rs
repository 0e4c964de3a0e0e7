//! What users, operators and meddlers do to the objects.
//!
//! Changes are chosen without looking at the clusters, so a seed repeats them. Many are refused, because
//! their object is absent or their provider is down.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    rig::{
        CONFIG_MAPS, SECRETS, mark,
        widget::{self, WIDGETS},
    },
    world::{self, BAD, CONNECTION, FOREIGN, GADGETS, LASTING, MANIFESTS, SIDES, Site, World},
};

/// Few names, so that each is created, deleted and created again, often while the controller is at it.
const WIDGET_NAMES: u32 = 60;
const OTHER_NAMES: u32 = 8;

/// Returns how many changes were accepted.
pub async fn run(world: &World, mut rng: Rng, end: Instant) -> Result<u32> {
    let (mut landed, mut refusal) = (0, String::new());
    while Instant::now() < end {
        let Some(provider) = rng.choice(&world.providers) else { break };
        let change = if rng.u16(..300) == 0 {
            let revision = if rng.u8(..3) == 0 { format!("{BAD}-{}", mark()) } else { mark() };
            world.stage(&revision).await
        } else if rng.u8(..150) == 0 {
            let [left, right] = SIDES;
            world.hand_over(if rng.bool() { [left, right] } else { [right, left] }, rng.bool(), &mark()).await
        } else if rng.bool() {
            Box::pin(in_consumer(&world.consumer, provider.name, rng.fork())).await
        } else {
            Box::pin(on_provider(provider, rng.fork())).await
        };
        match change {
            Ok(()) => landed += 1,
            Err(error) => refusal = format!("{error:#}"),
        }
        // Mostly bursts, with a lull now and then.
        let pause = if rng.u8(..100) == 0 { rng.u64(..2000) } else { rng.u64(..30) };
        sleep(Duration::from_millis(pause)).await;
    }
    ensure!(landed > 0, "no change was accepted; give a longer --duration. {refusal}");
    Ok(landed)
}

async fn in_consumer(consumer: &Site, provider: &str, mut rng: Rng) -> Result<()> {
    let (widgets, secrets, maps) = (consumer.all(WIDGETS), consumer.all(SECRETS), consumer.all(CONFIG_MAPS));
    let (revision, other) = (mark(), rng.u32(..OTHER_NAMES));
    let (password, shared) = (format!("password-{other}"), format!("shared-{other}"));
    match rng.u8(..100) {
        roll @ 0..50 => {
            let name = if roll < 2 { FOREIGN.to_owned() } else { widget::name(rng.u32(..WIDGET_NAMES)) };
            // Only a new Widget gets a provider, since placement sticks.
            let edit = json!({ "spec": { "revision": revision, "secretName": password } });
            if widgets.merge(&name, &edit).await.is_ok() {
                return Ok(());
            }
            widgets.apply(&name, world::placed(provider, &revision, &password)).await
        }
        50..52 => widgets.delete(FOREIGN).await,
        52..67 => widgets.delete(&widget::name(rng.u32(LASTING..WIDGET_NAMES))).await,
        67..77 => secrets.apply(&password, world::secret(&revision)).await,
        77..81 => secrets.delete(&password).await,
        81..89 => maps.apply(&shared, world::shared(&revision)).await,
        89..91 => maps.delete(&shared).await,
        91..93 => maps.merge(&shared, &json!({ "metadata": { "labels": { "shared": null } } })).await,
        93..95 => secrets.delete(&format!("{}{CONNECTION}", widget::name(rng.u32(..WIDGET_NAMES)))).await,
        _ => {
            // Never none: an empty source stops the pruning.
            let indices = (0..OTHER_NAMES).filter(|&index| index == other || rng.bool());
            let source = world::manifests(indices.map(world::delivered_name), &revision);
            maps.apply(MANIFESTS, source).await
        }
    }
}

async fn on_provider(provider: &Site, mut rng: Rng) -> Result<()> {
    let (widgets, secrets, maps) = (provider.all(WIDGETS), provider.all(SECRETS), provider.all(CONFIG_MAPS));
    let (revision, name, other) = (mark(), widget::name(rng.u32(..WIDGET_NAMES)), rng.u32(..OTHER_NAMES));
    let (connection, delivered) = (format!("{name}{CONNECTION}"), world::delivered_name(other));
    let (gadgets, child) = (provider.all(GADGETS), format!("{name}-{}", provider.name));
    match rng.u8(..100) {
        0..30 => widgets.merge(&format!("{name}/status"), &widget::report(&revision)).await,
        30..40 => {
            let (owner, mut body) = (widgets.get(&name).await?, widget::body(&revision));
            let reference = json!({ "apiVersion": WIDGETS.api_version, "kind": WIDGETS.name, "name": name, "uid": owner["metadata"]["uid"] });
            body["metadata"]["ownerReferences"] = json!([reference]);
            gadgets.apply(&child, body).await
        }
        40..47 => gadgets.merge(&format!("{child}/status"), &widget::report(&revision)).await,
        47..50 => gadgets.delete(&child).await,
        50..70 => secrets.apply(&connection, world::secret(&revision)).await,
        70..78 => secrets.delete(&connection).await,
        // The rest is drift, for the controller to repair.
        78..86 => widgets.merge(&name, &widget::edit(&revision)).await,
        86..92 => widgets.delete(&widget::name(rng.u32(LASTING..WIDGET_NAMES))).await,
        92..94 => secrets.delete(&format!("password-{other}")).await,
        94..96 => maps.delete(&format!("shared-{other}")).await,
        96..98 => maps.delete(&delivered).await,
        _ => maps.merge(&delivered, &json!({ "data": { "revision": revision } })).await,
    }
}
