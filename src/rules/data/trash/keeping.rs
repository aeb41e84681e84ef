//! When a volume enters the trash, and when its time is up.
//!
//! Every loss of a volume passes one write, in which the binder marks it `Released`. A write to the status cannot
//! change the policy, so the guard refuses that one, sets `Retain`, and the binder tries again.

use jiff::Timestamp;

use super::record::{Reclaim, Record};
use crate::model::last_applied;
use crate::object::{Json, Path, Side, managed};
use crate::policy::{Policy, Tool};
use crate::rules::data::storage::Claims;
use crate::rules::data::volume::{ClaimRef, RECLAIM_POLICY, is_released};

/// What the binder is told.
pub const HELD: &str = "this volume is put in the trash first, and its release passes after that";

/// Whether this write to a volume's status must wait until the volume is in the trash.
pub fn holds_release(policy: &Policy, claims: &Claims, live: Json<'_>, sent: Json<'_>) -> bool {
    is_released(sent)
        && !is_released(live)
        && is_wanted(policy, live)
        && ClaimRef::of(live).is_some_and(|claim| !claims.was_ephemeral(&claim))
}

/// Whether the trash takes this volume once its claim is gone.
pub fn is_wanted(policy: &Policy, volume: Json<'_>) -> bool {
    let [class, namespace] =
        ["spec.storageClassName", "spec.claimRef.namespace"].map(|keys| volume.at(keys).string());
    reclaim(volume).is_some()
        && volume.at("metadata.deletionTimestamp").is_absent()
        && policy.keeps_in_trash(&class, &namespace)
}

fn reclaim(volume: Json<'_>) -> Option<Reclaim> {
    serde_json::from_str(volume.at(RECLAIM_POLICY).text()).ok()
}

/// The record with which a volume enters the trash now. It is kept for as long as it has lived, within the limits.
pub fn entry(policy: &Policy, volume: Json<'_>, now: Timestamp) -> Option<Record> {
    let created = volume
        .at("metadata.creationTimestamp")
        .string()
        .parse::<Timestamp>();
    let age = created.map(|created| now.duration_since(created).try_into().unwrap_or_default());
    let until = now.checked_add(policy.trash.time_for(age.ok())).ok()?;
    Record::new(volume, reclaim(volume)?, now, until).filter(|_| is_wanted(policy, volume))
}

/// The record of a volume that is to be destroyed now. Whatever is in doubt stays.
pub fn expired(policy: &Policy, volume: Json<'_>, now: Timestamp) -> Option<Record> {
    Record::in_force(volume).filter(|record| {
        policy.trash.enabled
            && record.until <= now
            && is_released(volume)
            && !is_retained_by_others(volume)
    })
}

