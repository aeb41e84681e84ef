//! What data goes with an object. Deletes, the 403s that stop a forced sync, `check` and `scan` all ask here.

use std::borrow::Cow;

use jiff::Timestamp;

use super::operators;
use super::storage::{Claim, ClaimKey, Fate, Sight, Storage};
use super::trash::record;
use super::volume::{ClaimRef, is_released, is_retained, text};
use crate::model::{Operation, Write};
use crate::object::text::printable;
use crate::object::{Json, Kind};
use crate::policy::{DeletionMode, Policy, Settings};
use crate::rules::facts::Facts;

const NAMED_CLAIMS: usize = 3;
const SHOWN_BYTES: usize = 600;

/// The built-in kinds that can hold data by themselves.
pub const BUILT_IN: [Kind<'static>; 4] = [Kind::CLAIM, Kind::VOLUME, Kind::CRD, Kind::STATEFUL_SET];

#[derive(Debug)]
pub struct Loss<'s> {
    /// What the object itself holds.
    own: Option<(Cow<'static, str>, Holding)>,
    /// The claims in a Namespace, or of an owner.
    claims: Vec<LostClaim<'s>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Holding {
    /// A volume, or the objects of a CRD.
    Storage,
    /// The volume of a claim that is so new that the trash is protection enough.
    NewVolume,
    /// What an operator keeps elsewhere, or what someone has marked. No trash can bring it back.
    Irreplaceable,
    /// Perhaps nothing. The guard cannot see enough to tell.
    Unseen,
}

#[derive(Clone, Copy, Debug)]
pub struct LostClaim<'s> {
    pub namespace: &'s str,
    pub name: &'s str,
    claim: &'s Claim,
    is_new: bool,
}

/// Whether an object of this kind can hold data, apart from owning claims, being marked or being Crossplane's.
pub fn may_hold_data(policy: &Policy, kind: Kind<'_>) -> bool {
    BUILT_IN.contains(&kind)
        || kind == Kind::NAMESPACE
        || operators::row_for(kind).is_some()
        || policy.names_data_kind(kind)
}

/// What goes with the live object: in this delete, or in the one with which a forced sync answers a refusal. For an
/// update of a volume, it is what that update itself destroys.
pub fn loss<'s>(settings: &Settings<'_>, facts: &Facts<'s>, write: &Write<'_>) -> Option<Loss<'s>> {
    let is_delete = write.operation == Operation::Delete;
    if write.kind == Kind::VOLUME && !is_delete {
        let own = dooms_volume(facts.storage, write)
            .then(|| (volume_and_claim(write.live).into(), Holding::Storage));
        return own.map(|own| Loss {
            own: Some(own),
            claims: Vec::new(),
        });
    }
    if is_delete && write.is_repeated_delete() {
        return None;
    }
    let subject = Subject {
        policy: settings.policy,
        facts,
        write,
        orphans: is_delete && write.orphans(),
    };
    let claims = subject.claims();
    let is_marked = settings.own_deletions == Some(DeletionMode::Protect);
    let own = subject.own_data(&claims).or_else(|| {
        let marked = is_marked.then_some("an object that is marked as protected");
        let declared = settings
            .policy
            .names_data_kind(write.kind)
            .then_some("the data that it holds")
            .or(marked);
        let unseen = || {
            (is_delete && subject.may_own_unseen_claims())
                .then_some((UNSEEN.into(), Holding::Unseen))
        };
        declared
            .map(|text| (text.into(), Holding::Irreplaceable))
            .or_else(unseen)
    });
    (own.is_some() || !claims.is_empty()).then_some(Loss { own, claims })
}

const UNSEEN: &str = "any claims that it owns, which the guard cannot see just now";

/// The binder destroys a volume as soon as its claim is gone and its policy is not `Retain`.
fn dooms_volume(storage: Storage<'_>, write: &Write<'_>) -> bool {
    let (Some(before), Some(after)) = (ClaimRef::of(write.live), ClaimRef::of(write.sent)) else {
        return false;
    };
    let is_going = || match storage.claims_sight {
        Sight::Whole => {
            storage.claims.get(&before).is_none() && write.live.at("status.phase").is("Bound")
        }
        Sight::Partial | Sight::Lapsed => false,
        Sight::Blind => true,
    };
    let was_retained = is_retained(write.live);
    !is_retained(write.sent)
        && if is_released(write.live) {
            was_retained
        } else {
            before != after || (was_retained && is_going())
        }
}

struct Subject<'a, 's> {
    policy: &'a Policy,
    facts: &'a Facts<'s>,
    write: &'a Write<'a>,
    /// Whether the delete leaves its dependents behind.
    orphans: bool,
}

