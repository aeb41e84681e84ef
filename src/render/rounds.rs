//! The main loop of rendering, which `check` calls once. Each round expands the graphs of both sides with what has been
//! rendered so far. Once the graphs stop changing, the round runs the jobs that the schedule asks for, and the loop
//! ends when there are none.
//!
//! A *job* is the work that renders one application.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use super::discovery::discover;
use super::expansion::{Progress, expand};
use super::graph::Graph;
use super::plan::{SharedSources, TemplateEngine};
use super::random::mask_random_values;
use super::remote::RemoteResource;
use super::rendering::Rendering;
use super::run::{JobResults, Jobs, Runner, run_jobs};
use super::schedule::{Schedule, changed_charts_and_values};
use super::separation::entrypoints_to_separate;
use super::settings::Settings;
use super::side::BySide;
use crate::model::Release;
use crate::repo::{BudgetExceeded, Change};

const MAX_ROUNDS: usize = 200;

/// Renders both sides of the change. `release` is the Kubernetes version that is passed to Helm.
pub fn render(change: &Change, settings: &Settings, release: Release) -> Result<Rendering> {
    let runner = Runner::new(settings, release, change)?;
    let templates = TemplateEngine::new(&runner);
    let shared = SharedSources::new(change, settings, &templates)?;
    let (before, after) = rayon::join(
        || discover(change, &change.before, &shared, settings),
        || discover(change, &change.after, &shared, settings),
    );
    let mut changed_helm_inputs = BTreeSet::new();
    if change.has_before {
        changed_helm_inputs.extend(changed_charts_and_values(&before.sources));
        changed_helm_inputs.extend(changed_charts_and_values(&after.sources));
    }

    let mut results = JobResults::new();
    let mut graphs = BySide::<Graph>::default();
    let mut separated = BTreeSet::new();
    for _ in 0..MAX_ROUNDS {
        let nodes_in_base = graphs.before.nodes.iter();
        let names_in_base: HashSet<String> =
            nodes_in_base.map(|node| node.declaration.key()).collect();
        let of_base = Progress {
            results: &results,
            separated: &separated,
            names_in_base: None,
        };
        let of_change = Progress {
            names_in_base: change.has_before.then_some(&names_in_base),
            ..of_base
        };
        let (expanded_before, expanded_after) = rayon::join(
            || expand(&graphs.before, &before, of_base),
            || expand(&graphs.after, &after, of_change),
        );
        let expanded_before = expanded_before?;
        let expanded_after = expanded_after?;
        change.budget.check()?;
        graphs = BySide {
            before: expanded_before.graph,
            after: expanded_after.graph,
        };
        stop_on_fatal_failure(&graphs)?;
        if !expanded_before.is_settled || !expanded_after.is_settled {
            continue;
        }

        let mut rendering = Rendering::new(graphs, change, settings);
        let schedule = Schedule {
            rendering: &rendering,
            results: &results,
            change,
            settings,
            changed_helm_inputs: &changed_helm_inputs,
        };
        let jobs = schedule.next_jobs();
        let unfetched = unfetched_bases_of(&jobs, &rendering);
        if !unfetched.is_empty() {
            runner.remote_bases.fetch_all(&unfetched, &runner.downloads);
        } else if !jobs.is_empty() {
            results.extend(run_jobs(jobs, &runner)?);
        } else {
            let clashing = entrypoints_to_separate(&rendering);
            if clashing.is_subset(&separated) {
                if !settings.list_roots {
                    mask_random_values(&mut rendering, change, &runner)?;
                }
                return Ok(rendering);
            }
            separated.extend(clashing);
        }
        graphs = rendering.into_graphs();
    }
    Err(BudgetExceeded("its roots declare or change one another without end").into())
}

/// The remote bases that have to be fetched before these jobs can run.
fn unfetched_bases_of<'a>(jobs: &Jobs, rendering: &'a Rendering) -> Vec<&'a RemoteResource> {
    let mut bases = Vec::new();
    for root in rendering.all_roots() {
        let plan = root.plan();
        if !plan.unfetched.is_empty() && plan.job.as_ref().is_ok_and(|job| jobs.contains(job)) {
            bases.extend(&plan.unfetched);
        }
    }
    bases
}

fn stop_on_fatal_failure(graphs: &BySide<Graph>) -> Result<()> {
    for node in graphs.both().flat_map(|graph| &graph.nodes) {
        if let Some(failure) = node.failure()
            && failure.is_fatal()
        {
            return Err(failure.clone().into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::side::Side;
    use crate::repo::Tree;

    fn claim(name: &str) -> String {
        format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}}}}")
    }

    #[test]
    fn only_what_changed_or_may_share_its_objects_is_built() {
        let shared = claim("a");
        let other = claim("b");
        let change = Change::between(
            Tree::of(&[
                ("copy.yaml", &shared),
                ("other.yaml", &other),
                ("gone.yaml", &shared),
            ]),
            Tree::of(&[("copy.yaml", &shared), ("other.yaml", &other)]),
        );
        let rendering = render(&change, &Settings::default(), Release::NEWEST_KNOWN).unwrap();
        let built: Vec<String> = rendering
            .roots(Side::Before)
            .filter(|root| root.is_rendered())
            .map(|root| root.to_string())
            .collect();
        assert_eq!(built, ["copy.yaml", "gone.yaml"]);
    }
}
