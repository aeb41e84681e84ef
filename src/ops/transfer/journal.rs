//! The journal records the plan of a transfer (a `restore` or `move`) in an annotation of its volume. Later versions of
//! gitops-guard must be able to read it.
//!
//! The journal stays there once the transfer is finished. Otherwise a second `restore` would find the displaced volume,
//! and swap the two back.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::object::text::shell_word;
use crate::ops::storage::{ClaimName, Volume};
use crate::rules::storage::record::JOURNAL_KEY;

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TransferCommand {
    Restore,
    Move,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    version: u32,
    /// The uid of the volume that the journal was written for. A copy of the volume, such as one from a backup, has the
    /// annotation too but another uid, and its journal is ignored.
    volume_uid: String,
    /// Distinguishes successive transfers of one volume. It is the volume's resourceVersion when the plan was made.
    id: String,
    pub command: TransferCommand,
    pub from: ClaimName,
    /// The uid of the claim that had the volume. It is empty if the volume was only reserved.
    pub from_uid: String,
    pub to: ClaimName,
    /// The reclaim policy that the volume ends with.
    #[serde(rename = "policy")]
    pub final_policy: String,
    /// The target claim as it was before the transfer deleted it.
    #[serde(rename = "claim")]
    pub saved_claim: Option<Value>,
    /// The volumes that the target had, by their names.
    pub displaced: BTreeMap<String, DisplacedEntry>,
    pub finished: bool,
}

/// How a volume was before the transfer displaced it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DisplacedEntry {
    pub claim_uid: String,
    pub policy: String,
}

impl Journal {
    pub fn new(
        command: TransferCommand,
        volume: &Volume,
        from: ClaimName,
        to: ClaimName,
        final_policy: String,
    ) -> Self {
        Self {
            version: VERSION,
            volume_uid: volume.uid().to_owned(),
            id: volume.resource_version().to_owned(),
            command,
            from,
            from_uid: volume.claim_uid().unwrap_or_default().to_owned(),
            to,
            final_policy,
            saved_claim: None,
            displaced: BTreeMap::new(),
            finished: false,
        }
    }

    /// The journal of the volume's latest transfer, if it has had one.
    pub fn of(volume: &Volume) -> Result<Option<Self>> {
        let Some(text) = volume.annotation(JOURNAL_KEY) else {
            return Ok(None);
        };
        let journal = Self::parse(text).with_context(|| {
            let advice = if has_newer_version(text) {
                "use a newer gitops-guard"
            } else {
                "remove it to start afresh"
            };
            format!(
                "cannot read the annotation {JOURNAL_KEY} of the volume {}; {advice}",
                volume.name()
            )
        })?;
        if journal.volume_uid != volume.uid() {
            return Ok(None);
        }
        Ok(Some(journal))
    }

    fn parse(text: &str) -> Result<Self> {
        let stored: Value = serde_json::from_str(text)?;
        ensure!(
            stored["version"] == VERSION,
            "it has version {}, and this release reads {VERSION}",
            stored["version"]
        );
        Ok(serde_json::from_value(stored)?)
    }

    /// Whether both journals describe the same transfer. The target is compared as well as the id, since two runs that
    /// start at once read the same resourceVersion, and so have the same id.
    pub fn is_same_transfer(&self, other: &Self) -> bool {
        self.id == other.id && self.to == other.to
    }

    pub fn to_annotation(&self) -> String {
        json!(self).to_string()
    }

    /// The command that finishes this transfer, in backticks.
    pub fn command_line(&self, volume: &str) -> String {
        command_line(self.command, &self.from, &self.to, volume)
    }
}

/// Whether a newer gitops-guard wrote this journal. Such a journal may hold the only copy of a deleted claim, so the
/// user must not be told to remove it.
fn has_newer_version(text: &str) -> bool {
    let stored: Value = serde_json::from_str(text).unwrap_or_default();
    stored["version"].as_u64() > Some(u64::from(VERSION))
}

/// A `restore` or `move` that the user can paste, in backticks.
pub fn command_line(
    command: TransferCommand,
    from: &ClaimName,
    to: &ClaimName,
    volume: &str,
) -> String {
    format!(
        "`gitops-guard {command} {} -n {} --to {} --volume {}`",
        shell_word(&from.name),
        shell_word(&from.namespace),
        shell_word(&to.to_string()),
        shell_word(volume)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELEASED: &str = include_str!("../../../tests/data/released/unfinished-restore.json");

    fn journal_of(volume: &str) -> Result<Option<Journal>> {
        Journal::of(&Volume::parse(volume.to_owned()).unwrap())
    }

    #[test]
    fn the_released_journal_is_read_and_written_the_same() {
        let volume = Volume::parse(RELEASED.to_owned()).unwrap();
        let journal = Journal::of(&volume).unwrap().unwrap();
        assert_eq!(
            journal.to_annotation(),
            volume.annotation(JOURNAL_KEY).unwrap()
        );
        assert_eq!(
            journal.command_line("v"),
            "`gitops-guard restore data -n shop --to 'shop/data' --volume v`"
        );
        assert_eq!(journal.final_policy, "Delete");
        assert!(journal.saved_claim.is_some());
        assert_eq!(journal.displaced.len(), 1);
    }

    #[test]
    fn the_advice_for_a_damaged_journal_is_to_remove_it() {
        let damaged = RELEASED.replace(r#"\"version\":1"#, r#"\"version\":"#);
        let error = format!("{:#}", journal_of(&damaged).unwrap_err());
        assert!(error.contains("remove it to start afresh"), "{error}");
    }

    #[test]
    fn a_later_version_is_an_error_and_a_copy_has_no_journal() {
        let later_version = RELEASED.replace(r#"\"version\":1"#, r#"\"version\":2"#);
        let error = format!("{:#}", journal_of(&later_version).unwrap_err());
        assert!(error.contains("it has version 2"), "{error}");
        assert!(error.contains("use a newer gitops-guard"), "{error}");

        let copy = RELEASED.replace(r#"\"volumeUid\":\""#, r#"\"volumeUid\":\"0"#);
        assert_eq!(journal_of(&copy).unwrap(), None);
    }
}
