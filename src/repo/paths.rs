//! Small operations on paths, for the `repo`, `render` and `check` modules. Only `resolved` and `working_directory`
//! access the file system.

use std::path::{Component, Path, PathBuf};

/// kustomize looks for a file with one of these names.
pub const KUSTOMIZATION_FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub fn is_kustomization(path: &Path) -> bool {
    KUSTOMIZATION_FILE_NAMES
        .iter()
        .any(|name| path.ends_with(name))
}

/// The absolute path, with links followed. Unlike `canonicalize`, this works for a path whose end does not exist.
pub fn resolved(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    for ancestor in absolute.ancestors() {
        if let Ok(existing_part) = ancestor.canonicalize()
            && let Ok(rest) = absolute.strip_prefix(ancestor)
        {
            return joined(&existing_part, rest);
        }
    }
    absolute
}

pub(super) fn working_directory() -> PathBuf {
    resolved(Path::new("."))
}

/// Joins two paths and works out `.` and `..` from their text, so that no link is followed.
pub fn joined(folder: &Path, relative: &Path) -> PathBuf {
    let mut path = folder.to_owned();
    for component in relative.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                path.pop();
            }
            _ => path.push(component),
        }
    }
    path
}

/// The relative path that leads from the folder `from` to `to`. Both must be resolved, and start at the same place.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared_length = from
        .components()
        .zip(to.components())
        .take_while(|(in_from, in_to)| in_from == in_to)
        .count();
    let up = from
        .components()
        .skip(shared_length)
        .map(|_| Component::ParentDir);
    let down = to.components().skip(shared_length);
    up.chain(down).collect()
}

/// The path as a person would write it. The top of a tree has the empty path, and is shown as `.`.
pub fn shown(path: &Path) -> String {
    if path.as_os_str().is_empty() {
        ".".to_owned()
    } else {
        path.display().to_string()
    }
}

/// The folder that holds `path`. The top is its own folder.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
