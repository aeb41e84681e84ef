//! One step of a plan, as a value, and how the runner sends it to the API server.

use std::rc::Rc;

use anyhow::{Result, anyhow};
use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use crate::cluster::objects::{BuiltIn, Object, ObjectPath};
use crate::cluster::{
    AnyObject, ApiErrorKind, Cluster, GuardDenial, PatchOptions, Verb, WriteMode, WriteOptions,
    without_values,
};
use crate::object::Kind;

/// One request to the API server.
///
/// A write that loses a race is no error: its object has changed or gone, or its name is taken. The next reading of the
/// cluster shows what is still to do.
#[derive(Clone, Debug)]
pub enum Write {
    /// A merge patch. A resourceVersion in it is a lock.
    Patch {
        object: ObjectPath,
        patch: Value,
    },
    PatchStatus {
        object: ObjectPath,
        patch: Value,
    },
    Create {
        object: ObjectPath,
        manifest: Value,
    },
    /// A create under a tool's own field manager, sent as that tool would send it.
    CreateAs {
        object: ObjectPath,
        manifest: Value,
        verb: Verb,
        manager: &'static str,
    },
    Delete {
        object: ObjectPath,
        uid: String,
        resource_version: Option<String>,
    },
    /// A delete that leaves what the object owns.
    Orphan {
        object: ObjectPath,
        resource_version: String,
    },
}

impl Write {
    /// A merge patch that holds only for as long as the object stays as it was read.
    pub fn patch<K: BuiltIn>(object: &Object<K>, mut patch: Value) -> Self {
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        Self::Patch {
            object: object.path(),
            patch,
        }
    }

    /// Deletes this object, and no later one of its name.
    pub fn delete<K: BuiltIn>(object: &Object<K>) -> Self {
        Self::Delete {
            object: object.path(),
            uid: object.uid().to_owned(),
            resource_version: None,
        }
    }

    /// As [`Self::patch`], for an object of any kind.
    pub fn patch_any(object: &AnyObject, mut patch: Value) -> Self {
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        Self::Patch {
            object: object.path.clone(),
            patch,
        }
    }

    /// As [`Self::delete`], for an object of any kind.
    pub fn delete_any(object: &AnyObject) -> Self {
        Self::Delete {
            object: object.path.clone(),
            uid: object.uid().to_owned(),
            resource_version: None,
        }
    }

    /// Deletes the object only if it is still as it was read.
    pub fn delete_if_unchanged<K: BuiltIn>(object: &Object<K>) -> Self {
        Self::Delete {
            object: object.path(),
            uid: object.uid().to_owned(),
            resource_version: Some(object.resource_version().to_owned()),
        }
    }

    fn object(&self) -> &ObjectPath {
        match self {
            Self::Patch { object, .. }
            | Self::PatchStatus { object, .. }
            | Self::Create { object, .. }
            | Self::CreateAs { object, .. }
            | Self::Delete { object, .. }
            | Self::Orphan { object, .. } => object,
        }
    }

    /// Sends the request. The API server's refusal to write a Secret comes back without words that could quote it.
    pub async fn send(&self, cluster: &Cluster, mode: WriteMode) -> Result<()> {
        let answer = self.request(cluster, mode).await;
        if self.object().resource.kind() == Kind::SECRET {
            return answer.map_err(without_values);
        }
        answer
    }

    async fn request(&self, cluster: &Cluster, mode: WriteMode) -> Result<()> {
        match self {
            Self::Patch { object, patch } | Self::PatchStatus { object, patch } => {
                let status = matches!(self, Self::PatchStatus { .. });
                let options = PatchOptions {
                    dry_run: mode.is_dry_run(),
                    status,
                };
                cluster.patch(object.address(), patch, options).await?;
            }
            Self::Create { object, manifest } => {
                cluster.create(object.address(), manifest, mode).await?;
            }
            Self::CreateAs {
                object,
                manifest,
                verb,
                manager,
            } => {
                let options = WriteOptions {
                    verb: *verb,
                    field_manager: manager,
                    user: None,
                };
                cluster
                    .create_as(object.address(), manifest, options, mode)
                    .await?;
            }
            Self::Delete {
                object,
                uid,
                resource_version,
            } => {
                let lock = resource_version.as_deref();
                cluster
                    .delete_exactly(object.address(), uid, lock, mode)
                    .await?;
            }
            Self::Orphan {
                object,
                resource_version,
            } => {
                let lock = Some(resource_version.as_str());
                cluster
                    .delete_as_orphan(object.address(), lock, mode)
                    .await?;
            }
        }
        Ok(())
    }
}

/// Work that is no single request, such as the rewrite of every object of a kind.
pub trait Task {
    fn run<'a>(&'a self, cluster: &'a Cluster, mode: WriteMode) -> LocalBoxFuture<'a, Result<()>>;
}

