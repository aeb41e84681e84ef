//! The sources of the facts that rules read. The webhook's watches and every command fill the same indexes, so they all
//! get the same decision from the engine.

use std::collections::HashMap;

use compact_str::CompactString;
use jiff::Timestamp;

use super::definitions::{Definition, Definitions};
use crate::model::FeatureGates;
use crate::object::{Json, Kind};
use crate::policy::{DELETIONS_KEY, MODE_KEY};
use crate::rules::storage::{Claim, ClaimName, Claims, Storage, Visibility, Volume, Volumes};
use crate::rules::{Category, Facts};

/// The value of one label, by namespace.
pub type Labels = HashMap<CompactString, CompactString>;

/// Everything that [`Facts`] are built from. It has no default, so that leaving a source out does not compile.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub modes: &'a Labels,
    pub deletions: &'a Labels,
    pub labels_visibility: Visibility,
    pub definitions: &'a Definitions,
    pub definitions_visibility: Visibility,
    pub storage: Storage<'a>,
    pub mutator_may_follow: bool,
    pub feature_gates: Option<&'a FeatureGates>,
    pub now: Option<Timestamp>,
}

impl<'a> Sources<'a> {
    /// The facts for one object. As in an `AdmissionReview`, the namespace of a Namespace is its name.
    pub fn facts(self, kind: Kind<'_>, version: &str, namespace: &str) -> Facts<'a> {
        let definition = self.definitions.get(kind).filter(|_| !kind.is_built_in());
        let category = match definition {
            Some(definition) => definition
                .crossplane
                .map_or(Category::Ordinary, Category::Crossplane),
            None if kind.is_built_in() => Category::Ordinary,
            None => Category::Unknown,
        };
        let transition_rules = match definition {
            Some(definition) => definition.transition_rules.constraints_of(version),
            None => &[],
        };
        let namespace_deletions = match kind {
            // For a Namespace, the rules read the label from the review itself, because the watch may lag.
            Kind::NAMESPACE => None,
            _ => self.deletions.get(namespace),
        };
        Facts {
            namespace_mode: self.modes.get(namespace).map(CompactString::as_str),
            namespace_deletions: namespace_deletions.map(CompactString::as_str),
            labels_visibility: self.labels_visibility,
            storage: self.storage,
            category,
            transition_rules,
            transition_rules_are_stale: definition.is_some()
                && self.definitions_visibility >= Visibility::Stale,
            mutator_may_follow: self.mutator_may_follow,
            feature_gates: self.feature_gates,
            now: self.now,
        }
    }
}

/// What a command has read, in a repository or in a cluster. The webhook has its watches instead.
#[derive(Debug)]
pub struct Knowledge {
    modes: Labels,
    deletions: Labels,
    definitions: Definitions,
    claims: Claims,
    volumes: Volumes,
    /// A command sets this to `Complete` once it has added every claim. Until then, a Namespace or a `StatefulSet` may
    /// have unknown claims.
    pub claims_visibility: Visibility,
    pub now: Option<Timestamp>,
}

impl Knowledge {
    pub fn empty() -> Self {
        Self {
            modes: Labels::new(),
            deletions: Labels::new(),
            definitions: Definitions::default(),
            claims: Claims::default(),
            volumes: Volumes::default(),
            claims_visibility: Visibility::Partial,
            now: None,
        }
    }

    /// Adds a Namespace, a CRD, a claim or a volume, replacing any earlier one of the same name.
    pub fn add(&mut self, kind: Kind<'_>, object: Json<'_>) {
        let name = object.at("metadata.name").string();
        match kind {
            Kind::NAMESPACE => {
                let labels = object.at("metadata.labels");
                let mode = labels.get(MODE_KEY).as_str();
                let deletions = labels.get(DELETIONS_KEY).as_str();
                self.label(&name, mode.as_deref(), deletions.as_deref());
            }
            Kind::CRD => self.definitions.insert(Definition::of(object)),
            Kind::CLAIM => self
                .claims
                .set(ClaimName::of(object), Claim::if_bound(object)),
            Kind::VOLUME => self.volumes.set(name.into(), Some(Volume::of(object))),
            _ => {}
        }
    }

    /// Records that Git gives this claim a volume, or a storage class, with the reclaim policy `Retain`.
    pub fn add_retained_claim(&mut self, namespace: &str, name: &str) {
        self.volumes
            .set_retained_in_git(ClaimName::new(namespace, name));
    }

    /// Records the values of the guard's two labels on a namespace.
    pub fn label(&mut self, namespace: &str, mode: Option<&str>, deletions: Option<&str>) {
        set_label(&mut self.modes, namespace, mode);
        set_label(&mut self.deletions, namespace, deletions);
    }

    /// Records a kind whose CRD is known only by its categories.
    pub fn categorize(&mut self, kind: Kind<'_>, categories: &[String]) {
        self.definitions
            .insert(Definition::from_categories(kind, categories));
    }

    pub fn sources(&self) -> Sources<'_> {
        Sources {
            modes: &self.modes,
            deletions: &self.deletions,
            labels_visibility: Visibility::Partial,
            definitions: &self.definitions,
            definitions_visibility: Visibility::Partial,
            storage: Storage {
                claims: &self.claims,
                volumes: &self.volumes,
                claims_visibility: self.claims_visibility,
                volumes_visibility: Visibility::Partial,
            },
            mutator_may_follow: false,
            feature_gates: None,
            now: self.now,
        }
    }

    pub fn facts(&self, kind: Kind<'_>, version: &str, namespace: &str) -> Facts<'_> {
        self.sources().facts(kind, version, namespace)
    }
}

fn set_label(labels: &mut Labels, namespace: &str, value: Option<&str>) {
    match value {
        Some(value) => labels.insert(namespace.into(), value.into()),
        None => labels.remove(namespace),
    };
}
