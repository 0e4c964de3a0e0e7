//! The reference of the command line, from its help.

use super::{assert_page, escaped, table};
use crate::harness::{bindery, run};

fn blocks(command: &[&str]) -> Vec<String> {
    let [long, short] = ["--help", "-h"].map(|flag| run(bindery().args(command).arg(flag), "").ok());
    let (about, _) = long.split_once("\n\nUsage: ").unwrap();
    let mut sections = short.split_once("Usage: ").unwrap().1.split("\n\n");
    let heading = format!(
        "{} {}",
        if command.is_empty() { "#" } else { "##" },
        [&["bindery"], command].concat().join(" ")
    );
    let mut blocks = vec![heading, escaped(about), format!("```text\n{}\n```", sections.next().unwrap())];
    let (mut rows, mut inner) = (Vec::new(), Vec::new());
    for (title, entries) in sections.filter_map(|section| section.split_once(":\n")) {
        // A long description is on a line of its own.
        let entries = entries.replace("\n          ", "  ");
        for (name, help) in entries.lines().map(|line| line.trim().split_once("  ").expect(line)) {
            match title {
                _ if ["help", "-h, --help"].contains(&name) => {}
                "Commands" => inner.extend(self::blocks(&[command, &[name]].concat())),
                // Every command has these.
                "Cluster" if !command.is_empty() => {}
                _ => rows.push([format!("`{name}`"), help.trim().to_owned()]),
            }
        }
    }
    blocks.extend((!rows.is_empty()).then(|| table(["Argument", "Meaning"], rows)));
    [blocks, inner].concat()
}

#[test]
fn the_reference_of_the_command_line_is_its_help() {
    assert_page("cli", &blocks(&[]));
}
