//! Copies a kustomization, its bases and the files that they name into a build.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::deletions::deleted_by;
use super::plugins::{self, is_built_in, is_inline, text_of};
use crate::gitops::kustomize::HelmChart;
use crate::gitops::{non_empty_or, read_lenient};
use crate::render::failure::{Failure, without_credentials};
use crate::render::part::{Part, PartKind};
use crate::render::placement::{Layer, Placement, placements_of};
use crate::render::plan::inflation;
use crate::render::plan::kustomization::Kustomization;
use crate::render::plan::planner::{Checkout, Planner};
use crate::render::plan::remote_base::{self, RemoteFiles};
use crate::render::remote::{RemoteResource, is_remote_from};
use crate::render::run::{InflatedChart, KustomizeBuild};
use crate::repo::paths::folder_of;
use crate::repo::{File, Tree};

const MAX_DEPTH: usize = 64;

/// Builds the input for kustomize. `kustomization` is the one in `folder`, with any edits by Flux or Argo CD applied.
pub fn stage(
    planner: &mut Planner,
    tree: &Arc<Tree>,
    folder: &Path,
    kustomization: Kustomization,
) -> Result<KustomizeBuild, Failure> {
    let mut stager = Stager {
        planner,
        tree: tree.clone(),
        remote: None,
        build: KustomizeBuild::default(),
        folder_numbers: HashMap::from([((None, folder.to_owned()), 0)]),
        layers: vec![Layer::default()],
        enclosing: Vec::new(),
        first_failure: None,
    };
    stager.stage_kustomization(folder, kustomization);
    let placements = placements_of(&stager.layers);
    stager.planner.as_written.placements.extend(placements);
    match stager.first_failure {
        Some(failure) => Err(failure),
        None => Ok(stager.build),
    }
}

/// How the entries of a field name a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EntrySyntax {
    Path,
    /// `PATH` or `KEY=PATH`, as in a generator's `files`.
    KeyAndPath,
    /// A path, or else the YAML itself.
    PathOrText,
}

/// Copies kustomizations and their files into a build. In its methods, `folder` is the tree's folder of the
/// kustomization that is being staged.
struct Stager<'a, 'p> {
    planner: &'a mut Planner<'p>,
    /// The tree of the kustomization that is being staged, and the remote base that it comes from, if any.
    tree: Arc<Tree>,
    remote: Option<RemoteResource>,
    build: KustomizeBuild,
    /// For each kustomization's folder in the tree, the number of its folder in the build.
    folder_numbers: HashMap<(Option<RemoteResource>, PathBuf), usize>,
    /// The kustomizations, by the same numbers.
    layers: Vec<Layer>,
    /// What each kustomization that is being staged does to names, from the outermost in.
    enclosing: Vec<Placement>,
    /// Staging goes on after a failure, so that the other files are still recorded as the root's.
    first_failure: Option<Failure>,
}

impl Stager<'_, '_> {
    fn fail(&mut self, failure: Failure) {
        self.first_failure.get_or_insert(failure);
    }

