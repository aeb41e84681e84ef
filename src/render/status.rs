//! Works out for each root of one side whether it is in use, whether the command line asks for it, and which file
//! declares it. `Rendering` then adds the facts that depend on both sides, and `Root` exposes the result to `check`.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::failure::Failure;
use super::graph::Graph;
use super::node::Node;
use super::object::Object;
use super::usage::EntrypointUsage;
use crate::repo::{Change, Tree};

/// The methods of `Root` with the same names say what these mean.
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is independent of the others"
)]
pub struct RootStatus {
    /// The index of the same root on the other side.
    pub partner: Option<usize>,
    pub is_changed: bool,
    pub is_in_scope: bool,
    pub is_unused: bool,
    pub is_superseded: bool,
    pub is_taken_as_written: bool,
    pub declaring_file: PathBuf,
}

/// One side of the change, with a status for each node of the graph at the same index.
pub struct RenderedSide {
    pub graph: Graph,
    pub statuses: Vec<RootStatus>,
}

/// The status of each node of `graph`. Every root counts as changed until it is paired with one on the other side.
pub fn statuses_of(
    graph: &Graph,
    other_side: &Graph,
    tree: &Tree,
    change: &Change,
) -> Vec<RootStatus> {
    let usage = EntrypointUsage::new(graph, other_side, tree);
    let mut declaring_files = DeclaringFiles::new(graph, tree);
    let mut statuses: Vec<RootStatus> = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        let is_superseded = usage.is_superseded(index);
        let declaring_file;
        let is_unused;
        if let (Some(parent), Some(object)) = (node.parent, node.declaration.object()) {
            let found = declaring_files.find(parent, object);
            declaring_file = found.unwrap_or(&statuses[parent].declaring_file).to_owned();
            is_unused = statuses[parent].is_unused;
        } else {
            declaring_file = node.entrypoint.clone();
            is_unused = !is_superseded && usage.is_left_out(index);
        }

        let mut files_above = graph
            .ancestors(node)
            .map(|above| &statuses[above].declaring_file);
        let is_named = change.is_named(&declaring_file)
            || files_above.any(|file| change.is_named(file))
            || node.plan.inputs.iter().any(|input| change.is_named(input));
        let is_in_scope = is_named
            && !is_excluded(node, &declaring_file, change)
            && !usage.awaits_promotion(node)
            && !is_for_another_argo_cd(node, graph);

        statuses.push(RootStatus {
            partner: None,
            is_changed: true,
            is_in_scope,
            is_unused,
            is_superseded,
            is_taken_as_written: false,
            declaring_file,
        });
    }
    statuses
}

fn is_excluded(node: &Node, declaring_file: &Path, change: &Change) -> bool {
    let inputs = &node.plan.inputs;
    change.excludes(declaring_file)
        || (!inputs.is_empty() && inputs.iter().all(|input| change.excludes(input)))
}

/// Whether the Application seems meant for another Argo CD instance. One `ApplicationSet` often serves several
/// instances, each with clusters of its own. So if an Application is for a placeholder cluster, and the repository has
/// no folder for it, that cluster belongs to another Argo CD.
fn is_for_another_argo_cd(node: &Node, graph: &Graph) -> bool {
    let (Some(set), Some(application)) = (node.parent, node.declaration.object()) else {
        return false;
    };
    let has_no_folder =
        matches!(node.failure(), Some(Failure::Broken(_))) && node.plan.inputs.is_empty();
    let guessed_applications = &graph.nodes[set].plan.guessed_applications;
    has_no_folder && guessed_applications.contains(&application.identity.name)
}

/// Finds the file in which a root's object is written, among the files that its parent reads.
struct DeclaringFiles<'a> {
    graph: &'a Graph,
    tree: &'a Tree,
    /// The API groups of the roots' objects. A file that mentions none of them need not be parsed.
    api_groups: HashSet<&'a str>,
    by_parent: HashMap<usize, HashMap<ObjectName, &'a Path>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ObjectName {
    kind: String,
    name: String,
}

impl<'a> DeclaringFiles<'a> {
    fn new(graph: &'a Graph, tree: &'a Tree) -> Self {
        let objects = graph
            .nodes
            .iter()
            .filter_map(|node| node.declaration.object());
        let api_groups = objects
            .map(|object| object.identity.group.as_str())
            .collect();
        Self {
            graph,
            tree,
            api_groups,
            by_parent: HashMap::new(),
        }
    }

    fn find(&mut self, parent: usize, object: &Object) -> Option<&'a Path> {
        if !self.by_parent.contains_key(&parent) {
            let files = self.files_by_object(&self.graph.nodes[parent]);
            self.by_parent.insert(parent, files);
        }
        let name = ObjectName {
            kind: object.identity.kind.clone(),
            name: object.identity.name.clone(),
        };
        self.by_parent[&parent].get(&name).copied()
    }

    /// Maps each object to its file among the parent's inputs. If several files have the object, the largest is used,
    /// since the others are likely to be patches.
    fn files_by_object(&self, parent: &'a Node) -> HashMap<ObjectName, &'a Path> {
        let mut files = Vec::new();
        for path in &parent.plan.inputs {
            if let Ok(file) = self.tree.read(path)
                && self.api_groups.iter().any(|group| file.contains(group))
            {
                files.push((path.as_path(), file));
            }
        }
        files.sort_by_key(|(_, file)| file.bytes.len());

        let mut by_object = HashMap::new();
        for (path, file) in files {
            for object in file.object_names() {
                let name = ObjectName {
                    kind: object.kind.to_owned(),
                    name: object.name.to_owned(),
                };
                by_object.insert(name, path);
            }
        }
        by_object
    }
}
