//! Edits that server-side apply refuses or half-applies, and those that the server really refuses.

use serde_json::{Value, json};

use super::{Delivery, ENV, IMAGE, POD, SERVICE};
use crate::{
    harness::{Verb, World, assert_mentions, eventually, merged, wait_idle, with},
    manifests::{annotated, config_map, copy_of, deployment, manifest, publish, spec},
};

#[test]
fn a_default_that_is_in_the_way_or_out_of_date_gives_way() {
    let w = World::new();
    let account = format!("{POD}/serviceAccountName");
    let before = with(deployment("web", 1), &account, json!("admin"));
    let delivery = Delivery::start(&w, std::slice::from_ref(&before));
    let copy = copy_of(&w, &w.east, &before);
    let uid = copy.uid();

    publish(&w, &[with(deployment("web", 1), "/spec/strategy/type", json!("Recreate"))]);
    copy.wait_field("/spec/strategy", json!({"type": "Recreate"}));
    delivery.assert_converged();
    assert!(!copy.field(POD).to_string().contains("admin"), "{}", copy.field(POD));
    assert_eq!(copy.uid(), uid);
}

#[test]
fn a_hand_edit_goes_only_if_it_blocks_the_apply() {
    let w = World::new();
    let env =
        json!([{"name": "A", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}]);
    let web = with(deployment("web", 1), ENV, env.clone());
    let port = |number: u16| json!({"name": "http", "port": number, "protocol": "TCP", "targetPort": number});
    let service = manifest(SERVICE, "web", json!({"spec": {"ports": [{"name": "http", "port": 80}]}}));
    let delivery = Delivery::start(&w, &[web.clone(), service.clone()]);
    let [web_copy, service_copy] = [&web, &service].map(|manifest| copy_of(&w, &w.east, manifest));

    w.east.kubectl(&["-n", &w.ns, "set", "env", "deployment/web", "A=by-hand", "HARMLESS=1"]).ok();
    service_copy.edit("/spec/ports", json!([port(81)]));
    publish(&w, &[with(web, IMAGE, json!("app:2")), service]);
    web_copy.wait_field(IMAGE, "app:2");
    web_copy.wait_field(ENV, json!([env[0], {"name": "HARMLESS", "value": "1"}]));
    service_copy.wait_field("/spec/ports", json!([port(80)]));
    delivery.assert_converged();

    let diff = w.cli(&w.consumer, &["diff", "main"]).ok();
    assert_mentions(&diff, &["/spec/template/spec/containers/0/env/1", "kubectl-set"]);
}

#[test]
fn a_map_of_a_custom_resource_can_be_emptied_and_text_arrives_whole() {
    let w = World::new();
    let backup = json!({"type": "object", "properties": {"hour": {"type": "string"}}});
    let free_form = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    w.east.install(w.widget_crd().with_field("backup", backup).with_field("values", free_form));
    let odd = "a\u{85}b\u{7f}c\u{2028}d\u{feff}e\u{ffff}f\u{9b}g\u{1f600}";
    let source = w.config_map(&w.consumer, "manifests");
    let escaped = |json: Value| {
        json.to_string().encode_utf16().fold(String::new(), |text, unit| match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => text + &char::from(byte).to_string(),
            _ => format!("{text}\\u{unit:04x}"),
        })
    };
    let bound = w.widget(&w.consumer, "bound");
    let body = |map: Value| json!({"spec": {"backup": map, "values": {"inner": map}, "color": odd}});
    let deliver = |backup| {
        source.apply_data(json!({"a.json": escaped(manifest(&w.widget_kind, "delivered", body(backup)))}))
    };

    deliver(json!({"hour": "3"}));
    let binding = w.bind_widgets(spec(json!({})));
    bound.deploy_as("a-user", body(json!({"hour": "3"})));
    binding.wait_synced(2);
    deliver(json!({}));
    bound.edit("/spec", body(json!({}))["spec"].clone());
    for name in ["bound", "delivered"] {
        w.widget(&w.east, name).wait_field("/spec", body(json!({}))["spec"].clone());
    }
    binding.sweep();
    binding.wait_synced(2);
}

#[test]
fn a_manifest_moves_to_a_version_with_one_more_defaulted_field() {
    let w = World::new();
    let old = w.widget_crd().patched_version(json!({"name": "v1beta1"}));
    w.east.install(old.with_version("v1").with_field("tier", json!({"type": "string", "default": "gold"})));
    let edition = |version, size| {
        manifest(&format!("{}/{version}/Widget", w.group), "a", json!({"spec": {"size": size}}))
    };
    let delivery = Delivery::start(&w, &[edition("v1beta1", 1)]);
    let copy = w.widget(&w.east, "a");
    let uid = copy_of(&w, &w.east, &edition("v1beta1", 1)).label("by", "hand")["metadata"]["uid"].clone();

    for size in [2, 3] {
        publish(&w, &[edition("v1", size)]);
        copy.wait_field("/spec", json!({"size": size, "tier": "gold"}));
    }
    delivery.assert_converged();
    assert_eq!((copy.field("/metadata/uid"), copy.field("/metadata/labels/by")), (uid, json!("hand")));
}

