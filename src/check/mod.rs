//! `gitops-guard check`, which finds what would break a sync or lose data before a change is merged.
//!
//! A run has these stages, named here by their modules. All but the first need a base to compare with.
//!
//! 1. `lint` looks at each file by itself.
//! 2. The crate's `render` turns both trees into objects, and `coverage` says what could not be rendered or compared.
//!    It also finds the removals among that.
//! 3. `pairing` works out what becomes of each object.
//! 4. `judge` asks the webhook's engine about each pair, with the facts from `surroundings`. `live` does the same
//!    against a cluster. `blame` traces each finding back to the line that changed.
//! 5. `rehearsal` also sends the changed objects to a real API server as dry runs.
//! 6. `answers` applies the comments that suppress findings, and `outputs` writes the report.

mod answers;
mod blame;
mod closing;
mod comments;
mod comparison;
mod coverage;
mod diff;
mod judge;
mod lint;
mod list_roots;
mod live;
mod live_objects;
mod options;
mod outputs;
mod pair;
mod pairing;
mod rehearsal;
mod report;
mod summary;
mod surroundings;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use comparison::Comparison;
pub use options::{Base, Options};
pub use outputs::Outputs;
use report::CheckReport;

use crate::cluster::ThrowawayCluster;
use crate::model::Release;
use crate::output::{self, Status};
use crate::render;
use crate::repo::{Change, Earlier, Extent};

pub async fn run(mut options: Options) -> Result<Status> {
    let paths = paths_to_check(&options)?;
    let fixes_standard_input = options.fix && paths.iter().any(|path| path == Path::new("-"));
    ensure!(
        !fixes_standard_input || paths.len() == 1,
        "--fix takes standard input alone, since it writes the result to standard output"
    );

    // An API server takes seconds to start, so it starts in the background while the files are read and rendered.
    let throwaway = match &options.base {
        Some(Base::Files(_) | Base::Revision(_))
            if options.rehearse && options.cluster().is_none() =>
        {
            Some(ThrowawayCluster::start()?)
        }
        _ => None,
    };
    let mut change = read_change(&paths, &options)?;
    if options.rendering.list_roots {
        list_roots::print(&change, &options)?;
        return Ok(Status::Clean);
    }

    let mut report = lint::run(&mut change, &options)?;
    if options.base.is_some() {
        // With no change to check, the run says instead how much of the repository a later run could check.
        options.rendering.renders_unchanged =
            change.has_before && change.changed_files().is_empty();
        compare(&change, throwaway, &options, &mut report).await?;
    }

    let status = report.found.status();
    let text = options.outputs.write(report, &change.after.top)?;
    if fixes_standard_input {
        // Standard output has the fixed manifests.
        anstream::eprint!("{text}");
    } else {
        output::print(&text)?;
    }
    Ok(status)
}

fn paths_to_check(options: &Options) -> Result<Vec<PathBuf>> {
    if !options.paths.is_empty() {
        return Ok(options.paths.clone());
    }
    if options.rendering.list_roots {
        return Ok(vec![".".into()]);
    }
    ensure!(
        !std::io::stdin().is_terminal(),
        "name the files or folders to check, or pipe manifests in"
    );
    Ok(vec!["-".into()])
}

fn read_change(paths: &[PathBuf], options: &Options) -> Result<Change> {
    let earlier = match &options.base {
        Some(Base::Files(paths)) => Earlier::Files(paths),
        Some(Base::Revision(name)) => Earlier::Revision(name),
        Some(Base::Cluster) | None => Earlier::Nothing,
    };
    // A kustomization or a chart can read files from anywhere in the repository.
    let extent = if options.rendering.render {
        Extent::WholeRepository
    } else {
        Extent::NamedPaths
    };
    let mut change = Change::read(paths, earlier, &options.exclude, extent)?;
    for file in &options.rendering.root {
        change.add_to_both(file)?;
    }
    Ok(change)
}

/// Compares the files with the base, and adds what it finds to `report`.
async fn compare(
    change: &Change,
    throwaway: Option<ThrowawayCluster>,
    options: &Options,
    report: &mut CheckReport,
) -> Result<()> {
    let release = kubernetes_release(options).await?;
    let rendering = render::render(change, &options.rendering, release)?;
    let comparison = Comparison::new(change, &rendering, options, release);
    report.has_base = true;
    lint::drop_unsynced(&comparison, report);
    let unseen_removals = coverage::report(&comparison, report)?;

    // The comparison's findings go into a separate report until suppression comments have been applied to them. The
    // `lint` module has already applied the comments to the findings in `report`.
    let pairs = pairing::pairs(change, &rendering, options);
    let mut compared = match options.cluster() {
        Some(cluster) => live::compare(&comparison, cluster, &pairs).await,
        None => judge::judge_pairs(&comparison, &pairs),
    };
    if let Some(server) = throwaway {
        rehearsal::on_throwaway(&comparison, server, &pairs, &mut compared).await?;
    }
    compared
        .found
        .findings
        .retain(|finding| options.is_rule_enabled(finding.rule));
    answers::add_findings(&comparison, unseen_removals, &mut compared);
    answers::apply(change, &mut compared);
    report.merge(compared);

    if options.diff {
        report.found.diffs = diff::by_application(&pairs);
    }
    Ok(())
}

async fn kubernetes_release(options: &Options) -> Result<Release> {
    if let Some(release) = options.release {
        return Ok(release);
    }
    match options.cluster() {
        Some(cluster) => cluster.release().await,
        None => Ok(Release::NEWEST_KNOWN),
    }
}
