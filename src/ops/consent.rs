//! Whether a command may carry out its plan.

use std::io::IsTerminal;

use anyhow::{Result, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    Ask,
    Given,
    DryRun,
}

impl Consent {
    pub fn from_flags(yes: bool, dry_run: bool) -> Self {
        match (yes, dry_run) {
            (_, true) => Self::DryRun,
            (true, _) => Self::Given,
            _ => Self::Ask,
        }
    }

    /// False only if the user is asked, and declines. `asker` is the command or flag that wants to know.
    pub(super) fn goes_on(self, asker: &str, question: &str) -> Result<bool> {
        if self != Self::Ask {
            return Ok(true);
        }
        ensure!(
            std::io::stdin().is_terminal(),
            "{asker} asks first, and there is no terminal; pass --yes or --dry-run"
        );
        eprint!("{question} [y/N] ");
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
    }
}
