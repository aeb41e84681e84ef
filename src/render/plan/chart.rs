//! A chart in the repository, with the dependencies that `helm dependency build` would add.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::context::Context;
use super::sources::Sources;
use crate::gitops;
use crate::gitops::kustomize::{ChartFile, Dependency};
use crate::manifest::has_manifest_extension;
use crate::render::declaration::Variant;
use crate::render::failure::Failure;
use crate::render::job::{Chart, Remote, Step, Template, Values};
use crate::repo::Tree;
use crate::repo::paths::shown;

const MAX_CHARTS: usize = 200;

pub fn local(context: &mut Context, tree: &Tree, folder: &Path) -> Result<Chart, Failure> {
    context.plan.has_chart = true;
    if !context.sources.renders {
        return Err(Failure::Unknown("it is a chart".to_owned()));
    }
    let (mut chart, mut waiting, mut added) = (
        Chart::default(),
        vec![(folder.to_owned(), PathBuf::new())],
        0,
    );
    while let Some((folder, place)) = waiting.pop() {
        added += 1;
        if added > MAX_CHARTS {
            return Err(Failure::Broken(format!(
                "the dependencies of {} form a loop",
                shown(&folder)
            )));
        }
        let about: ChartFile =
            gitops::read(&context.read_document(tree, &tree.resolve(&folder, "Chart.yaml")?)?);
        let files = tree.walk(&folder)?;
        // A change to one cluster's values then leaves the others unchanged.
        let is_template = |name: &Path| name.iter().any(|it| it == "templates");
        let reads_files = files.iter().any(|(name, path)| {
            is_template(name) && tree.read(path).is_ok_and(|it| it.contains(".Files"))
        });
        let is_inert = |name: &Path| {
            !is_template(name)
                && (environment(name).is_some() || name.extension().is_some_and(|it| it == "md"))
        };
        for (name, path) in files
            .iter()
            .filter(|(name, _)| reads_files || !is_inert(name))
        {
            chart
                .files
                .insert(place.join(name), context.read(tree, path)?);
        }
        let mut dependencies_in = |name: &str| match tree.resolve(&folder, name) {
            Ok(path) if tree.is_file(&path) => {
                Ok(gitops::read::<ChartFile>(&context.read_document(tree, &path)?).dependencies)
            }
            _ => Ok::<_, Failure>(Vec::new()),
        };
        let locked = Vec::from_iter(
            dependencies_in("Chart.lock")?
                .into_iter()
                .chain(dependencies_in("requirements.lock")?),
        );
        let mut seen = BTreeSet::new();
        for dependency in about
            .dependencies
            .iter()
            .chain(&dependencies_in("requirements.yaml")?)
        {
            let Dependency {
                name, repository, ..
            } = dependency;
            let version = version(dependency, &locked);
            let is_vendored = files.iter().any(|(file, _)| is_copy_of(name, file));
            if is_vendored
                || repository.is_empty()
                || !seen.insert((name.to_owned(), version.clone()))
            {
                continue;
            }
            // Helm knows a dependency by the name in its Chart.yaml, so its folder needs none from the pull request.
            let place = place.join(format!("charts/dependency-{}", seen.len()));
            match repository.strip_prefix("file://") {
                Some(path) => waiting.push((tree.resolve(&folder, path)?, place)),
                None => chart
                    .remotes
                    .push((place, Remote::new(repository, name, &version))),
            }
        }
    }
    Ok(chart)
}

/// The NAME of a `values-NAME.yaml`.
pub fn environment(path: &Path) -> Option<&str> {
    path.file_stem()
        .filter(|_| has_manifest_extension(path))?
        .to_str()?
        .strip_prefix("values-")
}

/// A chart that no root names.
pub fn alone(
    context: &mut Context,
    folder: &Path,
    variant: &Variant,
) -> Result<Vec<Step>, Failure> {
    let tree = &context.sources.tree;
    let values = if let Variant::With(path) = variant {
        vec![Values::Given(context.read(tree, path)?)]
    } else {
        Vec::new()
    };
    let (chart, release) = (local(context, tree, folder)?, "release-name".to_owned());
    Ok(vec![Step::Helm(Template {
        chart,
        values,
        release,
        includes_crds: true,
        ..Template::default()
    })])
}

/// The files of the chart in `folder`, and of the charts that it depends on.
pub fn inputs(sources: &Sources, folder: &Path) -> BTreeSet<PathBuf> {
    let mut context = Context::new(sources, &|_| None);
    let _ = local(&mut context, &sources.tree, folder);
    context.plan.inputs
}

/// The lock decides what a range means.
fn version(wanted: &Dependency, locked: &[Dependency]) -> String {
    let is_range =
        wanted.version.is_empty() || wanted.version.contains(['^', '~', '*', 'x', '<', '>', ' ']);
    locked
        .iter()
        .find(|lock| is_range && lock.name == wanted.name)
        .unwrap_or(wanted)
        .version
        .clone()
}

fn is_copy_of(name: &str, file: &Path) -> bool {
    let Ok(inside) = file.strip_prefix("charts") else {
        return false;
    };
    let version = inside.to_str().and_then(|file| {
        file.strip_prefix(name)?
            .strip_prefix('-')?
            .strip_suffix(".tgz")
    });
    inside.starts_with(name)
        || version.is_some_and(|version| {
            version
                .trim_start_matches('v')
                .starts_with(|first: char| first.is_ascii_digit())
        })
}
