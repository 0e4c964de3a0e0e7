//! Everything that a command prints. A reader that has gone away, such as `head`, is not an error.

use std::{
    fmt::{self, Display},
    io::{self, Write},
};

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use tabwriter::TabWriter;

use crate::object::tidy;

/// Above every message of ours. Only text from a cluster reaches it.
const LONGEST_LINE: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Syntax {
    Text,
    Json,
    Yaml,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// How to print the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: Syntax,
}

impl Format {
    pub fn is_text(self) -> bool {
        self.output == Syntax::Text
    }

    /// Prints `data`, or for people what `text` makes.
    pub fn print(self, data: &impl Serialize, text: impl FnOnce() -> Result<String>) -> Result<()> {
        print(&match self.output {
            Syntax::Text => text()?,
            Syntax::Json => serde_json::to_string_pretty(data)? + "\n",
            Syntax::Yaml => yaml(data)?,
        })
    }
}

/// Writes to standard output.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes one line to standard error.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", line(text));
}

pub fn done(text: impl Display) {
    note(format!("✔ {text}"));
}

pub fn warn(text: impl Display) {
    note(format!("! {text}"));
}

/// Text from a cluster must not steer the terminal.
pub fn line(text: impl Display) -> String {
    tidy(&text.to_string(), LONGEST_LINE)
}

pub fn yaml(data: &impl Serialize) -> Result<String> {
    // Folded lines would make a small change look large in a diff.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: 1 << 24 };
    Ok(serde_saphyr::to_string_with_options(data, options)?)
}

/// Prints objects as `kubectl apply -f` reads them.
pub fn print_documents(documents: &[serde_json::Value]) -> Result<()> {
    let texts = documents.iter().map(yaml).collect::<Result<Vec<_>>>()?;
    print(&format!("---\n{}", texts.join("---\n")))
}

pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<String> {
    let mut writer = TabWriter::new(Vec::new()).padding(3);
    writeln!(writer, "{}", head.join("\t"))?;
    for row in rows {
        writeln!(writer, "{}", row.map(line).join("\t"))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Such as "1 copy" and "2 copies".
pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

pub fn ago(moment: Timestamp) -> String {
    format!("{} ago", roughly(Timestamp::now().as_second() - moment.as_second()))
}

fn roughly(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{}s", seconds.max(0)),
        120..7200 => format!("{}m", seconds / 60),
        7200..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}

pub struct Tree {
    label: String,
    children: Vec<Tree>,
}

impl Tree {
    pub fn leaf(label: impl Display) -> Self {
        Self::new(label, [])
    }

    pub fn new(label: impl Display, children: impl IntoIterator<Item = Self>) -> Self {
        Self { label: line(label), children: children.into_iter().collect() }
    }

    /// A heading with lines below it, unless there are none.
    pub fn section(heading: &str, lines: impl IntoIterator<Item = String>) -> Option<Self> {
        let tree = Self::new(heading, lines.into_iter().map(Self::leaf));
        (!tree.children.is_empty()).then_some(tree)
    }

    fn draw(&self, indent: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.label)?;
        for (index, child) in self.children.iter().enumerate() {
            let is_last = index + 1 == self.children.len();
            let (twig, stem) = if is_last { ("└── ", "    ") } else { ("├── ", "│   ") };
            write!(f, "{indent}{twig}")?;
            child.draw(&format!("{indent}{stem}"), f)?;
        }
        Ok(())
    }
}

impl Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.draw("", f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_leaves_out_empty_sections_and_control_characters() {
        let sections =
            [Tree::section("a", ["b\x1b".to_owned()]), Tree::section("none", []), Some(Tree::leaf("c"))];
        let tree = Tree::new("root", sections.into_iter().flatten());
        assert_eq!(tree.to_string(), "root\n├── a\n│   └── b \n└── c\n");
    }

    #[test]
    fn a_cell_cannot_break_its_table() {
        let text = table(["NAME", "AGE"], [["a\tb\nc".to_owned(), "1s".to_owned()]]).unwrap();
        assert_eq!(text, "NAME    AGE\na b c   1s\n");
    }

    #[test]
    fn an_age_has_one_unit_and_is_never_negative() {
        for (seconds, text) in [(-5, "0s"), (119, "119s"), (120, "2m"), (7200, "2h"), (172_800, "2d")] {
            assert_eq!(roughly(seconds), text);
        }
    }
}
