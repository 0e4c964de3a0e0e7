//! A copy is what its source says, or Ready says otherwise. This file has what those tests share.

use serde_json::{Value, json};

use crate::{
    harness::{Object, Proxy, World, assert_no_writes, settle},
    manifests::{publish, spec},
};

mod adoption;
mod drift;
mod edits;
mod expressions;
mod order;
mod random;

const POD: &str = "/spec/template/spec";
const ENV: &str = "/spec/template/spec/containers/0/env";
const IMAGE: &str = "/spec/template/spec/containers/0/image";
const SERVICE: &str = "v1/Service";

/// The Binding `main`, which delivers to east through a proxy, and adopts what it finds there.
struct Delivery {
    binding: Object,
    proxy: Proxy,
}

impl Delivery {
    #[track_caller]
    fn start(w: &World, manifests: &[Value]) -> Self {
        let proxy = w.proxy(&w.east);
        publish(w, manifests);
        w.connect("east", &proxy.kubeconfig());
        let binding = w.bind("main", spec(json!({"conflictPolicy": "Adopt"})));
        binding.wait_synced(manifests.len().try_into().unwrap());
        Self { binding, proxy }
    }

    /// It is Ready, and two sweeps write nothing.
    #[track_caller]
    fn assert_converged(&self) {
        self.binding.sweep();
        self.binding.wait_ready();
        settle(&[&self.proxy]);
        self.binding.sweep();
        self.binding.sweep();
        assert_no_writes(&[&self.proxy]);
    }
}