enum Action {
    Writes(Vec<Write>),
    Task(Rc<dyn Task>),
    /// Someone else has to act, such as a controller.
    Wait,
    /// A write whose content is not known until the steps before it are done.
    Later,
}

pub struct Step {
    /// It starts with a verb, as in `delete the claim shop/data`. It must stay the same from one reading to the next,
    /// since the runner knows by it which steps the user has agreed to.
    description: String,
    action: Action,
    has_dry_run: bool,
    may_be_refused_at_first: bool,
    if_guard_is_down: Option<Box<Write>>,
    hint: Option<String>,
}

/// What came of sending a step.
pub(super) enum Attempt {
    /// The step has been sent, or had nothing to send.
    Done,
    RefusedForNow(anyhow::Error),
}

impl Step {
    fn new(description: String, action: Action) -> Self {
        Self {
            description,
            action,
            has_dry_run: true,
            may_be_refused_at_first: false,
            if_guard_is_down: None,
            hint: None,
        }
    }

    pub fn write(description: String, write: Write) -> Self {
        Self::writes(description, vec![write])
    }

    /// One step of like writes, such as one to each pod of a workload.
    pub fn writes(description: String, writes: Vec<Write>) -> Self {
        Self::new(description, Action::Writes(writes))
    }

    pub fn task(description: String, task: Rc<dyn Task>) -> Self {
        Self::new(description, Action::Task(task))
    }

    /// `event` is as in `the pod shop/db-0 to stop`.
    pub fn wait_for(event: &str) -> Self {
        Self::new(format!("wait for {event}"), Action::Wait)
    }

    /// Stands in the plan for a write that depends on the steps before it, such as one to an object that they create.
    /// A later plan has the write itself, under the same description.
    pub fn later(description: String) -> Self {
        Self::new(description, Action::Later)
    }

    /// Leaves the step out of the dry runs that come before the plan is shown.
    pub fn without_dry_run(mut self) -> Self {
        self.has_dry_run = false;
        self
    }

    /// For a write that the guard or a quota refuses until it has learnt of an earlier step. The guard has to see that
    /// a volume is retained, and a quota has to see that a claim is gone.
    pub fn may_be_refused_at_first(mut self) -> Self {
        self.may_be_refused_at_first = true;
        self
    }

    /// Gives the write to send in its place if a webhook of the guard fails closed.
    pub fn if_guard_is_down(mut self, write: Write) -> Self {
        self.if_guard_is_down = Some(Box::new(write));
        self
    }

    /// Gives the likely cause of a failure, which is added to the error.
    pub fn with_hint(mut self, hint: String) -> Self {
        self.hint = Some(hint);
        self
    }

    pub fn description(&self) -> &str {
        &self.description
    }

    /// Has the API server judge the step by a dry run.
    pub async fn rehearse(&self, cluster: &Cluster) -> Result<()> {
        self.attempt(cluster, WriteMode::DryRun).await.map(drop)
    }

    pub(super) fn is_wait(&self) -> bool {
        matches!(self.action, Action::Wait)
    }

    pub(super) async fn attempt(&self, cluster: &Cluster, mode: WriteMode) -> Result<Attempt> {
        if mode.is_dry_run() && !self.has_dry_run {
            return Ok(Attempt::Done);
        }
        let Err(error) = self.send(cluster, mode).await else {
            return Ok(Attempt::Done);
        };
        let may_pass_later = self.may_be_refused_at_first && may_rest_on_stale_facts(&error);
        let mut error = error.context(format!("cannot {}", self.description));
        if let Some(hint) = &self.hint {
            error = anyhow!("{error:#} ({hint})");
        }
        if may_pass_later {
            return Ok(Attempt::RefusedForNow(error));
        }
        Err(error)
    }

    async fn send(&self, cluster: &Cluster, mode: WriteMode) -> Result<()> {
        let result = match &self.action {
            Action::Writes(writes) => send_all(writes, cluster, mode).await,
            Action::Task(task) => task.run(cluster, mode).await,
            Action::Wait | Action::Later => Ok(()),
        };
        match (&result, &self.if_guard_is_down) {
            (Err(error), Some(other)) if is_guard_down(error) => other.send(cluster, mode).await,
            _ => result,
        }
    }
}

async fn send_all(writes: &[Write], cluster: &Cluster, mode: WriteMode) -> Result<()> {
    for write in writes {
        write.send(cluster, mode).await?;
    }
    Ok(())
}

fn may_rest_on_stale_facts(error: &anyhow::Error) -> bool {
    matches!(
        ApiErrorKind::of(error),
        Some(ApiErrorKind::DeniedByGuard(GuardDenial::DataLoss) | ApiErrorKind::QuotaExceeded)
    )
}

fn is_guard_down(error: &anyhow::Error) -> bool {
    ApiErrorKind::of(error) == Some(ApiErrorKind::GuardUnreachable)
}
