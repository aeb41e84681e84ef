//! When a volume enters the trash, and when its time is up.
//!
//! Before the binder, Kubernetes' volume controller, destroys a volume, it sets the volume's phase to `Released`. A
//! write to the status cannot change the reclaim policy. So the guard refuses that write, which is called holding the
//! release, sets `Retain` in a write of its own, and lets the binder try again.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::last_applied;
use crate::object::{Json, Path, Side, managed};
use crate::policy::{Policy, Tool};
use crate::rules::storage::record::{Reclaim, Record};
use crate::rules::storage::{ClaimRef, Claims, RECLAIM_POLICY, is_released};

/// The reason that the binder is given for the refusal.
pub const HELD: &str = "this volume is put in the trash first, and its release passes after that";

/// Whether this write to a volume's status must wait until the volume is in the trash.
pub fn holds_release(policy: &Policy, claims: &Claims, live: Json<'_>, sent: Json<'_>) -> bool {
    let is_release = is_released(sent) && !is_released(live);
    is_release && would_take(policy, claims, live)
}

/// Whether the trash takes this volume once its claim is gone. It skips the volumes of temporary claims.
pub fn would_take(policy: &Policy, claims: &Claims, volume: Json<'_>) -> bool {
    let Some(claim) = ClaimRef::of(volume) else {
        return false;
    };
    is_wanted(policy, volume) && !claims.is_temporary(&claim)
}

/// Whether the volume would be destroyed without the trash, and the settings do not exclude it from the trash.
pub fn is_wanted(policy: &Policy, volume: Json<'_>) -> bool {
    let is_terminating = volume.at("metadata.deletionTimestamp").is_present();
    destroying_policy(volume).is_some() && !is_terminating && is_covered(policy, volume)
}

/// Whether the trash is on for the volume's class, and for the namespace of its claim.
pub fn is_covered(policy: &Policy, volume: Json<'_>) -> bool {
    let class = volume.at("spec.storageClassName").string();
    let namespace = volume.at("spec.claimRef.namespace").string();
    policy.keeps_in_trash(&class, &namespace)
}

/// The volume's reclaim policy, unless that is `Retain`.
pub fn destroying_policy(volume: Json<'_>) -> Option<Reclaim> {
    serde_json::from_str(volume.at(RECLAIM_POLICY).text()).ok()
}

/// The record with which the volume enters the trash now, if the trash takes it.
pub fn entry(policy: &Policy, volume: Json<'_>, now: Timestamp) -> Option<Record> {
    if !is_wanted(policy, volume) {
        return None;
    }
    new_record(policy, volume, destroying_policy(volume)?, now)
}

/// A record that gives the volume the reclaim policy `reclaim` when its time is up.
pub fn new_record(
    policy: &Policy,
    volume: Json<'_>,
    reclaim: Reclaim,
    now: Timestamp,
) -> Option<Record> {
    let kept_for = policy.trash.time_for(age(volume, now));
    let until = now.checked_add(kept_for).ok()?;
    Record::new(volume, reclaim, now, until, policy.trash.secrets_in())
}

fn age(volume: Json<'_>, now: Timestamp) -> Option<Duration> {
    let created = volume.at("metadata.creationTimestamp").string();
    let age = now.duration_since(created.parse().ok()?);
    // Clocks differ, so a volume can seem to have been created in the future.
    Some(age.try_into().unwrap_or(Duration::ZERO))
}

/// Returns the volume's record if its time is up and it may be destroyed. In any doubt, returns `None`.
pub fn expired(policy: &Policy, volume: Json<'_>, now: Timestamp) -> Option<Record> {
    let record = Record::in_force(volume)?;
    let is_due = policy.trash.enabled && record.until <= now;
    let is_unclaimed = is_released(volume) && !is_retained_by_others(volume);
    (is_due && is_unclaimed).then_some(record)
}

/// Whether someone has asked for `Retain` since the trash set it. That changes no value, so it shows
/// only in managedFields or in the last-applied annotation.
pub fn is_retained_by_others(volume: Json<'_>) -> bool {
    let metadata = volume.get("metadata");
    let policy_path = Path::of(RECLAIM_POLICY);
    let has_other_manager = managed::entries(metadata).iter().any(|entry| {
        entry.manager != Tool::COMMANDS_FIELD_MANAGER
            && entry.owns(volume, Side::Live, &policy_path)
    });
    has_other_manager
        || last_applied::with_manifest(metadata, |manifest| {
            manifest.at(RECLAIM_POLICY).is("Retain")
        })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::LAST_APPLIED;
    use crate::testing::parse;

    const ON: &str = "";
    const OFF: &str = "trash: {enabled: false}";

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
            (OFF, json!({}), false),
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
            "../../../tests/data/released/kept-volume.json"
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
        assert!(!expires(ON, &json!({}), "08T09") && !expires(OFF, &json!({}), "09T00"));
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
