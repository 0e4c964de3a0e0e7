//! A handle on one object, which may or may not exist.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    cluster::{Cluster, Verb},
    transport::Reply,
    wait::{eventually, retry},
};

pub const BINDING: &str = "bindery.dev/v1alpha1/Binding";
pub const CONFIG_MAP: &str = "v1/ConfigMap";
pub const CRD: &str = "apiextensions.k8s.io/v1/CustomResourceDefinition";
pub const DEPLOYMENT: &str = "apps/v1/Deployment";
pub const FLEET_MEMBERSHIP: &str = "bindery.dev/v1alpha1/FleetMembership";
pub const FLEET_SYNC: &str = "bindery.dev/v1alpha1/FleetSync";
pub const NAMESPACE: &str = "v1/Namespace";
pub const SECRET: &str = "v1/Secret";

#[derive(Clone)]
pub struct Object {
    pub name: String,
    pub namespace: String,
    kind: String,
    cluster: Cluster,
}

impl Object {
    pub(super) fn new(cluster: &Cluster, kind: &str, namespace: &str, name: &str) -> Self {
        Self { name: name.into(), namespace: namespace.into(), kind: kind.into(), cluster: cluster.clone() }
    }

    /// Its path on the API server.
    pub fn path(&self) -> String {
        format!("{}/{}", collection_path(&self.kind, &self.namespace), self.name)
    }

    /// `body`, with this object's type and name.
    pub fn manifest(&self, body: Value) -> Value {
        let (api_version, kind) = self.kind.rsplit_once('/').unwrap();
        let mut head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": self.name}});
        if !self.namespace.is_empty() {
            head["metadata"]["namespace"] = json!(self.namespace);
        }
        merged(head, body)
    }

    /// `None` if the object, or its kind, does not exist.
    #[track_caller]
    pub fn get(&self) -> Option<Value> {
        retry(&format!("a read of {self}"), || {
            let reply = self.cluster.request(Verb::Get, &self.path(), &Value::Null);
            if reply.code == 404 { Ok(None) } else { reply.result().map(Some) }
        })
    }

    #[track_caller]
    pub fn exists(&self) -> bool {
        self.get().is_some()
    }

    /// The object, which must exist.
    #[track_caller]
    pub fn read(&self) -> Value {
        let Some(object) = self.get() else { panic!("{self} does not exist") };
        object
    }

