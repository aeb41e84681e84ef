//! The writes with which `restore` puts a Secret back. The API server's refusal of a write can quote the Secret, so
//! these take the place of the runner's own `Write`, which would print that refusal.

use std::rc::Rc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference};
use serde_json::{Value, json};

use crate::cluster::objects::{Object, ObjectPath};
use crate::cluster::{ApiError, Cluster, PatchOptions, WriteMode, without_values};
use crate::ops::procedure::{Step, Task, field_managers};
use crate::rules::trash::secrets::SecretCopy;

pub enum SecretWrite {
    Create {
        path: ObjectPath,
        manifest: Value,
    },
    /// A merge patch that has a resourceVersion precondition.
    Patch {
        path: ObjectPath,
        patch: Value,
    },
    Delete {
        path: ObjectPath,
        uid: String,
        resource_version: String,
    },
    SaveCopy {
        secrets_in: String,
        copy: SecretCopy,
        secret: String,
    },
}

impl SecretWrite {
    /// Creates the Secret again. It leaves out the finalizers, whose controllers add them again if they still want them.
    pub fn create(original: &Object<Secret>, living_owners: &[OwnerReference]) -> Self {
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": original.name(),
                "labels": original.metadata.labels,
                "annotations": original.metadata.annotations,
                "ownerReferences": living_owners,
            },
            "type": original.type_,
            "immutable": original.immutable,
            "data": original.data,
        });
        Self::Create {
            path: original.path(),
            manifest,
        }
    }

    /// Gives the live Secret the original's data. Its metadata stays, since that names its present tool and owners.
    pub fn replace_data(live: &Object<Secret>, original: &Object<Secret>) -> Self {
        let mut data = json!({});
        for key in live.data.iter().flat_map(|data| data.keys()) {
            data[key] = Value::Null;
        }
        for (key, value) in original.data.iter().flatten() {
            data[key] = json!(value);
        }
        Self::patch(live, json!({"data": data}))
    }

    /// Deletes the Secret only if it is still the version that was saved.
    pub fn delete(live: &Object<Secret>) -> Self {
        Self::Delete {
            path: live.path(),
            uid: live.uid().to_owned(),
            resource_version: live.resource_version().to_owned(),
        }
    }

    /// Gives the fields that `restore` has written back to their `earlier` managers. `None` if they have them.
    pub fn restore_managers(live: &Object<Secret>, earlier: &[ManagedFieldsEntry]) -> Option<Self> {
        // `restore` has taken fields away from the entries on the Secret, so those must give way to the earlier ones. The
        // exception is an entry with a later time, whose manager has written to the Secret since.
        let is_unchanged = |entry: &ManagedFieldsEntry| {
            let is_same =
                |old: &ManagedFieldsEntry| old.manager == entry.manager && old.time == entry.time;
            !field_managers::is_from_a_command(entry) && earlier.iter().any(is_same)
        };
        let mut present = live.managed_fields().to_vec();
        present.retain(|entry| !is_unchanged(entry));
        let entries =
            field_managers::restored(earlier, &present, field_managers::is_from_a_command)?;
        let patch = json!({"metadata": {"managedFields": entries}});
        Some(Self::patch(live, patch))
    }

    fn patch(live: &Object<Secret>, mut patch: Value) -> Self {
        patch["metadata"]["resourceVersion"] = live.resource_version().into();
        Self::Patch {
            path: live.path(),
            patch,
        }
    }

    pub fn into_step(self, description: String) -> Step {
        Step::task(description, Rc::new(self))
    }

    async fn send(&self, cluster: &Cluster, mode: WriteMode) -> Result<()> {
        match self {
            Self::Create { path, manifest } => {
                match cluster.create(path.address(), manifest, mode).await {
                    // The dry run comes before the step that creates the namespace.
                    Err(error) if mode.is_dry_run() && is_not_found(&error) => Ok(()),
                    created => created.map(drop).map_err(without_values),
                }
            }
            Self::Patch { path, patch } => {
                let options = PatchOptions {
                    dry_run: mode.is_dry_run(),
                    status: false,
                };
                let patched = cluster.patch(path.address(), patch, options).await;
                patched.map(drop).map_err(without_values)
            }
            Self::Delete {
                path,
                uid,
                resource_version,
            } => {
                let deleted =
                    cluster.delete_exactly(path.address(), uid, Some(resource_version), mode);
                deleted.await.map_err(without_values)
            }
            Self::SaveCopy {
                secrets_in,
                copy,
                secret,
            } => {
                cluster
                    .create_secret_copy(secrets_in, copy, secret, mode)
                    .await
            }
        }
    }
}

impl Task for SecretWrite {
    fn run<'a>(&'a self, cluster: &'a Cluster, mode: WriteMode) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.send(cluster, mode))
    }
}

fn is_not_found(error: &anyhow::Error) -> bool {
    ApiError::of(error).is_some_and(ApiError::is_not_found)
}
