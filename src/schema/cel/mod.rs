//! Reads CEL transition rules as truth tables. No rule is run against an object.

mod syntax;
mod truth;

pub use truth::truth_tables;
