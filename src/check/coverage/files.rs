//! Classifies every changed file as compared, as not used by anything that is synced, or as not seen, which means that
//! its effect could not be checked.
//!
//! A run with a file that was not seen ends as `Incomplete`.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::other_tools::{is_hidden, is_ignore_file, is_kept_apart, is_values_file, language_of};
use super::roots::{is_unseen, lacks_objects_or_values};
use crate::check::comparison::Comparison;
use crate::check::report::CheckReport;
use crate::check::summary::ChangedFiles;
use crate::manifest::{Contents, has_manifest_extension};
use crate::render::Root;
use crate::render::outline::{charts_in, documents_of_template};
use crate::repo::paths::is_kustomization;
use crate::repo::{Change, File};

const NEEDS_RENDER: &str = "it needs --render";
/// How many further files the warning for one reason names.
const MAX_NAMED_FILES: usize = 10;

enum FileCoverage {
    Compared,
    FeedsNothing,
    NotSeen {
        reason: String,
    },
    /// Only a tool that `check` does not run or know can tell what the file gives. No root accounts for
    /// it, so the `removed_files` module looks for a removal in its text.
    Opaque {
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

    fn opaque(reason: impl Into<String>) -> Self {
        Self::Opaque {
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

/// Returns the changed files and links whose effect only some other tool knows.
pub fn report<'a>(comparison: &Comparison<'a>, report: &mut CheckReport) -> Vec<&'a Path> {
    let change = comparison.change;
    let classifier = Classifier::new(comparison);
    let mut counts = ChangedFiles::default();
    let mut unseen: Vec<UnseenFiles> = Vec::new();
    let mut opaque_files = Vec::new();

    for path in change.changed_files() {
        if !change.is_named(path) || change.excludes(path) {
            continue;
        }
        let name = change.after.display_name(path);
        let coverage = classifier.classify(path);
        if let FileCoverage::Opaque { .. } = coverage {
            opaque_files.push(path);
        }
        match coverage {
            FileCoverage::Compared => counts.compared += 1,
            FileCoverage::FeedsNothing => counts.feed_nothing += 1,
            FileCoverage::InUnseenRoot => counts.not_seen.push(name),
            FileCoverage::NotSeen { reason } | FileCoverage::Opaque { reason } => {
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
        let named = others[..others.len().min(MAX_NAMED_FILES)].join(", ");
        let likewise = match others.len() {
            0 => String::new(),
            1..=MAX_NAMED_FILES => format!(". The same goes for {named}"),
            count => format!(". The same goes for {count} more files, among them {named}"),
        };
        let message = format!("this change was not seen: {reason}{likewise}");
        report.remark(
            comparison.options.severity_of_unseen(),
            &first,
            None,
            &message,
        );
    }
    report.summary.changed_files = Some(counts);
    opaque_files
}

struct Classifier<'a> {
    change: &'a Change,
    /// Whether `--render` is set.
    renders: bool,
    /// For each file, the roots in use that read it or are declared in it.
    readers: HashMap<&'a Path, Vec<Root<'a>>>,
    /// The files that roots read which are not in use.
    read_by_unused: HashSet<&'a Path>,
    /// For each file that a plugin or another program reads, the root that has it.
    unrendered_inputs: HashMap<&'a Path, Root<'a>>,
    /// The files whose change reaches a root, or a part of one, that was not rendered.
    behind_unrendered: HashSet<&'a Path>,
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
            read_by_unused: HashSet::new(),
            unrendered_inputs: HashMap::new(),
            behind_unrendered: HashSet::new(),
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
            let plan = root.plan();
            if root.is_unused() {
                let inputs = plan.inputs.iter().chain(&plan.unrendered_inputs);
                classifier
                    .read_by_unused
                    .extend(inputs.map(AsRef::<Path>::as_ref));
                continue;
            }
            for path in &plan.unrendered_inputs {
                classifier.unrendered_inputs.insert(path, root);
            }
            if root.needs_comparison() && classifier.is_not_rendered_in_full(root) {
                classifier.behind_unrendered.extend(files_behind(root));
            }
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

    fn is_not_rendered_in_full(&self, root: Root<'_>) -> bool {
        if self.renders {
            return !root.is_plain_file()
                && !root.lacks_environment()
                && (is_unseen(root) || lacks_objects_or_values(root));
        }
        let plan = root.plan();
        let patches_may_change = root.uses_kustomize() && root.partner().is_some();
        plan.has_chart || !plan.charts.is_empty() || !plan.parts.is_empty() || patches_may_change
    }

    fn classify(&self, path: &Path) -> FileCoverage {
        if self.is_link(path) {
            return self.classify_link(path);
        }
        let readers = self.readers.get(path).map_or(&[][..], Vec::as_slice);
        let builds: Vec<Root> = readers
            .iter()
            .copied()
            .filter(|root| !root.is_plain_file())
            .collect();
        if is_ignore_file(path)
            && (!self.renders || builds.is_empty() || builds.iter().any(|root| is_unseen(*root)))
        {
            return FileCoverage::opaque(
                "it leaves files out of a bundle or a chart that was not rendered",
            );
        }
        if let Some(root) = self.unrendered_inputs.get(path) {
            if self.renders && root.needs_comparison() && is_unseen(*root) {
                return FileCoverage::InUnseenRoot;
            }
            return FileCoverage::not_seen(format!(
                "it is an input of {root}, for a program that check does not run"
            ));
        }
        // A program counts as such unless it is only read as text, by a ConfigMap generator or by a chart.
        if let Some(language) = language_of(path)
            && (builds.is_empty()
                || builds
                    .iter()
                    .any(|root| !root.plan().parts.is_empty() && !root.uses_kustomize()))
        {
            return FileCoverage::opaque(format!("check does not evaluate {}", language.name));
        }

        if !self.renders && self.needs_rendering(path, readers) {
            // Values that kustomize makes into a ConfigMap reach their HelmRelease only in a build.
            let is_for_generator = builds
                .iter()
                .all(|root| root.uses_kustomize() && root.plan().charts.is_empty());
            let versions = self.versions_of(path);
            let is_edited_values =
                matches!(&versions[..], [earlier, _later] if !earlier.contains("apiVersion"));
            if is_for_generator && is_edited_values {
                return FileCoverage::opaque(NEEDS_RENDER);
            }
            return FileCoverage::not_seen(NEEDS_RENDER);
        }
        if let Some(coverage) = coverage_of_unseen_builds(&builds) {
            return coverage;
        }
        if self.behind_unrendered.contains(path) {
            return FileCoverage::InUnseenRoot;
        }
        let versions = self.versions_of(path);
        let is_plain_root = !readers.is_empty();
        let has_manifests = versions.iter().any(|file| !file.manifests().is_empty());
        if !builds.is_empty() || (is_plain_root && has_manifests) {
            return FileCoverage::Compared;
        }
        if is_plain_root && versions.iter().any(|file| is_manifest_template(file)) {
            return FileCoverage::opaque("it is a template that no chart holds");
        }
        self.classify_unread(path)
    }

    /// For a file that no root in use is known to read: asks whether something unknown might read it.
    fn classify_unread(&self, path: &Path) -> FileCoverage {
        if let Some(root) = path
            .ancestors()
            .find_map(|folder| self.plugin_folders.get(folder))
        {
            return FileCoverage::opaque(format!("{root} builds this folder with a plugin"));
        }
        if !has_manifest_extension(path) || is_hidden(path) || self.read_by_unused.contains(path) {
            return FileCoverage::FeedsNothing;
        }
        if let Some(set) = self.incomplete_set {
            return FileCoverage::opaque(format!("it may feed {set}"));
        }
        if is_kept_apart(path) || self.is_in_chart(path) {
            return FileCoverage::FeedsNothing;
        }
        if self
            .versions_of(path)
            .iter()
            .any(|file| self.names_chart(file))
        {
            return FileCoverage::opaque("it names a chart for a tool that check does not know");
        }
        if is_values_file(path) {
            return FileCoverage::opaque(
                "it looks like Helm values, and no application in Git names it",
            );
        }
        FileCoverage::FeedsNothing
    }

    fn names_chart(&self, file: &File) -> bool {
        if !file.contains("chart") || file.contains("apiVersion") {
            return false;
        }
        let documents = documents_of_template(file, &self.change.budget);
        documents
            .iter()
            .any(|settings| !charts_in(settings).is_empty())
    }

    fn is_link(&self, path: &Path) -> bool {
        let trees = [&self.change.before, &self.change.after];
        trees.iter().any(|tree| tree.link_target(path).is_some())
    }

    /// A root records the files that a link leads to, and not the link. So a link is compared if a changed root that
    /// was built reads one of those.
    fn classify_link(&self, link: &Path) -> FileCoverage {
        let mut leads_to_manifests = false;
        for tree in [&self.change.before, &self.change.after] {
            let Ok(target) = tree.resolve(Path::new(""), link) else {
                continue;
            };
            for path in tree.under(&target).chain([target.as_path()]) {
                let mut readers = self.readers.get(path).into_iter().flatten();
                if readers.any(|root| {
                    root.is_changed() && !root.is_plain_file() && root.failure().is_none()
                }) {
                    return FileCoverage::Compared;
                }
                leads_to_manifests |= has_manifest_extension(path) || language_of(path).is_some();
            }
        }
        if leads_to_manifests && !is_hidden(link) {
            return FileCoverage::opaque("it is a link, and check does not know what follows it");
        }
        FileCoverage::FeedsNothing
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
        if self.behind_unrendered.contains(path) || (is_kustomization(path) && !readers.is_empty())
        {
            return true;
        }
        let is_applied_as_written = readers
            .iter()
            .any(|root| root.plan().resources.contains(path));
        if is_applied_as_written {
            return false;
        }
        !readers.is_empty()
    }

    fn is_in_chart(&self, path: &Path) -> bool {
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

/// The files through which the change may reach the unrendered parts of a root: those of its own that are not plain
/// manifests, its declaration, and the sources and values that it refers to.
fn files_behind(root: Root<'_>) -> Vec<&Path> {
    let plan = root.plan();
    let partner = root.partner();
    let mut files = inputs_that_are_no_manifests(root);
    if partner.is_none_or(|partner| partner.declaring_object() != root.declaring_object()) {
        files.push(root.declaring_file());
    }
    let refers_to_other_values =
        partner.is_some_and(|partner| partner.plan().lookups != plan.lookups);
    if !refers_to_other_values {
        return files;
    }
    for supplier in root.suppliers() {
        // A ConfigMap may be generated from any file that is no manifest.
        files.extend(inputs_that_are_no_manifests(supplier));
        for (path, manifest) in supplier.plan().as_written.manifests_by_path() {
            let mut objects = manifest.object_names();
            if objects.any(|object| refers_to(root, object.kind, object.name)) {
                files.push(path);
            }
        }
    }
    files
}

fn inputs_that_are_no_manifests(root: Root<'_>) -> Vec<&Path> {
    let plan = root.plan();
    let inputs = plan.inputs.difference(&plan.resources);
    inputs.map(AsRef::as_ref).collect()
}

fn refers_to(root: Root<'_>, kind: &str, name: &str) -> bool {
    let mut references = root.plan().lookups.iter().map(|lookup| &lookup.reference);
    references.any(|reference| reference.kind == kind && reference.name == name)
}

fn is_incomplete_set(root: Root<'_>) -> bool {
    let is_complete = root.is_rendered() && root.missing_inputs().is_empty();
    root.generates_roots() && !root.is_unused() && !is_complete
}

fn is_manifest_template(file: &File) -> bool {
    matches!(file.contents(), Contents::Template) && file.contains("apiVersion")
}
