//! What data goes with an object. Deletes, the 403s that stop a forced sync, `check` and `scan` all ask here.

use std::borrow::Cow;
use std::fmt;

use super::operators;
use super::storage::{Claim, ClaimKey, Storage, is_retained, text};
use crate::object::text::printable;
use crate::object::{Json, Kind};
use crate::policy::{DeletionMode, Policy, Settings};

const NAMED_CLAIMS: usize = 3;

/// The built-in kinds that can hold data by themselves.
pub const BUILT_IN: [Kind<'static>; 4] = [Kind::CLAIM, Kind::VOLUME, Kind::CRD, Kind::STATEFUL_SET];

/// An object that might be deleted.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub kind: Kind<'a>,
    pub object: Json<'a>,
    /// Whether its CRD makes it one of Crossplane's managed resources.
    pub crossplane_managed: bool,
    /// Whether the delete leaves its dependents behind.
    pub orphans: bool,
}

impl<'a> Subject<'a> {
    pub fn new(kind: Kind<'a>, object: Json<'a>) -> Self {
        Self { kind, object, crossplane_managed: false, orphans: false }
    }
}

/// Displays as the end of a sentence that has "would destroy".
#[derive(Debug)]
pub struct Loss<'s> {
    /// What the object itself holds.
    own: Option<Cow<'static, str>>,
    /// The claims in a Namespace, or of an owner.
    claims: Vec<LostClaim<'s>>,
}

#[derive(Clone, Copy, Debug)]
pub struct LostClaim<'s> {
    pub namespace: &'s str,
    pub name: &'s str,
    pub volume: &'s str,
    pub size: &'s str,
    deletions: Option<DeletionMode>,
}

/// Whether an object of this kind can hold data, apart from owning claims or being managed by Crossplane.
pub fn may_hold_data(policy: &Policy, kind: Kind<'_>) -> bool {
    BUILT_IN.contains(&kind)
        || kind == Kind::NAMESPACE
        || operators::row_for(kind).is_some()
        || policy.names_data_kind(kind)
}

/// With no `storage`, every bound claim holds data, and any Namespace may have one.
pub fn loss<'s>(policy: &Policy, storage: Option<&'s Storage<'_>>, subject: Subject<'_>) -> Option<Loss<'s>> {
    let configured = || policy.names_data_kind(subject.kind).then_some("the data that it holds".into());
    let own = own_data(storage, subject).or_else(configured);
    let claims = storage.map(|storage| dependent_claims(storage, subject)).unwrap_or_default();
    (own.is_some() || !claims.is_empty()).then_some(Loss { own, claims })
}

fn own_data(storage: Option<&Storage<'_>>, subject: Subject<'_>) -> Option<Cow<'static, str>> {
    let Subject { kind, object, .. } = subject;
    match kind {
        Kind::CLAIM => {
            let claim = Claim::if_bound(object)?;
            let is_kept = storage.is_some_and(|storage| storage.retained.contains(&claim.volume));
            (!is_kept).then(|| volume(&claim.volume, &claim.size).into())
        }
        Kind::VOLUME => {
            let is_used = matches!(&*object.at("status.phase").string(), "Bound" | "Released");
            (is_used && !is_retained(object)).then(|| {
                let [namespace, name] = object.at("spec.claimRef").pick(["namespace", "name"]).map(text);
                let volume = volume(&text(object.at("metadata.name")), &text(object.at("spec.capacity.storage")));
                if name.is_empty() { volume } else { format!("{volume} of the claim {namespace}/{name}") }.into()
            })
        }
        Kind::CRD => Some(format!("every {} in the cluster", object.at("spec.names.kind").string()).into()),
        Kind::NAMESPACE => storage
            .is_none_or(|storage| storage.may_lack_claims)
            .then_some("any claims in it that the guard cannot see".into()),
        Kind::STATEFUL_SET => {
            let [retention, templates] =
                object.get("spec").pick(["persistentVolumeClaimRetentionPolicy", "volumeClaimTemplates"]);
            let takes_claims = retention.get("whenDeleted").is("Delete") && !templates.is_blank();
            (takes_claims && !subject.orphans).then_some("its pods' volumes".into())
        }
        _ if subject.crossplane_managed => operators::crossplane_destroys(object).map(Into::into),
        _ => operators::row_for(kind).filter(|row| row.destroys(object)).map(|row| row.holds.into()),
    }
}

fn volume(name: &str, size: &str) -> String {
    let name = if name.is_empty() { "its volume".to_owned() } else { format!("the volume {name}") };
    if size.is_empty() { name } else { format!("{name} ({size})") }
}

