//! Seeded mutation of valid input, for the parsers that are our own. None may panic, and each keeps one property.
//!
//! `FUZZ_SECONDS=600 hack/test --lib fuzz` goes on for that long.

use std::time::Instant;

use serde_json::{Value, json};

use super::{pack::pack, template};
use crate::{object::Body, source::claims::jsonpath::Path};

const WORDS: [&str; 40] = [
    "${{",
    "}}",
    "$",
    "{",
    "}",
    "[",
    "]",
    "'",
    "\"",
    "\\",
    ": ",
    ", ",
    "\n",
    "\n  ",
    "- ",
    "? ",
    "---\n",
    "...\n",
    "&a ",
    "*a",
    "<<: ",
    "!!binary ",
    "|\n",
    "#",
    "\r\n",
    "\t",
    "é",
    "\u{85}",
    "\u{feff}",
    "\\u",
    "1e999",
    "-0",
    "0x",
    "18446744073709551616",
    "..",
    "*",
    "?(@.",
    "==",
    "-1:",
    "items",
];

fn fuzz(corpus: &[Vec<u8>], check: impl Fn(&[u8])) {
    let seconds = std::env::var("FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (mut rng, began, mut runs) = (fastrand::Rng::with_seed(1), Instant::now(), 0);
    while runs < 2000 || began.elapsed().as_secs() < seconds {
        let mut input = rng.choice(corpus).unwrap().clone();
        for _ in 0..rng.u8(1..5) {
            let (start, other) = (rng.usize(..=input.len()), rng.choice(corpus).unwrap());
            let end = input.len().min(start + rng.usize(..8));
            let new = match rng.u8(..8) {
                0 => vec![rng.u8(..)],
                1 => other[rng.usize(..other.len())..].iter().copied().take(rng.usize(..60)).collect(),
                2 => input[start..end].repeat(rng.usize(..150)),
                _ => rng.choice(WORDS).unwrap().into(),
            };
            input.splice(start..if rng.bool() { start } else { end }, new);
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&input)));
        assert!(outcome.is_ok(), "after {runs} inputs: \"{}\"", input.escape_ascii());
        runs += 1;
    }
    println!("{runs} inputs");
}

#[test]
fn whatever_the_manifest_reader_accepts_survives_packing() {
    let fixtures =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/manifests")).unwrap();
    let mut corpus: Vec<_> = fixtures.map(|entry| std::fs::read(entry.unwrap().path()).unwrap()).collect();
    corpus.sort();
    fuzz(&corpus, |input| match pack(&vec![("file".into(), input.to_vec())]) {
        Ok(packed) => {
            assert_eq!(pack(&vec![("file.gz".into(), packed.gzip.clone())]).unwrap().gzip, packed.gzip);
        }
        Err(problem) => assert!(
            !problem.message.contains("read back") && !problem.message.contains("packed form"),
            "{problem}"
        ),
    });
}

#[test]
fn substitution_gives_back_any_text_that_is_escaped() {
    let corpus = [
        "a-${{ values.n + 1 }}.${{ provider.labels['a/b'] }}",
        "${{ {'a': [values.?x.orValue('}}')]} }}",
        "$${{ x }}",
    ];
    let variables = json!({"values": {"n": 1}, "provider": {"labels": {"a/b": "c"}}});
    fuzz(&corpus.map(Vec::from), |input| {
        let text = String::from_utf8_lossy(input);
        let object = |text: &str| Body::from_iter([("a".to_owned(), Value::from(text))]);
        let escaped = template::fill(object(&text.replace("${{", "$${{")), &mut |_| {
            Err("there is no expression".into())
        });
        assert_eq!(escaped, Ok(object(&text)));
        let mut expressions = template::Expressions::default();
        if expressions.add(object(&text)).is_ok() {
            let results = expressions.run(variables.as_object().unwrap());
            let filled = template::fill(object(&text), &mut |text| results.get(text));
            assert!(filled.is_err() || results.failure().is_none());
        }
    });
}

#[test]
fn a_json_path_finds_only_what_the_object_has() {
    let corpus = [
        ".spec.users[*].name",
        "{.spec.users[?(@.role==\"a\")].name}",
        ".spec['a.b'][0]",
        "$.spec.users[-1:].name",
        ".spec.*",
    ];
    let object = json!({"spec": {"users": [{"name": "x1", "role": "a"}, {"name": "x2"}], "a.b": ["x3"]}});
    fuzz(&corpus.map(Vec::from), |input| {
        if let Ok(path) = Path::parse(&String::from_utf8_lossy(input)) {
            assert!(path.strings(&object).iter().all(|found| ["x1", "x2", "x3", "a"].contains(found)));
            path.may_read(".spec.users[*].name");
        }
    });
}

#[test]
fn a_key_that_is_too_long_for_flow_style_survives_packing() {
    let text = format!("apiVersion: v1\nkind: A\nmetadata:\n  name: a\n{}: b\n", "k\u{feff}".repeat(200));
    assert_eq!(pack(&vec![("a.yaml".into(), text.into())]).unwrap().objects, 1);
}

#[test]
fn a_number_with_many_digits_survives_packing() {
    let text = "apiVersion: v1\nkind: A\nmetadata:\n  name: a\nb: -9223372072036854775808\n";
    assert_eq!(pack(&vec![("a.yaml".into(), text.into())]).unwrap().objects, 1);
}
