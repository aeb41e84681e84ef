// TRANSITION: this whole file goes once nothing uses it.
use super::{Constraint, Write};
use crate::object::Pair;
use crate::object::patch::Edit;
impl Write<'_> {
    pub fn orphans(&self) -> bool {
        self.orphans_dependents()
    }
}
impl Constraint {
    pub fn restoration<'a>(&self, write: &Write<'a>, pair: &Pair<'a>) -> Vec<Edit<'a>> {
        self.edits_to_restore(write, pair)
    }
}
