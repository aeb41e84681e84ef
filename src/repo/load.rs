//! Builds the two trees of a `Change` from the paths on the command line.
//!
//! Both trees must have a file at the same path for it to be compared. So what lies outside the repository gets a
//! made-up path in angle brackets, and each earlier file is put where its later counterpart is.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::git;
use super::paths::{KUSTOMIZATION_FILE_NAMES, folder_of, joined, resolved, working_directory};
use super::tree::{Argument, Tree, Unreadable};
use super::tree_building::Origin;
use crate::manifest::has_manifest_extension;

/// What standard input is called, in a tree and in a report.
pub const STDIN: &str = "<stdin>";

/// Where the tree from before the change comes from.
#[derive(Clone, Copy)]
pub enum Earlier<'a> {
    /// There is no earlier tree, so everything counts as changed.
    Nothing,
    /// These are the paths of `--against`.
    Files(&'a [PathBuf]),
    /// This is the revision of `--git-base`.
    Revision(&'a str),
}

/// How much of the repository the trees hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// They hold what the command line names, and the few files that it takes to understand that.
    NamedPaths,
    /// They hold every file, since rendering may read any of them.
    WholeRepository,
}

pub(super) struct LoadedTrees {
    pub before: Tree,
    pub after: Tree,
    pub is_from_merge_base: bool,
}

/// A path from the command line.
struct GivenPath<'a> {
    as_typed: &'a Path,
    /// The absolute path, with links followed.
    real: PathBuf,
}

pub(super) fn load_trees(
    paths: &[PathBuf],
    earlier: Earlier,
    extent: Extent,
) -> Result<LoadedTrees> {
    let mut given = Vec::new();
    for path in paths {
        given.push(GivenPath {
            as_typed: path,
            real: resolve_argument(path)?,
        });
    }
    let needs_repository =
        extent == Extent::WholeRepository || matches!(earlier, Earlier::Revision(_));
    if !needs_repository {
        return load_named_paths(&given, earlier);
    }
    ensure!(
        !paths.iter().any(|path| is_stdin(path)),
        "--git-base and --render need files or folders, and not standard input"
    );
    match earlier {
        Earlier::Nothing => load_repository_alone(&given),
        Earlier::Files(earlier_paths) => load_two_copies(&given, earlier_paths),
        Earlier::Revision(revision) => load_against_revision(&given, revision),
    }
}

