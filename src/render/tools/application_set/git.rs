//! The Git generator of an `ApplicationSet`, which gives parameters for each folder or file that its patterns match.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::gitops::argo::{self, normalized_name};
use crate::render::failure::Failure;
use crate::render::plan::paths::{deep_glob, fixed_folder, shell_glob, top};
use crate::render::plan::{Checkout, Planner, SourceRef};
use crate::repo::Tree;
use crate::repo::paths::{folder_of, shown};

#[derive(Clone, Copy)]
enum Matching {
    Folders,
    Files,
}

pub fn parameter_sets(
    planner: &mut Planner,
    spec: &argo::GitGenerator,
) -> Result<Vec<Value>, Failure> {
    let mut parameter_sets = Vec::new();
    if !spec.directories.is_empty() {
        for folder in matches(planner, spec, Matching::Folders)?.keys() {
            parameter_sets.push(path_parameters(spec, folder, folder));
        }
        return Ok(parameter_sets);
    }

    for (file, tree) in matches(planner, spec, Matching::Files)? {
        let of_path = path_parameters(spec, folder_of(&file), &file);
        // A file holds one set of parameters, or a list of them.
        let sets_in_file = match planner.read_document(&tree, &tree.resolve(top(), &file)?)? {
            Value::Array(sets) => sets,
            single_set => vec![single_set],
        };
        for mut parameters in sets_in_file {
            json_patch::merge(&mut parameters, &of_path);
            parameter_sets.push(parameters);
        }
    }
    Ok(parameter_sets)
}

/// The paths that a pattern matches and none excludes, each with the tree that it is in.
fn matches(
    planner: &mut Planner,
    spec: &argo::GitGenerator,
    matching: Matching,
) -> Result<BTreeMap<PathBuf, Arc<Tree>>, Failure> {
    let repository = SourceRef::of_argo(&spec.repo_url, &spec.revision);
    let entries = match matching {
        Matching::Folders => &spec.directories,
        Matching::Files => &spec.files,
    };
    let mut included = BTreeMap::new();
    let mut excluded = BTreeSet::new();
    for entry in entries {
        let pattern = entry.path.trim_start_matches("./");
        let checkout = planner.checkout(&repository, fixed_folder(pattern))?;
        let paths = match matching {
            Matching::Folders => matching_folders(&checkout, &entry.path),
            Matching::Files => matching_files(&checkout, pattern)?,
        };
        for path in paths {
            if entry.exclude {
                excluded.insert(path.to_owned());
            } else {
                included.insert(path.to_owned(), checkout.tree.clone());
            }
        }
    }
    included.retain(|path, _| !excluded.contains(path));
    Ok(included)
}

/// Returns the folders that match. Argo CD uses Go's `path.Match` on the pattern as it is written. So `**` is the same
/// as `*`, braces are ordinary characters, and a pattern that is malformed or starts with `./` matches nothing.
fn matching_folders<'a>(checkout: &'a Checkout, pattern: &str) -> BTreeSet<&'a Path> {
    let as_glob = pattern
        .replace("**", "*")
        .replace('{', "\\{")
        .replace('}', "\\}");
    let Ok(glob) = shell_glob(&as_glob) else {
        return BTreeSet::new();
    };
    let files = checkout.tree.under(&checkout.path);
    let mut folders: BTreeSet<&Path> = files.flat_map(|file| file.ancestors().skip(1)).collect();
    folders.retain(|folder| *folder != top() && !is_hidden(folder) && glob.is_match(folder));
    folders
}

/// Returns the files that match. Argo CD uses `git ls-files`, in which `*` crosses folders.
fn matching_files<'a>(
    checkout: &'a Checkout,
    pattern: &str,
) -> Result<BTreeSet<&'a Path>, Failure> {
    let glob = deep_glob(pattern)?;
    let files = checkout.tree.under(&checkout.path);
    Ok(files.filter(|file| glob.is_match(file)).collect())
}

fn is_hidden(path: &Path) -> bool {
    path.iter()
        .any(|part| part.as_encoded_bytes().starts_with(b"."))
}

/// The parameters under `path`. `matched` is a file in `folder`, or that folder itself.
fn path_parameters(spec: &argo::GitGenerator, folder: &Path, matched: &Path) -> Value {
    let segments: Vec<_> = folder
        .iter()
        .map(|segment| segment.to_string_lossy())
        .collect();
    let basename = last_part(folder);
    let filename = last_part(matched);
    let parameters = json!({"path": {
        "path": shown(folder),
        "segments": segments,
        "basename": basename,
        "basenameNormalized": normalized_name(&basename),
        "filename": filename,
        "filenameNormalized": normalized_name(&filename),
    }});
    if spec.path_param_prefix.is_empty() {
        return parameters;
    }
    json!({&spec.path_param_prefix: parameters})
}

fn last_part(path: &Path) -> String {
    match path.file_name() {
        Some(name) => name.to_string_lossy().into_owned(),
        None => ".".to_owned(),
    }
}
