//! `gitops-guard restore` and `gitops-guard move`
//!
//! Both give a volume to a claim of some name. `move` first deletes the claim that still has the volume, and from there
//! on they are one.

mod choice;
mod disposal;
mod fit;
mod journal;
mod place;
mod plan;
mod saved;
mod state;
mod step;
mod storage;

use anyhow::{Context, Result};
pub use choice::Request;
use disposal::Disposal;
use jiff::Timestamp;
pub use journal::{Command, JOURNAL_KEY, Journal};
pub use place::{Place, Target};
use serde::Serialize;
use serde_json::Value;
use state::{Objects, State};

use super::procedure::objects::{name_of, view};
use super::procedure::{Manner, Plan};
use crate::cluster::Cluster;
use crate::output::Status;
use crate::rules::data::trash::record::{Record, restore_command};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    volume: &'a str,
    from: &'a Place,
    to: &'a Place,
    plan: &'a [String],
    done: bool,
    /// False while the volume waits for a claim of that name.
    bound: bool,
    displaced: Vec<Displaced<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Displaced<'a> {
    volume: &'a str,
    /// `None` for one that stays until someone deletes it.
    until: Option<Timestamp>,
}

pub async fn run(cluster: &Cluster, request: &Request<'_>, manner: Manner) -> Result<Status> {
    let (objects, command) = (Objects::new(cluster), request.command.to_string());
    let subject = format!("the claim {}", request.from);
    let prepare = async {
        let (volume, intent) = choice::choose(&objects, request).await?;
        let (state, disposal) = (
            objects.state(&volume, &intent).await?,
            Disposal::of(cluster).await,
        );
        let plan = plan::rehearse(&objects, &state, &disposal).await?;
        anyhow::Ok((volume, intent, state, disposal, plan))
    };
    let (volume, intent, mut state, disposal, mut plan) = prepare
        .await
        .with_context(|| format!("cannot {command} {subject}"))?;
    if !plan.is_empty() {
        plan.extend(plan::cautions(&state));
    }

    let round = async || {
        state = objects.state(&volume, &intent).await?;
        let steps = step::next(&state, &disposal)?;
        for step in &steps {
            step.take(&objects, &state, &disposal).await?;
        }
        Ok(steps.first().map(|step| step.purpose(&state)))
    };
    let done = Plan {
        command: &command,
        subject: &subject,
        steps: &plan,
    }
    .carry_out(manner, round)
    .await?;
    let report = Report::new(&state, &plan, done);
    manner.conclude(done, &report, &report.outcome())
}

impl<'a> Report<'a> {
    fn new(
        State {
            volume,
            journal,
            target,
            displaced,
            ..
        }: &'a State,
        plan: &'a [String],
        done: bool,
    ) -> Self {
        let fate = |other: &'a Value| Displaced {
            volume: name_of(other),
            until: view(other, Record::in_force).map(|record| record.until),
        };
        Self {
            volume: name_of(volume),
            from: &journal.from,
            to: &journal.to,
            plan,
            done,
            bound: target
                .claim()
                .is_some_and(|claim| storage::are_bound(volume, claim)),
            displaced: displaced
                .iter()
                .filter(|other| storage::claim_of(other) == journal.to)
                .map(fate)
                .collect(),
        }
    }

    fn outcome(&self) -> Vec<String> {
        let Self { volume, to, .. } = self;
        let already = if self.plan.is_empty() { " already" } else { "" };
        let mut lines = vec![if self.bound {
            format!("The claim {to}{already} has the volume {volume}.")
        } else {
            format!(
                "The volume {volume} is{already} reserved for the next claim {to}. Put that in Git, and sync."
            )
        }];
        for Displaced { volume, until } in &self.displaced {
            let fate = until.map_or("retained until you delete it".to_owned(), |it| {
                format!("in the trash until {it}")
            });
            let back = restore_command(&to.namespace, &to.name, volume);
            lines.push(format!(
                "The volume that it had, {volume}, is {fate}. To swap back, run {back}."
            ));
        }
        lines
    }
}
