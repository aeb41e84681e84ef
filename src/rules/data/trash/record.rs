//! The annotation that says why a volume is retained, and until when. It is a stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::object::Json;
use crate::object::text::shell_word;
use crate::rules::data::volume::{ClaimRef, is_released, is_retained};

pub const RECORD_KEY: &str = "gitops-guard.io/trash";
/// A release that adds a condition for expiry must raise this, so that older replicas leave its records alone.
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    /// What the volume had before the guard set `Retain`.
    pub policy: Reclaim,
    /// A copy of the volume, as from a backup, is not the guard's to destroy.
    volume_uid: String,
    pub claim: ClaimRef,
    pub since: Timestamp,
    pub until: Timestamp,
}

/// The reclaim policies that destroy data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reclaim {
    Delete,
    Recycle,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("its annotation {RECORD_KEY} is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error(
        "its annotation {RECORD_KEY} has version {0}, and this release reads version {VERSION}"
    )]
    Version(u32),
}

pub fn annotation(volume: Json<'_>) -> Json<'_> {
    volume.at("metadata.annotations").get(RECORD_KEY)
}

/// Whether the volume is in the trash, by a record that may be unreadable.
pub fn is_kept(volume: Json<'_>) -> bool {
    match Record::read(volume) {
        Ok(record) => record.is_some_and(|record| record.describes(volume)),
        Err(_) => is_retained(volume) && is_released(volume),
    }
}

impl Record {
    /// `None` for a volume that has no claim.
    pub fn new(
        volume: Json<'_>,
        policy: Reclaim,
        since: Timestamp,
        until: Timestamp,
    ) -> Option<Self> {
        let volume_uid = volume.at("metadata.uid").string().into_owned();
        Some(Self {
            version: VERSION,
            policy,
            volume_uid,
            claim: ClaimRef::of(volume)?,
            since,
            until,
        })
    }

    /// The record on the volume, which may be left over from an earlier claim.
    pub fn read(volume: Json<'_>) -> Result<Option<Self>, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Some(text) = annotation(volume).as_str() else {
            return Ok(None);
        };
        match serde_json::from_str::<Versioned>(&text)?.version {
            VERSION => Ok(Some(serde_json::from_str(&text)?)),
            other => Err(Unreadable::Version(other)),
        }
    }

    /// The record, if it can be read and the volume is still as the guard left it.
    pub fn in_force(volume: Json<'_>) -> Option<Self> {
        Self::read(volume)
            .ok()?
            .filter(|record| record.describes(volume))
    }

    fn describes(&self, volume: Json<'_>) -> bool {
        is_retained(volume)
            && volume.at("metadata.uid").is(&self.volume_uid)
            && ClaimRef::of(volume).as_ref() == Some(&self.claim)
    }

    /// The merge patch that puts the volume in the trash, if it has not changed since it was read.
    pub fn keeping(&self, volume: Json<'_>) -> Value {
        patch(volume, &json!("Retain"), &json!(json!(self).to_string()))
    }

    /// The merge patch that gives the volume its policy back, if it has not changed since it was read. The binder then
    /// **destroys** a volume that is released.
    pub fn giving_back(&self, volume: Json<'_>) -> Value {
        patch(volume, &json!(self.policy), &Value::Null)
    }
}

fn patch(volume: Json<'_>, policy: &Value, record: &Value) -> Value {
    let lock = volume.at("metadata.resourceVersion").string();
    json!({
        "metadata": {"resourceVersion": lock, "annotations": {RECORD_KEY: record}},
        "spec": {"persistentVolumeReclaimPolicy": policy},
    })
}

/// In backticks, for a message.
pub fn restore_command(namespace: &str, claim: &str, volume: &str) -> String {
    let [namespace, claim, volume] = [namespace, claim, volume].map(shell_word);
    format!("`gitops-guard restore {claim} -n {namespace} --volume {volume}`")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    const RELEASED: &str = include_str!("../../../../tests/data/released/kept-volume.json");

    #[test]
    fn the_released_record_is_read_and_written_the_same() {
        let volume = parse(RELEASED);
        let record = Record::in_force(volume).unwrap();
        assert_eq!(
            (record.policy, record.claim.to_string()),
            (Reclaim::Delete, "shop/db".to_owned())
        );
        assert_eq!(
            [record.since, record.until].map(|it| it.to_string()),
            ["2026-12-01T10:00:00Z", "2026-12-08T10:00:00Z"]
        );
        assert_eq!(
            record.keeping(volume)["metadata"]["annotations"][RECORD_KEY],
            *annotation(volume).string()
        );
    }

    #[test]
    fn a_record_that_cannot_be_read_names_the_cause_and_keeps_its_volume() {
        for (from, to, cause) in [
            (r#"\"version\":1"#, r#"\"version\":2"#, "has version 2"),
            (r#"\"until\""#, r#"\"untill\""#, "missing field `until`"),
            (r#"\"Delete\""#, r#"\"Retain\""#, "unknown variant `Retain`"),
            ("2026-12-08T10:00:00Z", "next week", "is damaged"),
        ] {
            let volume = parse(RELEASED.replace(from, to));
            let error = Record::read(volume).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
            assert!(is_kept(volume) && Record::in_force(volume).is_none());
        }
    }
}
