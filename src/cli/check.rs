use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    output::{self, Format},
    target::{Target, Trust, namespace_name, object_name},
};
use crate::{binding::place_of, controller::DEFAULT_NAMESPACE};

mod access;
mod binding;
mod install;

#[derive(clap::Args)]
pub struct Args {
    /// The Binding [default: all in the namespace]
    #[arg(value_parser = object_name)]
    name: Option<String>,
    /// Check the Bindings of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// Where the controller is installed
    #[arg(long, value_name = "NAMESPACE", default_value = DEFAULT_NAMESPACE, value_parser = namespace_name)]
    controller_namespace: String,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    trust: Trust,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    /// It could not be checked, or it may be as intended.
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    /// "install", or a Binding.
    subject: String,
    outcome: Outcome,
    message: String,
}

/// Prints text as it comes, since a provider may take a whole timeout to fail.
pub struct Report {
    format: Format,
    subject: String,
    findings: Vec<Finding>,
}

impl Report {
    fn begin(&mut self, subject: String) -> Result<()> {
        self.subject = subject;
        self.show(&format!("► {}", self.subject))
    }

    fn add(&mut self, outcome: Outcome, message: impl Into<String>) -> Result<()> {
        let message = message.into();
        let mark = match outcome {
            Outcome::Passed => '✔',
            Outcome::Warning => '!',
            Outcome::Failed => '✗',
        };
        self.show(&format!("{mark} {message}"))?;
        self.findings.push(Finding { subject: self.subject.clone(), outcome, message });
        Ok(())
    }

    fn pass(&mut self, message: impl Into<String>) -> Result<()> {
        self.add(Outcome::Passed, message)
    }

    fn warn(&mut self, message: impl Into<String>) -> Result<()> {
        self.add(Outcome::Warning, message)
    }

    fn fail(&mut self, message: impl Into<String>) -> Result<()> {
        self.add(Outcome::Failed, message)
    }

    fn show(&self, line: &str) -> Result<()> {
        if self.format.is_text() { output::print(&(output::line(line) + "\n")) } else { Ok(()) }
    }
}

pub async fn run(args: Args, target: &Target) -> Result<()> {
    let cluster = target.open().await?;
    let mut report = Report { format: args.format, subject: String::new(), findings: Vec::new() };
    report.begin("install".to_owned())?;
    if install::check_crds(&cluster.session, &mut report).await? {
        let controller =
            Box::pin(install::check_controller(&cluster.session, &args.controller_namespace, &mut report))
                .await?;
        let bindings = match &args.name {
            Some(name) => vec![cluster.binding(name).await?],
            None => cluster.bindings(if args.all_namespaces { "" } else { &cluster.namespace }).await?,
        };
        for binding in &bindings {
            report.begin(format!("Binding {}", place_of(binding)))?;
            let inspector = args.trust.inspector(&cluster, binding);
            Box::pin(binding::check(&cluster.session, binding, &inspector, &controller, &mut report)).await?;
        }
    }
    args.format.print(&report.findings, || Ok(String::new()))?;
    let failed = report.findings.iter().filter(|finding| finding.outcome == Outcome::Failed).count();
    ensure!(failed == 0, "{} failed", output::count(failed, "check", "checks"));
    output::done("no check failed");
    Ok(())
}
