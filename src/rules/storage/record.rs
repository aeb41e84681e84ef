//! The annotations that the trash writes on a volume. They are a stored format: every later version of the guard must
//! read them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::persistent_volume::{ClaimRef, is_released, is_retained};
use crate::object::Json;
use crate::object::text::shell_word;

/// Says that a volume is in the trash, and until when. Its value is a [`Record`].
pub const RECORD_KEY: &str = "gitops-guard.io/trash";

/// Says that a volume has left the trash without being destroyed, because another volume uses the same storage folder.
/// Its value is the uid of the volume's claim, so that it has no effect once the volume is bound again.
pub const SUPERSEDED_KEY: &str = "gitops-guard.io/superseded";

/// Holds the plan of the `restore` or `move` that has last given the volume to a claim.
pub const JOURNAL_KEY: &str = "gitops-guard.io/transfer";

/// The `until` of a record that never expires, as `disable` writes it. It is the start of the year 9999.
pub const NO_EXPIRY: Timestamp = Timestamp::constant(253_370_764_800, 0);

/// The version of the record's format. Raise it when adding a condition for expiry, so that older replicas leave the
/// new records alone. Version 2 has the fields of version 1, and adds the check for a shared folder.
const VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    /// The reclaim policy that the volume would have without the trash.
    pub policy: Reclaim,
    /// The uid of the volume. A copy, such as one restored from a backup, has another uid and is never destroyed.
    volume_uid: String,
    pub claim: ClaimRef,
    pub since: Timestamp,
    pub until: Timestamp,
    /// The namespace that holds the copies of the volume's Secrets, if the guard makes any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secrets_in: Option<String>,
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
        "its annotation {RECORD_KEY} has version {0}, and this release reads up to version {VERSION}"
    )]
    Version(u32),
}

pub fn annotation(volume: Json<'_>) -> Json<'_> {
    volume.at("metadata.annotations").get(RECORD_KEY)
}

/// Whether the volume is in the trash. A record that cannot be read keeps its volume there.
pub fn is_kept(volume: Json<'_>) -> bool {
    match Record::read(volume) {
        Ok(Some(record)) => record.describes(volume),
        Ok(None) => false,
        Err(_) => is_retained(volume) && is_released(volume),
    }
}

/// Whether the trash has marked the volume's object for removal, and nobody has used it since.
pub fn is_superseded(volume: Json<'_>) -> bool {
    let mark = volume.at("metadata.annotations").get(SUPERSEDED_KEY);
    let is_marked = ClaimRef::of(volume).is_some_and(|claim| mark.is(&claim.uid));
    is_marked && is_retained(volume) && is_released(volume) && annotation(volume).is_absent()
}

impl Record {
    /// Returns `None` for a volume that has no claim.
    pub fn new(
        volume: Json<'_>,
        policy: Reclaim,
        since: Timestamp,
        until: Timestamp,
        secrets_in: Option<&str>,
    ) -> Option<Self> {
        Some(Self {
            version: VERSION,
            policy,
            volume_uid: volume.at("metadata.uid").string().into_owned(),
            claim: ClaimRef::of(volume)?,
            since,
            until,
            secrets_in: secrets_in.map(str::to_owned),
        })
    }

    /// Reads the record on the volume, which may be left over from an earlier claim.
    pub fn read(volume: Json<'_>) -> Result<Option<Self>, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let Some(text) = annotation(volume).as_str() else {
            return Ok(None);
        };
        let Versioned { version } = serde_json::from_str(&text)?;
        if !(1..=VERSION).contains(&version) {
            return Err(Unreadable::Version(version));
        }
        Ok(Some(serde_json::from_str(&text)?))
    }

    /// The record, if it can be read and the volume is still as the trash left it.
    pub fn in_force(volume: Json<'_>) -> Option<Self> {
        let record = Self::read(volume).ok()??;
        record.describes(volume).then_some(record)
    }

    fn describes(&self, volume: Json<'_>) -> bool {
        is_retained(volume)
            && volume.at("metadata.uid").is(&self.volume_uid)
            && ClaimRef::of(volume).as_ref() == Some(&self.claim)
    }

    /// The value of the annotation.
    pub fn to_annotation(&self) -> String {
        json!(self).to_string()
    }

    /// The merge patch that puts the volume in the trash.
    pub fn keeping(&self, volume: Json<'_>) -> Value {
        let annotations = json!({RECORD_KEY: self.to_annotation()});
        locked_patch(volume, &json!("Retain"), &annotations)
    }

    /// The merge patch that gives the volume its reclaim policy back. The storage driver then **destroys** a `Released`
    /// volume, so call `trash::disposal` first.
    pub fn giving_back(&self, volume: Json<'_>) -> Value {
        locked_patch(volume, &json!(self.policy), &json!({RECORD_KEY: null}))
    }
}

