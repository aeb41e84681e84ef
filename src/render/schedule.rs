//! Picks the jobs to run in the next round. A repository can have thousands of roots, so a job runs only if its root
//! has changed, or if its files suggest that it affects a changed root.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::plan::ignore_rules::IGNORE_FILE;
use super::plan::{Sources, chart};
use super::rendering::Rendering;
use super::root::Root;
use super::run::{Job, JobResults, Jobs, RemoteChart};
use super::settings::Settings;
use super::side::Side;
use super::tools;
use crate::manifest::{Identity, has_manifest_extension};
use crate::object::Kind;
use crate::repo::paths::folder_of;
use crate::repo::{Change, File, KindAndName};

/// The word by which a file shows that it may hold a `HelmRelease`.
const HELM_RELEASE: &str = "HelmRelease";

pub struct Schedule<'a> {
    pub rendering: &'a Rendering,
    pub results: &'a JobResults,
    pub change: &'a Change,
    pub settings: &'a Settings,
    /// What [`changed_charts_and_values`] returned for both sides.
    pub changed_helm_inputs: &'a BTreeSet<String>,
}

impl<'a> Schedule<'a> {
    /// The jobs of the first group that has any. Each group is known only when the groups before it have run.
    pub fn next_jobs(&self) -> Jobs {
        let groups = [
            Self::suppliers_of_missing_references,
            Self::parents_of_roots_with_folders,
            Self::parents_of_affected_helm_releases,
            Self::changed_roots,
            Self::roots_taken_as_written,
            Self::roots_that_may_share_objects,
            Self::users_of_changed_crds,
        ];
        for group in groups {
            let jobs = group(self);
            if !jobs.is_empty() {
                return jobs;
            }
        }
        Jobs::new()
    }

    /// The jobs that may produce a source, `ConfigMap` or Secret that a root refers to and that has not been found.
    fn suppliers_of_missing_references(&self) -> Jobs {
        let missing: HashSet<KindAndName> = self
            .rendering
            .all_roots()
            .flat_map(|root| &root.plan().lookups)
            .filter(|lookup| lookup.found.is_none())
            .map(|lookup| KindAndName {
                kind: &lookup.reference.kind,
                name: &lookup.reference.name,
            })
            .collect();
        let jobs = self.pending_jobs(self.rendering.all_roots());
        jobs_that_hold_any(jobs, &missing)
    }

    /// The jobs that may declare roots with folders of their own. There is no other way to learn what those read.
    fn parents_of_roots_with_folders(&self) -> Jobs {
        let jobs = self.pending_jobs(self.rendering.all_roots());
        jobs_where(jobs, may_declare_roots_with_folders)
    }

    /// The jobs that may declare a `HelmRelease` whose chart, source or values have changed.
    fn parents_of_affected_helm_releases(&self) -> Jobs {
        let before = &self.rendering.sides.before.graph;
        let after = &self.rendering.sides.after.graph;
        let mut changed_names: BTreeSet<&String> = self.changed_helm_inputs.iter().collect();
        for supply_name in before.supplies.keys().chain(after.supplies.keys()) {
            if before.supplied_objects(supply_name) != after.supplied_objects(supply_name) {
                changed_names.insert(&supply_name.name);
            }
        }
        let jobs = self.pending_jobs(self.rendering.all_roots());
        jobs_where(jobs, |job| {
            job.files()
                .filter(|file| file.mentions(HELM_RELEASE))
                .any(|file| changed_names.iter().any(|name| file.mentions(name)))
        })
    }

    /// The jobs of the changed roots. A changed root that is out of scope counts too, since it may declare or supply
    /// one that is in scope.
    fn changed_roots(&self) -> Jobs {
        let roots = self.rendering.all_roots().filter(|root| {
            let may_matter =
                self.change.has_before && root.node().declaration.may_feed_other_roots();
            let is_wanted = root.is_changed() || self.settings.renders_unchanged;
            is_wanted && (root.is_in_scope() || may_matter)
        });
        self.pending_jobs(roots)
    }

    /// The jobs that give the manifests of the changed roots which could not be built on both sides.
    fn roots_taken_as_written(&self) -> Jobs {
        self.rendering
            .all_roots()
            .filter(|root| root.is_taken_as_written())
            .map(|root| &root.plan().as_written)
            .filter(|job| !self.results.contains_key(*job))
            .cloned()
            .collect()
    }

    /// The jobs that may also produce an object that a changed root has lost or gained. Many roots may declare one
    /// Namespace, for example, and it stays as long as one of them does.
    fn roots_that_may_share_objects(&self) -> Jobs {
        let mut names = HashSet::new();
        let mut clusters = HashSet::new();
        for root in self.rendering.all_roots() {
            // An object that is gained matters only in a plain file, where it may be a second copy of another.
            let matters = root.side == Side::Before || root.is_plain_file();
            if !matters || !will_be_compared(root) {
                continue;
            }
            for identity in objects_missing_from_partner(root) {
                names.insert(KindAndName {
                    kind: &identity.kind,
                    name: &identity.name,
                });
                clusters.insert(&root.cluster().name);
            }
        }

        let roots = self.rendering.all_roots();
        let in_same_clusters = roots.filter(|root| clusters.contains(&root.target_cluster().name));
        let candidates = self.pending_jobs(in_same_clusters);
        let namespaces: Vec<&str> = names
            .iter()
            .filter(|object| object.kind == Kind::NAMESPACE.name)
            .map(|object| object.name)
            .collect();
        let mut jobs = jobs_that_hold_any(candidates.clone(), &names);
        jobs.extend(jobs_where(candidates, |job| {
            may_rename_namespace_to(job, &namespaces)
        }));
        jobs
    }

