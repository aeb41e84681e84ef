use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{EnumIter, IntoStaticStr};

use crate::object::patch::Edit;
use crate::object::{Json, Pair, Path};

/// These names are configuration keys, metric labels and audit annotation keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema, EnumIter, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[schemars(description = "")]
pub enum Rule {
    ResourceVersionOnCreate,
    MissingResourceVersion,
    StaleResourceVersion,
    PinnedResourceVersion,
    ForeignUid,
    OmittedField,
    ControllerMetadata,
    ImmutableField,
    StoredVersion,
    FrozenField,
    OptIn,
    InvalidOverride,
}

impl Rule {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// One fault of a write. Patches, messages, metrics, logs and Events are all derived from findings.
#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub rule: Rule,
    pub path: Path,
    pub live: Json<'a>,
    pub sent: Json<'a>,
    /// Continues a sentence that starts with the path.
    pub problem: Cow<'a, str>,
    /// The next step for the author, as a sentence with no full stop.
    pub remedy: Cow<'a, str>,
    /// Edits after which the object is valid, or none if the guard knows of no such edits.
    pub repair: Vec<Edit<'a>>,
    /// Whether the API server might be newer than the rule, and accept the write.
    pub doubtful: bool,
}

impl<'a> Finding<'a> {
    pub fn new(rule: Rule, pair: Pair<'a>, problem: impl Into<Cow<'a, str>>, remedy: impl Into<Cow<'a, str>>) -> Self {
        let Pair { path, live, sent } = pair;
        Self { rule, path, live, sent, problem: problem.into(), remedy: remedy.into(), repair: vec![], doubtful: false }
    }

    /// A finding whose problem says all that there is to say about the values.
    pub fn at(rule: Rule, path: Path, problem: impl Into<Cow<'a, str>>, remedy: impl Into<Cow<'a, str>>) -> Self {
        Self::new(rule, Pair { path, live: Json::ABSENT, sent: Json::ABSENT }, problem, remedy)
    }

    pub fn repaired_by(self, repair: Vec<Edit<'a>>) -> Self {
        Self { repair, ..self }
    }

    pub fn repaired_by_live_value(self) -> Self {
        let edit = Edit::restoring(&Pair { path: self.path.clone(), live: self.live, sent: self.sent });
        self.repaired_by(vec![edit])
    }
}
