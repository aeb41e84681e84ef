//! The source of an Application that is a kustomization, with the changes that Argo CD makes by `kustomize edit`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::source::ApplicationSource;
use crate::gitops::kustomize::Image;
use crate::gitops::non_empty_or;
use crate::render::failure::Failure;
use crate::render::plan::kustomization::Kustomization;
use crate::render::plan::{Planner, staging};
use crate::render::run::{IfMissing, KustomizeBuild};
use crate::repo::Tree;

pub fn plan(
    planner: &mut Planner,
    source: &ApplicationSource,
    tree: &Arc<Tree>,
    folder: &Path,
) -> Result<KustomizeBuild, Failure> {
    let options = &source.spec.kustomize;
    let mut kustomization = Kustomization::require(planner, tree, folder)?;
    let if_missing = IfMissing::from_ignore_missing(options.ignore_missing_components);
    kustomization.add_components(&options.components, if_missing, tree, folder);
    kustomization.set_unless_empty("namespace", &options.namespace);
    kustomization.set_unless_empty("namePrefix", &options.name_prefix);
    kustomization.set_unless_empty("nameSuffix", &options.name_suffix);
    kustomization.append("patches", options.patches.iter().cloned());
    for image in &options.images {
        kustomization.set_image(&parse_image(&source.expand_environment(image)));
    }
    for replicas in &options.replicas {
        let count = replicas.count.parse::<i64>().ok();
        kustomization.set_by_name("replicas", json!({"name": replicas.name, "count": count}));
    }
    add_annotations(&mut kustomization, source);
    add_labels(&mut kustomization, source);
    staging::stage(planner, tree, folder, kustomization)
}

/// Parses `[OLD_NAME=]NAME[:TAG][@DIGEST]`.
fn parse_image(text: &str) -> Image {
    let (old_name, reference) = text.split_once('=').unwrap_or(("", text));
    let (name_and_tag, digest) = reference.split_once('@').unwrap_or((reference, ""));
    let (name, tag) = match name_and_tag.rsplit_once(':') {
        // A colon that comes before a slash starts the port of the registry, and not a tag.
        Some((name, tag)) if !tag.contains('/') => (name, tag),
        _ => (name_and_tag, ""),
    };
    Image {
        name: non_empty_or(old_name, name).to_owned(),
        new_name: name.to_owned(),
        new_tag: tag.to_owned(),
        digest: digest.to_owned(),
    }
}

fn add_annotations(kustomization: &mut Kustomization, source: &ApplicationSource) {
    let options = &source.spec.kustomize;
    let annotations = if options.common_annotations_envsubst {
        expand_values(&options.common_annotations, source)
    } else {
        json!(options.common_annotations)
    };
    kustomization.merge_into("commonAnnotations", &annotations);
}

fn add_labels(kustomization: &mut Kustomization, source: &ApplicationSource) {
    let options = &source.spec.kustomize;
    let labels = expand_values(&options.common_labels, source);
    if options.label_without_selector {
        let entry = json!({"pairs": labels, "includeTemplates": options.label_include_templates});
        kustomization.append("labels", [entry]);
    } else if !options.common_labels.is_empty() {
        kustomization.merge_into("commonLabels", &labels);
    }
}

fn expand_values(entries: &BTreeMap<String, String>, source: &ApplicationSource) -> Value {
    entries
        .iter()
        .map(|(key, value)| (key, source.expand_environment(value)))
        .collect()
}
