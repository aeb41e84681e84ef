//! An Argo CD Application, as its repo-server renders it.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobMatcher};
use serde_json::Value;

use super::context::Context;
use super::sources::{Checkout, Origin};
use super::{chart, kustomization, overlay};
use crate::check::render::failure::{Failure, without_credentials};
use crate::check::render::file::File;
use crate::check::render::job::{Chart, Files, Parameter, Remote, Rendered, Step, Template, Values};
use crate::check::render::tree::{Tree, shown};
use crate::check::values::{items, scalar, text, text_or};

pub fn plan(context: &mut Context, object: &Rendered) -> Result<Vec<Step>, Failure> {
    let spec = &object.value["spec"];
    let sources = match (items(&spec["sources"]), spec["sourceHydrator"].get("drySource")) {
        ([], dry) => std::slice::from_ref(dry.unwrap_or(&spec["source"])),
        (several, _) => several,
    };
    text(&spec["destination"]["namespace"]).clone_into(&mut context.job.namespace);
    let (mut steps, mut failures) = (Vec::new(), Vec::new());
    let lends_only =
        |source: &Value| source["ref"].is_string() && text_or(&source["path"], text(&source["chart"])).is_empty();
    for source in sources.iter().filter(|source| !lends_only(source)) {
        match (Source { application: object, sources, spec: source.clone() }).plan(context) {
            Ok(step) => steps.push(step),
            Err(failure) => failures.push(failure),
        }
    }
    for failure in failures {
        match failure {
            Failure::Unknown(reason) if !steps.is_empty() => context.omit_objects(format!("one source ({reason})")),
            failure => return Err(failure),
        }
    }
    Ok(steps)
}

struct Source<'a> {
    application: &'a Rendered,
    sources: &'a [Value],
    spec: Value,
}

