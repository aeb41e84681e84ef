//! Finds where a repository begins: the kustomizations and files that nothing else includes.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::cluster::Cluster;
use super::declaration::{Declaration, Variant, may_declare_folders};
use super::object::Object;
use super::plan::{self, Plan, Sources};
use crate::gitops::kustomize::ChartFile;
use crate::gitops::{self, Metadata, Reconciler};
use crate::manifest::has_manifest_extension;
use crate::repo::paths::{folder_of, is_kustomization};
use crate::repo::{Change, File, Tree};

pub struct Entrypoint {
    pub file: PathBuf,
    pub declaration: Declaration,
    pub cluster: Cluster,
}

/// The files that may be or hold roots, each with the roots that it declares as it is written.
pub type Candidates<'a> = BTreeMap<&'a Path, Vec<Declaration>>;

pub fn candidates<'a>(change: &Change, tree: &'a Tree, takes_charts: bool) -> Candidates<'a> {
    let named: HashSet<_> = change.arguments().collect();
    let candidate = |path: &'a Path| {
        let file = tree
            .read(path)
            .ok()
            .filter(|file| !(tree.is_in_chart(path) && file.contains("{{")))?;
        if is_kustomization(path) {
            return Some((path, vec![Declaration::Kustomization(path.to_owned())]));
        }
        if takes_charts && path.ends_with("Chart.yaml") {
            return Some((
                path,
                vec![Declaration::Chart(path.to_owned(), Variant::Only)],
            ));
        }
        let parsed = may_declare_folders(&file)
            .then(|| file.parsed().ok())
            .flatten();
        let parsed = parsed.filter(|parsed| change.budget.spend(parsed.aliased_bytes, 0).is_ok());
        let manifests = parsed
            .into_iter()
            .flat_map(|parsed| &parsed.manifests)
            .filter(|it| !it.identity.kind().is_built_in());
        let roots = manifests
            .filter_map(|it| Declaration::of(&Arc::new(Object::new(it, &Metadata::default()))));
        // A set takes a program to expand, and reads no folder itself.
        let roots = roots.filter(|it| {
            matches!(
                it.reconciler(),
                Reconciler::Kustomization | Reconciler::Application
            )
        });
        file.contains("kind").then(|| (path, roots.collect()))
    };
    let is_wanted = |path: &&Path| {
        has_manifest_extension(path) || is_kustomization(path) || named.contains(path)
    };
    Vec::from_iter(tree.files().filter(is_wanted))
        .into_par_iter()
        .filter_map(candidate)
        .collect()
}

/// This goes by the roots as they are written. What patches and variables make of them shows only in the graph.
pub fn entrypoints(candidates: &Candidates, sources: &Sources) -> Vec<Entrypoint> {
    let tree = &*sources.tree;
    let plans_of = |roots: &Vec<Declaration>| {
        Vec::from_iter(
            roots
                .iter()
                .map(|root| plan::plan(root, sources, &|_| None)),
        )
    };
    let plans: BTreeMap<_, _> = candidates
        .par_iter()
        .map(|(path, roots)| (*path, plans_of(roots)))
        .collect();
    // A patch looks like a manifest, and is none.
    let of_kustomizations = || {
        plans
            .iter()
            .filter(|(path, _)| is_kustomization(path))
            .flat_map(|(_, plans)| plans)
    };
    let resources: HashSet<_> = of_kustomizations()
        .flat_map(|plan| &plan.resources)
        .collect();
    let inputs = of_kustomizations().flat_map(|plan| &plan.inputs);
    let patches: HashSet<_> = inputs
        .filter(|it| !resources.contains(it) && !is_kustomization(it))
        .map(PathBuf::as_path)
        .collect();
    let includes = |path: &Path| {
        let plans = plans
            .get(path)
            .filter(|_| !patches.contains(path))
            .into_iter()
            .flatten();
        plans.flat_map(Plan::includes).map(PathBuf::as_path)
    };
    let reach = |start| {
        let (mut reached, mut waiting) = (HashSet::from([start]), vec![start]);
        while let Some(path) = waiting.pop() {
            waiting.extend(includes(path).filter(|included| reached.insert(included)));
        }
        reached
    };

    // Flux's own folder includes itself, so "included by nothing" is not enough. What reaches most comes first, and
    // within a loop the file that declares the root.
    let mut ranked: Vec<_> = candidates
        .keys()
        .filter(|path| !patches.contains(*path))
        .map(|path| (*path, reach(*path)))
        .collect();
    ranked.sort_by_key(|(path, reach)| {
        (
            std::cmp::Reverse(reach.len()),
            is_kustomization(path),
            !folder_of(path).ends_with("flux-system"),
            *path,
        )
    });
    let is_component = |file: Arc<File>| {
        file.documents(&sources.change.budget)
            .is_ok_and(|all| all.iter().any(|it| it["kind"] == "Component"))
    };
    let (mut covered, mut files) = (HashSet::new(), Vec::new());
    for (path, reach) in ranked {
        if is_kustomization(path) && tree.read(path).is_ok_and(is_component) {
            covered.extend(includes(path));
        } else if !covered.contains(path) {
            covered.extend(reach);
            files.push(path);
        }
    }
    files.sort();
    // Two folders on the command line may be for two clusters.
    let folders = sources
        .change
        .arguments()
        .filter(|named| !sources.change.after.is_file(named));
    let parts = Some(Vec::from_iter(folders))
        .filter(|parts| parts.len() > 1 && !sources.renders)
        .unwrap_or_default();
    let entrypoint = |file: &Path| {
        let declare = if is_kustomization(file) {
            Declaration::Kustomization
        } else {
            Declaration::Plain
        };
        let is_overlay = is_kustomization(file) || parts.iter().any(|part| file.starts_with(part));
        let cluster = Cluster::of_file(tree, file, is_overlay);
        Entrypoint {
            file: file.into(),
            declaration: declare(file.into()),
            cluster,
        }
    };
    let is_chart = |file: &&Path| matches!(candidates[file][..], [Declaration::Chart(..)]);
    let (charts, others): (Vec<_>, Vec<_>) = files.into_iter().partition(is_chart);
    others
        .into_iter()
        .map(entrypoint)
        .chain(charts.into_iter().flat_map(|file| variants(sources, file)))
        .collect()
}

/// A chart with its own values, and with each `values-NAME.yaml` beside it as the cluster NAME.
fn variants(sources: &Sources, file: &Path) -> Vec<Entrypoint> {
    let (tree, folder) = (&*sources.tree, folder_of(file));
    let read = |it: Arc<File>| {
        Some(gitops::read::<ChartFile>(
            it.documents(&sources.change.budget).ok()?.first()?,
        ))
    };
    if tree
        .read(file)
        .ok()
        .and_then(read)
        .is_none_or(|about| about.r#type == "library")
    {
        return Vec::new();
    }
    let own = Cluster::of_file(tree, file, true);
    let entrypoint = |variant, cluster| Entrypoint {
        file: file.into(),
        declaration: Declaration::Chart(file.into(), variant),
        cluster,
    };
    let with = |path: &Path| {
        let name = plan::environment(path).filter(|_| folder_of(path) == folder)?;
        Some(entrypoint(
            Variant::With(path.into()),
            Cluster {
                name: name.into(),
                is_guess: false,
                ..own.clone()
            },
        ))
    };
    let others: Vec<_> = tree.under(folder).filter_map(with).collect();
    let bare = entrypoint(
        if others.is_empty() {
            Variant::Only
        } else {
            Variant::Bare
        },
        own.clone(),
    );
    std::iter::once(bare).chain(others).collect()
}
