//! The manifests that `-f` names.

use std::{
    fs::{self, File},
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};

use crate::source::manifests::{Files, MAX_BYTES, is_manifest};

/// Files, directories with all below them, or `-` for standard input.
pub fn read(paths: &[PathBuf]) -> Result<Files> {
    let mut files = Files::new();
    for path in paths {
        let before = files.len();
        if path.as_os_str() == "-" {
            ensure!(!io::stdin().is_terminal(), "pipe manifests in, or name them with -f");
            add("standard input", io::stdin(), &mut files)?;
        } else {
            walk(path, &mut files)?;
        }
        ensure!(
            files.len() > before,
            "{} has no .yaml, .yml or .json file; correct the path",
            path.display()
        );
    }
    Ok(files)
}

fn walk(path: &Path, files: &mut Files) -> Result<()> {
    let name = path.display().to_string();
    let unreadable = || format!("cannot read {name}");
    if !path.is_dir() {
        is_manifest(&name).map_err(|why| anyhow!("{name}: {why}"))?;
        return add(&name, File::open(path).with_context(unreadable)?, files);
    }
    let entries = fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut entries = entries.with_context(unreadable)?;
    // Such as .git, and what editors and macOS leave beside a file.
    entries.retain(|entry| !entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    entries.sort();
    for entry in entries {
        if entry.is_dir() || is_manifest(&entry.display().to_string()) != Ok(false) {
            walk(&entry, files)?;
        }
    }
    Ok(())
}

fn add(name: &str, file: impl Read, files: &mut Files) -> Result<()> {
    let (left, mut bytes) =
        (MAX_BYTES - files.iter().map(|(_, bytes)| bytes.len()).sum::<usize>(), Vec::new());
    file.take(left as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() <= left,
        "{name}: the manifests are larger than {} MiB; split them over several Bindings",
        MAX_BYTES >> 20
    );
    files.push((name.to_owned(), bytes));
    Ok(())
}
