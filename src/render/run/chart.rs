//! The inputs of one run of `helm template`: the chart, its values and the flags. A `Tool` builds a `HelmTemplate`
//! while it plans, and the `helm` module runs it.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::files::Files;
use crate::render::outline::ChartOutline;
use crate::render::part::{Part, PartKind, last_segment};
use crate::repo::File;

#[derive(Default, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of Helm's")]
pub struct HelmTemplate {
    pub chart: Chart,
    pub release: String,
    pub namespace: String,
    /// Whether the values files take the place of the chart's own `values.yaml`.
    pub replaces_default_values: bool,
    /// A later file overrides an earlier one.
    pub values_files: Vec<ValuesFile>,
    pub set_flags: Vec<SetFlag>,
    /// What source-controller appends to the chart's version, after a `+`. Empty if it appends nothing.
    pub version_metadata: String,
    pub is_upgrade: bool,
    pub includes_crds: bool,
    pub includes_hooks: bool,
    /// The Kubernetes version to render for. Empty for the version that `check` assumes.
    pub kube_version: String,
    pub api_versions: Vec<String>,
    /// Each is a kustomization with `patches` and `images`, through which Helm's output passes.
    pub post_renderers: Vec<Value>,
}

/// A chart's files, and the remote charts that have to be pulled to complete them.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Chart {
    /// The name in `Chart.yaml` or in the address. Empty if neither is known.
    pub name: String,
    pub files: Files,
    pub remotes: Vec<PlacedChart>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct PlacedChart {
    /// Where its files go: below `charts` for a dependency, or the empty path if it is the whole chart.
    pub folder: PathBuf,
    pub chart: RemoteChart,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RemoteChart {
    /// The URL of a Helm repository, or `oci://` and the path of the chart itself.
    pub url: String,
    /// The chart's name. Empty for OCI, where the URL has the name.
    pub name: String,
    /// A version, a range, a tag or a digest. Empty for the latest.
    pub version: String,
    pub is_plain_http: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub enum ValuesFile {
    Given(Arc<File>),
    /// A file of the chart, which may not have been pulled yet.
    InChart {
        path: String,
        if_missing: IfMissing,
    },
}

/// What to do about a file or folder that a root names and that does not exist.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum IfMissing {
    Fail,
    Skip,
}

/// Helm's `--set`, `--set-string` and `--set-file`.
#[derive(PartialEq, Eq, Hash)]
pub enum SetFlag {
    Typed { name: String, value: String },
    String { name: String, value: String },
    File { name: String, contents: ValuesFile },
}

impl HelmTemplate {
    /// The whole chart, as a part of its root.
    pub fn part(&self) -> Part {
        Part::new(PartKind::Chart, &self.chart.name).in_release(&self.release)
    }

    pub fn outline(&self) -> ChartOutline {
        let Chart {
            name,
            files,
            remotes,
        } = &self.chart;
        let mut outline = ChartOutline {
            name: name.clone(),
            release: self.release.clone(),
            namespace: self.namespace.clone(),
            ..ChartOutline::default()
        };
        if files.is_empty() {
            outline.remote_charts.push(name.clone());
        } else {
            for remote in remotes {
                let dependency = remote.chart.chart_name();
                outline.remote_charts.push(format!("{name}/{dependency}"));
            }
        }
        for (path, file) in files {
            if path.iter().any(|part| part == "templates") {
                outline.templates.push((path.clone(), file.clone()));
            }
        }
        let defaults = files.get(Path::new("values.yaml"));
        outline.values_files.extend(defaults.cloned());
        for values in &self.values_files {
            if let ValuesFile::Given(file) = values {
                outline.values_files.push(file.clone());
            }
        }
        for flag in &self.set_flags {
            if let SetFlag::Typed { name, value } = flag {
                outline.values_files.push(as_values_file(name, value));
            }
        }
        outline
    }
}

/// The values that `--set NAME=VALUE` gives, as far as a boolean or a text at a dotted path goes.
fn as_values_file(name: &str, value: &str) -> Arc<File> {
    const MAX_DEPTH: usize = 16;
    let mut nested = value
        .parse::<bool>()
        .map_or_else(|_| Value::from(value), Value::from);
    for key in name.rsplitn(MAX_DEPTH, '.') {
        nested = json!({key: nested});
    }
    File::json(&nested)
}

impl IfMissing {
    /// Reads a field such as `ignoreMissingValueFiles`.
    pub fn from_ignore_missing(ignore_missing: bool) -> Self {
        if ignore_missing {
            Self::Skip
        } else {
            Self::Fail
        }
    }
}

impl RemoteChart {
    /// A chart in a Helm repository, or in a folder of a registry. With no `name`, `repository` is the chart itself.
    pub fn new(repository: &str, name: &str, version: &str) -> Self {
        let repository = repository.trim_end_matches('/');
        let mut chart = Self {
            url: repository.to_owned(),
            name: name.to_owned(),
            version: version.to_owned(),
            is_plain_http: false,
        };
        if repository.starts_with("oci://") && !name.is_empty() {
            chart.url = format!("{repository}/{name}");
            chart.name.clear();
        }
        chart
    }

    pub fn chart_name(&self) -> &str {
        if self.name.is_empty() {
            last_segment(&self.url)
        } else {
            &self.name
        }
    }
}

impl From<RemoteChart> for Chart {
    fn from(chart: RemoteChart) -> Self {
        Self {
            name: chart.chart_name().to_owned(),
            files: Files::new(),
            remotes: vec![PlacedChart {
                folder: PathBuf::new(),
                chart,
            }],
        }
    }
}
