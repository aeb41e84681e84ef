//! The trash at work. It carries out what `rules::data::trash::keeping` decides, always on a volume that it has just
//! read and under a lock, so replicas need no leader.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use jiff::Timestamp;

use super::reviewer::Reviewer;
use crate::cluster::Cluster;
use crate::metrics::Fault;
use crate::object::{Document, Json};
use crate::rules::data::trash::keeping;
use crate::rules::data::{ClaimRef, Fate, Sight, Storage, is_released};

const AT_ONCE: usize = 4;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(5);
/// For a volume that is due and stays, as one that someone else has retained.
const SECOND_LOOK: Duration = Duration::from_mins(1);

pub struct Trash {
    pub cluster: Cluster,
    pub reviewer: Arc<Reviewer>,
}

impl Trash {
    /// Runs for ever.
    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.keep_all(), self.expire_all());
    }

    async fn keep_all(&self) {
        let held = futures_util::stream::unfold((), async |()| {
            Some((self.reviewer.held.next().await?, ()))
        });
        held.for_each_concurrent(AT_ONCE, async |name| {
            self.report(&name, "keep", self.keep(&name).await)
        })
        .await;
    }

    async fn keep(&self, name: &str) -> Result<()> {
        let Some(read) = self.cluster.dated_volume(name).await? else {
            return Ok(());
        };
        let document = Document::parse(&read.text)?;
        let volume = document.root();
        // Whoever can reach the webhook can send a review, and that must not touch a volume in use.
        if is_released(volume)
            || self
                .reviewer
                .watches
                .with_storage(|storage| is_in_use(storage, name, volume))
        {
            return Ok(());
        }
        if let Some(record) = keeping::entry(&self.reviewer.policy.load(), volume, read.read_at)
            && self
                .cluster
                .patch_volume(name, &record.keeping(volume))
                .await?
        {
            self.reviewer.reporter.kept(volume, &record);
        }
        Ok(())
    }

    async fn expire_all(&self) {
        let (mut stayed, mut since) = (
            std::collections::HashSet::new(),
            tokio::time::Instant::now(),
        );
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            if since.elapsed() > SECOND_LOOK {
                (stayed, since) = (
                    std::collections::HashSet::new(),
                    tokio::time::Instant::now(),
                );
            }
            for name in self.due() {
                if !stayed.contains(&name) {
                    let expired = self.expire(&name).await;
                    stayed.extend((!matches!(expired, Ok(true))).then(|| name.clone()));
                    self.report(&name, "empty", expired.map(drop));
                }
            }
        }
    }

    /// By this replica's clock, which has to agree with the API server's.
    fn due(&self) -> Vec<String> {
        if !self.reviewer.policy.load().trash.enabled {
            return Vec::new();
        }
        let now = Timestamp::now();
        self.reviewer.watches.with_storage(|storage| {
            let due = storage
                .volumes
                .all()
                .filter(|(_, it)| matches!(it.fate, Fate::Kept { until, .. } if until < now));
            due.map(|(name, _)| name.to_owned()).collect()
        })
    }

    /// Returns whether the volume has left the trash.
    async fn expire(&self, name: &str) -> Result<bool> {
        let Some(read) = self.cluster.dated_volume(name).await? else {
            return Ok(true);
        };
        let document = Document::parse(&read.text)?;
        let volume = document.root();
        let Some(record) = keeping::expired(&self.reviewer.policy.load(), volume, read.read_at)
        else {
            return Ok(false);
        };
        let is_done = self
            .cluster
            .patch_volume(name, &record.giving_back(volume))
            .await?;
        if is_done {
            self.reviewer.reporter.expired(volume, &record);
        }
        Ok(is_done)
    }

    fn report(&self, volume: &str, verb: &str, result: Result<()>) {
        let Err(error) = result else { return };
        let count = self.reviewer.metrics.errors(Fault::Trash);
        count.inc();
        if count.get() <= 16 || count.get().is_power_of_two() {
            tracing::error!(
                volume,
                error = format!("{error:#}"),
                "cannot {verb} a volume; its data stays"
            );
        }
    }
}

fn is_in_use(storage: Storage<'_>, name: &str, volume: Json<'_>) -> bool {
    let claim = ClaimRef::of(volume).and_then(|reference| storage.claims.get(&reference));
    storage.claims_sight == Sight::Whole && claim.is_some_and(|claim| claim.volume == name)
}
