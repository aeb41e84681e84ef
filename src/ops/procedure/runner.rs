//! Runs a procedure: shows its plan, asks, takes its steps, and prints its summary.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::definition::{Ending, Procedure, Summary, Title};
use super::plan::Plan;
use super::step::{Attempt, Step};
use crate::cluster::{Cluster, WriteMode};
use crate::object::text::printable;
use crate::ops::consent::Consent;
use crate::output::{self, Format, Status};

/// How long one step may wait for a controller or a pod, or go on losing races.
const STEP_TIMEOUT: Duration = Duration::from_mins(5);
/// How long the guard or a quota gets to learn of an earlier step.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(15);
/// After this long at one step, the user is told which it is.
const QUIET_TIME: Duration = Duration::from_secs(5);
/// How often a run may move on to another step. The limit ends a run whose steps someone keeps undoing.
const MAX_STEP_CHANGES: usize = 2_000;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const MAX_LINE_BYTES: usize = 1_000;

pub type Environment = BTreeMap<&'static str, OsString>;

/// One run of a command, with what its shared flags have said.
pub struct Invocation {
    pub cluster: Cluster,
    /// The value of `-n`.
    pub namespace: Option<String>,
    /// The variables that point Helm at the same cluster as `--kubeconfig` and `--context` do.
    pub helm_environment: Environment,
    pub consent: Consent,
    pub format: Format,
}

#[derive(Serialize)]
struct JsonOutput<'a, S> {
    #[serde(flatten)]
    summary: &'a S,
    plan: &'a [String],
    done: bool,
}

impl Invocation {
    /// The value of `-n`, or else the namespace of the kubeconfig's context.
    pub fn namespace_or_default(&self) -> &str {
        let given = self.namespace.as_deref();
        given.unwrap_or(self.cluster.default_namespace())
    }

    pub async fn run<P: Procedure>(&self, mut procedure: P) -> Result<Status> {
        let title = procedure.title();
        let prepared = self.prepare(&mut procedure).await;
        let (mut snapshot, plan) = prepared.with_context(|| title.cannot_begin())?;
        // These lines are the record of consent: the runner makes no write whose description is not among them.
        let mut shown = plan.lines();

        let heading = format!("The plan for {}:", title.subject);
        let ending = if plan.is_empty() {
            Ending::NothingToDo
        } else if self.propose(&title, &heading, &shown)? {
            let Title {
                command, subject, ..
            } = &title;
            let last = self.carry_out(&mut procedure, &mut shown).await;
            snapshot = last.with_context(|| {
                format!("{command} is not done with {subject}; run it again to finish")
            })?;
            Ending::CarriedOut
        } else {
            Ending::NotCarriedOut
        };

        let summary = procedure.summary(&snapshot);
        self.print_summary(&summary, &shown, ending)?;
        Ok(summary.status(ending))
    }

    /// Makes the first plan, and has the API server judge its writes by dry runs.
    async fn prepare<P: Procedure>(&self, procedure: &mut P) -> Result<(P::Snapshot, Plan)> {
        let snapshot = procedure.read(&self.cluster).await?;
        let plan = procedure.plan(&snapshot)?;
        if !plan.is_empty() {
            procedure.check(&self.cluster, &snapshot).await?;
        }
        for step in plan.steps() {
            // No earlier step has had its effect yet, so a step that is only refused for now has passed.
            step.attempt(&self.cluster, WriteMode::DryRun).await?;
        }
        Ok((snapshot, plan))
    }

    /// Shows steps, and returns whether they may be taken.
    fn propose(&self, title: &Title, heading: &str, lines: &[String]) -> Result<bool> {
        let text = format!("{heading}\n{}", paragraph("  ", lines));
        match self.format {
            Format::Human => output::print(&text)?,
            // Standard output is kept for the JSON, but whoever is asked has to see the plan.
            Format::Json if self.consent == Consent::Ask => eprint!("{text}"),
            Format::Json => {}
        }
        if self.consent == Consent::DryRun {
            return Ok(false);
        }
        self.consent.confirm(&title.command, "Carry it out?")
    }

