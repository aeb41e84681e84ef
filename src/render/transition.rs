//! What `check` may ask of a root.
// TRANSITION: these move to their types when the old names go.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cluster::Cluster;
use super::declaration::Declaration;
use super::failure::{Failure, MissingInput};
use super::object::Object;
use super::plan::Plan;
use super::rendering::Rendering;
use super::root::{Obstacle, Root};
use crate::gitops::Reconciler;
use crate::repo::Tree;

pub enum NotCompared<'a> {
    Failed(&'a Failure),
    FailedInBase(&'a Failure),
    UnknownValues(&'a MissingInput),
    MissingRevision(&'a str),
    ParentNotCompared,
}

pub struct EnvironmentFiles<'a> {
    pub root_file: &'a Path,
    pub values_file: &'a Path,
}

pub struct HelmReinstall {
    pub uninstalled: String,
    pub installed: String,
}

impl<'a> Root<'a> {
    pub fn is_changed(self) -> bool {
        self.state().is_changed
    }
    pub fn is_in_scope(self) -> bool {
        self.state().is_in_scope
    }
    pub fn is_unused(self) -> bool {
        self.state().is_unused
    }
    pub fn is_superseded(self) -> bool {
        self.state().is_superseded
    }
    pub fn declaring_file(self) -> &'a Path {
        &self.state().file
    }
    pub fn is_plain_file(self) -> bool {
        self.declaration.is_plain()
    }
    pub fn reconciler(self) -> Reconciler {
        self.declaration.reconciler()
    }
    pub fn declaring_object(self) -> Option<&'a Object> {
        self.node().declaration.object()
    }
    pub fn name(self) -> String {
        self.declaration.to_string()
    }
    pub fn tool_name(self) -> &'a str {
        match &self.node().declaration {
            Declaration::Object(_, object) => &object.identity.kind,
            Declaration::Kustomization(_) => "kustomization",
            Declaration::Chart(..) => "chart",
            Declaration::Plain(_) => "file",
        }
    }
    pub fn generates_roots(self) -> bool {
        matches!(
            self.reconciler(),
            Reconciler::ApplicationSet | Reconciler::ResourceSet
        )
    }
    pub fn target_cluster(self) -> &'a Cluster {
        &self.node().target
    }
    pub fn plan(self) -> &'a Plan {
        &self.node().plan
    }
    pub fn plugin_folders(self) -> &'a [PathBuf] {
        &self.plan().opaque
    }
    pub fn uses_kustomize(self) -> bool {
        !self.plan().kustomized.is_empty()
    }
    pub fn may_depend_on_api_versions(self) -> bool {
        let mut templates = self.plan().job.iter().flat_map(|job| job.templates());
        templates.any(|template| {
            let chart = &template.chart;
            !chart.remotes.is_empty()
                || chart
                    .files
                    .values()
                    .any(|file| file.contains(".APIVersions"))
        })
    }
    pub fn is_rendered(self) -> bool {
        self.rendered().is_some()
    }
    pub fn objects(self) -> &'a [Arc<Object>] {
        self.node().objects()
    }
    pub fn failure(self) -> Option<&'a Failure> {
        self.node().failure()
    }
    pub fn missing_inputs(self) -> &'a BTreeSet<MissingInput> {
        static NONE: BTreeSet<MissingInput> = BTreeSet::new();
        self.node()
            .rendered()
            .map_or(&NONE, |output| &output.omissions)
    }
    pub fn unset_variables(self) -> &'a BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        self.node().rendered().map_or(&NONE, |output| &output.unset)
    }
    pub fn calls_lookup(self) -> bool {
        self.rendered().is_some_and(|output| output.looks_up)
    }
    pub fn why_not_compared(self) -> Option<NotCompared<'a>> {
        Some(match self.obstacle()? {
            Obstacle::Failed(failure) => NotCompared::Failed(failure),
            Obstacle::FailedInBase(failure) => NotCompared::FailedInBase(failure),
            Obstacle::Hidden(values) => NotCompared::UnknownValues(values),
            Obstacle::Revision(name) => NotCompared::MissingRevision(name),
            Obstacle::Above => NotCompared::ParentNotCompared,
        })
    }
    pub fn needs_comparison(self) -> bool {
        self.is_asked_for()
    }
    pub fn lacks_environment(self) -> bool {
        self.is_tentative()
    }
    pub fn environment_files(self) -> Option<EnvironmentFiles<'a>> {
        let [root_file, values_file] = self.environment()?;
        Some(EnvironmentFiles {
            root_file,
            values_file,
        })
    }
    pub fn helm_reinstall(self) -> Option<HelmReinstall> {
        let [uninstalled, installed] = self.reinstall()?;
        Some(HelmReinstall {
            uninstalled,
            installed,
        })
    }
}

impl Rendering {
    pub fn all_roots(&self) -> impl Iterator<Item = Root<'_>> {
        self.both()
    }
    pub fn is_same_cluster(&self, before: &Cluster, after: &Cluster) -> bool {
        self.are_one(before, after)
    }
}

impl Cluster {
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.is_one_with(other)
    }
    pub fn name_for_file(tree: &Tree, file: &Path) -> Arc<str> {
        Self::of_file(tree, file, false).name
    }
}
