//! A kustomization's `helmCharts`. Helm is run from here, since kustomize would hand it a pull request's text as flags.

use std::path::Path;

use super::chart;
use super::context::Context;
use crate::gitops::kustomize::HelmChart;
use crate::gitops::or;
use crate::render::failure::Failure;
use crate::render::job::{Remote, Template, Values};
use crate::repo::{File, Tree};

pub fn plan(
    context: &mut Context,
    tree: &Tree,
    folder: &Path,
    spec: HelmChart,
) -> Result<Template, Failure> {
    let HelmChart {
        name,
        repo,
        version,
        ..
    } = &spec;
    let home = tree.resolve(folder, or(&spec.chart_home, "charts"))?;
    let is_versioned = !repo.is_empty() && !version.is_empty();
    let local = tree.resolve(
        &home,
        if is_versioned {
            format!("{name}-{version}/{name}")
        } else {
            name.clone()
        },
    )?;
    let is_local = repo.is_empty() || tree.is_folder(&local);
    let chart = if is_local {
        chart::local(context, tree, &local)?
    } else {
        Remote::new(repo, name, version).into()
    };

    let mut given = |path: &String| match &**path {
        "" => Ok(None),
        url if url.contains("://") => Err(Failure::remote_file(url)),
        path => context
            .read(tree, &tree.resolve(folder, path)?)
            .map(|file| Some(Values::Given(file))),
    };
    let file = given(&spec.values_file)?;
    let inline = spec
        .values_inline
        .is_object()
        .then(|| Values::Given(File::json(&spec.values_inline)));
    let first = match &*spec.values_merge {
        "merge" => [
            inline,
            file.or(Some(Values::InChart {
                path: "values.yaml".into(),
                is_optional: true,
            })),
        ],
        "replace" => [inline.or(file), None],
        _ => [file, inline],
    };
    let more = spec
        .additional_values_files
        .iter()
        .map(given)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(Template {
        chart,
        release: or(&spec.release_name, or(&spec.name_template, "release-name")).to_owned(),
        namespace: spec.namespace,
        values: first.into_iter().chain(more).flatten().collect(),
        includes_crds: spec.include_crds,
        includes_hooks: !spec.skip_hooks,
        kube_version: spec.kube_version,
        api_versions: spec.api_versions,
        ..Template::default()
    })
}
