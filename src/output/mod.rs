//! What the commands print.
//!
//! A finding becomes a [`Diagnostic`]. `check` gathers those in a [`FindingsReport`], and each [`ReportFormat`] has one
//! file that renders it. The `terminal` module has what all commands share: exit codes, colours and progress bars.

mod diagnostic;
mod github;
mod human;
mod json;
mod markdown;
mod markdown_text;
mod report;
mod sarif;
mod terminal;

use serde::Serialize;

pub use crate::manifest::Excerpt;
pub use diagnostic::{Diagnostic, FileLocation, FixState, Location, Severity};
pub use markdown::failure_page;
pub use report::{Accepted, Closing, Diff, FindingsReport, Remark};
pub use terminal::{
    BAD, BOLD, DOUBTFUL, Format, GOOD, Status, counted, error_lines, print, print_json, progress,
};

/// The formats of a [`FindingsReport`].
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum ReportFormat {
    /// Text for a terminal
    Human,
    /// JSON for a program
    Json,
    /// SARIF for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
    /// A summary for a pull request's comment
    Markdown,
}

impl ReportFormat {
    /// Whether a forge such as GitHub reads the format. A forge knows files by their paths from the repository's top.
    pub fn is_for_forge(self) -> bool {
        matches!(self, Self::Sarif | Self::Github | Self::Markdown)
    }

    /// The text formats end with `closing`, and JSON has `summary` in its place.
    pub fn render(
        self,
        report: &FindingsReport,
        closing: &Closing,
        summary: &impl Serialize,
    ) -> anyhow::Result<String> {
        let text = match self {
            Self::Human => format!("{}{closing}", human::HumanReport(report)),
            Self::Json => json::render(report, summary)?,
            Self::Sarif => format!("{:#}\n", sarif::log(report)),
            Self::Github => format!("{}{closing}", github::Annotations(report)),
            Self::Markdown => markdown::render(report, closing),
        };
        Ok(text)
    }
}
