//! The step that runs `kustomize build`. `plan::staging` prepares its files.
//!
//! A *step* is one part of rendering, such as a run of kustomize or Helm.

use std::path::PathBuf;

use super::chart::HelmTemplate;
use super::collector::Collector;
use super::files::Files;
use super::runner::Runner;
use super::step::RenderStep;
use super::{helm, program};
use crate::render::failure::Failure;
use crate::render::missing::MissingInput;
use crate::repo::File;

#[derive(Default, PartialEq, Eq, Hash)]
pub struct KustomizeBuild {
    /// The kustomization to build is in the folder `0`.
    pub files: Files,
    pub charts: Vec<InflatedChart>,
}

/// An entry of a kustomization's `helmCharts`. Helm renders it first, and kustomize gets the result as a resource.
#[derive(PartialEq, Eq, Hash)]
pub struct InflatedChart {
    /// The file among those of the build that gets Helm's output.
    pub output_file: PathBuf,
    pub template: HelmTemplate,
}

impl RenderStep for KustomizeBuild {
    fn run(&self, runner: &Runner, collector: &mut Collector) -> Result<(), Failure> {
        let mut files = self.files.clone();
        for chart in &self.charts {
            let printed = match helm::template(&chart.template, runner, &mut collector.output) {
                Ok(printed) => printed,
                Err(Failure::Unknown(reason)) => {
                    collector.note_missing(MissingInput::Objects(format!("one chart ({reason})")));
                    String::new()
                }
                Err(failure) => return Err(failure),
            };
            files.insert(chart.output_file.clone(), File::new(printed));
        }
        let printed = program::kustomize_build(&files, runner.settings.render_timeout)?;
        collector.add_printed(&printed)
    }

    fn manifests(&self) -> Option<&Files> {
        Some(&self.files)
    }

    fn helm_templates(&self) -> Vec<&HelmTemplate> {
        self.charts.iter().map(|chart| &chart.template).collect()
    }
}
