use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use super::{
    files, output,
    target::{Target, object_name},
};
use crate::source::manifests::{Packed, pack};

const KEY: &str = "manifests.yaml.gz";
/// What Kubernetes lets a ConfigMap or a Secret hold.
const LARGEST: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The name of the ConfigMap or Secret
    #[arg(value_parser = object_name)]
    name: String,
    /// A file, a directory, or - for standard input
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    filename: Vec<PathBuf>,
    /// Print a Secret, which manifests that hold one need
    #[arg(long)]
    secret: bool,
}

pub fn run(args: &Args, target: &Target) -> Result<()> {
    let Packed { gzip, objects, secret } =
        pack(&files::read(&args.filename)?).map_err(|problem| anyhow!(problem.message))?;
    if let Some(origin) = secret.filter(|_| !args.secret) {
        bail!(
            "{origin} is a Secret, which anyone who reads ConfigMaps would see; pass --secret, and use secretRef"
        );
    }
    let size = gzip.len().div_ceil(1024);
    ensure!(
        gzip.len() <= LARGEST,
        "they compress to {size} KiB, and Kubernetes stores 1024; pack them in parts, or use sourceRef"
    );
    let (kind, field) = if args.secret { ("Secret", "data") } else { ("ConfigMap", "binaryData") };
    let mut object = json!({ "apiVersion": "v1", "kind": kind, "metadata": { "name": args.name }, field: { KEY: STANDARD.encode(gzip) } });
    if let Some(namespace) = &target.namespace {
        object["metadata"]["namespace"] = json!(namespace);
    }
    output::print_documents(&[object])?;
    output::done(format!(
        "packed {} into {size} KiB; apply it with --server-side",
        output::count(objects, "object", "objects")
    ));
    Ok(())
}
