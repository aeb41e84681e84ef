//! Plans one entry of a kustomization's `helmCharts`, for the `staging` module. Helm is run from here and not by
//! kustomize, which would hand it a pull request's text as flags.

use std::path::Path;

use super::chart::{self, LockFile};
use super::planner::Planner;
use super::remote_base;
use crate::gitops::kustomize::HelmChart;
use crate::gitops::non_empty_or;
use crate::render::failure::Failure;
use crate::render::run::{Chart, HelmTemplate, IfMissing, RemoteChart, ValuesFile};
use crate::repo::{File, Tree};

/// Plans the `helm template` run for `spec`. `folder` is the kustomization's folder.
pub fn plan(
    planner: &mut Planner,
    tree: &Tree,
    folder: &Path,
    spec: HelmChart,
) -> Result<HelmTemplate, Failure> {
    let chart = find_chart(planner, tree, folder, &spec)?;
    let values_files = values_files(planner, tree, folder, &spec)?;
    let default_release = non_empty_or(&spec.name_template, "release-name");
    let template = HelmTemplate {
        chart,
        release: non_empty_or(&spec.release_name, default_release).to_owned(),
        namespace: spec.namespace,
        values_files,
        includes_crds: spec.include_crds,
        includes_hooks: !spec.skip_hooks,
        kube_version: spec.kube_version,
        api_versions: spec.api_versions,
        ..HelmTemplate::default()
    };
    planner.note_chart(&template);
    Ok(template)
}

/// Returns the chart in `chartHome` if it is there, and otherwise the remote chart, as kustomize does.
fn find_chart(
    planner: &mut Planner,
    tree: &Tree,
    folder: &Path,
    spec: &HelmChart,
) -> Result<Chart, Failure> {
    let HelmChart {
        name,
        repo,
        version,
        ..
    } = spec;
    let chart_home = tree.resolve(folder, non_empty_or(&spec.chart_home, "charts"))?;
    let path_in_home = if repo.is_empty() || version.is_empty() {
        name.clone()
    } else {
        format!("{name}-{version}/{name}")
    };
    let chart_folder = tree.resolve(&chart_home, path_in_home)?;
    if repo.is_empty() || tree.is_folder(&chart_folder) {
        return chart::read_local(planner, tree, &chart_folder, LockFile::ResolvesRanges);
    }
    Ok(RemoteChart::new(repo, name, version).into())
}

fn values_files(
    planner: &mut Planner,
    tree: &Tree,
    folder: &Path,
    spec: &HelmChart,
) -> Result<Vec<ValuesFile>, Failure> {
    let from_file = read_values(planner, tree, folder, &spec.values_file)?;
    let inline = spec
        .values_inline
        .is_object()
        .then(|| ValuesFile::Given(File::json(&spec.values_inline)));

    // A later file overrides an earlier one.
    let mut files = match spec.values_merge.as_str() {
        "merge" => {
            let defaults = ValuesFile::InChart {
                path: "values.yaml".into(),
                if_missing: IfMissing::Skip,
            };
            vec![inline, from_file.or(Some(defaults))]
        }
        "replace" => vec![inline.or(from_file)],
        _ => vec![from_file, inline],
    };
    for path in &spec.additional_values_files {
        files.push(read_values(planner, tree, folder, path)?);
    }
    Ok(files.into_iter().flatten().collect())
}

/// Reads a values file. Returns `None` if `path` is empty.
fn read_values(
    planner: &mut Planner,
    tree: &Tree,
    folder: &Path,
    path: &str,
) -> Result<Option<ValuesFile>, Failure> {
    if path.is_empty() {
        return Ok(None);
    }
    if path.contains("://") {
        return Ok(Some(ValuesFile::Given(remote_base::file(planner, path)?)));
    }
    let file = planner.read(tree, &tree.resolve(folder, path)?)?;
    Ok(Some(ValuesFile::Given(file)))
}
