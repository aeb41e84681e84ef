//! Runs, round by round, only the jobs that the change calls for.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::entries;
use super::failure::Failure;
use super::graph::{Graph, Node, Outputs, is_supply};
use super::job::{Job, Output};
use super::pairing::Pairing;
use super::plan::{Sources, chart_inputs};
use super::root::{RootKind, may_declare_folders};
use super::run::Runner;
use super::settings::Settings;
use super::sides::Sides;
use super::tree::folder_of;
use crate::manifest::has_manifest_extension;
use crate::output::progress;

const MAX_ROUNDS: usize = 200;

type Jobs = HashSet<Arc<Job>>;

pub fn render(sides: &Sides, runner: &Runner, settings: &Settings) -> Result<Pairing> {
    let ((earlier_entries, earlier_sources), (later_entries, later_sources)) =
        rayon::join(|| entries::find(&sides.before, &sides.sources), || entries::find(&sides.after, &sides.sources));
    let changed_paths = changed_paths(sides, [&earlier_sources, &later_sources]);
    let (mut outputs, mut before, mut after) = (Outputs::new(), Graph::default(), Graph::default());
    for _ in 0..MAX_ROUNDS {
        let (earlier, later) = rayon::join(
            || before.next(&earlier_entries, &earlier_sources, &outputs),
            || after.next(&later_entries, &later_sources, &outputs),
        );
        let ((earlier, is_earlier_new), (later, is_later_new)) = (earlier?, later?);
        (before, after) = (earlier, later);
        if is_earlier_new || is_later_new {
            continue;
        }
        let pairing = Pairing::new(before, after, sides, settings);
        // Each kind of job is known only when those before it have run.
        let kinds: [&dyn Fn() -> Jobs; 5] = [
            &|| suppliers(&pairing),
            &|| parents(&pairing),
            &|| changed(&pairing, sides),
            &|| consumers(&pairing, &changed_paths),
            &|| holders(&pairing),
        ];
        let Some(jobs) = kinds.iter().map(|kind| kind()).find(|jobs| !jobs.is_empty()) else { return Ok(pairing) };
        outputs.extend(run(jobs, runner)?);
        (before, after) = (pairing.before.graph, pairing.after.graph);
    }
    bail!("the roots of the repository declare or change one another without end")
}

pub fn run(jobs: Jobs, runner: &Runner) -> Result<Outputs> {
    let bar = progress("rendering", jobs.len());
    let run = |job: Arc<Job>| {
        let output: Result<Output, _> = runner.run(&job);
        bar.inc(1);
        match output {
            Err(missing @ Failure::MissingProgram(_)) => Err(missing.into()),
            output => Ok((job, output.map(Arc::new))),
        }
    };
    jobs.into_par_iter().map(run).collect()
}

fn waiting<'a>(nodes: impl IntoIterator<Item = &'a Node>, is_needed: impl Fn(&Job) -> bool + Sync) -> Jobs {
    let jobs: Jobs = nodes.into_iter().filter_map(Node::waiting).cloned().collect();
    jobs.into_par_iter().filter(|job| is_needed(job)).collect()
}

fn both(pairing: &Pairing) -> impl Iterator<Item = &Node> {
    pairing.before.graph.nodes.iter().chain(&pairing.after.graph.nodes)
}

/// Those that may have a source, `ConfigMap` or Secret that a root has asked for in vain.
fn suppliers(pairing: &Pairing) -> Jobs {
    let missing = both(pairing).flat_map(|node| &node.plan.lookups).filter(|(_, found)| found.is_none());
    let missing: HashSet<_> = missing.map(|(reference, _)| (&*reference.kind, &*reference.name)).collect();
    waiting(both(pairing), |job| holds_any(job, &missing))
}

/// Those that may declare roots with folders of their own. What these read cannot be known otherwise.
fn parents(pairing: &Pairing) -> Jobs {
    waiting(both(pairing), |job| {
        // The chart with which Argo CD's makers declare Applications.
        let mut remotes = job.templates().flat_map(|template| &template.chart.remotes);
        job.files().any(|file| may_declare_folders(file) && !file.contains("openAPIV3Schema"))
            || remotes.any(|(_, remote)| remote.name == "argocd-apps" || remote.url.ends_with("/argocd-apps"))
    })
}

