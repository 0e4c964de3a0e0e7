use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::Path;

fn object() -> Value {
    json!({
        "metadata": {"annotations": {"example.com/secret": "noted"}, "name": "db"},
        "spec": {
            "byZone": {"east": "e", "west": "w"},
            "names": ["a", "b", "c", "d"],
            "port": 5432,
            "users": [
                {"admin": true, "level": 3, "role": "owner", "secret": "s1"},
                {"admin": false, "level": 1.5, "role": "reader", "secret": "s2"},
                {"level": "3", "secret": "s3"},
            ],
        },
    })
}

#[test]
fn paths_yield_their_strings() {
    let object = object();
    for (path, expected) in [
        (".metadata.name", "db"),
        ("metadata.name", "db"),
        ("$.metadata.name", "db"),
        (" { .metadata.name } ", "db"),
        ("{$['metadata'][\"name\"]}", "db"),
        (r".metadata.annotations.example\.com/secret", "noted"),
        (".metadata.annotations['example.com/secret']", "noted"),
        (".spec.byZone.*", "e w"),
        (".spec.byZone['west', 'east']", "w e"),
        (".spec.byZone[*]", ""),
        (".spec.names", "a b c d"),
        (".spec.names[*]", "a b c d"),
        (".spec.names[1]", "b"),
        (".spec.names[-1]", "d"),
        (".spec.names[4,-5]", ""),
        (".spec.names[2,0,2]", "c a"),
        (".spec.names[1:3]", "b c"),
        (".spec.names[-2:]", "c d"),
        (".spec.names[:-3]", "a"),
        (".spec.names[-9:9:2]", "a c"),
        (".spec.names[3:1]", ""),
        (".spec.names..*", "a b c d"),
        (".spec.users.*.secret", "s1 s2 s3"),
        ("..secret", "s1 s2 s3"),
        (".spec.users[?(@.role==\"owner\")].secret", "s1"),
        (".spec.users[?( @.role != 'owner' )].secret", "s2"),
        (".spec.users[?(@.role)].secret", "s1 s2"),
        (".spec.users[?(@.admin==false)].secret", "s2"),
        (".spec.users[?(@.level<3)].secret", "s2"),
        (".spec.users[?(@.level<=3)].secret", "s1 s2"),
        (".spec.users[?(@.level>1.5)].secret", "s1"),
        (".spec.users[?(@.level>=-1)].secret", "s1 s2"),
        (".spec.users[?(@.role<@.secret)].secret", "s1 s2"),
        (".spec.names[?(@>'b')]", "c d"),
        (".spec.port", ""),
        (".spec.missing.deeper[0]", ""),
        ("{.}", ""),
    ] {
        assert_eq!(Path::parse(path).unwrap().strings(&object).join(" "), expected, "{path}");
    }
}

#[test]
fn a_mistake_is_reported_with_its_position() {
    for (path, expected) in [
        ("", "1: expected a field name"),
        (".spec.", "7: expected a field name"),
        (".é..", "5: expected a field name"),
        ("{.spec", "7: expected '}'"),
        ("{.a}{.b}", "5: unexpected '{'"),
        (".a b", "4: unexpected 'b'"),
        (".a[0", "5: expected ']'"),
        (".a[b]", "4: expected an index"),
        (".a['b]", "4: this quote is never closed"),
        (".a[99999999999999999999]", "4: this is not a valid index"),
        (".a[::0]", "6: the step of a slice"),
        (".a\\", "4: expected a character"),
        (".a[?(@.b='c')]", "9: expected one of =="),
        (".a[?(@.b==c)]", "11: expected @.field"),
        (".a[?(@.b==1 && @.c)]", "13: expected ')'"),
        (".a[?(@..b)]", "7: a filter cannot use"),
        (".a[?(@[?(@)])]", "8: a filter cannot hold"),
    ] {
        let message = Path::parse(path).unwrap_err().to_string();
        assert!(message.starts_with(&format!("at position {expected}")), "{path}: {message}");
    }
    assert_eq!(Path::parse(&".a".repeat(513)).unwrap_err().position, 1025);
}

#[test]
fn a_path_that_would_multiply_its_results_yields_each_once() {
    let deep = (0..100).fold(json!("leaf"), |inner, _| Value::Array(vec![inner]));
    for path in ["[0,0,*]".repeat(100), "..*".repeat(50)] {
        assert_eq!(Path::parse(&path).unwrap().strings(&deep), ["leaf"]);
    }
}

#[test]
fn a_path_may_read_what_lies_on_its_way() {
    for (path, field, expected) in [
        (".spec.auth.secret", ".spec.auth.secret", true),
        (".spec.auth.secret", ".spec.auth", true),
        (".spec.auth.secret", ".", true),
        (".spec.auth.secret", ".spec.auth.user", false),
        (".spec.auth", ".spec.auth.secret", false),
        (".spec.auth", ".spec.auth.*", false),
        (".spec.names", ".spec.names[*]", true),
        (".spec.users", ".spec.users[*].secret", false),
        (".spec.users[0].secret", ".spec.users[*].secret", true),
        (".spec.users.*.secret", ".spec.users[*].secret", true),
        (".spec.users[*].secret", ".spec.users[*].role", false),
        (".spec.users[?(@.role=='a')].secret", ".spec.users[*].role", true),
        (".spec.users[?(@.role)].secret", ".spec.users[*].secret", true),
        (".spec.users[?(@.role)].secret", ".spec.users[*].level", false),
        (".spec.zones.east.secret", ".spec.zones.*.secret", true),
        (".spec['a.b','c']", r".spec.a\.b", true),
        (".spec.a.b", r".spec.a\.b", false),
        (".spec..secret", ".spec.anything", true),
        (".spec..secret", ".status.secret", false),
    ] {
        assert_eq!(Path::parse(path).unwrap().may_read(field), expected, "{path} and {field}");
    }
}

fn joined(pieces: Vec<&'static str>) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 1..7).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, cases: 256, ..Config::default() })]

    #[test]
    fn any_text_parses_or_is_refused_within_its_length(
        text in joined(vec![".", "..", "spec", "é", "[", "]", "[?(@", ")]", "'", "\\", "*", ":", ",", "-1", "==", "{", "}", " "]),
    ) {
        match Path::parse(&text) {
            Ok(path) => prop_assert!(path.strings(&Value::Null).is_empty()),
            Err(error) => prop_assert!((1..=text.chars().count() + 1).contains(&error.position)),
        }
    }

    #[test]
    fn a_field_that_a_path_may_not_read_does_not_affect_it(
        text in joined(vec![".*", ".*.*", ".spec.users", "[*]", "[-1]", "[?(@.role=='owner')]", ".secret", "..role"]),
        field in select(vec!["role", "secret"]),
    ) {
        let (path, before, mut after) = (Path::parse(&text).unwrap(), object(), object());
        for user in after["spec"]["users"].as_array_mut().unwrap() {
            user[field] = json!("changed");
        }
        let readable = path.may_read(&format!(".spec.users[*].{field}"));
        prop_assert!(readable || path.strings(&before) == path.strings(&after));
    }
}
