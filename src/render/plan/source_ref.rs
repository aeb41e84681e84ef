//! How a root names its source: a repository and a revision. The `sources` module resolves those to files.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use crate::gitops::flux::{self, Reference};
use crate::gitops::non_empty_or;
use crate::manifest::unknown::is_unknown;

pub struct SourceRef {
    /// The name of a Flux source, or else the normalized URL. Messages show this.
    pub name: String,
    /// Other names by which `--git-source` can refer to a Flux source: `NAMESPACE/NAME` and the normalized URL.
    aliases: Vec<String>,
    /// The normalized URL of a Git repository. Empty if it is not spelled out, as when it holds a variable.
    pub url: String,
    pub is_git: bool,
    pub revision: Revision,
    /// The tag or digest of a source that is not Git. It is empty if the source names none.
    artifact_version: String,
}

/// A path that a root names, and the source that it is in.
pub struct SourcePath {
    /// As in [`SourceRef::name`].
    pub source_name: String,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    /// The default branch (`HEAD`, `main`, `master` or none), which the change is assumed to be merged into.
    Default,
    /// Any other branch. The change may be merged into it later, so it is rendered from the files under check too.
    Branch(String),
    /// A tag, a commit or a range of versions. If the clone lacks it, the files under check are used instead.
    Fixed(String),
}

impl SourceRef {
    /// Describes a Flux source. `spec` is the spec of the referenced object, or the default if the object is not in
    /// Git.
    pub fn of_flux(reference: &Reference, spec: &flux::Repository) -> Self {
        let is_git = reference.kind == "GitRepository";
        let qualified_name = format!("{}/{}", reference.namespace, reference.name);
        let mut source = Self {
            name: reference.name.clone(),
            aliases: vec![qualified_name, normalize_url(&spec.url)],
            url: String::new(),
            is_git,
            revision: Revision::Default,
            artifact_version: String::new(),
        };
        if is_git {
            source.url = url_if_known(&spec.url);
            source.revision = Revision::of_flux(&spec.r#ref);
        } else {
            let range_or_tag = non_empty_or(&spec.r#ref.semver, &spec.r#ref.tag);
            non_empty_or(&spec.r#ref.digest, range_or_tag).clone_into(&mut source.artifact_version);
        }
        source
    }

    pub fn of_argo(url: &str, revision: &str) -> Self {
        let is_git = !url.starts_with("oci://");
        let (revision, artifact_version) = if is_git {
            (Revision::from_name(revision), "")
        } else {
            (Revision::Default, revision)
        };
        Self {
            name: normalize_url(url),
            aliases: Vec::new(),
            url: url_if_known(url),
            is_git,
            revision,
            artifact_version: artifact_version.to_owned(),
        }
    }

    /// The revision, or for a source that is not Git its tag or digest.
    pub fn revision_or_version(&self) -> Revision {
        if self.artifact_version.is_empty() {
            return self.revision.clone();
        }
        Revision::Fixed(self.artifact_version.clone())
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.aliases.iter().any(|alias| alias == name)
    }
}

impl Revision {
    /// Returns the revision that a `spec.ref` selects. The fields are tried in source-controller's order of precedence.
    fn of_flux(git_ref: &flux::Revision) -> Self {
        let commit_or_name = non_empty_or(&git_ref.commit, &git_ref.name);
        if !commit_or_name.is_empty() {
            return Self::from_name(commit_or_name);
        }
        let range_or_tag = non_empty_or(&git_ref.semver, &git_ref.tag);
        if !range_or_tag.is_empty() {
            return Self::Fixed(range_or_tag.to_owned());
        }
        Self::of_branch(&git_ref.branch)
    }

    fn of_branch(name: &str) -> Self {
        if ["", "HEAD", "main", "master"].contains(&name) {
            return Self::Default;
        }
        Self::Branch(name.to_owned())
    }

    /// Classifies a revision by its name. A bare name can be a branch or a tag, so one that looks like a version is
    /// assumed to be a tag.
    fn from_name(name: &str) -> Self {
        if let Some(branch) = name.strip_prefix("refs/heads/") {
            return Self::of_branch(branch);
        }
        if looks_like_version(name) || looks_like_commit(name) || name.starts_with("refs/tags/") {
            return Self::Fixed(name.trim_start_matches("refs/tags/").to_owned());
        }
        Self::of_branch(name)
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Default => "HEAD",
            Self::Branch(name) | Self::Fixed(name) => name,
        }
    }
}

/// Whether the name is a range, or numbers with dots between them. Only three numbers can be followed by a suffix, so
/// `2024-migration` is a branch.
fn looks_like_version(name: &str) -> bool {
    if name.starts_with(['>', '<', '=', '^', '~']) {
        return true;
    }
    let without_prefix = name.strip_prefix('v').unwrap_or(name);
    let numbers = without_prefix
        .split(['-', '+', ' '])
        .next()
        .unwrap_or_default();
    let are_numbers = numbers
        .split('.')
        .all(|number| number.parse::<u64>().is_ok() || number == "*" || number == "x");
    are_numbers && (numbers == without_prefix || numbers.split('.').count() == 3)
}

pub fn looks_like_commit(name: &str) -> bool {
    name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn url_if_known(url: &str) -> String {
    if is_unknown(url) {
        return String::new();
    }
    normalize_url(url)
}

/// Returns the same text for the HTTPS and SSH forms of a repository's URL, and leaves out the password.
pub fn normalize_url(url: &str) -> String {
    let without_scheme = url.split_once("://").map_or(url, |(_scheme, rest)| rest);
    let without_user = without_scheme
        .rsplit_once('@')
        .map_or(without_scheme, |(_user, rest)| rest);
    let without_suffix = without_user.trim_end_matches('/').trim_end_matches(".git");
    without_suffix.replace(':', "/").to_ascii_lowercase()
}

/// The last two parts of a normalized URL. Repositories are compared by these, since the host and its port differ
/// between a mirror, an SSH alias and the cluster's own view.
pub fn owner_and_name(normalized_url: &str) -> &str {
    match normalized_url.rmatch_indices('/').nth(1) {
        Some((slash, _)) => &normalized_url[slash + 1..],
        None => normalized_url,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_of_an_address_are_one() {
        for url in [
            "https://user:word@Example.com/a/b.git",
            "git@example.com:a/b.git",
            "ssh://git@example.com/a/b/",
        ] {
            assert_eq!(normalize_url(url), "example.com/a/b");
        }
        assert_eq!(
            owner_and_name(&normalize_url("ssh://git@mirror:22/a/b")),
            "a/b"
        );
    }

    #[test]
    fn a_revision_is_told_by_its_name() {
        for (name, expected) in [
            ("refs/heads/main", Revision::Default),
            ("staging", Revision::Branch("staging".into())),
            ("2024-migration", Revision::Branch("2024-migration".into())),
            ("3scale", Revision::Branch("3scale".into())),
            ("refs/heads/1.2", Revision::Branch("1.2".into())),
            ("v2", Revision::Fixed("v2".into())),
            ("1.2.3-rc.1", Revision::Fixed("1.2.3-rc.1".into())),
            (">=1.0 <2", Revision::Fixed(">=1.0 <2".into())),
            ("1.*", Revision::Fixed("1.*".into())),
            ("v1.2", Revision::Fixed("v1.2".into())),
            ("0a1b2c3", Revision::Fixed("0a1b2c3".into())),
            ("refs/tags/old", Revision::Fixed("old".into())),
        ] {
            assert_eq!(Revision::from_name(name), expected);
        }
    }
}
