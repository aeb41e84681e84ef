//! Gathers what a kustomization refers to, in a form that leads kustomize nowhere else.
//!
//! No path or address that a pull request wrote reaches kustomize. Each kustomization is written anew in a numbered
//! folder, and each file that it names is copied into a numbered folder in that one. So no file can take the place of
//! another, and kustomize keeps its strict setting although Flux lets a kustomization read any file of its source.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::context::Context;
use super::inflation;
use crate::gitops::kustomize::HelmChart;
use crate::gitops::{self, or};
use crate::render::failure::{Failure, without_credentials};
use crate::render::job::Build;
use crate::repo::paths::{KUSTOMIZATIONS, folder_of, shown};
use crate::repo::{File, Tree};

pub type Kustomization = Map<String, Value>;

/// A field that is not here might name a file or a URL, so it is refused.
const FIELDS: &str = "apiVersion kind metadata openapi namePrefix nameSuffix namespace commonLabels labels \
    commonAnnotations patchesStrategicMerge patchesJson6902 patches images imageTags replacements replicas vars \
    sortOptions resources components crds bases configMapGenerator secretGenerator helmGlobals helmCharts \
    generatorOptions configurations generators transformers validators buildMetadata";
const MAX_DEPTH: usize = 64;

pub fn find(tree: &Tree, folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATIONS
        .iter()
        .filter_map(|name| tree.resolve(folder, name).ok())
        .find(|path| tree.is_file(path))
}

/// The folder's kustomization, if it has one.
pub fn read(
    context: &mut Context,
    tree: &Tree,
    folder: &Path,
) -> Result<Option<Kustomization>, Failure> {
    let Some(path) = find(tree, folder) else {
        return Ok(None);
    };
    let written = match context.read_document(tree, &path)? {
        Value::Object(written) => written,
        Value::Null => Map::new(),
        _ => return Err(Failure::Broken(format!("{} is no mapping", path.display()))),
    };
    // Go matches the names of fields in any case.
    let field = |(key, value): (String, Value)| {
        let known = FIELDS
            .split(' ')
            .find(|known| known.eq_ignore_ascii_case(&key));
        let unknown = || Failure::Broken(format!("{} has the unknown field {key}", path.display()));
        Ok((known.ok_or_else(unknown)?.to_owned(), value))
    };
    written
        .into_iter()
        .map(field)
        .collect::<Result<_, _>>()
        .map(Some)
}

pub fn require(
    context: &mut Context,
    tree: &Tree,
    folder: &Path,
) -> Result<Kustomization, Failure> {
    read(context, tree, folder)?
        .ok_or_else(|| Failure::Broken(format!("{} has no kustomization file", shown(folder))))
}

pub fn stage(
    context: &mut Context,
    tree: &Tree,
    folder: &Path,
    top: Kustomization,
) -> Result<Build, Failure> {
    let numbers = HashMap::from([(folder.to_owned(), 0)]);
    let mut stager = Stager {
        context,
        tree,
        build: Build::default(),
        numbers,
        depth: 0,
        failure: None,
    };
    stager.kustomization(folder, top);
    stager.failure.map_or(Ok(stager.build), Err)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn append(
    kustomization: &mut Kustomization,
    field: &str,
    more: impl IntoIterator<Item = Value>,
) {
    let all: Vec<_> = take(kustomization, field).into_iter().chain(more).collect();
    kustomization.insert(field.to_owned(), all.into());
}

fn take(kustomization: &mut Kustomization, field: &str) -> Vec<Value> {
    match kustomization.remove(field) {
        Some(Value::Array(items)) => items,
        None | Some(Value::Null) => Vec::new(),
        Some(other) => vec![other],
    }
}

/// How a field names a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Path,
    KeyAndPath,
    PathOrText,
}

struct Stager<'a, 'b> {
    context: &'a mut Context<'b>,
    tree: &'a Tree,
    build: Build,
    /// The number of each kustomization's folder.
    numbers: HashMap<PathBuf, usize>,
    depth: usize,
    /// The first. The work goes on, so that the other files still count as the root's.
    failure: Option<Failure>,
}

impl Stager<'_, '_> {
    fn keep<T>(&mut self, result: Result<T, impl Into<Failure>>) -> Option<T> {
        result
            .map_err(|failure| self.failure.get_or_insert(failure.into()))
            .ok()
    }

