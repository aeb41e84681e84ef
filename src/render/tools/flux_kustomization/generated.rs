//! The kustomization that kustomize-controller generates for a folder that has none.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::render::failure::Failure;
use crate::render::plan::Planner;
use crate::render::plan::artifact::Artifact;
use crate::render::plan::ignore_rules::IgnoreRules;
use crate::render::plan::kustomization::Kustomization;
use crate::repo::paths::{folder_of, is_kustomization};

/// Lists every YAML file below `folder`. A subfolder that has a kustomization is listed in place of its files.
pub fn kustomization_for(
    planner: &mut Planner,
    artifact: &Artifact,
    folder: &Path,
) -> Result<Kustomization, Failure> {
    let ignore_rules = IgnoreRules::read(planner, artifact, folder)?;
    let files: Vec<&Path> = artifact
        .tree
        .under(folder)
        .filter(|file| !ignore_rules.ignores(file))
        .collect();
    let kustomized_folders: BTreeSet<&Path> = files
        .iter()
        .filter(|file| is_kustomization(file))
        .map(|file| folder_of(file))
        .collect();

    let mut resources = BTreeSet::new();
    for file in files {
        let outermost = file
            .ancestors()
            .filter(|above| kustomized_folders.contains(above))
            .last();
        if let Some(kustomized_folder) = outermost {
            resources.insert(kustomized_folder);
        } else if is_yaml(file) {
            resources.insert(file);
        }
    }

    let entries = resources.into_iter().map(|resource| {
        let relative_path = resource.strip_prefix(folder).unwrap_or(resource);
        Value::String(format!("./{}", relative_path.display()))
    });
    let mut kustomization = Kustomization::default();
    kustomization.append("resources", entries);
    Ok(kustomization)
}

fn is_yaml(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| extension == "yaml" || extension == "yml")
}