    /// The jobs that may produce an object of a changed or deleted CRD, or a `HelmRelease`, whose chart may produce
    /// one.
    fn users_of_changed_crds(&self) -> Jobs {
        if !self.settings.follows_definitions {
            return Jobs::new();
        }
        let mut kinds = HashSet::new();
        for root in self
            .rendering
            .roots(Side::Before)
            .filter(|root| will_be_compared(*root))
        {
            let objects_after = root.partner().map(Root::objects).unwrap_or_default();
            for object in root.objects() {
                if let Some(kind) = object.defines()
                    && !objects_after.contains(object)
                {
                    kinds.insert(kind);
                }
            }
        }
        if kinds.is_empty() {
            return Jobs::new();
        }
        let jobs = self.pending_jobs(self.rendering.all_roots());
        jobs_where(jobs, |job| {
            job.files().any(|file| may_use_any_kind(file, &kinds))
        })
    }

    /// The jobs of these roots that have not run yet.
    fn pending_jobs(&self, roots: impl Iterator<Item = Root<'a>>) -> Jobs {
        roots
            .filter_map(|root| root.node().current_job())
            .filter(|job| !self.results.contains_key(*job))
            .cloned()
            .collect()
    }
}

/// Filters the jobs in parallel, since each test searches all files of a job.
fn jobs_where(jobs: Jobs, is_wanted: impl Fn(&Job) -> bool + Sync) -> Jobs {
    jobs.into_par_iter().filter(|job| is_wanted(job)).collect()
}

/// The jobs whose manifests hold or generate one of the wanted objects.
fn jobs_that_hold_any(jobs: Jobs, wanted: &HashSet<KindAndName>) -> Jobs {
    // Searching the text first saves parsing most files.
    let search_terms: HashSet<&str> = wanted
        .iter()
        .map(|object| search_term(object.kind))
        .collect();
    jobs_where(jobs, |job| {
        job.manifests()
            .filter(|file| search_terms.iter().any(|term| file.contains(term)))
            .any(|file| file.object_names().any(|name| wanted.contains(&name)))
    })
}

/// The part of a kind that is also in the name of its generator. `onfigMap` is found in `configMapGenerator`, and
/// `rtifact` for an `ExternalArtifact` is found in `ArtifactGenerator`.
fn search_term(kind: &str) -> &str {
    kind.trim_start_matches("External").get(1..).unwrap_or(kind)
}

fn may_declare_roots_with_folders(job: &Job) -> bool {
    // The CRDs of Flux and Argo CD mention the same groups and kinds, but declare no root.
    let has_declaring_file = job
        .files()
        .any(|file| tools::may_be_declared_in(file) && !file.contains("openAPIV3Schema"));
    if has_declaring_file {
        return true;
    }
    let mut remotes = job
        .helm_templates()
        .flat_map(|template| &template.chart.remotes);
    remotes.any(|remote| is_argocd_apps(&remote.chart))
}

/// `argocd-apps` is the chart with which Argo CD's makers declare Applications.
fn is_argocd_apps(chart: &RemoteChart) -> bool {
    chart.name == "argocd-apps" || chart.url.ends_with("/argocd-apps")
}

fn will_be_compared(root: Root) -> bool {
    root.needs_comparison() && root.why_not_compared().is_none()
}

/// Returns the root's objects that its version on the other side lacks. Sources, `ConfigMap`s and Secrets are left out:
/// none of them is storage, and a generated `ConfigMap` gets a new name at each change.
fn objects_missing_from_partner(root: Root<'_>) -> Vec<&Identity> {
    let partner_objects = root.partner().map(Root::objects).unwrap_or_default();
    let in_partner: HashSet<&Identity> = partner_objects
        .iter()
        .map(|object| &object.identity)
        .collect();
    root.objects()
        .iter()
        .filter(|object| {
            !in_partner.contains(&object.identity) && object.reference_names().is_empty()
        })
        .map(|object| &object.identity)
        .collect()
}

/// Whether the job may produce a Namespace with one of these names. A kustomization's `namespace` also renames a
/// Namespace among its resources, so the name can be in another file.
fn may_rename_namespace_to(job: &Job, names: &[&str]) -> bool {
    let mentions_name = job
        .manifests()
        .any(|file| names.iter().any(|name| file.mentions(name)));
    if !mentions_name {
        return false;
    }
    let mut objects = job.manifests().flat_map(|file| file.object_names());
    objects.any(|object| object.kind == Kind::NAMESPACE.name)
}

fn may_use_any_kind(file: &File, kinds: &HashSet<Kind>) -> bool {
    file.mentions(HELM_RELEASE)
        || kinds
            .iter()
            .any(|kind| file.contains(kind.group) && file.mentions(kind.name))
}

/// The words with which a `HelmRelease` would name the charts and values files that have changed.
pub fn changed_charts_and_values(sources: &Sources) -> BTreeSet<String> {
    let change = sources.change;
    let mut words = BTreeSet::new();
    for path in sources.tree.files() {
        if path.ends_with(IGNORE_FILE) && change.differs(path) {
            words.insert(HELM_RELEASE.to_owned());
        }
        if !has_manifest_extension(path) {
            continue;
        }
        if path.ends_with(chart::CHART_FILE) {
            let folder = folder_of(path);
            if chart::input_files(sources, folder)
                .iter()
                .any(|input| change.differs(input))
            {
                words.insert(word_for_chart(folder));
            }
        } else if change.differs(path) {
            words.insert(path.display().to_string());
        }
    }
    words
}

fn word_for_chart(folder: &Path) -> String {
    match folder.file_name() {
        Some(name) => name.to_string_lossy().into_owned(),
        // A chart at the top of the repository has no name to look for, so every `HelmRelease` may use it.
        None => HELM_RELEASE.to_owned(),
    }
}
