//! Gives the engine the facts about a change that may lose data, and turns the result into a finding.

use serde_json::Value;

use super::wording::{diagnostic, how_to_accept};
use crate::check::comparison::Comparison;
use crate::check::pair::{ObjectChange, Removal, SyncedObject, Whereabouts};
use crate::engine::{foresee_empty_start, foresee_regenerated_secret, foresee_scale_down};
use crate::gitops::{Reconciler, Recreation};
use crate::model::Finding;
use crate::object::{Kind, Path as FieldPath};
use crate::output::{Diagnostic, FileLocation, Severity, counted};
use crate::render::{Object, RANDOM};
use crate::rules::data::DATA_DELETION;
use crate::rules::manifests::regenerated_secret::{SecretEntry, SecretSync, VALUE_MAPS};
use crate::rules::manifests::starts_empty::Rename;
use crate::rules::manifests::{DeclaredObject, UNSEEN_REMOVAL};

/// Returns an error if pruning the object would destroy data.
pub fn deletion(
    comparison: &Comparison<'_>,
    removed: SyncedObject<'_>,
    how: &Removal<'_>,
) -> Option<Diagnostic> {
    let loss = shown_loss(comparison, removed)?;
    let what_happens = describe_removal(comparison, removed, how);
    let problem = format!("{what_happens}, and deleting it would destroy {loss}");
    let remedy = format!(
        "{}. If its data may go, {}",
        how_to_keep(removed, how),
        how_to_accept(&removed.object.shown())
    );
    let replacement = match how {
        Removal::ReplacedBy(after) => Some(*after),
        _ => None,
    };
    let location = comparison.blame.removal(removed, replacement);
    Some(data_loss(removed, problem, remedy, location))
}

fn describe_removal(
    comparison: &Comparison<'_>,
    removed: SyncedObject<'_>,
    how: &Removal<'_>,
) -> String {
    let root = removed.root;
    match how {
        Removal::ReplacedBy(after) => format!("is replaced by {}", after.object.shown()),
        Removal::MovedTo(after) if root.partner() == Some(after.root) => {
            format!("is deleted together with {root}, which moves to another parent")
        }
        Removal::MovedTo(after) => format!("moves from {root} to {}", after.root),
        Removal::Reinstalled(_) if removed.object.is_fed_by_secret() => {
            "moves to another Helm release".to_owned()
        }
        Removal::Reinstalled(releases) => {
            format!(
                "moves from the Helm release {} to {}",
                releases.uninstalled, releases.installed
            )
        }
        Removal::Gone => match removed.source_file() {
            Some(file) if comparison.change.differs(file) => "is removed".to_owned(),
            _ => format!("is no longer rendered by {root}"),
        },
    }
}

fn how_to_keep(removed: SyncedObject<'_>, how: &Removal<'_>) -> String {
    let is_move = matches!(how, Removal::MovedTo(_) | Removal::Reinstalled(_));
    match removed.sync_policy().annotation_to_keep() {
        Some(annotation) if is_move => format!(
            "Move it in three commits: annotate it with `{annotation}`; once that has synced, move it; then drop the \
             annotation"
        ),
        _ => "Revert this, or first merge a change that keeps it from being pruned".to_owned(),
    }
}

/// Returns a finding if an object that may have been removed holds data. It is only a warning if something speaks for
/// the object living on.
pub fn possible_deletion(
    comparison: &Comparison<'_>,
    removed: SyncedObject<'_>,
    whereabouts: &Whereabouts,
) -> Option<Diagnostic> {
    comparison.loss_if_deleted(removed)?;
    let problem = format!(
        "holds data and is removed, but may live on {}",
        whereabouts.description
    );
    let location = comparison.blame.removal(removed, None);
    if whereabouts.is_unseen {
        let remedy = format!(
            "Make sure that it does. If it does, or if its data may go, {}",
            how_to_accept(&removed.object.shown())
        );
        let finding = Finding::at(&UNSEEN_REMOVAL, FieldPath::default(), problem, remedy);
        return Some(diagnostic(&finding, removed, location));
    }
    let remedy = "Make sure that it does before you merge this";
    let finding = Finding::at(&DATA_DELETION, FieldPath::default(), problem, remedy);
    Some(Diagnostic {
        severity: Severity::Warning,
        ..diagnostic(&finding, removed, location)
    })
}