    fn kustomization(&mut self, folder: &Path, mut fields: Kustomization) {
        self.context
            .plan
            .kustomized
            .extend(self.tree.home_of_folder(folder));
        let bases = take(&mut fields, "bases");
        append(&mut fields, "resources", bases);
        for field in ["resources", "components"] {
            let entries = take(&mut fields, field);
            let staged: Vec<_> = entries
                .iter()
                .filter_map(|entry| self.resource(folder, text(entry)))
                .collect();
            append(&mut fields, field, staged);
        }
        let mut charts = take(&mut fields, "helmCharts");
        for field in ["generators", "transformers", "validators"] {
            let mut plugins = Vec::new();
            for entry in take(&mut fields, field) {
                let found = self.plugins(folder, text(&entry), 0);
                plugins.extend(self.keep(found).unwrap_or_default());
            }
            charts.extend(
                plugins.extract_if(.., |plugin| plugin["kind"] == "HelmChartInflationGenerator"),
            );
            let inline: Vec<_> = plugins
                .into_iter()
                .filter_map(|plugin| self.plugin(folder, field, plugin))
                .collect();
            append(&mut fields, field, inline);
        }
        let globals: HelmChart = gitops::read(&fields.remove("helmGlobals").unwrap_or_default());
        for mut chart in charts.iter().map(gitops::read::<HelmChart>) {
            chart.chart_home = or(&chart.chart_home, &globals.chart_home).into();
            chart.namespace = or(&chart.namespace, fields.get("namespace").map_or("", text)).into();
            let name = self.put(folder, Path::new("chart.yaml"), File::new(""));
            let template = inflation::plan(self.context, self.tree, folder, chart);
            let (place, template) = (self.staged(folder).join(&name[2..]), self.keep(template));
            self.build
                .charts
                .extend(template.map(|template| (place, template)));
            append(&mut fields, "resources", [name.into()]);
        }
        // A Secret's value can be copied into any object.
        let copies = ["replacements", "vars"]
            .iter()
            .any(|field| fields.contains_key(*field));
        self.context.job.copies_values |= copies;
        for (field, value) in &mut fields {
            match field.as_str() {
                "crds" | "configurations" => self.files(folder, value, Form::Path),
                "patchesStrategicMerge" => self.files(folder, value, Form::PathOrText),
                "openapi" | "patches" | "patchesJson6902" | "replacements"
                | "configMapGenerator" | "secretGenerator" => self.file_keys(folder, value),
                _ => {}
            }
        }
        self.build.files.insert(
            self.staged(folder).join(KUSTOMIZATIONS[0]),
            File::json(&fields.into()),
        );
    }

    fn staged(&self, folder: &Path) -> PathBuf {
        self.numbers[folder].to_string().into()
    }

    /// Stages a file, and gives the name by which the kustomization of `folder` finds it. That ends in `path`, so that
    /// kustomize's errors make sense and a generator has its key.
    fn put(&mut self, folder: &Path, path: &Path, file: Arc<File>) -> String {
        let above = folder_of(path)
            .to_string_lossy()
            .replace(|it: char| !it.is_alphanumeric() && !"/.-".contains(it), "_");
        let name = Path::new(&self.build.files.len().to_string())
            .join(above)
            .join(path.file_name().unwrap_or_default());
        self.build
            .files
            .insert(self.staged(folder).join(&name), file);
        format!("./{}", name.display())
    }

    fn resource(&mut self, folder: &Path, entry: &str) -> Option<Value> {
        // A list item that holds only a comment.
        if entry.is_empty() {
            return None;
        }
        if is_remote(entry) {
            self.context.omit_objects(format!(
                "the remote resource {}",
                without_credentials(entry)
            ));
            return None;
        }
        let path = self.keep(self.tree.resolve(folder, entry))?;
        if !self.tree.is_folder(&path) {
            let read = self.context.read_resource(self.tree, &path);
            let (path, file) = self.keep(read)?;
            return Some(self.put(folder, &path, file).into());
        }
        if !self.numbers.contains_key(&path) {
            self.numbers.insert(path.clone(), self.numbers.len());
            let too_deep = || Err(Failure::Broken(format!("{entry} is nested too deeply")));
            let found = if self.depth == MAX_DEPTH {
                too_deep()
            } else {
                require(self.context, self.tree, &path)
            };
            let found = self.keep(found)?;
            self.depth += 1;
            self.kustomization(&path, found);
            self.depth -= 1;
        }
        Some(format!("../{}", self.numbers[&path]).into())
    }

