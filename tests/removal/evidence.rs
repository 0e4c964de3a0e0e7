//! A delete follows the Binding as it is now, and what really happened to the source.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    claims::{claiming, export, reference},
    harness::{
        Action,
        Fate::{Owned, Released},
        Object, Request, Site, Verb, World, create, eventually, fate, merged, sized, wait_fate, wipe,
    },
    manifests::{config_map, publish},
    providers::{enrol, selecting},
};

#[test]
fn a_stored_selector_that_cannot_be_read_stops_every_write_and_delete_but_not_an_unbind() {
    let w = World::with_released_crds();
    w.start(&[]);
    w.offer(&w.east);
    enrol(&w.connect("east", &w.east.kubeconfig()));
    publish(&w, &[config_map("stays", "one"), config_map("dropped", "one")]);
    let binding =
        w.bind("main", selecting(&w, json!({"manifests": [{"configMapRef": {"name": "manifests"}}]})));
    let [deleted, edited] = ["deleted", "edited"].map(|name| create(&w, name));
    binding.wait_synced(4);
    let copies =
        [w.widget(&w.east, "deleted"), w.widget(&w.east, "edited"), w.config_map(&w.east, "dropped")];
    let before = copies.each_ref().map(Object::read);

    let typo = json!({"matchExpressions": [{"key": "provider", "operator": "in", "values": ["true"]}]});
    binding.patch(json!({"spec": {"providerSelector": typo}}));
    binding.wait_message("Ready", "InvalidSelector", &["providerSelector", "NotIn"]);
    binding.patch(json!({"spec": {"deletionPolicy": "Orphan"}}));
    deleted.delete();
    edited.patch(sized(2));
    publish(&w, &[config_map("stays", "one")]);
    binding.sweep();
    binding.patch(json!({"spec": {"suspend": true}}));
    binding.wait_reason("Ready", "Suspended");
    assert_eq!(copies.each_ref().map(Object::read), before);

    w.consumer.install_kustomization("config/crd");
    binding.delete();
    binding.wait_gone();
    deleted.wait_gone();
    assert_eq!(copies.each_ref().map(fate), [Released; 3]);
}

#[test]
fn a_claim_that_cannot_be_put_into_effect_stops_the_binding_until_it_is_mended() {
    let w = World::new();
    let site = Site::new(&w, "team").furnish(json!({"deletionPolicy": "Delete"}));
    site.binding.wait_synced(4);
    let (before, good) = (site.uids(), site.binding.field("/spec"));
    let misspelt = json!({"resource": format!("widgetz.{}", w.group), "jsonPath": ".spec.secretName"});

    for (changes, named) in [
        (json!({"resources": null}), w.widgets.as_str()),
        (claiming(&[export(json!({"references": [misspelt]}))]), "widgetz"),
        (claiming(&[export(json!({"references": [reference(&w, ".spec.tags[first]")]}))]), "position"),
    ] {
        w.bind_in(&site.ns, "main", merged(good.clone(), changes));
        site.binding.wait_message("Ready", "InvalidClaim", &["permissionClaims[0]", named]);
        site.binding.sweep();
        assert_eq!((site.fates(), site.uids()), ([Owned; 4], before.clone()));
    }
    w.bind_in(&site.ns, "main", good).wait_synced(4);
    assert_eq!(site.uids(), before);
}

#[test]
fn orphan_holds_for_the_very_next_delete_however_late_the_controller_gets_to_it() {
    let lagging_watch = |request: &Request| request.is_watch() && request.path.ends_with("/bindings");
    let slow_namespaces = |request: &Request| request.lists("namespaces");
    for (is_held, from_the_start) in [(lagging_watch as fn(&Request) -> bool, true), (slow_namespaces, false)]
    {
        let w = World::idle();
        w.consumer.namespace(&w.ns).label("covered", w.id.as_str());
        let home = w.start_behind_proxy(&["--namespace", &w.ns]);
        let binding = w.bind_widgets(json!({"namespaceSelector": {"matchLabels": {"covered": w.id}}}));
        let objects: Vec<_> = (0..10).map(|number| create(&w, &format!("w{number}"))).collect();
        binding.wait_synced(10);
        home.set_rule(move |request| Action::Hang.when(is_held(request)));
        if from_the_start {
            w.controller().restart();
            w.controller().wait_passes("poll", 1);
        }

        binding.patch(json!({"spec": {"deletionPolicy": "Orphan"}}));
        objects.iter().for_each(Object::delete);
        if !from_the_start {
            home.wait_requests(1, |request| is_held(request) && request.status.is_none());
            home.heal();
        }
        for object in &objects {
            object.wait_gone();
            assert_eq!(fate(&w.widget(&w.east, &object.name)), Released, "{object}");
        }
    }
}

