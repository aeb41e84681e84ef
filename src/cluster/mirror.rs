//! A copy in memory of what the guard needs from all objects of one kind, kept up by a watch.

use std::fmt::Debug;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::connect::plain;
use crate::metrics::{Fault, Metrics};
use crate::rules::data::Sight;

const LONGEST_RETRY: Duration = Duration::from_secs(8);
/// A quiet watch looks like a dead one. So the API server is asked to end each after this time, which is a sign of life.
const WATCH_SECONDS: u32 = 10;
/// How long a watch may be silent, or a page may take.
const PATIENCE: Duration = Duration::from_secs(15);
/// How long after the last sign of life a copy is still relied on.
const TRUST: Duration = Duration::from_secs(28);

/// Keeps what matters of each object, and lets the rest go.
pub trait Index: Default {
    type Object: Resource + Clone + DeserializeOwned + Debug + Send + 'static;
    /// For the log, as in "cannot follow CRDs".
    const SOURCE: &str;
    /// A whole page is in memory at once.
    const PAGE: u32 = 500;
    /// The label that the objects must have.
    const LABEL: Option<&str> = None;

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

    fn write(&self) -> RwLockWriteGuard<'_, I> {
        self.index.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs for ever. While the API server is away, what is known stays as it is.
    pub async fn follow(&self, api: Api<I::Object>, metrics: &Metrics) {
        loop {
            let Err(error) = self.list_and_watch(&api).await;
            self.health.failed(I::SOURCE, &error, metrics).await;
        }
    }

    /// kube's own watcher resumes without a sign, so nobody can tell whether its copy is current.
    async fn list_and_watch(&self, api: &Api<I::Object>) -> Result<std::convert::Infallible> {
        let mut version = self.list(api).await?;
        let label_selector = I::LABEL.map(Into::into);
        let params = WatchParams {
            label_selector,
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        loop {
            self.health.succeeded();
            // An API server that ends each watch at once must not be asked in a tight loop.
            let pause = tokio::time::sleep(Duration::from_secs(1));
            let mut events = std::pin::pin!(patiently(api.watch(&params, &version)).await?);
            while let Some(event) = patiently(events.try_next()).await? {
                version = match event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                        let version = object.resource_version();
                        self.write().put(object);
                        version.unwrap_or_default()
                    }
                    WatchEvent::Deleted(object) => {
                        self.write().remove(&object);
                        object.resource_version().unwrap_or_default()
                    }
                    WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version,
                    WatchEvent::Error(status) => return Err(refusal(kube::Error::Api(status))),
                };
            }
            pause.await;
        }
    }

    /// Gives the resourceVersion to watch from.
    async fn list(&self, api: &Api<I::Object>) -> Result<String> {
        let (mut listed, label_selector) = (I::default(), I::LABEL.map(Into::into));
        let mut params = ListParams {
            label_selector,
            limit: Some(I::PAGE),
            ..ListParams::default()
        };
        loop {
            let page = patiently(api.list(&params)).await?;
            page.items.into_iter().for_each(|object| listed.put(object));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                *self.write() = listed;
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }
}

/// The guard's account lacks the right, which no retry mends.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Forbidden(String);

fn refusal(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.code == 403 => Forbidden(status.message).into(),
        other => plain(other),
    }
}

async fn patiently<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    timeout(PATIENCE, call)
        .await
        .context("the API server has fallen silent")?
        .map_err(refusal)
}

/// How the reading of one source goes.
#[derive(Default)]
pub struct Health(watch::Sender<Attempts>);

#[derive(Clone, Copy, Default)]
struct Attempts {
    is_answered: bool,
    succeeded_at: Option<Instant>,
    is_current: bool,
    failures: u32,
    failed_at: Option<Instant>,
}

impl Health {
    pub fn sight(&self, now: Instant) -> Sight {
        let Attempts {
            succeeded_at,
            is_current,
            ..
        } = *self.0.borrow();
        match succeeded_at.filter(|at| now < *at + TRUST) {
            None => Sight::Blind,
            Some(_) if is_current => Sight::Whole,
            Some(_) => Sight::Lapsed,
        }
    }

    /// Ends when the source has been read once, or the API server has forbidden it.
    pub async fn answered(&self) {
        let _ = self
            .0
            .subscribe()
            .wait_for(|attempts| attempts.is_answered)
            .await;
    }

    pub fn succeeded(&self) {
        let succeeded_at = Some(Instant::now());
        self.0.send_modify(|before| {
            *before = Attempts {
                is_answered: true,
                succeeded_at,
                is_current: true,
                ..*before
            }
        });
    }

    /// Reports the failure, and waits before the next attempt.
    pub async fn failed(&self, source: &str, error: &anyhow::Error, metrics: &Metrics) {
        // A list that works does not end a run of failures, since the watch after it may fail every time.
        let before = *self.0.borrow();
        let in_a_run = before
            .failed_at
            .is_some_and(|at| at.elapsed() < 8 * LONGEST_RETRY);
        let failures = if in_a_run {
            before.failures.saturating_add(1)
        } else {
            1
        };
        let (is_answered, failed_at) = (
            before.is_answered || error.is::<Forbidden>(),
            Some(Instant::now()),
        );
        self.0.send_replace(Attempts {
            is_answered,
            is_current: false,
            failures,
            failed_at,
            ..before
        });
        metrics.errors(Fault::Cluster).inc();
        if failures.is_power_of_two() {
            tracing::warn!(
                error = format!("{error:#}"),
                failures,
                "cannot follow {source}; retrying"
            );
        }
        tokio::time::sleep(LONGEST_RETRY.min(Duration::from_millis(250).saturating_mul(failures)))
            .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_copy_is_relied_on_for_less_than_half_a_minute_after_its_last_sign_of_life() {
        let health = Health::default();
        let in_seconds = |seconds| health.sight(Instant::now() + Duration::from_secs(seconds));
        assert_eq!(in_seconds(0), Sight::Blind);
        health.succeeded();
        assert_eq!(
            [in_seconds(0), in_seconds(30)],
            [Sight::Whole, Sight::Blind]
        );
        health
            .failed(
                "claims",
                &anyhow::anyhow!("reset"),
                &Metrics::new().unwrap(),
            )
            .await;
        assert_eq!(
            [in_seconds(0), in_seconds(30)],
            [Sight::Lapsed, Sight::Blind]
        );
    }
}
