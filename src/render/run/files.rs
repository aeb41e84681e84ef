//! The input files of one run of kustomize or Helm, and the temporary folder that they are written to.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use crate::render::failure::Failure;
use crate::repo::File;

const MAX_STAGED_BYTES: usize = 256 << 20;

/// Files by their relative paths.
pub type Files = BTreeMap<PathBuf, Arc<File>>;

/// A new folder that holds these files and nothing else.
pub fn write_to_temporary_folder(files: &Files) -> Result<TempDir, Failure> {
    let total_bytes: usize = files.values().map(|file| file.bytes.len()).sum();
    if total_bytes > MAX_STAGED_BYTES {
        return Err(Failure::Unavailable(
            "its files are larger than 256 MiB".to_owned(),
        ));
    }
    let folder = tempfile::tempdir()?;
    for (relative_path, file) in files {
        let path = folder.path().join(relative_path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        // Never overwrite a file. On a case-insensitive file system, another file could otherwise overwrite a
        // kustomization that has been checked.
        let mut created = fs::File::create_new(path)?;
        created.write_all(&file.bytes)?;
    }
    Ok(folder)
}