#[test]
fn deletes_that_are_seen_together_share_their_reads_of_the_binding() {
    let w = World::idle();
    let home = w.start_behind_proxy(&[]);
    let binding = w.bind_widgets(json!({}));
    let objects: Vec<_> = (0..150).map(|number| w.widget(&w.consumer, &format!("w{number}"))).collect();
    w.consumer.apply_all(objects.iter().map(|object| object.manifest(sized(1))));
    binding.wait_synced(150);

    w.controller().signal(Signal::STOP);
    objects.iter().for_each(Object::delete);
    home.forget();
    w.controller().signal(Signal::CONT);
    binding.wait_synced(0);
    let reads = home.matching(|request| request.method == "GET" && request.path == binding.path()).len();
    assert!((1..=30).contains(&reads), "{reads} reads of the Binding");
}

#[test]
fn an_object_whose_deletion_outruns_our_finalizer_still_takes_its_copy_along() {
    let w = World::idle();
    w.offer(&w.consumer);
    let (object, copy) = (create(&w, "brief"), w.widget(&w.east, "brief"));
    // A webhook holds the delete after the server has found no finalizer, until the copy exists.
    let (webhook, awaited) = (w.proxy(&w.consumer), copy.clone());
    webhook.set_rule(move |request| {
        let review: Value = serde_json::from_str(&request.body).unwrap();
        if review["request"]["dryRun"] != true {
            awaited.wait_exists();
        }
        let response = json!({"uid": review["request"]["uid"], "allowed": true});
        Action::json(
            200,
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
        )
    });
    let configuration =
        w.consumer.object("admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration", "", &w.id);
    configuration.apply(json!({"webhooks": [{
        "name": format!("hold.{}", w.group),
        "clientConfig": {"url": webhook.url(), "caBundle": BASE64_STANDARD.encode(w.consumer.kubeconfig().ca)},
        "rules": [{"apiGroups": [w.group], "apiVersions": ["v1"], "resources": ["widgets"], "operations": ["DELETE"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "failurePolicy": "Ignore",
    }]}));
    let rehearse = || {
        w.consumer.request(Verb::Delete, &format!("{}?dryRun=All", object.path()), &Value::Null);
        webhook.requests().len()
    };
    let calls = eventually("the webhook to be called", rehearse, |calls| *calls > 0);
    w.offer(&w.east);
    w.connect("east", &w.east.kubeconfig());
    w.start(&[]);

    let binding = std::thread::scope(|scope| {
        scope.spawn(|| object.delete());
        webhook.wait_requests(calls + 1, |_| true);
        w.bind("main", w.widget_spec(json!({"resources": [{"name": w.widgets, "schema": "External"}]})))
    });
    configuration.delete();
    assert!(!object.exists(), "the finalizer has held it, so nothing was tested");
    copy.wait_gone();
    eventually("the deletion to be logged", || w.controller().log(), |log| log.contains("deleted the copy"));
    binding.wait_synced(0);
    binding.wait_no_condition("Strays");
}

#[test]
fn under_delete_a_binding_that_is_restored_before_its_objects_leaves_their_copies_alone() {
    let w = World::new();
    let delete = || json!({"deletionPolicy": "Delete"});
    let binding = w.bind_widgets(delete());
    let (object, copy) = (create(&w, "db"), w.widget(&w.east, "db"));
    binding.wait_synced(1);
    w.controller().kill();
    wipe(&object);
    wipe(&binding);
    // Ages count in whole seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));
    w.controller().restart();

    w.bind_widgets(delete()).wait_message("Strays", "Strays", &["db"]);
    binding.sweep();
    assert_eq!(fate(&copy), Owned);
    binding.delete();
    wait_fate(&copy, Released);
}
