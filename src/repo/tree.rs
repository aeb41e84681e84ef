//! The files of one side of a change, or of a chart or another source that it refers to. `render` resolves every path
//! from a manifest here and never on the disk, so none leads out of the tree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use ignore::WalkBuilder;

use super::file::File;
use super::git::{self, BlobReader};
use super::paths::{relative, shown, working_directory};
use super::storage::{LazyFile, Storage};
use crate::manifest::has_manifest_extension;

/// A path may lead through this many links, which ends a loop of them.
const MAX_LINKS: usize = 16;
/// Links to folders can multiply a few files into very many, so a walk stops after this number.
const MAX_WALK: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("{} leads outside the repository", .0.display())]
    Outside(PathBuf),
    #[error("{} does not exist", .0.display())]
    Missing(PathBuf),
    #[error("{} has a loop of links, or more than {MAX_WALK} files", .0.display())]
    Endless(PathBuf),
    #[error("cannot read {}: {}", .0.display(), .1)]
    Failed(PathBuf, String),
}

impl Unreadable {
    /// The error as part of a message that has already named the file.
    pub fn without_path(&self) -> String {
        match self {
            Self::Failed(_, cause) => format!("cannot read it: {cause}"),
            other => format!("cannot read it: {other}"),
        }
    }
}

/// Files and links, by their paths from the top. A folder exists only in that some path lies below it.
#[derive(Clone, Default)]
pub struct Tree {
    /// The folder on the disk where the files are or, for a commit, where they would be.
    pub top: PathBuf,
    pub(super) arguments: Vec<Argument>,
    entries: BTreeMap<PathBuf, Entry>,
}

/// A file or folder that the command line names.
#[derive(Clone, Default)]
pub(super) struct Argument {
    /// Where the tree has it.
    pub path: PathBuf,
    /// How the command line spells it, which reports repeat.
    pub shown_as: PathBuf,
}

#[derive(Clone)]
enum Entry {
    /// Trees share the files that they have in common, and so read and parse them once.
    File(Arc<LazyFile>),
    Link {
        target: PathBuf,
    },
}

/// Whether a file is part of the change that is being checked, so that a finding can point at it.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Change,
    Elsewhere,
}

/// A file that [`Tree::walk_files`] has found.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WalkedFile {
    /// The path from the folder that was walked, which may lead through links.
    pub relative_path: PathBuf,
    /// Where the tree has the file.
    pub target: PathBuf,
}

/// A folder that a walk has yet to enter.
struct PendingFolder {
    relative_path: PathBuf,
    target: PathBuf,
    links_followed: usize,
}

/// These methods build a tree.
impl Tree {
    /// An empty tree.
    pub fn at(top: &Path) -> Self {
        Self {
            top: top.to_owned(),
            ..Self::default()
        }
    }

    /// All files of a folder that is no part of the change, such as a chart in the cache.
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

    /// The files of a commit that is no part of the change, such as one that a source is pinned to.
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

    /// Puts at `destination` what Git tracks in a folder, and what else is there that `.gitignore` does not name.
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

    /// Gives the tree other contents for a path, and leaves the disk alone.
    pub fn replace(&mut self, path: &Path, file: Arc<File>) {
        self.add_file(path.to_owned(), Storage::Memory(file), Origin::Change);
    }

    /// Adds at `to` the file or link that another tree has at `from`, if it has one.
    pub fn copy(&mut self, other: &Self, from: &Path, to: PathBuf) {
        if let Some(entry) = other.entries.get(from) {
            self.entries.insert(to, entry.clone());
        }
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

    /// A tree of paths and their texts, all of it named. A text that starts with `-> ` makes a link.
    #[cfg(test)]
    pub fn of(files: &[(&str, &str)]) -> Self {
        let mut tree = Self::default();
        tree.arguments.push(Argument::default());
        for (path, text) in files {
            match text.strip_prefix("-> ") {
                Some(target) => tree.add_link(path.into(), target.into()),
                None => tree.replace(Path::new(path), File::new(*text)),
            }
        }
        tree
    }
}

/// These methods read a tree. Only `resolve` and `walk_files` follow links.
impl Tree {
    /// Where `path` leads from `folder`, through links. Nothing need be there.
    pub fn resolve(&self, folder: &Path, path: impl AsRef<Path>) -> Result<PathBuf, Unreadable> {
        let path = path.as_ref();
        let mut links_left = MAX_LINKS;
        self.follow(folder.to_owned(), path, &mut links_left)
            .ok_or_else(|| Unreadable::Outside(path.to_owned()))
    }

