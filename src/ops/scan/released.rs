//! Volumes that have outlived their claims. Their data is still there, and nothing uses it.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::object::Json;
use crate::object::text::printable;
use crate::rules::data::trash::record::{Record, restore_command};
use crate::rules::data::{ClaimRef, is_released, is_retained};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Released {
    volume: String,
    claim: ClaimRef,
    size: String,
    /// `None` for a volume that stays until someone deletes it.
    kept_until: Option<Timestamp>,
}

impl Released {
    /// Leaves out one whose claim was not in `namespace`.
    pub fn of(volume: Json<'_>, namespace: Option<&str>) -> Option<Self> {
        let claim = ClaimRef::of(volume)
            .filter(|claim| namespace.is_none_or(|wanted| claim.namespace == wanted))?;
        (is_released(volume) && is_retained(volume)).then(|| Self {
            volume: volume.at("metadata.name").string().into(),
            claim,
            size: volume.at("spec.capacity.storage").string().into(),
            kept_until: Record::in_force(volume).map(|record| record.until),
        })
    }
}

impl fmt::Display for Released {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            volume,
            claim,
            size,
            kept_until,
        } = self;
        let state = kept_until.map_or("retained".to_owned(), |until| {
            format!("in the trash until {until}")
        });
        let restore = restore_command(&claim.namespace, &claim.name, volume);
        let lines = [
            format!("{volume} ({size}), of the claim {claim}: {state}"),
            format!("to use it again, run {restore}"),
        ];
        writeln!(
            f,
            "  {}\n    {}",
            printable(&lines[0], 1_000),
            printable(&lines[1], 1_000)
        )
    }
}