fn dependent_claims<'s>(storage: &'s Storage<'_>, subject: Subject<'_>) -> Vec<LostClaim<'s>> {
    let [namespace, name, uid] = subject.object.get("metadata").pick(["namespace", "name", "uid"]).map(Json::string);
    let lost = |((namespace, name), claim): (&'s ClaimKey, &'s Claim)| LostClaim {
        namespace,
        name,
        volume: &claim.volume,
        size: &claim.size,
        deletions: claim.deletions,
    };
    match subject.kind {
        Kind::NAMESPACE if !name.is_empty() => storage.at_risk(&name).map(lost).collect(),
        // A pod's claims are those of its ephemeral volumes, which are meant to go with it.
        Kind::POD => Vec::new(),
        _ if subject.orphans || uid.is_empty() => Vec::new(),
        _ => storage
            .at_risk(&namespace)
            .filter(|(_, claim)| claim.owners.iter().any(|owner| owner.uid == *uid))
            .map(lost)
            .collect(),
    }
}

impl<'s> Loss<'s> {
    pub fn claims(&self) -> impl Iterator<Item = LostClaim<'s>> {
        self.claims.iter().copied()
    }

    /// The strictest mode of all that is lost. `settings` are the object's, and a claim's annotation is narrower.
    pub fn mode(&self, settings: &Settings<'_>) -> DeletionMode {
        let of_claims = self.claims().map(|claim| claim.own_mode(settings).unwrap_or(settings.deletions));
        of_claims.chain(self.own.as_ref().map(|_| settings.deletions)).max().unwrap_or(settings.deletions)
    }
}

impl LostClaim<'_> {
    pub(super) fn own_mode(self, settings: &Settings<'_>) -> Option<DeletionMode> {
        self.deletions.filter(|_| settings.policy.heeds_annotations())
    }
}

