//! Comparing both sides. What should be there is worked out from the sources alone, without the
//! controller's markers or its status.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, ensure};
use bindery_api::markers::{CLUSTER_ID, PROBLEM};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    rig::{
        BINDINGS, CONFIG_MAPS, Controller, Kind, SECRETS, eventually, sweep,
        widget::{self, WIDGETS},
    },
    world::{
        BAD, BINDING, CANARY, CONNECTION, FOREIGN, GADGETS, KINDS, LASTING, MANIFESTS, MOVING, SIDES, STAGED,
        Site, World,
    },
};

/// Longer than two poll windows.
const STILL: Duration = Duration::from_secs(25);
/// For a Binding's status, which may come a second late.
const SETTLE: Duration = Duration::from_secs(3);

/// Values, by a description of where they are.
pub type Facts = BTreeMap<String, Value>;

/// All that one cluster holds, by kind and name.
struct Contents {
    site: &'static str,
    objects: BTreeMap<(&'static str, String), Value>,
}

impl Contents {
    async fn read(site: &Site) -> Result<Self> {
        let mut objects = BTreeMap::new();
        for kind in KINDS {
            for object in site.all(kind).list::<Value>().await? {
                let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
                objects.insert((kind.name, name), object);
            }
        }
        Ok(Self { site: site.name, objects })
    }

    fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&(kind.name, name.to_owned()))
    }

    fn all(&self, kind: Kind) -> Vec<(&str, &Value)> {
        let of_kind = self.objects.iter().filter(|((other, _), _)| *other == kind.name);
        of_kind.map(|((_, name), object)| (name.as_str(), object)).collect()
    }

    fn key(&self, kind: Kind, name: &str) -> String {
        format!("{}: {} {name}", self.site, kind.name)
    }
}

pub fn expect_same(failure: &str, expected: &Facts, found: &Facts) -> Result<()> {
    let show = |value: Option<&Value>| value.map_or_else(|| "nothing".to_owned(), Value::to_string);
    let keys: BTreeSet<_> = expected.keys().chain(found.keys()).collect();
    let differing = keys.into_iter().filter(|&key| expected.get(key) != found.get(key));
    let lines: Vec<_> = differing
        .map(|key| {
            format!("{key}\n    expected {}\n    found    {}", show(expected.get(key)), show(found.get(key)))
        })
        .collect();
    ensure!(lines.is_empty(), "{failure}:\n  {}", lines.join("\n  "));
    Ok(())
}

/// Waits until both sides agree, and returns how many things were compared. It asks for no sweep.
pub async fn converge(world: &World) -> Result<usize> {
    eventually("both sides to agree", Duration::from_secs(2), Duration::from_mins(6), || compare(world)).await
}

async fn compare(world: &World) -> Result<usize> {
    world.collect_garbage().await?;
    let consumer = Contents::read(&world.consumer).await?;
    let (mut expected, mut found) = (Facts::new(), in_consumer(&consumer));
    for site in &world.providers {
        let provider = Contents::read(site).await?;
        expected.extend(wanted(&consumer, &provider)?);
        found.extend(on_provider(&provider));
    }
    for name in SIDES.into_iter().chain([BINDING, STAGED]) {
        let binding = world.consumer.all(BINDINGS).get(name).await?;
        for condition in binding["status"]["conditions"].as_array().into_iter().flatten() {
            if let Some(part @ ("Ready" | "Strays" | "ClaimsClash")) = condition["type"].as_str() {
                let fine = part == "Ready" && condition["status"] == "True";
                found.insert(
                    format!("consumer: Binding {name}, {part}"),
                    if fine { json!("True") } else { condition.clone() },
                );
            }
        }
        expected.insert(format!("consumer: Binding {name}, Ready"), json!("True"));
    }
    expect_same("they differ", &expected, &found)?;
    Ok(expected.len())
}

/// What should have crossed between the consumer and one provider.
fn wanted(consumer: &Contents, provider: &Contents) -> Result<Facts> {
    let mut facts = Facts::new();
    for (name, source) in consumer.all(WIDGETS) {
        if source["metadata"]["annotations"][CLUSTER_ID] != provider.site {
            continue;
        }
        facts.insert(provider.key(WIDGETS, name), source["spec"].clone());
        if let Some(status) = provider.get(WIDGETS, name).and_then(status_of) {
            facts.insert(consumer.key(WIDGETS, &format!("{name}, status")), status);
        }
        let password = source["spec"]["secretName"].as_str().unwrap_or_default();
        if let Some(secret) = consumer.get(SECRETS, password) {
            facts.insert(provider.key(SECRETS, password), secret["data"].clone());
        }
        let connection = format!("{name}{CONNECTION}");
        if let Some(secret) = provider.get(SECRETS, &connection) {
            facts.insert(consumer.key(SECRETS, &connection), secret["data"].clone());
        }
    }
    for (name, map) in consumer.all(CONFIG_MAPS) {
        if map["metadata"]["labels"]["shared"] == "true" {
            facts.insert(provider.key(CONFIG_MAPS, name), map["data"].clone());
        }
    }
    for (name, child) in provider.all(GADGETS) {
        facts.insert(consumer.key(GADGETS, name), json!([child["spec"], status_of(child)]));
    }
    let sources = SIDES
        .into_iter()
        .chain([MANIFESTS, STAGED])
        .filter_map(|name| consumer.get(CONFIG_MAPS, name)?["data"].as_object());
    for (name, text) in sources.flatten() {
        let manifest: Value = serde_json::from_str(text.as_str().unwrap_or_default())?;
        facts.insert(provider.key(CONFIG_MAPS, name), manifest["data"].clone());
    }
    Ok(facts)
}

