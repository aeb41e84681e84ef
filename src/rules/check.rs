//! How a rule's code is handed to the engine. Each group of rules has a list of [`Check`]s, and the `registry` module
//! joins the lists.

use super::context::Context;
use crate::model::{Finding, Rule};
use crate::object::patch::Edit;

/// One function, and the rules whose findings it returns. The engine calls the function when any of
/// those rules applies to the write.
pub struct Check {
    pub rules: &'static [&'static Rule],
    pub run: Run,
}

pub enum Run {
    /// The usual kind of check.
    Find(for<'a> fn(&Context<'a>) -> Vec<Finding<'a>>),
    /// A check of the write's resourceVersion and uid. It runs for every sender, and its error ends the review with no
    /// findings at all.
    Precondition(for<'a> fn(&Context<'a>) -> Result<Vec<Finding<'a>>, StalePrecondition>),
    /// A check that runs only if the write passes thanks to a repair. It gets the edits so far.
    AfterRepair(for<'a> fn(&Context<'a>, &[&Edit<'a>]) -> Vec<Finding<'a>>),
}

/// The write has a stale resourceVersion or uid that is meant as a precondition, so the API server must answer with its
/// own conflict. The guard reports nothing about such a write, because every update that the sender has not read yet
/// would look like a change by the sender.
#[derive(Debug)]
pub struct StalePrecondition;
