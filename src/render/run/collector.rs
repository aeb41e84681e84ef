//! Collects the objects that a job produces. A *job* is the work that renders one root, such as a Flux Kustomization.
//! It consists of *steps*, such as one run of kustomize or Helm. The collector parses the output of each step, and
//! processes each object as the GitOps tool would before applying it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::variables::{Substitution, Variables};
use crate::gitops::{Metadata, allows_substitution, flux, read_lenient};
use crate::object::Kind;
use crate::render::failure::Failure;
use crate::render::missing::MissingInput;
use crate::render::object::{Object, SourceManifest};
use crate::repo::{Budget, File, SOPS_VALUE_PREFIX};

/// What happens to each object of a job after a step has produced it.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct PostProcessing {
    /// Flux's `postBuild` variables, if it substitutes any.
    pub variables: Option<Variables>,
    /// The namespace for objects that name none, and Flux's `commonMetadata`.
    pub added_metadata: Metadata,
    /// The values of Secrets that may reach any of the objects.
    pub secrets: BTreeSet<String>,
    /// Whether kustomize copies values from one object to another, and so perhaps out of a Secret.
    pub copies_values: bool,
}

#[derive(Clone, Default)]
pub struct JobOutput {
    pub objects: Vec<Arc<Object>>,
    pub missing_inputs: BTreeSet<MissingInput>,
    /// The name in `Chart.yaml`, if the job rendered a chart.
    pub chart_name: String,
    /// Whether a chart reads the cluster with Helm's `lookup`.
    pub calls_lookup: bool,
    /// The variables that are used with no value and no default.
    pub unset_variables: BTreeSet<String>,
}

pub struct Collector<'a> {
    post_processing: &'a PostProcessing,
    budget: &'a Budget,
    pub output: JobOutput,
}

impl<'a> Collector<'a> {
    pub fn new(post_processing: &'a PostProcessing, budget: &'a Budget) -> Self {
        Self {
            post_processing,
            budget,
            output: JobOutput::default(),
        }
    }

    pub fn note_missing(&mut self, input: MissingInput) {
        self.output.missing_inputs.insert(input);
    }

    /// Returns the manifests of a file that no program has touched. `path` is empty for generated objects, which are in
    /// no file.
    pub fn objects_of_file(&self, path: &Path, file: &File) -> Result<Vec<Object>, Failure> {
        let mut objects = self.parse(file)?;
        if path.file_name().is_some() {
            for (index, object) in objects.iter_mut().enumerate() {
                object.source = Some(SourceManifest {
                    file: path.to_owned(),
                    index,
                });
            }
        }
        Ok(objects)
    }

    /// Adds the YAML documents that a program printed.
    pub fn add_printed(&mut self, printed: &str) -> Result<(), Failure> {
        for object in self.objects_of_printed(printed)? {
            self.output.objects.push(Arc::new(object));
        }
        Ok(())
    }

    /// Adds the YAML documents that Helm printed from the `crds` folders of a chart.
    pub fn add_printed_from_crds_folder(&mut self, printed: &str) -> Result<(), Failure> {
        for mut object in self.objects_of_printed(printed)? {
            object.is_from_crds_folder = true;
            self.output.objects.push(Arc::new(object));
        }
        Ok(())
    }

    fn objects_of_printed(&mut self, printed: &str) -> Result<Vec<Object>, Failure> {
        let mut objects = Vec::new();
        for document in printed.split_inclusive("\n---\n") {
            objects.extend(self.objects_of_document(document)?);
        }
        if self.post_processing.copies_values {
            let secrets = values_of_secrets(&objects);
            for object in &mut objects {
                object.secrets.extend(secrets.iter().cloned());
            }
        }
        Ok(objects)
    }

    fn objects_of_document(&mut self, document: &str) -> Result<Vec<Object>, Failure> {
        let objects = self.parse_printed(document)?;
        // Flux substitutes in each object separately, and an object can opt out. Variables are set only for kustomize's
        // output, which has one object per document, so a document with any other count is left as it is.
        if let Some(variables) = &self.post_processing.variables
            && document.contains('$')
            && let [object] = objects.as_slice()
            && allows_substitution(&object.value)
        {
            return self.substitute(document, object, variables);
        }
        Ok(objects)
    }

    /// Flux substitutes in the text of `object` and parses that again, so a variable can become a number or a list.
    fn substitute(
        &mut self,
        document: &str,
        object: &Object,
        variables: &Variables,
    ) -> Result<Vec<Object>, Failure> {
        let mut substitution = Substitution::new(variables);
        let substituted = substitution.expand(document);
        for name in substitution.names_without_value {
            if variables.may_be_set_in_cluster(&name) {
                self.note_missing(MissingInput::Variable(name));
            } else {
                self.output.unset_variables.insert(name);
            }
        }
        let substituted =
            substituted.map_err(|error| Failure::Broken(format!("{} {error}", object.identity)))?;

        let mut objects = self.parse_printed(&substituted)?;
        for (name, secrets) in &variables.secrets {
            if document.contains(name) {
                for object in &mut objects {
                    object.secrets.extend(secrets.iter().cloned());
                }
            }
        }
        Ok(objects)
    }

    fn parse_printed(&self, document: &str) -> Result<Vec<Object>, Failure> {
        self.parse(&File::new(document))
            .map_err(|failure| match failure {
                Failure::Broken(problem) => {
                    Failure::Broken(format!("it renders as text that is no YAML ({problem})"))
                }
                other => other,
            })
    }

    fn parse(&self, file: &File) -> Result<Vec<Object>, Failure> {
        let parsed = file.parsed().map_err(Failure::Broken)?;
        self.budget.spend_on_aliases(parsed.aliased_bytes)?;
        self.budget.spend_on_rendering(file.bytes.len())?;
        let mut objects = Vec::new();
        for manifest in &parsed.manifests {
            let mut object = Object::new(manifest, &self.post_processing.added_metadata);
            object.secrets.clone_from(&self.post_processing.secrets);
            objects.push(object);
        }
        Ok(objects)
    }
}

/// The values of the Secrets among `objects`, except for those that SOPS has encrypted.
fn values_of_secrets(objects: &[Object]) -> Vec<String> {
    let mut values = Vec::new();
    for object in objects {
        if object.identity.kind() == Kind::SECRET {
            let secret: flux::ConfigData = read_lenient(&object.value);
            values.extend(secret.data.into_values());
            values.extend(secret.string_data.into_values());
        }
    }
    values.retain(|value| !value.contains(SOPS_VALUE_PREFIX));
    values
}
