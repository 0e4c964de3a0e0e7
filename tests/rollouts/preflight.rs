//! What stops a revision before anything is written.

use serde_json::{Value, json};

use super::{app, plain, rollout, stages, start, versions, wait_phase};
use crate::{
    harness::{Action, Crd, World, assert_mentions, merged, with},
    manifests::{annotated, config_map, deployment, manifest, publish},
};

#[test]
fn a_refusal_on_production_stops_it_before_the_canary_and_is_tried_again() {
    let w = World::new();
    let schema = |most| w.widget_crd().with_field("size", json!({"type": "integer", "maximum": most}));
    let manifests = |size: i64| {
        [
            manifest(&w.widget_kind, "db", json!({"spec": {"size": size}})),
            config_map("settings", &size.to_string()),
        ]
    };
    w.east.install(schema(9).without_status_subresource());
    w.west.install(schema(1).without_status_subresource());
    let (binding, _) = start(&w, &manifests(1), plain());

    publish(&w, &manifests(2));
    binding.wait_message("Ready", "PreflightFailed", &["west", "spec.size"]);
    assert_mentions(&rollout(&w, "status", &["--watch"]).failed(), &["PreflightFailed"]);
    binding.sweep();
    assert_eq!(versions(&w), ["1", "1"]);
    w.west.install(schema(9).without_status_subresource());
    binding.wait_ready();
    assert_eq!(versions(&w), ["2", "2"]);
}

