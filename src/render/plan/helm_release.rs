//! A `HelmRelease`, as source-controller fetches it and helm-controller renders it.

use std::path::Path;

use serde_json::{Value, json};

use super::context::{Context, Datum, Destination, HelmRelease};
use super::kustomization::Kustomization;
use super::{artifact, chart, overlay};
use crate::gitops::flux::Reference;
use crate::gitops::{self, Metadata, SyncPolicy, flux, or};
use crate::render::failure::{Failure, MissingInput};
use crate::render::job::{Parameter, Remote, Step, Template, Values, sha256};
use crate::render::object::Object;
use crate::repo::File;

pub fn plan(context: &mut Context, object: &Object) -> Result<Vec<Step>, Failure> {
    let spec: flux::HelmRelease = gitops::read(&object.value["spec"]);
    let (namespace, release) = (
        or(&spec.target_namespace, &object.identity.namespace),
        release_name(object, &spec),
    );
    let storage = or(&spec.storage_namespace, &object.identity.namespace);
    let stored = if storage == namespace {
        String::new()
    } else {
        format!(" (stored in {storage})")
    };
    let name = format!("{namespace}/{release}{stored}");
    context.plan.release = Some(HelmRelease {
        name,
        takes_any_chart: spec.upgrade.chart_name_change_strategy == "InPlaceUpdate",
    });
    context.plan.has_chart = true;
    context.plan.sync = SyncPolicy::of_release(&spec);
    context.plan.destination = Destination::of_flux(&spec.kube_config, object);
    namespace.clone_into(&mut context.plan.namespace);
    context.job.added = Metadata {
        namespace: namespace.to_owned(),
        ..spec.common_metadata.clone()
    };

    let mut template = match &spec.chart_ref {
        None => from_source(context, object, &spec.chart.spec)?,
        Some(reference) => from_reference(context, &reference.within(&object.identity.namespace))?,
    };
    let mut inline = spec.values.clone();
    for source in &spec.values_from {
        add_values(context, &mut template, &mut inline, source, object);
    }
    template.values.extend(
        inline
            .is_object()
            .then(|| Values::Given(File::json(&inline))),
    );
    let post_renderer = |step: &flux::PostRenderer| {
        let mut fields = Kustomization::new();
        overlay::flux(&mut fields, &step.kustomize);
        Value::from(fields)
    };
    Ok(vec![Step::Helm(Template {
        release,
        namespace: namespace.to_owned(),
        is_upgrade: true,
        // Unless it is told to replace them, an upgrade leaves the CRDs of the `crds` folder alone.
        includes_crds: spec.upgrade.crds == "CreateReplace",
        post_renderers: spec.post_renderers.iter().map(post_renderer).collect(),
        ..template
    })])
}

fn release_name(object: &Object, spec: &flux::HelmRelease) -> String {
    const MAX_NAME: usize = 53;
    let name = match (&*spec.release_name, &*spec.target_namespace) {
        ("", "") => object.identity.name.clone(),
        ("", namespace) => format!("{namespace}-{}", object.identity.name),
        (name, _) => name.to_owned(),
    };
    if name.len() > MAX_NAME {
        format!(
            "{}-{}",
            &name[..name.floor_char_boundary(MAX_NAME - 13)],
            &sha256(&name)[..12]
        )
    } else {
        name
    }
}

fn from_reference(context: &mut Context, reference: &Reference) -> Result<Template, Failure> {
    if reference.kind == "ExternalArtifact" {
        let tree = artifact::of(context, reference, "")?.tree;
        return Ok(Template {
            chart: chart::local(context, &tree, Path::new(""))?,
            ..Template::default()
        });
    }
    let source = context.require(reference)?;
    if reference.kind == "HelmChart" {
        return from_source(context, &source, &gitops::read(&source.value["spec"]));
    }
    let flux::Repository {
        url,
        r#ref: revision,
        insecure,
        ..
    } = gitops::read(&source.value["spec"]);
    let remote = Remote::new(
        &url,
        "",
        or(
            &revision.digest,
            or(&revision.semver, or(&revision.tag, "latest")),
        ),
    );
    Ok(Template {
        chart: Remote {
            is_plain_http: insecure,
            ..remote
        }
        .into(),
        ..Template::default()
    })
}

