//! The steps that need no program, since their files already are manifests.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *step* is one part of rendering, such as
//! a run of kustomize or Helm.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::collector::Collector;
use super::files::Files;
use super::runner::Runner;
use super::step::RenderStep;
use super::variables::{Substitution, Variables};
use crate::render::failure::Failure;
use crate::render::missing::MissingInput;
use crate::render::object::Object;
use crate::render::placement::{Placement, Placements};
use crate::repo::File;

/// Files that a GitOps tool applies as they are. One that does not parse fails the root, as it would in the cluster.
#[derive(PartialEq, Eq, Hash)]
pub struct Manifests(pub Files);

/// Files that are taken as they are written, although a program may be meant to process them first. One that does not
/// parse is only noted as missing.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct ManifestsAsWritten {
    pub files: Files,
    /// A file that is not in here keeps the names that it has.
    pub placements: Placements,
    /// The Flux variables that the Kustomization itself sets. They are filled in only in names and namespaces.
    pub variables: BTreeMap<String, String>,
}

impl Manifests {
    /// Wraps objects that are in no file, such as the Applications of an `ApplicationSet`.
    pub fn generated(objects: Vec<Value>) -> Self {
        let file = File::json(&Value::Array(objects));
        Self(Files::from([(PathBuf::new(), file)]))
    }
}

impl RenderStep for Manifests {
    fn run(&self, _runner: &Runner, collector: &mut Collector) -> Result<(), Failure> {
        for (path, file) in &self.0 {
            let objects =
                collector
                    .objects_of_file(path, file)
                    .map_err(|failure| match failure {
                        Failure::Broken(problem) => {
                            Failure::Broken(format!("{}: {problem}", path.display()))
                        }
                        other => other,
                    })?;
            let objects = objects.into_iter().map(Arc::new);
            collector.output.objects.extend(objects);
        }
        Ok(())
    }

    fn manifests(&self) -> Option<&Files> {
        Some(&self.0)
    }
}

impl RenderStep for ManifestsAsWritten {
    fn run(&self, _runner: &Runner, collector: &mut Collector) -> Result<(), Failure> {
        let unplaced = BTreeSet::from([Placement::default()]);
        let variables = Variables {
            known: self.variables.clone(),
            has_unknown_source: true,
            ..Variables::default()
        };
        for (path, file) in &self.files {
            for placement in self.placements.get(path).unwrap_or(&unplaced) {
                match collector.objects_of_file(path, file) {
                    Ok(objects) => {
                        let placed = objects
                            .into_iter()
                            .filter_map(|object| place(object, placement, &variables));
                        collector.output.objects.extend(placed);
                    }
                    Err(Failure::Broken(_)) => {
                        collector.note_missing(MissingInput::File(path.clone()));
                    }
                    Err(failure) => return Err(failure),
                }
            }
        }
        Ok(())
    }

    fn manifests(&self) -> Option<&Files> {
        Some(&self.files)
    }
}

/// Returns the object under its final name, or `None` if a patch deletes it.
fn place(mut object: Object, placement: &Placement, variables: &Variables) -> Option<Arc<Object>> {
    let mut identity = placement.identity_of(&object.identity)?;
    if !variables.known.is_empty() {
        for text in [&mut identity.name, &mut identity.namespace] {
            if let Ok(expanded) = Substitution::new(variables).expand(text) {
                *text = expanded;
            }
        }
    }
    if identity != object.identity {
        object.rename(identity);
    }
    Some(Arc::new(object))
}
