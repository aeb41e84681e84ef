//! Finds what would break a sync or lose data, before the merge.
//!
//! `lint` looks at each file by itself. With a base, `render` makes objects of both trees, `pairing` says what becomes
//! of each, and `judge` asks the webhook's engine about it. `blame` leads a finding back to the line that changed,
//! `coverage` says what was not seen, and `answers` sets aside what a comment answers.

mod answers;
mod blame;
mod comments;
mod coverage;
mod data;
mod files;
mod judge;
mod lint;
mod live;
mod options;
mod pair;
mod pairing;
mod report;
mod roots;
mod surroundings;

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Result, ensure};
use judge::Judge;
pub use options::{Base, Options};
use report::Report;

use crate::model::Release;
use crate::output::{self, Status};
use crate::render;
use crate::repo::paths::{resolved, shown};
use crate::repo::{Change, Earlier, STDIN, git};

pub async fn run(options: Options) -> Result<Status> {
    ensure!(
        !options.paths.is_empty() || options.rendering.list_roots || !std::io::stdin().is_terminal(),
        "name the files or folders to check, or pipe manifests in"
    );
    let default = [if options.rendering.list_roots { "." } else { "-" }.into()];
    let paths = if options.paths.is_empty() { &default } else { &options.paths[..] };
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
    let mut change = Change::open(paths, earlier, &options.exclude, options.rendering.render)?;
    options.rendering.root.iter().try_for_each(|file| change.add_to_both(file))?;
    if options.rendering.list_roots {
        let rendering = render::render(&change, &options.rendering, options.release.unwrap_or(Release::NEWEST_KNOWN))?;
        return roots::list(&change, &rendering, options.format);
    }
    let mut report = lint::run(&mut change, &options)?;
    if options.base.is_some() {
        compare(&change, &options, &mut report).await?;
    }

    if options.format.is_for_forge() {
        name_from_top(&mut report.found, &change.after.top);
    }
    let text = options.format.render(&report.found, &report)?;
    if is_filter {
        anstream::eprint!("{text}");
    } else {
        output::print(&text)?;
    }
    Ok(report.found.status())
}

async fn compare(change: &Change, options: &Options, report: &mut Report) -> Result<()> {
    let cluster = if let Some(Base::Cluster(cluster)) = &options.base { Some(cluster) } else { None };
    let release = match (options.release, cluster) {
        (None, Some(cluster)) => cluster.release().await?,
        (release, _) => release.unwrap_or(Release::NEWEST_KNOWN),
    };
    let rendering = render::render(change, &options.rendering, release)?;
    coverage::account(change, &rendering, &options.rendering, report)?;
    if change.has_before {
        files::account(change, &rendering, &options.rendering, report);
    }
    let pairs = pairing::pairs(change, &rendering, options);
    let judge = Judge::new(change, &rendering, options, release);
    let mut compared = Report::default();
    match cluster {
        Some(cluster) => live::compare(cluster, &pairs, &judge, options, &mut compared).await,
        None => judge.all(&pairs, &mut compared),
    }
    answers::apply(change, &mut compared);
    report.absorb(compared);
    Ok(())
}

fn name_from_top(report: &mut output::Report, folder: &Path) {
    let Ok(top) = git::top(folder) else { return };
    for name in report.files_mut().filter(|name| *name != STDIN) {
        if let Ok(inside) = resolved(Path::new(name)).strip_prefix(&top) {
            *name = shown(inside);
        }
    }
}
