//! A claim's use of a volume: present, past or promised. The trash decides by these which copies of Secrets belong to a
//! volume.

use compact_str::CompactString;
use jiff::Timestamp;

use super::persistent_volume::{ClaimRef, is_released, is_retained, scalar_text};
use super::record::{JOURNAL_KEY, NO_EXPIRY, Record};
use super::secrets_left::{SecretNames, SecretsLeft};
use crate::object::Json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// The namespace of the claim.
    pub namespace: CompactString,
    /// Empty for a claim that does not exist yet.
    pub claim_uid: CompactString,
    pub volume_created: Option<Timestamp>,
    pub state: BindingState,
    /// The namespace that holds the copies, if the volume has a record of that.
    pub secrets_in: Option<CompactString>,
    /// Set once `restore` has put some of its Secrets back. The copies of those are no longer needed.
    pub only: Option<Box<SecretNames>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindingState {
    Bound {
        since: Option<Timestamp>,
    },
    /// The claim is gone, and the volume has outlived it.
    Released {
        at: Timestamp,
        /// `None` for a volume that is retained for good.
        in_trash_until: Option<Timestamp>,
    },
    /// `restore` or `move` has reserved the volume for a claim that has yet to take it.
    Reserved {
        since: Timestamp,
    },
}

impl Binding {
    /// The bindings of the volume that can have Secrets, the earliest first.
    pub fn all_of(volume: Json<'_>) -> Vec<Self> {
        let latest = Self::latest(volume);
        let mut bindings = Vec::new();
        for left in SecretsLeft::all_of(volume) {
            // `restore` writes the annotation just before it takes the volume from that claim.
            let is_latest = latest
                .as_ref()
                .is_some_and(|latest| latest.claim_uid == left.claim_uid);
            if !is_latest {
                bindings.push(Self::with_secrets_left(volume, left));
            }
        }
        if let Some(latest) = latest {
            bindings.push(latest);
        }
        bindings
    }

    /// Whether copies of this Secret can belong to the binding.
    pub fn keeps_secret(&self, name: &str) -> bool {
        let is_spare = self
            .only
            .as_ref()
            .is_some_and(|only| only.spare.contains(name));
        is_spare || self.awaits_secret(name)
    }

    /// Whether `restore` would put this Secret back, if there is a copy of it.
    pub fn awaits_secret(&self, name: &str) -> bool {
        self.only
            .as_ref()
            .is_none_or(|only| only.pending.contains(name))
    }

    fn with_secrets_left(volume: Json<'_>, left: SecretsLeft) -> Self {
        Self {
            namespace: left.namespace.into(),
            claim_uid: left.claim_uid.into(),
            volume_created: timestamp(volume.at("metadata.creationTimestamp")),
            state: BindingState::Released {
                at: left.released,
                in_trash_until: None,
            },
            secrets_in: left.secrets_in.map(Into::into),
            only: left.only.map(Box::new),
        }
    }

    fn latest(volume: Json<'_>) -> Option<Self> {
        let record = Record::in_force(volume);
        Some(Self {
            namespace: scalar_text(volume.at("spec.claimRef.namespace")),
            claim_uid: scalar_text(volume.at("spec.claimRef.uid")),
            volume_created: timestamp(volume.at("metadata.creationTimestamp")),
            state: BindingState::of(volume, record.as_ref())?,
            secrets_in: record.and_then(|record| record.secrets_in).map(Into::into),
            only: None,
        })
    }
}

impl BindingState {
    /// Returns `None` for a volume that is free, or is being destroyed.
    fn of(volume: Json<'_>, record: Option<&Record>) -> Option<Self> {
        let phase_since = timestamp(volume.at("status.lastPhaseTransitionTime"));
        let has_claims_uid = ClaimRef::of(volume).is_some();
        if !has_claims_uid {
            let names_a_claim = !volume.at("spec.claimRef.name").is_blank();
            let journal = volume.at("metadata.annotations").get(JOURNAL_KEY);
            // Until the phase is Available, its time is still that of the release.
            let is_available = volume.at("status.phase").is("Available");
            if !(names_a_claim && journal.is_present() && is_available) {
                return None;
            }
            return Some(Self::Reserved {
                since: phase_since?,
            });
        }
        if let Some(record) = record {
            return Some(Self::Released {
                at: record.since,
                in_trash_until: Some(record.until).filter(|until| *until != NO_EXPIRY),
            });
        }
        if !is_released(volume) {
            return Some(Self::Bound { since: phase_since });
        }
        if !is_retained(volume) {
            return None;
        }
        Some(Self::Released {
            at: phase_since?,
            in_trash_until: None,
        })
    }
}

fn timestamp(value: Json<'_>) -> Option<Timestamp> {
    value.string().parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::storage::SECRETS_LEFT_KEY;
    use crate::testing::parse;

    const RELEASED: &str = include_str!("../../../tests/data/released/volume-with-secrets.json");

    fn time(text: &str) -> Timestamp {
        format!("2026-12-{text}:00Z").parse().unwrap()
    }

    fn released(at: &str, until: Option<&str>) -> BindingState {
        BindingState::Released {
            at: time(at),
            in_trash_until: until.map(time),
        }
    }

    #[test]
    fn the_released_annotations_say_where_the_copies_are() {
        let volume = parse(RELEASED);
        let [left, latest] = &Binding::all_of(volume)[..] else {
            panic!("the volume has had two claims");
        };
        assert_eq!(left.state, released("01T10:00", None));
        assert_eq!(left.secrets_in.as_deref(), Some("vault"));
        assert!(left.awaits_secret("key") && !left.awaits_secret("db"));
        assert!(left.keeps_secret("db") && !left.keeps_secret("tls"));
        assert_eq!(latest.state, released("02T10:00", Some("09T10:00")));
        assert_eq!(latest.secrets_in.as_deref(), Some("gitops-guard"));

        let annotations = volume.at("metadata.annotations");
        assert_eq!(
            json!(SecretsLeft::all_of(volume)).to_string(),
            annotations.get(SECRETS_LEFT_KEY).string()
        );
    }

    #[test]
    fn a_volume_has_a_binding_unless_it_is_free_or_being_destroyed() {
        let since = time("03T00:00");
        let reserved = json!({"claimRef": {"uid": null}});
        for (phase, spec, has_journal, expected) in [
            (
                "Bound",
                json!({}),
                false,
                Some(BindingState::Bound { since: Some(since) }),
            ),
            (
                "Released",
                json!({}),
                false,
                Some(released("03T00:00", None)),
            ),
            (
                "Released",
                json!({"persistentVolumeReclaimPolicy": "Delete"}),
                false,
                None,
            ),
            (
                "Available",
                reserved.clone(),
                true,
                Some(BindingState::Reserved { since }),
            ),
            ("Released", reserved.clone(), true, None),
            ("Available", reserved, false, None),
        ] {
            let mut volume: Value = serde_json::from_str(RELEASED).unwrap();
            volume["metadata"]["annotations"] = json!({});
            if has_journal {
                volume["metadata"]["annotations"][JOURNAL_KEY] = json!("{}");
            }
            let status = json!({"phase": phase, "lastPhaseTransitionTime": since});
            json_patch::merge(&mut volume, &json!({"spec": spec, "status": status}));
            let state = Binding::latest(parse(volume)).map(|binding| binding.state);
            assert_eq!(state, expected, "{phase} {spec}");
        }
    }
}
