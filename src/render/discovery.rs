//! Finds the entrypoints of one side: the files that nothing else includes. The graph of roots grows from these.
//!
//! Discovery reads the roots as they are written, before anything has been rendered. The effect of patches and
//! variables shows only in the graph, which drops an entrypoint that turns out to be included.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::cluster::Cluster;
use super::object::Object;
use super::plan::{Plan, Planner, SharedSources, SourcePath, Sources};
use super::settings::Settings;
use super::tool::{Declaration, Environment};
use super::tools;
use crate::gitops::Metadata;
use crate::manifest::has_manifest_extension;
use crate::repo::paths::{folder_of, is_kustomization};
use crate::repo::{Budget, Change, File, Tree};

/// One side of the change, ready to be planned.
pub struct Discovered<'a> {
    pub sources: Sources<'a>,
    pub entrypoints: Vec<Entrypoint>,
}

pub struct Entrypoint {
    pub file: PathBuf,
    pub declaration: Declaration,
    pub cluster: Cluster,
}

/// A file that is an entrypoint unless another one includes it.
enum Candidate {
    /// A file that a `Tool` recognizes by its name, such as a `kustomization.yaml`.
    ToolFile(Declaration),
    /// A file of manifests, with the roots among them that name folders.
    Manifests(Vec<Declaration>),
}

type Candidates<'a> = BTreeMap<&'a Path, Candidate>;

impl Candidate {
    fn roots(&self) -> &[Declaration] {
        match self {
            Self::ToolFile(root) => std::slice::from_ref(root),
            Self::Manifests(roots) => roots,
        }
    }

    fn is_fragment(&self, sources: &Sources) -> bool {
        matches!(self, Self::ToolFile(root) if root.is_fragment(sources))
    }
}

pub fn discover<'a>(
    change: &'a Change,
    tree: &Arc<Tree>,
    shared: &'a SharedSources,
    settings: &Settings,
) -> Discovered<'a> {
    let candidates = find_candidates(change, tree);
    let source_paths: Vec<SourcePath> = candidates
        .values()
        .flat_map(Candidate::roots)
        .flat_map(|root| root.source_paths())
        .collect();
    let sources = Sources::new(change, tree, shared, settings, source_paths);
    let files = files_that_nothing_includes(&candidates, &sources);
    let entrypoints = entrypoints_in(&files, &candidates, &sources);
    Discovered {
        sources,
        entrypoints,
    }
}

fn find_candidates<'a>(change: &Change, tree: &'a Tree) -> Candidates<'a> {
    let arguments: HashSet<&Path> = change.arguments().collect();
    let paths: Vec<&Path> = tree.files().collect();
    paths
        .into_par_iter()
        .filter_map(|path| {
            let tool_root = tools::declared_by_file(path);
            if tool_root.is_none() && !has_manifest_extension(path) && !arguments.contains(path) {
                return None;
            }
            let candidate = read_candidate(tree, path, tool_root, &change.budget)?;
            Some((path, candidate))
        })
        .collect()
}

fn read_candidate(
    tree: &Tree,
    path: &Path,
    tool_root: Option<Declaration>,
    budget: &Budget,
) -> Option<Candidate> {
    let file = tree.read(path).ok()?;
    let is_helm_template = tree.is_in_chart(path) && file.contains("{{");
    if is_helm_template {
        return None;
    }
    if let Some(root) = tool_root.filter(|root| !root.is_mistaken(&file)) {
        return Some(Candidate::ToolFile(root));
    }
    let roots = roots_that_name_folders(&file, budget);
    if !file.contains("kind") {
        return None;
    }
    Some(Candidate::Manifests(roots))
}

/// Returns the roots in the file that name a source folder. `ApplicationSet`s and `ResourceSet`s are left out:
/// expanding them needs a program, and they name no folder themselves.
fn roots_that_name_folders(file: &File, budget: &Budget) -> Vec<Declaration> {
    if !tools::may_be_declared_in(file) {
        return Vec::new();
    }
    let Ok(parsed) = file.parsed() else {
        return Vec::new();
    };
    if budget.spend_on_aliases(parsed.aliased_bytes).is_err() {
        return Vec::new();
    }
    parsed
        .manifests
        .iter()
        .filter(|manifest| !manifest.identity.kind().is_built_in())
        .map(|manifest| Arc::new(Object::new(manifest, &Metadata::default())))
        .filter_map(|object| tools::declared_by_object(&object))
        .filter(|root| !root.source_paths().is_empty())
        .collect()
}

/// Which files each candidate includes, according to the plans of its roots.
struct Includes<'a> {
    plans: &'a BTreeMap<&'a Path, Vec<Plan>>,
    /// The files that kustomizations read without applying them. A patch looks like a manifest, but is not one.
    patches: HashSet<&'a Path>,
}

impl<'a> Includes<'a> {
    fn new(plans: &'a BTreeMap<&'a Path, Vec<Plan>>) -> Self {
        let kustomizations: Vec<&Plan> = plans
            .iter()
            .filter(|(path, _)| is_kustomization(path))
            .flat_map(|(_, plans)| plans)
            .collect();
        let resources: HashSet<&PathBuf> = kustomizations
            .iter()
            .flat_map(|plan| &plan.resources)
            .collect();
        let patches = kustomizations
            .iter()
            .flat_map(|plan| &plan.inputs)
            .filter(|input| !resources.contains(input) && !is_kustomization(input))
            .map(PathBuf::as_path)
            .collect();
        Self { plans, patches }
    }

