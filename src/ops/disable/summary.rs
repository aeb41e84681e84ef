//! What `disable` prints at its end: the volumes that stay, and how to free them.

use serde::Serialize;
use serde_json::json;

use super::endangered::Storage;
use crate::object::text::shell_word;
use crate::ops::procedure::{Ending, Summary};
use crate::ops::storage::{ClaimName, Volume};
use crate::rules::storage::record::{RECORD_KEY, is_kept};

#[derive(Serialize)]
pub struct DisableSummary {
    /// Every volume in the trash, not only those of this run, since nothing expires once the guard's pods are gone.
    volumes: Vec<StayingVolume>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StayingVolume {
    volume: String,
    claim: ClaimName,
    size: String,
    /// The command that destroys the volume once its claim is gone.
    free: String,
    /// The command that gives the volume its reclaim policy back, if its claim is still in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    undo: Option<String>,
}

impl DisableSummary {
    pub fn new(storage: &Storage) -> Self {
        let mut volumes = Vec::new();
        for volume in &storage.volumes {
            if !volume.view(is_kept) {
                continue;
            }
            let claim = storage.claim_of(volume);
            let is_in_use = claim.is_some_and(|claim| !claim.is_terminating());
            volumes.push(StayingVolume {
                volume: volume.name().to_owned(),
                claim: volume.claim_name(),
                size: volume.size().to_owned(),
                free: format!("gitops-guard trash --empty {}", shell_word(volume.name())),
                undo: undo_command(volume).filter(|_| is_in_use),
            });
        }
        Self { volumes }
    }
}

/// The kubectl command that restores the volume's reclaim policy. Its patch first tests that the phase is Bound, so it
/// fails and destroys nothing if the claim has been deleted in the meantime.
fn undo_command(volume: &Volume) -> Option<String> {
    let record = volume.trash_record()?;
    let annotation = format!("/metadata/annotations/{}", RECORD_KEY.replace('/', "~1"));
    let patch = json!([
        {"op": "test", "path": "/status/phase", "value": "Bound"},
        {"op": "remove", "path": annotation},
        {"op": "replace", "path": "/spec/persistentVolumeReclaimPolicy", "value": record.policy},
    ]);
    Some(format!(
        "kubectl patch pv {} --type=json -p {}",
        shell_word(volume.name()),
        shell_word(&patch.to_string())
    ))
}

impl Summary for DisableSummary {
    fn lines(&self, ending: Ending) -> Vec<String> {
        let mut lines = Vec::new();
        if ending == Ending::NothingToDo {
            lines.push(
                "The guard has no webhook configuration, so it is out of the write path."
                    .to_owned(),
            );
        } else {
            lines.push("The guard is out of the write path.".to_owned());
        }
        for staying in &self.volumes {
            let StayingVolume {
                volume,
                claim,
                size,
                free,
                undo,
            } = staying;
            lines.push(format!(
                "The volume {volume} ({size}) of the claim {claim} stays. Once that claim is gone, `{free}` destroys it."
            ));
            if let Some(undo) = undo {
                lines.push(format!(
                    "  If the claim is to stay, this gives the volume its reclaim policy back: `{undo}`"
                ));
            }
        }
        if !self.volumes.is_empty() {
            lines.push(
                "`gitops-guard restore` gives a volume back to its claim. Neither command needs the webhook.".to_owned(),
            );
        }
        lines
    }
}
