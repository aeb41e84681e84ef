//! A kustomization's entry that names a file on a web server or a folder of a Git repository. It is split up as
//! kustomize does that, in `api/internal/git/repospec.go`.

use std::path::{Path, PathBuf};

use crate::manifest::has_manifest_extension;
use crate::render::failure::without_credentials;
use crate::render::part::without_numbers;
use crate::repo::Tree;

/// On these hosts, an address that does not end as a manifest does is a repository even without `.git` or `//`.
const FORGES: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];
/// The names that stand where a version would in an address.
const MOVING_VERSIONS: [&str; 6] = ["release", "main", "master", "latest", "stable", "HEAD"];
/// The segments of GitHub's addresses that only say which sort of revision follows.
const REVISION_WORDS: [&str; 5] = ["refs", "heads", "tags", "download", "raw"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RemoteResource {
    File {
        url: String,
    },
    Repository {
        url: String,
        /// A branch, a tag or a commit. It is empty for the default branch.
        revision: String,
        /// The kustomization's folder.
        path: String,
    },
}

/// Whether an entry is a URL, an SSH address such as `git@host:path`, or kustomize's short form for GitHub.
pub fn is_remote(entry: &str) -> bool {
    let first_part = entry.split('/').next().unwrap_or_default();
    first_part.contains(':') || first_part.eq_ignore_ascii_case("github.com")
}

/// Whether an entry of the kustomization in `folder` is remote. A file's name can have a colon too, as in
/// `system:metrics.yaml`.
pub fn is_remote_from(tree: &Tree, folder: &Path, entry: &str) -> bool {
    let exists = |path: PathBuf| tree.is_file(&path) || tree.is_folder(&path);
    is_remote(entry) && (entry.contains("://") || !tree.resolve(folder, entry).is_ok_and(exists))
}

impl RemoteResource {
    /// Reads an entry of `resources` or `components` for which [`is_remote`] holds.
    pub fn parse(entry: &str) -> Self {
        let entry = entry.trim_start_matches("git::");
        let (address, query) = entry.split_once('?').unwrap_or((entry, ""));
        let revision = parameter(query, "ref").or(parameter(query, "version"));
        let (server, location) = split_after_server(address);

        let marked = split_at_marker(location);
        let is_web = address.starts_with("http://") || address.starts_with("https://");
        let is_forge = FORGES
            .iter()
            .any(|forge| server.ends_with(&format!("{forge}/")));
        let may_be_repository = marked.is_some() || revision.is_some() || is_forge;
        if is_web && (has_manifest_extension(location.as_ref()) || !may_be_repository) {
            return Self::File {
                url: entry.to_owned(),
            };
        }

        let (repository, path) = marked.unwrap_or_else(|| split_after_segments(location, 2));
        let is_short_form = server.to_ascii_lowercase().starts_with("github.com");
        let server = if is_short_form {
            "https://github.com/"
        } else {
            server
        };
        Self::Repository {
            url: format!("{server}{repository}"),
            revision: revision.unwrap_or_default().replace("%2F", "/"),
            path: path.trim_matches('/').to_owned(),
        }
    }

    pub fn url(&self) -> &str {
        match self {
            Self::File { url } | Self::Repository { url, .. } => url,
        }
    }

    /// The same resource without its folder, since one download serves every folder of a repository.
    #[must_use]
    pub fn whole(&self) -> Self {
        let mut whole = self.clone();
        if let Self::Repository { path, .. } = &mut whole {
            path.clear();
        }
        whole
    }

    /// Whether the address always gives the same files, because it names a version or a commit.
    pub fn is_pinned(&self) -> bool {
        match self {
            Self::File { url } => split_after_server(url).1.split('/').any(is_fixed_version),
            Self::Repository { revision, .. } => revision.split('/').any(is_fixed_version),
        }
    }

    /// A name that stays the same when the resource moves to another version, protocol or mirror.
    pub fn name_without_version(&self) -> String {
        let url = without_credentials(self.url());
        let address = url.split('?').next().unwrap_or(&url);
        let location = split_after_server(address).1.trim_end_matches(".git");
        let path = match self {
            Self::File { .. } => "",
            Self::Repository { path, .. } => path,
        };
        let mut segments = Vec::new();
        for segment in location.split('/').chain(path.split('/')) {
            let words = without_numbers(segment);
            let is_version = MOVING_VERSIONS.contains(&words.as_str()) || is_commit(segment);
            if !is_version && !REVISION_WORDS.contains(&segment) && !words.is_empty() {
                segments.push(words);
            }
        }
        segments.join("/")
    }
}

fn parameter<'a>(query: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| *key == name).map(|(_, value)| value)
}

