//! All that a render depends on. Two roots with equal jobs render alike, so one run serves both.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::failure::MissingInput;
use super::object::Object;
use crate::gitops::Metadata;
use crate::repo::File;

/// What a program finds in its folder, which holds nothing else.
pub type Files = BTreeMap<PathBuf, Arc<File>>;

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Job {
    pub steps: Vec<Step>,
    /// Flux's, if it substitutes.
    pub variables: Option<Variables>,
    /// The namespace for objects that name none, and Flux's `commonMetadata`.
    pub added: Metadata,
    pub omissions: BTreeSet<MissingInput>,
    /// The values of Secrets that may reach any of its objects.
    pub secrets: BTreeSet<String>,
    /// Whether kustomize copies values from one object to another, which may be from a Secret.
    pub copies_values: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Files that no program is known to read. One that is no YAML is left out.
    AsWritten(Files),
    Manifests(Files),
    Kustomize(Build),
    Helm(Template),
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Build {
    /// The kustomization to build is in the folder `0`.
    pub files: Files,
    /// Files that Helm has to write first.
    pub charts: Vec<(PathBuf, Template)>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of Helm's")]
pub struct Template {
    pub chart: Chart,
    pub release: String,
    pub namespace: String,
    /// Whether the values files take the place of the chart's `values.yaml`.
    pub replaces_defaults: bool,
    pub values: Vec<Values>,
    pub parameters: Vec<Parameter>,
    pub is_upgrade: bool,
    pub includes_crds: bool,
    pub includes_hooks: bool,
    pub kube_version: String,
    pub api_versions: Vec<String>,
    /// The `patches` and `images` of one kustomization each.
    pub post_renderers: Vec<Value>,
}

/// Files, and the remote charts that go among them. A chart that is all remote has one, at the empty path.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Chart {
    pub files: Files,
    pub remotes: Vec<(PathBuf, Remote)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Remote {
    /// Of a Helm repository, or `oci://` and the path of the chart itself.
    pub url: String,
    /// Empty for OCI.
    pub name: String,
    /// A version, a range, a tag or a digest. Empty for the latest.
    pub version: String,
    pub is_plain_http: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Values {
    Given(Arc<File>),
    InChart { path: String, is_optional: bool },
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    Typed { name: String, value: String },
    Text { name: String, value: String },
    File { name: String, contents: Values },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Variables {
    pub known: BTreeMap<String, String>,
    /// For each that comes from Secrets, their values.
    pub secrets: BTreeMap<String, BTreeSet<String>>,
    /// With a digest of the ciphertext, so that a new value counts as a change.
    pub encrypted: BTreeMap<String, u64>,
    /// Whether a `ConfigMap` or Secret that only the cluster has may set any other.
    pub is_open: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub objects: Vec<Arc<Object>>,
    pub omissions: BTreeSet<MissingInput>,
    /// The name in `Chart.yaml`.
    pub chart: String,
    /// Whether a chart asks the cluster for what is there.
    pub looks_up: bool,
    /// The variables that it uses with no value and no default.
    pub unset: BTreeSet<String>,
}

impl Step {
    /// Objects that are in no file.
    pub fn generated(objects: Vec<Value>) -> Self {
        Self::Manifests([(PathBuf::new(), File::json(&objects.into()))].into())
    }
}

impl Job {
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.steps.iter().flat_map(|step| match step {
            Step::AsWritten(_) | Step::Manifests(_) => Vec::new(),
            Step::Kustomize(build) => build.charts.iter().map(|(_, template)| template).collect(),
            Step::Helm(template) => vec![template],
        })
    }

    /// The files that are manifests or kustomizations as they stand.
    pub fn manifests(&self) -> impl Iterator<Item = &Arc<File>> {
        let files = self.steps.iter().filter_map(|step| match step {
            Step::AsWritten(files)
            | Step::Manifests(files)
            | Step::Kustomize(Build { files, .. }) => Some(files),
            Step::Helm(_) => None,
        });
        files.flat_map(Files::values)
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<File>> {
        self.manifests()
            .chain(self.templates().flat_map(|template| {
                let values = template.values.iter().filter_map(|values| match values {
                    Values::Given(file) => Some(file),
                    Values::InChart { .. } => None,
                });
                template.chart.files.values().chain(values)
            }))
    }
}

impl Remote {
    /// A chart in a Helm repository, or in a folder of a registry.
    pub fn new(repository: &str, name: &str, version: &str) -> Self {
        let repository = repository.trim_end_matches('/');
        let (url, name) = match name {
            "" => (repository.to_owned(), ""),
            _ if repository.starts_with("oci://") => (format!("{repository}/{name}"), ""),
            _ => (repository.to_owned(), name),
        };
        Self {
            url,
            name: name.to_owned(),
            version: version.to_owned(),
            is_plain_http: false,
        }
    }
}

impl From<Remote> for Chart {
    fn from(remote: Remote) -> Self {
        Self {
            files: Files::new(),
            remotes: vec![(PathBuf::new(), remote)],
        }
    }
}

pub fn sha256(text: &str) -> String {
    Sha256::digest(text)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect::<Vec<_>>()
        .concat()
}