    /// Returns `None` if the path leaves the tree, or has too many links.
    fn follow(&self, mut current: PathBuf, path: &Path, links_left: &mut usize) -> Option<PathBuf> {
        for component in path.components() {
            match component {
                Component::RootDir | Component::Prefix(_) => return None,
                Component::CurDir => {}
                Component::ParentDir => {
                    let had_parent = current.pop();
                    if !had_parent {
                        return None;
                    }
                }
                Component::Normal(name) => {
                    current.push(name);
                    if let Some(target) = self.link_target(&current) {
                        *links_left = links_left.checked_sub(1)?;
                        // A link's target counts from the folder that holds the link.
                        current.pop();
                        current = self.follow(current, target, links_left)?;
                    }
                }
            }
        }
        Some(current)
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.file(path).is_some()
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.under(path).next().is_some()
    }

    pub(super) fn has_file_or_folder(&self, path: &Path) -> bool {
        self.is_file(path) || self.is_folder(path)
    }

    /// The files and links at any depth below `folder`.
    pub fn under<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        // Paths sort by their components, so those below a folder come right after it.
        let after_folder = (Bound::Excluded(folder), Bound::Unbounded);
        self.entries
            .range::<Path, _>(after_folder)
            .map(|(path, _)| path.as_path())
            .take_while(move |path| path.starts_with(folder))
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.entries
            .iter()
            .filter(|(_, entry)| matches!(entry, Entry::File(_)))
            .map(|(path, _)| path.as_path())
    }

    /// The readable files that have a manifest's extension, each with its path.
    pub fn manifest_files(&self) -> impl Iterator<Item = (&Path, Arc<File>)> {
        let paths = self.files().filter(|path| has_manifest_extension(path));
        paths.filter_map(|path| {
            let file = self.read(path).ok()?;
            Some((path, file))
        })
    }

