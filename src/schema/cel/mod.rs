//! Reads CEL transition rules as truth tables, for the `transition_rules` module. No rule is run against an object.
//!
//! The `tokens` and `syntax` modules parse the logic of a rule. The `truth` module lists the transitions that each
//! field of the rule can make, and the `evaluate` module says for each of them whether the rule may pass.

mod evaluate;
mod syntax;
mod tokens;
mod truth;

pub use truth::{TruthTable, truth_tables};
