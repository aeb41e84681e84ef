//! The rules. Each looks at one write and returns findings; the engine decides what to do with them.

mod cel;
mod change;
pub mod controller_metadata;
pub mod data;
mod finding;
pub mod frozen;
pub mod identity;
pub mod immutable;
mod last_applied;
pub mod latent;
pub mod learned;
pub mod opt_in;
pub mod pinned;
mod provenance;
pub mod pruning;
mod release;
pub mod row;
pub mod stored_versions;
pub mod table;

pub use change::{Case, Change, Facts};
pub use finding::{Finding, Rule};
pub use last_applied::LAST_APPLIED;
pub use release::Release;
