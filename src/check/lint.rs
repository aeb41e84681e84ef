//! Checks each file by itself for the fields that are left over from exporting an object from a cluster, and removes
//! them under `--fix`.
//!
//! This is the first stage of a run, and the only one if there is no base.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::blame::location_in;
use super::comments::Comments;
use super::comparison::Comparison;
use super::options::Options;
use super::report::CheckReport;
use crate::manifest::{
    self, Contents, ExportedField, Identity, Manifest, ManifestFile, Position, exported_fields,
    has_manifest_extension,
};
use crate::model::Rule;
use crate::object::Path as FieldPath;
use crate::output::{Accepted, Diagnostic, FixState, Location, progress};
use crate::render::Side;
use crate::repo::{Change, File, NamedManifest, STDIN, Tree, Unreadable};

const SOPS_REMEDY: &str =
    "Remove it with `sops edit`; any other edit breaks the MAC of a SOPS file";
const MANUAL_REMEDY: &str = "Remove it by hand; --fix left the file alone, since removing this field would have changed other values too";

/// Checks the files that the command line names. A file that is fixed is also replaced in `change`, so that the
/// later stages report positions in the fixed file.
pub fn run(change: &mut Change, options: &Options) -> Result<CheckReport> {
    let known_faults = if options.only_new {
        faults_in_base(change)
    } else {
        HashSet::new()
    };
    let files = change.named_manifests(&change.after);
    let progress_bar = progress("checking", files.len());
    let linted_files = files
        .into_par_iter()
        .map(|file| lint_file(change, options, &known_faults, file))
        .inspect(|_| progress_bar.inc(1))
        .collect::<Result<Vec<_>>>()?;

    let mut report = CheckReport::default();
    for linted in linted_files {
        if let Some(fixed) = linted.fixed {
            Arc::make_mut(&mut change.after).replace(&fixed.path, fixed.file);
        }
        report.merge(linted.report);
    }
    Ok(report)
}

/// Takes out the findings in files that nothing syncs, such as one that its kustomization does not list. That is known
/// only once the roots have been found. A file that the command line names by itself keeps its findings.
pub fn drop_unsynced(comparison: &Comparison<'_>, report: &mut CheckReport) {
    if report.found.findings.is_empty() {
        return;
    }
    let mut unsynced = HashSet::new();
    let mut synced: HashSet<&Path> = comparison.change.arguments().collect();
    for root in comparison.rendering.roots(Side::After) {
        let inputs = root.plan().inputs.iter().map(PathBuf::as_path);
        if root.is_unused() {
            unsynced.extend(inputs);
        } else {
            synced.extend(inputs);
        }
    }
    let names: HashSet<String> = unsynced
        .difference(&synced)
        .map(|path| comparison.change.after.display_name(path))
        .collect();
    report.found.findings.retain(|finding| {
        let location = finding.file_location();
        finding.state == FixState::Fixed || !location.is_some_and(|at| names.contains(&at.file))
    });
}

/// Identifies a finding independently of its line number, so that `--only-new` can recognise it in the base.
#[derive(PartialEq, Eq, Hash)]
struct Fault {
    rule: &'static Rule,
    object: Identity,
    field: FieldPath,
}

impl Fault {
    fn of(manifest: &Manifest, field: &ExportedField<'_>) -> Self {
        Self {
            rule: field.finding.rule,
            object: manifest.identity.clone(),
            field: field.finding.path.clone(),
        }
    }
}

/// Returns the faults that the changed files had before the change.
fn faults_in_base(change: &Change) -> HashSet<Fault> {
    let mut faults = HashSet::new();
    for path in change.before.files() {
        let is_checked = has_manifest_extension(path) || change.is_named(path);
        if !is_checked || !change.differs(path) {
            continue;
        }
        let Ok(file) = change.before.read(path) else {
            continue;
        };
        for manifest in file.manifests() {
            for field in exported_fields(manifest) {
                faults.insert(Fault::of(manifest, &field));
            }
        }
    }
    faults
}

struct LintedFile {
    report: CheckReport,
    fixed: Option<FixedFile>,
}

struct FixedFile {
    path: PathBuf,
    file: Arc<File>,
}

fn lint_file(
    change: &Change,
    options: &Options,
    known_faults: &HashSet<Fault>,
    named: NamedManifest<'_>,
) -> Result<LintedFile> {
    let is_changed = change.differs(named.target.as_deref().unwrap_or(named.path));
    let mut linter = FileLinter {
        tree: &change.after,
        name: change.after.display_name(named.path),
        options,
        known_faults,
        has_nothing_new: options.only_new && !is_changed,
        report: CheckReport::default(),
    };
    let fixed = match linter.read(named.target) {
        Ok((path, file)) => linter.lint(path, &file)?,
        Err(error) => {
            linter.error(None, &error.without_path());
            None
        }
    };
    Ok(LintedFile {
        report: linter.report,
        fixed,
    })
}

struct FileLinter<'a> {
    tree: &'a Tree,
    /// The name that the report uses for the file.
    name: String,
    options: &'a Options,
    known_faults: &'a HashSet<Fault>,
    /// Under `--only-new`, a file that has not changed is counted, and its findings and errors are left out.
    has_nothing_new: bool,
    report: CheckReport,
}

