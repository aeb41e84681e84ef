//! Pulls remote charts for `helm template`. Each is pulled at most once in a run, and is kept unpacked on disk for
//! later runs.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::chart::RemoteChart;
use super::downloads::{Download, Downloads};
use super::files::Files;
use super::program;
use crate::gitops::non_empty_or;
use crate::render::failure::{Failure, without_credentials};
use crate::render::memo::Memo;
use crate::repo::Tree;

/// The folder of the cache in which users put charts themselves, as `VERSION/NAME`.
const MANUAL_FOLDER: &str = "manual";

pub struct ChartCache {
    loaded: Memo<RemoteChart, Result<Arc<Files>, Failure>>,
}

impl ChartCache {
    pub fn new() -> Self {
        Self {
            loaded: Memo::new(),
        }
    }

    pub fn files(&self, chart: &RemoteChart, downloads: &Downloads) -> Result<Arc<Files>, Failure> {
        self.loaded.get_or_compute(chart.clone(), || {
            let folder = folder_of_chart(chart, downloads)?;
            read_chart(&folder).map(Arc::new)
        })
    }
}

fn folder_of_chart(chart: &RemoteChart, downloads: &Downloads) -> Result<PathBuf, Failure> {
    if let Some(folder) = supplied_by_user(chart, &downloads.folder) {
        return Ok(folder);
    }
    let RemoteChart {
        url, name, version, ..
    } = chart;
    let description = format!("the chart {}", describe(chart));
    if !can_be_pulled(chart) {
        return Err(Failure::Unknown(format!(
            "{description} has no HTTP or OCI address that Git spells out"
        )));
    }
    let download = Download {
        description,
        url,
        key: format!("{url}\n{name}\n{version}"),
        is_pinned: is_pinned(version),
    };
    downloads.get(&download, |scratch| {
        let mut helm = program::helm_command(scratch);
        helm.args(["pull", "--untar", "--untardir=unpacked"]);
        if chart.is_plain_http {
            helm.arg("--plain-http");
        }
        helm.args(pull_arguments(chart));
        program::download(
            &mut helm,
            "helm",
            downloads.settings.render_timeout,
            scratch,
        )?;
        find_chart_in(&scratch.join("unpacked"))
    })
}

fn supplied_by_user(chart: &RemoteChart, cache: &Path) -> Option<PathBuf> {
    let in_cache = Path::new(MANUAL_FOLDER)
        .join(non_empty_or(&chart.version, "latest"))
        .join(chart.chart_name());
    // The version and the name come from a pull request.
    let stays_inside = in_cache
        .components()
        .all(|component| matches!(component, Component::Normal(_)));
    let folder = cache.join(in_cache);
    (stays_inside && folder.join("Chart.yaml").is_file()).then_some(folder)
}

/// The name, the URL and the version, for a message.
fn describe(chart: &RemoteChart) -> String {
    let url = without_credentials(&chart.url);
    let mut parts = vec![chart.name.as_str(), &url, &chart.version];
    parts.retain(|part| !part.is_empty());
    parts.join(" ")
}

fn can_be_pulled(chart: &RemoteChart) -> bool {
    let RemoteChart {
        url, name, version, ..
    } = chart;
    let has_known_scheme = ["https://", "http://", "oci://"]
        .iter()
        .any(|scheme| url.starts_with(scheme));
    let has_variable = [url, name, version].iter().any(|part| part.contains("${"));
    has_known_scheme && !has_variable
}

/// The arguments that tell `helm pull` which chart to take.
fn pull_arguments(chart: &RemoteChart) -> Vec<String> {
    let RemoteChart {
        url, name, version, ..
    } = chart;
    let end_of_flags = "--".to_owned();
    if !url.starts_with("oci://") {
        return vec![
            format!("--repo={url}"),
            format!("--version={version}"),
            end_of_flags,
            name.clone(),
        ];
    }
    if version.starts_with("sha256:") {
        return vec![end_of_flags, format!("{url}@{version}")];
    }
    if is_named_tag(version) {
        return vec![end_of_flags, format!("{url}:{version}")];
    }
    // An OCI tag cannot hold a `+`, so Helm stores a version's `+` as `_`.
    let version = version.replace('_', "+");
    vec![format!("--version={version}"), end_of_flags, url.clone()]
}

/// Whether it is a tag such as `latest`, and neither a version nor a range such as `v1.x`.
fn is_named_tag(version: &str) -> bool {
    let is_range = version.contains(['*', ' ']) || version.rsplit('.').next() == Some("x");
    version.starts_with(char::is_alphabetic) && !is_pinned(version) && !is_range
}

/// Whether the version always refers to the same chart. A range or a tag such as `latest` does not.
fn is_pinned(version: &str) -> bool {
    if version.starts_with("sha256:") {
        return true;
    }
    let without_prefix = version.trim_start_matches('v');
    let without_suffix = without_prefix
        .split(['-', '+', '_'])
        .next()
        .unwrap_or_default();
    let numbers: Vec<&str> = without_suffix.split('.').collect();
    let is_complete =
        numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u64>().is_ok());
    let is_range = version.contains([' ', ',', '|']);
    is_complete && !is_range
}

fn find_chart_in(folder: &Path) -> Result<PathBuf, Failure> {
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.path().join("Chart.yaml").is_file() {
            return Ok(entry.path());
        }
    }
    Err(Failure::Broken("it has no Chart.yaml".to_owned()))
}

fn read_chart(folder: &Path) -> Result<Files, Failure> {
    let tree =
        Tree::of_folder(folder).map_err(|error| Failure::Unavailable(format!("{error:#}")))?;
    let mut files = Files::new();
    for path in tree.files() {
        // Skip `.helmignore`. Helm obeys `.helmignore` in a folder, but not in the archive that the GitOps tool would
        // load.
        if path != Path::new(".helmignore") {
            files.insert(path.to_owned(), tree.read(path)?);
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_version_or_a_digest_is_pinned() {
        for version in ["1.2.3", "v1.2.3", "1.2.3-rc.1", "1.2.3+up4", "sha256:00"] {
            assert!(is_pinned(version), "{version}");
        }
        for version in [
            "",
            "*",
            "1.2",
            "1.2.x",
            "^1.2.3",
            ">=1.2.3",
            "1.2.3 - 2.0.0",
            "1.2.3-0 || 2",
            "latest",
        ] {
            assert!(!is_pinned(version), "{version}");
        }
    }
}
