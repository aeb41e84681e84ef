//! An `ApplicationSet`, as its controller turns it into Applications.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use globset::GlobBuilder;
use serde_json::{Value, json};

use super::application::{fixed_folder, matcher};
use super::clusters;
use super::context::Context;
use super::sources::Origin;
use crate::gitops::argo::{self, normalized};
use crate::gitops::{self, Metadata, SyncPolicy};
use crate::render::failure::Failure;
use crate::render::job::Step;
use crate::render::object::Object;
use crate::render::templates::{Language, Templates, flattened};
use crate::repo::Exhausted;

const MAX_APPLICATIONS: usize = 5_000;

pub fn plan(context: &mut Context, object: &Object) -> Result<Vec<Step>, Failure> {
    let spec: argo::ApplicationSet = gitops::read(&object.value["spec"]);
    context.plan.sync = SyncPolicy::of_application_set(&spec);
    let (templates, mut applications) = (context.sources.shared.templates, Vec::new());
    let language = if spec.go_template {
        Language::Go
    } else {
        Language::Names
    };
    for written in &spec.generators {
        let mut generators = Generators {
            context,
            templates,
            language,
            listed: BTreeSet::new(),
        };
        let (parameters, stand_ins): (Vec<_>, Vec<_>) =
            match generators.parameters(written, &json!({}), 0) {
                Err(Failure::Unknown(reason)) if spec.generators.len() > 1 => {
                    context.omit_objects(format!("one generator ({reason})"));
                    continue;
                }
                parameters => parameters?.into_iter().map(clusters::unmarked).unzip(),
            };
        let mut template = spec.template.clone();
        let own = written
            .as_object()
            .into_iter()
            .flatten()
            .map(|(_, generator)| &generator["template"]);
        own.filter(|it| it.is_object())
            .for_each(|it| overlay(&mut template, it));
        let all = templates.fill(
            language,
            &json!([template, spec.template_patch]),
            &parameters,
        )?;
        for (mut filled, is_stand_in) in all.into_iter().zip(stand_ins) {
            let mut application = filled[0].take();
            for patch in templates.documents(filled[1].as_str().unwrap_or_default())? {
                json_patch::merge(&mut application, &patch);
            }
            let Metadata {
                name,
                mut finalizers,
                ..
            } = gitops::read(&application["metadata"]);
            if is_stand_in && !folders(&application).eq(folders(&template)) {
                context.plan.guessed.insert(name);
            }
            if finalizers.is_empty() && !spec.sync_policy.preserve_resources_on_deletion {
                finalizers.push(argo::CASCADE.to_owned());
            }
            let metadata =
                json!({"namespace": object.identity.namespace, "finalizers": finalizers});
            let fixed = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata});
            json_patch::merge(&mut application, &fixed);
            applications.push(application);
        }
    }
    Ok(vec![Step::generated(applications)])
}

fn folders(application: &Value) -> impl Iterator<Item = &Value> {
    let spec = &application["spec"];
    spec["sources"]
        .as_array()
        .into_iter()
        .flatten()
        .chain([&spec["source"]])
        .map(|source| &source["path"])
}

/// A generator's template has to spell out every required field, and leaves empty those that it does not mean.
fn overlay(template: &mut Value, own: &Value) {
    match (template, own) {
        (Value::Object(template), Value::Object(own)) => {
            own.iter()
                .for_each(|(key, it)| overlay(template.entry(key).or_insert(Value::Null), it));
        }
        (_, own) if own.is_null() || own == "" => {}
        (template, own) => template.clone_from(own),
    }
}

struct Generators<'a, 'b> {
    context: &'a mut Context<'b>,
    templates: &'b Templates<'b>,
    language: Language,
    /// The clusters that the overrides of a merge name.
    listed: BTreeSet<String>,
}

impl Generators<'_, '_> {
    /// One set of parameters for each Application. `outer` has those of the generator before it in a matrix.
    fn parameters(
        &mut self,
        written: &Value,
        outer: &Value,
        depth: usize,
    ) -> Result<Vec<Value>, Failure> {
        let argo::Generator {
            list,
            git,
            clusters,
            matrix,
            merge,
            selector,
        } = gitops::read(written);
        let (mut all, values) = match (list, git, clusters, matrix, merge) {
            _ if depth > 2 => {
                return Err(Failure::Broken(
                    "its generators are nested too deeply".to_owned(),
                ));
            }
            (Some(list), ..) => {
                let more = self.templates.documents(&list.elements_yaml)?;
                let more = more.iter().flat_map(gitops::read::<Vec<Value>>);
                (list.elements.into_iter().chain(more).collect(), Value::Null)
            }
            (_, Some(git), ..) => (self.git(&git)?, git.values),
            (_, _, Some(spec), ..) => (
                clusters::parameters(self.context, &spec, &self.listed),
                spec.values,
            ),
            (.., Some(matrix), _) => (self.matrix(&matrix.generators, depth)?, Value::Null),
            (.., Some(merge)) => (self.merge(&merge, depth)?, Value::Null),
            _ => {
                return Err(Failure::Unknown(
                    "its generator asks a service outside Git".to_owned(),
                ));
            }
        };
        if values.is_object() {
            let known: Vec<_> = all.iter().map(|own| merged(outer, own)).collect();
            let values = self
                .templates
                .fill(self.language, &json!({"values": values}), &known)?;
            all.iter_mut()
                .zip(values)
                .for_each(|(own, values)| json_patch::merge(own, &values));
        }
        all.retain(|own| selector.selects(&flattened(own)));
        within_budget(all.len()).map(|()| all)
    }

