//! One state of all of a Binding's sources and values, and what that gives for each provider.

use std::sync::Arc;

use bindery_api::{binding::Values, markers::short_hash};
use kube::core::SelectorExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    files::{Parsed, Usage},
    set::{Manifest, ManifestSet, build, invalid},
    template::{Expressions, OPEN},
};
use crate::{
    cluster::Marks,
    object::{Body, Result},
    source::scope::selector,
};

/// This is a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Content {
    /// Of the sources as they were read, names and all.
    pub sources_digest: String,
    pub sources: Vec<Parsed>,
    pub values: Vec<Values>,
}

impl Content {
    /// It depends on the objects alone: not on names, comments, layout or order.
    pub fn revision(&self) -> String {
        let objects = self
            .sources
            .iter()
            .flat_map(|source| source.objects.iter().map(|(_, text)| (source.substitute, text)));
        let mut digests: Vec<_> =
            objects.map(|(substitute, text)| (substitute, short_hash(&**text, 32))).collect();
        digests.sort_unstable();
        short_hash(json!([digests, self.values]).to_string(), 16)
    }
}

pub struct Revision {
    pub id: String,
    pub content: Content,
    default_namespace: String,
    /// The manifests that are the same for every provider.
    plain: Vec<Arc<Manifest>>,
    templates: Vec<Template>,
    expressions: Expressions,
}

struct Template {
    origin: String,
    text: Arc<str>,
    confidential: bool,
    /// A digest of its kind and name as written, if those hold an expression.
    identity: Option<String>,
}

/// What an expression knows as `provider`.
#[derive(Clone, Serialize)]
pub struct Recipient {
    pub name: String,
    pub id: String,
    #[serde(flatten)]
    pub marks: Marks,
}

impl Revision {
    /// Finds all the faults that no provider could mend.
    pub fn new(content: Content, default_namespace: String) -> Result<Self> {
        let (mut plain, mut templates, mut expressions) = (Vec::new(), Vec::new(), Expressions::default());
        for Parsed { confidential, substitute, objects, .. } in &content.sources {
            for (origin, text) in objects.iter().cloned() {
                if *substitute && text.contains(OPEN) {
                    let object: Body = serde_json::from_str(&text).unwrap_or_default();
                    let metadata = object.get("metadata").unwrap_or(&Value::Null);
                    let name = if metadata.is_object() {
                        json!([metadata["namespace"], metadata["name"]])
                    } else {
                        metadata.clone()
                    };
                    let identity = json!([
                        object.get("kind"),
                        name,
                        object.get("apiVersion").filter(|it| it.to_string().contains(OPEN))
                    ])
                    .to_string();
                    let identity = identity.contains(OPEN).then(|| short_hash(identity, 12));
                    let confidential =
                        expressions.add(object).map_err(|why| invalid(&origin, why))? || *confidential;
                    templates.push(Template { origin, text, confidential, identity });
                } else {
                    let object = build(&text, None).map_err(|why| invalid(&origin, why))?;
                    let mut manifest = Manifest::new(origin, text, None, &object, &default_namespace);
                    manifest.confidential = *confidential;
                    plain.push(Arc::new(manifest));
                }
            }
        }
        Ok(Self { id: content.revision(), content, default_namespace, plain, templates, expressions })
    }

    pub fn has_templates(&self) -> bool {
        !self.templates.is_empty()
    }

    pub fn render(&self, provider: &Recipient) -> Result<ManifestSet> {
        let mut set = ManifestSet::default();
        set.revision = Some(self.id.clone());
        self.plain.iter().cloned().for_each(|manifest| set.add(manifest));
        if !self.has_templates() {
            return Ok(set);
        }
        let mut values = Body::new();
        for entry in &self.content.values {
            let selected =
                entry.provider_selector.as_ref().map(|labels| selector("values", labels)).transpose()?;
            if selected.is_none_or(|selector| selector.matches(&provider.marks.labels)) {
                values.extend(entry.set.clone());
            }
        }
        set.provider_digest = short_hash(json!(provider).to_string(), 12);
        let variables =
            Body::from_iter([("values".into(), values.into()), ("provider".into(), json!(provider))]);
        let (results, mut usage) = (Arc::new(self.expressions.run(&variables)), Usage::default());
        for Template { origin, text, confidential, identity } in &self.templates {
            let object = match (build(text, Some(&results)), results.failure()) {
                (Ok(object), None) => object,
                (Err(why), failure) if failure.is_none_or(|failure| why.ends_with(failure)) => {
                    return Err(invalid(origin, why));
                }
                // The expression that has failed is in another one.
                _ => continue,
            };
            usage
                .count(&serde_json::to_string(&object).unwrap_or_default())
                .map_err(|why| invalid(origin, why))?;
            let mut manifest = Manifest::new(
                origin.clone(),
                text.clone(),
                Some(results.clone()),
                &object,
                &self.default_namespace,
            );
            manifest.confidential = *confidential;
            manifest.rendered_from = identity
                .as_ref()
                .map(|identity| format!("{identity} {} {}", set.provider_digest, provider.id));
            set.add(Arc::new(manifest));
        }
        results.failure().map_or(Ok(set), |why| Err(invalid("values", why)))
    }
}
