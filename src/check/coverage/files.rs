//! Classifies every changed file as compared, as not used by anything that is synced, or as not seen, which means that
//! its effect could not be checked.
//!
//! A run with a file that was not seen ends as `Incomplete`.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::roots::is_unseen;
use crate::check::comparison::Comparison;
use crate::check::report::CheckReport;
use crate::check::summary::ChangedFiles;
use crate::manifest::{Contents, has_manifest_extension};
use crate::render::{Root, Side};
use crate::repo::paths::{folder_of, is_kustomization};
use crate::repo::{Change, File};

/// A tool that generates manifests, and that the `render` module may not support.
struct Language {
    name: &'static str,
    file_endings: &'static [&'static str],
}

const HELMFILE: &str = "helmfile";

const LANGUAGES: [Language; 6] = [
    Language {
        name: HELMFILE,
        file_endings: &[".gotmpl", "helmfile.yaml", "helmfile.yml"],
    },
    Language {
        name: "Jsonnet",
        file_endings: &[".jsonnet", ".libsonnet"],
    },
    Language {
        name: "CUE",
        file_endings: &[".cue"],
    },
    Language {
        name: "KCL",
        file_endings: &[".k"],
    },
    Language {
        name: "Fleet",
        file_endings: &["fleet.yaml"],
    },
    Language {
        name: "Jinja",
        file_endings: &[".yaml.j2", ".yml.j2"],
    },
];

enum FileCoverage {
    Compared,
    FeedsNothing,
    NotSeen {
        reason: String,
    },
    /// A root that reads the file was not rendered or compared. The warning or error for that root says why.
    InUnseenRoot,
}

impl FileCoverage {
    fn not_seen(reason: impl Into<String>) -> Self {
        Self::NotSeen {
            reason: reason.into(),
        }
    }
}

/// The files that were not seen for one reason. They are reported in one message.
struct UnseenFiles {
    reason: String,
    first: String,
    others: Vec<String>,
}

pub fn report(comparison: &Comparison<'_>, report: &mut CheckReport) {
    let change = comparison.change;
    let classifier = Classifier::new(comparison);
    let mut counts = ChangedFiles::default();
    let mut unseen: Vec<UnseenFiles> = Vec::new();

    for path in change.changed_files() {
        if !change.is_named(path) || change.excludes(path) {
            continue;
        }
        let name = change.after.display_name(path);
        match classifier.classify(path) {
            FileCoverage::Compared => counts.compared += 1,
            FileCoverage::FeedsNothing => counts.feed_nothing += 1,
            FileCoverage::InUnseenRoot => counts.not_seen.push(name),
            FileCoverage::NotSeen { reason } => {
                counts.not_seen.push(name.clone());
                match unseen.iter_mut().find(|files| files.reason == reason) {
                    Some(files) => files.others.push(name),
                    None => unseen.push(UnseenFiles {
                        reason,
                        first: name,
                        others: Vec::new(),
                    }),
                }
            }
        }
    }

    for UnseenFiles {
        reason,
        first,
        others,
    } in unseen
    {
        let message = if others.is_empty() {
            format!("this change was not seen: {reason}")
        } else {
            format!(
                "this change was not seen: {reason}; nor that to {}",
                others.join(", ")
            )
        };
        report.remark(
            comparison.options.severity_of_unseen(),
            &first,
            None,
            &message,
        );
    }
    report.summary.changed_files = Some(counts);
}

struct Classifier<'a> {
    change: &'a Change,
    /// Whether `--render` is set.
    renders: bool,
    /// For each file, the roots in use that read it or are declared in it.
    readers: HashMap<&'a Path, Vec<Root<'a>>>,
    helmfile_folders: HashSet<&'a Path>,
    /// The folders that a root builds with a plugin, which may read any file in them.
    plugin_folders: HashMap<&'a Path, Root<'a>>,
    /// An `ApplicationSet` or `ResourceSet` whose output is not fully known, and so may read any manifest.
    incomplete_set: Option<Root<'a>>,
}

impl<'a> Classifier<'a> {
    fn new(comparison: &Comparison<'a>) -> Self {
        let mut classifier = Self {
            change: comparison.change,
            renders: comparison.options.rendering.render,
            readers: HashMap::new(),
            helmfile_folders: helmfile_folders(comparison.change),
            plugin_folders: HashMap::new(),
            incomplete_set: comparison
                .rendering
                .all_roots()
                .find(|root| is_incomplete_set(*root)),
        };
        for root in comparison.rendering.all_roots() {
            for folder in root.plugin_folders() {
                classifier.plugin_folders.insert(folder, root);
            }
            if root.is_unused() {
                continue;
            }
            let plan = root.plan();
            for path in plan.inputs.iter().chain(&plan.consulted) {
                classifier.readers.entry(path).or_default().push(root);
            }
            classifier
                .readers
                .entry(root.declaring_file())
                .or_default()
                .push(root);
        }
        classifier
    }