    fn matrix(&mut self, generators: &[Value], depth: usize) -> Result<Vec<Value>, Failure> {
        let [first, second] = generators else {
            return Err(Failure::Broken("a matrix needs two generators".to_owned()));
        };
        let (firsts, mut second, mut all) = (
            self.parameters(first, &json!({}), depth + 1)?,
            second.clone(),
            Vec::new(),
        );
        // These wait for the second generator's own parameters.
        let values = ["/git/values", "/clusters/values"]
            .map(|pointer| (pointer, second.pointer_mut(pointer).map(Value::take)));
        let seconds = self.templates.fill(self.language, &second, &firsts)?;
        for (outer, mut second) in firsts.iter().zip(seconds) {
            for (pointer, values) in &values {
                if let Some((place, values)) = second.pointer_mut(pointer).zip(values.as_ref()) {
                    place.clone_from(values);
                }
            }
            all.extend(
                self.parameters(&second, outer, depth + 1)?
                    .iter()
                    .map(|own| merged(own, outer)),
            );
            within_budget(all.len())?;
        }
        Ok(all)
    }

    fn merge(&mut self, spec: &argo::Combination, depth: usize) -> Result<Vec<Value>, Failure> {
        let key = |parameters: &Value| {
            let known = flattened(parameters);
            Vec::from_iter(spec.merge_keys.iter().map(|key| known.get(key).cloned()))
        };
        let Some((base, others)) = spec.generators.split_first() else {
            return Ok(Vec::new());
        };
        let others = others
            .iter()
            .map(|it| self.parameters(it, &json!({}), depth + 1))
            .collect::<Result<Vec<_>, _>>()?;
        if let Some(key) = spec
            .merge_keys
            .iter()
            .find(|key| ["name", "nameNormalized"].contains(&key.as_str()))
        {
            self.listed.extend(
                others
                    .iter()
                    .flatten()
                    .filter_map(|it| Some(it[key].as_str()?.to_owned())),
            );
        }
        let mut base = self.parameters(base, &json!({}), depth + 1)?;
        for overrides in others {
            let overrides: HashMap<_, _> = overrides.into_iter().map(|it| (key(&it), it)).collect();
            for own in &mut base {
                overrides
                    .get(&key(own))
                    .into_iter()
                    .for_each(|it| json_patch::merge(own, it));
            }
        }
        Ok(base)
    }

    fn git(&mut self, spec: &argo::GitGenerator) -> Result<Vec<Value>, Failure> {
        let picks_folders = !spec.directories.is_empty();
        let (mut picked, mut excluded) = (BTreeMap::new(), BTreeSet::new());
        for argo::PathPattern {
            path: pattern,
            exclude,
        } in if picks_folders {
            &spec.directories
        } else {
            &spec.files
        } {
            let pattern = pattern.trim_start_matches("./");
            let (tree, top) = self.context.checkout(
                &Origin::argo(&spec.repo_url, &spec.revision),
                fixed_folder(pattern),
            )?;
            // Folders are matched as by Go's `path.Match`, and files as by `git ls-files`.
            let glob = matcher(
                GlobBuilder::new(&pattern.replace("**", "*"))
                    .literal_separator(picks_folders)
                    .build(),
            )?;
            let is_shown = |path: &&Path| {
                !path
                    .iter()
                    .any(|name| name.as_encoded_bytes().starts_with(b"."))
            };
            let above = tree.under(&top).flat_map(|path| path.ancestors().skip(1));
            let folders = above.filter(|it| it.parent().is_some()).filter(is_shown);
            let paths: BTreeSet<_> = if picks_folders {
                folders.collect()
            } else {
                tree.under(&top).collect()
            };
            for path in paths.into_iter().filter(|path| glob.is_match(path)) {
                if *exclude {
                    excluded.insert(path.to_owned());
                } else {
                    picked.insert(path.to_owned(), tree.clone());
                }
            }
        }
        let mut all = Vec::new();
        for (path, tree) in picked.iter().filter(|(path, _)| !excluded.contains(*path)) {
            let folder = path.parent().filter(|_| !picks_folders).unwrap_or(path);
            let [basename, filename] =
                [folder, path].map(|it| it.file_name().unwrap_or(".".as_ref()).to_string_lossy());
            let about = json!({"path": {
                "path": crate::repo::paths::shown(folder), "segments": Vec::from_iter(folder.iter().map(|it| it.to_string_lossy())),
                "basename": basename, "basenameNormalized": normalized(&basename),
                "filename": filename, "filenameNormalized": normalized(&filename),
            }});
            let about = if spec.path_param_prefix.is_empty() {
                about
            } else {
                json!({&spec.path_param_prefix: about})
            };
            let mut read = || {
                self.context
                    .read_document(tree, &tree.resolve(Path::new(""), path)?)
            };
            match if picks_folders { Value::Null } else { read()? } {
                Value::Array(sets) => all.extend(sets.iter().map(|own| merged(own, &about))),
                own => all.push(merged(&own, &about)),
            }
        }
        Ok(all)
    }
}

fn merged(base: &Value, overrides: &Value) -> Value {
    let mut merged = base.clone();
    json_patch::merge(&mut merged, overrides);
    merged
}

fn within_budget(applications: usize) -> Result<(), Failure> {
    let exhausted = Exhausted("a set has more than 5,000 applications");
    if applications > MAX_APPLICATIONS {
        Err(exhausted.into())
    } else {
        Ok(())
    }
}