    fn file(&mut self, folder: &Path, entry: &str, form: Form) -> Result<String, Failure> {
        if form == Form::PathOrText && is_inline(entry) {
            return Ok(self.put(folder, Path::new("inline.yaml"), File::new(entry)));
        } else if is_remote(entry) {
            return Err(Failure::remote_file(entry));
        }
        let path = self.tree.resolve(folder, entry)?;
        let file = self.context.read(self.tree, &path)?;
        Ok(self.put(
            folder,
            &path.with_file_name(Path::new(entry).file_name().unwrap_or("file".as_ref())),
            file,
        ))
    }

    /// `value` is a name or a list of them.
    fn files(&mut self, folder: &Path, value: &mut Value, form: Form) {
        match value {
            Value::Array(entries) => entries
                .iter_mut()
                .for_each(|entry| self.files(folder, entry, form)),
            Value::String(entry) if !entry.is_empty() => {
                let start = entry
                    .find('=')
                    .filter(|_| form == Form::KeyAndPath)
                    .map_or(0, |at| at + 1);
                let staged = self.file(folder, &entry[start..], form);
                entry.replace_range(start.., &self.keep(staged).unwrap_or_default());
            }
            _ => {}
        }
    }

    /// The keys that name files, in a kustomization's lists and in the built-in plugins.
    fn file_keys(&mut self, folder: &Path, value: &mut Value) {
        match value {
            Value::Array(entries) => entries
                .iter_mut()
                .for_each(|entry| self.file_keys(folder, entry)),
            Value::Object(members) => {
                for (key, value) in members {
                    match key.to_uppercase().to_lowercase().as_str() {
                        "replacements" => self.file_keys(folder, value),
                        "path" | "envs" | "env" | "targetfilepath" => {
                            self.files(folder, value, Form::Path)
                        }
                        "paths" => self.files(folder, value, Form::PathOrText),
                        "files" => self.files(folder, value, Form::KeyAndPath),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    /// The configurations of plugins that an entry holds or names.
    fn plugins(&mut self, folder: &Path, entry: &str, depth: usize) -> Result<Vec<Value>, Failure> {
        if is_inline(entry) {
            let documents = File::new(entry)
                .documents(&self.context.sources.change.budget)
                .map(<[Value]>::to_vec);
            return documents.map_err(|problem| {
                Failure::Broken(format!("a plugin in {}: {problem}", shown(folder)))
            });
        }
        let unknown = || {
            Failure::Unknown(format!(
                "its plugins in {} are not plain files",
                without_credentials(entry)
            ))
        };
        if is_remote(entry) || depth > 1 {
            return Err(unknown());
        }
        let path = self.tree.resolve(folder, entry)?;
        let Some(fields) = read(self.context, self.tree, &path)? else {
            return self.context.read_documents(self.tree, &path);
        };
        // A patch could give a plugin another file to read.
        if fields
            .keys()
            .any(|field| !["apiVersion", "kind", "metadata", "resources"].contains(&field.as_str()))
        {
            return Err(unknown());
        }
        let listed = fields
            .get("resources")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .map(text);
        Ok(listed
            .map(|entry| self.plugins(&path, entry, depth + 1))
            .collect::<Result<Vec<_>, _>>()?
            .concat())
    }

    /// The name of the staged plugin, if it is one of kustomize's own.
    fn plugin(&mut self, folder: &Path, field: &str, mut plugin: Value) -> Option<Value> {
        let (kind, name) = (text(&plugin["kind"]), text(&plugin["metadata"]["name"]));
        if plugin["apiVersion"] != "builtin" || kind.ends_with("List") {
            let what = format!("the plugin {kind} {name}");
            match field {
                "generators" => self.context.omit_objects(what),
                "transformers" => drop(
                    self.failure
                        .get_or_insert(Failure::Unknown(format!("{what} is not run"))),
                ),
                _ => {}
            }
            return None;
        }
        self.file_keys(folder, &mut plugin);
        self.context.job.copies_values |= plugin["kind"] == "ReplacementTransformer";
        Some(
            self.put(folder, Path::new("plugin.yaml"), File::json(&plugin))
                .into(),
        )
    }
}

fn is_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.starts_with('{')
}

fn is_remote(entry: &str) -> bool {
    let entry = entry.to_ascii_lowercase();
    let first = entry.split('/').next().unwrap_or_default();
    first.contains(':') || first == "github.com"
}
