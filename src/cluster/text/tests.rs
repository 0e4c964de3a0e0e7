//! The expected values of YAML and JSON are what kubectl 1.34 makes of the same text.

use ::base64::{Engine, engine::general_purpose::STANDARD};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::{MAX_DEPTH, SyntaxError, base64, decode, documents};

fn read(text: &str) -> Result<Vec<Value>, SyntaxError> {
    Ok(documents(text, 1 << 20)?.into_iter().map(|document| document.value).collect())
}

fn assert_values(cases: &[(&str, Value)]) {
    for (text, value) in cases {
        assert_eq!(read(&format!("key: {text}")), Ok(vec![json!({"key": value})]), "{text}");
    }
}

#[test]
fn a_byte_order_mark_names_the_encoding() {
    let cases: [(&[u8], Option<&str>); 8] = [
        (b"", Some("")),
        (b"a\xC3\xA9", Some("aé")),
        (b"\xEF\xBB\xBFa\xC3\xA9", Some("aé")),
        (b"\xFF\xFEa\0\xE9\0", Some("aé")),
        (b"\xFE\xFF\0a\0\xE9", Some("aé")),
        (b"a\xE9", None),
        (b"\xFF\xFEa", None),
        (b"\xFF\xFE\0\xD8", None),
    ];
    for (bytes, text) in cases {
        assert_eq!(decode(bytes).as_deref(), text, "{bytes:?}");
    }
}

#[test]
fn base64_may_be_wrapped_or_unpadded() {
    for text in ["aGVsbG8=", "aGVsbG8", " aGVs\r\n\tbG8=\n"] {
        assert_eq!(base64(text), Some(b"hello".to_vec()), "{text:?}");
    }
    for text in ["a", "aGVs!bG8=", "aGk=aGk="] {
        assert_eq!(base64(text), None, "{text:?}");
    }
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    assert_values(&[
        ("[y, Yes, ON, n, no, Off, ~, Null]", json!([true, true, true, false, false, false, null, null])),
        ("", Value::Null),
        ("[0644, 0o644, 0O17, -010, 00, 089]", json!([420, 420, 15, -8, 0, 89])),
        ("[0x1F, -0X1f, 0b101, -0b11, +12, 1_000, 1_]", json!([31, -31, 5, -3, 12, 1000, 1])),
        ("[1.0, 1., 1e3, .5e1, -0.0]", json!([1, 1, 1000, 5, 0])),
        ("[.5, -.5, .5_0, 1_0.5, 1e21]", json!([0.5, -0.5, 0.5, 10.5, 1e21])),
        ("[9223372036854775807, -9223372036854775808]", json!([i64::MAX, i64::MIN])),
        ("9223372036854775808", json!(2_f64.powi(63))),
        ("[!!str 12, !!int '12', !!float 1, !!bool 'yes']", json!(["12", 12, 1, true])),
        ("[!!binary aGk=, !own 12, 'no', \"0644\"]", json!(["hi", "12", "no", "0644"])),
        ("|\r\n  one\r\n  two", json!("one\ntwo\n")),
    ]);
}

#[test]
fn what_only_resembles_another_type_stays_text() {
    let words = "yEs tRue nULL _1 ._5 1e 1e400 0x 0x-1 0xFFFFFFFFFFFFFFFFFF --1 + +inf inf 1:30 1.2.3 << = 1é \
                 2001-12-14 2001-12-14T21:59:43.10-05:00";
    for word in words.split(' ') {
        assert_values(&[(word, json!(word))]);
    }
}

#[test]
fn keys_become_strings_and_the_last_one_wins() {
    assert_values(&[
        ("{1: a, yes: b, 0x10: c, 1.5: d}", json!({"1": "a", "true": "b", "16": "c", "1.5": "d"})),
        ("{1e7: a, 0.00001: b, 123456.0: c}", json!({"1e+07": "a", "1e-05": "b", "123456": "c"})),
        ("{3.14159265358979: a, .inf: b}", json!({"3.1415927": "a", ".inf": "b"})),
        ("{a: {b: 1}, a: {c: 2}}", json!({"a": {"c": 2}})),
        ("[&name a, {*name : 1}]", json!(["a", {"a": 1}])),
    ]);
}

#[test]
fn a_merge_overwrites_only_the_keys_before_it() {
    assert_values(&[
        ("{a: 1, <<: {a: 2, b: 3}}", json!({"a": 2, "b": 3})),
        ("{<<: {a: 2, b: 3}, a: 1}", json!({"a": 1, "b": 3})),
        ("{<<: [{a: 1}, {a: 2, b: 2}]}", json!({"a": 1, "b": 2})),
        ("[&base {a: 1}, {<<: *base, b: 2}]", json!([{"a": 1}, {"a": 1, "b": 2}])),
        ("{'<<': {a: 1}}", json!({"<<": {"a": 1}})),
    ]);
}

