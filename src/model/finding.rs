//! One fault that a rule has found. The engine decides what becomes of it, and patches, messages, metrics, logs and
//! Events are all made from it.

use std::borrow::Cow;

use super::Rule;
use crate::object::patch::Edit;
use crate::object::{Json, Pair, Path};

/// One fault of a write, a manifest or a live object.
#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub rule: &'static Rule,
    pub path: Path,
    pub live: Json<'a>,
    pub sent: Json<'a>,
    /// What is wrong, as the rest of a sentence that starts with the path, such as `cannot be changed`.
    pub problem: Cow<'a, str>,
    /// What the person who wrote the manifest should do next, as a sentence with no full stop.
    pub remedy: Cow<'a, str>,
    /// The edits that make the object valid. The list is empty if the guard knows of none.
    pub repair: Vec<Edit<'a>>,
    pub doubt: Option<Doubt>,
}

/// A reason why the API server might accept the write after all, so that the guard should not deny it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The API server is newer than any that the rule was written for.
    NewerRelease,
    /// The transition rule may have been removed from the CRD since the guard last read it.
    StaleDefinition,
    /// A later mutating webhook may still correct the field.
    LaterMutator,
    /// A feature gate makes the field mutable, and the guard does not know whether that gate is on.
    UnknownGate,
}

impl<'a> Finding<'a> {
    /// A finding whose message shows the live and the sent value.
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

    /// A finding whose message shows no values, since `problem` says all that there is to say.
    pub fn at(
        rule: &'static Rule,
        path: Path,
        problem: impl Into<Cow<'a, str>>,
        remedy: impl Into<Cow<'a, str>>,
    ) -> Self {
        let pair = Pair {
            path,
            live: Json::ABSENT,
            sent: Json::ABSENT,
        };
        Self::new(rule, pair, problem, remedy)
    }

    pub fn repaired_by(self, repair: Vec<Edit<'a>>) -> Self {
        Self { repair, ..self }
    }

    /// Adds the repair that puts the live value in place of the sent one.
    pub fn repaired_by_live_value(self) -> Self {
        let pair = Pair {
            path: self.path.clone(),
            live: self.live,
            sent: self.sent,
        };
        self.repaired_by(vec![Edit::restoring(pair)])
    }
}
