//! Asking an API server which rules someone lacks. Its answer covers every authorizer, not only RBAC.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SubjectAccessReview};
use serde_json::{Value, json};

use super::Report;
use crate::{
    cli::rights::Rule,
    cluster::{Error, Session},
    object::{Kind, Place},
};

/// Whose rights are in question.
pub struct Subject<'a> {
    pub session: &'a Session,
    /// A ServiceAccount, or else whoever the session is.
    pub account: Option<&'a Place>,
    /// What messages call them.
    pub title: String,
    /// What the controller was last refused. Some rights, such as those that a delivered Role grants, show only so.
    pub refusal: Option<&'a str>,
}

impl<'a> Subject<'a> {
    pub fn account(session: &'a Session, account: &'a Place) -> Self {
        Self { session, account: Some(account), title: format!("ServiceAccount {account}"), refusal: None }
    }

    /// Reports each rule that is missing, or that none is.
    pub async fn check(&self, rules: Vec<Rule>, report: &mut Report) -> Result<()> {
        let title = &self.title;
        match self.missing(rules).await {
            Err(error) => report.warn(format!("{title}: rights not checked: {error}")),
            Ok(missing) if missing.is_empty() => match self.refusal {
                None => report.pass(format!("{title}: no right is missing")),
                Some(refusal) => report.fail(format!("{title}: at the controller's last attempt, {refusal}")),
            },
            Ok(missing) => missing.iter().try_for_each(|rule| report.fail(format!("{title}: grant {rule}"))),
        }
    }

    async fn missing(&self, rules: Vec<Rule>) -> Result<Vec<Rule>, Error> {
        let mut missing = Vec::new();
        // What is allowed everywhere need not be asked again for each of a thousand namespaces.
        let mut asked = BTreeMap::<Rule, Vec<&'static str>>::new();
        for rule in rules.into_iter().collect::<BTreeSet<_>>() {
            let everywhere = rule.within("");
            if !asked.contains_key(&everywhere) {
                asked.insert(everywhere.clone(), self.lacking(&everywhere).await?);
            }
            let verbs = asked.get(&everywhere).cloned().unwrap_or_default();
            let mut rest = Rule { verbs, ..rule };
            if !rest.namespace.is_empty() {
                rest.verbs = self.lacking(&rest).await?;
            }
            if !rest.verbs.is_empty() {
                missing.push(rest);
            }
        }
        Ok(missing)
    }

    async fn lacking(&self, rule: &Rule) -> Result<Vec<&'static str>, Error> {
        let answers = try_join_all(rule.verbs.iter().map(|verb| self.allows(rule, verb))).await?;
        Ok(rule.verbs.iter().zip(answers).filter(|(_, allowed)| !allowed).map(|(verb, _)| *verb).collect())
    }

    async fn allows(&self, rule: &Rule, verb: &str) -> Result<bool, Error> {
        let (resource, subresource) = rule.resource.split_once('/').unwrap_or((rule.resource.as_str(), ""));
        let any_name = rule.names.is_empty().then_some("");
        for name in rule.names.iter().map(String::as_str).chain(any_name) {
            let mut spec = json!({ "resourceAttributes": {
                "verb": verb,
                "group": rule.group,
                "resource": resource,
                "subresource": subresource,
                "namespace": rule.namespace,
                "name": name,
            }});
            let mut kind = Kind::of::<SelfSubjectAccessReview>();
            if let Some(Place { namespace, name }) = self.account {
                kind = Kind::of::<SubjectAccessReview>();
                let neighbours = format!("system:serviceaccounts:{namespace}");
                spec["user"] = json!(format!("system:serviceaccount:{namespace}:{name}"));
                spec["groups"] = json!(["system:authenticated", "system:serviceaccounts", neighbours]);
            }
            let review = json!({ "apiVersion": kind.api_version(), "kind": kind.name, "spec": spec });
            let answer: Value = self.session.create(&kind, &Place::default(), "", &review).await?;
            if answer["status"]["allowed"] != true {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
