//! Widgets in the consumer.

use serde_json::{Value, json};

use super::{Object, World};

pub const PROBLEM: &str = "/metadata/annotations/bindery.dev~1problem";

pub fn sized(size: u32) -> Value {
    json!({"spec": {"size": size}})
}

/// Creates a Widget of size 1 that names no provider.
#[track_caller]
pub fn create(w: &World, name: &str) -> Object {
    let object = w.widget(&w.consumer, name);
    object.apply(sized(1));
    object
}
