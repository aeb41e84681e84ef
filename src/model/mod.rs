//! The types that the webhook and the commands share.
//!
//! A [`Write`] is one request to the API server. A [`Rule`] names one sort of fault, and a [`Finding`] is one such
//! fault in one object. A [`Constraint`] describes a field that the API server does not let an update change.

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
pub use transitions::{FieldState, Literal, Transition, Transitions};
pub use write::{Operation, Phase, Sender, Write};
