//! The one place that decides whether a write is allowed, patched or denied. The webhook, `check`, `scan` and `review`
//! all call [`admit`], with facts from their own sources. The engine has no I/O and no clock.

mod admit;
mod config;
mod decision;
mod definitions;
mod foresight;
mod knowledge;
mod message;
#[cfg(test)]
mod tests;

pub use admit::{MalformedObject, admit};
pub use config::read_policy;
pub use decision::{Action, Decision, Outcome, Refusal, Verdict};
pub use definitions::{Definition, Definitions};
pub use foresight::*;
pub use knowledge::{Knowledge, Labels, Sources};
pub use message::{Message, defused};
