//! Gathers what a kustomization refers to, in a form that leads kustomize nowhere else.
//!
//! Flux lets a kustomization read any file of its source, and kustomize can only be told "its own folder" or "any
//! file at all". So a file from elsewhere is copied into the folder, and kustomize keeps its strict setting. Folders
//! and URLs have no such setting: each kustomization is written anew, from what was checked here.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::context::Context;
use super::inflation;
use crate::check::layout::{KUSTOMIZATIONS, is_kustomization};
use crate::check::render::failure::{Failure, without_credentials};
use crate::check::render::file::File;
use crate::check::render::job::Build;
use crate::check::render::tree::{Tree, relative, shown};
use crate::check::values::{items, text};

pub type Kustomization = Map<String, Value>;

/// A field that is not here might name a file or a URL, so it is refused.
const FIELDS: &str = "apiVersion kind metadata openapi namePrefix nameSuffix namespace commonLabels labels \
    commonAnnotations patchesStrategicMerge patchesJson6902 patches images imageTags replacements replicas vars \
    sortOptions resources components crds bases configMapGenerator secretGenerator helmGlobals helmCharts \
    generatorOptions configurations generators transformers validators buildMetadata";
/// The keys that name files, in a kustomization's lists and in the built-in plugins.
const FILE_KEYS: [&str; 6] = ["path", "paths", "files", "envs", "env", "targetfilepath"];
const MAX_DEPTH: usize = 64;

pub fn find(tree: &Tree, folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATIONS.iter().filter_map(|name| tree.resolve(folder, name).ok()).find(|path| tree.is_file(path))
}

/// The folder's kustomization, if it has one.
pub fn read(context: &mut Context, tree: &Tree, folder: &Path) -> Result<Option<Kustomization>, Failure> {
    let Some(path) = find(tree, folder) else { return Ok(None) };
    let written = match context.read_document(tree, &path)? {
        Value::Object(written) => written,
        Value::Null => Map::new(),
        _ => return Err(Failure::Broken(format!("{} is no mapping", path.display()))),
    };
    // Go matches the names of fields in any case.
    let field = |(key, value): (String, Value)| {
        let known = FIELDS.split(' ').find(|known| known.eq_ignore_ascii_case(&key));
        let unknown = || Failure::Broken(format!("{} has the unknown field {key}", path.display()));
        Ok((known.ok_or_else(unknown)?.to_owned(), value))
    };
    written.into_iter().map(field).collect::<Result<_, _>>().map(Some)
}

pub fn stage(context: &mut Context, tree: &Tree, folder: &Path, top: Kustomization) -> Result<Build, Failure> {
    let build = Build { folder: folder.to_owned(), ..Build::default() };
    let mut stager = Stager { context, tree, build, seen: HashSet::from([folder.to_owned()]), depth: 0, failure: None };
    stager.kustomization(folder, top);
    stager.failure.map_or(Ok(stager.build), Err)
}

