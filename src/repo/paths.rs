//! Paths, mostly without asking the file system.

use std::path::{Component, Path, PathBuf};

pub const KUSTOMIZATION_FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub fn is_kustomization(path: &Path) -> bool {
    KUSTOMIZATION_FILE_NAMES
        .iter()
        .any(|name| path.ends_with(name))
}

/// The canonical form of as much of the path as exists, and then the rest.
pub fn resolved(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve = |start: &Path| {
        Some(joined(
            &start.canonicalize().ok()?,
            absolute.strip_prefix(start).ok()?,
        ))
    };
    absolute
        .ancestors()
        .find_map(resolve)
        .unwrap_or_else(|| absolute.clone())
}

/// Follows `.` and `..`, and no links.
pub fn joined(folder: &Path, relative: &Path) -> PathBuf {
    relative
        .components()
        .fold(folder.to_owned(), |mut path, component| {
            match component {
                Component::ParentDir => _ = path.pop(),
                Component::CurDir => {}
                _ => path.push(component),
            }
            path
        })
}

/// The way from one folder to a path. Both are resolved, and start at the same place.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from
        .components()
        .zip(to.components())
        .take_while(|(from, to)| from == to)
        .count();
    from.components()
        .skip(shared)
        .map(|_| Component::ParentDir)
        .chain(to.components().skip(shared))
        .collect()
}

/// As a person would write it: the top is `.`.
pub fn shown(path: &Path) -> String {
    if path.as_os_str().is_empty() {
        ".".to_owned()
    } else {
        path.display().to_string()
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

// TRANSITION: use KUSTOMIZATION_FILE_NAMES
pub use KUSTOMIZATION_FILE_NAMES as KUSTOMIZATIONS;
