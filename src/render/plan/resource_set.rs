//! A `ResourceSet`, as flux-operator builds it.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::context::Context;
use crate::gitops::flux::Reference;
use crate::gitops::{self, Metadata, Reconciler, SyncPolicy, Update, flux};
use crate::render::failure::Failure;
use crate::render::job::Step;
use crate::render::object::Object;
use crate::render::templates::Language;

pub fn plan(context: &mut Context, object: &Object) -> Result<Vec<Step>, Failure> {
    let spec: flux::ResourceSet = gitops::read(&object.value["spec"]);
    context.plan.sync = SyncPolicy::of(Reconciler::ResourceSet);
    context.job.added = Metadata {
        namespace: String::new(),
        ..spec.common_metadata
    };
    if spec.input_strategy.name == "Permute" {
        return Err(Failure::Unknown("it permutes its inputs".to_owned()));
    }
    let mut inputs = spec.inputs;
    for reference in &spec.inputs_from {
        let reference = Reference {
            kind: flux::INPUT_PROVIDER.to_owned(),
            ..reference.within(&object.identity.namespace)
        };
        let provider: flux::InputProvider =
            gitops::read(&context.require(&reference)?.value["spec"]);
        if provider.r#type != "Static" {
            return Err(Failure::Unknown(format!(
                "{reference} asks a service outside Git"
            )));
        }
        inputs.push(provider.default_values);
    }
    if inputs.is_empty() {
        inputs.push(json!({}));
    }
    let (templates, mut objects) = (context.sources.shared.templates, Vec::new());
    // With its line break, the template is filled in as text.
    for filled in templates.fill(
        Language::Inputs,
        &json!([spec.resources, spec.resources_template + "\n"]),
        &inputs,
    )? {
        objects.extend(gitops::read::<Vec<Value>>(&filled[0]));
        objects.extend(templates.documents(filled[1].as_str().unwrap_or_default())?);
    }
    // Of two objects with one name, it takes the first.
    let mut seen = HashSet::new();
    objects.retain(|it| {
        let name = json!([
            it["kind"],
            it["metadata"]["namespace"],
            it["metadata"]["name"]
        ]);
        context.plan.sync.update(it) != Update::Never && seen.insert(name)
    });
    Ok(vec![Step::generated(objects)])
}
