use std::borrow::Cow;

use super::Rule;
use crate::object::patch::Edit;
use crate::object::{Json, Pair, Path};

/// One fault of a write, a manifest or a live object. Patches, messages, metrics, logs and Events all come from these.
#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub rule: &'static Rule,
    pub path: Path,
    pub live: Json<'a>,
    pub sent: Json<'a>,
    /// Continues a sentence that starts with the path.
    pub problem: Cow<'a, str>,
    /// The next step for the author, as a sentence with no full stop.
    pub remedy: Cow<'a, str>,
    /// Edits after which the object is valid, or none if the guard knows of no such edits.
    pub repair: Vec<Edit<'a>>,
    pub doubt: Option<Doubt>,
}

/// Why the API server might accept the write after all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// It is newer than the rule.
    NewerRelease,
    /// The CRD may have lost the rule since the guard last saw it.
    StaleDefinition,
    /// Another mutator may yet put the field right.
    LaterMutator,
    /// A feature gate lifts the rule, and may be on.
    UnknownGate,
}

impl<'a> Finding<'a> {
    pub fn new(
        rule: &'static Rule,
        pair: Pair<'a>,
        problem: impl Into<Cow<'a, str>>,
        remedy: impl Into<Cow<'a, str>>,
    ) -> Self {
        let Pair { path, live, sent } = pair;
        Self {
            rule,
            path,
            live,
            sent,
            problem: problem.into(),
            remedy: remedy.into(),
            repair: vec![],
            doubt: None,
        }
    }

    /// A finding whose problem says all that there is to say about the values.
    pub fn at(
        rule: &'static Rule,
        path: Path,
        problem: impl Into<Cow<'a, str>>,
        remedy: impl Into<Cow<'a, str>>,
    ) -> Self {
        Self::new(
            rule,
            Pair {
                path,
                live: Json::ABSENT,
                sent: Json::ABSENT,
            },
            problem,
            remedy,
        )
    }

    pub fn repaired_by(self, repair: Vec<Edit<'a>>) -> Self {
        Self { repair, ..self }
    }

    pub fn repaired_by_live_value(self) -> Self {
        let edit = Edit::restoring(Pair {
            path: self.path.clone(),
            live: self.live,
            sent: self.sent,
        });
        self.repaired_by(vec![edit])
    }
}
