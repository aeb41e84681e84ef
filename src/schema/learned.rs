// TRANSITION: this whole file goes once nothing uses it.
pub use super::TransitionRules as Learned;
use crate::model::Constraint;
impl Learned {
    pub fn rows(&self, version: &str) -> &[Constraint] {
        self.constraints_of(version)
    }
}