/// Whether someone has since asked for `Retain` too, which changes no value and shows only in who owns it.
pub fn is_retained_by_others(volume: Json<'_>) -> bool {
    let (metadata, path) = (volume.get("metadata"), Path::of(RECLAIM_POLICY));
    let entries = managed::entries(metadata);
    entries.iter().any(|entry| {
        entry.manager != Tool::COMMANDS_FIELD_MANAGER && entry.owns(volume, Side::Live, &path)
    }) || last_applied::with_manifest(metadata, |manifest| {
        manifest.at(RECLAIM_POLICY).is("Retain")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::LAST_APPLIED;
    use crate::testing::parse;

    const ON: &str = "trash: {enabled: true}";

    fn at(time: &str) -> Timestamp {
        format!("2026-12-{time}:00:00Z").parse().unwrap()
    }

    fn edited(base: &Value, edit: &Value) -> Json<'static> {
        let mut volume = base.clone();
        json_patch::merge(&mut volume, edit);
        parse(volume)
    }

    fn bound(edit: &Value) -> Json<'static> {
        let claim = json!({"namespace": "shop", "name": "db", "uid": "c"});
        let volume = json!({
            "metadata": {"uid": "v", "creationTimestamp": "2026-12-01T00:00:00Z"}, "status": {"phase": "Bound"},
            "spec": {"persistentVolumeReclaimPolicy": "Delete", "storageClassName": "fast", "claimRef": claim},
        });
        edited(&volume, edit)
    }

    #[test]
    fn a_release_is_held_only_for_a_volume_that_would_be_destroyed_and_is_wanted() {
        let policy = |name: &str| json!({"spec": {"persistentVolumeReclaimPolicy": name}});
        for (config, edit, expected) in [
            (ON, json!({}), true),
            (ON, policy("Recycle"), true),
            (
                ON,
                json!({"metadata": {"annotations": {"gitops-guard.io/deletions": "allow"}}}),
                true,
            ),
            (
                "{mode: 'off', deletions: {mode: allow}, trash: {enabled: true}}",
                json!({}),
                true,
            ),
            ("", json!({}), false),
            (ON, policy("Retain"), false),
            (ON, json!({"status": {"phase": "Released"}}), false),
            (
                ON,
                json!({"metadata": {"deletionTimestamp": "2026-12-02T00:00:00Z"}}),
                false,
            ),
            (
                "trash: {enabled: true, except: {storageClasses: ['f*']}}",
                json!({}),
                false,
            ),
            (
                "trash: {enabled: true, except: {namespaces: [shop]}}",
                json!({}),
                false,
            ),
            (
                "{trash: {enabled: true}, exclude: {namespaces: ['sh*']}}",
                json!({}),
                false,
            ),
            (
                "{trash: {enabled: true}, exclude: {kinds: [PersistentVolumeClaim]}}",
                json!({}),
                false,
            ),
        ] {
            let (policy, released) = (
                Policy::from_yaml(config).unwrap(),
                bound(&json!({"status": {"phase": "Released"}})),
            );
            assert_eq!(
                holds_release(&policy, &Claims::default(), bound(&edit), released),
                expected,
                "{config} {edit}"
            );
            assert!(!holds_release(
                &policy,
                &Claims::default(),
                bound(&edit),
                bound(&json!({}))
            ));
        }
    }

    #[test]
    fn a_volume_is_kept_for_as_long_as_it_has_lived_within_the_limits() {
        let until = |edit: Value, now| {
            entry(&Policy::from_yaml(ON).unwrap(), bound(&edit), at(now))
                .unwrap()
                .until
        };
        let created = |time: Value| json!({"metadata": {"creationTimestamp": time}});
        assert_eq!(until(json!({}), "01T00"), at("01T01"));
        assert_eq!(until(json!({}), "03T00"), at("05T00"));
        assert_eq!(until(json!({}), "20T00"), at("27T00"));
        assert_eq!(
            until(created(json!("2027-01-01T00:00:00Z")), "20T00"),
            at("20T01")
        );
        assert_eq!(until(created(Value::Null), "20T00"), at("27T00"));
    }

    #[test]
    fn only_an_untouched_released_volume_expires() {
        let kept = serde_json::from_str(include_str!(
            "../../../../tests/data/released/kept-volume.json"
        ))
        .unwrap();
        let expires = |config, edit: &Value, now| {
            expired(
                &Policy::from_yaml(config).unwrap(),
                edited(&kept, edit),
                at(now),
            )
            .is_some()
        };
        assert!(expires(ON, &json!({}), "08T10"));
        assert!(!expires(ON, &json!({}), "08T09") && !expires("", &json!({}), "09T00"));
        let owner = json!([{"manager": "flux", "fieldsV1": {"f:spec": {"f:persistentVolumeReclaimPolicy": {}}}}]);
        let manifest = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}).to_string();
        for edit in [
            json!({"status": {"phase": "Bound"}}),
            json!({"spec": {"claimRef": {"uid": null}}}),
            json!({"spec": {"claimRef": {"uid": "another"}}}),
            json!({"spec": {"claimRef": {"name": "another"}}}),
            json!({"metadata": {"uid": "a-copy"}}),
            json!({"metadata": {"annotations": null}}),
            json!({"metadata": {"managedFields": owner}}),
            json!({"metadata": {"annotations": {LAST_APPLIED: manifest}}}),
        ] {
            assert!(!expires(ON, &edit, "30T00"), "{edit}");
        }
    }
}
