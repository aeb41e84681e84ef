//! Checks one file by itself for exported fields, and removes them on request.

use std::io::Write;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::file::{File, read_source};
use super::inputs::Input;
use super::options::Options;
use super::report::Report;
use crate::manifest::{self, ExportedField, Source, exported_fields};
use crate::output::{Accepted, Diagnostic, Site, State, progress};

const SEALED: &str = "Remove it with `sops edit`; any other edit breaks the MAC of a SOPS file";
const SHARED: &str = "Remove it by hand; --fix left the file alone, since more than this would have changed";

/// Gives the files as they are afterwards, if there is a base to compare them with.
pub fn run(inputs: &[Input], options: &Options, report: &mut Report) -> Result<Vec<File>> {
    let bar = progress("checking", inputs.len());
    let lint = |(mut files, mut report): (Vec<File>, Report), input| {
        files.extend(one(input, options.fix, &mut report)?.filter(|_| options.base.is_some()));
        bar.inc(1);
        Ok((files, report))
    };
    let parts: Vec<_> = inputs.par_iter().try_fold(Default::default, lint).collect::<Result<_>>()?;
    let (files, reports): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    reports.into_iter().for_each(|part| report.absorb(part));
    Ok(files.into_iter().flatten().collect())
}

/// With `fix`, standard input goes to standard output, fixed or not.
fn one(input: &Input, fix: bool, report: &mut Report) -> Result<Option<File>> {
    let Some(source) = read_source(input, report) else { return Ok(None) };
    let unfixed = (fix && input.is_stdin()).then(|| source.clone());
    let mut file = File::parse(input, source, report);
    if let Some(fixed) = file.as_ref().and_then(|file| check(file, fix, report)) {
        file = File::parse(input, fixed, &mut Report::default());
    }
    if let Some(unfixed) = &unfixed {
        let source = file.as_ref().map_or(unfixed, |file| &file.contents.source);
        std::io::stdout().write_all(&source.encode(&source.text)).context("cannot write to standard output")?;
    }
    Ok(file)
}

/// Gives the new text, if the file was fixed.
fn check(file: &File, fix: bool, report: &mut Report) -> Option<Source> {
    for (offset, mistake) in &file.comments.mistakes {
        report.error(&file.input.name(), Some(file.contents.position(*offset)), mistake);
    }
    let (mut fields, mut findings, mut ignored) = (Vec::new(), Vec::new(), Vec::new());
    for manifest in &file.contents.manifests {
        for field in exported_fields(manifest) {
            let place = file.place(field.offset());
            let reason = file.comments.reason_to_ignore(field.finding.rule.id, place.line);
            let mut finding = Diagnostic::of(&field.finding, Site::File(place), manifest.identity.clone());
            finding.remedy += if field.loses_data { ". Left in, it can get this volume deleted" } else { "" };
            if let Some(reason) = reason {
                ignored.push(Accepted { finding, reason: reason.to_owned() });
            } else {
                findings.push(finding);
                fields.push(field);
            }
        }
    }
    let mut fixed = None;
    if !fields.is_empty() && file.contents.is_sealed() {
        findings.iter_mut().for_each(|finding| finding.remedy = SEALED.into());
    } else if !fields.is_empty() && fix {
        match remove(file, &fields) {
            Ok(None) => findings.iter_mut().for_each(|finding| finding.remedy = SHARED.into()),
            Ok(Some(source)) => {
                findings.iter_mut().for_each(|finding| finding.state = State::Fixed);
                fixed = Some(source);
            }
            Err(error) => report.error(&file.input.name(), None, &format!("cannot fix it: {error:#}")),
        }
    }
    // What stays in a fixed file has moved.
    if let Some(source) = fixed.clone().filter(|_| !ignored.is_empty()) {
        let mut again = Report::default();
        File::parse(&file.input, source, &mut again).map(|file| check(&file, false, &mut again));
        report.found.accepted.extend(again.found.accepted);
    } else {
        report.found.accepted.extend(ignored);
    }
    report.found.findings.extend(findings);
    fixed
}

fn remove(file: &File, fields: &[ExportedField<'_>]) -> Result<Option<Source>> {
    let Some(text) = manifest::without(&file.contents, fields) else { return Ok(None) };
    if !file.input.is_stdin() {
        manifest::replace_file(&file.input.path, &file.contents.source, &text)?;
    }
    Ok(Some(file.contents.source.with_text(text)))
}