impl<'s> Subject<'_, 's> {
    fn own_data(&self, claims: &[LostClaim<'_>]) -> Option<(Cow<'static, str>, Holding)> {
        let (
            Write {
                kind,
                live: object,
                namespace,
                ..
            },
            storage,
        ) = (*self.write, self.facts.storage);
        match kind {
            Kind::CLAIM => Claim::if_bound(object)
                .filter(|claim| storage.would_lose(claim))
                .map(|claim| {
                    let holding = if self.is_new(namespace, &claim) {
                        Holding::NewVolume
                    } else {
                        Holding::Storage
                    };
                    (volume(&claim.volume, &claim.size).into(), holding)
                }),
            Kind::VOLUME if record::is_kept(object) => Some((
                format!("the trash's hold on {}", volume_and_claim(object)).into(),
                Holding::Storage,
            )),
            Kind::VOLUME => {
                let is_used = matches!(&*object.at("status.phase").string(), "Bound" | "Released");
                (is_used && !is_retained(object))
                    .then(|| (volume_and_claim(object).into(), Holding::Storage))
            }
            Kind::CRD => Some((
                format!(
                    "every {} in the cluster",
                    object.at("spec.names.kind").string()
                )
                .into(),
                Holding::Storage,
            )),
            Kind::NAMESPACE => (storage.claims_sight != Sight::Whole).then_some((
                "any claims in it that the guard cannot see".into(),
                Holding::Unseen,
            )),
            Kind::STATEFUL_SET => self
                .unseen_claims_of_set(claims)
                .map(|holding| ("its pods' volumes".into(), holding)),
            _ => match self.facts.category.crossplane(object) {
                Some(crossplane) => crossplane.destroys(object, self.orphans),
                None => operators::row_for(kind)
                    .filter(|row| row.destroys(object))
                    .map(|row| row.holds),
            }
            .map(|holds| (holds.into(), Holding::Irreplaceable)),
        }
    }

    fn set_deletes_claims(&self) -> bool {
        let spec = self.write.live.get("spec");
        self.write.kind == Kind::STATEFUL_SET
            && spec
                .at("persistentVolumeClaimRetentionPolicy.whenDeleted")
                .is("Delete")
            && !spec.get("volumeClaimTemplates").is_blank()
            && !self.orphans
    }

    /// A set that wants pods and shows no bound claim may be about to get one.
    fn unseen_claims_of_set(&self, seen: &[LostClaim<'_>]) -> Option<Holding> {
        let (set, storage) = (self.write.live, self.facts.storage);
        if !self.set_deletes_claims() || !seen.is_empty() {
            return None;
        }
        if storage.claims_sight != Sight::Whole {
            return Some(Holding::Storage);
        }
        let is_new =
            self.is_younger_than_trash(set.at("metadata.creationTimestamp").string().parse().ok());
        (set.at("spec.replicas").as_integer() != Some(0)
            && claims_of_set(storage, set).next().is_none())
        .then_some(if is_new {
            Holding::NewVolume
        } else {
            Holding::Storage
        })
    }

    fn claims(&self) -> Vec<LostClaim<'s>> {
        let (
            Write {
                kind, live: object, ..
            },
            storage,
        ) = (*self.write, self.facts.storage);
        let [namespace, name, uid] = object
            .get("metadata")
            .pick(["namespace", "name", "uid"])
            .map(Json::string);
        let is_owned =
            |claim: &Claim| !uid.is_empty() && claim.owners.iter().any(|owner| owner.uid == *uid);
        let found: Vec<_> = match kind {
            Kind::NAMESPACE if !name.is_empty() => storage.claims.within(&name).collect(),
            // A pod's claims are those of its ephemeral volumes, which are meant to go with it.
            _ if kind == Kind::POD || self.orphans => Vec::new(),
            // Its controller makes it their owner some time after it has made them.
            _ if self.set_deletes_claims() => {
                let is_its_own = |(key, claim): &(&ClaimKey, &Claim)| {
                    is_owned(claim) || is_named_by_set(object, &key.1)
                };
                storage
                    .claims
                    .within(&namespace)
                    .filter(is_its_own)
                    .collect()
            }
            _ if uid.is_empty() => Vec::new(),
            _ => storage
                .claims
                .within(&namespace)
                .filter(|(_, claim)| is_owned(claim))
                .collect(),
        };
        let lost = |((namespace, name), claim): (&'s ClaimKey, &'s Claim)| LostClaim {
            namespace,
            name,
            claim,
            is_new: self.is_new(namespace, claim),
        };
        found
            .into_iter()
            .filter(|(_, claim)| storage.would_lose(claim))
            .map(lost)
            .collect()
    }

    /// Only a controller can make an object the owner of a claim, and controllers do so for their own kinds.
    fn may_own_unseen_claims(&self) -> bool {
        self.facts.storage.claims_sight == Sight::Blind
            && !self.write.kind.is_built_in()
            && !self.orphans
    }

    /// A failed install or a rollback must be able to clean up, and the trash keeps what that deletes.
    fn is_new(&self, namespace: &str, claim: &Claim) -> bool {
        self.is_younger_than_trash(claim.created)
            && self.policy.keeps_in_trash(&claim.class, namespace)
            && self.facts.storage.fate(&claim.volume) != Fate::Deleted
    }

    fn is_younger_than_trash(&self, created: Option<Timestamp>) -> bool {
        let old_from =
            created.and_then(|created| created.checked_add(self.policy.trash.at_least()).ok());
        self.policy.trash.enabled
            && self
                .facts
                .now
                .zip(old_from)
                .is_some_and(|(now, old_from)| now < old_from)
    }
}