#[test]
fn it_refuses_a_typo_or_an_immutable_change_and_skip_gets_past_it() {
    let w = World::new();
    let (binding, _) = start(&w, &app(1), plain());
    let relabelled = merged(
        deployment("web", 1),
        json!({"spec": {"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}}}}),
    );
    for (web, words) in [
        (relabelled, "immutable"),
        (with(deployment("web", 1), "/kind", json!("Deploymnet")), "Deploymnet"),
        (with(deployment("web", 1), "/spec/replicsa", json!(2)), "replicsa"),
    ] {
        publish(&w, &[web, config_map("settings", "2")]);
        binding.wait_message("Ready", "PreflightFailed", &[words]);
        assert_eq!(versions(&w), ["1", "1"]);
    }
    rollout(&w, "skip", &[]).ok();
    binding.wait_message("Ready", "RolledBack", &["east", "replicsa"]);
    assert_eq!(versions(&w), ["1", "1"]);
}

#[test]
fn it_passes_what_the_revision_itself_makes_possible_and_only_warns_of_a_server_in_trouble() {
    let w = World::new();
    let proxy = w.proxy(&w.west);
    super::connect(&w, "west", &proxy.kubeconfig(), "prod");
    let fixed = |value| {
        annotated(with(config_map("fixed", value), "/immutable", json!(true)), "bindery.dev/force", "true")
    };
    let (binding, _) = start(&w, &[fixed("1")], plain());

    proxy.set_rule(|request| {
        Action::status(500).when(request.query.contains("dryRun") && request.path.ends_with("/settings"))
    });
    let (namespace, crd) =
        (format!("{}-new", w.id), Crd::new(&w.group, "Widget").without_status_subresource());
    let widget =
        manifest(&w.widget_kind, "db", json!({"metadata": {"namespace": namespace}, "spec": {"size": 1}}));
    let inside = with(config_map("inside", ""), "/metadata/namespace", json!(namespace));
    publish(
        &w,
        &[
            manifest("v1/Namespace", &namespace, json!({})),
            crd.into(),
            widget,
            inside,
            fixed("2"),
            config_map("settings", "2"),
        ],
    );
    binding.wait_synced(12);
    assert_mentions(
        binding.wait_event("PreflightIncomplete")["message"].as_str().unwrap(),
        &["west", "settings"],
    );
    assert!(binding.events().iter().all(|event| event["reason"] != "PreflightFailed"));
}

#[test]
fn a_mistyped_canary_sends_nothing_to_production() {
    let w = World::new();
    let (binding, _) = start(
        &w,
        &[config_map("settings", "1")],
        stages(json!({"providerSelector": {"matchLabels": {"ring": "cnaary"}}}), json!({})),
    );
    publish(&w, &[config_map("settings", "2")]);
    binding.wait_message("Ready", "EmptyStage", &["canary"]);
    binding.sweep();
    assert_eq!(versions(&w), ["1", "1"]);
    w.secret(&w.consumer, "west").label("ring", "cnaary");
    binding.wait_ready();
    assert_eq!(versions(&w), ["2", "2"]);
}

#[test]
fn the_loss_of_the_last_source_and_a_restore_without_status_go_through_the_stages() {
    let w = World::new();
    let (binding, _) =
        start(&w, &[config_map("settings", "1")], stages(json!({}), json!({"approval": true})));
    w.controller().kill();
    binding.patch(json!({"spec": {"manifests": null}}));
    w.controller().restart();
    w.config_map(&w.east, "settings").wait_gone();
    wait_phase(&binding, "AwaitingApproval");
    assert_eq!(versions(&w), [Value::Null, json!("1")]);

    w.controller().kill();
    crate::harness::wipe(&binding);
    publish(&w, &[config_map("settings", "2")]);
    w.bind("main", super::fleet(stages(json!({}), json!({"approval": true}))));
    w.controller().restart();
    wait_phase(&binding, "AwaitingApproval");
    assert_eq!(versions(&w), ["2", "1"]);
}

#[test]
fn the_api_server_refuses_a_wrong_rollout() {
    let w = World::idle();
    let binding = w.consumer.object(crate::harness::BINDING, &w.ns, "main");
    let selected = |name| json!({"name": name, "providerSelector": {"matchLabels": {"a": "b"}}});
    for (rollout, words) in [
        (json!({"stages": [selected("a"), selected("a")]}), "uplicate"),
        (json!({"stages": [{"name": "a"}, selected("b")]}), "must be the last"),
        (json!({"stages": [{"name": "a", "providerSelector": {}}, {"name": "b"}]}), "must be the last"),
        (json!({"stages": [selected("rest")]}), "another name"),
        (json!({"stages": [{"name": "Prod 1"}]}), "name"),
        (json!({"stages": [{"name": "a", "maxParallel": 0}]}), "at least 1"),
        (json!({"stages": [{"name": "a", "maxParallel": "2"}]}), "without quotes"),
        (json!({"stages": [{"name": "a", "maxParallel": "101%"}]}), "100%"),
        (json!({"stages": [{"name": "a", "maxFailures": -1}]}), "maxFailures"),
        (json!({"stages": [{"name": "a", "soak": "10"}]}), "duration"),
        (json!({"onFailure": "rollback"}), "Halt"),
        (json!({"historyLimit": 0}), "historyLimit"),
    ] {
        let reply = binding.try_apply(json!({"spec": super::fleet(rollout.clone())}));
        assert!(reply.code >= 400, "{rollout} was accepted");
        assert_mentions(reply.json()["message"].as_str().unwrap(), &[words]);
    }
}

#[test]
fn a_change_to_one_crd_excuses_no_object_of_another() {
    let w = World::new();
    let crd = |kind| Crd::new(&w.group, kind).without_status_subresource();
    let edition = |other: Crd, size: Value| {
        [crd("Widget").into(), other.into(), manifest(&w.widget_kind, "db", json!({"spec": {"size": size}}))]
    };
    let (binding, _) = start(&w, &edition(crd("Gadget"), json!(1)), plain());
    publish(&w, &edition(crd("Gadget").with_field("added", json!({"type": "string"})), json!("large")));
    binding.wait_message("Ready", "PreflightFailed", &["db", "size"]);
}

#[test]
fn a_hand_edit_that_cannot_be_repaired_stops_no_other_change() {
    let w = World::new();
    let edition = |version| [config_map("settings", version), config_map("locked", "ours")];
    let (binding, _) = start(&w, &[&edition("1")[..], &[config_map("dropped", "")]].concat(), plain());
    w.config_map(&w.west, "locked").patch(json!({"data": {"key": "theirs"}, "immutable": true}));
    binding.wait_problem("locked", "Rejected");

    publish(&w, &edition("2"));
    w.config_map(&w.west, "dropped").wait_gone();
    wait_phase(&binding, "Complete");
    assert_eq!(versions(&w), ["2", "2"]);
    binding.wait_message("Ready", "Rejected", &["locked", "west"]);
}

#[test]
fn a_field_that_a_dependency_has_yet_to_bring_does_not_keep_the_canary_waiting() {
    let w = World::new();
    let base = |crd: Crd| {
        let text = crate::manifests::file(&[crd.without_status_subresource().into()]);
        w.config_map(&w.consumer, "base").apply_data(json!({"all.yaml": text}));
    };
    let widget = |spec| [manifest(&w.widget_kind, "db", json!({"spec": spec}))];
    base(w.widget_crd());
    super::connect(&w, "east", &w.east.kubeconfig(), "canary");
    super::connect(&w, "west", &w.west.kubeconfig(), "prod");
    let sources = json!({"manifests": [{"configMapRef": {"name": "base"}}]});
    let first = w.bind("base", merged(super::fleet(Value::Null), sources));
    first.wait_synced(2);
    first.patch(json!({"spec": {"rollout": stages(json!({}), json!({"approval": true}))}}));
    first.wait_ready();
    let (binding, _) = start(&w, &widget(json!({"size": 1})), plain());
    binding.patch(json!({"spec": {"dependsOn": [{"name": "base"}]}}));
    binding.wait_ready();

    base(w.widget_crd().with_field("added", json!({"type": "string"})));
    wait_phase(&first, "AwaitingApproval");
    publish(&w, &widget(json!({"size": 1, "added": "new"})));
    w.widget(&w.east, "db").wait_field("/spec/added", "new");
    binding.wait_message("Ready", "Progressing", &["prod", "west"]);
}
