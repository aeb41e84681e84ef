//! Decides which files a source stands for: this repository's at some revision, those of `--git-source`, or none.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Context;

use super::registered::{self, Registered};
use crate::gitops::{self, Reconciler, argo, flux, or};
use crate::manifest::unknown::is_unknown;
use crate::render::declaration::Declaration;
use crate::render::failure::Failure;
use crate::render::settings::Settings;
use crate::render::templates::Templates;
use crate::repo::{Change, File, Tree, git};

/// What both sides have in common.
pub struct Shared<'a> {
    pub templates: &'a Templates<'a>,
    mapped: Vec<(String, Mapped)>,
    /// The repository's own paths on its hosts, if its manifests use any. Those of a fork may not.
    remotes: Vec<String>,
    pinned: Mutex<HashMap<String, Option<Arc<Tree>>>>,
    /// Before the change, and after it.
    registered: OnceLock<[Vec<Registered>; 2]>,
}

pub struct Sources<'a> {
    pub change: &'a Change,
    pub shared: &'a Shared<'a>,
    pub tree: Arc<Tree>,
    /// Whether programs may run.
    pub renders: bool,
    mapped: Vec<(String, Arc<Tree>)>,
    /// The sources for which some root names a folder that is here.
    own: HashSet<String>,
}

/// Where `--git-source` puts a source.
enum Mapped {
    /// A folder of the repository, which each side has its own version of.
    Inside(PathBuf),
    Outside(Arc<Tree>),
}

/// A source, by all that `--git-source` may call it. The first name is the one to show.
pub struct Origin {
    names: Vec<String>,
    /// Empty if Git does not spell it out.
    url: String,
    is_git: bool,
    revision: Revision,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    /// The branch that the change is for.
    Default,
    /// Another branch, which the change may reach. The working tree stands in for it.
    Branch(String),
    /// A tag, a commit or a range. The working tree stands in for one that this clone lacks.
    Fixed(String),
}

pub enum Found {
    Current(Arc<Tree>, Revision),
    Pinned(Arc<Tree>),
}

impl Revision {
    fn named(name: &str) -> Self {
        let short = name.trim_start_matches("refs/heads/");
        let bare = short.trim_start_matches(['v', '>', '<', '=', '^', '~', ' ']);
        let is_version = bare.starts_with(|it: char| it.is_ascii_digit() || it == '*');
        match short {
            "" | "HEAD" | "main" | "master" => Self::Default,
            _ if is_version || is_commit(short) || name.starts_with("refs/tags/") => {
                Self::Fixed(short.trim_start_matches("refs/tags/").to_owned())
            }
            _ => Self::Branch(short.to_owned()),
        }
    }

    pub fn name(&self) -> &str {
        if let Self::Branch(name) | Self::Fixed(name) = self {
            name
        } else {
            "HEAD"
        }
    }
}

