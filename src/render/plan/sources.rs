//! Decides which files a source stands for: this repository's, those of `--git-source`, or none.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use crate::gitops::{self, Reconciler, argo, flux};
use crate::render::declaration::Declaration;
use crate::render::failure::Failure;
use crate::render::settings::Settings;
use crate::repo::{Change, Tree};

pub struct Sources<'a> {
    pub change: &'a Change,
    pub tree: Arc<Tree>,
    /// Whether programs may run.
    pub renders: bool,
    mapped: Vec<(String, Arc<Tree>)>,
    /// The sources for which some root names a folder that is here.
    own: HashSet<String>,
}

/// Where `--git-source` puts a source.
pub enum Mapped {
    /// A folder of the repository, which each side has its own version of.
    Inside(PathBuf),
    Outside(Arc<Tree>),
}

pub fn open_mapped(settings: &Settings, change: &Change) -> anyhow::Result<Vec<(String, Mapped)>> {
    let open = |(source, folder): &(String, PathBuf)| {
        let folder =
            folder.canonicalize().with_context(|| format!("--git-source names no folder: {}", folder.display()))?;
        let mapped = match folder.strip_prefix(&change.after.top) {
            Ok(inside) if change.after.is_folder(inside) => Mapped::Inside(inside.to_owned()),
            _ => Mapped::Outside(Tree::of_folder(&folder)?.into()),
        };
        Ok((plain_url(source), mapped))
    };
    settings.git_source.iter().map(open).collect()
}

/// A source, by all that `--git-source` may call it. The first name is the one to show.
pub struct Origin {
    names: Vec<String>,
    is_git: bool,
}

impl Origin {
    pub fn flux(kind: &str, namespace: &str, name: &str, spec: &flux::Repository) -> Self {
        let names = vec![name.to_owned(), format!("{namespace}/{name}"), plain_url(&spec.url)];
        Self { names, is_git: kind == "GitRepository" }
    }

    pub fn argo(source: &argo::Source) -> Self {
        Self { names: vec![plain_url(&source.repo_url)], is_git: !source.repo_url.starts_with("oci://") }
    }
}

impl<'a> Sources<'a> {
    pub fn new<'b>(
        change: &'a Change,
        tree: &Arc<Tree>,
        mapped: &[(String, Mapped)],
        renders: bool,
        roots: impl Iterator<Item = &'b Declaration>,
    ) -> Self {
        let mut named = Vec::new();
        for root in roots {
            match root {
                Declaration::Object(Reconciler::Kustomization, object) => {
                    let flux::Kustomization { source_ref, path, .. } = gitops::read(&object.value["spec"]);
                    named.push((source_ref.name, path));
                }
                Declaration::Object(Reconciler::Application, object) => {
                    let spec: argo::Application = gitops::read(&object.value["spec"]);
                    named.extend(
                        spec.sources()
                            .iter()
                            .map(gitops::read)
                            .map(|it: argo::Source| (plain_url(&it.repo_url), it.path)),
                    );
                }
                _ => {}
            }
        }
        let own = named.into_iter().filter(|(_, path)| has(tree, path) == Some(true)).map(|(name, _)| name).collect();
        let open = |(name, mapped): &(String, Mapped)| match mapped {
            Mapped::Outside(tree) => (name.clone(), tree.clone()),
            Mapped::Inside(top) => {
                let mut part = Tree::default();
                tree.under(top)
                    .for_each(|path| part.copy(tree, path, path.strip_prefix(top).unwrap_or(path).to_owned()));
                (name.clone(), part.into())
            }
        };
        Self { change, tree: tree.clone(), renders, mapped: mapped.iter().map(open).collect(), own }
    }

    /// The files of `origin`, of which a root wants `path`.
    pub fn find(&self, origin: &Origin, path: &str) -> Result<Arc<Tree>, Failure> {
        if let Some((_, tree)) = self.mapped.iter().find(|(name, _)| origin.names.contains(name)) {
            return Ok(tree.clone());
        }
        let name = &origin.names[0];
        let is_here = self.own.contains(name)
            || has(&self.tree, path).unwrap_or(origin.is_git && (self.own.is_empty() || name == "flux-system"));
        if !is_here {
            return Err(Failure::Unknown(format!("its source {name} is another repository; map it with --git-source")));
        }
        Ok(self.tree.clone())
    }
}

/// Every repository has a top, so that path proves nothing. Nor does one that leads out.
fn has(tree: &Tree, path: &str) -> Option<bool> {
    let path =
        tree.resolve(Path::new(""), path.trim_start_matches('/')).ok().filter(|it| !it.as_os_str().is_empty())?;
    Some(tree.is_folder(&path) || tree.is_file(&path))
}

/// The same for the HTTPS and SSH forms of a repository's address, and with no password.
fn plain_url(url: &str) -> String {
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    let address = address.rsplit_once('@').map_or(address, |(_, address)| address);
    address.trim_end_matches('/').trim_end_matches(".git").replace(':', "/").to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_of_an_address_are_one() {
        for url in ["https://user:word@Example.com/a/b.git", "git@example.com:a/b.git", "ssh://git@example.com/a/b/"] {
            assert_eq!(plain_url(url), "example.com/a/b");
        }
    }
}
