//! Finds the files of a kustomization's remote entry: in this repository, in a `--git-source`, or among the downloads.

use std::path::Path;
use std::sync::Arc;

use super::paths::resolve_from_top;
use super::planner::{Checkout, Planner};
use super::source_ref::SourceRef;
use crate::render::failure::{Failure, without_credentials};
use crate::render::remote::RemoteResource;
use crate::render::run::DOWNLOADED_FILE;
use crate::repo::{File, Tree};

pub enum RemoteFiles {
    File(Arc<File>),
    Folder(Checkout),
    /// The root is planned again once the resource has been fetched, before it is built.
    NotFetchedYet,
}

pub fn find(planner: &mut Planner, resource: &RemoteResource) -> Result<RemoteFiles, Failure> {
    match resource {
        RemoteResource::File { url } => {
            if let Some(file) = planner.sources.mapped_file(url) {
                return Ok(RemoteFiles::File(file));
            }
            match downloaded(planner, resource)? {
                Some(tree) => Ok(RemoteFiles::File(tree.read(Path::new(DOWNLOADED_FILE))?)),
                None => Ok(RemoteFiles::NotFetchedYet),
            }
        }
        RemoteResource::Repository {
            url,
            revision,
            path,
        } => {
            let source = SourceRef::of_argo(url, revision);
            if planner.sources.is_at_hand(&source) {
                return planner.checkout(&source, path).map(RemoteFiles::Folder);
            }
            let Some(tree) = downloaded(planner, resource)? else {
                return Ok(RemoteFiles::NotFetchedYet);
            };
            let path = resolve_from_top(&tree, path)?;
            Ok(RemoteFiles::Folder(Checkout { tree, path }))
        }
    }
}

/// The remote file that a patch, a generator or a chart's values name. Until it has been fetched, a file that holds
/// only its address stands in for it, so that a new address counts as a change.
pub fn file(planner: &mut Planner, url: &str) -> Result<Arc<File>, Failure> {
    let resource = RemoteResource::File {
        url: url.to_owned(),
    };
    match find(planner, &resource)? {
        RemoteFiles::File(file) => Ok(file),
        _ => Ok(File::new(format!("# {}", without_credentials(url)))),
    }
}

fn downloaded(
    planner: &mut Planner,
    resource: &RemoteResource,
) -> Result<Option<Arc<Tree>>, Failure> {
    planner.sources.note_address(resource.url());
    let fetched = planner.sources.templates.runner.remote_bases.get(resource);
    if fetched.is_none() && planner.sources.runs_programs {
        planner.plan.unfetched.insert(resource.clone());
    }
    fetched.transpose()
}
