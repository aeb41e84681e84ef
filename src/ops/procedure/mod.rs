//! What the commands that take several writes have in common.
//!
//! Each shows a plan and asks. It then reads the cluster, takes the steps that follow from what it read, and reads
//! again. Since it remembers nothing, it can be cut off anywhere and run again.

pub mod objects;
pub mod ownership;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::consent::Consent;
use crate::object::text::printable;
use crate::output::{self, Format, Status};

/// For waiting on a controller or a pod, or for losing races, at one step.
const PATIENCE: Duration = Duration::from_mins(5);
/// Bounds a run whose steps someone keeps undoing.
const MAX_ROUNDS: usize = 2_000;
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];
/// After this long at one step, the user is told what it is.
const SILENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Manner {
    pub consent: Consent,
    pub format: Format,
}

pub struct Plan<'a> {
    pub command: &'a str,
    pub subject: &'a str,
    /// In words. None, if there is nothing to do.
    pub steps: &'a [String],
}

impl Plan<'_> {
    /// Shows the plan, asks, and repeats `round` until that finds nothing to do. Gives whether the work is done.
    ///
    /// `round` gives the purpose of the first step that it took.
    pub async fn carry_out(
        &self,
        manner: Manner,
        round: impl AsyncFnMut() -> Result<Option<String>>,
    ) -> Result<bool> {
        let Self {
            command,
            subject,
            steps,
        } = self;
        if steps.is_empty() {
            return Ok(true);
        }
        let lines = Vec::from_iter(steps.iter().map(|step| printable(step, 1_000)));
        let text = format!("The plan for {subject}:\n  {}\n", lines.join("\n  "));
        match manner.format {
            Format::Human => output::print(&text)?,
            Format::Json if manner.consent == Consent::Ask => eprint!("{text}"),
            Format::Json => {}
        }
        if manner.consent == Consent::DryRun || !manner.consent.goes_on(command, "Carry it out?")? {
            return Ok(false);
        }
        repeat(round).await.with_context(|| {
            format!("{command} is not done with {subject}; run it again to finish")
        })?;
        Ok(true)
    }
}

async fn repeat(mut round: impl AsyncFnMut() -> Result<Option<String>>) -> Result<()> {
    let (mut rounds, mut step, mut since, mut was_told) = (0, String::new(), Instant::now(), false);
    while let Some(purpose) = round().await? {
        if purpose != step {
            (step, since, was_told) = (purpose, Instant::now(), false);
        }
        rounds += 1;
        ensure!(
            since.elapsed() < PATIENCE && rounds < MAX_ROUNDS,
            "gave up at this step: {step}"
        );
        if since.elapsed() > SILENCE && !std::mem::replace(&mut was_told, true) {
            eprintln!("Still at this step: {}", printable(&step, 1_000));
        }
        tokio::time::sleep((since.elapsed() / 4).clamp(PAUSES[0], PAUSES[1])).await;
    }
    Ok(())
}

impl Manner {
    /// Prints `report` as JSON, or else `outcome`. A plan that was not carried out is a finding.
    pub fn conclude(
        self,
        done: bool,
        report: &impl serde::Serialize,
        outcome: &[String],
    ) -> Result<Status> {
        let line = |line: &String| printable(line, 1_000).into_owned() + "\n";
        match self.format {
            Format::Json => output::json(report)?,
            Format::Human if done => output::print(&String::from_iter(outcome.iter().map(line)))?,
            Format::Human => output::print("Nothing was changed.\n")?,
        }
        Ok(Status::of((!done).into(), 0))
    }
}
