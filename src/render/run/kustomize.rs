//! The step that runs `kustomize build`. `plan::staging` prepares its files.
//!
//! A *step* is one part of rendering, such as a run of kustomize or Helm.

use std::path::PathBuf;

use serde_json::json;

use super::chart::HelmTemplate;
use super::collector::Collector;
use super::files::Files;
use super::runner::Runner;
use super::step::RenderStep;
use super::{helm, program};
use crate::render::failure::Failure;
use crate::render::missing::MissingInput;
use crate::repo::{Budget, File};

/// From version 5.8 on, kustomize puts this on the output of `helmCharts`, and leaves the namespace of such objects
/// alone.
const FROM_HELM_ANNOTATION: &str = "internal.config.kubernetes.io/helm-generated";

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
                Ok(printed) => marked_as_from_helm(printed, runner.budget)?,
                Err(Failure::Unknown(reason)) => {
                    let description = format!("one chart ({reason})");
                    let part = chart.template.part();
                    collector.note_missing(MissingInput::of_part(part, description));
                    String::new()
                }
                Err(failure) => return Err(failure),
            };
            files.insert(chart.output_file.clone(), File::new(printed));
        }
        let printed = program::kustomize_build(&files, runner.settings.render_timeout)?;
        // An older kustomize does not know the annotation, and so leaves it in.
        let leftover = format!("    {FROM_HELM_ANNOTATION}: \"true\"\n");
        collector.add_printed(&printed.replace(&leftover, ""))
    }

    fn manifests(&self) -> Option<&Files> {
        Some(&self.files)
    }

    fn helm_templates(&self) -> Vec<&HelmTemplate> {
        self.charts.iter().map(|chart| &chart.template).collect()
    }
}

/// Annotates Helm's output as kustomize would if it had run Helm itself.
fn marked_as_from_helm(printed: String, budget: &Budget) -> Result<String, Failure> {
    let file = File::new(printed);
    let parsed = file.parsed().map_err(|problem| {
        Failure::Broken(format!(
            "a chart renders as text that is no YAML ({problem})"
        ))
    })?;
    budget.spend_on_aliases(parsed.aliased_bytes)?;
    let annotation = json!({"metadata": {"annotations": {FROM_HELM_ANNOTATION: "true"}}});
    let mut marked = String::new();
    for manifest in &parsed.manifests {
        let mut object = manifest.to_value();
        json_patch::merge(&mut object, &annotation);
        marked.extend(["---\n", &object.to_string(), "\n"]);
    }
    Ok(marked)
}
