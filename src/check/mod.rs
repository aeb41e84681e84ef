//! Finds what would break a sync in manifests, before the merge.

mod compare;
mod file;
mod git;
mod inputs;
mod options;
mod report;

use std::io::Write;

use anyhow::{Context, Result, ensure};
use file::File;
use inputs::{Input, Loaded};
pub use options::{Base, Options};
use report::{Report, Totals};

use crate::manifest::{self, Contents, Leftover, Source};
use crate::output::{self, Diagnostic, Site, State, Status};

pub async fn run(options: Options) -> Result<Status> {
    let mut report = Report::default();
    let inputs = inputs::find(&inputs::or_stdin(&options.paths)?, &mut report);
    let is_filter = options.fix && inputs.iter().any(Input::is_stdin);
    ensure!(
        !is_filter || inputs.len() == 1,
        "--fix takes standard input alone, since it writes the result to standard output"
    );
    let predicts = options.base.is_some();

    let mut files = Vec::new();
    for input in output::progress("checking", inputs.len()).wrap_iter(inputs.into_iter()) {
        let source = input.read(&mut report);
        let unfixed = source.as_ref().filter(|_| is_filter).map(|source| source.encode(&source.text));
        let file = source.and_then(|source| parse(&input, source, &mut report));
        let fixed = file.as_ref().and_then(|file| check_file(&input, file, options.fix, &mut report));
        if let Some(bytes) = fixed.or(unfixed) {
            std::io::stdout().write_all(&bytes).context("cannot write to standard output")?;
        }
        files.extend(file.filter(|_| predicts).map(|file| Loaded { input, file }));
    }
    if let Some(base) = &options.base {
        compare::run(&options, base, &files, &mut report).await?;
    }
    let text = options.format.render(&report.found, &Totals(&report))?;
    if is_filter {
        anstream::eprint!("{text}");
    } else {
        output::print(&text)?;
    }
    Ok(report.found.status())
}

fn parse(input: &Input, source: Source, report: &mut Report) -> Option<File> {
    report.summary.files += 1;
    match if source.text.contains("{{") && input.is_in_chart() { Contents::Template } else { Contents::of(source) } {
        Contents::Parsed(file) => {
            report.summary.objects += file.manifests.len();
            report.summary.skipped_documents += file.others;
            return Some(File { name: input.name(), path: input.path.clone(), contents: file });
        }
        Contents::Template => report.summary.skipped_templates += 1,
        Contents::Broken { line, column, problem } => report.error(&input.name(), Some((line, column)), &problem),
    }
    None
}

/// Gives the fixed bytes of standard input, which has no file to write them to.
fn check_file(input: &Input, file: &File, fix: bool, report: &mut Report) -> Option<Vec<u8>> {
    let (mut leftovers, mut findings) = (Vec::new(), Vec::new());
    for manifest in &file.contents.manifests {
        for leftover @ Leftover { what, .. } in manifest::leftovers(manifest) {
            let site = Site::File(file.place(manifest.offset_of(&leftover.path)));
            let (object, field) = (manifest.identity.to_string(), leftover.path.to_string());
            findings.push(Diagnostic::new(
                site,
                what.into(),
                object,
                field,
                what.problem().into(),
                "Remove it; --fix does so".into(),
            ));
            leftovers.push(leftover);
        }
    }
    let mut for_stdout = None;
    if fix && !leftovers.is_empty() {
        match manifest::without(&file.contents, &leftovers) {
            None => {
                let remedy = "Remove it by hand; --fix left the file alone, since more than this would have changed";
                findings.iter_mut().for_each(|finding| finding.remedy = remedy.into());
            }
            Some(text) => {
                for_stdout = input.is_stdin().then(|| file.contents.source.encode(&text));
                match if input.is_stdin() {
                    Ok(())
                } else {
                    manifest::replace_file(&file.path, &file.contents.source, &text)
                } {
                    Ok(()) => findings.iter_mut().for_each(|finding| finding.state = State::Fixed),
                    Err(error) => report.error(&input.name(), None, &format!("cannot fix it: {error:#}")),
                }
            }
        }
    }
    report.found.findings.extend(findings);
    for_stdout
}
