//! `gitops-guard trash --empty`
//!
//! A volume gets its reclaim policy back, and the storage driver then destroys it. If another volume uses its folder,
//! only the `PersistentVolume` is removed. `rules::trash::disposal` decides which it is.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::inventory::{Inventory, is_of_namespace, reason_to_stay};
use crate::cluster::Cluster;
use crate::object::Json;
use crate::ops::procedure::{Ending, Plan, Procedure, Step, Summary, Title, Write};
use crate::ops::storage::Volume;
use crate::output::counted;
use crate::rules::storage::record::{Record, is_kept, is_superseded, superseding};
use crate::rules::trash::disposal::{Disposal, disposal};

#[derive(Clone, Copy)]
pub enum Selection<'a> {
    All,
    Named(&'a [String]),
}

#[derive(Default)]
pub struct Emptying {
    /// The volumes to dispose of, by their names. One that enters the trash during the run is not among them.
    chosen: BTreeMap<String, ChosenVolume>,
    /// Sentences about the volumes that were asked for and are left out.
    remarks: Vec<String>,
}

struct ChosenVolume {
    /// The record that it had when it was chosen. It had none if an earlier run had marked it for removal.
    record: Option<Record>,
    /// Whether to destroy the volume or only remove its object, as decided when it was last seen in the trash.
    disposal: Option<Disposal>,
}

/// What is left to do to one of the chosen volumes.
pub enum PendingVolume {
    InTrash {
        volume: Volume,
        record: Record,
        disposal: Disposal,
    },
    MarkedForRemoval(Volume),
}

impl Emptying {
    pub async fn select(
        cluster: &Cluster,
        namespace: Option<&str>,
        selection: Selection<'_>,
    ) -> Result<Self> {
        let mut emptying = Self::default();
        match selection {
            Selection::All => emptying.choose_all(cluster, namespace).await?,
            Selection::Named(names) => emptying.choose_named(cluster, namespace, names).await?,
        }
        Ok(emptying)
    }

    async fn choose_all(&mut self, cluster: &Cluster, namespace: Option<&str>) -> Result<()> {
        let is_wanted = |volume: Json<'_>| {
            is_of_namespace(volume, namespace) && (is_kept(volume) || is_superseded(volume))
        };
        let volumes: Vec<Volume> = cluster.select_objects(None, is_wanted).await?;
        for volume in &volumes {
            if let Err(reason) = self.choose(volume) {
                let name = volume.name();
                self.remarks
                    .push(format!("The volume {name} stays: {reason}."));
            }
        }
        Ok(())
    }

    /// Chooses the named volumes. It is an error only if none of them exists, since an interrupted run may have
    /// destroyed some already.
    async fn choose_named(
        &mut self,
        cluster: &Cluster,
        namespace: Option<&str>,
        names: &[String],
    ) -> Result<()> {
        let names: BTreeSet<&String> = names.iter().collect();
        let mut some_exists = false;
        for name in names {
            let Some(volume): Option<Volume> = cluster.read_object("", name).await? else {
                self.remarks.push(format!("There is no volume {name}."));
                continue;
            };
            some_exists = true;
            if volume.is_being_destroyed() {
                self.remarks
                    .push(format!("The volume {name} is being destroyed already."));
                continue;
            }
            if let Err(reason) = self.choose(&volume) {
                bail!("cannot destroy the volume {name}: {reason}");
            }
            ensure!(
                volume.view(|volume| is_of_namespace(volume, namespace)),
                "the volume {name} belongs to the PVC {}, in another namespace",
                volume.claim_name()
            );
        }
        ensure!(
            some_exists,
            "there is no such volume, or no longer; `gitops-guard trash` lists what is kept"
        );
        Ok(())
    }

    /// Adds the volume to the chosen ones, or gives the reason why it has to stay.
    fn choose(&mut self, volume: &Volume) -> Result<(), String> {
        if !volume.view(is_superseded)
            && let Some(reason) = reason_to_stay(volume)
        {
            return Err(reason);
        }
        let chosen = ChosenVolume {
            record: volume.trash_record(),
            disposal: None,
        };
        self.chosen.insert(volume.name().to_owned(), chosen);
        Ok(())
    }
}

impl Procedure for Emptying {
    type Snapshot = Vec<PendingVolume>;

    fn title(&self) -> Title {
        Title {
            command: "trash --empty".to_owned(),
            subject: "the trash".to_owned(),
            goal: "empty the trash".to_owned(),
        }
    }

    async fn read(&mut self, cluster: &Cluster) -> Result<Vec<PendingVolume>> {
        let is_chosen = |volume: Json<'_>| {
            self.chosen
                .contains_key(&*volume.at("metadata.name").string())
        };
        let Inventory {
            selected,
            mut index,
        } = Inventory::read(cluster, is_chosen).await?;

