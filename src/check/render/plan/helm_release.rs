//! A `HelmRelease`, as source-controller fetches it and helm-controller renders it.

use serde_json::Value;

use super::context::{Context, Datum, Reference};
use super::kustomization::{Kustomization, append};
use super::{chart, overlay};
use crate::check::render::failure::{Failure, Omission};
use crate::check::render::file::File;
use crate::check::render::job::{Parameter, Remote, Rendered, Step, Template, Values};
use crate::check::render::root::helm_release;
use crate::check::values::{items, scalar, scalars, text, text_or};

pub fn plan(context: &mut Context, object: &Rendered) -> Result<Step, Failure> {
    let spec = &object.value["spec"];
    let mut template = match spec.get("chartRef").map(|reference| Reference::new(reference, object)) {
        None => from_source(context, object, &spec["chart"]["spec"])?,
        Some(reference) => from_reference(context, &reference)?,
    };
    (template.namespace, template.release) = helm_release(object);
    for source in items(&spec["valuesFrom"]) {
        add_values(context, &mut template, source, &Reference::new(source, object));
    }
    template.values.extend(spec["values"].is_object().then(|| Values::Given(File::json(&spec["values"]))));
    // Unless it is told to replace them, an upgrade leaves the CRDs of the `crds` folder alone.
    template.includes_crds = spec["upgrade"]["crds"] == "CreateReplace";
    template.post_renderers =
        items(&spec["postRenderers"]).iter().map(|step| post_renderer(&step["kustomize"])).collect();
    context.job.namespace.clone_from(&template.namespace);
    context.job.metadata = spec["commonMetadata"].clone();
    Ok(Step::Helm(template))
}

fn from_reference(context: &mut Context, reference: &Reference) -> Result<Template, Failure> {
    if reference.kind == "ExternalArtifact" {
        let (checkout, folder, _) = context.checkout(reference, "")?;
        return Ok(Template { chart: chart::local(context, checkout.tree, &folder)?, ..Template::default() });
    }
    let source = context.find(reference).ok_or_else(|| reference.is_missing())?;
    let spec = &source.value["spec"];
    if reference.kind == "HelmChart" {
        return from_source(context, &source, spec);
    }
    let version = ["digest", "semver", "tag"].iter().find_map(|key| scalar(&spec["ref"][key]));
    let remote = Remote::new(text(&spec["url"]), "", version.as_deref().unwrap_or("latest"));
    Ok(Template { chart: Remote { is_plain_http: spec["insecure"] == true, ..remote }.into(), ..Template::default() })
}

/// `spec` is that of a `HelmChart`, or of the template for one.
fn from_source(context: &mut Context, owner: &Rendered, spec: &Value) -> Result<Template, Failure> {
    let (reference, name) = (Reference::new(&spec["sourceRef"], owner), text(&spec["chart"]));
    let is_optional = spec["ignoreMissingValuesFiles"] == true;
    let files = items(&spec["valuesFiles"]).iter().chain(spec.get("valuesFile")).map(text);
    let mut template = Template::default();
    if reference.kind == "HelmRepository" {
        let source = &context.find(&reference).ok_or_else(|| reference.is_missing())?.value["spec"];
        let remote = Remote::new(text(&source["url"]), name, &scalar(&spec["version"]).unwrap_or_default());
        template.chart = Remote { is_plain_http: source["insecure"] == true, ..remote }.into();
        template.values = files.map(|path| Values::InChart { path: path.to_owned(), is_optional }).collect();
    } else {
        let (checkout, folder, _) = context.checkout(&reference, name)?;
        if checkout.tree.is_file(&folder) {
            return Err(Failure::Unknown(format!("its chart {name} is an archive")));
        }
        template.chart = chart::local(context, checkout.tree, &folder)?;
        for path in files {
            let path = checkout.resolve(path)?;
            if !is_optional || checkout.tree.is_file(&path) {
                template.values.push(Values::Given(context.read(checkout.tree, &path)?));
            }
        }
    }
    template.replaces_defaults = !template.values.is_empty();
    Ok(template)
}

fn add_values(context: &mut Context, template: &mut Template, source: &Value, reference: &Reference) {
    let (key, name) = (text_or(&source["valuesKey"], "values.yaml"), text(&source["targetPath"]).to_owned());
    let datum = match context.data(reference).map(|mut data| data.remove(key)) {
        Some(None) if source["optional"] == true => return,
        found => found.flatten(),
    };
    let mut note_secrets =
        |values| context.job.secrets.extend(if reference.kind == "Secret" { values } else { vec![] });
    match datum {
        Some(Datum::Clear(value)) if name.is_empty() => {
            let file = File::new(value.clone());
            note_secrets(
                file.documents().map_or(vec![value], |documents| documents.iter().flat_map(scalars).collect()),
            );
            template.values.push(Values::Given(file));
        }
        Some(Datum::Clear(value)) => {
            let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
            note_secrets(vec![unquoted.unwrap_or(&value).trim().to_owned()]);
            template.parameters.push(match unquoted {
                _ if source["literal"] == true => Parameter::File { name, contents: Values::Given(File::new(value)) },
                Some(value) => Parameter::Text { name, value: value.to_owned() },
                None => Parameter::Typed { name, value },
            });
        }
        hidden if name.is_empty() => {
            let digest = if let Some(Datum::Encrypted { digest }) = hidden { digest } else { 0 };
            context.job.omissions.insert(Omission::Values { source: reference.to_string(), digest });
        }
        _ => {
            let variable = format!("{}_{key}", reference.name).replace(|other: char| !other.is_alphanumeric(), "_");
            template.parameters.push(Parameter::Text { name, value: format!("${{{variable}}}") });
            context.job.omissions.insert(Omission::Variable(variable));
        }
    }
}

/// Only the text and the target of a patch, since a `path` would name a file.
fn post_renderer(spec: &Value) -> Value {
    let mut fields = Kustomization::new();
    let inline = |patch: &Value| serde_json::json!({"patch": patch["patch"], "target": patch["target"]});
    append(&mut fields, "patches", items(&spec["patches"]).iter().map(inline));
    overlay::flux(&mut fields, spec);
    fields.into()
}
