// TRANSITION: this whole file goes once nothing uses it.
use super::{Constraint, Release, Write};
use crate::object::Pair;
use crate::object::patch::Edit;
impl Write<'_> {
    pub fn orphans(&self) -> bool {
        self.orphans_dependents()
    }
    /// Drop the call: every supported version sends the old object with its managedFields.
    pub fn shows_all_entries(&self) -> bool {
        self.release >= Some(Release(22))
    }
}
impl Constraint {
    pub fn restoration<'a>(&self, write: &Write<'a>, pair: &Pair<'a>) -> Vec<Edit<'a>> {
        self.edits_to_restore(write, pair)
    }
}
