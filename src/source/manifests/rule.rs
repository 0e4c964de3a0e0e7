//! What becomes of one manifest on one link.

use std::sync::Arc;

use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use bindery_api::markers;
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::{
    load::{Manifest, Supply},
    prune,
};
use crate::{
    cluster::{Kind, Place, Problem},
    decide::removal::{Cause, Evidence},
    engine::{Desire, Intent, Lane, Pass, Rule, Subject, Wanted},
    source::Neighbours,
};

pub struct ManifestRule {
    pub supply: Arc<Supply>,
    /// Unset if the owner is not a Binding.
    pub neighbours: Option<Arc<dyn Neighbours>>,
    /// Everything is taken away, whatever the sources hold.
    pub unbinding: bool,
}

#[async_trait]
impl Rule for ManifestRule {
    async fn places(&self, pass: &Pass, lane: &Lane) -> Result<Vec<Place>, Problem> {
        if lane.retiring {
            return Ok(Vec::new());
        }
        let set = self.supply.load(pass, pass.sweep_began.unwrap_or_else(Instant::now)).await?;
        let places =
            set.of_kind(&lane.kind.group, &lane.kind.name).map(|manifest| manifest.place(&lane.kind));
        Ok(places.filter(|place| lane.reaches(&place.namespace)).collect())
    }

    async fn desire(&self, Subject { pass, lane, key, since, .. }: Subject<'_>) -> Result<Desire, Problem> {
        if self.unbinding {
            return Ok(Intent::Remove(Cause::Unbound).into());
        }
        Ok(match self.supply.load(pass, since).await?.find(&lane.kind, &key.place)? {
            // It has come back since this sweep began, and the next one records it again.
            Some(_) if lane.retiring => Intent::Spare.into(),
            Some(manifest) => {
                let annotation =
                    manifest.annotation(markers::DELETION_POLICY).and_then(|policy| policy.parse().ok());
                Desire { annotation, ..Intent::Keep(wanted(&lane.kind, manifest)).into() }
            }
            None => Intent::Remove(Cause::Pruned).into(),
        })
    }

    async fn evidence(&self, subject: Subject<'_>, _: Cause) -> Result<Evidence, Problem> {
        let Subject { pass, lane, key, since, .. } = subject;
        let set = if self.unbinding { Arc::default() } else { self.supply.load(pass, since).await? };
        if set.find(&lane.kind, &key.place)?.is_some() {
            return Ok(Evidence::InUse);
        }
        let notebook = pass.config.notebook.as_ref();
        let impatient = notebook.is_some_and(|notebook| notebook.impatient);
        if let Some(neighbours) = &self.neighbours {
            if notebook.is_none() && !pass.link.see_sources(Some(set.digest)) {
                return Ok(Evidence::Premature("the sources have been unchanged for 5 s".into()));
            }
            // This comes first, or two Bindings that swap objects would each wait for the other.
            let claim = prune::claim_of_another(subject, &**neighbours).await?;
            if let Some(claim) = claim.filter(|claim| !impatient || *claim == Evidence::WantedByAnother) {
                return Ok(claim);
            }
        }
        if impatient {
            let typo = prune::mistyped(pass, &set, &lane.kind, &key.place.name);
            return Ok(typo.map_or(Evidence::Clear, |manifest| {
                Evidence::Premature(format!("the kind at {} is served", manifest.origin))
            }));
        }
        let unapplied = async { prune::first_unapplied(pass, &set, wanted) };
        let unapplied = pass.reading(&format!("unapplied {}", set.digest), since, unapplied).await;
        Ok(Option::as_ref(&unapplied)
            .map_or(Evidence::Clear, |name| Evidence::Premature(format!("{name} has been applied"))))
    }
}

fn wanted(kind: &Kind, manifest: &Manifest) -> Wanted {
    let mut object = manifest.object.clone();
    if kind.is("", "Secret") {
        fold_string_data(&mut object);
    }
    // Its rules belong to the controller that aggregates them.
    if kind.is("rbac.authorization.k8s.io", "ClusterRole")
        && object.get("aggregationRule").is_some_and(Value::is_object)
    {
        object.remove("rules");
    }
    let force = manifest.annotation(markers::FORCE) == Some("true");
    let once = kind.is("batch", "Job")
        && object.get("spec").is_some_and(|spec| spec["ttlSecondsAfterFinished"].is_number());
    let wanted = Wanted::written(&Kind { version: manifest.version.clone(), ..kind.clone() }, object);
    Wanted { force, once, confidential: wanted.confidential || manifest.confidential, ..wanted }
}

/// A key that an apply drops from `stringData` would stay in the Secret. What is not text is left for the
/// server to refuse.
fn fold_string_data(secret: &mut Map<String, Value>) {
    let Some(Value::Object(strings)) = secret.get("stringData") else { return };
    let encode = |(key, value): (&String, &Value)| {
        let text = if value.is_null() { "" } else { value.as_str()? };
        Some((key.clone(), STANDARD.encode(text).into()))
    };
    let Some(encoded) = strings.iter().map(encode).collect::<Option<Map<_, _>>>() else { return };
    match secret.get_mut("data") {
        Some(Value::Object(data)) => data.extend(encoded),
        None | Some(Value::Null) => _ = secret.insert("data".into(), encoded.into()),
        Some(_) => return,
    }
    secret.remove("stringData");
}
