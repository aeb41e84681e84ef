//! Whether a command may carry out its plan. The `procedure` module and `scan --fix` use this to ask for confirmation.

use std::io::IsTerminal;

use anyhow::{Result, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    Ask,
    /// The user has passed `--yes`.
    Given,
    /// The user has passed `--dry-run`.
    DryRun,
}

impl Consent {
    pub fn from_flags(yes: bool, dry_run: bool) -> Self {
        if dry_run {
            Self::DryRun
        } else if yes {
            Self::Given
        } else {
            Self::Ask
        }
    }

    /// Asks the question, unless a flag has answered it. Returns false only if the user is asked and declines.
    pub(super) fn confirm(self, command: &str, question: &str) -> Result<bool> {
        if self != Self::Ask {
            return Ok(true);
        }
        ensure!(
            std::io::stdin().is_terminal(),
            "{command} asks for confirmation, and there is no terminal to ask on; pass --yes or --dry-run"
        );
        eprint!("{question} [y/N] ");
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        let answer = answer.trim().to_lowercase();
        Ok(answer == "y" || answer == "yes")
    }
}
