//! The references of the kinds, from their CRDs.

use bindery_api::{Binding, FleetMembership, FleetSync};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{assert_page, escaped, table};

const CONVENTIONS: &str = "It is namespaced, in `bindery.dev/v1alpha1`, and in the category `bindery`. A duration is whole \
    `h`, `m`, `s` or `ms`, such as `1h30m`, and at least `1s`. A selector is a Kubernetes label selector, with up to 64 labels \
    and 64 expressions; the API server refuses one that can never be valid.";

fn is_selector(schema: &Value) -> bool {
    schema["properties"]["matchLabels"].is_object()
}

/// Each field under a schema, with its path and whether it is required.
fn fields<'a>(path: &str, schema: &'a Value) -> Vec<(String, &'a Value, bool)> {
    if schema["items"].is_object() {
        return fields(&format!("{path}[]"), &schema["items"]);
    }
    if schema["additionalProperties"].is_object() {
        return fields(&format!("{path}.KEY"), &schema["additionalProperties"]);
    }
    // Kubernetes explains its own types.
    let is_ours = !is_selector(schema) && !path.ends_with("conditions[]");
    let own = schema["properties"].as_object().filter(|_| is_ours).into_iter().flatten();
    let is_required =
        |name: &String| schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
    own.map(|(name, inner)| (format!("{path}.{name}"), inner, is_required(name))).collect()
}

fn description(path: &str, schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_else(|| panic!("{path} has no doc comment")).to_owned()
}

/// The type of a field, and what the schema demands of it.
fn shape(schema: &Value, required: bool) -> String {
    let code =
        |value: &Value| format!("`{}`", value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let mut parts = vec![match (schema["enum"].as_array(), schema["type"].as_str()) {
        (Some(values), _) => {
            values.iter().filter(|it| !it.is_null()).map(code).collect::<Vec<_>>().join(" or ")
        }
        _ if is_selector(schema) => "selector".into(),
        (_, Some("array")) => "list".into(),
        (_, name) => name.unwrap_or("integer or string").into(),
    }];
    parts.extend(required.then(|| "required".into()));
    for (keyword, words) in [("minimum", "at least"), ("maximum", "at most"), ("maxItems", "up to")] {
        parts.extend(schema[keyword].as_f64().map(|bound| format!("{words} {bound}")));
    }
    parts
        .extend(schema.get("default").filter(|it| !it.is_object()).map(|it| format!("default {}", code(it))));
    parts.join(", ")
}

fn rows(path: &str, schema: &Value) -> Vec<[String; 3]> {
    let with_inner = |(path, inner, required): (String, &Value, bool)| {
        let name = path.trim_start_matches("[]").trim_start_matches('.');
        [vec![[format!("`{name}`"), shape(inner, required), description(&path, inner)]], rows(&path, inner)]
            .concat()
    };
    fields(path, schema).into_iter().flat_map(with_inner).collect()
}

fn blocks<K: CustomResourceExt>() -> Vec<String> {
    const HEADER: [&str; 3] = ["Field", "Type", "Meaning"];
    let crd = K::crd();
    let root = json!(crd.spec.versions[0].schema)["openAPIV3Schema"].take();
    let mut blocks = vec![format!("# {}", crd.spec.names.kind), description("", &root), CONVENTIONS.into()];
    for (path, field, required) in fields("spec", &root["properties"]["spec"]) {
        blocks.extend([
            format!("## {path}"),
            format!("Type: {}.", shape(field, required)),
            escaped(&description(&path, field)),
        ]);
        let inner = rows("", field);
        blocks.extend((!inner.is_empty()).then(|| table(HEADER, inner)));
    }
    blocks.extend(["## status".into(), table(HEADER, rows("", &root["properties"]["status"]))]);
    blocks
}

#[test]
fn the_references_of_the_kinds_are_those_of_the_crds() {
    assert_page("binding", &blocks::<Binding>());
    assert_page("fleetsync", &[blocks::<FleetSync>(), blocks::<FleetMembership>()].concat());
}
