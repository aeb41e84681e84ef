//! The ways in which Flux destroys a volume.

use serde_json::{Value, json};

use super::app::{App, Commit, Via};
use super::controllers::{AS_REMOTE, AS_TENANT, Flux};
use crate::end_to_end::site::{await_bound, claim, with};
use crate::support::{Disk, yaml};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    ForcedClassChange,
    ForcedLabelTypo,
    Pruned,
    PrunedByTenant,
    PrunedRemotely,
    KustomizationRenamed,
    KustomizationDeleted,
    DroppedFromChart,
    ReleasePruned,
    ReleaseRenamed,
    ReleaseNameChanged,
    InstallRemediated,
    UpgradeRemediated,
}

pub const LOSSES: [Loss; 13] = [
    Loss::ForcedClassChange,
    Loss::ForcedLabelTypo,
    Loss::Pruned,
    Loss::PrunedByTenant,
    Loss::PrunedRemotely,
    Loss::KustomizationRenamed,
    Loss::KustomizationDeleted,
    Loss::DroppedFromChart,
    Loss::ReleasePruned,
    Loss::ReleaseRenamed,
    Loss::ReleaseNameChanged,
    Loss::InstallRemediated,
    Loss::UpgradeRemediated,
];

impl Loss {
    pub fn uninstalls(self) -> bool {
        use Loss::{
            InstallRemediated, ReleaseNameChanged, ReleasePruned, ReleaseRenamed, UpgradeRemediated,
        };
        matches!(
            self,
            ReleasePruned
                | ReleaseRenamed
                | ReleaseNameChanged
                | InstallRemediated
                | UpgradeRemediated
        )
    }
}

/// An application whose volume is bound.
pub struct Stake<'a> {
    pub loss: Loss,
    pub app: App<'a>,
    pub disk: Disk,
    /// As it was bound.
    pub claim: Value,
}

impl<'a> Stake<'a> {
    pub fn lay(flux: &'a Flux, loss: Loss) -> Self {
        let (cluster, name, disk) = (
            flux.cluster,
            format!("{loss:?}").to_lowercase(),
            Disk::new(),
        );
        let (via, spec) = match loss {
            Loss::ForcedClassChange | Loss::ForcedLabelTypo => (Via::Kustomization, "force: true"),
            Loss::Pruned | Loss::KustomizationRenamed | Loss::KustomizationDeleted => {
                (Via::Kustomization, "")
            }
            Loss::PrunedByTenant => (Via::Kustomization, AS_TENANT),
            Loss::PrunedRemotely => (Via::Kustomization, AS_REMOTE),
            Loss::DroppedFromChart
            | Loss::ReleasePruned
            | Loss::ReleaseRenamed
            | Loss::ReleaseNameChanged => (Via::HelmRelease, ""),
            Loss::InstallRemediated => (
                Via::HelmRelease,
                "timeout: 10m, install: {remediation: {retries: 1}}",
            ),
            Loss::UpgradeRemediated => (
                Via::HelmRelease,
                "upgrade: {remediation: {retries: 1, strategy: uninstall}}",
            ),
        };
        let app = App::new(flux, &name, via, &format!("spec: {{{spec}}}"));
        cluster.apply(&disk.volume(&name, &name));
        if loss == Loss::InstallRemediated {
            app.commit(&[claim(&name), hook(&name)]).push();
        } else {
            app.commit(&[claim(&name)]).sync().ready();
        }
        Self {
            loss,
            claim: await_bound(cluster, &name),
            app,
            disk,
        }
    }

    /// The owner that Git has after the loss, if it is another one.
    pub fn successor(&self) -> Option<Value> {
        let (name, owner) = (&self.app.name, self.app.owner.clone());
        match self.loss {
            // Whether the old owner deletes before the new one adopts is a race. The suspension decides it.
            Loss::KustomizationRenamed | Loss::ReleaseRenamed => Some(with(
                owner,
                &format!("{{metadata: {{name: {name}-v2}}, spec: {{suspend: true}}}}"),
            )),
            Loss::ReleaseNameChanged => Some(with(owner, "spec: {releaseName: v2}")),
            _ => None,
        }
    }

    /// Git as it was.
    pub fn revert(&self) -> Commit<'_> {
        // `check` takes the commit before for what the cluster has.
        let rule = match self.loss {
            Loss::ForcedClassChange => Some("immutable-field"),
            Loss::ReleaseNameChanged => Some("data-deletion"),
            _ => None,
        };
        self.app.commit(&[claim(&self.app.name)]).flagged(rule)
    }

    /// Sets off the delete, and does not wait for it.
    pub fn strike(&self) {
        let (app, name) = (&self.app, &self.app.name);
        let changed = |patch| app.commit(&[with(claim(name), patch)]);
        let commit = match self.loss {
            Loss::ForcedClassChange => {
                changed("spec: {storageClassName: other}").flagged("immutable-field")
            }
            // `check` does not validate a manifest, and cannot know what will fail to start.
            Loss::ForcedLabelTypo => changed("metadata: {labels: {version: 1.2.3+build4}}"),
            Loss::UpgradeRemediated => app.commit(&[claim(name), invalid_service(name)]),
            Loss::InstallRemediated => return self.fail_hook(),
            Loss::Pruned | Loss::PrunedByTenant | Loss::PrunedRemotely | Loss::DroppedFromChart => {
                app.commit(&[]).flagged("data-deletion")
            }
            Loss::KustomizationDeleted
            | Loss::ReleasePruned
            | Loss::KustomizationRenamed
            | Loss::ReleaseRenamed
            | Loss::ReleaseNameChanged => self
                .revert()
                .owned_by(self.successor())
                .flagged("data-deletion"),
        };
        commit.push();
    }

    fn fail_hook(&self) {
        let hook = hook(&self.app.name);
        self.app.await_that(&hook, "the hook has started", |live| {
            live["kind"] == "Job" && live["spec"]["activeDeadlineSeconds"].is_null()
        });
        self.app.patch(&hook, "spec: {activeDeadlineSeconds: 1}");
    }
}

/// Holds up an install until it is made to fail, since its pod never runs.
fn hook(namespace: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: hook, namespace: {namespace}, annotations: {{helm.sh/hook: post-install}}}},
           spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: c, image: 'hook:1'}}]}}}}}}}}"
    ))
}

pub fn invalid_service(namespace: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": namespace}, "spec": {"ports": [{"port": 70_000}]}})
}
