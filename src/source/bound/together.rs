//! Keeping an object with those that it refers to: on the same provider, and after them.

use bindery_api::{
    Reason,
    markers::{CLUSTER_ID, PLACED_ON},
};

use super::{BoundSource, Naming, Place, rule::Placement};
use crate::{
    decide::{Intent, Reference, Verdict},
    link::Subject,
    object::{Body, Meta, problem},
};

impl BoundSource {
    /// Rewrites the references in a body, and returns them; or else what to do in place of sending it.
    pub(super) async fn follow_references(
        &self,
        Subject { pass, synced, key, .. }: Subject<'_>,
        object: &Meta,
        placement: &Placement,
        body: &mut Body,
    ) -> Result<Vec<Reference>, Box<Intent>> {
        let (config, provider, hold) =
            (&pass.config, pass.link.provider(), |why| Box::new(Intent::Hold(why)));
        let mut types = pass.link.types();
        types.retain(|synced| synced.id.placed && !synced.retiring);
        // A name that cannot be looked up must not go out as it is written, and mean the provider's own object.
        let is_missing = |to: &&String| {
            self.scope.resolved.spec.bound().any(|it| it.name == **to)
                && types.iter().all(|it| it.id.resource != **to)
        };
        if let Some(to) = self.references.targets(&synced.id.resource).find(is_missing) {
            return Err(hold(problem!(Progressing, "it may refer to {to}, which cannot be synced just now")));
        }
        let kinds = types.iter().map(|synced| (synced.kind.clone(), &synced.namespaces)).collect();
        let naming = Naming {
            consumer: config.consumer(&object.namespace),
            owner: &config.owner,
            mapping: &config.mapping,
            kinds,
        };
        let (resource, namespace) = (&synced.id.resource, &object.namespace);
        let named = self.references.find(&naming, resource, namespace, body).await.map_err(hold)?;
        let copy = if named.needs_copy && matches!(placement, Placement::Settled(_)) {
            let far = Place::from(&pass.reader.marker(synced, &key.place).copy);
            pass.provider.get(&synced.kind, &far).await.map_err(|error| hold(error.into()))?
        } else {
            None
        };
        self.references.rewrite(&naming, resource, namespace, body, &named, copy.as_ref());
        let may_move = !matches!(placement, Placement::Settled(_)) && object.annotation(CLUSTER_ID).is_none();
        let answers =
            |id: &str| config.group.providers().iter().any(|it| it.stands_for(id) && it.is_connected());
        let (mut references, mut is_decided) = (Vec::new(), false);
        for ((kind, place), found) in named.objects {
            let Some(other) =
                types.iter().find(|synced| synced.kind == kind).map(|synced| synced.id.key(place.clone()))
            else {
                continue;
            };
            references.push(Reference { key: other.clone(), claim: Reference::BY_OBJECT });
            let Some(found) = found else { continue };
            match found.label(PLACED_ON) {
                Some(id) if provider.stands_for(id) => is_decided = true,
                // It would be placed there, and so show no problem although it cannot be sent.
                other
                    if let Placement::ByReference(why) = placement
                        && why.reason != Reason::AmbiguousProvider
                        && !other.is_some_and(answers) =>
                {
                    return Err(hold(why.clone()));
                }
                Some(id) if may_move => return Err(Box::new(Intent::PlaceOn(id.to_owned()))),
                Some(_) => {
                    let why = problem!(
                        PlacementChanged,
                        "it refers to {other}, which is on another provider than {}",
                        provider.name
                    );
                    return Err(hold(why.advising("delete one of the two, and create it anew")));
                }
                None => {}
            }
            if pass.link.read(|state| state.ledger.holds_copy(&other))
                || self
                    .references
                    .leads_to(&naming, (kind, place), (&synced.kind, &key.place))
                    .await
                    .map_err(hold)?
            {
                continue;
            }
            return Err(hold(match pass.link.entry(&other, |entry| entry.verdict.clone()) {
                Some(Verdict::Trouble(why)) if !why.may_pass() => {
                    problem!(ClaimBlocked, "it refers to {other}, which cannot be synced: {}", why.message)
                }
                _ => problem!(Progressing, "it waits for {other} to reach its provider"),
            }));
        }
        match placement {
            Placement::ByReference(ambiguous) if !is_decided => Err(hold(ambiguous.clone())),
            _ => Ok(references),
        }
    }
}
