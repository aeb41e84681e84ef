//! Compares the desired state with its base: earlier files, a commit or a cluster.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::copies::{self, Files};
use super::deletion::Deletions;
use super::file::File;
use super::git::{self, Blob, Revision};
use super::inputs::{Exclusions, Input};
use super::judge::Judge;
use super::live::Live;
use super::options::{Base, Options};
use super::plain::Plain;
use super::report::Report;
use super::succession::Places;
use super::{answers, render, rendered};
use crate::cluster::Cluster;

/// A base that has been found.
pub enum Earlier<'a> {
    Files(&'a [PathBuf]),
    Commit(Revision, Vec<Blob>),
    Cluster(&'a Cluster),
}

impl<'a> Earlier<'a> {
    pub fn open(base: &'a Base, arguments: &[Input]) -> Result<Self> {
        let name = match base {
            Base::Files(paths) => return Ok(Self::Files(paths)),
            Base::Cluster(cluster) => return Ok(Self::Cluster(cluster)),
            Base::Revision(name) => name,
        };
        ensure!(!arguments.iter().any(Input::is_stdin), "--git-base needs files or folders, and not standard input");
        let find = || Revision::branch_point(&git::top(arguments[0].folder())?, name);
        let revision = find().with_context(|| format!("cannot find --git-base {name}"))?;
        if let Some(outside) = arguments.iter().find(|it| !it.real.starts_with(&revision.top) && it.real.is_dir()) {
            anyhow::bail!("--git-base takes one repository, and {} is outside it", outside.name());
        }
        let blobs = revision.blobs()?;
        Ok(Self::Commit(revision, blobs))
    }

    /// Whether the path is only in the base.
    pub fn had_removed(&self, argument: &Input) -> bool {
        let Self::Commit(revision, blobs) = self else { return false };
        let was_there = |path| blobs.iter().any(|blob| blob.path.starts_with(path));
        !argument.real.exists() && argument.real.strip_prefix(&revision.top).is_ok_and(was_there)
    }
}

pub async fn run(
    options: &Options,
    arguments: &[Input],
    exclusions: &Exclusions,
    base: Earlier<'_>,
    files: Vec<File>,
    report: &mut Report,
) -> Result<()> {
    let exported = std::mem::take(&mut report.found.findings);
    let has_unread_files = !report.found.errors.is_empty();
    let (mut release, mut places) = (options.release, Places::Same);
    let ([earlier, later], origin) = match &base {
        Earlier::Files(paths) => {
            let named: Vec<_> = paths.iter().enumerate().map(|(number, path)| Input::named(path, number)).collect();
            places = if named.len() == arguments.len() { Places::InStep } else { Places::Unrelated };
            (
                [Files::read(&named, exclusions, report), Files::of_files(arguments, files)],
                render::Earlier::Folders(paths),
            )
        }
        Earlier::Commit(revision, blobs) => {
            if !revision.is_merge_base {
                let message =
                    "HEAD shares no commit with --git-base, so this compares with its tip; fetch more history";
                report.warn(&arguments[0].name(), None, message);
            }
            (copies::around(revision, blobs, arguments, exclusions, files, report)?, render::Earlier::Commit(revision))
        }
        Earlier::Cluster(cluster) => {
            release = release.or(Some(cluster.release().await?));
            ([Files::default(), Files::of_files(arguments, files)], render::Earlier::Cluster)
        }
    };
    let (mut judge, mut deletions) = (Judge::new(&options.policy, release), Deletions::new(&options.policy));
    let render =
        |settings| render::run(&options.paths, exclusions, origin, release, settings, &|it| deletions.may_lose(it));
    let rendering = options.render.as_ref().map(render).transpose()?;
    let rendering = rendering.as_ref();

    for manifest in earlier.all().flat_map(|file| &file.contents.manifests) {
        deletions.note(&manifest.identity, || manifest.to_value());
    }
    for manifest in earlier.all().chain(later.all()).flat_map(|file| &file.contents.manifests) {
        judge.note(&manifest.identity, || manifest.to_value());
    }
    if let Some(rendering) = rendering {
        rendering.before.iter().for_each(|it| deletions.note(&it.identity, || it.value.clone()));
        rendering.before.iter().chain(&rendering.after).for_each(|it| judge.note(&it.identity, || it.value.clone()));
        rendered::account(rendering, report);
    }

    if let Earlier::Cluster(cluster) = base {
        let mut live = Live::new(cluster, options.namespace.as_deref(), judge);
        live.compare_files(&later, rendering, report).await;
        if let Some(rendering) = rendering {
            live.compare_rendered(rendering, report).await;
        }
    } else {
        let plain = Plain {
            earlier: &earlier,
            later: &later,
            places,
            has_unread_files,
            rendering,
            judge: &judge,
            deletions: &deletions,
        };
        plain.compare(options.namespace.as_deref().unwrap_or_default(), report);
        rendering.inspect(|rendering| rendered::compare(rendering, &later, &judge, &deletions, report));
    }
    let predicted = std::mem::replace(&mut report.found.findings, exported);
    answers::apply(predicted, &earlier, &later, report);
    Ok(())
}