/// The merge patch that takes a volume out of the trash, and marks its object for removal. The guard
/// refuses to delete a volume that has a record, and the mark lets any replica finish the removal.
pub fn superseding(volume: Json<'_>) -> Value {
    let claim_uid = volume.at("spec.claimRef.uid").string();
    let annotations = json!({RECORD_KEY: null, SUPERSEDED_KEY: claim_uid});
    locked_patch(volume, &json!("Retain"), &annotations)
}

/// A merge patch with a resourceVersion precondition, so that it fails if the volume has changed since it was read.
fn locked_patch(volume: Json<'_>, reclaim_policy: &Value, annotations: &Value) -> Value {
    let resource_version = volume.at("metadata.resourceVersion").string();
    json!({
        "metadata": {"resourceVersion": resource_version, "annotations": annotations},
        "spec": {"persistentVolumeReclaimPolicy": reclaim_policy},
    })
}

/// The command that gives a claim this volume back, in backticks for a message.
pub fn restore_command(namespace: &str, claim: &str, volume: &str) -> String {
    format!(
        "`gitops-guard restore {} -n {} --volume {}`",
        shell_word(claim),
        shell_word(namespace),
        shell_word(volume)
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    const RELEASED: &str = include_str!("../../../tests/data/released/kept-volume.json");

    #[test]
    fn the_released_record_is_read_and_written_the_same() {
        let volume = parse(RELEASED);
        let record = Record::in_force(volume).unwrap();

        assert_eq!(record.policy, Reclaim::Delete);
        assert_eq!(record.claim.to_string(), "shop/db");
        assert_eq!(record.since.to_string(), "2026-12-01T10:00:00Z");
        assert_eq!(record.until.to_string(), "2026-12-08T10:00:00Z");
        assert_eq!(record.to_annotation(), annotation(volume).string());
    }

    #[test]
    fn the_released_record_with_secrets_is_read_and_written_the_same() {
        let volume = parse(include_str!(
            "../../../tests/data/released/volume-with-secrets.json"
        ));
        let record = Record::in_force(volume).unwrap();
        assert_eq!(record.secrets_in.as_deref(), Some("gitops-guard"));
        assert_eq!(record.to_annotation(), annotation(volume).string());
    }

    #[test]
    fn a_record_that_cannot_be_read_names_the_cause_and_keeps_its_volume() {
        for (from, to, cause) in [
            (r#"\"version\":1"#, r#"\"version\":3"#, "has version 3"),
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

    #[test]
    fn a_volume_is_superseded_only_until_someone_uses_it_again() {
        let mut marked: Value = serde_json::from_str(RELEASED).unwrap();
        json_patch::merge(&mut marked, &superseding(parse(RELEASED)));
        assert!(is_superseded(parse(&marked)) && !is_kept(parse(&marked)));

        for edit in [
            json!({"status": {"phase": "Bound"}}),
            json!({"spec": {"claimRef": {"uid": "another"}}}),
            json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}),
        ] {
            let mut volume = marked.clone();
            json_patch::merge(&mut volume, &edit);
            assert!(!is_superseded(parse(volume)), "{edit}");
        }
    }
}
