//! The resourceVersion and uid that a client sent.
//!
//! An exported manifest carries both, and then fails for ever. But a stale value is also how a client says "only if
//! nobody wrote since my read", so one is replaced only on evidence that it came from a manifest.

use super::provenance::is_from_manifest;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope, Write};
use crate::object::{Json, Kind, Pair, Path};
use crate::policy::Mode;
use crate::rules::fields::opt_in::OPT_IN;
use crate::rules::{Check, Context, LockHeld, Run};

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
    about: "A create carries a resourceVersion, which the API server refuses. The guard removes it.",
};

pub static MISSING_RESOURCE_VERSION: Rule = Rule {
    id: "missing-resource-version",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update has no resourceVersion, and its kind insists on one. The guard puts in the live version.",
};

pub static STALE_RESOURCE_VERSION: Rule = Rule {
    id: "stale-resource-version",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update has a stale resourceVersion that comes from the manifest, and so is no lock. The guard puts in \
            the live version.",
};

pub static FOREIGN_UID: Rule = Rule {
    id: "foreign-uid",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update has another object's uid, which comes from the manifest. The guard puts in the live uid.",
};

pub const ON_CREATE: Check = Check {
    rules: &[&RESOURCE_VERSION_ON_CREATE],
    run: Run::Find(|context| Vec::from_iter(on_create(context))),
};
pub const ON_UPDATE: Check = Check {
    rules: &[
        &MISSING_RESOURCE_VERSION,
        &STALE_RESOURCE_VERSION,
        &FOREIGN_UID,
    ],
    run: Run::Gate(on_update),
};

fn on_create<'a>(context: &Context<'a>) -> Option<Finding<'a>> {
    let sent =
        Some(context.sent_metadata.get("resourceVersion")).filter(|sent| !sent.is_blank())?;
    let pair = Pair {
        path: Path::of("metadata.resourceVersion"),
        live: Json::ABSENT,
        sent,
    };
    let finding = Finding::new(
        &RESOURCE_VERSION_ON_CREATE,
        pair,
        SET_ON_CREATE,
        REMOVE_VERSION,
    );
    Some(finding.repaired_by_live_value())
}

fn on_update<'a>(context: &Context<'a>) -> Result<Vec<Finding<'a>>, LockHeld> {
    let [live_version, live_uid] = context.live_metadata.pick(["resourceVersion", "uid"]);
    let [sent_version, sent_uid] = context.sent_metadata.pick(["resourceVersion", "uid"]);
    let findings = [
        version(context, live_version, sent_version)?,
        uid(context, live_uid, sent_uid)?,
    ];
    Ok(findings
        .into_iter()
        .flatten()
        .map(Finding::repaired_by_live_value)
        .collect())
}

fn version<'a>(
    context: &Context<'a>,
    live: Json<'a>,
    sent: Json<'a>,
) -> Result<Option<Finding<'a>>, LockHeld> {
    let unconditional = sent.is_blank() || sent.is("0");
    if live.is_blank()
        || live.text() == sent.text()
        || (unconditional && !needs_version(&context.write))
    {
        return Ok(None);
    }
    let (rule, problem, remedy) = if context.tool.is_none() || context.write.kind == Kind::LEASE {
        return Err(LockHeld);
    } else if unconditional {
        let remedy =
            "Keep metadata.resourceVersion out of Git, and apply the object rather than replace it";
        (
            &MISSING_RESOURCE_VERSION,
            "is missing, and this kind insists on one",
            remedy,
        )
    } else if is_from_manifest(context, "resourceVersion") {
        (
            &STALE_RESOURCE_VERSION,
            "is stale, and comes from the manifest",
            REMOVE_VERSION,
        )
    } else if context.settings.overwrite_stale && context.settings.mode(&OPT_IN) != Mode::Reject {
        let remedy = "What others wrote since may be lost; drop the stale-resource-version opt-in to prevent that";
        (
            &OPT_IN,
            "is stale, and the last writer is set to win",
            remedy,
        )
    } else {
        return Err(LockHeld);
    };
    Ok(Some(Finding::new(
        rule,
        Pair {
            path: Path::of("metadata.resourceVersion"),
            live,
            sent,
        },
        problem,
        remedy,
    )))
}

fn uid<'a>(
    context: &Context<'a>,
    live: Json<'a>,
    sent: Json<'a>,
) -> Result<Option<Finding<'a>>, LockHeld> {
    if sent.is_blank() || live.is_blank() || live.text() == sent.text() {
        return Ok(None);
    }
    if context.tool.is_none()
        || context.write.kind == Kind::LEASE
        || !is_from_manifest(context, "uid")
    {
        return Err(LockHeld);
    }
    let pair = Pair {
        path: Path::of("metadata.uid"),
        live,
        sent,
    };
    let remedy = "Remove metadata.uid from the manifest in Git";
    Ok(Some(Finding::new(
        &FOREIGN_UID,
        pair,
        "is another object's, and comes from the manifest",
        remedy,
    )))
}

/// Whether the API server refuses an update whose resourceVersion is blank or `"0"`.
pub fn needs_version(write: &Write<'_>) -> bool {
    match (write.kind.group, write.kind.name) {
        (
            "apiextensions.k8s.io"
            | "apiregistration.k8s.io"
            | "admissionregistration.k8s.io"
            | "storagemigration.k8s.io"
            | "internal.apiserver.k8s.io",
            _,
        )
        | ("policy", "PodDisruptionBudget")
        | ("certificates.k8s.io", "ClusterTrustBundle" | "PodCertificateRequest")
        | ("coordination.k8s.io", "Lease" | "LeaseCandidate")
        | ("resource.k8s.io", "ResourcePoolStatusRequest")
        | ("node.k8s.io", "RuntimeClass")
        | ("storage.k8s.io", "CSIDriver" | "CSINode" | "CSIStorageCapacity" | "VolumeAttachment") => {
            true
        }
        _ => !write.kind.is_built_in(),
    }
}
