//! Where a report goes, and in which formats.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::report::Report;
use crate::output::{self, ReportFormat};
use crate::repo::paths::{resolved, shown};
use crate::repo::{STDIN, git};

#[derive(Clone, clap::Args)]
pub struct Outputs {
    #[arg(
        short = 'o',
        long = "output",
        value_name = "OUTPUT",
        default_value = "human"
    )]
    pub format: ReportFormat,
    /// Write the report to a file as well, such as sarif=results.sarif
    #[arg(long = "output-file", value_name = "OUTPUT=FILE", value_parser = destination)]
    files: Vec<(ReportFormat, PathBuf)>,
}

fn destination(text: &str) -> Result<(ReportFormat, PathBuf), String> {
    let (format, file) = text
        .split_once('=')
        .filter(|(_, file)| !file.is_empty())
        .ok_or("write it as OUTPUT=FILE")?;
    let format = clap::ValueEnum::from_str(format, false)
        .map_err(|_| format!("--output has no format {format}"))?;
    Ok((format, file.into()))
}

impl Outputs {
    /// Writes the files, and gives the text to print.
    pub(super) fn write(&self, report: &mut Report, folder: &Path) -> Result<String> {
        let mut printed = String::new();
        for is_for_forge in [false, true] {
            let mut wanted = self
                .all()
                .filter(|(format, _)| format.is_for_forge() == is_for_forge)
                .peekable();
            if is_for_forge && wanted.peek().is_some() {
                name_from_top(&mut report.found, folder);
            }
            for (format, file) in wanted {
                let text = format.render(&report.found, &*report)?;
                match file {
                    Some(file) => save(file, &text)?,
                    None => printed = text,
                }
            }
        }
        Ok(printed)
    }

    /// Whoever reads the comment does not see the log. The caller reports the error itself, whatever happens here.
    pub fn write_failure(&self, error: &anyhow::Error) {
        let page = output::failure_page(&format!("{error:#}"));
        for (_, file) in self
            .all()
            .filter(|(format, _)| matches!(format, ReportFormat::Markdown))
        {
            drop(file.map_or_else(|| output::print(&page), |file| save(file, &page)));
        }
    }

    fn all(&self) -> impl Iterator<Item = (ReportFormat, Option<&Path>)> {
        self.files
            .iter()
            .map(|(format, file)| (*format, Some(&**file)))
            .chain([(self.format, None)])
    }
}

fn save(file: &Path, text: &str) -> Result<()> {
    let text = anstream::adapter::strip_str(text).to_string();
    std::fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
}

fn name_from_top(report: &mut output::Report, folder: &Path) {
    let Ok(top) = git::top(folder) else { return };
    for name in report.files_mut().filter(|name| *name != STDIN) {
        if let Ok(inside) = resolved(Path::new(name)).strip_prefix(&top) {
            *name = shown(inside);
        }
    }
}
