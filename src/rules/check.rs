//! How a rule's code is handed to the engine.

use super::Context;
use crate::model::{Finding, Rule};
use crate::object::patch::Edit;

/// One function, and the rules whose findings it returns. It runs when any of them applies to the write.
pub struct Check {
    pub rules: &'static [&'static Rule],
    pub run: Run,
}

pub enum Run {
    Find(for<'a> fn(&Context<'a>) -> Vec<Finding<'a>>),
    /// It runs for every sender, and can end the review.
    Gate(for<'a> fn(&Context<'a>) -> Result<Vec<Finding<'a>>, LockHeld>),
    /// It runs only if the write passes thanks to a repair, and gets the edits that have been made.
    AfterRepair(for<'a> fn(&Context<'a>, &[&Edit<'a>]) -> Vec<Finding<'a>>),
}

/// The write carries a precondition that does not hold. The API server must answer it, and with nothing else said:
/// what the sender has not read yet looks like a change or an omission.
#[derive(Debug)]
pub struct LockHeld;
