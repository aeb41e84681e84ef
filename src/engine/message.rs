//! Turns a finding into text. Every output gets its text from here, so this is where a Secret's values are redacted.

use std::borrow::Cow;
use std::fmt;

use super::decision::{Action, Outcome};
use crate::model::{Class, Doubt};
use crate::object::text::printable;
use crate::object::{Json, Kind};
use crate::rules::data;

const VALUE_BYTES: usize = 80;
const REMEDY_BYTES: usize = 1_024;

/// Displays as one line: the field, what is wrong, both values, what the guard did, and the next step.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub kind: Kind<'a>,
    pub outcome: &'a Outcome<'a>,
}

impl<'a> Message<'a> {
    pub fn live(self) -> Cow<'a, str> {
        self.show(self.outcome.finding.live)
    }

    pub fn sent(self) -> Cow<'a, str> {
        self.show(self.outcome.finding.sent)
    }

    pub fn remedy(self) -> Cow<'a, str> {
        printable(&self.outcome.finding.remedy, REMEDY_BYTES)
    }

    /// What is wrong, with both values.
    pub fn fault(self) -> String {
        let finding = &self.outcome.finding;
        let problem = if finding.path.is_root() {
            finding.problem.to_string()
        } else {
            format!("{} {}", finding.path, finding.problem)
        };
        if finding.live.is_absent() && finding.sent.is_absent() {
            return problem;
        }
        format!("{problem} (live {}, sent {})", self.live(), self.sent())
    }

    /// The end of the sentence that `fault` starts.
    fn what_was_done(self) -> &'static str {
        let finding = &self.outcome.finding;
        match self.outcome.action {
            Action::Repaired => "; repaired",
            Action::Kept => "; kept the live value",
            Action::Audited => "; not acted on, because the guard is in audit mode",
            Action::Warned if let Some(doubt) = finding.doubt => match doubt {
                Doubt::NewerRelease => ", unless this newer Kubernetes allows it",
                Doubt::StaleDefinition => {
                    ", unless its CRD has changed since the guard last saw it"
                }
                Doubt::LaterMutator => ", unless a later mutating webhook or policy corrects it",
                Doubt::UnknownGate => ", unless a feature gate allows it",
            },
            Action::Warned | Action::Allowed if finding.rule.class == Class::Loss => {
                "; not refused"
            }
            Action::Denied | Action::Withheld | Action::Allowed | Action::Warned => "",
        }
    }

    fn show(self, value: Json<'a>) -> Cow<'a, str> {
        if value.is_absent() {
            "none".into()
        } else if data::may_show(self.kind, &self.outcome.finding.path) {
            printable(value.text(), VALUE_BYTES)
        } else {
            "hidden".into()
        }
    }
}

impl fmt::Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}. {}.",
            self.fault(),
            self.what_was_done(),
            self.remedy()
        )
    }
}

/// Replaces the space in `is immutable` and `immutable field` with an underscore. Flux's force option deletes an object
/// when an error contains either phrase, whatever the status code, and a refusal may quote a name or a value that
/// contains one.
pub fn defused(mut text: String) -> String {
    let lowercase = text.to_ascii_lowercase();
    for phrase in ["is immutable", "immutable field"] {
        let space_in_phrase = phrase.find(' ').unwrap_or_default();
        for (start, _) in lowercase.match_indices(phrase) {
            let space = start + space_in_phrase;
            text.replace_range(space..=space, "_");
        }
    }
    text
}
