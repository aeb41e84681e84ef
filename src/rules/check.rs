//! How a rule's code is handed to the engine. Each group of rules has a list of [`Check`]s, and
//! `registry` joins the lists.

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
    /// A check that runs for every sender, and that can end the review with no findings at all.
    Gate(for<'a> fn(&Context<'a>) -> Result<Vec<Finding<'a>>, LockHeld>),
    /// A check that runs only if the write passes thanks to a repair. It gets the edits so far.
    AfterRepair(for<'a> fn(&Context<'a>, &[&Edit<'a>]) -> Vec<Finding<'a>>),
}

/// The write carries an optimistic lock that is out of date, so the API server must answer with its
/// own conflict. The guard says nothing else about such a write, because whatever the sender has not
/// read yet would look like a change that it makes.
#[derive(Debug)]
pub struct LockHeld;
