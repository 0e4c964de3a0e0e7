//! The references of conditions, reasons and markers, from their doc comments.

use std::fs;

use bindery_api::Reason;
use strum::IntoEnumIterator;

use super::{assert_page, table};
use crate::harness::repository;

/// Each line of a file of the API that has a doc comment, with that comment.
fn documented(file: &str) -> Vec<(String, String)> {
    let (text, mut comment, mut found) =
        (fs::read_to_string(repository(&format!("api/src/{file}"))).unwrap(), Vec::new(), Vec::new());
    for line in text.lines().map(str::trim) {
        match line.strip_prefix("///") {
            Some(words) => comment.push(words.trim()),
            None if comment.is_empty() || line.starts_with('#') => {}
            None => {
                found.push((line.trim_end_matches(',').to_owned(), std::mem::take(&mut comment).join("\n")));
            }
        }
    }
    found
}

#[test]
fn every_reason_is_in_the_reference_with_its_fix() {
    let all = documented("reason.rs");
    let (conditions, reasons) =
        all.split_at(all.iter().position(|(line, _)| line.starts_with("pub enum Reason")).unwrap());
    let conditions = conditions[1..].iter().map(|(name, meaning)| [format!("`{name}`"), meaning.clone()]);
    let row = |reason: Reason| {
        let (_, comment) = reasons.iter().find(|(name, _)| *name == reason.to_string()).unwrap();
        let (cause, fix) = comment.split_once("\n\nFix: ").unwrap_or_else(|| panic!("{reason} has no fix"));
        [format!("`{reason}`"), if reason.stalls() { "yes" } else { "" }.into(), cause.into(), fix.into()]
    };
    let mut rows: Vec<_> = Reason::iter().map(row).collect();
    rows.sort();
    assert_page("reasons", &[
        "# Reasons".into(),
        "Reasons appear in conditions, in Events and in the annotation `bindery.dev/problem`. One that stalls needs a person: as the\nreason of `Ready`, it also sets the condition `Stalled`. `ClaimBlocked` stalls if its cause does.".into(),
        table(["Reason", "Stalls", "Cause", "Fix"], rows),
        "## Conditions of a Binding".into(),
        table(["Condition", "Meaning"], conditions),
    ]);
}

#[test]
fn every_marker_is_in_the_reference() {
    let row = |(line, meaning): (String, String)| {
        let name = line
            .strip_prefix("pub const ")?
            .split('"')
            .nth(1)
            .filter(|name| name.contains('/') && *name != "bindery.dev/")?;
        Some([format!("`{name}`"), meaning])
    };
    let mut rows: Vec<_> =
        ["markers.rs", "fleet.rs"].into_iter().flat_map(documented).filter_map(row).collect();
    rows.sort();
    assert_page("markers", &[
        "# Markers".into(),
        "These labels, annotations and finalizers are stored formats, which every later release reads. The field manager is `bindery`.".into(),
        table(["Marker", "Meaning"], rows),
    ]);
}
