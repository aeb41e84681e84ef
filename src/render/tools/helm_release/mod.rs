//! A Flux `HelmRelease`, as source-controller fetches its chart and helm-controller renders it.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

mod values;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use crate::gitops::flux::{self, Reference};
use crate::gitops::{Metadata, Reconciler, SyncPolicy, non_empty_or, read_lenient};
use crate::object::Kind;
use crate::object::text::sha256_hex;
use crate::render::failure::Failure;
use crate::render::object::Object;
use crate::render::part::last_segment;
use crate::render::plan::chart::LockFile;
use crate::render::plan::ignore_rules::IgnoreRules;
use crate::render::plan::kustomization::Kustomization;
use crate::render::plan::paths::{resolve_from_top, top};
use crate::render::plan::{Destination, Planner, ReleaseIdentity, artifact, chart};
use crate::render::run::{HelmTemplate, IfMissing, RemoteChart, RenderSteps, ValuesFile};
use crate::render::tool::{DeclaredBy, Tool};
use crate::repo::{Budget, digest};

const KIND: Kind<'static> = Kind::new("helm.toolkit.fluxcd.io", "HelmRelease");

/// Helm's limit on the length of a release name. helm-controller truncates a longer name and appends a hash.
const MAX_RELEASE_NAME_LENGTH: usize = 53;
const HASH_LENGTH: usize = 12;

#[derive(PartialEq)]
pub struct HelmRelease(Arc<Object>);

impl Tool for HelmRelease {
    fn from_object(object: &Arc<Object>) -> Option<Self> {
        (object.identity.kind() == KIND).then(|| Self(object.clone()))
    }

    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::Object(&self.0)
    }

    fn reconciler(&self) -> Reconciler {
        Reconciler::HelmRelease
    }

    /// A Helm release seldom contains other roots or their sources, and rendering it may need a download.
    fn may_feed_other_roots(&self) -> bool {
        false
    }

    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let spec: flux::HelmRelease = self.0.spec();
        let own_namespace = &self.0.identity.namespace;
        let target_namespace = non_empty_or(&spec.target_namespace, own_namespace).to_owned();
        let storage_namespace = non_empty_or(&spec.storage_namespace, own_namespace);
        let release = release_name(&self.0.identity.name, &spec);

        planner.plan.helm_release = Some(ReleaseIdentity {
            description: describe_release(&release, &target_namespace, storage_namespace),
            changes_chart_in_place: spec.upgrade.chart_name_change_strategy == "InPlaceUpdate",
        });
        planner.plan.has_chart = true;
        planner.plan.sync = SyncPolicy::of_release(&spec);
        planner.plan.destination = Destination::of_flux(&spec.kube_config, own_namespace);
        planner.plan.namespace.clone_from(&target_namespace);
        planner.post_processing.added_metadata = Metadata {
            namespace: target_namespace.clone(),
            ..spec.common_metadata.clone()
        };

        let found = match &spec.chart_ref {
            Some(reference) => {
                from_chart_ref(planner, &reference.with_default_namespace(own_namespace))
            }
            None => from_chart_spec(planner, &spec.chart.spec, own_namespace),
        };
        // The chart's name and values are recorded even if the chart is not to be had.
        let (mut template, failure) = match found {
            Ok(template) => (template, None),
            Err(failure) => (without_chart(&spec), Some(failure)),
        };
        values::add_all(planner, &mut template, &spec, own_namespace);
        template.release = release;
        template.namespace = target_namespace;
        planner.note_chart(&template);
        if let Some(failure) = failure {
            return Err(failure);
        }

        // Charts can tell the two apart by `.Release.IsUpgrade`.
        template.is_upgrade = !planner.is_new_root;
        template.includes_hooks = true;
        // Unless it is told to replace them, an upgrade leaves the CRDs of the `crds` folder alone.
        template.includes_crds = spec.upgrade.crds == "CreateReplace";
        template.post_renderers = spec.post_renderers.iter().map(kustomization_of).collect();
        Ok(vec![Box::new(template)])
    }
}

/// A template that has only the name of its chart, if the `HelmRelease` gives that.
fn without_chart(spec: &flux::HelmRelease) -> HelmTemplate {
    let mut template = HelmTemplate::default();
    last_segment(&spec.chart.spec.chart).clone_into(&mut template.chart.name);
    template
}

fn release_name(object_name: &str, spec: &flux::HelmRelease) -> String {
    let name = if !spec.release_name.is_empty() {
        spec.release_name.clone()
    } else if spec.target_namespace.is_empty() {
        object_name.to_owned()
    } else {
        format!("{}-{object_name}", spec.target_namespace)
    };
    if name.len() <= MAX_RELEASE_NAME_LENGTH {
        return name;
    }
    let kept_length = name.floor_char_boundary(MAX_RELEASE_NAME_LENGTH - HASH_LENGTH - "-".len());
    let hash = sha256_hex(&name);
    format!("{}-{}", &name[..kept_length], &hash[..HASH_LENGTH])
}

fn describe_release(name: &str, target_namespace: &str, storage_namespace: &str) -> String {
    if storage_namespace == target_namespace {
        return format!("{target_namespace}/{name}");
    }
    format!("{target_namespace}/{name} (stored in {storage_namespace})")
}

fn kustomization_of(post_renderer: &flux::PostRenderer) -> Value {
    let mut kustomization = Kustomization::default();
    kustomization.add_flux_patches(&post_renderer.kustomize);
    Value::Object(kustomization.fields)
}