pub fn append(kustomization: &mut Kustomization, field: &str, more: impl IntoIterator<Item = Value>) {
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

struct Stager<'a, 'b> {
    context: &'a mut Context<'b>,
    tree: &'a Tree,
    build: Build,
    seen: HashSet<PathBuf>,
    depth: usize,
    /// The first. The work goes on, so that the other files still count as the root's.
    failure: Option<Failure>,
}

impl Stager<'_, '_> {
    fn keep<T>(&mut self, result: Result<T, Failure>) -> Option<T> {
        result.map_err(|failure| self.failure.get_or_insert(failure)).ok()
    }

    fn kustomization(&mut self, folder: &Path, mut fields: Kustomization) {
        let bases = take(&mut fields, "bases");
        append(&mut fields, "resources", bases);
        for field in ["resources", "components"] {
            let entries = take(&mut fields, field);
            let staged: Vec<_> = entries.iter().filter_map(|entry| self.resource(folder, text(entry))).collect();
            append(&mut fields, field, staged);
        }
        let mut charts = take(&mut fields, "helmCharts");
        for field in ["generators", "transformers", "validators"] {
            let mut plugins = Vec::new();
            for entry in take(&mut fields, field) {
                let found = self.plugins(folder, text(&entry), 0);
                plugins.extend(self.keep(found).unwrap_or_default());
            }
            charts.extend(plugins.extract_if(.., |plugin| plugin["kind"] == "HelmChartInflationGenerator"));
            let inline: Vec<_> = plugins.into_iter().filter_map(|plugin| self.plugin(folder, field, plugin)).collect();
            append(&mut fields, field, inline);
        }
        let globals = fields.remove("helmGlobals").unwrap_or_default();
        for (number, chart) in charts.iter().enumerate() {
            let namespace = fields.get("namespace").map_or("", text);
            let template = inflation::plan(self.context, self.tree, folder, chart, &globals, namespace);
            let name = format!("./.charts/{number}.yaml");
            let template = self.keep(template);
            self.build.charts.extend(template.map(|template| (folder.join(&name), template)));
            append(&mut fields, "resources", [name.into()]);
        }
        for (field, value) in &mut fields {
            match field.as_str() {
                "crds" | "configurations" | "patchesStrategicMerge" => self.files(folder, value, false),
                "openapi" | "patches" | "patchesJson6902" | "replacements" | "configMapGenerator"
                | "secretGenerator" => self.file_keys(folder, value),
                _ => {}
            }
        }
        self.build.files.insert(folder.join(KUSTOMIZATIONS[0]), File::json(&fields.into()));
    }

    fn resource(&mut self, folder: &Path, entry: &str) -> Option<Value> {
        // A list item that holds only a comment.
        if entry.is_empty() {
            return None;
        }
        if is_remote(entry) {
            self.context.omit_objects(format!("the remote resource {}", without_credentials(entry)));
            return None;
        }
        let path = self.keep(self.tree.resolve(folder, entry))?;
        if !self.tree.is_folder(&path) {
            let staged = self.file(folder, entry);
            return self.keep(staged).map(Value::from);
        }
        if self.seen.insert(path.clone()) {
            let found = read(self.context, self.tree, &path).and_then(|found| match found {
                Some(_) if self.depth == MAX_DEPTH => Err(Failure::Broken(format!("{entry} is nested too deeply"))),
                Some(found) => Ok(found),
                None => Err(Failure::Broken(format!("{} has no kustomization file", shown(&path)))),
            });
            let found = self.keep(found)?;
            self.depth += 1;
            self.kustomization(&path, found);
            self.depth -= 1;
        }
        Some(format!("./{}", relative(folder, &path).display()).into())
    }

    /// Stages a file, and gives the name by which `folder` finds it.
    fn file(&mut self, folder: &Path, entry: &str) -> Result<String, Failure> {
        if is_remote(entry) {
            return Err(Failure::Unknown(format!("it needs the remote file {}", without_credentials(entry))));
        }
        let path = self.tree.resolve(folder, entry)?;
        let file = self.context.read(self.tree, &path)?;
        let name = match path.strip_prefix(folder) {
            Ok(name) if !is_kustomization(name) && name.file_name() == Path::new(entry).file_name() => name.to_owned(),
            // A generator takes its key from the last part of the name.
            _ => Path::new(".copies").join(&path).join(Path::new(entry).file_name().unwrap_or("file".as_ref())),
        };
        self.build.files.insert(folder.join(&name), file);
        Ok(format!("./{}", name.display()))
    }

    /// `value` is a name or a list of them. A generator's may each start with `key=`.
    fn files(&mut self, folder: &Path, value: &mut Value, has_keys: bool) {
        match value {
            Value::Array(entries) => entries.iter_mut().for_each(|entry| self.files(folder, entry, has_keys)),
            Value::String(entry) if !entry.is_empty() && (has_keys || !is_inline(entry)) => {
                let start = entry.find('=').filter(|_| has_keys).map_or(0, |at| at + 1);
                let staged = self.file(folder, &entry[start..]);
                entry.replace_range(start.., &self.keep(staged).unwrap_or_default());
            }
            _ => {}
        }
    }

    fn file_keys(&mut self, folder: &Path, value: &mut Value) {
        match value {
            Value::Array(entries) => entries.iter_mut().for_each(|entry| self.file_keys(folder, entry)),
            Value::Object(members) => {
                for (key, value) in members {
                    match key.to_uppercase().to_lowercase().as_str() {
                        "replacements" => self.file_keys(folder, value),
                        key if FILE_KEYS.contains(&key) => self.files(folder, value, key == "files"),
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
            let documents = File::new(entry).documents().map(<[Value]>::to_vec).map_err(str::to_owned);
            return documents.map_err(|problem| Failure::Broken(format!("a plugin in {}: {problem}", shown(folder))));
        }
        let unknown = || Failure::Unknown(format!("its plugins in {} are not plain files", without_credentials(entry)));
        if is_remote(entry) || depth > 1 {
            return Err(unknown());
        }
        let path = self.tree.resolve(folder, entry)?;
        let Some(fields) = read(self.context, self.tree, &path)? else {
            return self.context.read_documents(self.tree, &path);
        };
        // A patch could give a plugin another file to read.
        if fields.keys().any(|field| !["apiVersion", "kind", "metadata", "resources"].contains(&field.as_str())) {
            return Err(unknown());
        }
        let listed = fields.get("resources").map_or(&[][..], items).iter().map(text);
        Ok(listed.map(|entry| self.plugins(&path, entry, depth + 1)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// The plugin as an inline entry, if it is one of kustomize's own.
    fn plugin(&mut self, folder: &Path, field: &str, mut plugin: Value) -> Option<Value> {
        let (kind, name) = (text(&plugin["kind"]), text(&plugin["metadata"]["name"]));
        if plugin["apiVersion"] != "builtin" || kind.ends_with("List") {
            let what = format!("the plugin {kind} {name}");
            match field {
                "generators" => self.context.omit_objects(what),
                "transformers" => drop(self.failure.get_or_insert(Failure::Unknown(format!("{what} is not run")))),
                _ => {}
            }
            return None;
        }
        self.file_keys(folder, &mut plugin);
        Some(json!(plugin.to_string()))
    }
}

/// No URL has a line break or a leading brace.
fn is_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.starts_with('{')
}

fn is_remote(entry: &str) -> bool {
    let entry = entry.to_ascii_lowercase();
    let first = entry.split('/').next().unwrap_or_default();
    first.contains(':') || first == "github.com"
}
