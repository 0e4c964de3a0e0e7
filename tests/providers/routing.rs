//! Which provider a new object goes to. An outage never changes the answer.

use serde_json::{Value, json};

use super::{
    CLUSTER_ID, PLACED_ON, assert_copies, bind_both, connect_both, create_for, listing, offer_both,
    wait_providers,
};
use crate::harness::{Action, Crd, PROBLEM, Request, World, assert_mentions, create, sized, widget_rights};

#[test]
fn an_object_goes_to_the_provider_that_it_names_and_else_to_the_default() {
    let w = World::new();
    let binding = bind_both(&w, json!({"interval": "1h"}));
    let (by_name, by_id) = (create_for(&w, "by-name", "east"), create_for(&w, "by-id", &w.west.id));
    let (silent, astray) = (create(&w, "silent"), create_for(&w, "astray", "north"));
    by_name.wait_field(PLACED_ON, w.east.id.as_str());
    by_id.wait_field(PLACED_ON, w.west.id.as_str());
    w.widget(&w.east, "by-name").patch_status(json!({"phase": "InTheEast"}));
    w.widget(&w.west, "by-id").patch_status(json!({"phase": "InTheWest"}));
    by_name.wait_field("/status/phase", "InTheEast");
    by_id.wait_field("/status/phase", "InTheWest");

    let ambiguity = binding.wait_problem("silent", "AmbiguousProvider");
    assert_mentions(ambiguity["message"].as_str().unwrap(), &[CLUSTER_ID, "defaultProvider"]);
    let unknown = binding.wait_problem("astray", "UnknownProvider");
    assert_mentions(unknown["message"].as_str().unwrap(), &["north"]);
    silent.wait_event("AmbiguousProvider");
    for object in [&silent, &astray] {
        assert_eq!(object.field("/metadata/finalizers"), Value::Null, "{object} has no copy to wait for");
    }
    assert_copies(&w, &["by-name"], &["by-id"]);

    binding.patch(json!({"spec": {"defaultProvider": "west"}}));
    w.widget(&w.west, "silent").wait_exists();
    silent.wait_field(PROBLEM, Value::Null);
    astray.annotate(CLUSTER_ID, "east");
    binding.wait_synced(4);

    binding.patch(json!({"spec": {"defaultProvider": w.east.id}}));
    binding.wait_ready();
    create(&w, "later");
    binding.wait_synced(5);
    assert_copies(&w, &["astray", "by-name", "later"], &["by-id", "silent"]);
}

#[test]
fn the_only_provider_that_offers_a_resource_gets_it_and_an_outage_makes_none_the_only_one() {
    let w = World::new();
    offer_both(&w);
    let gadgets = w.west.install(Crd::new(&w.group, "Gadget")).name;
    let gadget_kind = format!("{}/v1/Gadget", w.group);
    let proxy = w.proxy(&w.east);
    w.connect("east", &proxy.kubeconfig());
    w.connect("west", &w.west.kubeconfig());
    let resources = json!([{"name": gadgets}, {"name": w.widgets}]);
    let binding = w.bind("main", listing(&w, &["east", "west"], json!({"resources": resources})));
    binding.wait_ready();
    let offers =
        json!([{"name": gadgets, "providers": ["west"]}, {"name": w.widgets, "providers": ["east", "west"]}]);
    binding.wait_field("/status/resources", offers.clone());

    proxy.refuse();
    wait_providers(&binding, &[("east", "Unreachable"), ("west", "Connected")]);
    binding.wait_field("/status/summary/providers", "1/2");
    for name in ["in-the-outage", "after-a-restart"] {
        let widget = create(&w, name);
        w.consumer.object(&gadget_kind, &w.ns, name).apply(sized(1));
        w.west.object(&gadget_kind, &w.ns, name).wait_exists();
        widget.wait_event("AmbiguousProvider");
        w.controller().restart();
    }
    assert_eq!(binding.sweep()["status"]["resources"], offers);
    assert_copies(&w, &[], &[]);
}

