//! The ways in which Flux destroys a volume, and an application with data on which to try each.

use serde_json::{Value, json};

use super::app::{App, Commit, OwnerKind};
use super::controllers::{AS_REMOTE, AS_TENANT, Flux};
use crate::end_to_end::common::{assert_still_bound, await_bound, claim, with};
use crate::support::{Disk, yaml};

/// In the spec of a Kustomization, this is what people set so that Flux recreates one Job.
pub const FORCE_ANNOTATION: &str =
    "commonMetadata: {annotations: {kustomize.toolkit.fluxcd.io/force: enabled}}";
/// In the spec of a `HelmRelease`, this has Flux uninstall a failed install, and try once more.
pub const REMEDIATED_INSTALL: &str = "timeout: 10m, install: {remediation: {retries: 1}}";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// A Kustomization with `force` recreates the claim, because Git changes its class.
    ForcedClassChange,
    /// A Kustomization with `force` deletes the claim, because Git gives it an invalid label.
    ForcedLabelTypo,
    /// The claim leaves Git.
    Pruned,
    PrunedByTenant,
    PrunedRemotely,
    /// As `Pruned`, where `commonMetadata` has put Flux's force annotation on every object.
    PrunedWithForceAnnotation,
    KustomizationRenamed,
    KustomizationDeleted,
    /// The claim leaves the chart of a `HelmRelease`.
    DroppedFromChart,
    /// The `HelmRelease` leaves Git.
    ReleasePruned,
    /// The `HelmRelease` gets another `metadata.name`.
    ReleaseRenamed,
    /// The `HelmRelease` gets another `spec.releaseName`.
    ReleaseNameChanged,
    /// A hook of the install fails, and the remediation uninstalls the release.
    InstallRemediated,
    /// An upgrade fails, and the remediation has the strategy `uninstall`.
    UpgradeRemediated,
}

pub const LOSSES: [Loss; 14] = [
    Loss::ForcedClassChange,
    Loss::ForcedLabelTypo,
    Loss::Pruned,
    Loss::PrunedByTenant,
    Loss::PrunedRemotely,
    Loss::PrunedWithForceAnnotation,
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
    /// Whether the claim is deleted by an uninstall of a Helm release.
    pub fn uninstalls(self) -> bool {
        matches!(
            self,
            Self::ReleasePruned
                | Self::ReleaseRenamed
                | Self::ReleaseNameChanged
                | Self::InstallRemediated
                | Self::UpgradeRemediated
        )
    }

    fn owner_kind(self) -> OwnerKind {
        if self.uninstalls() || self == Self::DroppedFromChart {
            OwnerKind::HelmRelease
        } else {
            OwnerKind::Kustomization
        }
    }

    /// The fields that the owner's spec needs for this loss, in YAML.
    fn owner_settings(self) -> &'static str {
        match self {
            Self::ForcedClassChange | Self::ForcedLabelTypo => "force: true",
            Self::PrunedByTenant => AS_TENANT,
            Self::PrunedRemotely => AS_REMOTE,
            Self::PrunedWithForceAnnotation => FORCE_ANNOTATION,
            Self::InstallRemediated => REMEDIATED_INSTALL,
            Self::UpgradeRemediated => "upgrade: {remediation: {retries: 1, strategy: uninstall}}",
            _ => "",
        }
    }
}

/// An application whose claim is bound, and which is set up for one loss. Its volume has the application's name.
pub struct AppWithData<'a> {
    pub loss: Loss,
    pub app: App<'a>,
    pub disk: Disk,
    /// The claim as it was when it was first bound.
    pub claim: Value,
}

impl<'a> AppWithData<'a> {
    pub fn deploy(flux: &'a Flux, loss: Loss) -> Self {
        let name = format!("{loss:?}").to_lowercase();
        let patch = format!("spec: {{{}}}", loss.owner_settings());
        let app = App::new(flux, &name, loss.owner_kind(), &patch);
        let disk = Disk::new();
        flux.cluster.apply(&disk.volume(&name, &name));
        if loss == Loss::InstallRemediated {
            app.commit(&[claim(&name), endless_hook(&name)]).push();
        } else {
            app.commit(&[claim(&name)]).sync().ready();
        }
        Self {
            loss,
            claim: await_bound(flux.cluster, &name),
            app,
            disk,
        }
    }

