//! The engine's answer to one write. The webhook turns it into a response, a log line and metrics.

use strum::IntoStaticStr;

use crate::model::Finding;
use crate::policy::Tool;

#[derive(Debug)]
pub struct Decision<'a> {
    /// The GitOps manager that sent the write, if one did.
    pub tool: Option<Tool>,
    pub outcomes: Vec<Outcome<'a>>,
    pub verdict: Verdict,
    /// Whether deleting the object would lose data. It is computed only if there are findings, and is false otherwise.
    pub holds_data: bool,
    /// Whether this write reveals a gap in delete protection. The deletion mode is `protect` and a GitOps tool sent the
    /// write, but the guard would not recognise a delete by the same user as that tool's, and would let it pass.
    pub is_uncovered: bool,
}

impl Decision<'_> {
    pub fn untouched(tool: Option<Tool>) -> Self {
        Self {
            tool,
            outcomes: Vec::new(),
            verdict: Verdict::Allow,
            holds_data: false,
            is_uncovered: false,
        }
    }

    /// Whether an object with data is refused with a 422, which lets a forced sync delete and recreate it.
    pub fn allows_recreate(&self) -> bool {
        self.holds_data && self.verdict == Verdict::Deny(Refusal::Invalid)
    }

    /// The name of an outcome's action in logs and metrics. `denied` would mislead where a forced sync is about to
    /// react to the refusal by deleting data.
    pub fn action_name(&self, outcome: &Outcome<'_>) -> &'static str {
        if outcome.action == Action::Denied && self.allows_recreate() {
            "recreate-allowed"
        } else {
            outcome.action.into()
        }
    }
}

/// A finding, and what became of it.
#[derive(Debug)]
pub struct Outcome<'a> {
    pub finding: Finding<'a>,
    pub action: Action,
}

/// What became of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Repaired,
    /// The live value was restored, which discards a change that the sender meant to make.
    Kept,
    Denied,
    /// The finding had a repair, which was not applied because another finding denied the write.
    Withheld,
    Warned,
    Audited,
    /// A loss of data that someone has allowed.
    Allowed,
}

impl Action {
    /// Whether the finding's repair goes into the patch.
    pub fn edits(self) -> bool {
        matches!(self, Self::Repaired | Self::Kept)
    }
}

/// What becomes of the whole write.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// Allow, with this JSON Patch.
    Patch(json_patch::Patch),
    Deny(Refusal),
}

/// The kinds of refusal, from the weakest to the strongest. A write with several gets the strongest, so that a 403 wins
/// over a 422, to which a forced sync reacts by deleting the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// 422, as from the API server, so a forced sync still recreates the object.
    Invalid,
    /// 403: the write is refused only because the guard's configuration asks for that.
    Policy,
    /// 403: the delete, or a recreate, would lose data.
    DataProtection,
}

impl Refusal {
    pub fn code(self) -> u16 {
        match self {
            Self::Invalid => 422,
            Self::Policy | Self::DataProtection => 403,
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Invalid => "Invalid",
            Self::Policy | Self::DataProtection => "Forbidden",
        }
    }
}

impl Verdict {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Allow => "allowed",
            Self::Patch(_) => "patched",
            Self::Deny(Refusal::DataProtection) => "protected",
            Self::Deny(_) => "denied",
        }
    }
}
