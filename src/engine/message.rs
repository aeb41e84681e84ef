//! A finding in words. Every output gets its text from here, so this is where Secret values are held back.

use std::borrow::Cow;
use std::fmt;

use super::{Action, Outcome};
use crate::model::{Class, Doubt};
use crate::object::text::{printable, push_all};
use crate::object::{Json, Kind};
use crate::rules::data;

const VALUE_BYTES: usize = 80;

/// Displays as one line: the field, what is wrong, both values, and what the guard did.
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
        printable(&self.outcome.finding.remedy, 1_024)
    }

    /// What is wrong, with both values.
    pub fn fault(self) -> String {
        let mut text = String::new();
        self.push_fault(&mut text);
        text
    }

    /// Appends what it displays as.
    pub fn push_to(self, text: &mut String) {
        let done = match self.outcome.action {
            Action::Repaired => "; repaired",
            Action::Kept => "; kept the live value",
            Action::Audited => "; not acted on, in audit mode",
            Action::Warned if let Some(doubt) = self.outcome.finding.doubt => match doubt {
                Doubt::NewerRelease => ", unless this newer Kubernetes allows it",
                Doubt::StaleDefinition => {
                    ", unless its CRD has changed since the guard last saw it"
                }
                Doubt::LaterMutator => ", unless a later mutator puts it right",
                Doubt::UnknownGate => ", unless a feature gate allows it",
            },
            Action::Warned | Action::Allowed if self.outcome.finding.rule.class == Class::Loss => {
                "; not refused"
            }
            Action::Denied | Action::Withheld | Action::Allowed | Action::Warned => "",
        };
        self.push_fault(text);
        push_all!(text, done, ". ", &self.remedy(), ".");
    }

    fn push_fault(self, text: &mut String) {
        let finding = &self.outcome.finding;
        finding.path.push_to(text);
        push_all!(
            text,
            if finding.path.0.is_empty() { "" } else { " " },
            &finding.problem
        );
        if finding.live.is_present() || finding.sent.is_present() {
            push_all!(text, " (live ", &self.live(), ", sent ", &self.sent(), ")");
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
        let mut text = String::new();
        self.push_to(&mut text);
        f.write_str(&text)
    }
}

/// Flux recreates an object when an error says `is immutable` or `immutable field`, whatever its code. A name or value
/// that the text quotes can say so too.
pub fn defused(text: String) -> String {
    const WORD: &str = "immutable";
    let lower = text.to_ascii_lowercase();
    let mut bytes = text.into_bytes();
    for (at, _) in lower.match_indices(WORD) {
        if lower[..at].ends_with("is ") {
            bytes[at - 1] = b'_';
        }
        if lower[at + WORD.len()..].starts_with(" field") {
            bytes[at + WORD.len()] = b'_';
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
