use k8s_openapi::api::core::v1::ConfigMap;

use super::*;

/// A copy with the field `spec.<name>` beside ours. Each of the managers owns it.
fn rewrite(name: &str, managers: &[&str], purpose: Purpose) -> Rewrite {
    let entry = |manager: &str, name: &str| {
        let fields = json!({"f:spec": {format!("f:{name}"): {}}});
        json!({"manager": manager, "operation": "Apply", "fieldsV1": fields})
    };
    let mut entries = vec![entry("someone", "size")];
    entries.extend(managers.iter().map(|manager| entry(manager, name)));
    let metadata = json!({"uid": "u", "resourceVersion": "7", "managedFields": entries});
    let live = json!({"metadata": metadata, "spec": {"size": 1, name: 1}});
    let copy = serde_json::from_str(&live.to_string()).unwrap();
    Rewrite::new(&Kind::of::<ConfigMap>(), &copy, live, &json!({"spec": {"size": 2}}), purpose)
}

#[test]
fn a_field_that_the_source_lacks_stays_or_goes_by_who_has_set_it() {
    use Purpose::{Drop, TakeOver};
    for (name, managers, purpose, stays) in [
        ("a", &["helm"][..], TakeOver, false),
        ("a", &["kubectl-client-side-apply", "kustomize-controller"], TakeOver, false),
        ("a", &["argocd-controller"], TakeOver, false),
        ("a", &["velero-server"], TakeOver, false),
        ("a", &["helm", "some-operator"], TakeOver, true),
        ("a", &["kubectl-edit"], TakeOver, true),
        ("a", &[], TakeOver, true),
        ("replicas", &["helm"], TakeOver, true),
        ("volumeName", &["velero-server"], TakeOver, true),
        ("caBundle", &["before-first-apply"], TakeOver, true),
        ("a", &["helm"], Drop, true),
        ("a", &["bindery", "kubectl"], Drop, false),
        ("a", &["bindery", "kubectl-edit"], Drop, false),
        ("a", &["bindery", "some-operator"], Drop, true),
    ] {
        let rewrite = rewrite(name, managers, purpose);
        let expected = if stays { json!({"size": 2, name: 1}) } else { json!({"size": 2}) };
        assert_eq!(rewrite.object(&rewrite.leftovers())["spec"], expected, "{name} {managers:?} {purpose:?}");
    }
}

#[test]
fn only_what_is_near_the_fault_is_suspected_and_never_a_controllers_field() {
    let suspects =
        |name, field| rewrite(name, &["kubectl-edit"], Purpose::Unblock).alternatives(&Choice::new(), field);
    assert_eq!(suspects("a", "spec.a"), [vec![], vec![Choice::from([0])]]);
    assert_eq!(suspects("a", "metadata.name"), [vec![], vec![]]);
    assert_eq!(suspects("volumeName", "spec.volumeName"), [vec![], vec![]]);
}

#[test]
fn the_patch_is_conditional_and_takes_the_deployers_entries_away() {
    let rewrite = rewrite("a", &["helm"], Purpose::TakeOver);
    let patch = rewrite.patch(&rewrite.object(&rewrite.leftovers())).unwrap();
    assert_eq!([&patch[0]["value"], &patch[1]["value"]], ["u", "7"]);
    assert!(patch.to_string().contains("someone") && !patch.to_string().contains("helm"), "{patch}");
}
