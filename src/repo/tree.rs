//! The files of one side. Every path from a manifest is resolved here, and none leads out of the tree.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use ignore::WalkBuilder;

use super::file::File;
use super::git::{self, Blob, BlobReader};
use super::paths::{relative, resolved, shown};
use crate::manifest::{MAX_FILE_BYTES, TooLarge, has_manifest_extension, read_argument};

const MAX_LINKS: usize = 16;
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
    /// For a message that has named the file.
    pub fn without_path(&self) -> String {
        format!(
            "cannot read it: {}",
            if let Self::Failed(_, cause) = self {
                cause.clone()
            } else {
                self.to_string()
            }
        )
    }
}

#[derive(Clone, Default)]
pub struct Tree {
    /// Where the files are or, for a commit, where they would be.
    pub top: PathBuf,
    /// The paths that the command line names, each with how it names them.
    pub(super) arguments: Vec<(PathBuf, PathBuf)>,
    items: BTreeMap<PathBuf, Item>,
}

/// Trees share the files that they have in common, and so read and parse them once.
#[derive(Clone)]
enum Item {
    File(Arc<Slot>),
    Link(PathBuf),
}

struct Slot {
    /// Its path in the change that is being checked, if it is part of that.
    home: Option<PathBuf>,
    storage: Storage,
    contents: OnceLock<Result<Arc<File>, String>>,
}

enum Storage {
    Disk(PathBuf),
    Git(Arc<Mutex<BlobReader>>, Blob),
    Memory(Arc<File>),
}

impl Tree {
    pub fn at(top: &Path) -> Self {
        Self {
            top: top.to_owned(),
            ..Self::default()
        }
    }

    /// A folder that is no part of the change, such as a chart in the cache.
    pub fn of_folder(top: &Path) -> Result<Self> {
        let mut tree = Self::at(top);
        for path in list(WalkBuilder::new(top).standard_filters(false), top)? {
            tree.add_found(path.clone(), &top.join(path), false);
        }
        Ok(tree)
    }

    /// The change's own commit takes the files that have not changed from `later`. Any other is no part of the change.
    pub fn of_commit(top: &Path, commit: &str, later: Option<&Self>) -> Result<Self> {
        let (mut tree, reader) = (Self::at(top), Arc::new(Mutex::new(BlobReader::start(top)?)));
        let mut unchanged = later.map(|later| later.items.clone()).unwrap_or_default();
        if later.is_some() {
            git::changed_since(top, commit)?
                .iter()
                .for_each(|path| drop(unchanged.remove(path)));
        }
        for blob in git::blobs(top, commit)? {
            let path = blob.path.clone();
            if let Some(item) = unchanged.remove(&path) {
                tree.items.insert(path, item);
            } else if blob.is_link {
                let target = Storage::Git(reader.clone(), blob).load()?;
                tree.items.insert(
                    path,
                    Item::Link(String::from_utf8_lossy(&target.bytes).into_owned().into()),
                );
            } else {
                tree.add(path, Storage::Git(reader.clone(), blob), later.is_some());
            }
        }
        Ok(tree)
    }

    /// Puts at `place` what Git tracks in a folder, and what else is there that `.gitignore` does not name.
    pub(super) fn add_folder(&mut self, place: &Path, folder: &Path) -> Result<()> {
        let found = list(
            WalkBuilder::new(folder).hidden(false).require_git(false),
            folder,
        )?;
        for path in
            std::collections::BTreeSet::from_iter(found.into_iter().chain(git::tracked(folder)))
        {
            // Git's index still lists the files of a folder that has become a link.
            let inside = place.join(&path);
            if !inside
                .ancestors()
                .any(|above| matches!(self.items.get(above), Some(Item::Link(_))))
            {
                self.add_found(inside, &folder.join(path), true);
            }
        }
        Ok(())
    }

    /// Adds the file or the link that is there, if any.
    pub(super) fn add_found(&mut self, path: PathBuf, on_disk: &Path, is_own: bool) {
        if on_disk
            .symlink_metadata()
            .is_ok_and(|about| about.is_file())
        {
            self.add(path, Storage::Disk(on_disk.to_owned()), is_own);
        } else if let Ok(target) = on_disk.read_link() {
            self.items.insert(path, Item::Link(target));
        }
    }

