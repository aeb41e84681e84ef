//! The background task that carries out what the `rules::trash` module decides. Each write has the resourceVersion of a
//! fresh read as its precondition, so the replicas need no leader.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use jiff::Timestamp;
use tokio::time::Instant;

use super::reviewer::Reviewer;
use crate::cluster::Cluster;
use crate::metrics::Fault;
use crate::object::{Document, Json};
use crate::rules::storage::record::{self, Record};
use crate::rules::storage::{ClaimRef, Retention, Visibility, Volumes, is_released};
use crate::rules::trash::disposal::{Disposal, disposal};
use crate::rules::trash::keeping;

const KEPT_AT_ONCE: usize = 4;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// How long to wait before retrying a volume that is due but could not be expired, as when someone else has retained
/// it.
const RETRY_INTERVAL: Duration = Duration::from_mins(1);
/// How long a sweep relies on its list of volumes. A volume created since then might share a storage folder unnoticed.
const LIST_LIFETIME: Duration = Duration::from_secs(3);

pub struct Trash {
    pub cluster: Cluster,
    pub reviewer: Arc<Reviewer>,
}

#[derive(PartialEq, Eq)]
enum Expiry {
    LeftTheTrash,
    Stays,
}

/// The cluster's volumes, read from the API server for one sweep. The watch is not enough for this,
/// because it can lag, and a volume that it has missed would lose its data.
struct VolumeList {
    volumes: Volumes,
    read_at: Instant,
}

impl Trash {
    /// Runs for ever.
    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.keep_held_volumes(), self.expire_due_volumes());
    }

    /// Puts each volume in the trash whose transition to `Released` the webhook has refused.
    async fn keep_held_volumes(&self) {
        let held_names = futures_util::stream::unfold((), async |()| {
            let name = self.reviewer.held.next().await?;
            Some((name, ()))
        });
        let keep = async |name: String| {
            if let Err(error) = self.keep(&name).await {
                self.report_failure(&name, "keep", &error);
            }
        };
        held_names.for_each_concurrent(KEPT_AT_ONCE, keep).await;
    }

    async fn keep(&self, name: &str) -> Result<()> {
        let Some(read) = self.cluster.dated_volume(name).await? else {
            return Ok(());
        };
        let document = Document::parse(&read.text)?;
        let volume = document.root();
        // Check the volume again, because anyone who can reach the webhook can forge a review that names a volume in
        // use.
        if is_released(volume) || self.is_in_use(name, volume) {
            return Ok(());
        }
        let policy = self.reviewer.policy.load();
        let Some(record) = keeping::entry(&policy, volume, read.read_at) else {
            return Ok(());
        };
        if self
            .cluster
            .patch_volume(name, &record.keeping(volume))
            .await?
        {
            self.reviewer.reporter.kept(volume, &record);
        }
        Ok(())
    }

    fn is_in_use(&self, name: &str, volume: Json<'_>) -> bool {
        let Some(reference) = ClaimRef::of(volume) else {
            return false;
        };
        self.reviewer.watches.with_storage(|storage| {
            let claim = storage.claims.get(&reference);
            storage.claims_visibility == Visibility::Complete
                && claim.is_some_and(|claim| claim.volume == name)
        })
    }

    async fn expire_due_volumes(&self) {
        let mut staying = HashSet::new();
        let mut staying_since = Instant::now();
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            if staying_since.elapsed() > RETRY_INTERVAL {
                staying.clear();
                staying_since = Instant::now();
            }
            let mut list = None;
            for name in self.due_volumes() {
                if staying.contains(&name) {
                    continue;
                }
                let expiry = self.expire(&name, &mut list).await.unwrap_or_else(|error| {
                    self.report_failure(&name, "empty", &error);
                    Expiry::Stays
                });
                if expiry == Expiry::Stays {
                    staying.insert(name);
                }
            }
        }
    }

    /// The volumes whose time is up by this replica's clock, the earliest first. Every replica uses that order, so all
    /// agree on which of the volumes that share a storage folder is the last, and so is destroyed.
    fn due_volumes(&self) -> Vec<String> {
        if !self.reviewer.policy.load().trash.enabled {
            return Vec::new();
        }
        let now = Timestamp::now();
        let mut due = Vec::new();
        self.reviewer.watches.with_storage(|storage| {
            for (name, volume) in storage.volumes.all() {
                match volume.retention {
                    Retention::InTrash { until, .. } if until < now => {
                        due.push((until, name.to_owned()));
                    }
                    Retention::Superseded => due.push((Timestamp::MIN, name.to_owned())),
                    _ => {}
                }
            }
        });
        due.sort();
        due.into_iter().map(|(_, name)| name).collect()
    }

    async fn expire(&self, name: &str, list: &mut Option<VolumeList>) -> Result<Expiry> {
        let Some(read) = self.cluster.dated_volume(name).await? else {
            forget(list, name);
            return Ok(Expiry::LeftTheTrash);
        };
        let document = Document::parse(&read.text)?;
        let volume = document.root();
        if record::is_superseded(volume) {
            forget(list, name);
            self.cluster.remove_volume_object(volume).await?;
            return Ok(Expiry::LeftTheTrash);
        }

        // The time must be up by the API server's clock as well.
        let policy = self.reviewer.policy.load();
        let Some(record) = keeping::expired(&policy, volume, read.read_at) else {
            return Ok(Expiry::Stays);
        };
        let disposal = disposal(volume, self.fresh_volumes(list).await?);
        let expiry = self.dispose(name, volume, &record, &disposal).await?;
        match (&expiry, disposal) {
            (Expiry::LeftTheTrash, Disposal::RemoveObject { .. }) => forget(list, name),
            (Expiry::LeftTheTrash, Disposal::Destroy) => {}
            // The volume has changed, probably because another replica was faster, so the list is out of date.
            (Expiry::Stays, _) => *list = None,
        }
        Ok(expiry)
    }

    async fn fresh_volumes<'l>(&self, list: &'l mut Option<VolumeList>) -> Result<&'l Volumes> {
        let fresh = match list.take() {
            Some(list) if list.read_at.elapsed() < LIST_LIFETIME => list,
            _ => VolumeList {
                volumes: self.cluster.volume_index().await?,
                read_at: Instant::now(),
            },
        };
        Ok(&list.insert(fresh).volumes)
    }

    /// Takes the volume out of the trash. One that shares its folder is only marked here, and the next sweep deletes
    /// it.
    async fn dispose(
        &self,
        name: &str,
        volume: Json<'_>,
        record: &Record,
        disposal: &Disposal,
    ) -> Result<Expiry> {
        let patch = match disposal {
            Disposal::Destroy => record.giving_back(volume),
            Disposal::RemoveObject { .. } => record::superseding(volume),
        };
        if !self.cluster.patch_volume(name, &patch).await? {
            return Ok(Expiry::Stays);
        }
        self.reviewer.reporter.expired(volume, record, disposal);
        Ok(Expiry::LeftTheTrash)
    }

    fn report_failure(&self, volume: &str, verb: &str, error: &anyhow::Error) {
        let failure = self.reviewer.metrics.count_error(Fault::Trash);
        if failure.deserves_log_line() {
            let error = format!("{error:#}");
            tracing::error!(volume, error, "cannot {verb} a volume; its data stays");
        }
    }
}

/// Removes a volume that is being deleted from the list, so that it no longer counts as sharing another volume's
/// folder.
fn forget(list: &mut Option<VolumeList>, name: &str) {
    if let Some(list) = list {
        list.volumes.set(name.into(), None);
    }
}
