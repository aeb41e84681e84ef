//! The one place where a write is judged: findings first, then the mode.

mod admit;
mod config;
mod decision;
#[cfg(test)]
mod deletes;
mod foresight;
mod knowledge;
#[cfg(test)]
mod losses;
mod message;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

pub use admit::{MalformedObject, admit};
pub use config::read_policy;
pub use decision::{Action, Decision, Outcome, Refusal, Verdict};
pub use foresight::{ForeseenLoss, foresee_delete};
pub use knowledge::{Definition, Definitions, Knowledge, Labels, Sources};
pub use message::{Message, defused};
