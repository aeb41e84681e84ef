//! What `check` found, for people, programs and code review.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::inputs::Input;
use crate::manifest::{Manifest, ManifestFile};
use crate::object::Path;
use crate::object::text::printable;
use crate::output::{BAD, BOLD, GOOD, Status, counted};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Human,
    Json,
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    errors: Vec<FileError>,
    pub summary: Summary,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub rule: &'static str,
    pub object: String,
    pub field: String,
    pub message: String,
    pub fix: String,
    pub fixed: bool,
    pub loses_data: bool,
    pub guard_repairs: bool,
    /// The source line, before and from the column.
    #[serde(skip)]
    pub excerpt: (String, String),
}

#[derive(Serialize)]
struct FileError {
    file: String,
    line: Option<usize>,
    column: Option<usize>,
    message: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub files: usize,
    pub objects: usize,
    pub compared: usize,
    pub ambiguous: usize,
    pub unreadable_in_base: usize,
    pub skipped_documents: usize,
    pub skipped_templates: usize,
}

impl Finding {
    pub fn new(
        input: &Input,
        file: &ManifestFile,
        manifest: &Manifest,
        path: &Path,
        rule: &'static str,
        message: String,
        fix: String,
    ) -> Self {
        let offset = manifest.offset_of(path);
        let ((line, column), excerpt) = (file.position(offset), file.excerpt(offset));
        let (file, object, field) = (input.name(), manifest.identity.to_string(), path.to_string());
        Self {
            file,
            line,
            column,
            rule,
            object,
            field,
            message,
            fix,
            fixed: false,
            loses_data: false,
            guard_repairs: false,
            excerpt,
        }
    }

    fn notes(&self) -> impl Iterator<Item = &str> {
        let data =
            self.loses_data.then_some("Unguarded, a forced sync answers this by deleting the object and its data");
        data.into_iter().chain(self.guard_repairs.then_some("The webhook repairs this, where it is installed"))
    }

    fn sentences(&self) -> String {
        let sentences: Vec<_> = [&*self.message, &*self.fix].into_iter().chain(self.notes()).collect();
        format!("{}: {}.", self.object, sentences.join(". "))
    }
}

impl Report {
    pub fn error(&mut self, file: &str, position: Option<(usize, usize)>, message: &str) {
        let (line, column) = position.unzip();
        self.errors.push(FileError {
            file: file.to_owned(),
            line,
            column,
            message: printable(message, 1_000).into_owned(),
        });
    }

    fn open(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| !finding.fixed)
    }

    pub fn status(&self) -> Status {
        Status::of(self.open().count(), self.errors.len())
    }

    pub fn render(&self, format: Format) -> Result<String> {
        Ok(match format {
            Format::Human => self.human()?,
            Format::Json => serde_json::to_string_pretty(self)? + "\n",
            Format::Sarif => format!("{:#}\n", self.sarif()),
            Format::Github => self.github()?,
        })
    }

    fn human(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        for finding @ Finding { line, column, rule, object, message, fix, excerpt: (before, after), .. } in
            &self.findings
        {
            let place = format!("{BOLD}{}:{line}:{column}:{BOLD:#}", printable(&finding.file, 4_096));
            if finding.fixed {
                writeln!(text, "{place} {GOOD}fixed{GOOD:#}: {object}: removed {}", finding.field)?;
                continue;
            }
            let (margin, indent) = (" ".repeat(line.to_string().len()), " ".repeat(before.chars().count()));
            writeln!(text, "{place} {BAD}{rule}{BAD:#}: {object}: {message}")?;
            writeln!(text, "  {line} | {before}{after}\n  {margin} | {indent}{BAD}^{BAD:#}\n  {margin} = {fix}.")?;
            finding.notes().try_for_each(|note| writeln!(text, "  {margin} = {note}."))?;
            text.push('\n');
        }
        for FileError { file, line, column, message } in &self.errors {
            let position = line.zip(*column).map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
            writeln!(text, "{BOLD}{}{position}:{BOLD:#} {BAD}error{BAD:#}: {message}", printable(file, 4_096))?;
        }
        Ok(text + &self.totals())
    }

    fn totals(&self) -> String {
        let Summary { files, objects, compared, ambiguous, unreadable_in_base, skipped_documents, skipped_templates } =
            self.summary;
        let (open, errors) = (self.open().count(), self.errors.len());
        let fixed = self.findings.len() - open;
        let details = [
            (fixed, format!("{fixed} fixed")),
            (errors, counted(errors, "error")),
            (compared, format!("{compared} compared")),
            (ambiguous, format!("{ambiguous} not compared because several share an identity")),
            (unreadable_in_base, format!("{} unreadable in the base", counted(unreadable_in_base, "file"))),
            (skipped_documents, format!("{} skipped as no manifest", counted(skipped_documents, "document"))),
            (skipped_templates, format!("{} skipped", counted(skipped_templates, "Helm template"))),
        ];
        let head =
            format!("{} in {} of {}", counted(open, "finding"), counted(objects, "object"), counted(files, "file"));
        let parts: Vec<_> = [head]
            .into_iter()
            .chain(details.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text))
            .collect();
        parts.join("; ") + "\n"
    }

    fn github(&self) -> Result<String, fmt::Error> {
        let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
        let mut text = String::new();
        for finding @ Finding { file, line, column, rule, .. } in self.open() {
            writeln!(
                text,
                "::error file={},line={line},col={column},title={rule}::{}",
                property(file),
                data(&finding.sentences())
            )?;
        }
        for FileError { file, line, message, .. } in &self.errors {
            writeln!(text, "::error file={},line={}::{}", property(file), line.unwrap_or(1), data(message))?;
        }
        Ok(text + &self.totals())
    }

    fn sarif(&self) -> Value {
        let location = |file: &str, line: usize, column: usize| {
            let uri = file.split('/').map(crate::object::text::percent_encoded).collect::<Vec<_>>().join("/");
            json!([{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line, "startColumn": column}}}])
        };
        let result = |finding: &Finding| {
            let locations = location(&finding.file, finding.line, finding.column);
            json!({"ruleId": finding.rule, "level": "error", "message": {"text": finding.sentences()}, "locations": locations})
        };
        let notification = |error: &FileError| {
            let locations = location(&error.file, error.line.unwrap_or(1), error.column.unwrap_or(1));
            json!({"level": "error", "message": {"text": error.message}, "locations": locations})
        };
        let rules: BTreeSet<_> = self.open().map(|finding| finding.rule).collect();
        let rules: Value = rules.into_iter().map(|id| json!({"id": id})).collect();
        let notifications: Value = self.errors.iter().map(notification).collect();
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {"name": "gitops-guard", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
                "columnKind": "unicodeCodePoints",
                "invocations": [{"executionSuccessful": self.errors.is_empty(), "toolExecutionNotifications": notifications}],
                "results": self.open().map(result).collect::<Value>(),
            }],
        })
    }
}
