//! A *job* is the work that renders one root, with all of its inputs. Roots with equal jobs render alike, so one run
//! serves them all, on both sides of the change.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::chart::{HelmTemplate, ValuesFile};
use super::collector::{Collector, JobOutput, PostProcessing};
use super::runner::Runner;
use super::step::RenderSteps;
use crate::output::progress;
use crate::render::failure::Failure;
use crate::render::missing::MissingInput;
use crate::render::object::Object;
use crate::repo::File;

pub type Jobs = HashSet<Arc<Job>>;
pub type JobResult = Result<Arc<JobOutput>, Failure>;
pub type JobResults = HashMap<Arc<Job>, JobResult>;

#[derive(Default, PartialEq, Eq, Hash)]
pub struct Job {
    /// The runs of kustomize or Helm, or the sets of plain manifests. Only an Application with several sources has more
    /// than one.
    pub steps: RenderSteps,
    pub post_processing: PostProcessing,
    /// What was already known to be missing when the job was planned.
    pub missing_inputs: BTreeSet<MissingInput>,
    /// Whether to keep every object when several have the same identity. That is for manifests that no known tool
    /// applies.
    pub keeps_duplicates: bool,
}

/// Runs the jobs in parallel. This fails only if a job's failure is fatal.
pub fn run_jobs(jobs: Jobs, runner: &Runner) -> Result<JobResults> {
    let progress_bar = progress("rendering", jobs.len());
    jobs.into_par_iter()
        .map(|job| {
            let result = job.run(runner);
            progress_bar.inc(1);
            match result {
                Err(failure) if failure.is_fatal() => Err(failure.into()),
                result => Ok((job, result.map(Arc::new))),
            }
        })
        .collect()
}

impl Job {
    pub fn run(&self, runner: &Runner) -> Result<JobOutput, Failure> {
        let mut collector = Collector::new(&self.post_processing, runner.budget);
        collector
            .output
            .missing_inputs
            .clone_from(&self.missing_inputs);
        for step in &self.steps {
            let Err(failure) = step.run(runner, &mut collector) else {
                continue;
            };
            match (self.without_secrets(failure), step.helm_templates().first()) {
                (Failure::Unknown(reason), Some(template)) if self.steps.len() > 1 => {
                    let description = format!("one source ({reason})");
                    collector.note_missing(MissingInput::of_part(template.part(), description));
                }
                (failure, _) => return Err(blame_missing_input(failure, &collector.output)),
            }
        }

        let mut output = collector.output;
        output
            .objects
            .retain(|object| !object.identity.name.is_empty());
        if !self.keeps_duplicates {
            keep_last_of_each_name(&mut output.objects);
        }
        Ok(output)
    }

    /// Redacts a failure that may quote a Secret. Both kustomize and Helm quote their input when they fail.
    fn without_secrets(&self, failure: Failure) -> Failure {
        let may_quote_manifest = matches!(failure, Failure::Refused { .. });
        let may_quote_secret = !self.post_processing.secrets.is_empty()
            || (may_quote_manifest && self.manifests().any(|file| file.may_hold_secret()));
        if may_quote_secret {
            failure.redacted()
        } else {
            failure
        }
    }

    pub fn may_be_random(&self) -> bool {
        self.steps.iter().any(|step| step.may_be_random())
    }

    pub fn helm_templates(&self) -> impl Iterator<Item = &HelmTemplate> {
        self.steps.iter().flat_map(|step| step.helm_templates())
    }

    /// The files that are manifests or kustomizations as they are written.
    pub fn manifests(&self) -> impl Iterator<Item = &Arc<File>> {
        self.manifests_by_path().map(|(_, file)| file)
    }

    pub fn manifests_by_path(&self) -> impl Iterator<Item = (&PathBuf, &Arc<File>)> {
        self.steps
            .iter()
            .filter_map(|step| step.manifests())
            .flatten()
    }

    /// The manifests, and the files and values of the charts.
    pub fn files(&self) -> impl Iterator<Item = &Arc<File>> {
        self.manifests()
            .chain(self.helm_templates().flat_map(files_of_template))
    }
}

fn files_of_template(template: &HelmTemplate) -> impl Iterator<Item = &Arc<File>> {
    let values_files = template
        .values_files
        .iter()
        .filter_map(|values| match values {
            ValuesFile::Given(file) => Some(file),
            ValuesFile::InChart { .. } => None,
        });
    template.chart.files.values().chain(values_files)
}

/// Downgrades a failure to `Unknown` if an input was missing. The root may work in the cluster, which has that input.
fn blame_missing_input(failure: Failure, output: &JobOutput) -> Failure {
    let seems_broken = matches!(failure, Failure::Broken(_) | Failure::Refused { .. });
    match output.missing_inputs.first() {
        Some(missing) if seems_broken => Failure::Unknown(format!("without {missing}, {failure}")),
        _ => failure,
    }
}

/// Removes all but the last object of each identity. If two sources of an Application have the same object, Argo CD
/// takes the last.
fn keep_last_of_each_name(objects: &mut Vec<Arc<Object>>) {
    let mut seen = HashSet::new();
    objects.reverse();
    objects.retain(|object| seen.insert(object.identity.clone()));
    objects.reverse();
}