#[test]
fn a_provider_that_hangs_delays_no_other_and_keeps_its_objects() {
    let w = World::new();
    offer_both(&w);
    let proxy = w.proxy(&w.east);
    connect_both(&w);
    w.connect("east", &proxy.kubeconfig());
    // A deadline far beyond the test's own, so that progress shows that nothing waits for a request.
    let changes = json!({"defaultProvider": "east", "timeout": "10m"});
    let binding = w.bind("main", listing(&w, &["east", "west"], changes));
    binding.wait_ready();

    proxy.set_rule(|_| Action::Hang);
    proxy.forget();
    create(&w, "waiting");
    proxy.wait_requests(1, |request| request.status.is_none());
    let (object, copy) = (create_for(&w, "served", "west"), w.widget(&w.west, "served"));
    copy.wait_exists();
    copy.patch_status(json!({"phase": "Running"}));
    object.wait_field("/status/phase", "Running");

    w.controller().restart();
    object.patch(sized(2));
    copy.wait_field("/spec/size", 2);
    create_for(&w, "newcomer", "west");
    w.widget(&w.west, "newcomer").wait_exists();
    object.delete();
    object.wait_gone();
    assert_copies(&w, &[], &["newcomer"]);

    proxy.heal();
    binding.wait_synced(2);
    assert_copies(&w, &["waiting"], &["newcomer"]);
}

#[test]
fn a_binding_is_not_ready_until_its_objects_could_be_listed_for_routing() {
    let w = World::idle();
    let proxy = w.start_behind_proxy(&[]);
    let binding = bind_both(&w, json!({"interval": "1h", "defaultProvider": "east"}));
    binding.wait_ready();

    // Links list whole objects. Only the list that finds the objects of no link asks for metadata.
    proxy.set_rule(|request| {
        let of_metadata = request.header("accept").contains("PartialObjectMetadataList");
        Action::status(500).when(request.lists("widgets") && of_metadata)
    });
    binding.patch(json!({"spec": {"defaultProvider": "west"}}));
    binding.wait_message("Ready", "Unreachable", &["list", "widgets"]);

    proxy.heal();
    binding.wait_ready();
}

#[test]
fn a_report_about_an_object_of_no_provider_is_written_again_after_it_failed() {
    let w = World::idle();
    let proxy = w.start_behind_proxy(&[]);
    let binding = bind_both(&w, json!({"interval": "1h"}));
    binding.wait_ready();

    let about_it = |request: &Request| request.is_write() && request.path.ends_with("/widgets/astray");
    proxy.set_rule(move |request| Action::status(500).when(about_it(request)));
    let astray = create_for(&w, "astray", "north");
    proxy.wait_requests(2, about_it);
    proxy.heal();
    astray.wait_event("UnknownProvider");

    astray.delete();
    binding.wait_ready();
}

#[test]
fn a_selected_namespace_that_the_account_cannot_list_is_left_out_of_routing_too() {
    let w = World::new();
    let (account, closed) = (w.consumer.account(&w.ns, "narrow"), format!("{}-closed", w.id));
    w.consumer.install(w.widget_crd());
    account.grant(&w.ns, &widget_rights(&w.group));
    let selector = json!({"matchLabels": {&w.id: "yes"}});
    let resources = json!([{"name": w.widgets, "schema": "External"}]);
    let changes =
        json!({"serviceAccountName": "narrow", "namespaceSelector": selector, "resources": resources});
    let binding = bind_both(&w, changes);
    binding.wait_message("Ready", "Succeeded", &["matches no namespace"]);

    w.consumer.namespace(&closed);
    account.grant(&closed, &widget_rights(&w.group));
    for name in [&w.ns, &closed] {
        w.consumer.namespace(name).label(&w.id, "yes");
    }
    binding.wait_field("/status/inventory/0/namespaces", json!([w.ns, closed]));
    account.grant(&closed, &[]);
    binding.patch(json!({"spec": {"defaultProvider": "west"}}));
    binding.sweep();
    binding.wait_ready();
}
