//! What the webhook and the commands all speak of: a write, a rule and a finding.

pub mod constraint;
mod finding;
mod gate;
pub mod last_applied;
mod release;
mod rule;
mod transitions;
mod write;

pub use constraint::Constraint;
pub use finding::{Doubt, Finding};
pub use gate::{FeatureGates, Gate};
pub use last_applied::LAST_APPLIED;
pub use release::Release;
pub use rule::{Class, Kinds, Rule, Scope};
pub use transitions::{FieldState, Literal, Transitions};
pub use write::{Operation, Phase, Sender, Write};

// TRANSITION
mod transition;
