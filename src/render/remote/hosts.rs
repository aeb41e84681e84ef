//! Decides which hosts `check` may contact. A pull request must not be able to make a CI job send requests to an
//! address of its choice, so a host counts only if the base already takes charts or manifests from it.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use serde_json::Value;
use wildmatch::WildMatch;

use super::address::is_remote;
use crate::gitops::scalar_texts;
use crate::render::failure::Failure;
use crate::repo::paths::is_kustomization;
use crate::repo::{Change, File};

/// The keys under which Argo CD, Flux, Helm and kustomize name a source.
const SOURCE_KEYS: [&str; 4] = ["repoURL", "url", "repository", "repo"];
/// The keys of a kustomization that list remote bases.
const BASE_KEYS: [&str; 3] = ["resources", "components", "bases"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host {
    pub name: String,
    /// This is `None` for the usual port of the address's protocol.
    pub port: Option<u16>,
}

impl Host {
    /// The host of a URL, of an SSH address such as `git@host:path`, or of a registry's `host/path`. Returns `None` if
    /// programs might disagree on what the host is.
    pub fn of(address: &str) -> Option<Self> {
        let (authority, has_path_after_colon) = match address.split_once("://") {
            Some((_scheme, rest)) => (rest.split('/').next()?, false),
            None => (address.split('/').next()?, address.contains('@')),
        };
        let is_ambiguous = |character: char| {
            "\\?#".contains(character) || character.is_whitespace() || character.is_control()
        };
        if authority.contains(is_ambiguous) || authority.matches('@').count() > 1 {
            return None;
        }
        // Git decodes an SSH address and reads its brackets before it looks for the host, so a user's name could hide one.
        let is_ssh = has_path_after_colon || address.starts_with("ssh://");
        if is_ssh && authority.contains(['%', '[', ']']) {
            return None;
        }
        // Git takes the first colon of an SSH address for the end of its host, whatever follows.
        let authority = if has_path_after_colon {
            authority.split(':').next()?
        } else {
            authority
        };
        let host_and_port = authority.rsplit('@').next()?;
        let (name, port) = match host_and_port.rsplit_once(':') {
            Some((name, port)) if !port.ends_with(']') => (name, Some(port.parse().ok()?)),
            _ => (host_and_port, None),
        };
        let is_plain =
            |character: char| character.is_ascii_alphanumeric() || "-._[:]".contains(character);
        if name.is_empty() || name.starts_with('-') || !name.chars().all(is_plain) {
            return None;
        }
        Some(Self {
            name: name.to_ascii_lowercase(),
            port,
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "{}:{port}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

pub struct Hosts<'a> {
    change: &'a Change,
    /// The patterns of `--allow-host`.
    allowed: Vec<WildMatch>,
    /// The hosts that the base's roots use. Variables and templates can give these, so the files may not have them.
    used_by_base: Mutex<HashSet<Host>>,
    written_in_base: OnceLock<HashSet<Host>>,
}

impl<'a> Hosts<'a> {
    pub fn new(change: &'a Change, allowed: &[String]) -> Self {
        let allowed = allowed.iter();
        Self {
            change,
            allowed: allowed
                .map(|pattern| WildMatch::new_case_insensitive(pattern))
                .collect(),
            used_by_base: Mutex::default(),
            written_in_base: OnceLock::new(),
        }
    }

    /// Records that a root of the base takes something from this address.
    pub fn note_used_by_base(&self, address: &str) {
        let mut hosts = self
            .used_by_base
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        hosts.extend(Host::of(address));
    }

    /// Returns the address's host, if `check` may contact it.
    pub fn permit(&self, address: &str) -> Result<Host, Failure> {
        let Some(host) = Host::of(address) else {
            return Err(Failure::Unknown("its address has no plain host".to_owned()));
        };
        if self.is_allowed(&host) {
            return Ok(host);
        }
        Err(Failure::Unknown(format!(
            "the base takes nothing from {host}, so it was not contacted; allow that with --allow-host {host}"
        )))
    }

    fn is_allowed(&self, host: &Host) -> bool {
        // With no base, the files are the user's own.
        if !self.change.has_before {
            return true;
        }
        let with_port = host.to_string();
        if self
            .allowed
            .iter()
            .any(|pattern| pattern.matches(&with_port) || pattern.matches(&host.name))
        {
            return true;
        }
        let used = self
            .used_by_base
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if used.contains(host) {
            return true;
        }
        drop(used);
        let written = self
            .written_in_base
            .get_or_init(|| hosts_written_in_base(self.change));
        written.contains(host)
    }
}

/// The hosts that the base's files name as sources. An address in an application's own settings does not count, since
/// it is often one inside the cluster or the company.
fn hosts_written_in_base(change: &Change) -> HashSet<Host> {
    let mut addresses = Vec::new();
    for (path, file) in change.before.manifest_files() {
        if may_name_source(path, &file) {
            for document in file.documents(&change.budget).unwrap_or_default() {
                addresses.extend(sources_in(path, document));
            }
        }
    }
    addresses
        .iter()
        .filter_map(|address| Host::of(address))
        .collect()
}

fn may_name_source(path: &Path, file: &File) -> bool {
    is_kustomization(path)
        || path.ends_with("Chart.yaml")
        || file.contains("repoURL")
        || file.contains("source.toolkit.fluxcd.io/")
}

fn sources_in(path: &Path, document: &Value) -> Vec<String> {
    let spec = &document["spec"];
    let template = &spec["template"]["spec"];
    let mut blocks = vec![&spec["source"], &template["source"]];
    for list in [
        &spec["sources"],
        &template["sources"],
        &document["dependencies"],
        &document["helmCharts"],
    ] {
        blocks.extend(list.as_array().into_iter().flatten());
    }
    let api_version = document["apiVersion"].as_str().unwrap_or_default();
    if api_version.starts_with("source.toolkit.fluxcd.io/") {
        blocks.push(spec);
    }

    let mut addresses = Vec::new();
    for block in blocks {
        addresses.extend(SOURCE_KEYS.iter().flat_map(|key| scalar_texts(&block[key])));
    }
    if is_kustomization(path) {
        let entries = BASE_KEYS
            .iter()
            .flat_map(|key| scalar_texts(&document[key]));
        addresses.extend(entries.filter(|entry| is_remote(entry)));
    }
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_read_only_where_every_program_reads_the_same() {
        let host = |address| Host::of(address).map(|host| host.to_string());
        for (address, expected) in [
            ("https://user:word@A.test:8443/x@b.test", "a.test:8443"),
            ("git@a.test:team/repo.git", "a.test"),
            ("a.test/charts", "a.test"),
            ("oci://[::1]/x", "[::1]"),
        ] {
            assert_eq!(host(address).as_deref(), Some(expected));
        }
        for address in [
            "https://b.test\\@a.test/",
            "https://b.test#@a.test",
            "ssh://-oX/a",
            "ssh://b.test%2F@a.test/r",
            "[b.test]@a.test:r",
            "https://${HOST}/",
        ] {
            assert_eq!(host(address), None, "{address}");
        }
    }
}
