//! Fills a `Tree` from a folder, from a commit or from another tree. Files are only listed here, and are read on first
//! use. The `load` module builds the two sides of a change in this way, and the `render` module its charts and sources.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use ignore::WalkBuilder;

use super::file::File;
use super::git::{self, BlobReader};
use super::storage::{LazyFile, Storage};
use super::tree::{Entry, Tree};

/// Where a file comes from. A finding can only point at a file in the checkout that is being checked.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// The checkout that is being checked, before or after the change. This includes the files that were not edited.
    Change,
    /// Any other place, such as a downloaded chart or a pinned commit.
    Elsewhere,
}

impl Tree {
    /// An empty tree.
    pub fn at(top: &Path) -> Self {
        Self {
            top: top.to_owned(),
            ..Self::default()
        }
    }

    /// All files of a folder outside the checkout that is being checked, such as a chart in the cache.
    pub fn of_folder(top: &Path) -> Result<Self> {
        let mut tree = Self::at(top);
        for path in list_folder(WalkBuilder::new(top).standard_filters(false), top)? {
            let on_disk = top.join(&path);
            tree.add_from_disk(path, &on_disk, Origin::Elsewhere);
        }
        Ok(tree)
    }

    /// One side of the change, as it is on the disk.
    pub(super) fn of_work_tree(top: &Path) -> Result<Self> {
        let mut tree = Self::at(top);
        tree.add_folder(Path::new(""), top)?;
        Ok(tree)
    }

    /// The files of a commit that is neither side of the change, such as one that a source is pinned to.
    pub fn at_commit(top: &Path, commit: &str) -> Result<Self> {
        Self::from_git(top, commit, BTreeMap::new(), Origin::Elsewhere)
    }

    /// This work tree as it was at an earlier commit. The two share the files that have not changed since.
    pub(super) fn as_of_commit(&self, commit: &str) -> Result<Self> {
        let mut unchanged = self.entries.clone();
        for path in git::changed_since(&self.top, commit)? {
            unchanged.remove(&path);
        }
        Self::from_git(&self.top, commit, unchanged, Origin::Change)
    }

    /// Lists the files of a commit. Each one that is in `unchanged` is taken from there, and is not read from Git.
    fn from_git(
        top: &Path,
        commit: &str,
        mut unchanged: BTreeMap<PathBuf, Entry>,
        origin: Origin,
    ) -> Result<Self> {
        let mut tree = Self::at(top);
        let reader = Arc::new(Mutex::new(BlobReader::start(top)?));
        for blob in git::blobs(top, commit)? {
            let path = blob.path.clone();
            if let Some(entry) = unchanged.remove(&path) {
                tree.entries.insert(path, entry);
                continue;
            }
            let is_link = blob.is_link;
            let storage = Storage::Git {
                reader: reader.clone(),
                blob,
            };
            if is_link {
                // Git stores a link as a blob that holds its target.
                let contents = storage.load()?;
                let target = String::from_utf8_lossy(&contents.bytes).into_owned();
                tree.add_link(path, PathBuf::from(target));
            } else {
                tree.add_file(path, storage, origin);
            }
        }
        Ok(tree)
    }

    /// Adds a folder's files under `destination`: those that Git tracks, and any others that `.gitignore` does not
    /// match.
    pub(super) fn add_folder(&mut self, destination: &Path, folder: &Path) -> Result<()> {
        let not_ignored = list_folder(
            WalkBuilder::new(folder).hidden(false).require_git(false),
            folder,
        )?;
        // In the order of this set, a link comes before any path below it.
        let mut paths: BTreeSet<PathBuf> = not_ignored.into_iter().collect();
        paths.extend(git::tracked(folder));
        for path in paths {
            let in_tree = destination.join(&path);
            // Git's index still lists the files of a folder that has become a link.
            let is_behind_link = in_tree
                .ancestors()
                .any(|above| self.link_target(above).is_some());
            if !is_behind_link {
                self.add_from_disk(in_tree, &folder.join(path), Origin::Change);
            }
        }
        Ok(())
    }

    /// Adds the regular file or the link that is at `on_disk`, and nothing if there is neither.
    pub(super) fn add_from_disk(&mut self, path: PathBuf, on_disk: &Path, origin: Origin) {
        let is_regular_file = on_disk
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_file());
        if is_regular_file {
            self.add_file(path, Storage::Disk(on_disk.to_owned()), origin);
        } else if let Ok(target) = on_disk.read_link() {
            self.add_link(path, target);
        }
    }

    /// Adds a file that the command line names, without looking at it. It may be a pipe, or turn out to be missing.
    pub(super) fn add_named_file(&mut self, path: PathBuf, as_typed: &Path) {
        self.add_file(path, Storage::Disk(as_typed.to_owned()), Origin::Change);
    }

    /// Replaces the contents of a path in the tree, without writing to the disk.
    pub fn replace(&mut self, path: &Path, file: Arc<File>) {
        self.add_file(path.to_owned(), Storage::Memory(file), Origin::Change);
    }

    /// Adds at `to` the file or link that another tree has at `from`, if it has one.
    pub fn copy(&mut self, other: &Self, from: &Path, to: PathBuf) {
        if let Some(entry) = other.entries.get(from) {
            self.entries.insert(to, entry.clone());
        }
    }

    /// Takes a file or a link out of the tree.
    pub fn remove(&mut self, path: &Path) {
        self.entries.remove(path);
    }

    fn add_file(&mut self, path: PathBuf, storage: Storage, origin: Origin) {
        let path_in_change = match origin {
            Origin::Change => Some(path.clone()),
            Origin::Elsewhere => None,
        };
        let file = LazyFile::new(storage, path_in_change);
        self.entries.insert(path, Entry::File(Arc::new(file)));
    }

    fn add_link(&mut self, path: PathBuf, target: PathBuf) {
        self.entries.insert(path, Entry::Link { target });
    }

    /// Builds a tree for a test from pairs of path and text, as if the command line had named the top folder. A text
    /// that starts with `-> ` makes a symbolic link.
    #[cfg(test)]
    pub fn of(files: &[(&str, &str)]) -> Self {
        let mut tree = Self::default();
        tree.arguments.push(super::tree::Argument::default());
        for (path, text) in files {
            match text.strip_prefix("-> ") {
                Some(target) => tree.add_link(path.into(), target.into()),
                None => tree.replace(Path::new(path), File::new(*text)),
            }
        }
        tree
    }
}

/// The paths, from `folder`, of all that the walk finds outside `.git`.
fn list_folder(walk: &mut WalkBuilder, folder: &Path) -> Result<Vec<PathBuf>> {
    let failure = || format!("cannot list {}", folder.display());
    let mut paths = Vec::new();
    for entry in walk
        .filter_entry(|entry| entry.file_name() != ".git")
        .build()
    {
        let entry = entry.with_context(failure)?;
        let path = entry.path().strip_prefix(folder).with_context(failure)?;
        paths.push(path.to_owned());
    }
    Ok(paths)
}