    /// The value at a JSON pointer, or null.
    #[track_caller]
    pub fn field(&self, pointer: &str) -> Value {
        self.read().pointer(pointer).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn uid(&self) -> String {
        self.read()["metadata"]["uid"].as_str().unwrap().to_owned()
    }

    /// The resourceVersion, which every write that changes something moves.
    #[track_caller]
    pub fn version(&self) -> String {
        self.read()["metadata"]["resourceVersion"].as_str().unwrap().to_owned()
    }

    /// Creates or changes the object. What an earlier `apply` set and `body` lacks is removed.
    #[track_caller]
    pub fn apply(&self, body: Value) -> Value {
        self.cluster.insist(Verb::Apply, &self.path(), &self.manifest(body))
    }

    /// An apply that may be refused.
    #[track_caller]
    pub fn try_apply(&self, body: Value) -> Reply {
        let manifest = self.manifest(body);
        let attempt = || self.cluster.request(Verb::Apply, &self.path(), &manifest);
        eventually(&format!("a verdict on {self}"), attempt, |reply| !matches!(reply.code, 0 | 429))
    }

    /// Creates the object as a tool of this name does: by an apply if it is one of those that use that.
    #[track_caller]
    pub fn deploy_as(&self, manager: &str, body: Value) -> Value {
        let (verb, path) = match manager {
            "kubectl" | "kustomize-controller" => (Verb::Apply, self.path()),
            _ => (Verb::Create, collection_path(&self.kind, &self.namespace)),
        };
        self.cluster.insist(verb, &format!("{path}?fieldManager={manager}"), &self.manifest(body))
    }

    /// Changes the object as `kubectl edit` does. The server may refuse that.
    #[track_caller]
    pub fn try_edit(&self, change: impl Fn(&mut Value)) -> Reply {
        let attempt = || {
            let mut object = self.read();
            change(&mut object);
            self.cluster.request(
                Verb::Replace,
                &format!("{}?fieldManager=kubectl-edit", self.path()),
                &object,
            )
        };
        eventually(&format!("an edit of {self}"), attempt, |reply| !matches!(reply.code, 0 | 409 | 429))
    }

    /// Edits the value at a JSON pointer. `Value::Null` removes it.
    #[track_caller]
    pub fn edit(&self, pointer: &str, value: Value) {
        self.try_edit(|object| set(object, pointer, value.clone())).result().unwrap();
    }

    /// A JSON merge patch: null removes a field.
    #[track_caller]
    pub fn patch(&self, patch: Value) -> Value {
        self.cluster.insist(Verb::Patch, &format!("{}?fieldValidation=Strict", self.path()), &patch)
    }

    /// Merges into `status`, through the subresource.
    #[track_caller]
    pub fn patch_status(&self, status: Value) -> Value {
        let path = format!("{}/status?fieldValidation=Strict", self.path());
        self.cluster.insist(Verb::Patch, &path, &json!({"status": status}))
    }

    /// Sets an annotation, or removes it with `Value::Null`.
    #[track_caller]
    pub fn annotate(&self, key: &str, value: impl Into<Value>) -> Value {
        let value: Value = value.into();
        self.patch(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Sets a label, or removes it with `Value::Null`.
    #[track_caller]
    pub fn label(&self, key: &str, value: impl Into<Value>) -> Value {
        let value: Value = value.into();
        self.patch(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Asks for deletion, and does not wait for finalizers.
    #[track_caller]
    pub fn delete(&self) {
        retry(&format!("the deletion of {self}"), || {
            let reply = self.cluster.request(Verb::Delete, &self.path(), &Value::Null);
            if reply.code == 404 { Ok(()) } else { reply.result().map(drop) }
        });
    }

    /// Applies a Secret or ConfigMap with these keys and plain values.
    #[track_caller]
    pub fn apply_data(&self, mut data: Value) -> Value {
        if self.kind == SECRET {
            for value in data.as_object_mut().unwrap().values_mut() {
                *value = BASE64_STANDARD.encode(value.as_str().unwrap()).into();
            }
        }
        self.apply(json!({"data": data}))
    }

    /// The keys and plain values of a Secret or ConfigMap. Null if it does not exist.
    #[track_caller]
    pub fn data(&self) -> Value {
        let mut data = self.get().unwrap_or_default()["data"].clone();
        if self.kind == SECRET {
            for value in data.as_object_mut().into_iter().flat_map(serde_json::Map::values_mut) {
                let bytes = BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap();
                *value = String::from_utf8_lossy(&bytes).into_owned().into();
            }
        }
        data
    }

    /// Waits until [`Object::data`] is exactly this.
    #[track_caller]
    pub fn wait_data(&self, data: Value) {
        eventually(&format!("{self} to hold {data}"), || self.data(), |seen| *seen == data);
    }

    /// Waits until the object exists and `accept` likes it, and returns it.
    #[track_caller]
    pub fn wait(&self, what: &str, accept: impl Fn(&Value) -> bool) -> Value {
        retry(&format!("{self}: {what}"), || match self.get() {
            Some(object) if accept(&object) => Ok(object),
            Some(object) => Err(readable(object)),
            None => Err("it does not exist".to_owned()),
        })
    }

    #[track_caller]
    pub fn wait_exists(&self) -> Value {
        self.wait("existence", |_| true)
    }

    /// Waits for a value at a JSON pointer. `Value::Null` waits for the field to go.
    #[track_caller]
    pub fn wait_field(&self, pointer: &str, expected: impl Into<Value>) -> Value {
        let expected: Value = expected.into();
        self.wait(&format!("{pointer} = {expected}"), |object| {
            *object.pointer(pointer).unwrap_or(&Value::Null) == expected
        })
    }

    #[track_caller]
    pub fn wait_gone(&self) {
        retry(&format!("{self} to go"), || self.get().map_or(Ok(()), |object| Err(readable(object))));
    }

    /// The Events about any object of this kind and name.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let namespace = if self.namespace.is_empty() { "default" } else { self.namespace.as_str() };
        let (_, kind) = self.kind.rsplit_once('/').unwrap();
        let mut events = self.cluster.list("v1/Event", namespace);
        events.retain(|event| {
            event["involvedObject"]["name"] == self.name && event["involvedObject"]["kind"] == kind
        });
        events
    }

    /// Waits for an Event with this reason, and returns it.
    #[track_caller]
    pub fn wait_event(&self, reason: &str) -> Value {
        retry(&format!("an Event {reason} on {self}"), || {
            let events = self.events();
            let found = events.iter().find(|event| event["reason"] == reason).cloned();
            found.ok_or_else(|| format!("{:#}", json!(events)))
        })
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{} on {}", self.kind, self.namespace, self.name, self.cluster.name)
    }
}

/// `base` after a JSON merge patch.
pub fn merged(mut base: Value, patch: Value) -> Value {
    let Value::Object(changes) = patch else { return patch };
    if !base.is_object() {
        base = json!({});
    }
    let fields = base.as_object_mut().unwrap();
    for (key, change) in changes {
        let old = fields.remove(&key).unwrap_or_default();
        if !change.is_null() {
            fields.insert(key, merged(old, change));
        }
    }
    base
}

/// Sets the value at a JSON pointer, with the maps above it. `Value::Null` removes it.
pub fn set(object: &mut Value, pointer: &str, value: Value) {
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    if !value.is_null() && object.pointer(parent).is_none() {
        set(object, parent, json!({}));
    }
    match object.pointer_mut(parent) {
        Some(Value::Object(map)) if value.is_null() => _ = map.remove(name),
        Some(parent) => parent[name] = value,
        None => {}
    }
}

/// `object` after [`set`].
pub fn with(mut object: Value, pointer: &str, value: Value) -> Value {
    set(&mut object, pointer, value);
    object
}

pub fn readable(object: Value) -> String {
    serde_yaml::to_string(&merged(object, json!({"metadata": {"managedFields": null}}))).unwrap()
}

pub fn collection_path(kind: &str, namespace: &str) -> String {
    let (api_version, kind) = kind.rsplit_once('/').expect("write a kind as <apiVersion>/<Kind>");
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{api_version}{scope}/{}", plural(kind))
}

/// By the rules of English, which every kind in these tests follows.
pub fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if kind.ends_with(['s', 'x']) => format!("{kind}es"),
        _ => format!("{kind}s"),
    }
}

/// The objects in a stream of YAML.
pub fn documents(text: &str) -> Vec<Value> {
    serde_yaml::Deserializer::from_str(text)
        .map(|document| Value::deserialize(document).unwrap())
        .filter(Value::is_object)
        .collect()
}
