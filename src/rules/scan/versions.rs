//! What the old versions of a CRD leave behind.

use std::collections::BTreeSet;

use crate::model::{Class, Finding, Rule, Scope};
use crate::object::text::printable;
use crate::object::{Json, Path};
use crate::rules::crd::Definition;

pub static OLD_STORED_VERSION: Rule = Rule {
    id: "old-stored-version",
    class: Class::Advice,
    scope: Scope::Cluster,
    about: "A CRD's objects may still be stored in an old version, so it cannot drop that version. `migrate` \
            rewrites them.",
};

pub static REMOVED_VERSION: Rule = Rule {
    id: "removed-version",
    class: Class::Advice,
    scope: Scope::Cluster,
    about: "A custom resource's managedFields name a version that its CRD no longer has, so a server-side apply gets \
            a 500. `scan --fix` moves those entries to the storage version.",
};

pub(super) fn still_stored(crd: Json<'_>) -> impl Iterator<Item = Finding<'static>> {
    let storage = Definition(crd).storage().name();
    Definition(crd)
        .stored_names()
        .filter(move |name| *name != storage)
        .map(move |name| {
            let problem = format!(
                "still has {}, so that version cannot be dropped",
                printable(&name, 63)
            );
            let remedy = format!(
                "run `gitops-guard migrate {}`",
                printable(&crd.at("metadata.name").string(), 253)
            );
            Finding::at(
                &OLD_STORED_VERSION,
                Path::of("status.storedVersions"),
                problem,
                remedy,
            )
        })
}

pub(super) fn in_managed_fields(
    metadata: Json<'_>,
    api_versions: &[String],
) -> Option<Finding<'static>> {
    if api_versions.is_empty() {
        return None;
    }
    let named = metadata
        .get("managedFields")
        .items()
        .map(|entry| entry.get("apiVersion").string());
    let removed: BTreeSet<_> = named
        .filter(|name| !api_versions.iter().any(|known| known == name))
        .collect();
    (!removed.is_empty()).then(|| {
        let removed = Vec::from_iter(removed).join(" and ");
        let problem = format!(
            "names {}, which the CRD no longer has, so a server-side apply fails",
            printable(&removed, 400)
        );
        let remedy = "move those entries to the storage version";
        Finding::at(
            &REMOVED_VERSION,
            Path::of("metadata.managedFields"),
            problem,
            remedy,
        )
    })
}
