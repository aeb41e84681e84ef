//! The parts of Argo CD's objects that decide what is rendered and pruned. The fields have Argo CD's names, and the
//! `render` module fills them in with `read_lenient`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// The `spec` of an Application.
#[derive(Default, Deserialize)]
pub struct Application {
    pub project: String,
    pub destination: Destination,
    /// This is not read as a [`Source`] yet, since a file in its folder can override any part of it.
    source: Value,
    sources: Vec<Value>,
    source_hydrator: Hydrator,
    pub sync_policy: SyncPolicy,
    /// Each item selects objects as a `flux::Selector` does, and names their [`IgnoredPaths`].
    pub ignore_differences: Vec<Value>,
}

impl Application {
    /// The sources to render, from whichever of `sources`, `sourceHydrator` and `source` is in use.
    pub fn sources(&self) -> &[Value] {
        if !self.sources.is_empty() {
            return &self.sources;
        }
        match &self.source_hydrator.dry_source {
            Some(dry_source) => std::slice::from_ref(dry_source),
            None => std::slice::from_ref(&self.source),
        }
    }
}

/// An Application's `sourceHydrator`, whose dry source is what people edit.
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

/// An Application's `syncPolicy`.
#[derive(Default, Deserialize)]
pub struct SyncPolicy {
    pub automated: Option<Automated>,
    pub sync_options: Vec<String>,
}

impl SyncPolicy {
    pub fn has_option(&self, wanted: &str) -> bool {
        self.sync_options.iter().any(|option| option == wanted)
    }
}

#[derive(Default, Deserialize)]
pub struct Automated {
    pub enabled: Option<bool>,
    pub prune: bool,
}

/// The fields that an item of `ignoreDifferences` names.
#[derive(Default, Deserialize)]
pub struct IgnoredPaths {
    pub json_pointers: Vec<String>,
    pub jq_path_expressions: Vec<String>,
}

/// An Application's `source`, or an item of its `sources`.
#[derive(Default, Deserialize)]
pub struct Source {
    #[serde(rename = "repoURL")]
    pub repo_url: String,
    pub target_revision: String,
    pub path: String,
    pub chart: String,
    pub r#ref: String,
    // Argo CD treats each of these three blocks as unset if it equals its default, so they derive `PartialEq`.
    pub helm: Helm,
    pub kustomize: Kustomize,
    pub directory: Directory,
    pub plugin: Value,
}

/// A source's `helm` block.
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

/// An item of `parameters`, which has a `value`, or of `fileParameters`, which has a `path`.
#[derive(Default, Deserialize, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub value: String,
    pub path: String,
    pub force_string: bool,
}

/// A source's `kustomize` block.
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

/// A source's `directory` block, for a folder of plain manifests.
#[derive(Default, Deserialize, PartialEq)]
pub struct Directory {
    pub recurse: bool,
    pub include: String,
    pub exclude: String,
    pub jsonnet: BTreeMap<String, Value>,
}

/// With this finalizer, deleting an Application deletes its objects too.
pub const RESOURCES_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// The `spec` of an `ApplicationSet`.
#[derive(Default, Deserialize)]
pub struct ApplicationSet {
    pub go_template: bool,
    /// These are not read as [`Generator`]s yet, since one can be a template that another fills in.
    pub generators: Vec<Value>,
    pub template: Value,
    pub template_patch: String,
    pub sync_policy: SetSyncPolicy,
}

/// An `ApplicationSet`'s `syncPolicy`.
#[derive(Default, Deserialize)]
pub struct SetSyncPolicy {
    pub preserve_resources_on_deletion: bool,
    pub applications_sync: String,
}

/// An item of `generators`. Only one of its optional fields is set, or none if the generator is of another type.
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

/// An item of a Git generator's `directories` or `files`.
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

/// A `matrix` or `merge` generator, which combines the results of others.
#[derive(Default, Deserialize)]
pub struct Combination {
    pub generators: Vec<Value>,
    pub merge_keys: Vec<String>,
}

/// A Kubernetes label selector.
#[derive(Default, Deserialize, PartialEq)]
pub struct Selector {
    pub match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

/// An item of `matchExpressions`.
#[derive(Default, Deserialize, PartialEq)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Selector {
    /// The keys of the labels that an object must have for the selector to match it.
    pub fn required_keys(&self) -> impl Iterator<Item = &str> {
        let in_expressions = self
            .match_expressions
            .iter()
            .filter(|requirement| requirement.needs_label())
            .map(|requirement| requirement.key.as_str());
        let in_labels = self.match_labels.keys().map(String::as_str);
        in_labels.chain(in_expressions)
    }

    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        let has_labels = self
            .match_labels
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value));
        let meets_expressions = self
            .match_expressions
            .iter()
            .all(|requirement| requirement.is_met_by(labels));
        has_labels && meets_expressions
    }
}

impl Requirement {
    fn needs_label(&self) -> bool {
        matches!(self.operator.as_str(), "In" | "Exists")
    }

    fn is_met_by(&self, labels: &BTreeMap<String, String>) -> bool {
        let label = labels.get(&self.key);
        let is_listed = label.is_some_and(|value| self.values.contains(value));
        match self.operator.as_str() {
            "Exists" => label.is_some(),
            "DoesNotExist" => label.is_none(),
            "In" => is_listed,
            // The only other operator is `NotIn`.
            _ => !is_listed,
        }
    }
}

/// A name made fit for a Kubernetes object, as in a generator's parameter `nameNormalized`.
pub fn normalized_name(name: &str) -> String {
    let is_forbidden = |character: char| !character.is_ascii_alphanumeric() && character != '.';
    let dashed = name.to_lowercase().replace(is_forbidden, "-");
    dashed.trim_matches(['-', '.']).to_owned()
}
