//! As much of an API server as the controller uses, in memory.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

/// Resource, namespace and name.
pub type Id = (String, String, String);

#[derive(Default)]
pub struct Server {
    pub objects: BTreeMap<Id, Value>,
    /// Each change, with the object before and after it. Its position is its resourceVersion, less 2.
    pub log: Vec<(Id, Option<Value>, Option<Value>)>,
}

pub struct Call {
    pub method: String,
    pub id: Id,
    pub query: BTreeMap<String, String>,
    pub applies: bool,
    pub body: Value,
}

impl Call {
    pub fn parse(head: &http::request::Parts, body: &[u8]) -> Self {
        let mut path = head
            .uri
            .path()
            .split('/')
            .skip(if head.uri.path().starts_with("/apis") { 4 } else { 3 })
            .collect::<Vec<_>>();
        let namespace =
            if path.len() > 2 && path[0] == "namespaces" { path.drain(..2).nth(1).unwrap() } else { "" };
        Self {
            method: head.method.to_string(),
            id: (path[0].into(), namespace.into(), path.get(1).copied().unwrap_or_default().into()),
            query: url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
                .into_owned()
                .collect(),
            applies: head
                .headers
                .get("content-type")
                .is_some_and(|name| name == "application/apply-patch+yaml"),
            body: serde_json::from_slice(body).unwrap_or_default(),
        }
    }

    fn selects(&self, (resource, namespace, name): &Id, object: &Value) -> bool {
        let term = |selector: &str| self.query.get(selector).and_then(|term| term.split_once('='));
        *resource == self.id.0
            && (self.id.1.is_empty() || *namespace == self.id.1)
            && term("fieldSelector").is_none_or(|(_, wanted)| wanted == name)
            && term("labelSelector").is_none_or(|(label, value)| object["metadata"]["labels"][label] == value)
    }
}

pub fn failure(code: u16, reason: &str, name: &str) -> (u16, Value) {
    (code, json!({"kind": "Status", "code": code, "reason": reason, "details": {"name": name}}))
}

fn fields(value: &Value) -> Value {
    let each =
        value.as_object().into_iter().flatten().map(|(name, value)| (format!("f:{name}"), fields(value)));
    each.collect::<Map<_, _>>().into()
}

impl Server {
    /// Stores a state. An object that is being deleted goes with its last finalizer.
    pub fn put(&mut self, id: &Id, mut object: Value) -> Value {
        let (before, version) = (self.objects.get(id).cloned(), self.log.len() + 2);
        if before.as_ref() == Some(&object) {
            return object;
        }
        let same_spec = before.as_ref().is_some_and(|before| {
            before["spec"] == object["spec"]
                && before["metadata"]["deletionTimestamp"] == object["metadata"]["deletionTimestamp"]
        });
        let metadata = &mut object["metadata"];
        if before.is_none() {
            let identity = json!({"namespace": id.1, "name": id.2, "uid": format!("uid-{version}"), "creationTimestamp": "2025-01-01T00:00:00Z"});
            json_patch::merge(metadata, &identity);
        }
        metadata["resourceVersion"] = version.to_string().into();
        metadata["generation"] =
            (metadata["generation"].as_i64().unwrap_or(0) + i64::from(!same_spec)).into();
        let stays = metadata["deletionTimestamp"].is_null() || metadata["finalizers"][0].is_string();
        self.objects.remove(id);
        self.objects.extend(stays.then(|| (id.clone(), object.clone())));
        self.log.push((id.clone(), before, stays.then(|| object.clone())));
        object
    }

    /// A merge patch by somebody else than the controller, if the object exists.
    pub fn edit(&mut self, id: &Id, patch: &Value) {
        if let Some(mut object) = self.objects.get(id).cloned() {
            json_patch::merge(&mut object, patch);
            self.put(id, object);
        }
    }

    pub fn delete(&mut self, id: &Id) {
        if self.objects.get(id).is_some_and(|object| object["metadata"]["deletionTimestamp"].is_null()) {
            // The controller measures the grace of a deleted Binding by the real clock.
            let time = Timestamp::from_second((Timestamp::now() - SignedDuration::from_mins(1)).as_second())
                .unwrap();
            self.edit(id, &json!({"metadata": {"deletionTimestamp": time.to_string()}}));
        }
    }

    /// The watch event for the change at a position of the log, if the call selects it.
    pub fn event(&self, call: &Call, position: usize) -> Option<Value> {
        let (id, before, after) = &self.log[position];
        let selected = |state: &Option<Value>| state.clone().filter(|object| call.selects(id, object));
        let (name, mut object) = selected(after)
            .map(|object| ("MODIFIED", object))
            .or(selected(before).map(|object| ("DELETED", object)))?;
        object["metadata"]["resourceVersion"] = (position + 2).to_string().into();
        Some(json!({"type": name, "object": object}))
    }

    pub fn serve(&mut self, call: &Call) -> (u16, Value) {
        let (id, body) = (&call.id, &call.body);
        if id.2.is_empty() {
            let items: Vec<_> = self
                .objects
                .iter()
                .filter(|(id, object)| call.selects(id, object))
                .map(|(_, object)| object)
                .collect();
            return (
                200,
                json!({"metadata": {"resourceVersion": (self.log.len() + 1).to_string()}, "items": items}),
            );
        }
        let live = self.objects.get(id).cloned();
        let expected = body.get("preconditions").unwrap_or(&body["metadata"]);
        let differs =
            |live: &Value, field| expected[field].is_string() && expected[field] != live["metadata"][field];
        let mut object = match live {
            Some(live) if differs(&live, "uid") || differs(&live, "resourceVersion") => {
                return failure(409, "Conflict", &id.2);
            }
            None if !call.applies || expected["uid"].is_string() => return failure(404, "NotFound", &id.2),
            live => live.unwrap_or_default(),
        };
        let mut managed = object["metadata"]["managedFields"].clone();
        match (call.method.as_str(), body) {
            ("GET", _) => return (200, object),
            ("DELETE", _) => {
                self.delete(id);
                return (200, self.objects.get(id).cloned().unwrap_or(json!({"metadata": {}})));
            }
            (_, Value::Array(_)) => {
                let version = object["metadata"]["resourceVersion"].clone();
                let patched = json_patch::patch(
                    &mut object,
                    &serde_json::from_value::<json_patch::Patch>(body.clone()).unwrap(),
                );
                if patched.is_err() || object["metadata"]["resourceVersion"] != version {
                    return failure(409, "Conflict", &id.2);
                }
            }
            _ if call.applies => {
                json_patch::merge(
                    &mut object,
                    &json!({"metadata": {"annotations": {"bindery.dev/deletion-policy": null}}}),
                );
                json_patch::merge(&mut object, body);
                managed = json!([{"manager": "bindery", "operation": "Apply", "fieldsV1": fields(body)}]);
            }
            _ => json_patch::merge(&mut object, body),
        }
        json_patch::merge(&mut object, &json!({"metadata": {"managedFields": managed}}));
        (200, self.put(id, object))
    }
}
