//! The README and the manual agree with the product.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::harness::{Cluster, Verb, documents, repository};

fn pages() -> Vec<PathBuf> {
    let entries = ["docs", "docs/reference"].into_iter().flat_map(|it| fs::read_dir(repository(it)).unwrap());
    let manual = entries.map(|entry| entry.unwrap().path());
    let manual = manual.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    manual.chain(["README.md", "CHANGELOG.md"].map(|name| PathBuf::from(repository(name)))).collect()
}

/// A page, split at its code fences.
#[derive(Default)]
struct Markdown {
    prose: Vec<String>,
    /// Each document of each YAML block, with the line that it starts after.
    yaml: Vec<(usize, String)>,
}

impl Markdown {
    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let mut page = Self::default();
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            let Some((indent, language)) =
                line.split_once("```").filter(|(before, _)| before.trim().is_empty())
            else {
                page.prose.push(line.to_owned());
                continue;
            };
            let mut documents = vec![(number, String::new())];
            for (line, number) in lines.by_ref().take_while(|(line, _)| line.trim() != "```") {
                match line.strip_prefix(indent).unwrap_or(line) {
                    "---" => documents.push((number, String::new())),
                    line => documents.last_mut().unwrap().1.extend([line, "\n"]),
                }
            }
            if language.trim() == "yaml" {
                page.yaml.extend(documents);
            }
        }
        page
    }

    fn links(&self) -> Vec<String> {
        let outside_code = |line: &String| line.split('`').step_by(2).collect::<String>();
        let prose: String = self.prose.iter().map(outside_code).collect();
        prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', ' ']).next())
            .map(str::to_owned)
            .collect()
    }

    /// The anchors that GitHub gives its headings.
    fn anchors(&self) -> BTreeSet<String> {
        let mut anchors = BTreeSet::new();
        for heading in self.prose.iter().filter(|line| line.starts_with('#')) {
            let mut slug = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            slug.retain(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
            let (mut anchor, mut repeats) = (slug.clone(), 0);
            while !anchors.insert(anchor) {
                repeats += 1;
                anchor = format!("{slug}-{repeats}");
            }
        }
        anchors
    }
}

/// Whether a document is an object that the server must accept. A wrong kind or version of ours counts too.
fn is_for(cluster: &Cluster, object: &Value) -> bool {
    let (Some(api_version), true) = (object["apiVersion"].as_str(), object["kind"].is_string()) else {
        return false;
    };
    let path = api_version.split_once('/').map_or("/api".to_owned(), |(group, _)| format!("/apis/{group}"));
    cluster.request(Verb::Get, &path, &Value::Null).code != 404
}

#[test]
fn a_real_server_accepts_the_yaml_in_the_docs() {
    let cluster = Cluster::private();
    cluster.install_bindery_crds();
    let database = fs::read_to_string(repository("hack/examples/database-crd.yaml")).unwrap();
    cluster.install(documents(&database).remove(0));

    let (mut accepted, mut refused) = (0, Vec::new());
    for path in pages() {
        for (line, text) in Markdown::read(&path).yaml {
            let place = format!("{}:{line}", path.display());
            if !text.contains("apiVersion") {
                continue;
            }
            let object: Value = serde_yaml::from_str(&text).expect(&place);
            if !is_for(&cluster, &object) {
                continue;
            }
            if let Some(namespace) = object["metadata"]["namespace"].as_str() {
                cluster.namespace(namespace);
            }
            let dry_run = [
                "apply",
                "--server-side",
                "--force-conflicts",
                "--dry-run=server",
                "--validate=strict",
                "-f-",
            ];
            match cluster.kubectl_with_input(&dry_run, &text) {
                output if output.code == 0 => accepted += 1,
                output => refused.push(format!("{place}: {}", output.stderr)),
            }
        }
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
    assert!(accepted >= 8, "only {accepted} objects were found");
}

#[test]
fn relative_links_lead_to_a_file_and_a_heading() {
    let (mut checked, mut broken) = (0, Vec::new());
    for path in pages() {
        for link in Markdown::read(&path).links().into_iter().filter(|link| !link.contains(':')) {
            let (file, anchor) = link.split_once('#').unwrap_or((link.as_str(), ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            if !(target.exists() && (anchor.is_empty() || Markdown::read(&target).anchors().contains(anchor)))
            {
                broken.push(format!("{}: {link}", path.display()));
            }
            checked += 1;
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    assert!(checked > 0);
}
