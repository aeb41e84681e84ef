//! `gitops-guard check`

mod compare;
mod git;
mod inputs;
mod report;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use inputs::{Input, Loaded};
use report::{Finding, Format, Report};

use crate::cli::options::{ClusterOptions, PolicyOptions};
use crate::manifest::{self, Contents, Leftover, ManifestFile, Source};
use crate::output::{self, Status};
use crate::rules::Release;

#[derive(clap::Args)]
pub struct Arguments {
    /// Files and folders, or - for standard input, which is the default when it is a pipe
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Remove what the server should set. Standard input is written, fixed, to standard output
    #[arg(long)]
    fix: bool,
    /// Predict the failures of applying PATH over these earlier manifests
    #[arg(long, value_name = "EARLIER", group = "baseline")]
    against: Vec<PathBuf>,
    /// Predict the failures of applying PATH over what it held at this Git revision
    #[arg(long, value_name = "REF", group = "baseline")]
    git_base: Option<String>,
    /// Predict the failures of applying PATH to the cluster; this only reads
    #[arg(long, group = "baseline")]
    cluster: bool,
    /// The Kubernetes version to predict for; the default is the cluster's, or the newest known
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<Release>,
    #[arg(short, long, default_value = "human")]
    output: Format,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    connection: ClusterOptions,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let policy = arguments.policy.load()?.for_prediction();
    let mut report = Report::default();
    let inputs = inputs::find(&inputs::or_stdin(&arguments.paths)?, &mut report);
    let is_filter = arguments.fix && inputs.iter().any(Input::is_stdin);
    ensure!(
        !is_filter || inputs.len() == 1,
        "--fix takes standard input alone, since it writes the result to standard output"
    );
    let predicts = arguments.cluster || arguments.git_base.is_some() || !arguments.against.is_empty();

    let mut files = Vec::new();
    for input in output::progress("checking", inputs.len()).wrap_iter(inputs.into_iter()) {
        let source = input.read(&mut report);
        let unfixed = source.as_ref().filter(|_| is_filter).map(|source| source.encode(&source.text));
        let file = source.and_then(|source| parse(&input, source, &mut report));
        let fixed = file.as_ref().and_then(|file| check_file(&input, file, arguments.fix, &mut report));
        if let Some(bytes) = fixed.or(unfixed) {
            std::io::stdout().write_all(&bytes).context("cannot write to standard output")?;
        }
        files.extend(file.filter(|_| predicts).map(|file| Loaded { input, file }));
    }
    if predicts {
        compare::run(arguments, &policy, &files, &mut report).await?;
    }
    let text = report.render(arguments.output)?;
    if is_filter {
        anstream::eprint!("{text}");
    } else {
        output::print(&text)?;
    }
    Ok(report.status())
}

fn parse(input: &Input, source: Source, report: &mut Report) -> Option<ManifestFile> {
    report.summary.files += 1;
    match if source.text.contains("{{") && input.is_in_chart() { Contents::Template } else { Contents::of(source) } {
        Contents::Parsed(file) => {
            report.summary.objects += file.manifests.len();
            report.summary.skipped_documents += file.others;
            return Some(file);
        }
        Contents::Template => report.summary.skipped_templates += 1,
        Contents::Broken { line, column, problem } => report.error(&input.name(), Some((line, column)), &problem),
    }
    None
}

/// Gives the fixed bytes of standard input, which has no file to write them to.
fn check_file(input: &Input, file: &ManifestFile, fix: bool, report: &mut Report) -> Option<Vec<u8>> {
    let (mut leftovers, mut findings) = (Vec::new(), Vec::new());
    for manifest in &file.manifests {
        for leftover @ Leftover { what, .. } in manifest::leftovers(manifest) {
            let message = format!("{} {}", leftover.path, what.problem());
            findings.push(Finding::new(
                input,
                file,
                manifest,
                &leftover.path,
                what.into(),
                message,
                "Remove it; --fix does so".into(),
            ));
            leftovers.push(leftover);
        }
    }
    let mut for_stdout = None;
    if fix && !leftovers.is_empty() {
        match manifest::without(file, &leftovers) {
            None => {
                let remedy = "Remove it by hand; --fix left the file alone, since more than this would have changed";
                findings.iter_mut().for_each(|finding| finding.fix = remedy.into());
            }
            Some(text) => {
                for_stdout = input.is_stdin().then(|| file.source.encode(&text));
                match if input.is_stdin() { Ok(()) } else { manifest::replace_file(&input.path, &file.source, &text) } {
                    Ok(()) => findings.iter_mut().for_each(|finding| finding.fixed = true),
                    Err(error) => report.error(&input.name(), None, &format!("cannot fix it: {error:#}")),
                }
            }
        }
    }
    report.findings.extend(findings);
    for_stdout
}