/// A template with the chart that `spec.chartRef` names: an `ExternalArtifact`, a `HelmChart` or an `OCIRepository`.
fn from_chart_ref(planner: &mut Planner, reference: &Reference) -> Result<HelmTemplate, Failure> {
    if reference.kind == "ExternalArtifact" {
        let artifact = artifact::of_source(planner, reference, "")?;
        let chart = chart::read_local(planner, &artifact.tree, top(), LockFile::Overrides)?;
        return Ok(HelmTemplate {
            chart,
            ..HelmTemplate::default()
        });
    }
    let source = planner.require(reference)?;
    if reference.kind == "HelmChart" {
        return from_chart_spec(planner, &source.spec(), &source.identity.namespace);
    }
    let repository: flux::Repository = source.spec();
    let mut remote = RemoteChart::new(&repository.url, "", oci_version(&repository.r#ref));
    remote.is_plain_http = repository.insecure;
    Ok(HelmTemplate {
        chart: remote.into(),
        ..HelmTemplate::default()
    })
}

/// Returns the version that an `OCIRepository` selects. The fields are tried in source-controller's order of
/// precedence.
fn oci_version(oci_ref: &flux::Revision) -> &str {
    let fields = [&oci_ref.digest, &oci_ref.semver, &oci_ref.tag];
    fields
        .into_iter()
        .find(|field| !field.is_empty())
        .map_or("latest", String::as_str)
}

/// A template with the chart and the values files of a `HelmChart`'s spec, which is in an object of `namespace`.
fn from_chart_spec(
    planner: &mut Planner,
    spec: &flux::HelmChart,
    namespace: &str,
) -> Result<HelmTemplate, Failure> {
    let source = spec.source_ref.with_default_namespace(namespace);
    let mut template = if source.kind == "HelmRepository" {
        from_helm_repository(planner, spec, &source)?
    } else {
        from_artifact(planner, spec, &source)?
    };
    template.replaces_default_values = !template.values_files.is_empty();

    let follows_revision = spec.reconcile_strategy == "Revision";
    let is_from_git = source.kind != "HelmRepository";
    if is_from_git && !follows_revision {
        planner.plan.chart_version_in_git = version_of(&template, planner.budget());
    }
    // source-controller appends the commit, and then the generation of a HelmChart that has values files. Neither is
    // known here, so each is replaced by digits that change when the chart or the list of files does.
    let mut metadata = Vec::new();
    if is_from_git && follows_revision {
        let commit = format!("{:016x}", digest(&template.chart.files));
        metadata.push(commit[..HASH_LENGTH].to_owned());
    }
    if template.replaces_default_values {
        let paths: Vec<&String> = values_paths(spec).collect();
        metadata.push((1 + digest(&paths) % 99).to_string());
    }
    template.version_metadata = metadata.join(".");
    Ok(template)
}

fn version_of(template: &HelmTemplate, budget: &Budget) -> Option<String> {
    let chart_file = template.chart.files.get(Path::new(chart::CHART_FILE))?;
    let document = chart_file.documents(budget).ok()?.first()?;
    Some(read_lenient(&document["version"]))
}

fn from_helm_repository(
    planner: &mut Planner,
    spec: &flux::HelmChart,
    source: &Reference,
) -> Result<HelmTemplate, Failure> {
    let repository: flux::Repository = planner.require(source)?.spec();
    let mut remote = RemoteChart::new(&repository.url, &spec.chart, &spec.version);
    remote.is_plain_http = repository.insecure;
    let if_missing = IfMissing::from_ignore_missing(spec.ignore_missing_values_files);
    let values_files = values_paths(spec)
        .map(|path| ValuesFile::InChart {
            path: path.clone(),
            if_missing,
        })
        .collect();
    Ok(HelmTemplate {
        chart: remote.into(),
        values_files,
        ..HelmTemplate::default()
    })
}

/// In a source such as a `GitRepository`, the paths of the chart and of its values files both start at the top.
fn from_artifact(
    planner: &mut Planner,
    spec: &flux::HelmChart,
    source: &Reference,
) -> Result<HelmTemplate, Failure> {
    let artifact = artifact::of_source(planner, source, &spec.chart)?;
    let folder = resolve_from_top(&artifact.tree, &spec.chart)?;
    let ignore_rules = IgnoreRules::read(planner, &artifact, &folder)?;
    let mut tree = artifact.tree.clone();
    for path in artifact.tree.under(&folder) {
        if ignore_rules.ignores(path) {
            Arc::make_mut(&mut tree).remove(path);
        }
    }
    if tree.is_file(&folder) {
        return Err(Failure::Unknown(format!(
            "its chart {} is an archive",
            spec.chart
        )));
    }
    let chart = chart::read_local(planner, &tree, &folder, LockFile::Overrides)?;
    let mut values_files = Vec::new();
    for path in values_paths(spec) {
        let path = resolve_from_top(&tree, path)?;
        if tree.is_file(&path) || !spec.ignore_missing_values_files {
            values_files.push(ValuesFile::Given(planner.read(&tree, &path)?));
        }
    }
    Ok(HelmTemplate {
        chart,
        values_files,
        ..HelmTemplate::default()
    })
}

/// Returns the path in the deprecated `valuesFile`, and then those in `valuesFiles`, as source-controller orders them.
fn values_paths(spec: &flux::HelmChart) -> impl Iterator<Item = &String> {
    spec.values_file.iter().chain(&spec.values_files)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_deprecated_values_file_is_overridden_by_the_others() {
        let spec = json!({"valuesFile": "old.yaml", "valuesFiles": ["a.yaml", "b.yaml"]});
        let chart: flux::HelmChart = read_lenient(&spec);
        let paths: Vec<&String> = values_paths(&chart).collect();
        assert_eq!(paths, ["old.yaml", "a.yaml", "b.yaml"]);
    }
}
