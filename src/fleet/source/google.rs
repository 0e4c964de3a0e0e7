//! The memberships of Google Cloud fleets, reached through Connect Gateway.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use bindery_api::{
    Reason,
    fleet::{FleetMembershipSpec, Gcp, GcpMember, ProjectState, ProjectStatus},
    markers::SCOPE_PREFIX,
};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;
use tokio::time::timeout;

use self::{
    client::Client,
    hub::{Inventory, Registered},
    token::{Identity, Token},
};
use super::{Absence, Access, Member, Source, Survey};
use crate::{
    fleet::{Fleet, held::Held, watches::Watches},
    object::{Problem, Result, problem},
};

mod client;
mod hub;
mod token;

const NAME: &str = "gcp";
/// For all pages of one project. It bounds how long one project can keep the others waiting.
const PROJECT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Google<'a> {
    fleet: Fleet<'a>,
    gcp: &'a Gcp,
    client: Client,
    token: Option<Token>,
    projects: Vec<Project>,
}

struct Project {
    name: String,
    number: Option<String>,
    inventory: Result<Inventory>,
}

impl<'a> Google<'a> {
    pub fn new(fleet: Fleet<'a>, gcp: &'a Gcp) -> Self {
        let client = Client::new(fleet.settings.gcp_endpoint.as_ref());
        Self { fleet, gcp, client, token: None, projects: Vec::new() }
    }

    /// Uses the token in the members' Secrets until it is due for renewal, or Google refuses it.
    async fn read(&self, held: &Held, watches: &mut Watches) -> Result<(Token, Vec<Project>)> {
        let identity = Identity::load(self.fleet, self.gcp, watches).await?;
        if let Some(token) = identity.recall(held) {
            let projects = self.read_projects(&token).await;
            if refusal(&projects).is_none() {
                return Ok((token, projects));
            }
        }
        let token = identity.earn(&self.client).await?;
        let projects = self.read_projects(&token).await;
        // A refused token is not stored: that write would start the next round, which would earn another.
        refusal(&projects).map_or(Ok((token, projects)), Err)
    }

    async fn read_projects(&self, token: &Token) -> Vec<Project> {
        let reads: Vec<_> = self.gcp.project_ids.iter().map(|name| self.read_project(token, name)).collect();
        join_all(reads).await
    }

    async fn read_project(&self, token: &Token, name: &str) -> Project {
        let mut number = self.known_number(name);
        let reading = async {
            if number.is_none() {
                number = Some(hub::project_number(&self.client, token, name).await?);
            }
            hub::inventory(&self.client, token, name).await
        };
        let inventory = timeout(PROJECT_TIMEOUT, reading).await.unwrap_or_else(|_| {
            let message =
                format!("Google did not list it within {}", humantime::format_duration(PROJECT_TIMEOUT));
            Err(Problem::new(Reason::Unreachable, message))
        });
        Project { name: name.to_owned(), number, inventory }
    }

    /// A project's number never changes, so it is looked up once and kept in status.
    fn known_number(&self, name: &str) -> Option<String> {
        let mut recorded = self.fleet.object.status.iter().flat_map(|status| &status.projects);
        let recorded =
            recorded.find(|project| project.name == name).and_then(|project| project.number.as_deref());
        std::iter::once(name).chain(recorded).find(|number| hub::is_number(number)).map(str::to_owned)
    }

