//! The interface that `stuck` and `mend` use for each tool (Flux, Argo CD or Helm), and helpers that read the syncs
//! that are custom resources.

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::status::SyncStatus;
use super::survey::{Survey, path_in};
use crate::cluster::AnyObject;
use crate::gitops::SyncName;
use crate::object::{Json, Kind};
use crate::ops::procedure::Step;

/// How many stuck syncs are looked into at a time.
pub const CONCURRENT_SYNCS: usize = 8;

pub type Reading<'a, T> = LocalBoxFuture<'a, Result<T>>;

pub trait Tool {
    /// Every sync that is stuck. Those that are not may be left out.
    fn list<'a>(&'a self, survey: &'a Survey) -> Reading<'a, Vec<SyncStatus>>;

    /// `None` if there is no such sync.
    fn read<'a>(
        &'a self,
        survey: &'a Survey,
        name: &'a SyncName,
    ) -> Reading<'a, Option<SyncStatus>>;

    /// Whether the live object is one of this sync's. Whoever writes a chart can make an error say anything, so an
    /// error alone is no reason to touch an object.
    fn manages(&self, _sync: &SyncStatus, _object: &AnyObject) -> bool {
        false
    }

    /// Whether the tool can be made to sync.
    fn can_sync(&self) -> bool {
        true
    }

    /// The description of the step that [`Tool::request_sync`] gives.
    fn describe_request(&self, name: &SyncName) -> String;

    /// The step that has the tool sync now. The token comes back in [`SyncStatus::last_request`]. `None` if the
    /// tool takes no request just now.
    fn request_sync(&self, sync: &SyncStatus, token: &str) -> Option<Step>;

    /// The step that ends what the tool is doing, if that is in the way and would not end by itself.
    fn interrupt(&self, _sync: &SyncStatus) -> Option<Step> {
        None
    }

    /// The step that lets the deletion of a sync finish while the objects that it deployed stay in the cluster. It is
    /// `None` if that step has already been taken.
    fn keep_objects(&self, _sync: &SyncStatus) -> Option<Step> {
        None
    }

    /// Whether the tool has really begun an attempt that has not ended. A sync can also be busy with a mere request.
    fn is_at_work(&self, sync: &SyncStatus) -> bool {
        sync.is_busy
    }

    /// Whether the latest attempt, running or ended, has deleted all that it is going to. Only then does
    /// [`SyncStatus::deployed_data`] show what is in Git.
    fn is_past_pruning(&self, sync: &SyncStatus) -> bool {
        sync.causes.is_empty() && !sync.is_busy
    }

    /// Whether the commit that `parent` has last read declares the other sync.
    fn declares(&self, _parent: &SyncStatus, _child: &SyncName) -> bool {
        false
    }
}

/// The status of each object of a tool's kind. There are none if the tool is not installed.
pub async fn list_objects(
    survey: &Survey,
    kind: Kind<'_>,
    describe: impl Fn(&Survey, &AnyObject) -> SyncStatus,
) -> Result<Vec<SyncStatus>> {
    let Some(resource) = survey.resource_of(kind) else {
        return Ok(Vec::new());
    };
    let mut statuses = Vec::new();
    let visit = |listed: Json<'_>| match AnyObject::parse(resource, listed.text()) {
        Ok(object) => {
            let mut status = describe(survey, &object);
            // An object can take a megabyte, so it is dropped here, and `describe` has to extract all that `stuck` needs.
            // The exception is a deleted sync, whose remedy depends on its finalizers and on the labels of its parent.
            if object.is_terminating() {
                status.object = Some(object);
            }
            statuses.push(status);
        }
        Err(error) => survey.record_error(&error),
    };
    survey.list_everywhere(resource, "", visit).await?;
    Ok(statuses)
}

pub async fn read_object(
    survey: &Survey,
    kind: Kind<'_>,
    name: &SyncName,
    describe: impl Fn(&Survey, &AnyObject) -> SyncStatus,
) -> Result<Option<SyncStatus>> {
    let Some(resource) = survey.resource_of(kind) else {
        return Ok(None);
    };
    let path = path_in(resource, &name.namespace, &name.name);
    let Some(object) = survey.cluster.read_any(&path).await? else {
        return Ok(None);
    };
    let mut status = describe(survey, &object);
    status.object = Some(object);
    Ok(Some(status))
}
