//! Reading one project from GKE Hub v1. Protobuf's JSON omits what is empty, so every field has a default.

use std::collections::{BTreeMap, BTreeSet};

use bindery_api::{Reason, fleet::GcpMember};
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use super::{
    client::{Call, Client, Payload},
    token::Token,
};
use crate::{
    fleet::source::Readiness,
    object::{Problem, Result, problem, tidy},
};

/// Far beyond a fleet's quota of a few hundred. A server can hand out pages for ever.
const MOST_ITEMS: usize = 20_000;
const MOST_PAGES: usize = 1000;

pub struct Inventory {
    pub members: Vec<Registered>,
    pub gaps: Gaps,
    /// Why some members' scopes are unknown.
    pub scope_problem: Option<Problem>,
}

/// One membership.
pub struct Registered {
    pub location: String,
    pub id: String,
    pub unique_id: String,
    pub description: String,
    pub labels: BTreeMap<String, String>,
    pub state: String,
    pub gke: bool,
    /// `None` if they could not be read.
    pub scopes: Option<Vec<String>>,
    pub readiness: Readiness,
}

/// What a list that answered 200 has left out.
#[derive(Default)]
pub struct Gaps {
    locations: BTreeSet<String>,
    /// Something was not understood, and could stand for any location.
    anywhere: bool,
}

impl Gaps {
    /// Google does not say whether an entry reads `us-east1` or `projects/p/locations/us-east1`.
    fn of(unreachable: &[String]) -> Self {
        let mut gaps = Self::default();
        for entry in unreachable {
            match entry.split('/').collect::<Vec<_>>()[..] {
                [location] | [.., "locations", location] if location == "global" || is_region(location) => {
                    gaps.locations.insert(location.to_owned());
                }
                _ => gaps.anywhere = true,
            }
        }
        gaps
    }

    /// Whether this location was listed in full.
    pub fn listed_in_full(&self, location: &str) -> bool {
        !self.anywhere && !self.locations.contains(location)
    }

    pub fn problem(&self) -> Option<Problem> {
        let message = if self.anywhere {
            "part of Google's reply is missing or not understood; the members stay as they are".to_owned()
        } else if self.locations.is_empty() {
            return None;
        } else {
            let locations: Vec<_> = self.locations.iter().map(String::as_str).collect();
            format!("Google cannot reach {}; the members there stay as they are", locations.join(", "))
        };
        Some(Problem::new(Reason::PartialInventory, message))
    }
}

