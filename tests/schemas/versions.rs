//! CRDs with several versions, with and without a conversion webhook.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::{installed, string};
use crate::harness::{Action, CRD, Cluster, Crd, Object, Proxy, Verb, World, condition, sized};

/// Widgets as `v1beta1` and `v1`, which is stored.
fn two_versions(w: &World) -> Crd {
    w.widget_crd().patched_version(json!({"name": "v1beta1"})).with_version("v1")
}

fn stored_as_beta(mut crd: Crd) -> Crd {
    crd.0["spec"]["versions"][0]["storage"] = json!(true);
    crd.patched_version(json!({"storage": false}))
}

fn beta(w: &World, cluster: &Cluster, name: &str) -> Object {
    cluster.object(&format!("{}/v1beta1/Widget", w.group), &w.ns, name)
}

fn pinned(w: &World, version: &str) -> Value {
    json!({"spec": {"resources": [{"name": w.widgets, "version": version}]}})
}

/// Waits until the consumer's CRD has exactly these versions, each with whether it is served.
#[track_caller]
fn wait_versions(w: &World, expected: &Value) -> Value {
    installed(w).wait(&format!("the versions {expected}"), |crd| {
        let served =
            |version: &Value| (version["name"].as_str().unwrap().to_owned(), version["served"].clone());
        let versions: Map<String, Value> =
            crd["spec"]["versions"].as_array().unwrap().iter().map(served).collect();
        Value::Object(versions) == *expected
    })
}

/// East's conversion webhook for Widgets.
struct Webhook<'a> {
    world: &'a World,
    server: Proxy,
}

impl<'a> Webhook<'a> {
    /// `v1` calls `spec.color` by the name `color_in_v1`.
    fn start(world: &'a World, color_in_v1: &'static str) -> Self {
        let server = world.proxy(&world.east);
        server.set_rule(move |request| {
            let review: Value = serde_json::from_str(&request.body).unwrap();
            let (asked, mut objects) = (&review["request"], review["request"]["objects"].clone());
            let upward = asked["desiredAPIVersion"].as_str().unwrap().ends_with("/v1");
            let (from, to) = if upward { ("color", color_in_v1) } else { (color_in_v1, "color") };
            for object in objects.as_array_mut().unwrap() {
                object["apiVersion"] = asked["desiredAPIVersion"].clone();
                if let Some(color) =
                    object.get_mut("spec").and_then(|spec| spec.as_object_mut()?.remove(from))
                {
                    object["spec"][to] = color;
                }
            }
            let response =
                json!({"uid": asked["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
            Action::json(
                200,
                json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}),
            )
        });
        Self { world, server }
    }

    #[track_caller]
    fn install(&self, crd: Crd) {
        let client = json!({
            "url": format!("{}/convert", self.server.url()),
            "caBundle": BASE64_STANDARD.encode(self.server.kubeconfig().ca),
        });
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
        self.world.east.install(
            crd.patched(json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})),
        );
    }
}

/// A CRD whose webhook is gone can never be deleted.
impl Drop for Webhook<'_> {
    fn drop(&mut self) {
        let (east, patch) =
            (&self.world.east, json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
        east.request(Verb::Patch, &east.object(CRD, "", &self.world.widgets).path(), &patch);
    }
}

#[test]
fn without_a_webhook_every_version_is_served_and_version_picks_the_one_that_syncs() {
    let w = World::new();
    let offered = w.east.install(two_versions(&w));
    let binding = w.bind_widgets(json!({}));
    assert_eq!(installed(&w).field("/spec"), offered.field("/spec"));
    let (object, copy) = (beta(&w, &w.consumer, "a"), w.widget(&w.east, "a"));
    object.apply(sized(1));
    let first = copy.wait_exists();
    assert_eq!(first["metadata"]["managedFields"][0]["apiVersion"], format!("{}/v1", w.group));

    binding.patch(pinned(&w, "v9"));
    binding.wait("the version to be refused", |binding| {
        let schema = condition(binding, "SchemaSynced");
        schema["status"] == "False" && schema["message"].as_str().unwrap().contains("v9")
    });

    binding.patch(pinned(&w, "v1beta1"));
    binding.wait_synced(1);
    object.patch(sized(2));
    let second = copy.wait_field("/spec/size", 2);
    assert_eq!(second["metadata"]["managedFields"][0]["apiVersion"], format!("{}/v1beta1", w.group));
    assert_eq!(second["metadata"]["uid"], first["metadata"]["uid"]);
}

#[test]
fn objects_keep_syncing_when_storage_moves_behind_a_webhook() {
    let w = World::new();
    let webhook = Webhook::start(&w, "color");
    webhook.install(stored_as_beta(two_versions(&w)));
    let binding = w.bind_widgets(json!({"deletionPolicy": "Delete", "interval": "1h"}));
    let crd = wait_versions(&w, &json!({"v1beta1": true}));
    assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
    beta(&w, &w.consumer, "a").apply(json!({"spec": {"size": 1, "color": "red"}}));
    binding.wait_synced(1);
    let (object, copy) = (w.widget(&w.consumer, "a"), w.widget(&w.east, "a"));
    let uid = copy.uid();

    webhook.install(two_versions(&w));
    let crd = wait_versions(&w, &json!({"v1beta1": false, "v1": true}));
    assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
    object.patch(json!({"spec": {"size": 2, "color": null}}));
    copy.wait_field("/spec", json!({"size": 2}));

    let mut retired = two_versions(&w);
    retired.0["spec"]["versions"][0]["served"] = json!(false);
    webhook.install(retired);
    copy.patch_status(json!({"phase": "Running"}));
    object.wait_field("/status/phase", "Running");
    binding.sweep();
    binding.wait_synced(1);
    assert_eq!(copy.uid(), uid);

    object.delete();
    object.wait_gone();
    assert!(!copy.exists());
}

#[test]
fn a_field_that_the_new_version_renames_is_held_back_and_never_stripped_from_a_copy() {
    let w = World::new();
    let webhook = Webhook::start(&w, "paint");
    let renaming = two_versions(&w).with_field("color", Value::Null).with_field("paint", string());
    webhook.install(stored_as_beta(renaming.clone()));
    let binding = w.bind_widgets(json!({"interval": "1h"}));
    let (object, copy) = (beta(&w, &w.consumer, "a"), w.widget(&w.east, "a"));
    object.apply(json!({"spec": {"size": 1, "color": "red"}}));
    binding.wait_synced(1);
    let before = installed(&w).field("/spec");

    webhook.install(renaming);
    binding.wait_message("SchemaSynced", "SchemaMismatch", &[".spec.color"]);
    object.patch(sized(2));
    assert_eq!(copy.wait_field("/spec/size", 2)["spec"]["paint"], "red");

    // Staying on the old version is a choice, and no mismatch.
    binding.patch(pinned(&w, "v1beta1"));
    binding.wait_synced(1);
    assert_eq!(installed(&w).field("/spec"), before);
    assert_eq!(copy.field("/spec"), json!({"size": 2, "paint": "red"}));
}
