// TRANSITION: the new names here move to their own files, and the old ones go.
use super::{Budget, BudgetExceeded, Change, Earlier, File, Tree, Unreadable};
use anyhow::Result;
use std::path::{Path, PathBuf};
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    NamedPaths,
    WholeRepository,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindAndName<'a> {
    pub kind: &'a str,
    pub name: &'a str,
}
pub struct NamedManifest<'a> {
    pub path: &'a Path,
    pub target: Result<PathBuf, Unreadable>,
}
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WalkedFile {
    pub relative_path: PathBuf,
    pub target: PathBuf,
}
impl Budget {
    pub fn spend_on_aliases(&self, bytes: usize) -> Result<(), BudgetExceeded> {
        self.spend(bytes, 0)
    }
    pub fn spend_on_rendering(&self, bytes: usize) -> Result<(), BudgetExceeded> {
        self.spend(0, bytes)
    }
    pub fn check(&self) -> Result<(), BudgetExceeded> {
        self.spend(0, 0)
    }
}
impl Change {
    pub fn read(
        paths: &[PathBuf],
        earlier: Earlier,
        exclude: &[String],
        extent: Extent,
    ) -> Result<Self> {
        Self::open(paths, earlier, exclude, extent == Extent::WholeRepository)
    }
    pub fn named_manifests<'a>(&'a self, tree: &'a Tree) -> Vec<NamedManifest<'a>> {
        self.manifests(tree)
            .into_iter()
            .map(|(path, target)| NamedManifest { path, target })
            .collect()
    }
    pub fn names(&self, path: &Path) -> bool {
        self.is_named(path)
    }
}
impl File {
    pub fn object_names(&self) -> impl Iterator<Item = KindAndName<'_>> {
        self.names().map(|(kind, name)| KindAndName { kind, name })
    }
}
impl Tree {
    pub fn at_commit(top: &Path, commit: &str) -> Result<Self> {
        Self::of_commit(top, commit, None)
    }
    pub fn walk_files(&self, folder: &Path) -> Result<Vec<WalkedFile>, Unreadable> {
        Ok(self
            .walk(folder)?
            .into_iter()
            .map(|(relative_path, target)| WalkedFile {
                relative_path,
                target,
            })
            .collect())
    }
    pub fn home(&self, path: &Path) -> Option<&Path> {
        self.path_in_change(path)
    }
    pub fn home_of_folder(&self, folder: &Path) -> Option<PathBuf> {
        self.folder_in_change(folder)
    }
    pub fn name(&self, path: &Path) -> String {
        self.display_name(path)
    }
}
impl Unreadable {
    pub fn of_file(&self) -> String {
        self.without_path()
    }
}
