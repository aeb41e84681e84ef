//! Which kinds hold data. `loss` asks these tables about an object, and `scripts/generate` writes
//! them into the chart, for the webhook entries that fail closed.

pub mod built_in;
mod conditions;
mod crossplane;
pub mod operators;

#[cfg(test)]
pub use crossplane::SPEC_FIELDS as CROSSPLANE_FIELDS;
pub use crossplane::{Crossplane, Dependents};
