use std::fmt;

use bindery_api::{
    binding::{ClaimedResource, Mapping},
    markers::Address,
    status::{Flow, InventoryEntry},
};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use url::form_urlencoded::byte_serialize;

use super::Crd;

/// A type of object, with what it takes to address it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub group: String,
    pub version: String,
    pub name: String,
    pub plural: String,
    pub namespaced: bool,
}

/// Where an object of a known kind is. The namespace of a cluster-scoped one is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub namespace: String,
    pub name: String,
}

impl Place {
    /// Where a provider has the copy of a bound or claimed object that is here in the consumer.
    pub fn mapped(&self, mapping: &Mapping, consumer: &str) -> Self {
        if self.namespace.is_empty() {
            Self::global(mapping.map_name(consumer, &self.name))
        } else {
            Self::new(mapping.map_namespace(consumer, &self.namespace), &self.name)
        }
    }

    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn global(name: impl Into<String>) -> Self {
        Self::new("", name)
    }
}

impl From<&Address> for Place {
    fn from(address: &Address) -> Self {
        Self::new(&address.namespace, &address.name)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

impl Kind {
    /// The kind of a Rust type, such as `Kind::of::<Secret>()`.
    pub fn of<K: kube::Resource<DynamicType = (), Scope: 'static>>() -> Self {
        use std::any::TypeId;
        Self {
            group: K::group(&()).into(),
            version: K::version(&()).into(),
            name: K::kind(&()).into(),
            plural: K::plural(&()).into(),
            namespaced: TypeId::of::<K::Scope>() == TypeId::of::<k8s_openapi::NamespaceResourceScope>(),
        }
    }

    pub fn defined_by(crd: &Crd, version: &str) -> Self {
        Self {
            group: crd.spec.group.clone(),
            version: version.to_owned(),
            name: crd.spec.names.kind.clone(),
            plural: crd.spec.names.plural.clone(),
            namespaced: crd.spec.scope == "Namespaced",
        }
    }

    pub fn is(&self, group: &str, name: &str) -> bool {
        self.group == group && self.name == name
    }

    pub fn holds(&self) -> Holds {
        Holds::of(&self.group, &self.name)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// `<plural>.<group>`, which is also the name of its CRD.
    pub fn resource(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    pub fn address(&self, place: &Place) -> Address {
        let Place { namespace, name } = place.clone();
        Address { group: self.group.clone(), kind: self.name.clone(), namespace, name }
    }

    /// An entry for this kind that has no namespaces yet.
    pub fn inventory_entry(&self, flow: Flow) -> InventoryEntry {
        let Self { group, version, name: kind, plural, namespaced } = self.clone();

        InventoryEntry { flow, group, version, kind, plural, namespaced, ..InventoryEntry::default() }
    }

    /// The URL path of an object, or of a collection if the name is empty.
    pub fn path(&self, place: &Place) -> String {
        let mut path = group_path(&self.group, &self.version);
        if self.namespaced && !place.namespace.is_empty() {
            push_segment(&mut path, "namespaces");
            push_segment(&mut path, &place.namespace);
        }
        push_segment(&mut path, &self.plural);
        push_segment(&mut path, &place.name);
        path
    }
}

impl From<ClaimedResource> for Kind {
    fn from(resource: ClaimedResource) -> Self {
        match resource {
            ClaimedResource::Secrets => Self::of::<Secret>(),
            ClaimedResource::ConfigMaps => Self::of::<ConfigMap>(),
        }
    }
}

impl From<&InventoryEntry> for Kind {
    fn from(entry: &InventoryEntry) -> Self {
        let InventoryEntry { group, version, kind, plural, namespaced, .. } = entry;
        let [group, version, name, plural] = [group, version, kind, plural].map(String::clone);
        Self { group, version, name, plural, namespaced: *namespaced }
    }
}

/// What is lost with an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holds {
    #[default]
    Itself,
    /// A PersistentVolume or PersistentVolumeClaim.
    Data,
    /// A Namespace or a CRD.
    OtherObjects,
}

impl Holds {
    pub fn of(group: &str, kind: &str) -> Self {
        match (group, kind) {
            ("", "PersistentVolume" | "PersistentVolumeClaim") => Self::Data,
            ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition") => Self::OtherObjects,
            _ => Self::Itself,
        }
    }
}

/// Whether a CRD could define this group.
pub fn may_be_custom(group: &str) -> bool {
    const BUILT_IN: &str = "admissionregistration apiextensions apiregistration certificates coordination
        discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization
        resource scheduling storage";
    group.contains('.')
        && !group
            .strip_suffix(".k8s.io")
            .is_some_and(|name| BUILT_IN.split_whitespace().any(|known| known == name))
}

pub fn group_path(group: &str, version: &str) -> String {
    let mut path = String::from(if group.is_empty() { "/api" } else { "/apis" });
    push_segment(&mut path, group);
    push_segment(&mut path, version);
    path
}

/// Names come from tenants and providers, and must not reach beyond their segment.
fn push_segment(path: &mut String, segment: &str) {
    match segment {
        "" => {}
        "." | ".." => path.push_str("/%25"),
        _ => {
            let encoded: String = byte_serialize(segment.as_bytes()).collect();
            path.extend(["/", &encoded.replace('+', "%20")]);
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{core::v1::Secret, rbac::v1::ClusterRole};

    use super::*;

    #[test]
    fn a_name_stays_within_its_segment() {
        let (secret, role) = (Kind::of::<Secret>(), Kind::of::<ClusterRole>());
        for (kind, namespace, name, path) in [
            (&secret, "a", "b", "/api/v1/namespaces/a/secrets/b"),
            (&secret, "", "", "/api/v1/secrets"),
            (&secret, "a", "../b?c d", "/api/v1/namespaces/a/secrets/..%2Fb%3Fc%20d"),
            (&secret, "..", "b", "/api/v1/namespaces/%25/secrets/b"),
            (&role, "ignored", "x:y", "/apis/rbac.authorization.k8s.io/v1/clusterroles/x%3Ay"),
        ] {
            assert_eq!(kind.path(&Place::new(namespace, name)), path);
        }
    }
}
