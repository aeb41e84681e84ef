//! A chart in the repository, with the dependencies that `helm dependency build` would add.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::context::Context;
use super::sources::Sources;
use crate::gitops;
use crate::gitops::kustomize::{ChartFile, Dependency};
use crate::render::failure::Failure;
use crate::render::job::{Chart, Remote};
use crate::repo::Tree;
use crate::repo::paths::shown;

const MAX_CHARTS: usize = 200;

pub fn local(context: &mut Context, tree: &Tree, folder: &Path) -> Result<Chart, Failure> {
    if !context.sources.renders {
        return Err(Failure::Unknown("it is a chart".to_owned()));
    }
    let (mut chart, mut waiting, mut added) = (Chart::default(), vec![(folder.to_owned(), PathBuf::new())], 0);
    while let Some((folder, place)) = waiting.pop() {
        added += 1;
        if added > MAX_CHARTS {
            return Err(Failure::Broken(format!("the dependencies of {} form a loop", shown(&folder))));
        }
        let about: ChartFile = gitops::read(&context.read_document(tree, &tree.resolve(&folder, "Chart.yaml")?)?);
        let files = tree.walk(&folder)?;
        for (name, path) in &files {
            chart.files.insert(place.join(name), context.read(tree, path)?);
        }
        let mut dependencies_in = |name: &str| match tree.resolve(&folder, name) {
            Ok(path) if tree.is_file(&path) => {
                Ok(gitops::read::<ChartFile>(&context.read_document(tree, &path)?).dependencies)
            }
            _ => Ok::<_, Failure>(Vec::new()),
        };
        let locked =
            Vec::from_iter(dependencies_in("Chart.lock")?.into_iter().chain(dependencies_in("requirements.lock")?));
        let mut seen = BTreeSet::new();
        for dependency in about.dependencies.iter().chain(&dependencies_in("requirements.yaml")?) {
            let Dependency { name, repository, .. } = dependency;
            let version = version(dependency, &locked);
            let is_vendored = files.iter().any(|(file, _)| is_copy_of(name, file));
            if is_vendored || repository.is_empty() || !seen.insert((name.to_owned(), version.clone())) {
                continue;
            }
            // Helm knows a dependency by the name in its Chart.yaml, so its folder needs none from the pull request.
            let place = place.join(format!("charts/dependency-{}", seen.len()));
            match repository.strip_prefix("file://") {
                Some(path) => waiting.push((tree.resolve(&folder, path)?, place)),
                None => chart.remotes.push((place, Remote::new(repository, name, &version))),
            }
        }
    }
    Ok(chart)
}

/// The files of the chart in `folder`, and of the charts that it depends on.
pub fn inputs(sources: &Sources, folder: &Path) -> BTreeSet<PathBuf> {
    let mut context = Context::new(sources, &|_| None);
    let _ = local(&mut context, &sources.tree, folder);
    context.plan.inputs
}

/// The lock decides what a range means.
fn version(wanted: &Dependency, locked: &[Dependency]) -> String {
    let is_range = wanted.version.is_empty() || wanted.version.contains(['^', '~', '*', 'x', '<', '>', ' ']);
    locked.iter().find(|lock| is_range && lock.name == wanted.name).unwrap_or(wanted).version.clone()
}

fn is_copy_of(name: &str, file: &Path) -> bool {
    let Ok(inside) = file.strip_prefix("charts") else { return false };
    let version = inside.to_str().and_then(|file| file.strip_prefix(name)?.strip_prefix('-')?.strip_suffix(".tgz"));
    inside.starts_with(name)
        || version
            .is_some_and(|version| version.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit()))
}