#[test]
fn documents_are_found_with_their_lines() {
    let cases: [(&str, &[u64]); 9] = [
        ("", &[]),
        ("# comment\n---\n---\nnull\n", &[]),
        ("# comment\na: 1\n--- # comment\n\na: 1\n---#comment\na: 1", &[2, 5, 7]),
        ("a: 1\n...\n---\na: 1\n...\n", &[1, 4]),
        ("\n{\"a\": 1}{\"a\":\n1.0}\nnull {\"a\": 1}\n", &[2, 2, 4]),
        ("{\n\"a\": 1}\n---\na: 1\n", &[1, 4]),
        ("{\"a\": 1}\n# comment\n", &[1]),
        ("{a: 1}", &[1]),
        ("{\"a\": 1,}", &[1]),
    ];
    for (text, lines) in cases {
        let found = documents(text, 0).unwrap();
        assert_eq!(found.iter().map(|document| document.line).collect::<Vec<_>>(), lines, "{text}");
        assert!(found.iter().all(|document| document.value == json!({"a": 1})), "{text}");
    }
}

#[test]
fn errors_give_the_line_and_the_cause_but_no_content() {
    let cases = [
        ("a: 1\n---\nb: \"hunter2\n", 3, "in YAML"),
        ("a: @hunter2\n", 1, "unexpected character"),
        ("a: &hunter2 1\n---\nb: *hunter2\n", 3, "unknown anchor"),
        ("a: &hunter2 [*hunter2]\n", 1, "its own anchor"),
        ("a: 1\nb: hunter2\0\n", 2, "control characters"),
        ("a: 1\n--- hunter2\n", 2, "only a comment"),
        ("a: 1\n...\nb: hunter2\n", 3, "another document"),
        ("a: !!int hunter2\n", 1, "its tag"),
        ("a: .inf\n", 1, "infinity"),
        ("~: hunter2\n", 1, "a key is"),
        ("a: {{ hunter2 }}\n", 1, "a key is"),
        ("<<: hunter2\n", 1, "takes a mapping"),
        ("{}\n{}\n{\"a\": hunter2}", 3, "in JSON"),
    ];
    for (text, line, cause) in cases {
        let error = read(text).unwrap_err();
        assert_eq!(error.line, line, "{text}");
        assert!(error.message.contains(cause), "{text}: {error:?}");
        assert!(!error.message.contains("hunter2") && !error.message.contains('@'), "{error:?}");
    }
}

#[test]
fn nesting_is_bounded_on_a_small_stack() {
    let shapes: [fn(usize) -> String; 4] = [
        |depth| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth)),
        |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth)),
        |depth| format!("{}a", "- ".repeat(depth)),
        |depth| format!("- &a [[1]]\n{}*a", "- ".repeat(depth - 2)),
    ];
    let check = move || {
        for shape in shapes {
            assert_eq!(read(&shape(MAX_DEPTH)).unwrap().len(), 1);
            for depth in [MAX_DEPTH + 1, 100_000] {
                assert!(read(&shape(depth)).unwrap_err().message.contains("levels deep"));
            }
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn all_documents_share_one_budget_for_aliases() {
    let document = format!("a: &a {}\nb: *a\n---\n", "x".repeat(1000));
    assert_eq!(documents(&document.repeat(2), 5000).unwrap().len(), 2);
    assert!(documents(&document.repeat(3), 5000).unwrap_err().message.contains("expand too far"));
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "[ -~é\n]{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
            prop::collection::vec(("[ -~]{0,4}", inner), 0..4)
                .prop_map(|fields| Value::Object(fields.into_iter().collect())),
        ]
    })
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 256, ..Config::default()
    })]

    #[test]
    fn utf16_decodes_to_the_same_text(text in any::<String>()) {
        let bytes: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let decoded = decode(&bytes);
        prop_assert_eq!(decoded.as_deref(), Some(text.as_str()));
    }

    #[test]
    fn base64_may_be_wrapped_at_any_width(bytes in any::<Vec<u8>>(), width in 1..80_usize) {
        let encoded = STANDARD.encode(&bytes);
        let lines: Vec<_> = encoded.as_bytes().chunks(width).map(String::from_utf8_lossy).collect();
        prop_assert_eq!(base64(&lines.join("\r\n")), Some(bytes));
    }

    #[test]
    fn json_reads_the_same_as_json_and_as_yaml(value in any_value()) {
        let document = json!({"key": value});
        for text in [format!("{document:#}"), format!("---\n{document:#}")] {
            prop_assert_eq!(read(&text), Ok(vec![document.clone()]));
        }
    }
}
