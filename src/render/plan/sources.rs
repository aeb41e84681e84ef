//! Resolves a source to its files for the planner: this repository's at some revision, those of a `--git-source`, or
//! none. The only other repositories that are fetched are those of remote bases.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Context;

use super::argo_clusters::{ArgoCluster, find_argo_clusters};
use super::paths::{resolve_from_top, top};
use super::source_ref::{
    Revision, SourcePath, SourceRef, looks_like_commit, normalize_url, owner_and_name,
};
use super::templates::TemplateEngine;
use crate::render::failure::Failure;
use crate::render::memo::Memo;
use crate::render::settings::{GitSource, Settings};
use crate::render::side::{BySide, Side};
use crate::repo::{Change, File, Tree, git};

/// What the sources of both sides have in common.
pub struct SharedSources<'a> {
    templates: &'a TemplateEngine<'a>,
    git_sources: Vec<OpenedGitSource>,
    /// The `OWNER/NAME` of each Git remote of this repository. Empty if the manifests use none of them, as in a fork.
    own_repositories: Vec<String>,
    /// The keys are a repository's folder and the name of a tag or a commit.
    trees_by_revision: Memo<(PathBuf, String), Option<Arc<Tree>>>,
    argo_clusters: OnceLock<BySide<Vec<ArgoCluster>>>,
}

/// The sources of one side.
pub struct Sources<'a> {
    pub change: &'a Change,
    /// The files of this side.
    pub tree: Arc<Tree>,
    pub templates: &'a TemplateEngine<'a>,
    /// Whether `--render` is given.
    pub runs_programs: bool,
    shared: &'a SharedSources<'a>,
    git_sources: Vec<NamedTree>,
    /// The names of the sources that seem to be this repository, since a root names a path in them that exists here.
    local_source_names: HashSet<String>,
}

pub enum SourceFiles {
    /// The files as this side has them, whichever revision the root wants.
    Current {
        tree: Arc<Tree>,
        wanted_revision: Revision,
    },
    /// The files of a `--git-source`, whichever revision the root wants.
    Mapped {
        tree: Arc<Tree>,
        wanted_revision: Revision,
    },
    /// The files of a tag or a commit of this repository.
    Pinned(Arc<Tree>),
}

struct OpenedGitSource {
    name: String,
    folder: GitSourceFolder,
}

enum GitSourceFolder {
    /// A folder of the repository, of which each side has its own version.
    Inside(PathBuf),
    Outside(Arc<Tree>),
}

struct NamedTree {
    name: String,
    tree: Arc<Tree>,
}

impl OpenedGitSource {
    fn open(source: &GitSource, repository: &Tree) -> anyhow::Result<Self> {
        let path = source.folder.canonicalize().with_context(|| {
            format!("--git-source names no folder: {}", source.folder.display())
        })?;
        let folder = match path.strip_prefix(&repository.top) {
            Ok(inside) if repository.is_folder(inside) => {
                GitSourceFolder::Inside(inside.to_owned())
            }
            _ => GitSourceFolder::Outside(Arc::new(Tree::of_folder(&path)?)),
        };
        Ok(Self {
            name: normalize_url(&source.name),
            folder,
        })
    }

    fn on_side(&self, side: &Tree) -> NamedTree {
        let tree = match &self.folder {
            GitSourceFolder::Inside(folder) => Arc::new(subtree(side, folder)),
            GitSourceFolder::Outside(tree) => tree.clone(),
        };
        NamedTree {
            name: self.name.clone(),
            tree,
        }
    }
}

/// A tree that has `folder` as its top.
fn subtree(tree: &Tree, folder: &Path) -> Tree {
    let mut subtree = Tree::default();
    for path in tree.under(folder) {
        let relative_path = path.strip_prefix(folder).unwrap_or(path);
        subtree.copy(tree, path, relative_path.to_owned());
    }
    subtree
}

impl<'a> SharedSources<'a> {
    pub fn new(
        change: &Change,
        settings: &Settings,
        templates: &'a TemplateEngine,
    ) -> anyhow::Result<Self> {
        let mut git_sources = Vec::new();
        for source in &settings.git_source {
            git_sources.push(OpenedGitSource::open(source, &change.after)?);
        }
        Ok(Self {
            templates,
            git_sources,
            own_repositories: own_repositories(&change.after),
            trees_by_revision: Memo::new(),
            argo_clusters: OnceLock::new(),
        })
    }
}

