//! A permission claim as one word on the command line.

use std::collections::BTreeMap;

use bindery_api::binding::{ClaimReference, ClaimedResource, Direction, PermissionClaim};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::cli::target::object_name;

const FORMS: &str =
    "write secrets/NAME, secrets/LABEL=VALUE or secrets/{JSONPATH}SUFFIX, or the same with configmaps";

#[derive(Clone)]
pub struct Claim {
    resource: ClaimedResource,
    pick: Pick,
}

#[derive(Clone)]
enum Pick {
    Name(String),
    Labels(BTreeMap<String, String>),
    /// In the objects of one resource, or else of all that are bound.
    Reference {
        only: Option<String>,
        path: String,
        suffix: String,
    },
}

impl Claim {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (resource, pick) = text.split_once('/').ok_or(FORMS)?;
        let (only, resource) =
            resource.split_once(':').map_or((None, resource), |(only, rest)| (Some(only.to_owned()), rest));
        let resource = match resource {
            "secrets" | "secret" => ClaimedResource::Secrets,
            "configmaps" | "configmap" | "cm" => ClaimedResource::ConfigMaps,
            _ => return Err(FORMS),
        };
        let pick = if let Some(rest) = pick.strip_prefix('{') {
            let (path, suffix) = rest.rsplit_once('}').filter(|(path, _)| !path.is_empty()).ok_or(FORMS)?;
            Pick::Reference { only, path: path.to_owned(), suffix: suffix.to_owned() }
        } else if only.is_some() {
            return Err("only a {JSONPATH} can be limited to one resource");
        } else if pick.contains('=') {
            Pick::Labels(pick.split(',').map(super::label).collect::<Result<_, _>>()?)
        } else {
            Pick::Name(object_name(pick)?)
        };
        Ok(Self { resource, pick })
    }

    pub fn spec(&self, direction: Direction, bound: &[&str]) -> PermissionClaim {
        let (names, selector, references, keys) = Default::default();
        let mut claim =
            PermissionClaim { resource: self.resource, direction, names, selector, references, keys };
        match &self.pick {
            Pick::Name(name) => claim.names.push(name.clone()),
            Pick::Labels(labels) => {
                claim.selector =
                    Some(LabelSelector { match_labels: Some(labels.clone()), match_expressions: None });
            }
            Pick::Reference { only, path, suffix } => {
                let bound = only.as_deref().map_or_else(|| bound.to_vec(), |only| vec![only]);
                claim.references.extend(bound.iter().map(|resource| ClaimReference {
                    resource: (*resource).to_owned(),
                    json_path: path.clone(),
                    suffix: suffix.clone(),
                }));
            }
        }
        claim
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_form_makes_its_claim() {
        let reference =
            json!([{"resource": "dbs.example.com", "jsonPath": ".a[?(@.b==\"c\")].d", "suffix": "-app"}]);
        for (text, resource, field, value) in [
            ("secret/ca.crt", "secrets", "names", json!(["ca.crt"])),
            ("cm/x.io/a=1,b=", "configmaps", "selector", json!({"matchLabels": {"x.io/a": "1", "b": ""}})),
            ("secrets/{.a[?(@.b==\"c\")].d}-app", "secrets", "references", reference),
        ] {
            let claim = Claim::parse(text).unwrap().spec(Direction::ToProvider, &["dbs.example.com"]);
            assert_eq!(json!(claim), json!({"resource": resource, "direction": "ToProvider", field: value}));
        }
    }

    #[test]
    fn other_words_are_refused() {
        for text in [
            "",
            "ca",
            "pods/a",
            "secrets/",
            "secrets/*",
            "secrets/{}",
            "secrets/{.a",
            "secrets/a=1,b",
            "cm/=1",
        ] {
            assert!(Claim::parse(text).is_err(), "{text}");
        }
    }
}
