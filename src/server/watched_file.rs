//! Notices that a file has changed, for the `reload` module.
//!
//! Contents are polled and compared, because a mounted `ConfigMap` or Secret changes by the swap of a symlink.

use std::path::{Path, PathBuf};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The bytes of a file, or `None` if it could not be read.
type Contents = Option<Vec<u8>>;

/// A file, with the contents that it had when it was last acted on.
pub struct WatchedFile {
    path: PathBuf,
    contents: Contents,
}

impl WatchedFile {
    /// Starts watching the file. Call this before the file is first loaded, so that a change in between is not missed.
    pub fn new(path: PathBuf) -> Self {
        let contents = read(&path);
        Self { path, contents }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn contents(&self) -> Option<&[u8]> {
        self.contents.as_deref()
    }

    /// Returns a copy for a task to watch, and forgets the contents in `self`. A later copy, for a restarted task,
    /// therefore sees the file as changed and loads it again.
    pub fn take(&mut self) -> Self {
        Self {
            path: self.path.clone(),
            contents: self.contents.take(),
        }
    }
}

/// Waits until any of the files has new contents, and notes them. Since a file may be half written, all of them must
/// be the same in two polls in a row.
pub async fn wait_for_change(files: &mut [&mut WatchedFile]) {
    let known: Vec<Contents> = files.iter().map(|file| file.contents.clone()).collect();
    let mut previous = known.clone();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let current: Vec<Contents> = files.iter().map(|file| read(&file.path)).collect();
        if current == previous && current != known {
            for (file, contents) in files.iter_mut().zip(current) {
                file.contents = contents;
            }
            return;
        }
        previous = current;
    }
}

fn read(path: &Path) -> Contents {
    // Skip anything but a regular file. A pipe can be read only once, and the loader needs that read.
    if !path.is_file() {
        return None;
    }
    std::fs::read(path).ok()
}
