//! A `ResourceSet`, as flux-operator builds it: one copy of its resources for each set of inputs.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::gitops::flux::{self, Reference};
use crate::gitops::{Metadata, Reconciler, SyncPolicy, UpdateStrategy, read_lenient};
use crate::object::Kind;
use crate::render::failure::Failure;
use crate::render::object::Object;
use crate::render::plan::{Planner, TemplateSyntax};
use crate::render::run::{Manifests, RenderSteps};
use crate::render::tool::{DeclaredBy, Tool};
use crate::repo::File;

const KIND: Kind<'static> = Kind::new("fluxcd.controlplane.io", "ResourceSet");

#[derive(PartialEq)]
pub struct ResourceSet(Arc<Object>);

impl Tool for ResourceSet {
    fn from_object(object: &Arc<Object>) -> Option<Self> {
        (object.identity.kind() == KIND).then(|| Self(object.clone()))
    }

    fn may_be_declared_in(file: &File) -> bool {
        file.contains("fluxcd.controlplane.io/v") && file.mentions(KIND.name)
    }

    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::Object(&self.0)
    }

    fn reconciler(&self) -> Reconciler {
        Reconciler::ResourceSet
    }

    fn generates_roots(&self) -> bool {
        true
    }

    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let spec: flux::ResourceSet = self.0.spec();
        planner.plan.sync = SyncPolicy::of(Reconciler::ResourceSet);
        planner.post_processing.added_metadata = Metadata {
            namespace: String::new(),
            ..spec.common_metadata.clone()
        };
        let input_sets = self.input_sets(planner, &spec)?;

        let mut steps = vec![flux::ResourceSetStep {
            resources: spec.resources,
            resources_template: spec.resources_template,
        }];
        steps.extend(spec.steps);
        let templates = planner.sources.templates;
        let mut objects = Vec::new();
        for step in steps {
            // The line break makes sure that `resourcesTemplate` stays text, even if it is a single action.
            let template =
                json!({"resources": step.resources, "text": step.resources_template + "\n"});
            for filled in templates.fill(TemplateSyntax::FluxInputs, &template, &input_sets)? {
                objects.extend(read_lenient::<Vec<Value>>(&filled["resources"]));
                objects.extend(
                    templates.parse_documents(filled["text"].as_str().unwrap_or_default())?,
                );
            }
        }
        objects.retain(|object| planner.plan.sync.update_strategy(object) != UpdateStrategy::Never);
        keep_first_of_each_name(&mut objects);
        Ok(vec![Box::new(Manifests::generated(objects))])
    }
}

impl ResourceSet {
    fn input_sets(
        &self,
        planner: &mut Planner,
        spec: &flux::ResourceSet,
    ) -> Result<Vec<Value>, Failure> {
        if spec.input_strategy.name == "Permute" {
            return Err(Failure::Unknown("it permutes its inputs".to_owned()));
        }
        let mut input_sets = spec.inputs.clone();
        for reference in &spec.inputs_from {
            let reference = Reference {
                kind: flux::INPUT_PROVIDER.to_owned(),
                ..reference.with_default_namespace(&self.0.identity.namespace)
            };
            let provider: flux::InputProvider = planner.require(&reference)?.spec();
            if provider.r#type != "Static" {
                return Err(Failure::Unknown(format!(
                    "{reference} asks a service outside Git"
                )));
            }
            input_sets.push(provider.default_values);
        }
        // With no inputs, the resources are built once.
        if input_sets.is_empty() {
            input_sets.push(json!({}));
        }
        Ok(input_sets)
    }
}

/// Of two objects with one name, flux-operator takes the first.
fn keep_first_of_each_name(objects: &mut Vec<Value>) {
    let mut seen = HashSet::new();
    objects.retain(|object| {
        let metadata = &object["metadata"];
        seen.insert(json!([
            object["kind"],
            metadata["namespace"],
            metadata["name"]
        ]))
    });
}
