//! `scan`'s list of the volumes that have outlived their claims. Their data is still there, and nothing uses it.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::object::Json;
use crate::object::text::printable;
use crate::rules::storage::record::{Record, restore_command};
use crate::rules::storage::{ClaimRef, is_released, is_retained};

const MAX_LINE_BYTES: usize = 1_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleasedVolume {
    volume: String,
    claim: ClaimRef,
    size: String,
    /// It is `None` for a volume that is not in the trash, and so stays until someone deletes it.
    kept_until: Option<Timestamp>,
}

impl ReleasedVolume {
    /// Gives `None` for any other volume, and for one whose claim was not in `namespace`.
    pub fn read(volume: Json<'_>, namespace: Option<&str>) -> Option<Self> {
        if !is_released(volume) || !is_retained(volume) {
            return None;
        }
        let claim = ClaimRef::of(volume)?;
        if namespace.is_some_and(|wanted| claim.namespace != wanted) {
            return None;
        }
        Some(Self {
            volume: volume.at("metadata.name").string().into_owned(),
            claim,
            size: volume.at("spec.capacity.storage").string().into_owned(),
            kept_until: Record::in_force(volume).map(|record| record.until),
        })
    }
}

impl fmt::Display for ReleasedVolume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.kept_until {
            Some(until) => format!("in the trash until {until}"),
            None => "retained".to_owned(),
        };
        let summary = format!(
            "{} ({}), of the PVC {}: {state}",
            self.volume, self.size, self.claim
        );
        writeln!(f, "  {}", printable(&summary, MAX_LINE_BYTES))?;

        let command = restore_command(&self.claim.namespace, &self.claim.name, &self.volume);
        let advice = format!("to use it again, run {command}");
        writeln!(f, "    {}", printable(&advice, MAX_LINE_BYTES))
    }
}
