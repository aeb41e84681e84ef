//! An Argo CD Application, as its repo-server renders it. Each of its sources is one step: a `helm` chart, a
//! `kustomize` build or a `directory` of manifests.

mod directory;
mod helm;
mod kustomize;
mod source;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use self::source::ApplicationSource;
use crate::gitops::{Metadata, Reconciler, SyncPolicy, argo, non_empty_or, read_lenient};
use crate::object::Kind;
use crate::render::cluster::IN_CLUSTER;
use crate::render::failure::Failure;
use crate::render::object::Object;
use crate::render::part::{Part, PartKind};
use crate::render::plan::paths::require_folder;
use crate::render::plan::{
    Checkout, Destination, Planner, SourcePath, SourceRef, chart, kustomization,
};
use crate::render::run::{RenderStep, RenderSteps};
use crate::render::tool::{DeclaredBy, Tool};
use crate::repo::{File, Tree};

const KIND: Kind<'static> = Kind::new("argoproj.io", "Application");

#[derive(PartialEq)]
pub struct Application(Arc<Object>);

impl Tool for Application {
    fn from_object(object: &Arc<Object>) -> Option<Self> {
        (object.identity.kind() == KIND).then(|| Self(object.clone()))
    }

    fn may_be_declared_in(file: &File) -> bool {
        file.contains("argoproj.io/v") && file.contains(KIND.name)
    }

    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::Object(&self.0)
    }

    fn reconciler(&self) -> Reconciler {
        Reconciler::Application
    }

    fn source_paths(&self) -> Vec<SourcePath> {
        let application: argo::Application = self.0.spec();
        let mut paths = Vec::new();
        for written in application.sources() {
            let spec: argo::Source = read_lenient(written);
            let source = SourceRef::of_argo(&spec.repo_url, &spec.target_revision);
            paths.push(SourcePath {
                source_name: source.name,
                path: spec.path,
            });
        }
        paths
    }

    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let application: argo::Application = self.0.spec();
        let metadata: Metadata = read_lenient(&self.0.value["metadata"]);
        let namespace = &application.destination.namespace;
        planner.plan.sync = SyncPolicy::of_application(&metadata, &application);
        planner.plan.destination = destination_of(&application.destination);
        planner.plan.namespace.clone_from(namespace);
        planner
            .post_processing
            .added_metadata
            .namespace
            .clone_from(namespace);

        let mut steps = RenderSteps::new();
        let mut failures = Vec::new();
        for written in application.sources() {
            let source = ApplicationSource {
                application_name: &self.0.identity.name,
                application: &application,
                spec: read_lenient(written),
            };
            if source.only_provides_values() {
                continue;
            }
            let path = source.spec.path.clone();
            let chart = helm::remote_chart(&source.spec);
            match plan_source(planner, source, written) {
                Ok(step) => steps.push(step),
                Err(failure) => {
                    let part = match chart {
                        Some(chart) => Part::new(PartKind::Chart, chart.chart_name()),
                        None => planner.folder_part(&path),
                    };
                    failures.push((part, failure));
                }
            }
        }
        // A source that cannot be rendered from this repository is left out, as long as another one can be rendered.
        for (part, failure) in failures {
            match failure {
                Failure::Unknown(reason) if !steps.is_empty() => {
                    planner.note_missing_part(part, format!("one source ({reason})"));
                }
                failure => return Err(failure),
            }
        }
        Ok(steps)
    }
}

fn destination_of(destination: &argo::Destination) -> Destination {
    let cluster = non_empty_or(&destination.name, &destination.server).trim_end_matches('/');
    if cluster.is_empty()
        || cluster == IN_CLUSTER
        || cluster.starts_with("https://kubernetes.default")
    {
        return Destination::SameCluster;
    }
    Destination::Named(cluster.to_owned())
}

/// Plans one source. `written` is the source's raw JSON in the Application.
fn plan_source(
    planner: &mut Planner,
    mut source: ApplicationSource,
    written: &Value,
) -> Result<Box<dyn RenderStep>, Failure> {
    if let Some(remote) = helm::remote_chart(&source.spec) {
        return Ok(Box::new(helm::plan_remote(planner, &source, remote)?));
    }
    let repository = SourceRef::of_argo(&source.spec.repo_url, &source.spec.target_revision);
    let checkout = planner
        .checkout(&repository, &source.spec.path)
        .inspect_err(|_| planner.note_unrendered_folder(&source.spec.path))?;
    let Checkout { tree, path: folder } = &checkout;
    require_folder(tree, folder)?;
    source.spec = with_overrides(planner, &checkout, source.application_name, written)?;

    match source_type(&source.spec, tree, folder) {
        SourceType::Plugin => {
            planner.note_unrendered_folder(&source.spec.path);
            if let Some(folder_in_change) = tree.folder_in_change(folder) {
                planner.plan.plugin_folders.push(folder_in_change);
            }
            Err(Failure::Unknown(
                "it uses a plugin, which is not run".to_owned(),
            ))
        }
        SourceType::Helm => Ok(Box::new(helm::plan_local(planner, &source, &checkout)?)),
        SourceType::Kustomize => Ok(Box::new(kustomize::plan(planner, &source, tree, folder)?)),
        SourceType::Directory => Ok(Box::new(directory::plan(
            planner,
            &source.spec.directory,
            tree,
            folder,
        )?)),
    }
}

/// Returns the source with its overrides applied. Two files in its folder can override any part of it: one for all
/// Applications, and one for this Application.
fn with_overrides(
    planner: &mut Planner,
    checkout: &Checkout,
    application_name: &str,
    written: &Value,
) -> Result<argo::Source, Failure> {
    let Checkout { tree, path: folder } = checkout;
    let mut source = written.clone();
    for file_name in [
        ".argocd-source.yaml",
        &format!(".argocd-source-{application_name}.yaml"),
    ] {
        let path = tree.resolve(folder, file_name)?;
        if !tree.is_file(&path) {
            continue;
        }
        let overrides = planner.read_document(tree, &path)?;
        if overrides.is_object() {
            json_patch::merge(&mut source, &overrides);
        }
    }
    Ok(read_lenient(&source))
}

enum SourceType {
    Plugin,
    Helm,
    Kustomize,
    Directory,
}

/// Detects the type of a source from its block of options, such as `helm`, or else from the files in its folder.
fn source_type(spec: &argo::Source, tree: &Tree, folder: &Path) -> SourceType {
    if !spec.plugin.is_null() {
        SourceType::Plugin
    } else if spec.helm != argo::Helm::default() {
        SourceType::Helm
    } else if spec.directory != argo::Directory::default() {
        SourceType::Directory
    } else if spec.kustomize != argo::Kustomize::default()
        || kustomization::find_file(tree, folder).is_some()
    {
        SourceType::Kustomize
    } else if tree.is_file(&folder.join(chart::CHART_FILE)) {
        SourceType::Helm
    } else {
        SourceType::Directory
    }
}
