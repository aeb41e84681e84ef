//! A kustomization's `helmCharts`. Helm is run from here, since kustomize would hand it a pull request's text as flags.

use std::path::Path;

use serde_json::Value;

use super::chart;
use super::context::Context;
use crate::check::render::failure::{Failure, without_credentials};
use crate::check::render::file::File;
use crate::check::render::job::{Remote, Template, Values};
use crate::check::render::tree::Tree;
use crate::check::values::{items, scalar, text, text_or};

pub fn plan(
    context: &mut Context,
    tree: &Tree,
    folder: &Path,
    entry: &Value,
    globals: &Value,
    namespace: &str,
) -> Result<Template, Failure> {
    let (name, repository) = (text(&entry["name"]), text(&entry["repo"]));
    let version = scalar(&entry["version"]).unwrap_or_default();
    let home = tree.resolve(folder, text_or(&entry["chartHome"], text_or(&globals["chartHome"], "charts")))?;
    let is_versioned = !repository.is_empty() && !version.is_empty();
    let local = tree.resolve(&home, if is_versioned { format!("{name}-{version}/{name}") } else { name.to_owned() })?;
    let chart = if repository.is_empty() || tree.is_folder(&local) {
        chart::local(context, tree, &local)?
    } else {
        Remote::new(repository, name, &version).into()
    };

    let mut given = |path: &Value| match text(path) {
        "" => Ok(None),
        url if url.contains("://") => {
            Err(Failure::Unknown(format!("it needs the remote file {}", without_credentials(url))))
        }
        path => context.read(tree, &tree.resolve(folder, path)?).map(|file| Some(Values::Given(file))),
    };
    let file = given(&entry["valuesFile"])?;
    let inline = entry["valuesInline"].is_object().then(|| Values::Given(File::json(&entry["valuesInline"])));
    let first = match text(&entry["valuesMerge"]) {
        "merge" => [inline, file.or(Some(Values::InChart { path: "values.yaml".into(), is_optional: true }))],
        "replace" => [inline.or(file), None],
        _ => [file, inline],
    };
    let more = items(&entry["additionalValuesFiles"]).iter().map(given).collect::<Result<Vec<_>, _>>()?;
    Ok(Template {
        chart,
        release: text_or(&entry["releaseName"], text_or(&entry["nameTemplate"], "release-name")).to_owned(),
        namespace: text_or(&entry["namespace"], namespace).to_owned(),
        values: first.into_iter().chain(more).flatten().collect(),
        includes_crds: entry["includeCRDs"] == true,
        includes_hooks: entry["skipHooks"] != true,
        kube_version: text(&entry["kubeVersion"]).to_owned(),
        api_versions: items(&entry["apiVersions"]).iter().filter_map(scalar).collect(),
        ..Template::default()
    })
}
