//! Workflow commands, which GitHub Actions turns into annotations on a pull request.

use std::fmt;

use super::diagnostic::{FileLocation, FindingsReport, Remark};

pub struct Annotations<'a>(pub &'a FindingsReport);

impl fmt::Display for Annotations<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in self.0.unfixed_findings() {
            let place = |FileLocation {
                             file, line, column, ..
                         }: &FileLocation| {
                format!("file={},line={line},col={column},", property(file))
            };
            let place = finding.file_location().map(place).unwrap_or_default();
            writeln!(
                f,
                "::error {place}title={}::{}",
                finding.rule.id,
                data(&finding.sentences())
            )?;
        }
        for (
            level,
            Remark {
                file,
                line,
                message,
                ..
            },
        ) in self.0.remarks()
        {
            writeln!(
                f,
                "::{level} file={},line={}::{}",
                property(&file),
                line.unwrap_or(1),
                data(&message)
            )?;
        }
        Ok(())
    }
}

fn data(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
