//! The index of CRDs. It keeps only what the rules read of each, since a CRD can be over a megabyte.

use std::collections::HashMap;

use compact_str::CompactString;

use crate::object::{Json, Kind};
use crate::rules::kinds::Crossplane;
use crate::schema::TransitionRules;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct GroupKind {
    group: CompactString,
    kind: CompactString,
}

impl From<Kind<'_>> for GroupKind {
    fn from(kind: Kind<'_>) -> Self {
        Self {
            group: kind.group.into(),
            kind: kind.name.into(),
        }
    }
}

/// The parts of one CRD that the rules read.
#[derive(Clone, Debug)]
pub struct Definition {
    defined_kind: GroupKind,
    pub(super) transition_rules: TransitionRules,
    pub(super) crossplane: Option<Crossplane>,
}

impl Definition {
    pub fn of(crd: Json<'_>) -> Self {
        let spec = crd.get("spec");
        let group = spec.get("group").string();
        let kind_name = spec.at("names.kind").string();
        let categories: Vec<_> = spec
            .at("names.categories")
            .items()
            .map(Json::string)
            .collect();
        Self {
            defined_kind: Kind::new(&group, &kind_name).into(),
            transition_rules: TransitionRules::from_spec(spec),
            crossplane: Crossplane::of_categories(&categories),
        }
    }

    /// Builds the definition of a kind whose CRD has not been read, from its categories in API discovery.
    pub(super) fn from_categories(kind: Kind<'_>, categories: &[String]) -> Self {
        Self {
            defined_kind: kind.into(),
            transition_rules: TransitionRules::from_spec(Json::ABSENT),
            crossplane: Crossplane::of_categories(categories),
        }
    }
}

#[derive(Debug, Default)]
pub struct Definitions(HashMap<GroupKind, Definition>);

impl Definitions {
    pub fn insert(&mut self, definition: Definition) {
        self.0.insert(definition.defined_kind.clone(), definition);
    }

    pub fn remove(&mut self, definition: &Definition) {
        self.0.remove(&definition.defined_kind);
    }

    pub(super) fn get(&self, kind: Kind<'_>) -> Option<&Definition> {
        self.0.get(&kind.into())
    }

    /// How many CRDs have a transition rule that the guard understands.
    pub fn with_transition_rules(&self) -> usize {
        self.0
            .values()
            .filter(|definition| !definition.transition_rules.is_empty())
            .count()
    }
}
