use std::path::Path;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::{Document, SyntaxError, check, each};

fn parse(bytes: &[u8]) -> Result<Vec<Document>, SyntaxError> {
    let mut found = Vec::new();
    each(bytes, |mut document| check(&mut document.object).map(|()| found.push(document)))?;
    Ok(found)
}

const TYPE: &str = "apiVersion: v1\nkind: ConfigMap\n";

fn with_metadata(metadata: &str) -> String {
    format!("{TYPE}metadata: {metadata}\n")
}

fn fixture(file: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/manifests").join(file)).unwrap()
}

fn name(document: &Document) -> &str {
    document.object["metadata"]["name"].as_str().unwrap()
}

#[test]
fn a_name_may_hold_all_that_a_role_may() {
    let text = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: 'Café: who? #1'}";
    assert_eq!(name(&parse(text.as_bytes()).unwrap()[0]), "Café: who? #1");
}

#[test]
fn every_object_is_found_with_its_line() {
    let cases: [(&str, &[(&str, u64)]); 13] = [
        ("anchors.yaml", &[("anchors", 1)]),
        ("binary-data.yaml", &[("binary-data", 1)]),
        ("booleans.yaml", &[("booleans", 1)]),
        ("crlf-bom.yaml", &[("crlf-1", 1), ("crlf-2", 10)]),
        ("documents.yaml", &[("documents-1", 4), ("documents-2", 15), ("documents-3", 23)]),
        ("json-then-yaml.yaml", &[("mixed-1", 1), ("mixed-2", 3)]),
        ("keys.yaml", &[("keys", 1)]),
        ("list.json", &[("json-list-1", 5), ("json-list-2", 15)]),
        ("lists.yaml", &[("list-1", 4), ("list-2", 8), ("list-typed", 16)]),
        ("numbers.yaml", &[("numbers", 1)]),
        ("stream.json", &[("stream-1", 1), ("stream-2", 10), ("stream-3", 11)]),
        ("strings.yaml", &[("strings", 1)]),
        ("utf-16.yaml", &[("utf-16", 1)]),
    ];
    for (file, expected) in cases {
        let documents = parse(&fixture(file)).unwrap();
        let found: Vec<_> = documents.iter().map(|document| (name(document), document.line)).collect();
        assert_eq!(found, expected, "{file}");
    }
}

#[test]
fn a_repeated_top_level_key_is_refused_with_its_line() {
    let first = with_metadata("{name: first}");
    let item = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a},\n   metadata: {name: b}}";
    let json = "{\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\",\n\"metadata\": {\"name\": \"a\"},\n\"kind\": \"Secret\"}";
    for (text, line) in [
        (format!("{first}{first}"), 4),
        (format!("{first}---\n{first}data: {{}}\n'data': {{}}\n"), 9),
        (format!("apiVersion: v1\nkind: List\nitems:\n- {item}\n"), 5),
        (json.to_owned(), 3),
    ] {
        let error = parse(text.as_bytes()).unwrap_err();
        assert_eq!((error.line, error.message.contains("---")), (line, true), "{text}");
    }
}

#[test]
fn a_key_may_override_a_merged_one_or_be_repeated_deeper_down_as_for_kubectl() {
    let text =
        format!("{TYPE}<<: {{data: {{key: merged}}}}\nmetadata: {{name: a}}\ndata: {{key: one, key: two}}\n");
    assert_eq!(parse(text.as_bytes()).unwrap()[0].object["data"], json!({"key": "two"}));
}

#[test]
fn an_unknown_field_of_metadata_is_named_unless_it_may_be_a_piece_of_a_secret() {
    let refusal = |metadata: &str| parse(with_metadata(metadata).as_bytes()).unwrap_err().message;
    assert!(refusal("{name: a, namspace: shop}").contains("unknown field `namspace`"));
    assert!(refusal("{name: a, hunter2}").contains("unknown field;"));
    let exported = "{name: a, uid: x, resourceVersion: '1', creationTimestamp: null, managedFields: []}";
    assert_eq!(parse(with_metadata(exported).as_bytes()).unwrap().len(), 1);
}

#[test]
fn comments_and_empty_lists_hold_no_object() {
    for text in ["", "\n", "# comment\n---\n# comment", "apiVersion: v1\nkind: List\nitems:\n"] {
        assert_eq!(parse(text.as_bytes()), Ok(Vec::new()), "{text}");
    }
}

#[test]
fn the_items_of_a_typed_list_get_its_type() {
    let documents =
        parse(b"apiVersion: apps/v1\nkind: DeploymentList\nitems: [{metadata: {name: a}}]").unwrap();
    let expected = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}});
    assert_eq!(Some(&documents[0].object), expected.as_object());
}

#[test]
fn blank_metadata_is_tidied() {
    let cases = [
        ("{name: a, namespace: '', labels: null}", json!({"name": "a"})),
        ("{name: a, namespace: null, labels: {b: null}}", json!({"name": "a", "labels": {"b": ""}})),
        ("{name: 'system:a', namespace: b}", json!({"name": "system:a", "namespace": "b"})),
    ];
    for (metadata, expected) in cases {
        assert_eq!(parse(with_metadata(metadata).as_bytes()).unwrap()[0].object["metadata"], expected);
    }
}

