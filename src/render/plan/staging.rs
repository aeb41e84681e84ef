//! Gathers all that a kustomization refers to into a build, in a form that does not let kustomize read anything else.
//!
//! No path or address that a pull request wrote reaches kustomize. Each kustomization is rewritten into a numbered
//! folder, and each file that it names is copied into a numbered folder inside that one. So no file can take the place
//! of another, and kustomize keeps its load restrictions although Flux lets a kustomization read any file of its
//! source.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::inflation;
use super::kustomization::Kustomization;
use super::planner::Planner;
use crate::gitops::kustomize::HelmChart;
use crate::gitops::read_lenient;
use crate::render::failure::{Failure, without_credentials};
use crate::render::missing::MissingInput;
use crate::render::run::{InflatedChart, KustomizeBuild};
use crate::repo::paths::{folder_of, shown};
use crate::repo::{File, Tree};

const MAX_DEPTH: usize = 64;

/// Builds the input for kustomize. `kustomization` is the one in `folder`, with any edits by Flux or Argo CD applied.
pub fn stage(
    planner: &mut Planner,
    tree: &Tree,
    folder: &Path,
    kustomization: Kustomization,
) -> Result<KustomizeBuild, Failure> {
    let mut stager = Stager {
        planner,
        tree,
        build: KustomizeBuild::default(),
        folder_numbers: HashMap::from([(folder.to_owned(), 0)]),
        depth: 0,
        first_failure: None,
    };
    stager.stage_kustomization(folder, kustomization);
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
    tree: &'a Tree,
    build: KustomizeBuild,
    /// For each kustomization's folder in the tree, the number of its folder in the build.
    folder_numbers: HashMap<PathBuf, usize>,
    depth: usize,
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

    fn staged_folder(&self, folder: &Path) -> PathBuf {
        PathBuf::from(self.folder_numbers[folder].to_string())
    }

    fn stage_kustomization(&mut self, folder: &Path, mut kustomization: Kustomization) {
        if let Some(folder_in_change) = self.tree.folder_in_change(folder) {
            self.planner
                .plan
                .kustomization_folders
                .push(folder_in_change);
        }
        self.stage_resources(folder, &mut kustomization);
        let mut charts = kustomization.take_list("helmCharts");
        for field in ["generators", "transformers", "validators"] {
            let chart_plugins = self.stage_plugins(folder, &mut kustomization, field);
            charts.extend(chart_plugins);
        }
        self.stage_charts(folder, &mut kustomization, &charts);
        self.stage_other_files(folder, &mut kustomization);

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
        if is_remote(entry) {
            let url = without_credentials(entry);
            self.planner
                .note_missing(MissingInput::Objects(format!("the remote resource {url}")));
            return None;
        }
        let path = self.ok_or_fail(self.tree.resolve(folder, entry))?;
        if self.tree.is_folder(&path) {
            return self.stage_base(&path, entry);
        }
        let resource = self.planner.read_resource(self.tree, &path);
        let resource = self.ok_or_fail(resource)?;
        Some(self.add_file(folder, &resource.path, resource.file))
    }

    /// Stages the kustomization in the folder `base`, unless that has been done.
    fn stage_base(&mut self, base: &Path, entry: &str) -> Option<String> {
        if !self.folder_numbers.contains_key(base) {
            self.folder_numbers
                .insert(base.to_owned(), self.folder_numbers.len());
            if self.depth == MAX_DEPTH {
                self.fail(Failure::Broken(format!("{entry} is nested too deeply")));
                return None;
            }
            let kustomization = Kustomization::require(self.planner, self.tree, base);
            let kustomization = self.ok_or_fail(kustomization)?;
            self.depth += 1;
            self.stage_kustomization(base, kustomization);
            self.depth -= 1;
        }
        Some(format!("../{}", self.folder_numbers[base]))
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
            if chart.namespace.is_empty()
                && let Some(Value::String(namespace)) = kustomization.fields.get("namespace")
            {
                chart.namespace.clone_from(namespace);
            }

            let entry = self.add_file(folder, Path::new("chart.yaml"), File::new(""));
            let output_file = self
                .staged_folder(folder)
                .join(entry.trim_start_matches("./"));
            kustomization.append("resources", [Value::String(entry)]);
            let template = inflation::plan(self.planner, self.tree, folder, chart);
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
        if is_remote(entry) {
            return Err(Failure::remote_file(entry));
        }
        let path = self.tree.resolve(folder, entry)?;
        let file = self.planner.read(self.tree, &path)?;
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
            match self.read_plugins(folder, text_of(&entry), 0) {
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
                self.leave_out_plugin(field, &plugin);
            }
        }
        kustomization.append(field, staged_entries);
        charts
    }

    /// The configurations of plugins that an entry holds or names. It may name a file, or a kustomization of files.
    fn read_plugins(
        &mut self,
        folder: &Path,
        entry: &str,
        depth: usize,
    ) -> Result<Vec<Value>, Failure> {
        if is_inline(entry) {
            return match File::new(entry).documents(self.planner.budget()) {
                Ok(plugins) => Ok(plugins.to_vec()),
                Err(problem) => Err(Failure::Broken(format!(
                    "a plugin in {}: {problem}",
                    shown(folder)
                ))),
            };
        }
        if is_remote(entry) || depth > 1 {
            return Err(not_plain_files(entry));
        }
        let path = self.tree.resolve(folder, entry)?;
        let Some(kustomization) = Kustomization::read(self.planner, self.tree, &path)? else {
            return self.planner.read_documents(self.tree, &path);
        };
        // A patch in that kustomization could give a plugin another file to read.
        let harmless_fields = ["apiVersion", "kind", "metadata", "resources"];
        if !kustomization
            .fields
            .keys()
            .all(|field| harmless_fields.contains(&field.as_str()))
        {
            return Err(not_plain_files(entry));
        }
        let mut plugins = Vec::new();
        if let Some(Value::Array(resources)) = kustomization.fields.get("resources") {
            for resource in resources {
                plugins.extend(self.read_plugins(&path, text_of(resource), depth + 1)?);
            }
        }
        Ok(plugins)
    }

    fn stage_built_in_plugin(&mut self, folder: &Path, mut plugin: Value) -> String {
        self.stage_files_under_keys(folder, &mut plugin);
        if plugin["kind"] == "ReplacementTransformer" {
            self.planner.post_processing.copies_values = true;
        }
        self.add_file(folder, Path::new("plugin.yaml"), File::json(&plugin))
    }

    /// Records a plugin that is not run. Skipping a generator only omits its objects. Skipping a transformer fails the
    /// root, since it could change any object. A validator changes nothing.
    fn leave_out_plugin(&mut self, field: &str, plugin: &Value) {
        let kind = text_of(&plugin["kind"]);
        let name = text_of(&plugin["metadata"]["name"]);
        let description = format!("the plugin {kind} {name}");
        match field {
            "generators" => self
                .planner
                .note_missing(MissingInput::Objects(description)),
            "transformers" => self.fail(Failure::Unknown(format!("{description} is not run"))),
            _ => {}
        }
    }
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Folds a key's case as Go does when it matches keys, so that `pathſ` equals `paths`. Converting to lower case alone
/// would leave the `ſ`.
fn fold_case(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

/// Whether the plugin is built into kustomize. A `List` kind does not count, since its items could be any plugin.
fn is_built_in(plugin: &Value) -> bool {
    plugin["apiVersion"] == "builtin" && !text_of(&plugin["kind"]).ends_with("List")
}

fn not_plain_files(entry: &str) -> Failure {
    Failure::Unknown(format!(
        "its plugins in {} are not plain files",
        without_credentials(entry)
    ))
}

/// Whether an entry is YAML, and not a path.
fn is_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.starts_with('{')
}

/// Whether an entry is a URL, an SSH address such as `git@host:path`, or kustomize's short form for GitHub.
fn is_remote(entry: &str) -> bool {
    let first_part = entry.split('/').next().unwrap_or_default();
    first_part.contains(':') || first_part.eq_ignore_ascii_case("github.com")
}
