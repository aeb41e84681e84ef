//! Which Secrets are copied, which volumes a copy belongs to, and how long it stays.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::copy::{CopyRecord, NAMESPACE_LABEL, SecretCopy};
use crate::object::{Json, Kind};
use crate::policy::Policy;
use crate::rules::storage::{Binding, BindingState, Storage, Visibility};

/// A Secret and a volume that go within this time of each other are taken to have gone together.
const TOGETHER: Duration = Duration::from_mins(10);
/// A replica's watch may show a volume as bound for up to this long after its release.
const WATCH_LAG: Duration = Duration::from_secs(30);
/// No copy is removed while it is younger than this, since its volume may be new to the replica that looks at it.
const SHORTEST_LIFE: Duration = Duration::from_secs(10);

/// A token is useless once its Secret is deleted. A record of Helm's would bring back a release that has no objects.
const TYPES_LEFT_OUT: [&str; 2] = ["kubernetes.io/service-account-token", "helm.sh/release.v1"];
/// How the names of the Secrets begin in which `mend` saves an object while it runs.
pub const MENDS_OWN_PREFIX: &str = "gitops-guard-mend-";

/// Whether the trash copies this Secret when it is deleted.
pub fn is_worth_copying(policy: &Policy, storage: Storage<'_>, secret: Json<'_>) -> bool {
    let Some(secrets_in) = policy.trash.secrets_in() else {
        return false;
    };
    let namespace = secret.at("metadata.namespace").string();
    let has_copys_label = secret
        .at("metadata.labels")
        .get(NAMESPACE_LABEL)
        .is_present();
    let is_a_copy = has_copys_label && namespace == secrets_in;
    let is_mends_own = secret
        .at("metadata.name")
        .string()
        .starts_with(MENDS_OWN_PREFIX);
    let is_of_a_type_left_out = TYPES_LEFT_OUT.contains(&&*secret.get("type").string());
    if is_a_copy
        || is_mends_own
        || is_of_a_type_left_out
        || policy.excludes(Kind::SECRET, &namespace)
    {
        return false;
    }

    if storage.volumes_visibility != Visibility::Complete {
        // A replica that cannot see the volumes assumes that the namespace has one.
        return policy.keeps_in_trash("", &namespace);
    }
    let mut volumes = storage.volumes.of_namespace(&namespace);
    volumes.any(|volume| policy.keeps_in_trash(&volume.class, &namespace))
}

/// Describes the copy of a Secret that is being deleted at the time `now`.
pub fn copy_of_deleted(storage: Storage<'_>, secret: Json<'_>, now: Timestamp) -> SecretCopy {
    let mut copy = SecretCopy::of(secret, now);
    let volumes = storage.volumes.of_namespace(&copy.original.namespace);
    let mut states = volumes
        .flat_map(|volume| &volume.bindings)
        .map(|binding| binding.state);
    copy.original.beside_reserved_volume =
        states.any(|state| matches!(state, BindingState::Reserved { .. }));
    copy
}

impl CopyRecord {
    fn belongs_to(&self, binding: &Binding) -> bool {
        if binding.namespace != self.namespace || !binding.keeps_secret(&self.name) {
            return false;
        }
        if let Some(claim_uids) = &self.used_by_claims {
            return claim_uids.iter().any(|uid| binding.claim_uid == uid);
        }
        match binding.state {
            BindingState::Bound { since } => since.is_none_or(|since| since <= self.deleted),
            BindingState::Reserved { since } => {
                self.beside_reserved_volume && since <= self.deleted
            }
            BindingState::Released { at, .. } => {
                // An application that is installed again and again has a new volume and a new password each time. Only
                // a Secret that existed while the volume was in use can hold its password.
                let volume_existed = binding
                    .volume_created
                    .is_none_or(|created| created <= self.deleted);
                let secret_existed = self.created <= at;
                time_between(at, self.deleted) <= TOGETHER && volume_existed && secret_existed
            }
        }
    }

    /// Until when the copy stays for the sake of one volume that it belongs to.
    fn stays_until(&self, state: BindingState, at_most: Duration) -> Timestamp {
        match state {
            BindingState::Bound { .. } if self.used_by_claims.is_none() => {
                after(self.deleted, TOGETHER + WATCH_LAG)
            }
            BindingState::Bound { .. } | BindingState::Reserved { .. } => {
                after(self.deleted, at_most)
            }
            BindingState::Released { at, in_trash_until } => {
                after(at, at_most).max(in_trash_until.unwrap_or(at))
            }
        }
    }

