//! An Argo CD `ApplicationSet`, as its controller turns it into Applications. Its `generators` give sets of parameters,
//! and its template is filled in once for each.

mod clusters;
mod generators;
mod git;

use std::sync::Arc;

use serde_json::{Value, json};

use self::generators::Generators;
use crate::gitops::{Metadata, Reconciler, SyncPolicy, argo, read_lenient};
use crate::object::Kind;
use crate::render::failure::Failure;
use crate::render::missing::MissingInput;
use crate::render::object::Object;
use crate::render::plan::{Planner, TemplateEngine, TemplateSyntax, UNKNOWN_PARAMETER};
use crate::render::run::{Manifests, RenderSteps};
use crate::render::tool::{DeclaredBy, Tool};
use crate::repo::File;

const KIND: Kind<'static> = Kind::new("argoproj.io", "ApplicationSet");

#[derive(PartialEq)]
pub struct ApplicationSet(Arc<Object>);

impl Tool for ApplicationSet {
    fn from_object(object: &Arc<Object>) -> Option<Self> {
        (object.identity.kind() == KIND).then(|| Self(object.clone()))
    }

    fn may_be_declared_in(file: &File) -> bool {
        file.contains("argoproj.io/v") && file.contains(KIND.name)
    }

    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::Object(&self.0)
    }

    fn reconciler(&self) -> Reconciler {
        Reconciler::ApplicationSet
    }

    fn generates_roots(&self) -> bool {
        true
    }

    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let spec: argo::ApplicationSet = self.0.spec();
        planner.plan.sync = SyncPolicy::of_application_set(&spec);
        let mut applications = Vec::new();
        for generator in &spec.generators {
            let mut generators = Generators::new(planner, syntax_of(&spec));
            let parameter_sets = generators.run(generator);
            let syntax = generators.syntax;
            let parameter_sets = match parameter_sets {
                Ok(parameter_sets) => parameter_sets,
                Err(Failure::Unknown(reason)) if spec.generators.len() > 1 => {
                    planner.note_missing_part(
                        generators::part_of(generator),
                        format!("one generator ({reason})"),
                    );
                    continue;
                }
                Err(failure) => return Err(failure),
            };
            applications.extend(self.applications(
                planner,
                &spec,
                generator,
                parameter_sets,
                syntax,
            )?);
        }
        Ok(vec![Box::new(Manifests::generated(applications))])
    }
}

impl ApplicationSet {
    /// One Application for each of the sets of parameters that `generator` gave.
    fn applications(
        &self,
        planner: &mut Planner,
        spec: &argo::ApplicationSet,
        generator: &Value,
        mut parameter_sets: Vec<Value>,
        mut syntax: TemplateSyntax,
    ) -> Result<Vec<Value>, Failure> {
        let mut are_placeholders = Vec::new();
        for parameters in &mut parameter_sets {
            are_placeholders.push(clusters::take_placeholder_mark(parameters));
        }
        let template = template_for(generator, spec);
        let templates = planner.sources.templates;
        let template_and_patch = json!({"application": template, "patch": spec.template_patch});
        let copies = match templates.fill(syntax, &template_and_patch, &parameter_sets) {
            Err(Failure::Unknown(reason)) => {
                planner.note_missing(MissingInput::TemplateResult(reason));
                syntax = TemplateSyntax::ArgoEstimated;
                templates.fill(syntax, &template_and_patch, &parameter_sets)?
            }
            result => result?,
        };

        let mut applications = Vec::new();
        for (mut copy, is_placeholder) in copies.into_iter().zip(are_placeholders) {
            let mut application = copy["application"].take();
            // An estimate has both branches of each condition, so it is no patch that Argo CD would apply.
            let is_estimated = syntax == TemplateSyntax::ArgoEstimated
                || (spec.go_template && !templates.runs_helm());
            if !is_estimated {
                apply_template_patch(&mut application, &copy["patch"], templates)?;
            }
            if syntax == TemplateSyntax::ArgoEstimated && !complete_estimate(&mut application) {
                continue;
            }
            let metadata: Metadata = read_lenient(&application["metadata"]);
            if is_placeholder && source_folders(&application) != source_folders(&template) {
                planner.plan.guessed_applications.insert(metadata.name);
            }
            self.add_controller_fields(&mut application, metadata.finalizers, spec);
            applications.push(application);
        }
        Ok(applications)
    }

    /// Sets what the controller sets on each Application, whatever the template says.
    fn add_controller_fields(
        &self,
        application: &mut Value,
        mut finalizers: Vec<String>,
        spec: &argo::ApplicationSet,
    ) {
        if finalizers.is_empty() && !spec.sync_policy.preserve_resources_on_deletion {
            finalizers.push(argo::RESOURCES_FINALIZER.to_owned());
        }
        let fields = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"namespace": self.0.identity.namespace, "finalizers": finalizers},
        });
        json_patch::merge(application, &fields);
    }
}

fn syntax_of(spec: &argo::ApplicationSet) -> TemplateSyntax {
    if spec.go_template {
        TemplateSyntax::ArgoGo
    } else {
        TemplateSyntax::ArgoNames
    }
}

/// The set's template, with what the generator's own template overrides.
fn template_for(generator: &Value, spec: &argo::ApplicationSet) -> Value {
    let mut template = spec.template.clone();
    // A generator's settings are under a key that names its type, such as `list`.
    if let Value::Object(settings_by_type) = generator {
        for settings in settings_by_type.values() {
            if settings["template"].is_object() {
                override_template(&mut template, &settings["template"]);
            }
        }
    }
    template
}

/// Merges `overrides` into `template`. An empty string overrides nothing, since a generator's template has to spell out
/// every required field.
fn override_template(template: &mut Value, overrides: &Value) {
    if let Value::Object(members) = template
        && let Value::Object(overriding_members) = overrides
    {
        for (key, overriding) in overriding_members {
            override_template(members.entry(key).or_insert(Value::Null), overriding);
        }
    } else if !overrides.is_null() && overrides != "" {
        template.clone_from(overrides);
    }
}

/// Merges `patch` into the Application. It is the text of `templatePatch`, filled in.
fn apply_template_patch(
    application: &mut Value,
    patch: &Value,
    templates: &TemplateEngine,
) -> Result<(), Failure> {
    for document in templates.parse_documents(patch.as_str().unwrap_or_default())? {
        json_patch::merge(application, &document);
    }
    Ok(())
}

/// Gives a valid name to an Application that a service's answer would complete. It stands for all of those that the
/// service lists. Returns false if its sources depend on that answer, so that nothing can be rendered for it.
fn complete_estimate(application: &mut Value) -> bool {
    if let Some(Value::String(name)) = application.pointer_mut("/metadata/name") {
        *name = name.replace(UNKNOWN_PARAMETER, "any");
    }
    let spec = &application["spec"];
    let mut sources = spec["sources"]
        .as_array()
        .into_iter()
        .flatten()
        .chain([&spec["source"]]);
    let has_unknown_source = sources.any(|source| {
        ["repoURL", "path", "chart"].iter().any(|key| {
            source[key]
                .as_str()
                .is_some_and(|text| text.contains(UNKNOWN_PARAMETER))
        })
    });
    !has_unknown_source
}

/// The `path` of each source of an Application or of a template.
fn source_folders(application: &Value) -> Vec<&Value> {
    let spec = &application["spec"];
    let mut sources: Vec<&Value> = spec["sources"].as_array().into_iter().flatten().collect();
    sources.push(&spec["source"]);
    sources.into_iter().map(|source| &source["path"]).collect()
}
