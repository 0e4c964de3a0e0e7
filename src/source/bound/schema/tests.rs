use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::{
    Crd, changes::Changes, compare, derive, has_status_subresource, serves, storage_version, transition,
};
use crate::source::claims::jsonpath::Path;

fn object(properties: &Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// A served version whose spec has these string fields.
fn version(name: &str, storage: bool, fields: &[&str]) -> Value {
    let fields =
        Value::Object(fields.iter().map(|field| ((*field).to_owned(), json!({"type": "string"}))).collect());
    let schema = object(&json!({"spec": object(&fields)}));
    json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
}

/// A CRD as the server returns it.
fn crd(strategy: &str, versions: &[Value]) -> Crd {
    let names = json!({"kind": "Cache", "listKind": "CacheList", "plural": "caches", "singular": "cache"});
    serde_json::from_value(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "caches.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": names,
            "conversion": {"strategy": strategy}, "versions": versions,
        },
    }))
    .unwrap()
}

fn install(offered: &Crd, version: Option<&str>, installed: Option<&Crd>, stored: &[&str]) -> Crd {
    Crd {
        spec: derive(offered, version, installed).unwrap(),
        status: serde_json::from_value(json!({"storedVersions": stored})).unwrap(),
        ..Crd::default()
    }
}

/// The name of each version, and whether it is served and stored.
fn versions(crd: &Crd) -> Vec<(&str, bool, bool)> {
    crd.spec.versions.iter().map(|version| (version.name.as_str(), version.served, version.storage)).collect()
}

fn compare_roots(from: &Value, to: &Value) -> Changes {
    let spec = |schema: &Value| {
        crd(
            "None",
            &[json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}})],
        )
        .spec
    };
    compare(&spec(from), "v1", &spec(to), "v1")
}

/// Compares two schemas of the field `.x`.
fn compare_fields(from: &Value, to: &Value) -> Changes {
    compare_roots(&object(&json!({"x": from})), &object(&json!({"x": to})))
}

#[test]
fn versions_are_looked_up_by_name() {
    let (mut old, mut new) = (version("v1", false, &[]), version("v2", true, &[]));
    old["served"] = json!(false);
    old["subresources"] = json!({});
    new["subresources"] = json!({"status": {}});
    let crd = crd("None", &[old, new]);
    assert_eq!(storage_version(&crd), Some("v2"));
    assert_eq!(["v1", "v2", "v3"].map(|name| serves(&crd, name)), [false, true, false]);
    assert_eq!(["v1", "v2", "v3"].map(|name| has_status_subresource(&crd, name)), [false, true, false]);
}

#[test]
fn without_a_webhook_the_spec_is_copied_as_the_server_would_return_it() {
    let returned = crd("None", &[version("v1", false, &["a"]), version("v2", true, &["a"])]);
    let mut written = returned.clone();
    written.spec.conversion = None;
    written.spec.preserve_unknown_fields = Some(false);
    written.spec.names.singular = None;
    written.spec.names.list_kind = None;
    assert_eq!(derive(&written, Some("v1"), Some(&returned)).unwrap(), returned.spec);
}

#[test]
fn with_a_webhook_one_version_is_served() {
    let offered = crd("Webhook", &[version("v1", false, &["a"]), version("v2", true, &["b"])]);
    assert_eq!(versions(&install(&offered, None, None, &[])), [("v2", true, true)]);
    assert_eq!(derive(&offered, Some("v1"), None).unwrap(), crd("None", &[version("v1", true, &["a"])]).spec);
}

#[test]
fn a_version_stays_unserved_for_as_long_as_it_is_recorded_as_stored() {
    let first = install(&crd("None", &[version("v1", true, &["a"])]), None, None, &["v1"]);
    for strategy in ["None", "Webhook"] {
        let offered = crd(strategy, &[version("v2", true, &["a"])]);
        let second = install(&offered, None, Some(&first), &["v1", "v2"]);
        assert_eq!(versions(&second), [("v2", true, true), ("v1", false, false)]);

        let migrated = install(&offered, None, Some(&second), &["v2"]);
        assert_eq!(migrated.spec, second.spec);
        assert_eq!(versions(&install(&offered, None, Some(&migrated), &["v2"])), [("v2", true, true)]);
    }
}

#[test]
fn a_legacy_crd_that_prunes_nothing_keeps_every_field() {
    let mut offered = crd("None", &[version("v1", true, &["a"])]);
    offered.spec.preserve_unknown_fields = Some(true);
    let open = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let expected = crd("None", &[json!({"name": "v1", "served": true, "storage": true, "schema": open})]);
    assert_eq!(derive(&offered, None, None).unwrap(), expected.spec);
}

