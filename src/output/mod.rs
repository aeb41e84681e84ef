//! What the commands print. A finding becomes a [`Diagnostic`], and each format has one renderer of those.

mod diagnostic;
mod github;
mod human;
mod json;
mod markdown;
mod sarif;
mod terminal;

pub use diagnostic::{
    Accepted, Diagnostic, Diff, Excerpt, FileLocation, FindingsReport, FixState, Location, Remark,
    Severity,
};
pub use markdown::failure_page;
pub use terminal::{
    BAD, BOLD, DOUBTFUL, Format, GOOD, Status, counted, error_lines, print, print_json, progress,
};

/// The formats of a [`FindingsReport`].
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum ReportFormat {
    Human,
    Json,
    Sarif,
    /// Annotations for GitHub Actions
    Github,
    /// A summary for a pull request's comment
    Markdown,
}

impl ReportFormat {
    /// Whether a forge reads it, which knows files by their paths from the repository's root.
    pub fn is_for_forge(self) -> bool {
        matches!(self, Self::Sarif | Self::Github | Self::Markdown)
    }

    /// `summary` displays as the closing line, and is serialised as the JSON key of that name.
    pub fn render(
        self,
        report: &FindingsReport,
        summary: &(impl std::fmt::Display + serde::Serialize),
    ) -> anyhow::Result<String> {
        Ok(match self {
            Self::Human => format!("{}{summary}\n", human::Human(report)),
            Self::Json => json::render(report, summary)?,
            Self::Sarif => format!("{:#}\n", sarif::log(report)),
            Self::Github => format!("{}{summary}\n", github::Annotations(report)),
            Self::Markdown => markdown::render(report, &summary.to_string()),
        })
    }
}

mod transition;
// TRANSITION: use FindingsReport
pub use diagnostic::FindingsReport as Report;
// TRANSITION: use FixState
pub use diagnostic::FixState as State;
// TRANSITION: use Location
pub use diagnostic::Location as Site;
// TRANSITION: use FileLocation
pub use diagnostic::FileLocation as Place;
// TRANSITION: use print_json
pub use terminal::print_json as json;
