//! The steps that need no program, since their files already are manifests.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *step* is one part of rendering, such as
//! a run of kustomize or Helm.

use std::path::PathBuf;

use serde_json::Value;

use super::collector::Collector;
use super::files::Files;
use super::runner::Runner;
use super::step::RenderStep;
use crate::render::failure::Failure;
use crate::render::missing::MissingInput;
use crate::repo::File;

/// Files that a GitOps tool applies as they are. One that does not parse fails the root, as it would in the cluster.
#[derive(PartialEq, Eq, Hash)]
pub struct Manifests(pub Files);

/// Files that are taken as they are written, although a program may be meant to process them first. One that does not
/// parse is only noted as missing.
#[derive(PartialEq, Eq, Hash)]
pub struct ManifestsAsWritten(pub Files);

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
            collector
                .add_file(path, file)
                .map_err(|failure| match failure {
                    Failure::Broken(problem) => {
                        Failure::Broken(format!("{}: {problem}", path.display()))
                    }
                    other => other,
                })?;
        }
        Ok(())
    }

    fn manifests(&self) -> Option<&Files> {
        Some(&self.0)
    }
}

impl RenderStep for ManifestsAsWritten {
    fn run(&self, _runner: &Runner, collector: &mut Collector) -> Result<(), Failure> {
        for (path, file) in &self.0 {
            match collector.add_file(path, file) {
                Ok(()) => {}
                Err(Failure::Broken(_)) => collector.note_missing(MissingInput::File(path.clone())),
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }

    fn manifests(&self) -> Option<&Files> {
        Some(&self.0)
    }
}