    /// Whether the copy must stay. `bindings` are those of all the volumes of its namespace.
    pub fn is_needed(&self, policy: &Policy, bindings: &[&Binding], now: Timestamp) -> bool {
        let at_most = policy.trash.longest_time();
        if now < after(self.deleted, SHORTEST_LIFE) {
            return true;
        }
        // `restore` must not destroy a value that it replaces, even if no volume has been used with it.
        let is_replaced_and_unclaimed = self.used_by_claims.as_ref().is_some_and(Vec::is_empty);
        if (is_replaced_and_unclaimed || self.beside_reserved_volume)
            && now < after(self.deleted, at_most)
        {
            return true;
        }
        bindings.iter().any(|binding| {
            self.belongs_to(binding) && now < self.stays_until(binding.state, at_most)
        })
    }

    /// How well the copy suits a volume, among the copies of one Secret. The lowest value is the best.
    fn rank(&self, binding: &Binding) -> Rank {
        let distance = match binding.state {
            BindingState::Released { at, .. } => time_between(at, self.deleted),
            BindingState::Bound { .. } | BindingState::Reserved { .. } => Duration::ZERO,
        };
        let evidence = match self.used_by_claims {
            Some(_) if distance <= TOGETHER => Evidence::SavedAtTheRelease,
            Some(_) => Evidence::SavedAtAnotherTime,
            None => Evidence::DeletedAtTheRelease,
        };
        Rank {
            evidence,
            created: self.created,
            distance_from_release: distance,
            latest_first: Reverse(self.deleted),
        }
    }
}

/// The fields are compared in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    evidence: Evidence,
    /// The older Secret wins. A newer one most often comes from a reinstall that found the volume and could not open it.
    created: Timestamp,
    distance_from_release: Duration,
    latest_first: Reverse<Timestamp>,
}

/// Why a copy is taken to hold a volume's password, from the best reason to the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// `restore` saved the value as it took the volume from its claim.
    SavedAtTheRelease,
    DeletedAtTheRelease,
    /// The password may have been changed since `restore` saved it.
    SavedAtAnotherTime,
}

/// The copies that a volume has for one binding, in the order of the Secrets' names. Among the copies of one Secret, the
/// one that most likely fits the volume's data comes first.
pub fn copies_of<'c>(binding: &Binding, all: &'c [SecretCopy]) -> Vec<&'c SecretCopy> {
    let mut copies: Vec<&SecretCopy> = all.iter().collect();
    copies.retain(|copy| copy.original.belongs_to(binding));
    copies.sort_by_key(|copy| (&copy.original.name, copy.original.rank(binding)));
    copies
}

fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