    fn classify(&self, path: &Path) -> FileCoverage {
        let readers = self.readers.get(path).map_or(&[][..], Vec::as_slice);
        if !self.renders && self.needs_rendering(path, readers) {
            return FileCoverage::not_seen("it takes --render");
        }

        let builds: Vec<Root> = readers
            .iter()
            .copied()
            .filter(|root| !root.is_plain_file())
            .collect();
        if let Some(coverage) = coverage_of_unseen_builds(&builds) {
            return coverage;
        }
        if let Some(language) = language_of(path)
            && !builds.iter().any(|root| root.tool_name() == language)
        {
            return FileCoverage::not_seen(format!("nothing here evaluates {language}"));
        }
        if !builds.is_empty() {
            return FileCoverage::Compared;
        }

        let versions = self.versions_of(path);
        let is_plain_root = !readers.is_empty();
        let has_manifests = versions.iter().any(|file| !file.manifests().is_empty());
        if is_plain_root && has_manifests {
            return FileCoverage::Compared;
        }
        if let Some(root) = path
            .ancestors()
            .find_map(|folder| self.plugin_folders.get(folder))
        {
            return FileCoverage::not_seen(format!("{root} builds this folder with a plugin"));
        }
        if is_plain_root && versions.iter().any(|file| is_manifest_template(file)) {
            return FileCoverage::not_seen("it is a template that no chart holds");
        }

        // No root is known to read the file. The remaining checks ask whether something unknown might read it.
        if !has_manifest_extension(path) || is_hidden(path) {
            return FileCoverage::FeedsNothing;
        }
        if !has_manifests
            && path
                .ancestors()
                .any(|folder| self.helmfile_folders.contains(folder))
        {
            return FileCoverage::not_seen(format!("nothing here evaluates {HELMFILE}"));
        }
        match self.incomplete_set {
            Some(set) if self.renders => FileCoverage::not_seen(format!("it may feed {set}")),
            _ => FileCoverage::FeedsNothing,
        }
    }

    /// Returns the file as it is on each side that has it.
    fn versions_of(&self, path: &Path) -> Vec<Arc<File>> {
        let trees = [&self.change.before, &self.change.after];
        trees
            .iter()
            .filter_map(|tree| tree.read(path).ok())
            .collect()
    }

    /// Whether only a run of kustomize or Helm can show what a change to this file does.
    fn needs_rendering(&self, path: &Path, readers: &[Root<'_>]) -> bool {
        if is_kustomization(path)
            || readers
                .iter()
                .any(|root| declares_changed_release(*root, path))
        {
            return true;
        }
        let is_applied_as_written = readers
            .iter()
            .any(|root| root.plan().resources.contains(path));
        if is_applied_as_written {
            return false;
        }
        !readers.is_empty() || self.is_chart_source(path)
    }

    fn is_chart_source(&self, path: &Path) -> bool {
        let is_partial = path.extension().is_some_and(|extension| extension == "tpl");
        if !has_manifest_extension(path) && !is_partial {
            return false;
        }
        path.ancestors().any(|folder| {
            let chart_file = folder.join("Chart.yaml");
            self.change.before.is_file(&chart_file) || self.change.after.is_file(&chart_file)
        })
    }
}

/// Returns the coverage of a file if it depends on a build that was not seen. `builds` are the roots that read it.
fn coverage_of_unseen_builds(builds: &[Root<'_>]) -> Option<FileCoverage> {
    let unseen: Vec<&Root> = builds
        .iter()
        .filter(|root| root.needs_comparison() && is_unseen(**root))
        .collect();
    let first = unseen.first()?;
    if unseen.iter().any(|root| !root.lacks_environment()) {
        return Some(FileCoverage::InUnseenRoot);
    }
    // A chart that fails without a cluster's values is not reported itself. The file counts as not seen only if no
    // other root has rendered it.
    if unseen.len() == builds.len() {
        return Some(FileCoverage::not_seen(format!("{first} was not rendered")));
    }
    None
}

fn declares_changed_release(root: Root<'_>, path: &Path) -> bool {
    root.side == Side::After
        && root.is_changed()
        && root.plan().has_chart
        && root.declaring_file() == path
}

fn is_incomplete_set(root: Root<'_>) -> bool {
    let is_complete = root.is_rendered() && root.missing_inputs().is_empty();
    root.generates_roots() && !root.is_unused() && !is_complete
}

fn is_manifest_template(file: &File) -> bool {
    matches!(file.contents(), Contents::Template) && file.contains("apiVersion")
}

/// Whether the file or a folder above it has a name that starts with a dot, as `.github` does.
fn is_hidden(path: &Path) -> bool {
    path.iter()
        .any(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn helmfile_folders(change: &Change) -> HashSet<&Path> {
    let mut folders = HashSet::new();
    for path in change.before.files().chain(change.after.files()) {
        // Any `.gotmpl` file counts as helmfile's, but only one with "helmfile" in its path is an entry point.
        if language_of(path) == Some(HELMFILE) && path.to_string_lossy().contains(HELMFILE) {
            folders.insert(folder_of(path));
        }
    }
    folders
}

fn language_of(path: &Path) -> Option<&'static str> {
    let file_name = path.file_name()?.to_str()?;
    for language in &LANGUAGES {
        if language
            .file_endings
            .iter()
            .any(|ending| file_name.ends_with(ending))
        {
            return Some(language.name);
        }
    }
    if folder_of(path).ends_with("helmfile.d") {
        return Some(HELMFILE);
    }
    None
}
