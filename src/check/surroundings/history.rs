//! Reads from Git's history which versions of a CRD have been its storage version. The API server remembers each of
//! them, and refuses a CRD that drops one until its objects have been migrated.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::check::pair::SyncedObject;
use crate::manifest::{MAX_FILE_BYTES, stored_versions};
use crate::object::Kind;
use crate::repo::{Change, File, git};

/// How many commits of one file are read.
const MAX_COMMITS: usize = 50;

/// The storage versions that one file has had, by the name of the CRD.
type VersionsByCrd = HashMap<String, BTreeSet<String>>;

#[derive(Default)]
pub struct CrdHistory {
    /// One file often has many CRDs, and its history is read once.
    by_file: Mutex<HashMap<PathBuf, VersionsByCrd>>,
}

impl CrdHistory {
    /// Returns the storage versions that the base's `crd` has had in its files, up to where HEAD left `revision`.
    pub fn storage_versions(
        &self,
        change: &Change,
        revision: &str,
        crd: SyncedObject<'_>,
    ) -> BTreeSet<String> {
        let mut by_file = self.by_file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut versions = BTreeSet::new();
        for path in &crd.root.plan().inputs {
            let has_crd = change
                .before
                .read(path)
                .is_ok_and(|file| file.contains(Kind::CRD.name) && file.contains(crd.name()));
            if !has_crd {
                continue;
            }
            // A history that cannot be read proves nothing, and the dropped version then gets a warning.
            let history = by_file.entry(path.clone()).or_insert_with(|| {
                read_history(&change.after.top, revision, path).unwrap_or_default()
            });
            versions.extend(history.get(crd.name()).into_iter().flatten().cloned());
        }
        versions
    }
}

fn read_history(top: &Path, revision: &str, path: &Path) -> Result<VersionsByCrd> {
    let named_commit = git::resolve_commit(top, revision)?;
    let base = git::merge_base(top, &named_commit).unwrap_or(named_commit);
    let mut reader = git::BlobReader::start(top)?;
    let mut history = VersionsByCrd::new();
    for id in git::earlier_blobs(top, &base, path, MAX_COMMITS)? {
        let file = File::new(reader.read(&id)?);
        if file.bytes.len() as u64 > MAX_FILE_BYTES {
            continue;
        }
        for manifest in file.manifests() {
            if manifest.identity.kind() == Kind::CRD {
                let versions = history.entry(manifest.identity.name.clone()).or_default();
                versions.extend(stored_versions(&manifest.to_value()));
            }
        }
    }
    Ok(history)
}
