//! The rule of `scan` for a GitOps manager that owns a field which the cluster assigned.
//!
//! The webhook repairs that manager's applies. But if a repaired dry run shows no change, Flux skips the real apply. So
//! Flux stays the owner, and its sync fails whenever the webhook is down.

use crate::model::constraint::{Constraint, Omitted};
use crate::model::{Class, Finding, Operation, Release, Rule, Scope, Sender, Write};
use crate::object::managed::{self, Entry};
use crate::object::text::printable;
use crate::object::{Json, Kind, Objects, Path, Side};
use crate::policy::Policy;
use crate::rules::fields::table;

pub static OWNS_ASSIGNED_FIELD: Rule = Rule {
    id: "owns-assigned-field",
    class: Class::Advice,
    scope: Scope::Cluster,
    about: "According to managedFields, a GitOps tool owns a field that the cluster fills in, such as a PVC's \
            `volumeName`. If Git lacks the field, the tool's next apply tries to clear it, and fails. `scan --fix` \
            removes the tool's ownership.",
};

pub(super) fn has_assigned_fields(kind: Kind<'_>) -> bool {
    assigned_rows(kind).next().is_some()
}

/// Finds the assigned fields that a GitOps manager owns. `manifest` is from the last-applied annotation, or absent.
pub(super) fn check(
    policy: &Policy,
    release: Release,
    kind: Kind<'_>,
    object: Json<'_>,
    manifest: Json<'_>,
) -> Vec<Finding<'static>> {
    let paths = assignable_paths(release, kind, object);
    if paths.is_empty() {
        return Vec::new();
    }
    let (gitops_entries, other_entries): (Vec<_>, Vec<_>) =
        managed::entries(object.get("metadata"))
            .into_iter()
            .partition(|entry| policy.managers.is_field_manager(&entry.manager));

    // Git may set these fields on purpose, and `scan` does not see Git, so a finding needs evidence that it does not.
    // Without a recorded manifest, evidence for one field counts for all: a manager that took one assigned field by
    // accident will have taken the others too.
    let took_one_by_accident = !manifest.is_object()
        && paths.iter().any(|path| {
            owner(&gitops_entries, object, path).is_some()
                && looks_assigned(object, &other_entries, path)
        });

    let mut findings = Vec::new();
    for path in paths {
        let Some(entry) = owner(&gitops_entries, object, &path) else {
            continue;
        };
        let is_missing_from_manifest =
            manifest.is_object() && path.keys().fold(manifest, Json::get).is_absent();
        if took_one_by_accident || is_missing_from_manifest {
            findings.push(finding(path, &entry.manager));
        }
    }
    findings
}

fn assigned_rows(kind: Kind<'_>) -> impl Iterator<Item = &'static Constraint> {
    table::sections_for(kind)
        .flat_map(|section| &section.rows)
        .filter(|row| row.omitted == Omitted::Assigned)
}

/// The fields of `object` that the cluster fills in if a manifest lacks them.
fn assignable_paths(release: Release, kind: Kind<'_>, object: Json<'_>) -> Vec<Path> {
    // A row's conditions need a write as input, so build one that changes nothing.
    let unchanged = Write {
        operation: Operation::Update,
        dry_run: false,
        kind,
        namespace: "",
        sender: &Sender::default(),
        live: object,
        sent: object,
        release: Some(release),
    };
    // Against an absent object, every field that `object` has counts as changed.
    let against_nothing = Objects::new(object, Json::ABSENT);

    let mut paths = Vec::new();
    for row in assigned_rows(kind) {
        let row_applies = row.releases.contain(Some(release))
            && row
                .conditions
                .iter()
                .all(|condition| (condition.code)(&unchanged));
        if !row_applies {
            continue;
        }
        for pattern in &row.paths {
            against_nothing.visit_changed(pattern, &mut |field| paths.push(field.path));
        }
    }
    paths
}

fn owner<'e, 'a>(entries: &'e [Entry<'a>], object: Json<'_>, path: &Path) -> Option<&'e Entry<'a>> {
    entries
        .iter()
        .find(|entry| entry.owns(object, Side::Live, path))
}

/// Whether the object itself shows that the cluster chose the value at `path`.
fn looks_assigned(object: Json<'_>, other_entries: &[Entry<'_>], path: &Path) -> bool {
    let is_controller_managers = owner(other_entries, object, path)
        .is_some_and(|entry| entry.manager == "kube-controller-manager");
    match path.keys().last() {
        Some("volumeName") => is_controller_managers || !is_prebound(object),
        // These hold a Job's own uid, which no manifest can know.
        Some("selector" | "controller-uid" | "batch.kubernetes.io/controller-uid") => true,
        _ => is_controller_managers,
    }
}

/// Whether the volume controller found the claim already naming its volume.
fn is_prebound(claim: Json<'_>) -> bool {
    let annotations = claim.at("metadata.annotations");
    let is_bound = annotations
        .get("pv.kubernetes.io/bind-completed")
        .is_present();
    let is_bound_by_controller = annotations
        .get("pv.kubernetes.io/bound-by-controller")
        .is_present();
    let provisioned_name = format!("pvc-{}", claim.at("metadata.uid").string());
    let is_provisioned = claim.at("spec.volumeName").is(&provisioned_name);
    is_bound && !is_bound_by_controller && !is_provisioned
}

fn finding(path: Path, manager: &str) -> Finding<'static> {
    let problem = format!(
        "is filled in by the cluster, but {} owns it in managedFields, and will try to clear it if Git lacks it",
        printable(manager, 128)
    );
    let remedy = "remove that ownership from managedFields, and leave the value as it is";
    Finding::at(&OWNS_ASSIGNED_FIELD, path, problem, remedy)
}