impl fmt::Display for Loss<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = |claim: LostClaim<'_>| {
            let LostClaim { namespace, name, volume, size, .. } = claim;
            let volume = if volume.is_empty() { String::new() } else { format!("volume {volume}, ") };
            format!("{namespace}/{name} ({volume}{size})")
        };
        let mut claims = self.claims().take(NAMED_CLAIMS).map(named).collect::<Vec<_>>().join(", ");
        if self.claims.len() > NAMED_CLAIMS {
            claims = format!("{claims} and {} more", self.claims.len() - NAMED_CLAIMS);
        }
        let noun = if self.claims.len() == 1 { "the claim" } else { "the claims" };
        let text = match &self.own {
            Some(own) if self.claims.is_empty() => own.to_string(),
            Some(own) => format!("{own}, with {noun} {claims}"),
            None => format!("{noun} {claims}"),
        };
        f.write_str(&printable(&text, 600))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::{DELETIONS_KEY, NamespaceLabels};
    use crate::testing::parse;

    const WIDGET: Kind<'static> = Kind::new("example.com", "Widget");

    fn claim(namespace: &str, name: &str, metadata: &Value) -> Value {
        let mut claim = json!({
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"volumeName": format!("pv-{name}"), "resources": {"requests": {"storage": "1Gi"}}},
            "status": {"phase": "Bound", "capacity": {"storage": "2Gi"}},
        });
        json_patch::merge(&mut claim["metadata"], metadata);
        claim
    }

    fn volume(name: &str, policy: &str, phase: &str) -> Value {
        let spec = json!({"persistentVolumeReclaimPolicy": policy, "claimRef": {"namespace": "shop", "name": "a"}});
        json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": phase}})
    }

    fn storage() -> Storage<'static> {
        let owned = json!({"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Widget", "uid": "u1"}]});
        let mut storage = Storage::default();
        for claim in [
            claim("shop", "a", &owned),
            claim("shop", "kept", &owned),
            claim("shop", "going", &json!({"deletionTimestamp": "2026-01-01T00:00:00Z"})),
            claim("shop-2", "b", &json!({"annotations": {DELETIONS_KEY: "allow"}})),
        ] {
            storage.add(Kind::CLAIM, parse(claim));
        }
        storage.add(Kind::VOLUME, parse(volume("pv-a", "Delete", "Bound")));
        storage.add(Kind::VOLUME, parse(volume("pv-kept", "Retain", "Bound")));
        storage
    }

    fn lost(storage: Option<&Storage<'_>>, subject: Subject<'_>) -> String {
        let policy = Policy::from_yaml("dataKinds: [Ledger]").unwrap();
        loss(&policy, storage, subject).map(|loss| loss.to_string()).unwrap_or_default()
    }

    #[test]
    fn each_kind_loses_what_goes_with_it() {
        let named = |name: &str| json!({"metadata": {"name": name}});
        let owner = |namespace: &str, uid: &str| json!({"metadata": {"namespace": namespace, "uid": uid}});
        let set = |policy: &str, templates: Value| json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}, "volumeClaimTemplates": templates}});
        let the_claim = "the claim shop/a (volume pv-a, 2Gi)";
        for (kind, object, expected) in [
            (Kind::CLAIM, claim("shop", "a", &json!({})), "the volume pv-a (2Gi)"),
            (Kind::CLAIM, claim("shop", "unseen", &json!({})), "the volume pv-unseen (2Gi)"),
            (Kind::CLAIM, claim("shop", "kept", &json!({})), ""),
            (Kind::CLAIM, json!({"status": {"phase": "Pending"}}), ""),
            (Kind::VOLUME, volume("v", "Delete", "Released"), "the volume v of the claim shop/a"),
            (Kind::VOLUME, volume("v", "Delete", "Available"), ""),
            (Kind::VOLUME, volume("v", "Retain", "Bound"), ""),
            (Kind::CRD, json!({"spec": {"names": {"kind": "Widget"}}}), "every Widget in the cluster"),
            (Kind::NAMESPACE, named("shop"), the_claim),
            (Kind::NAMESPACE, named("sho"), ""),
            (Kind::STATEFUL_SET, set("Delete", json!([{}])), "its pods' volumes"),
            (Kind::STATEFUL_SET, set("Delete", json!([])), ""),
            (Kind::STATEFUL_SET, set("Retain", json!([{}])), ""),
            (WIDGET, owner("shop", "u1"), the_claim),
            (WIDGET, owner("", "u1"), the_claim),
            (WIDGET, owner("shop", "u2"), ""),
            (Kind::POD, owner("shop", "u1"), ""),
            (Kind::new("a.io", "Ledger"), named("a"), "the data that it holds"),
            (
                Kind::new("postgresql.cnpg.io", "Cluster"),
                owner("shop", "u1"),
                &format!("its databases, with {the_claim}"),
            ),
        ] {
            assert_eq!(lost(Some(&storage()), Subject::new(kind, parse(&object))), expected, "{kind} {object}");
        }
    }

    #[test]
    fn what_cannot_be_seen_counts_as_data() {
        let namespace = Subject::new(Kind::NAMESPACE, parse(json!({"metadata": {"name": "empty"}})));
        let partial = Storage { may_lack_claims: true, ..storage() };
        assert!(lost(None, namespace).contains("cannot see") && lost(Some(&partial), namespace).contains("cannot see"));
        assert_eq!(
            lost(None, Subject::new(Kind::CLAIM, parse(claim("a", "kept", &json!({}))))),
            "the volume pv-kept (2Gi)"
        );
    }

    #[test]
    fn an_orphaning_delete_spares_only_dependents() {
        let spec =
            json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}, "volumeClaimTemplates": [{}]});
        let object = parse(json!({"metadata": {"name": "shop", "uid": "u1"}, "spec": spec}));
        let loses = |kind| !lost(Some(&storage()), Subject { orphans: true, ..Subject::new(kind, object) }).is_empty();
        assert!(!loses(WIDGET) && !loses(Kind::STATEFUL_SET));
        assert!(loses(Kind::NAMESPACE) && loses(Kind::CRD) && loses(Kind::new("longhorn.io", "Volume")));
    }

    #[test]
    fn a_long_list_of_claims_is_cut() {
        let mut storage = Storage::default();
        (0..500).for_each(|n| storage.add(Kind::CLAIM, parse(claim("big", &format!("c{n}"), &json!({})))));
        let text = lost(Some(&storage), Subject::new(Kind::NAMESPACE, parse(json!({"metadata": {"name": "big"}}))));
        assert!(text.starts_with("the claims big/c0 (volume pv-c0, 2Gi), big/c1 ") && text.ends_with(" and 497 more"));
    }

    #[test]
    fn a_claims_own_annotation_counts_inside_a_namespace() {
        let mode = |config: &str, name: &str| {
            let (policy, storage) = (Policy::from_yaml(config).unwrap(), storage());
            let object = parse(json!({"metadata": {"name": name}}));
            let settings = Settings::new(&policy, Kind::NAMESPACE, name, NamespaceLabels::default(), Json::ABSENT);
            loss(&policy, Some(&storage), Subject::new(Kind::NAMESPACE, object)).unwrap().mode(&settings)
        };
        assert_eq!(mode("deletions: {mode: protect}", "shop"), DeletionMode::Protect);
        assert_eq!(mode("deletions: {mode: protect}", "shop-2"), DeletionMode::Allow);
        assert_eq!(
            mode("{deletions: {mode: protect}, overrides: {objectMode: false}}", "shop-2"),
            DeletionMode::Protect
        );
    }
}
