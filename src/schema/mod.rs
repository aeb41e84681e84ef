//! What the guard reads in the schemas of CRDs.
//!
//! - [`Schema`] is the one way to walk a schema, and the rest is built on it.
//! - [`TransitionRules`] holds the fields that a CRD's CEL rules make immutable, for the engine.
//! - [`pruning`] finds the fields that would be lost under another version, for the CRD rules and `migrate`.
//! - [`prune_and_default`] gives a manifest the form that the API server would store, for `check` and `review`.

mod cel;
mod node;
pub mod pruning;
mod stored;
mod transition_rules;

pub use node::Schema;
pub use stored::prune_and_default;
pub use transition_rules::TransitionRules;
