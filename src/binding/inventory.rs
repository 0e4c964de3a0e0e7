//! Shrinking a Binding's inventory. Its links only ever add to it.

use std::{collections::BTreeSet, sync::Arc};

use bindery_api::{
    BindingSpec,
    status::{Flow, InventoryEntry},
};

use crate::{
    decide::TypeId,
    link::{Event, Group, LinkState, Places, ProviderEvent},
};

/// The inventory without the types and namespaces that have no copy and can get none, if that is certain.
pub fn needed(group: &Group, spec: &BindingSpec) -> Option<Vec<InventoryEntry>> {
    let (links, mut inventory) = (group.links(), group.inventory());
    let types: Vec<_> =
        links.iter().flat_map(|link| link.types().into_iter().map(move |synced| (link, synced))).collect();
    if links.is_empty() || !links.iter().all(|link| link.read(LinkState::knows_every_key)) {
        return None;
    }
    inventory.retain_mut(|entry| {
        let resource = entry.resource();
        let is_own = |id: &TypeId| id.flow == entry.flow && id.resource == resource;
        let mut own = types.iter().filter(|(_, synced)| is_own(&synced.id)).peekable();
        // A resource in the spec is not synced while its CRD is missing, and may still have copies.
        if own.peek().is_none() {
            let flow = if spec.mirror(&resource).is_some() { Flow::Mirror } else { Flow::Bound };
            return entry.flow == flow && spec.resources.iter().any(|bound| bound.name == resource);
        }
        let (mut needed, mut unused) = (false, entry.namespaces.clone());
        for namespace in own.clone().flat_map(|(_, synced)| &synced.admitted) {
            unused.remove(namespace);
        }
        for (link, synced) in own {
            let in_use = if synced.retiring || !unused.is_empty() {
                link.read(|state| state.namespaces_in_use(&synced.id))
            } else {
                BTreeSet::new()
            };
            needed |= !synced.retiring || !in_use.is_empty();
            for namespace in in_use {
                unused.remove(&namespace);
            }
        }
        entry.namespaces.retain(|namespace| !unused.contains(namespace));
        needed
    });
    Some(inventory)
}

/// Shrinks the inventory, unless a sweep may have added to it since it was `before`.
pub async fn shrink(group: &Group, before: &[InventoryEntry], after: Vec<InventoryEntry>) {
    let (links, bounds) = (group.links(), Arc::new(Places::of(&after)));
    // A sweep that starts now reads the inventory first, and so adds its places after the links have heard of this.
    group.record.send_modify(|record| {
        if record.inventory == before && links.iter().all(|link| link.read(|state| !state.ledger.sweeping)) {
            for link in &links {
                link.send(Event::Provider(ProviderEvent::AllowedAtMost(bounds.clone())));
            }
            record.inventory = after;
        }
    });
    group.tell_all(|| Event::Tick).await;
}