    /// Takes steps until none remains, and returns the snapshot that showed that.
    async fn carry_out<P: Procedure>(
        &self,
        procedure: &mut P,
        shown: &mut Vec<String>,
    ) -> Result<P::Snapshot> {
        let mut progress = Progress::new();
        loop {
            let snapshot = procedure.read(&self.cluster).await?;
            let plan = procedure.plan(&snapshot)?;
            let Some(first_step) = plan.next_steps().first() else {
                return Ok(snapshot);
            };
            if self.propose_new_steps(&procedure.title(), &plan, shown)? {
                // The user may have taken long to answer, so the snapshot is too old to act on.
                continue;
            }
            progress.begin_round(first_step)?;
            for step in plan.next_steps() {
                let attempt = step.attempt(&self.cluster, WriteMode::Real).await?;
                if let Attempt::RefusedForNow(error) = attempt
                    && progress.time_at_step() > REFUSAL_TIMEOUT
                {
                    return Err(error);
                }
            }
            tokio::time::sleep(progress.pause()).await;
        }
    }

    /// Others change the cluster too, so a later plan can have writes that the first had not, as when a sync has
    /// created a claim. None is made before it has been shown and agreed to. Returns whether there were any.
    fn propose_new_steps(
        &self,
        title: &Title,
        plan: &Plan,
        shown: &mut Vec<String>,
    ) -> Result<bool> {
        let agreed: HashSet<&str> = shown.iter().map(String::as_str).collect();
        let new_lines: Vec<String> = plan
            .steps()
            .filter(|step| !step.is_wait() && !agreed.contains(step.description()))
            .map(|step| step.description().to_owned())
            .collect();
        if new_lines.is_empty() {
            return Ok(false);
        }
        let heading = "The cluster has changed, so the plan has more steps:";
        ensure!(
            self.propose(title, heading, &new_lines)?,
            "its new steps were declined"
        );
        shown.extend(new_lines);
        Ok(true)
    }

    fn print_summary(&self, summary: &impl Summary, plan: &[String], ending: Ending) -> Result<()> {
        let done = ending != Ending::NotCarriedOut;
        if self.format == Format::Json {
            return output::print_json(&JsonOutput {
                summary,
                plan,
                done,
            });
        }
        let lines = if done {
            summary.lines(ending)
        } else {
            summary.lines_without_changes()
        };
        output::print(&output::error_lines(summary.errors()))?;
        output::print(&paragraph("", &lines))
    }
}

/// The lines hold text from the cluster, so whatever could steer a terminal is escaped.
fn paragraph(indent: &str, lines: &[String]) -> String {
    let mut text = String::new();
    for line in lines {
        text.push_str(indent);
        text.push_str(&printable(line, MAX_LINE_BYTES));
        text.push('\n');
    }
    text
}

/// Which step a run is at, and for how long it has been there.
struct Progress {
    step_changes: usize,
    step: String,
    at_step_since: Instant,
    has_told_user: bool,
}

impl Progress {
    fn new() -> Self {
        Self {
            step_changes: 0,
            step: String::new(),
            at_step_since: Instant::now(),
            has_told_user: false,
        }
    }

    /// Fails once the run has stopped getting anywhere.
    fn begin_round(&mut self, step: &Step) -> Result<()> {
        if self.step != step.description() {
            step.description().clone_into(&mut self.step);
            self.at_step_since = Instant::now();
            self.has_told_user = false;
            self.step_changes += 1;
        }
        ensure!(
            self.time_at_step() < STEP_TIMEOUT && self.step_changes < MAX_STEP_CHANGES,
            "gave up at this step: {}",
            self.step
        );
        if self.time_at_step() > QUIET_TIME && !self.has_told_user {
            let step = printable(&self.step, MAX_LINE_BYTES);
            eprintln!("Still at this step: {step}");
            self.has_told_user = true;
        }
        Ok(())
    }

    fn time_at_step(&self) -> Duration {
        self.at_step_since.elapsed()
    }

    /// The longer a step has taken, the less often the cluster is read.
    fn pause(&self) -> Duration {
        (self.time_at_step() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}
