//! The files that are generated from the product: its CRDs, and the manual's references.

use std::{env, fs};

use bindery_api::{Binding, FleetMembership, FleetSync};
use kube::CustomResourceExt;

use crate::harness::repository;

mod api;
mod cli;
mod words;

#[track_caller]
fn assert_current(file: &str, generated: &str) {
    let path = repository(file);
    if env::var("UPDATE_GENERATED").as_deref() == Ok("1") {
        fs::write(&path, generated).unwrap();
    }
    assert!(fs::symlink_metadata(&path).unwrap().is_file(), "{file} is a link");
    assert!(
        fs::read_to_string(&path).unwrap() == generated,
        "{file} is stale: run UPDATE_GENERATED=1 hack/test generated"
    );
}

/// Checks a page of the reference, which is made of these blocks.
#[track_caller]
fn assert_page(name: &str, blocks: &[String]) {
    let notice = "<!-- Generated from doc comments: run UPDATE_GENERATED=1 hack/test generated -->";
    assert_current(&format!("docs/reference/{name}.md"), &format!("{notice}\n\n{}\n", blocks.join("\n\n")));
}

/// Plain text as Markdown. Code spans stay as they are.
fn escaped(text: &str) -> String {
    let escape = |(index, part): (usize, &str)| {
        if index % 2 == 1 {
            part.to_owned()
        } else {
            ["*", "<", "$", "~"]
                .iter()
                .fold(part.to_owned(), |part, sign| part.replace(sign, &format!("\\{sign}")))
        }
    };
    text.split('`').enumerate().map(escape).collect::<Vec<_>>().join("`")
}

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cell =
        |text: String| escaped(&text).replace('|', "\\|").replace("\n\n", "<br><br>").replace('\n', " ");
    let all = [header.map(String::from), ["---"; N].map(String::from)].into_iter().chain(rows);
    all.map(|row| format!("| {} |", row.map(cell).join(" | "))).collect::<Vec<_>>().join("\n")
}

#[test]
fn the_shipped_crds_are_those_of_the_types() {
    for crd in [Binding::crd(), FleetSync::crd(), FleetMembership::crd()] {
        // kubectl would read `Off` as false, and kustomize writes whole numbers without a fraction.
        let yaml = serde_yaml::to_string(&crd).unwrap().replace("- Off\n", "- 'Off'\n").replace(".0\n", "\n");
        // The chart has copies, since a Flux artifact drops links.
        for directory in ["config/crd", "config/chart/crds"] {
            assert_current(&format!("{directory}/{}.yaml", crd.spec.names.plural), &yaml);
        }
    }
}
