//! What `export` leaves on a provider: a ServiceAccount and its roles.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use bindery_api::markers::{EXPORT, TERMS, fit_name};
use k8s_openapi::api::{
    core::v1::{Namespace, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    manifest::{self, RBAC},
    output,
    rights::Rule,
};
use crate::{
    cluster::{ListQuery, Session},
    object::{Kind, Meta, Object, Place},
};

/// What was exported, for `consumers`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub resources: Vec<String>,
    /// Where copies may be. The empty name stands for all.
    pub namespaces: BTreeSet<String>,
    /// Of the last token that was printed.
    pub expires: Option<String>,
    pub renews: bool,
}

impl Terms {
    pub fn of(account: &Meta) -> Self {
        account.annotation(TERMS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub async fn store(&self, session: &Session, account: &Place) -> Result<()> {
        let patch = json!({ "metadata": { "annotations": { TERMS: json!(self).to_string() } } });
        session.patch::<Object>(&Kind::of::<ServiceAccount>(), account, "", &patch).await?;
        Ok(())
    }
}

pub fn account_of(export: &Place) -> Place {
    Place::new(&export.namespace, fit_name(&format!("bindery-{}", export.name), 253))
}

fn label_of(export: &Place) -> String {
    fit_name(&format!("{}.{}", export.namespace, export.name), 63)
}

/// Ends every token of an export. The copies stay.
pub async fn revoke(session: &Session, export: &Place) -> Result<()> {
    let kinds = [
        Kind::of::<RoleBinding>(),
        Kind::of::<Role>(),
        Kind::of::<ClusterRoleBinding>(),
        Kind::of::<ClusterRole>(),
        Kind::of::<ServiceAccount>(),
    ];
    let deleted = delete_all_but(session, &label_of(export), &kinds, &[]).await?;
    ensure!(deleted > 0, "there is no export {export}; `bindery consumers` lists all");
    Ok(())
}

async fn delete_all_but(
    session: &Session,
    label: &str,
    kinds: &[Kind],
    wanted: &[(Kind, Place)],
) -> Result<usize> {
    let mut count = 0;
    for kind in kinds {
        let query = ListQuery::new(kind, "").labelled(format!("{EXPORT}={label}"));
        for unwanted in session.find(&query, |it| !wanted.contains(&(kind.clone(), it.place()))).await? {
            session.delete_own(kind, &unwanted.place(), Some(&unwanted.version())).await?;
            output::done(format!("deleted {} {}", kind.name, unwanted.place()));
            count += 1;
        }
    }
    Ok(count)
}

/// A ServiceAccount, with a role wherever it has rules.
pub struct Grant {
    label: String,
    objects: Vec<Value>,
}

impl Grant {
    pub fn new(export: &Place, rules: &[Rule]) -> Self {
        let (account, label) = (account_of(export), label_of(export));
        let role = fit_name(&format!("bindery:{}:{}", export.namespace, export.name), 253);
        let metadata = json!({ "labels": { EXPORT: label } });

        let mut by_namespace = BTreeMap::<&str, Vec<Value>>::new();
        for rule in rules {
            by_namespace.entry(&rule.namespace).or_default().push(rule.policy());
        }
        let body = json!({ "metadata": metadata, "automountServiceAccountToken": false });
        let mut objects = vec![manifest::new("v1", "ServiceAccount", &account, body)];
        for (namespace, rules) in by_namespace {
            let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
            let (api_version, place) = (format!("{RBAC}/v1"), Place::new(namespace, &role));
            let binding = json!({
                "metadata": metadata,
                "roleRef": { "apiGroup": RBAC, "kind": kind, "name": role },
                "subjects": [{ "kind": "ServiceAccount", "namespace": account.namespace, "name": account.name }],
            });
            let role = json!({ "metadata": metadata, "rules": rules });
            objects.push(manifest::new(&api_version, kind, &place, role));
            objects.push(manifest::new(&api_version, &format!("{kind}Binding"), &place, binding));
        }
        Self { label, objects }
    }

    pub async fn apply(&self, session: &Session) -> Result<()> {
        manifest::ensure_replaceable(session, &self.objects).await?;
        let wanted: Vec<_> = self.objects.iter().map(manifest::address).collect();
        let namespaces: BTreeSet<_> =
            wanted.iter().map(|(_, place)| &place.namespace).filter(|name| !name.is_empty()).collect();
        for name in namespaces {
            let place = Place::global(name);
            if session.get_meta(&Kind::of::<Namespace>(), &place).await?.is_none() {
                manifest::apply(session, &manifest::new("v1", "Namespace", &place, json!({}))).await?;
            }
        }
        for object in &self.objects {
            manifest::apply(session, object).await?;
        }
        // An earlier run may have granted rights in a namespace where this one grants none.
        delete_all_but(session, &self.label, &[Kind::of::<RoleBinding>(), Kind::of::<Role>()], &wanted)
            .await?;
        Ok(())
    }
}
