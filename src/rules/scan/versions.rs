//! The rules of `scan` for what the old versions of a CRD leave behind.

use std::collections::BTreeSet;

use crate::model::{Class, Finding, Rule, Scope};
use crate::object::text::printable;
use crate::object::{Json, Path};
use crate::rules::crd::Definition;
use crate::rules::crd::stored_versions::advice_to_migrate;

pub static OLD_STORED_VERSION: Rule = Rule {
    id: "old-stored-version",
    class: Class::Advice,
    scope: Scope::Cluster,
    about: "Objects of a CRD may still be stored in an old version, so the next release of the CRD cannot drop that \
            version. `gitops-guard migrate` stores them again in the current version.",
};

pub static REMOVED_VERSION: Rule = Rule {
    id: "removed-version",
    class: Class::Advice,
    scope: Scope::Cluster,
    about: "The managedFields of a custom resource name an API version that its CRD no longer has, so every \
            server-side apply fails with a 500. `scan --fix` changes those entries to the CRD's storage version.",
};

pub(super) fn check_stored_versions(crd: Definition<'_>) -> Vec<Finding<'static>> {
    let storage_name = crd.storage().name();
    let mut findings = Vec::new();
    for name in crd.stored_names() {
        if name == storage_name {
            continue;
        }
        let path = Path::of("status.storedVersions");
        let problem = format!(
            "still has {}, so the CRD cannot drop that version",
            printable(&name, 63)
        );
        findings.push(Finding::at(
            &OLD_STORED_VERSION,
            path,
            problem,
            advice_to_migrate(crd),
        ));
    }
    findings
}

/// Finds managedFields entries with an API version that is not in `api_versions`, which are those of the object's CRD.
/// For a built-in kind that list is empty, and nothing is checked.
pub(super) fn check_managed_fields(
    metadata: Json<'_>,
    api_versions: &[String],
) -> Option<Finding<'static>> {
    if api_versions.is_empty() {
        return None;
    }
    let mut removed_versions = BTreeSet::new();
    for entry in metadata.get("managedFields").items() {
        let api_version = entry.get("apiVersion").string().into_owned();
        if !api_versions.contains(&api_version) {
            removed_versions.insert(api_version);
        }
    }
    if removed_versions.is_empty() {
        return None;
    }
    let names: Vec<String> = removed_versions.into_iter().collect();
    let problem = format!(
        "names {}, which the CRD no longer has, so a server-side apply fails",
        printable(&names.join(" and "), 400)
    );
    let path = Path::of("metadata.managedFields");
    let remedy = "change those entries to the CRD's storage version";
    Some(Finding::at(&REMOVED_VERSION, path, problem, remedy))
}
