//! Random histories of valid manifests, with an earlier deployer and hand edits, on a real API server.
//!
//! `BINDERY_HISTORIES=50 hack/test random_histories` tries more seeds.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Delivery;
use crate::{
    harness::{Object, Verb, World, repository, retry, set},
    manifests::publish,
};

const STEPS: usize = 5;
const OBJECTS_OF_EACH_KIND: usize = 3;
const DEPLOYERS: [&str; 5] = ["", "kubectl", "kubectl-client-side-apply", "helm", "kustomize-controller"];

/// The manifests of one kind: a base, and the values that some of its fields can take. Null leaves one out.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Shape {
    kind: String,
    #[serde(default)]
    base: Value,
    /// Where its pod spec is.
    pod: Option<String>,
    /// No value leaves anything behind if another is applied over it, so a hand edit to one must be undone in full.
    #[serde(default)]
    exclusive: BTreeMap<String, Vec<Value>>,
    /// A hand edit only removes or reverses these, since what it added would stay.
    #[serde(default)]
    additive: BTreeMap<String, Vec<Value>>,
}

#[derive(Deserialize)]
struct Catalogue {
    schema: Value,
    pod: Shape,
    kinds: Vec<Shape>,
}

/// One object, and what has been done to it.
struct History<'a> {
    base: &'a Value,
    /// Each with its pointer, and whether it is exclusive.
    fields: Vec<(String, &'a [Value], bool)>,
    copy: Object,
    uid: Value,
    manifest: Value,
    labelled: bool,
    log: Vec<String>,
}

impl Shape {
    fn fields(&self, prefix: &str) -> Vec<(String, &[Value], bool)> {
        let all =
            self.exclusive.iter().map(|it| (it, true)).chain(self.additive.iter().map(|it| (it, false)));
        all.map(|((pointer, values), exclusive)| (format!("{prefix}{pointer}"), &values[..], exclusive))
            .collect()
    }
}

impl History<'_> {
    /// The next manifest, in which about half of the fields are drawn anew.
    fn rewrite(&mut self, rng: &mut Rng) -> Value {
        let first = self.manifest.is_null();
        if first {
            self.manifest =
                self.copy.manifest(if self.base.is_null() { json!({}) } else { self.base.clone() });
        }
        for (pointer, values, _) in &self.fields {
            if first || rng.bool() {
                set(&mut self.manifest, pointer, rng.choice(*values).unwrap().clone());
            }
        }
        // A field that is put back three times under one manifest would rightly be contested.
        set(&mut self.manifest, "/metadata/annotations/step", json!(self.log.len().to_string()));
        self.log.push(format!("manifest {}", self.manifest));
        self.manifest.clone()
    }

    fn meddle(&mut self, rng: &mut Rng) {
        let stated = |pointer: &str| self.manifest.pointer(pointer).is_some_and(|value| *value != json!({}));
        let fields: Vec<_> = self.fields.iter().filter(|(pointer, ..)| stated(pointer)).collect();
        let (pointer, value) = match rng.choice(fields).filter(|_| rng.u8(..6) > 0) {
            None => ("/metadata/labels/by-hand", json!("yes")),
            Some((pointer, values, true)) => (&**pointer, rng.choice(*values).unwrap().clone()),
            Some((pointer, ..)) => match self.copy.field(pointer) {
                Value::Array(items) if rng.bool() => (&**pointer, items.into_iter().rev().collect()),
                _ => (&**pointer, Value::Null),
            },
        };
        let reply = self.copy.try_edit(|object| set(object, pointer, value.clone()));
        self.labelled |= pointer.ends_with("by-hand");
        self.log.push(format!("by hand {pointer} = {value}: {}", reply.code));
    }

    fn wait_as_if_created_afresh(&mut self, w: &World) {
        let mut fresh = self.manifest.clone();
        set(&mut fresh, "/metadata/name", json!("fresh"));
        set(&mut fresh, "/metadata/labels/by-hand", json!(self.labelled.then_some("yes")));
        let path = self.copy.path().replace(&self.copy.name, "fresh?dryRun=All");
        let fresh = content(w.east.request(Verb::Apply, &path, &fresh).result().unwrap());
        let uid =
            retry(&format!("{} to equal a new one, after\n{}\n", self.copy, self.log.join("\n")), || {
                let copy = self.copy.read();
                let (uid, difference) =
                    (copy["metadata"]["uid"].clone(), json_patch::diff(&content(copy), &fresh));
                if difference.is_empty() { Ok(uid) } else { Err(format!("it lacks {difference}")) }
            });
        assert!(self.uid.is_null() || self.uid == uid, "{} was replaced", self.copy);
        self.uid = uid;
    }
}

