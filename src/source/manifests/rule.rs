//! What becomes of one manifest on one link.

use std::sync::Arc;

use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use bindery_api::{markers, status::Flow};
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::load::{Manifest, ManifestSet, Supply};
use crate::{
    cluster::{Kind, Place, Problem},
    engine::{Desire, Intent, Key, Lane, Pass, Removal, Rule, Sighting, Wanted},
};

pub struct ManifestRule {
    pub supply: Arc<Supply>,
    /// Set when everything is taken away, whatever the sources hold.
    pub withdrawal: Option<Removal>,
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

    async fn desire(
        &self,
        pass: &Pass,
        lane: &Lane,
        key: &Key,
        _: &Sighting,
        since: Instant,
    ) -> Result<Desire, Problem> {
        if let Some(removal) = self.withdrawal {
            return Ok(Intent::Remove(removal).into());
        }
        let intent = match self.supply.load(pass, since).await?.find(&lane.kind, &key.place)? {
            // It has come back since this sweep began, and the next one records it again.
            Some(_) if lane.retiring => Intent::Remove(Removal::Spare),
            Some(manifest) => Intent::Keep(wanted(&lane.kind, manifest)),
            None => Intent::Remove(Removal::Delete),
        };
        Ok(intent.into())
    }

    async fn confirm(
        &self,
        pass: &Pass,
        lane: &Lane,
        key: &Key,
        _: &Sighting,
        since: Instant,
    ) -> Result<Removal, Problem> {
        if self.withdrawal.is_some() {
            return Ok(Removal::Delete);
        }
        let set = self.supply.load(pass, since).await?;
        let wanted = set.find(&lane.kind, &key.place)?.is_some() || is_misspelt(pass, &set, lane, key);
        Ok(if wanted { Removal::Spare } else { Removal::Delete })
    }
}

/// Whether a manifest that the provider cannot take looks like this object's, with a slip in its group or kind.
fn is_misspelt(pass: &Pass, set: &ManifestSet, lane: &Lane, key: &Key) -> bool {
    let lanes = pass.link.lanes();
    let is_served = |manifest: &Manifest| {
        lanes
            .iter()
            .any(|other| other.flow() == Flow::Manifest && other.kind.is(&manifest.group, &manifest.kind))
    };
    set.all().any(|manifest| {
        (manifest.group == lane.kind.group || manifest.kind == lane.kind.name)
            && manifest.place(&lane.kind) == key.place
            && !is_served(manifest)
    })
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
    let force =
        object.get("metadata").is_some_and(|metadata| metadata["annotations"][markers::FORCE] == "true");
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