    /// The files at any depth below `folder`, in order, with links to files and to folders followed.
    pub fn walk_files(&self, folder: &Path) -> Result<Vec<WalkedFile>, Unreadable> {
        let mut files = Vec::new();
        let mut entries_seen = 0;
        let mut pending = vec![PendingFolder {
            relative_path: PathBuf::new(),
            target: folder.to_owned(),
            links_followed: 0,
        }];
        while let Some(current) = pending.pop() {
            for path in self.under(&current.target) {
                entries_seen += 1;
                if entries_seen > MAX_WALK || current.links_followed > MAX_LINKS {
                    return Err(Unreadable::Endless(folder.to_owned()));
                }
                let below_current = path.strip_prefix(&current.target).unwrap_or(path);
                let relative_path = current.relative_path.join(below_current);
                let target = self.resolve(&current.target, below_current)?;
                if self.is_file(&target) {
                    files.push(WalkedFile {
                        relative_path,
                        target,
                    });
                } else {
                    let links_followed = current.links_followed + 1;
                    pending.push(PendingFolder {
                        relative_path,
                        target,
                        links_followed,
                    });
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// Whether the path is among the templates of a Helm chart.
    pub fn is_in_chart(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| {
            folder.ends_with("templates") && self.is_file(&folder.with_file_name("Chart.yaml"))
        })
    }

    /// The path that this file has in the change, if it is part of that. The two differ in a tree that is put together
    /// from copies, such as the artifact of an `ArtifactGenerator`.
    pub fn path_in_change(&self, path: &Path) -> Option<&Path> {
        self.file(path)?.path_in_change.as_deref()
    }

    /// The path that this folder has in the change, going by the first file in it that is part of that.
    pub fn folder_in_change(&self, folder: &Path) -> Option<PathBuf> {
        for path in self.under(folder) {
            if let Some(in_change) = self.path_in_change(path) {
                let depth_below_folder = path.components().count() - folder.components().count();
                return in_change
                    .ancestors()
                    .nth(depth_below_folder)
                    .map(Path::to_owned);
            }
        }
        None
    }

    /// Where the file is on the disk, unless it comes from Git or from memory.
    pub fn on_disk(&self, path: &Path) -> Option<&Path> {
        match &self.file(path)?.storage {
            Storage::Disk(on_disk) => Some(on_disk),
            Storage::Git { .. } | Storage::Memory(_) => None,
        }
    }

    /// Reads a file, and keeps it for the next call.
    pub fn read(&self, path: &Path) -> Result<Arc<File>, Unreadable> {
        let file = self.existing_file(path)?;
        file.get()
            .map_err(|cause| Unreadable::Failed(path.to_owned(), cause))
    }

    /// Reads a file that is not needed again, and so does not keep it in memory.
    pub fn read_once(&self, path: &Path) -> Result<Arc<File>, Unreadable> {
        let file = self.existing_file(path)?;
        file.storage
            .load()
            .map_err(|error| Unreadable::Failed(path.to_owned(), error.to_string()))
    }

    /// Whether both trees have the same bytes at this path, or the same link, or nothing.
    pub(super) fn has_same_entry(&self, other: &Self, path: &Path) -> bool {
        match (self.entries.get(path), other.entries.get(path)) {
            (Some(Entry::File(ours)), Some(Entry::File(theirs))) => {
                Arc::ptr_eq(ours, theirs) || ours.get() == theirs.get()
            }
            (Some(Entry::Link { target: ours }), Some(Entry::Link { target: theirs })) => {
                ours == theirs
            }
            (None, None) => true,
            _ => false,
        }
    }

    /// The path for a report: as the command line spells it, or else as seen from the working directory.
    pub fn display_name(&self, path: &Path) -> String {
        let name = match self.spelled_as_argument(path) {
            Some(name) => name,
            None => relative(&working_directory(), &self.top.join(path)),
        };
        let without_dots: PathBuf = name
            .components()
            .filter(|component| *component != Component::CurDir)
            .collect();
        shown(&without_dots)
    }

    fn spelled_as_argument(&self, path: &Path) -> Option<PathBuf> {
        self.arguments.iter().find_map(|argument| {
            let below_argument = path.strip_prefix(&argument.path).ok()?;
            Some(argument.shown_as.join(below_argument))
        })
    }

    fn file(&self, path: &Path) -> Option<&LazyFile> {
        match self.entries.get(path)? {
            Entry::File(file) => Some(file),
            Entry::Link { .. } => None,
        }
    }

    fn existing_file(&self, path: &Path) -> Result<&LazyFile, Unreadable> {
        self.file(path)
            .ok_or_else(|| Unreadable::Missing(path.to_owned()))
    }

    fn link_target(&self, path: &Path) -> Option<&Path> {
        match self.entries.get(path)? {
            Entry::Link { target } => Some(target),
            Entry::File(_) => None,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn tree() -> Tree {
        Tree::of(&[
            ("a/b/file", "text"),
            ("a-b/other", "text"),
            ("a/near", "-> b/file"),
            ("c/folder", "-> ../a/b"),
            ("d/absolute", "-> /etc"),
            ("e/up", "-> ../.."),
            ("f/itself", "-> itself"),
            ("g/here", "-> ."),
        ])
    }

    #[test]
    fn follows_links_inside_the_tree() {
        for path in ["a/near", "./c/folder/file", "c/folder/../b/file"] {
            assert_eq!(
                tree().resolve(Path::new(""), path).unwrap(),
                Path::new("a/b/file"),
                "{path}"
            );
        }
        let through_link = WalkedFile {
            relative_path: "folder/file".into(),
            target: "a/b/file".into(),
        };
        assert_eq!(tree().walk_files(Path::new("c")).unwrap(), [through_link]);
    }

    #[test]
    fn no_path_leads_out() {
        for path in [
            "..",
            "a/../../a",
            "/a",
            "d/absolute/passwd",
            "e/up",
            "f/itself",
        ] {
            let failure = tree().resolve(Path::new(""), path).unwrap_err();
            assert_eq!(failure, Unreadable::Outside(path.into()));
        }
    }

    #[test]
    fn a_loop_of_links_ends() {
        let failure = tree().walk_files(Path::new("g")).unwrap_err();
        assert!(failure.to_string().contains("a loop of links"));
    }
}
