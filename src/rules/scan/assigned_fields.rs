//! A GitOps manager that owns a field which the cluster assigned.
//!
//! The webhook repairs its applies, but Flux sends no real one after a clean dry run. So Flux stays the owner, and
//! fails again on a day when the webhook is down.

use crate::model::constraint::Omitted;
use crate::model::{Class, Finding, Operation, Release, Rule, Scope, Sender, Write};
use crate::object::managed::{self, Entry};
use crate::object::text::printable;
use crate::object::{Json, Kind, Objects, Path, Side, Step};
use crate::policy::Policy;
use crate::rules::fields::table;

pub static OWNS_ASSIGNED_FIELD: Rule = Rule {
    id: "owns-assigned-field",
    class: Class::Advice,
    scope: Scope::Cluster,
    about: "A GitOps manager owns a field that the cluster fills in, so its next apply tries to clear it. \
            `scan --fix` releases the field in managedFields.",
};

pub(super) fn exist_in(kind: Kind<'_>) -> bool {
    table::sections_for(kind)
        .flat_map(|section| &section.rows)
        .any(|row| row.omitted == Omitted::Assigned)
}

pub(super) fn check(
    policy: &Policy,
    release: Release,
    kind: Kind<'_>,
    object: Json<'_>,
    manifest: Json<'_>,
) -> Vec<Finding<'static>> {
    let (sender, release) = (Sender::default(), Some(release));
    let unchanged = Write {
        operation: Operation::Update,
        dry_run: false,
        kind,
        namespace: "",
        sender: &sender,
        live: object,
        sent: object,
        release,
    };
    let (emptied, mut paths) = (Objects::new(object, Json::ABSENT), Vec::new());
    for row in table::sections_for(kind).flat_map(|section| &section.rows) {
        if row.omitted == Omitted::Assigned
            && row.releases.contain(release)
            && row.conditions.iter().all(|c| (c.code)(&unchanged))
        {
            row.paths.iter().for_each(|pattern| {
                emptied.visit_changed(pattern, &mut |pair| paths.push(pair.path))
            });
        }
    }
    if paths.is_empty() {
        return Vec::new();
    }

    let (authors, others): (Vec<_>, Vec<_>) = managed::entries(object.get("metadata"))
        .into_iter()
        .partition(|entry| policy.managers.is_field_manager(&entry.manager));
    let owner = |entries: &[Entry<'_>], path: &Path| {
        entries
            .iter()
            .find(|entry| entry.owns(object, Side::Live, path))
            .map(|entry| printable(&entry.manager, 128).into_owned())
    };
    // Git may well set these fields itself, and Git is not in sight. So each needs a sign that it does not.
    let is_assigned = |path: &Path| match path.keys().last() {
        _ if manifest.is_object() => path
            .0
            .iter()
            .filter_map(Step::as_key)
            .fold(manifest, Json::get)
            .is_absent(),
        Some("volumeName") => {
            !is_prebound(object)
                || owner(&others, path).is_some_and(|name| name == "kube-controller-manager")
        }
        Some("selector" | "controller-uid" | "batch.kubernetes.io/controller-uid") => true,
        _ => owner(&others, path).is_some_and(|name| name == "kube-controller-manager"),
    };
    // A manager that took one assigned field by accident will have taken the others too.
    let took_one = !manifest.is_object()
        && paths
            .iter()
            .any(|path| owner(&authors, path).is_some() && is_assigned(path));
    let finding = |path: Path| {
        let manager = owner(&authors, &path).filter(|_| took_one || is_assigned(&path))?;
        let problem = format!(
            "is one that the cluster fills in, but {manager} owns it and will try to clear it if Git lacks it"
        );
        Some(Finding::at(
            &OWNS_ASSIGNED_FIELD,
            path,
            problem,
            "release the field in managedFields",
        ))
    };
    paths.into_iter().filter_map(finding).collect()
}

/// Whether the volume controller found the claim already naming its volume.
fn is_prebound(claim: Json<'_>) -> bool {
    let marks = claim.at("metadata.annotations").pick([
        "pv.kubernetes.io/bind-completed",
        "pv.kubernetes.io/bound-by-controller",
    ]);
    let is_provisioned = claim
        .at("spec.volumeName")
        .is(&format!("pvc-{}", claim.at("metadata.uid").string()));
    marks[0].is_present() && marks[1].is_absent() && !is_provisioned
}
