//! Runs, round by round, only the jobs that the change calls for.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::declaration::may_declare_folders;
use super::graph::{Graph, Node, Outputs};
use super::job::Job;
use super::plan::{Shared, Sources, chart_inputs};
use super::rendering::Rendering;
use super::root::Root;
use super::run::Runner;
use super::settings::Settings;
use super::side::Side;
use super::templates::Templates;
use super::{discovery, random};
use crate::gitops::Reconciler;
use crate::manifest::has_manifest_extension;
use crate::model::Release;
use crate::object::Kind;
use crate::output::progress;
use crate::repo::paths::folder_of;
use crate::repo::{Change, Exhausted};

const MAX_ROUNDS: usize = 200;

type Jobs = HashSet<Arc<Job>>;

pub fn render(change: &Change, settings: &Settings, release: Release) -> Result<Rendering> {
    let runner = Runner::new(settings, release, &change.budget)?;
    let templates = Templates::new(&runner, &change.budget);
    let shared = Shared::new(change, settings, &templates)?;
    // There is no telling which of a chart's values a live cluster has.
    let takes_charts = settings.render && (change.has_before || settings.list_roots);
    let discover = |tree| {
        let candidates = discovery::candidates(change, Arc::as_ref(tree), takes_charts);
        let sources = Sources::new(
            change,
            tree,
            &shared,
            settings.render,
            candidates.values().flatten(),
        );
        (discovery::entrypoints(&candidates, &sources), sources)
    };
    let (earlier, later) = rayon::join(|| discover(&change.before), || discover(&change.after));
    let changed_paths = if settings.render && change.has_before {
        changed_paths([&earlier.1, &later.1])
    } else {
        BTreeSet::new()
    };
    let (mut outputs, mut before, mut after) = (Outputs::new(), Graph::default(), Graph::default());
    for _ in 0..MAX_ROUNDS {
        let next = rayon::join(
            || before.next(&earlier.0, &earlier.1, &outputs),
            || after.next(&later.0, &later.1, &outputs),
        );
        let ((next_before, is_before_new), (next_after, is_after_new)) = (next.0?, next.1?);
        change.budget.spend(0, 0)?;
        (before, after) = (next_before, next_after);
        if let Some(fatal) = before
            .nodes
            .iter()
            .chain(&after.nodes)
            .filter_map(Node::failure)
            .find(|it| it.is_fatal())
        {
            return Err(fatal.clone().into());
        }
        if is_before_new || is_after_new {
            continue;
        }
        let rendering = Rendering::new(before, after, change, settings);
        let schedule = Schedule {
            rendering: &rendering,
            outputs: &outputs,
        };
        // Each kind of job is known only when those before it have run.
        let kinds: [&dyn Fn() -> Jobs; 6] = [
            &|| schedule.suppliers(),
            &|| schedule.parents(),
            &|| schedule.consumers(&changed_paths),
            &|| schedule.changed(change),
            &|| schedule.namesakes(),
            &|| {
                if settings.follows_definitions {
                    schedule.users_of_definitions()
                } else {
                    Jobs::new()
                }
            },
        ];
        let Some(jobs) = kinds
            .iter()
            .map(|kind| kind())
            .find(|jobs| !jobs.is_empty())
        else {
            return if settings.list_roots {
                Ok(rendering)
            } else {
                without_random_values(rendering, change, &runner)
            };
        };
        outputs.extend(run(jobs, &runner)?);
        [(before, _), (after, _)] = rendering.sides;
    }
    Err(Exhausted("its roots declare or change one another without end").into())
}

fn run(jobs: Jobs, runner: &Runner) -> Result<Outputs> {
    let bar = progress("rendering", jobs.len());
    let run = |job: Arc<Job>| {
        let output = runner.run(&job);
        bar.inc(1);
        match output {
            Err(fatal) if fatal.is_fatal() => Err(fatal.into()),
            output => Ok((job, output.map(Arc::new))),
        }
    };
    jobs.into_par_iter().map(run).collect()
}

