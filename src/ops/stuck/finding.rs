//! All that `stuck` says of one sync. Its fields are the command's JSON output.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::folding::Group;
use super::outage::Outages;
use crate::gitops::{SyncKind, SyncName};
use crate::ops::sync::data::danger_of_syncing;
use crate::ops::sync::{
    Cause, Fault, Redactor, Remedy, SecretReader, Survey, SyncStatus, remedy, tool_for,
};

/// What the findings share, so that no namespace is read twice.
#[derive(Default)]
pub struct Readers {
    secrets: SecretReader,
    outages: Outages,
}

#[derive(Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub sync: SyncName,
    pub since: Option<Timestamp>,
    pub causes: Vec<ShownCause>,
    /// One sentence for each Service that the stuck sync has already left without pods.
    pub down: BTreeSet<String>,
    pub notes: Vec<String>,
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
    fn of(cause: &Cause, redactor: &Redactor) -> Self {
        Self {
            object: cause.object.as_ref().map(ToString::to_string),
            fields: cause.fields().to_vec(),
            problem: cause.explain(redactor),
        }
    }
}

enum NextStep {
    Mend,
    /// `mend` needs the user's own upgrade.
    MendWithCommand,
    /// Nothing is known of the error.
    FixAndRetry,
    Steps(String),
}

impl Finding {
    /// Builds the finding for a group. `flags` are appended to the suggested `mend` command. Errors in reading the
    /// sync's objects are recorded in `survey`, so that the sync is still listed.
    pub async fn of(survey: &Survey, readers: &Readers, group: Group, flags: &str) -> Self {
        let Group { sync, waiting } = group;
        let next_step = next_step(survey, &sync).await.unwrap_or_else(|error| {
            survey.record_error(&error);
            NextStep::FixAndRetry
        });
        let down = readers
            .outages
            .of(survey, &sync)
            .await
            .unwrap_or_else(|error| {
                survey.record_error(&error);
                BTreeSet::new()
            });
        let redactor = readers.secrets.redactor_for(&survey.cluster, &sync).await;
        let redactor = redactor.unwrap_or_else(|error| {
            survey.record_error(&error);
            Redactor::default()
        });

        let mend = format!("{}{flags}", sync.name.mend_command());
        let mut command = None;
        let next = match next_step {
            NextStep::Mend => command.insert(mend).clone(),
            NextStep::MendWithCommand => {
                format!(
                    "Run `{mend} -- COMMAND`, where COMMAND is your usual `helm upgrade` command."
                )
            }
            NextStep::FixAndRetry if sync.name.kind == SyncKind::Release => {
                "Fix what the error names, and upgrade again.".to_owned()
            }
            NextStep::FixAndRetry => {
                format!(
                    "Fix what the error names. If that needs no new commit, run `{mend}` to retry the sync."
                )
            }
            NextStep::Steps(steps) => format!("{steps}."),
        };
        Self {
            causes: sync
                .causes
                .iter()
                .map(|cause| ShownCause::of(cause, &redactor))
                .collect(),
            waiting: waiting.into_iter().map(|status| status.name).collect(),
            since: sync.since,
            sync: sync.name,
            notes: sync.notes,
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
    if let Some(steps) = danger_of_syncing(survey, sync).await? {
        return Ok(NextStep::Steps(steps));
    }
    if remedies.is_empty() {
        return Ok(NextStep::FixAndRetry);
    }
    if !tool.can_sync() && remedies.iter().any(Remedy::needs_sync) {
        return Ok(NextStep::MendWithCommand);
    }
    Ok(NextStep::Mend)
}
