//! The question before anything is destroyed.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, ensure};

use super::output;

#[derive(Clone, Copy, clap::Args)]
pub struct Consent {
    /// Do not ask. Without this and without a terminal, the command lists what it would do, and fails
    #[arg(short, long)]
    yes: bool,
    /// List what would be done, and stop
    #[arg(long)]
    dry_run: bool,
}

impl Consent {
    /// Whether to go on. A refusal is an error, so that a script does not take it for success.
    pub fn given(self, question: &str) -> Result<bool> {
        if self.dry_run {
            output::note("This was a dry run: nothing was changed.");
            return Ok(false);
        }
        if !self.yes {
            let can_ask = io::stdin().is_terminal();
            ensure!(can_ask, "nothing was changed: without a terminal to ask on, confirm with --yes");
            let _ = write!(io::stderr(), "{question} [y/N] ");
            let mut answer = String::new();
            io::stdin().read_line(&mut answer).context("cannot read the answer; confirm with --yes")?;
            ensure!(agrees(&answer), "nothing was changed: the answer was not yes");
        }
        Ok(true)
    }
}

fn agrees(answer: &str) -> bool {
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_yes_agrees() {
        for (answer, agrees) in
            [("y\n", true), (" YES\r\n", true), ("", false), ("\n", false), ("yes?\n", false)]
        {
            assert_eq!(super::agrees(answer), agrees, "{answer:?}");
        }
    }
}