#[test]
fn a_bad_object_is_named_by_line_and_field_and_never_quoted() {
    let list = "apiVersion: v1\nkind: List\nitems:\n";
    let cases = [
        ("hunter2".to_owned(), 1, "not a Kubernetes object"),
        ("[hunter2]".to_owned(), 1, "not a Kubernetes object"),
        ("{}".to_owned(), 1, "no kind"),
        ("---\n\nkind: hunter2".to_owned(), 3, "no apiVersion"),
        ("kind: A\napiVersion: a/hunter2/v1".to_owned(), 1, "apiVersion is"),
        ("kind: A\napiVersion: ../hunter2".to_owned(), 1, "apiVersion is"),
        (TYPE.to_owned(), 1, "no metadata.name"),
        (with_metadata("{name: ''}"), 1, "no metadata.name"),
        (with_metadata("{generateName: hunter2}"), 1, "generateName"),
        (with_metadata("{name: 12}"), 1, "metadata.name is not a string"),
        (with_metadata("{name: '..'}"), 1, "part of a URL"),
        (with_metadata("{name: 'a/hunter2'}"), 1, "part of a URL"),
        (with_metadata("{name: 'a%hunter2'}"), 1, "part of a URL"),
        (with_metadata("{name: a, namespace: 'a%2Fhunter2'}"), 1, "metadata.namespace is"),
        (with_metadata("{name: a, namespace: no}"), 1, "metadata.namespace is not a string"),
        (with_metadata("{name: a, labels: {hunter2: 1.0}}"), 1, "metadata.labels is not a string"),
        (with_metadata("{name: a, annotations: [hunter2]}"), 1, "metadata.annotations must be"),
        (format!("{list}  a: hunter2"), 1, "`items` must be"),
        (format!("{list}- hunter2"), 4, "not a Kubernetes object"),
        (format!("{list}- metadata: {{name: hunter2}}"), 4, "no kind"),
        (format!("{list}- {{apiVersion: v1, kind: List, items: []}}"), 4, "another list"),
        (format!("{TYPE}data: @hunter2"), 3, "in YAML"),
    ];
    for (text, line, cause) in cases {
        let SyntaxError { line: found, message } = parse(text.as_bytes()).unwrap_err();
        assert_eq!(found, line, "{text}: {message}");
        assert!(message.contains(cause) && !message.contains("hunter2"), "{text}: {message}");
    }
}

#[test]
fn a_full_config_map_is_within_the_limits() {
    let object = with_metadata("{name: a, labels: &labels {a: b}, annotations: *labels}") + "---\n";
    let count = (1 << 20) / object.len();
    assert_eq!(parse(object.repeat(count).as_bytes()).unwrap().len(), count);
}

#[test]
fn a_schema_of_fifty_levels_is_within_the_limits() {
    let schema = (0..50).fold(json!({"type": "string"}), |inner, _| json!({"properties": {"a": inner}}));
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "a"},
        "spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]},
    });
    for text in [crd.to_string(), serde_yaml::to_string(&crd).unwrap()] {
        assert_eq!(Some(&parse(text.as_bytes()).unwrap()[0].object), crd.as_object());
    }
}

#[test]
fn what_is_past_the_limits_is_refused() {
    let levels: Vec<_> = (1..40).map(|n| format!("- &a{n} [*a{0}, *a{0}]", n - 1)).collect();
    let doubling = format!("- &a0 {}\n{}", "x".repeat(1000), levels.join("\n"));
    let cases = [
        (doubling.into_bytes(), "expand too far"),
        (vec![b'['; 1 << 19], "levels deep"),
        (format!("a: [{}]", "{},".repeat(1 << 20)).into_bytes(), "too many values"),
        (format!("{{\"a\": [{}1]}}", "1,".repeat(1 << 20)).into_bytes(), "too many values"),
        (b"a: \xFF".to_vec(), "save it as UTF-8"),
    ];
    for (bytes, cause) in cases {
        let error = parse(&bytes).unwrap_err();
        assert!(error.message.contains(cause), "{error:?}");
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(2), failure_persistence: None, cases: 256, ..Config::default()
    })]

    #[test]
    fn a_damaged_file_gives_an_error_or_whole_objects(
        file in prop::sample::select(vec!["anchors.yaml", "lists.yaml", "numbers.yaml", "strings.yaml", "stream.json"]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), "[-:&*!|>#'\"{}\\[\\],?/ \t\r\né0]{0,3}"), 1..4),
    ) {
        let mut bytes = fixture(file);
        for (place, text) in edits {
            let tail = bytes.split_off(place.index(bytes.len()));
            bytes.extend(text.bytes().chain(tail.into_iter().skip(1)));
        }
        match parse(&bytes) {
            Ok(documents) => for document in &documents {
                prop_assert!(document.object.get("kind").is_some_and(Value::is_string));
                prop_assert!(!name(document).is_empty() && !name(document).contains(['/', '?', '#', ' ']));
            },
            Err(error) => prop_assert!(!error.message.is_empty() && error.line > 0),
        }
    }

    #[test]
    fn arbitrary_bytes_hold_no_object(bytes in any::<Vec<u8>>()) {
        prop_assert!(parse(&bytes).unwrap_or_default().is_empty());
    }
}