/// What has come down, and the Widgets that are stuck or in trouble.
fn in_consumer(consumer: &Contents) -> Facts {
    let mut facts = Facts::new();
    for (name, source) in consumer.all(WIDGETS) {
        let metadata = &source["metadata"];
        let parts = [
            ("status", status_of(source)),
            ("deletionTimestamp", metadata.get("deletionTimestamp").cloned()),
            ("problem", metadata["annotations"].get(PROBLEM).cloned()),
        ];
        for (part, value) in parts {
            facts.extend(value.map(|value| (consumer.key(WIDGETS, &format!("{name}, {part}")), value)));
        }
    }
    for (name, mirror) in consumer.all(GADGETS) {
        facts.insert(consumer.key(GADGETS, name), json!([mirror["spec"], status_of(mirror)]));
    }
    for (name, secret) in consumer.all(SECRETS) {
        if name.ends_with(CONNECTION) {
            facts.insert(consumer.key(SECRETS, name), secret["data"].clone());
        }
    }
    facts
}

/// All but the provider's own objects.
fn on_provider(provider: &Contents) -> Facts {
    let mut facts = Facts::new();
    for (kind, field) in [(WIDGETS, "spec"), (SECRETS, "data"), (CONFIG_MAPS, "data")] {
        for (name, object) in provider.all(kind) {
            if name != FOREIGN && !name.ends_with(CONNECTION) {
                facts.insert(provider.key(kind, name), object[field].clone());
            }
        }
    }
    facts
}

fn status_of(object: &Value) -> Option<Value> {
    object.get("status").filter(|status| status.as_object().is_some_and(|fields| !fields.is_empty())).cloned()
}

/// The versions of the foreign objects, and the UIDs of the lasting Widgets, their copies and the manifest that moves.
pub async fn fixed_points(world: &World) -> Result<Facts> {
    let mut facts = Facts::new();
    for site in world.providers.iter().chain([&world.consumer]) {
        let contents = Contents::read(site).await?;
        let foreign = KINDS.map(|kind| (kind, FOREIGN.to_owned(), "resourceVersion"));
        let lasting = (0..LASTING).map(|index| (WIDGETS, widget::name(index), "uid"));
        for (kind, name, field) in
            foreign.into_iter().chain(lasting).chain([(CONFIG_MAPS, MOVING.to_owned(), "uid")])
        {
            if let Some(object) = contents.get(kind, &name) {
                facts.insert(
                    contents.key(kind, &format!("{name}, {field}")),
                    object["metadata"][field].clone(),
                );
            }
        }
    }
    Ok(facts)
}

/// Until `end`, looks for bad revisions. Returns how many the canary was seen with; on any other provider, one is an error.
pub async fn guard_canary(world: &World, end: Instant) -> Result<usize> {
    let mut stopped = BTreeSet::new();
    while Instant::now() < end {
        for site in &world.providers {
            // A provider may be down.
            let map = site.all(CONFIG_MAPS).get(&format!("{STAGED}-0")).await.unwrap_or_default();
            if let Some(revision) = map["data"]["revision"].as_str().filter(|it| it.starts_with(BAD)) {
                ensure!(site.name == CANARY, "revision {revision} has got past the canary, to {}", site.name);
                stopped.insert(revision.to_owned());
            }
        }
        sleep(Duration::from_millis(50)).await;
    }
    Ok(stopped.len())
}

/// A sweep changes no object and sends no write to a provider, and the polls after it send none at all.
pub async fn stillness(world: &World, controller: &Controller) -> Result<()> {
    sleep(SETTLE).await;
    let (before, upward) = (versions(world).await?, writes_to_providers(controller).await?);
    sweep(world.consumer.all(BINDINGS), BINDING).await?;
    sleep(SETTLE).await;
    let writes = controller.metrics().await?.writes();
    sleep(STILL).await;
    expect_same("objects still change", &before, &versions(world).await?)?;
    let upward = writes_to_providers(controller).await? - upward;
    ensure!(upward == 0, "a converged Binding sent {upward} writes to its providers");
    let writes = controller.metrics().await?.writes() - writes;
    ensure!(writes == 0, "an idle controller sent {writes} writes in {} s", STILL.as_secs());
    Ok(())
}

async fn writes_to_providers(controller: &Controller) -> Result<u32> {
    let metrics = controller.metrics().await?;
    let requests = |verb: &str| metrics.sum("bindery_requests_total", &["cluster=\"provider\"", verb]);
    let reads: u32 = ["verb=\"get\"", "verb=\"list\"", "verb=\"watch\""].into_iter().map(requests).sum();
    Ok(requests("verb=") - reads)
}

async fn versions(world: &World) -> Result<Facts> {
    let mut facts = Facts::new();
    for site in world.providers.iter().chain([&world.consumer]) {
        let contents = Contents::read(site).await?;
        for kind in KINDS {
            for (name, object) in contents.all(kind) {
                facts.insert(contents.key(kind, name), object["metadata"]["resourceVersion"].clone());
            }
        }
    }
    Ok(facts)
}
