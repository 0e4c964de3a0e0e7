//! Real bundles: packed, from Flux sources, with values and dependencies. This file has what their tests share.

use std::sync::LazyLock;

use crate::harness::{Object, Output, World, bindery, command, conda, documents, run};

mod artifacts;
mod dependencies;
mod host;
mod packing;
mod values;

/// Runs `flux` or `kustomize`, and returns what it prints.
#[track_caller]
fn tool(name: &str, arguments: &[&str]) -> String {
    static PROGRAMS: LazyLock<String> = LazyLock::new(|| conda(&["flux=2.8", "kustomize"]));
    run(command(format!("{}/{name}", *PROGRAMS)).args(arguments), "").ok()
}

fn pack(arguments: &[&str], input: &str) -> Output {
    run(bindery().arg("pack").args(arguments), input)
}

/// Makes `input` all that the ConfigMap of this name holds.
#[track_caller]
fn publish_packed(w: &World, name: &str, input: &str) -> Object {
    let packed = pack(&[name, "-n", &w.ns], input).ok();
    w.consumer.apply(documents(&packed).remove(0))
}
