//! The resourceVersion and uid that a client sent.
//!
//! An exported manifest carries both, and then fails for ever. But a stale value is also how a client says "only if
//! nobody wrote since my read", so one is replaced only on evidence that it came from a manifest.

use super::provenance::is_from_manifest;
use super::{Case, Change, Finding, Rule};
use crate::object::{Json, Kind, Pair, Path};
use crate::policy::Mode;

pub const SET_ON_CREATE: &str = "must not be set on a create";
const REMOVE_VERSION: &str = "Remove metadata.resourceVersion from the manifest in Git";

/// The write carries a precondition that does not hold. The API server must answer it, and with nothing else said:
/// what the sender has not read yet looks like a change or an omission.
pub struct LockAtWork;

pub fn on_create<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let sent = Some(case.sent_metadata.get("resourceVersion")).filter(|sent| !sent.is_blank())?;
    let pair = Pair { path: Path::of("metadata.resourceVersion"), live: Json::ABSENT, sent };
    let finding = Finding::new(Rule::ResourceVersionOnCreate, pair, SET_ON_CREATE, REMOVE_VERSION);
    Some(finding.repaired_by_live_value())
}

pub fn on_update<'a>(case: &Case<'a>) -> Result<Vec<Finding<'a>>, LockAtWork> {
    let [live_version, live_uid] = case.live_metadata.pick(["resourceVersion", "uid"]);
    let [sent_version, sent_uid] = case.sent_metadata.pick(["resourceVersion", "uid"]);
    let findings = [version(case, live_version, sent_version)?, uid(case, live_uid, sent_uid)?];
    Ok(findings.into_iter().flatten().map(Finding::repaired_by_live_value).collect())
}

fn version<'a>(case: &Case<'a>, live: Json<'a>, sent: Json<'a>) -> Result<Option<Finding<'a>>, LockAtWork> {
    let unconditional = sent.is_blank() || sent.is("0");
    if live.is_blank() || live.text() == sent.text() || (unconditional && !needs_version(&case.change, sent)) {
        return Ok(None);
    }
    let (rule, problem, remedy) = if case.tool.is_none() || case.change.kind == Kind::LEASE {
        return Err(LockAtWork);
    } else if unconditional {
        let remedy = "Keep metadata.resourceVersion out of Git, and apply the object rather than replace it";
        (Rule::MissingResourceVersion, "is missing, and this kind insists on one", remedy)
    } else if is_from_manifest(case, "resourceVersion") {
        (Rule::StaleResourceVersion, "is stale, and comes from the manifest", REMOVE_VERSION)
    } else if case.settings.overwrite_stale && case.settings.mode(Rule::OptIn) != Mode::Reject {
        let remedy = "What others wrote since may be lost; drop the stale-resource-version opt-in to prevent that";
        (Rule::OptIn, "is stale, and the last writer is set to win", remedy)
    } else {
        return Err(LockAtWork);
    };
    Ok(Some(Finding::new(rule, Pair { path: Path::of("metadata.resourceVersion"), live, sent }, problem, remedy)))
}

fn uid<'a>(case: &Case<'a>, live: Json<'a>, sent: Json<'a>) -> Result<Option<Finding<'a>>, LockAtWork> {
    if sent.is_blank() || live.is_blank() || live.text() == sent.text() {
        return Ok(None);
    }
    if case.tool.is_none() || case.change.kind == Kind::LEASE || !is_from_manifest(case, "uid") {
        return Err(LockAtWork);
    }
    let pair = Pair { path: Path::of("metadata.uid"), live, sent };
    let remedy = "Remove metadata.uid from the manifest in Git";
    Ok(Some(Finding::new(Rule::ForeignUid, pair, "is another object's, and comes from the manifest", remedy)))
}

/// Whether the API server refuses an update whose resourceVersion is `sent`, which is blank or `"0"`.
pub fn needs_version(change: &Change<'_>, sent: Json<'_>) -> bool {
    match (change.kind.group, change.kind.name) {
        ("", "Service") => sent.is_blank() && !change.is_at_least(23),
        ("apiextensions.k8s.io" | "apiregistration.k8s.io" | "admissionregistration.k8s.io", _)
        | ("policy", "PodDisruptionBudget")
        | ("coordination.k8s.io", "Lease")
        | ("node.k8s.io", "RuntimeClass")
        | ("storage.k8s.io", "CSIDriver" | "CSINode" | "CSIStorageCapacity" | "VolumeAttachment") => true,
        _ => !change.kind.is_built_in(),
    }
}
