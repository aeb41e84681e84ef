//! The contents of a kustomization file: how it is read, and the edits that Flux and Argo CD make before they build it.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::planner::Planner;
use crate::gitops::flux;
use crate::gitops::kustomize::Image;
use crate::render::failure::Failure;
use crate::render::run::IfMissing;
use crate::repo::Tree;
use crate::repo::paths::{KUSTOMIZATION_FILE_NAMES, shown};

/// The fields that a kustomization may have. Any other field might name a file or a URL, so it is refused.
const KNOWN_FIELDS: &str = "apiVersion kind metadata openapi namePrefix nameSuffix namespace commonLabels labels \
    commonAnnotations patchesStrategicMerge patchesJson6902 patches images imageTags replacements replicas vars \
    sortOptions resources components crds bases configMapGenerator secretGenerator helmGlobals helmCharts \
    generatorOptions configurations generators transformers validators buildMetadata";

#[derive(Default)]
pub struct Kustomization {
    /// Only known fields, each in its usual spelling.
    pub fields: Map<String, Value>,
}

/// The path of the folder's kustomization file.
pub fn find_file(tree: &Tree, folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATION_FILE_NAMES
        .iter()
        .filter_map(|name| tree.resolve(folder, name).ok())
        .find(|path| tree.is_file(path))
}

impl Kustomization {
    /// The folder's kustomization, if it has one.
    pub fn read(
        planner: &mut Planner,
        tree: &Tree,
        folder: &Path,
    ) -> Result<Option<Self>, Failure> {
        let Some(path) = find_file(tree, folder) else {
            return Ok(None);
        };
        let written = match planner.read_document(tree, &path)? {
            Value::Object(written) => written,
            Value::Null => Map::new(),
            _ => return Err(Failure::Broken(format!("{} is no mapping", path.display()))),
        };
        let mut fields = Map::new();
        for (key, value) in written {
            // kustomize is written in Go, whose JSON parser matches the names of fields case-insensitively.
            let Some(field) = KNOWN_FIELDS
                .split(' ')
                .find(|field| field.eq_ignore_ascii_case(&key))
            else {
                return Err(Failure::Broken(format!(
                    "{} has the unknown field {key}",
                    path.display()
                )));
            };
            fields.insert(field.to_owned(), value);
        }
        Ok(Some(Self { fields }))
    }

    pub fn require(planner: &mut Planner, tree: &Tree, folder: &Path) -> Result<Self, Failure> {
        let kustomization = Self::read(planner, tree, folder)?;
        kustomization
            .ok_or_else(|| Failure::Broken(format!("{} has no kustomization file", shown(folder))))
    }

    /// Removes a field that is a list, and returns its items.
    pub fn take_list(&mut self, field: &str) -> Vec<Value> {
        match self.fields.remove(field) {
            Some(Value::Array(items)) => items,
            None | Some(Value::Null) => Vec::new(),
            Some(single_item) => vec![single_item],
        }
    }

    pub fn append(&mut self, field: &str, new_items: impl IntoIterator<Item = Value>) {
        let mut items = self.take_list(field);
        items.extend(new_items);
        self.fields.insert(field.to_owned(), Value::Array(items));
    }

    pub fn set_unless_empty(&mut self, field: &str, text: &str) {
        if !text.is_empty() {
            self.fields.insert(field.to_owned(), text.into());
        }
    }

    /// Merges `entries` into a field that is a map.
    pub fn merge_into(&mut self, field: &str, entries: &Value) {
        let map = self.fields.entry(field).or_insert(Value::Null);
        json_patch::merge(map, entries);
    }

    /// Merges `item` into the item of the list that has the same `name`, or adds it. A null removes a member.
    pub fn set_by_name(&mut self, field: &str, item: Value) {
        if let Some(Value::Array(items)) = self.fields.get_mut(field)
            && let Some(existing) = items
                .iter_mut()
                .find(|existing| existing["name"] == item["name"])
        {
            json_patch::merge(existing, &item);
        } else {
            self.append(field, [item]);
        }
    }

    pub fn set_image(&mut self, image: &Image) {
        let mut item = json!({"name": image.name});
        if !image.new_name.is_empty() {
            item["newName"] = json!(image.new_name);
        }
        // A new tag or a new digest takes the place of both the old tag and the old digest.
        if !image.new_tag.is_empty() || !image.digest.is_empty() {
            item["newTag"] = null_if_empty(&image.new_tag);
            item["digest"] = null_if_empty(&image.digest);
        }
        self.set_by_name("images", item);
    }

    /// Appends `paths` to `components`. They are relative to `folder`, the kustomization's folder.
    pub fn add_components(
        &mut self,
        paths: &[String],
        if_missing: IfMissing,
        tree: &Tree,
        folder: &Path,
    ) {
        let mut components = Vec::new();
        for path in paths {
            let exists = tree
                .resolve(folder, path)
                .is_ok_and(|component| tree.is_folder(&component));
            // Under `Fail`, a missing component is listed on purpose, so that staging it fails the root.
            if exists || if_missing == IfMissing::Fail {
                components.push(json!(path));
            }
        }
        self.append("components", components);
    }

    /// Adds the patches and images of a Flux Kustomization, or of a `HelmRelease`'s post-renderer.
    pub fn add_flux_patches(&mut self, spec: &flux::Patches) {
        let strategic_merges = spec.patches_strategic_merge.iter();
        self.append(
            "patches",
            strategic_merges.map(|patch| inline_patch(patch, &Value::Null)),
        );
        let patches = spec.patches.iter();
        self.append(
            "patches",
            patches.map(|entry| inline_patch(&entry.patch, &entry.target)),
        );
        let json_patches = spec.patches_json6902.iter();
        self.append(
            "patchesJson6902",
            json_patches.map(|entry| inline_patch(&entry.patch, &entry.target)),
        );
        for image in &spec.images {
            self.set_image(image);
        }
    }
}

fn null_if_empty(text: &str) -> Value {
    if text.is_empty() {
        Value::Null
    } else {
        text.into()
    }
}

/// Returns a patch entry with only the text and the target. A `path` is never passed on, since kustomize would read
/// that file.
fn inline_patch(patch: &Value, target: &Value) -> Value {
    let text = match patch {
        Value::String(text) => text.clone(),
        structured => structured.to_string(),
    };
    json!({"target": target, "patch": text})
}
