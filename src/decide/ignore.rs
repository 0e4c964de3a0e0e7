//! `ignoreFields`: paths that are sent when a copy is created, and keep their live value afterwards.

use std::collections::BTreeSet;

use bindery_api::binding::IgnoreFields;
use serde_json::Value;

use crate::object::{Body, Place};

/// The paths that apply to one object.
pub fn paths(rules: &[IgnoreFields], resource: &str, place: &Place) -> Vec<String> {
    let fits =
        |wanted: &Option<String>, actual: &String| wanted.as_ref().is_none_or(|wanted| wanted == actual);
    let applies = |rule: &&IgnoreFields| {
        rule.resource == resource && fits(&rule.name, &place.name) && fits(&rule.namespace, &place.namespace)
    };
    // A Secret's `stringData` is sent, and stored, as `data`.
    let stored = |path: &String| match path.strip_prefix("/stringData") {
        Some(rest) if resource == "secrets" => format!("/data{rest}"),
        _ => path.clone(),
    };
    rules.iter().filter(applies).flat_map(|rule| &rule.paths).map(stored).collect()
}

/// The object with what `live` has at these paths; or, without `live`, with nothing there.
pub fn overlay(object: &Body, paths: &[String], live: Option<&Value>) -> Body {
    let mut object = Value::Object(object.clone());
    for path in paths {
        let steps: Vec<_> =
            path.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        // These say which object it is, or are never sent.
        if !steps.first().is_some_and(|first| ["apiVersion", "kind", "status"].contains(&&**first)) {
            follow(&mut object, live, &steps);
        }
    }
    if let Value::Object(object) = object { object } else { Body::new() }
}

fn follow(desired: &mut Value, live: Option<&Value>, path: &[String]) {
    let [step, rest @ ..] = path else { return };
    let fits = |name: &str| step == "*" || step == name;
    match desired {
        Value::Object(map) => {
            let live_names = live.and_then(Value::as_object).into_iter().flat_map(Body::keys);
            let names: BTreeSet<_> =
                map.keys().chain(live_names).filter(|name| fits(name)).cloned().collect();
            for name in names {
                match (map.get_mut(&name), live.map(|live| &live[&name])) {
                    (Some(value), live) if !rest.is_empty() => follow(value, live, rest),
                    (_, None | Some(Value::Null)) => _ = map.remove(&name),
                    (_, Some(live)) if rest.is_empty() => _ = map.insert(name, live.clone()),
                    (_, live) => {
                        let mut part = Value::Object(Body::new());
                        follow(&mut part, live, rest);
                        map.extend(
                            part.as_object().is_some_and(|part| !part.is_empty()).then_some((name, part)),
                        );
                    }
                }
            }
        }
        Value::Array(items) if live.is_none() && rest.is_empty() => {
            let mut indexes = 0..;
            items.retain(|_| !indexes.next().is_some_and(|index: usize| fits(&index.to_string())));
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate().filter(|(index, _)| fits(&index.to_string())) {
                match live.map(|live| counterpart(item, index, live)) {
                    // It is new, and so is sent as it is written.
                    Some(None) => {}
                    Some(Some(live)) if rest.is_empty() => item.clone_from(live),
                    live => follow(item, live.flatten(), rest),
                }
            }
        }
        _ => {}
    }
}

/// By its name if it has one, since others may have added items before it.
fn counterpart<'a>(item: &Value, index: usize, live: &'a Value) -> Option<&'a Value> {
    match item.get("name") {
        Some(name) => live.as_array()?.iter().find(|other| other["name"] == *name),
        None => live.get(index),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn string_data_means_data() {
        let rule = IgnoreFields {
            resource: "secrets".into(),
            paths: vec!["/stringData/key".into()],
            ..IgnoreFields::default()
        };
        assert_eq!(paths(&[rule], "secrets", &Place::default()), ["/data/key"]);
    }

    #[test]
    fn an_ignored_path_takes_its_live_value_or_is_left_out() {
        let desired =
            json!({"spec": {"n": 2, "m": {"a/b": 1}, "c": [{"name": "x", "i": 1}, {"name": "y", "i": 1}]}});
        let live = json!({"spec": {"n": 7, "o": {"p": 3, "q": 4}, "c": [{"name": "s", "i": 8}, {"name": "x", "i": 9}]}});
        for (path, at, kept, stripped) in [
            ("/spec/n", "/spec/n", json!(7), json!(null)),
            ("/spec/m/a~1b", "/spec/m", json!({}), json!({})),
            ("/spec/o/p", "/spec/o", json!({"p": 3}), json!(null)),
            ("/spec/o/*", "/spec/o", json!({"p": 3, "q": 4}), json!(null)),
            ("/spec/c/0/i", "/spec/c/0/i", json!(9), json!(null)),
            ("/spec/c/*/i", "/spec/c/1/i", json!(1), json!(null)),
            ("/spec/c/0", "/spec/c/0", json!({"name": "x", "i": 9}), json!({"name": "y", "i": 1})),
            ("/spec/n/deeper", "/spec/n", json!(2), json!(2)),
        ] {
            let with = |live| {
                json!(overlay(desired.as_object().unwrap(), &[path.into()], live)).pointer(at).cloned()
            };
            assert_eq!((json!(with(Some(&live))), json!(with(None))), (kept, stripped), "{path}");
        }
    }
}
