//! Which kinds hold data. The `loss` module looks objects up in these tables, and `scripts/generate` writes them into
//! the chart, for the webhook entries that fail closed.

pub mod built_in;
mod conditions;
mod crossplane;
pub mod operators;

#[cfg(test)]
pub use crossplane::SPEC_FIELDS as CROSSPLANE_FIELDS;
pub use crossplane::{Crossplane, Dependents};
