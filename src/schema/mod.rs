//! What the guard reads in the schemas of CRDs.

mod cel;
mod node;
pub mod pruning;
mod stored;
mod transition_rules;

pub use node::Schema;
pub use stored::prune_and_default;
pub use transition_rules::TransitionRules;

// TRANSITION: use schema::TransitionRules
pub mod learned;
