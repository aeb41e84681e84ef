//! The webhook's rules for a resourceVersion or uid that the API server would refuse.
//!
//! An exported manifest carries both, so every sync of it fails. But clients also send them as preconditions, to say
//! "only if nobody has written since my read". So a stale value is replaced only on evidence that it came from a
//! manifest.

use super::evidence::is_from_manifest;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::{Json, Kind};
use crate::policy::Mode;
use crate::rules::fields::opt_in::OPT_IN;
use crate::rules::{Check, Context, Run, StalePrecondition};

/// Part of a finding's message. `doctor` looks for these words to confirm that the guard answered its probe.
pub const SET_ON_CREATE: &str = "must not be set on a create";
const REMOVE_VERSION: &str = "Remove metadata.resourceVersion from the manifest in Git";

pub static RESOURCE_VERSION_ON_CREATE: Rule = Rule {
    id: "resource-version-on-create",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Create],
        kinds: Kinds::All,
    },
    about: "A manifest with a resourceVersion is used to create an object, which the API server refuses. The guard \
            removes the resourceVersion.",
};

pub static MISSING_RESOURCE_VERSION: Rule = Rule {
    id: "missing-resource-version",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update has no resourceVersion, and its kind requires one, as custom resources do. The guard fills in \
            the live object's resourceVersion.",
};

pub static STALE_RESOURCE_VERSION: Rule = Rule {
    id: "stale-resource-version",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update has an outdated resourceVersion that was copied into the manifest, and so is not meant as an \
            optimistic lock. The guard replaces it with the live object's. Any other outdated resourceVersion gets \
            the API server's usual conflict.",
};

pub static FOREIGN_UID: Rule = Rule {
    id: "foreign-uid",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update has the uid of another object, because the manifest was copied from an earlier object or from \
            another cluster. The guard replaces it with the live object's uid.",
};

pub const ON_CREATE: Check = Check {
    rules: &[&RESOURCE_VERSION_ON_CREATE],
    run: Run::Find(check_create),
};
pub const ON_UPDATE: Check = Check {
    rules: &[
        &MISSING_RESOURCE_VERSION,
        &STALE_RESOURCE_VERSION,
        &FOREIGN_UID,
    ],
    run: Run::Precondition(check_update),
};

fn check_create<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let version = context.write.pair("metadata.resourceVersion");
    if version.sent.is_blank() {
        return Vec::new();
    }
    let finding = Finding::new(
        &RESOURCE_VERSION_ON_CREATE,
        version,
        SET_ON_CREATE,
        REMOVE_VERSION,
    );
    // A create has no live value, so this repair removes the sent one.
    vec![finding.repaired_by_live_value()]
}

fn check_update<'a>(context: &Context<'a>) -> Result<Vec<Finding<'a>>, StalePrecondition> {
    let mut findings = Vec::new();
    if let Some(finding) = check_resource_version(context)? {
        findings.push(finding.repaired_by_live_value());
    }
    if let Some(finding) = check_uid(context)? {
        findings.push(finding.repaired_by_live_value());
    }
    Ok(findings)
}

fn check_resource_version<'a>(
    context: &Context<'a>,
) -> Result<Option<Finding<'a>>, StalePrecondition> {
    let version = context.write.pair("metadata.resourceVersion");
    if version.live.is_blank() || version.live.text() == version.sent.text() {
        return Ok(None);
    }
    if is_accepted_as_unconditional(context.write.kind, version.sent) {
        return Ok(None);
    }
    if is_always_a_precondition(context) {
        return Err(StalePrecondition);
    }

    if is_unset(version.sent) {
        let problem = "is missing, and an update of this kind requires it";
        let remedy =
            "Keep metadata.resourceVersion out of Git, and apply the object rather than replace it";
        return Ok(Some(Finding::new(
            &MISSING_RESOURCE_VERSION,
            version,
            problem,
            remedy,
        )));
    }
    if is_from_manifest(context, "resourceVersion") {
        let problem = "is stale, and comes from the manifest";
        return Ok(Some(Finding::new(
            &STALE_RESOURCE_VERSION,
            version,
            problem,
            REMOVE_VERSION,
        )));
    }
    // The `stale-resource-version: overwrite` opt-in replaces even a real precondition, so the last writer wins. In
    // `reject` mode opt-ins are off, and the API server answers with its conflict.
    if context.settings.overwrite_stale && context.settings.mode(&OPT_IN) != Mode::Reject {
        let problem =
            "is stale, and the opt-in stale-resource-version lets this write overwrite newer ones";
        let remedy =
            "Changes that others have made may be lost. To prevent that, remove the opt-in";
        return Ok(Some(Finding::new(&OPT_IN, version, problem, remedy)));
    }
    Err(StalePrecondition)
}

fn check_uid<'a>(context: &Context<'a>) -> Result<Option<Finding<'a>>, StalePrecondition> {
    let uid = context.write.pair("metadata.uid");
    if uid.sent.is_blank() || uid.live.is_blank() || uid.live.text() == uid.sent.text() {
        return Ok(None);
    }
    if is_always_a_precondition(context) || !is_from_manifest(context, "uid") {
        return Err(StalePrecondition);
    }
    let problem = "belongs to another object, and comes from the manifest";
    let remedy = "Remove metadata.uid from the manifest in Git";
    Ok(Some(Finding::new(&FOREIGN_UID, uid, problem, remedy)))
}

/// Whether a stale value must be treated as a precondition, whatever the evidence. That is so for a sender that is not
/// a GitOps tool, since it does not sync manifests, and for a Lease, since leader election depends on its
/// resourceVersion.
fn is_always_a_precondition(context: &Context<'_>) -> bool {
    context.tool.is_none() || context.write.kind == Kind::LEASE
}

/// Whether the API server takes an update with this resourceVersion whatever the live one is.
pub fn is_accepted_as_unconditional(kind: Kind<'_>, version: Json<'_>) -> bool {
    is_unset(version) && !insists_on_version(kind)
}

/// Whether the resourceVersion is missing or `"0"`, which the API server treats alike.
fn is_unset(version: Json<'_>) -> bool {
    version.is_blank() || version.is("0")
}

/// Whether the API server refuses an update of this kind that has no resourceVersion.
fn insists_on_version(kind: Kind<'_>) -> bool {
    match kind.group {
        "apiextensions.k8s.io"
        | "apiregistration.k8s.io"
        | "admissionregistration.k8s.io"
        | "storagemigration.k8s.io"
        | "internal.apiserver.k8s.io" => true,
        _ if !kind.is_built_in() => true,
        "policy" => kind.name == "PodDisruptionBudget",
        "certificates.k8s.io" => {
            matches!(kind.name, "ClusterTrustBundle" | "PodCertificateRequest")
        }
        "coordination.k8s.io" => matches!(kind.name, "Lease" | "LeaseCandidate"),
        "resource.k8s.io" => kind.name == "ResourcePoolStatusRequest",
        "node.k8s.io" => kind.name == "RuntimeClass",
        "storage.k8s.io" => matches!(
            kind.name,
            "CSIDriver" | "CSINode" | "CSIStorageCapacity" | "VolumeAttachment"
        ),
        _ => false,
    }
}
