//! Masks the values that a chart makes at random or from the clock, so that `check` does not mistake them for a change.
//! They are found by rendering the chart a second time, which is the last thing that `render` does.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::object::Object;
use super::rendering::Rendering;
use super::root::Root;
use super::run::{JobOutput, Jobs, Runner, run_jobs};
use crate::manifest::Identity;
use crate::repo::Change;

/// Takes the place of such a value. It has the form of a Flux variable, so it counts as a value that is not known.
pub const RANDOM: &str = "${RANDOM}";

/// Renders charts again and masks the values that differ. Both sides are rendered again, to also catch a timestamp that
/// changed between the first renders of the two sides.
pub fn mask_random_values(
    rendering: &mut Rendering,
    change: &Change,
    runner: &Runner,
) -> Result<()> {
    let mut jobs = Jobs::new();
    for root in rendering.all_roots() {
        if shows_differences(root, change)
            && let Ok(job) = &root.plan().job
            && job.may_be_random()
        {
            jobs.insert(job.clone());
        }
    }
    let second_results = run_jobs(jobs, runner)?;

    for side in [&mut rendering.sides.before, &mut rendering.sides.after] {
        for node in &mut side.graph.nodes {
            if let Ok(job) = &node.plan.job
                && let Some(Ok(second)) = second_results.get(job)
                && let Some(first) = node.output()
            {
                node.result = Some(Ok(Arc::new(masked_output(first, second))));
            }
        }
    }
    Ok(())
}

/// Whether `check` will compare the root's objects with different ones. With no base, those are a live cluster's.
fn shows_differences(root: Root, change: &Change) -> bool {
    if !root.needs_comparison() || !root.is_rendered() {
        return false;
    }
    match root.partner() {
        Some(partner) => partner.is_rendered() && partner.objects() != root.objects(),
        None => !change.has_before,
    }
}

/// Returns `first` with the values that differ in `second` masked. An object whose name is random is left out.
fn masked_output(first: &JobOutput, second: &JobOutput) -> JobOutput {
    let second_values: HashMap<&Identity, &Value> = second
        .objects
        .iter()
        .map(|object| (&object.identity, &object.value))
        .collect();
    let mut objects = Vec::new();
    for object in &first.objects {
        if let Some(second_value) = second_values.get(&object.identity) {
            objects.push(masked_object(object, second_value));
        }
    }
    JobOutput {
        objects,
        ..first.clone()
    }
}

fn masked_object(object: &Arc<Object>, second_value: &Value) -> Arc<Object> {
    let mut masked = object.clone();
    for difference in json_patch::diff(&object.value, second_value).iter() {
        let value = &mut Arc::make_mut(&mut masked).value;
        if let Some(random) = value.pointer_mut(difference.path().as_str()) {
            *random = RANDOM.into();
        }
    }
    masked
}
