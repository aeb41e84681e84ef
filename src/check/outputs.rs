//! Writes the report of a run in each format that `--output` and `--output-file` ask for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::report::CheckReport;
use crate::output::{self, FindingsReport, ReportFormat};
use crate::repo::paths::{resolved, shown};
use crate::repo::{STDIN, git};

#[derive(Clone, clap::Args)]
pub struct Outputs {
    /// The format of the report
    #[arg(
        short = 'o',
        long = "output",
        value_name = "OUTPUT",
        default_value = "human"
    )]
    pub format: ReportFormat,
    /// Also write the report to a file in another format, as in sarif=results.sarif
    #[arg(long = "output-file", value_name = "OUTPUT=FILE", value_parser = OutputFile::parse)]
    files: Vec<OutputFile>,
}

#[derive(Clone)]
struct OutputFile {
    format: ReportFormat,
    path: PathBuf,
}

impl OutputFile {
    fn parse(text: &str) -> Result<Self, String> {
        let (format, path) = text.split_once('=').unwrap_or_default();
        if path.is_empty() {
            return Err("write it as OUTPUT=FILE".to_owned());
        }
        let Ok(format) = ReportFormat::from_str(format, false) else {
            return Err(format!("--output has no format {format}"));
        };
        Ok(Self {
            format,
            path: path.into(),
        })
    }

    fn save(&self, text: &str) -> Result<()> {
        let without_colours = anstream::adapter::strip_str(text).to_string();
        std::fs::write(&self.path, without_colours)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

impl Outputs {
    /// Writes the files, and returns the text to print. `folder` is any folder of the repository that was checked.
    pub(super) fn write(&self, mut report: CheckReport, folder: &Path) -> Result<String> {
        // Formats for people use paths relative to the working directory. Formats for a forge, such as GitHub, use
        // paths relative to the top of the repository. The paths are rewritten in place, so the forge formats are
        // written last.
        let (forge_files, local_files): (Vec<_>, Vec<_>) = self
            .files
            .iter()
            .partition(|file| file.format.is_for_forge());
        for file in local_files {
            file.save(&report.render(file.format)?)?;
        }
        let mut text_to_print = String::new();
        if !self.format.is_for_forge() {
            text_to_print = report.render(self.format)?;
        }

        if self.format.is_for_forge() || !forge_files.is_empty() {
            name_files_from_top_level(&mut report.found, folder);
        }
        for file in forge_files {
            file.save(&report.render(file.format)?)?;
        }
        if self.format.is_for_forge() {
            text_to_print = report.render(self.format)?;
        }
        Ok(text_to_print)
    }

    /// Puts an error that ended the run into each Markdown output, since the reader of a pull request's comment does
    /// not see the log. A failure to write is ignored, because the caller goes on to report the first error.
    pub fn write_failure(&self, error: &anyhow::Error) {
        let page = output::failure_page(&format!("{error:#}"));
        for file in &self.files {
            if matches!(file.format, ReportFormat::Markdown) {
                let _ = file.save(&page);
            }
        }
        if matches!(self.format, ReportFormat::Markdown) {
            let _ = output::print(&page);
        }
    }
}

fn name_files_from_top_level(report: &mut FindingsReport, folder: &Path) {
    let Ok(top_level) = git::top_level(folder) else {
        return;
    };
    for name in report.files_mut() {
        if name == STDIN {
            continue;
        }
        let absolute = resolved(Path::new(name));
        if let Ok(relative) = absolute.strip_prefix(&top_level) {
            *name = shown(relative);
        }
    }
}
