//! An Argo CD Application, as its repo-server renders it.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobMatcher};
use serde_json::Value;

use super::context::{Context, Destination};
use super::sources::Origin;
use super::{chart, kustomization, overlay};
use crate::gitops::{self, SyncPolicy, argo, or};
use crate::render::cluster::IN_CLUSTER;
use crate::render::failure::Failure;
use crate::render::job::{Chart, Files, Parameter, Remote, Step, Template, Values};
use crate::render::object::Object;
use crate::repo::paths::shown;
use crate::repo::{File, Tree};

pub fn plan(context: &mut Context, object: &Object) -> Result<Vec<Step>, Failure> {
    let application: argo::Application = gitops::read(&object.value["spec"]);
    let argo::Destination {
        name,
        server,
        namespace,
    } = &application.destination;
    context.plan.sync =
        SyncPolicy::of_application(&gitops::read(&object.value["metadata"]), &application);
    context.plan.destination = match or(name, server).trim_end_matches('/') {
        "" | IN_CLUSTER => Destination::Here,
        server if server.starts_with("https://kubernetes.default") => Destination::Here,
        remote => Destination::Named(remote.to_owned()),
    };
    context.plan.namespace.clone_from(namespace);
    context.job.added.namespace.clone_from(namespace);

    let (mut steps, mut failures) = (Vec::new(), Vec::new());
    for written in application.sources() {
        let source = Source {
            name: &object.identity.name,
            application: &application,
            spec: gitops::read(written),
        };
        if source.spec.r#ref.is_empty() || !or(&source.spec.path, &source.spec.chart).is_empty() {
            source
                .plan(context, written)
                .map_or_else(|failure| failures.push(failure), |step| steps.push(step));
        }
    }
    for failure in failures {
        match failure {
            Failure::Unknown(reason) if !steps.is_empty() => {
                context.omit_objects(format!("one source ({reason})"))
            }
            failure => return Err(failure),
        }
    }
    Ok(steps)
}

struct Source<'a> {
    name: &'a str,
    application: &'a argo::Application,
    spec: argo::Source,
}

/// Where a chart is, unless it is remote.
type Place<'a> = Option<(&'a Tree, &'a Path)>;