/// The exported fields of one file.
#[derive(Default)]
struct FileFindings<'f> {
    /// The fields that no comment suppresses, which `--fix` removes.
    fields: Vec<ExportedField<'f>>,
    /// The finding for each of those fields.
    open: Vec<Diagnostic>,
    accepted: Vec<Accepted>,
}

impl FileLinter<'_> {
    fn error(&mut self, position: Option<Position>, message: &str) {
        if !self.has_nothing_new {
            self.report.error(&self.name, position, message);
        }
    }

    fn read(&self, path: Result<PathBuf, Unreadable>) -> Result<(PathBuf, Arc<File>), Unreadable> {
        let path = path?;
        // With no base, no later stage needs the file, so the tree need not keep it in memory.
        let file = if self.options.base.is_some() {
            self.tree.read(&path)?
        } else {
            self.tree.read_once(&path)?
        };
        Ok((path, file))
    }

    fn lint(&mut self, path: PathBuf, file: &Arc<File>) -> Result<Option<FixedFile>> {
        self.report.summary.files += 1;
        let is_helm_template = self.tree.is_in_chart(&path) && file.contains("{{");
        let contents = if is_helm_template {
            &Contents::Template
        } else {
            file.contents()
        };

        let mut fixed = None;
        match contents {
            Contents::Template => self.report.summary.skipped_templates += 1,
            Contents::Broken {
                line,
                column,
                problem,
            } => {
                let position = Position {
                    line: *line,
                    column: *column,
                };
                self.error(Some(position), problem);
            }
            Contents::Parsed(parsed) => {
                self.report.summary.objects += parsed.manifests.len();
                self.report.summary.skipped_documents += parsed.other_documents;
                fixed = self.lint_manifests(&path, parsed);
            }
        }

        // `--fix` is a filter on standard input, so it passes the input on even if it has changed nothing.
        if self.options.fix && self.name == STDIN {
            let result = fixed.as_ref().unwrap_or(file);
            std::io::stdout()
                .write_all(&result.bytes)
                .context("cannot write to standard output")?;
        }
        Ok(fixed.map(|file| FixedFile { path, file }))
    }

    /// Reports the file's findings, and returns its new contents if it was fixed.
    fn lint_manifests(&mut self, path: &Path, file: &ManifestFile) -> Option<Arc<File>> {
        if self.has_nothing_new {
            return None;
        }
        let comments = Comments::of(file);
        for mistake in &comments.mistakes {
            self.error(Some(mistake.position), &mistake.message);
        }

        let mut findings = self.find(file, &comments);
        let mut fixed = None;
        if file.has_sops_mac() {
            set_remedy(&mut findings.open, SOPS_REMEDY);
        } else if self.options.fix && !findings.fields.is_empty() {
            fixed = self.fix(path, file, &mut findings);
        }
        self.report.found.accepted.extend(findings.accepted);
        self.report.found.findings.extend(findings.open);
        fixed
    }

    fn find<'f>(&self, file: &'f ManifestFile, comments: &Comments) -> FileFindings<'f> {
        let mut findings = FileFindings::default();
        for manifest in &file.manifests {
            for field in exported_fields(manifest) {
                let rule = field.finding.rule;
                if !self.options.is_rule_enabled(rule)
                    || self.known_faults.contains(&Fault::of(manifest, &field))
                {
                    continue;
                }
                let location = location_in(self.name.clone(), file, field.offset());
                let reason = comments.reason_to_ignore(rule.id, location.line);
                let mut finding = Diagnostic::of(
                    &field.finding,
                    Location::File(location),
                    manifest.identity.clone(),
                );
                if field.loses_data {
                    finding.remedy += ". If it stays, it can get this PersistentVolume deleted";
                }
                if let Some(reason) = reason {
                    let reason = reason.to_owned();
                    findings.accepted.push(Accepted { finding, reason });
                } else {
                    findings.open.push(finding);
                    findings.fields.push(field);
                }
            }
        }
        findings
    }

    /// Removes the fields of the findings that are not suppressed, and records in each finding whether it was fixed.
    fn fix(
        &mut self,
        path: &Path,
        file: &ManifestFile,
        findings: &mut FileFindings<'_>,
    ) -> Option<Arc<File>> {
        let Some(text) = manifest::text_without_fields(file, &findings.fields) else {
            set_remedy(&mut findings.open, MANUAL_REMEDY);
            return None;
        };
        if self.name != STDIN
            && let Some(path_on_disk) = self.tree.on_disk(path)
            && let Err(error) = manifest::replace_file(path_on_disk, &file.source, &text)
        {
            self.error(None, &format!("cannot fix it: {error:#}"));
            return None;
        }

        for finding in &mut findings.open {
            finding.state = FixState::Fixed;
        }
        // Locate the suppressed findings again. Their fields are still in the file, but may have moved to other lines.
        let fixed = File::new(file.source.encode(&text));
        if let Ok(parsed) = fixed.parsed() {
            findings.accepted = self.find(parsed, &Comments::of(parsed)).accepted;
        }
        Some(fixed)
    }
}

fn set_remedy(findings: &mut [Diagnostic], remedy: &str) {
    for finding in findings {
        remedy.clone_into(&mut finding.remedy);
    }
}