/// Returns a finding if the GitOps tool deletes an object with data only to create it again. `live` is what the object
/// is applied over.
pub fn recreation(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
    live: &Value,
) -> Option<Diagnostic> {
    let after = change.after;
    let recreation = after.sync_policy().recreation(live, after.manifest())?;
    // The webhook reads `allow-recreate` from the object that is deleted, which is the earlier one.
    let loss = shown_loss(comparison, change.before.unwrap_or(after))?;
    let is_harmless_today = is_nothing_synced(change);
    if is_harmless_today && comparison.options.only_new {
        return None;
    }

    let (what_happens, how_to_keep) = match recreation {
        Recreation::ForcedReplace => (
            "has the sync options Force=true and Replace=true, so Argo CD deletes it and creates it again at each sync",
            "Remove Force=true from the manifest, and from the live object if it has that too",
        ),
        Recreation::ForcedReplaceOfLiveObject => (
            "is still synced with Force=true and Replace=true, which Argo CD also reads from the live object, so it is deleted and created again",
            "Remove the annotation argocd.argoproj.io/sync-options from the live object just before this is synced",
        ),
        Recreation::Hook => (
            "is a hook, so it is deleted and created again at each sync",
            "Make it an ordinary object, without the hook annotations",
        ),
        Recreation::BecomesHook => ("becomes a hook, so the sync deletes it", "Revert this"),
        Recreation::KappReplace => (
            "has the update strategy always-replace, so kapp deletes it and creates it again at each change",
            "Remove that annotation",
        ),
    };
    let problem = format!("{what_happens}. That would destroy {loss}");
    let remedy = format!(
        "{how_to_keep}. If its data may go, {}",
        how_to_accept(&after.object.shown())
    );
    let location = comparison
        .blame
        .update(change, &FieldPath::of("metadata.annotations"));
    let mut finding = data_loss(after, problem, remedy, location);
    if is_harmless_today {
        finding.severity = Severity::Warning;
    }
    Some(finding)
}

/// Whether the object's root renders the same and recreates the same as in the base, so that no sync is due.
fn is_nothing_synced(change: ObjectChange<'_>) -> bool {
    let Some(before) = change.before else {
        return false;
    };
    let manifest = before.manifest();
    let was_recreated = before
        .sync_policy()
        .recreation(manifest, manifest)
        .is_some();
    // helm-controller upgrades a release at any change of its chart or values, whatever they render to.
    was_recreated
        && before.root.reconciler() != Reconciler::HelmRelease
        && before.root.objects() == change.after.root.objects()
}

/// Returns what a delete of the object destroys, in words that may be shown.
fn shown_loss(comparison: &Comparison<'_>, deleted: SyncedObject<'_>) -> Option<String> {
    let loss = comparison.loss_if_deleted(deleted)?;
    // The engine's description of the loss quotes the object's values, for every kind except Namespace.
    if deleted.object.is_fed_by_secret() && deleted.kind() != Kind::NAMESPACE {
        return Some("its data".to_owned());
    }
    Some(loss)
}

/// Returns a warning if a renamed object does not get its old volumes.
pub fn empty_start(
    comparison: &Comparison<'_>,
    before: SyncedObject<'_>,
    after: SyncedObject<'_>,
) -> Option<Diagnostic> {
    let finding = foresee_empty_start(&Rename {
        old: before.as_declared(),
        new: after.as_declared(),
        new_description: &after.object.shown().to_string(),
        is_fed_by_secret: ObjectChange::between(before, after).is_fed_by_secret(),
    })?;
    let location = comparison.blame.removal(before, Some(after));
    Some(Diagnostic {
        severity: Severity::Warning,
        ..diagnostic(&finding, before, location)
    })
}

