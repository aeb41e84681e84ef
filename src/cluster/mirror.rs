//! A copy in memory of what the guard needs from all objects of one kind, kept current by a watch. `Watches` has one
//! for each kind that a review depends on.
//!
//! kube's own watcher reconnects silently, so a caller cannot tell whether its copy is current. A delete must not be
//! allowed on the evidence of a stale copy, so this module does its own list and watch, and records their health.

use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::error::{ApiError, from_kube};
use super::health::Health;
use crate::metrics::Metrics;

/// The API server is asked to end each watch after this time. A quiet watch looks like a dead one, so its regular end
/// serves as a sign of life.
const WATCH_SECONDS: u32 = 10;
/// How long a watch may be silent, or a page of a list may take.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// The minimum time between the starts of two watches. It prevents a tight loop if the API server ends each watch at
/// once.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// A collection that keeps what matters of each object of one kind.
pub trait Index: Default {
    type Object: Resource + Clone + DeserializeOwned + Debug + Send + 'static;
    /// What the log calls the objects, as in "cannot follow CRDs".
    const SOURCE: &str;
    /// How many objects a page of the list has. A whole page is in memory at once.
    const PAGE: u32 = 500;
    /// A label that limits the copy to the objects that have it.
    const LABEL: Option<&str> = None;

    /// Adds an object, or replaces its earlier version.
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

    pub fn write(&self) -> RwLockWriteGuard<'_, I> {
        self.index.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps the copy current, for ever. While the API server is unreachable, the copy stays as it is.
    pub async fn follow(&self, api: Api<I::Object>, metrics: &Metrics) {
        loop {
            let Err(error) = self.list_and_watch(&api).await;
            self.health
                .record_failure_and_wait(I::SOURCE, &error, metrics)
                .await;
        }
    }

    async fn list_and_watch(&self, api: &Api<I::Object>) -> Result<Infallible> {
        let params = WatchParams {
            label_selector: I::LABEL.map(str::to_owned),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let mut resource_version = self.list(api).await?;
        loop {
            self.health.record_success();
            let earliest_restart = tokio::time::Instant::now() + SHORTEST_WATCH;
            let events = unless_silent(api.watch(&params, &resource_version)).await?;
            let mut events = std::pin::pin!(events);
            while let Some(event) = unless_silent(events.try_next()).await? {
                resource_version = self.apply(event)?;
            }
            tokio::time::sleep_until(earliest_restart).await;
        }
    }

    /// Replaces the copy, and gives the resourceVersion to watch from.
    async fn list(&self, api: &Api<I::Object>) -> Result<String> {
        let mut params = ListParams {
            label_selector: I::LABEL.map(str::to_owned),
            limit: Some(I::PAGE),
            ..ListParams::default()
        };
        let mut index = I::default();
        loop {
            let page = unless_silent(api.list(&params)).await?;
            for object in page.items {
                index.put(object);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                *self.write() = index;
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    /// Applies one event to the copy, and gives the resourceVersion to watch from next.
    fn apply(&self, event: WatchEvent<I::Object>) -> Result<String> {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                let resource_version = object.resource_version().unwrap_or_default();
                self.write().put(object);
                Ok(resource_version)
            }
            WatchEvent::Deleted(object) => {
                self.write().remove(&object);
                Ok(object.resource_version().unwrap_or_default())
            }
            WatchEvent::Bookmark(bookmark) => Ok(bookmark.metadata.resource_version),
            WatchEvent::Error(status) => Err(ApiError::from_status(*status).into()),
        }
    }
}

async fn unless_silent<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(LONGEST_SILENCE, call)
        .await
        .context("the API server has fallen silent")?;
    result.map_err(from_kube)
}