fn is_commit(name: &str) -> bool {
    name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Origin {
    pub fn flux(kind: &str, namespace: &str, name: &str, spec: &flux::Repository) -> Self {
        let (is_git, given) = (kind == "GitRepository", &spec.r#ref);
        let revision = match (
            or(&given.commit, &given.name),
            or(&given.semver, &given.tag),
        ) {
            _ if !is_git => Revision::Default,
            ("", "") => Revision::named(&given.branch),
            ("", fixed) => Revision::Fixed(fixed.to_owned()),
            (name, _) => Revision::named(name),
        };
        let url = if is_git && !is_unknown(&spec.url) {
            plain_url(&spec.url)
        } else {
            String::new()
        };
        let names = vec![
            name.to_owned(),
            format!("{namespace}/{name}"),
            plain_url(&spec.url),
        ];
        Self {
            names,
            url,
            is_git,
            revision,
        }
    }

    pub fn argo(url: &str, revision: &str) -> Self {
        let is_git = !url.starts_with("oci://");
        let revision = if is_git {
            Revision::named(revision)
        } else {
            Revision::Default
        };
        let known = if is_unknown(url) {
            String::new()
        } else {
            plain_url(url)
        };
        Self {
            names: vec![plain_url(url)],
            url: known,
            is_git,
            revision,
        }
    }
}

impl<'a> Shared<'a> {
    pub fn new(
        change: &Change,
        settings: &Settings,
        templates: &'a Templates,
    ) -> anyhow::Result<Self> {
        let (tree, mut remotes) = (&change.after, git::remotes(&change.after.top));
        let open = |(source, folder): &(String, PathBuf)| {
            let folder = folder
                .canonicalize()
                .with_context(|| format!("--git-source names no folder: {}", folder.display()))?;
            let mapped = match folder.strip_prefix(&tree.top) {
                Ok(inside) if tree.is_folder(inside) => Mapped::Inside(inside.to_owned()),
                _ => Mapped::Outside(Tree::of_folder(&folder)?.into()),
            };
            Ok((plain_url(source), mapped))
        };
        let mapped = settings
            .git_source
            .iter()
            .map(open)
            .collect::<anyhow::Result<_>>()?;
        remotes = remotes
            .iter()
            .map(|url| path_on_host(&plain_url(url)).to_owned())
            .collect();
        let is_own = |url: &str| {
            remotes
                .iter()
                .any(|own| own == path_on_host(&plain_url(url)))
        };
        let is_used = !remotes.is_empty()
            && tree
                .manifest_files()
                .any(|(_, file)| names_repository(&file, is_own));
        remotes.retain(|_| is_used);
        Ok(Self {
            templates,
            mapped,
            remotes,
            pinned: Mutex::default(),
            registered: OnceLock::new(),
        })
    }

    fn pinned(&self, top: &Path, name: &str) -> Option<Arc<Tree>> {
        let open = || {
            let commit = git::commit(
                top,
                &if is_commit(name) {
                    name.to_owned()
                } else {
                    format!("refs/tags/{name}")
                },
            );
            Some(Tree::of_commit(top, &commit.ok()?, None).ok()?.into())
        };
        self.pinned
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(name.to_owned())
            .or_insert_with(open)
            .clone()
    }
}

impl<'a> Sources<'a> {
    pub fn new<'b>(
        change: &'a Change,
        tree: &Arc<Tree>,
        shared: &'a Shared,
        renders: bool,
        roots: impl Iterator<Item = &'b Declaration>,
    ) -> Self {
        let mut named = Vec::new();
        for root in roots {
            match root {
                Declaration::Object(Reconciler::Kustomization, object) => {
                    let flux::Kustomization {
                        source_ref, path, ..
                    } = gitops::read(&object.value["spec"]);
                    named.push((source_ref.name, path));
                }
                Declaration::Object(Reconciler::Application, object) => {
                    let spec: argo::Application = gitops::read(&object.value["spec"]);
                    let sources = spec.sources().iter().map(gitops::read::<argo::Source>);
                    named.extend(sources.map(|it| (plain_url(&it.repo_url), it.path)));
                }
                _ => {}
            }
        }
        let own = named
            .into_iter()
            .filter(|(_, path)| has(tree, path) == Some(true))
            .map(|(name, _)| name)
            .collect();
        let open = |(name, mapped): &(String, Mapped)| match mapped {
            Mapped::Outside(tree) => (name.clone(), tree.clone()),
            Mapped::Inside(top) => {
                let mut part = Tree::default();
                tree.under(top).for_each(|path| {
                    part.copy(
                        tree,
                        path,
                        path.strip_prefix(top).unwrap_or(path).to_owned(),
                    )
                });
                (name.clone(), part.into())
            }
        };
        Self {
            change,
            shared,
            tree: tree.clone(),
            renders,
            mapped: shared.mapped.iter().map(open).collect(),
            own,
        }
    }

    /// Those of this side, and those of the other.
    pub fn registered(&self) -> [&[Registered]; 2] {
        let Change { before, after, .. } = self.change;
        let [earlier, later] = self
            .shared
            .registered
            .get_or_init(|| [before, after].map(|it| registered::all_in(it)));
        if Arc::ptr_eq(&self.tree, after) {
            [later, earlier]
        } else {
            [earlier, later]
        }
    }

    /// The files of `origin`, of which a root wants `path`.
    pub fn find(&self, origin: &Origin, path: &str) -> Result<Found, Failure> {
        if let Some((_, tree)) = self
            .mapped
            .iter()
            .find(|(name, _)| origin.names.contains(name))
        {
            return Ok(Found::Current(tree.clone(), Revision::Default));
        }
        let (name, remotes) = (&origin.names[0], &self.shared.remotes);
        let is_addressed = (!remotes.is_empty() && !origin.url.is_empty())
            .then(|| remotes.iter().any(|own| own == path_on_host(&origin.url)));
        let may_be_pinned = is_addressed != Some(false) && origin.revision != Revision::Default;
        let pinned = may_be_pinned
            .then(|| {
                self.shared
                    .pinned(&self.change.after.top, origin.revision.name())
            })
            .flatten();
        let seems_here = || {
            let may_be_whole = origin.is_git && (self.own.is_empty() || name == "flux-system");
            self.own.contains(name)
                || has(pinned.as_ref().unwrap_or(&self.tree), path).unwrap_or(may_be_whole)
        };
        if !is_addressed.unwrap_or_else(seems_here) {
            return Err(Failure::Unknown(format!(
                "its source {name} is another repository; map it with --git-source"
            )));
        }
        Ok(pinned.map_or_else(
            || Found::Current(self.tree.clone(), origin.revision.clone()),
            Found::Pinned,
        ))
    }
}

/// It goes by the text, since the file may be a template or a chart's values.
fn names_repository(file: &File, is_wanted: impl Fn(&str) -> bool) -> bool {
    if !["repoURL", "repoUrl", "GitRepository"]
        .iter()
        .any(|word| file.contains(word))
    {
        return false;
    }
    let text = String::from_utf8_lossy(&file.bytes);
    let members = text.lines().filter_map(|line| line.split_once(": "));
    let in_blocks = members
        .filter(|(key, _)| key.to_lowercase().ends_with("url"))
        .map(|(_, url)| url);
    let has_flow = text.contains("{repoURL");
    let mut urls = in_blocks.chain(text.split([' ', ',', '}']).filter(|_| has_flow));
    urls.any(|url| is_wanted(url.trim().trim_matches(['"', '\''])))
}

/// Every repository has a top, so that path proves nothing. Nor does one that leads out.
fn has(tree: &Tree, path: &str) -> Option<bool> {
    let path = tree
        .resolve(Path::new(""), path.trim_start_matches('/'))
        .ok()
        .filter(|it| !it.as_os_str().is_empty())?;
    Some(tree.is_folder(&path) || tree.is_file(&path))
}

/// The same for the HTTPS and SSH forms of a repository's address, and with no password.
fn plain_url(url: &str) -> String {
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    let address = address
        .rsplit_once('@')
        .map_or(address, |(_, address)| address);
    address
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .replace(':', "/")
        .to_ascii_lowercase()
}

/// The owner and the name. The host and its port differ between a mirror, an SSH alias and the cluster's own view.
fn path_on_host(plain_url: &str) -> &str {
    plain_url
        .rmatch_indices('/')
        .nth(1)
        .map_or(plain_url, |(at, _)| &plain_url[at + 1..])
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
            assert_eq!(plain_url(url), "example.com/a/b");
        }
        assert_eq!(path_on_host(&plain_url("ssh://git@mirror:22/a/b")), "a/b");
    }

    #[test]
    fn a_revision_is_told_by_its_name() {
        let fixed = |name: &str| Revision::Fixed(name.to_owned());
        let expected = [
            Revision::Default,
            Revision::Branch("staging".into()),
            fixed("v1.2"),
            fixed("0a1b2c3"),
            fixed("old"),
        ];
        assert_eq!(
            [
                "refs/heads/main",
                "staging",
                "v1.2",
                "0a1b2c3",
                "refs/tags/old"
            ]
            .map(Revision::named),
            expected
        );
    }
}