    /// Adds whatever the command line means by `argument`, which may be a pipe or nothing at all.
    pub(super) fn add_named(&mut self, path: PathBuf, argument: &Path) {
        self.add(path, Storage::Disk(argument.to_owned()), true);
    }

    pub fn replace(&mut self, path: &Path, file: Arc<File>) {
        self.add(path.to_owned(), Storage::Memory(file), true);
    }

    fn add(&mut self, path: PathBuf, storage: Storage, is_own: bool) {
        let slot = Slot {
            home: is_own.then(|| path.clone()),
            storage,
            contents: OnceLock::new(),
        };
        self.items.insert(path, Item::File(slot.into()));
    }

    /// Takes in what another tree has at `from`, as `to`.
    pub fn copy(&mut self, other: &Self, from: &Path, to: PathBuf) {
        self.items
            .extend(other.items.get(from).map(|item| (to, item.clone())));
    }

    /// Where `path` leads from `folder`, through links. Nothing need be there.
    pub fn resolve(&self, folder: &Path, path: impl AsRef<Path>) -> Result<PathBuf, Unreadable> {
        let (path, mut links_left) = (path.as_ref(), MAX_LINKS);
        self.follow(folder.to_owned(), path, &mut links_left)
            .ok_or_else(|| Unreadable::Outside(path.to_owned()))
    }