fn load_named_paths(given: &[GivenPath<'_>], earlier: Earlier) -> Result<LoadedTrees> {
    let top = top_or_first_folder(given);
    let mut before = Tree::at(&top);
    let mut after = Tree::at(&top);
    for (index, path) in given.iter().enumerate() {
        let in_tree = path_in_tree(path, index, &top);
        add_argument(&mut after, in_tree, path.as_typed)?;
    }
    let context = add_context(&mut after);

    if let Earlier::Files(earlier_paths) = earlier {
        for path in context {
            before.copy(&after, &path, path.clone());
        }
        add_earlier_arguments(&mut before, earlier_paths, &after)?;
    } else {
        before.arguments.clone_from(&after.arguments);
    }
    Ok(LoadedTrees {
        before,
        after,
        is_from_merge_base: true,
    })
}

fn load_repository_alone(given: &[GivenPath<'_>]) -> Result<LoadedTrees> {
    let top = top_or_first_folder(given);
    let mut before = Tree::at(&top);
    let mut after = Tree::of_work_tree(&top)?;
    add_arguments_of_repository(&mut after, &before, given)?;
    before.arguments.clone_from(&after.arguments);
    Ok(LoadedTrees {
        before,
        after,
        is_from_merge_base: true,
    })
}

fn load_two_copies(given: &[GivenPath<'_>], earlier_paths: &[PathBuf]) -> Result<LoadedTrees> {
    let tops = tops_of_copies(given, earlier_paths)?;
    let mut after = Tree::of_work_tree(&tops.after)?;
    add_arguments_of_repository(&mut after, &Tree::default(), given)?;
    let before = Tree::of_work_tree(&tops.before)?;
    Ok(LoadedTrees {
        before,
        after,
        is_from_merge_base: true,
    })
}

fn load_against_revision(given: &[GivenPath<'_>], revision: &str) -> Result<LoadedTrees> {
    let top = git::top_level(first_folder(given))
        .with_context(|| format!("cannot find --git-base {revision}"))?;
    let mut after = Tree::of_work_tree(&top)?;

    let named_commit = git::resolve_commit(&top, revision)
        .with_context(|| missing_revision_message(&top, revision))?;
    let merge_base = git::merge_base(&top, &named_commit);
    let is_from_merge_base = merge_base.is_some();
    let mut before = after.as_of_commit(&merge_base.unwrap_or(named_commit))?;

    add_arguments_of_repository(&mut after, &before, given)?;
    before.arguments.clone_from(&after.arguments);
    Ok(LoadedTrees {
        before,
        after,
        is_from_merge_base,
    })
}

fn missing_revision_message(top: &Path, revision: &str) -> String {
    let advice = if git::is_shallow(top) {
        " in this shallow clone; fetch its history, with `fetch-depth: 0` in actions/checkout"
    } else {
        ""
    };
    format!("cannot find --git-base {revision}{advice}")
}

/// The first path that is given or, if that is no folder, the one that holds it.
fn first_folder<'a>(given: &'a [GivenPath<'_>]) -> &'a Path {
    let first = &given[0].real;
    if first.is_dir() {
        first
    } else {
        folder_of(first)
    }
}

fn top_or_first_folder(given: &[GivenPath<'_>]) -> PathBuf {
    let folder = first_folder(given);
    git::top_level(folder).unwrap_or_else(|_| folder.to_owned())
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Resolves the links in a command-line path. A pull request can replace that path with a link, so this fails if a path
/// inside the repository leads out of it.
pub(super) fn resolve_argument(path: &Path) -> Result<PathBuf> {
    let working_directory = working_directory();
    let without_following_links = joined(&working_directory, path);
    let real = resolved(path);
    let goes_through_link = without_following_links != real;
    if goes_through_link
        && let Ok(top) = git::top_level(&working_directory)
        && without_following_links.starts_with(&top)
        && !real.starts_with(&top)
    {
        bail!(Unreadable::Outside(path.to_owned()));
    }
    Ok(real)
}

/// The path that an argument has in a tree. `index` is its place on the command line.
fn path_in_tree(given: &GivenPath<'_>, index: usize, top: &Path) -> PathBuf {
    if is_stdin(given.as_typed) {
        return PathBuf::from(STDIN);
    }
    if let Ok(inside) = given.real.strip_prefix(top) {
        return inside.to_owned();
    }
    let from_root = given.real.strip_prefix("/").unwrap_or(&given.real);
    Path::new(&format!("<{index}>")).join(from_root)
}

/// Records the arguments in a tree that already holds the whole repository. A file from elsewhere is added to it.
fn add_arguments_of_repository(
    after: &mut Tree,
    before: &Tree,
    given: &[GivenPath<'_>],
) -> Result<()> {
    for (index, path) in given.iter().enumerate() {
        let is_outside = !path.real.starts_with(&after.top);
        if is_outside && path.real.is_dir() {
            bail!(
                "check takes one repository, and {} is outside it",
                path.as_typed.display()
            );
        }
        let in_tree = path_in_tree(path, index, &after.top);
        // The change may have deleted the named file or folder, so look in the earlier tree too.
        if after.has_file_or_folder(&in_tree) || before.has_file_or_folder(&in_tree) {
            record_argument(after, in_tree, path.as_typed);
        } else {
            add_argument(after, in_tree, path.as_typed)?;
        }
    }
    Ok(())
}

/// Puts at `path` in the tree the file or folder that the command line calls `as_typed`.
pub(super) fn add_argument(tree: &mut Tree, path: PathBuf, as_typed: &Path) -> Result<()> {
    if !is_stdin(as_typed) && as_typed.is_dir() {
        tree.add_folder(&path, as_typed)?;
    } else {
        tree.add_named_file(path.clone(), as_typed);
    }
    record_argument(tree, path, as_typed);
    Ok(())
}

fn record_argument(tree: &mut Tree, path: PathBuf, as_typed: &Path) {
    let shown_as = if is_stdin(as_typed) {
        Path::new(STDIN)
    } else {
        as_typed
    };
    tree.arguments.push(Argument {
        path,
        shown_as: shown_as.to_owned(),
    });
}

/// Adds each path of `--against` where its counterpart is in the later tree. A path with no counterpart of the same
/// type (file or folder) goes into a made-up folder beside the later files.
fn add_earlier_arguments(before: &mut Tree, earlier_paths: &[PathBuf], after: &Tree) -> Result<()> {
    let are_paired = earlier_paths.len() == after.arguments.len();
    for (index, earlier) in earlier_paths.iter().enumerate() {
        let counterpart_index = if are_paired { index } else { 0 };
        let later = &after.arguments[counterpart_index].path;
        let later_is_folder = !after.is_file(later);
        let path = if are_paired && earlier.is_dir() == later_is_folder {
            later.clone()
        } else {
            let folder = if later_is_folder {
                later
            } else {
                folder_of(later)
            };
            let name = earlier.file_name().unwrap_or_default();
            folder.join(format!("<{index}>")).join(name)
        };
        add_argument(before, path, earlier)?;
    }
    Ok(())
}

/// Adds the files that it takes to understand the named ones, and returns their paths. A kustomization or a
/// `Chart.yaml` above a file tells whether that is a patch or a template, and a link needs the manifest it leads to.
fn add_context(tree: &mut Tree) -> BTreeSet<PathBuf> {
    let mut paths = build_files_above_arguments(tree);
    paths.append(&mut linked_manifests(tree));
    paths.retain(|path| {
        let on_disk = tree.top.join(path);
        // A link on the disk could lead out of the repository.
        let goes_through_link = resolved(&on_disk) != on_disk;
        !tree.is_file(path) && !goes_through_link
    });
    for path in &paths {
        let on_disk = tree.top.join(path);
        tree.add_from_disk(path.clone(), &on_disk, Origin::Change);
    }
    paths
}

/// The paths at which a kustomization or a `Chart.yaml` would be, in each folder above an argument.
fn build_files_above_arguments(tree: &Tree) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::new();
    for argument in &tree.arguments {
        for folder in argument.path.ancestors().skip(1) {
            for name in KUSTOMIZATION_FILE_NAMES {
                paths.insert(folder.join(name));
            }
            paths.insert(folder.join("Chart.yaml"));
        }
    }
    paths
}

fn linked_manifests(tree: &Tree) -> BTreeSet<PathBuf> {
    let top = Path::new("");
    let links = tree.under(top).filter(|path| !tree.is_file(path));
    let targets = links.filter_map(|link| tree.resolve(top, link).ok());
    targets
        .filter(|target| has_manifest_extension(target))
        .collect()
}

/// The top folders of two copies of a repository.
struct Tops {
    before: PathBuf,
    after: PathBuf,
}

/// Finds the top folders of the two copies. `apps --against ../old/apps` names the same part of two repositories, whose
/// tops are above those paths. Any other two folders are taken as the tops themselves.
fn tops_of_copies(given: &[GivenPath<'_>], earlier_paths: &[PathBuf]) -> Result<Tops> {
    let mut real_earlier = Vec::new();
    for path in earlier_paths {
        let real = path
            .canonicalize()
            .with_context(|| format!("cannot read {}", path.display()))?;
        real_earlier.push(real);
    }
    if let Some(tops) = tops_above_same_part(given, &real_earlier) {
        return Ok(tops);
    }
    if let [before] = real_earlier.as_slice()
        && let [after] = given
        && before.is_dir()
        && after.real.is_dir()
    {
        return Ok(Tops {
            before: before.clone(),
            after: after.real.clone(),
        });
    }
    bail!(
        "with --render, PATH and --against each name the top folder of one copy of the repository"
    )
}

/// The tops, if the first path lies in a Git repository and the first earlier path ends with the same part of it.
fn tops_above_same_part(given: &[GivenPath<'_>], real_earlier: &[PathBuf]) -> Option<Tops> {
    let after = git::top_level(first_folder(given)).ok()?;
    let part = given[0].real.strip_prefix(&after).ok()?;
    let first_earlier = real_earlier.first()?;
    if !first_earlier.ends_with(part) {
        return None;
    }
    let before = first_earlier.ancestors().nth(part.components().count())?;
    if !real_earlier.iter().all(|path| path.starts_with(before)) {
        return None;
    }
    Some(Tops {
        before: before.to_owned(),
        after,
    })
}
