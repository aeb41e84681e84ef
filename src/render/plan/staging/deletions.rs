//! Finds the objects that a kustomization's patches delete, for a root that is taken as it is written.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::gitops::{flux, non_empty_or, read_lenient};
use crate::render::placement::DeletedObject;
use crate::render::plan::kustomization::Kustomization;
use crate::repo::{Budget, File, Tree};

pub fn deleted_by(
    kustomization: &Kustomization,
    tree: &Tree,
    folder: &Path,
    budget: &Budget,
) -> BTreeSet<DeletedObject> {
    let lists = ["patches", "patchesStrategicMerge"].map(|field| kustomization.fields.get(field));
    let entries = lists
        .into_iter()
        .flatten()
        .filter_map(Value::as_array)
        .flatten();
    let mut deleted = BTreeSet::new();
    for entry in entries {
        let Some(path_or_text) = [entry, &entry["path"], &entry["patch"]]
            .into_iter()
            .find_map(Value::as_str)
        else {
            continue;
        };
        let from_tree = tree
            .resolve(folder, path_or_text)
            .and_then(|path| tree.read(&path));
        let file = from_tree.unwrap_or_else(|_| File::new(path_or_text));
        // Which objects a selector matches is known only from the build.
        let target = &entry["target"];
        let has_selector =
            !target["labelSelector"].is_null() || !target["annotationSelector"].is_null();
        if has_selector || !file.contains("$patch") {
            continue;
        }
        for patch in file.documents(budget).unwrap_or_default() {
            if patch["$patch"] == "delete" {
                deleted.insert(object_of(patch, target));
            }
        }
    }
    deleted
}

/// A patch with a `target` applies to that, whatever kind and name it has itself.
fn object_of(patch: &Value, target: &Value) -> DeletedObject {
    let own_kind = patch["kind"].as_str().unwrap_or_default();
    let api_version = patch["apiVersion"].as_str().unwrap_or_default();
    let own_group = api_version
        .split_once('/')
        .map_or("", |(group, _version)| group);
    if target.is_null() {
        return DeletedObject {
            group: own_group.to_owned(),
            kind: own_kind.to_owned(),
            name: read_lenient(&patch["metadata"]["name"]),
        };
    }
    let target: flux::Selector = read_lenient(target);
    let is_own_kind = target.kind.is_empty() || target.kind == own_kind;
    DeletedObject {
        group: non_empty_or(&target.group, if is_own_kind { own_group } else { "" }).to_owned(),
        kind: non_empty_or(&target.kind, own_kind).to_owned(),
        name: target.name,
    }
}
