//! The finding on an object that leaves the desired state. Git does not show what is bound, so everything counts as bound.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::comments::acceptance_of;
use super::values::text;
use crate::engine::{Action, Knowledge, foresee_delete};
use crate::manifest::Identity;
use crate::model::{Finding, Sender};
use crate::object::{Document, Kind, Path};
use crate::output::{Diagnostic, Place, Site};
use crate::policy::{DELETIONS_KEY, MODE_KEY, Policy, Tool};
use crate::rules::data::{DATA_DELETION, may_hold_data};

const STORAGE_CLASS: Kind<'static> = Kind::new("storage.k8s.io", "StorageClass");

/// With what the base says of namespaces and storage.
pub struct Deletions<'a> {
    policy: &'a Policy,
    namespace_labels: HashMap<String, Value>,
    /// Whether every manifest of that volume or class has the policy `Retain`.
    retains: HashMap<Keeper, bool>,
}

#[derive(PartialEq, Eq, Hash)]
enum Keeper {
    Volume(String),
    VolumeOfClaim { namespace: String, name: String },
    Class(String),
}

pub struct Gone<'a> {
    pub identity: &'a Identity,
    pub value: &'a Value,
    /// Continues a sentence that starts with the object.
    pub how: &'a str,
}

impl<'a> Deletions<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        Self { policy, namespace_labels: HashMap::new(), retains: HashMap::new() }
    }

    /// Takes note of an object in the base.
    pub fn note(&mut self, identity: &Identity, value: impl FnOnce() -> Value) {
        let name = || identity.name.clone();
        let mut keep = |keeper, retains: bool| *self.retains.entry(keeper).or_insert(true) &= retains;
        match identity.kind() {
            Kind::NAMESPACE => {
                // Where several files declare it, only what they all say counts.
                let labels = value()["metadata"]["labels"].clone();
                let known = self.namespace_labels.entry(name()).or_insert_with(|| labels.clone());
                if [MODE_KEY, DELETIONS_KEY].iter().any(|key| known[key] != labels[key]) {
                    *known = Value::Null;
                }
            }
            STORAGE_CLASS => keep(Keeper::Class(name()), value()["reclaimPolicy"] == "Retain"),
            Kind::VOLUME => {
                let spec = &value()["spec"];
                let retains = matches!(text(&spec["persistentVolumeReclaimPolicy"]), "" | "Retain");
                keep(Keeper::Volume(name()), retains);
                let [namespace, name] = ["namespace", "name"].map(|key| text(&spec["claimRef"][key]).to_owned());
                keep(Keeper::VolumeOfClaim { namespace, name }, retains);
            }
            _ => {}
        }
    }

    pub fn may_lose(&self, identity: &Identity) -> bool {
        may_hold_data(self.policy, identity.kind()) && !self.policy.excludes(identity.kind(), &identity.namespace)
    }

    pub fn finding(&self, gone: &Gone, place: impl FnOnce() -> Place) -> Option<Diagnostic> {
        let (identity, kind) = (gone.identity, gone.identity.kind());
        if !self.may_lose(identity) || (kind == Kind::CLAIM && self.is_retained(gone)) {
            return None;
        }
        let mut object = gone.value.clone();
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"namespace": identity.namespace}, "status": {"phase": "Bound"}}),
        );
        let object = object.to_string();
        let document = Document::parse(&object).ok()?;
        let labels = self.namespace_labels.get(&identity.namespace).unwrap_or(&Value::Null);
        let mut knowledge = Knowledge::empty();
        knowledge.label(&identity.namespace, labels[MODE_KEY].as_str(), labels[DELETIONS_KEY].as_str());
        let sender = Sender { field_manager: Tool::OWN_FIELD_MANAGER.into(), ..Sender::default() };
        let loss = foresee_delete(self.policy, &knowledge, &sender, kind, document.root())?;
        if loss.action? == Action::Allowed {
            return None;
        }
        let loss = if kind == Kind::NAMESPACE { "everything in it".to_owned() } else { loss.destroys };
        let remedy = format!(
            "Revert this, or first merge a change that keeps it from being pruned. If it may go, add `{}` to any YAML file",
            acceptance_of(&identity.to_string())
        );
        let problem = format!("{}, and deleting it would destroy {loss}", gone.how);
        let finding = Finding::at(&DATA_DELETION, Path::default(), problem, remedy);
        Some(Diagnostic { loses_data: true, ..Diagnostic::of(&finding, Site::File(place()), identity.clone()) })
    }

    fn is_retained(&self, claim: &Gone) -> bool {
        let (spec, Identity { namespace, name, .. }) = (&claim.value["spec"], claim.identity.clone());
        let keepers = [
            Keeper::Volume(text(&spec["volumeName"]).to_owned()),
            Keeper::VolumeOfClaim { namespace, name },
            Keeper::Class(text(&spec["storageClassName"]).to_owned()),
        ];
        keepers.iter().find_map(|keeper| self.retains.get(keeper)) == Some(&true)
    }
}
