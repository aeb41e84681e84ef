//! Where the bytes of a `Tree`'s file are. They are read when they are first asked for, and then kept.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::file::File;
use super::git::{Blob, BlobReader};
use crate::manifest::{MAX_FILE_BYTES, TooLarge, read_argument};

pub(super) enum Storage {
    Disk(PathBuf),
    /// A blob in a commit. All files of a commit share one reader.
    Git {
        reader: Arc<Mutex<BlobReader>>,
        blob: Blob,
    },
    Memory(Arc<File>),
}

impl Storage {
    pub fn load(&self) -> io::Result<Arc<File>> {
        match self {
            Self::Disk(path) => read_argument(path).map(File::new),
            Self::Git { reader, blob } => {
                if blob.size > MAX_FILE_BYTES {
                    return Err(io::Error::other(TooLarge));
                }
                let mut reader = reader.lock().unwrap_or_else(PoisonError::into_inner);
                reader.read(&blob.id).map(File::new)
            }
            Self::Memory(file) => Ok(file.clone()),
        }
    }
}

/// A file that may not have been read yet.
pub(super) struct LazyFile {
    pub storage: Storage,
    /// The file's path in the checkout that is being checked, whether or not the file was edited. It is `None` for a
    /// file from elsewhere, such as a downloaded chart.
    pub path_in_change: Option<PathBuf>,
    loaded: OnceLock<Result<Arc<File>, String>>,
}

impl LazyFile {
    pub fn new(storage: Storage, path_in_change: Option<PathBuf>) -> Self {
        Self {
            storage,
            path_in_change,
            loaded: OnceLock::new(),
        }
    }

    /// The file, or why it cannot be read.
    pub fn get(&self) -> Result<Arc<File>, String> {
        let load = || self.storage.load().map_err(|error| error.to_string());
        self.loaded.get_or_init(load).clone()
    }
}
