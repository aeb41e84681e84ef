//! An object in which `scan` has found something that will fail a later sync. The report shows it, and the `fix` module
//! patches it.

use std::rc::Rc;

use crate::cluster::Resource;
use crate::gitops::synced_by;
use crate::manifest::Identity;
use crate::model::{Finding, Rule};
use crate::object::Json;
use crate::output::{Diagnostic, FixState, Location};
use crate::rules::scan::OLD_STORED_VERSION;

/// What the objects of one kind share.
pub struct ScannedKind {
    pub resource: Resource,
    /// The API versions that managedFields may name. The list is empty where it may name any.
    pub api_versions: Vec<String>,
    /// The kind's CRD as JSON text, if it has been read.
    pub crd: Option<String>,
}

pub struct AffectedObject {
    pub kind: Rc<ScannedKind>,
    pub namespace: String,
    pub name: String,
    /// The Kustomization, `HelmRelease` or Application that syncs the object.
    pub owner: Option<String>,
    pub findings: Vec<Diagnostic>,
}

/// Whether `--fix` can fix the finding. An old stored version needs `migrate`. Every other finding is in the object's
/// metadata.
pub fn is_fixable(finding: &Diagnostic) -> bool {
    *finding.rule != OLD_STORED_VERSION
}

impl AffectedObject {
    pub fn new(kind: Rc<ScannedKind>, metadata: Json<'_>, findings: &[Finding<'_>]) -> Self {
        let resource = &kind.resource;
        let identity = Identity {
            group: resource.kind().group.to_owned(),
            kind: resource.kind_name.clone(),
            namespace: metadata.get("namespace").string().into_owned(),
            name: metadata.get("name").string().into_owned(),
        };
        let location = Location::Cluster {
            api_version: resource.api_version.clone(),
        };
        let findings = findings
            .iter()
            .map(|finding| Diagnostic::of(finding, location.clone(), identity.clone()))
            .collect();
        Self {
            kind,
            namespace: identity.namespace,
            name: identity.name,
            owner: synced_by(metadata),
            findings,
        }
    }

    pub fn has_finding_of(&self, rule: &Rule) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule)
    }

    pub fn is_fixable(&self) -> bool {
        self.findings.iter().any(is_fixable)
    }

    pub fn mark_fixable_findings(&mut self, state: FixState) {
        for finding in &mut self.findings {
            if is_fixable(finding) {
                finding.state = state;
            }
        }
    }
}
