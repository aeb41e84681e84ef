//! Reads a chart from the repository, with the dependencies that `helm dependency build` would add. Every kind of root
//! that can have a local chart uses this.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::planner::Planner;
use super::sources::Sources;
use crate::gitops::kustomize::{ChartFile, Dependency};
use crate::gitops::read_lenient;
use crate::manifest::has_manifest_extension;
use crate::render::failure::Failure;
use crate::render::run::{Chart, PlacedChart, RemoteChart};
use crate::repo::paths::shown;
use crate::repo::{Tree, WalkedFile};

pub const CHART_FILE: &str = "Chart.yaml";

/// A chart with more `file://` dependencies than this is taken to depend on itself.
const MAX_CHARTS: usize = 200;

/// A chart of the repository that has yet to be read.
struct LocalChart {
    /// Where it is in the tree.
    folder: PathBuf,
    /// Where it goes in the top chart.
    target: PathBuf,
}

/// When the lock file decides the version of a dependency.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockFile {
    /// Helm refuses a lock file that disagrees with `Chart.yaml`, so it matters only for a range.
    ResolvesRanges,
    /// source-controller takes the lock file's word, whatever `Chart.yaml` says.
    Overrides,
}

pub fn read_local(
    planner: &mut Planner,
    tree: &Tree,
    folder: &Path,
    lock_file: LockFile,
) -> Result<Chart, Failure> {
    planner.plan.has_chart = true;
    let mut reader = ChartReader {
        planner,
        tree,
        lock_file,
        chart: Chart::default(),
        unread: vec![LocalChart {
            folder: folder.to_owned(),
            target: PathBuf::new(),
        }],
    };
    let mut charts_read = 0;
    while let Some(local) = reader.unread.pop() {
        if charts_read == MAX_CHARTS {
            return Err(Failure::Broken(format!(
                "the dependencies of {} form a loop",
                shown(&local.folder)
            )));
        }
        reader.read(&local)?;
        charts_read += 1;
    }
    Ok(reader.chart)
}

/// The files of the chart in `folder`, and of the charts that it depends on.
pub fn input_files(sources: &Sources, folder: &Path) -> BTreeSet<PathBuf> {
    let mut planner = Planner::new(sources, &|_| None);
    // A failure is ignored, since the files that were read before it are still inputs.
    let _ = read_local(
        &mut planner,
        &sources.tree,
        folder,
        LockFile::ResolvesRanges,
    );
    planner.plan.inputs
}

/// The NAME of a `values-NAME.yaml`.
pub fn environment_of(values_file: &Path) -> Option<&str> {
    if !has_manifest_extension(values_file) {
        return None;
    }
    values_file.file_stem()?.to_str()?.strip_prefix("values-")
}

struct ChartReader<'a, 'p> {
    planner: &'a mut Planner<'p>,
    tree: &'a Tree,
    lock_file: LockFile,
    chart: Chart,
    unread: Vec<LocalChart>,
}

impl ChartReader<'_, '_> {
    fn read(&mut self, local: &LocalChart) -> Result<(), Failure> {
        let chart_file = self.tree.resolve(&local.folder, CHART_FILE)?;
        let ChartFile {
            name,
            mut dependencies,
            ..
        } = read_lenient(&self.planner.read_document(self.tree, &chart_file)?);
        if local.target.as_os_str().is_empty() {
            self.chart.name = name;
        }
        let files = self.tree.walk_files(&local.folder)?;
        self.add_files(local, &files)?;

        // The `requirements` files are those of charts with `apiVersion: v1`.
        let mut locked = self.dependencies_in_optional(local, "Chart.lock")?;
        locked.extend(self.dependencies_in_optional(local, "requirements.lock")?);
        dependencies.extend(self.dependencies_in_optional(local, "requirements.yaml")?);

        let mut added = BTreeSet::new();
        for dependency in &dependencies {
            let Dependency {
                name,
                repository,
                version,
            } = dependency_to_pull(dependency, &locked, self.lock_file);
            let is_vendored = files
                .iter()
                .any(|file| is_vendored_copy(&file.relative_path, name));
            if is_vendored || repository.is_empty() || !added.insert((name, version)) {
                continue;
            }
            // The folder gets a numbered name, not an untrusted one from the pull request. Helm identifies a dependency
            // by the name in its Chart.yaml.
            let target = local
                .target
                .join(format!("charts/dependency-{}", added.len()));
            if let Some(path) = repository.strip_prefix("file://") {
                let folder = self.tree.resolve(&local.folder, path)?;
                self.unread.push(LocalChart { folder, target });
            } else {
                let chart = RemoteChart::new(repository, name, version);
                self.chart.remotes.push(PlacedChart {
                    folder: target,
                    chart,
                });
            }
        }
        Ok(())
    }