impl<'a> Sources<'a> {
    /// Creates the sources of one side. `source_paths` are the paths that the roots of this side name, as they are
    /// written.
    pub fn new(
        change: &'a Change,
        tree: &Arc<Tree>,
        shared: &'a SharedSources,
        settings: &Settings,
        source_paths: Vec<SourcePath>,
    ) -> Self {
        let local_source_names = source_paths
            .into_iter()
            .filter(|named| has_path(tree, &named.path) == Some(true))
            .map(|named| named.source_name)
            .collect();
        Self {
            change,
            tree: tree.clone(),
            templates: shared.templates,
            runs_programs: settings.render,
            shared,
            git_sources: shared
                .git_sources
                .iter()
                .map(|source| source.on_side(tree))
                .collect(),
            local_source_names,
        }
    }

    pub fn side(&self) -> Side {
        if Arc::ptr_eq(&self.tree, &self.change.after) {
            Side::After
        } else {
            Side::Before
        }
    }

    pub fn argo_clusters(&self) -> &BySide<Vec<ArgoCluster>> {
        self.shared.argo_clusters.get_or_init(|| BySide {
            before: find_argo_clusters(&self.change.before),
            after: find_argo_clusters(&self.change.after),
        })
    }

    /// The files of `source`. The `path` that the root wants helps to tell whether that is this repository.
    pub fn files_of(&self, source: &SourceRef, path: &str) -> Result<SourceFiles, Failure> {
        if let Some(mapped) = self.mapped(source) {
            return Ok(self.files_of_mapped(mapped, source));
        }

        let has_own_url = self.has_own_url(source);
        if has_own_url == Some(false) {
            return Err(is_another_repository(source));
        }
        let pinned = self.tree_at(&self.change.after.top, &source.revision);
        let tree = pinned.as_ref().unwrap_or(&self.tree);
        if has_own_url.is_none() && !self.seems_local(source, tree, path) {
            return Err(is_another_repository(source));
        }
        Ok(match pinned {
            Some(tree) => SourceFiles::Pinned(tree),
            None => SourceFiles::Current {
                tree: self.tree.clone(),
                wanted_revision: source.revision.clone(),
            },
        })
    }

    fn mapped(&self, source: &SourceRef) -> Option<&NamedTree> {
        let mut git_sources = self.git_sources.iter();
        git_sources.find(|mapped| source.is_called(&mapped.name))
    }

    /// A `--git-source` that is a clone gives the very tag or commit that the root asks for, if it has that.
    fn files_of_mapped(&self, mapped: &NamedTree, source: &SourceRef) -> SourceFiles {
        let folder = &mapped.tree.top;
        let is_clone = folder.is_absolute() && folder.join(".git").exists();
        if is_clone && let Some(tree) = self.tree_at(folder, &source.revision) {
            return SourceFiles::Mapped {
                tree,
                wanted_revision: Revision::Default,
            };
        }
        SourceFiles::Mapped {
            tree: mapped.tree.clone(),
            wanted_revision: source.revision_or_version(),
        }
    }

    /// Whether the source is known by its URL to be this repository or a `--git-source`, and so need not be fetched.
    pub fn is_at_hand(&self, source: &SourceRef) -> bool {
        self.mapped(source).is_some() || self.has_own_url(source) == Some(true)
    }

    /// The file at `url`, if a `--git-source` is given for an address above it.
    pub fn mapped_file(&self, url: &str) -> Option<Arc<File>> {
        let normalized = normalize_url(url);
        self.git_sources.iter().find_map(|mapped| {
            let below = normalized.strip_prefix(&mapped.name)?.strip_prefix('/')?;
            let mut files = mapped.tree.files();
            let path = files.find(|path| path.as_os_str().eq_ignore_ascii_case(below))?;
            mapped.tree.read(path).ok()
        })
    }

