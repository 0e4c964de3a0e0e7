//! `config/crd` is generated from the types.

use std::{env, fs};

use bindery_api::{Binding, FleetMembership, FleetSync};
use kube::CustomResourceExt;

use crate::harness::repository;

#[test]
fn the_shipped_crds_are_those_of_the_types() {
    for crd in [Binding::crd(), FleetSync::crd(), FleetMembership::crd()] {
        let generated = serde_yaml::to_string(&crd).unwrap();
        // The chart has copies, since a Flux artifact drops links.
        for directory in ["config/crd", "config/chart/crds"] {
            let path = repository(&format!("{directory}/{}.yaml", crd.spec.names.plural));
            if env::var("UPDATE_CRDS").as_deref() == Ok("1") {
                fs::write(&path, &generated).unwrap();
            }
            assert!(fs::symlink_metadata(&path).unwrap().is_file(), "{path} is a link");
            assert!(
                fs::read_to_string(&path).unwrap() == generated,
                "{path} is stale: run UPDATE_CRDS=1 hack/test the_shipped_crds"
            );
        }
    }
}
