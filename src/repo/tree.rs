//! The files of one side of a change, or of a chart or another source that it refers to. The `render` module resolves
//! every path from a manifest here and never on the disk, so no path leads out of the tree. The `tree_building` module
//! fills a tree.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::file::File;
use super::paths::{relative, shown, working_directory};
use super::storage::{LazyFile, Storage};
use crate::manifest::has_manifest_extension;

/// The most links that one path may lead through. The limit stops a loop of links.
const MAX_LINKS: usize = 16;
/// The most entries that one walk visits. Links to folders can multiply a few files into very many.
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
    pub(super) entries: BTreeMap<PathBuf, Entry>,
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
pub(super) enum Entry {
    /// Trees share the files that they have in common, and so read and parse them once.
    File(Arc<LazyFile>),
    Link {
        target: PathBuf,
    },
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

/// Only `resolve` and `walk_files` follow links.
impl Tree {
    /// Resolves `path` relative to `folder`, following links. The result need not exist.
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
                        // A link's target is relative to the folder that holds the link.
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

    /// The path of this file in the checkout that is being checked, edited or not. Returns `None` for a file from
    /// elsewhere. The result differs from `path` in a tree made of copies, such as an `ArtifactGenerator`'s artifact.
    pub fn path_in_change(&self, path: &Path) -> Option<&Path> {
        self.file(path)?.path_in_change.as_deref()
    }

    /// The path of this folder in the checkout that is being checked. It is derived from the first file in the folder
    /// that comes from that checkout.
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

    pub fn link_target(&self, path: &Path) -> Option<&Path> {
        match self.entries.get(path)? {
            Entry::Link { target } => Some(target),
            Entry::File(_) => None,
        }
    }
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
