// TRANSITION: this whole file goes once nothing uses it.
use super::{Budget, BudgetExceeded, Change, Earlier, Extent, File, Tree, Unreadable};
use anyhow::Result;
use std::path::{Path, PathBuf};
impl Budget {
    pub fn spend(&self, aliased: usize, rendered: usize) -> Result<(), BudgetExceeded> {
        self.spend_on_aliases(aliased)?;
        self.spend_on_rendering(rendered)
    }
}
impl Change {
    pub fn open(
        paths: &[PathBuf],
        earlier: Earlier,
        exclude: &[String],
        is_whole: bool,
    ) -> Result<Self> {
        Self::read(
            paths,
            earlier,
            exclude,
            if is_whole {
                Extent::WholeRepository
            } else {
                Extent::NamedPaths
            },
        )
    }
    pub fn manifests<'a>(&'a self, tree: &'a Tree) -> Vec<(&'a Path, Result<PathBuf, Unreadable>)> {
        self.named_manifests(tree)
            .into_iter()
            .map(|named| (named.path, named.target))
            .collect()
    }
    pub fn names(&self, path: &Path) -> bool {
        self.is_named(path)
    }
}
impl File {
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.object_names().map(|object| (object.kind, object.name))
    }
}
impl Tree {
    pub fn of_commit(top: &Path, commit: &str, _: Option<&Self>) -> Result<Self> {
        Self::at_commit(top, commit)
    }
    pub fn walk(&self, folder: &Path) -> Result<Vec<(PathBuf, PathBuf)>, Unreadable> {
        Ok(self
            .walk_files(folder)?
            .into_iter()
            .map(|file| (file.relative_path, file.target))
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