    /// Records that a root of this side takes a chart or a base from the address.
    pub fn note_address(&self, url: &str) {
        if self.side() == Side::Before {
            let hosts = &self.templates.runner.downloads.hosts;
            hosts.note_used_by_base(url);
        }
    }

    /// Whether the source's URL is this repository's. Returns `None` if the source's URL or this repository's is not
    /// known.
    fn has_own_url(&self, source: &SourceRef) -> Option<bool> {
        let own_repositories = &self.shared.own_repositories;
        if own_repositories.is_empty() || source.url.is_empty() {
            return None;
        }
        Some(
            own_repositories
                .iter()
                .any(|own| own == owner_and_name(&source.url)),
        )
    }

    /// Guesses whether a source is this repository, when the URLs cannot be compared. It is if the paths that roots
    /// name in the source exist here.
    fn seems_local(&self, source: &SourceRef, tree: &Tree, path: &str) -> bool {
        if self.local_source_names.contains(&source.name) {
            return true;
        }
        if let Some(has_path) = has_path(tree, path) {
            return has_path;
        }
        // The path proves nothing. `flux bootstrap` calls the repository that it syncs `flux-system`.
        source.is_git && (self.local_source_names.is_empty() || source.name == "flux-system")
    }

    /// The files of a tag or a commit, if the clone has it.
    fn tree_at(&self, repository: &Path, revision: &Revision) -> Option<Arc<Tree>> {
        if *revision == Revision::Default {
            return None;
        }
        let name = revision.name();
        let trees = &self.shared.trees_by_revision;
        trees.get_or_compute((repository.to_owned(), name.to_owned()), || {
            read_tag_or_commit(repository, name)
        })
    }
}

fn is_another_repository(source: &SourceRef) -> Failure {
    if source.name.is_empty() {
        return Failure::Unknown("it names no source".to_owned());
    }
    Failure::Unknown(format!(
        "its source {} is another repository; map it with --git-source",
        source.name
    ))
}

fn read_tag_or_commit(repository: &Path, name: &str) -> Option<Arc<Tree>> {
    let revision = if looks_like_commit(name) {
        name.to_owned()
    } else {
        format!("refs/tags/{name}")
    };
    let commit = git::resolve_commit(repository, &revision).ok()?;
    let tree = Tree::at_commit(repository, &commit).ok()?;
    Some(Arc::new(tree))
}

/// Whether the tree has `path`. Returns `None` for a path that proves nothing: the top, which every repository has, or
/// one that leads out of the tree.
fn has_path(tree: &Tree, path: &str) -> Option<bool> {
    let path = resolve_from_top(tree, path).ok()?;
    if path == top() {
        return None;
    }
    Some(tree.is_folder(&path) || tree.is_file(&path))
}

fn own_repositories(tree: &Tree) -> Vec<String> {
    let remotes: Vec<String> = git::remotes(&tree.top)
        .iter()
        .map(|url| owner_and_name(&normalize_url(url)).to_owned())
        .collect();
    if remotes.is_empty()
        || !tree
            .manifest_files()
            .any(|(_, file)| names_any_repository(&file, &remotes))
    {
        return Vec::new();
    }
    remotes
}

/// Whether the file has the URL of one of the repositories. The text is searched without parsing, since the file may be
/// a template or a chart's values.
fn names_any_repository(file: &File, repositories: &[String]) -> bool {
    let may_name_source = ["repoURL", "repoUrl", "GitRepository"]
        .iter()
        .any(|word| file.contains(word));
    if !may_name_source {
        return false;
    }
    let text = String::from_utf8_lossy(&file.bytes);
    let mut possible_urls = Vec::new();
    for line in text.lines() {
        if let Some((key, value)) = line.split_once(": ")
            && key.to_lowercase().ends_with("url")
        {
            possible_urls.push(value);
        }
    }
    // In YAML's flow style, a line has several keys.
    if text.contains("{repoURL") || text.contains("{url: ") || text.contains(", url: ") {
        possible_urls.extend(text.split([' ', ',', '}']));
    }
    possible_urls.into_iter().any(|written| {
        let url = normalize_url(written.trim().trim_matches(['"', '\'']));
        repositories
            .iter()
            .any(|repository| repository == owner_and_name(&url))
    })
}