    fn directly(&self, file: &Path) -> Vec<&'a Path> {
        if self.patches.contains(file) {
            return Vec::new();
        }
        let plans = self.plans.get(file).into_iter().flatten();
        plans
            .flat_map(Plan::included_files)
            .map(PathBuf::as_path)
            .collect()
    }

    /// The file itself, and all that it includes at any depth.
    fn reachable_from(&self, file: &'a Path) -> HashSet<&'a Path> {
        let mut reached = HashSet::from([file]);
        let mut to_visit = vec![file];
        while let Some(visited) = to_visit.pop() {
            for included in self.directly(visited) {
                if reached.insert(included) {
                    to_visit.push(included);
                }
            }
        }
        reached
    }
}

/// Returns the entrypoint files. It is not enough to look for files that no file includes, because Flux's bootstrap
/// folder includes itself. Instead, the files that reach the most other files are chosen first, and each chosen file
/// rules out all the files that it reaches.
fn files_that_nothing_includes<'a>(
    candidates: &Candidates<'a>,
    sources: &Sources,
) -> Vec<&'a Path> {
    let plans: BTreeMap<&Path, Vec<Plan>> = candidates
        .par_iter()
        .map(|(path, candidate)| (*path, plan_as_written(candidate, sources)))
        .collect();
    let includes = Includes::new(&plans);

    let mut reach_by_file: Vec<(&'a Path, HashSet<&Path>)> = candidates
        .keys()
        .filter(|file| !includes.patches.contains(*file))
        .map(|file| (*file, includes.reachable_from(file)))
        .collect();
    // The files in an include cycle all reach the same files. Among them, the one that declares the Flux Kustomization
    // comes first.
    reach_by_file.sort_by_key(|(file, reached)| {
        let is_in_flux_system = folder_of(file).ends_with("flux-system");
        (
            Reverse(reached.len()),
            is_kustomization(file),
            !is_in_flux_system,
            *file,
        )
    });

    let mut covered = HashSet::new();
    let mut files = Vec::new();
    for (file, reached) in reach_by_file {
        if candidates[file].is_fragment(sources) {
            covered.extend(includes.directly(file));
        } else if !covered.contains(file) {
            covered.extend(reached);
            files.push(file);
        }
    }
    files.sort();
    files
}

/// Plans the candidate's roots. Nothing has been rendered yet, so the roots find none of the objects that they refer
/// to.
fn plan_as_written(candidate: &Candidate, sources: &Sources) -> Vec<Plan> {
    let roots = candidate.roots().iter();
    roots
        .map(|root| root.make_plan(Planner::new(sources, &|_| None)))
        .collect()
}

/// Returns the entrypoints for these files. The roots that are rendered once for each environment come last.
fn entrypoints_in(files: &[&Path], candidates: &Candidates, sources: &Sources) -> Vec<Entrypoint> {
    let tree = &sources.tree;
    let overlay_folders = arguments_that_may_be_clusters(sources);
    let mut entrypoints = Vec::new();
    let mut environments = Vec::new();
    for &file in files {
        let Candidate::ToolFile(root) = &candidates[file] else {
            entrypoints.push(Entrypoint::of_plain_file(tree, file, &overlay_folders));
            continue;
        };
        let Some(roots) = root.for_each_environment(sources) else {
            entrypoints.push(Entrypoint::of_tool_file(tree, file, root.clone()));
            continue;
        };
        for root in roots {
            environments.push(Entrypoint::of_tool_file(tree, file, root));
        }
    }
    entrypoints.append(&mut environments);
    entrypoints
}

/// Returns the folders on the command line that may each be for a different cluster. That applies only without
/// `--render`, and if there are at least two.
fn arguments_that_may_be_clusters<'a>(sources: &Sources<'a>) -> Vec<&'a Path> {
    let change = sources.change;
    let folders: Vec<&Path> = change
        .arguments()
        .filter(|path| !change.after.is_file(path))
        .collect();
    if sources.runs_programs || folders.len() < 2 {
        return Vec::new();
    }
    folders
}

impl Entrypoint {
    fn of_plain_file(tree: &Tree, file: &Path, overlay_folders: &[&Path]) -> Self {
        let is_in_overlay = overlay_folders
            .iter()
            .any(|folder| file.starts_with(folder));
        let cluster = if is_in_overlay {
            Cluster::for_overlay(tree, file)
        } else {
            Cluster::for_plain_file(tree, file)
        };
        Self {
            file: file.to_owned(),
            declaration: tools::plain_file(file),
            cluster,
        }
    }

    fn of_tool_file(tree: &Tree, file: &Path, declaration: Declaration) -> Self {
        let mut cluster = Cluster::for_overlay(tree, file);
        if let Environment::Named { name, .. } = declaration.environment() {
            cluster.name = name.as_str().into();
            cluster.is_guess = false;
        }
        Self {
            file: file.to_owned(),
            declaration,
            cluster,
        }
    }
}
