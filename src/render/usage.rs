//! The evidence on whether an entrypoint, a root that nothing includes, is ever applied to a cluster.
//!
//! The files of an unused entrypoint are not checked, so a guess is not enough: in doubt, an entrypoint is in use.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::failure::Failure;
use super::graph::Graph;
use super::node::Node;
use crate::gitops::Reconciler;
use crate::repo::Tree;
use crate::repo::paths::{KUSTOMIZATION_FILE_NAMES, folder_of};

/// For each folder, the entrypoints below which a root builds it.
type Builders<'a> = HashMap<&'a Path, HashSet<&'a Path>>;

pub struct EntrypointUsage<'a> {
    graph: &'a Graph,
    tree: &'a Tree,
    /// The indexes of the entrypoints that a root below them applies.
    superseded: HashSet<usize>,
    /// The indexes of the entrypoints that declare an Argo CD Application or `ApplicationSet` themselves.
    for_argo_cd: HashSet<usize>,
    /// The entrypoints whose roots lead on to further Applications.
    above_applications: HashSet<&'a Path>,
    /// The folders that Flux builds, except for the top of the repository.
    flux_folders: Builders<'a>,
    kustomization_folders: Builders<'a>,
    /// The files that an Application leaves out of its own folder.
    excluded_files: HashSet<&'a Path>,
    /// The folders in which a root may build anything, since its path has a variable.
    possible_folders: HashSet<&'a Path>,
    /// The folders that a root takes from a tag or a commit.
    pinned_folders: HashSet<&'a Path>,
    /// The files that roots include on the other side. If one of them is an entrypoint on this side, the change adds it
    /// to a root or removes it from one, so nothing applies it on this side.
    included_on_other_side: HashSet<&'a PathBuf>,
}

impl<'a> EntrypointUsage<'a> {
    pub fn new(graph: &'a Graph, other_side: &'a Graph, tree: &'a Tree) -> Self {
        let mut usage = Self {
            graph,
            tree,
            superseded: HashSet::new(),
            for_argo_cd: HashSet::new(),
            above_applications: HashSet::new(),
            flux_folders: Builders::new(),
            kustomization_folders: Builders::new(),
            excluded_files: HashSet::new(),
            possible_folders: HashSet::new(),
            pinned_folders: HashSet::new(),
            included_on_other_side: HashSet::new(),
        };
        for node in &graph.nodes {
            usage.add(node);
        }
        for node in &other_side.nodes {
            // An overlay that the change adds or removes as a whole does not show what is applied on this side.
            let is_entrypoint_only_there =
                node.parent.is_none() && graph.get(&node.key()).is_none();
            if !is_entrypoint_only_there {
                let included = node
                    .plan
                    .included_files()
                    .filter(|file| **file != node.entrypoint);
                usage.included_on_other_side.extend(included);
            }
        }
        usage
    }

    fn add(&mut self, node: &'a Node) {
        let plan = &node.plan;
        if node.applies_itself() {
            self.superseded.extend(self.graph.ancestors(node).last());
        }
        let reconciler = node.declaration.reconciler();
        if matches!(
            reconciler,
            Reconciler::Application | Reconciler::ApplicationSet
        ) {
            self.for_argo_cd.extend(node.parent);
            if self.graph.ancestors(node).count() > 1 {
                self.above_applications.insert(&node.entrypoint);
            }
        }
        self.pinned_folders
            .extend(plan.pinned_folders.iter().map(PathBuf::as_path));
        self.excluded_files
            .extend(plan.excluded.iter().map(PathBuf::as_path));
        self.possible_folders
            .extend(plan.possible_folders.iter().map(PathBuf::as_path));

        for folder in &plan.kustomization_folders {
            let builders = self.kustomization_folders.entry(folder).or_default();
            builders.insert(&node.entrypoint);
        }
        // A broken kustomization hides the folders that it was meant to list.
        let has_read_everything = !matches!(plan.job, Err(Failure::Broken(_)));
        if let Some(folder) = &plan.flux_folder
            && !folder.as_os_str().is_empty()
            && has_read_everything
        {
            let builders = self.flux_folders.entry(folder).or_default();
            builders.insert(&node.entrypoint);
        }
    }

    pub fn is_superseded(&self, index: usize) -> bool {
        self.superseded.contains(&index)
    }

    /// Whether the entrypoint at this index lies where a root could have included it, and is left out on purpose.
    pub fn is_left_out(&self, index: usize) -> bool {
        let node = &self.graph.nodes[index];
        let file = node.entrypoint.as_path();
        if self.awaits_promotion(node) || self.included_on_other_side.contains(&node.entrypoint) {
            return true;
        }
        // An entrypoint that itself leads to a folder's build is what gets that build going, and so is in use.
        let is_built_by_another = |builders: &Builders, folder: &Path| {
            let mut entrypoints = builders.get(folder).into_iter().flatten();
            entrypoints.any(|entrypoint| *entrypoint != file)
        };
        let is_beside_kustomization = node.declaration.is_plain_file()
            && is_built_by_another(&self.kustomization_folders, folder_of(file));
        // Argo CD's first Application is applied by hand, so a kustomization is no evidence just by leaving it out.
        if self.for_argo_cd.contains(&index) {
            let may_be_first = self.above_applications.contains(file);
            return is_beside_kustomization && !may_be_first && self.is_commented_out(file);
        }
        let is_in_flux_folder = file
            .ancestors()
            .any(|folder| is_built_by_another(&self.flux_folders, folder));
        let may_be_named_by_variable = file
            .ancestors()
            .any(|folder| self.possible_folders.contains(folder));
        let is_excluded = node.declaration.is_plain_file() && self.excluded_files.contains(file);
        is_beside_kustomization || is_excluded || (is_in_flux_folder && !may_be_named_by_variable)
    }

    /// Whether the kustomization beside the file has a line such as `# - shop.yaml`, with no remark after it.
    fn is_commented_out(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let kustomizations = KUSTOMIZATION_FILE_NAMES
            .iter()
            .filter_map(|kustomization| self.tree.read(&file.with_file_name(kustomization)).ok());
        for kustomization in kustomizations {
            for line in String::from_utf8_lossy(&kustomization.bytes).lines() {
                let comment = line.trim_start().strip_prefix('#');
                let entry = comment.and_then(|comment| comment.trim_start().strip_prefix("- "));
                if entry.is_some_and(|entry| entry.trim().trim_start_matches("./") == name) {
                    return true;
                }
            }
        }
        false
    }

    /// Whether the node is an entrypoint in a folder that a root takes from a tag or a commit. A change to it reaches
    /// a cluster only when that root moves to a later revision.
    pub fn awaits_promotion(&self, node: &Node) -> bool {
        let mut folders = node.entrypoint.ancestors();
        node.parent.is_none() && folders.any(|folder| self.pinned_folders.contains(folder))
    }
}
