//! What `disable` prints at its end: the volumes and the copies of Secrets that stay, and how to remove them.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;

use super::endangered::Storage;
use crate::cluster::Cluster;
use crate::object::text::shell_word;
use crate::ops::procedure::{Ending, Summary};
use crate::ops::storage::{ClaimName, Volume};
use crate::rules::storage::record::{RECORD_KEY, is_kept};
use crate::rules::trash::secrets::NAMESPACE_LABEL;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DisableSummary<'a> {
    /// Every volume in the trash, not only those of this run, since nothing expires once the guard's pods are gone.
    volumes: Vec<StayingVolume>,
    secret_copies: &'a [StayingCopies],
}

/// The copies of Secrets in one namespace. Nothing removes them once the guard's pods are gone.
#[derive(Serialize)]
pub struct StayingCopies {
    /// The namespace that holds them.
    namespace: String,
    /// The originals, as in `shop/db`.
    secrets: BTreeSet<String>,
    /// Why they could not be listed. That must not fail a command for emergencies.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// The command that removes them.
    remove: String,
}

impl StayingCopies {
    /// Looks in the guard's `secrets_in`, and in each namespace that a volume's record names.
    pub async fn read_all(
        cluster: &Cluster,
        secrets_in: Option<&str>,
        storage: &Storage,
    ) -> Vec<Self> {
        let records = storage.volumes.iter().filter_map(Volume::trash_record);
        let mut namespaces: BTreeSet<String> =
            records.filter_map(|record| record.secrets_in).collect();
        if let Some(secrets_in) = secrets_in {
            namespaces.insert(secrets_in.to_owned());
        }
        let mut all = Vec::new();
        for namespace in namespaces {
            let staying = Self::read(cluster, namespace).await;
            if !staying.secrets.is_empty() || staying.error.is_some() {
                all.push(staying);
            }
        }
        all
    }

    async fn read(cluster: &Cluster, namespace: String) -> Self {
        let mut staying = Self {
            remove: format!(
                "kubectl delete secrets -n {} -l {NAMESPACE_LABEL}",
                shell_word(&namespace)
            ),
            namespace,
            secrets: BTreeSet::new(),
            error: None,
        };
        match cluster.secret_copies(&staying.namespace, None).await {
            Ok(copies) => {
                for copy in copies {
                    let original = copy.original;
                    staying
                        .secrets
                        .insert(format!("{}/{}", original.namespace, original.name));
                }
            }
            Err(error) => staying.error = Some(format!("{error:#}")),
        }
        staying
    }

    fn lines(&self) -> Vec<String> {
        let Self {
            namespace, remove, ..
        } = self;
        let mut lines = Vec::new();
        if let Some(error) = &self.error {
            lines.push(format!(
                "Copies of deleted Secrets may stay in the namespace {namespace}: {error}"
            ));
        }
        for secret in &self.secrets {
            lines.push(format!(
                "A copy of the Secret {secret} stays in the namespace {namespace}."
            ));
        }
        lines.push(format!(
            "Keep the namespace {namespace} for as long as you may restore a volume. Afterwards, `{remove}` removes the copies."
        ));
        lines
    }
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

impl<'a> DisableSummary<'a> {
    pub fn new(storage: &Storage, secret_copies: &'a [StayingCopies]) -> Self {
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
        Self {
            volumes,
            secret_copies,
        }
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

impl Summary for DisableSummary<'_> {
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
            let Some(undo) = undo else {
                lines.push(format!(
                    "The volume {volume} ({size}) of the deleted PVC {claim} stays. To destroy it, run `{free}`."
                ));
                continue;
            };
            lines.push(format!(
                "The volume {volume} ({size}) is retained, because its PVC {claim} may be about to be deleted. If that \
                 happens, `{free}` destroys it."
            ));
            lines.push(format!(
                "  If the PVC is to stay, this gives the volume its reclaim policy back: `{undo}`"
            ));
        }
        if !self.volumes.is_empty() {
            lines.push(
                "`gitops-guard restore` gives a volume back to its PVC. None of these commands needs the webhook.".to_owned(),
            );
        }
        for copies in self.secret_copies {
            lines.extend(copies.lines());
        }
        lines
    }
}
