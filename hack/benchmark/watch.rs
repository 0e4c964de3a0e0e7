//! A watch, read one object at a time.

use anyhow::{Context, Result};
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;

use crate::rig::Objects;

pub struct Watch {
    body: Incoming,
    unread: Vec<u8>,
}

impl Watch {
    /// Follows the changes from now on. `selector` is a label selector, which may be empty.
    pub async fn open(objects: Objects<'_>, selector: &str) -> Result<Self> {
        let path = objects.path();
        let list: Value =
            serde_json::from_slice(&objects.raw.call(Method::GET, &format!("{path}?limit=1"), None).await?)?;
        let version = list["metadata"]["resourceVersion"].as_str().context("the list has no version")?;
        let path = format!("{path}?watch=true&resourceVersion={version}&labelSelector={selector}");
        Ok(Self { body: objects.raw.open(Method::GET, &path, None).await?, unread: Vec::new() })
    }

    /// The next state of an object, and its size in bytes.
    pub async fn next(&mut self) -> Result<(Value, usize)> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=searched + end).collect();
                return Ok((serde_json::from_slice::<Value>(&line)?["object"].take(), line.len()));
            }
            searched = self.unread.len();
            let frame = self.body.frame().await.context("the watch has ended")??;
            self.unread.extend(frame.into_data().unwrap_or_default());
        }
    }
}
