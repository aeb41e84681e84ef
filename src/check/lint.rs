//! Checks each file by itself for exported fields, and removes them on request.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::blame::place_in;
use super::comments::Comments;
use super::options::Options;
use super::report::Report;
use crate::manifest::{
    self, Contents, ExportedField, Identity, ManifestFile, exported_fields, has_manifest_extension,
};
use crate::model::Rule;
use crate::object::Path as Field;
use crate::output::{Accepted, Diagnostic, Site, State, progress};
use crate::repo::{Change, File, STDIN, Tree, Unreadable};

const SEALED: &str = "Remove it with `sops edit`; any other edit breaks the MAC of a SOPS file";
const SHARED: &str =
    "Remove it by hand; --fix left the file alone, since more than this would have changed";

/// The change gets the files as they are afterwards.
pub fn run(change: &mut Change, options: &Options) -> Result<Report> {
    let paths = change.manifests(&change.after);
    let known = if options.only_new {
        known_in_base(change)
    } else {
        Known::new()
    };
    let bar = progress("checking", paths.len());
    let lint = |(mut fixed, mut report): (Vec<_>, Report),
                (name, path): (&Path, Result<PathBuf, Unreadable>)| {
        let is_old = options.only_new && !change.differs(path.as_deref().unwrap_or(name));
        let errors = report.found.errors.len();
        let (tree, known) = (&*change.after, (!is_old).then_some(&known));
        fixed.extend(
            Lint {
                tree,
                name: tree.name(name),
                options,
                known,
                report: &mut report,
            }
            .one(path)?,
        );
        if is_old {
            report.found.errors.truncate(errors);
        }
        bar.inc(1);
        Ok((fixed, report))
    };
    let parts: Vec<_> = paths
        .into_par_iter()
        .try_fold(Default::default, lint)
        .collect::<Result<_>>()?;
    let mut report = Report::default();
    for (fixed, part) in parts {
        fixed
            .into_iter()
            .for_each(|(path, file)| Arc::make_mut(&mut change.after).replace(&path, file));
        report.absorb(part);
    }
    Ok(report)
}

/// The findings of the files that have changed, as they were.
type Known = HashSet<(&'static Rule, Identity, Field)>;

fn known_in_base(change: &Change) -> Known {
    let is_wanted =
        |path: &&Path| change.differs(path) && (has_manifest_extension(path) || change.names(path));
    let mut known = Known::new();
    for file in change
        .before
        .files()
        .filter(is_wanted)
        .filter_map(|path| change.before.read(path).ok())
    {
        let fields = file.manifests().iter().flat_map(|it| {
            exported_fields(it)
                .into_iter()
                .map(move |field| (it, field))
        });
        known.extend(
            fields.map(|(it, field)| (field.finding.rule, it.identity.clone(), field.finding.path)),
        );
    }
    known
}

struct Lint<'a> {
    /// None if all that the file has is old.
    known: Option<&'a Known>,
    tree: &'a Tree,
    name: String,
    options: &'a Options,
    report: &'a mut Report,
}

