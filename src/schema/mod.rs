//! What the guard reads in the schemas of CRDs.

mod cel;
pub mod learned;
mod node;
pub mod pruning;
mod stored;

pub use node::Schema;
pub use stored::prune_and_default;
