use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{drop_taken, drops_any, first_change, survey};
use crate::decide::view::owned_part;

#[derive(Deserialize)]
struct Recording {
    name: String,
    desired: Map<String, Value>,
    applied: String,
    edits: Vec<Edit>,
}

#[derive(Deserialize)]
struct Edit {
    #[serde(rename = "edit")]
    name: String,
    drift: bool,
    ours: String,
    theirs: String,
    /// A merge patch, where the verdict depends on what the edit has left.
    live: Option<Value>,
}

fn recordings() -> Vec<Recording> {
    serde_yaml::from_str(include_str!("recorded.yaml")).unwrap()
}

fn map(value: &Value) -> &Map<String, Value> {
    value.as_object().unwrap()
}

fn covers(survey: &str, desired: &Map<String, Value>) -> bool {
    first_change(survey, desired).is_none()
}

fn surveyed(ours: &str, theirs: &str, mut live: Value) -> String {
    let entry = |manager, fields| json!({"manager": manager, "operation": "Apply", "fieldsV1": serde_json::from_str::<Value>(fields).ok()});
    live["metadata"] = json!({"managedFields": [entry("bindery", ours), entry("other", theirs)]});
    survey(&serde_json::from_str(&live.to_string()).unwrap())
}

#[test]
fn our_items_must_keep_their_order_whatever_stands_between_them() {
    let item = json!({".": {}, "f:name": {}});
    let ours = json!({"f:list": {r#"k:{"name":"a"}"#: item, r#"k:{"name":"b"}"#: item}}).to_string();
    let list =
        |names: &str| json!({"list": names.chars().map(|name| json!({"name": name})).collect::<Value>()});
    for (live, in_order) in [("ab", true), ("xayb", true), ("ba", false), ("bxa", false)] {
        assert_eq!(covers(&surveyed(&ours, "{}", list(live)), map(&list("ab"))), in_order, "{live}");
    }
}

#[test]
fn a_source_drops_a_field_only_if_we_own_one_that_it_lacks() {
    let ours =
        r#"{"f:spec":{"f:a":{},"f:tags":{"v:1":{}},"f:list":{"k:{\"name\":\"x\"}":{"f:name":{},"f:b":{}}}}}"#;
    let whole = json!({"spec": {"a": 1, "tags": [1], "list": [{"name": "x", "b": 1}]}});
    for (change, drops) in [
        (json!({"a": 2, "new": 1, "tags": [2, 1]}), false),
        (json!({"a": null}), true),
        (json!({"tags": [2]}), true),
        (json!({"list": [{"name": "x"}]}), true),
        (json!({"list": [{"name": "y", "b": 1}]}), true),
    ] {
        let mut desired = whole.clone();
        json_patch::merge(&mut desired["spec"], &change);
        assert_eq!(drops_any(ours, map(&desired)), drops, "{change}");
    }
}

#[test]
fn what_was_just_applied_has_not_drifted() {
    for Recording { name, desired, applied, .. } in recordings() {
        assert!(covers(&applied, &desired), "{name}");
    }
}

#[test]
fn only_the_fields_that_others_have_taken_are_dropped() {
    let ours = json!({"f:spec": {"f:shared": {}, "f:ports": {r#"k:{"port":80}"#: {".": {}, "f:port": {}}}}});
    let ports = json!({r#"k:{"port":80}"#: {"f:name": {}}, r#"k:{"port":81}"#: {".": {}, "f:port": {}}});
    let theirs = json!({"f:spec": {"f:shared": {}, "f:taken": {}, "f:ports": ports}});
    let mut desired = json!({"spec": {
        "shared": 1, "taken": 2, "new": 3,
        "ports": [{"port": 80, "name": "http"}, {"port": 81}, {"port": 82}],
    }});
    drop_taken(&ours.to_string(), [theirs.to_string().as_str()], &mut desired);
    assert_eq!(desired, json!({"spec": {"shared": 1, "new": 3, "ports": [{"port": 80}, {"port": 82}]}}));
}

#[test]
fn only_an_edit_to_our_fields_is_drift() {
    for recording in recordings() {
        for edit in &recording.edits {
            let mut live = json!(recording.desired);
            edit.live.iter().for_each(|patch| json_patch::merge(&mut live, patch));
            let ours = surveyed(&edit.ours, &edit.theirs, live);
            assert_eq!(!covers(&ours, &recording.desired), edit.drift, "{}: {}", recording.name, edit.name);
        }
    }
}

#[test]
fn an_emptied_map_is_told_from_an_atomic_one_by_other_entries() {
    let (ours, desired) = (r#"{"f:spec":{}}"#, json!({"spec": {"size": "s"}}));
    assert!(covers(ours, map(&desired)));
    assert!(covers(&surveyed(ours, ours, desired.clone()), map(&desired)));
    assert!(!covers(&surveyed(ours, r#"{"f:spec":{"f:size":{}}}"#, desired.clone()), map(&desired)));
}

#[test]
fn a_missing_or_broken_entry_owns_nothing() {
    for entry in ["", "{}", "null", "{", r#"{"f:data":1}"#, r#"{"f:data":{"k:{":{},"v:":{}}}"#] {
        assert!(!covers(entry, map(&json!({"data": ["a"]}))), "{entry}");
    }
}

#[test]
fn an_item_with_a_defaulted_key_does_not_pass_for_its_twin() {
    let only_udp =
        json!({"f:ports": {r#"k:{"port":53,"protocol":"UDP"}"#: {"f:port": {}, "f:protocol": {}}}});
    let desired = json!({"ports": [{"port": 53}, {"port": 53, "protocol": "UDP"}]});
    assert!(!covers(&only_udp.to_string(), map(&desired)));
}

#[test]
fn the_owned_part_leaves_out_what_others_added() {
    let entry = json!({"f:spec": {
        "f:dropped": {},
        "f:selector": {},
        "f:tags": {r#"v:"old""#: {}},
        "f:ports": {r#"k:{"port":53,"protocol":"TCP"}"#: {".": {}, "f:port": {}}},
    }});
    let live = json!({
        "kind": "Thing",
        "metadata": {"name": "a", "uid": "u", "creationTimestamp": "2024-01-01T00:00:00Z"},
        "spec": {
            "dropped": 1, "taken": 2, "foreign": 3,
            "selector": {"a": "b", "c": "d"},
            "tags": ["old", "foreign", "new"],
            "ports": [
                {"port": 53, "protocol": "UDP", "name": "foreign"},
                {"port": 53, "protocol": "TCP", "name": "renamed"},
                {"port": 80, "protocol": "TCP"},
            ],
        },
        "status": {"phase": "Up"},
    });
    let desired = json!({
        "kind": "Thing",
        "metadata": {"name": "a", "creationTimestamp": null},
        "spec": {
            "taken": 1, "added": 1, "selector": {"a": "b"}, "tags": ["new"],
            "ports": [{"port": 53, "name": "dns"}, {"port": 80}],
        },
    });
    let expected = json!({
        "kind": "Thing",
        "metadata": {"name": "a"},
        "spec": {
            "dropped": 1, "taken": 2, "selector": {"a": "b", "c": "d"}, "tags": ["old", "new"],
            "ports": [{"port": 53, "name": "renamed"}, {"port": 80}],
        },
    });
    assert_eq!(&owned_part(&entry.to_string(), map(&live), map(&desired)), map(&expected));
}

/// The entry for a value whose maps are granular and declared, without the leaf that `spare` counts down to.
fn entry_for(value: &Value, spare: &mut i32) -> Option<Value> {
    let Some(fields) = value.as_object() else {
        *spare -= 1;
        return (*spare != -1).then(|| json!({}));
    };
    let listed: Map<String, Value> = fields
        .iter()
        .filter_map(|(name, value)| Some((format!("f:{name}"), entry_for(value, spare)?)))
        .collect();
    (!listed.is_empty()).then_some(Value::Object(listed))
}

fn objects() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![any::<i64>().prop_map(Value::from), Just(json!("")), Just(json!([{"a": 1}]))];
    let spec = leaf.prop_recursive(4, 24, 4, |inner| {
        prop::collection::btree_map("[a-c.:]{1,2}", inner, 1..4)
            .prop_map(|fields| Value::Object(fields.into_iter().collect()))
    });
    spec.prop_map(|spec| json!({"spec": spec}))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, cases: 256, ..Config::default() })]

    #[test]
    fn losing_any_one_field_is_drift(desired in objects(), lost in 0..12_i32) {
        let mut spare = lost;
        let entry = entry_for(&desired, &mut spare).unwrap_or_default().to_string();
        prop_assert_eq!(covers(&entry, map(&desired)), spare >= 0);
        prop_assert_eq!(&owned_part(&entry, map(&desired), map(&desired)), map(&desired));
    }
}