/// Returns an error if the update makes the `StatefulSet` controller delete claims. `live` is what the object is applied
/// over.
pub fn scale_down(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
    live: &Value,
) -> Option<Diagnostic> {
    let after = change.after;
    if after.kind() != Kind::STATEFUL_SET {
        return None;
    }
    let sent = after.manifest_applied_over(live);
    let version = |manifest| DeclaredObject {
        manifest,
        ..after.as_declared()
    };
    let pod_count = foresee_scale_down(
        &comparison.options.policy,
        &comparison
            .surroundings
            .of(change.before.unwrap_or(after).root),
        after.sync_policy(),
        version(live),
        version(&sent),
    )?;
    let what_happens = if sent["spec"]["replicas"].is_null() {
        "no longer sets replicas, so the sync resets it to 1"
    } else {
        "is scaled down"
    };
    let pods = counted(usize::try_from(pod_count).unwrap_or(usize::MAX), "pod");
    let problem = format!(
        "{what_happens} under whenScaled: Delete, which would destroy the volumes of {pods}"
    );
    let remedy = format!(
        "Revert this, or set whenScaled to Retain. If their data may go, {}",
        how_to_accept(&after.object.shown())
    );
    let location = comparison
        .blame
        .update(change, &FieldPath::of("spec.replicas"));
    Some(data_loss(after, problem, remedy, location))
}

/// Returns a finding if the sync gives a Secret a new random value that the Helm release's data may depend on.
pub fn regenerated_secret(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
) -> Option<Diagnostic> {
    let before = change.before?;
    let after = change.after;
    let finding = ask_about_secret(comparison, before, after)?;
    let mut diagnostic = diagnostic(&finding, after, comparison.blame.declaration(after.root));
    // If a sync of the base would have done the same, the fault is not new. It stays as a warning, since this change
    // is what causes the next sync.
    if comparison.options.only_new && ask_about_secret(comparison, before, before).is_some() {
        diagnostic.severity = Severity::Warning;
    }
    Some(diagnostic)
}

fn ask_about_secret(
    comparison: &Comparison<'_>,
    old: SyncedObject<'_>,
    new: SyncedObject<'_>,
) -> Option<Finding<'static>> {
    if new.kind() != Kind::SECRET {
        return None;
    }
    let sync = SecretSync {
        old: old.manifest(),
        new: new.manifest(),
        random_entries: random_entries(new.object),
        chart_uses_lookup: new.root.calls_lookup(),
        reconciler: new.root.reconciler(),
        sync_policy: new.sync_policy(),
        release_description: new.root.to_string(),
    };
    let facts = comparison.surroundings.of(old.root);
    let release = SyncedObject::all_in(old.root).map(SyncedObject::as_declared);
    foresee_regenerated_secret(&comparison.options.policy, &facts, &sync, release)
}

/// Returns the entries that rendering has masked as random. A finding names its key, so this leaves out any key that
/// would reveal another Secret's value.
fn random_entries(secret: &Object) -> Vec<SecretEntry<'_>> {
    let mut random = Vec::new();
    for map in VALUE_MAPS {
        let Some(entries) = secret.value[map].as_object() else {
            continue;
        };
        for (key, value) in entries {
            if value == RANDOM && !secret.reveals_secret(key) {
                random.push(SecretEntry { map, key });
            }
        }
    }
    random
}

fn data_loss(
    subject: SyncedObject<'_>,
    problem: String,
    remedy: String,
    location: FileLocation,
) -> Diagnostic {
    let finding = Finding::at(&DATA_DELETION, FieldPath::default(), problem, remedy);
    Diagnostic {
        loses_data: true,
        ..diagnostic(&finding, subject, location)
    }
}
