//! Who has set which fields of a copy, by the names in its `managedFields`.

use bindery_api::markers::FIELD_MANAGER;
use serde_json::Value;

use super::fields::{Fields, Items};
use crate::object::{ManagedFields, Meta};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    /// Our applies.
    Us,
    /// Our patches, which say nothing about what is wanted.
    OurPatch,
    /// A tool that applies manifests.
    Deployer,
    /// It created the object from a backup, and so owns what controllers had set too.
    Restore,
    /// One of kubectl's commands that change a single thing.
    Person,
    /// It reports the object's status.
    Operator,
    /// It may be a controller.
    Unknown,
}

const ALL: usize = Manager::Unknown as usize + 1;

/// Whole names, since controllers begin alike: `argocd-server` fills in a Secret that its manifest leaves empty.
const DEPLOYERS: &str =
    "kubectl kubectl-client-side-apply kubectl-last-applied kubectl-create kubectl-replace
    kubectl-run kubectl-expose helm helm3 helm4 helm-controller kustomize-controller argocd-controller
    argocd-application-controller kapp kpt pulumi-kubernetes* pulumi-resource-kubernetes Terraform HashiCorp";
const RESTORES: &str = "before-first-apply velero velero-server";

impl Manager {
    pub fn of(entry: &ManagedFields, object: &Meta) -> Self {
        let name = entry.manager.as_str();
        // Helm goes by the name of its executable.
        let program = name.trim_end_matches(".exe");
        let is =
            |known: &str| known.strip_suffix('*').map_or(program == known, |start| name.starts_with(start));
        let among = |names: &str| names.split_whitespace().any(is);
        let reports = |other: &ManagedFields| other.manager == name && other.has_status();
        match name {
            FIELD_MANAGER if entry.operation == "Apply" && entry.subresource.is_empty() => Self::Us,
            FIELD_MANAGER => Self::OurPatch,
            _ if entry.subresource == "status" => Self::Operator,
            _ if !entry.subresource.is_empty() => Self::Unknown,
            _ if among(DEPLOYERS) => Self::Deployer,
            _ if among(RESTORES) => Self::Restore,
            _ if is("kubectl-*") => Self::Person,
            _ if object.managed_fields.iter().any(reports) => Self::Operator,
            _ => Self::Unknown,
        }
    }

    /// Whether an adoption takes over its fields.
    pub fn deploys(self) -> bool {
        matches!(self, Self::Deployer | Self::Restore)
    }

    /// Whether a field that we drop goes, although this manager has set it too.
    pub fn yields(self) -> bool {
        self.deploys() || matches!(self, Self::Person | Self::OurPatch)
    }
}

/// The fields of each sort of manager.
#[derive(Default)]
pub struct Entries([Option<Fields>; ALL]);

impl Entries {
    pub fn of(object: &Meta) -> Self {
        let mut all = Self::default();
        for entry in object.managed_fields.iter().filter(|entry| entry.subresource != "status") {
            let mut fields = Fields::parse(entry.fields());
            // The server stores a Secret's `stringData` as `data`, and records only the first.
            if let Some(keys) = fields.0.get("f:stringData").cloned() {
                fields.0.entry("f:data".into()).or_default().add(keys);
            }
            all.0[Manager::of(entry, object) as usize].get_or_insert_default().add(fields);
        }
        all
    }

    pub fn root(&self) -> Owners<'_> {
        Owners(self.0.each_ref().map(Option::as_ref))
    }
}

/// The same, below one place in the object.
#[derive(Clone, Copy, Default)]
pub struct Owners<'a>([Option<&'a Fields>; ALL]);

impl<'a> Owners<'a> {
    pub fn get(self, manager: Manager) -> Option<&'a Fields> {
        self.0[manager as usize]
    }

    pub fn has(self, managers: &[Manager]) -> bool {
        managers.iter().any(|manager| self.get(*manager).is_some())
    }

    /// Whether nobody has asked for this value.
    pub fn is_unclaimed(self) -> bool {
        self.all().count() == usize::from(self.has(&[Manager::OurPatch]))
    }

    pub fn all(self) -> impl Iterator<Item = &'a Fields> {
        self.0.into_iter().flatten()
    }

    pub fn field(self, name: &str) -> Self {
        Self(self.0.map(|fields| fields?.field(name)))
    }

    /// The owners of each of a list's items.
    pub fn items(self, live: &[Value]) -> Vec<Self> {
        let lists = self.0.map(|list| list.map(Items::of));
        live.iter().map(|item| Self(lists.each_ref().map(|list| list.as_ref()?.of_live(item)))).collect()
    }

    /// Whether the value is replaced as a whole. An empty map that was applied, and has defaults, looks the same.
    pub fn is_atomic(self) -> bool {
        self.all().next().is_some() && !self.all().any(Fields::has_parts)
    }
}