fn time_between(first: Timestamp, second: Timestamp) -> Duration {
    first.duration_since(second).unsigned_abs()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::storage::{Claims, Volume, Volumes};
    use crate::testing::parse;

    const DAY: i64 = 24 * 60;

    fn minute(number: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + number * 60).unwrap()
    }

    fn secret(created: i64) -> Json<'static> {
        let metadata =
            json!({"namespace": "shop", "name": "db", "creationTimestamp": minute(created)});
        parse(json!({"metadata": metadata}))
    }

    fn copy(created: i64, deleted: i64) -> SecretCopy {
        SecretCopy::of(secret(created), minute(deleted))
    }

    fn replaced(at: i64, claim_uids: &[&str]) -> SecretCopy {
        let claim_uids = claim_uids.iter().map(ToString::to_string).collect();
        SecretCopy::of_replaced(secret(0), minute(at), claim_uids)
    }

    fn binding(created: i64, state: BindingState) -> Binding {
        Binding {
            namespace: "shop".into(),
            claim_uid: "c".into(),
            volume_created: Some(minute(created)),
            state,
            secrets_in: None,
            only: None,
        }
    }

    fn bound(since: i64) -> Binding {
        let since = Some(minute(since));
        binding(0, BindingState::Bound { since })
    }

    fn released(created: i64, at: i64, until: Option<i64>) -> Binding {
        let state = BindingState::Released {
            at: minute(at),
            in_trash_until: until.map(minute),
        };
        binding(created, state)
    }

    /// The first whole minute after its deletion at which the copy may be removed.
    fn removal(copy: &SecretCopy, bindings: &[&Binding]) -> i64 {
        let policy = Policy::default();
        let is_removed =
            |number: &i64| !copy.original.is_needed(&policy, bindings, minute(*number));
        (0..30 * DAY).find(is_removed).unwrap()
    }

    #[test]
    fn a_copy_lasts_ten_minutes_or_as_long_as_its_last_volume() {
        let copy = copy(0, 100);
        assert_eq!(removal(&copy, &[&bound(0)]), 111);
        for at in [90, 100, 110] {
            let for_good = released(0, at, None);
            assert_eq!(removal(&copy, &[&for_good]), at + 7 * DAY);
        }
        let long_kept = released(0, 100, Some(20 * DAY));
        assert_eq!(removal(&copy, &[&bound(0), &long_kept]), 20 * DAY);
    }

    #[test]
    fn a_copy_goes_at_once_when_no_volume_can_have_it() {
        let copy = copy(0, 100);
        let elsewhere = Binding {
            namespace: "other".into(),
            ..released(0, 100, None)
        };
        let restored = binding(0, BindingState::Reserved { since: minute(101) });
        assert_eq!(removal(&copy, &[]), 101);
        for binding in [
            released(0, 89, None),
            released(0, 111, None),
            bound(101),
            restored,
            elsewhere,
        ] {
            assert_eq!(removal(&copy, &[&binding]), 101, "{binding:?}");
        }
    }

    #[test]
    fn each_installation_of_an_application_has_its_own_password() {
        let first = copy(0, 100);
        let second = copy(102, 104);
        let all = [first.clone(), second.clone()];
        assert_eq!(copies_of(&released(0, 101, None), &all), [&first]);
        assert_eq!(copies_of(&released(102, 105, None), &all), [&second]);
        assert_eq!(copies_of(&released(102, 105, None), &all[..1]), [&first; 0]);
        assert_eq!(copies_of(&released(0, 101, None), &all[1..]), [&first; 0]);
        // This volume has outlived the first uninstall, and the second installation could not open it.
        assert_eq!(copies_of(&released(0, 105, None), &all), [&first, &second]);
    }

    #[test]
    fn a_replaced_value_belongs_to_the_claims_that_used_it_and_to_no_other() {
        let all = [
            copy(0, 100),
            replaced(95, &["c"]),
            replaced(100, &["other"]),
        ];
        assert_eq!(copies_of(&released(0, 100, None), &all), [&all[1], &all[0]]);
        let long_before = [replaced(50, &["c"]), copy(0, 100)];
        assert_eq!(copies_of(&released(0, 100, None), &long_before)[0], &all[0]);
        assert_eq!(removal(&all[1], &[&bound(0)]), 95 + 7 * DAY);
        assert_eq!(removal(&all[2], &[&released(0, 100, None)]), 101);
        assert_eq!(removal(&replaced(100, &[]), &[]), 100 + 7 * DAY);
    }

    #[test]
    fn a_secret_that_is_deleted_again_before_the_install_outlasts_the_binding_of_its_volume() {
        let mut copy = copy(90, 100);
        copy.original.beside_reserved_volume = true;
        let reserved = binding(0, BindingState::Reserved { since: minute(95) });
        assert!(copy.original.belongs_to(&reserved));
        assert_eq!(removal(&copy, &[&bound(101)]), 100 + 7 * DAY);
    }

    fn is_copied(config: &str, visibility: Visibility, edit: &Value) -> bool {
        let claim = json!({"namespace": "shop", "name": "data", "uid": "c"});
        let volume = json!({"spec": {"storageClassName": "fast", "claimRef": claim}});
        let mut volumes = Volumes::default();
        volumes.set("v".into(), Some(Volume::of(parse(volume))));
        let storage = Storage {
            claims: &Claims::default(),
            volumes: &volumes,
            claims_visibility: visibility,
            volumes_visibility: visibility,
        };
        let mut secret = json!({"metadata": {"namespace": "shop", "name": "db"}, "type": "Opaque"});
        json_patch::merge(&mut secret, edit);
        is_worth_copying(&Policy::from_yaml(config).unwrap(), storage, parse(secret))
    }

    #[test]
    fn a_secret_is_copied_only_beside_a_volume_that_the_trash_covers() {
        const ON: &str = "trash: {secretsIn: vault}";
        let labelled = json!({"metadata": {"labels": {NAMESPACE_LABEL: "a"}}});
        let elsewhere = json!({"metadata": {"namespace": "other"}});
        for (config, edit, expected) in [
            (ON, &json!({}), true),
            (ON, &json!({"type": "kubernetes.io/tls"}), true),
            (ON, &labelled, true),
            ("trash: {secretsIn: shop}", &labelled, false),
            (ON, &elsewhere, false),
            (ON, &json!({"type": TYPES_LEFT_OUT[0]}), false),
            (ON, &json!({"type": TYPES_LEFT_OUT[1]}), false),
            ("", &json!({}), false),
            (
                "trash: {secretsIn: vault, enabled: false}",
                &json!({}),
                false,
            ),
            (
                "trash: {secretsIn: vault, except: {storageClasses: [fast]}}",
                &json!({}),
                false,
            ),
            (
                "{trash: {secretsIn: vault}, exclude: {kinds: [Secret]}}",
                &json!({}),
                false,
            ),
        ] {
            let actual = is_copied(config, Visibility::Complete, edit);
            assert_eq!(actual, expected, "{config} {edit}");
        }
        assert!(is_copied(ON, Visibility::Lost, &elsewhere));
    }
}