/// A root that is out of scope may still declare or supply one that is in it.
fn changed(pairing: &Pairing, sides: &Sides) -> Jobs {
    let nodes = pairing.before.iter().chain(pairing.after.iter()).filter(|(_, node, state)| {
        let may_matter = sides.has_before && node.declaration.kind() != Some(RootKind::HelmRelease);
        state.is_changed && (state.is_in_scope || may_matter)
    });
    waiting(nodes.map(|(_, node, _)| node), |_| true)
}

/// Those with a `HelmRelease` that may use a chart, a source or values that have changed.
fn consumers(pairing: &Pairing, changed_paths: &BTreeSet<String>) -> Jobs {
    let (before, after) = (&pairing.before.graph, &pairing.after.graph);
    let versions = |graph: &'_ Graph, name| -> Vec<_> {
        graph.supplies.get(name).into_iter().flatten().map(|(_, object)| object.clone()).collect()
    };
    let names = before.supplies.keys().chain(after.supplies.keys());
    let changed_names = names.filter(|name| versions(before, *name) != versions(after, *name)).map(|(_, name)| name);
    let words: BTreeSet<_> = changed_names.chain(changed_paths).collect();
    waiting(both(pairing), |job| {
        let mut releases = job.files().filter(|file| file.mentions("HelmRelease"));
        releases.any(|file| words.iter().any(|word| file.mentions(word)))
    })
}

/// Those that may also have an object that a changed root has lost, as when many declare one Namespace.
fn holders(pairing: &Pairing) -> Jobs {
    let staying: HashSet<_> = (pairing.after.graph.nodes.iter())
        .flat_map(|node| node.objects().iter().map(|object| (&node.target.name, &object.identity)))
        .collect();
    let (mut leaving, mut clusters) = (HashSet::new(), HashSet::new());
    for (index, node, _) in pairing.before.changed() {
        let cluster = &pairing.cluster(index).name;
        for identity in node.objects().iter().map(|object| &object.identity) {
            // A generated ConfigMap leaves at each change, and holds no data.
            if !staying.contains(&(cluster, identity)) && !is_supply(&identity.group, &identity.kind) {
                leaving.insert((&*identity.kind, &*identity.name));
                clusters.insert(cluster);
            }
        }
    }
    let namespaces: Vec<_> = leaving.iter().filter(|(kind, _)| *kind == "Namespace").map(|(_, name)| *name).collect();
    waiting(pairing.after.graph.nodes.iter().filter(|node| clusters.contains(&node.target.name)), |job| {
        // A kustomization's `namespace` renames a Namespace.
        let has_namespace = || job.manifests().flat_map(|file| file.names()).any(|(kind, _)| kind == "Namespace");
        holds_any(job, &leaving)
            || (job.manifests().any(|file| namespaces.iter().any(|name| file.mentions(name))) && has_namespace())
    })
}

fn holds_any(job: &Job, wanted: &HashSet<(&str, &str)>) -> bool {
    let kinds: HashSet<_> = wanted.iter().map(|(kind, _)| *kind).collect();
    // Without its first letter, a kind is also found in `configMapGenerator`.
    let mut files =
        job.manifests().filter(|file| kinds.iter().any(|kind| file.contains(kind.get(1..).unwrap_or(kind))));
    files.any(|file| file.names().iter().any(|(kind, name)| wanted.contains(&(kind, name))))
}

/// How a `HelmRelease` would name the charts and values files that have changed.
fn changed_paths(sides: &Sides, sources: [&Sources; 2]) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for sources in sources.into_iter().filter(|_| sides.has_before) {
        for path in sources.tree.files().filter(|path| has_manifest_extension(path)) {
            if path.ends_with("Chart.yaml") {
                let folder = folder_of(path);
                if chart_inputs(sources, folder).iter().any(|input| sides.differs(input)) {
                    // A chart at the top has no name to look for.
                    paths.insert(folder.file_name().map_or(Path::new("HelmRelease"), Path::new).display().to_string());
                }
            } else if sides.differs(path) {
                paths.insert(path.display().to_string());
            }
        }
    }
    paths
}
