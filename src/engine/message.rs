//! A finding in words. Every output gets its text from here, so this is where Secret values are held back.

use std::borrow::Cow;
use std::fmt;

use super::{Action, Outcome};
use crate::object::text::printable;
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
        printable(&self.outcome.finding.remedy, 512)
    }

    /// What is wrong, with both values.
    pub fn fault(self) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let finding = &self.outcome.finding;
            write!(f, "{} {}", finding.path, finding.problem)?;
            if finding.live.is_present() || finding.sent.is_present() {
                write!(f, " (live {}, sent {})", self.live(), self.sent())?;
            }
            Ok(())
        })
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
        let done = match self.outcome.action {
            Action::Repaired => "; repaired",
            Action::Kept => "; kept the live value",
            Action::Audited => "; not acted on, in audit mode",
            Action::Warned if self.outcome.finding.doubtful => ", unless this newer Kubernetes allows it",
            Action::Denied | Action::Withheld | Action::Warned => "",
        };
        write!(f, "{}{done}. {}.", self.fault(), self.remedy())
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