impl Lint<'_> {
    /// Gives the new file, if it was fixed. With `--fix`, standard input goes to standard output, fixed or not.
    fn one(&mut self, path: Result<PathBuf, Unreadable>) -> Result<Option<(PathBuf, Arc<File>)>> {
        let read = if self.options.base.is_some() {
            Tree::read
        } else {
            Tree::read_once
        };
        let read = path.and_then(|path| Ok((read(self.tree, &path)?, path)));
        let Ok((file, path)) =
            read.inspect_err(|error| self.report.error(&self.name, None, &error.of_file()))
        else {
            return Ok(None);
        };
        self.report.summary.files += 1;
        let is_template = self.tree.is_in_chart(&path) && file.contains("{{");
        let mut fixed = None;
        match if is_template {
            &Contents::Template
        } else {
            file.contents()
        } {
            Contents::Template => self.report.summary.skipped_templates += 1,
            Contents::Broken {
                line,
                column,
                problem,
            } => {
                self.report
                    .error(&self.name, Some((*line, *column)), problem);
            }
            Contents::Parsed(parsed) => {
                self.report.summary.objects += parsed.manifests.len();
                self.report.summary.skipped_documents += parsed.others;
                fixed = self.check(&path, parsed);
            }
        }
        if self.options.fix && self.name == STDIN {
            let bytes = &fixed.as_ref().unwrap_or(&file).bytes;
            std::io::stdout()
                .write_all(bytes)
                .context("cannot write to standard output")?;
        }
        Ok(fixed.map(|file| (path, file)))
    }

    fn check(&mut self, path: &Path, file: &ManifestFile) -> Option<Arc<File>> {
        let comments = Comments::of(file);
        for (position, mistake) in &comments.mistakes {
            self.report.error(&self.name, Some(*position), mistake);
        }
        let (open, mut accepted) = self.find(file, &comments);
        let ((mut findings, fields), mut fixed): ((Vec<_>, Vec<_>), _) =
            (open.into_iter().unzip(), None);
        if !fields.is_empty() && file.is_sealed() {
            findings
                .iter_mut()
                .for_each(|finding| finding.remedy = SEALED.into());
        } else if !fields.is_empty() && self.options.fix {
            match self.remove(path, file, &fields) {
                Ok(None) => findings
                    .iter_mut()
                    .for_each(|finding| finding.remedy = SHARED.into()),
                Ok(Some(file)) => {
                    findings
                        .iter_mut()
                        .for_each(|finding| finding.state = State::Fixed);
                    // What stays in a fixed file has moved.
                    accepted = file
                        .parsed()
                        .map_or(accepted, |file| self.find(file, &Comments::of(file)).1);
                    fixed = Some(file);
                }
                Err(error) => {
                    self.report
                        .error(&self.name, None, &format!("cannot fix it: {error:#}"))
                }
            }
        }
        self.report.found.accepted.extend(accepted);
        self.report.found.findings.extend(findings);
        fixed
    }

    fn find<'f>(
        &self,
        file: &'f ManifestFile,
        comments: &Comments,
    ) -> (Vec<(Diagnostic, ExportedField<'f>)>, Vec<Accepted>) {
        let (mut open, mut accepted) = (Vec::new(), Vec::new());
        for manifest in &file.manifests {
            let is_wanted = |ExportedField { finding, .. }: &ExportedField| {
                let is_new = |known: &Known| {
                    !known.contains(&(
                        finding.rule,
                        manifest.identity.clone(),
                        finding.path.clone(),
                    ))
                };
                self.options.applies(finding.rule) && self.known.is_some_and(is_new)
            };
            for field in exported_fields(manifest).into_iter().filter(is_wanted) {
                let place = place_in(self.name.clone(), file, field.offset());
                let reason = comments.reason_to_ignore(field.finding.rule.id, place.line);
                let mut finding =
                    Diagnostic::of(&field.finding, Site::File(place), manifest.identity.clone());
                finding.remedy += if field.loses_data {
                    ". Left in, it can get this volume deleted"
                } else {
                    ""
                };
                match reason {
                    Some(reason) => accepted.push(Accepted {
                        finding,
                        reason: reason.to_owned(),
                    }),
                    None => open.push((finding, field)),
                }
            }
        }
        (open, accepted)
    }

    fn remove(
        &self,
        path: &Path,
        file: &ManifestFile,
        fields: &[ExportedField<'_>],
    ) -> Result<Option<Arc<File>>> {
        let Some(text) = manifest::without(file, fields) else {
            return Ok(None);
        };
        if let Some(on_disk) = self.tree.on_disk(path).filter(|_| self.name != STDIN) {
            manifest::replace_file(on_disk, &file.source, &text)?;
        }
        Ok(Some(File::new(file.source.encode(&text))))
    }
}