    /// Returns the value, or records the failure.
    fn ok_or_fail<T>(&mut self, result: Result<T, impl Into<Failure>>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(failure) => {
                self.fail(failure.into());
                None
            }
        }
    }

    fn number_of(&self, folder: &Path) -> usize {
        self.folder_numbers[&(self.remote.clone(), folder.to_owned())]
    }

    fn staged_folder(&self, folder: &Path) -> PathBuf {
        PathBuf::from(self.number_of(folder).to_string())
    }

    fn stage_kustomization(&mut self, folder: &Path, mut kustomization: Kustomization) {
        if let Some(folder_in_change) = self.tree.folder_in_change(folder) {
            self.planner
                .plan
                .kustomization_folders
                .push(folder_in_change);
        }
        let text_at = |field| {
            kustomization
                .fields
                .get(field)
                .map_or("", text_of)
                .to_owned()
        };
        let placement = Placement {
            namespace: text_at("namespace"),
            name_prefix: text_at("namePrefix"),
            name_suffix: text_at("nameSuffix"),
            deleted: deleted_by(&kustomization, &self.tree, folder, self.planner.budget()),
        };
        self.planner
            .plan
            .deleted
            .extend(placement.deleted.iter().cloned());
        self.enclosing.push(placement.clone());
        let number = self.number_of(folder);
        self.layers[number].placement = placement;

        self.stage_resources(folder, &mut kustomization);
        let mut charts = kustomization.take_list("helmCharts");
        for field in ["generators", "transformers", "validators"] {
            let chart_plugins = self.stage_plugins(folder, &mut kustomization, field);
            charts.extend(chart_plugins);
        }
        self.stage_charts(folder, &mut kustomization, &charts);
        self.stage_other_files(folder, &mut kustomization);
        self.enclosing.pop();

        // With either of these, a Secret's value can be copied into any object.
        let fields = kustomization.fields;
        if fields.contains_key("replacements") || fields.contains_key("vars") {
            self.planner.post_processing.copies_values = true;
        }
        let path = self.staged_folder(folder).join("kustomization.yaml");
        self.build
            .files
            .insert(path, File::json(&Value::Object(fields)));
    }

    /// Adds a file to the build, and returns the entry by which the kustomization finds it. That entry ends in `path`,
    /// so that kustomize's errors make sense, and a generator gets the file's name as its key.
    fn add_file(&mut self, folder: &Path, path: &Path, file: Arc<File>) -> String {
        let is_unsafe =
            |character: char| !character.is_alphanumeric() && !"/.-".contains(character);
        let safe_folders = folder_of(path).to_string_lossy().replace(is_unsafe, "_");
        let unique_number = self.build.files.len().to_string();
        let relative_path = Path::new(&unique_number)
            .join(safe_folders)
            .join(path.file_name().unwrap_or_default());
        let staged_path = self.staged_folder(folder).join(&relative_path);
        self.build.files.insert(staged_path, file);
        format!("./{}", relative_path.display())
    }

    fn stage_resources(&mut self, folder: &Path, kustomization: &mut Kustomization) {
        let bases = kustomization.take_list("bases");
        kustomization.append("resources", bases);
        for field in ["resources", "components"] {
            let mut staged_entries = Vec::new();
            for entry in kustomization.take_list(field) {
                if let Some(staged) = self.stage_resource(folder, text_of(&entry)) {
                    staged_entries.push(Value::String(staged));
                }
            }
            kustomization.append(field, staged_entries);
        }
    }

    /// Returns the entry to write in place of `entry`, or none if it is left out.
    fn stage_resource(&mut self, folder: &Path, entry: &str) -> Option<String> {
        // A list item that holds only a comment is empty.
        if entry.is_empty() {
            return None;
        }
        if is_remote_from(&self.tree, folder, entry) {
            return self.stage_remote(folder, entry);
        }
        let path = self.ok_or_fail(self.tree.resolve(folder, entry))?;
        let number = self.number_of(folder);
        if self.tree.is_folder(&path) {
            return self.stage_base(number, &path, entry);
        }
        // If the build fails, the files that `read_resource` has recorded are compared. A downloaded file must not be
        // among those, since it would seem to be removed wherever only one side could be downloaded.
        if self.remote.is_some() && self.tree.path_in_change(&path).is_none() {
            let file = self.ok_or_fail(self.tree.read(&path))?;
            return Some(self.add_file(folder, &path, file));
        }
        let resource = self.planner.read_resource(&self.tree, &path);
        let resource = self.ok_or_fail(resource)?;
        self.layers[number].files.push(resource.path.clone());
        Some(self.add_file(folder, &resource.path, resource.file))
    }

    /// Stages the kustomization in the folder `base`, unless that has been done. `parent` is the number of the
    /// kustomization that lists it.
    fn stage_base(&mut self, parent: usize, base: &Path, entry: &str) -> Option<String> {
        let key = (self.remote.clone(), base.to_owned());
        if !self.folder_numbers.contains_key(&key) {
            self.folder_numbers.insert(key, self.layers.len());
            self.layers.push(Layer::default());
            if self.enclosing.len() > MAX_DEPTH {
                let entry = without_credentials(entry);
                self.fail(Failure::Broken(format!("{entry} is nested too deeply")));
                return None;
            }
            let kustomization = Kustomization::require(self.planner, &self.tree, base);
            let kustomization = self.ok_or_fail(kustomization)?;
            self.stage_kustomization(base, kustomization);
        }
        let number = self.number_of(base);
        self.layers[parent].bases.push(number);
        Some(format!("../{number}"))
    }

    /// Stages a remote base or file. If it is not to be had, the build goes on without it.
    fn stage_remote(&mut self, folder: &Path, entry: &str) -> Option<String> {
        let resource = RemoteResource::parse(entry);
        let placement = self
            .enclosing
            .iter()
            .fold(Placement::default(), |outer, inner| outer.around(inner));
        let part = Part {
            namespace: non_empty_or(&placement.namespace, &self.planner.plan.namespace).to_owned(),
            release: format!("{}*{}", placement.name_prefix, placement.name_suffix),
            written: without_credentials(entry),
            ..Part::new(PartKind::RemoteResource, resource.name_without_version())
        };
        let description = format!("the remote resource {}", without_credentials(entry));

        let files = remote_base::find(self.planner, &resource);
        let is_in_this_repository = matches!(&files, Ok(RemoteFiles::Folder(base)) if base.tree.folder_in_change(&base.path).is_some());
        // What a remote base includes in turn is known only where it was fetched, so it would seem to come and go.
        if self.remote.is_none() && !is_in_this_repository {
            self.planner.plan.parts.insert(part.clone());
        }
        match files {
            Ok(RemoteFiles::File(file)) => {
                return Some(self.add_file(folder, Path::new("remote.yaml"), file));
            }
            Ok(RemoteFiles::Folder(base)) => {
                return self.stage_remote_base(folder, &resource, base);
            }
            Ok(RemoteFiles::NotFetchedYet) => self.planner.note_missing_part(part, description),
            Err(Failure::Unknown(reason)) => self
                .planner
                .note_missing_part(part, format!("{description} ({reason})")),
            Err(failure) => self.fail(failure),
        }
        None
    }

    fn stage_remote_base(
        &mut self,
        folder: &Path,
        resource: &RemoteResource,
        base: Checkout,
    ) -> Option<String> {
        let parent = self.number_of(folder);
        let outer_tree = std::mem::replace(&mut self.tree, base.tree);
        let outer_remote = self.remote.replace(resource.whole());
        let staged = self.stage_base(parent, &base.path, resource.url());
        self.tree = outer_tree;
        self.remote = outer_remote;
        staged
    }

    /// Makes each chart a resource, whose file Helm fills when the build runs.
    fn stage_charts(&mut self, folder: &Path, kustomization: &mut Kustomization, charts: &[Value]) {
        let globals = kustomization
            .fields
            .remove("helmGlobals")
            .unwrap_or_default();
        let globals: HelmChart = read_lenient(&globals);
        for written in charts {
            let mut chart: HelmChart = read_lenient(written);
            if chart.chart_home.is_empty() {
                chart.chart_home.clone_from(&globals.chart_home);
            }
            // A chart that names no namespace gets that of the nearest kustomization that does.
            if chart.namespace.is_empty()
                && let Some(nearest) = self
                    .enclosing
                    .iter()
                    .rfind(|outer| !outer.namespace.is_empty())
            {
                chart.namespace.clone_from(&nearest.namespace);
            }

            let entry = self.add_file(folder, Path::new("chart.yaml"), File::new(""));
            let output_file = self
                .staged_folder(folder)
                .join(entry.trim_start_matches("./"));
            kustomization.append("resources", [Value::String(entry)]);
            let template = inflation::plan(self.planner, &self.tree, folder, chart);
            if let Some(template) = self.ok_or_fail(template) {
                self.build.charts.push(InflatedChart {
                    output_file,
                    template,
                });
            }
        }
    }

    /// Stages the files that patches, generators and the remaining fields name.
    fn stage_other_files(&mut self, folder: &Path, kustomization: &mut Kustomization) {
        for (field, value) in &mut kustomization.fields {
            match field.as_str() {
                "crds" | "configurations" => self.stage_entries(folder, value, EntrySyntax::Path),
                "patchesStrategicMerge" => {
                    self.stage_entries(folder, value, EntrySyntax::PathOrText);
                }
                "openapi" | "patches" | "patchesJson6902" | "replacements"
                | "configMapGenerator" | "secretGenerator" => {
                    self.stage_files_under_keys(folder, value);
                }
                _ => {}
            }
        }
    }

    /// Stages the files that the keys of an object name, or of each object in a list. The objects in a kustomization's
    /// lists and the built-in plugins use the same keys.
    fn stage_files_under_keys(&mut self, folder: &Path, value: &mut Value) {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.stage_files_under_keys(folder, item);
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    match fold_case(key).as_str() {
                        "replacements" => self.stage_files_under_keys(folder, member),
                        "path" | "envs" | "env" | "targetfilepath" => {
                            self.stage_entries(folder, member, EntrySyntax::Path);
                        }
                        "paths" => self.stage_entries(folder, member, EntrySyntax::PathOrText),
                        "files" => self.stage_entries(folder, member, EntrySyntax::KeyAndPath),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    /// Stages the files of one entry or a list of entries, and rewrites each entry to name the staged file.
    fn stage_entries(&mut self, folder: &Path, value: &mut Value, syntax: EntrySyntax) {
        match value {
            Value::Array(entries) => {
                for entry in entries {
                    self.stage_entries(folder, entry, syntax);
                }
            }
            Value::String(entry) if !entry.is_empty() => {
                let path_start = match entry.find('=') {
                    Some(equals_sign) if syntax == EntrySyntax::KeyAndPath => equals_sign + 1,
                    _ => 0,
                };
                let staged = self.stage_file(folder, &entry[path_start..], syntax);
                let staged = self.ok_or_fail(staged).unwrap_or_default();
                entry.replace_range(path_start.., &staged);
            }
            _ => {}
        }
    }

    fn stage_file(
        &mut self,
        folder: &Path,
        entry: &str,
        syntax: EntrySyntax,
    ) -> Result<String, Failure> {
        if syntax == EntrySyntax::PathOrText && is_inline(entry) {
            return Ok(self.add_file(folder, Path::new("inline.yaml"), File::new(entry)));
        }
        if is_remote_from(&self.tree, folder, entry) {
            let file = remote_base::file(self.planner, entry)?;
            let name = Path::new(entry).file_name().unwrap_or("file".as_ref());
            return Ok(self.add_file(folder, Path::new(name), file));
        }
        let path = self.tree.resolve(folder, entry)?;
        let file = self.planner.read(&self.tree, &path)?;
        // If the entry is a link, a generator's key is the name of the link and not that of its target.
        let written_name = Path::new(entry).file_name().unwrap_or("file".as_ref());
        Ok(self.add_file(folder, &path.with_file_name(written_name), file))
    }

    /// Stages the plugins that `field` lists. Those that inflate a chart are returned instead, to be run as Helm steps.
    fn stage_plugins(
        &mut self,
        folder: &Path,
        kustomization: &mut Kustomization,
        field: &str,
    ) -> Vec<Value> {
        let mut plugins = Vec::new();
        for entry in kustomization.take_list(field) {
            match plugins::read(self.planner, &self.tree, folder, text_of(&entry), 0) {
                Ok(found) => plugins.extend(found),
                Err(failure) => self.fail(failure),
            }
        }

        let mut charts = Vec::new();
        let mut staged_entries = Vec::new();
        for plugin in plugins {
            if plugin["kind"] == "HelmChartInflationGenerator" {
                charts.push(plugin);
            } else if is_built_in(&plugin) {
                staged_entries.push(Value::String(self.stage_built_in_plugin(folder, plugin)));
            } else {
                let left_out = plugins::leave_out(self.planner, &self.tree, folder, field, &plugin);
                self.ok_or_fail(left_out);
            }
        }
        kustomization.append(field, staged_entries);
        charts
    }

    fn stage_built_in_plugin(&mut self, folder: &Path, mut plugin: Value) -> String {
        self.stage_files_under_keys(folder, &mut plugin);
        if plugin["kind"] == "ReplacementTransformer" {
            self.planner.post_processing.copies_values = true;
        }
        self.add_file(folder, Path::new("plugin.yaml"), File::json(&plugin))
    }
}

/// Folds a key's case as Go does when it matches keys, so that `pathſ` equals `paths`. Converting to lower case alone
/// would leave the `ſ`.
fn fold_case(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}
