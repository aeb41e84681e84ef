//! A *trial* is one object that a rehearsal tests with a dry run. This module also decides the trial's outcome.

use std::rc::Rc;

use serde_json::Value;

use super::fault::{Cause, Fault, remove_known};
use super::unknown_values::remove_doubtful;
use crate::check::comparison::Comparison;
use crate::check::pair::{ObjectChange, SyncedObject};
use crate::check::summary::NoVerdict;
use crate::cluster::CauseReason;
use crate::gitops::UpdateStrategy;
use crate::manifest::unknown::is_unknown;
use crate::object::{Kind, Path as FieldPath};
use crate::render::BySide;

pub struct Trial<'a> {
    pub before: Option<SyncedObject<'a>>,
    pub after: SyncedObject<'a>,
    /// The CRD of the object's kind on each side of the change, where Git has it.
    pub crds: BySide<Option<Rc<Value>>>,
    /// This is set if the object has not changed, and is sent only because its CRD has.
    pub caused_by: Option<CrdChange<'a>>,
    /// Whether the GitOps tool is set to recreate the object if an update is refused, and recreating it would destroy
    /// data.
    pub force_loses_data: bool,
}

#[derive(Clone, Copy)]
pub struct CrdChange<'a> {
    pub before: SyncedObject<'a>,
    /// This is `None` if the CRD is deleted.
    pub after: Option<SyncedObject<'a>>,
}

pub enum Outcome {
    Passed {
        /// The fields of the manifest that the API server would not store.
        unstored: Vec<FieldPath>,
    },
    Refused(Vec<Fault>),
    NoVerdict(NoVerdict),
    /// The rehearsal itself has gone wrong, which says nothing about the object.
    Failed(anyhow::Error),
}

pub struct FinishedTrial<'a> {
    pub trial: Trial<'a>,
    pub outcome: Outcome,
}

impl<'a> Trial<'a> {
    pub fn new(comparison: &Comparison<'_>, change: ObjectChange<'a>) -> Self {
        let is_forced = change.after.update_strategy() == UpdateStrategy::RecreateIfRefused;
        Self {
            before: change.before,
            after: change.after,
            crds: BySide::default(),
            caused_by: None,
            force_loses_data: is_forced && comparison.loss_if_deleted(change.after).is_some(),
        }
    }

    pub fn change(&self) -> ObjectChange<'a> {
        ObjectChange {
            before: self.before,
            after: self.after,
        }
    }

    pub fn kind(&self) -> Kind<'a> {
        self.after.kind()
    }

    pub fn is_crd(&self) -> bool {
        self.kind() == Kind::CRD
    }

    /// Whether Git does not show the object's API version, kind or name, without which it cannot be sent.
    pub fn has_unknown_identity(&self) -> bool {
        is_unknown(self.after.object.api_version())
            || is_unknown(self.kind().name)
            || is_unknown(self.after.name())
    }

    /// Returns the manifest as the GitOps tool would apply it over `earlier`, if there is an earlier object.
    pub fn manifest(&self, earlier: Option<&Value>) -> Value {
        match earlier {
            Some(earlier) => self.after.manifest_applied_over(earlier),
            None => self.after.manifest().clone(),
        }
    }

    /// Decides what the `faults` of the dry run of `manifest` mean. A fault counts only if the real sync would hit it
    /// too, and if the base does not have it already.
    pub fn outcome(
        &self,
        mut faults: Vec<Fault>,
        manifest: &Value,
        faults_in_base: &[Fault],
    ) -> Outcome {
        if faults.is_empty() {
            return Outcome::Passed {
                unstored: Vec::new(),
            };
        }
        remove_doubtful(&mut faults, self.kind(), manifest);
        faults.retain(|fault| !self.may_be_due_to_incomplete_rendering(fault));
        if faults.is_empty() {
            return Outcome::NoVerdict(NoVerdict::UnknownValue);
        }
        remove_known(&mut faults, faults_in_base);
        if faults.is_empty() {
            return Outcome::NoVerdict(NoVerdict::RefusedInBase);
        }
        Outcome::Refused(faults)
    }

    fn may_be_due_to_incomplete_rendering(&self, fault: &Fault) -> bool {
        let root = self.after.root;
        match &fault.cause {
            // `helm template` has no cluster, so a chart that checks the served APIs may choose another API version in
            // the real sync.
            Cause::NotServed { .. } => {
                self.kind().is_built_in() && root.may_depend_on_api_versions()
            }
            // Without --render, a kustomize patch that was not applied may supply what is missing.
            Cause::Api(cause) => {
                let is_missing =
                    matches!(cause.reason, CauseReason::Required | CauseReason::NotFound);
                is_missing && self.after.source_file().is_some() && root.uses_kustomize()
            }
        }
    }
}
