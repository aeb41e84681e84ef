//! Decides which files a source stands for: this repository's, those of `--git-source`, or none.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::check::render::failure::Failure;
use crate::check::render::job::Rendered;
use crate::check::render::sides::Mapped;
use crate::check::render::tree::Tree;
use crate::check::values::{items, text};

pub struct Sources<'a> {
    pub tree: &'a Tree,
    mapped: &'a [(String, Mapped)],
    /// The sources for which some root names a folder that is here.
    own: HashSet<String>,
}

/// A source's files: a folder of a tree.
#[derive(Clone, Copy)]
pub struct Checkout<'a> {
    pub tree: &'a Tree,
    pub top: &'a Path,
}

/// A source, by all that `--git-source` may call it. The first name is the one to show.
pub struct Origin {
    names: Vec<String>,
    is_git: bool,
}

impl Origin {
    pub fn flux(kind: &str, namespace: &str, name: &str, url: &str) -> Self {
        let names = vec![name.to_owned(), format!("{namespace}/{name}"), plain_url(url)];
        Self { names, is_git: kind == "GitRepository" }
    }

    pub fn argo(source: &Value) -> Self {
        let url = text(&source["repoURL"]);
        Self { names: vec![plain_url(url)], is_git: !url.starts_with("oci://") }
    }
}

impl Checkout<'_> {
    /// Both tools take a leading slash for the top of the source.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, Failure> {
        self.tree.resolve(self.top, path.trim_start_matches('/'))
    }
}

impl<'a> Sources<'a> {
    pub fn new<'b>(tree: &'a Tree, mapped: &'a [(String, Mapped)], roots: impl Iterator<Item = &'b Rendered>) -> Self {
        let here = Checkout { tree, top: Path::new("") };
        let is_here = |source: &Value| {
            here.resolve(text(&source["path"])).is_ok_and(|path| path != here.top && tree.is_folder(&path))
        };
        let mut own = HashSet::new();
        for spec in roots.map(|root| &root.value["spec"]) {
            if is_here(spec) {
                own.insert(text(&spec["sourceRef"]["name"]).to_owned());
            }
            let sources = items(&spec["sources"]).iter().chain([&spec["source"]]);
            own.extend(sources.filter(|source| is_here(source)).map(|source| plain_url(text(&source["repoURL"]))));
        }
        Self { tree, mapped, own }
    }

    /// The files of `origin`, and where `path` is among them.
    pub fn find(&self, origin: &Origin, path: &str) -> Result<(Checkout<'a>, PathBuf), Failure> {
        let mapped = self.mapped.iter().find(|(name, _)| origin.names.contains(&plain_url(name)));
        let checkout = match mapped {
            Some((_, Mapped::Inside(top))) => Checkout { tree: self.tree, top },
            Some((_, Mapped::Outside(tree))) => Checkout { tree, top: Path::new("") },
            None => Checkout { tree: self.tree, top: Path::new("") },
        };
        let found = checkout.resolve(path)?;
        let name = &origin.names[0];
        // Every repository has a top, so that path proves nothing.
        let is_here = if found == checkout.top {
            origin.is_git && (self.own.is_empty() || self.own.contains(name) || name == "flux-system")
        } else {
            self.own.contains(name) || checkout.tree.is_folder(&found) || checkout.tree.is_file(&found)
        };
        if mapped.is_none() && !is_here {
            return Err(Failure::Unknown(format!("its source {name} is another repository; map it with --git-source")));
        }
        Ok((checkout, found))
    }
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
