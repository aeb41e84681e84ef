//! The files that Flux's source-controller and source-watcher build from a repository, for a Kustomization or a
//! `HelmRelease` to use.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::path::Path;
use std::sync::Arc;

use globset::GlobMatcher;

use super::paths::{fixed_folder, shell_glob, top};
use super::planner::Planner;
use super::source_ref::SourceRef;
use crate::gitops::flux::{self, Reference};
use crate::gitops::read_lenient;
use crate::render::failure::Failure;
use crate::repo::Tree;
use crate::repo::paths::folder_of;

pub struct Artifact {
    pub tree: Arc<Tree>,
    /// The source's `spec.ignore`, in the format of a `.gitignore`.
    pub ignore: Option<String>,
}

/// The files of a Flux source, in which the root uses `path`.
pub fn of_source(
    planner: &mut Planner,
    source: &Reference,
    path: &str,
) -> Result<Artifact, Failure> {
    match planner.find(source) {
        Some(object) if object.identity.kind == "ArtifactGenerator" => {
            of_generator(planner, source, &object.spec())
        }
        _ => of_repository(planner, source, path),
    }
}

fn of_repository(
    planner: &mut Planner,
    source: &Reference,
    path: &str,
) -> Result<Artifact, Failure> {
    let spec: flux::Repository = match planner.find(source) {
        Some(object) => object.spec(),
        None => flux::Repository::default(),
    };
    let mut tree = planner
        .checkout(&SourceRef::of_flux(source, &spec), path)?
        .tree;
    if !spec.sparse_checkout.is_empty() {
        tree = Arc::new(sparse_checkout(&tree, &spec.sparse_checkout));
    }
    Ok(Artifact {
        tree,
        ignore: spec.ignore,
    })
}

fn sparse_checkout(tree: &Tree, folders: &[String]) -> Tree {
    let mut sparse = Tree::default();
    for folder in folders {
        let folder = Path::new(folder.trim_start_matches("./"));
        for path in tree.under(folder) {
            sparse.copy(tree, path, path.to_owned());
        }
    }
    sparse
}

/// The `ExternalArtifact` that `wanted` names, which an `ArtifactGenerator` puts together from other sources.
fn of_generator(
    planner: &mut Planner,
    wanted: &Reference,
    generator: &flux::ArtifactGenerator,
) -> Result<Artifact, Failure> {
    let mut tree = Tree::default();
    let artifacts = generator
        .artifacts
        .iter()
        .filter(|artifact| artifact.name == wanted.name);
    for copy in artifacts.flat_map(|artifact| &artifact.copy) {
        // `from` has the form `@ALIAS/PATTERN`.
        let (alias, pattern) = copy
            .from
            .trim_start_matches('@')
            .split_once('/')
            .unwrap_or_default();
        let Some(source) = generator
            .sources
            .iter()
            .find(|source| source["alias"] == alias)
        else {
            return Err(Failure::Broken(format!("{wanted} has no source {alias}")));
        };
        let source = read_lenient::<Reference>(source).with_default_namespace(&wanted.namespace);
        let repository = of_repository(planner, &source, fixed_folder(pattern))?;
        copy_into(&mut tree, &repository.tree, pattern, copy)?;
    }
    Ok(Artifact {
        tree: Arc::new(tree),
        ignore: None,
    })
}

/// Copies as `cp` would. A folder or a file goes into the target, and the matches of a glob keep the part of their path
/// that follows the folder before the first wildcard.
fn copy_into(
    artifact: &mut Tree,
    source: &Tree,
    pattern: &str,
    copy: &flux::CopyOperation,
) -> Result<(), Failure> {
    let strategy = &copy.strategy;
    if !strategy.is_empty() && strategy != "Overwrite" {
        return Err(Failure::Unknown(format!(
            "its artifact is made with the strategy {strategy}"
        )));
    }
    let to = copy
        .to
        .trim_start_matches("@artifact")
        .trim_start_matches('/');
    let target = Tree::default().resolve(top(), to)?;
    let mut exclusions = Vec::new();
    for exclusion in &copy.exclude {
        exclusions.push(shell_glob(exclusion)?);
    }
    let glob = shell_glob(pattern.trim_end_matches('/'))?;

    let from = Path::new(pattern);
    let is_target_folder = to.is_empty() || to.ends_with('/');
    if source.is_file(from) && !is_target_folder {
        artifact.copy(source, from, target);
        return Ok(());
    }
    let base = if source.is_folder(from) {
        folder_of(from)
    } else {
        Path::new(fixed_folder(pattern))
    };
    for path in source.under(base) {
        let relative_path = path.strip_prefix(base).unwrap_or(path);
        let is_matched = path
            .ancestors()
            .any(|file_or_folder| glob.is_match(file_or_folder));
        if is_matched && !is_excluded(path, relative_path, &exclusions) {
            let resolved_path = source.resolve(top(), path)?;
            artifact.copy(source, &resolved_path, target.join(relative_path));
        }
    }
    Ok(())
}

fn is_excluded(path: &Path, relative_path: &Path, exclusions: &[GlobMatcher]) -> bool {
    let file_name = path.file_name().unwrap_or_default();
    exclusions
        .iter()
        .any(|glob| glob.is_match(path) || glob.is_match(relative_path) || glob.is_match(file_name))
}
