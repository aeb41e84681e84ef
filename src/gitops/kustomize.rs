//! The parts of a `kustomization.yaml` and of a Helm chart that the `render` module reads itself, before it runs
//! kustomize or Helm.

use serde::Deserialize;
use serde_json::Value;

/// An item of a kustomization's `images`.
#[derive(Default, Deserialize)]
pub struct Image {
    pub name: String,
    pub new_name: String,
    pub new_tag: String,
    pub digest: String,
}

/// An item of a kustomization's `helmCharts`.
#[derive(Default, Deserialize)]
pub struct HelmChart {
    pub name: String,
    pub repo: String,
    pub version: String,
    pub chart_home: String,
    pub release_name: String,
    pub name_template: String,
    pub namespace: String,
    pub values_file: String,
    pub values_inline: Value,
    pub values_merge: String,
    pub additional_values_files: Vec<String>,
    #[serde(rename = "includeCRDs")]
    pub include_crds: bool,
    pub skip_hooks: bool,
    pub kube_version: String,
    pub api_versions: Vec<String>,
}

/// A `Chart.yaml`, or the lock file beside it, which lists its dependencies in the same way.
#[derive(Default, Deserialize)]
pub struct ChartFile {
    pub name: String,
    pub r#type: String,
    pub dependencies: Vec<Dependency>,
}

#[derive(Default, Deserialize)]
pub struct Dependency {
    pub name: String,
    pub repository: String,
    pub version: String,
}
