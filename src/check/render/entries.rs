//! Finds where a repository begins: the kustomizations and files that nothing else includes.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::file::File;
use super::job::{Job, Rendered};
use super::plan::{self, Sources};
use super::root::{Cluster, Declaration, RootKind, may_declare_folders};
use super::run::read_objects;
use super::sides::Mapped;
use super::tree::{Tree, folder_of};
use crate::check::layout::is_kustomization;
use crate::manifest::has_manifest_extension;

pub struct Entry {
    pub file: PathBuf,
    pub declaration: Declaration,
    pub cluster: Cluster,
}

/// The entries, and what the roots tell about sources.
pub fn find<'a>(tree: &'a Tree, mapped: &'a [(String, Mapped)]) -> (Vec<Entry>, Sources<'a>) {
    let is_wanted = |path: &&Path| (has_manifest_extension(path) || is_kustomization(path)) && !is_in_chart(tree, path);
    let paths: Vec<_> = tree.files().filter(is_wanted).collect();
    let candidates: BTreeMap<_, _> =
        paths.into_par_iter().filter_map(|path| Some((path, candidate(path, &*tree.read(path).ok()?)?))).collect();
    let sources = Sources::new(tree, mapped, candidates.values().flatten().map(|root| &**root));

    // This goes by the roots as they are written. What patches and variables make of them shows only in the graph.
    let inputs_of = |(path, roots): (&&'a Path, &Vec<Arc<Rendered>>)| {
        let own = is_kustomization(path).then(|| Declaration::Kustomization(path.to_path_buf()));
        let declarations = roots.iter().filter_map(Declaration::of).chain(own);
        let inputs = declarations.flat_map(|root| plan::plan(&root, &sources, &|_| None).inputs);
        (*path, inputs.filter_map(|input| Some(*candidates.get_key_value(&*input)?.0)).collect::<Vec<_>>())
    };
    let includes: BTreeMap<_, _> = candidates.par_iter().map(inputs_of).collect();

    // Flux's own folder includes itself, so "included by nothing" is not enough. What reaches most comes first.
    let mut ranked: Vec<_> = candidates.keys().map(|path| (*path, reach(path, &includes))).collect();
    ranked.sort_by_key(|(path, reach)| (std::cmp::Reverse(reach.len()), bootstrap_rank(path), *path));
    let (mut covered, mut files) = (HashSet::new(), Vec::new());
    for (path, reach) in ranked {
        if !covered.contains(path) && !is_component(tree, path) {
            covered.extend(reach);
            files.push(path);
        } else if is_component(tree, path) {
            covered.extend(includes[path].iter().copied());
        }
    }
    files.sort();
    let entry = |file: &Path| {
        let declare = if is_kustomization(file) { Declaration::Kustomization } else { Declaration::Plain };
        Entry {
            file: file.into(),
            declaration: declare(file.into()),
            cluster: Cluster::of_entry(file, is_kustomization(file)),
        }
    };
    (files.into_iter().map(entry).collect(), sources)
}

/// The roots that a file declares, if it is a kustomization or has anything that a root is or refers to.
fn candidate(path: &Path, file: &File) -> Option<Vec<Arc<Rendered>>> {
    if is_kustomization(path) {
        return Some(Vec::new());
    }
    if may_declare_folders(file) {
        let objects = file.parse().map(|file| read_objects(&file, &Job::default(), false)).unwrap_or_default();
        return Some(objects.into_iter().filter(|object| RootKind::of(object).is_some()).collect());
    }
    ["toolkit.fluxcd.io/v", "ConfigMap", "Secret"].iter().any(|word| file.contains(word)).then(Vec::new)
}

fn reach<'a>(start: &'a Path, includes: &BTreeMap<&'a Path, Vec<&'a Path>>) -> HashSet<&'a Path> {
    let (mut reached, mut waiting) = (HashSet::from([start]), vec![start]);
    while let Some(path) = waiting.pop() {
        waiting.extend(includes[path].iter().filter(|included| reached.insert(included)));
    }
    reached
}

/// Within a loop, the file that declares the root is the beginning, and not a kustomization that lists it.
fn bootstrap_rank(path: &Path) -> (bool, bool) {
    (is_kustomization(path), !folder_of(path).ends_with("flux-system"))
}

fn is_component(tree: &Tree, path: &Path) -> bool {
    let is_one = |file: Arc<File>| file.documents().is_ok_and(|all| all.iter().any(|one| one["kind"] == "Component"));
    is_kustomization(path) && tree.read(path).is_ok_and(is_one)
}

fn is_in_chart(tree: &Tree, path: &Path) -> bool {
    path.ancestors().any(|folder| folder.ends_with("templates") && tree.is_file(&folder.with_file_name("Chart.yaml")))
}