impl Source<'_> {
    fn plan(mut self, context: &mut Context) -> Result<Step, Failure> {
        let [url, name, path] = ["repoURL", "chart", "path"].map(|key| text(&self.spec[key]).to_owned());
        if !name.is_empty() || (url.starts_with("oci://") && self.spec["helm"].is_object()) {
            // The address of a registry has no scheme, unless it is that of the artifact itself.
            let name = if url.starts_with("oci://") { "" } else { &name };
            let url = if url.contains("://") { url } else { format!("oci://{url}") };
            let remote = Remote::new(&url, name, &scalar(&self.spec["targetRevision"]).unwrap_or_default());
            return self.helm(context, remote.into(), None);
        }
        if !self.spec["plugin"].is_null() {
            return Err(Failure::Unknown("it uses a plugin, which is not run".to_owned()));
        }
        let (checkout, folder) = context.sources.find(&Origin::argo(&self.spec), &path)?;
        let tree = checkout.tree;
        if !tree.is_folder(&folder) {
            return Err(Failure::Broken(format!("its path {} does not exist", shown(&folder))));
        }
        for name in
            [".argocd-source.yaml".to_owned(), format!(".argocd-source-{}.yaml", self.application.identity.name)]
        {
            let path = tree.resolve(&folder, name)?;
            if tree.is_file(&path)
                && let overrides @ Value::Object(_) = context.read_document(tree, &path)?
            {
                json_patch::merge(&mut self.spec, &overrides);
            }
        }
        let stated = ["helm", "kustomize", "directory"].into_iter().find(|key| self.spec[key].is_object());
        let found = || match kustomization::find(tree, &folder) {
            Some(_) => "kustomize",
            None if tree.is_file(&folder.join("Chart.yaml")) => "helm",
            None => "directory",
        };
        match stated.unwrap_or_else(found) {
            "helm" => {
                let chart = chart::local(context, tree, &folder)?;
                self.helm(context, chart, Some((checkout, &folder)))
            }
            "kustomize" => self.kustomize(context, tree, &folder),
            _ => self.directory(context, tree, &folder),
        }
    }

    fn kustomize(&self, context: &mut Context, tree: &Tree, folder: &Path) -> Result<Step, Failure> {
        let fields = kustomization::read(context, tree, folder)?;
        let mut fields =
            fields.ok_or_else(|| Failure::Broken(format!("{} has no kustomization file", shown(folder))))?;
        overlay::shared(&mut fields, &self.spec["kustomize"], "namespace", tree, folder);
        overlay::argo(&mut fields, &self.spec["kustomize"], &|text| self.expand(text));
        kustomization::stage(context, tree, folder, fields).map(Step::Kustomize)
    }

    fn directory(&self, context: &mut Context, tree: &Tree, folder: &Path) -> Result<Step, Failure> {
        let options = &self.spec["directory"];
        let pattern = |key: &str| match text(&options[key]) {
            "" => Ok(None),
            pattern => matcher(Glob::new(pattern)).map(Some),
        };
        let (include, exclude, mut files) = (pattern("include")?, pattern("exclude")?, Files::new());
        for path in tree.under(folder) {
            let name = path.strip_prefix(folder).unwrap_or(path);
            let extension = name.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
            let is_wanted = ["yaml", "yml", "json", "jsonnet"].contains(&extension)
                && (options["recurse"] == true || name.components().count() == 1)
                && include.as_ref().is_none_or(|include| include.is_match(name))
                && !exclude.as_ref().is_some_and(|exclude| exclude.is_match(name));
            if is_wanted && extension == "jsonnet" {
                context.omit_objects(format!("the Jsonnet of {}", path.display()));
            } else if is_wanted {
                let file = context.read(tree, &tree.resolve(folder, name)?)?;
                // Argo CD passes over a file that does not parse, unless it looks like a manifest.
                if file.contains("apiVersion") && !file.contains("+argocd:skip-file-rendering") {
                    files.insert(path.to_owned(), file);
                }
            }
        }
        Ok(Step::Manifests(files))
    }

    /// `place` is where the chart is, unless it is remote.
    fn helm(&self, context: &mut Context, chart: Chart, place: Option<(Checkout, &Path)>) -> Result<Step, Failure> {
        let options = &self.spec["helm"];
        let mut values = Vec::new();
        for path in items(&options["valueFiles"]) {
            values.extend(self.files(context, text(path), place, options["ignoreMissingValueFiles"] == true)?);
        }
        if options["valuesObject"].is_object() {
            values.push(Values::Given(File::json(&options["valuesObject"])));
        } else if let Some(written) = options["values"].as_str() {
            values.push(Values::Given(File::new(written)));
        }
        let parameter = |parameter: &Value| {
            let (name, value) = (text(&parameter["name"]).to_owned(), scalar(&parameter["value"]).unwrap_or_default());
            let value = self.expand(&value);
            let is_list = value.starts_with('{') && value.ends_with('}');
            let value = if is_list { value } else { value.replace("\\,", ",").replace(',', "\\,") };
            if parameter["forceString"] == true {
                Parameter::Text { name, value }
            } else {
                Parameter::Typed { name, value }
            }
        };
        let mut parameters: Vec<_> = items(&options["parameters"]).iter().map(parameter).collect();
        for parameter in items(&options["fileParameters"]) {
            let files = self.files(context, text(&parameter["path"]), place, false)?.into_iter();
            parameters
                .extend(files.map(|contents| Parameter::File { name: text(&parameter["name"]).into(), contents }));
        }
        Ok(Step::Helm(Template {
            chart,
            release: text_or(&options["releaseName"], &self.application.identity.name).to_owned(),
            namespace: text_or(&options["namespace"], &context.job.namespace).to_owned(),
            values,
            parameters,
            includes_crds: options["skipCrds"] != true,
            includes_hooks: true,
            kube_version: text(&options["kubeVersion"]).to_owned(),
            api_versions: items(&options["apiVersions"]).iter().filter_map(scalar).collect(),
            ..Template::default()
        }))
    }

    /// The files that a path or a pattern names: in the chart, in its repository, or in the source behind a `$ref`.
    fn files(
        &self,
        context: &mut Context,
        path: &str,
        place: Option<(Checkout, &Path)>,
        is_optional: bool,
    ) -> Result<Vec<Values>, Failure> {
        if path.contains("://") {
            return Err(Failure::Unknown(format!("it needs the remote file {}", without_credentials(path))));
        }
        let lent = path.strip_prefix('$').and_then(|path| path.split_once('/')).and_then(|(name, path)| {
            Some((self.sources.iter().find(|source| source["ref"] == name)?, self.expand(path)))
        });
        let (tree, path) = match (lent, place) {
            (Some((lender, path)), _) => {
                let (checkout, _) = context.sources.find(&Origin::argo(lender), fixed_folder(&path))?;
                (checkout.tree, checkout.resolve(&path)?)
            }
            (None, Some((checkout, _))) if path.starts_with('/') => {
                (checkout.tree, checkout.resolve(&self.expand(path))?)
            }
            (None, Some((checkout, folder))) => (checkout.tree, checkout.tree.resolve(folder, self.expand(path))?),
            (None, None) => return Ok(vec![Values::InChart { path: self.expand(path), is_optional }]),
        };
        let pattern = path.to_string_lossy();
        let mut paths = Vec::<PathBuf>::new();
        if pattern.contains(GLOB) {
            let glob = matcher(GlobBuilder::new(&pattern).literal_separator(true).build())?;
            let candidates = tree.under(Path::new(fixed_folder(&pattern)));
            paths.extend(candidates.filter(|path| glob.is_match(path)).map(Path::to_owned));
        }
        if paths.is_empty() && (!is_optional || tree.is_file(&path)) {
            paths.push(path.clone());
        }
        paths.iter().map(|path| context.read(tree, path).map(Values::Given)).collect()
    }

    /// Fills in the build environment. The revision differs at each commit, so it stays a variable.
    fn expand(&self, written: &str) -> String {
        let spec = &self.application.value["spec"];
        let environment = [
            ("NAMESPACE", text(&spec["destination"]["namespace"])),
            ("NAME", &self.application.identity.name),
            ("PROJECT_NAME", text(&spec["project"])),
            ("SOURCE_PATH", text(&self.spec["path"])),
            ("SOURCE_REPO_URL", text(&self.spec["repoURL"])),
            ("SOURCE_TARGET_REVISION", text(&self.spec["targetRevision"])),
        ];
        environment.iter().fold(written.to_owned(), |written, (name, value)| {
            written.replace(&format!("${{ARGOCD_APP_{name}}}"), value).replace(&format!("$ARGOCD_APP_{name}"), value)
        })
    }
}

const GLOB: [char; 4] = ['*', '?', '[', '{'];

/// The folder that holds all that a path or pattern can name.
pub fn fixed_folder(pattern: &str) -> &str {
    let fixed = pattern.split(GLOB).next().unwrap_or_default();
    fixed.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn matcher(glob: Result<Glob, globset::Error>) -> Result<GlobMatcher, Failure> {
    glob.map(|glob| glob.compile_matcher()).map_err(|error| Failure::Broken(error.to_string()))
}