        let mut pending = Vec::new();
        for volume in selected {
            let name = volume.name();
            let Some(chosen) = self.chosen.get_mut(name) else {
                continue;
            };
            if volume.is_being_destroyed() {
                continue;
            }
            if volume.view(is_superseded) {
                if !volume.is_terminating() {
                    pending.push(PendingVolume::MarkedForRemoval(volume));
                }
                continue;
            }
            // The user has agreed to destroy the volume only as the plan showed it.
            let record = volume.trash_record();
            let is_unchanged = record == chosen.record && reason_to_stay(&volume).is_none();
            let Some(record) = record.filter(|_| is_unchanged) else {
                bail!(
                    "the volume {name} has been restored or changed since the plan was made, and is left alone"
                );
            };

            let disposal = volume.view(|volume| disposal(volume, &index));
            if disposal != Disposal::Destroy {
                // The volume is dropped from the index, since it is about to be removed. The last volume that shares
                // the folder then counts as its only user, and destroys it.
                index.set(name.into(), None);
            }
            chosen.disposal = Some(disposal.clone());
            pending.push(PendingVolume::InTrash {
                volume,
                record,
                disposal,
            });
        }
        Ok(pending)
    }

    fn plan(&self, pending: &Vec<PendingVolume>) -> Result<Plan> {
        let mut markings = Vec::new();
        let mut removals = Vec::new();
        let mut destructions = Vec::new();
        for pending_volume in pending {
            match pending_volume {
                PendingVolume::InTrash {
                    volume,
                    record,
                    disposal: Disposal::Destroy,
                } => destructions.push(destroy(volume, record)),
                PendingVolume::InTrash {
                    volume,
                    disposal: Disposal::RemoveObject { shared_with },
                    ..
                } => {
                    markings.push(mark_for_removal(volume, shared_with));
                    removals.push(Step::later(describe_removal(volume)));
                }
                PendingVolume::MarkedForRemoval(volume) => {
                    let write = Write::delete_if_unchanged(volume);
                    removals.push(Step::write(describe_removal(volume), write));
                }
            }
        }
        // Destruction comes last, after a new read has confirmed the markings. A volume whose marking hit a conflict
        // may have been restored, and then still uses its folder.
        let mut plan = Plan::default();
        plan.then_all(markings);
        plan.then_all(removals);
        plan.then_all(destructions);
        Ok(plan)
    }

    fn summary(&self, _pending: &Vec<PendingVolume>) -> impl Summary {
        let mut summary = EmptyingSummary {
            volumes: Vec::new(),
            folders_kept: Vec::new(),
            remarks: &self.remarks,
        };
        for (name, chosen) in &self.chosen {
            summary.volumes.push(name);
            if chosen.disposal != Some(Disposal::Destroy) {
                summary.folders_kept.push(name);
            }
        }
        summary
    }
}

/// The step that restores the volume's reclaim policy. The patch has a resourceVersion precondition, so a volume that
/// has been restored since it was read is safe.
fn destroy(volume: &Volume, record: &Record) -> Step {
    let description = format!("destroy {}, and its data, for good", describe(volume));
    let patch = volume.view(|volume| record.giving_back(volume));
    Step::write(description, Write::patch(volume, patch))
}

fn mark_for_removal(volume: &Volume, shared_with: &str) -> Step {
    let description = format!(
        "take {} out of the trash, and leave its folder to the volume {shared_with}",
        describe(volume)
    );
    Step::write(description, Write::patch(volume, volume.view(superseding)))
}

fn describe_removal(volume: &Volume) -> String {
    format!(
        "delete the PersistentVolume {}, but not its folder",
        volume.name()
    )
}

fn describe(volume: &Volume) -> String {
    format!(
        "the volume {} ({}) of the PVC {}",
        volume.name(),
        volume.size(),
        volume.claim_name()
    )
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EmptyingSummary<'a> {
    volumes: Vec<&'a str>,
    /// Those of `volumes` of which only the `PersistentVolume` is removed.
    folders_kept: Vec<&'a str>,
    #[serde(skip)]
    remarks: &'a [String],
}

impl Summary for EmptyingSummary<'_> {
    fn lines(&self, _ending: Ending) -> Vec<String> {
        let mut lines = self.remarks.to_vec();
        for name in &self.folders_kept {
            lines.push(format!(
                "The volume {name} is removed. Its folder goes with the last volume that uses it."
            ));
        }
        let destroyed = self.volumes.len() - self.folders_kept.len();
        if destroyed > 0 {
            let volumes = counted(destroyed, "volume");
            lines.push(format!("The storage driver now destroys {volumes}."));
        } else if self.volumes.is_empty() {
            lines.push("There is nothing to destroy.".to_owned());
        }
        lines
    }
}
