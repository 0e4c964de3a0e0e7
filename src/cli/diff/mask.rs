//! Hides the values of a confidential object, and still shows which of them change.

use serde_json::Value;

use crate::object::Body;

/// `this` with stars for values. Those that differ from `other` are marked with `side`.
pub fn object(this: &Body, other: Option<&Body>, side: &str) -> Body {
    let mut masked = fields(this, other, side);
    for key in ["apiVersion", "kind"] {
        masked.extend(this.get(key).map(|value| (key.to_owned(), value.clone())));
    }
    if let (Some(Value::Object(masked)), Some(metadata)) = (masked.get_mut("metadata"), this.get("metadata"))
    {
        for key in ["namespace", "name"] {
            masked.extend(metadata.get(key).map(|value| (key.to_owned(), value.clone())));
        }
    }
    masked
}

fn fields(this: &Body, other: Option<&Body>, side: &str) -> Body {
    let counterpart = |key: &str| other.and_then(|other| other.get(key));
    this.iter().map(|(key, field)| (key.clone(), value(field, counterpart(key), side))).collect()
}

fn value(this: &Value, other: Option<&Value>, side: &str) -> Value {
    match this {
        Value::Object(map) => Value::Object(fields(map, other.and_then(Value::as_object), side)),
        Value::Array(items) => {
            let counterpart = |index: usize| other.and_then(|other| other.get(index));
            items.iter().enumerate().map(|(index, item)| value(item, counterpart(index), side)).collect()
        }
        _ if other.is_some_and(|other| other != this) => Value::from(format!("*** ({side})")),
        _ => Value::from("***"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };
    use serde_json::json;

    use super::*;

    #[test]
    fn only_names_and_keys_stay_readable() {
        let secret = |password: &str| {
            json!({
                "kind": "Secret",
                "metadata": {"name": "db", "annotations": {"hint": "pet"}},
                "data": {"name": "admin", "password": password},
            })
        };
        let (old, new) = (secret("one"), secret("two"));
        let expected = json!({
            "kind": "Secret",
            "metadata": {"name": "db", "annotations": {"hint": "***"}},
            "data": {"name": "***", "password": "*** (before)"},
        });
        assert_eq!(Value::Object(object(old.as_object().unwrap(), new.as_object(), "before")), expected);
    }

    fn secrets() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![Just(json!("secret1")), Just(json!("secret2")), Just(json!(777))];
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::Array),
                (inner.clone(), inner).prop_map(|(a, b)| json!({"name": a, "kind": b})),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(8),
            failure_persistence: None,
            cases: 256,
            ..Config::default()
        })]

        #[test]
        fn masking_hides_every_value_and_no_difference(old in secrets(), new in secrets()) {
            let (before, after) = (value(&old, Some(&new), "before"), value(&new, Some(&old), "after"));
            let text = before.to_string() + &after.to_string();
            prop_assert!(!text.contains("secret") && !text.contains("777"));
            prop_assert_eq!(before == after, old == new);
        }
    }
}