    fn project_of<'m>(&self, member: &'m FleetMembershipSpec) -> Option<(&Project, &'m GcpMember)> {
        let gcp = member.gcp.as_ref()?;
        Some((self.projects.iter().find(|project| project.name == gcp.project)?, gcp))
    }

    fn members(&self, held: &Held) -> Vec<Member> {
        let mut scopes_before = BTreeMap::new();
        for spec in held.memberships.values().map(|membership| &membership.spec) {
            if let Some(gcp) = &spec.gcp {
                scopes_before.insert((&gcp.project, &gcp.location, &spec.name, &gcp.unique_id), &gcp.scopes);
            }
        }
        let selects_by_scope = json!(self.fleet.object.spec.selector).to_string().contains(SCOPE_PREFIX);
        let mut members = Vec::new();
        for project in &self.projects {
            for found in project.inventory.iter().flat_map(|inventory| &inventory.members) {
                let before =
                    scopes_before.get(&(&project.name, &found.location, &found.id, &found.unique_id));
                let scopes = found.scopes.as_ref().or(before.copied());
                // With scopes unknown, a selector that excludes a scope would let in what it is meant to keep out.
                if scopes.is_some() || !selects_by_scope {
                    members.push(self.member(&project.name, found, scopes.cloned().unwrap_or_default()));
                }
            }
        }
        members
    }

    fn member(&self, project: &str, found: &Registered, scopes: Vec<String>) -> Member {
        let gcp = GcpMember {
            project: project.to_owned(),
            location: found.location.clone(),
            unique_id: found.unique_id.clone(),
            gke: found.gke,
            scopes,
        };
        let spec = FleetMembershipSpec {
            fleet: self.fleet.name.to_owned(),
            source: NAME.to_owned(),
            name: found.id.clone(),
            description: found.description.clone(),
            labels: found.labels.clone(),
            state: found.state.clone(),
            gcp: Some(gcp),
        };
        let key = format!("{project}/{}/{}", found.location, found.id);
        Member { key, spec, readiness: found.readiness.clone() }
    }
}

#[async_trait]
impl Source for Google<'_> {
    fn name(&self) -> &'static str {
        NAME
    }

    async fn survey(&mut self, held: &Held, watches: &mut Watches) -> Survey {
        let problem = match self.read(held, watches).await {
            Ok((token, projects)) => {
                (self.token, self.projects) = (Some(token), projects);
                let about =
                    |project: &Project| Some(project.problem()?.about(format!("project {}", project.name)));
                self.projects.iter().find_map(about)
            }
            Err(problem) => {
                let unread = self.gcp.project_ids.iter().map(|name| Project {
                    name: name.clone(),
                    number: self.known_number(name),
                    inventory: Err(problem.clone()),
                });
                self.projects = unread.collect();
                Some(problem)
            }
        };
        Survey {
            members: self.members(held),
            problem,
            projects: self.projects.iter().map(Project::status).collect(),
            renew_at: self.token.as_ref().map(|token| token.renew_at),
        }
    }

    fn absence(&self, member: &FleetMembershipSpec) -> Absence {
        match self.project_of(member) {
            None => Absence::Dropped,
            Some((Project { inventory: Ok(read), .. }, gcp)) if read.gaps.listed_in_full(&gcp.location) => {
                Absence::Missing
            }
            Some(_) => Absence::Unknown,
        }
    }

    async fn access(&self, member: &FleetMembershipSpec, _held: Option<&Secret>) -> Result<Access> {
        let access = self.token.as_ref().zip(self.project_of(member)).and_then(|(token, (project, gcp))| {
            let server = hub::gateway(&self.client, project.number.as_deref()?, gcp, &member.name)?;
            Some(token.access(&server, client::public_proxy(&server).as_deref()))
        });
        access.ok_or_else(|| problem!(Unreachable, "its token cannot be renewed; see the FleetSync"))
    }
}

/// Google's 401, unless some project has shown that the token is good.
fn refusal(projects: &[Project]) -> Option<Problem> {
    if projects.iter().any(|project| project.inventory.is_ok()) {
        return None;
    }
    projects.iter().filter_map(Project::problem).find(|problem| problem.reason == Reason::Unauthorized)
}

impl Project {
    fn problem(&self) -> Option<Problem> {
        match &self.inventory {
            Ok(inventory) => inventory.gaps.problem(),
            Err(problem) => Some(problem.clone()),
        }
    }

    fn status(&self) -> ProjectStatus {
        let (state, problem) = match (&self.inventory, self.problem()) {
            (Err(_), problem) => (ProjectState::Failing, problem),
            (Ok(_), Some(problem)) => (ProjectState::Partial, Some(problem)),
            (Ok(inventory), None) => (ProjectState::Synced, inventory.scope_problem.clone()),
        };
        ProjectStatus {
            name: self.name.clone(),
            number: self.number.clone(),
            state,
            members: 0,
            reason: problem.as_ref().map(|problem| problem.reason.to_string()),
            message: problem.map(|problem| problem.message),
        }
    }
}
