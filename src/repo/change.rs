//! The two trees that `check` compares, and which of their files the command line asks about.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::budget::Budget;
use super::exclusions::Exclusions;
use super::load::{Earlier, Extent, STDIN, add_argument, load_trees, resolve_argument};
use super::paths::working_directory;
use super::tree::{Tree, Unreadable};
use crate::manifest::has_manifest_extension;

pub struct Change {
    pub before: Arc<Tree>,
    pub after: Arc<Tree>,
    /// Whether there is anything to compare with. If not, `before` is empty.
    pub has_before: bool,
    /// Whether `before` is the merge base. This is false only if `--git-base` has no merge base with `HEAD`, in which
    /// case `before` is the named commit itself.
    pub is_from_merge_base: bool,
    pub budget: Budget,
    exclusions: Exclusions,
    working_directory: PathBuf,
}

/// A manifest that the command line asks about.
pub struct NamedManifest<'a> {
    pub path: &'a Path,
    /// The file that `path` leads to once links are followed.
    pub target: Result<PathBuf, Unreadable>,
}

impl Change {
    /// Opens the trees for the command line's `paths`, of which there must be at least one. A Git revision always
    /// gets the whole repository, whatever `extent` says.
    pub fn read(
        paths: &[PathBuf],
        earlier: Earlier,
        exclude: &[String],
        extent: Extent,
    ) -> Result<Self> {
        let trees = load_trees(paths, earlier, extent)?;
        Ok(Self {
            has_before: !matches!(earlier, Earlier::Nothing),
            is_from_merge_base: trees.is_from_merge_base,
            exclusions: Exclusions::parse(exclude)?,
            ..Self::between(trees.before, trees.after)
        })
    }

    pub fn between(before: Tree, after: Tree) -> Self {
        Self {
            before: Arc::new(before),
            after: Arc::new(after),
            has_before: true,
            is_from_merge_base: true,
            budget: Budget::default(),
            exclusions: Exclusions::none(),
            working_directory: working_directory(),
        }
    }

    /// Puts the file of a `--root` option in both trees, unless the repository has it already.
    pub fn add_to_both(&mut self, file: &Path) -> Result<()> {
        let real_path = resolve_argument(file)?;
        ensure!(real_path.is_file(), "{} is no file", file.display());
        if let Ok(in_tree) = real_path.strip_prefix(&self.after.top)
            && self.after.is_file(in_tree)
        {
            return Ok(());
        }
        let made_up_path = PathBuf::from(format!("<root {}>.yaml", self.after.arguments.len()));
        add_argument(Arc::make_mut(&mut self.after), made_up_path.clone(), file)?;
        if self.has_before {
            add_argument(Arc::make_mut(&mut self.before), made_up_path, file)?;
        }
        Ok(())
    }

    /// Where the trees have the files and folders that the command line names.
    pub fn arguments(&self) -> impl Iterator<Item = &Path> {
        self.after
            .arguments
            .iter()
            .map(|argument| argument.path.as_path())
    }

    /// Whether the command line names this path, or a folder above it.
    pub fn is_named(&self, path: &Path) -> bool {
        self.arguments().any(|argument| path.starts_with(argument))
    }

    /// Whether `--exclude` matches the path. Each pattern is tried relative to the working directory, and relative to
    /// each folder that the command line names.
    pub fn excludes(&self, path: &Path) -> bool {
        if self.exclusions.is_empty() || path == Path::new(STDIN) {
            return false;
        }
        let absolute = self.after.top.join(path);
        let from_working_directory = absolute
            .strip_prefix(&self.working_directory)
            .unwrap_or(path);
        if self.exclusions.cover(from_working_directory) {
            return true;
        }
        self.arguments()
            .filter_map(|argument| path.strip_prefix(argument).ok())
            .any(|from_argument| self.exclusions.cover(from_argument))
    }

    /// The manifests in `tree` that are named and not excluded. A file that several links lead to is listed once.
    pub fn named_manifests<'a>(&'a self, tree: &'a Tree) -> Vec<NamedManifest<'a>> {
        let mut manifests = Vec::new();
        let mut seen_targets = HashSet::new();
        for path in self.named_manifest_paths(tree) {
            if self.excludes(path) {
                continue;
            }
            let target = tree.resolve(Path::new(""), path);
            if let Ok(target) = &target {
                if tree.is_folder(target) || seen_targets.contains(target) {
                    continue;
                }
                seen_targets.insert(target.clone());
            }
            manifests.push(NamedManifest { path, target });
        }
        manifests
    }

    fn named_manifest_paths<'a>(&'a self, tree: &'a Tree) -> Vec<&'a Path> {
        let mut paths = Vec::new();
        for argument in self.arguments() {
            // A file that is named by itself counts whatever its extension.
            if tree.is_file(argument) {
                paths.push(argument);
            }
            paths.extend(
                tree.under(argument)
                    .filter(|path| has_manifest_extension(path)),
            );
        }
        paths
    }

    /// Whether the change adds, edits or removes the file or link at this path.
    pub fn differs(&self, path: &Path) -> bool {
        !self.before.has_same_entry(&self.after, path)
    }

    /// The files and links that the change adds, edits or removes.
    pub fn changed_files(&self) -> BTreeSet<&Path> {
        let top = Path::new("");
        let all_paths = self.before.under(top).chain(self.after.under(top));
        all_paths.filter(|path| self.differs(path)).collect()
    }
}
