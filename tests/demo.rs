//! `hack/demo`, which is the first thing that a new user runs.

use std::path::Path;

use crate::harness::{assert_mentions, command, repository, run};

#[test]
fn the_demo_runs_to_its_end() {
    let binaries = Path::new(env!("CARGO_BIN_EXE_bindery")).parent().unwrap();
    let mut demo = command(repository("hack/demo"));
    demo.env("BINDERY_BIN_DIR", binaries).env("CLUSTERS_FAST", "1");
    assert_mentions(
        &run(&mut demo, "").ok(),
        &["Running", "orders-connection", "BackedUp", "RolledBack", "# Done"],
    );
}