/// Renders both sides of each chart that differs again, so that a clock that ticks between them shows as well.
fn without_random_values(
    mut rendering: Rendering,
    change: &Change,
    runner: &Runner,
) -> Result<Rendering> {
    let differs = |root: &Root| {
        let is_unlike =
            |other: Root| other.rendered().is_some() && other.objects() != root.objects();
        root.is_asked_for()
            && root.rendered().is_some()
            && root.partner().map_or(!change.has_before, is_unlike)
    };
    let jobs = rendering
        .both()
        .filter(differs)
        .flat_map(|root| &root.node().plan.job);
    let again = run(
        jobs.filter(|job| job.templates().next().is_some())
            .cloned()
            .collect(),
        runner,
    )?;
    for node in rendering
        .sides
        .iter_mut()
        .flat_map(|(graph, _)| &mut graph.nodes)
    {
        let second = node
            .plan
            .job
            .as_ref()
            .ok()
            .and_then(|job| again.get(job)?.as_ref().ok());
        if let Some((first, second)) = node.rendered().zip(second) {
            node.output = Some(Ok(random::masked(first, second).into()));
        }
    }
    Ok(rendering)
}

struct Schedule<'a> {
    rendering: &'a Rendering,
    outputs: &'a Outputs,
}

impl<'a> Schedule<'a> {
    fn waiting(
        &self,
        roots: impl Iterator<Item = Root<'a>>,
        is_needed: impl Fn(&Job) -> bool + Sync,
    ) -> Jobs {
        let jobs: Jobs = roots
            .filter_map(|root| root.node().waiting(self.outputs))
            .cloned()
            .collect();
        jobs.into_par_iter().filter(|job| is_needed(job)).collect()
    }

    /// Those that may have a source, `ConfigMap` or Secret that a root has asked for in vain.
    fn suppliers(&self) -> Jobs {
        let missing = self
            .rendering
            .both()
            .flat_map(|root| &root.node().plan.lookups)
            .filter(|(_, found)| found.is_none());
        let wanted = missing
            .map(|(reference, _)| (&*reference.kind, &*reference.name))
            .collect();
        self.holding(self.rendering.both(), &wanted)
    }

    /// Those that may declare roots with folders of their own. What these read cannot be known otherwise.
    fn parents(&self) -> Jobs {
        self.waiting(self.rendering.both(), |job| {
            // The chart with which Argo CD's makers declare Applications.
            let mut remotes = job.templates().flat_map(|template| &template.chart.remotes);
            job.files()
                .any(|file| may_declare_folders(file) && !file.contains("openAPIV3Schema"))
                || remotes.any(|(_, remote)| {
                    remote.name == "argocd-apps" || remote.url.ends_with("/argocd-apps")
                })
        })
    }

    /// A root that is out of scope may still declare or supply one that is in it.
    fn changed(&self, change: &Change) -> Jobs {
        let may_matter = |root: &Root| {
            change.has_before && root.declaration.reconciler() != Reconciler::HelmRelease
        };
        let changed = self.rendering.both().filter(|root| root.state().is_changed);
        self.waiting(
            changed.filter(|root| root.state().is_in_scope || may_matter(root)),
            |_| true,
        )
    }

