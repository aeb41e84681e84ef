//! What a rule says of itself.

use std::hash::{Hash, Hasher};

use super::{Operation, Phase, Write};
use crate::object::Kind;

/// The engine's list, the configuration's keys and the reference all come from these declarations.
#[derive(Debug)]
pub struct Rule {
    /// A configuration key, a metric label, an audit annotation's key and a SARIF rule id.
    pub id: &'static str,
    pub class: Class,
    pub scope: Scope,
    /// One paragraph of Markdown for the reference. Its first sentence stands alone as a summary.
    pub about: &'static str,
}

/// What a rule looks at.
#[derive(Clone, Copy, Debug)]
pub enum Scope {
    /// The webhook applies it to these.
    Writes {
        phases: &'static [Phase],
        operations: &'static [Operation],
        kinds: Kinds,
    },
    /// `check` applies it to a repository.
    Manifests,
    /// `scan` applies it to live objects.
    Cluster,
}

/// What sort of fault a rule finds. With the mode, this decides what becomes of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The API server would refuse the write, and edits can make it pass with all that Git asks for.
    Repairable,
    /// The API server would refuse the write, and it can pass only without something that Git asks for.
    RealChange,
    /// Harm that a write would do once another rule has let it through.
    Safeguard,
    /// The API server would accept the write, and the administrator does not. No label or annotation lifts it.
    Policy,
    /// The API server would accept the delete, and data would go with it. The setting `deletions` decides.
    Loss,
    /// The write concerns a volume in the trash, which no mode empties.
    Trash,
    /// The write passes, and a later one will not.
    Advice,
    /// A mistake in the guard's own labels and annotations, which is never a reason to deny.
    Notice,
}

#[derive(Clone, Copy, Debug)]
pub enum Kinds {
    All,
    Only(&'static [Kind<'static>]),
}

impl Rule {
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
            && match kinds {
                Kinds::All => true,
                Kinds::Only(kinds) => kinds.contains(&write.kind),
            }
    }
}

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