    /// The changed owner that Git has after the loss. There is none for a loss that leaves it alone or removes it.
    pub fn renamed_owner(&self) -> Option<Value> {
        let name = &self.app.name;
        let patch = match self.loss {
            // The old owner's delete races with the new owner's adoption. Suspending the new one decides the race.
            Loss::KustomizationRenamed | Loss::ReleaseRenamed => {
                format!("{{metadata: {{name: {name}-v2}}, spec: {{suspend: true}}}}")
            }
            Loss::ReleaseNameChanged => "spec: {releaseName: v2}".to_owned(),
            _ => return None,
        };
        Some(with(self.app.owner.clone(), &patch))
    }

    /// The commit that puts Git back as it was before the loss.
    pub fn revert(&self) -> Commit<'_> {
        // `check` assumes that the cluster has what the commit before has, so it faults these two reverts as well.
        let rule = match self.loss {
            Loss::ForcedClassChange => Some("immutable-field"),
            Loss::ReleaseNameChanged => Some("data-deletion"),
            _ => None,
        };
        self.app.commit(&[claim(&self.app.name)]).flagged(rule)
    }

    /// Makes Flux delete the claim, and does not wait for that.
    pub fn trigger_loss(&self) {
        let app = &self.app;
        let claim = claim(&app.name);
        let commit = match self.loss {
            Loss::InstallRemediated => {
                fail_hook(app);
                return;
            }
            Loss::ForcedClassChange => {
                let changed = with(claim, "spec: {storageClassName: other}");
                app.commit(&[changed]).flagged("immutable-field")
            }
            // `check` finds nothing in these two, since it does not validate manifests.
            Loss::ForcedLabelTypo => {
                let changed = with(claim, "metadata: {labels: {version: 1.2.3+build4}}");
                app.commit(&[changed])
            }
            Loss::UpgradeRemediated => app.commit(&[claim, invalid_service(&app.name)]),
            Loss::Pruned
            | Loss::PrunedByTenant
            | Loss::PrunedRemotely
            | Loss::PrunedWithForceAnnotation
            | Loss::DroppedFromChart => app.commit(&[]).flagged("data-deletion"),
            Loss::KustomizationDeleted
            | Loss::ReleasePruned
            | Loss::KustomizationRenamed
            | Loss::ReleaseRenamed
            | Loss::ReleaseNameChanged => app
                .commit(&[claim])
                .owned_by(self.renamed_owner())
                .flagged("data-deletion"),
        };
        commit.push();
    }

    /// Asserts that the first claim is still bound, and that its data is there.
    #[track_caller]
    pub fn assert_intact(&self) {
        let cluster = self.app.flux.cluster;
        cluster.await_collection();
        assert_still_bound(cluster, &self.claim);
        assert!(self.disk.has_data(), "{}", self.app.name);
    }
}

/// A Helm hook whose pod never runs, so that it holds up an install until [`fail_hook`] is called.
pub fn endless_hook(namespace: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: hook, namespace: {namespace}, annotations: {{helm.sh/hook: post-install}}}},
           spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: c, image: 'hook:1'}}]}}}}}}}}"
    ))
}

/// Waits for a run of [`endless_hook`] that has not been failed yet, and fails it by giving it a deadline.
pub fn fail_hook(app: &App) {
    let hook = endless_hook(&app.name);
    app.await_that(&hook, "the hook has started", |live| {
        live["kind"] == "Job" && live["spec"]["activeDeadlineSeconds"].is_null()
    });
    app.patch(&hook, "spec: {activeDeadlineSeconds: 1}");
}

/// An object that the API server refuses, which makes an install or an upgrade fail.
pub fn invalid_service(namespace: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web", "namespace": namespace},
        "spec": {"ports": [{"port": 70_000}]},
    })
}