    /// Adds the chart's files. Documentation and `values-NAME.yaml` files are left out, unless a template may read
    /// them. A change to one cluster's values then does not count as a change for the other clusters.
    fn add_files(&mut self, local: &LocalChart, files: &[WalkedFile]) -> Result<(), Failure> {
        let may_read_any_file = files.iter().any(|file| {
            is_template(&file.relative_path)
                && self
                    .tree
                    .read(&file.target)
                    .is_ok_and(|template| template.contains(".Files"))
        });
        for file in files {
            if may_read_any_file || !is_docs_or_environment_values(&file.relative_path) {
                let contents = self.planner.read(self.tree, &file.target)?;
                self.chart
                    .files
                    .insert(local.target.join(&file.relative_path), contents);
            }
        }
        Ok(())
    }

    fn dependencies_in(&mut self, path: &Path) -> Result<Vec<Dependency>, Failure> {
        let document = self.planner.read_document(self.tree, path)?;
        Ok(read_lenient::<ChartFile>(&document).dependencies)
    }

    fn dependencies_in_optional(
        &mut self,
        local: &LocalChart,
        file_name: &str,
    ) -> Result<Vec<Dependency>, Failure> {
        match self.tree.resolve(&local.folder, file_name) {
            Ok(path) if self.tree.is_file(&path) => self.dependencies_in(&path),
            _ => Ok(Vec::new()),
        }
    }
}

fn is_template(path: &Path) -> bool {
    path.iter().any(|part| part == "templates")
}

fn is_docs_or_environment_values(path: &Path) -> bool {
    let is_documentation = path.extension().is_some_and(|extension| extension == "md");
    !is_template(path) && (is_documentation || environment_of(path).is_some())
}

/// Returns the dependency itself, or its entry in the lock file.
fn dependency_to_pull<'a>(
    dependency: &'a Dependency,
    locked: &'a [Dependency],
    lock_file: LockFile,
) -> &'a Dependency {
    let version = &dependency.version;
    let is_range = version.is_empty() || version.contains(['^', '~', '*', 'x', '<', '>', ' ']);
    // A chart can depend on two versions of another, under two aliases.
    let is_locked_as_written = locked
        .iter()
        .any(|lock| lock.name == dependency.name && lock.version == *version);
    if is_locked_as_written || (!is_range && lock_file == LockFile::ResolvesRanges) {
        return dependency;
    }
    let mut locks = locked.iter();
    locks
        .find(|lock| lock.name == dependency.name)
        .unwrap_or(dependency)
}

/// Whether a file of a chart is `charts/NAME-VERSION.tgz`, or is in `charts/NAME`.
fn is_vendored_copy(file: &Path, name: &str) -> bool {
    let Ok(in_charts) = file.strip_prefix("charts") else {
        return false;
    };
    if in_charts.starts_with(name) {
        return true;
    }
    let Some(version) = version_of_archive(in_charts, name) else {
        return false;
    };
    // `redis-cluster-1.0.0.tgz` is not a copy of `redis`.
    version
        .trim_start_matches('v')
        .starts_with(|first: char| first.is_ascii_digit())
}

fn version_of_archive<'a>(archive: &'a Path, name: &str) -> Option<&'a str> {
    let after_name = archive.to_str()?.strip_prefix(name)?;
    after_name.strip_prefix('-')?.strip_suffix(".tgz")
}
