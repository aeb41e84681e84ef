//! The steps that remain of a procedure. A procedure builds a plan, and the runner shows it and takes its first stage.

use std::collections::HashSet;

use super::step::{Step, Write};

#[derive(Default)]
pub struct Plan {
    /// The cluster is read again after each stage. No stage is empty.
    stages: Vec<Vec<Step>>,
    notes: Vec<String>,
}

impl Plan {
    /// Adds a step that is taken once all earlier ones have had their effect.
    pub fn then(&mut self, step: Step) {
        self.stages.push(vec![step]);
    }

    /// Adds steps that are taken with no reading between them. Each must be safe even if another has lost a race.
    pub fn then_all(&mut self, steps: Vec<Step>) {
        if !steps.is_empty() {
            self.stages.push(steps);
        }
    }

    /// Adds like writes as one step, unless there are none.
    pub fn then_writes(&mut self, description: String, writes: Vec<Write>) {
        if !writes.is_empty() {
            self.then(Step::writes(description, writes));
        }
    }

    /// Adds something that the user should know before agreeing.
    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// Adds the steps and the notes of another plan, after these.
    pub fn append(&mut self, later: Self) {
        self.stages.extend(later.stages);
        self.notes.extend(later.notes);
    }

    /// Joins plans that do not depend on each other, so that they advance together and the cluster is read no more
    /// often than for the longest of them. A step that several of them have at the same stage is taken once.
    pub fn side_by_side(plans: Vec<Self>) -> Self {
        let mut joined = Self::default();
        let mut known_steps = HashSet::new();
        for plan in plans {
            for (position, mut steps) in plan.stages.into_iter().enumerate() {
                steps.retain(|step| known_steps.insert((position, step.description().to_owned())));
                match joined.stages.get_mut(position) {
                    Some(stage) => stage.extend(steps),
                    None => joined.stages.push(steps),
                }
            }
            joined.notes.extend(plan.notes);
        }
        joined
    }

    pub fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flatten()
    }

    /// The steps to take now. There are none once the procedure is done.
    pub fn next_steps(&self) -> &[Step] {
        self.stages.first().map_or(&[], Vec::as_slice)
    }

    /// One line for each step, and then one for each note. A plan with no steps has no lines.
    pub fn lines(&self) -> Vec<String> {
        if self.is_empty() {
            return Vec::new();
        }
        let steps = self.steps().map(|step| step.description().to_owned());
        let notes = self.notes.iter().map(|note| format!("note: {note}"));
        steps.chain(notes).collect()
    }
}