/// A page of either list, or all of its pages.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Page {
    resources: Vec<Membership>,
    membership_bindings: Vec<ScopeBinding>,
    unreachable: Vec<String>,
    next_page_token: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Membership {
    name: String,
    unique_id: String,
    description: String,
    labels: BTreeMap<String, String>,
    state: State,
    endpoint: Endpoint,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Endpoint {
    #[serde(rename = "gkeCluster")]
    gke: Option<Cluster>,
    #[serde(rename = "onPremCluster")]
    on_prem: Option<Cluster>,
    #[serde(rename = "multiCloudCluster")]
    multi_cloud: Option<Cluster>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Cluster {
    cluster_missing: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScopeBinding {
    name: String,
    scope: String,
    state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    /// A name; or a number, for a value that is newer than the API's version.
    code: Value,
}

impl State {
    fn name(&self) -> &str {
        self.code.as_str().unwrap_or("CODE_UNSPECIFIED")
    }
}

pub async fn project_number(client: &Client, token: &Token, project: &str) -> Result<String> {
    let call = Call {
        attempt: "look up its number",
        host: "cloudresourcemanager.googleapis.com",
        path: format!("/v3/projects/{}", segment(project)?),
        payload: Payload::Get { token: &token.value },
        advice: "check projectIds, then grant resourcemanager.projects.get or write the project's number there",
    };
    let reply: Value = client.send(&call).await?;
    let number = reply.get("name").and_then(Value::as_str).and_then(|name| name.strip_prefix("projects/"));
    let unreadable = || problem!(Unreachable, "cannot look up its number: the reply has none");
    number.filter(|number| is_number(number)).map(str::to_owned).ok_or_else(unreadable)
}

/// Fails unless every page of memberships was read.
pub async fn inventory(client: &Client, token: &Token, project: &str) -> Result<Inventory> {
    let path = format!("/v1/projects/{}/locations/-/memberships", segment(project)?);
    let advice = "enable gkehub.googleapis.com and grant gkehub.memberships.list";
    let memberships = list(client, token, &path, "list memberships", advice).await?;
    // The discovery document lacks this second wildcard, but Google's own fleet plugin for Argo CD relies on it.
    let path = format!("{path}/-/bindings");
    let bindings = list(client, token, &path, "read scopes", "grant gkehub.membershipbindings.list").await;
    Ok(join(memberships, bindings))
}

async fn list(client: &Client, token: &Token, path: &str, attempt: &str, advice: &str) -> Result<Page> {
    let (mut all, mut query) = (Page::default(), String::new());
    for _ in 0..MOST_PAGES {
        let (path, payload) = (format!("{path}?pageSize=500{query}"), Payload::Get { token: &token.value });
        let page: Page =
            client.send(&Call { attempt, host: "gkehub.googleapis.com", path, payload, advice }).await?;
        all.resources.extend(page.resources);
        all.membership_bindings.extend(page.membership_bindings);
        all.unreachable.extend(page.unreachable);
        if all.resources.len() + all.membership_bindings.len() + all.unreachable.len() > MOST_ITEMS {
            break;
        }
        if page.next_page_token.is_empty() {
            return Ok(all);
        }
        query = format!("&pageToken={}", byte_serialize(page.next_page_token.as_bytes()).collect::<String>());
    }
    Err(problem!(Unreachable, "cannot {attempt}: the list does not end"))
}

/// Names mix a project's ID and number, so the two lists meet on location and short name.
fn join(memberships: Page, bindings: Result<Page>) -> Inventory {
    let (bindings, mut scope_gaps, failure) = match bindings {
        Ok(page) => (page.membership_bindings, Gaps::of(&page.unreachable), None),
        Err(problem) => (Vec::new(), Gaps { anywhere: true, ..Gaps::default() }, Some(problem)),
    };
    let mut scopes = BTreeMap::<(String, String), BTreeSet<String>>::new();
    for binding in bindings.iter().filter(|binding| binding.state.name() != "DELETING") {
        match locate(&binding.name).zip(binding.scope.rsplit_once("/scopes/")) {
            Some((member, (_, scope))) => scopes.entry(member).or_default().extend([tidy(scope, 256)]),
            None => scope_gaps.anywhere = true,
        }
    }

    let (mut members, mut gaps) = (Vec::new(), Gaps::of(&memberships.unreachable));
    for membership in memberships.resources {
        let Some(place) = locate(&membership.name) else {
            gaps.anywhere = true;
            continue;
        };
        let bound = scopes.get(&place).into_iter().flatten().cloned().collect();
        let (location, id) = place;
        members.push(Registered {
            scopes: scope_gaps.listed_in_full(&location).then_some(bound),
            location,
            id,
            unique_id: tidy(&membership.unique_id, 128),
            description: tidy(&membership.description, 1024),
            labels: membership.labels.iter().map(|(key, value)| (tidy(key, 256), tidy(value, 256))).collect(),
            state: tidy(membership.state.name(), 64),
            gke: membership.endpoint.gke.is_some(),
            readiness: readiness(&membership),
        });
    }
    let failure = failure.map(|problem| problem.advising("scope labels stay as they are"));
    let scope_problem = failure.or_else(|| scope_gaps.problem().map(|problem| problem.about("scopes")));
    Inventory { members, gaps, scope_problem }
}

fn readiness(membership: &Membership) -> Readiness {
    let Endpoint { gke, on_prem, multi_cloud } = &membership.endpoint;
    if [gke, on_prem, multi_cloud].into_iter().flatten().any(|cluster| cluster.cluster_missing) {
        return Readiness::Withdrawn(problem!(Failed, "its cluster was deleted; unregister the membership"));
    }
    match membership.state.name() {
        "READY" | "UPDATING" | "SERVICE_UPDATING" => Readiness::Usable,
        "DELETING" => Readiness::Withdrawn(problem!(Failed, "the membership is being deleted")),
        other => Readiness::Waiting(problem!(Progressing, "its state is {}", tidy(other, 64))),
    }
}

/// The location and ID in the name of a membership, or of something under one.
fn locate(name: &str) -> Option<(String, String)> {
    match name.split('/').collect::<Vec<_>>()[..] {
        ["projects", _, "locations", place, "memberships", id, ..] if is_label(place) && is_label(id) => {
            Some((place.to_owned(), id.to_owned()))
        }
        _ => None,
    }
}

/// The URL of a member's API. It is made from checked parts and never taken from a reply, since a token goes there.
pub fn gateway(client: &Client, number: &str, member: &GcpMember, id: &str) -> Option<String> {
    let location = &member.location;
    let region = if location == "global" { String::new() } else { format!("{location}-") };
    let base = client.base(&format!("{region}connectgateway.googleapis.com"));
    let collection = if member.gke { "gkeMemberships" } else { "memberships" };
    (is_label(location) && is_label(id))
        .then(|| format!("{base}/v1/projects/{number}/locations/{location}/{collection}/{id}"))
}

fn segment(project: &str) -> Result<&str> {
    let refused = || problem!(Rejected, "this is no project ID or number; correct projectIds");
    is_label(project).then_some(project).ok_or_else(refused)
}

fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_region(text: &str) -> bool {
    is_label(text) && text.matches('-').count() == 1 && text.ends_with(|c: char| c.is_ascii_digit())
}

pub fn is_number(text: &str) -> bool {
    is_label(text) && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests;
