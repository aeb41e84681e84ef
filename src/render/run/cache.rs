//! Pulls remote charts for `helm template`. Each is pulled at most once in a run, and is kept unpacked on disk for
//! later runs.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::chart::RemoteChart;
use super::files::Files;
use super::program;
use crate::render::failure::{Failure, without_credentials};
use crate::render::memo::Memo;
use crate::render::settings::Settings;
use crate::render::sha256::sha256_hex;
use crate::repo::Tree;

pub struct ChartCache<'a> {
    settings: &'a Settings,
    folder: PathBuf,
    loaded: Memo<RemoteChart, Result<Arc<Files>, Failure>>,
}

impl<'a> ChartCache<'a> {
    pub fn new(settings: &'a Settings) -> io::Result<Self> {
        let folder = match &settings.chart_cache {
            Some(folder) => folder.clone(),
            None => user_cache_folder().join("gitops-guard/charts"),
        };
        Ok(Self {
            settings,
            folder: std::path::absolute(folder)?,
            loaded: Memo::new(),
        })
    }

    pub fn files(&self, chart: &RemoteChart) -> Result<Arc<Files>, Failure> {
        self.loaded
            .get_or_compute(chart.clone(), || self.load(chart))
    }

    fn load(&self, chart: &RemoteChart) -> Result<Arc<Files>, Failure> {
        let RemoteChart {
            url, name, version, ..
        } = chart;
        let description = describe(chart);
        if !can_be_pulled(chart) {
            return Err(Failure::Unknown(format!(
                "the chart {description} has no HTTP or OCI address that Git spells out"
            )));
        }
        let chart_folder = self
            .folder
            .join(sha256_hex(&format!("{url}\n{name}\n{version}")));
        let is_cached = chart_folder.is_dir();
        if self.settings.offline && !is_cached {
            return Err(Failure::Unknown(format!(
                "the chart {description} is not in the cache (--offline)"
            )));
        }
        let can_use_cache = is_cached && (self.settings.offline || is_pinned(version));
        if !can_use_cache {
            self.pull(chart, &chart_folder)
                .map_err(|failure| failure_to_pull(chart, failure))?;
        }
        read_chart(&chart_folder).map(Arc::new)
    }

    /// Pulls a chart into the cache. Another run may share the cache, so the chart is unpacked elsewhere and then
    /// renamed to `chart_folder`.
    fn pull(&self, chart: &RemoteChart, chart_folder: &Path) -> Result<(), Failure> {
        fs::create_dir_all(&self.folder).map_err(|error| self.cannot_write(&error))?;
        let scratch =
            tempfile::tempdir_in(&self.folder).map_err(|error| self.cannot_write(&error))?;
        let mut helm = program::helm_command(scratch.path());
        helm.args(["pull", "--untar", "--untardir=unpacked"]);
        if chart.is_plain_http {
            helm.arg("--plain-http");
        }
        helm.args(pull_arguments(chart));
        program::run(&mut helm, "helm", self.settings.render_timeout)?;

        let unpacked = find_chart_in(&scratch.path().join("unpacked"))?;
        if !is_pinned(&chart.version) {
            // The old copy, if there is one, is deleted along with the scratch folder.
            let _ = fs::rename(chart_folder, scratch.path().join("stale"));
        }
        match fs::rename(unpacked, chart_folder) {
            Ok(()) => Ok(()),
            // Another run has cached the chart in the meantime.
            Err(_) if chart_folder.is_dir() => Ok(()),
            Err(error) => Err(self.cannot_write(&error)),
        }
    }

    fn cannot_write(&self, error: &io::Error) -> Failure {
        Failure::Unavailable(format!(
            "cannot write to {}: {error}",
            self.folder.display()
        ))
    }
}

fn user_cache_folder() -> PathBuf {
    if let Some(folder) = std::env::var_os("XDG_CACHE_HOME")
        && !folder.is_empty()
    {
        return folder.into();
    }
    match std::env::home_dir() {
        Some(home) => home.join(".cache"),
        None => std::env::temp_dir(),
    }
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

fn failure_to_pull(chart: &RemoteChart, failure: Failure) -> Failure {
    if let Failure::MissingProgram(_) = failure {
        return failure;
    }
    let reason = failure
        .to_string()
        .replace(&chart.url, &without_credentials(&chart.url));
    Failure::Unavailable(format!(
        "cannot pull the chart {}: {reason}",
        describe(chart)
    ))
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
