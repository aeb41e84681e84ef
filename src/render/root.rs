//! One root of a `Rendering`, as `check` sees it: what it rendered, and what the change does to it.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::cluster::{Cluster, IN_CLUSTER};
use super::failure::Failure;
use super::missing::MissingInput;
use super::node::Node;
use super::object::Object;
use super::plan::Plan;
use super::side::{BySide, Side};
use super::status::{RenderedSide, RootStatus};
use super::tool::Environment;
use crate::gitops::{Reconciler, Removal};
use crate::object::text::printable;

const MAX_SHOWN_NAME_LENGTH: usize = 600;

/// A cheap handle to one root on one side.
#[derive(Clone, Copy)]
pub struct Root<'a> {
    pub(super) sides: &'a BySide<RenderedSide>,
    pub side: Side,
    /// The position among the roots of that side.
    pub index: usize,
}

/// The files that make a root one environment of several.
pub struct EnvironmentFiles<'a> {
    /// The file that all environments share, such as a `Chart.yaml`.
    pub root_file: &'a Path,
    pub values_file: &'a Path,
}

/// Two Helm releases, each described for a message.
pub struct HelmReinstall {
    pub uninstalled: String,
    pub installed: String,
}

/// What the root is.
impl<'a> Root<'a> {
    pub(super) fn node(self) -> &'a Node {
        &self.sides[self.side].graph.nodes[self.index]
    }

    fn status(self) -> &'a RootStatus {
        &self.sides[self.side].statuses[self.index]
    }

    pub fn plan(self) -> &'a Plan {
        &self.node().plan
    }

    /// The name without the cluster, which `Display` adds.
    pub fn name(self) -> String {
        self.node().declaration.to_string()
    }

    pub fn declaring_object(self) -> Option<&'a Object> {
        self.node().declaration.object()
    }

    pub fn declaring_file(self) -> &'a Path {
        &self.status().declaring_file
    }

    /// Whether the root is a file of manifests that nothing includes.
    pub fn is_plain_file(self) -> bool {
        self.node().declaration.is_plain_file()
    }

    pub fn reconciler(self) -> Reconciler {
        self.node().declaration.reconciler()
    }

    /// Whether Git names the controller that syncs the root.
    pub fn is_managed(self) -> bool {
        self.reconciler() != Reconciler::Unknown
    }

    /// Whether the root only expands templates, as an `ApplicationSet` or a `ResourceSet` does.
    pub fn generates_roots(self) -> bool {
        self.node().declaration.generates_roots()
    }

    pub fn uses_kustomize(self) -> bool {
        !self.plan().kustomization_folders.is_empty()
    }

    /// The folders that the root builds with an Argo CD plugin, which is not run here.
    pub fn plugin_folders(self) -> &'a [PathBuf] {
        &self.plan().plugin_folders
    }

    /// Whether the root has a chart that may ask which API versions the cluster serves. A remote chart is assumed to
    /// ask, without being read.
    pub fn may_depend_on_api_versions(self) -> bool {
        let Ok(job) = &self.plan().job else {
            return false;
        };
        job.helm_templates().any(|template| {
            let chart = &template.chart;
            !chart.remotes.is_empty()
                || chart
                    .files
                    .values()
                    .any(|file| file.contains(".APIVersions"))
        })
    }

    /// Whether the root comes from a chart's default values, although the chart has values for environments too.
    pub fn lacks_environment(self) -> bool {
        *self.entrypoint().node().declaration.environment() == Environment::Defaults
    }

    /// If the root comes from one environment, such as a chart with a `values-NAME.yaml`, the files that define the
    /// environment.
    pub fn environment_files(self) -> Option<EnvironmentFiles<'a>> {
        let top = self.entrypoint().node();
        let Environment::Named { values_file, .. } = top.declaration.environment() else {
            return None;
        };
        Some(EnvironmentFiles {
            root_file: &top.entrypoint,
            values_file,
        })
    }
}

/// Where the root is among the others.
impl<'a> Root<'a> {
    /// The root whose objects declare this one.
    pub fn parent(self) -> Option<Self> {
        let index = self.node().parent?;
        Some(Self { index, ..self })
    }

    /// The same root on the other side of the change.
    pub fn partner(self) -> Option<Self> {
        let index = self.status().partner?;
        Some(Self {
            side: self.side.other(),
            index,
            ..self
        })
    }

    /// The root itself, then its parent, and so on.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |root| root.parent())
    }

    pub(super) fn entrypoint(self) -> Self {
        self.lineage().last().unwrap_or(self)
    }

    /// The roots that render the sources, values and variables that this one refers to.
    pub fn suppliers(self) -> impl Iterator<Item = Self> {
        let graph = &self.sides[self.side].graph;
        let home = &self.node().home;
        self.plan()
            .lookups
            .iter()
            .filter_map(|lookup| graph.find_supply(home, &lookup.reference))
            .map(move |supply| Self {
                index: supply.supplier,
                ..self
            })
    }

    /// The cluster that the root sends its objects to, by the name that it has on the root's own side.
    pub fn target_cluster(self) -> &'a Cluster {
        &self.node().target
    }

    /// The same cluster, by the name that it has after the change. The two differ if its folder is renamed.
    pub fn cluster(self) -> &'a Cluster {
        if self.side == Side::Before
            && let Some(after) = self.partner()
            && self.syncs_to_own_cluster()
            && after.syncs_to_own_cluster()
        {
            return after.target_cluster();
        }
        self.target_cluster()
    }

    fn syncs_to_own_cluster(self) -> bool {
        self.node().target == self.node().home
    }

    /// The name of the target cluster, for a message.
    pub fn shown_cluster(self) -> &'a str {
        let name = &self.target_cluster().name;
        if self
            .declaring_object()
            .is_some_and(|object| object.reveals_secret(name))
        {
            return "a cluster from a Secret";
        }
        name
    }
}

