//! Reads the plugins that a kustomization lists under `generators`, `transformers` and `validators`, and records those
//! that are not run.

use std::path::Path;

use serde_json::Value;

use crate::gitops::scalar_texts;
use crate::render::failure::{Failure, without_credentials};
use crate::render::part::{Part, PartKind};
use crate::render::plan::kustomization::Kustomization;
use crate::render::plan::planner::Planner;
use crate::render::remote::is_remote_from;
use crate::repo::paths::shown;
use crate::repo::{File, Tree};

/// The configurations of plugins that an entry holds or names. It may name a file, or a kustomization of files.
pub fn read(
    planner: &mut Planner,
    tree: &Tree,
    folder: &Path,
    entry: &str,
    depth: usize,
) -> Result<Vec<Value>, Failure> {
    if is_inline(entry) {
        return match File::new(entry).documents(planner.budget()) {
            Ok(plugins) => Ok(plugins.to_vec()),
            Err(problem) => Err(Failure::Broken(format!(
                "a plugin in {}: {problem}",
                shown(folder)
            ))),
        };
    }
    if is_remote_from(tree, folder, entry) || depth > 1 {
        return Err(not_plain_files(entry));
    }
    let path = tree.resolve(folder, entry)?;
    let Some(kustomization) = Kustomization::read(planner, tree, &path)? else {
        return planner.read_documents(tree, &path);
    };
    // A patch in that kustomization could give a plugin another file to read.
    let harmless_fields = ["apiVersion", "kind", "metadata", "resources"];
    if !kustomization
        .fields
        .keys()
        .all(|field| harmless_fields.contains(&field.as_str()))
    {
        return Err(not_plain_files(entry));
    }
    let mut plugins = Vec::new();
    if let Some(Value::Array(resources)) = kustomization.fields.get("resources") {
        for resource in resources {
            plugins.extend(read(planner, tree, &path, text_of(resource), depth + 1)?);
        }
    }
    Ok(plugins)
}

/// Records a plugin that is not run. Skipping a generator only omits its objects. Skipping a transformer fails the
/// root, since it could change any object. A validator changes nothing.
pub fn leave_out(
    planner: &mut Planner,
    tree: &Tree,
    folder: &Path,
    field: &str,
    plugin: &Value,
) -> Result<(), Failure> {
    for text in scalar_texts(plugin) {
        if let Ok(path) = tree.resolve(folder, text) {
            planner.note_unrendered_input(tree, &path);
        }
    }
    let kind = text_of(&plugin["kind"]);
    let name = text_of(&plugin["metadata"]["name"]);
    let description = format!("the plugin {kind} {name}");
    match field {
        "generators" => {
            let lower_case = kind.to_lowercase();
            let makes_secrets = lower_case.contains("sops") || lower_case.contains("secret");
            let part_kind = if makes_secrets {
                PartKind::SecretGenerator
            } else {
                PartKind::Generator
            };
            planner.note_missing_part(Part::new(part_kind, format!("{kind} {name}")), description);
            Ok(())
        }
        "transformers" => Err(Failure::Unknown(format!("{description} is not run"))),
        _ => Ok(()),
    }
}

/// Whether the plugin is built into kustomize. A `List` kind does not count, since its items could be any plugin.
pub fn is_built_in(plugin: &Value) -> bool {
    plugin["apiVersion"] == "builtin" && !text_of(&plugin["kind"]).ends_with("List")
}

/// Whether an entry is YAML, and not a path.
pub fn is_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.starts_with('{')
}

pub fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn not_plain_files(entry: &str) -> Failure {
    Failure::Unknown(format!(
        "its plugins in {} are not plain files",
        without_credentials(entry)
    ))
}
