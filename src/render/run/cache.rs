//! Remote charts: each is pulled at most once in a run, and kept unpacked for the next.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::program;
use crate::render::failure::{Failure, without_credentials};
use crate::render::job::{Files, Remote, sha256};
use crate::render::settings::Settings;
use crate::repo::Tree;

type Pulled = Result<Arc<Files>, Failure>;

pub struct Cache<'a> {
    settings: &'a Settings,
    folder: PathBuf,
    pulled: Mutex<HashMap<Remote, Arc<OnceLock<Pulled>>>>,
}

impl<'a> Cache<'a> {
    pub fn new(settings: &'a Settings) -> std::io::Result<Self> {
        let of_user = std::env::var_os("XDG_CACHE_HOME")
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from);
        let of_user = of_user
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
            .unwrap_or_else(std::env::temp_dir);
        let folder = settings
            .chart_cache
            .clone()
            .unwrap_or_else(|| of_user.join("gitops-guard/charts"));
        Ok(Self {
            settings,
            folder: std::path::absolute(folder)?,
            pulled: Mutex::default(),
        })
    }

    pub fn files(&self, remote: &Remote) -> Pulled {
        let slot = self
            .pulled
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(remote.clone())
            .or_default()
            .clone();
        slot.get_or_init(|| self.fetch(remote)).clone()
    }

    fn fetch(&self, remote: &Remote) -> Pulled {
        let Remote {
            url, name, version, ..
        } = remote;
        let parts = [name.clone(), without_credentials(url), version.clone()];
        let chart = parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        let is_pullable = ["https://", "http://", "oci://"]
            .iter()
            .any(|scheme| url.starts_with(scheme));
        if !is_pullable || [url, name, version].iter().any(|part| part.contains("${")) {
            return Err(Failure::Unknown(format!(
                "the chart {chart} has no HTTP or OCI address that Git spells out"
            )));
        }
        let place = self
            .folder
            .join(sha256(&format!("{url}\n{name}\n{version}")));
        if self.settings.offline && !place.is_dir() {
            return Err(Failure::Unknown(format!(
                "the chart {chart} is not in the cache (--offline)"
            )));
        }
        let is_current = place.is_dir() && (self.settings.offline || is_pinned(version));
        match if is_current {
            Ok(())
        } else {
            self.pull(remote, &place)
        } {
            Ok(()) => {}
            Err(missing @ Failure::MissingProgram(_)) => return Err(missing),
            Err(failure) => {
                let reason = failure.to_string().replace(url, &without_credentials(url));
                return Err(Failure::Unavailable(format!(
                    "cannot pull the chart {chart}: {reason}"
                )));
            }
        }
        let tree =
            Tree::of_folder(&place).map_err(|error| Failure::Unavailable(format!("{error:#}")))?;
        // Helm heeds this file in a folder, and not in the archive that the GitOps tool would load.
        let files = tree
            .files()
            .filter(|path| *path != Path::new(".helmignore"));
        files
            .map(|path| Ok((path.to_owned(), tree.read(path)?)))
            .collect::<Result<_, Failure>>()
            .map(Arc::new)
    }

    fn pull(
        &self,
        Remote {
            url,
            name,
            version,
            is_plain_http,
        }: &Remote,
        place: &Path,
    ) -> Result<(), Failure> {
        let unwritable = |error| {
            Failure::Unavailable(format!(
                "cannot write to {}: {error}",
                self.folder.display()
            ))
        };
        fs::create_dir_all(&self.folder).map_err(unwritable)?;
        let scratch = tempfile::tempdir_in(&self.folder).map_err(unwritable)?;
        let mut helm = program::helm(scratch.path());
        helm.args(["pull", "--untar", "--untardir=unpacked"])
            .args(is_plain_http.then_some("--plain-http"));
        let is_tag = version.starts_with(char::is_alphabetic) && !is_pinned(version);
        if !url.starts_with("oci://") {
            helm.args([
                &format!("--repo={url}"),
                &format!("--version={version}"),
                "--",
                name,
            ]);
        } else if version.starts_with("sha256:") {
            helm.args(["--", &format!("{url}@{version}")]);
        } else if is_tag && !version.contains(['*', ' ']) && version.rsplit('.').next() != Some("x")
        {
            helm.args(["--", &format!("{url}:{version}")]);
        } else {
            helm.args([
                &format!("--version={}", version.replace('_', "+")),
                "--",
                url,
            ]);
        }
        program::output(&mut helm, "helm", self.settings.render_timeout)?;
        let mut unpacked = fs::read_dir(scratch.path().join("unpacked"))?
            .flatten()
            .map(|entry| entry.path());
        let chart = unpacked.find(|folder| folder.join("Chart.yaml").is_file());
        let chart = chart.ok_or_else(|| Failure::Broken("it has no Chart.yaml".to_owned()))?;
        // Renames keep the cache whole for another run that shares it, and that may have got there first.
        if !is_pinned(version) {
            let _ = fs::rename(place, scratch.path().join("stale"));
        }
        fs::rename(chart, place).or_else(|error| {
            if place.is_dir() {
                Ok(())
            } else {
                Err(unwritable(error))
            }
        })
    }
}

/// Whether it names one chart for good, as a range or a tag such as `latest` does not.
fn is_pinned(version: &str) -> bool {
    let numbers = version
        .trim_start_matches('v')
        .split(['-', '+', '_'])
        .next()
        .unwrap_or_default();
    let is_exact = numbers.split('.').count() == 3
        && numbers
            .split('.')
            .all(|number| number.parse::<u64>().is_ok());
    version.starts_with("sha256:") || (is_exact && !version.contains([' ', ',', '|']))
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