/// What the root rendered. A root that the change does not touch is usually neither rendered nor failed.
impl<'a> Root<'a> {
    pub fn is_rendered(self) -> bool {
        self.node().output().is_some()
    }

    pub fn failure(self) -> Option<&'a Failure> {
        self.node().failure()
    }

    pub fn objects(self) -> &'a [Arc<Object>] {
        if !self.is_taken_as_written() {
            return self.node().objects();
        }
        let output = self.node().as_written.as_ref();
        output.map_or(&[], |output| &output.objects)
    }

    /// Whether the root's objects are its manifests with no patch applied. That is so without `--render`, and if the
    /// root could not be built on both sides.
    pub fn is_taken_as_written(self) -> bool {
        self.status().is_taken_as_written
    }

    pub fn missing_inputs(self) -> &'a BTreeSet<MissingInput> {
        static NONE: BTreeSet<MissingInput> = BTreeSet::new();
        self.node()
            .output()
            .map_or(&NONE, |output| &output.missing_inputs)
    }

    /// The Flux variables that the root uses with no value and no default.
    pub fn unset_variables(self) -> &'a BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        self.node()
            .output()
            .map_or(&NONE, |output| &output.unset_variables)
    }

    /// Whether one of the root's charts reads the cluster with Helm's `lookup`.
    pub fn calls_lookup(self) -> bool {
        self.node()
            .output()
            .is_some_and(|output| output.calls_lookup)
    }
}

/// What the change does to the root.
impl Root<'_> {
    /// Whether the root is new, is gone, has another parent, or may render differently.
    pub fn is_changed(self) -> bool {
        self.status().is_changed
    }

    /// Whether the command line asks for the root.
    pub fn is_in_scope(self) -> bool {
        self.status().is_in_scope
    }

    /// Whether the root seems to be in the repository without being applied, like an application that is commented out.
    pub fn is_unused(self) -> bool {
        self.status().is_unused
    }

    /// Whether a root below this one applies the same files, so that its objects count in place of this one's.
    pub fn is_superseded(self) -> bool {
        self.status().is_superseded
    }

    pub fn needs_comparison(self) -> bool {
        self.is_changed() && self.is_in_scope() && !self.is_superseded()
    }

    /// For a root before the change: whether the change deletes the root itself. That happens if its parent prunes it
    /// because it is gone, because it moves to another parent, or because the parent is deleted.
    pub fn is_deleted(self) -> bool {
        let (Some(object), Some(parent)) = (self.declaring_object(), self.parent()) else {
            return self.partner().is_none() && !self.is_unused();
        };
        // Nothing is left to prune a root that applied itself.
        if self.node().applies_itself() {
            return false;
        }
        let Some(after) = self.partner() else {
            return parent.prunes(object);
        };
        let has_same_parent = after.parent().and_then(Self::partner) == Some(parent);
        // No tool prunes a root that only moves out of a file or an overlay which nothing is known to sync.
        if !parent.is_managed() {
            return false;
        }
        if has_same_parent {
            return parent.is_deleted() && parent.prunes(object);
        }
        let old_parent_still_has_it = parent
            .partner()
            .is_some_and(|parent| parent.renders(object));
        !old_parent_still_has_it && parent.prunes(object)
    }

    fn renders(self, object: &Object) -> bool {
        self.objects()
            .iter()
            .any(|own| own.identity == object.identity)
    }

    /// For a root before the change: whether its controller deletes `object` when that leaves the root.
    pub fn prunes(self, object: &Object) -> bool {
        let is_kept_by_helm = object.is_from_crds_folder && self.plan().helm_release.is_some();
        !is_kept_by_helm && self.prunes_manifest(&object.value)
    }

    /// For a root before the change: whether its controller deletes an object that has no annotation to keep it.
    pub fn prunes_by_default(self) -> bool {
        self.prunes_manifest(&Value::Null)
    }

    fn prunes_manifest(self, manifest: &Value) -> bool {
        if self.is_unused() {
            return false;
        }
        let sync = &self.plan().sync;
        if self.is_deleted() {
            return sync.deletes(manifest, Removal::WithRoot);
        }
        let Some(after) = self.partner() else {
            return false;
        };
        // The controller may see the new files before or after it sees the root's new settings, so either can prune.
        let is_pruned = sync.deletes(manifest, Removal::Alone)
            || after.plan().sync.deletes(manifest, Removal::Alone);
        is_pruned && after.target_cluster().key() == self.cluster().key()
    }

    /// For a root before the change: whether helm-controller uninstalls its Helm release to install another.
    pub fn helm_reinstall(self) -> Option<HelmReinstall> {
        let after = self.partner()?;
        let old_release = self.plan().helm_release.as_ref()?;
        let new_release = after.plan().helm_release.as_ref()?;
        let old_chart = &self.node().output()?.chart_name;
        let new_chart = &after.node().output()?.chart_name;

        let mut uninstalled = old_release.description.clone();
        let mut installed = new_release.description.clone();
        if !new_release.changes_chart_in_place {
            uninstalled = format!("{uninstalled} of the chart {old_chart}");
            installed = format!("{installed} of the chart {new_chart}");
        }
        if uninstalled == installed {
            return None;
        }
        Some(HelmReinstall {
            uninstalled,
            installed,
        })
    }
}

impl PartialEq for Root<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.side == other.side && self.index == other.index
    }
}

impl fmt::Display for Root<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.shown_cluster() {
            IN_CLUSTER => self.name(),
            cluster => format!("{} for {cluster}", self.name()),
        };
        f.write_str(&printable(&name, MAX_SHOWN_NAME_LENGTH))
    }
}
