//! A copy in memory of what the guard needs from all objects of one kind, kept up by a watch.

use std::fmt::Debug;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use futures_util::TryStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::metrics::{Fault, Metrics};

const LONGEST_RETRY: Duration = Duration::from_secs(8);

/// Keeps what matters of each object, and lets the rest go.
pub trait Index: Default {
    type Object: Resource + Clone + DeserializeOwned + Debug + Send + 'static;
    /// For the log, as in "cannot follow CRDs".
    const SOURCE: &str;

    fn put(&mut self, object: Self::Object);
    fn remove(&mut self, object: &Self::Object);
}

#[derive(Default)]
pub struct Mirror<I> {
    index: RwLock<I>,
    pub health: Health,
}

impl<I: Index> Mirror<I> {
    pub fn read(&self) -> RwLockReadGuard<'_, I> {
        self.index.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs for ever. While the API server is away, what is known stays as it is.
    pub async fn follow(&self, api: Api<I::Object>, config: watcher::Config, metrics: &Metrics) {
        loop {
            // A watch that resumes gives no sign of it, so only a new list can show that the copy is current again.
            if let Err(error) = self.list_and_watch(api.clone(), config.clone()).await {
                self.health.failed(I::SOURCE, &error.to_string(), metrics).await;
            }
        }
    }

    async fn list_and_watch(&self, api: Api<I::Object>, config: watcher::Config) -> Result<(), watcher::Error> {
        let write = || self.index.write().unwrap_or_else(PoisonError::into_inner);
        let (mut events, mut listed) = (std::pin::pin!(watcher(api, config)), I::default());
        while let Some(event) = events.try_next().await? {
            match event {
                Event::Init => listed = I::default(),
                Event::InitApply(object) => listed.put(object),
                Event::InitDone => {
                    *write() = std::mem::take(&mut listed);
                    self.health.succeeded();
                }
                Event::Apply(object) => write().put(object),
                Event::Delete(object) => write().remove(&object),
            }
        }
        Ok(())
    }
}

/// How the reading of one source goes.
#[derive(Default)]
pub struct Health(watch::Sender<Attempts>);

#[derive(Clone, Copy, Default)]
struct Attempts {
    made_one: bool,
    is_current: bool,
    failures: u32,
    failed_at: Option<tokio::time::Instant>,
}

impl Health {
    /// Whether the source has been read, and has not failed since.
    pub fn is_current(&self) -> bool {
        self.0.borrow().is_current
    }

    /// Ends when the source has been read, or has failed, once.
    pub async fn attempted(&self) {
        let _ = self.0.subscribe().wait_for(|attempts| attempts.made_one).await;
    }

    pub fn succeeded(&self) {
        self.0.send_modify(|attempts| (attempts.made_one, attempts.is_current) = (true, true));
    }

    /// Reports the failure, and waits before the next attempt.
    pub async fn failed(&self, source: &str, error: &str, metrics: &Metrics) {
        // A list that works does not end a run of failures, since the watch after it may fail every time.
        let before = *self.0.borrow();
        let in_a_run = before.failed_at.is_some_and(|at| at.elapsed() < 8 * LONGEST_RETRY);
        let failures = if in_a_run { before.failures.saturating_add(1) } else { 1 };
        let failed_at = Some(tokio::time::Instant::now());
        self.0.send_replace(Attempts { made_one: true, is_current: false, failures, failed_at });
        metrics.errors(Fault::Cluster).inc();
        if failures.is_power_of_two() {
            tracing::warn!(error, failures, "cannot follow {source}; retrying");
        }
        tokio::time::sleep(LONGEST_RETRY.min(Duration::from_millis(250).saturating_mul(failures))).await;
    }
}
