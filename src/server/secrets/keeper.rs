//! The background task that writes the copies of deleted Secrets, and removes those that no volume needs.
//!
//! Every replica does both. A copy's name follows from its original, and a removal can be repeated, so the replicas need
//! no leader.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::intake::WaitingSecret;
use crate::cluster::{ApiError, Cluster, CopyStore};
use crate::metrics::Fault;
use crate::rules::storage::{Binding, Storage, Visibility};
use crate::rules::trash::secrets::Copies;
use crate::server::report::NotCopied;
use crate::server::reviewer::Reviewer;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// How often to look whether `trash.secretsIn` has changed.
const SETTING_INTERVAL: Duration = Duration::from_secs(1);
/// How long the first copy waits for the list of those that exist.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// The pauses between the attempts to write one copy. The Secret is gone by then, so this is its last chance.
const RETRY_PAUSES: [Duration; 3] = [
    Duration::from_secs(1),
    Duration::from_secs(4),
    Duration::from_secs(15),
];

pub struct Keeper {
    pub cluster: Cluster,
    pub reviewer: Arc<Reviewer>,
}

impl Keeper {
    /// Runs for ever.
    pub async fn run(self: Arc<Self>) {
        loop {
            let Some(namespace) = self.secrets_in() else {
                sleep(SETTING_INTERVAL).await;
                continue;
            };
            let store = CopyStore::new(self.cluster.clone(), namespace);
            tokio::select! {
                () = store.follow(&self.reviewer.metrics) => {}
                () = self.write_copies(&store) => {}
                () = self.remove_unneeded_copies(&store) => {}
                () = self.await_other_setting(&store) => {}
            }
        }
    }

    fn secrets_in(&self) -> Option<String> {
        let policy = self.reviewer.policy.load();
        policy.trash.secrets_in().map(str::to_owned)
    }

    async fn await_other_setting(&self, store: &CopyStore) {
        while self.secrets_in().as_ref() == Some(&store.namespace) {
            sleep(SETTING_INTERVAL).await;
        }
    }

    /// Writes one copy at a time, so that this replica never goes past a limit, and to keep the load on the API server low.
    async fn write_copies(&self, store: &CopyStore) {
        let _ = timeout(FIRST_LIST_TIMEOUT, store.answered()).await;
        while let Some(secret) = self.reviewer.deleted_secrets.next().await {
            if let Err(reason) = self.write_copy(store, &secret).await {
                let original = &secret.copy.original;
                let reporter = &self.reviewer.reporter;
                reporter.secret_not_copied(&original.namespace, &original.name, &reason);
            }
        }
    }

    async fn write_copy(&self, store: &CopyStore, secret: &WaitingSecret) -> Result<(), NotCopied> {
        {
            let Some(copies) = store.copies() else {
                let cause = anyhow!("the guard cannot list the Secrets in {}", store.namespace);
                return Err(NotCopied::WriteFailed(cause));
            };
            if copies.contains(&secret.copy.name) {
                return Ok(());
            }
            copies.check_room_for(&secret.copy.original)?;
        }
        let written = write_with_retries(store, secret).await;
        written.map_err(NotCopied::WriteFailed)?;
        self.reviewer.metrics.secrets_copied.inc();
        Ok(())
    }

    async fn remove_unneeded_copies(&self, store: &CopyStore) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            for name in self.sweep(store) {
                if let Err(error) = store.remove(&name).await {
                    let failure = self.reviewer.metrics.count_error(Fault::Trash);
                    if failure.deserves_log_line() {
                        let error = format!("{error:#}");
                        tracing::error!(copy = name, error, "cannot remove the copy of a Secret");
                    }
                    break;
                }
            }
        }
    }

    /// Updates the metrics of the copies, and gives the names of those to remove.
    fn sweep(&self, store: &CopyStore) -> Vec<String> {
        let Some(copies) = store.copies() else {
            return Vec::new();
        };
        let metrics = &self.reviewer.metrics;
        let total = copies.total();
        let as_gauge = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        metrics.trash_secrets.set(as_gauge(total.copies));
        metrics.trash_secret_bytes.set(as_gauge(total.bytes));
        let watches = &self.reviewer.watches;
        watches.with_storage(|storage| self.unneeded_copies(&copies, storage))
    }

    fn unneeded_copies(&self, copies: &Copies, storage: Storage<'_>) -> Vec<String> {
        // A volume that this replica has missed would lose its Secrets.
        if storage.volumes_visibility != Visibility::Complete {
            return Vec::new();
        }
        let policy = self.reviewer.policy.load();
        let now = Timestamp::now();
        let mut bindings_by_namespace: BTreeMap<&str, Vec<&Binding>> = BTreeMap::new();
        let mut unneeded = Vec::new();
        for (name, original) in copies.all() {
            let bindings = bindings_by_namespace
                .entry(&original.namespace)
                .or_insert_with(|| {
                    let volumes = storage.volumes.of_namespace(&original.namespace);
                    volumes.flat_map(|volume| &volume.bindings).collect()
                });
            if !original.is_needed(&policy, bindings, now) {
                unneeded.push(name.clone());
            }
        }
        unneeded
    }
}

async fn write_with_retries(store: &CopyStore, secret: &WaitingSecret) -> Result<()> {
    for pause in RETRY_PAUSES {
        match store.add(&secret.copy, &secret.text).await {
            Err(error) if may_pass_later(&error) => sleep(pause).await,
            result => return result,
        }
    }
    store.add(&secret.copy, &secret.text).await
}

/// Whether the API server has not answered, or has failed itself.
fn may_pass_later(error: &anyhow::Error) -> bool {
    ApiError::of(error).is_none_or(|refusal| refusal.code >= 500)
}
