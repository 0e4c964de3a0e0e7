use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{clarify, covers, drop_taken, owned_part};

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
}

fn recordings() -> Vec<Recording> {
    serde_yaml::from_str(include_str!("recorded.yaml")).unwrap()
}

fn map(value: &Value) -> &Map<String, Value> {
    value.as_object().unwrap()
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
            let ours = clarify(&edit.ours, [edit.theirs.as_str()]);
            assert_eq!(!covers(&ours, &recording.desired), edit.drift, "{}: {}", recording.name, edit.name);
        }
    }
}

#[test]
fn an_emptied_map_is_told_from_an_atomic_one_by_other_entries() {
    let (ours, desired) = (r#"{"f:spec":{}}"#, json!({"spec": {"size": "s"}}));
    assert!(covers(ours, map(&desired)));
    assert!(covers(&clarify(ours, [ours]), map(&desired)));
    assert!(!covers(&clarify(ours, [r#"{"f:spec":{"f:size":{}}}"#]), map(&desired)));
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
