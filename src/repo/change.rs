//! Opens the two trees that the command line names.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::budget::Budget;
use super::git;
use super::paths::{KUSTOMIZATION_FILE_NAMES, folder_of, joined, resolved};
use super::tree::{Tree, Unreadable};
use crate::manifest::has_manifest_extension;

/// What standard input is called, in a tree and in a report.
pub const STDIN: &str = "<stdin>";

#[derive(Clone, Copy)]
pub enum Earlier<'a> {
    /// There is no earlier tree, so everything counts as changed.
    Nothing,
    Files(&'a [PathBuf]),
    Revision(&'a str),
}

pub struct Change {
    pub before: Arc<Tree>,
    pub after: Arc<Tree>,
    pub has_before: bool,
    /// False if the histories do not meet, so that the base is the very commit that was named.
    pub is_from_merge_base: bool,
    pub budget: Budget,
    exclusions: Gitignore,
    working_directory: PathBuf,
}

impl Change {
    /// With `is_whole`, or a revision, the trees hold the whole repository. Otherwise they hold only what is named.
    pub fn open(
        paths: &[PathBuf],
        earlier: Earlier,
        exclude: &[String],
        is_whole: bool,
    ) -> Result<Self> {
        let reals = paths
            .iter()
            .map(|path| confined(path))
            .collect::<Result<Vec<_>>>()?;
        let is_whole = is_whole || matches!(earlier, Earlier::Revision(_));
        let has_stdin = paths.iter().any(|path| is_stdin(path));
        ensure!(
            !is_whole || !has_stdin,
            "--git-base and --render need files or folders, and not standard input"
        );
        let folder = if reals[0].is_dir() {
            &reals[0]
        } else {
            folder_of(&reals[0])
        };
        let (earlier_top, top) = match (earlier, git::top_level(folder)) {
            (Earlier::Revision(name), top) => (
                None,
                top.with_context(|| format!("cannot find --git-base {name}"))?,
            ),
            (Earlier::Files(folders), top) if is_whole => {
                tops(folders, &reals, top.ok()).map(|[a, b]| (Some(a), b))?
            }
            (_, top) => (None, top.unwrap_or_else(|_| folder.to_owned())),
        };
        let mut after = Tree::at(&top);
        if is_whole {
            after.add_folder(Path::new(""), &top)?;
        }
        let (mut before, mut is_from_merge_base) =
            (Tree::at(earlier_top.as_ref().unwrap_or(&top)), true);
        if let Earlier::Revision(name) = earlier {
            let tip = git::resolve_commit(&top, name).with_context(|| {
                let advice = " in this shallow clone; fetch its history, with `fetch-depth: 0` in actions/checkout";
                format!("cannot find --git-base {name}{}", if git::is_shallow(&top) { advice } else { "" })
            })?;
            let merge_base = git::merge_base(&top, &tip);
            is_from_merge_base = merge_base.is_some();
            before = Tree::of_commit(&top, &merge_base.unwrap_or(tip), Some(&after))?;
        }
        for (number, (path, real)) in paths.iter().zip(&reals).enumerate() {
            let place = match real.strip_prefix(&top) {
                _ if is_stdin(path) => STDIN.into(),
                Ok(inside) => inside.to_owned(),
                Err(_) if is_whole && real.is_dir() => {
                    bail!(
                        "check takes one repository, and {} is outside it",
                        path.display()
                    )
                }
                Err(_) => {
                    Path::new(&format!("<{number}>")).join(real.strip_prefix("/").unwrap_or(real))
                }
            };
            // A change may have removed the whole of what is named.
            let is_known = [&after, &before]
                .iter()
                .any(|tree| tree.is_file(&place) || tree.is_folder(&place));
            mount(&mut after, place, path, is_whole && is_known)?;
        }
        let context = if is_whole {
            BTreeSet::new()
        } else {
            add_context(&mut after)
        };
        match (earlier, earlier_top) {
            (_, Some(top)) => before.add_folder(Path::new(""), &top)?,
            (Earlier::Files(paths), _) => {
                context
                    .into_iter()
                    .for_each(|path| before.copy(&after, &path, path.clone()));
                mount_earlier(&mut before, paths, &after)?;
            }
            _ => before.arguments.clone_from(&after.arguments),
        }
        let has_before = !matches!(earlier, Earlier::Nothing);
        Ok(Self {
            has_before,
            is_from_merge_base,
            exclusions: exclusions(exclude)?,
            ..Self::between(before, after)
        })
    }

    pub fn between(before: Tree, after: Tree) -> Self {
        Self {
            before: before.into(),
            after: after.into(),
            has_before: true,
            is_from_merge_base: true,
            budget: Budget::default(),
            exclusions: Gitignore::empty(),
            working_directory: resolved(Path::new(".")),
        }
    }

    /// Puts a file from elsewhere in both trees.
    pub fn add_to_both(&mut self, file: &Path) -> Result<()> {
        let real = confined(file)?;
        ensure!(real.is_file(), "{} is no file", file.display());
        if !real
            .strip_prefix(&self.after.top)
            .is_ok_and(|inside| self.after.is_file(inside))
        {
            let place = PathBuf::from(format!("<root {}>.yaml", self.after.arguments.len()));
            let has_before = self.has_before;
            for tree in [&mut self.after]
                .into_iter()
                .chain(has_before.then_some(&mut self.before))
            {
                mount(Arc::make_mut(tree), place.clone(), file, false)?;
            }
        }
        Ok(())
    }

    /// The paths that the command line names.
    pub fn arguments(&self) -> impl Iterator<Item = &Path> {
        self.after.arguments.iter().map(|(place, _)| &**place)
    }

    pub fn is_named(&self, path: &Path) -> bool {
        self.arguments().any(|named| path.starts_with(named))
    }

    /// A pattern counts from the working directory, and from the folder that was named.
    pub fn excludes(&self, path: &Path) -> bool {
        let matches = |path: &Path| {
            let steps = path.ancestors().filter(|step| !step.as_os_str().is_empty());
            let mut verdicts = steps.map(|step| self.exclusions.matched(step, step != path));
            verdicts
                .find(|verdict| !verdict.is_none())
                .is_some_and(|verdict| verdict.is_ignore())
        };
        !self.exclusions.is_empty()
            && path != Path::new(STDIN)
            && (matches(
                self.after
                    .top
                    .join(path)
                    .strip_prefix(&self.working_directory)
                    .unwrap_or(path),
            ) || self
                .arguments()
                .any(|named| path.strip_prefix(named).is_ok_and(matches)))
    }

    /// The manifests that are named and not excluded, each with where its links lead. One that is named by itself
    /// counts whatever its extension.
    pub fn manifests<'a>(&'a self, tree: &'a Tree) -> Vec<(&'a Path, Result<PathBuf, Unreadable>)> {
        let below = |named| tree.under(named).filter(|it| has_manifest_extension(it));
        let found = self
            .arguments()
            .flat_map(|it| tree.is_file(it).then_some(it).into_iter().chain(below(it)));
        let found = found
            .filter(|path| !self.excludes(path))
            .map(|path| (path, tree.resolve(Path::new(""), path)));
        let mut seen = HashSet::new();
        let mut is_new_file = |real: &PathBuf| !tree.is_folder(real) && seen.insert(real.clone());
        found
            .filter(|(_, real)| real.as_ref().map_or(true, &mut is_new_file))
            .collect()
    }

    pub fn differs(&self, path: &Path) -> bool {
        !self.before.agrees(&self.after, path)
    }

    /// What the change adds, edits or removes.
    pub fn changed_files(&self) -> BTreeSet<&Path> {
        let all = [&self.before, &self.after]
            .into_iter()
            .flat_map(|tree| tree.under(Path::new("")));
        all.filter(|path| self.differs(path)).collect()
    }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Where an argument leads. A pull request can put a link in its place, which must not lead out of the repository.
fn confined(path: &Path) -> Result<PathBuf> {
    let here = resolved(Path::new("."));
    let (written, real) = (joined(&here, path), resolved(path));
    let leaves = |top: PathBuf| written.starts_with(&top) && !real.starts_with(&top);
    ensure!(
        written == real || !git::top_level(&here).is_ok_and(leaves),
        Unreadable::Outside(path.to_owned())
    );
    Ok(real)
}

fn mount(tree: &mut Tree, place: PathBuf, argument: &Path, is_there: bool) -> Result<()> {
    match (is_there, !is_stdin(argument) && argument.is_dir()) {
        (true, _) => {}
        (_, true) => tree.add_folder(&place, argument)?,
        (_, false) => tree.add_named(place.clone(), argument),
    }
    tree.arguments.push((
        place,
        if is_stdin(argument) {
            STDIN.into()
        } else {
            argument.to_owned()
        },
    ));
    Ok(())
}

/// Each earlier path takes the place of the later one that goes with it, so that the two trees have like paths.
fn mount_earlier(before: &mut Tree, paths: &[PathBuf], after: &Tree) -> Result<()> {
    for (number, path) in paths.iter().enumerate() {
        let is_in_step = paths.len() == after.arguments.len();
        let (later, _) = &after.arguments[if is_in_step { number } else { 0 }];
        let folder = if after.is_file(later) {
            folder_of(later)
        } else {
            later
        };
        let place = if is_in_step && path.is_dir() != after.is_file(later) {
            later.clone()
        } else {
            folder
                .join(format!("<{number}>"))
                .join(path.file_name().unwrap_or_default())
        };
        mount(before, place, path, false)?;
    }
    Ok(())
}

/// Adds what tells a named file from a patch or a template, and what its links lead to.
fn add_context(tree: &mut Tree) -> BTreeSet<PathBuf> {
    let folders = tree
        .arguments
        .iter()
        .flat_map(|(place, _)| place.ancestors().skip(1));
    let above = folders.flat_map(|folder| {
        KUSTOMIZATION_FILE_NAMES
            .iter()
            .chain(&["Chart.yaml"])
            .map(|name| folder.join(name))
    });
    let linked = tree
        .under(Path::new(""))
        .filter(|path| !tree.is_file(path))
        .flat_map(|link| tree.resolve(Path::new(""), link));
    let mut paths: BTreeSet<_> = above
        .chain(linked.filter(|path| has_manifest_extension(path)))
        .collect();
    let top = tree.top.clone();
    paths.retain(|path| !tree.is_file(path) && resolved(&top.join(path)) == top.join(path));
    paths
        .iter()
        .for_each(|path| tree.add_found(path.clone(), &top.join(path), true));
    paths
}

/// `apps --against ../old/apps` names the same part of two repositories. Any other pair of folders are the tops.
fn tops(earlier: &[PathBuf], paths: &[PathBuf], top: Option<PathBuf>) -> Result<[PathBuf; 2]> {
    let real = |path: &PathBuf| {
        path.canonicalize()
            .with_context(|| format!("cannot read {}", path.display()))
    };
    let earlier = earlier.iter().map(real).collect::<Result<Vec<_>>>()?;
    let of_repositories = top.and_then(|top| {
        let part = paths[0].strip_prefix(&top).ok()?;
        let earlier = earlier.first().filter(|earlier| earlier.ends_with(part))?;
        Some([
            earlier
                .ancestors()
                .nth(part.components().count())?
                .to_owned(),
            top,
        ])
    });
    match (of_repositories, &earlier[..], paths) {
        (Some(tops), ..) if earlier.iter().all(|folder| folder.starts_with(&tops[0])) => Ok(tops),
        (_, [before], [after]) if before.is_dir() && after.is_dir() => {
            Ok([before.clone(), after.clone()])
        }
        _ => bail!(
            "with --render, PATH and --against each name the top folder of one copy of the repository"
        ),
    }
}

/// The patterns of `--exclude`, which are read as lines of a `.gitignore`.
fn exclusions(patterns: &[String]) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new("");
    for pattern in patterns {
        // A shell completes a path with the dot, which Git would take for a name.
        let line = pattern
            .strip_prefix("./")
            .map_or_else(|| pattern.clone(), |rest| format!("/{rest}"));
        builder
            .add_line(None, &line)
            .with_context(|| format!("--exclude {pattern} is no glob"))?;
    }
    Ok(builder.build()?)
}
