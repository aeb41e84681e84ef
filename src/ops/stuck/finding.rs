//! All that `stuck` says of one sync. Its fields are the command's JSON output.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::folding::Group;
use super::outage::services_without_pods;
use crate::gitops::{SyncKind, SyncName};
use crate::ops::sync::{Cause, Fault, Remedy, Survey, SyncStatus, remedy, tool_for};

#[derive(Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub sync: SyncName,
    pub since: Option<Timestamp>,
    pub causes: Vec<ShownCause>,
    /// One sentence for each Service that the stuck sync has already left without pods.
    pub down: BTreeSet<String>,
    pub next: String,
    /// The `mend` command, if running it is the whole next step.
    pub command: Option<String>,
    pub waiting: Vec<SyncName>,
}

#[derive(Serialize)]
pub struct ShownCause {
    pub object: Option<String>,
    pub fields: Vec<String>,
    pub problem: String,
}

impl ShownCause {
    fn of(cause: &Cause) -> Self {
        Self {
            object: cause.object.as_ref().map(ToString::to_string),
            fields: cause.fields().to_vec(),
            problem: cause.problem.clone(),
        }
    }
}

enum NextStep {
    Mend,
    /// `mend` needs the user's own upgrade.
    MendWithCommand,
    /// Nothing is known of the error.
    PutRightAndRetry,
    Steps(String),
}

impl Finding {
    /// Builds the finding for a group. `flags` are appended to the suggested `mend` command. Errors in reading the
    /// sync's objects are recorded in `survey`, so that the sync is still listed.
    pub async fn of(survey: &Survey, group: Group, flags: &str) -> Self {
        let Group { sync, waiting } = group;
        let next_step = next_step(survey, &sync).await.unwrap_or_else(|error| {
            survey.record_error(&error);
            NextStep::PutRightAndRetry
        });
        let down = services_without_pods(survey, &sync)
            .await
            .unwrap_or_else(|error| {
                survey.record_error(&error);
                BTreeSet::new()
            });

        let mend = format!("{}{flags}", sync.name.mend_command());
        let mut command = None;
        let next = match next_step {
            NextStep::Mend => command.insert(mend).clone(),
            NextStep::MendWithCommand => {
                format!("Run `{mend} -- COMMAND`, with your own helm upgrade as COMMAND.")
            }
            NextStep::PutRightAndRetry if sync.name.kind == SyncKind::Release => {
                "Put right what the error names, and upgrade again.".to_owned()
            }
            NextStep::PutRightAndRetry => {
                format!(
                    "Put right what the error names. If that takes no commit, `{mend}` has it tried again."
                )
            }
            NextStep::Steps(steps) => format!("{steps}."),
        };
        Self {
            causes: sync.causes.iter().map(ShownCause::of).collect(),
            waiting: waiting.into_iter().map(|status| status.name).collect(),
            since: sync.since,
            sync: sync.name,
            down,
            next,
            command,
        }
    }
}

async fn next_step(survey: &Survey, sync: &SyncStatus) -> Result<NextStep> {
    let tool = tool_for(sync.name.kind);
    let is_unfinished_run = |cause: &Cause| matches!(cause.fault, Fault::UnfinishedMend);
    if sync.causes.iter().any(is_unfinished_run) {
        return Ok(match sync.name.kind {
            SyncKind::Release => NextStep::MendWithCommand,
            _ => NextStep::Mend,
        });
    }

    let mut remedies = Vec::new();
    for cause in &sync.causes {
        match remedy::for_cause(survey, tool.as_ref(), sync, cause).await? {
            Remedy::Decline(steps) => return Ok(NextStep::Steps(steps)),
            Remedy::Retry => {}
            remedy => remedies.push(remedy),
        }
    }
    if let Some(steps) = remedy::danger_of_syncing(survey, sync).await? {
        return Ok(NextStep::Steps(steps));
    }
    if remedies.is_empty() {
        return Ok(NextStep::PutRightAndRetry);
    }
    if !tool.can_sync() && remedies.iter().any(Remedy::needs_sync) {
        return Ok(NextStep::MendWithCommand);
    }
    Ok(NextStep::Mend)
}
