//! The files of one side. Every path from a manifest is resolved here, and none leads out of the tree.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use ignore::WalkBuilder;

use super::failure::Failure;
use super::file::File;
use crate::check::git::{self, BlobReader, Revision};
use crate::manifest::MAX_FILE_BYTES;

const MAX_LINKS: usize = 16;
const MAX_WALK: usize = 100_000;

#[derive(Default)]
pub struct Tree {
    /// Where the files are or, for a commit, where they would be.
    pub top: PathBuf,
    entries: BTreeMap<PathBuf, Entry>,
    commit: Option<Mutex<BlobReader>>,
}

enum Entry {
    File { size: u64, blob: String, contents: OnceLock<Result<Arc<File>, String>> },
    Link(PathBuf),
}

impl Tree {
    pub fn of_work_tree(top: &Path) -> Result<Self> {
        Ok(Self::on_disk(top, git::work_tree(top)?))
    }

    pub fn of_folder(top: &Path, heeds_gitignore: bool) -> Result<Self> {
        let mut walk = WalkBuilder::new(top);
        walk.standard_filters(false).git_ignore(heeds_gitignore).require_git(false);
        let found = walk.filter_entry(|entry| entry.file_name() != ".git").build();
        let paths = found.map(|entry| Ok(entry?.path().strip_prefix(top)?.to_owned())).collect::<Result<_>>();
        Ok(Self::on_disk(top, paths.with_context(|| format!("cannot list {}", top.display()))?))
    }

    pub fn of_commit(revision: &Revision) -> Result<Self> {
        let top = &revision.top;
        let (mut reader, mut entries) = (BlobReader::start(top)?, BTreeMap::new());
        for blob in revision.blobs()? {
            let entry = if blob.is_link && blob.size < MAX_FILE_BYTES {
                Entry::Link(String::from_utf8_lossy(&reader.read(&blob.id)?).into_owned().into())
            } else {
                Entry::File { size: blob.size, blob: blob.id, contents: OnceLock::new() }
            };
            entries.insert(blob.path, entry);
        }
        Ok(Self { top: top.to_owned(), entries, commit: Some(reader.into()) })
    }

    fn on_disk(top: &Path, paths: Vec<PathBuf>) -> Self {
        let entry = |path: PathBuf| {
            let about = top.join(&path).symlink_metadata().ok()?;
            let entry = if about.is_file() {
                Entry::File { size: about.len(), blob: String::new(), contents: OnceLock::new() }
            } else {
                Entry::Link(top.join(&path).read_link().ok()?)
            };
            Some((path, entry))
        };
        let mut tree =
            Self { top: top.to_owned(), entries: paths.into_iter().filter_map(entry).collect(), commit: None };
        // Git's index still lists the files of a folder that has become a link.
        let links = tree.entries.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_)));
        let behind_links: Vec<_> = links.flat_map(|(link, _)| tree.under(link)).map(Path::to_owned).collect();
        behind_links.iter().for_each(|path| drop(tree.entries.remove(path)));
        tree
    }

    /// Where `path` leads from `folder`, through links. Nothing need be there.
    pub fn resolve(&self, folder: &Path, path: impl AsRef<Path>) -> Result<PathBuf, Failure> {
        let (path, mut links_left) = (path.as_ref(), MAX_LINKS);
        self.follow(folder.to_owned(), path, &mut links_left)
            .ok_or_else(|| Failure::Broken(format!("{} leads outside the repository", path.display())))
    }

    fn follow(&self, mut at: PathBuf, path: &Path, links_left: &mut usize) -> Option<PathBuf> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => at.pop().then_some(())?,
                Component::Normal(name) => {
                    at.push(name);
                    if let Some(Entry::Link(target)) = self.entries.get(&at) {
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
        matches!(self.entries.get(path), Some(Entry::File { .. }))
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.under(path).next().is_some()
    }

    /// The files and links at any depth below `folder`.
    pub fn under<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let later = self.entries.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        later.map(|(path, _)| path.as_path()).take_while(move |path| path.starts_with(folder))
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().filter(|(_, entry)| matches!(entry, Entry::File { .. })).map(|(path, _)| path.as_path())
    }

    /// Each file below `folder` as it is named from there, and where it is once links are followed.
    pub fn walk(&self, folder: &Path) -> Result<Vec<(PathBuf, PathBuf)>, Failure> {
        let (mut files, mut folders, mut steps) = (Vec::new(), vec![(PathBuf::new(), folder.to_owned(), 0)], 0);
        while let Some((prefix, at, depth)) = folders.pop() {
            for path in self.under(&at) {
                steps += 1;
                if steps > MAX_WALK || depth > MAX_LINKS {
                    let folder = folder.display();
                    return Err(Failure::Broken(format!(
                        "{folder} has a loop of links, or more than {MAX_WALK} files"
                    )));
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

    pub fn read(&self, path: &Path) -> Result<Arc<File>, Failure> {
        let Some(Entry::File { size, blob, contents }) = self.entries.get(path) else {
            return Err(Failure::Broken(format!("{} does not exist", path.display())));
        };
        let read = || {
            let bytes = match &self.commit {
                _ if *size > MAX_FILE_BYTES => return Err("it is larger than 64 MiB".to_owned()),
                Some(reader) => reader.lock().unwrap_or_else(PoisonError::into_inner).read(blob),
                None => std::fs::read(self.top.join(path)),
            };
            bytes.map(File::new).map_err(|error| error.to_string())
        };
        let contents = contents.get_or_init(read).clone();
        contents.map_err(|error| Failure::Unavailable(format!("cannot read {}: {error}", path.display())))
    }

    #[cfg(test)]
    /// A text that starts with `-> ` makes a link.
    pub fn of(files: &[(&str, &str)]) -> Self {
        let entry = |text: &str| match text.strip_prefix("-> ") {
            Some(target) => Entry::Link(target.into()),
            None => Entry::File { size: 0, blob: String::new(), contents: Ok(File::new(text)).into() },
        };
        Self { entries: files.iter().map(|(path, text)| (path.into(), entry(text))).collect(), ..Self::default() }
    }
}

/// As a person would write it: the top is `.`.
pub fn shown(path: &Path) -> String {
    if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The way from one folder to a path. Both are resolved, and start at the same place.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(from, to)| from == to).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared)).collect()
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
            assert_eq!(tree().resolve(Path::new(""), path).unwrap(), Path::new("a/b/file"), "{path}");
        }
        assert_eq!(tree().walk(Path::new("c")).unwrap(), [("folder/file".into(), "a/b/file".into())]);
    }

    #[test]
    fn no_path_leads_out() {
        for path in ["..", "a/../../a", "/a", "d/absolute/passwd", "e/up", "f/itself"] {
            let failure = tree().resolve(Path::new(""), path).unwrap_err();
            assert_eq!(failure, Failure::Broken(format!("{path} leads outside the repository")));
        }
    }

    #[test]
    fn a_loop_of_links_ends() {
        assert!(tree().walk(Path::new("g")).unwrap_err().to_string().contains("a loop of links"));
    }
}
