//! The files that source-controller and source-watcher make of a repository.

use std::path::Path;
use std::sync::Arc;

use globset::GlobBuilder;

use super::application::{fixed_folder, matcher};
use super::context::Context;
use super::sources::Origin;
use crate::gitops::flux::Reference;
use crate::gitops::{self, flux};
use crate::render::failure::Failure;
use crate::repo::Tree;
use crate::repo::paths::folder_of;

pub struct Artifact {
    pub tree: Arc<Tree>,
    /// The source's own list of what to leave out.
    pub ignore: Option<String>,
}

/// The files of a Flux source, of which a root wants `path`.
pub fn of(context: &mut Context, source: &Reference, path: &str) -> Result<Artifact, Failure> {
    let Some(generator) = context
        .find(source)
        .filter(|it| it.identity.kind == "ArtifactGenerator")
    else {
        return of_repository(context, source, path);
    };
    let (spec, mut artifact) = (
        gitops::read::<flux::ArtifactGenerator>(&generator.value["spec"]),
        Tree::default(),
    );
    for copy in spec
        .artifacts
        .iter()
        .filter(|it| it.name == source.name)
        .flat_map(|it| &it.copy)
    {
        let (alias, from) = copy
            .from
            .trim_start_matches('@')
            .split_once('/')
            .unwrap_or_default();
        let aliased = spec
            .sources
            .iter()
            .find(|it| it["alias"] == alias)
            .map(gitops::read::<Reference>);
        let aliased =
            aliased.ok_or_else(|| Failure::Broken(format!("{source} has no source {alias}")))?;
        let repository = of_repository(
            context,
            &aliased.within(&source.namespace),
            fixed_folder(from),
        )?;
        add(&mut artifact, &repository.tree, from, copy)?;
    }
    Ok(Artifact {
        tree: artifact.into(),
        ignore: None,
    })
}

fn of_repository(
    context: &mut Context,
    source: &Reference,
    path: &str,
) -> Result<Artifact, Failure> {
    let spec: flux::Repository = context
        .find(source)
        .map(|it| gitops::read(&it.value["spec"]))
        .unwrap_or_default();
    let (mut tree, _) = context.checkout(
        &Origin::flux(&source.kind, &source.namespace, &source.name, &spec),
        path,
    )?;
    if !spec.sparse_checkout.is_empty() {
        let mut sparse = Tree::default();
        for folder in spec
            .sparse_checkout
            .iter()
            .map(|it| Path::new(it.trim_start_matches("./")))
        {
            tree.under(folder)
                .for_each(|path| sparse.copy(&tree, path, path.to_owned()));
        }
        tree = sparse.into();
    }
    Ok(Artifact {
        tree,
        ignore: spec.ignore,
    })
}

/// As `cp` would: a folder or a file goes into the target, and a pattern's matches keep what follows its fixed part.
fn add(artifact: &mut Tree, source: &Tree, from: &str, copy: &flux::Copy) -> Result<(), Failure> {
    if !["", "Overwrite"].contains(&&*copy.strategy) {
        return Err(Failure::Unknown(format!(
            "its artifact is made with the strategy {}",
            copy.strategy
        )));
    }
    let to = copy
        .to
        .trim_start_matches("@artifact")
        .trim_start_matches('/');
    let target = Tree::default().resolve(Path::new(""), to)?;
    let glob = |pattern: &str| matcher(GlobBuilder::new(pattern).literal_separator(true).build());
    let excluded = copy
        .exclude
        .iter()
        .map(|it| glob(it))
        .collect::<Result<Vec<_>, _>>()?;
    let (pattern, from) = (glob(from.trim_end_matches('/'))?, Path::new(from));
    if source.is_file(from) && !(to.is_empty() || to.ends_with('/')) {
        artifact.copy(source, from, target);
        return Ok(());
    }
    let fixed = Path::new(fixed_folder(from.to_str().unwrap_or_default()));
    let top = if source.is_folder(from) {
        folder_of(from)
    } else {
        fixed
    };
    for path in source
        .under(top)
        .filter(|path| path.ancestors().any(|it| pattern.is_match(it)))
    {
        let inside = path.strip_prefix(top).unwrap_or(path);
        let names = [
            path,
            inside,
            Path::new(path.file_name().unwrap_or_default()),
        ];
        if !excluded
            .iter()
            .any(|it| names.iter().any(|name| it.is_match(name)))
        {
            artifact.copy(
                source,
                &source.resolve(Path::new(""), path)?,
                target.join(inside),
            );
        }
    }
    Ok(())
}
