//! The commands of the guides, as the manual prints them.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    harness::{
        BINDING, CONFIG_MAP, Cluster, Fate, Output, World, command, contexts, documents, example, fate,
        repository, run,
    },
    manifests::manifest,
};

mod migration;

/// Runs commands in the test's directory, with its file `kubeconfig`.
fn shell(w: &World, script: &str) -> Output {
    let binaries = Path::new(env!("CARGO_BIN_EXE_bindery")).parent().unwrap().display();
    let mut bash = command("bash");
    bash.current_dir(w.path("")).env("KUBECONFIG", w.path("kubeconfig")).env("HOME", w.path(""));
    // Only the consumer is private, and nobody wants to sit out a real soak.
    let script = script
        .replace("shop", &w.ns)
        .replace("soak: 10m", "soak: 1s")
        .replace("--timeout 1h", "--timeout 1m");
    run(bash.args(["-e", "-o", "pipefail", "-c", &format!("PATH={binaries}:$PATH\n{script}")]), "")
}

/// The sections of some guides that have commands which have not been run yet, each with those commands.
struct Guides(Vec<(String, String)>);

impl Guides {
    fn read(pages: &[&str]) -> Self {
        let text: String = pages
            .iter()
            .map(|page| fs::read_to_string(repository(&format!("docs/{page}.md"))).unwrap())
            .collect();
        let section = |text: &str| {
            let commands: String = text.split("```").filter_map(|block| block.strip_prefix("sh\n")).collect();
            (text.trim_start_matches(['#', ' ']).to_owned(), commands)
        };
        Self(text.split("\n##").map(section).filter(|(_, commands)| !commands.is_empty()).collect())
    }

    fn follow(&mut self, w: &World, heading: &str) -> Output {
        let index = self.0.iter().position(|(text, _)| text.starts_with(heading)).expect(heading);
        shell(w, &self.0.remove(index).1)
    }

    fn assert_all_followed(self) {
        assert!(self.0.is_empty(), "no test runs {:#?}", self.0);
    }
}

fn world() -> World {
    let w = World::with_private_consumer();
    w.consumer.install_bindery_crds();
    w.start(&[]);
    w
}

#[test]
fn an_api_is_offered_used_and_recovered() {
    let (w, provider, mut guides) = (world(), Cluster::private(), Guides::read(&["offer", "use", "recover"]));
    w.file("kubeconfig", contexts(&[("consumer", &w.consumer), ("provider", &provider)]));
    for crd in documents(&fs::read_to_string(repository("hack/examples/database-crd.yaml")).unwrap()) {
        provider.install(crd);
    }
    let mut operator = example("operator");
    operator.arg(provider.kubeconfig_path());
    w.spawn(operator);
    let mut follow = |heading| guides.follow(&w, heading).ok();
    for heading in ["Export it", "Bind it", "Create an object"] {
        follow(heading);
    }
    let (binding, copy) = (
        w.consumer.object(BINDING, "team-a", "db"),
        provider.object("example.com/v1/Database", "team-a-dbs", "orders"),
    );
    let uid = copy.uid();
    w.consumer.object("example.com/v1/Backup", "team-a", "orders-initial").wait_event("BackedUp");
    assert!(follow("See what is going on").contains("Backup orders-initial"));
    assert!(follow("See who uses it").contains("1 databases.example.com"));

    follow("Find the cause");
    follow("The token has expired");
    binding.delete();
    binding.wait_gone();
    follow("You deleted a Binding");
    assert_eq!(fate(&copy), Fate::Owned);
    for heading in ["Delete it", "Copies are left over", "A provider is lost", "Off-board"] {
        follow(heading);
    }
    assert_eq!((copy.uid(), binding.exists()), (uid, false));
    guides.assert_all_followed();
}

#[test]
fn manifests_are_delivered_rolled_out_and_undone() {
    let (w, mut guides) = (world(), Guides::read(&["deliver", "rollouts"]));
    w.file("kubeconfig", w.consumer.kubeconfig());
    w.file("east.kubeconfig", w.east.kubeconfig());
    w.file("west.kubeconfig", w.west.kubeconfig());
    w.file("overlays/prod/kustomization.yaml", format!("{{resources: [app.yaml], namespace: {}}}", w.ns));
    let write = |version: &str| {
        w.file(
            "overlays/prod/app.yaml",
            manifest(
                CONFIG_MAP,
                "app",
                json!({"data": {"version": format!("{version} x${{{{ values.replicas }}}}")}}),
            ),
        )
    };
    let copies = [&w.east, &w.west].map(|cluster| w.config_map(cluster, "app"));
    let versions = || -> [Value; 2] { copies.each_ref().map(|copy| copy.field("/data/version")) };
    write("first");
    for heading in ["Add clusters", "Render and pack", "Add stages"] {
        guides.follow(&w, heading).ok();
    }
    assert_eq!(versions(), ["first x2"; 2]);
    write("second");
    assert_eq!(guides.follow(&w, "Preview").stdout.matches("second x2").count(), 2);
    guides.follow(&w, "Ship a change").ok();
    assert_eq!(versions(), ["second x2"; 2]);
    guides.follow(&w, "Undo it").ok();
    for copy in &copies {
        copy.wait_field("/data/version", "first x2");
    }
    guides.assert_all_followed();
}