#[test]
fn what_cannot_be_installed_is_refused_with_its_cause() {
    for strategy in ["None", "Webhook"] {
        let offered = crd(strategy, &[version("v1", true, &[])]);
        let (mut scoped, mut renamed) = (offered.clone(), offered.clone());
        scoped.spec.scope = "Cluster".to_owned();
        renamed.spec.names.kind = "Store".to_owned();
        for (result, expected) in [
            (
                derive(&offered, Some("v2"), None),
                "does not serve version v2; set the resource's version to v1",
            ),
            (derive(&offered, None, Some(&scoped)), "scope is Namespaced and the installed CRD's is Cluster"),
            (derive(&offered, None, Some(&renamed)), "kind is Cache and the installed CRD's is Store"),
        ] {
            let message = result.unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}

#[test]
fn each_difference_is_sorted_and_named_by_path() {
    let text = json!({"type": "string"});
    let (empty, one) = (object(&json!({})), object(&json!({"a": text})));
    let list = |item: &Value| json!({"type": "array", "items": item});
    let map = |value: &Value| json!({"type": "object", "additionalProperties": value});
    let open = |fields: &Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": fields});
    let required = |names: [&str; 2]| json!({"type": "object", "required": names});
    let documented =
        json!({"type": "string", "description": "d", "title": "t", "example": "e", "nullable": false});
    let five = object(&json!({"a": text, "b": text, "c": text, "d": text, "e": text}));
    for (from, to, expected) in [
        (&text, &documented, "changes nothing"),
        (&required(["a", "b"]), &required(["b", "a"]), "changes nothing"),
        (&required(["a", "b"]), &required(["a", "c"]), "alters .x"),
        (&text, &json!({"type": "string", "maxLength": 3}), "alters .x"),
        (&text, &json!({"type": "string", "enum": ["a"]}), "alters .x"),
        (&text, &json!({"type": "string", "x-kubernetes-validations": [{"rule": "true"}]}), "alters .x"),
        (&one, &text, "removes .x"),
        (&json!({"x-kubernetes-int-or-string": true}), &text, "removes .x"),
        (&object(&json!({"deep": one})), &one, "removes .x.deep; adds .x.a"),
        (&list(&one), &list(&empty), "removes .x[*].a"),
        (&map(&empty), &map(&one), "adds .x.*.a"),
        (&map(&text), &empty, "removes .x.*"),
        (&map(&json!(true)), &map(&json!(false)), "removes .x.*"),
        (&open(&json!({})), &empty, "removes .x.*"),
        (&empty, &open(&json!({})), "adds .x.*"),
        (&open(&json!({})), &open(&json!({"a": text})), "adds .x.a"),
        (&open(&json!({})), &open(&json!({"b": one})), "removes .x.b.*; adds .x.b"),
        (&empty, &five, "adds .x.a, .x.b, .x.c and 2 more"),
    ] {
        let changes = compare_fields(from, to);
        assert_eq!(changes.describe(), expected, "{from} to {to}");
        assert_eq!(changes.is_empty(), expected == "changes nothing");
    }
}

#[test]
fn the_fields_of_every_resource_need_not_be_declared() {
    let declared = object(&json!({"apiVersion": {"type": "string"}, "metadata": {"type": "object"}}));
    assert_eq!(compare_roots(&declared, &object(&json!({}))), Changes::default());
}

#[test]
fn defaults_are_found_at_any_depth() {
    let (plain, with) =
        (json!({"type": "string"}), |value: &str| json!({"type": "string", "default": value}));
    let from = object(&json!({"changed": with("a"), "gained": plain, "kept": with("a"), "lost": with("a")}));
    let nested = object(&json!({"inner": with("a")}));
    let to = object(
        &json!({"changed": with("b"), "gained": with("a"), "kept": with("a"), "lost": plain, "new": nested}),
    );
    let changes = compare_fields(&from, &to);
    assert_eq!(changes.added, [".x.new"]);
    assert_eq!(changes.defaults, [".x.changed", ".x.gained", ".x.lost", ".x.new.inner"]);
    assert_eq!(changes.newly_defaulted, [".x.changed", ".x.gained", ".x.new.inner"]);
}

#[test]
fn a_transition_compares_what_objects_will_pass_through() {
    let from = crd("None", &[version("v1", true, &["a", "b"]), version("v2", false, &["a"])]);
    let unserved = json!({"name": "v3", "served": false, "storage": false});
    for (to, expected) in [
        (vec![version("v1", true, &["a", "b"]), version("v2", false, &["a"])], "changes nothing"),
        (vec![version("v1", true, &["a", "b"]), unserved], "changes nothing"),
        (vec![version("v1", true, &["a", "b"]), version("v2", false, &[])], "removes .spec.a"),
        (vec![version("v1", false, &["a", "b"]), version("v2", true, &["a"])], "removes .spec.b"),
        (vec![version("v1", true, &["a", "b"]), version("v3", false, &["a"])], "removes .spec.b"),
        (vec![version("v3", true, &["a", "renamed"])], "removes .spec.b; adds .spec.renamed"),
    ] {
        assert_eq!(transition(&from.spec, &crd("None", &to).spec).describe(), expected, "{to:?}");
    }
}

fn schemas() -> impl Strategy<Value = Value> {
    let leaf = prop::option::of("[ab]").prop_map(|default| json!({"type": "string", "default": default}));
    leaf.prop_recursive(3, 16, 3, |inner| {
        prop::collection::btree_map("[abc]", inner, 0..3).prop_map(|fields| object(&json!(fields)))
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, cases: 128, ..Config::default() })]

    #[test]
    fn the_way_back_removes_what_was_added(from in schemas(), to in schemas()) {
        let (forth, back) = (compare_fields(&from, &to), compare_fields(&to, &from));
        prop_assert_eq!(forth.is_empty(), from == to);
        prop_assert!(forth.added.iter().all(|path| back.removed.contains(path)));
        prop_assert_eq!(forth.defaults, back.defaults);
    }

    #[test]
    fn a_claim_can_read_the_path_of_a_field_of_any_name(name in r"[a.*$' \[\]\\é]{0,4}") {
        let mut fields = json!({});
        fields[&name] = json!({"type": "string"});
        let added = compare_fields(&object(&json!({})), &object(&fields)).added.concat();
        let path = Path::parse(&added).unwrap();
        let mut value = json!({"x": {"other": "wrong"}});
        value["x"][&name] = json!("right");
        prop_assert_eq!(path.strings(&value), vec!["right"]);
        prop_assert!(path.may_read(&added) && !path.may_read(".x.other"));
    }
}