/// Without our markers, and what the server allocates or counts.
fn content(mut object: Value) -> Value {
    let mut marks = ["labels", "annotations"]
        .map(|name| object["metadata"][name].as_object().cloned().unwrap_or_default());
    for marks in &mut marks {
        marks
            .retain(|name, _| !name.starts_with("bindery.dev/") && !name.starts_with("deprecated.daemonset"));
    }
    object["metadata"] = json!(marks);
    for pointer in
        ["/status", "/spec/clusterIP", "/spec/clusterIPs", "/spec/ports/0/nodePort", "/spec/ports/1/nodePort"]
    {
        set(&mut object, pointer, Value::Null);
    }
    object
}

fn run(catalogue: &Catalogue, seed: u64) {
    let (w, mut rng) = (World::new(), Rng::with_seed(seed));
    w.east.install(w.widget_crd().with_top_level_field("spec", catalogue.schema.clone()));
    let mut histories = Vec::new();
    for (number, shape) in catalogue.kinds.iter().flat_map(|shape| [shape; OBJECTS_OF_EACH_KIND]).enumerate()
    {
        let kind = if shape.kind == "Widget" { &w.widget_kind } else { &shape.kind };
        let mut fields = shape.fields("");
        fields.extend(shape.pod.iter().flat_map(|pod| catalogue.pod.fields(pod)));
        let (uid, manifest, labelled) = Default::default();
        let (copy, deployer) =
            (w.east.object(kind, &w.ns, &format!("object-{number}")), rng.choice(DEPLOYERS).unwrap());
        let log = vec![format!("seed {seed}, deployer {deployer:?}")];
        let mut history = History { base: &shape.base, fields, copy, uid, manifest, labelled, log };
        if !deployer.is_empty() {
            let first = history.rewrite(&mut rng);
            history.uid = history.copy.deploy_as(deployer, first)["metadata"]["uid"].clone();
        }
        histories.push(history);
    }
    let mut delivery = None;
    for _ in 0..STEPS {
        let manifests: Vec<_> = histories.iter_mut().map(|history| history.rewrite(&mut rng)).collect();
        publish(&w, &manifests);
        let Delivery { binding, .. } = delivery.get_or_insert_with(|| Delivery::start(&w, &manifests));
        for history in &mut histories {
            history.wait_as_if_created_afresh(&w);
        }
        binding.sweep();
        for history in &mut histories {
            history.meddle(&mut rng);
        }
        for history in &mut histories {
            history.wait_as_if_created_afresh(&w);
        }
        binding.sweep();
    }
    delivery.unwrap().assert_converged();
    for history in &mut histories {
        history.wait_as_if_created_afresh(&w);
    }
}

#[test]
fn random_histories_end_as_if_the_last_manifest_had_been_created_afresh() {
    let text = std::fs::read_to_string(repository("tests/fixtures/shapes.yaml")).unwrap();
    let catalogue = serde_yaml::from_str(&text).unwrap();
    let seeds: Vec<u64> =
        (0..std::env::var("BINDERY_HISTORIES").map_or(1, |count| count.parse().unwrap())).collect();
    std::thread::scope(|scope| {
        for share in seeds.chunks(seeds.len().div_ceil(4)) {
            let catalogue = &catalogue;
            scope.spawn(move || share.iter().for_each(|seed| run(catalogue, *seed)));
        }
    });
}