#[test]
fn an_empty_set_that_the_source_drops_goes_although_nobody_owns_it() {
    let w = World::new();
    w.east.install(w.widget_crd().with_field("tags", json!({"x-kubernetes-list-type": "set"})));
    let edition = |spec| manifest(&w.widget_kind, "a", json!({"spec": spec}));
    let delivery = Delivery::start(&w, &[edition(json!({"size": 1, "tags": []}))]);
    publish(&w, &[edition(json!({"size": 1}))]);
    w.widget(&w.east, "a").wait_field("/spec", json!({"size": 1}));
    delivery.assert_converged();
}

#[test]
fn force_says_why_it_does_not_replace() {
    let w = World::new();
    w.deny(
        &json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["UPDATE"]}),
        &json!({"expression": "object.data == oldObject.data", "reason": "Forbidden", "message": "it is locked"}),
    );
    let edition = |value: &str| {
        let ports = json!([{"port": 80, "nodePort": 30071}]);
        let body = json!({"spec": {"type": "LoadBalancer", "loadBalancerClass": value, "ports": ports}});
        [config_map("locked", value), manifest(SERVICE, "fixed", body)]
            .map(|it| annotated(it, "bindery.dev/force", "true"))
    };
    let Delivery { binding, .. } = Delivery::start(&w, &edition("one"));
    let copies = edition("one").map(|manifest| copy_of(&w, &w.east, &manifest));
    let uids = copies.each_ref().map(|copy| copy.uid());
    let dry_run = || {
        w.east.request(Verb::Patch, &format!("{}?dryRun=All", copies[0].path()), &json!({"data": {"a": ""}}))
    };
    eventually("the policy to be in force", dry_run, |reply| reply.code == 403);

    publish(&w, &edition("two"));
    for (name, words) in
        [("locked", ["it is locked", "not replaced"]), ("fixed", ["nodePort", "not replaced"])]
    {
        assert_mentions(binding.wait_problem(name, "Rejected")["message"].as_str().unwrap(), &words);
    }
    assert_eq!(copies.each_ref().map(|copy| copy.uid()), uids);
}

#[test]
fn a_bound_object_that_is_too_large_for_our_markers_is_rejected_and_delays_no_other() {
    let w = World::new();
    w.consumer.install(w.widget_crd());
    let large = w.widget(&w.consumer, "large");
    let (mut fits, mut too_much) = (1_560_000, 1_573_000);
    while too_much - fits > 50 {
        let size = usize::midpoint(fits, too_much);
        let reply = large.try_apply(json!({"spec": {"color": "x".repeat(size)}}));
        *(if reply.code < 300 { &mut fits } else { &mut too_much }) = size;
    }
    w.offer(&w.east);
    w.connect("east", &w.east.kubeconfig());
    w.widget(&w.consumer, "small").apply(json!({"spec": {"size": 1}}));
    let binding =
        w.bind("main", w.widget_spec(json!({"resources": [{"name": w.widgets, "schema": "External"}]})));

    assert_mentions(binding.wait_problem("large", "Rejected")["message"].as_str().unwrap(), &["too large"]);
    binding.wait_true("Connected");
    w.widget(&w.east, "small").wait_exists();
}

#[test]
fn a_plain_edit_of_an_adopted_copy_is_one_write_and_no_dry_run() {
    let w = World::idle();
    w.start(&["--poll-window", "5m"]);
    let copy = copy_of(&w, &w.east, &deployment("web", 1));
    copy.deploy_as("helm", deployment("web", 1));
    let Delivery { proxy, .. } = Delivery::start(&w, &[deployment("web", 2)]);
    wait_idle(&[&proxy]);

    publish(&w, &[merged(deployment("web", 3), json!({"spec": {"paused": true}}))]);
    copy.wait_field("/spec/replicas", 3);
    let mut about_it = wait_idle(&[&proxy]);
    about_it.retain(|request| request.path == copy.path());
    assert!(matches!(&about_it[..], [only] if only.is_write()), "{about_it:#?}");
}

#[test]
fn a_policy_that_keeps_a_dropped_account_in_place_is_reported() {
    let w = World::new();
    let policy = w.deny(
        &json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["*"]}),
        &json!({"expression": "has(object.spec.template.spec.serviceAccountName)", "message": "name an account"}),
    );
    let (web, account) = (deployment("web", 1), format!("{POD}/serviceAccountName"));
    let copy = copy_of(&w, &w.east, &web);
    let dry_run = || w.east.request(Verb::Apply, &format!("{}?dryRun=All", copy.path()), &web);
    eventually("the policy to be in force", dry_run, |reply| reply.code == 422);
    let delivery = Delivery::start(&w, &[with(web.clone(), &account, json!("admin"))]);

    publish(&w, &[web]);
    delivery.binding.wait_message("Ready", "Rejected", &["name an account", "keeps a value"]);
    policy.delete();
    copy.wait_field(&account, Value::Null);
    delivery.assert_converged();
}