    fn follow(&self, mut at: PathBuf, path: &Path, links_left: &mut usize) -> Option<PathBuf> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => at.pop().then_some(())?,
                Component::Normal(name) => {
                    at.push(name);
                    if let Some(Item::Link(target)) = self.items.get(&at) {
                        *links_left = links_left.checked_sub(1)?;
                        at.pop();
                        at = self.follow(at, target, links_left)?;
                    }
                }
                Component::RootDir | Component::Prefix(_) => return None,
            }
        }
        Some(at)
    }

    pub fn is_file(&self, path: &Path) -> bool {
        matches!(self.items.get(path), Some(Item::File(_)))
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.under(path).next().is_some()
    }

    /// The files and links at any depth below `folder`.
    pub fn under<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let later = self
            .items
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        later
            .map(|(path, _)| path.as_path())
            .take_while(move |path| path.starts_with(folder))
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.items
            .iter()
            .filter(|(_, item)| matches!(item, Item::File(_)))
            .map(|(path, _)| path.as_path())
    }

    /// The readable files that have a manifest's extension.
    pub fn manifest_files(&self) -> impl Iterator<Item = (&Path, Arc<File>)> {
        self.files()
            .filter(|path| has_manifest_extension(path))
            .filter_map(|path| Some((path, self.read(path).ok()?)))
    }

    /// Each file below `folder` as it is named from there, and where it is once links are followed.
    pub fn walk(&self, folder: &Path) -> Result<Vec<(PathBuf, PathBuf)>, Unreadable> {
        let (mut files, mut folders, mut steps) =
            (Vec::new(), vec![(PathBuf::new(), folder.to_owned(), 0)], 0);
        while let Some((prefix, at, depth)) = folders.pop() {
            for path in self.under(&at) {
                steps += 1;
                if steps > MAX_WALK || depth > MAX_LINKS {
                    return Err(Unreadable::Endless(folder.to_owned()));
                }
                let rest = path.strip_prefix(&at).unwrap_or(path);
                let real = self.resolve(&at, rest)?;
                if self.is_file(&real) {
                    files.push((prefix.join(rest), real));
                } else {
                    folders.push((prefix.join(rest), real, depth + 1));
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// Whether it is among the templates of a chart.
    pub fn is_in_chart(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| {
            folder.ends_with("templates") && self.is_file(&folder.with_file_name("Chart.yaml"))
        })
    }

    fn slot(&self, path: &Path) -> Option<&Arc<Slot>> {
        if let Item::File(slot) = self.items.get(path)? {
            Some(slot)
        } else {
            None
        }
    }

    /// Where the change has this file, if it is one of its own.
    pub fn path_in_change(&self, path: &Path) -> Option<&Path> {
        self.slot(path)?.home.as_deref()
    }

    pub fn folder_in_change(&self, folder: &Path) -> Option<PathBuf> {
        let (path, home) = self
            .under(folder)
            .find_map(|path| Some((path, self.path_in_change(path)?)))?;
        home.ancestors()
            .nth(path.components().count() - folder.components().count())
            .map(Path::to_owned)
    }

    pub fn on_disk(&self, path: &Path) -> Option<&Path> {
        if let Storage::Disk(on_disk) = &self.slot(path)?.storage {
            Some(on_disk)
        } else {
            None
        }
    }

    pub fn read(&self, path: &Path) -> Result<Arc<File>, Unreadable> {
        let slot = self
            .slot(path)
            .ok_or_else(|| Unreadable::Missing(path.to_owned()))?;
        let contents = slot
            .contents
            .get_or_init(|| slot.storage.load().map_err(|error| error.to_string()));
        contents
            .clone()
            .map_err(|cause| Unreadable::Failed(path.to_owned(), cause))
    }

    /// For a file that is not needed again.
    pub fn read_once(&self, path: &Path) -> Result<Arc<File>, Unreadable> {
        let slot = self
            .slot(path)
            .ok_or_else(|| Unreadable::Missing(path.to_owned()))?;
        slot.storage
            .load()
            .map_err(|error| Unreadable::Failed(path.to_owned(), error.to_string()))
    }

    pub(super) fn agrees(&self, other: &Self, path: &Path) -> bool {
        match (self.items.get(path), other.items.get(path)) {
            (Some(Item::File(own)), Some(Item::File(its))) => {
                Arc::ptr_eq(own, its) || self.read(path) == other.read(path)
            }
            (Some(Item::Link(own)), Some(Item::Link(its))) => own == its,
            (own, its) => own.is_none() && its.is_none(),
        }
    }

    /// As the command line names it, or else as seen from the working directory.
    pub fn display_name(&self, path: &Path) -> String {
        let named = self
            .arguments
            .iter()
            .find_map(|(place, argument)| Some(argument.join(path.strip_prefix(place).ok()?)));
        let name =
            named.unwrap_or_else(|| relative(&resolved(Path::new(".")), &self.top.join(path)));
        shown(&PathBuf::from_iter(
            name.components().filter(|part| *part != Component::CurDir),
        ))
    }

    /// A text that starts with `-> ` makes a link.
    #[cfg(test)]
    pub fn of(files: &[(&str, &str)]) -> Self {
        let mut tree = Self {
            arguments: vec![Default::default()],
            ..Self::default()
        };
        for (path, text) in files {
            match text.strip_prefix("-> ") {
                Some(target) => drop(tree.items.insert(path.into(), Item::Link(target.into()))),
                None => tree.replace(Path::new(path), File::new(*text)),
            }
        }
        tree
    }
}

impl Storage {
    fn load(&self) -> io::Result<Arc<File>> {
        match self {
            Self::Disk(path) => read_argument(path).map(File::new),
            Self::Git(_, blob) if blob.size > MAX_FILE_BYTES => Err(io::Error::other(TooLarge)),
            Self::Git(reader, blob) => reader
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .read(&blob.id)
                .map(File::new),
            Self::Memory(file) => Ok(file.clone()),
        }
    }
}

fn list(walk: &mut WalkBuilder, folder: &Path) -> Result<Vec<PathBuf>> {
    let found = walk
        .filter_entry(|found| found.file_name() != ".git")
        .build();
    let paths = found
        .map(|found| Ok(found?.path().strip_prefix(folder)?.to_owned()))
        .collect::<Result<_>>();
    paths.with_context(|| format!("cannot list {}", folder.display()))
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
        assert_eq!(
            tree().walk(Path::new("c")).unwrap(),
            [("folder/file".into(), "a/b/file".into())]
        );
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
        assert!(
            tree()
                .walk(Path::new("g"))
                .unwrap_err()
                .to_string()
                .contains("a loop of links")
        );
    }
}
