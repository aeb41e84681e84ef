//! What a transfer has set out to do, kept in an annotation of its volume. It is a stored format.
//!
//! It stays there once the transfer is finished. Otherwise a second `restore` would find the displaced volume, and swap
//! the two back.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::place::Place;
use crate::object::text::shell_word;
use crate::ops::procedure::objects::{name_of, text, uid_of};

pub const JOURNAL_KEY: &str = "gitops-guard.io/transfer";
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Command {
    Restore,
    Move,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    version: u32,
    /// A copy of the volume, as from a backup, has no part in it.
    volume_uid: String,
    /// The volume's resourceVersion when the plan was made, which tells one transfer from the next.
    pub id: String,
    pub command: Command,
    pub from: Place,
    /// Of the claim that had the volume.
    pub from_uid: String,
    pub to: Place,
    /// The reclaim policy that the volume ends with.
    pub policy: String,
    /// The target as it was before it was deleted.
    pub claim: Option<Value>,
    /// By name.
    pub displaced: BTreeMap<String, Displaced>,
    pub finished: bool,
}

/// A volume that the target had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Displaced {
    pub claim_uid: String,
    pub policy: String,
}

impl Journal {
    pub fn new(command: Command, volume: &Value, from: Place, to: Place, policy: String) -> Self {
        Self {
            version: VERSION,
            volume_uid: text(uid_of(volume)).to_owned(),
            id: text(&volume["metadata"]["resourceVersion"]).to_owned(),
            command,
            from,
            from_uid: text(&volume["spec"]["claimRef"]["uid"]).to_owned(),
            to,
            policy,
            claim: None,
            displaced: BTreeMap::new(),
            finished: false,
        }
    }

    pub fn of(volume: &Value) -> Result<Option<Self>> {
        let Some(text) = volume["metadata"]["annotations"][JOURNAL_KEY].as_str() else {
            return Ok(None);
        };
        let read = || {
            let stored: Value = serde_json::from_str(text)?;
            ensure!(
                stored["version"] == VERSION,
                "it has version {}, and this release reads {VERSION}",
                stored["version"]
            );
            Ok(serde_json::from_value::<Self>(stored)?)
        };
        let journal = read().with_context(|| {
            format!(
                "cannot read the annotation {JOURNAL_KEY} of the volume {}; remove it to start afresh",
                name_of(volume)
            )
        })?;
        Ok((*uid_of(volume) == journal.volume_uid).then_some(journal))
    }

    pub fn annotation(&self) -> Value {
        json!(json!(self).to_string())
    }

    /// The command that finishes it, in backticks.
    pub fn command_line(&self, volume: &str) -> String {
        let words = [
            &self.from.name,
            &self.from.namespace,
            &self.to.to_string(),
            volume,
        ];
        let [claim, namespace, to, volume] = words.map(shell_word);
        format!(
            "`gitops-guard {} {claim} -n {namespace} --to {to} --volume {volume}`",
            self.command
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELEASED: &str = include_str!("../../../tests/data/released/unfinished-restore.json");

    fn read(text: &str) -> Result<Option<Journal>> {
        Journal::of(&serde_json::from_str(text).unwrap())
    }

    #[test]
    fn the_released_journal_is_read_and_written_the_same() {
        let (journal, volume) = (
            read(RELEASED).unwrap().unwrap(),
            serde_json::from_str::<Value>(RELEASED).unwrap(),
        );
        assert_eq!(
            journal.annotation(),
            volume["metadata"]["annotations"][JOURNAL_KEY]
        );
        assert_eq!(
            journal.command_line("v"),
            "`gitops-guard restore data -n shop --to 'shop/data' --volume v`"
        );
        assert!(
            journal.policy == "Delete" && journal.claim.is_some() && journal.displaced.len() == 1
        );
    }

    #[test]
    fn a_later_version_is_an_error_and_a_copy_has_no_journal() {
        let error = read(&RELEASED.replace(r#"\"version\":1"#, r#"\"version\":2"#)).unwrap_err();
        assert!(
            format!("{error:#}").contains("it has version 2"),
            "{error:#}"
        );
        assert_eq!(
            read(&RELEASED.replace(r#"\"volumeUid\":\""#, r#"\"volumeUid\":\"0"#)).unwrap(),
            None
        );
    }
}
