//! Failures that wait in a live object for its next sync.

use strum::IntoStaticStr;

use super::fields::table;
use crate::model::constraint::Omitted;
use crate::model::{LAST_APPLIED, Operation, Release, Sender, Write, last_applied};
use crate::object::managed::{self, Entry};
use crate::object::text::printable;
use crate::object::{Json, Kind, Objects, Path, Side, Step};
use crate::policy::Policy;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Hazard {
    /// A GitOps manager owns a field that the cluster assigned, so its next apply tries to clear it.
    OwnsAssignedField,
    /// The last-applied annotation has a resourceVersion or uid, which the next client-side apply tries to clear.
    PoisonedLastApplied,
    OldStoredVersion,
}

#[derive(Debug)]
pub struct Latent {
    pub hazard: Hazard,
    pub path: Path,
    pub problem: String,
}

/// Whether [`check`] needs more of this kind than its metadata.
pub fn needs_whole_object(kind: Kind<'_>) -> bool {
    kind == Kind::CRD
        || table::sections_for(kind).flat_map(|section| &section.rows).any(|row| row.omitted == Omitted::Assigned)
}

pub fn check(policy: &Policy, release: Release, kind: Kind<'_>, object: Json<'_>) -> Vec<Latent> {
    let (mut found, stamps) = last_applied::with_manifest(object.get("metadata"), |manifest| {
        let stamps = ["resourceVersion", "uid"].into_iter().filter(|key| !manifest.get("metadata").get(key).is_blank());
        (owned_assignments(policy, release, kind, object, manifest), Vec::from_iter(stamps))
    });
    if !stamps.is_empty() {
        let path = Path::of("metadata.annotations").key(LAST_APPLIED);
        found.push(Latent {
            hazard: Hazard::PoisonedLastApplied,
            path,
            problem: format!("holds a {}", stamps.join(" and a ")),
        });
    }
    if kind == Kind::CRD {
        let storage = storage_version(object).get("name").text();
        let old = object.at("status.storedVersions").items().filter(|version| version.text() != storage);
        found.extend(old.map(|version| Latent {
            hazard: Hazard::OldStoredVersion,
            path: Path::of("status.storedVersions"),
            problem: format!("still has {}, so that version cannot be dropped", printable(&version.string(), 63)),
        }));
    }
    found
}

pub fn storage_version(crd: Json<'_>) -> Json<'_> {
    crd.at("spec.versions").items().find(|version| version.get("storage").is_true()).unwrap_or_default()
}

fn owned_assignments(
    policy: &Policy,
    release: Release,
    kind: Kind<'_>,
    object: Json<'_>,
    manifest: Json<'_>,
) -> Vec<Latent> {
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
            row.paths.iter().for_each(|pattern| emptied.visit_changed(pattern, &mut |pair| paths.push(pair.path)));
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
        _ if manifest.is_object() => path.0.iter().filter_map(Step::as_key).fold(manifest, Json::get).is_absent(),
        Some("volumeName") => {
            !is_prebound(object) || owner(&others, path).is_some_and(|name| name == "kube-controller-manager")
        }
        Some("clusterIP") => !object.at("spec.clusterIP").is("None"),
        Some("healthCheckNodePort" | "selector" | "controller-uid" | "batch.kubernetes.io/controller-uid") => true,
        _ => owner(&others, path).is_some_and(|name| name == "kube-controller-manager"),
    };
    // A manager that took one assigned field by accident will have taken the others too.
    let took_one =
        !manifest.is_object() && paths.iter().any(|path| owner(&authors, path).is_some() && is_assigned(path));
    let latent = |path: Path| {
        let manager = owner(&authors, &path).filter(|_| took_one || is_assigned(&path))?;
        let problem =
            format!("is one that the cluster fills in, but {manager} owns it and will try to clear it if Git lacks it");
        Some(Latent { hazard: Hazard::OwnsAssignedField, path, problem })
    };
    paths.into_iter().filter_map(latent).collect()
}

/// Whether the volume controller found the claim already naming its volume.
fn is_prebound(claim: Json<'_>) -> bool {
    let marks = claim
        .at("metadata.annotations")
        .pick(["pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller"]);
    let is_provisioned = claim.at("spec.volumeName").is(&format!("pvc-{}", claim.at("metadata.uid").string()));
    marks[0].is_present() && marks[1].is_absent() && !is_provisioned
}
