//! The declaration of a rule: its id, its class and what it looks at. Each rule under `rules` has one as a static,
//! and the configuration's keys and `docs/rule-list.md` are generated from them.

use std::hash::{Hash, Hasher};

use super::{Operation, Phase, Write};
use crate::object::Kind;

/// One sort of fault that the guard looks for.
#[derive(Debug)]
pub struct Rule {
    /// The id serves as a configuration key, a metric label, an audit annotation's key and a SARIF rule id.
    pub id: &'static str,
    pub class: Class,
    pub scope: Scope,
    /// One paragraph of Markdown for the reference. Its first sentence stands alone as a summary.
    pub about: &'static str,
}

/// What a rule looks at.
#[derive(Clone, Copy, Debug)]
pub enum Scope {
    /// The webhook applies the rule to the writes that match all three lists.
    Writes {
        phases: &'static [Phase],
        operations: &'static [Operation],
        kinds: Kinds,
    },
    /// `check` applies the rule to a repository.
    Manifests,
    /// `scan` applies the rule to live objects.
    Cluster,
}

/// What sort of fault a rule finds. With the mode, this decides what becomes of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The API server would refuse the write, and edits can make it pass with all that Git asks for.
    Repairable,
    /// The API server would refuse the write, and it can pass only without something that Git asks for.
    RealChange,
    /// The write would do harm if another rule's repair let it through.
    Safeguard,
    /// The API server would accept the write, but the administrator forbids it. No label or annotation overrides that.
    Policy,
    /// The API server would accept the delete, and data would be lost. The setting `deletions` decides what happens.
    Loss,
    /// The write concerns a volume in the trash, where volumes are retained for a while after their claim is deleted.
    /// The trash retains its volumes in every mode.
    Trash,
    /// The write passes, but it will make a later one fail.
    Advice,
    /// The guard's own labels or annotations have a mistake, which is never a reason to deny.
    Notice,
}

/// The kinds of object that a rule looks at.
#[derive(Clone, Copy, Debug)]
pub enum Kinds {
    All,
    Only(&'static [Kind<'static>]),
}

impl Rule {
    /// Whether the webhook runs this rule on the write in this phase.
    pub fn applies_to(&self, write: &Write<'_>, phase: Phase) -> bool {
        let Scope::Writes {
            phases,
            operations,
            kinds,
        } = self.scope
        else {
            return false;
        };
        phases.contains(&phase)
            && operations.contains(&write.operation)
            && kinds.include(write.kind)
    }
}

impl Kinds {
    fn include(self, kind: Kind<'_>) -> bool {
        match self {
            Self::All => true,
            Self::Only(kinds) => kinds.contains(&kind),
        }
    }
}

/// A rule is identified by its id.
impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Rule {}

impl Hash for Rule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
