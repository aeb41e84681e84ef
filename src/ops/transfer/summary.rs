//! What `restore` and `move` print at their end.

use jiff::Timestamp;
use serde::Serialize;

use super::snapshot::TransferSnapshot;
use crate::ops::procedure::{Ending, Summary};
use crate::ops::storage::ClaimName;
use crate::rules::storage::record::restore_command;

#[derive(Serialize)]
pub struct TransferSummary<'a> {
    volume: &'a str,
    from: &'a ClaimName,
    to: &'a ClaimName,
    /// False while the volume waits for a claim of that name.
    bound: bool,
    displaced: Vec<DisplacedVolume<'a>>,
}

#[derive(Serialize)]
struct DisplacedVolume<'a> {
    volume: &'a str,
    /// `None` for a volume that stays until someone deletes it.
    until: Option<Timestamp>,
}

impl<'a> TransferSummary<'a> {
    pub fn new(snapshot: &'a TransferSnapshot) -> Self {
        let journal = &snapshot.journal;
        let mut displaced = Vec::new();
        for volume in &snapshot.displaced {
            // Since the transfer, someone may have given it to another claim.
            if volume.claim_name() == journal.to {
                displaced.push(DisplacedVolume {
                    volume: volume.name(),
                    until: volume.trash_record().map(|record| record.until),
                });
            }
        }
        let target = snapshot.target.claim();
        Self {
            volume: snapshot.volume.name(),
            from: &journal.from,
            to: &journal.to,
            bound: target.is_some_and(|claim| snapshot.volume.is_bound_to(claim)),
            displaced,
        }
    }
}

impl Summary for TransferSummary<'_> {
    fn lines(&self, ending: Ending) -> Vec<String> {
        let Self { volume, to, .. } = self;
        let already = if ending == Ending::NothingToDo {
            " already"
        } else {
            ""
        };
        let mut lines = Vec::new();
        if self.bound {
            lines.push(format!("The claim {to}{already} has the volume {volume}."));
        } else {
            lines.push(format!(
                "The volume {volume} is{already} reserved for the next claim {to}. Put that in Git, and sync."
            ));
        }
        for DisplacedVolume { volume, until } in &self.displaced {
            let fate = match until {
                Some(until) => format!("in the trash until {until}"),
                None => "retained until you delete it".to_owned(),
            };
            let swap_back = restore_command(&to.namespace, &to.name, volume);
            lines.push(format!(
                "The volume that it had, {volume}, is {fate}. To swap back, run {swap_back}."
            ));
        }
        lines
    }
}
