//! Paths and glob patterns as Flux and Argo CD write them, for planning.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::render::failure::Failure;
use crate::repo::Tree;
use crate::repo::paths::shown;

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// The folder at the top of a tree.
pub fn top() -> &'static Path {
    Path::new("")
}

/// Resolves a path relative to the top of a source. For both Flux and Argo CD, a leading slash means that top.
pub fn resolve_from_top(tree: &Tree, path: &str) -> Result<PathBuf, Failure> {
    Ok(tree.resolve(top(), path.trim_start_matches('/'))?)
}

/// Fails unless the `path` of a root is a folder.
pub fn require_folder(tree: &Tree, path: &Path) -> Result<(), Failure> {
    if !tree.is_folder(path) {
        return Err(Failure::Broken(format!(
            "its path {} does not exist",
            shown(path)
        )));
    }
    Ok(())
}

pub fn is_glob(text: &str) -> bool {
    text.contains(GLOB_CHARACTERS)
}

/// The deepest folder that contains everything a path or pattern can match.
pub fn fixed_folder(pattern: &str) -> &str {
    let fixed_start = pattern.split(GLOB_CHARACTERS).next().unwrap_or_default();
    fixed_start
        .rsplit_once('/')
        .map_or("", |(folder, _name)| folder)
}

/// A glob in which `*` stops at a slash.
pub fn shell_glob(pattern: &str) -> Result<GlobMatcher, Failure> {
    compile(GlobBuilder::new(pattern).literal_separator(true))
}

/// A glob in which one `*` already crosses folders. So `**` is nothing special, and `**/` matches only where the path
/// has a slash.
pub fn deep_glob(pattern: &str) -> Result<GlobMatcher, Failure> {
    compile(&GlobBuilder::new(&pattern.replace("**", "*")))
}

fn compile(builder: &GlobBuilder) -> Result<GlobMatcher, Failure> {
    let glob = builder
        .build()
        .map_err(|error| Failure::Broken(error.to_string()))?;
    Ok(glob.compile_matcher())
}