impl Source<'_> {
    fn plan(mut self, context: &mut Context, written: &Value) -> Result<Step, Failure> {
        let argo::Source {
            repo_url: url,
            chart,
            ..
        } = &self.spec;
        if !chart.is_empty()
            || (url.starts_with("oci://") && self.spec.helm != argo::Helm::default())
        {
            // The address of a registry has no scheme, unless it is that of the artifact itself.
            let chart = if url.starts_with("oci://") { "" } else { chart };
            let url = if url.contains("://") {
                url.clone()
            } else {
                format!("oci://{url}")
            };
            return self.helm(
                context,
                Remote::new(&url, chart, &self.spec.target_revision).into(),
                None,
            );
        }
        let (tree, folder) = context.checkout(
            &Origin::argo(url, &self.spec.target_revision),
            &self.spec.path,
        )?;
        let (tree, folder, mut written) = (&*tree, &*folder, written.clone());
        if !tree.is_folder(folder) {
            return Err(Failure::Broken(format!(
                "its path {} does not exist",
                shown(folder)
            )));
        }
        for name in [
            ".argocd-source.yaml".to_owned(),
            format!(".argocd-source-{}.yaml", self.name),
        ] {
            let path = tree.resolve(folder, name)?;
            if tree.is_file(&path)
                && let overrides @ Value::Object(_) = context.read_document(tree, &path)?
            {
                json_patch::merge(&mut written, &overrides);
            }
        }
        self.spec = gitops::read(&written);
        let is_directory = self.spec.directory != argo::Directory::default();
        let is_kustomized = self.spec.kustomize != argo::Kustomize::default()
            || kustomization::find(tree, folder).is_some();
        if !self.spec.plugin.is_null() {
            context.plan.opaque.extend(tree.home_of_folder(folder));
            Err(Failure::Unknown(
                "it uses a plugin, which is not run".to_owned(),
            ))
        } else if self.spec.helm != argo::Helm::default()
            || (!is_directory && !is_kustomized && tree.is_file(&folder.join("Chart.yaml")))
        {
            let chart = chart::local(context, tree, folder)?;
            self.helm(context, chart, Some((tree, folder)))
        } else if is_kustomized && !is_directory {
            self.kustomize(context, tree, folder)
        } else {
            self.directory(context, tree, folder)
        }
    }

    fn kustomize(
        &self,
        context: &mut Context,
        tree: &Tree,
        folder: &Path,
    ) -> Result<Step, Failure> {
        let (mut fields, options) = (
            kustomization::require(context, tree, folder)?,
            &self.spec.kustomize,
        );
        overlay::add_components(
            &mut fields,
            &options.components,
            options.ignore_missing_components,
            tree,
            folder,
        );
        overlay::argo(&mut fields, options, &|text| self.expand(text));
        kustomization::stage(context, tree, folder, fields).map(Step::Kustomize)
    }

    fn directory(
        &self,
        context: &mut Context,
        tree: &Tree,
        folder: &Path,
    ) -> Result<Step, Failure> {
        let options = &self.spec.directory;
        // In Argo CD's patterns one star already crosses folders, and `**/` needs its slash.
        let pattern = |text: &str| {
            (!text.is_empty())
                .then(|| matcher(Glob::new(&text.replace("**", "*"))))
                .transpose()
        };
        let (include, exclude, mut files) = (
            pattern(&options.include)?,
            pattern(&options.exclude)?,
            Files::new(),
        );
        for path in tree.under(folder) {
            let name = path.strip_prefix(folder).unwrap_or(path);
            let extension = name
                .extension()
                .and_then(|extension| extension.to_str())
                .unwrap_or_default();
            let is_wanted = ["yaml", "yml", "json", "jsonnet"].contains(&extension)
                && (options.recurse || name.components().count() == 1)
                && include
                    .as_ref()
                    .is_none_or(|include| include.is_match(name))
                && !exclude
                    .as_ref()
                    .is_some_and(|exclude| exclude.is_match(name));
            if is_wanted && extension == "jsonnet" {
                context.read(tree, path)?;
                context.omit_objects(format!("the Jsonnet of {}", path.display()));
            } else if is_wanted {
                let path = tree.resolve(folder, name)?;
                let file = context.read(tree, &path)?;
                // Argo CD passes over a file that does not parse, unless it looks like a manifest.
                if file.contains("apiVersion") && !file.contains("+argocd:skip-file-rendering") {
                    files.extend([context.read_resource(tree, &path)?]);
                }
            }
        }
        Ok(Step::Manifests(files))
    }

    fn helm(&self, context: &mut Context, chart: Chart, place: Place) -> Result<Step, Failure> {
        context.plan.has_chart = true;
        let (options, mut values) = (&self.spec.helm, Vec::new());
        for path in &options.value_files {
            values.extend(self.files(context, path, place, options.ignore_missing_value_files)?);
        }
        let as_object = options
            .values_object
            .is_object()
            .then(|| File::json(&options.values_object));
        values.push(Values::Given(
            as_object.unwrap_or_else(|| File::new(&*options.values)),
        ));
        let parameter = |parameter: &argo::Parameter| {
            let (name, value) = (parameter.name.clone(), self.expand(&parameter.value));
            let is_list = value.starts_with('{') && value.ends_with('}');
            let value = if is_list {
                value
            } else {
                value.replace("\\,", ",").replace(',', "\\,")
            };
            if parameter.force_string {
                Parameter::Text { name, value }
            } else {
                Parameter::Typed { name, value }
            }
        };
        let mut parameters: Vec<_> = options.parameters.iter().map(parameter).collect();
        for argo::Parameter { name, path, .. } in &options.file_parameters {
            let files = self.files(context, path, place, false)?.into_iter();
            parameters.extend(files.map(|contents| Parameter::File {
                name: name.clone(),
                contents,
            }));
        }
        Ok(Step::Helm(Template {
            chart,
            release: or(&options.release_name, self.name).to_owned(),
            namespace: or(&options.namespace, &self.application.destination.namespace).to_owned(),
            values,
            parameters,
            includes_crds: !options.skip_crds,
            includes_hooks: true,
            kube_version: options.kube_version.clone(),
            api_versions: options.api_versions.clone(),
            ..Template::default()
        }))
    }

    /// The files that a path or a pattern names: in the chart, in its repository, or in the source behind a `$ref`.
    fn files(
        &self,
        context: &mut Context,
        path: &str,
        place: Place,
        is_optional: bool,
    ) -> Result<Vec<Values>, Failure> {
        if path.contains("://") {
            return Err(Failure::remote_file(path));
        }
        let lent = path
            .strip_prefix('$')
            .and_then(|path| path.split_once('/'))
            .and_then(|(name, path)| {
                let mut sources = self
                    .application
                    .sources()
                    .iter()
                    .map(gitops::read::<argo::Source>);
                Some((
                    sources.find(|source| source.r#ref == name)?,
                    self.expand(path),
                ))
            });
        let checkout = |(source, path): &(argo::Source, String)| {
            context.checkout(
                &Origin::argo(&source.repo_url, &source.target_revision),
                fixed_folder(path),
            )
        };
        let (lender, top) = (lent.as_ref().map(checkout).transpose()?, Path::new(""));
        let path = lent.map_or_else(|| self.expand(path), |(_, path)| path);
        let Some((tree, folder)) = lender.as_ref().map(|(tree, _)| (&**tree, top)).or(place) else {
            return Ok(vec![Values::InChart { path, is_optional }]);
        };
        let path = tree.resolve(
            if path.starts_with('/') { top } else { folder },
            path.trim_start_matches('/'),
        )?;
        let (pattern, mut paths) = (path.to_string_lossy(), Vec::<PathBuf>::new());
        if pattern.contains(GLOB) {
            let glob = matcher(GlobBuilder::new(&pattern).literal_separator(true).build())?;
            let candidates = tree.under(Path::new(fixed_folder(&pattern)));
            paths.extend(
                candidates
                    .filter(|path| glob.is_match(path))
                    .map(Path::to_owned),
            );
        }
        if paths.is_empty() && (!is_optional || tree.is_file(&path)) {
            paths.push(path.clone());
        }
        paths
            .iter()
            .map(|path| context.read(tree, path).map(Values::Given))
            .collect()
    }

    /// Fills in the build environment. The revision differs at each commit, so it stays a variable.
    fn expand(&self, written: &str) -> String {
        let environment = [
            ("NAMESPACE", &*self.application.destination.namespace),
            ("NAME", self.name),
            ("PROJECT_NAME", &self.application.project),
            ("SOURCE_PATH", &self.spec.path),
            ("SOURCE_REPO_URL", &self.spec.repo_url),
            ("SOURCE_TARGET_REVISION", &self.spec.target_revision),
        ];
        environment
            .iter()
            .fold(written.to_owned(), |written, (name, value)| {
                written
                    .replace(&format!("${{ARGOCD_APP_{name}}}"), value)
                    .replace(&format!("$ARGOCD_APP_{name}"), value)
            })
    }
}

const GLOB: [char; 4] = ['*', '?', '[', '{'];

/// The folder that holds all that a path or pattern can name.
pub fn fixed_folder(pattern: &str) -> &str {
    let fixed = pattern.split(GLOB).next().unwrap_or_default();
    fixed.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn matcher(glob: Result<Glob, globset::Error>) -> Result<GlobMatcher, Failure> {
    glob.map(|glob| glob.compile_matcher())
        .map_err(|error| Failure::Broken(error.to_string()))
}
