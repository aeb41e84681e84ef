//! Opens the trees that the command line names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::settings::Settings;
use super::tree::{Tree, folder_of};
use crate::check::git::{self, Revision};
use crate::check::inputs::{Exclusions, Input, resolved};

#[derive(Clone, Copy)]
pub enum Earlier<'a> {
    Commit(&'a Revision),
    Folders(&'a [PathBuf]),
    /// There is no earlier tree, so everything counts as changed.
    Cluster,
}

pub struct Sides {
    pub before: Tree,
    pub after: Tree,
    pub has_before: bool,
    /// The paths that were named, from the top.
    pub scope: Vec<PathBuf>,
    exclusions: Exclusions,
    pub sources: Vec<(String, Mapped)>,
}

/// Where `--git-source` puts a source.
pub enum Mapped {
    /// A folder of the repository, which each side has its own version of.
    Inside(PathBuf),
    Outside(Tree),
}

impl Sides {
    pub fn open(paths: &[PathBuf], exclusions: &Exclusions, earlier: Earlier, settings: &Settings) -> Result<Self> {
        ensure!(
            !paths.is_empty() && paths.iter().all(|path| path != Path::new("-")),
            "--render needs the repository's folders, and cannot read standard input"
        );
        let paths: Vec<_> = paths.iter().map(|path| resolved(path)).collect();
        let folder = if paths[0].is_dir() { &paths[0] } else { folder_of(&paths[0]) };
        let (before, after) = match (earlier, git::top(folder).ok()) {
            (Earlier::Commit(revision), _) => (Tree::of_commit(revision)?, Tree::of_work_tree(&revision.top)?),
            (Earlier::Cluster, Some(top)) => (Tree::default(), Tree::of_work_tree(&top)?),
            (Earlier::Cluster, None) => (Tree::default(), Tree::of_folder(folder, true)?),
            (Earlier::Folders(folders), top) => {
                let folders = folders.iter().map(|folder| real(folder)).collect::<Result<Vec<_>>>()?;
                let [before, after] = tops(&folders, &paths, top)?;
                (Tree::of_folder(&before, true)?, Tree::of_folder(&after, true)?)
            }
        };
        let within = |path: &PathBuf| {
            let inside = path.strip_prefix(&after.top).map(Path::to_owned);
            inside.with_context(|| format!("--render takes one repository, and {} is outside it", path.display()))
        };
        let scope = paths.iter().map(within).collect::<Result<_>>()?;
        let map = |(source, folder): &(String, PathBuf)| {
            let folder = real(folder).context("--git-source names no folder")?;
            let mapped = match folder.strip_prefix(&after.top) {
                Ok(inside) if after.is_folder(inside) => Mapped::Inside(inside.to_owned()),
                _ => Mapped::Outside(Tree::of_folder(&folder, true)?),
            };
            Ok((source.clone(), mapped))
        };
        let sources = settings.git_source.iter().map(map).collect::<Result<_>>()?;
        Ok(Self {
            before,
            after,
            has_before: !matches!(earlier, Earlier::Cluster),
            scope,
            exclusions: exclusions.clone(),
            sources,
        })
    }

    pub fn excludes(&self, path: &Path) -> bool {
        let relative = self.scope.iter().find_map(|named| path.strip_prefix(named).ok()).unwrap_or(path);
        let real = self.after.top.join(path);
        self.exclusions.cover(&Input { path: path.to_owned(), real, argument: 0, relative: relative.to_owned() })
    }

    pub fn differs(&self, path: &Path) -> bool {
        self.before.read(path).ok() != self.after.read(path).ok()
    }
}

/// `apps --against ../old/apps` names the same part of two repositories. Any other pair of folders are the tops.
fn tops(earlier: &[PathBuf], paths: &[PathBuf], top: Option<PathBuf>) -> Result<[PathBuf; 2]> {
    let of_repositories = top.and_then(|top| {
        let part = paths[0].strip_prefix(&top).ok()?;
        let earlier = earlier.first().filter(|earlier| earlier.ends_with(part))?;
        Some([earlier.ancestors().nth(part.components().count())?.to_owned(), top])
    });
    match (of_repositories, earlier, paths) {
        (Some(tops), ..) if earlier.iter().all(|folder| folder.starts_with(&tops[0])) => Ok(tops),
        (_, [before], [after]) if before.is_dir() && after.is_dir() => Ok([before.clone(), after.clone()]),
        _ => bail!("with --render, PATH and --against each name the top folder of one copy of the repository"),
    }
}

fn real(path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("cannot read {}", path.display()))
}