fn from_source(
    context: &mut Context,
    owner: &Object,
    spec: &flux::HelmChart,
) -> Result<Template, Failure> {
    let (reference, is_optional) = (
        spec.source_ref.within(&owner.identity.namespace),
        spec.ignore_missing_values_files,
    );
    let (files, mut template) = (
        spec.values_files.iter().chain(&spec.values_file),
        Template::default(),
    );
    if reference.kind == "HelmRepository" {
        let source: flux::Repository = gitops::read(&context.require(&reference)?.value["spec"]);
        template.chart = Remote {
            is_plain_http: source.insecure,
            ..Remote::new(&source.url, &spec.chart, &spec.version)
        }
        .into();
        template.values = files
            .map(|path| Values::InChart {
                path: path.clone(),
                is_optional,
            })
            .collect();
    } else {
        let tree = artifact::of(context, &reference, &spec.chart)?.tree;
        let folder = tree.resolve(Path::new(""), spec.chart.trim_start_matches('/'))?;
        if tree.is_file(&folder) {
            return Err(Failure::Unknown(format!(
                "its chart {} is an archive",
                spec.chart
            )));
        }
        template.chart = chart::local(context, &tree, &folder)?;
        for path in files {
            let path = tree.resolve(Path::new(""), path.trim_start_matches('/'))?;
            if !is_optional || tree.is_file(&path) {
                template
                    .values
                    .push(Values::Given(context.read(&tree, &path)?));
            }
        }
    }
    template.replaces_defaults = !template.values.is_empty();
    Ok(template)
}

fn add_values(
    context: &mut Context,
    template: &mut Template,
    inline: &mut Value,
    source: &flux::ValuesReference,
    from: &Object,
) {
    let reference = Reference {
        kind: source.kind.clone(),
        namespace: from.identity.namespace.clone(),
        name: source.name.clone(),
    };
    let (key, name) = (
        or(&source.values_key, "values.yaml"),
        source.target_path.clone(),
    );
    match context.data(&reference).map(|mut data| data.remove(key)) {
        Some(None) if source.optional => {}
        Some(Some(Datum::Clear(value, secrets))) => {
            let file = File::new(&*value);
            if !secrets.is_empty() {
                let documents = file
                    .documents(&context.sources.change.budget)
                    .unwrap_or_default();
                context
                    .job
                    .secrets
                    .extend(documents.iter().flat_map(gitops::scalars).chain(secrets));
            }
            let quoted = ['"', '\'']
                .iter()
                .find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
            match quoted {
                _ if name.is_empty() => template.values.push(Values::Given(file)),
                _ if let Some(value) = as_value(&name, quoted, &value, source.literal) => {
                    let nested = name
                        .rsplit('.')
                        .fold(value, |value, key| json!({key: value}));
                    template.values.push(Values::Given(File::json(&nested)));
                    // helm-controller sets it in the very map of the release's own values, if those have one there.
                    if name
                        .split_once('.')
                        .is_some_and(|(first, _)| inline[first].is_object())
                    {
                        json_patch::merge(inline, &nested);
                    }
                }
                _ if source.literal => {
                    template.parameters.push(Parameter::File {
                        name,
                        contents: Values::Given(file),
                    });
                }
                Some(value) => template.parameters.push(Parameter::Text {
                    name,
                    value: value.to_owned(),
                }),
                None => template.parameters.push(Parameter::Typed { name, value }),
            }
        }
        hidden if name.is_empty() => {
            let digest = if let Some(Some(Datum::Encrypted { digest })) = hidden {
                digest
            } else {
                0
            };
            context.job.omissions.insert(MissingInput::Values {
                source: reference.to_string(),
                digest,
            });
        }
        _ => {
            let variable = format!("{}_{key}", reference.name)
                .replace(|other: char| !other.is_alphanumeric(), "_");
            template.parameters.push(Parameter::Text {
                name,
                value: format!("${{{variable}}}"),
            });
            context
                .job
                .omissions
                .insert(MissingInput::Variable(variable));
        }
    }
}

/// What `--set` would make of a plain path and value. As values, they keep their place among the other sources.
fn as_value(path: &str, quoted: Option<&str>, written: &str, is_literal: bool) -> Option<Value> {
    const MAX_PATH: usize = 200;
    let has_syntax =
        path.contains(['[', '\\', ',', '=']) || (!is_literal && written.contains(['{', '\\', ',']));
    let is_scalar = |it: &Value| !it.is_f64() && !it.is_array() && written == written.trim();
    (path.len() <= MAX_PATH && !has_syntax).then(|| match quoted {
        _ if is_literal => written.into(),
        Some(text) => text.into(),
        None => serde_json::from_str(written)
            .ok()
            .filter(is_scalar)
            .unwrap_or_else(|| written.into()),
    })
}
