//! The edits that Flux and Argo CD make to a kustomization before they build it.

use std::path::Path;

use serde_json::{Value, json};

use super::kustomization::{Kustomization, append};
use crate::check::render::tree::Tree;
use crate::check::values::{items, members, text};

/// What the two tools write alike. `namespace` is the key that `spec` has it under.
pub fn shared(fields: &mut Kustomization, spec: &Value, namespace: &str, tree: &Tree, folder: &Path) {
    for (key, field) in [(namespace, "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")] {
        if !text(&spec[key]).is_empty() {
            fields.insert(field.to_owned(), spec[key].clone());
        }
    }
    append(fields, "patches", items(&spec["patches"]).iter().cloned());
    let is_wanted = |component: &&Value| {
        spec["ignoreMissingComponents"] != true
            || tree.resolve(folder, text(component)).is_ok_and(|path| tree.is_folder(&path))
    };
    append(fields, "components", items(&spec["components"]).iter().filter(is_wanted).cloned());
}

/// Merges `entry` into the item of the same name, or adds it. A null removes a member.
pub fn set_by_name(fields: &mut Kustomization, field: &str, entry: &Value) {
    let listed = fields.get_mut(field).and_then(Value::as_array_mut);
    if let Some(item) = listed.and_then(|listed| listed.iter_mut().find(|item| item["name"] == entry["name"])) {
        json_patch::merge(item, entry);
    } else {
        append(fields, field, [entry.clone()]);
    }
}

/// A tag and a digest each take the place of both.
pub fn set_image(fields: &mut Kustomization, name: &str, new_name: &str, tag: &str, digest: &str) {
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

/// Flux's patches in their older forms, and its images.
pub fn flux(fields: &mut Kustomization, spec: &Value) {
    let merges = items(&spec["patchesStrategicMerge"]).iter().map(|patch| patch.to_string().into());
    append(fields, "patchesStrategicMerge", merges);
    let inline = |patch: &Value| json!({"target": patch["target"], "patch": patch["patch"].to_string()});
    append(fields, "patchesJson6902", items(&spec["patchesJson6902"]).iter().map(inline));
    for image in items(&spec["images"]) {
        let [name, new_name, tag, digest] = ["name", "newName", "newTag", "digest"].map(|key| text(&image[key]));
        set_image(fields, name, new_name, tag, digest);
    }
}

/// What Argo CD does with `kustomize edit`. `expand` fills in its build environment.
pub fn argo(fields: &mut Kustomization, options: &Value, expand: &dyn Fn(&str) -> String) {
    for image in items(&options["images"]).iter().map(|image| expand(text(image))) {
        let (name, new) = image.split_once('=').unwrap_or(("", &image));
        let (new, digest) = new.split_once('@').unwrap_or((new, ""));
        let (new, tag) = new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((new, ""));
        set_image(fields, if name.is_empty() { new } else { name }, new, tag, digest);
    }
    for replica in items(&options["replicas"]) {
        let count = text(&replica["count"]).parse::<i64>().map_or_else(|_| replica["count"].clone(), Value::from);
        set_by_name(fields, "replicas", &json!({"name": replica["name"], "count": count}));
    }
    let expanded = |pairs: &Value| -> Value {
        members(pairs).map(|(key, value)| (key.clone(), Value::from(expand(text(value))))).collect()
    };
    let mut merge = |field: &str, pairs: &Value| {
        if pairs.is_object() {
            json_patch::merge(fields.entry(field).or_insert(Value::Null), pairs);
        }
    };
    let (annotations, labels) = (&options["commonAnnotations"], expanded(&options["commonLabels"]));
    let expands = options["commonAnnotationsEnvsubst"] == true;
    merge("commonAnnotations", &if expands { expanded(annotations) } else { annotations.clone() });
    if options["labelWithoutSelector"] == true {
        append(
            fields,
            "labels",
            [json!({"pairs": labels, "includeTemplates": options["labelIncludeTemplates"] == true})],
        );
    } else if options["commonLabels"].is_object() {
        merge("commonLabels", &labels);
    }
}
