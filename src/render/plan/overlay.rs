//! The edits that Flux and Argo CD make to a kustomization before they build it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::kustomization::{Kustomization, append};
use crate::gitops::kustomize::Image;
use crate::gitops::{argo, flux, or};
use crate::repo::Tree;

/// Sets the namespace, the prefix and the suffix, where they are given.
pub fn rename(fields: &mut Kustomization, values: [&String; 3]) {
    let given = ["namespace", "namePrefix", "nameSuffix"]
        .into_iter()
        .zip(values)
        .filter(|(_, value)| !value.is_empty());
    fields.extend(given.map(|(field, value)| (field.to_owned(), json!(value))));
}

pub fn add_components(
    fields: &mut Kustomization,
    names: &[String],
    are_optional: bool,
    tree: &Tree,
    folder: &Path,
) {
    let is_there = |name: &String| {
        tree.resolve(folder, name)
            .is_ok_and(|path| tree.is_folder(&path))
    };
    append(
        fields,
        "components",
        names
            .iter()
            .filter(|name| !are_optional || is_there(name))
            .map(|name| json!(name)),
    );
}

/// Merges `item` into that of the same name, or adds it. A null removes a member.
fn set_by_name(fields: &mut Kustomization, field: &str, item: &Value) {
    let listed = fields.get_mut(field).and_then(Value::as_array_mut);
    match listed.and_then(|listed| {
        listed
            .iter_mut()
            .find(|known| known["name"] == item["name"])
    }) {
        Some(known) => json_patch::merge(known, item),
        None => append(fields, field, [item.clone()]),
    }
}

/// A tag and a digest each take the place of both.
fn set_image(fields: &mut Kustomization, [name, new_name, tag, digest]: [&str; 4]) {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let mut image = json!({"name": name});
    if !new_name.is_empty() {
        image["newName"] = new_name.into();
    }
    if !tag.is_empty() || !digest.is_empty() {
        (image["newTag"], image["digest"]) = (given(tag).into(), given(digest).into());
    }
    set_by_name(fields, "images", &image);
}

/// Only the text and the target of each patch, since a `path` would name a file.
pub fn flux(fields: &mut Kustomization, spec: &flux::Patches) {
    let inline = |patch: &Value, target: &Value| json!({"target": target, "patch": patch.as_str().map_or_else(|| patch.to_string(), str::to_owned)});
    append(
        fields,
        "patches",
        spec.patches_strategic_merge
            .iter()
            .map(|patch| inline(patch, &Value::Null)),
    );
    append(
        fields,
        "patches",
        spec.patches.iter().map(|it| inline(&it.patch, &it.target)),
    );
    append(
        fields,
        "patchesJson6902",
        spec.patches_json6902
            .iter()
            .map(|it| inline(&it.patch, &it.target)),
    );
    for Image {
        name,
        new_name,
        new_tag,
        digest,
    } in &spec.images
    {
        set_image(fields, [name, new_name, new_tag, digest]);
    }
}

/// What Argo CD does with `kustomize edit`. `expand` fills in its build environment.
pub fn argo(
    fields: &mut Kustomization,
    options: &argo::Kustomize,
    expand: &dyn Fn(&str) -> String,
) {
    rename(
        fields,
        [
            &options.namespace,
            &options.name_prefix,
            &options.name_suffix,
        ],
    );
    append(fields, "patches", options.patches.iter().cloned());
    for image in options.images.iter().map(|image| expand(image)) {
        let (name, new) = image.split_once('=').unwrap_or(("", &image));
        let (new, digest) = new.split_once('@').unwrap_or((new, ""));
        let (new, tag) = new
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'))
            .unwrap_or((new, ""));
        set_image(fields, [or(name, new), new, tag, digest]);
    }
    for argo::Replicas { name, count } in &options.replicas {
        set_by_name(
            fields,
            "replicas",
            &json!({"name": name, "count": count.parse::<i64>().ok()}),
        );
    }
    let expanded = |pairs: &BTreeMap<String, String>| {
        Value::from_iter(pairs.iter().map(|(key, value)| (key, expand(value))))
    };
    let (annotations, labels) = (
        &options.common_annotations,
        expanded(&options.common_labels),
    );
    let annotations = if options.common_annotations_envsubst {
        expanded(annotations)
    } else {
        json!(annotations)
    };
    json_patch::merge(
        fields.entry("commonAnnotations").or_insert(Value::Null),
        &annotations,
    );
    if options.label_without_selector {
        append(
            fields,
            "labels",
            [json!({"pairs": labels, "includeTemplates": options.label_include_templates})],
        );
    } else if !options.common_labels.is_empty() {
        json_patch::merge(fields.entry("commonLabels").or_insert(Value::Null), &labels);
    }
}
