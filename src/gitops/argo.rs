//! Argo CD's objects, as far as they decide what is rendered and pruned.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
pub struct Application {
    pub project: String,
    pub destination: Destination,
    /// Not yet a [`Source`], since a file in its folder can override any part of it.
    source: Value,
    sources: Vec<Value>,
    source_hydrator: Hydrator,
    pub sync_policy: SyncPolicy,
    /// Each is both a `flux::Selector` and [`IgnoredFields`].
    pub ignore_differences: Vec<Value>,
}

impl Application {
    pub fn sources(&self) -> &[Value] {
        let one = std::slice::from_ref(
            self.source_hydrator
                .dry_source
                .as_ref()
                .unwrap_or(&self.source),
        );
        if self.sources.is_empty() {
            one
        } else {
            &self.sources
        }
    }
}

#[derive(Default, Deserialize)]
struct Hydrator {
    dry_source: Option<Value>,
}

#[derive(Default, Deserialize)]
pub struct Destination {
    pub name: String,
    pub server: String,
    pub namespace: String,
}

#[derive(Default, Deserialize)]
pub struct SyncPolicy {
    pub automated: Option<Automated>,
    pub sync_options: Vec<String>,
}

#[derive(Default, Deserialize)]
pub struct Automated {
    pub enabled: Option<bool>,
    pub prune: bool,
}

#[derive(Default, Deserialize)]
pub struct IgnoredFields {
    pub json_pointers: Vec<String>,
    pub jq_path_expressions: Vec<String>,
}

#[derive(Default, Deserialize)]
pub struct Source {
    #[serde(rename = "repoURL")]
    pub repo_url: String,
    pub target_revision: String,
    pub path: String,
    pub chart: String,
    pub r#ref: String,
    pub helm: Helm,
    pub kustomize: Kustomize,
    pub directory: Directory,
    pub plugin: Value,
}

/// Each of a source's three blocks counts as left out if it equals its default.
#[derive(Default, Deserialize, PartialEq)]
pub struct Helm {
    pub release_name: String,
    pub namespace: String,
    pub value_files: Vec<String>,
    pub ignore_missing_value_files: bool,
    pub values: String,
    pub values_object: Value,
    pub parameters: Vec<Parameter>,
    pub file_parameters: Vec<Parameter>,
    pub skip_crds: bool,
    pub kube_version: String,
    pub api_versions: Vec<String>,
}

#[derive(Default, Deserialize, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub value: String,
    pub path: String,
    pub force_string: bool,
}

#[derive(Default, Deserialize, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "the fields are Argo CD's")]
pub struct Kustomize {
    pub namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub images: Vec<String>,
    pub replicas: Vec<Replicas>,
    pub patches: Vec<Value>,
    pub components: Vec<String>,
    pub ignore_missing_components: bool,
    pub common_labels: BTreeMap<String, String>,
    pub label_without_selector: bool,
    pub label_include_templates: bool,
    pub common_annotations: BTreeMap<String, String>,
    pub common_annotations_envsubst: bool,
}

#[derive(Default, Deserialize, PartialEq)]
pub struct Replicas {
    pub name: String,
    pub count: String,
}

#[derive(Default, Deserialize, PartialEq)]
pub struct Directory {
    pub recurse: bool,
    pub include: String,
    pub exclude: String,
    pub jsonnet: BTreeMap<String, Value>,
}

/// The finalizer with which an Application takes its objects along.
pub const RESOURCES_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

#[derive(Default, Deserialize)]
pub struct ApplicationSet {
    pub go_template: bool,
    /// Not yet [`Generator`]s, since one can be a template that another fills in.
    pub generators: Vec<Value>,
    pub template: Value,
    pub template_patch: String,
    pub sync_policy: SetSyncPolicy,
}

#[derive(Default, Deserialize)]
pub struct SetSyncPolicy {
    pub preserve_resources_on_deletion: bool,
    pub applications_sync: String,
}

#[derive(Default, Deserialize)]
pub struct Generator {
    pub list: Option<ListGenerator>,
    pub git: Option<GitGenerator>,
    pub clusters: Option<ClusterGenerator>,
    pub matrix: Option<Combination>,
    pub merge: Option<Combination>,
    pub selector: Selector,
}

#[derive(Default, Deserialize)]
pub struct ListGenerator {
    pub elements: Vec<Value>,
    pub elements_yaml: String,
}

#[derive(Default, Deserialize)]
pub struct GitGenerator {
    #[serde(rename = "repoURL")]
    pub repo_url: String,
    pub revision: String,
    pub directories: Vec<PathPattern>,
    pub files: Vec<PathPattern>,
    pub path_param_prefix: String,
    pub values: Value,
}

#[derive(Default, Deserialize)]
pub struct PathPattern {
    pub path: String,
    pub exclude: bool,
}

#[derive(Default, Deserialize)]
pub struct ClusterGenerator {
    pub selector: Selector,
    pub flat_list: bool,
    pub values: Value,
}

#[derive(Default, Deserialize)]
pub struct Combination {
    pub generators: Vec<Value>,
    pub merge_keys: Vec<String>,
}

#[derive(Default, Deserialize, PartialEq)]
pub struct Selector {
    pub match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

#[derive(Default, Deserialize, PartialEq)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Selector {
    /// The labels without which it selects nothing.
    pub fn required_keys(&self) -> impl Iterator<Item = &str> {
        let required = self
            .match_expressions
            .iter()
            .filter(|it| ["In", "Exists"].contains(&&*it.operator));
        self.match_labels
            .keys()
            .chain(required.map(|it| &it.key))
            .map(String::as_str)
    }

    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        let is_met = |Requirement {
                          key,
                          operator,
                          values,
                      }: &Requirement| match &**operator {
            "Exists" => labels.contains_key(key),
            "DoesNotExist" => !labels.contains_key(key),
            operator => {
                labels.get(key).is_some_and(|value| values.contains(value)) == (operator == "In")
            }
        };
        self.match_labels
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(is_met)
    }
}

/// As in a generator's `nameNormalized`.
pub fn normalized_name(name: &str) -> String {
    let dashed = name
        .to_lowercase()
        .replace(|it: char| !it.is_ascii_alphanumeric() && it != '.', "-");
    dashed.trim_matches(['-', '.']).to_owned()
}

// TRANSITION: use RESOURCES_FINALIZER
pub use RESOURCES_FINALIZER as CASCADE;
// TRANSITION: use normalized_name
pub use normalized_name as normalized;
