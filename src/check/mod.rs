//! Finds what would break a sync or lose data, before the merge.
//!
//! `lint` looks at each file by itself. With a base, `render` makes objects of both trees, `pairing` says what becomes
//! of each, and `judge` asks the webhook's engine about it. `blame` leads a finding back to the line that changed,
//! `coverage` says what was not seen, and `answers` sets aside what a comment answers. `rehearsal` asks a real API
//! server as well, and `diff` shows the pairs.

mod answers;
mod blame;
mod comments;
mod counterparts;
mod coverage;
mod data;
mod diff;
mod files;
mod judge;
mod lint;
mod live;
mod options;
mod outputs;
mod pair;
mod pairing;
mod rehearsal;
mod report;
mod roots;
mod surroundings;

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Result, ensure};
use judge::Judge;
pub use options::{Base, Options};
pub use outputs::Outputs;
use report::Report;

use crate::cluster::Throwaway;
use crate::model::Release;
use crate::output::{self, Status};
use crate::render;
use crate::repo::{Change, Earlier};

pub async fn run(options: Options) -> Result<Status> {
    ensure!(
        !options.paths.is_empty()
            || options.rendering.list_roots
            || !std::io::stdin().is_terminal(),
        "name the files or folders to check, or pipe manifests in"
    );
    let default = [if options.rendering.list_roots {
        "."
    } else {
        "-"
    }
    .into()];
    let paths = if options.paths.is_empty() {
        &default
    } else {
        &options.paths[..]
    };
    let is_filter = options.fix && paths.iter().any(|path| path == Path::new("-"));
    ensure!(
        !is_filter || paths.len() == 1,
        "--fix takes standard input alone, since it writes the result to standard output"
    );
    let earlier = match &options.base {
        Some(Base::Files(paths)) => Earlier::Files(paths),
        Some(Base::Revision(name)) => Earlier::Revision(name),
        Some(Base::Cluster(_)) | None => Earlier::Nothing,
    };
    let is_local = !matches!(earlier, Earlier::Nothing);
    let throwaway = (options.rehearse && is_local)
        .then(Throwaway::start)
        .transpose()?;
    let mut change = Change::open(paths, earlier, &options.exclude, options.rendering.render)?;
    options
        .rendering
        .root
        .iter()
        .try_for_each(|file| change.add_to_both(file))?;
    if options.rendering.list_roots {
        let rendering = render::render(
            &change,
            &options.rendering,
            options.release.unwrap_or(Release::NEWEST_KNOWN),
        )?;
        return roots::list(&change, &rendering, options.outputs.format);
    }
    let mut report = lint::run(&mut change, &options)?;
    if options.base.is_some() {
        compare(&change, throwaway, &options, &mut report).await?;
    }

    let text = options.outputs.write(&mut report, &change.after.top)?;
    if is_filter {
        anstream::eprint!("{text}");
    } else {
        output::print(&text)?;
    }
    Ok(report.found.status())
}

async fn compare(
    change: &Change,
    throwaway: Option<Throwaway>,
    options: &Options,
    report: &mut Report,
) -> Result<()> {
    let cluster = if let Some(Base::Cluster(cluster)) = &options.base {
        Some(cluster)
    } else {
        None
    };
    let release = match (options.release, cluster) {
        (None, Some(cluster)) => cluster.release().await?,
        (release, _) => release.unwrap_or(Release::NEWEST_KNOWN),
    };
    let rendering = render::render(change, &options.rendering, release)?;
    coverage::account(change, &rendering, &options.rendering, report)?;
    if change.has_before {
        files::account(change, &rendering, &options.rendering, report);
    }
    let namespace = options.namespace.as_deref().unwrap_or_default();
    let pairs = pairing::pairs(change, &rendering, namespace, options.rendering.render);
    let judge = Judge::new(change, &rendering, options, release);
    let mut compared = Report::default();
    match cluster {
        Some(cluster) => live::compare(cluster, &pairs, &judge, options, &mut compared).await,
        None => judge.all(&pairs, &mut compared),
    }
    if let Some(server) = throwaway {
        rehearsal::on_throwaway(server, (&pairs, &rendering), &judge, options, &mut compared)
            .await?;
    }
    compared
        .found
        .findings
        .retain(|finding| options.applies(finding.rule));
    if options.diff {
        report.found.diffs = diff::of(&pairs);
    }
    answers::apply(change, &mut compared);
    report.absorb(compared);
    Ok(())
}
