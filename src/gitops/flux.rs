//! The parts of Flux's and flux-operator's objects that decide what is rendered and pruned. The fields have Flux's
//! names, and the `render` module fills them in with `read_lenient`.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::kustomize::Image;
use super::spec::{Metadata, non_empty_or};
use crate::object::text::object_name;

/// The `spec` of a Flux Kustomization.
#[derive(Default, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "the fields are Flux's")]
pub struct Kustomization {
    pub source_ref: Reference,
    pub path: String,
    pub prune: bool,
    pub deletion_policy: String,
    pub suspend: bool,
    pub force: bool,
    pub ignore: Vec<IgnoreRule>,
    pub kube_config: KubeConfig,
    pub target_namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub components: Vec<String>,
    pub ignore_missing_components: bool,
    pub common_metadata: Metadata,
    pub post_build: PostBuild,
}

/// The patches and images that a Kustomization, or the post-renderer of a `HelmRelease`, passes to kustomize.
#[derive(Default, Deserialize)]
pub struct Patches {
    pub patches: Vec<Patch>,
    pub patches_strategic_merge: Vec<Value>,
    pub patches_json6902: Vec<Patch>,
    pub images: Vec<Image>,
}

#[derive(Default, Deserialize)]
pub struct Patch {
    pub patch: Value,
    pub target: Value,
}

/// A reference to another object, such as a `sourceRef`. The parts that it leaves out are empty.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Hash)]
pub struct Reference {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Reference {
    /// A copy of the reference that points into `namespace` if it names no namespace itself.
    pub fn with_default_namespace(&self, namespace: &str) -> Self {
        Self {
            namespace: non_empty_or(&self.namespace, namespace).to_owned(),
            ..self.clone()
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&object_name(&self.kind, &self.namespace, &self.name))
    }
}

/// Where the credentials of a remote cluster are. Both references are empty for the cluster that Flux runs in.
#[derive(Default, Deserialize)]
pub struct KubeConfig {
    pub secret_ref: Reference,
    pub config_map_ref: Reference,
}

/// An item of a Kustomization's `ignore`: JSON pointers at which Flux leaves the live value alone.
#[derive(Default, Deserialize)]
pub struct IgnoreRule {
    pub paths: Vec<String>,
    pub target: Selector,
}

/// Patterns that select objects. An empty one matches everything.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Selector {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// The variables that a Kustomization substitutes after kustomize has run.
#[derive(Default, Deserialize)]
pub struct PostBuild {
    pub substitute: BTreeMap<String, String>,
    pub substitute_from: Vec<Reference>,
    pub substitute_strategy: String,
}

/// The `spec` of a `HelmRelease`.
#[derive(Default, Deserialize)]
pub struct HelmRelease {
    pub chart: HelmChartTemplate,
    pub chart_ref: Option<Reference>,
    pub release_name: String,
    pub target_namespace: String,
    pub storage_namespace: String,
    pub suspend: bool,
    pub kube_config: KubeConfig,
    pub install: Install,
    pub upgrade: Upgrade,
    pub values_from: Vec<ValuesReference>,
    pub values: Value,
    pub post_renderers: Vec<PostRenderer>,
    pub common_metadata: Metadata,
}

/// A `HelmRelease`'s `chart`.
#[derive(Default, Deserialize)]
pub struct HelmChartTemplate {
    pub spec: HelmChart,
}

/// The `spec` of a `HelmChart`.
#[derive(Default, Deserialize)]
pub struct HelmChart {
    pub chart: String,
    pub version: String,
    pub source_ref: Reference,
    pub values_files: Vec<String>,
    pub values_file: Option<String>,
    pub ignore_missing_values_files: bool,
    pub reconcile_strategy: String,
}

#[derive(Default, Deserialize)]
pub struct Install {
    pub create_namespace: bool,
    pub server_side_apply: Option<bool>,
}

#[derive(Default, Deserialize)]
pub struct Upgrade {
    pub crds: String,
    pub force: bool,
    pub server_side_apply: String,
    pub chart_name_change_strategy: String,
}

/// An item of a `HelmRelease`'s `valuesFrom`.
#[derive(Default, Deserialize)]
pub struct ValuesReference {
    pub kind: String,
    pub name: String,
    pub values_key: String,
    pub target_path: String,
    pub literal: bool,
    pub optional: bool,
}

#[derive(Default, Deserialize)]
pub struct PostRenderer {
    pub kustomize: Patches,
}

/// The `spec` of a `GitRepository`, `OCIRepository` or `HelmRepository`.
#[derive(Default, Deserialize)]
pub struct Repository {
    pub url: String,
    pub r#ref: Revision,
    pub insecure: bool,
    pub ignore: Option<String>,
    pub sparse_checkout: Vec<String>,
}

/// A repository's `ref`.
#[derive(Default, Deserialize)]
pub struct Revision {
    pub branch: String,
    pub tag: String,
    pub semver: String,
    pub name: String,
    pub commit: String,
    pub digest: String,
}

/// The contents of a `ConfigMap` or Secret that `valuesFrom` or `substituteFrom` names.
#[derive(Default, Deserialize)]
pub struct ConfigData {
    pub data: BTreeMap<String, String>,
    pub string_data: BTreeMap<String, String>,
}

/// The `spec` of an `ArtifactGenerator`, which composes new artifacts from the files of other sources.
#[derive(Default, Deserialize)]
pub struct ArtifactGenerator {
    /// Each item is a [`Reference`] with an `alias`.
    pub sources: Vec<Value>,
    pub artifacts: Vec<Artifact>,
}

#[derive(Default, Deserialize)]
pub struct Artifact {
    pub name: String,
    pub copy: Vec<CopyOperation>,
}

/// An item of an artifact's `copy`.
#[derive(Default, Deserialize)]
pub struct CopyOperation {
    pub from: String,
    pub to: String,
    pub exclude: Vec<String>,
    pub strategy: String,
}

/// The `spec` of flux-operator's `ResourceSet`, which fills in its resources once for each input.
#[derive(Default, Deserialize)]
pub struct ResourceSet {
    pub inputs: Vec<Value>,
    pub inputs_from: Vec<Reference>,
    /// The `inputStrategy` block. It is not a reference to an object, and uses this type only for its `name`.
    pub input_strategy: Reference,
    pub resources: Vec<Value>,
    pub resources_template: String,
    pub steps: Vec<ResourceSetStep>,
    pub common_metadata: Metadata,
}

/// An item of a `ResourceSet`'s `steps`, which are applied one after the other.
#[derive(Default, Deserialize)]
pub struct ResourceSetStep {
    pub resources: Vec<Value>,
    pub resources_template: String,
}

/// The kind that a `ResourceSet`'s `inputsFrom` refers to.
pub const INPUT_PROVIDER: &str = "ResourceSetInputProvider";

/// The `spec` of a `ResourceSetInputProvider`.
#[derive(Default, Deserialize)]
pub struct InputProvider {
    pub r#type: String,
    pub default_values: Value,
}