    /// Those with a `HelmRelease` that may use a chart, a source or values that have changed.
    fn consumers(&self, changed_paths: &BTreeSet<String>) -> Jobs {
        let [(before, _), (after, _)] = &self.rendering.sides;
        let versions = |graph: &'a Graph, name| {
            Vec::from_iter(
                graph
                    .supplies
                    .get(name)
                    .into_iter()
                    .flatten()
                    .map(|(_, object)| object),
            )
        };
        let names = before.supplies.keys().chain(after.supplies.keys());
        let changed_names = names
            .filter(|name| versions(before, *name) != versions(after, *name))
            .map(|(_, name)| name);
        let words: BTreeSet<_> = changed_names.chain(changed_paths).collect();
        self.waiting(self.rendering.both(), |job| {
            let mut releases = job.files().filter(|file| file.mentions("HelmRelease"));
            releases.any(|file| words.iter().any(|word| file.mentions(word)))
        })
    }

    /// Those that may also have an object that a changed root has lost or gained, as when many declare one Namespace.
    fn namesakes(&self) -> Jobs {
        let (mut wanted, mut clusters) = (HashSet::new(), HashSet::new());
        for root in self
            .rendering
            .both()
            .filter(|root| root.is_asked_for() && root.obstacle().is_none())
        {
            let lasting: HashSet<_> = root
                .partner()
                .iter()
                .flat_map(|it| it.node().objects())
                .map(|it| &it.identity)
                .collect();
            // A generated ConfigMap leaves at each change, and holds no data.
            let matters = root.side == Side::Before || root.declaration.is_plain();
            let own = root
                .node()
                .objects()
                .iter()
                .filter(|it| matters && !lasting.contains(&it.identity));
            for object in own.filter(|it| it.supplies().is_empty()) {
                wanted.insert((&*object.identity.kind, &*object.identity.name));
                clusters.insert(root.cluster().name.clone());
            }
        }
        let near = || {
            self.rendering
                .both()
                .filter(|root| clusters.contains(&root.target.name))
        };
        // A kustomization's `namespace` renames a Namespace.
        let namespaces: Vec<_> = wanted
            .iter()
            .filter(|(kind, _)| *kind == Kind::NAMESPACE.name)
            .map(|(_, name)| *name)
            .collect();
        let renaming = self.waiting(near(), |job| {
            job.manifests()
                .any(|file| namespaces.iter().any(|name| file.mentions(name)))
                && job
                    .manifests()
                    .flat_map(|file| file.names())
                    .any(|(kind, _)| kind == Kind::NAMESPACE.name)
        });
        self.holding(near(), &wanted)
            .into_iter()
            .chain(renaming)
            .collect()
    }

    /// Those that may have an object of a CRD that changes or goes, or a `HelmRelease` whose chart may.
    fn users_of_definitions(&self) -> Jobs {
        let mut kinds = HashSet::new();
        for root in self
            .rendering
            .roots(Side::Before)
            .filter(|root| root.is_asked_for() && root.obstacle().is_none())
        {
            let later = root
                .partner()
                .map_or(&[][..], |later| later.node().objects());
            kinds.extend(
                root.node()
                    .objects()
                    .iter()
                    .filter_map(|it| it.defines().filter(|_| !later.contains(it))),
            );
        }
        self.waiting(self.rendering.both().filter(|_| !kinds.is_empty()), |job| {
            job.files().any(|file| {
                file.mentions("HelmRelease")
                    || kinds
                        .iter()
                        .any(|kind| file.contains(kind.group) && file.mentions(kind.name))
            })
        })
    }

    fn holding(
        &self,
        roots: impl Iterator<Item = Root<'a>>,
        wanted: &HashSet<(&str, &str)>,
    ) -> Jobs {
        // A part of the kind is also found in what generates it: `configMapGenerator`, and `ArtifactGenerator`.
        let kinds: HashSet<_> = wanted
            .iter()
            .map(|(kind, _)| kind.trim_start_matches("External").get(1..).unwrap_or(kind))
            .collect();
        self.waiting(roots, |job| {
            let mut files = job
                .manifests()
                .filter(|file| kinds.iter().any(|kind| file.contains(kind)));
            files.any(|file| file.names().any(|name| wanted.contains(&name)))
        })
    }
}

/// How a `HelmRelease` would name the charts and values files that have changed.
fn changed_paths(sides: [&Sources; 2]) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for sources in sides {
        for path in sources
            .tree
            .files()
            .filter(|path| has_manifest_extension(path))
        {
            if path.ends_with("Chart.yaml") {
                let folder = folder_of(path);
                if chart_inputs(sources, folder)
                    .iter()
                    .any(|input| sources.change.differs(input))
                {
                    // A chart at the top has no name to look for.
                    paths.insert(
                        folder
                            .file_name()
                            .map_or(Path::new("HelmRelease"), Path::new)
                            .display()
                            .to_string(),
                    );
                }
            } else if sources.change.differs(path) {
                paths.insert(path.display().to_string());
            }
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repo::Tree;

    #[test]
    fn only_what_changed_or_may_share_its_objects_is_built() {
        let claim = |name| {
            format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}}}}")
        };
        let (a, b) = (claim("a"), claim("b"));
        let lasting = [("copy.yaml", &*a), ("other.yaml", &b)];
        let change = Change::between(
            Tree::of(&[lasting[0], lasting[1], ("gone.yaml", &a)]),
            Tree::of(&lasting),
        );
        let rendering = render(&change, &Settings::default(), Release::NEWEST_KNOWN).unwrap();
        let built = rendering
            .roots(Side::Before)
            .filter(|root| root.rendered().is_some());
        assert_eq!(
            Vec::from_iter(built.map(|root| root.to_string())),
            ["copy.yaml", "gone.yaml"]
        );
    }
}
