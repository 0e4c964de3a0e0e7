use super::*;

const SCHEMA: &str =
    "get, list, watch customresourcedefinitions.apiextensions.k8s.io named dbs.example.com cluster-wide";
const OBJECTS: &str = "get, list, watch, create, patch, delete dbs.example.com in namespace a";

fn dbs(namespaced: bool) -> [Kind; 1] {
    [Kind {
        group: "example.com".into(),
        version: "v1".into(),
        name: "Db".into(),
        plural: "dbs".into(),
        namespaced,
    }]
}

fn needs(spec: Value, bound: &[Kind]) -> Vec<String> {
    let rules = on_provider(&serde_json::from_value(spec).unwrap(), bound, &["a".to_owned()].into(), None);
    rules.iter().map(Rule::to_string).collect()
}

#[test]
fn a_bound_resource_needs_its_objects_and_its_own_schema() {
    assert_eq!(needs(json!({}), &dbs(true)), [SCHEMA, OBJECTS]);
    assert_eq!(
        needs(json!({"resources": [{"name": "dbs.example.com", "schema": "External"}]}), &dbs(true)),
        [OBJECTS]
    );
    assert!(needs(json!({}), &dbs(false))[1].ends_with("dbs.example.com cluster-wide"));
    assert!(!needs(json!({"resourceSelector": {}}), &dbs(true))[0].contains("named"));
}

#[test]
fn claims_need_no_more_than_their_form_requires() {
    let named = |name: &str| json!({"resource": "secrets", "direction": "FromProvider", "names": [name]});
    let selected = json!({"resource": "secrets", "direction": "FromProvider", "selector": {}});
    let exported = json!({"resource": "secrets", "direction": "ToProvider", "names": ["up"]});
    for (claims, rule) in [
        (json!([named("y"), named("x")]), "get, list, watch secrets named x, y in namespace a"),
        (json!([named("x"), selected]), "get, list, watch secrets in namespace a"),
        (json!([named("x"), exported]), "get, list, watch, create, patch, delete secrets in namespace a"),
    ] {
        assert_eq!(needs(json!({"permissionClaims": claims}), &[]), [rule]);
    }
}

#[test]
fn an_account_needs_its_objects_its_claims_and_its_manifests() {
    let spec = json!({
        "resources": [{"name": "dbs.example.com", "schema": "External"}],
        "permissionClaims": [{"resource": "secrets", "direction": "ToProvider", "names": ["up"]}],
        "manifests": [{"configMapRef": {"name": "apps"}}],
    });
    let mut binding = Binding::new("main", serde_json::from_value(spec).unwrap());
    binding.metadata.namespace = Some("home".into());
    let rules: Vec<_> =
        to_act(&binding, &dbs(true), &["a".to_owned()].into()).iter().map(Rule::to_string).collect();
    let expected = [
        "get, list, patch dbs.example.com in namespace a",
        "patch dbs.example.com/status in namespace a",
        "get, list secrets in namespace a",
        "get configmaps named apps in namespace home",
    ];
    assert_eq!(rules, expected);
}

#[test]
fn the_controller_needs_what_it_takes_to_tear_a_binding_down() {
    let needs = |spec: Value| -> Vec<String> {
        let binding = Binding::new("main", serde_json::from_value(spec).unwrap());
        to_supervise(&binding, &dbs(true), None).iter().map(Rule::to_string).collect()
    };
    let objects = "get, list, watch, patch dbs.example.com cluster-wide";
    let crd = "delete customresourcedefinitions.apiextensions.k8s.io named dbs.example.com cluster-wide";
    let external = json!([{"name": "dbs.example.com", "schema": "External"}]);
    let import = json!([{"resource": "configmaps", "direction": "FromProvider", "names": ["down"]}]);
    assert_eq!(needs(json!({})), [objects]);
    assert_eq!(needs(json!({"deletionPolicy": "Delete"})), [objects, crd]);
    assert_eq!(needs(json!({"deletionPolicy": "Delete", "resources": external})), [objects]);
    assert_eq!(needs(json!({"permissionClaims": import})), [objects, "patch configmaps cluster-wide"]);
}
