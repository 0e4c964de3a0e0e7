//! What a provider offers, and how well that fits the consumer's CRD.

use bindery_api::{Reason, binding::SchemaPolicy};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{Candidate, Crd, Fit, schema};
use crate::{
    cluster::{Error, ListQuery, Session, discovery},
    link::{Pass, Prepared, TypeProblem},
    object::{Place, Problem, Result, problem},
    source::selector,
};

/// A selector that matches more has matched the wrong thing, or meets a provider that invents CRDs.
const MOST_SELECTED: usize = 256;

pub enum Offer {
    Described(Box<Crd>),
    /// It is served, in this version, but its CRD may not be read.
    Served(String),
    Absent(Problem),
    /// The provider could not be asked.
    Unknown,
}

/// The provider's CRDs that `resourceSelector` matches.
pub async fn select(pass: &Pass, labels: &LabelSelector, prepared: &mut Prepared) -> Result<Vec<Crd>> {
    let query = ListQuery::of::<Crd>("").labelled(selector("resourceSelector", labels)?.to_string());
    let mut listing = pass.provider.list(&query).await?;
    let mut crds = Vec::new();
    while let Some(crd) = listing.next::<Crd>().await? {
        crds.extend(is_bindable(&crd).then_some(crd));
        if crds.len() > MOST_SELECTED {
            let message = format!("resourceSelector matches more than {MOST_SELECTED} CRDs; narrow it");
            return Err(Problem::new(Reason::InvalidSelector, message));
        }
    }
    prepared.schemas.push((query.metadata(), listing.cursor));
    Ok(crds)
}

/// A resource of a built-in group, or of ours, would have us read the consumer's own objects and send them up.
pub fn may_be_bound(resource: &str) -> bool {
    let group = resource.split_once('.').map_or("", |(_, group)| group);
    crate::object::may_be_custom(group) && group != bindery_api::GROUP
}

fn is_bindable(crd: &Crd) -> bool {
    let name = format!("{}.{}", crd.spec.names.plural, crd.spec.group);
    may_be_bound(&name) && !crd.spec.names.plural.contains('.') && crd.metadata.name == Some(name)
}

/// Notes that no provider offers a resource that may not be bound.
pub fn refuse(resource: String, prepared: &mut Prepared) {
    let message = "built-in kinds and bindery's own cannot be bound; deliver them as manifests";
    let problem = Problem::new(Reason::ResourceNotFound, message);
    prepared.offers.insert(resource.clone(), false);
    prepared.report_unless_offered(TypeProblem::schema(resource, problem));
}

/// Asks the provider about one resource, and notes the answer.
pub async fn ask(pass: &Pass, candidate: &mut Candidate, prepared: &mut Prepared) -> Offer {
    let name = candidate.resource.name.clone();
    if let Some(crd) = candidate.listed.take() {
        prepared.offers.insert(name, true);
        return Offer::Described(Box::new(crd));
    }
    let provider = &pass.provider;
    let absent =
        || problem!(ResourceNotFound, "the provider has no such CRD; check the name, or install it there");
    let offer = match read(provider, &name, prepared).await {
        Ok(Some(crd)) => Ok(Offer::Described(Box::new(crd))),
        Ok(None) => Ok(Offer::Absent(absent())),
        Err(error) if error.is_forbidden() && candidate.resource.schema == SchemaPolicy::External => {
            let found = discovery::resource(provider, &name).await;
            found.map(|found| found.map_or(Offer::Absent(absent()), |kind| Offer::Served(kind.version)))
        }
        Err(error) => Err(error),
    };
    let was_offered = pass.link.provider().offers(&name) == Some(true);
    let offer = match offer {
        // Credentials are often made for the resources of one provider, and show nothing of the others.
        Err(error) if error.is_forbidden() && !was_offered => Offer::Absent(error.into()),
        Err(error) => {
            prepared.type_problems.push(TypeProblem::schema(name, error.into()));
            return Offer::Unknown;
        }
        Ok(offer) => offer,
    };
    // What the selector no longer matches is served, and takes no new objects.
    if !candidate.undecided {
        prepared.offers.insert(name.clone(), !candidate.selected && !matches!(offer, Offer::Absent(_)));
    }
    if let (Offer::Absent(problem), false) = (&offer, candidate.selected) {
        prepared.report_unless_offered(TypeProblem::schema(name, problem.clone()));
    }
    offer
}

/// A list of one, since that also gives a cursor to watch the CRD from.
async fn read(provider: &Session, name: &str, prepared: &mut Prepared) -> Result<Option<Crd>, Error> {
    let query = ListQuery::of::<Crd>("").named(name);
    let crd = match provider.list(&query).await {
        Ok(mut listing) => {
            let crd = listing.next::<Crd>().await?;
            prepared.schemas.push((query.metadata(), listing.cursor));
            crd
        }
        Err(error) if error.is_forbidden() => provider.get(&query.kind, &Place::global(name)).await?,
        Err(error) => return Err(error),
    };
    Ok(crd.filter(|crd| crd.metadata.name.as_deref() == Some(name) && is_bindable(crd)))
}

/// Picks the version to sync, and says how the provider's schema differs in it.
pub fn fit(candidate: &Candidate, offer: &Offer, installed: &Crd) -> (Fit, Option<Problem>) {
    let recorded = candidate.recorded.as_ref().map(|entry| entry.version.as_str());
    let served = if let Offer::Served(version) = offer { Some(version.as_str()) } else { None };
    let unsure = recorded.filter(|_| matches!(offer, Offer::Unknown | Offer::Absent(_)));
    let all = installed.spec.versions.iter().map(|version| version.name.as_str());
    let preferred =
        [candidate.resource.version.as_deref(), unsure, served, schema::storage_version(installed)];
    let mut versions =
        preferred.into_iter().flatten().chain(all).filter(|version| schema::serves(installed, version));
    let mut fit = Fit { version: versions.clone().next().map(str::to_owned), ..Fit::default() };
    let offered = match offer {
        Offer::Described(offered) => offered,
        Offer::Absent(problem) => return (Fit { unserved: Some(problem.clone()), ..fit }, None),
        Offer::Served(_) | Offer::Unknown => return (fit, None),
    };
    let mismatch = |message: String| Problem::new(Reason::SchemaMismatch, message);
    let derived = (versions.find(|version| schema::serves(offered, version)))
        .ok_or_else(|| "the provider serves none of the versions that this cluster does".to_owned())
        .and_then(|version| Ok((version, schema::derive(offered, Some(version), Some(installed))?)));
    let (version, derived) = match derived {
        Ok(found) => found,
        Err(message) => {
            return (Fit { unserved: Some(mismatch(message.clone())), ..fit }, Some(mismatch(message)));
        }
    };
    fit.version = Some(version.to_owned());
    let changes = schema::compare(&installed.spec, version, &derived, version);
    let problem = (!changes.is_empty()).then(|| {
        let changes = changes.describe();
        mismatch(format!("the provider's schema differs from this cluster's: {changes}; align them"))
    });
    // One object would mean different things on the two sides.
    fit.barred = problem.clone().filter(|_| !changes.defaults.is_empty());
    (fit, problem)
}
