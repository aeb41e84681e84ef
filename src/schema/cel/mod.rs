//! Reads CEL transition rules as truth tables, for `transition_rules`. No rule is ever run against an object.
//!
//! `tokens` and `syntax` parse the logic of a rule. `truth` lists the transitions that each field of the rule can
//! make, and `evaluate` says for each of them whether the rule may pass.

mod evaluate;
mod syntax;
mod tokens;
mod truth;

pub use truth::{TruthTable, truth_tables};