/// Splits after the `/` or, in an SSH address without a scheme, the `:` that follows the host.
fn split_after_server(address: &str) -> (&str, &str) {
    let separator = match address.find("://") {
        Some(scheme_end) => {
            let host_start = scheme_end + "://".len();
            address[host_start..].find('/').map(|at| host_start + at)
        }
        None => address.find(['/', ':']),
    };
    address.split_at(separator.map_or(address.len(), |at| at + 1))
}

/// Splits into the repository and the folder, where the address says where the one ends.
fn split_at_marker(location: &str) -> Option<(&str, &str)> {
    if let Some(start) = location.find("_git/") {
        let segments_before = location[..start].matches('/').count();
        return Some(split_after_segments(location, segments_before + 2));
    }
    if let Some(parts) = location.split_once("//") {
        return Some(parts);
    }
    let suffix = location
        .find(".git/")
        .or(location.strip_suffix(".git").map(str::len))?;
    Some(location.split_at(suffix + ".git".len()))
}

fn split_after_segments(location: &str, count: usize) -> (&str, &str) {
    let slash = location.match_indices('/').nth(count - 1);
    location.split_at(slash.map_or(location.len(), |(at, _)| at))
}

fn is_commit(text: &str) -> bool {
    text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether the text is a commit, or has three numbers with dots between them. A branch may be called `release-1.2`.
fn is_fixed_version(text: &str) -> bool {
    let mut numbers = text.split(|character: char| !character.is_ascii_digit() && character != '.');
    is_commit(text) || numbers.any(|number| number.trim_matches('.').split('.').count() == 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_split_as_kustomize_splits_it() {
        for (entry, url, revision, path) in [
            (
                "github.com/a/b/c/d?ref=v1",
                "https://github.com/a/b",
                "v1",
                "c/d",
            ),
            (
                "https://h.test/a/b/c//d?timeout=9&ref=x",
                "https://h.test/a/b/c",
                "x",
                "d",
            ),
            ("git@h.test:a/b.git/c", "git@h.test:a/b.git", "", "c"),
            (
                "ssh://git@h.test:22/a/b?version=v2",
                "ssh://git@h.test:22/a/b",
                "v2",
                "",
            ),
            (
                "https://h.test/o/p/_git/r/d",
                "https://h.test/o/p/_git/r",
                "",
                "d",
            ),
        ] {
            let expected = RemoteResource::Repository {
                url: url.to_owned(),
                revision: revision.to_owned(),
                path: path.to_owned(),
            };
            assert_eq!(RemoteResource::parse(entry), expected);
        }
        for url in [
            "https://github.com/a/b/releases/download/v1/all.yaml",
            "https://h.test/install",
        ] {
            assert!(
                matches!(RemoteResource::parse(url), RemoteResource::File { .. }),
                "{url}"
            );
        }
    }

    #[test]
    fn a_new_version_keeps_the_name_and_another_file_does_not() {
        let name = |entry| RemoteResource::parse(entry).name_without_version();
        assert_eq!(
            name("https://h.test/a/b/release-1.22/releases/op-1.22.0-rc1.yaml"),
            name("https://h.test/a/b/release-1.23/releases/op-1.23.4.yaml")
        );
        assert_eq!(
            name("github.com/a/b/c?ref=v1"),
            name("git@github.com:a/b.git//c?ref=main")
        );
        assert_ne!(
            name("https://h.test/v1/crds.yaml"),
            name("https://h.test/v1/operator.yaml")
        );
    }
}