/// The bound claims that come from the templates of a `StatefulSet`.
pub fn claims_of_set<'s>(
    storage: Storage<'s>,
    set: Json<'_>,
) -> impl Iterator<Item = &'s ClaimKey> {
    let namespace = set.at("metadata.namespace").string();
    let keys = storage.claims.within(&namespace).map(|(key, _)| key);
    Vec::from_iter(keys.filter(|key| is_named_by_set(set, &key.1))).into_iter()
}

/// As in TEMPLATE-SET-ORDINAL.
fn is_named_by_set(set: Json<'_>, claim: &str) -> bool {
    let template = claim
        .rsplit_once('-')
        .filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok())
        .and_then(|(rest, _)| {
            rest.strip_suffix(&*set.at("metadata.name").string())?
                .strip_suffix('-')
        });
    template.is_some_and(|name| {
        set.at("spec.volumeClaimTemplates")
            .items()
            .any(|it| it.at("metadata.name").is(name))
    })
}

fn volume(name: &str, size: &str) -> String {
    let noun = if name.is_empty() {
        "its volume"
    } else {
        "the volume "
    };
    if size.is_empty() {
        [noun, name].concat()
    } else {
        [noun, name, " (", size, ")"].concat()
    }
}

fn volume_and_claim(object: Json<'_>) -> String {
    let [namespace, name] = object
        .at("spec.claimRef")
        .pick(["namespace", "name"])
        .map(text);
    let volume = volume(
        &text(object.at("metadata.name")),
        &text(object.at("spec.capacity.storage")),
    );
    if name.is_empty() {
        volume
    } else {
        format!("{volume} of the claim {namespace}/{name}")
    }
}

impl<'s> Loss<'s> {
    pub fn claims(&self) -> impl Iterator<Item = LostClaim<'s>> {
        self.claims.iter().copied()
    }

    pub(super) fn is_irreplaceable(&self) -> bool {
        matches!(self.own, Some((_, Holding::Irreplaceable)))
    }

    /// Whether the guard has seen no data, and only cannot rule it out.
    pub fn is_conjecture(&self) -> bool {
        self.claims.is_empty() && matches!(self.own, Some((_, Holding::Unseen)))
    }

    /// Whether all of it is new claims, which the trash keeps.
    pub(super) fn is_all_new(&self) -> bool {
        self.claims().all(|claim| claim.is_new)
            && self
                .own
                .as_ref()
                .is_none_or(|own| own.1 == Holding::NewVolume)
    }

    /// The strictest mode of all that is lost. `mode` is the object's, and a claim's annotation is narrower.
    pub fn mode(&self, settings: &Settings<'_>, mode: DeletionMode) -> DeletionMode {
        let unless_new = |is_new: bool| match settings.own_deletions {
            None if is_new => mode.min(DeletionMode::Warn),
            _ => mode,
        };
        let of_claims = self
            .claims()
            .map(|claim| claim.own_mode(settings).unwrap_or(unless_new(claim.is_new)));
        let own = self
            .own
            .as_ref()
            .map(|(_, holding)| unless_new(*holding == Holding::NewVolume));
        of_claims.chain(own).max().unwrap_or(mode)
    }

    /// The end of a sentence that has "would destroy".
    pub fn text(&self) -> Cow<'_, str> {
        if let (Some((own, _)), []) = (&self.own, &self.claims[..]) {
            return printable(own, SHOWN_BYTES);
        }
        let named = |LostClaim {
                         namespace,
                         name,
                         claim: Claim { volume, size, .. },
                         ..
                     }: LostClaim<'_>| {
            let volume = if volume.is_empty() {
                String::new()
            } else {
                format!("volume {volume}, ")
            };
            format!("{namespace}/{name} ({volume}{size})")
        };
        let mut claims = self
            .claims()
            .take(NAMED_CLAIMS)
            .map(named)
            .collect::<Vec<_>>()
            .join(", ");
        if self.claims.len() > NAMED_CLAIMS {
            claims = format!("{claims} and {} more", self.claims.len() - NAMED_CLAIMS);
        }
        let noun = if self.claims.len() == 1 {
            "the claim"
        } else {
            "the claims"
        };
        let with_own = self
            .own
            .as_ref()
            .map(|(own, _)| format!("{own}, with "))
            .unwrap_or_default();
        printable(&format!("{with_own}{noun} {claims}"), SHOWN_BYTES)
            .into_owned()
            .into()
    }
}

impl LostClaim<'_> {
    pub(super) fn own_mode(self, settings: &Settings<'_>) -> Option<DeletionMode> {
        self.claim
            .deletions
            .filter(|_| settings.policy.heeds_annotations())
    }
}
