//! Where facts come from. The webhook's watches and every command fill the same indexes.

use std::collections::HashMap;

use compact_str::CompactString;
use jiff::Timestamp;

use crate::model::FeatureGates;
use crate::object::{Json, Kind};
use crate::policy::{DELETIONS_KEY, MODE_KEY};
use crate::rules::data::{Claim, Claims, Crossplane, Sight, Storage, Volume, Volumes};
use crate::rules::{Category, Facts};
use crate::schema::learned::Learned;

/// The value of one label, by namespace.
pub type Labels = HashMap<CompactString, CompactString>;

/// What is kept of each CRD.
#[derive(Debug, Default)]
pub struct Definitions(HashMap<(CompactString, CompactString), Definition>);

#[derive(Clone, Debug)]
pub struct Definition {
    /// The group and the name of its kind.
    kind: (CompactString, CompactString),
    learned: Learned,
    crossplane: Option<Crossplane>,
}

impl Definition {
    pub fn of(crd: Json<'_>) -> Self {
        let spec = crd.get("spec");
        let categories = Vec::from_iter(spec.at("names.categories").items().map(Json::string));
        Self {
            kind: (
                spec.get("group").string().into(),
                spec.at("names.kind").string().into(),
            ),
            learned: Learned::from_spec(spec),
            crossplane: Crossplane::of_categories(&categories),
        }
    }
}

impl Definitions {
    pub fn insert(&mut self, definition: Definition) {
        self.0.insert(definition.kind.clone(), definition);
    }

    pub fn remove(&mut self, definition: &Definition) {
        self.0.remove(&definition.kind);
    }

    pub fn with_transition_rules(&self) -> usize {
        self.0
            .values()
            .filter(|definition| !definition.learned.is_empty())
            .count()
    }
}

/// All that facts are made from. It has no default, so that leaving a source out does not compile.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub modes: &'a Labels,
    pub deletions: &'a Labels,
    pub labels_sight: Sight,
    pub definitions: &'a Definitions,
    pub definitions_sight: Sight,
    pub storage: Storage<'a>,
    pub mutator_may_follow: bool,
    pub feature_gates: Option<&'a FeatureGates>,
    pub now: Option<Timestamp>,
}

impl<'a> Sources<'a> {
    /// As in a review, the namespace of a Namespace is its own name.
    pub fn facts(self, kind: Kind<'_>, version: &str, namespace: &str) -> Facts<'a> {
        let is_custom = !kind.is_built_in();
        let definition = is_custom
            .then(|| {
                self.definitions
                    .0
                    .get(&(kind.group.into(), kind.name.into()))
            })
            .flatten();
        let label = |labels: &'a Labels| labels.get(namespace).map(CompactString::as_str);
        Facts {
            namespace_mode: label(self.modes),
            // A Namespace brings this label along, which is never behind.
            namespace_deletions: label(self.deletions).filter(|_| kind != Kind::NAMESPACE),
            labels_sight: self.labels_sight,
            storage: self.storage,
            category: match definition {
                Some(definition) => definition
                    .crossplane
                    .map_or(Category::Ordinary, Category::Crossplane),
                None if is_custom => Category::Unknown,
                None => Category::Ordinary,
            },
            learned: definition.map_or(&[], |definition| definition.learned.rows(version)),
            learned_is_stale: definition.is_some() && self.definitions_sight >= Sight::Lapsed,
            mutator_may_follow: self.mutator_may_follow,
            feature_gates: self.feature_gates,
            now: self.now,
        }
    }
}

/// What a command has read, in a repository or in a cluster.
#[derive(Debug)]
pub struct Knowledge {
    modes: Labels,
    deletions: Labels,
    definitions: Definitions,
    claims: Claims,
    volumes: Volumes,
    /// `Whole` once every claim has been added. Until then a Namespace or a `StatefulSet` may have others.
    pub claims_sight: Sight,
    pub now: Option<Timestamp>,
}

impl Knowledge {
    pub fn empty() -> Self {
        let (modes, deletions, definitions, claims, volumes) = Default::default();
        Self {
            modes,
            deletions,
            definitions,
            claims,
            volumes,
            claims_sight: Sight::Partial,
            now: None,
        }
    }

    /// Takes note of a Namespace, a CRD, a claim or a volume, in place of an earlier one of its name. A claim counts
    /// only if its status says that it is bound.
    pub fn add(&mut self, kind: Kind<'_>, object: Json<'_>) {
        let [namespace, name] = object
            .get("metadata")
            .pick(["namespace", "name"])
            .map(Json::string);
        match kind {
            Kind::NAMESPACE => {
                let [mode, deletions] = object
                    .at("metadata.labels")
                    .pick([MODE_KEY, DELETIONS_KEY])
                    .map(Json::as_str);
                self.label(&name, mode.as_deref(), deletions.as_deref());
            }
            Kind::CRD => self.definitions.insert(Definition::of(object)),
            Kind::CLAIM => self
                .claims
                .set((namespace.into(), name.into()), Claim::if_bound(object)),
            Kind::VOLUME => self.volumes.set(name.into(), Some(Volume::of(object))),
            _ => {}
        }
    }

    /// Takes note of the guard's two labels on a namespace.
    pub fn label(&mut self, namespace: &str, mode: Option<&str>, deletions: Option<&str>) {
        for (labels, value) in [(&mut self.modes, mode), (&mut self.deletions, deletions)] {
            labels.remove(namespace);
            labels.extend(value.map(|value| (namespace.into(), value.into())));
        }
    }

    /// Takes note of a kind whose CRD is known only by its categories, as discovery gives them.
    pub fn categorize(&mut self, kind: Kind<'_>, categories: &[String]) {
        let (learned, crossplane) = (
            Learned::from_spec(Json::ABSENT),
            Crossplane::of_categories(categories),
        );
        self.definitions.insert(Definition {
            kind: (kind.group.into(), kind.name.into()),
            learned,
            crossplane,
        });
    }

    pub fn sources(&self) -> Sources<'_> {
        let Self {
            modes,
            deletions,
            definitions,
            claims,
            volumes,
            ..
        } = self;
        Sources {
            modes,
            deletions,
            labels_sight: Sight::Partial,
            definitions,
            definitions_sight: Sight::Partial,
            storage: Storage {
                claims,
                volumes,
                claims_sight: self.claims_sight,
                volumes_sight: Sight::Partial,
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
