//! Fetches the files and Git repositories that kustomizations name by their addresses.
//!
//! kustomize never gets such an address. A plan notes what it lacks, the main loop fetches that just before the root
//! would be built, and the root is then planned again with the files. So nothing is fetched for an unchanged root.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use rayon::prelude::*;

use super::downloads::{Download, Downloads};
use super::program;
use crate::gitops::non_empty_or;
use crate::render::failure::{Failure, without_credentials};
use crate::render::remote::RemoteResource;
use crate::repo::{Tree, git};

/// What a downloaded file is called in its tree.
pub const DOWNLOADED_FILE: &str = "remote.yaml";

type Fetched = Result<Arc<Tree>, Failure>;

#[derive(Default)]
pub struct RemoteBases {
    fetched: RwLock<HashMap<RemoteResource, Fetched>>,
}

impl RemoteBases {
    /// Returns `None` if no attempt has been made yet to fetch the resource.
    pub fn get(&self, resource: &RemoteResource) -> Option<Fetched> {
        let fetched = self.fetched.read().unwrap_or_else(PoisonError::into_inner);
        fetched.get(&resource.whole()).cloned()
    }

    pub fn fetch_all(&self, resources: &[&RemoteResource], downloads: &Downloads) {
        let wanted: BTreeSet<RemoteResource> =
            resources.iter().map(|resource| resource.whole()).collect();
        wanted.into_par_iter().for_each(|resource| {
            let result = fetch(&resource, downloads).map(Arc::new);
            let mut fetched = self.fetched.write().unwrap_or_else(PoisonError::into_inner);
            fetched.insert(resource, result);
        });
    }
}

fn fetch(resource: &RemoteResource, downloads: &Downloads) -> Result<Tree, Failure> {
    let url = resource.url();
    let shown_url = without_credentials(url);
    let is_web = url.starts_with("https://") || url.starts_with("http://");
    let is_ssh = url.starts_with("ssh://") || (!url.contains("://") && url.contains('@'));
    if !(is_web || is_ssh) || url.contains("${") {
        return Err(Failure::Unknown(format!(
            "{shown_url} is no HTTP or SSH address that Git spells out"
        )));
    }

    let timeout = downloads.settings.render_timeout;
    let mut download = Download {
        description: shown_url,
        url,
        key: format!("file\n{url}"),
        is_pinned: resource.is_pinned(),
    };
    let tree = match resource {
        RemoteResource::File { .. } => {
            let folder = downloads.get(&download, |scratch| fetch_file(url, scratch, timeout))?;
            Tree::of_folder(&folder)
        }
        RemoteResource::Repository { revision, .. } => {
            let revision = non_empty_or(revision, "HEAD");
            download.description = format!("{} at {revision}", download.description);
            download.key = format!("git\n{url}\n{revision}");
            let folder = downloads.get(&download, |scratch| {
                fetch_repository(url, revision, scratch, timeout)
            })?;
            git::resolve_commit(&folder, "FETCH_HEAD")
                .and_then(|commit| Tree::at_commit(&folder, &commit))
        }
    };
    tree.map_err(|error| Failure::Unavailable(format!("{error:#}")))
}

fn fetch_file(url: &str, scratch: &Path, timeout: Duration) -> Result<PathBuf, Failure> {
    let folder = scratch.join("file");
    std::fs::create_dir(&folder)?;
    let mut curl = Command::new("curl");
    curl.current_dir(&folder)
        .args([
            "--silent",
            "--show-error",
            "--fail",
            "--globoff",
            "--location",
        ])
        .args(["--proto", "=http,https", "--max-filesize", "64M"])
        .args(["--output", DOWNLOADED_FILE, "--url", url]);
    program::download(&mut curl, "curl", timeout, scratch)?;
    Ok(folder)
}

/// Fetches one commit. Nothing is checked out, so no filter, hook or submodule of the repository comes into play.
fn fetch_repository(
    url: &str,
    revision: &str,
    scratch: &Path,
    timeout: Duration,
) -> Result<PathBuf, Failure> {
    let mut init = git::command(scratch, &["init", "--quiet", "--template=", "repository"]);
    program::run(&mut init, "git", timeout)?;

    let folder = scratch.join("repository");
    let mut fetch = git::command(&folder, &["-c", "fetch.unpackLimit=1", "fetch", "--quiet"]);
    fetch
        .args(["--depth=1", "--no-tags", "--no-recurse-submodules"])
        .args(["--", url, revision])
        .env("GIT_ALLOW_PROTOCOL", "http:https:ssh")
        .env("GIT_TERMINAL_PROMPT", "0");
    program::download(&mut fetch, "git", timeout, scratch)?;
    Ok(folder)
}
